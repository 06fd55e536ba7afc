"""Gathers a tiler's copies and instructions into partitions of tasks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from reference_compiler.ir.cascade import Cascade
from reference_compiler.ir.chip import ChipBuffer, Placed
from reference_compiler.ir.dram import DramMap
from reference_compiler.ir.instructions import ROW_BYTES, Row
from reference_compiler.ir.task import Kind, Region, Task
from reference_compiler.ir.unit import Options
from reference_compiler.ir.view import Buffer, View
from reference_compiler.lowering.tiling.local_memory import LocalMemory, Ring, SpaceRequest
from reference_compiler.lowering.tiling.transfers import indexed_transfer, transfer
from reference_compiler.machine.isa import Direction
from reference_compiler.machine.program import MAX_INSTRUCTIONS
from reference_compiler.tflite.support import TooLarge

_KINDS = tuple(Kind)


def check_length(instructions: int) -> None:
    if instructions > MAX_INSTRUCTIONS // 2:
        raise TooLarge(
            f"The program is over the limit of {MAX_INSTRUCTIONS // 2:,} instructions, "
            "less Wait and Configure."
        )


class _Draft:
    __slots__ = ("reads", "rows", "writes")

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.reads: set[Region] = set()
        self.writes: set[Region] = set()


class Emitter:
    """A tiler asks for data where it needs it, and the copy goes in front of the partition's compute."""

    def __init__(self, options: Options, dram: DramMap) -> None:
        self.array_size = options.architecture.array_size
        self.npu_pass = self.stage = 0
        self.tasks: list[Task] = []
        self.on_chip: Mapping[Buffer, ChipBuffer] = {}
        self.loaded_table: View | None = None
        """The one in the output stage."""
        self._dram = dram
        self._memory = LocalMemory(
            options.architecture.local_depth, options.max_copy_movements, options.overlaps
        )
        self._pinned = 0
        self._homes: dict[View, tuple[Placed, list[Region]]] = {}
        self._result: tuple[Region, View] | None = None
        self._partition = 0
        self._instructions = 0
        self._start_partition()

    def enter(self, cascade: Cascade) -> None:
        self.on_chip, self._pinned, self._memory.floor = (
            cascade.on_chip,
            cascade.pinned.start,
            cascade.pinned.stop,
        )

    def allocate(self, requests: Sequence[SpaceRequest]) -> list[Ring]:
        """Ends the life of the rings that the last call gave."""
        self._homes.clear()
        return self._memory.place(requests)

    def pin(self, request: SpaceRequest) -> Ring:
        """A ring that lasts as long as the cascade."""
        start, self._pinned = self._pinned, self._pinned + request.size * request.slots
        assert self._pinned <= self._memory.floor
        return Ring(request.size, range(start, self._pinned, request.size or 1))

    def fetch(self, ring: Ring, view: View, kind: Kind = Kind.LOAD) -> Region:
        """The slot with the view, which is copied in unless the ring still holds it."""
        slot = ring.find(view)
        if slot is None:
            slot = ring.fill(view)
            if slot in self._compute.reads:
                self._interrupt()
            draft = self._drafts[kind]
            draft.reads.update(
                self._transfer(draft, Direction.DRAM_TO_LOCAL, view, Placed.dense(slot.start, view))
            )
            draft.writes.add(slot)
        self._compute.reads.add(slot)
        return slot

    def read(self, ring: Ring, view: View) -> Placed:
        """Where this partition's compute finds the view: in its own buffer on the chip, or else in a slot."""
        if home := self.on_chip.get(view.buffer):
            # Each block of outputs reads the same views again.
            if view not in self._homes:
                self._homes[view] = home.place(view), home.regions(view)
            placed, regions = self._homes[view]
            self._compute.reads.update(regions)
            return placed
        return Placed.dense(self.fetch(ring, view).start, view)

    def write(self, ring: Ring, view: View) -> Placed:
        """Likewise where it puts the view. From a slot, the partition ends by saving it."""
        if home := self.on_chip.get(view.buffer):
            self._compute.writes.update(home.regions(view))
            return home.place(view)
        self._result = self.claim(ring), view
        return Placed.dense(self._result[0].start, view)

    def spill(self, view: View) -> None:
        """Saves part of a buffer on the chip. If that rolls, the view's first axis is its rows."""
        home, view = (
            self.on_chip[view.buffer],
            view if len(view.shape) > 1 else view.split_axes((1, view.size)),
        )
        placed, draft = home.place(view), self._drafts[Kind.SAVE]
        for rows, address in placed.runs(range(view.shape[0])):
            part = view.along(0, range(rows.start, rows.stop))
            draft.writes.update(
                self._transfer(draft, Direction.LOCAL_TO_DRAM, part, placed._replace(address=address))
            )
        draft.reads.update(home.regions(view))
        self.end_partition()

    def gather(self, ring: Ring, source: View, indices: View) -> Region:
        """The slot with source[:, indices, :]."""
        slot, draft = ring.fill(), self._drafts[Kind.LOAD]
        places = self._dram.locate(source.buffer), self._dram.locate(indices.buffer)
        draft.rows += indexed_transfer(source, indices, places, slot.start, self.array_size)
        draft.reads.update(self._touched(source), self._touched(indices))
        draft.writes.add(slot)
        return slot

    def claim(self, ring: Ring) -> Region:
        """A slot for this partition's compute to write."""
        slot = ring.fill()
        self._compute.writes.add(slot)
        return slot

    def compute(self, *rows: Row) -> None:
        self._compute.rows.extend(rows)

    def save(self, slot: Region, view: View, strides: tuple[int, ...] | None = None) -> None:
        """`strides` are the slot's, if it is not dense."""
        placed, draft = Placed.dense(slot.start, view), self._drafts[Kind.SAVE]
        placed = placed if strides is None else placed._replace(strides=strides)
        draft.writes.update(self._transfer(draft, Direction.LOCAL_TO_DRAM, view, placed))
        draft.reads.add(slot)

    def end_partition(self) -> None:
        if self._result:
            self.save(*self._result)
            self._result = None
        self._add_tasks()

    def _add_tasks(self) -> None:
        for kind in _KINDS:
            if (draft := self._drafts.get(kind)) and draft.rows:
                rows, reads, writes = b"".join(draft.rows), tuple(draft.reads), tuple(draft.writes)
                self._instructions += len(rows) // ROW_BYTES
                self.tasks.append(Task(kind, self.npu_pass, self.stage, self._partition, rows, reads, writes))
        check_length(self._instructions)
        self._memory.note_partition(self._compute.reads | self._compute.writes)
        self._start_partition()
        self._partition += 1

    def _start_partition(self) -> None:
        self._compute = _Draft()
        self._drafts = defaultdict(_Draft, {Kind.COMPUTE: self._compute})

    def _interrupt(self) -> None:
        """Splits the partition so that a slot can be refilled. The second half keeps the same slots."""
        before = self._compute
        self._add_tasks()
        self._compute.reads, self._compute.writes = before.reads, before.writes

    def _transfer(self, draft: _Draft, direction: Direction, view: View, local: Placed) -> list[Region]:
        draft.rows += transfer(direction, view, self._dram.locate(view.buffer), local, self.array_size)
        return self._touched(view)

    def _touched(self, view: View) -> list[Region]:
        """Constants never change, so they do not count."""
        if view.buffer.data is not None:
            return []
        bank, address = self._dram.locate(view.buffer)
        (start, stop), width = view.span(), view.buffer.element_bytes
        return [Region(bank, address + start * width, address + stop * width)]


class Rings:
    """A stage's rings. The first few are pinned, and the rest are placed anew for each stripe."""

    def __init__(self, requests: Sequence[SpaceRequest], pinned: int) -> None:
        self._lasting, self._passing = requests[:pinned], requests[pinned:]
        self._pinned: list[Ring] = []

    def renew(self, emitter: Emitter) -> list[Ring]:
        self._pinned = self._pinned or list(map(emitter.pin, self._lasting))
        return self._pinned + emitter.allocate(self._passing)
