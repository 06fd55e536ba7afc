"""The instruction set. docs/machine.md gives each instruction's meaning.

A decoded stream is an int64 matrix with one row an instruction and one column a `Field`. An instruction works
on `inner` × `outer` positions. Operands `a`, `b` and `c` are addresses, each stepped by two stride registers.
"""

from enum import IntEnum

INSTRUCTION_BYTES = 16
MAX_COUNT = 2**16 - 1
TABLE_ENTRIES = 513
INDEX_BYTES = 4


class Field(IntEnum):
    THREAD = 0
    OPCODE = 1
    FLAGS = 2
    MODE = 3
    INNER = 4
    OUTER = 5
    A = 6
    B = 7
    C = 8


class Opcode(IntEnum):
    WAIT = 0
    MAT_MUL = 1
    DATA_MOVE = 2
    LOAD_WEIGHTS = 3
    SIMD = 4
    LOAD_STAGE = 5
    GATHER = 6
    CONFIGURE = 7


class Direction(IntEnum):
    """The low two flags of a DataMove."""

    DRAM_TO_LOCAL = 0
    LOCAL_TO_DRAM = 1
    LOCAL_TO_ACCUMULATORS = 2
    ACCUMULATORS_TO_LOCAL = 3


DIRECTION_MASK = 0b0011
SECOND_BANK = 0b0100
"""Flag of a DataMove to or from DRAM, and of a Gather."""
INDICES_IN_SECOND_BANK = 0b0001
"""Flag of a Gather."""
ACCUMULATE = 0b0100
"""Flag of a MatMul, and of a DataMove to the accumulators."""
IMMEDIATE = 0b0001
"""Flag of a SIMD instruction: `c` is a signed value, not an address."""
TABLE = 0b0001
"""Flag of a LoadStage: it loads table entries, not rescale parameters."""


class Element(IntEnum):
    """The mode of an instruction that reads or writes local memory."""

    INT8 = 0
    UINT8 = 1
    INT16 = 2
    INT32 = 3
    INT64 = 4


ELEMENT_BYTES = (1, 1, 2, 4, 8)


class Simd(IntEnum):
    """The mode of a SIMD instruction: a = b op c, on 64-bit lanes that wrap."""

    MOVE = 0
    ADD = 1
    SUBTRACT = 2
    MULTIPLY = 3
    MIN = 4
    MAX = 5
    AND = 6
    SHIFT_LEFT = 7
    SHIFT_RIGHT = 8
    GREATER = 9
    MULTIPLY_HIGH = 10
    ROUND_SHIFT = 11
    ROUND_DIVIDE = 12
    ABSOLUTE = 13
    BIT_LENGTH = 14
    ROUND_24 = 15
    LANE_SUM = 16
    LANE_MIN = 17
    LANE_MAX = 18


class Register(IntEnum):
    """The mode of a Configure. Each thread has its own registers, which start at 0."""

    A_INNER = 0
    A_OUTER = 1
    B_INNER = 2
    B_OUTER = 3
    C_INNER = 4
    C_OUTER = 5
    INPUT_ZERO_POINT = 6
    WEIGHT_ZERO_POINT = 7
    RESCALE = 8
    OUTPUT_ZERO_POINT = 9
    CLAMP_LOW = 10
    CLAMP_HIGH = 11
    LOOKUP = 12
    INDEX_ADDRESS = 13
    INDEX_LIMIT = 14


class RescaleMode(IntEnum):
    """How the output stage rounds value × multiplier / 2**shift."""

    NONE = 0
    DOUBLE = 1
    SINGLE = 2
    FLOAT64 = 3


class LookupMode(IntEnum):
    NONE = 0
    DIRECT = 1
    INTERPOLATE = 2
