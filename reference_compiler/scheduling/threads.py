"""Puts compute on thread 0 and DMA on thread 1, with the Waits that order them, and merges the two."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reference_compiler.ir import instructions
from reference_compiler.ir.task import Kind, Task
from reference_compiler.ir.unit import Options
from reference_compiler.machine.costs import instruction_cycles
from reference_compiler.machine.encoding import Rows
from reference_compiler.machine.isa import Field
from reference_compiler.numerics.fixed_point import Integers
from reference_compiler.scheduling.configuration import configure

_WAIT = instructions.wait(0)


class InstructionStream(NamedTuple):
    """Instructions in order of dispatch, each with its task's index and its estimated start and end."""

    rows: Rows
    tasks: Integers
    start: Integers
    end: Integers


class _Thread(NamedTuple):
    rows: Rows
    bounds: list[int]
    """Where each of its tasks starts, and then the end."""
    elapsed: Integers
    """Cycles before each instruction, and then in all, without stalls."""


def interleave(tasks: Sequence[Task], options: Options) -> InstructionStream:
    """In order of estimated start, so that at the hinted latency a full queue never holds a thread up.

    A Wait comes after what it waits for, so no latency can deadlock it.
    """
    if not tasks:
        nothing = np.zeros(0, np.int64)
        return InstructionStream(nothing.reshape(0, len(Field)), nothing, nothing, nothing)
    threads = [int(task.kind is not Kind.COMPUTE) for task in tasks] if options.overlaps else [0] * len(tasks)
    members = [[i for i, thread in enumerate(threads) if thread == number] for number in (0, 1)]
    awaited = _dependencies(tasks, threads, members, options.max_copy_movements) if options.overlaps else {}
    built = {
        number: _build(tasks, indices, awaited, options) for number, indices in enumerate(members) if indices
    }

    durations = {number: _steps(elapsed[bounds]).tolist() for number, (_, bounds, elapsed) in built.items()}
    starts: list[list[int]] = [[] for _ in members]
    ends = [0] * len(tasks)
    counts = [0] * len(tasks)
    clocks = [0] * len(members)
    for index, number in enumerate(threads):
        (rows, bounds, _), position = built[number], len(starts[number])
        start = clocks[number]
        if index in awaited:
            rows[bounds[position], Field.C] = counts[awaited[index]]
            start = max(start, ends[awaited[index]])
        starts[number].append(start)
        clocks[number] = ends[index] = start + durations[number][position]
        counts[index] = bounds[position + 1]

    streams = []
    for number, (rows, bounds, elapsed) in built.items():
        rows[:, Field.THREAD] = number
        lengths = _steps(np.array(bounds))
        stalls = np.repeat(np.array(starts[number]) - elapsed[bounds[:-1]], lengths)
        streams.append(
            InstructionStream(
                rows, np.repeat(members[number], lengths), elapsed[:-1] + stalls, elapsed[1:] + stalls
            )
        )
    if len(streams) == 1:
        return streams[0]
    return _merged(*streams)


def _steps(values: Integers) -> Integers:
    return values[1:] - values[:-1]


def _merged(first: InstructionStream, second: InstructionStream) -> InstructionStream:
    """Each is in order of start, and the first wins a tie."""
    early = np.arange(len(first.start)) + second.start.searchsorted(first.start, "left")
    late = np.arange(len(second.start)) + first.start.searchsorted(second.start, "right")
    merged = [np.empty((len(early) + len(late), *column.shape[1:]), np.int64) for column in first]
    for column, ours, theirs in zip(merged, first, second, strict=True):
        column[early], column[late] = ours, theirs
    return InstructionStream(*merged)


def _dependencies(
    tasks: Sequence[Task], threads: list[int], members: list[list[int]], movements: int
) -> dict[int, int]:
    """For each task that has to wait, the last task on the other thread that it conflicts with.

    Within a cascade no save holds the DMA thread back, so copies that may not move wait for the pass before.
    """
    awaited = {}
    issued = [0, 0]
    known = [0, 0]
    for index, (task, thread) in enumerate(zip(tasks, threads, strict=True)):
        others = members[1 - thread]
        for position in reversed(range(known[thread], issued[1 - thread])):
            other = tasks[others[position]]
            if task.conflicts(other) or (not movements and thread and other.npu_pass != task.npu_pass):
                awaited[index], known[thread] = others[position], position + 1
                break
        issued[thread] += 1
    return awaited


def _build(tasks: Sequence[Task], indices: list[int], awaited: dict[int, int], options: Options) -> _Thread:
    blocks, bounds = [], [0]
    for index in indices:
        blocks += [_WAIT] * (index in awaited) + [tasks[index].rows]
        bounds.append(bounds[-1] + (index in awaited) + tasks[index].instruction_count)
    rows, moved = configure(instructions.as_matrix(b"".join(blocks)))
    cycles = instruction_cycles(rows, options.architecture.array_size, options.dram_latency)
    return _Thread(rows, moved[bounds].tolist(), np.concatenate(([0], np.cumsum(cycles))))
