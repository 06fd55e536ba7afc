"""Lane-wise operations on the accumulators."""

from reference_compiler.emulator.core import arithmetic
from reference_compiler.emulator.core.decoder import Instruction, address, operands
from reference_compiler.emulator.core.faults import (
    ACCUMULATORS,
    unwritten,
)
from reference_compiler.emulator.core.jit import compiled
from reference_compiler.emulator.state import EXTREMUM, UNWRITTEN, WRITTEN, Integers, Machine
from reference_compiler.machine.isa import IMMEDIATE, Simd

_EXTREMA = tuple(map(int, (Simd.MIN, Simd.MAX, Simd.LANE_MIN, Simd.LANE_MAX)))


@compiled
def operate(instruction: Instruction, registers: Integers, machine: Machine) -> int:
    a, b, c = operands(instruction, registers)
    accumulators, state = machine.accumulators, machine.accumulator_state
    operation, immediate = instruction.mode, instruction.flags & IMMEDIATE
    moves = operation == Simd.MOVE.value
    mark = EXTREMUM if operation in _EXTREMA else WRITTEN
    for lane in range(machine.array_size):
        machine.lanes[lane] = instruction.c
    for outer in range(instruction.outer):
        for inner in range(instruction.inner):
            left = right = machine.lanes
            if not moves:
                source = address(b, outer, inner)
                if state[source] == UNWRITTEN:
                    return unwritten(ACCUMULATORS, source)
                left = accumulators[source]
            if not immediate:
                source = address(c, outer, inner)
                if state[source] == UNWRITTEN:
                    return unwritten(ACCUMULATORS, source)
                right = accumulators[source]
                if moves:
                    mark = state[source]

            target = address(a, outer, inner)
            state[target], result = mark, accumulators[target]
            if operation >= Simd.LANE_SUM.value:
                total = left[0]
                for lane in range(1, instruction.c):
                    total = _lane(operation, total, left[lane])
                for lane in range(machine.array_size):
                    result[lane] = total
            elif moves:
                for lane in range(machine.array_size):
                    result[lane] = right[lane]
            else:
                for lane in range(machine.array_size):
                    result[lane] = _lane(operation, left[lane], right[lane])
    return 0


@compiled
def _lane(operation: int, x: int, y: int) -> int:
    """LLVM turns this chain into a jump table."""
    if operation == Simd.ADD.value or operation == Simd.LANE_SUM.value:
        return x + y
    if operation == Simd.SUBTRACT.value:
        return x - y
    if operation == Simd.MULTIPLY.value:
        return x * y
    if operation == Simd.MIN.value or operation == Simd.LANE_MIN.value:
        return min(x, y)
    if operation == Simd.MAX.value or operation == Simd.LANE_MAX.value:
        return max(x, y)
    if operation == Simd.AND.value:
        return x & y
    if operation == Simd.SHIFT_LEFT.value:
        return x << arithmetic.shift_amount(y)
    if operation == Simd.SHIFT_RIGHT.value:
        return x >> arithmetic.shift_amount(y)
    if operation == Simd.GREATER.value:
        return 1 if x > y else 0
    if operation == Simd.MULTIPLY_HIGH.value:
        return arithmetic.multiply_high(x, y)
    if operation == Simd.ROUND_SHIFT.value:
        return arithmetic.round_shift(x, arithmetic.shift_amount(y))
    if operation == Simd.ROUND_DIVIDE.value:
        return arithmetic.round_divide(x, y)
    if operation == Simd.ABSOLUTE.value:
        return -x if x < 0 else x
    if operation == Simd.BIT_LENGTH.value:
        return arithmetic.bit_length(x)
    return arithmetic.round_24(x)
