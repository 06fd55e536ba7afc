"""Multiplying integers by a real ratio, under each rounding rule that TFLite or an NPU uses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.int64]

INT32_MIN = -(1 << 31)
INT32_MAX = (1 << 31) - 1


def integers(values: ArrayLike) -> Integers:
    return np.asarray(values, dtype=np.int64)


@cache
def code_range(dtype: str) -> tuple[int, int]:
    if dtype == "bool":
        return 0, 1
    limits = np.iinfo(dtype)
    return int(limits.min), int(limits.max)


def clamp(x: ArrayLike, low: int, high: int) -> Integers:
    return integers(np.minimum(np.maximum(integers(x), low), high))


def wrap(x: ArrayLike, bits: int) -> Integers:
    """What a two's complement register of this width keeps."""
    spare = 64 - bits
    return integers((integers(x) << spare) >> spare)


def leading_zeros(x: ArrayLike) -> Integers:
    """Of a value held in 32 unsigned bits."""
    return integers(32 - np.frexp(integers(x) & 0xFFFFFFFF)[1])


def round_away(x: ArrayLike) -> NDArray[np.floating]:
    """C's round(): to nearest, ties away from zero. Adding a half first would round twice."""
    values = np.asarray(x)
    whole = np.trunc(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(np.abs(values - whole) >= 0.5, whole + np.sign(values), whole))


def to_int32(x: ArrayLike) -> Integers:
    """C's cast from a float as x86 does it: towards zero, and the lowest value for whatever does not fit."""
    values = np.asarray(x, dtype=np.float64)
    return integers(np.where(np.abs(values) < 2.0**31, values, INT32_MIN))


