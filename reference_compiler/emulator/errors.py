"""Turns what stopped the core into an error that names the instruction and the address."""

import numpy as np

from reference_compiler.emulator.state import (
    FAULT_FIELD_BITS,
    IDLE,
    MAX_MACS,
    MAX_POSITIONS,
    MAX_VECTOR_STEPS,
    FaultCode,
    Memory,
    Timeline,
)
from reference_compiler.machine.disassembly import describe
from reference_compiler.machine.encoding import decode
from reference_compiler.machine.isa import INSTRUCTION_BYTES, TABLE_ENTRIES, Field
from reference_compiler.machine.program import Program


class MachineError(RuntimeError):
    """A program broke a rule of the machine: it read unwritten memory, say, or its threads raced.

    The message names the instruction and the address.
    """


class RaceError(MachineError):
    """No Wait orders two instructions that touch the same memory, and one of them writes."""


_PLACES = {
    Memory.DRAM0: "dram0[{}]",
    Memory.DRAM1: "dram1[{}]",
    Memory.LOCAL: "local[{}]",
    Memory.ACCUMULATORS: "acc[{}]",
    Memory.WEIGHTS: "the weight array",
    Memory.RESCALE: "the rescale parameters",
    Memory.TABLE: "table[{}]",
}
_CAUSES = {
    FaultCode.INDEX: "has an index that is negative, or not below `index_limit`",
    FaultCode.FLAGS: "has a flag that its opcode does not have",
    FaultCode.MODE: "has a mode that its opcode does not have",
    FaultCode.COUNT: f"has counts that its opcode does not allow, or more than {MAX_POSITIONS:,} positions",
    FaultCode.LANES: "must work on 1 to {array_size} lanes, given in the instruction itself",
    FaultCode.VALUE: "gives the register a value that names no mode",
    FaultCode.WORK: f"passes the limit of {MAX_VECTOR_STEPS:,} vectors moved or {MAX_MACS:,} MACs",
    FaultCode.OUT_OF_BOUNDS: "addresses {place}, outside the {capacity:,} addresses "
    "that the program has there",
    FaultCode.UNWRITTEN: "reads {place}, which nothing has written",
    FaultCode.READ_ONLY: "writes {place}, which holds a constant",
    FaultCode.RESCALES_EXTREMUM: "rescales {place}, whose last operation was a min or max",
}


def capacities(program: Program) -> tuple[int, ...]:
    """The number of addresses in each `Memory`."""
    machine = program.architecture
    return (*program.dram_used, machine.local_depth, machine.accumulator_depth, 1, 1, TABLE_ENTRIES)


def fault_error(program: Program, index: int, fault: int) -> MachineError:
    location, kind = divmod(fault, 2**FAULT_FIELD_BITS)
    address, memory = divmod(location, 2**FAULT_FIELD_BITS)
    cause = _CAUSES[FaultCode(kind)].format(
        place=place(memory, address),
        capacity=capacities(program)[memory],
        array_size=program.architecture.array_size,
    )
    return MachineError(f"{_instruction(program, index)} {cause}")


def race_error(program: Program, index: int, other_number: int, memory: int, address: int) -> RaceError:
    """`other_number` counts the instructions of the other thread from 1."""
    threads = decode(program.code)[:, Field.THREAD]
    first, second = sorted((index, int(np.flatnonzero(threads != threads[index])[other_number - 1])))
    return RaceError(
        f"race on {place(memory, address)}: no Wait orders {_instruction(program, first)} "
        f"and {_instruction(program, second)}, and one of them writes"
    )


def deadlock_error(program: Program, timeline: Timeline) -> MachineError:
    completed = timeline.completed
    stuck = " and ".join(_instruction(program, index) for index in sorted(timeline.current) if index != IDLE)
    if program.architecture.number_of_threads == 1:
        return MachineError(f"deadlock: {stuck} can never complete, because the machine has one thread")
    return MachineError(
        f"deadlock: {stuck} can never complete. Thread 0 has completed {completed[0]} instructions "
        f"and thread 1 {completed[1]}, and a queue holds {program.architecture.thread_queue_depth}"
    )


def place(memory: int, address: int) -> str:
    return _PLACES[Memory(memory)].format(address)


def _instruction(program: Program, index: int) -> str:
    (row,) = decode(program.code[index * INSTRUCTION_BYTES : (index + 1) * INSTRUCTION_BYTES])
    thread = f" on thread {row[Field.THREAD]}" if program.architecture.number_of_threads > 1 else ""
    return f"instruction {index}{thread} `{describe(row)}`"
