"""An operator in its graph, and what can be read off it there."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from reference_compiler.numerics.fixed_point import code_range
from reference_compiler.tflite.model import Model, Operator, Shape, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS, Role, Trait, geometry, operands
from reference_compiler.tflite.shape_folding import implied_values, stated

AXES = ("batch", "height", "width", "channels")
"""Counted from the last, whatever the rank. All before the height are the batch."""

_REPEATING = ("FILL", "BROADCAST_TO")
_MOVEMENTS = ("join", "cut", "pad", "permute")
KINDS = (
    *dict.fromkeys(each.family for each in DESCRIPTIONS.values() if each.family != "movement"),
    *_MOVEMENTS,
)


def kind(operator: Operator) -> str:
    """Its family, but those that move data are told apart, since compilers fold them in different ways."""
    if (description := DESCRIPTIONS.get(operator.name)) is None:
        return "other"
    if description.family != "movement":
        return description.family
    if description.variadic:
        return "join"
    source = next(tensor for operand, tensor in operands(operator) if operand.role is Role.DATA)
    if source.size != operator.output.size:
        return "cut" if source.size > operator.output.size else "pad"
    return "permute"


def alignment(count: int) -> int:
    return 16 if count % 16 == 0 else 8 if count % 8 == 0 else 1


def zero_point_place(tensor: Tensor) -> str:
    if not tensor.quantization or tensor.zero_point == (128 if tensor.dtype == "uint8" else 0):
        return "centre"
    return "end" if tensor.zero_point in code_range(tensor.dtype) else "offset"


class Placement:
    """Of an operator that has a description."""

    def __init__(self, model: Model, operator: Operator) -> None:
        self.model, self.operator = model, operator
        self.description = DESCRIPTIONS[operator.name]
        self.operands = operands(operator)
        self.data = [tensor for operand, tensor in self.operands if operand.role is Role.DATA]
        self.weights, self.bias = self.first(Role.WEIGHTS), self.first(Role.BIAS)

    def first(self, role: Role) -> Tensor | None:
        return next((tensor for operand, tensor in self.operands if operand.role is role), None)

    def given(self, role: Role) -> Tensor:
        """The first operand of a role that this operator cannot leave out."""
        return next(tensor for operand, tensor in self.operands if operand.role is role)

    @cached_property
    def source(self) -> Tensor:
        """The first data operand, or what READ_VARIABLE reads."""
        return self.data[0] if self.data else self.operator.output

    @cached_property
    def output(self) -> Tensor:
        """The first result, or what ASSIGN_VARIABLE assigns."""
        return self.operator.output if self.operator.outputs else self.data[0]

    @cached_property
    def shape(self) -> Shape:
        # A broadcast operand says nothing of the size of the work.
        repeats = Trait.BROADCASTS in self.description.traits or self.operator.name in _REPEATING
        return self.output.shape if repeats else self.source.shape

    def length(self, axis: str) -> int:
        return (1, 1, 1, 1, *self.shape)[AXES.index(axis) - 4]

    @cached_property
    def window(self) -> geometry.Window:
        return geometry.window(self.operator)

    @property
    def kernel_against_input(self) -> str:
        window = self.window
        sides = zip(window.kernel, window.dilation, window.input, strict=True)
        excess = max((kernel - 1) * dilation + 1 - length for kernel, dilation, length in sides)
        return "smaller" if excess < 0 else "larger" if excess else "equal"

    @property
    def broadcast(self) -> str:
        first, second = (tensor.size < self.output.size for tensor in self.data)
        if first and second:
            return "both"
        if (first or second) and min(tensor.size for tensor in self.data) == 1:
            return "scalar"
        return "first" if first else "second" if second else "none"

    @cached_property
    def axes(self) -> set[str]:
        """Those along which it reduces, broadcasts or moves values."""
        operator, rank = stated(self.operator, implied_values(self.operator)), len(self.shape)
        takes = self.description.takes
        indices: Sequence[int]
        if Trait.BROADCASTS in self.description.traits or operator.name in _REPEATING:
            indices = [axis for tensor in self.data for axis in _differing(tensor.shape, self.shape)]
        elif takes("axes"):
            indices = geometry.axes(operator)
        elif takes("axis"):
            indices, rank = [geometry.axis(operator)], rank + (operator.name == "PACK")
        elif takes("permutation"):
            indices = [axis for axis, source in enumerate(geometry.permutation(operator)) if axis != source]
        elif takes("begin"):
            parts = enumerate(zip(geometry.slices(operator), self.shape, strict=True))
            indices = [axis for axis, (taken, length) in parts if taken != range(length)]
        else:
            indices = _differing(self.shape, self.output.shape)
        return {AXES[max(axis - rank, -4)] for axis in indices}

    @property
    def step(self) -> int:
        steps = [taken.step for taken in geometry.slices(self.operator) if len(taken) > 1] or [1]
        return min(steps) if min(steps) < 0 else max(steps)

    @property
    def rescale(self) -> float:
        """The largest factor from a step of the inputs to a step of the output."""
        step = max(tensor.scale for tensor in self.data)
        if self.weights:
            step *= max(self.weights.quantization.scales) if self.weights.quantization else 0
        elif self.operator.name in ("MUL", "BATCH_MATMUL"):
            step = self.source.scale * self.data[1].scale
        elif self.operator.name == "DIV" and step:
            step = self.source.scale / self.data[1].scale
        return step / self.output.scale if step and self.output.scale else 1

    def origin(self, tensor: Tensor | None) -> str:
        if tensor is None:
            return "none"
        if (producer := self.model.producers.get(tensor)) is None:
            return "input" if tensor.data is None else "constant"
        return {"reshape": "view", "cut": "cut"}.get(kind(producer), "computed")

    @property
    def shape_origin(self) -> str:
        """A shape that the options give is a constant too."""
        given = [tensor for operand, tensor in self.operands if operand.implied and tensor.data is None]
        return "constant" if not given else "computed" if given[0] in self.model.producers else "input"

    @property
    def shared(self) -> str:
        if len(set(self.data)) < len(self.data):
            return "operand"
        operands = filter(None, (*self.data, self.weights, self.bias))
        if any(len(self.model.consumers[tensor]) > 1 for tensor in operands):
            return "reader"
        return "output" if any(tensor in self.model.outputs for tensor in self.data) else "no"

    @property
    def after(self) -> str:
        producers = filter(None, map(self.model.producers.get, self.data))
        return next(map(kind, producers), "nothing")

    @cached_property
    def readers(self) -> list[Operator]:
        return [reader for tensor in self.operator.outputs for reader in self.model.consumers[tensor]]


def _differing(shape: Shape, other: Shape) -> list[int]:
    padded = (1,) * (len(other) - len(shape)) + shape
    return [axis for axis, (one, two) in enumerate(zip(padded, other, strict=False)) if one != two]
