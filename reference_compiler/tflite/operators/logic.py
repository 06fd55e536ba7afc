"""Operators that give or take booleans, value by value: comparisons, logic and selection."""

from functools import partial, reduce

from reference_compiler.tflite.model import Operator, Shape
from reference_compiler.tflite.operators import geometry
from reference_compiler.tflite.operators.description import (
    INPUT,
    OTHER,
    PLAIN_TYPES,
    Description,
    Operand,
    Role,
    ScaleRule,
    Trait,
)
from reference_compiler.tflite.operators.elementwise import broadcast_shapes, same_shapes


def condition_shape(operator: Operator) -> Shape:
    """As it broadcasts: a vector given to SELECT runs along the first axis, not the last."""
    condition, shape = operator.inputs[0].shape, operator.inputs[1].shape
    along_first = operator.name == "SELECT" and len(condition) == 1
    return condition + (1,) * (len(shape) - 1) * along_first


def _select_shapes(operator: Operator) -> tuple[Shape]:
    condition, first, second = (tensor.shape for tensor in operator.inputs)
    # TFLite lets single values of any ranks through, and keeps the shape that the file states.
    if operator.outputs and all(tensor.size == 1 for tensor in (*operator.inputs, operator.output)):
        return (operator.output.shape,)
    if operator.name == "SELECT_V2":
        return (reduce(geometry.broadcast, (condition, first, second)),)
    geometry.require(
        first == second and condition in (first, first[:1], ()),
        f"a condition of shape {condition} cannot choose between shapes {first} and {second}",
    )
    return (first,)


_comparison = partial(
    Description,
    family="comparison",
    shapes=broadcast_shapes,
    operands=(INPUT, OTHER),
    scale=ScaleRule.NONE,
    traits=Trait.BROADCASTS | Trait.CHANGES_TYPE,
    plain_types=("int32",),
)
_equality = partial(
    _comparison, traits=Trait.BROADCASTS | Trait.CHANGES_TYPE | Trait.COMMUTATIVE, plain_types=PLAIN_TYPES
)
_logical = partial(
    _comparison, family="logic", dtypes=(), traits=Trait.BROADCASTS | Trait.COMMUTATIVE, plain_types=("bool",)
)
_select = partial(
    Description,
    family="logic",
    shapes=_select_shapes,
    operands=(Operand("condition", Role.CONDITION), INPUT, OTHER),
    scale=ScaleRule.SAME,
    plain_types=PLAIN_TYPES,
)

DESCRIPTIONS = (
    _equality("EQUAL", options_type=53),
    _equality("NOT_EQUAL", options_type=54),
    _comparison("GREATER", options_type=44),
    _comparison("GREATER_EQUAL", options_type=45),
    _comparison("LESS", options_type=41),
    _comparison("LESS_EQUAL", options_type=46),
    _logical("LOGICAL_AND", options_type=62),
    _logical("LOGICAL_OR", options_type=60),
    _logical("LOGICAL_NOT", shapes=same_shapes, operands=(INPUT,), options_type=63, traits=Trait.POINTWISE),
    _select("SELECT", options_type=47),
    _select("SELECT_V2", options_type=98, traits=Trait.BROADCASTS),
)
