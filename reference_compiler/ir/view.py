"""Buffers, and strided views of them."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from reference_compiler.tflite.model import Array, Shape


@dataclass(frozen=True, eq=False)
class Buffer:
    name: str
    dtype: str
    size: int
    data: Array | None = field(default=None, repr=False)

    @cached_property
    def element_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.element_bytes


class View(NamedTuple):
    """The offset and strides count elements. A stride may be zero or negative."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: tuple[int, ...]

    @classmethod
    def new(cls, name: str, dtype: str, shape: Shape, data: Array | None = None) -> View:
        """All of a new buffer, in row-major order."""
        return cls(Buffer(name, dtype, math.prod(shape), data), 0, shape, dense_strides(shape))

    @classmethod
    def constant(cls, name: str, data: Array) -> View:
        return cls.new(name, type_name(data.dtype), data.shape, data)

    @property
    def dtype(self) -> str:
        return self.buffer.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def fills_lanes(self) -> bool:
        """The DMA unit moves contiguous bytes, so only then can it put the last axis across the lanes."""
        return not self.shape or self.shape[-1] == 1 or self.strides[-1] == 1

    def span(self) -> tuple[int, int]:
        """The first element that the view touches, and one past the last."""
        low, high = reach(self.shape, self.strides)
        return self.offset + low, self.offset + high

    def same_elements(self, other: View) -> bool:
        return self[:3] == other[:3] and all(
            size == 1 or mine == theirs
            for size, mine, theirs in zip(self.shape, self.strides, other.strides, strict=True)
        )

    def take(self, *ranges: range) -> View:
        """One range of indices for each axis."""
        offset, strides = self.offset, []
        for taken, stride in zip(ranges, self.strides, strict=True):
            offset += taken.start * stride
            strides.append(taken.step * stride)
        return View(self.buffer, offset, tuple(map(len, ranges)), tuple(strides))

    def along(self, axis: int, taken: range) -> View:
        shape, strides = list(self.shape), list(self.strides)
        offset = self.offset + taken.start * strides[axis]
        shape[axis], strides[axis] = len(taken), taken.step * strides[axis]
        return View(self.buffer, offset, tuple(shape), tuple(strides))

    def at(self, index: Sequence[int]) -> View:
        """Fixes the leading axes, and drops them."""
        offset = self.offset + sum(map(operator.mul, index, self.strides))
        return View(self.buffer, offset, self.shape[len(index) :], self.strides[len(index) :])

    def permute(self, order: Sequence[int]) -> View:
        return self._replace(
            shape=tuple(self.shape[axis] for axis in order),
            strides=tuple(self.strides[axis] for axis in order),
        )

    def broadcast(self, shape: Shape) -> View:
        kept = (0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True))
        return View(self.buffer, self.offset, shape, (0,) * (len(shape) - len(self.shape)) + tuple(kept))

    def try_reshape(self, shape: Shape) -> View | None:
        """None where no strides visit the same elements in the same order."""
        if self.size == 0:
            return View(self.buffer, self.offset, shape, dense_strides(shape))
        runs = merge_axes([(size, stride) for size, stride in zip(self.shape, self.strides, strict=True)])
        strides = []
        left, stride = 1, 1
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return View(self.buffer, self.offset, shape, tuple(reversed(strides)))

    def split_axes(self, shape: Shape) -> View:
        """A reshape that only splits axes, or adds and drops axes of size 1, which strides always allow."""
        view = self.try_reshape(shape)
        assert view is not None
        return view

    def __str__(self) -> str:
        layout = "" if self.strides == dense_strides(self.shape) else f" strides {list(self.strides)}"
        start = f"+{self.offset}" if self.offset else ""
        return f"{self.buffer.name}{start} {self.dtype}{list(self.shape)}{layout}"


@cache
def type_name(dtype: np.dtype[Any]) -> str:
    """numpy works it out anew each time, and slowly."""
    return dtype.name


@lru_cache(maxsize=1024)
def dense_strides(shape: Shape) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@lru_cache(maxsize=1024)
def reach(shape: Shape, strides: tuple[int, ...]) -> tuple[int, int]:
    """The span of a view that starts at element 0."""
    ends = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    backwards = sum(end for end, stride in zip(ends, strides, strict=True) if stride < 0)
    return backwards, sum(ends) - backwards + 1


def merge_axes(axes: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """Each axis is a size and then its stride in each of several views, outermost first.

    Drops the axes of size 1, and joins neighbours that every view steps through evenly.
    """
    merged: list[tuple[int, ...]] = []
    for axis in axes:
        size = axis[0]
        if size == 1:
            continue
        if merged and merged[-1][1:] == tuple([stride * size for stride in axis[1:]]):
            merged[-1] = (merged[-1][0] * size, *axis[1:])
        else:
            merged.append(axis)
    return merged
