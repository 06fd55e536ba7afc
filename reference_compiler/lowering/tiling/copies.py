"""Tiles copies."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial

from reference_compiler.ir.cascade import Tiled
from reference_compiler.ir.chip import Placed
from reference_compiler.ir.instructions import ELEMENT_BYTES
from reference_compiler.ir.stage import Copy, Map
from reference_compiler.ir.unit import Options
from reference_compiler.ir.vector import OperandValue
from reference_compiler.ir.view import Buffer
from reference_compiler.lowering.arithmetic import stored
from reference_compiler.lowering.tiling.emitter import Emitter
from reference_compiler.lowering.tiling.local_memory import DoesNotFit, SpaceRequest
from reference_compiler.lowering.tiling.pieces import (
    Piece,
    box_of,
    broadcast_strides,
    distinct_part,
    first_rows,
    pieces_of,
    positions_in,
    stripe_of,
    tiles_of,
    vectors_moved,
)
from reference_compiler.lowering.tiling.tiler import PARTITION_CYCLES, Estimate, Share


def as_map(copy: Copy) -> Map:
    """Only the compute unit moves values within the chip."""
    return Map(copy.reads, copy.output, stored(OperandValue(0), copy.output.dtype))


@dataclass(frozen=True)
class CopyTiler:
    """From DRAM to DRAM."""

    stage: Copy
    options: Options

    @cached_property
    def _whole(self) -> list[list[Piece]]:
        return pieces_of(self.stage, self.options.array_size)

    def _groups(self, rows: range | None) -> list[list[Piece]]:
        return (
            self._whole if rows is None else pieces_of(stripe_of(self.stage, rows), self.options.array_size)
        )

    def estimate(self, on_chip: Collection[Buffer], rows: int | None) -> Estimate:
        pieces = [piece for (piece,) in self._groups(first_rows(self.stage, rows))]
        saved = sum(vectors_moved(piece.output) for piece in pieces)
        loaded = sum(vectors_moved(piece.operands[0]) for piece in pieces)
        return Estimate(0, loaded, saved, 0, min(saved, self.options.useful_tile))

    def plan(self, share: Share) -> Tiled:
        width = ELEMENT_BYTES[self.stage.output.dtype]
        if width > share.memory:
            raise DoesNotFit(width, 0)
        # Half of local memory, so that the neighbouring stages can overlap with this one.
        half, (_, loaded, saved, *_) = max(share.memory // (2 * width), 1), self.estimate((), None)
        cycles = (loaded + saved) * self.options.dram_latency + PARTITION_CYCLES
        return Tiled(cycles, int(saved) // (half * width) + 1, partial(self._emit, half))

    def _emit(self, most: int, emitter: Emitter, rows: range | None) -> None:
        groups = self._groups(rows)
        capacity = min(most, max(positions_in(groups)))
        (ring,) = emitter.allocate([SpaceRequest(capacity * ELEMENT_BYTES[self.stage.output.dtype])])
        for (piece,) in groups:
            for tile in tiles_of(piece.kept, box_of(piece.kept, capacity)):
                distinct = distinct_part(piece.operands[0], tile)
                output = piece.output.take(*tile, range(piece.lanes))
                emitter.save(
                    emitter.fetch(ring, distinct),
                    output,
                    broadcast_strides(Placed.dense(0, distinct), distinct),
                )
                emitter.end_partition()