def divide_away(x: ArrayLike, divisor: ArrayLike) -> Integers:
    """To nearest, ties away from zero."""
    x, divisor = integers(x), integers(divisor)
    return integers(np.sign(x) * ((np.abs(x) + divisor // 2) // divisor))


def divide_by_power_of_two(x: ArrayLike, exponent: ArrayLike) -> Integers:
    """gemmlowp's RoundingDivideByPOT: to nearest, ties away from zero."""
    x, exponent = integers(x), integers(exponent)
    half = (1 << exponent) >> 1
    return integers(np.sign(x) * ((np.abs(x) + half) >> exponent))


def doubling_high_multiply(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Integers:
    """gemmlowp's SaturatingRoundingDoublingHighMul: the product of two fractions, ties towards +infinity."""
    rounded = (integers(a) * integers(b) + (1 << (bits - 2))) >> (bits - 1)
    return integers(np.minimum(rounded, (1 << (bits - 1)) - 1))


def saturating_left_shift(x: ArrayLike, exponent: ArrayLike, bits: int = 32) -> Integers:
    return clamp(integers(x) << integers(exponent), -(1 << (bits - 1)), (1 << (bits - 1)) - 1)


def quantize_multiplier(ratio: ArrayLike) -> tuple[Integers, Integers]:
    """TFLite's QuantizeMultiplier: ratio is about significand × 2^(exponent − 31), or 0 below 2^-32."""
    fraction, power = np.frexp(np.asarray(ratio, dtype=np.float64))
    significand = integers(round_away(fraction * 2.0**31))
    carried = significand == 1 << 31
    significand, exponent = significand >> carried, integers(power + carried)
    kept = exponent >= -31
    return integers(significand * kept), integers(exponent * kept)


class Rounding(StrEnum):
    """TFLite's kernels use the first three. The others are found in NPUs and in optimised kernels."""

    DOUBLE = "double"
    HALF_UP = "half_up"
    FLOAT64 = "float64"
    HALF_AWAY = "half_away"
    HALF_EVEN = "half_even"
    HALF_DOWN = "half_down"
    HALF_TOWARDS_ZERO = "half_towards_zero"
    DOUBLE_UP = "double_up"
    FLOOR = "floor"
    CEILING = "ceiling"
    TRUNCATE = "truncate"
    FLOAT32 = "float32"
    FLOAT32_AWAY = "float32_away"


@dataclass(frozen=True, eq=False)
class Rescale:
    """Multiplication by multiplier / 2^shift. Each array holds one value, or one for each channel."""

    multiplier: Integers
    shift: Integers
    rounding: Rounding
    ratio: NDArray[np.float64]
    """The real number that the multiplier and shift stand for."""

    @classmethod
    def of(cls, ratio: ArrayLike, rounding: Rounding = Rounding.DOUBLE) -> Rescale:
        real = np.asarray(ratio, dtype=np.float64)
        if rounding is Rounding.FLOAT64:
            fraction, power = np.frexp(real)
            return cls(integers(fraction * 2.0**53), integers(53 - power), rounding, real)
        significand, exponent = quantize_multiplier(real)
        return cls(significand, integers(31 - exponent), rounding, real)

    def reduced(self) -> Rescale:
        """The form for 48-bit accumulators: a 16-bit multiplier, which saturates, and one rounding."""
        multiplier = np.minimum((self.multiplier + (1 << 15)) >> 16, 0x7FFF)
        return Rescale(integers(multiplier), integers(self.shift - 16), Rounding.HALF_UP, self.ratio)

    def channel(self, index: int | slice | Integers) -> Rescale:
        if self.multiplier.ndim == 0:
            return self
        return replace(
            self,
            multiplier=integers(self.multiplier[index]),
            shift=integers(self.shift[index]),
            ratio=np.asarray(self.ratio[index]),
        )

    def apply(self, x: ArrayLike) -> Integers:
        """Channels run along the last axis."""
        values = integers(x)
        if self.rounding in _FLOAT_RULES:
            return to_int32(_FLOAT_RULES[self.rounding](values, self.ratio))
        if self.rounding in (Rounding.DOUBLE, Rounding.DOUBLE_UP):
            left, right = np.maximum(31 - self.shift, 0), np.maximum(self.shift - 31, 0)
            high = doubling_high_multiply(wrap(values << left, 32), self.multiplier)
            if self.rounding is Rounding.DOUBLE:
                return divide_by_power_of_two(high, right)
            return divide(high, 1 << right, Rounding.HALF_UP)
        product = (values * self.multiplier) << np.maximum(-self.shift, 0)
        return divide(product, 1 << clamp(self.shift, 0, 62), self.rounding)


def divide(x: ArrayLike, divisor: ArrayLike, rounding: Rounding) -> Integers:
    """An exact quotient by a positive divisor, rounded once by one of `SINGLE_ROUNDINGS`."""
    divisor = integers(divisor)
    floor, remainder = np.divmod(integers(x), divisor)
    return integers(floor + SINGLE_ROUNDINGS[rounding](floor, remainder, divisor - remainder))


_RoundsUp = Callable[[Integers, Integers, Integers], NDArray[np.bool_]]

# Whether a quotient rounds up, given its floor and its distances from the integers below and above.
SINGLE_ROUNDINGS: Mapping[Rounding, _RoundsUp] = {
    Rounding.HALF_UP: lambda floor, below, above: below >= above,
    Rounding.HALF_AWAY: lambda floor, below, above: below + (floor >= 0) > above,
    Rounding.HALF_EVEN: lambda floor, below, above: below + (floor & 1) > above,
    Rounding.HALF_DOWN: lambda floor, below, above: below > above,
    Rounding.HALF_TOWARDS_ZERO: lambda floor, below, above: below + (floor < 0) > above,
    Rounding.FLOOR: lambda floor, below, above: below < 0,
    Rounding.CEILING: lambda floor, below, above: below > 0,
    Rounding.TRUNCATE: lambda floor, below, above: (below > 0) & (floor < 0),
}

_FLOAT_RULES: Mapping[Rounding, Callable[[Integers, NDArray[np.float64]], NDArray[np.floating]]] = {
    Rounding.FLOAT64: lambda x, ratio: round_away(x * ratio),
    Rounding.FLOAT32: lambda x, ratio: np.rint(x.astype(np.float32) * ratio.astype(np.float32)),
    Rounding.FLOAT32_AWAY: lambda x, ratio: round_away(x.astype(np.float32) * ratio.astype(np.float32)),
}
