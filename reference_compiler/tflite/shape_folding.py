"""Works out the shapes that a model with a dynamic batch computes as it runs.

For such a model the converter builds the shape operand of RESHAPE, TRANSPOSE_CONV or a resize out of SHAPE
and a few integer operators. With the batch fixed, all of that is constant. So is a parameter that is an
input of the model, where the shapes in the file leave no choice about it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from reference_compiler.tflite.model import Array, InvalidModel, Model, Operator, Tensor
from reference_compiler.tflite.operators import geometry, operands
from reference_compiler.tflite.validation import validate

# Far more than any shape holds, and a bound on what a corrupt file can make us allocate.
_LARGEST = 64


def _sliced(operator: Operator, values: list[Array]) -> Array:
    return np.asarray(values[0][np.ix_(*(np.array(part, int) for part in geometry.slices(operator)))])


_RULES: Mapping[str, Callable[[Operator, list[Array]], Array]] = {
    "STRIDED_SLICE": _sliced,
    "SLICE": _sliced,
    "PACK": lambda operator, values: np.stack(values, geometry.axis(operator)),
    "CONCATENATION": lambda operator, values: np.concatenate(values, geometry.axis(operator)),
    "RESHAPE": lambda _, values: values[0],
    "ADD": lambda _, values: np.add(*values),
    "SUB": lambda _, values: np.subtract(*values),
    "MUL": lambda _, values: np.multiply(*values),
}


def implied_values(operator: Operator) -> dict[Tensor, Array]:
    """For each parameter that the shapes in the file leave no choice about, its values."""
    found = {}
    is_stated = operator.outputs and not any(tensor.unsized for tensor in operator.outputs)
    for operand, tensor in operands(operator) if is_stated else ():
        values = operand.implied(operator) if operand.implied else None
        if values is not None and len(values) == tensor.size and len(tensor.shape) <= 1:
            found[tensor] = np.array(values, tensor.dtype).reshape(tensor.shape)
    return found


def implied_inputs(model: Model) -> dict[Tensor, Array]:
    """The inputs that are parameters with `implied_values`."""
    integers = [tensor for tensor in model.inputs if tensor.dtype in ("int32", "int64")]
    return {
        tensor: values
        for tensor in integers
        for reader in model.consumers[tensor]
        if (values := implied_values(reader).get(tensor)) is not None
    }


def stated(operator: Operator, values: Mapping[Tensor, Array]) -> Operator:
    """With constants for those of its operands that are not, and have `values`."""
    given = (replace(t, data=values[t]) if t.data is None and t in values else t for t in operator.inputs)
    return replace(operator, inputs=tuple(given))


def fold_shapes(model: Model) -> Model:
    """With constants for `implied_inputs`, SHAPE and what is computed from those. It is validated again."""
    constants = {tensor: replace(tensor, data=values) for tensor, values in implied_inputs(model).items()}
    if not constants and all(operator.name != "SHAPE" for operator in model.operators):
        return model
    kept = []
    for original in model.operators:
        operator = replace(
            original, inputs=tuple(constants.get(tensor, tensor) for tensor in original.inputs)
        )
        values = _evaluate(operator) if _gives_a_shape(operator, model) else None
        if values is None:
            kept.append(operator)
            continue
        result = operator.output
        if values.size != result.size:
            raise InvalidModel(
                f"{operator.name} gives {values.size} values for a tensor of shape {result.shape}"
            )
        constants[result] = replace(result, data=values.astype(result.dtype).reshape(result.shape))
    folded = replace(model, operators=tuple(kept))
    validate(folded)
    return folded


def _gives_a_shape(operator: Operator, model: Model) -> bool:
    if len(operator.outputs) != 1 or operator.options.get("fused_activation_function", "NONE") != "NONE":
        return False
    result = operator.output
    plain = result.dtype in ("int32", "int64") and result.quantization is None
    return plain and result.size <= _LARGEST and result not in model.outputs


def _evaluate(operator: Operator) -> Array | None:
    if operator.name == "SHAPE" and operator.inputs:
        return np.array(operator.inputs[0].shape, int)
    values = [tensor.data for tensor in operator.inputs if tensor.data is not None]
    if operator.name not in _RULES or len(values) < len(operator.inputs):
        return None
    validate(Model((operator,), (), operator.outputs))
    return np.asarray(_RULES[operator.name](operator, values))
