"""Instruction rows to bytes and back. An instruction is two little-endian 64-bit words."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reference_compiler.machine.isa import IMMEDIATE, INSTRUCTION_BYTES, Field, Opcode

Rows = NDArray[np.int64]

LAYOUT = (
    (7, 1),
    (4, 3),
    (0, 4),
    (8, 8),
    (16, 16),
    (32, 16),
    (48, 24),
    (72, 24),
    (96, 32),
)
"""The first bit and the width of each `Field`."""
_WORD_BITS = 64
_WIDTHS = np.array([width for _, width in LAYOUT])
_PLACE_VALUES = np.array(
    [[(first // _WORD_BITS == word) << first % _WORD_BITS for word in range(2)] for first, _ in LAYOUT]
)
# Plain integers, because numpy is slow with an enum member.
_OPCODE, _FLAGS, _A, _C = map(int, (Field.OPCODE, Field.FLAGS, Field.A, Field.C))
_SIMD, _CONFIGURE = int(Opcode.SIMD), int(Opcode.CONFIGURE)


def encode(rows: ArrayLike) -> bytes:
    """Raises ValueError for a value that does not fit its field."""
    matrix = np.asarray(rows, np.int64)
    if matrix.size == 0:
        return b""
    if matrix.ndim != 2 or matrix.shape[1] != len(Field):
        raise ValueError(f"instructions must be rows of {len(Field)} fields, not of shape {matrix.shape}")
    # Adding half of its range makes a signed value fit as an unsigned one does.
    misfits = matrix >> _WIDTHS
    misfits[:, _C] = (matrix[:, _C] + _c_is_signed(matrix) * 2**31) >> 32
    if np.count_nonzero(misfits):
        field, index = np.argwhere(misfits.T)[0]
        raise ValueError(
            f"instruction {index}: {matrix[index, field]} does not fit "
            f"the {_WIDTHS[field]} bits of {Field(field).name.lower()}"
        )
    # Bits beyond a word are lost: the sign of `c`, and the end of `a`, which starts the next word.
    words: Rows = matrix @ _PLACE_VALUES
    words[:, 1] += matrix[:, _A] >> _WORD_BITS - LAYOUT[_A][0]
    return words.astype("<i8", copy=False).tobytes()


def decode(code: bytes) -> Rows:
    """Any 16 bytes decode: the emulator judges whether they are an instruction."""
    if len(code) % INSTRUCTION_BYTES:
        raise ValueError(f"{len(code)} bytes are not a whole number of {INSTRUCTION_BYTES}-byte instructions")
    words = np.frombuffer(code, "<u8").reshape(-1, 2).T
    rows = np.empty((words.shape[1], len(Field)), np.int64)
    for field, (first, width) in zip(Field, LAYOUT, strict=True):
        word, shift = divmod(first, _WORD_BITS)
        bits = words[word] >> np.uint64(shift)
        if shift + width > _WORD_BITS:
            bits |= words[word + 1] << np.uint64(_WORD_BITS - shift)
        rows[:, field] = bits & np.uint64(2**width - 1)
    c = rows[:, Field.C]
    rows[:, Field.C] = np.where(_c_is_signed(rows), c.astype(np.int32), c)
    return rows


def _c_is_signed(rows: Rows) -> NDArray[np.bool_]:
    opcode = rows[:, _OPCODE]
    immediate = (opcode == _SIMD) & (rows[:, _FLAGS] & IMMEDIATE != 0)
    signed: NDArray[np.bool_] = immediate | (opcode == _CONFIGURE)
    return signed
