"""Quantised DIV, which multiplies by a fixed-point reciprocal."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from reference_compiler.numerics import gemmlowp
from reference_compiler.numerics.dialects import Dialect
from reference_compiler.numerics.fixed_point import (
    Integers,
    Rescale,
    clamp,
    divide_by_power_of_two,
    doubling_high_multiply,
    leading_zeros,
)
from reference_compiler.tflite.kernels.requantization import Requantization, float32, output_stage
from reference_compiler.tflite.model import Operator


@dataclass(frozen=True, eq=False)
class Quotient:
    first_zero_point: int
    second_zero_point: int
    output: Requantization

    def before_shift(self, first: Integers, second: Integers) -> tuple[Integers, Integers]:
        """The quotient in 32 bits, and how far right it has yet to go. The kernel is sound from 0 to 31."""
        divisor = second - self.second_zero_point
        dividend = (first - self.first_zero_point) * np.where(divisor < 0, -1, 1)
        fraction, exponent = gemmlowp.reciprocal(np.maximum(np.abs(divisor), 1), 31)
        headroom = leading_zeros(np.where(dividend < 0, ~dividend, dividend)) - 1
        unscaled = doubling_high_multiply(dividend << headroom, fraction)
        rescale = self.output.rescale
        return doubling_high_multiply(unscaled, rescale.multiplier), exponent + headroom + rescale.shift - 31

    def apply(self, first: Integers, second: Integers) -> Integers:
        scaled, shift = self.before_shift(first, second)
        steps = divide_by_power_of_two(scaled, clamp(shift, 0, 62))
        return clamp(steps + self.output.output_zero_point, self.output.low, self.output.high)


def div_parameters(operator: Operator, dialect: Dialect) -> Quotient:
    first, second = operator.inputs
    rounded = float32 if dialect.float32_ratios else float
    ratio = rounded(first.scale / rounded(second.scale * operator.output.scale))
    return Quotient(first.zero_point, second.zero_point, output_stage(operator, Rescale.of(ratio)))
