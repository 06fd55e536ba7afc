"""Lane-wise arithmetic as expressions. Each node becomes one instruction over a tile of accumulators."""

from __future__ import annotations

from dataclasses import dataclass

from reference_compiler.machine.isa import Simd
from reference_compiler.numerics.fixed_point import Integers, Rescale


class Value:
    """64-bit lanes. A plain integer stands for an immediate, and must fit 32 bits."""

    def apply(self, operation: Simd, other: Value | int = 0) -> Value:
        return Applied(operation, self, other)

    def _unless(self, neutral: int, operation: Simd, other: Value | int) -> Value:
        return self if other == neutral else self.apply(operation, other)

    def __add__(self, other: Value | int) -> Value:
        return self._unless(0, Simd.ADD, other)

    def __sub__(self, other: Value | int) -> Value:
        return self._unless(0, Simd.SUBTRACT, other)

    def __rsub__(self, other: int) -> Value:
        return -self + other

    def __neg__(self) -> Value:
        return self * -1

    def __mul__(self, other: Value | int) -> Value:
        return self._unless(1, Simd.MULTIPLY, other)

    def __and__(self, other: Value | int) -> Value:
        return self.apply(Simd.AND, other)

    def __lshift__(self, other: Value | int) -> Value:
        return self._unless(0, Simd.SHIFT_LEFT, other)

    def __rshift__(self, other: Value | int) -> Value:
        return self._unless(0, Simd.SHIFT_RIGHT, other)

    def __abs__(self) -> Value:
        return self.apply(Simd.ABSOLUTE)

    def at_most(self, other: Value | int) -> Value:
        return self.apply(Simd.MIN, other)

    def at_least(self, other: Value | int) -> Value:
        return self.apply(Simd.MAX, other)

    def exceeds(self, other: Value | int) -> Value:
        """1 or 0."""
        return self.apply(Simd.GREATER, other)

    def differs(self, other: Value | int) -> Value:
        """1 or 0."""
        return abs(self - other).exceeds(0)

    def multiply_high(self, other: Value | int) -> Value:
        return self.apply(Simd.MULTIPLY_HIGH, other)

    def round_shift(self, other: Value | int) -> Value:
        return self._unless(0, Simd.ROUND_SHIFT, other)

    def bit_length(self) -> Value:
        return self.apply(Simd.BIT_LENGTH)

    def round_24(self) -> Value:
        return self.apply(Simd.ROUND_24)


@dataclass(frozen=True, eq=False)
class OperandValue(Value):
    """The stage's operand with this index, less a zero point, which the move subtracts for nothing."""

    index: int
    zero_point: int = 0

    def __sub__(self, other: Value | int) -> Value:
        if isinstance(other, int):
            return OperandValue(self.index, self.zero_point + other)
        return super().__sub__(other)


@dataclass(frozen=True, eq=False)
class Accumulated(Value):
    """What the stage's window or reduction left in the accumulators."""


ACCUMULATED = Accumulated()


@dataclass(frozen=True, eq=False)
class Applied(Value):
    operation: Simd
    first: Value
    second: Value | int


@dataclass(frozen=True, eq=False)
class Codes(Value):
    """A value sent through the output stage: rescale, zero point, clamp, lookup.

    That leaves it in local memory, so using it as a value again costs a move back.
    """

    value: Value
    dtype: str
    low: int
    high: int
    zero_point: int = 0
    rescale: Rescale | None = None
    table: Integers | None = None
    """Entry 0 is for `low`, unless the lookup interpolates."""
    interpolates: bool = False


def choose(condition: Value, if_one: Value | int, if_zero: Value) -> Value:
    return if_zero + (if_one - if_zero) * condition
