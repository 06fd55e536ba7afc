"""Gathers a tiler's copies and instructions into partitions of tasks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from reference_compiler.ir.dram import DramMap
from reference_compiler.ir.instructions import ELEMENT_BYTES, Row, as_matrix
from reference_compiler.ir.task import Kind, Region, Task
from reference_compiler.ir.unit import Options
from reference_compiler.ir.view import View
from reference_compiler.lowering.tiling.local_memory import LocalMemory, Ring, SpaceRequest
from reference_compiler.lowering.tiling.transfers import indexed_transfer, transfer
from reference_compiler.machine.encoding import Rows
from reference_compiler.machine.isa import MAX_COUNT, Direction
from reference_compiler.machine.program import MAX_INSTRUCTIONS
from reference_compiler.tflite.support import UnsupportedModel


class Tiler(Protocol):
    """A stage whose tiling is chosen. Choosing leaves the emitter as it is."""

    def emit(self) -> None: ...


@dataclass
class _Draft:
    blocks: list[Rows] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    reads: set[Region] = field(default_factory=set)
    writes: set[Region] = field(default_factory=set)

    def flush(self) -> None:
        if self.rows:
            self.blocks.append(as_matrix(self.rows))
            self.rows = []


class Emitter:
    """A tiler asks for data where it needs it, and the copy goes in front of the partition's compute."""

    def __init__(self, options: Options, dram: DramMap) -> None:
        self.options = options
        self.array_size = options.architecture.array_size
        # No tile is larger than one instruction can count.
        self.local_depth = min(options.architecture.local_depth, MAX_COUNT)
        self.accumulator_depth = min(options.architecture.accumulator_depth, MAX_COUNT)
        self.npu_pass = 0
        self.tasks: list[Task] = []
        self._dram = dram
        self._memory = LocalMemory(options.architecture.local_depth, options.max_copy_movements)
        self._stage = 0
        self._partition = 0
        self._instructions = 0
        self._drafts = {Kind.COMPUTE: _Draft()}

    def allocate(self, requests: Sequence[SpaceRequest]) -> list[Ring]:
        """Starts a stage, which ends the life of the last one's rings."""
        self._stage += 1
        return self._memory.place(requests)

    def fetch(self, ring: Ring, view: View, kind: Kind = Kind.LOAD) -> Region:
        """The slot with the view, which is copied in unless the ring still holds it."""
        slot = ring.find(view)
        if slot is None:
            slot = ring.fill(view)
            if slot in self._drafts[Kind.COMPUTE].reads:
                self._interrupt()
            draft = self._drafts.setdefault(kind, _Draft())
            draft.reads.update(self._transfer(draft, Direction.DRAM_TO_LOCAL, view, slot.start))
            draft.writes.add(slot)
        self._drafts[Kind.COMPUTE].reads.add(slot)
        return slot

    def gather(self, ring: Ring, source: View, indices: View) -> Region:
        """The slot with source[:, indices, :]."""
        slot, draft = ring.fill(), self._drafts.setdefault(Kind.LOAD, _Draft())
        places = self._dram.locate(source.buffer), self._dram.locate(indices.buffer)
        draft.rows += indexed_transfer(source, indices, places, slot.start, self.array_size)
        draft.reads.update(self._touched(source), self._touched(indices))
        draft.writes.add(slot)
        return slot

    def claim(self, ring: Ring) -> Region:
        """A slot for this partition's compute to write."""
        slot = ring.fill()
        self._drafts[Kind.COMPUTE].writes.add(slot)
        return slot

    def compute(self, *rows: Row) -> None:
        self._drafts[Kind.COMPUTE].rows.extend(rows)

    def compute_block(self, rows: Rows) -> None:
        draft = self._drafts[Kind.COMPUTE]
        draft.flush()
        draft.blocks.append(rows)

    def save(self, slot: Region, view: View, local_strides: Sequence[int] | None = None) -> None:
        draft = self._drafts.setdefault(Kind.SAVE, _Draft())
        draft.writes.update(self._transfer(draft, Direction.LOCAL_TO_DRAM, view, slot.start, local_strides))
        draft.reads.add(slot)

    def end_partition(self) -> None:
        for kind in Kind:
            if draft := self._drafts.get(kind):
                draft.flush()
                if draft.blocks:
                    self._add_task(kind, draft)
        compute = self._drafts[Kind.COMPUTE]
        self._memory.note_partition(compute.reads | compute.writes)
        self._drafts = {Kind.COMPUTE: _Draft()}
        self._partition += 1

    def _add_task(self, kind: Kind, draft: _Draft) -> None:
        rows = draft.blocks[0] if len(draft.blocks) == 1 else np.concatenate(draft.blocks)
        self._instructions += len(rows)
        if self._instructions > MAX_INSTRUCTIONS // 2:
            raise UnsupportedModel(
                f"The program is over the limit of {MAX_INSTRUCTIONS // 2:,} instructions, "
                "less Wait and Configure."
            )
        self.tasks.append(
            Task(
                kind,
                self.npu_pass,
                self._stage,
                self._partition,
                rows,
                tuple(draft.reads),
                tuple(draft.writes),
            )
        )

    def _interrupt(self) -> None:
        """Splits the partition so that a slot can be refilled. The second half keeps the same slots."""
        compute = self._drafts[Kind.COMPUTE]
        self.end_partition()
        self._drafts[Kind.COMPUTE] = _Draft(reads=set(compute.reads), writes=set(compute.writes))

    def _transfer(
        self,
        draft: _Draft,
        direction: Direction,
        view: View,
        local: int,
        local_strides: Sequence[int] | None = None,
    ) -> list[Region]:
        place = self._dram.locate(view.buffer)
        draft.rows += transfer(direction, view, place, local, local_strides, self.array_size)
        return self._touched(view)

    def _touched(self, view: View) -> list[Region]:
        """Constants never change, so they do not count."""
        if view.buffer.data is not None:
            return []
        bank, address = self._dram.locate(view.buffer)
        start, stop = (address + element * ELEMENT_BYTES[view.dtype] for element in view.span())
        return [Region(bank, start, stop)]
