"""What the host and the core share: the machine's memories, and the faults that stop it."""

import ctypes
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reference_compiler.machine.isa import TABLE_ENTRIES, Register

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]
Stamps = NDArray[np.int32]

THREADS = 2
REGISTERS = len(Register)

MAX_POSITIONS = 2**24
"""Of one instruction."""
MAX_VECTOR_STEPS = 2**32
MAX_MACS = 2**40
MAX_SHARED_ADDRESSES = 2**27
"""The race check keeps 16 bytes for each address of a memory that the threads share."""


class Memory(IntEnum):
    DRAM0 = 0
    DRAM1 = 1
    LOCAL = 2
    ACCUMULATORS = 3
    WEIGHTS = 4
    RESCALE = 5
    TABLE = 6


class FaultCode(IntEnum):
    """The core returns a fault as one integer: from the top an address, a `Memory` and one of these."""

    NONE = 0
    INDEX = 1
    FLAGS = 2
    MODE = 3
    COUNT = 4
    LANES = 5
    VALUE = 6
    WORK = 7
    OUT_OF_BOUNDS = 8
    UNWRITTEN = 9
    READ_ONLY = 10
    RESCALES_EXTREMUM = 11


FAULT_FIELD_BITS = 4

# The state of a DRAM byte, of a vector, of a table entry, and of the weights and rescale parameters.
UNWRITTEN = 0
WRITTEN = 1
INPUT = 2
"""A DRAM byte that the host wrote."""
CONSTANT = 3
EXTREMUM = 4
"""An accumulator vector whose last operation was a min or max."""
NARROW = 5
"""Weights of at most 10 bits: 32 of their products with 16-bit inputs sum to less than 2**31."""


IDLE = -1
NEVER = 2**63 - 1


class Survey(NamedTuple):
    """What the check finds out about each `Memory`."""

    extents: Integers
    """How many addresses the program needs."""
    uses: Integers
    """A bit for each thread that touches it, and `USE_WRITES`."""
    registers: Integers


USE_WRITES = 1 << THREADS
USE_SHARED = USE_WRITES | 0b11
"""Only in such a memory is a race possible."""


def blank_survey() -> Survey:
    return Survey(np.zeros(len(Memory), np.int64), np.zeros(len(Memory), np.int64), _registers())


class Timeline(NamedTuple):
    """The sequencer's findings for each instruction, and then its state for each thread."""

    start: Integers
    end: Integers
    order: Integers
    """The instructions in the order in which they take effect."""
    current: Integers
    """The instruction that the thread is running or stalled on, or IDLE."""
    latest: Integers
    queued: Integers
    completed: Integers


_THREADS_AT_START = np.array([[value] * THREADS for value in (IDLE, IDLE, 0, 0)], np.int64)


def blank_timeline(instructions: int) -> Timeline:
    start, end, order = (np.empty(instructions, np.int64) for _ in range(3))
    threads = _THREADS_AT_START.copy()
    return Timeline(start, end, order, threads[0], threads[1], threads[2], threads[3])


class History(NamedTuple):
    """The race check's state. But for `offsets`, each part has a row for each thread."""

    offsets: Integers
    """Where the addresses of each `Memory` begin in a row of stamps."""
    last_write: Stamps
    last_access: Stamps
    registers: Integers
    known: Integers
    numbers: Integers


def blank_history(addresses: Integers) -> History:
    offsets = np.concatenate(([0], addresses.cumsum()))
    last_write, last_access = (np.zeros((THREADS, offsets[-1]), np.int32) for _ in range(2))
    known, numbers = (np.zeros(THREADS, np.int64) for _ in range(2))
    return History(offsets, last_write, last_access, _registers(), known, numbers)


class Machine(NamedTuple):
    """The memories. Each `_state` says what wrote each address, and data is read only after it."""

    array_size: int
    registers: Integers
    dram: tuple[Bytes, Bytes]
    dram_state: tuple[Bytes, Bytes]
    local: Bytes
    local_state: Bytes
    accumulators: Integers
    accumulator_state: Bytes
    weights: Integers
    weight_pairs: NDArray[np.int16]
    """Narrow weights again, with each two rows interleaved."""
    weight_state: Bytes
    multipliers: Integers
    shifts: Integers
    rescale_state: Bytes
    table: Integers
    table_state: Bytes
    lanes: Integers
    """One vector on its way between two memories."""


def power_on(
    array_size: int, dram_bytes: tuple[int, int], local_depth: int, accumulator_depth: int
) -> Machine:
    """A machine in which nothing is written. Only the states are cleared."""
    accumulators, weight_pairs = _operands_of_the_array(array_size, accumulator_depth)
    return Machine(
        array_size=array_size,
        registers=_registers(),
        dram=(np.empty(dram_bytes[0], np.uint8), np.empty(dram_bytes[1], np.uint8)),
        dram_state=(np.zeros(dram_bytes[0], np.uint8), np.zeros(dram_bytes[1], np.uint8)),
        local=np.empty(local_depth * array_size, np.uint8),
        local_state=np.zeros(local_depth, np.uint8),
        accumulators=accumulators,
        accumulator_state=np.zeros(accumulator_depth, np.uint8),
        weights=np.empty(array_size * array_size, np.int64),
        weight_pairs=weight_pairs,
        weight_state=np.zeros(1, np.uint8),
        multipliers=np.empty(array_size, np.int64),
        shifts=np.empty(array_size, np.int64),
        rescale_state=np.zeros(1, np.uint8),
        table=np.empty(TABLE_ENTRIES, np.int64),
        table_state=np.zeros(TABLE_ENTRIES, np.uint8),
        lanes=np.empty(array_size, np.int64),
    )


def _registers() -> Integers:
    return np.zeros((THREADS, REGISTERS), np.int64)


def _operands_of_the_array(size: int, depth: int, line: int = 64) -> tuple[Integers, NDArray[np.int16]]:
    """Each starts a cache line, since a vector that straddles two is slower to load."""
    sums, weights = depth * size * 8, size * (size + 1) * 2
    block = np.empty(sums + weights + 2 * line, np.uint8)
    first = -ctypes.addressof(ctypes.c_char.from_buffer(block.data)) % line
    second = first + sums + -sums % line
    return np.ndarray((depth, size), np.int64, block, first), np.ndarray(
        weights // 2, np.int16, block, second
    )
