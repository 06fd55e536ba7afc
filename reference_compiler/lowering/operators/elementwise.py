"""Operators of one or two operands that work value by value."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

from reference_compiler.ir.vector import Codes, OperandValue, Value
from reference_compiler.lowering import constraints
from reference_compiler.lowering.activations import activate
from reference_compiler.lowering.arithmetic import (
    requantized,
    rescaled,
    sign,
    stored,
    truncated_quotient,
    two_slopes,
    wrapped,
)
from reference_compiler.lowering.constraints import Constraint, constraint, has_one_scale, signatures
from reference_compiler.lowering.context import Context, Lowering
from reference_compiler.lowering.gemmlowp import reciprocal_fraction
from reference_compiler.numerics.dialects import Dialect
from reference_compiler.numerics.fixed_point import INT32_MAX, INT32_MIN
from reference_compiler.tflite.kernels.binary import add_parameters, mul_parameters, prelu_parameters
from reference_compiler.tflite.kernels.division import div_parameters
from reference_compiler.tflite.kernels.requantization import ACTIVATION_BOUNDS
from reference_compiler.tflite.kernels.unary import UNARY_OPERATORS
from reference_compiler.tflite.model import Operator

_FIRST, _SECOND = OperandValue(0), OperandValue(1)


def _unary(operator: Operator, dialect: Dialect) -> Codes:
    return activate(_FIRST, operator, dialect)


def _aligned(operator: Operator, dialect: Dialect) -> Codes:
    parameters = add_parameters(operator, dialect)
    a, b = (
        rescaled((codes - operand.zero_point) << parameters.left_shift, operand.rescale)
        for codes, operand in ((_FIRST, parameters.first), (_SECOND, parameters.second))
    )
    combined = a + b if operator.name == "ADD" else a - b
    if operator.name == "SQUARED_DIFFERENCE":
        combined = combined * combined
    return requantized(combined, parameters.output, operator.output.dtype)


def _mul(operator: Operator, dialect: Dialect) -> Codes:
    parameters = mul_parameters(operator, dialect)
    product = (_FIRST - parameters.first_zero_point) * (_SECOND - parameters.second_zero_point)
    return requantized(product, parameters.output, operator.output.dtype)


def _prelu(operator: Operator, dialect: Dialect) -> Codes:
    parameters = prelu_parameters(operator, dialect)
    x = _FIRST - parameters.input_zero_point
    sloped = rescaled(x.at_most(0) * (_SECOND - parameters.alpha_zero_point), parameters.negative.rescale)
    return two_slopes(x, sloped, parameters.positive, operator.output.dtype)


def _div(operator: Operator, dialect: Dialect) -> Codes:
    parameters = div_parameters(operator, dialect)
    output, divisor = parameters.output, _SECOND - parameters.second_zero_point
    dividend, size = (_FIRST - parameters.first_zero_point) * sign(divisor), abs(divisor)
    headroom = 31 - dividend.at_least(-1 - dividend).bit_length()
    unscaled = (dividend << headroom).multiply_high(reciprocal_fraction(size))
    shift = size.bit_length() + headroom + (int(output.rescale.shift) - 32)
    steps = unscaled.multiply_high(int(output.rescale.multiplier)).round_shift(shift)
    return Codes(steps, operator.output.dtype, output.low, output.high, output.output_zero_point)


def _cast(operator: Operator, dialect: Dialect) -> Codes:
    return wrapped(_FIRST, operator.output.dtype)


def _negation(operator: Operator, dialect: Dialect) -> Codes:
    return wrapped(-_FIRST, operator.output.dtype)


_IN_INT32: Mapping[str, Value] = {
    "ADD": _FIRST + _SECOND,
    "SUB": _FIRST - _SECOND,
    "MUL": _FIRST * _SECOND,
    "DIV": truncated_quotient(_FIRST, _SECOND),
    "SQUARED_DIFFERENCE": (_FIRST - _SECOND) * (_FIRST - _SECOND),
    "ABS": abs(_FIRST),
}
"""These kernels ignore scales. Where they overflow, their result is undefined."""


def _plain(operator: Operator) -> Codes:
    low, high = ACTIVATION_BOUNDS.get(
        operator.options.get("fused_activation_function", ""), (-math.inf, math.inf)
    )
    return Codes(_IN_INT32[operator.name], "int32", int(max(low, INT32_MIN)), int(min(high, INT32_MAX)))


def _extreme(operator: Operator, dialect: Dialect) -> Codes:
    chosen = _FIRST.at_most(_SECOND) if operator.name == "MINIMUM" else _FIRST.at_least(_SECOND)
    return stored(chosen, operator.output.dtype)


def mapped(
    names: tuple[str, ...],
    compute: Callable[[Operator, Dialect], Codes],
    *rules: Constraint,
    packing: tuple[Constraint, ...] = (),
) -> Lowering:
    def lower(operator: Operator, context: Context) -> None:
        is_plain = operator.name in _IN_INT32 and operator.output.dtype == "int32"
        result = context.activated(_plain(operator) if is_plain else compute(operator, context.dialect))
        context.map([context.view(tensor) for tensor in operator.inputs], context.output, result)

    return Lowering(names, lower, (*rules, constraints.not_empty), packing)


_INTEGER_TYPES = (*constraints.CODE_TYPES, "int32")


@constraint(
    "Its output, and its input unless that is a float32 input of the model, must be int8, uint8, int16 or "
    "int32 with one scale and zero point."
)
def _between_integers(operator: Operator) -> bool:
    source = operator.inputs[0]
    from_host = source.dtype == "float32" and (source.data is None or not source.size)
    checked = operator.outputs if from_host else (source, operator.output)
    return all(tensor.dtype in _INTEGER_TYPES and has_one_scale(tensor) for tensor in checked)


@constraint(
    "It must turn int8, uint8 or int16 with one scale and zero point into a float32 output of the model."
)
def _to_host(operator: Operator) -> bool:
    source = operator.inputs[0]
    return (
        source.dtype in constraints.CODE_TYPES
        and has_one_scale(source)
        and operator.output.dtype == "float32"
    )


@constraint("It must change the type, if that is int64.")
def _fits_the_output_stage(operator: Operator) -> bool:
    return (operator.inputs[0].dtype, operator.output.dtype) != ("int64", "int64")


_QUANTIZED = (constraints.CODES, constraints.quantized)
_NUMBERS = (constraints.NUMBERS, constraints.quantized)
_FUSING = (*_NUMBERS, constraints.fuses_a_clamp)
_ACTIVATIONS = tuple(name for name in UNARY_OPERATORS if name not in ("QUANTIZE", "HARD_SWISH", "ABS"))

LOWERINGS = (
    mapped(("ADD", "SUB"), _aligned, *_FUSING),
    mapped(("MUL",), _mul, *_FUSING),
    mapped(("DIV",), _div, *_FUSING),
    mapped(("SQUARED_DIFFERENCE",), _aligned, *_NUMBERS),
    mapped(("PRELU",), _prelu, *_QUANTIZED, signatures("PRELU")),
    mapped(("MINIMUM", "MAXIMUM"), _extreme, constraints.NUMBERS, packing=(constraints.keeps_the_scale,)),
    mapped(_ACTIVATIONS, _unary, *_QUANTIZED),
    mapped(("ABS",), _unary, *_NUMBERS),
    mapped(("NEG",), _negation, constraints.NUMBERS),
    mapped(("HARD_SWISH",), _unary, constraints.types("int8", "uint8"), constraints.quantized),
    mapped(("CAST",), _cast, constraints.INTEGERS, _fits_the_output_stage),
    mapped(("QUANTIZE",), _unary, _between_integers),
    # The host does all of DEQUANTIZE, so only its constraint is ever used.
    mapped(("DEQUANTIZE",), _unary, _to_host),
)
