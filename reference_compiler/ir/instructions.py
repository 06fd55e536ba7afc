"""Instructions as the tilers emit them: the machine's fields, then the value that each register must hold.

The assembler turns changes of those values into Configure instructions, once each thread's order is known.
"""

from __future__ import annotations

import struct

import numpy as np

from reference_compiler.machine import isa
from reference_compiler.machine.encoding import Rows
from reference_compiler.machine.isa import Direction, Element, Field, Opcode, Register

Row = bytes
"""An instruction, as `WIDTH` numbers of 64 bits. Several are simply joined."""
Settings = tuple[int, ...]
Counts = tuple[int, int]
"""Inner, then outer."""
Walk = tuple[int, int, int]
"""An address, its inner stride and its outer stride."""
Walks = tuple[Counts, Walk, Walk]

FIELDS = len(Field)
WIDTH = FIELDS + len(Register)
ANY = -(2**62)
"""The instruction does not depend on this register."""

ELEMENTS = {element.name.lower(): int(element) for element in Element} | {"bool": int(Element.UINT8)}
ELEMENT_BYTES = {dtype: isa.ELEMENT_BYTES[element] for dtype, element in ELEMENTS.items()}

_ROW = struct.Struct(f"={WIDTH}q")
ROW_BYTES = _ROW.size

_NOWHERE: Walk = (0, ANY, ANY)
_SETTINGS = len(Register) - Register.INPUT_ZERO_POINT
_NO_SETTINGS = (ANY,) * _SETTINGS
_ONCE: Counts = (1, 1)
# Plain integers, because numpy converts enum members slowly.
_MOVE, _SIMD = int(Opcode.DATA_MOVE), int(Opcode.SIMD)


def as_matrix(rows: Row) -> Rows:
    return np.frombuffer(rows, np.int64).reshape(-1, WIDTH)


def _row(
    opcode: int,
    flags: int,
    mode: int,
    counts: Counts,
    a: Walk,
    b: Walk,
    c: Walk,
    settings: Settings = _NO_SETTINGS,
) -> Row:
    inner, outer = counts
    (a0, a1, a2), (b0, b1, b2), (c0, c1, c2) = a, b, c
    if inner == 1:
        a1 = b1 = c1 = ANY
    if outer == 1:
        a2 = b2 = c2 = ANY
    return _ROW.pack(0, opcode, flags, mode, inner, outer, a0, b0, c0, a1, a2, b1, b2, c1, c2, *settings)


def _fixed(value: int) -> Walk:
    return value, ANY, ANY


def _input_zero_point(zero_point: int) -> Settings:
    return (zero_point, *_NO_SETTINGS[1:])


def dma(
    direction: Direction, bank: int, dtype: str, counts: Counts, local: Walk, dram: Walk, lanes: int
) -> Row:
    flags = direction | bank * isa.SECOND_BANK
    return _row(_MOVE, flags, ELEMENTS[dtype], counts, local, (lanes, ANY, ANY), dram)


def gather(
    banks: tuple[int, int],
    dtype: str,
    counts: Counts,
    local: Walk,
    dram: Walk,
    lanes: int,
    indices: tuple[int, int],
) -> Row:
    """`banks` are those of the values and of the indices, and `indices` their address and their limit."""
    flags = banks[0] * isa.SECOND_BANK | banks[1] * isa.INDICES_IN_SECOND_BANK
    strides = local[1], local[2], ANY, ANY, dram[1], dram[2]
    fields = 0, int(Opcode.GATHER), flags, ELEMENTS[dtype], *counts, local[0], lanes, dram[0]
    return _ROW.pack(*fields, *strides, *_NO_SETTINGS[:-2], *indices)


def move_in(
    dtype: str, counts: Counts, local: Walk, accumulators: Walk, zero_point: int = 0, accumulate: bool = False
) -> Row:
    flags = Direction.LOCAL_TO_ACCUMULATORS | accumulate * isa.ACCUMULATE
    settings = _input_zero_point(zero_point)
    return _row(_MOVE, flags, ELEMENTS[dtype], counts, local, _NOWHERE, accumulators, settings)


def move_out(dtype: str, counts: Counts, local: Walk, accumulators: Walk, output_stage: Settings) -> Row:
    """`output_stage` holds the registers from RESCALE to LOOKUP."""
    flags = int(Direction.ACCUMULATORS_TO_LOCAL)
    return _row(
        _MOVE,
        flags,
        ELEMENTS[dtype],
        counts,
        local,
        _NOWHERE,
        accumulators,
        (ANY, ANY, *output_stage, ANY, ANY),
    )


def load_weights(dtype: str, local: int, rows: int, zero_point: int) -> Row:
    settings = (ANY, zero_point, *_NO_SETTINGS[2:])
    opcode = int(Opcode.LOAD_WEIGHTS)
    return _row(opcode, 0, ELEMENTS[dtype], (rows, 1), _fixed(local), _NOWHERE, _NOWHERE, settings)


def mat_mul(dtype: str, counts: Counts, local: Walk, accumulators: Walk, zero_point: int) -> Row:
    opcode, settings = int(Opcode.MAT_MUL), _input_zero_point(zero_point)
    return _row(opcode, isa.ACCUMULATE, ELEMENTS[dtype], counts, local, _NOWHERE, accumulators, settings)


def simd(operation: isa.Simd, counts: Counts, result: Walk, first: Walk | None, second: Walk | int) -> Row:
    flags, last = (isa.IMMEDIATE, _fixed(second)) if isinstance(second, int) else (0, second)
    return _row(_SIMD, flags, int(operation), counts, result, first or _NOWHERE, last)


def load_rescale(dtype: str, local: int) -> Row:
    return _row(int(Opcode.LOAD_STAGE), 0, ELEMENTS[dtype], _ONCE, _fixed(local), _NOWHERE, _NOWHERE)


def load_table(dtype: str, local: int, entries: range) -> Row:
    opcode, counts = int(Opcode.LOAD_STAGE), (len(entries), 1)
    return _row(opcode, isa.TABLE, ELEMENTS[dtype], counts, _fixed(local), _fixed(entries.start), _NOWHERE)


def wait(count: int) -> Row:
    return _row(int(Opcode.WAIT), 0, 0, (0, 0), _NOWHERE, _NOWHERE, _fixed(count))
