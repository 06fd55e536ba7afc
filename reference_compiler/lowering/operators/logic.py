"""Comparisons, logic and selection. A boolean is 0 or 1."""

from __future__ import annotations

from reference_compiler.ir.vector import Codes, OperandValue, Value, choose
from reference_compiler.lowering import constraints
from reference_compiler.lowering.arithmetic import rescaled, stored
from reference_compiler.lowering.context import Context, Lowering
from reference_compiler.lowering.operators.elementwise import mapped
from reference_compiler.numerics.dialects import Dialect
from reference_compiler.tflite.kernels.comparison import COMPARED_BITS, HOLDS_WHEN, comparison_parameters
from reference_compiler.tflite.model import Operator
from reference_compiler.tflite.operators.logic import condition_shape

_FIRST, _SECOND, _THIRD = map(OperandValue, range(3))
_LOGIC = {"LOGICAL_AND": _FIRST & _SECOND, "LOGICAL_OR": _FIRST + _SECOND, "LOGICAL_NOT": 1 - _FIRST}


def _compare(operator: Operator, dialect: Dialect) -> Codes:
    compared: list[Value] = [_FIRST, _SECOND]
    for number, scaling in enumerate(comparison_parameters(operator).scalings):
        compared[number] = rescaled((compared[number] - scaling.zero_point) << COMPARED_BITS, scaling.rescale)
    a, b = compared
    less, equal, greater = HOLDS_WHEN[operator.name]
    # Where it holds for equal operands, it is the opposite of one that does not.
    strict = a.differs(b) if less == greater else a.exceeds(b) if greater != equal else b.exceeds(a)
    return stored(1 - strict if equal else strict, "bool")


def _select(operator: Operator, context: Context) -> None:
    condition, *choices = map(context.view, operator.inputs)
    if context.output.size == 1:
        operands = [view.split_axes(()) for view in (condition, *choices)]
    else:
        operands = [condition.split_axes(condition_shape(operator)), *choices]
    result = stored(choose(_FIRST, _SECOND, _THIRD), operator.output.dtype)
    context.map(operands, context.output, context.activated(result))


LOWERINGS = (
    mapped(
        tuple(HOLDS_WHEN),
        _compare,
        constraints.UP_TO_32_BITS,
        constraints.quantized,
    ),
    mapped(
        tuple(_LOGIC), lambda operator, _: stored(_LOGIC[operator.name], "bool"), constraints.types("bool")
    ),
    Lowering(("SELECT", "SELECT_V2"), _select, (constraints.UP_TO_32_BITS,)),
)
