"""The cost table: the cycles for which an instruction holds its unit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reference_compiler.machine.encoding import Rows
from reference_compiler.machine.isa import (
    DIRECTION_MASK,
    ELEMENT_BYTES,
    INDEX_BYTES,
    TABLE,
    Direction,
    Field,
    Opcode,
)

MAX_DRAM_LATENCY = 2**20

# Plain integers, because numpy compares an array with an enum member slowly.
_WAIT, _MAT_MUL, _DATA_MOVE = int(Opcode.WAIT), int(Opcode.MAT_MUL), int(Opcode.DATA_MOVE)
_LOAD_WEIGHTS, _LOAD_STAGE = int(Opcode.LOAD_WEIGHTS), int(Opcode.LOAD_STAGE)
_SIMD, _GATHER, _CONFIGURE = int(Opcode.SIMD), int(Opcode.GATHER), int(Opcode.CONFIGURE)
_LAST_DRAM_DIRECTION = int(Direction.LOCAL_TO_DRAM)

_BYTES_OF_MODE = np.array(ELEMENT_BYTES, np.int64)


def cost(
    opcode: Any,
    flags: Any,
    inner: Any,
    outer: Any,
    element_bytes: Any,
    previous_opcode: Any,
    weight_bytes: Any,
    array_size: int,
    dram_latency: int,
) -> Any:
    """One term for each line of the table. `previous_opcode` is the compute unit's last.

    It has no branches, so that the emulator can compile it for one instruction and the compiler can
    apply it to columns.
    """
    positions = inner * outer
    index_vectors = (outer * INDEX_BYTES + array_size - 1) // array_size
    vectors = positions * element_bytes
    moves_dram = (flags & DIRECTION_MASK) <= _LAST_DRAM_DIRECTION
    loads_table = (flags & TABLE) != 0
    fill = array_size * (2 - 2 * (previous_opcode == _MAT_MUL) - (previous_opcode == _LOAD_WEIGHTS))
    return (
        (opcode == _DATA_MOVE) * vectors * (1 + moves_dram * (dram_latency - 1))
        + (opcode == _GATHER) * (vectors + index_vectors) * dram_latency
        + (opcode == _LOAD_WEIGHTS) * vectors
        + ((opcode == _LOAD_STAGE) & loads_table) * ((vectors + array_size - 1) // array_size)
        + ((opcode == _LOAD_STAGE) & ~loads_table) * (element_bytes + 1)
        + (opcode == _MAT_MUL) * (positions + fill) * element_bytes * weight_bytes
        + (opcode == _SIMD) * positions
        + ((opcode == _WAIT) | (opcode == _CONFIGURE))
    )


def instruction_cycles(rows: Rows, array_size: int, dram_latency: int) -> NDArray[np.int64]:
    """The cost of each instruction, without stalls, for rows in the order of their execution."""
    opcode = rows[:, Field.OPCODE]
    widths = element_bytes(rows)
    cycles: NDArray[np.int64] = cost(
        opcode,
        rows[:, Field.FLAGS],
        rows[:, Field.INNER],
        rows[:, Field.OUTER],
        widths,
        _latest_before(opcode, on_compute_unit(rows), default=_WAIT),
        _latest_before(widths, opcode == _LOAD_WEIGHTS, default=1),
        array_size,
        dram_latency,
    )
    return cycles


def element_bytes(rows: Rows) -> NDArray[np.int64]:
    """Meaningful for the instructions whose mode is an `Element`."""
    return _BYTES_OF_MODE.take(rows[:, Field.MODE], mode="clip")


def on_dma_unit(rows: Rows) -> NDArray[np.bool_]:
    opcode = rows[:, Field.OPCODE]
    moves = (opcode == _DATA_MOVE) & (rows[:, Field.FLAGS] & DIRECTION_MASK <= _LAST_DRAM_DIRECTION)
    on_unit: NDArray[np.bool_] = moves | (opcode == _GATHER)
    return on_unit


def on_compute_unit(rows: Rows) -> NDArray[np.bool_]:
    opcode = rows[:, Field.OPCODE]
    needs_unit: NDArray[np.bool_] = (opcode != _WAIT) & (opcode != _CONFIGURE)
    return needs_unit & ~on_dma_unit(rows)


def _latest_before(values: NDArray[np.int64], counts: NDArray[np.bool_], default: int) -> NDArray[np.int64]:
    """For each row, the value of the last earlier row that counts."""
    latest: NDArray[np.int64] = np.concatenate(([default], values[counts]))[np.cumsum(counts) - counts]
    return latest
