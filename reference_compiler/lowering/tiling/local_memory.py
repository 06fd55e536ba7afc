"""Places a stage's slots in local memory."""

from __future__ import annotations

import itertools
import operator
from collections import deque
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

from reference_compiler.ir.task import LOCAL, Region

_LONGEST_MEMORY = 16
_SEPARATE_SLOTS = 3


class DoesNotFit(Exception):
    """Even a stage's smallest tile, which needs so many vectors."""

    def __init__(self, local: int, accumulators: int) -> None:
        super().__init__(f"Its smallest tile needs {local} local and {accumulators} accumulator vectors")
        self.local, self.accumulators = local, accumulators


class SpaceRequest(NamedTuple):
    """For so many slots of so many vectors each."""

    size: int
    slots: int = 1


def vectors_needed(requests: Sequence[tuple[int, int]]) -> int:
    return sum(itertools.starmap(operator.mul, requests))


class Ring:
    """Slots that are filled in turn, each remembering what it holds."""

    def __init__(self, size: int, addresses: Sequence[int]) -> None:
        self._slots = itertools.cycle([Region(LOCAL, address, address + size) for address in addresses])
        self._contents: dict[Region, Hashable] = {}
        self._homes: dict[Hashable, Region] = {}

    def find(self, content: Hashable) -> Region | None:
        return self._homes.get(content)

    def fill(self, content: Hashable = None) -> Region:
        slot = next(self._slots)
        self._homes.pop(self._contents.get(slot), None)
        self._contents[slot], self._homes[content] = content, slot
        return slot


class LocalMemory:
    """A stage has what lies above `floor`, but keeps clear of the last partitions' slots where it can.

    That is what leaves its first copies free to rise past their compute. With `rotates` it also starts where
    the stage before ended, so that a slot is reused as late as can be and the DMA thread can run far ahead.
    """

    def __init__(self, depth: int, max_copy_movements: int, rotates: bool) -> None:
        self.floor = 0
        self._depth, self._rotates, self._cursor = depth, rotates, 0
        self._recent: deque[Collection[Region]] = deque(maxlen=min(max_copy_movements + 1, _LONGEST_MEMORY))

    def note_partition(self, slots: Collection[Region]) -> None:
        self._recent.appendleft(slots)

    def place(self, requests: Sequence[SpaceRequest]) -> list[Ring]:
        assert self.floor + vectors_needed(requests) <= self._depth
        busy = [[(start, stop) for _, start, stop in slots] for slots in self._recent]
        avoiding = [list(itertools.chain(*busy[:count])) for count in range(len(busy), -1, -1)]
        # Keeping clear can fragment the memory. Packing from the floor cannot.
        starts = (self._cursor, self.floor) if self._cursor > self.floor else (self.floor,)
        addresses = (
            self._try(requests, avoiding, starts)
            or (self._try(requests, avoiding, starts[1:]) if starts[1:] else None)
            or self._try(requests, [[]], (self.floor,))
        )
        assert addresses is not None
        return [Ring(request.size, slots) for request, slots in zip(requests, addresses, strict=True)]

    def _try(
        self, requests: Sequence[SpaceRequest], avoiding: list[list[tuple[int, int]]], starts: Sequence[int]
    ) -> list[list[int]] | None:
        """Every ring's first slot is placed before any second one, since it is needed sooner."""
        addresses: list[list[int]] = [[] for _ in requests]
        taken: list[tuple[int, int]] = []
        for turn in range(1, _SEPARATE_SLOTS + 1):
            for (size, slots), placed in zip(requests, addresses, strict=True):
                if turn > slots or not size:
                    continue
                length = size * (slots - turn + 1 if turn == _SEPARATE_SLOTS else 1)
                gaps = (first_gap(length, taken + busy, start) for busy in avoiding for start in starts)
                start = next((gap for gap in gaps if gap + length <= self._depth), None)
                if start is None:
                    return None
                taken.append((start, start + length))
                placed.extend(range(start, start + length, size))
        self._cursor = taken[-1][1] if taken and self._rotates else self._cursor
        return addresses


def first_gap(size: int, taken: Iterable[tuple[int, int]], address: int = 0) -> int:
    """The lowest address from this one with so much room between the intervals that are taken."""
    for start, stop in sorted(taken):
        if start - address >= size:
            break
        address = max(address, stop)
    return address
