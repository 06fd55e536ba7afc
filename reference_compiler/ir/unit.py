"""One model on its way through the compiler. Each step of the pipeline fills in more of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from reference_compiler.ir.cascade import Cascade
from reference_compiler.ir.dram import DramMap
from reference_compiler.ir.stage import Stage
from reference_compiler.ir.task import Task
from reference_compiler.ir.view import View
from reference_compiler.machine.architecture import Architecture
from reference_compiler.machine.isa import MAX_COUNT
from reference_compiler.numerics.dialects import Dialect
from reference_compiler.tflite.model import Array, Model, Operator, Tensor


@dataclass(frozen=True)
class Options:
    architecture: Architecture
    """With the number of threads that the program is for."""
    dialect: Dialect
    dram_latency: int
    max_copy_movements: int
    cascade: bool = True

    @property
    def array_size(self) -> int:
        return self.architecture.array_size

    @property
    def local_depth(self) -> int:
        """No tile is larger than one instruction can count."""
        return min(self.architecture.local_depth, MAX_COUNT)

    @property
    def accumulator_depth(self) -> int:
        return min(self.architecture.accumulator_depth, MAX_COUNT)

    @property
    def useful_tile(self) -> int:
        """Positions enough to make little of loading and filling the array, if local memory allows."""
        return max(min(48 * self.array_size, self.local_depth // 16), 1)

    def together(self, compute: float, dma: float) -> float:
        """The cycles for so much work on each unit."""
        return max(compute, dma) if self.overlaps else compute + dma

    @property
    def overlaps(self) -> bool:
        return self.architecture.number_of_threads > 1


@dataclass(frozen=True)
class Edge:
    """The tensor that holds the model's input or output with this index."""

    index: int
    tensor: Tensor
    converts: bool = False
    """The host's side is float32."""


@dataclass(frozen=True, eq=False)
class NpuPass:
    """An operator and the activations after it. The tensors between them never go to DRAM."""

    operators: tuple[Operator, ...]
    stages: tuple[Stage, ...] = ()

    @property
    def main(self) -> Operator:
        return self.operators[0]

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return self.operators[-1].outputs

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(operator.name for operator in self.operators)


@dataclass(frozen=True, eq=False)
class Unit:
    options: Options
    model: Model
    folded_shapes: frozenset[int] = frozenset()
    """The numbers, in the file, of the operators that became constants."""
    variables: Mapping[Tensor, Array] = field(default_factory=dict)
    """Each with its values before the first inference."""
    inputs: tuple[Edge, ...] = ()
    outputs: tuple[Edge, ...] = ()
    passes: tuple[NpuPass, ...] = ()
    folded_pads: Mapping[Tensor, Operator] = field(default_factory=dict)
    """Padded tensors that are never stored, each with its PAD."""
    views: Mapping[Tensor, View] = field(default_factory=dict)
    cascades: tuple[Cascade, ...] = ()
    """Every stage is in one, in order."""
    dram: DramMap = field(default_factory=lambda: DramMap({}))
    tasks: tuple[Task, ...] = ()
    progress: Callable[[int, int], None] | None = None
    """Told how many of the NPU passes are tiled, and how many there are."""
