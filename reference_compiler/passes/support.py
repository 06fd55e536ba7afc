"""Refuses what the machine cannot run, naming the operator and the constraint."""

from __future__ import annotations

import itertools

from reference_compiler.ir.unit import Unit
from reference_compiler.lowering.constraints import CODE_TYPES, FOR_EVERY_OPERATOR, INTEGER_TYPES, Constraint
from reference_compiler.lowering.operators import LOWERINGS
from reference_compiler.tflite.model import Model, Operator
from reference_compiler.tflite.support import UnsupportedModel

_SOME_OTHERS = 3


def check_support(unit: Unit) -> Unit:
    model = unit.model
    numbers = (number for number in itertools.count() if number not in unit.folded_shapes)
    refusals = [
        (index, operator, reason)
        for index, operator in zip(numbers, model.operators, strict=False)
        if (reason := _refusal(model, operator))
    ]
    if refusals:
        index, operator, reason = refusals[0]
        names = dict.fromkeys(_refused_as(op) for _, op, _ in refusals)
        others = [name for name in names if name != _refused_as(operator)]
        more = ", ".join(others[:_SOME_OTHERS]) + (" and more" if len(others) > _SOME_OTHERS else "")
        also = f" Also refused: {more}." if others else ""
        raise UnsupportedModel(f"{operator.name} (operator {index}): {reason}{also}")
    for tensor in (*model.inputs, *model.outputs):
        if tensor.dtype not in (*INTEGER_TYPES, "float32"):
            raise UnsupportedModel(f"tensor {tensor.name!r}: The host cannot pass {tensor.dtype} in or out.")
    for tensor in model.inputs:
        if (tensor.data is not None and tensor.size) or tensor.variable:
            raise UnsupportedModel(
                f"tensor {tensor.name!r}: An input of the model must not be a constant or a variable too."
            )
    for tensor in model.outputs:
        if tensor not in model.producers and (tensor.dtype == "float32" or tensor.variable):
            raise UnsupportedModel(
                f"tensor {tensor.name!r}: An output that nothing computes must be integers."
            )
    return unit


def _refused_as(operator: Operator) -> str:
    """A bare name would read as if the compiler had no such operator."""
    dtypes = dict.fromkeys(tensor.dtype for tensor in operator.inputs if tensor.data is None)
    odd = [dtype for dtype in dtypes if dtype not in (*CODE_TYPES, "resource") and operator.name in LOWERINGS]
    return f"{operator.name} of {' and '.join(odd)}" if odd else operator.name


def _refusal(model: Model, operator: Operator) -> str | None:
    if operator.name not in LOWERINGS:
        return "The reference compiler does not have this operator."
    for rule in (*FOR_EVERY_OPERATOR, *LOWERINGS[operator.name].constraints):
        if not rule.holds(operator):
            return _broken(rule, operator)
    if operator.name == "DEQUANTIZE" and model.consumers[operator.output]:
        return "The host does it, so no operator may read its output."
    return None


def _broken(rule: Constraint, operator: Operator) -> str:
    reads, writes = (
        ", ".join(f"{tensor.dtype}{list(tensor.shape)}" for tensor in tensors[:4])
        for tensors in (operator.inputs, operator.outputs)
    )
    return f"{rule.sentence} It reads {reads} and writes {writes}."
