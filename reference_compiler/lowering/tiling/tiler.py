"""What a tiler is told about its share of the chip, and what it answers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from reference_compiler.ir.cascade import Tiled
from reference_compiler.ir.chip import ChipBuffer
from reference_compiler.ir.stage import Stage
from reference_compiler.ir.view import Buffer

PARTITION_CYCLES = 12
"""Waits and Configures."""
EXPOSED = 1 / 4
"""About so much of a stripe's first loads and last saves has nothing to hide behind."""


class Share(NamedTuple):
    memory: int
    """The local vectors that it may use for slots."""
    on_chip: Mapping[Buffer, ChipBuffer]
    rows: int | None = None
    """Of the output, in a stripe."""
    pinned: bool = False
    """Its constants have room of their own besides, and stay from one stripe to the next."""


class Estimate(NamedTuple):
    """Of one stripe, given the memory that it asks for. All but `compute` count vectors."""

    compute: float
    loaded: float
    saved: float
    constants: int
    memory: int

    def serial(self, latency: int) -> float:
        """Its cycles if nothing overlaps."""
        return self.compute + (self.loaded + self.saved + self.constants) * latency


class Tiler(Protocol):
    @property
    def stage(self) -> Stage: ...

    def estimate(self, on_chip: Mapping[Buffer, ChipBuffer], rows: int | None) -> Estimate:
        """Quick, since choosing cascades asks for many."""

    def plan(self, share: Share) -> Tiled:
        """Raises DoesNotFit."""
