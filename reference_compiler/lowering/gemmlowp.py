"""The functions of `numerics.gemmlowp`, as vector expressions."""

from __future__ import annotations

import math
from dataclasses import dataclass

from reference_compiler.ir.vector import Value, choose
from reference_compiler.lowering.arithmetic import sign
from reference_compiler.machine.isa import Simd
from reference_compiler.numerics.fixed_point import INT32_MAX
from reference_compiler.numerics.gemmlowp import NEWTON_SLOPE, NEWTON_START, NEWTON_STEPS, constant


@dataclass(frozen=True)
class FixedPoint:
    bits: int

    @property
    def _one(self) -> int:
        return (1 << (self.bits - 1)) - 1

    def _constant(self, real: float, integer_bits: int = 0) -> int:
        return constant(real, integer_bits, self.bits)

    def _times(self, first: Value, second: Value | int) -> Value:
        """The machine's multiply is 32 bits wide, so one side moves to the top."""
        return first.multiply_high(second << (32 - self.bits))

    def shift_left(self, value: Value, exponent: int) -> Value:
        return (value << exponent).at_most(self._one).at_least(-self._one - 1)

    def two_over(self, one_plus_x: Value) -> Value:
        half_denominator = one_plus_x.apply(Simd.ROUND_DIVIDE, 2)
        estimate = self._times(half_denominator, self._constant(NEWTON_SLOPE, 2)) + self._constant(
            NEWTON_START, 2
        )
        for _ in range(NEWTON_STEPS):
            error = self._constant(1, 2) - self._times(half_denominator, estimate)
            estimate = estimate + self.shift_left(self._times(estimate, error), 2)
        return estimate

    def _exp_on_negative(self, x: Value, integer_bits: int) -> Value:
        """For x below 0."""
        fraction_bits = self.bits - 1 - integer_bits
        quarter = 1 << (fraction_bits - 2)
        part = (x & (quarter - 1)) - quarter
        offset = (part << integer_bits) + self._constant(1 / 8)
        square = self._times(offset, offset)
        cube, fourth = self._times(square, offset), self._times(square, square)
        higher = self._times(fourth.round_shift(2) + cube, self._constant(1 / 3))
        centre = self._constant(math.exp(-1 / 8))
        result = (self._times(offset + (higher + square).round_shift(1), centre) + centre).at_most(self._one)
        rest = part - x
        for power in range(-2, min(integer_bits, 5)):
            scaled = self._times(result, self._constant(math.exp(-(2.0**power))))
            result = choose(rest >> (fraction_bits + power) & 1, scaled, result)
        return result * x.exceeds(self._constant(-32, integer_bits) - 1) if integer_bits > 5 else result

    def logistic(self, x: Value, integer_bits: int) -> Value:
        positive = self.shift_left(self.two_over(self._exp_on_negative(-abs(x), integer_bits) + self._one), 1)
        # That is `positive` above 0, its complement below, and a half at 0.
        return (((positive << 1) - self._one) * sign(x) + self._one + 1) >> 1

    def tanh(self, x: Value, integer_bits: int) -> Value:
        exponential = self._exp_on_negative(-abs(x), integer_bits + 1)
        return self.shift_left(self.two_over(exponential + self._one) - self._constant(1, 2), 2) * sign(x)


WIDE, NARROW = FixedPoint(32), FixedPoint(16)


def reciprocal_fraction(x: Value) -> Value:
    """The fraction of `reciprocal`."""
    return WIDE.shift_left(WIDE.two_over((x << (32 - x.bit_length())) - 1), 1)


def inverse_square_root(x: Value) -> tuple[Value, Value]:
    """For x from 1 to 2^16."""
    bit_pairs = ((31 - x.bit_length()) >> 1) - 1
    half_input = ((x << (bit_pairs << 1)) >> 1).round_shift(1)
    estimate = x.apply(Simd.MOVE, constant(1, 3))
    for _ in range(5):
        cube = WIDE.shift_left(estimate.multiply_high(estimate).multiply_high(estimate), 6)
        improved = estimate.multiply_high(constant(1.5, 3)) - half_input.multiply_high(cube)
        estimate = WIDE.shift_left(improved, 3)
    # A negative count shifts by nothing.
    fraction = estimate.multiply_high(constant(0.5**0.5)) << (bit_pairs - 11)
    return choose(1 - x.exceeds(1), INT32_MAX, fraction), (11 - bit_pairs).at_least(0)
