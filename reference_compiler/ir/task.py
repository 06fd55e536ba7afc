"""A task: instructions for one unit that stay together, and the memory that they touch."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from reference_compiler.ir.instructions import ROW_BYTES, Row

LOCAL = -1
_LAST_BANK = 1


class Region(NamedTuple):
    memory: int
    """A DRAM bank's number, or LOCAL."""
    start: int
    stop: int


class Kind(StrEnum):
    WEIGHTS = "copy weights"
    TABLE = "copy table"
    LOAD = "load"
    COMPUTE = "compute"
    SAVE = "save"

    def __init__(self, value: str) -> None:
        self.fills_local = value not in ("compute", "save")


@dataclass(eq=False, slots=True)
class Task:
    """A partition is one compute task with the copies that feed it and the save that follows it.

    Compute tasks never change order, so the accumulators, the array and the output stage need no regions.
    """

    kind: Kind
    npu_pass: int
    stage: int
    partition: int
    rows: Row
    reads: tuple[Region, ...]
    writes: tuple[Region, ...]

    @property
    def instruction_count(self) -> int:
        return len(self.rows) // ROW_BYTES

    def conflicts(self, other: Task) -> bool:
        # A DRAM region is the hull of a strided view, so two slices of one concatenation seem to overlap.
        # But no stage reads an element that it writes, or writes one twice.
        last = LOCAL if self.stage == other.stage else _LAST_BANK
        for ours, theirs in ((self.writes, other.reads + other.writes), (other.writes, self.reads)):
            for memory, start, stop in ours:
                for other_memory, other_start, other_stop in theirs:
                    if start < other_stop and other_start < stop and memory == other_memory <= last:
                        return True
        return False
