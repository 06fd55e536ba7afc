"""Decodes one instruction from its two words, and steps its operands."""

from typing import NamedTuple

import numpy as np

from reference_compiler.emulator.core.jit import compiled
from reference_compiler.emulator.state import Integers
from reference_compiler.machine import isa
from reference_compiler.machine.isa import ELEMENT_BYTES, IMMEDIATE, Opcode, Register

# numba compiles plain integers much faster than enum members.
WAIT, MAT_MUL, DATA_MOVE, LOAD_WEIGHTS, SIMD, LOAD_STAGE, GATHER, CONFIGURE = map(int, Opcode)
DRAM_TO_LOCAL, LOCAL_TO_DRAM, LOCAL_TO_ACCUMULATORS, ACCUMULATORS_TO_LOCAL = map(int, isa.Direction)
INT8, UINT8, INT16, INT32, INT64 = map(int, isa.Element)
A_INNER, A_OUTER, B_INNER, B_OUTER, C_INNER, C_OUTER = map(int, list(Register)[:6])
INPUT_ZERO_POINT, WEIGHT_ZERO_POINT = int(Register.INPUT_ZERO_POINT), int(Register.WEIGHT_ZERO_POINT)
RESCALE, LOOKUP = int(Register.RESCALE), int(Register.LOOKUP)
INDEX_ADDRESS, INDEX_LIMIT = int(Register.INDEX_ADDRESS), int(Register.INDEX_LIMIT)


class Instruction(NamedTuple):
    thread: int
    opcode: int
    flags: int
    mode: int
    inner: int
    outer: int
    a: int
    b: int
    c: int


class DecodedOperand(NamedTuple):
    base: int
    inner_stride: int
    outer_stride: int


@compiled
def fetch(words: Integers, index: int, thread_mask: int) -> Instruction:
    """`thread_mask` is 0 on a machine with one thread, where the thread bit is padding."""
    low, high = words[index, 0], words[index, 1]
    opcode, flags = low >> 4 & 0x7, low & 0xF
    c = high >> 32
    if not (opcode == CONFIGURE or (opcode == SIMD and flags & IMMEDIATE)):
        c &= 0xFFFFFFFF
    return Instruction(
        thread=low >> 7 & thread_mask,
        opcode=opcode,
        flags=flags,
        mode=low >> 8 & 0xFF,
        inner=low >> 16 & 0xFFFF,
        outer=low >> 32 & 0xFFFF,
        a=(low >> 48 & 0xFFFF) | (high & 0xFF) << 16,
        b=high >> 8 & 0xFFFFFF,
        c=c,
    )


@compiled
def operands(
    instruction: Instruction, registers: Integers
) -> tuple[DecodedOperand, DecodedOperand, DecodedOperand]:
    return (
        DecodedOperand(instruction.a, registers[A_INNER], registers[A_OUTER]),
        DecodedOperand(instruction.b, registers[B_INNER], registers[B_OUTER]),
        DecodedOperand(instruction.c, registers[C_INNER], registers[C_OUTER]),
    )


@compiled
def address(operand: DecodedOperand, outer: int, inner: int) -> int:
    return operand.base + outer * operand.outer_stride + inner * operand.inner_stride


_BYTES_OF_MODE = np.array(ELEMENT_BYTES + (1,) * (256 - len(ELEMENT_BYTES)), np.int64)


@compiled
def element_bytes(mode: int) -> int:
    """1 for a mode that is no `Element`."""
    width: int = _BYTES_OF_MODE[mode]
    return width


@compiled
def uses_dma(instruction: Instruction) -> bool:
    moves_dram = instruction.flags & isa.DIRECTION_MASK <= LOCAL_TO_DRAM
    return instruction.opcode == GATHER or (instruction.opcode == DATA_MOVE and moves_dram)
