"""The rules that no published source settles, each with its rival reading."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum


class Rule(Enum):
    """What the emulator does, and what the hardware may do instead."""

    ACCUMULATOR_OVERFLOW = (
        "a sum wraps at the accumulator's 32 or 40 bits",
        "a sum keeps all its bits, whatever the accumulator's format",
    )
    WIDE_OVERFLOW = (
        "a 32-bit output saturates",
        "a 32-bit output wraps",
    )
    MAX_POOL_PADDING = (
        "a max pool ignores its padding",
        "a max pool's padding holds the zero point",
    )
    MAX_POOL_SCALE = (
        "a max pool ignores OFM_SCALE",
        "a max pool applies OFM_SCALE",
    )
    PADDED_AVERAGE = (
        "a padded average pool rounds ties away from zero",
        "a padded average pool rounds ties upwards",
    )
    OPERAND_ROUNDING = (
        "ADD and SUB shift an operand left by 20 or 15 bits before they rescale it, so it can round twice",
        "ADD and SUB rescale an operand as it is",
    )
    WIDE_OPERAND_SCALE = (
        "ADD and SUB apply OPA_SCALE and OPB_SCALE to 32-bit operands too",
        "ADD and SUB do not scale 32-bit operands",
    )
    NARROW_FACTOR = (
        "MUL takes an IFM2 of a narrower type than IFM's",
        "MUL refuses an IFM2 of any type but IFM's",
    )
    SUM_OF_BRICKS = (
        "U65-512 sums over the depth only in NHWC",
        "U65-512 sums over the depth of bricks too, unless they hold 32-bit values",
    )
    LEAKY_RELU = (
        "LRELU scales the negative values",
        "LRELU gives the larger of a value and its scaled value",
    )
    SHIFT_AMOUNT = (
        "SHR takes the low 6 bits of its amount, and SHL the low 5",
        "SHR and SHL shift every bit out if the amount is negative or too large",
    )
    INTERPOLATION = (
        "a 16-bit table rounds its interpolation to nearest",
        "a 16-bit table rounds its interpolation down",
    )
    TABLE_OVERFLOW = (
        "a 16-bit table's interpolation saturates",
        "a 16-bit table's interpolation wraps",
    )
    BUILT_IN_CURVES = (
        "the built-in tanh and sigmoid interpolate in the table that TFLite's int16 kernels use",
        "the built-in tanh and sigmoid round the true function",
    )
    DMA_PLANES = (
        "the planes of a 3D DMA are SIZE0 × LEN + SKIP1 bytes apart",
        "the planes of a 3D DMA are SIZE0 × (LEN + SKIP0) + SKIP1 bytes apart",
    )
    JOBS = (
        "BLOCKDEP counts one job for a window, which needs its first 32 rows and 64 columns at once",
        "BLOCKDEP counts a job for each sub-kernel of a large window",
    )

    def __init__(self, adopted: str, rival: str) -> None:
        self.adopted = adopted
        self.rival = rival

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True)
class Reading:
    """Which rules are read the rival way, and which a program has depended on so far."""

    rivals: frozenset[Rule] = frozenset()
    consulted: set[Rule] = field(default_factory=set)

    def takes_rival(self, rule: Rule) -> bool:
        """Ask only where the answer can matter: each rule consulted may cost the caller another run."""
        self.consulted.add(rule)
        return rule in self.rivals
