"""TFLite's fixed-point steps, as vector expressions."""

from __future__ import annotations

from reference_compiler.ir.vector import Codes, Value, choose
from reference_compiler.machine.isa import Simd
from reference_compiler.numerics import gemmlowp
from reference_compiler.numerics.fixed_point import (
    INT32_MAX,
    INT32_MIN,
    Integers,
    Rescale,
    Rounding,
    code_range,
)
from reference_compiler.tflite.kernels.requantization import Requantization


def stored(value: Value, dtype: str) -> Codes:
    """Clamped to the type, as far as the output stage's 32-bit bounds go."""
    low, high = code_range(dtype)
    return Codes(value, dtype, max(low, INT32_MIN), min(high, INT32_MAX))


def requantized(value: Value, step: Requantization, dtype: str) -> Codes:
    rescale = None if _is_one(step.rescale) else step.rescale
    return Codes(value - step.input_zero_point, dtype, step.low, step.high, step.output_zero_point, rescale)


def _is_one(rescale: Rescale) -> bool:
    if rescale.multiplier.ndim or rescale.shift < 0:
        return False
    return int(rescale.multiplier) == 1 << int(rescale.shift)


def rescaled(value: Value, rescale: Rescale) -> Value:
    """In SIMD operations, for the rescales that come before a kernel's last."""
    assert rescale.rounding is Rounding.DOUBLE
    shift = int(rescale.shift) - 31
    return (value << max(-shift, 0)).multiply_high(int(rescale.multiplier)).round_shift(max(shift, 0))


def two_slopes(x: Value, below_zero: Value, positive: Requantization, dtype: str) -> Codes:
    """`below_zero` is the result for a negative x and zero elsewhere, so a sum picks the right side."""
    total = rescaled(x.at_least(0), positive.rescale) + below_zero
    return Codes(total, dtype, positive.low, positive.high, positive.output_zero_point)


def looked_up(index: Value, table: Integers, dtype: str, lowest: int = 0) -> Codes:
    return Codes(index, dtype, lowest, lowest + len(table) - 1, table=table)


def interpolated(value: Value, table: Integers) -> Codes:
    return Codes(value, "int16", *code_range("int16"), table=table, interpolates=True)


def _saturating_shift(value: Value, exponent: int) -> Value:
    return (value << exponent).at_most(INT32_MAX).at_least(INT32_MIN)


def reciprocal_fraction(x: Value) -> Value:
    """The fraction of `gemmlowp.reciprocal`."""
    normalised = x << (32 - x.bit_length())
    half_denominator = (normalised - 1).apply(Simd.ROUND_DIVIDE, 2)
    estimate = half_denominator.multiply_high(
        gemmlowp.constant(gemmlowp.NEWTON_SLOPE, 2)
    ) + gemmlowp.constant(gemmlowp.NEWTON_START, 2)
    for _ in range(gemmlowp.NEWTON_STEPS):
        error = gemmlowp.constant(1, 2) - half_denominator.multiply_high(estimate)
        estimate = estimate + _saturating_shift(estimate.multiply_high(error), 2)
    return _saturating_shift(estimate, 1)


def inverse_square_root(x: Value) -> tuple[Value, Value]:
    """`gemmlowp.inverse_square_root`, for x from 1 to 2^16."""
    bit_pairs = ((31 - x.bit_length()) >> 1) - 1
    half_input = ((x << (bit_pairs << 1)) >> 1).round_shift(1)
    estimate = x.apply(Simd.MOVE, gemmlowp.constant(1, 3))
    for _ in range(5):
        cube = _saturating_shift(estimate.multiply_high(estimate).multiply_high(estimate), 6)
        improved = estimate.multiply_high(gemmlowp.constant(1.5, 3)) - half_input.multiply_high(cube)
        estimate = _saturating_shift(improved, 3)
    # A negative count shifts by nothing.
    fraction = estimate.multiply_high(gemmlowp.constant(0.5**0.5)) << (bit_pairs - 11)
    return choose(1 - x.exceeds(1), INT32_MAX, fraction), (11 - bit_pairs).at_least(0)
