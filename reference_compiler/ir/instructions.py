"""Instructions as the tilers emit them: the machine's fields, then the value that each register must hold.

The assembler turns changes of those values into Configure instructions, once each thread's order is known.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from reference_compiler.machine import isa
from reference_compiler.machine.encoding import Rows
from reference_compiler.machine.isa import Direction, Element, Field, Opcode, Register

Row = tuple[int, ...]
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

_NOWHERE: Walk = (0, ANY, ANY)
_SETTINGS = len(Register) - Register.INPUT_ZERO_POINT
_NO_SETTINGS = (ANY,) * _SETTINGS
_ONCE: Counts = (1, 1)
# Plain integers, because numpy converts enum members slowly.
_MOVE, _SIMD = int(Opcode.DATA_MOVE), int(Opcode.SIMD)


def as_matrix(rows: Sequence[Row]) -> Rows:
    return np.array(rows, np.int64).reshape(-1, WIDTH)


def _row(
    opcode: int,
    flags: int,
    mode: int,
    counts: Counts,
    a: Walk,
    b: Walk,
    c: Walk,
    settings: Row = _NO_SETTINGS,
) -> Row:
    strides = [a[1], a[2], b[1], b[2], c[1], c[2]]
    for level in (0, 1):
        if counts[level] == 1:
            strides[level::2] = ANY, ANY, ANY
    return (0, opcode, flags, mode, *counts, a[0], b[0], c[0], *strides, *settings)


def _fixed(value: int) -> Walk:
    return value, ANY, ANY


def _input_zero_point(zero_point: int) -> Row:
    return (zero_point, *_NO_SETTINGS[1:])


def dma(
    direction: Direction, bank: int, dtype: str, counts: Counts, local: Walk, dram: Walk, lanes: int
) -> Row:
    flags = direction | bank * isa.SECOND_BANK
    return _row(_MOVE, flags, ELEMENTS[dtype], counts, local, _fixed(lanes), dram)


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
    return (*fields, *strides, *_NO_SETTINGS[:-2], *indices)


def move_in(
    dtype: str, counts: Counts, local: Walk, accumulators: Walk, zero_point: int = 0, accumulate: bool = False
) -> Row:
    flags = Direction.LOCAL_TO_ACCUMULATORS | accumulate * isa.ACCUMULATE
    settings = _input_zero_point(zero_point)
    return _row(_MOVE, flags, ELEMENTS[dtype], counts, local, _NOWHERE, accumulators, settings)


def move_out(dtype: str, counts: Counts, local: Walk, accumulators: Walk, output_stage: Row) -> Row:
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
