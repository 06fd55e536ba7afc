"""Where values lie in local memory: in a slot that a copy fills, or in a buffer that stays on the chip."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from reference_compiler.ir.task import LOCAL, Region
from reference_compiler.ir.view import Buffer, View, dense_strides


class Placed(NamedTuple):
    """A view whose last axis lies across the lanes. All is in vectors."""

    address: int
    strides: tuple[int, ...]
    """Of the other axes."""
    block: int
    """From one block of lanes to the next."""
    ring: range = range(0)
    """The addresses of its buffer, if that rolls."""

    @classmethod
    def dense(cls, address: int, view: View) -> Placed:
        """The blocks follow one another, each in row-major order."""
        return cls(address, *_dense(view.shape, view.buffer.element_bytes))

    def runs(self, rows: range) -> Iterator[tuple[slice, int]]:
        """Cuts indices of the first axis where the buffer wraps. Each part comes with its address."""
        done, ring, step = 0, self.ring, rows.step * self.strides[0]
        while done < len(rows):
            address, count = self.address + rows[done] * self.strides[0], len(rows) - done
            if ring:
                address = ring[(address - ring.start) % len(ring)]
                count = min(count, -((address - ring.stop) // step)) if step > 0 else count
            yield slice(done, done + count), address
            done += count


@lru_cache(maxsize=1024)
def _dense(shape: tuple[int, ...], width: int) -> tuple[tuple[int, ...], int]:
    return tuple(stride * width for stride in dense_strides(shape[:-1])), math.prod(shape[:-1]) * width


@dataclass(frozen=True)
class ChipBuffer:
    """A buffer in local memory. It keeps its order, and each `period` of elements starts a new vector."""

    buffer: Buffer
    array_size: int
    period: int
    address: int = 0
    window: int = 0
    """If it rolls, the elements that it holds at a time: a whole number of rows."""

    @classmethod
    def written_as(cls, view: View, array_size: int) -> ChipBuffer:
        """With a period of one pixel. Where those fill their vectors, any run of whole vectors will do."""
        strides = (
            abs(stride) for size, stride in zip(view.shape[:-1], view.strides, strict=False) if size > 1
        )
        pixel = min(strides, default=view.buffer.size)
        return cls(view.buffer, array_size, pixel if pixel % array_size else array_size)

    @cached_property
    def vectors(self) -> int:
        return self._vector((self.window or self.buffer.size) - 1) + self.buffer.element_bytes

    def holds(self, view: View, writing: bool) -> bool:
        """Whether the view's last axis always starts at lane 0. A writer must not share a vector either."""
        period, lanes = self.period, self.array_size
        start, length = view.offset % period, view.shape[-1] if view.shape and view.strides[-1] else 1
        end = start + length
        return (
            start % lanes == 0
            and (length == 1 or view.strides[-1] == 1)
            and all(
                size == 1 or not step % period
                for size, step in zip(view.shape[:-1], view.strides, strict=False)
            )
            and (end <= period or period == lanes)
            and (not writing or end % lanes == 0 or end == period)
        )

    def place(self, view: View) -> Placed:
        size, strides = self.vectors, tuple(map(self._vector, view.strides[:-1]))
        ring = range(self.address, self.address + size * bool(self.window))
        return Placed(
            self.address + self._vector(view.offset) % size, strides, self.buffer.element_bytes, ring
        )

    def regions(self, view: View) -> list[Region]:
        """The hull of the view, in two parts if it wraps."""
        (low, high), size = view.span(), self.vectors
        first = self._vector(low)
        start = first % size
        stop = start + min(self._vector(high - 1) + self.buffer.element_bytes - first, size)
        base = self.address
        if stop <= size:
            return [Region(LOCAL, base + start, base + stop)]
        return [Region(LOCAL, base + start, base + size), Region(LOCAL, base, base + stop - size)]

    def _vector(self, element: int) -> int:
        pixel, channel = divmod(element, self.period)
        blocks = -(-self.period // self.array_size)
        return (pixel * blocks + channel // self.array_size) * self.buffer.element_bytes
