"""Gives each tensor its place: a buffer of its own, or a view of a neighbour's.

An operator that moves data is lowered to copies, less those whose two sides are the same elements. So sharing
a buffer here is all that folding takes, and whatever could not share one stays an explicit copy.
"""

from __future__ import annotations

from dataclasses import replace

from reference_compiler.ir.unit import Unit
from reference_compiler.ir.view import View
from reference_compiler.lowering.operators.movement import PARTS_OF_OUTPUT, SELECTIONS
from reference_compiler.tflite.model import Operator, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS, Trait, data_inputs


def fold_views(unit: Unit) -> Unit:
    model = unit.model
    numbers = {
        tensor: number for number, tensor in enumerate(dict.fromkeys((*model.tensors, *unit.variables)))
    }

    def own_buffer(tensor: Tensor) -> View:
        return View.new(f"%{numbers[tensor]}", tensor.dtype, tensor.shape, tensor.data)

    # The host expects its tensors dense, and a constant lies as the model has it.
    constants = (tensor for tensor in model.tensors if tensor.data is not None)
    fixed = (*model.inputs, *model.outputs, *unit.variables, *constants)
    views = {tensor: own_buffer(tensor) for tensor in fixed}

    # Backwards, producers are pointed at the place where their result is wanted.
    for npu_pass in reversed(unit.passes):
        operator = npu_pass.main
        if operator.name in PARTS_OF_OUTPUT and operator.output not in views:
            views[operator.output] = own_buffer(operator.output)
        if operator.outputs and operator.output in views:
            for tensor, part in _wanted_at(operator, views[operator.output]):
                if part is not None and part.fills_lanes:
                    views.setdefault(tensor, part)

    # Forwards, consumers are pointed at the place where their operand already is.
    for npu_pass in unit.passes:
        operator = npu_pass.main
        if select := SELECTIONS.get(operator.name):
            selected = select(operator, views[data_inputs(operator)[0]])
            for tensor, part in zip(operator.outputs, selected, strict=True):
                view = part.try_reshape(tensor.shape)
                if view is not None and view.fills_lanes:
                    views.setdefault(tensor, view)
        views.update({tensor: own_buffer(tensor) for tensor in npu_pass.outputs if tensor not in views})
    return replace(unit, views=views)


def _wanted_at(operator: Operator, output: View) -> list[tuple[Tensor, View | None]]:
    if Trait.RESHAPES in DESCRIPTIONS[operator.name].traits:
        return [(operator.inputs[0], output.try_reshape(operator.inputs[0].shape))]
    if parts := PARTS_OF_OUTPUT.get(operator.name):
        return [(part.source, part.view) for part in parts(operator, output) if part.table is None]
    return []
