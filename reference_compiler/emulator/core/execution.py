"""Gives instructions their effect on the memories, in the order that the sequencer found."""

from reference_compiler.emulator.core import array, dma, output_stage, simd
from reference_compiler.emulator.core.decoder import (
    CONFIGURE,
    DATA_MOVE,
    DRAM_TO_LOCAL,
    GATHER,
    LOAD_STAGE,
    LOAD_WEIGHTS,
    LOCAL_TO_ACCUMULATORS,
    LOCAL_TO_DRAM,
    MAT_MUL,
    SIMD,
    fetch,
)
from reference_compiler.emulator.state import Integers, Machine
from reference_compiler.machine.isa import DIRECTION_MASK


def execute(words: Integers, thread_mask: int, order: Integers, machine: Machine) -> tuple[int, int]:
    """Return the first faulty instruction and its fault, or a fault of 0. Only for a checked stream."""
    for index in order:
        instruction = fetch(words, index, thread_mask)
        opcode, direction = instruction.opcode, instruction.flags & DIRECTION_MASK
        registers = machine.registers[instruction.thread]
        fault = 0
        if opcode == CONFIGURE:
            registers[instruction.mode] = instruction.c
        elif opcode == MAT_MUL:
            fault = array.multiply(instruction, registers, machine)
        elif opcode == LOAD_WEIGHTS:
            fault = array.load_weights(instruction, registers, machine)
        elif opcode == SIMD:
            fault = simd.operate(instruction, registers, machine)
        elif opcode == LOAD_STAGE:
            fault = output_stage.load(instruction, machine)
        elif opcode == GATHER:
            fault = dma.load(instruction, registers, machine)
        elif opcode == DATA_MOVE:
            if direction == DRAM_TO_LOCAL:
                fault = dma.load(instruction, registers, machine)
            elif direction == LOCAL_TO_DRAM:
                fault = dma.store(instruction, registers, machine)
            elif direction == LOCAL_TO_ACCUMULATORS:
                fault = array.accumulate(instruction, registers, machine)
            else:
                fault = output_stage.drain(instruction, registers, machine)
        if fault:
            return index, fault
    return 0, 0
