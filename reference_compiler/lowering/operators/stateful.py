"""LSTM, SVDF and resource variables. A variable keeps its place in DRAM from one run to the next."""

from __future__ import annotations

import numpy as np

from reference_compiler.ir.stage import Filter, Reduction
from reference_compiler.ir.vector import ACCUMULATED, Codes, OperandValue, Value
from reference_compiler.ir.view import View
from reference_compiler.lowering import constraints
from reference_compiler.lowering.activations import sigmoid
from reference_compiler.lowering.arithmetic import requantized, rescaled, wrapped
from reference_compiler.lowering.constraints import constraint, has_one_scale
from reference_compiler.lowering.context import Context, Lowering
from reference_compiler.lowering.gemmlowp import NARROW
from reference_compiler.machine.isa import Simd
from reference_compiler.numerics.fixed_point import Integers, code_range
from reference_compiler.tflite.kernels.binary import power_of_two
from reference_compiler.tflite.kernels.recurrent import (
    GATE_EXPONENT,
    GateProducts,
    Lstm,
    composed_sigmoid,
    lstm_parameters,
    svdf_parameters,
)
from reference_compiler.tflite.model import Operator
from reference_compiler.tflite.operators import Role, operand, operands
from reference_compiler.tflite.operators.stateful import GATES, LSTM

_LOW, _HIGH = code_range("int16")


def _lstm(operator: Operator, context: Context) -> None:
    """The input's products are worked out for all the steps at once. The rest is unrolled."""
    lstm = lstm_parameters(operator, context.dialect)
    source, output = context.view(operator.inputs[0]), context.output
    source = context.reshaped(source, (source.shape[0] * source.shape[1], source.shape[2]))
    cells = output.shape[2]
    from_input = View.new("gates", "int16", (*output.shape[:2], len(GATES) * cells))
    kernel, result = _products(lstm.from_input, "int16")
    context.matrix_product(
        source, kernel, from_input.split_axes((source.shape[0], len(GATES) * cells)), result
    )
    if not operator.options["time_major"]:
        from_input, output = from_input.permute((1, 0, 2)), output.permute((1, 0, 2))

    steps, batch, _ = output.shape
    states = [context.view(tensor).split_axes((batch, cells)) for tensor in operator.inputs[-2:]]
    last, cell = states
    kernel, result = _products(lstm.from_output, "int16" if lstm.composed else "int32")
    update, show = _cell_update(lstm), _cell_output(lstm)
    for step in range(steps):
        from_output = View.new("gates", result.dtype, (batch, len(GATES) * cells))
        context.matrix_product(last, kernel, from_output, result)
        halves = [
            sums.along(1, range(gate * cells, (gate + 1) * cells))
            for gate in range(len(GATES))
            for sums in (from_input.at([step]), from_output)
        ]
        last, before, cell = output.at([step]), cell, View.new("cell", "int16", cell.shape)
        context.map([*halves[:-2], before], cell, update)
        context.map([*halves[-2:], cell], last, show)
    for values, state in zip((last, cell), states, strict=True):
        context.copy(values, state)


def _matrix(weights: Integers, bias: Integers, zero_point: int) -> Filter:
    return Filter(weights.astype(np.int8)[:, None, None, :], bias, zero_point, 0)


def _products(products: GateProducts, dtype: str) -> tuple[Filter, Codes]:
    kernel = _matrix(products.weights, products.bias, products.zero_point)
    return kernel, Codes(ACCUMULATED, dtype, *code_range(dtype), rescale=products.rescale)


def _gate(number: int) -> Value:
    """The sum of its two halves, which are neighbouring operands."""
    return (OperandValue(2 * number) + OperandValue(2 * number + 1)).at_least(_LOW).at_most(_HIGH)


def _squashed(lstm: Lstm, x: Value, is_tanh: bool, exponent: int = GATE_EXPONENT) -> Value:
    if lstm.composed:
        return sigmoid(x, composed_sigmoid(is_tanh, exponent))
    return (NARROW.tanh if is_tanh else NARROW.logistic)(x, 15 + exponent)


def _cell_update(lstm: Lstm) -> Codes:
    admit, keep, candidate = (_squashed(lstm, _gate(gate), GATES[gate] == "cell") for gate in range(3))
    cell = rescaled(admit * candidate, lstm.added) + rescaled(keep * OperandValue(6), lstm.kept)
    return Codes(cell, "int16", *lstm.cell_range)


