"""Instructions as text. Any row has a description, so that a corrupt program can be read too."""

from collections.abc import Iterable, Iterator
from enum import IntEnum

from reference_compiler.machine.encoding import decode
from reference_compiler.machine.isa import (
    ACCUMULATE,
    DIRECTION_MASK,
    IMMEDIATE,
    INDICES_IN_SECOND_BANK,
    SECOND_BANK,
    TABLE,
    Direction,
    Element,
    Field,
    LookupMode,
    Opcode,
    Register,
    RescaleMode,
    Simd,
)
from reference_compiler.machine.program import CONSTANTS_BANK, Port, Program

MNEMONICS = {
    Opcode.WAIT: "Wait",
    Opcode.MAT_MUL: "MatMul",
    Opcode.DATA_MOVE: "DataMove",
    Opcode.LOAD_WEIGHTS: "LoadWeights",
    Opcode.SIMD: "SIMD",
    Opcode.LOAD_STAGE: "LoadStage",
    Opcode.GATHER: "Gather",
    Opcode.CONFIGURE: "Configure",
}
_NAMED_VALUES: dict[int, type[IntEnum]] = {Register.RESCALE: RescaleMode, Register.LOOKUP: LookupMode}
_UNARY = (Simd.ABSOLUTE, Simd.BIT_LENGTH, Simd.ROUND_24)


def disassemble(program: Program) -> Iterator[str]:
    """The lines of a listing: comments for the ports and passes, and a line an instruction."""
    machine = program.architecture
    yield (
        f"; {machine.name}: {machine.array_size}×{machine.array_size} array, "
        f"{machine.number_of_threads} thread(s), {program.instruction_count} instructions"
    )
    yield from (_port("input", port) for port in program.inputs)
    yield from (_port("output", port) for port in program.outputs)
    yield from (_port("variable", port) for port in program.variables)
    yield f"; constants: {len(program.constants)} bytes at dram{CONSTANTS_BANK}[{program.constants_address}]"

    rows = decode(program.code)
    if machine.number_of_threads == 1:
        rows[:, Field.THREAD] = 0
    numbers = program.pass_numbers()
    for index, row in enumerate(rows):
        if numbers is not None and (index == 0 or numbers[index] != numbers[index - 1]):
            yield f"; pass {numbers[index]}: {' + '.join(program.passes[numbers[index]])}"
        yield f"{index:7}  t{row[Field.THREAD]}  {describe(row.tolist())}"


def describe(row: Iterable[int]) -> str:
    """One instruction without its thread, such as `MatMul int8 4×8: acc[0] += local[32] × weights`."""
    _, opcode, flags, mode, inner, outer, a, b, c, *_ = map(int, row)
    mnemonic = MNEMONICS[Opcode(opcode)]
    if opcode == Opcode.WAIT:
        return f"{mnemonic} for {c} of the other thread"
    if opcode == Opcode.CONFIGURE:
        value = _name(_NAMED_VALUES[mode], c) if mode in _NAMED_VALUES else c
        return f"{mnemonic} {_name(Register, mode)} = {value}"
    if opcode == Opcode.SIMD:
        return f"{mnemonic} {_name(Simd, mode)} {outer}×{inner}: acc[{a}] = {_operands(flags, mode, b, c)}"
    return f"{mnemonic} {_name(Element, mode)} {outer}×{inner}: {_transfer(opcode, flags, a, b, c)}"


def _transfer(opcode: int, flags: int, a: int, b: int, c: int) -> str:
    local = f"local[{a}]"
    to_accumulators = f"acc[{c}] {'+=' if flags & ACCUMULATE else '='} {local}"
    if opcode == Opcode.MAT_MUL:
        return f"{to_accumulators} × weights"
    if opcode == Opcode.LOAD_WEIGHTS:
        return f"weights = {local}"
    if opcode == Opcode.LOAD_STAGE:
        return f"table[{b}] = {local}" if flags & TABLE else f"rescale = {local}"
    dram = f"dram{int(bool(flags & SECOND_BANK))}[{c}]"
    if opcode == Opcode.GATHER:
        return f"{local} = {dram} at indices in dram{flags & INDICES_IN_SECOND_BANK}, {b} lanes"
    return {
        Direction.DRAM_TO_LOCAL: f"{local} = {dram}, {b} lanes",
        Direction.LOCAL_TO_DRAM: f"{dram} = {local}, {b} lanes",
        Direction.LOCAL_TO_ACCUMULATORS: to_accumulators,
        Direction.ACCUMULATORS_TO_LOCAL: f"{local} = stage(acc[{c}])",
    }[Direction(flags & DIRECTION_MASK)]


def _operands(flags: int, operation: int, b: int, c: int) -> str:
    second = str(c) if flags & IMMEDIATE else f"acc[{c}]"
    if operation == Simd.MOVE:
        return second
    return f"acc[{b}]" if operation in _UNARY else f"acc[{b}], {second}"


def _name(names: type[IntEnum], value: int) -> str:
    try:
        return names(value).name.lower()
    except ValueError:
        return f"({value})"


def _port(role: str, port: Port) -> str:
    line = f"; {role} {port.index}: {port.dtype}{list(port.shape)} at dram{port.bank}[{port.address}]"
    if port.scale is None:
        return line
    return f"{line}, float32 on the host with scale {port.scale:g} and zero point {port.zero_point}"
