"""Refuses an illegal instruction, an address out of bounds or too much work, before anything is allocated.

Only a Gather's addresses depend on data, and a register bounds those. So one walk over the stream checks
them all. The later stages rely on it.
"""

from reference_compiler.emulator.core.accesses import accesses
from reference_compiler.emulator.core.decoder import (
    ACCUMULATORS_TO_LOCAL,
    CONFIGURE,
    DATA_MOVE,
    GATHER,
    INDEX_LIMIT,
    LOAD_STAGE,
    LOAD_WEIGHTS,
    LOOKUP,
    MAT_MUL,
    RESCALE,
    SIMD,
    WAIT,
    Instruction,
    element_bytes,
    fetch,
    uses_dma,
)
from reference_compiler.emulator.core.faults import (
    fault_at,
)
from reference_compiler.emulator.core.jit import compiled
from reference_compiler.emulator.state import (
    MAX_MACS,
    MAX_POSITIONS,
    MAX_VECTOR_STEPS,
    REGISTERS,
    USE_WRITES,
    FaultCode,
    Integers,
    Survey,
)
from reference_compiler.machine.isa import (
    ACCUMULATE,
    DIRECTION_MASK,
    IMMEDIATE,
    INDICES_IN_SECOND_BANK,
    SECOND_BANK,
    TABLE,
    Element,
    LookupMode,
    RescaleMode,
    Simd,
)

# By opcode: the flags that it has, and how many modes.
_FORMS = {
    WAIT: (0, 1),
    MAT_MUL: (ACCUMULATE, Element.INT16 + 1),
    DATA_MOVE: (DIRECTION_MASK | ACCUMULATE, len(Element)),
    LOAD_WEIGHTS: (0, Element.INT16 + 1),
    SIMD: (IMMEDIATE, len(Simd)),
    LOAD_STAGE: (TABLE, len(Element)),
    GATHER: (SECOND_BANK | INDICES_IN_SECOND_BANK, len(Element)),
    CONFIGURE: (0, REGISTERS),
}
_FLAGS, _MODES = zip(*(_FORMS[opcode] for opcode in range(8)), strict=True)
_RESCALE_MODES, _LOOKUP_MODES = len(RescaleMode), len(LookupMode)


def check(
    words: Integers, thread_mask: int, size: int, capacities: Integers, survey: Survey
) -> tuple[int, int]:
    """Fill in `survey`. Return the first faulty instruction and its fault, or a fault of 0."""
    extents, uses, registers = survey
    steps = macs = 0
    for index in range(len(words)):
        instruction = fetch(words, index, thread_mask)
        fault = _illegal(instruction, size)
        if fault:
            return index, fault
        if instruction.opcode == CONFIGURE:
            registers[instruction.thread, instruction.mode] = instruction.c
        if instruction.opcode == CONFIGURE or instruction.opcode == WAIT:
            continue

        positions = instruction.inner * instruction.outer
        steps += positions if instruction.opcode == SIMD else positions * element_bytes(instruction.mode)
        macs += positions * size * size if instruction.opcode == MAT_MUL else 0
        if instruction.opcode == GATHER:
            limit = registers[instruction.thread, INDEX_LIMIT]
            if limit <= 0:
                return index, FaultCode.INDEX.value
            steps += instruction.inner * limit
        if steps > MAX_VECTOR_STEPS or macs > MAX_MACS:
            return index, FaultCode.WORK.value

        touched = accesses(instruction, registers[instruction.thread], size)
        for slot in range(len(touched)):
            memory, length, base, inner, inner_stride, outer, outer_stride = touched[slot]
            if length == 0:
                continue
            inner_reach, outer_reach = (inner - 1) * inner_stride, (outer - 1) * outer_stride
            lowest = base + min(inner_reach, 0) + min(outer_reach, 0)
            highest = base + max(inner_reach, 0) + max(outer_reach, 0) + length - 1
            if lowest < 0 or highest >= capacities[memory]:
                return index, fault_at(
                    FaultCode.OUT_OF_BOUNDS.value, memory, lowest if lowest < 0 else highest
                )
            extents[memory] = max(extents[memory], highest + 1)
            uses[memory] |= 1 << instruction.thread | (USE_WRITES if slot == 0 else 0)
    return 0, 0


@compiled
def _illegal(instruction: Instruction, size: int) -> int:
    _, opcode, flags, mode, inner, outer, _, b, c = instruction
    if flags & ~_FLAGS[opcode] or (opcode == DATA_MOVE and flags == ACCUMULATORS_TO_LOCAL | ACCUMULATE):
        return FaultCode.FLAGS.value
    loads_rescale = opcode == LOAD_STAGE and flags != TABLE
    if mode >= _MODES[opcode] or (loads_rescale and mode < Element.INT32.value):
        return FaultCode.MODE.value
    if opcode == WAIT:
        return 0
    if opcode == CONFIGURE:
        if (mode == RESCALE and not 0 <= c < _RESCALE_MODES) or (
            mode == LOOKUP and not 0 <= c < _LOOKUP_MODES
        ):
            return FaultCode.VALUE.value
        return 0
    if (
        not 0 < inner * outer <= MAX_POSITIONS
        or (opcode == LOAD_WEIGHTS and (inner > size or outer > 1))
        or (opcode == LOAD_STAGE and outer > 1)
        or (loads_rescale and inner > 1)
    ):
        return FaultCode.COUNT.value
    if uses_dma(instruction) and not 0 < b <= size:
        return FaultCode.LANES.value
    if opcode == SIMD and mode >= Simd.LANE_SUM.value and not (flags == IMMEDIATE and 0 < c <= size):
        return FaultCode.LANES.value
    return 0