def _cell_output(lstm: Lstm) -> Codes:
    shown = _squashed(lstm, _gate(0), False) * _squashed(lstm, OperandValue(2), True, lstm.cell_exponent)
    return requantized(shown, lstm.output, "int8")


def _svdf(operator: Operator, context: Context) -> None:
    svdf, source, state = svdf_parameters(operator), operator.inputs[0], context.view(operator.inputs[-1])
    batch, (filters, memory) = source.shape[0], operator.inputs[2].shape
    newest = View.new("features", "int16", (batch, filters))
    kernel = _matrix(svdf.feature_weights, np.zeros(filters, np.int64), svdf.input_zero_point)
    result = requantized(ACCUMULATED, svdf.feature, "int16")
    context.matrix_product(context.reshaped(context.view(source), source.shape), kernel, newest, result)

    shifted = View.new("memory", "int16", (batch, filters, memory))
    context.copy(
        state.split_axes(shifted.shape).along(2, range(1, memory)), shifted.along(2, range(memory - 1))
    )
    context.copy(newest.split_axes((batch, filters, 1)), shifted.along(2, range(memory - 1, memory)))
    context.copy(shifted.split_axes(state.shape), state)

    times = View.constant("weights", svdf.time_weights.astype(np.int16))
    sums = View.new("sums", "int32", (*context.output.shape, 1))
    products = Reduction(OperandValue(0) * OperandValue(1), Simd.ADD)
    context.reduce(
        [shifted.split_axes((batch, *times.shape)), times], products, sums, wrapped(ACCUMULATED, "int32")
    )
    bias = View.constant("bias", svdf.bias.astype(np.int32))
    result = requantized(OperandValue(0) + OperandValue(1), svdf.output, "int8")
    context.map([sums.split_axes(context.output.shape), bias], context.output, result)


def _read(operator: Operator, context: Context) -> None:
    context.copy(context.view(operator.inputs[0]), context.output)


def _assign(operator: Operator, context: Context) -> None:
    variable, value = map(context.view, operator.inputs)
    context.copy(value, variable)


@constraint(
    "Its weights must be int8 constants with one scale, or int16 for SVDF's time weights, and its biases "
    "int32 constants."
)
def _constant_weights(operator: Operator) -> bool:
    return all(
        tensor.data is not None
        and tensor.size > 0
        and tensor.dtype
        == ("int32" if each.role is Role.BIAS else "int16" if each.name == "time_weights" else "int8")
        and (each.role is Role.BIAS or has_one_scale(tensor))
        for each, tensor in operands(operator)
        if each.role in (Role.WEIGHTS, Role.BIAS)
    )


@constraint(
    "Its state must be int16 with one scale and a zero point of 0, but for an LSTM's int8 output state."
)
def _quantized_state(operator: Operator) -> bool:
    return all(
        has_one_scale(tensor)
        and (
            tensor.dtype == "int8"
            if each.name == "output_state"
            else (tensor.dtype, tensor.zero_point) == ("int16", 0)
        )
        for each, tensor in operands(operator)
        if each.role is Role.STATE
    )


@constraint("It must have all four gates, and no peephole, projection, layer norm or diagonal weights.")
def _plain_lstm(operator: Operator) -> bool:
    extras = ("cell_to_", "projection", "_layer_norm")
    names = [each.name for each, _ in operands(operator)]
    plain = not any(extra in name for name in names for extra in extras)
    return plain and len(names) == 3 * len(GATES) + 3 and not operator.options["diagonal_recurrent_tensors"]


@constraint("Its cell's scale must be a power of two from 2⁻¹⁵ to 2⁻⁹, and its fifth intermediate quantised.")
def _lstm_scales(operator: Operator) -> bool:
    cell = operand(operator, "cell_state")
    hidden = any(map(has_one_scale, operator.intermediates[4:5]))
    return hidden and cell is not None and power_of_two(cell.scale) in range(-15, -8)


_RECURRENT = (constraints.types("int8"), constraints.quantized, constraints.not_empty, _quantized_state)

LOWERINGS = (
    Lowering((LSTM,), _lstm, (*_RECURRENT, _plain_lstm, _constant_weights, _lstm_scales)),
    Lowering(("SVDF",), _svdf, (*_RECURRENT, _constant_weights)),
    Lowering(("READ_VARIABLE",), _read, (constraints.INTEGERS,)),
    Lowering(("ASSIGN_VARIABLE",), _assign, (constraints.INTEGERS,)),
    # `bind-variables` does all their work.
    Lowering(("VAR_HANDLE", "CALL_ONCE"), lambda *_: None, ()),
)
