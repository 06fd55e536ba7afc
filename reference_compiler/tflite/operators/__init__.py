"""Each operator, described once: its operands, options, types, shape rule, scale rule and traits."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from reference_compiler.tflite.model import InvalidModel, Model, Operator, Shape, Tensor
from reference_compiler.tflite.operators import (
    elementwise,
    geometry,
    indexing,
    logic,
    movement,
    reductions,
    stateful,
    weighted,
)
from reference_compiler.tflite.operators.description import (
    INPUT,
    Description,
    Operand,
    Option,
    Role,
    ScaleRule,
    Trait,
)
from reference_compiler.tflite.operators.elementwise import fixed_quantization

__all__ = [
    "DESCRIPTIONS",
    "Description",
    "Operand",
    "Option",
    "Role",
    "ScaleRule",
    "Trait",
    "data_inputs",
    "fixed_quantization",
    "hands_on",
    "macs",
    "model_macs",
    "operand",
    "operands",
    "output_shapes",
    "with_defaults",
]

DESCRIPTIONS: Mapping[str, Description] = {
    description.name: description
    for family in (weighted, reductions, elementwise, movement, logic, indexing, stateful)
    for description in family.DESCRIPTIONS
}


def with_defaults(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    defaults = DESCRIPTIONS[name].defaults
    complete = {**defaults, **options}
    if len(complete) > len(defaults):
        unknown = options.keys() - defaults.keys()
        raise InvalidModel(f"{name} has no option {min(unknown)}; it has: {', '.join(defaults) or 'none'}")
    return complete


def operands(operator: Operator) -> list[tuple[Operand, Tensor]]:
    """Each input with its name and role. All the inputs of an operator with no description are data."""
    description = DESCRIPTIONS.get(operator.name)
    if description is None or description.variadic:
        return [(INPUT, tensor) for tensor in operator.inputs]
    slots = operator.slots if operator.omitted else operator.inputs
    return [(each, tensor) for each, tensor in zip(description.operands, slots, strict=False) if tensor]


def operand(operator: Operator, name: str) -> Tensor | None:
    return next((tensor for described, tensor in operands(operator) if described.name == name), None)


def data_inputs(operator: Operator) -> tuple[Tensor, ...]:
    return tuple([tensor for described, tensor in operands(operator) if described.role is Role.DATA])


def hands_on(operator: Operator) -> bool:
    """Whether it only moves its values, or converts them to another type or scale."""
    description = DESCRIPTIONS.get(operator.name)
    return bool(description and (description.family == "quantize" or Trait.MOVES_DATA in description.traits))


def output_shapes(operator: Operator) -> tuple[Shape, ...]:
    return DESCRIPTIONS[operator.name].shapes(operator)


def macs(operator: Operator) -> int:
    """Multiply-accumulates in one inference, those on padding included."""
    if operator.name in ("FULLY_CONNECTED", "BATCH_MATMUL"):
        product = geometry.matmul(operator)
        return math.prod(product.batch) * product.rows * product.depth * product.columns
    if operator.name in ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"):
        # Every weight is used once at each position of the window.
        swept = operator.inputs[2] if operator.name == "TRANSPOSE_CONV" else operator.output
        return math.prod(swept.shape[:3]) * operator.inputs[1].size
    if operator.name in stateful.RECURRENT:
        # Every weight is used once for each row of the input.
        weights = (tensor for described, tensor in operands(operator) if described.role is Role.WEIGHTS)
        return math.prod(operator.inputs[0].shape[:-1]) * sum(tensor.size for tensor in weights)
    return 0


def model_macs(model: Model) -> int:
    return sum(map(macs, model.operators))
