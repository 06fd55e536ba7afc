"""Operators on plain integers and booleans, and those that treat codes as such."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from npu_conformance.evaluator.rules import Rules
from reference_compiler.numerics.fixed_point import Integers, integers
from reference_compiler.tflite.kernels.comparison import comparison_parameters
from reference_compiler.tflite.kernels.requantization import ACTIVATION_BOUNDS
from reference_compiler.tflite.model import Array, Operator
from reference_compiler.tflite.operators import geometry
from reference_compiler.tflite.operators.logic import condition_shape


def _toward_zero(dividend: Integers, divisor: Integers | int) -> Integers:
    return integers(np.abs(dividend) // np.maximum(np.abs(divisor), 1) * np.sign(dividend * divisor))


def _sum(operator: Operator, x: Integers, axes: Integers) -> Integers:
    return integers(x.sum(axis=geometry.axes(operator)))


_ARITHMETIC: Mapping[str, Callable[..., Integers]] = {
    "ADD": lambda operator, a, b: a + b,
    "SUB": lambda operator, a, b: a - b,
    "MUL": lambda operator, a, b: a * b,
    "DIV": lambda operator, a, b: _toward_zero(a, b),
    # From 2³¹ the square overflows int32 all the same, and would soon overflow int64 too.
    "SQUARED_DIFFERENCE": lambda operator, a, b: np.minimum(np.abs(a - b), 2**31) ** 2,
    "ABS": lambda operator, x: np.abs(x),
    "NEG": lambda operator, x: -x,
    "SUM": _sum,
    "MEAN": lambda op, x, axes: _toward_zero(_sum(op, x, axes), x.size // max(op.output.size, 1)),
}


def is_integer_arithmetic(operator: Operator) -> bool:
    """The kernels for int32 ignore any scale, and so does NEG in every type."""
    return operator.name == "NEG" or (operator.name in _ARITHMETIC and operator.output.dtype == "int32")


def arithmetic(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    """Before the result is narrowed to its type."""
    results = _ARITHMETIC[operator.name](operator, *map(integers, operands))
    bounds = rules.clamp or ACTIVATION_BOUNDS.get(operator.options.get("fused_activation_function", ""))
    return results if bounds is None else integers(np.clip(results, *bounds))


def compare(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    return comparison_parameters(operator).apply(*map(integers, operands))


def logical(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    return np.asarray(getattr(np, operator.name.lower())(*operands))


def select(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    return np.where(operands[0].reshape(condition_shape(operator)), operands[1], operands[2])
