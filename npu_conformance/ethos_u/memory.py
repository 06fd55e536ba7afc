"""The regions, and which of their bytes have been written."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_conformance.ethos_u.errors import ProgramFault
from npu_conformance.ethos_u.maps import Area, FeatureMap, place

_WRITTEN = 0xFF


class Store:
    """Bytes in which regions lie."""

    def __init__(self, size: int) -> None:
        self.data = np.zeros(size, np.uint8)
        self.written = np.zeros(size, np.uint8)

    def put(self, start: int, content: bytes) -> None:
        self.data[start : start + len(content)] = np.frombuffer(content, np.uint8)
        self.keep(start, len(content))

    def keep(self, start: int, size: int) -> None:
        """Whatever is there counts as written."""
        self.written[start : start + size] = _WRITTEN

    def forget(self, start: int = 0) -> None:
        self.written[start:] = 0


@dataclass(frozen=True)
class MemoryRegion:
    """Two regions may be parts of one store, and overlap."""

    store: Store
    start: int
    size: int
    writable: bool = True

    @classmethod
    def blank(cls, size: int) -> MemoryRegion:
        return cls(Store(size), 0, size)

    @classmethod
    def constant(cls, content: bytes) -> MemoryRegion:
        store = Store(len(content))
        store.put(0, content)
        return cls(store, 0, len(content), writable=False)


class AddressSpace:
    """A fault's message lacks its subject: the caller knows the command. Only `check` looks at bounds."""

    def __init__(self, regions: Mapping[int, MemoryRegion]) -> None:
        self.regions = regions
        self._size = sum(region.size for region in regions.values())

    def check(self, area: Area, writing: bool) -> None:
        doing = f"{'writes' if writing else 'reads'} its {area.role}"
        region = self.regions.get(area.region)
        low, high = area.ends()
        if region is None:
            raise ProgramFault(f"{doing} at {place(area.region, low)}, a region that it was not given")
        if low < 0 or high >= region.size:
            outside = place(area.region, low if low < 0 else high)
            raise ProgramFault(f"{doing} out of bounds, at {outside}, which has {region.size:#x} bytes")
        if writing and not region.writable:
            raise ProgramFault(f"{doing} at {place(area.region, low)}, which holds constants")
        # Strides of zero keep an area of any size in bounds.
        if (count := math.prod(area.shape)) > self._size:
            raise ProgramFault(
                f"{doing} at {place(area.region, low)} as {count:,} elements, more than all of memory holds"
            )

    def read(self, area: Area, dtype: Any = np.uint8) -> NDArray[Any]:
        """A view, which a later write changes."""
        # An element is written if all its bytes are, and then its mark is the largest that there is.
        if (marks := self._view(area, "written")).min() != area.all_ones:
            first = area.first(marks != area.all_ones)
            raise ProgramFault(f"reads its {area.role} at {place(area.region, first)}, which nothing wrote")
        return np.asarray(self._view(area, "data").view(dtype))

    def read_map(self, source: FeatureMap) -> NDArray[Any]:
        values = np.empty(source.shape, source.dtype)
        for part, area in source.pieces():
            values[part] = self.read(area, source.dtype).reshape(*area.shape[:2], -1)
        return values

    def write_map(self, target: FeatureMap, values: NDArray[Any]) -> None:
        for part, area in target.pieces():
            self._view(area, "data").view(target.dtype)[...] = values[part].reshape(area.shape)
            self.mark(area)

    def mark(self, area: Area) -> None:
        """As written."""
        self._view(area, "written")[...] = area.all_ones

    def copy(self, source: Area, target: Area) -> None:
        """A DMA is rounded up to 16 bytes, so it may move unwritten ones. They arrive unwritten."""
        for plane in ("data", "written"):
            self._view(target, plane)[...] = self._view(source, plane)

    def overlap(self, ours: Sequence[Area], theirs: Sequence[Area]) -> tuple[Area, Area, int] | None:
        """Two areas that share a byte, and its address in the first."""
        for first, second in itertools.product(ours, theirs):
            here, there = self.regions[first.region], self.regions[second.region]
            if here.store is not there.store:
                continue
            shift = there.start - here.start
            (low, high), (other_low, other_high) = first.ends(), (end + shift for end in second.ends())
            if low <= other_high and other_low <= high:
                # Strided areas may interleave without touching, as the parts of a concatenation do.
                origin = min(low, other_low)
                marks = np.zeros(max(high, other_high) + 1 - origin, np.uint8)
                second.view(marks, shift - origin)[...] = second.all_ones
                if (shared := first.view(marks, -origin)).any():
                    return first, second, first.first(shared)
        return None

    def _view(self, area: Area, plane: str) -> NDArray[Any]:
        region = self.regions[area.region]
        return area.view(getattr(region.store, plane), region.start)
