"""Seeded random integers that are the same everywhere, which numpy.random does not promise."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from reference_compiler.tflite.model import Array, Shape

T = TypeVar("T")

# SplitMix64. Each word depends only on the seed and its position, so a block of them is one array expression.
_STEP = 0x9E3779B97F4A7C15
_MIXES = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_MASK = 2**64 - 1
_STEP_WORD, _LAST_SHIFT = np.array(_STEP, np.uint64), np.array(31, np.uint64)
_MIX_WORDS = [(np.array(shift, np.uint64), np.array(factor, np.uint64)) for shift, factor in _MIXES]


class Stream:
    def __init__(self, seed: str | int) -> None:
        self._state = int.from_bytes(hashlib.sha256(str(seed).encode()).digest()[:8], "little")

    def integer(self, low: int, high: int) -> int:
        """One integer from `low` to `high`, both included."""
        word = self._state = (self._state + _STEP) & _MASK
        for shift, factor in _MIXES:
            word = ((word ^ (word >> shift)) * factor) & _MASK
        return low + (word ^ (word >> 31)) % (high - low + 1)

    def integers(self, low: int, high: int, shape: int | Shape) -> Array:
        """An int64 array of what `integer` would give, called once for each element."""
        count = shape if isinstance(shape, int) else math.prod(shape)
        words = np.arange(1, count + 1, dtype=np.uint64)
        words *= _STEP_WORD
        words += np.uint64(self._state)
        self._state = (self._state + count * _STEP) & _MASK
        for shift, factor in _MIX_WORDS:
            words ^= words >> shift
            words *= factor
        words ^= words >> _LAST_SHIFT
        # numpy divides by one number much faster than it takes the remainder.
        choices = np.array(high - low + 1, np.uint64)
        multiples = words // choices
        multiples *= choices
        words -= multiples
        values = words.view(np.int64)
        values += low
        return values.reshape(shape)

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.integer(0, 2**20) / 2**20

    def choice(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def chance(self, percent: int) -> bool:
        return self.integer(1, 100) <= percent

    def permutation(self, count: int) -> Array:
        return np.argsort(self.integers(0, 2**62, count), kind="stable")

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return sorted(items, key=lambda _: self.integer(0, 2**62))
