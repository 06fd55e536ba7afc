"""A run as a timeline in Chrome's trace event format, which Perfetto opens. A cycle is a microsecond."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reference_compiler.emulator.profile import labelled_passes
from reference_compiler.emulator.run import ProgramRun
from reference_compiler.emulator.state import Integers
from reference_compiler.machine.costs import on_compute_unit, on_dma_unit
from reference_compiler.machine.disassembly import MNEMONICS, describe
from reference_compiler.machine.encoding import decode
from reference_compiler.machine.isa import DIRECTION_MASK, Direction, Field, Opcode
from reference_compiler.machine.program import Program

Event = dict[str, Any]

_MOVES = {
    Direction.DRAM_TO_LOCAL: "Load",
    Direction.LOCAL_TO_DRAM: "Store",
    Direction.LOCAL_TO_ACCUMULATORS: "To accumulators",
    Direction.ACCUMULATORS_TO_LOCAL: "Output stage",
}


def trace_events(program: Program, execution: ProgramRun) -> dict[str, Any]:
    """Tracks for the cascades, each unit's passes and instructions, and each thread's stalls."""
    rows = decode(program.code)
    threads = program.architecture.number_of_threads
    rows[:, Field.THREAD] &= threads - 1
    labels, numbers = labelled_passes(program)
    names = [f"{number}: {' + '.join(label.operators) or 'program'}" for number, label in enumerate(labels)]
    stalls = (rows[:, Field.OPCODE] == Opcode.WAIT) & (execution.end - execution.start > 1)

    tracks = (
        {"Cascades": _cascades(program, execution, on_compute_unit(rows), numbers)}
        if program.cascades
        else {}
    )
    for unit, chosen in (("Compute", on_compute_unit(rows)), ("DMA", on_dma_unit(rows))):
        tracks[f"{unit} unit: passes"] = _passes(execution, _in_time_order(execution, chosen), numbers, names)
        tracks[f"{unit} unit"] = _instructions(execution, _in_time_order(execution, chosen), rows)
    for thread in range(threads):
        chosen = stalls & (rows[:, Field.THREAD] == thread)
        tracks[f"Thread {thread}: stalls"] = _instructions(execution, np.flatnonzero(chosen), rows)

    events = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": program.architecture.name}}]
    for number, (name, slices) in enumerate(tracks.items(), start=2):
        track = {"pid": 1, "tid": number}
        events.append({"ph": "M", **track, "name": "thread_name", "args": {"name": name}})
        events.append({"ph": "M", **track, "name": "thread_sort_index", "args": {"sort_index": number}})
        events.extend({"ph": "X", **track, **event} for event in slices)
    return {"traceEvents": events, "otherData": {"format": 1, "cycles": execution.cycles}}


def _in_time_order(execution: ProgramRun, chosen: NDArray[np.bool_]) -> Integers:
    indices = np.flatnonzero(chosen)
    return indices[np.argsort(execution.start[indices])]


def _instructions(execution: ProgramRun, indices: Integers, rows: Integers) -> Iterator[Event]:
    columns = (indices, rows[indices], execution.start[indices], execution.end[indices])
    for index, row, start, end in zip(*(column.tolist() for column in columns), strict=True):
        opcode = row[Field.OPCODE]
        name = _MOVES[row[Field.FLAGS] & DIRECTION_MASK] if opcode == Opcode.DATA_MOVE else MNEMONICS[opcode]
        details = {"instruction": index, "thread": row[Field.THREAD], "text": describe(row)}
        yield {"name": name, "ts": start, "dur": end - start, "args": details}


def _cascades(
    program: Program, execution: ProgramRun, computing: NDArray[np.bool_], numbers: Integers
) -> Iterator[Event]:
    """While the compute unit works for their passes. Two may share a pass, and slices may not overlap."""
    end = 0
    for number, cascade in enumerate(program.cascades):
        own = computing & (cascade.first_pass <= numbers) & (numbers <= cascade.last_pass)
        if own.any():
            start, end = max(int(execution.start[own].min()), end), max(int(execution.end[own].max()), end)
            yield {"name": f"cascade {number}: {cascade}", "ts": start, "dur": end - start}


def _passes(execution: ProgramRun, indices: Integers, numbers: Integers, names: list[str]) -> Iterator[Event]:
    """A slice for each stretch in which a unit works for one pass. Slices on a track may not overlap."""
    for stretch in np.split(indices, np.flatnonzero(np.diff(numbers[indices])) + 1):
        if len(stretch):
            start, end = int(execution.start[stretch[0]]), int(execution.end[stretch[-1]])
            yield {"name": names[numbers[stretch[0]]], "ts": start, "dur": end - start}
