"""A cascade: neighbouring stages that pass tensors through local memory, whole or in stripes of rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reference_compiler.ir.chip import ChipBuffer
from reference_compiler.ir.stage import Stage
from reference_compiler.ir.view import Buffer


class Pace(NamedTuple):
    """In stripe s, a stage writes its output's rows from s × rows + lead up to (s + 1) × rows + lead."""

    rows: int
    lead: int = 0

    def stripe(self, number: int, height: int) -> range:
        start = number * self.rows + self.lead
        return range(max(start, 0), min(start + self.rows, height))


class Tiled(NamedTuple):
    """A stage, or a part of one, whose tiles are chosen."""

    cycles: float
    instructions: int
    """It has at least so many."""
    emit: Callable[[Any, range | None], None]
    """Gives an emitter the tasks for these rows of the output, or for all of it."""


@dataclass(frozen=True, eq=False)
class Member:
    npu_pass: int
    stage: Stage
    parts: tuple[Tiled, ...]
    pace: Pace | None = None
    """None unless the cascade runs in stripes."""


@dataclass(frozen=True, eq=False)
class Cascade:
    """A stage on its own is a cascade of one. Local memory has buffers, pinned constants, then slots."""

    members: tuple[Member, ...]
    stripes: range = range(1)
    """Those below 0 fill the halos."""
    on_chip: Mapping[Buffer, ChipBuffer] = field(default_factory=dict)
    spilled: frozenset[Buffer] = frozenset()
    """On the chip, and saved to DRAM too for whoever reads them later."""
    pinned: range = range(0)
    """The addresses of constants that stay from one stripe to the next."""

    def in_dram(self, buffer: Buffer) -> bool:
        return buffer not in self.on_chip or buffer in self.spilled
