"""The fixed-point exponential, reciprocal and their relatives, as gemmlowp defined them for TFLite.

A value in format Qm is an int32 with m integer bits: it stands for raw / 2^(31 − m). With `bits` of 16 it
is an int16, and stands for raw / 2^(15 − m).
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from reference_compiler.numerics.fixed_point import (
    INT32_MAX,
    Integers,
    divide_away,
    divide_by_power_of_two,
    doubling_high_multiply,
    integers,
    leading_zeros,
    saturating_left_shift,
)


def constant(real: float, integer_bits: int = 0, bits: int = 32) -> int:
    """A narrow one is the 32-bit one, rounded again."""
    return int(divide_by_power_of_two(round(math.ldexp(real, 31 - integer_bits)), 32 - bits))


NEWTON_STEPS = 3
NEWTON_START, NEWTON_SLOPE = 48 / 17, -32 / 17


def exp_on_negative(x: ArrayLike, integer_bits: int, bits: int = 32) -> Integers:
    """exp(x) in Q0 for x ≤ 0: a series for the part above −1/4, and a factor for each bit of the rest."""
    x = integers(x)
    fraction_bits = bits - 1 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    part = (x & (quarter - 1)) - quarter
    result = _exp_on_last_quarter(saturating_left_shift(part, integer_bits, bits), bits)
    rest = part - x
    for power in range(-2, min(integer_bits, 5)):
        scaled = doubling_high_multiply(result, constant(math.exp(-(2.0**power)), 0, bits), bits)
        result = np.where(rest & (1 << (fraction_bits + power)), scaled, result)
    if integer_bits > 5:
        result = np.where(x < constant(-32, integer_bits, bits), 0, result)
    return integers(np.where(x == 0, _one(bits), result))


def _one(bits: int) -> int:
    """As near as Q0 gets."""
    return (1 << (bits - 1)) - 1


def _exp_on_last_quarter(x: Integers, bits: int) -> Integers:
    """The Taylor series around −1/8, to the fourth power."""
    multiply = partial(doubling_high_multiply, bits=bits)
    centre = constant(math.exp(-1 / 8), 0, bits)
    offset = x + constant(1 / 8, 0, bits)
    square = multiply(offset, offset)
    cube, fourth = multiply(square, offset), multiply(square, square)
    higher = multiply(divide_by_power_of_two(fourth, 2) + cube, constant(1 / 3, 0, bits))
    total = centre + multiply(centre, offset + divide_by_power_of_two(higher + square, 1))
    return integers(np.minimum(total, _one(bits)))


def _two_over_one_plus(x: ArrayLike, bits: int) -> Integers:
    """2 / (1 + x) in Q2 for x in [0, 1), by Newton–Raphson division."""
    multiply = partial(doubling_high_multiply, bits=bits)
    half_denominator = divide_away(integers(x) + _one(bits), 2)
    estimate = constant(NEWTON_START, 2, bits) + multiply(half_denominator, constant(NEWTON_SLOPE, 2, bits))
    for _ in range(NEWTON_STEPS):
        error = constant(1, 2, bits) - multiply(half_denominator, estimate)
        estimate = estimate + saturating_left_shift(multiply(estimate, error), 2, bits)
    return estimate


def one_over_one_plus(x: ArrayLike, bits: int = 32) -> Integers:
    """1 / (1 + x) in Q0 for x in [0, 1)."""
    return saturating_left_shift(_two_over_one_plus(x, bits), 1, bits)


def reciprocal(x: ArrayLike, integer_bits: int) -> tuple[Integers, Integers]:
    """1 / x for x > 0, as a fraction in Q0 and the power of two to divide it by."""
    headroom = leading_zeros(x)
    above_one = ((integers(x) << headroom) & 0xFFFFFFFF) - (1 << 31)
    return one_over_one_plus(above_one), integer_bits - headroom


def logistic(x: ArrayLike, integer_bits: int, bits: int = 32) -> Integers:
    x = integers(x)
    positive = one_over_one_plus(exp_on_negative(-np.abs(x), integer_bits, bits), bits)
    return integers(np.select([x > 0, x < 0], [positive, _one(bits) - positive], constant(1 / 2, 0, bits)))


def tanh(x: ArrayLike, integer_bits: int, bits: int = 32) -> Integers:
    x = integers(x)
    # Reading the same bits with one more integer bit doubles the value.
    exponential = exp_on_negative(-np.abs(x), integer_bits + 1, bits)
    above_one = _two_over_one_plus(exponential, bits) - constant(1, 2, bits)
    return integers(np.sign(x) * saturating_left_shift(above_one, 2, bits))


def inverse_square_root(x: ArrayLike) -> tuple[Integers, Integers]:
    """1 / sqrt(x) for integers below 2^29, as a fraction in Q0 and the power of two to divide it by."""
    x = integers(x)
    bit_pairs = (leading_zeros(np.maximum(x, 1)) - 1) // 2 - 1
    half_input = divide_by_power_of_two((x << (2 * bit_pairs)) >> 1, 1)
    estimate = np.full_like(x, constant(1, 3))
    for _ in range(5):
        cube = doubling_high_multiply(doubling_high_multiply(estimate, estimate), estimate)
        correction = doubling_high_multiply(half_input, saturating_left_shift(cube, 6))
        estimate = saturating_left_shift(doubling_high_multiply(constant(1.5, 3), estimate) - correction, 3)
    shift = 11 - bit_pairs
    fraction = doubling_high_multiply(estimate, constant(math.sqrt(0.5))) << np.maximum(-shift, 0)
    return integers(np.where(x <= 1, INT32_MAX, fraction)), integers(
        np.where(x <= 1, 0, np.maximum(shift, 0))
    )
