"""The systolic array, and the path to the accumulators that bypasses it."""

import numpy as np

from reference_compiler.emulator.core.decoder import (
    INPUT_ZERO_POINT,
    INT16,
    MAT_MUL,
    WEIGHT_ZERO_POINT,
    Instruction,
    address,
    element_bytes,
    operands,
)
from reference_compiler.emulator.core.faults import ACCUMULATORS, LOCAL, WEIGHTS, unwritten
from reference_compiler.emulator.core.jit import compiled
from reference_compiler.emulator.core.local import check_written, unpack
from reference_compiler.emulator.core.vector_product import MAX_ROW, VECTOR_SIZES, vector_products
from reference_compiler.emulator.state import NARROW, UNWRITTEN, WRITTEN, Integers, Machine
from reference_compiler.machine.isa import ACCUMULATE


@compiled
def load_weights(instruction: Instruction, registers: Integers, machine: Machine) -> int:
    size, element, zero_point = machine.array_size, instruction.mode, registers[WEIGHT_ZERO_POINT]
    width, weights = element_bytes(element), machine.weights
    fault = check_written(machine.local_state, instruction.a, instruction.inner * width)
    if fault:
        return fault
    loaded = instruction.inner * size
    unpack(machine.local[instruction.a * size :], element, zero_point, weights[:loaded])
    for index in range(loaded, size * size):
        weights[index] = 0

    machine.weight_state[0] = WRITTEN
    if size in VECTOR_SIZES and width == 1 and _fits_16_bits(element, zero_point):
        machine.weight_state[0] = NARROW
        for row in range(0, size, 2):
            even, odd, pairs = (
                weights[row * size :],
                weights[(row + 1) * size :],
                machine.weight_pairs[row * size :],
            )
            for lane in range(size):
                pairs[2 * lane], pairs[2 * lane + 1] = even[lane], odd[lane]
    return 0


@compiled
def multiply(instruction: Instruction, registers: Integers, machine: Machine) -> int:
    if machine.weight_state[0] == UNWRITTEN:
        return unwritten(WEIGHTS, 0)
    if machine.weight_state[0] == NARROW and _fits_16_bits(instruction.mode, registers[INPUT_ZERO_POINT]):
        return _multiply_narrow(instruction, registers, machine)
    return accumulate(instruction, registers, machine)


@compiled
def accumulate(instruction: Instruction, registers: Integers, machine: Machine) -> int:
    """A MatMul of any width, or a DataMove to the accumulators, which skips the weights."""
    a, _, c = operands(instruction, registers)
    size, element, inputs = machine.array_size, instruction.mode, machine.lanes
    held = -1
    for outer in range(instruction.outer):
        for inner in range(instruction.inner):
            source, target = address(a, outer, inner), address(c, outer, inner)
            if source != held:
                fault = check_written(machine.local_state, source, element_bytes(element))
                if fault:
                    return fault
                unpack(machine.local[source * size :], element, registers[INPUT_ZERO_POINT], inputs)
                held = source
            sums = machine.accumulators[target]
            if not instruction.flags & ACCUMULATE:
                for lane in range(size):
                    sums[lane] = 0
            elif machine.accumulator_state[target] == UNWRITTEN:
                return unwritten(ACCUMULATORS, target)
            machine.accumulator_state[target] = WRITTEN
            if instruction.opcode == MAT_MUL:
                for row in range(size):
                    value, weights = inputs[row], machine.weights[row * size :]
                    for lane in range(size):
                        sums[lane] += value * weights[lane]
            else:
                for lane in range(size):
                    sums[lane] += inputs[lane]
    return 0


@compiled
def _multiply_narrow(instruction: Instruction, registers: Integers, machine: Machine) -> int:
    """Nearly all of a network's time is spent here."""
    a, _, c = operands(instruction, registers)
    size, element, zero_point = machine.array_size, instruction.mode, registers[INPUT_ZERO_POINT]
    local_state, accumulator_state = machine.local_state, machine.accumulator_state
    adds, last = instruction.flags & ACCUMULATE != 0, element_bytes(element) - 1
    for outer in range(instruction.outer):
        for inner in range(instruction.inner):
            # Unsigned, so that numba leaves out its test for an index from the end.
            source, target = address(a, outer, inner), address(c, outer, inner)
            if local_state[np.uint64(source)] == UNWRITTEN:
                return unwritten(LOCAL, source)
            if last and local_state[np.uint64(source + last)] == UNWRITTEN:
                return unwritten(LOCAL, source + last)
            if adds and accumulator_state[np.uint64(target)] == UNWRITTEN:
                return unwritten(ACCUMULATORS, target)
            accumulator_state[np.uint64(target)] = WRITTEN
        for inner in range(0, instruction.inner, MAX_ROW):
            vector_products(
                size,
                min(MAX_ROW, instruction.inner - inner),
                (machine.local, address(a, outer, inner), a.inner_stride, element, zero_point),
                machine.weight_pairs,
                (machine.accumulators, address(c, outer, inner), c.inner_stride, adds),
            )
    return 0


@compiled
def _fits_16_bits(element: int, zero_point: int) -> bool:
    """Whether every value does, less the zero point. For bytes, it then even fits 10 bits."""
    return zero_point == 0 if element == INT16 else -256 < zero_point < 256
