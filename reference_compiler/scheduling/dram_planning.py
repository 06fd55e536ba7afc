"""Gives each buffer that leaves the chip a place in DRAM, which is free after the last stage that uses it."""

from __future__ import annotations

import bisect
import heapq
import itertools
import sys
from dataclasses import replace

from reference_compiler.ir.dram import Address, DramMap
from reference_compiler.ir.unit import Unit
from reference_compiler.ir.view import Buffer
from reference_compiler.tflite.support import TooLarge


class Bank:
    """First fit over the gaps, which stay few however many buffers are alive. The last gap has no end."""

    def __init__(self) -> None:
        self._gaps = [(0, sys.maxsize)]
        self._by_last_use: list[tuple[int, int, int]] = []

    def place(self, size: int, first: int, last: int, limit: int = sys.maxsize) -> int | None:
        """None if it would end past the limit. Buffers must come in order of first use."""
        if not size:
            return 0
        while self._by_last_use and self._by_last_use[0][0] < first:
            self._free(*heapq.heappop(self._by_last_use)[1:])
        index = next(index for index, (start, stop) in enumerate(self._gaps) if stop - start >= size)
        start, stop = self._gaps[index]
        end = start + size
        if end > limit:
            return None
        self._gaps[index : index + 1] = [(end, stop)] if end < stop else []
        heapq.heappush(self._by_last_use, (last, start, end))
        return start

    def _free(self, start: int, stop: int) -> None:
        index = bisect.bisect(self._gaps, (start, stop))
        if self._gaps[index][0] == stop:
            stop = self._gaps.pop(index)[1]
        if index and self._gaps[index - 1][1] == start:
            index -= 1
            start = self._gaps.pop(index)[0]
        self._gaps.insert(index, (start, stop))


def plan_dram(unit: Unit) -> Unit:
    """Activations go to bank 0. One that does not fit there goes to bank 1, in front of the constants."""
    banks = (Bank(), unit.options.architecture.dram_bytes[0]), (Bank(), sys.maxsize)
    addresses: dict[Buffer, Address] = {}
    for buffer, (first, last) in _lifetimes(unit).items():
        for number, (bank, limit) in enumerate(banks):
            if (address := bank.place(buffer.nbytes, first, last, limit)) is not None:
                addresses[buffer] = number, address
                break
    unit = replace(unit, dram=DramMap(addresses))
    if unit.dram.used[1] > unit.options.architecture.dram_bytes[1]:
        # There is no need to wait for tiling, which may take long for such a model.
        weights = sum(tensor.nbytes for tensor in unit.model.tensors if tensor.data is not None)
        raise _too_large(unit, weights, "about ")
    return unit


def check_dram(unit: Unit) -> Unit:
    """Comes after tiling, which lays out the constants."""
    if unit.dram.used[1] > unit.options.architecture.dram_bytes[1]:
        raise _too_large(unit, unit.dram.used[1] - unit.dram.constants_address)
    return unit


def _too_large(unit: Unit, constants: int, roughly: str = "") -> TooLarge:
    architecture, first, spilled = unit.options.architecture, unit.dram.used[0], unit.dram.constants_address
    return TooLarge(
        f"The model does not fit the DRAM of {architecture.name}. It needs {roughly}"
        f"{first + spilled + constants:,} bytes: {first:,} of activations in bank 0, then {spilled:,} more "
        f"and {roughly}{constants:,} of constants in bank 1, which holds {architecture.dram_bytes[1]:,}."
    )


def _lifetimes(unit: Unit) -> dict[Buffer, tuple[int, int]]:
    """Each buffer's first and last stage, in order of the first. The host acts before and after all."""
    inputs, outputs = (
        [unit.views[tensor] for tensor in (*edge, *unit.variables)]
        for edge in (unit.model.inputs, unit.model.outputs)
    )
    steps = [inputs]
    for cascade in unit.cascades:
        used = [
            [view for view in (*member.stage.reads, member.stage.output) if cascade.in_dram(view.buffer)]
            for member in cascade.members
        ]
        # Stripes take turns, so all of their stages are under way at once.
        steps += [list(itertools.chain(*used))] if cascade.members[0].pace else used
    lifetimes: dict[Buffer, tuple[int, int]] = {}
    for time, views in enumerate([*steps, outputs]):
        for view in views:
            if view.buffer.data is None:
                lifetimes[view.buffer] = lifetimes.get(view.buffer, (time,))[0], time
    return lifetimes
