"""The kinds of loop nest that operators are lowered to."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from reference_compiler.ir.vector import Codes, Value
from reference_compiler.ir.view import View, type_name
from reference_compiler.machine.isa import Simd
from reference_compiler.numerics.fixed_point import Integers
from reference_compiler.tflite.model import Array


@dataclass(frozen=True, eq=False)
class Copy:
    source: View
    output: View

    @property
    def reads(self) -> tuple[View, ...]:
        return (self.source,)


@dataclass(frozen=True, eq=False)
class Gather:
    """output[i, n, j] = source[i, indices[n], j]. The indices are dense int32, and j is contiguous."""

    source: View
    indices: View
    output: View

    @property
    def reads(self) -> tuple[View, ...]:
        return self.source, self.indices


@dataclass(frozen=True, eq=False)
class Reduction:
    term: Value
    combine: Simd
    """ADD, MIN or MAX."""


@dataclass(frozen=True, eq=False)
class Map:
    """Computes `result` at each position. All the operands have one shape.

    With a reduction, the output has size 1 along the axes that are reduced.
    """

    operands: tuple[View, ...]
    output: View
    result: Codes
    reduction: Reduction | None = None

    @property
    def reads(self) -> tuple[View, ...]:
        return self.operands


class TapRun(NamedTuple):
    """The positions along one axis at which a tap falls inside the input."""

    tap: int
    inputs: range
    outputs: range


class WindowAxis(NamedTuple):
    """Tap t joins output o to input o × stride + t × dilation − padding, or the reverse if transposed."""

    input: int
    output: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0
    transposed: bool = False

    def runs(self, outputs: range, taps: range) -> list[TapRun]:
        """Taps that fall on padding are left out, since they add nothing."""
        near, far = (range(self.input), outputs) if self.transposed else (outputs, range(self.input))
        runs = []
        for tap in taps:
            shift = tap * self.dilation - self.padding
            first = max(near.start, -((shift - far.start) // self.stride))
            last = min(near.stop - 1, (far.stop - 1 - shift) // self.stride)
            if first <= last:
                dense = range(first, last + 1)
                strided = range(first * self.stride + shift, last * self.stride + shift + 1, self.stride)
                runs.append(TapRun(tap, dense, strided) if self.transposed else TapRun(tap, strided, dense))
        return runs

    def reach(self, outputs: int, taps: int) -> int:
        """The most inputs that so many neighbouring outputs and taps can span."""
        if self.transposed:
            return min((outputs + taps - 2) // self.stride + 1, self.input)
        return min((outputs - 1) * self.stride + (taps - 1) * self.dilation + 1, self.input)


@dataclass(frozen=True, eq=False)
class Filter:
    weights: Array | View
    """A constant [filters, height, width, channels in a group], or a [channels, filters] matrix in DRAM.

    A convolution has a matrix for each tap, [height, width, channels, filters], with a block of spare rows.
    """
    bias: Integers
    input_zero_point: int
    weight_zero_point: int
    groups: int = 1
    computed_bias: View | None = None
    """One that is no constant, in place of `bias`."""

    @property
    def weight_type(self) -> str:
        return self.weights.dtype if isinstance(self.weights, View) else type_name(self.weights.dtype)


class Pool(Enum):
    AVERAGE = "average"
    MAX = "max"


@dataclass(frozen=True, eq=False)
class WindowStage:
    """Slides a filter or a pool over [batch, height, width, channels]. A matrix product has a 1×1 filter."""

    source: View
    output: View
    rows: WindowAxis
    columns: WindowAxis
    kernel: Filter | Pool
    result: Codes

    @cached_property
    def reads(self) -> tuple[View, ...]:
        operands = (self.kernel.weights, self.kernel.computed_bias) if isinstance(self.kernel, Filter) else ()
        return self.source, *(operand for operand in operands if isinstance(operand, View))

    @property
    def computed_bias(self) -> View | None:
        return self.kernel.computed_bias if isinstance(self.kernel, Filter) else None


Stage = Copy | Gather | Map | WindowStage
