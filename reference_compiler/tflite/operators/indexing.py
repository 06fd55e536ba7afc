"""Operators that read or write at indices, which need not be constants."""

from reference_compiler.tflite.model import Operator, Shape
from reference_compiler.tflite.operators import geometry
from reference_compiler.tflite.operators.description import (
    BYTE_TYPES,
    INPUT,
    PLAIN_TYPES,
    Description,
    Operand,
    Option,
    Role,
    ScaleRule,
    Trait,
    output_shape,
)
from reference_compiler.tflite.operators.geometry import require

_INDICES = Operand("indices", Role.INDICES)


def batch_axes(operator: Operator) -> int:
    """How many leading axes the input and the indices of a GATHER share."""
    shape, indices = operator.inputs[0].shape, operator.inputs[1].shape
    given: int = operator.options["batch_dims"]
    count = given + len(indices) * (given < 0)
    require(
        0 <= count <= min(geometry.axis(operator), len(indices)) and shape[:count] == indices[:count],
        f"batch_dims of {given} does not fit shape {shape} and indices of shape {indices}",
    )
    return count


def index_bounds(operator: Operator) -> Shape:
    """Every index is from 0 to below its bound. Several bounds run along the indices' last axis."""
    if operator.name == "GATHER":
        return (operator.inputs[0].shape[geometry.axis(operator)],)
    return operator.output.shape[: operator.inputs[0].shape[-1]]


def _gather_shapes(operator: Operator) -> tuple[Shape]:
    shape, indices, axis = operator.inputs[0].shape, operator.inputs[1].shape, geometry.axis(operator)
    return (shape[:axis] + indices[batch_axes(operator) :] + shape[axis + 1 :],)


def _scatter_shapes(operator: Operator) -> tuple[Shape]:
    indices, updates, shape = operator.inputs[0].shape, operator.inputs[1].shape, geometry.sizes(operator, 2)
    require(
        indices and indices[-1] <= len(shape) and updates == indices[:-1] + shape[indices[-1] :],
        f"indices of shape {indices} and updates of shape {updates} do not fit shape {shape}",
    )
    return (shape,)


DESCRIPTIONS = (
    Description(
        "GATHER",
        "indexing",
        _gather_shapes,
        (INPUT, _INDICES),
        options_type=23,
        options=(Option("axis", 0), Option("batch_dims", 1)),
        scale=ScaleRule.SAME,
        traits=Trait.MOVES_DATA,
        plain_types=PLAIN_TYPES,
    ),
    # The output starts as code 0, not as the zero point. Updates at one index add up, and wrap.
    Description(
        "SCATTER_ND",
        "indexing",
        _scatter_shapes,
        (_INDICES, Operand("updates"), output_shape("shape")),
        options_type=97,
        dtypes=BYTE_TYPES,
        scale=ScaleRule.SAME,
        plain_types=PLAIN_TYPES,
    ),
)
