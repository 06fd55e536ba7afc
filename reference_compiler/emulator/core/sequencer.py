"""Dispatches the stream to the threads and the units, and counts the cycles.

An instruction reads when it is issued and writes when it completes. Only local memory is within reach of
both units, and no instruction both reads and writes it. So one of the two events is enough: an instruction
that writes local memory takes effect at completion, since nothing can change its source while it holds its
unit, and any other at issue, since nothing can see its result sooner.
"""

from reference_compiler.emulator.core.decoder import (
    ACCUMULATORS_TO_LOCAL,
    CONFIGURE,
    DATA_MOVE,
    DRAM_TO_LOCAL,
    GATHER,
    LOAD_WEIGHTS,
    WAIT,
    Instruction,
    element_bytes,
    fetch,
    uses_dma,
)
from reference_compiler.emulator.core.jit import compiled
from reference_compiler.emulator.state import IDLE, NEVER, THREADS, Integers, Timeline
from reference_compiler.machine import costs
from reference_compiler.machine.isa import DIRECTION_MASK

_cost = compiled(costs.cost)


def sequence(
    words: Integers, thread_mask: int, size: int, queue_depth: int, latency: int, timeline: Timeline
) -> int:
    """Fill in `timeline` as far as the program gets, and return the cycle of the last write."""
    start, end, order, current, _, _, completed = timeline
    now = cycles = dispatched = effects = dma_free = compute_free = 0
    previous_opcode, weight_bytes = WAIT, 1
    while now != NEVER:
        dispatched = _dispatch(words, thread_mask, queue_depth, dispatched, now, timeline)

        # A unit that both threads want goes to the one that has waited longer, and then to the earlier.
        first = 0
        if current[0] != IDLE and current[1] != IDLE:
            lead = start[current[0]] - start[current[1]]
            first = 1 if lead > 0 or (lead == 0 and current[0] > current[1]) else 0
        for turn in range(THREADS):
            index = current[turn ^ first]
            if index == IDLE or end[index] != NEVER:
                continue
            instruction = fetch(words, index, thread_mask)
            _, opcode, flags, mode, inner, outer, _, _, c = instruction
            width = element_bytes(mode)
            done = now + _cost(
                opcode, flags, inner, outer, width, previous_opcode, weight_bytes, size, latency
            )
            if opcode == WAIT:
                if completed[1 - instruction.thread] < c:
                    continue
            elif opcode != CONFIGURE:
                on_dma = uses_dma(instruction)
                if (dma_free if on_dma else compute_free) > now:
                    continue
                if on_dma:
                    dma_free = done
                else:
                    compute_free, previous_opcode = done, opcode
                if opcode == LOAD_WEIGHTS:
                    weight_bytes = width
                start[index], cycles = now, max(cycles, done)
            end[index] = done
            if not _writes_local(instruction):
                order[effects] = index
                effects += 1

        now = NEVER
        for thread in range(THREADS):
            if current[thread] != IDLE:
                now = min(now, end[current[thread]])
        for thread in range(THREADS):
            index = current[thread]
            if index != IDLE and end[index] == now != NEVER:
                if _writes_local(fetch(words, index, thread_mask)):
                    order[effects] = index
                    effects += 1
                current[thread] = IDLE
                completed[thread] += 1
    return cycles


@compiled
def _dispatch(
    words: Integers, thread_mask: int, queue_depth: int, dispatched: int, now: int, timeline: Timeline
) -> int:
    """Fill the queues in stream order, while idle threads take from them. Return the new `dispatched`."""
    start, end, _, current, latest, queued, _ = timeline
    while True:
        for thread in range(THREADS):
            if current[thread] == IDLE and queued[thread]:
                index = latest[thread] + 1
                while fetch(words, index, thread_mask).thread != thread:
                    index += 1
                current[thread] = latest[thread] = index
                queued[thread] -= 1
                start[index], end[index] = now, NEVER
        if dispatched == len(words):
            return dispatched
        thread = fetch(words, dispatched, thread_mask).thread
        if queued[thread] == queue_depth:
            return dispatched
        queued[thread] += 1
        dispatched += 1


@compiled
def _writes_local(instruction: Instruction) -> bool:
    direction = instruction.flags & DIRECTION_MASK
    moves_there = instruction.opcode == DATA_MOVE and direction in (DRAM_TO_LOCAL, ACCUMULATORS_TO_LOCAL)
    return moves_there or instruction.opcode == GATHER
