"""Moves between DRAM and local memory."""

import numpy as np

from reference_compiler.emulator.core.decoder import (
    GATHER,
    INDEX_ADDRESS,
    INDEX_LIMIT,
    Instruction,
    address,
    element_bytes,
    operands,
)
from reference_compiler.emulator.core.faults import (
    fault_at,
    unwritten,
)
from reference_compiler.emulator.core.jit import compiled
from reference_compiler.emulator.core.local import check_written
from reference_compiler.emulator.core.spans import copy, fill, find
from reference_compiler.emulator.state import CONSTANT, UNWRITTEN, WRITTEN, FaultCode, Integers, Machine
from reference_compiler.machine.isa import INDEX_BYTES, INDICES_IN_SECOND_BANK, SECOND_BANK


@compiled
def load(instruction: Instruction, registers: Integers, machine: Machine) -> int:
    """A DataMove from DRAM, or a Gather."""
    a, _, c = operands(instruction, registers)
    size, width = machine.array_size, element_bytes(instruction.mode)
    bank = 1 if instruction.flags & SECOND_BANK else 0
    dram, dram_state = machine.dram[bank], machine.dram_state[bank]
    length = instruction.b * width
    for outer in range(instruction.outer):
        row = outer
        if instruction.opcode == GATHER:
            row, fault = _index(instruction, registers, machine, outer)
            if fault:
                return fault
        for inner in range(instruction.inner):
            vector, first = address(a, outer, inner), address(c, row, inner)
            missing = find(dram_state, first, length, UNWRITTEN)
            if missing >= 0:
                return unwritten(bank, missing)
            copy(machine.local, vector * size, dram, first, length)
            fill(machine.local, vector * size + length, size * width - length, 0)
            for part in range(width):
                machine.local_state[vector + part] = WRITTEN
    return 0


@compiled
def _index(instruction: Instruction, registers: Integers, machine: Machine, number: int) -> tuple[int, int]:
    """And a fault, or 0. Read as unsigned, a negative index is above every limit."""
    bank = 1 if instruction.flags & INDICES_IN_SECOND_BANK else 0
    first, index = registers[INDEX_ADDRESS] + number * INDEX_BYTES, 0
    for byte in range(INDEX_BYTES):
        if machine.dram_state[bank][first + byte] == UNWRITTEN:
            return 0, unwritten(bank, first + byte)
        index |= int(np.int64(machine.dram[bank][first + byte])) << 8 * byte
    return index, 0 if index < registers[INDEX_LIMIT] else FaultCode.INDEX.value


@compiled
def store(instruction: Instruction, registers: Integers, machine: Machine) -> int:
    a, _, c = operands(instruction, registers)
    size, width = machine.array_size, element_bytes(instruction.mode)
    bank = 1 if instruction.flags & SECOND_BANK else 0
    dram, dram_state = machine.dram[bank], machine.dram_state[bank]
    length = instruction.b * width
    for outer in range(instruction.outer):
        for inner in range(instruction.inner):
            vector, first = address(a, outer, inner), address(c, outer, inner)
            fault = check_written(machine.local_state, vector, width)
            if fault:
                return fault
            constant = find(dram_state, first, length, CONSTANT)
            if constant >= 0:
                return fault_at(FaultCode.READ_ONLY.value, bank, constant)
            copy(dram, first, machine.local, vector * size, length)
            fill(dram_state, first, length, WRITTEN)
    return 0
