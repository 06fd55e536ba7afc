"""Where the cycles and the DRAM traffic of a run went, by pass."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reference_compiler.emulator.run import ProgramRun
from reference_compiler.emulator.state import Integers
from reference_compiler.machine.costs import element_bytes, on_compute_unit, on_dma_unit
from reference_compiler.machine.encoding import decode
from reference_compiler.machine.isa import DIRECTION_MASK, Direction, Field, Opcode
from reference_compiler.machine.program import PassLabel, Program


@dataclass(frozen=True)
class PassProfile:
    operators: tuple[str, ...]
    cycles: int
    """Passes overlap, but each cycle counts for only one, so that these sum to the run's cycles."""
    macs: int
    utilisation: float
    """The share of the array's MACs in those cycles that the model needed, from 0 to 1."""
    dram_read: int
    dram_written: int
    dma_cycles: int
    compute_cycles: int


def labelled_passes(program: Program) -> tuple[tuple[PassLabel, ...], Integers]:
    """The labels, and each instruction's index into them. A program without them is one unnamed pass."""
    numbers = program.pass_numbers()
    if numbers is None:
        return (PassLabel((), 0),), np.zeros(program.instruction_count, np.int64)
    return program.labels, numbers


def profile(program: Program, execution: ProgramRun) -> list[PassProfile]:
    labels, numbers = labelled_passes(program)
    rows = decode(program.code)
    dma, compute = on_dma_unit(rows), on_compute_unit(rows)
    loads = rows[:, Field.FLAGS] & DIRECTION_MASK == Direction.DRAM_TO_LOCAL
    loads |= rows[:, Field.OPCODE] == Opcode.GATHER
    moved = rows[:, Field.INNER] * rows[:, Field.OUTER] * rows[:, Field.B] * element_bytes(rows)
    busy = execution.end - execution.start

    def by_pass(instructions: Integers | NDArray[np.bool_], amounts: Integers) -> list[int]:
        totals = np.zeros(len(labels), np.int64)
        np.add.at(totals, numbers[instructions], amounts)
        return [int(total) for total in totals]

    cycles = by_pass(*_share_out_cycles(execution, dma, compute))
    read, written = (by_pass(chosen, moved[chosen]) for chosen in (dma & loads, dma & ~loads))
    dma_cycles, compute_cycles = (by_pass(unit, busy[unit]) for unit in (dma, compute))
    peak = program.architecture.array_size**2
    return [
        PassProfile(
            operators=label.operators,
            cycles=cycles[number],
            macs=label.macs,
            utilisation=label.macs / (peak * cycles[number]) if cycles[number] else 0.0,
            dram_read=read[number],
            dram_written=written[number],
            dma_cycles=dma_cycles[number],
            compute_cycles=compute_cycles[number],
        )
        for number, label in enumerate(labels)
    ]


def _share_out_cycles(
    execution: ProgramRun, dma: NDArray[np.bool_], compute: NDArray[np.bool_]
) -> tuple[Integers, Integers]:
    """Cut the run into stretches, and return the instruction that each counts for, and its length.

    That is the one on the compute unit, else the one on the DMA unit, else the next to be issued.
    """
    start, end = execution.start, execution.end
    working = np.flatnonzero(dma | compute)
    working = working[np.argsort(start[working], kind="stable")]
    edges = np.unique(np.concatenate(([0], start[working], end[working])))
    begins = edges[:-1]
    owners = working[np.minimum(np.searchsorted(start[working], begins), len(working) - 1)]
    for unit in (dma, compute):
        if len(held := working[unit[working]]):
            latest = held[np.maximum(np.searchsorted(start[held], begins, side="right") - 1, 0)]
            owners = np.where((start[latest] <= begins) & (begins < end[latest]), latest, owners)
    return owners, np.diff(edges)
