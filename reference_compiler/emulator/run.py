"""Takes a program through the stages of the core: check, sequence, look for races, execute."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reference_compiler.emulator import errors, host
from reference_compiler.emulator.loading import warm_up
from reference_compiler.emulator.state import (
    MAX_SHARED_ADDRESSES,
    USE_SHARED,
    Integers,
    Memory,
    Survey,
    blank_history,
    blank_survey,
    blank_timeline,
    power_on,
)
from reference_compiler.machine.costs import MAX_DRAM_LATENCY
from reference_compiler.machine.program import Program

# Between slices Python reports progress and sees an interrupt.
_SLICE = 2**14


@dataclass(frozen=True, eq=False)
class ProgramRun:
    """What `run_program` returns.

    Attributes:
        outputs: A numpy array for each of the model's outputs, in order.
        cycles: The cycles from the start to the last write.
        state: What the model's variables now hold, for the next run. It is empty if there are none.
    """

    outputs: list[NDArray[Any]]
    cycles: int
    start: Integers
    """The cycle at which each instruction was issued. A Wait starts when it begins to stall."""
    end: Integers
    state: bytes = b""


def run_program(
    program: Program,
    inputs: Sequence[ArrayLike],
    *,
    state: bytes | None = None,
    dram_latency: int | None = None,
    check_races: bool = True,
    progress: Callable[[int, int], None] | None = None,
) -> ProgramRun:
    """Runs one inference on the emulator, and counts its cycles.

    Args:
        program: What `compile_model` or `Program.from_bytes` returned.
        inputs: An array for each of the model's inputs, in order and with its shape and type.
        state: The `state` of the run before. By default the variables start as TFLite starts them.
        dram_latency: The cycles that one vector takes to or from DRAM. By default it is the program's own.
        check_races: False lets a program whose threads race run, and read stale data as hardware would.
        progress: Called now and then with the number of instructions executed, and their total.

    Returns:
        A `ProgramRun`, with the outputs and the cycles.

    Raises:
        ValueError: The inputs or the state do not fit the model, or the latency is out of range.
        MachineError: The program breaks a rule of the machine.
    """
    latency = _checked_latency(program.dram_latency if dram_latency is None else dram_latency)
    arrays = host.checked_inputs(program, inputs)
    state = host.checked_state(program, state)
    warm_up()
    from reference_compiler.emulator.core import stages

    architecture = program.architecture
    size, count = architecture.array_size, program.instruction_count
    words = np.frombuffer(program.code, "<i8").reshape(-1, 2)
    thread_mask = architecture.number_of_threads - 1

    survey = blank_survey()
    index, fault = stages.check(words, thread_mask, size, np.array(errors.capacities(program)), survey)
    if fault:
        raise errors.fault_error(program, index, fault)

    timeline = blank_timeline(count)
    cycles = stages.sequence(words, thread_mask, size, architecture.thread_queue_depth, latency, timeline)
    order = timeline.order[: sum(timeline.completed.tolist())]
    # A missing Wait can cause both a race and a deadlock, and the race says more.
    if check_races and thread_mask:
        _check_races(program, words, order, survey)
    if len(order) < count:
        raise errors.deadlock_error(program, timeline)

    extents = survey.extents.tolist()
    machine = power_on(size, program.dram_used, extents[Memory.LOCAL], extents[Memory.ACCUMULATORS])
    host.load(machine, program, arrays, state)
    for first in range(0, count, _SLICE):
        index, fault = stages.execute(words, thread_mask, order[first : first + _SLICE], machine)
        if fault:
            raise errors.fault_error(program, index, fault)
        if progress:
            progress(min(first + _SLICE, count), count)
    outputs = host.read_outputs(machine, program)
    return ProgramRun(outputs, cycles, timeline.start, timeline.end, host.read_state(machine, program))


def _check_races(program: Program, words: Integers, order: Integers, survey: Survey) -> None:
    from reference_compiler.emulator.core import stages

    watched = survey.extents * (survey.uses == USE_SHARED)
    total = sum(watched.tolist())
    if total > MAX_SHARED_ADDRESSES:
        raise errors.MachineError(
            f"the threads share {total:,} addresses, and the race check's limit is {MAX_SHARED_ADDRESSES:,}"
        )
    if total:
        size, history = program.architecture.array_size, blank_history(watched)
        index, memory, address, other_number = stages.find_race(words, size, order, history)
        if other_number:
            raise errors.race_error(program, index, other_number, memory, address)


def _checked_latency(latency: object) -> int:
    if (
        isinstance(latency, int | np.integer)
        and not isinstance(latency, bool)
        and 0 < latency <= MAX_DRAM_LATENCY
    ):
        return int(latency)
    raise ValueError(f"dram_latency must be a whole number from 1 to {MAX_DRAM_LATENCY:,}, not {latency!r}")
