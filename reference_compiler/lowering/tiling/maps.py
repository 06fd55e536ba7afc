"""Tiles elementwise stages and reductions, of any rank and with any strides."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection
from functools import partial

from reference_compiler.ir import instructions
from reference_compiler.ir.cascade import Tiled
from reference_compiler.ir.instructions import ELEMENT_BYTES
from reference_compiler.ir.stage import Map
from reference_compiler.ir.unit import Options
from reference_compiler.ir.vector import OperandValue
from reference_compiler.ir.view import Buffer, dense_strides
from reference_compiler.lowering.tiling.emitter import Emitter, Rings
from reference_compiler.lowering.tiling.local_memory import DoesNotFit, SpaceRequest, vectors_needed
from reference_compiler.lowering.tiling.output_stage import OutputStage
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
from reference_compiler.lowering.tiling.transfers import divide_up, two_levels
from reference_compiler.lowering.tiling.vector_code import Tile, VectorCode
from reference_compiler.machine.isa import Simd
from reference_compiler.numerics.fixed_point import INT32_MAX, INT32_MIN
from reference_compiler.tflite.model import Shape

_RAGGED_CYCLES = 24
"""On the chip, pixels that do not fill their vectors take more instructions and strides than in DRAM."""
_PARTITION_COST = 64
"""About what one more partition costs in Waits, Configures and parameter loads."""
_IDENTITIES = {Simd.ADD: 0, Simd.MIN: INT32_MAX, Simd.MAX: INT32_MIN}
_ACROSS_LANES = {Simd.ADD: Simd.LANE_SUM, Simd.MIN: Simd.LANE_MIN, Simd.MAX: Simd.LANE_MAX}


class MapTiler:
    def __init__(self, stage: Map, options: Options) -> None:
        self.stage, self.options = stage, options
        self.result = VectorCode(stage.result.value)
        self.term = VectorCode(stage.reduction.term) if stage.reduction else None
        inner = self.result.codes + (self.term.codes if self.term else [])
        self.output_stage = OutputStage(options, stage.result, inner)
        self.registers = max(self.result.registers, self.term.registers + 1 if self.term else 0)
        self._pieces: dict[tuple[bool, range | None], list[list[Piece]]] = {}

    def _uses(self, buffers: Collection[Buffer]) -> bool:
        return any(view.buffer in buffers for view in (self.stage.output, *self.stage.operands))

    def pieces(self, on_chip: Collection[Buffer], rows: range | None) -> list[list[Piece]]:
        key = self._uses(on_chip), rows
        if key not in self._pieces:
            self._pieces[key] = pieces_of(stripe_of(self.stage, rows), self.options.array_size, key[0])
        return self._pieces[key]

    def estimate(self, on_chip: Collection[Buffer], rows: int | None) -> Estimate:
        stage, groups = self.stage, self.pieces(on_chip, first_rows(self.stage, rows))
        pieces, positions = [piece for group in groups for piece in group], positions_in(groups)
        outputs = sum(vectors_moved(group[0].output) for group in groups)
        each = self.term.cycles + 2 if self.term else self.result.cycles
        each += sum(
            ELEMENT_BYTES[view.dtype] - 1 + (view.shape[-1] < pieces[0].lanes) for view in pieces[0].operands
        )
        partitions = sum(
            divide_up(count * self.registers, self.options.accumulator_depth) for count in positions
        )
        compute = sum(positions) * each + outputs + partitions * PARTITION_CYCLES
        is_ragged = pieces[-1].lanes < self.options.array_size and self._uses(on_chip)
        tile = max(positions)
        # A value that is spread over the lanes is loaded once for both pieces only if each is a single tile.
        shares_loads = len(pieces) > 1 and any(
            view.shape[-1] < pieces[0].lanes for view in pieces[0].operands
        )
        if not shares_loads or vectors_needed(self._requests(tile, 1, ())) > self.options.local_depth:
            tile = min(tile, divide_up(self.options.useful_tile, 4))
        return Estimate(
            compute + is_ragged * (_RAGGED_CYCLES + sum(positions) / 2),
            sum(
                vectors_moved(view)
                for piece in pieces
                for view in piece.operands
                if view.buffer not in on_chip
            ),
            outputs * (stage.output.buffer not in on_chip),
            self.output_stage.record_size + self.output_stage.table_vectors,
            vectors_needed(self._requests(tile, 1 + self.options.overlaps, on_chip)),
        )

    def _requests(self, positions: int, slots: int, on_chip: Collection[Buffer]) -> list[SpaceRequest]:
        tiles = (self.stage.output, *self.stage.operands)
        return [
            SpaceRequest(self.output_stage.record_size),
            self.output_stage.table_request,
            SpaceRequest(positions * self.output_stage.scratch_width),
            *(
                SpaceRequest(positions * ELEMENT_BYTES[v.dtype] * (v.buffer not in on_chip), slots)
                for v in tiles
            ),
        ]

    def plan(self, share: Share) -> Tiled:
        options, on_chip = self.options, share.on_chip
        positions = positions_in(self.pieces(on_chip, first_rows(self.stage, share.rows)))
        estimate = self.estimate(on_chip, share.rows)
        wanted = min(max(positions), options.accumulator_depth // self.registers)
        if options.overlaps and estimate.loaded + estimate.saved:
            # Only the first load and the last save stay exposed. This balances them against more partitions.
            wanted = min(wanted, math.isqrt(max(positions) * _PARTITION_COST))
        room = share.memory - estimate.constants * (not share.pinned)
        for slots in (2, 1) if options.overlaps else (1,):
            each = vectors_needed(self._requests(1, slots, on_chip)) - estimate.constants
            if room >= 0 and (capacity := min(wanted, room // each if each else wanted)) > 0:
                moved = estimate.loaded + estimate.saved + estimate.constants
                tiles = sum(divide_up(count, capacity) for count in positions)
                emission = _Emission(self, capacity, self._requests(capacity, slots, on_chip), share.pinned)
                cycles = options.together(estimate.compute, moved * options.dram_latency)
                stripes = max(self.stage.output.shape[1] // share.rows, 1) if share.rows else 1
                # Without a reduction, each tile also goes through the output stage, and to its place.
                stores = 0 if self.term else 1 + bool(estimate.saved)
                length = stripes * tiles * (len((self.term or self.result).steps) + stores)
                return Tiled(cycles, length, emission.emit)
        raise DoesNotFit(estimate.constants + each, self.registers)


class _Emission:
    def __init__(self, tiler: MapTiler, capacity: int, requests: list[SpaceRequest], pinned: bool) -> None:
        self.stage, self.result, self.term, self.output_stage = (
            tiler.stage,
            tiler.result,
            tiler.term,
            tiler.output_stage,
        )
        self.pieces = tiler.pieces
        self.capacity, self.rings = capacity, Rings(requests, pinned=2 * pinned)

    def emit(self, emitter: Emitter, rows: range | None) -> None:
        self.emitter = emitter
        self.records, self.tables, self.scratch, self.output, *self.operands = self.rings.renew(emitter)
        for part in self._unwrapped(rows):
            for group in self.pieces(emitter.on_chip, part):
                boxes = [box_of(piece.reduced, self.capacity) for piece in group]
                kept = group[0].kept
                for tile in tiles_of(kept, box_of(kept, self.capacity // max(map(math.prod, boxes)))):
                    if self.term:
                        self._reduce(self.term, group, boxes, tile)
                    self._finish(group[0], tile)

    def _unwrapped(self, rows: range | None) -> list[range | None]:
        """Cuts the rows wherever a rolling buffer wraps."""
        if rows is None:
            return [None]
        cuts = {0, len(rows)}
        for view in (self.stage.output, *self.stage.operands):
            if home := self.emitter.on_chip.get(view.buffer):
                cuts.update(run.start for run, _ in home.place(view.at([0])).runs(rows))
        return [rows[start:stop] for start, stop in itertools.pairwise(sorted(cuts))]

    def _reduce(
        self, term: VectorCode, group: list[Piece], boxes: list[Shape], kept: tuple[range, ...]
    ) -> None:
        """Leaves the totals at accumulator address 0."""
        assert self.stage.reduction is not None
        emitter, combine = self.emitter, self.stage.reduction.combine
        outputs = math.prod(map(len, kept))
        emitter.compute(instructions.simd(Simd.MOVE, (outputs, 1), (0, 1, 0), None, _IDENTITIES[combine]))
        parts = (
            (piece, part)
            for piece, box in zip(group, boxes, strict=True)
            for part in tiles_of(piece.reduced, box)
        )
        for number, (piece, part) in enumerate(parts):
            if number:
                emitter.end_partition()
            counts = math.prod(map(len, part)), outputs
            terms = term.emit(emitter, self._tile(piece, kept + part, outputs, True)), 1, counts[0]
            if piece.output.shape[-1] < piece.lanes:
                emitter.compute(instructions.simd(_ACROSS_LANES[combine], counts, terms, terms, piece.lanes))
            emitter.compute(instructions.simd(combine, counts, (0, 0, 1), (0, 0, 1), terms))

    def _finish(self, piece: Piece, kept: tuple[range, ...]) -> None:
        whole = kept + (range(1),) * len(piece.reduced)
        tile, output = self._tile(piece, whole, 0, self.term is None), distinct_part(piece.output, whole)
        target, sizes = self.emitter.write(self.output, output), output.shape[:-1]
        axes = list(zip(sizes, target.strides, dense_strides(sizes), strict=True))
        tile.store(self.stage.result, two_levels(axes, target.address, self.result.emit(self.emitter, tile)))
        self.emitter.end_partition()

    def _tile(self, piece: Piece, ranges: tuple[range, ...], first_register: int, reads: bool) -> Tile:
        emitter, sizes = self.emitter, tuple(map(len, ranges))
        positions = math.prod(sizes)
        record = self.output_stage.fetch_records(emitter, self.records)
        scratch = emitter.claim(self.scratch).start if self.output_stage.scratch_width else 0
        views = [distinct_part(view, ranges) for view in piece.operands] if reads else []
        places = [emitter.read(ring, view) for ring, view in zip(self.operands, views, strict=False)]

        def load(operand: OperandValue, address: int) -> None:
            view, placed = views[operand.index], places[operand.index]
            axes = list(zip(sizes, broadcast_strides(placed, view), dense_strides(sizes), strict=True))
            for walks in two_levels(axes, placed.address, address):
                emitter.compute(instructions.move_in(view.dtype, *walks, operand.zero_point))
            if view.shape[-1] < piece.lanes:
                register = address, 1, 0
                emitter.compute(instructions.simd(Simd.LANE_SUM, (positions, 1), register, register, 1))

        store = partial(self.output_stage.store, emitter, self.tables, record)
        return Tile(positions, first_register, load, store, scratch)
