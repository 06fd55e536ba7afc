"""Operators whose every output depends on one value of each operand, or on one row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from npu_conformance.evaluator.rules import Rules
from reference_compiler.numerics.fixed_point import Rescale, clamp, code_range, integers
from reference_compiler.tflite.kernels.binary import add_parameters, mul_parameters, prelu_parameters
from reference_compiler.tflite.kernels.division import div_parameters
from reference_compiler.tflite.kernels.requantization import output_stage
from reference_compiler.tflite.kernels.softmax import softmax_parameters
from reference_compiler.tflite.kernels.unary import dequantize as dequantize_codes
from reference_compiler.tflite.kernels.unary import quantize_floats, unary_parameters
from reference_compiler.tflite.model import Array, Operator


def aligned(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    first, second = operator.inputs
    if rules.one_stage_add and operator.name != "SQUARED_DIFFERENCE" and first.scale == second.scale:
        a, b = integers(operands[0]) - first.zero_point, integers(operands[1]) - second.zero_point
        stage = output_stage(operator, Rescale.of(first.scale / operator.output.scale))
        return rules.adapt(stage, operator.output.dtype).apply(a + b if operator.name == "ADD" else a - b)
    parameters = rules.adapt(add_parameters(operator, rules.dialect), operator.output.dtype)
    return parameters.apply(operator.name, integers(operands[0]), integers(operands[1]))


def product(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    parameters = rules.adapt(mul_parameters(operator, rules.dialect), operator.output.dtype)
    first = integers(operands[0]) - parameters.first_zero_point
    second = integers(operands[1]) - parameters.second_zero_point
    return parameters.output.apply(rules.accumulate(first * second))


def quotient(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    parameters = div_parameters(operator, rules.dialect)
    low, high = rules.bounds((parameters.output.low, parameters.output.high), operator.output.dtype)
    return replace(parameters, output=replace(parameters.output, low=low, high=high)).apply(
        *map(integers, operands)
    )


def prelu(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    parameters = rules.adapt(prelu_parameters(operator, rules.dialect), operator.output.dtype)
    return parameters.apply(integers(operands[0]), integers(operands[1]))


def extremum(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    return np.asarray((np.maximum if operator.name == "MAXIMUM" else np.minimum)(*operands))


def unary(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    parameters = rules.adapt(unary_parameters(operator, rules.dialect), operator.output.dtype)
    return parameters.apply(integers(operands[0]))


def quantize(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    output = operator.output
    if operator.inputs[0].dtype != "float32":
        return unary(operator, operands, rules)
    if rules.rounding is None and not rules.wraps:
        return quantize_floats(operands[0], output)
    scale = np.float32(output.scale)
    steps = operands[0] * (np.float32(1) / scale) if rules.inverts_scale else operands[0] / scale
    codes = rules.quantize(steps, output.zero_point)
    return clamp(codes, *rules.bounds(code_range(output.dtype), output.dtype))


def dequantize(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    return dequantize_codes(operands[0], operator.inputs[0])


def softmax(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    return softmax_parameters(operator, rules.dialect).apply(integers(operands[0]))
