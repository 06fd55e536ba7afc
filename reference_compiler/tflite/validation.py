"""Checks a model against the operator descriptions."""

from __future__ import annotations

import math
from dataclasses import replace

from reference_compiler.numerics.fixed_point import code_range
from reference_compiler.tflite.model import InvalidModel, Model, Operator, Tensor
from reference_compiler.tflite.operators import (
    DESCRIPTIONS,
    Description,
    Role,
    Trait,
    data_inputs,
    operands,
    with_defaults,
)
from reference_compiler.tflite.operators.geometry import require
from reference_compiler.tflite.schema import NUMERIC_TYPES

_CODE_RANGES = {dtype: code_range(dtype) for dtype in ("int8", "uint8", "int16", "int32", "int64")}
_TYPES_BY_ROLE = {
    Role.PARAMETER: ("int32", "int64"),
    Role.INDICES: ("int16", "int32", "int64"),
    Role.CONDITION: ("bool",),
}


def validate(model: Model) -> None:
    """Raises InvalidModel, naming the operator and the rule that it breaks.

    Valid is not the same as supported: float models, and operators that have no description, pass.
    """
    require(model.outputs, "the model has no outputs")
    _check_graph(model)


def _check_graph(model: Model) -> None:
    written = set(model.inputs)
    for index, operator in enumerate(model.operators):
        try:
            if description := DESCRIPTIONS.get(operator.name):
                _check_order(operator, written)
                _check_operator(operator, description)
                for called in operator.subgraphs:
                    _check_graph(called)
        except InvalidModel as error:
            raise InvalidModel(f"{operator.name} (operator {index}): {error}") from None
        written.update(operator.outputs)
    for index, tensor in enumerate(model.outputs):
        require(_has_value(tensor, written), f"nothing computes output {index} of the model")


def _has_value(tensor: Tensor, written: set[Tensor]) -> bool:
    # A constant of a type that numpy lacks, such as a string, is read without its values.
    return (
        tensor in written or tensor.data is not None or tensor.variable or tensor.dtype not in NUMERIC_TYPES
    )


def _check_order(operator: Operator, written: set[Tensor]) -> None:
    for position, tensor in enumerate(operator.inputs):
        require(_has_value(tensor, written), f"operand {position} is read before anything computes it")
    for tensor in operator.outputs:
        constant = tensor.data is not None and tensor.size
        require(tensor not in written and not constant, "an output already has a value")
    require(len(set(operator.outputs)) == len(operator.outputs), "it writes one tensor twice")


def _check_operator(operator: Operator, description: Description) -> None:
    least = max((slot + 1 for slot, each in enumerate(description.operands) if not each.optional), default=0)
    most = math.inf if Trait.VARIADIC in description.traits else len(description.operands)
    count = len(operator.inputs) + len(operator.omitted)
    names = ", ".join(operand.name for operand in description.operands)
    require(least <= count <= most, f"it has {count} operands, and takes: {names}")
    require(operator.outputs or description.family == "variable", "it has no output")
    _check_types(operator, description)
    for tensor in operator.inputs + operator.outputs:
        _check_quantization(tensor)
    for name, value in operator.options.items():
        require(not isinstance(value, float) or math.isfinite(value), f"its {name} is not a finite number")

    if any(operand.role is Role.PARAMETER and tensor.data is None for operand, tensor in operands(operator)):
        return  # The shapes are known only when the model runs.
    if len(operator.options) != len(description.options):
        operator = replace(operator, options=with_defaults(operator.name, operator.options))
    expected = description.shapes(operator)
    found = tuple(tensor.shape for tensor in operator.outputs)
    require(len(found) == len(expected), f"it has {len(found)} outputs, not {len(expected)}")
    for shape, wanted in zip(found, expected, strict=True):
        require(shape == wanted, f"its output has shape {shape}, and its inputs and options give {wanted}")


def _check_types(operator: Operator, description: Description) -> None:
    for operand, tensor in operands(operator):
        if (allowed := _TYPES_BY_ROLE.get(operand.role)) and tensor.dtype not in allowed:
            raise InvalidModel(f"its {operand.name} must be {' or '.join(allowed)}, not {tensor.dtype}")
        if operand.role is Role.STATE:
            is_state = tensor.variable or (tensor.dtype == "resource" and description.family == "variable")
            require(is_state, f"its {operand.name} must be a variable")
    if description.family == "comparison":
        first, second = operator.inputs
        require(
            first.dtype == second.dtype and operator.output.dtype == "bool",
            "its inputs must have one type, and its output must be bool",
        )
    if Trait.CHANGES_TYPE not in description.traits:
        dtypes = {tensor.dtype for tensor in data_inputs(operator) + operator.outputs}
        require(
            len(dtypes) == 1, f"its inputs and outputs must have one type, not {' and '.join(sorted(dtypes))}"
        )
    if "output_type" in operator.options:
        stated, dtype = operator.options["output_type"], operator.output.dtype
        require(
            stated.lower() == dtype and dtype in ("int32", "int64"),
            f"output_type ({stated}) and its output ({dtype}) must both be int32 or both int64",
        )


def _check_quantization(tensor: Tensor) -> None:
    quantization, codes = tensor.quantization, _CODE_RANGES.get(tensor.dtype)
    if quantization is None or codes is None:
        return
    scales, zero_points = quantization.scales, quantization.zero_points
    # Converters give a scale of 0 to channels that are all zeros.
    least_allowed = 0.0 if tensor.data is not None else math.ulp(0.0)
    if not (math.isfinite(sum(scales)) and min(scales) >= least_allowed):
        raise InvalidModel(f"tensor {tensor.name!r} has a scale that is not a positive number")
    if not codes[0] <= min(zero_points) <= max(zero_points) <= codes[1]:
        raise InvalidModel(f"tensor {tensor.name!r} has a zero point outside {tensor.dtype}")
    if len(zero_points) != len(scales):
        raise InvalidModel(
            f"tensor {tensor.name!r} has {len(scales)} scales and {len(zero_points)} zero points"
        )
    if quantization.per_channel and tensor.shape[quantization.axis :][:1] != (len(scales),):
        raise InvalidModel(
            f"tensor {tensor.name!r} has {len(scales)} scales, which do not fit {tensor.shape}"
        )
