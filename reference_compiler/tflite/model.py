"""A TFLite model in memory: tensors, and operators in execution order."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


class InvalidModel(ValueError):
    """The bytes are not a TFLite model, or the model breaks a rule of the format or is over a size limit."""


@dataclass(frozen=True)
class Quantization:
    """real = scale × (code − zero point). Several scales run along `axis`. Each scale is a float32 value."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0

    @classmethod
    def per_tensor(cls, scale: float, zero_point: int) -> Quantization:
        return cls((float(np.float32(scale)),), (int(zero_point),))

    @property
    def per_channel(self) -> bool:
        return len(self.scales) > 1


@dataclass(frozen=True, eq=False)
class Tensor:
    """Tensors are compared by identity: names need be neither present nor unique."""

    name: str
    shape: Shape
    dtype: str
    """TFLite's type in lower case, which is numpy's name too where numpy has the type."""
    quantization: Quantization | None = None
    data: Array | None = field(default=None, repr=False)
    """A constant's values, with this shape and type."""
    variable: bool = False
    """It is state: the operator that reads it also writes it, for the next inference."""
    packed: bool = False
    """A constant that the file holds as int4, two values to a byte. Here it is int8."""
    unsized: bool = False
    """More than its batch is only known as the model runs, and `shape` has a 1 in its place."""

    @property
    def stored_type(self) -> str:
        return "int4" if self.packed else self.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize

    @property
    def scale(self) -> float:
        """The first scale, or 0 for a tensor that is not quantised, as in TFLite."""
        return self.quantization.scales[0] if self.quantization else 0.0

    @property
    def zero_point(self) -> int:
        return self.quantization.zero_points[0] if self.quantization else 0


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    """The builtin operator's name, such as CONV_2D, or a custom operator's code."""
    inputs: tuple[Tensor, ...]
    """Without the optional operands that are left out. `operators.operands` names each."""
    outputs: tuple[Tensor, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    """Keyed by the schema's field names (`stride_w`), with enumerations by name (`"SAME"`, `"RELU6"`)."""
    version: int | None = None
    """As its file states it. Without one, the writer works out what the converter would state."""
    omitted: frozenset[int] = frozenset()
    """The slots of the operands that are left out, where a later one is not."""
    intermediates: tuple[Tensor, ...] = ()
    """Tensors without values, which give the scales of steps inside the operator."""
    subgraphs: tuple[Model, ...] = ()
    """Those that it calls."""

    @property
    def slots(self) -> list[Tensor | None]:
        """The inputs as the file lists them."""
        given = iter(self.inputs)
        count = len(self.inputs) + len(self.omitted)
        return [None if slot in self.omitted else next(given) for slot in range(count)]

    @property
    def output(self) -> Tensor:
        return self.outputs[0]


@dataclass(frozen=True, eq=False)
class Model:
    operators: tuple[Operator, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        """Every tensor, in order of first use."""
        used = [tensor for operator in self.operators for tensor in operator.inputs + operator.outputs]
        return tuple(dict.fromkeys([*self.inputs, *used, *self.outputs]))

    @cached_property
    def producers(self) -> Mapping[Tensor, Operator]:
        return {tensor: operator for operator in self.operators for tensor in operator.outputs}

    @cached_property
    def consumers(self) -> Mapping[Tensor, list[Operator]]:
        """The readers of each tensor; an operator that reads it twice is listed twice."""
        readers: dict[Tensor, list[Operator]] = {tensor: [] for tensor in self.tensors}
        for operator in self.operators:
            for tensor in operator.inputs:
                readers[tensor].append(operator)
        return readers
