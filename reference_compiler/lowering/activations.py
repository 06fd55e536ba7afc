"""Functions of one value, alone or after the operator that they are packed with."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from reference_compiler.ir.vector import Codes, Value, choose
from reference_compiler.lowering import arithmetic, gemmlowp
from reference_compiler.machine.isa import Simd
from reference_compiler.numerics.dialects import Dialect
from reference_compiler.numerics.fixed_point import INT32_MAX, Integers, code_range
from reference_compiler.numerics.tables import SIGMOID_TABLE, all_codes
from reference_compiler.tflite.kernels import unary
from reference_compiler.tflite.kernels.requantization import Requantization
from reference_compiler.tflite.kernels.sigmoid import Sigmoid16
from reference_compiler.tflite.model import Operator


def activate(codes: Value, operator: Operator, dialect: Dialect) -> Codes:
    parameters = unary.unary_parameters(operator, dialect)
    source, dtype = operator.inputs[0].dtype, operator.output.dtype
    # An output stage rescales only once, so after another operator even a rescale has to be a table.
    if source in ("int8", "uint8") and (
        isinstance(codes, Codes) or not isinstance(parameters, Requantization)
    ):
        return _tabulated(codes, parameters.apply(all_codes(source)), code_range(source)[0], dtype)

    match parameters:
        case Requantization():
            return arithmetic.requantized(codes, parameters, dtype)
        case unary.Leaky(positive, negative, negates):
            x = codes - positive.input_zero_point
            sloped = arithmetic.rescaled(x.at_most(0), negative.rescale)
            return arithmetic.two_slopes(x, -sloped if negates else sloped, positive, dtype)
        case unary.Absolute(zero_point, output):
            return arithmetic.requantized(abs(codes - zero_point), output, dtype)
        case unary.InverseRoot(zero_point, output):
            return _inverse_root(codes - zero_point, output, dtype)
        case unary.Interpolation(table):
            return arithmetic.interpolated(codes, table)
        case _:
            assert isinstance(parameters, Sigmoid16)
            return arithmetic.stored(sigmoid(codes, parameters), dtype)


def _tabulated(codes: Value, table: Integers, lowest: int, dtype: str) -> Codes:
    """Looking up what an output stage has already rounded and clamped keeps each intermediate rounding."""
    if not isinstance(codes, Codes):
        return arithmetic.looked_up(codes, table, dtype, lowest)
    before = np.arange(codes.low, codes.high + 1) if codes.table is None else codes.table
    return replace(codes, table=table[before - lowest], dtype=dtype)


def _inverse_root(x: Value, output: Requantization, dtype: str) -> Codes:
    fraction, exponent = gemmlowp.inverse_square_root(x.at_least(1))
    inverse = (x.apply(Simd.MOVE, 1 << unary.ROOT_BITS) >> exponent).multiply_high(fraction)
    steps = choose(1 - x.exceeds(0), INT32_MAX, arithmetic.rescaled(inverse, output.rescale))
    return Codes(steps, dtype, output.low, output.high, output.output_zero_point)


def sigmoid(codes: Value, parameters: Sigmoid16) -> Value:
    x = (codes * parameters.multiplier + ((1 << parameters.shift) >> 1)) >> parameters.shift
    bits = 8 if parameters.is_tanh else 9
    magnitude, negative = abs(x), 1 - x.exceeds(-1)
    index = magnitude >> bits
    below, above = (arithmetic.looked_up(index + step, SIGMOID_TABLE, "int32") for step in (0, 1))
    value = (below << bits) + (magnitude & ((1 << bits) - 1)) * (above - below)
    if parameters.is_tanh:
        value = choose(index.exceeds(254), 0xFFFF << 8, value) - (1 << 23)
        return (choose(negative, -1 - value, value) + (1 << 7)) >> 8
    value = choose(index.exceeds(254), 0x7FFF << 10, value)
    return (choose(negative, (1 << 25) - 1 - value, value) + (1 << 9)) >> 10
