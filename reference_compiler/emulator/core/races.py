"""Proves from the Waits alone that the threads do not race, so that a program is right at every latency.

An instruction is ordered after the first `known` instructions of the other thread, where `known` is the
largest count that its own thread has waited for. Each address keeps, for each thread, the number of the last
instruction that wrote it and of the last that touched it. The walk may follow any order that the Waits allow:
whichever of two unordered instructions comes second finds a number above `known`.
"""

from reference_compiler.emulator.core.accesses import Access, accesses
from reference_compiler.emulator.core.decoder import CONFIGURE, WAIT, fetch
from reference_compiler.emulator.core.jit import compiled
from reference_compiler.emulator.state import History, Integers, Stamps

_TWO_THREADS = 1


def find_race(words: Integers, size: int, order: Integers, history: History) -> tuple[int, int, int, int]:
    """Return the first instruction that races, the memory, the address, and the other's number in its thread.

    Instructions of a thread are numbered from 1, and the number is 0 if there is no race.
    """
    offsets, last_write, last_access, registers, known, numbers = history
    for index in order:
        instruction = fetch(words, index, _TWO_THREADS)
        thread, other = instruction.thread, 1 - instruction.thread
        numbers[thread] += 1
        if instruction.opcode == WAIT:
            known[thread] = max(known[thread], instruction.c)
            continue
        if instruction.opcode == CONFIGURE:
            registers[thread, instruction.mode] = instruction.c
            continue
        touched = accesses(instruction, registers[thread], size)
        for slot in range(len(touched)):
            access = touched[slot]
            first, last = offsets[access.memory], offsets[access.memory + 1]
            if access.length == 0 or first == last:
                continue
            writes = slot == 0
            theirs = (last_access if writes else last_write)[other, first:last]
            address = _visit(access, theirs, known[thread], last_access[thread, first:last], numbers[thread])
            if address >= 0:
                return index, access.memory, address, theirs[address]
            if writes:
                _visit(access, theirs, known[thread], last_write[thread, first:last], numbers[thread])
    return 0, 0, 0, 0


@compiled
def _visit(access: Access, theirs: Stamps, known: int, ours: Stamps, number: int) -> int:
    """Stamp the addresses of `access`. Return the first that the other thread may not be done with, or -1."""
    for outer in range(access.outer):
        for inner in range(access.inner):
            first = access.base + outer * access.outer_stride + inner * access.inner_stride
            run, stamps, latest = theirs[first:], ours[first:], 0
            # Without an exit, this loop is vectorised.
            for offset in range(access.length):
                latest, stamps[offset] = max(latest, run[offset]), number
            if latest > known:
                for offset in range(access.length):
                    if run[offset] > known:
                        return first + offset
    return -1
