"""TFLite's fixed-point steps, as vector expressions."""

from __future__ import annotations

from reference_compiler.ir.vector import Codes, Value
from reference_compiler.machine.isa import Simd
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


def wrapped(value: Value, dtype: str) -> Codes:
    """As C converts an integer. For int64 the value must fit 32 bits."""
    low, high = code_range(dtype)
    if dtype == "bool":
        return stored(value.differs(0), dtype)
    spare = 64 - (high - low).bit_length()
    return stored(value << spare >> spare if low else value & high, dtype)


def truncated_quotient(dividend: Value, divisor: Value) -> Value:
    """As C divides. Just under half a divisor less, the nearest quotient is the floor."""
    size = abs(divisor)
    floor = ((abs(dividend) << 1) - size + 1).apply(Simd.ROUND_DIVIDE, size << 1)
    return floor * sign(dividend) * sign(divisor)


def sign(value: Value) -> Value:
    return value.at_most(1).at_least(-1)


def requantized(value: Value, step: Requantization, dtype: str) -> Codes:
    rescale = None if _is_one(step.rescale) else step.rescale
    return Codes(value - step.input_zero_point, dtype, step.low, step.high, step.output_zero_point, rescale)


def _is_one(rescale: Rescale) -> bool:
    if rescale.multiplier.ndim or rescale.shift < 0:
        return False
    return int(rescale.multiplier) == 1 << int(rescale.shift)


def rescaled(value: Value, rescale: Rescale) -> Value:
    """In SIMD operations, for the rescales that come before a kernel's last."""
    if rescale.rounding is Rounding.HALF_AWAY:
        return (value * int(rescale.multiplier)).round_shift(int(rescale.shift))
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
