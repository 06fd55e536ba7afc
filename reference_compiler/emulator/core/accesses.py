"""The addresses that an instruction reads and writes. The bounds check and the race check share this."""

from typing import NamedTuple

from reference_compiler.emulator.core.decoder import (
    DATA_MOVE,
    DRAM_TO_LOCAL,
    GATHER,
    INDEX_ADDRESS,
    INDEX_LIMIT,
    LOAD_STAGE,
    LOAD_WEIGHTS,
    LOCAL_TO_ACCUMULATORS,
    LOCAL_TO_DRAM,
    LOOKUP,
    MAT_MUL,
    RESCALE,
    SIMD,
    DecodedOperand,
    Instruction,
    element_bytes,
    operands,
)
from reference_compiler.emulator.core.faults import (
    ACCUMULATORS,
    DRAM0,
    DRAM1,
    LOCAL,
    LOOKUP_TABLE,
    RESCALE_PARAMETERS,
    WEIGHTS,
)
from reference_compiler.emulator.core.jit import compiled
from reference_compiler.emulator.state import Integers
from reference_compiler.machine.isa import (
    DIRECTION_MASK,
    IMMEDIATE,
    INDEX_BYTES,
    INDICES_IN_SECOND_BANK,
    SECOND_BANK,
    TABLE,
    TABLE_ENTRIES,
    Simd,
)


class Access(NamedTuple):
    """`outer` × `inner` runs of `length` addresses. There is none if `length` is 0."""

    memory: int
    length: int
    base: int
    inner: int
    inner_stride: int
    outer: int
    outer_stride: int


@compiled
def accesses(
    instruction: Instruction, registers: Integers, size: int
) -> tuple[Access, Access, Access, Access]:
    """What a valid instruction writes, and then up to three things that it reads."""
    opcode, flags, width = instruction.opcode, instruction.flags, element_bytes(instruction.mode)
    a, b, c = operands(instruction, registers)
    written = first = second = third = _run(LOCAL, 0, 0)
    local = _strided(LOCAL, width, a, instruction)
    accumulators = _strided(ACCUMULATORS, 1, c, instruction)
    if opcode == MAT_MUL:
        written, first, second = accumulators, local, _run(WEIGHTS, 1, 0)
    elif opcode == LOAD_WEIGHTS:
        written, first = _run(WEIGHTS, 1, 0), _run(LOCAL, instruction.inner * width, a.base)
    elif opcode == LOAD_STAGE and flags & TABLE:
        written = _run(LOOKUP_TABLE, instruction.inner, b.base)
        first = _run(LOCAL, (instruction.inner * width + size - 1) // size, a.base)
    elif opcode == LOAD_STAGE:
        written, first = _run(RESCALE_PARAMETERS, 1, 0), _run(LOCAL, width + 1, a.base)
    elif opcode == SIMD:
        written = _strided(ACCUMULATORS, 1, a, instruction)
        if instruction.mode != Simd.MOVE.value:
            first = _strided(ACCUMULATORS, 1, b, instruction)
        if not flags & IMMEDIATE:
            second = accumulators
    elif opcode == GATHER:
        # It counts as reading all that its indices could name.
        bank, length = DRAM1 if flags & SECOND_BANK else DRAM0, instruction.b * width
        written, first = local, _joined(bank, length, c, instruction.inner, registers[INDEX_LIMIT])
        bank = DRAM1 if flags & INDICES_IN_SECOND_BANK else DRAM0
        second = _run(bank, instruction.outer * INDEX_BYTES, registers[INDEX_ADDRESS])
    elif opcode == DATA_MOVE:
        direction = flags & DIRECTION_MASK
        dram = _strided(DRAM1 if flags & SECOND_BANK else DRAM0, instruction.b * width, c, instruction)
        if direction == DRAM_TO_LOCAL:
            written, first = local, dram
        elif direction == LOCAL_TO_DRAM:
            written, first = dram, local
        elif direction == LOCAL_TO_ACCUMULATORS:
            written, first = accumulators, local
        else:
            written, first = local, accumulators
            second = _run(RESCALE_PARAMETERS, 1 if registers[RESCALE] else 0, 0)
            third = _run(LOOKUP_TABLE, TABLE_ENTRIES if registers[LOOKUP] else 0, 0)
    return written, first, second, third


@compiled
def _run(memory: int, length: int, base: int) -> Access:
    return Access(memory, length, base, 1, 0, 1, 0)


@compiled
def _strided(memory: int, length: int, operand: DecodedOperand, instruction: Instruction) -> Access:
    return _joined(memory, length, operand, instruction.inner, instruction.outer)


@compiled
def _joined(memory: int, length: int, operand: DecodedOperand, inner: int, outer: int) -> Access:
    """Runs that touch or overlap are joined into one."""
    base, inner_stride, outer_stride = operand
    if 0 <= inner_stride <= length:
        length, inner = length + (inner - 1) * inner_stride, 1
    if 0 <= outer_stride <= length:
        length, outer = length + (outer - 1) * outer_stride, 1
    return Access(memory, length, base, inner, inner_stride, outer, outer_stride)
