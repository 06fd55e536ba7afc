"""What an operator's lowering is given, and how it is declared."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from reference_compiler.ir.stage import Copy, Filter, Map, Reduction, Stage, WindowAxis, WindowStage
from reference_compiler.ir.unit import NpuPass, Unit
from reference_compiler.ir.vector import Codes
from reference_compiler.ir.view import View
from reference_compiler.lowering.activations import activate
from reference_compiler.lowering.constraints import Constraint
from reference_compiler.tflite.model import Operator, Shape, Tensor


class Context:
    """Collects the stages of one NPU pass."""

    def __init__(self, unit: Unit, npu_pass: NpuPass) -> None:
        self.stages: list[Stage] = []
        self.dialect = unit.options.dialect
        self.array_size = unit.options.architecture.array_size
        self.folded_pads = unit.folded_pads
        self._outputs = npu_pass.outputs
        self._views = unit.views
        self._activations = npu_pass.operators[1:]

    @property
    def output(self) -> View:
        """Where the last of the pass's activations goes."""
        return self._views[self._outputs[0]]

    def view(self, tensor: Tensor) -> View:
        return self._views[tensor]

    def activated(self, codes: Codes) -> Codes:
        """The main operator's result, put through the activations that are packed with it."""
        for activation in self._activations:
            codes = activate(codes, activation, self.dialect)
        return codes

    def copy(self, source: View, output: View) -> None:
        if output.size and not source.same_elements(output):
            self.stages.append(Copy(source, output))

    def dense(self, source: View) -> View:
        scratch = View.new("scratch", source.dtype, source.shape)
        self.copy(source, scratch)
        return scratch

    def reshaped(self, source: View, shape: Shape) -> View:
        """With its last axis contiguous; through a copy if it has to be."""
        view = source.try_reshape(shape)
        return view if view is not None and view.fills_lanes else self.dense(source).split_axes(shape)

    def copy_reshaped(self, source: View, output: View) -> None:
        if view := source.try_reshape(output.shape):
            self.copy(view, output)
        elif view := output.try_reshape(source.shape):
            self.copy(source, view)
        else:
            self.copy(self.dense(source).split_axes(output.shape), output)

    def matrix_product(self, left: View, kernel: Filter, output: View, result: Codes) -> None:
        """[rows, depth] times the kernel, which is 1×1."""
        rows = WindowAxis(output.shape[0], output.shape[0])
        source, target = (view.split_axes((1, 1, *view.shape)) for view in (left, output))
        self.stages.append(WindowStage(source, target, WindowAxis(1, 1), rows, kernel, result))

    def map(self, operands: Sequence[View], output: View, result: Codes) -> None:
        """The operands are broadcast to the output's shape."""
        self.stages.append(Map(tuple(view.broadcast(output.shape) for view in operands), output, result))

    def reduce(self, operands: Sequence[View], reduction: Reduction, output: View, result: Codes) -> None:
        """The operands are broadcast to the first one's shape."""
        shape = operands[0].shape
        self.stages.append(Map(tuple(view.broadcast(shape) for view in operands), output, result, reduction))


@dataclass(frozen=True)
class Lowering:
    operators: tuple[str, ...]
    lower: Callable[[Operator, Context], None]
    constraints: tuple[Constraint, ...]
    packing: tuple[Constraint, ...] = ()
    """What an activation must meet to join this operator's pass."""
