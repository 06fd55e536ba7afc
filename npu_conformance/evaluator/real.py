"""Operators as they are defined on real numbers: how a compiler that fills its own tables sees them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from npu_conformance.evaluator.linear import accumulators
from npu_conformance.evaluator.plain import is_integer_arithmetic
from npu_conformance.evaluator.rules import Rules
from npu_conformance.evaluator.windows import window_sums
from reference_compiler.numerics import functions
from reference_compiler.numerics.fixed_point import clamp, integers
from reference_compiler.tflite.kernels.linear import LINEAR_OPERATORS, linear_operands, linear_parameters
from reference_compiler.tflite.kernels.requantization import ACTIVATION_BOUNDS, activation_range
from reference_compiler.tflite.kernels.resize import bilinear_taps
from reference_compiler.tflite.model import Array, Operator
from reference_compiler.tflite.operators import geometry


def real_arithmetic(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    output = operator.output
    with np.errstate(all="ignore"):
        reals = DEFINITIONS[operator.name](operator, *real_values(operator, operands))
        codes = rules.quantize(reals / output.scale, output.zero_point)
    return clamp(codes, *rules.bounds(activation_range(operator), output.dtype))


def unrounded(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array | None:
    """The output's codes, clamped but not rounded. None for an operator that has nothing to round."""
    output = operator.output
    if output.quantization is None or is_integer_arithmetic(operator):
        return None
    with np.errstate(all="ignore"):
        if operator.name in DEFINITIONS:
            reals = DEFINITIONS[operator.name](operator, *real_values(operator, operands))
        elif operator.name in _FROM_CODES:
            reals = _FROM_CODES[operator.name](operator, operands, rules)
        else:
            return None
        codes = np.reshape(reals / output.scale + output.zero_point, output.shape)
    return np.asarray(np.clip(codes, *activation_range(operator)))


def real_values(operator: Operator, operands: Sequence[Array]) -> list[Array]:
    return [
        (tensor.scale or 1.0) * (codes.astype(np.float64) - tensor.zero_point)
        for tensor, codes in zip(operator.inputs, operands, strict=True)
    ]


def _weighted_sum(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    source, weights, _ = linear_operands(operator)
    parameters = linear_parameters(operator, rules.dialect)
    sums = accumulators(operator, operands, parameters, replace(rules, honours_weight_zero_point=True))
    scales = weights.quantization.scales if weights.quantization else 1.0
    return np.asarray(sums * (source.scale * np.array(scales)))


def _average(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    sums, counts = window_sums(operator, operands[0], rules)
    return np.asarray(operator.inputs[0].scale * (sums / counts - operator.inputs[0].zero_point))


def _interpolation(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    codes = bilinear_taps(operator, in_float32=True).weighted_sum(integers(operands[0])).astype(np.float64)
    return np.asarray(operator.inputs[0].scale * (codes - operator.inputs[0].zero_point))


def _joined(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    return np.concatenate(real_values(operator, operands), operator.options.get("axis", 0))


def _softmax(operator: Operator, x: Array) -> Array:
    exponentials = np.exp(operator.options.get("beta", 1.0) * (x - x.max(axis=-1, keepdims=True)))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


DEFINITIONS: Mapping[str, Callable[..., Array]] = {
    **dict.fromkeys(ACTIVATION_BOUNDS, lambda operator, x: np.clip(x, *ACTIVATION_BOUNDS[operator.name])),
    "QUANTIZE": lambda operator, x: x,
    "ADD": lambda operator, a, b: a + b,
    "SUB": lambda operator, a, b: a - b,
    "MUL": lambda operator, a, b: a * b,
    "DIV": lambda operator, a, b: a / b,
    "SQUARED_DIFFERENCE": lambda operator, a, b: (a - b) ** 2,
    "MINIMUM": lambda operator, a, b: np.minimum(a, b),
    "MAXIMUM": lambda operator, a, b: np.maximum(a, b),
    "PRELU": lambda operator, x, alpha: np.where(x >= 0, x, x * alpha),
    "LEAKY_RELU": lambda operator, x: np.maximum(x, 0) + np.minimum(x, 0) * operator.options["alpha"],
    "LOGISTIC": lambda operator, x: functions.logistic(x),
    "TANH": lambda operator, x: functions.tanh(x),
    "HARD_SWISH": lambda operator, x: x * np.clip(x + 3, 0, 6) / 6,
    "GELU": lambda operator, x: functions.gelu(x, bool(operator.options.get("approximate"))),
    "ELU": lambda operator, x: functions.elu(x),
    "EXP": lambda operator, x: functions.exp(x),
    "LOG": lambda operator, x: np.log(np.maximum(x, 0)),
    "RSQRT": lambda operator, x: 1 / np.sqrt(np.maximum(x, 0)),
    "ABS": lambda operator, x: np.abs(x),
    "SOFTMAX": _softmax,
    "MEAN": lambda operator, x, axes: x.mean(axis=geometry.axes(operator)),
    "SUM": lambda operator, x, axes: x.sum(axis=geometry.axes(operator)),
}

# No compiler fills a table with these, so they are only measured against.
_FROM_CODES: Mapping[str, Callable[[Operator, Sequence[Array], Rules], Array]] = {
    **dict.fromkeys(LINEAR_OPERATORS, _weighted_sum),
    "AVERAGE_POOL_2D": _average,
    "RESIZE_BILINEAR": _interpolation,
    "CONCATENATION": _joined,
}
