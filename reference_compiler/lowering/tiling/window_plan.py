"""Chooses the tiling of a window stage by estimating each candidate's cycles from the cost table."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from reference_compiler.ir.instructions import ELEMENT_BYTES
from reference_compiler.ir.stage import Pool, WindowStage
from reference_compiler.ir.unit import Options
from reference_compiler.lowering.tiling.local_memory import DoesNotFit, vectors_needed
from reference_compiler.lowering.tiling.output_stage import OutputStage
from reference_compiler.lowering.tiling.tiler import EXPOSED, PARTITION_CYCLES, Estimate, Share
from reference_compiler.lowering.tiling.transfers import divide_up
from reference_compiler.lowering.tiling.vector_code import VectorCode
from reference_compiler.lowering.tiling.weights import Channels

_PATIENCE = 8
"""The search ends after so many smaller tiles in a row that bring no gain."""
_LANEWISE_CONFIGURES = 10
"""For each tap, since its instructions have other strides and zero points than their neighbours."""
_STEP_PENALTY, _PARTITION_PENALTY = 2, 24
"""Where DMA sets the pace, tiny tiles cost no cycles. These keep them from making the program long."""
_SHAPES_TRIED = 3
"""Of the groups, and of the chunks, the largest few that fit."""
CONSTANT_RINGS = 3
"""The first needs of a plan are for constants."""

_Shape = tuple[int, tuple[int, int, int]]
"""A tiling's group and chunk."""
_Needs = list[tuple[int, int]]
"""For each ring, the size and the number of its slots."""


class Tiling(NamedTuple):
    """Three loops: tiles of output pixels, groups of output blocks, chunks of the sum. A turn is a partition.

    The accumulators hold one block of one tile, so a group has several blocks only if the sum is one chunk.
    """

    tile: tuple[int, int]
    group: int
    chunk: tuple[int, int, int]
    """Blocks of input channels, rows of taps and columns of taps."""
    keeps_input: bool
    """For all the groups of a tile."""
    keeps_weights: bool
    """For all the tiles."""
    overlaps: bool


class Plan(NamedTuple):
    cycles: float
    tiling: Tiling
    needs: _Needs
    """For weights, records, tables, input, output, scratch and a bias that is no constant."""


@dataclass
class Planner:
    window: WindowStage
    channels: Channels
    code: VectorCode
    output_stage: OutputStage
    weight_width: int
    """In bytes; 0 for a pool."""
    options: Options
    share: Share

    def __post_init__(self) -> None:
        window, channels, stage, share = self.window, self.channels, self.output_stage, self.share
        # A max pool needs one for the tap that it compares, and a lanewise filter one more for weights.
        self.registers = max(
            self.code.registers, 3 if channels.lanewise else 2 if window.kernel is Pool.MAX else 1
        )
        self.height = min(share.rows or window.rows.output, window.rows.output)
        """The rows of output that one call emits."""
        self._widths = (
            ELEMENT_BYTES[window.source.dtype] * (window.source.buffer not in share.on_chip),
            ELEMENT_BYTES[window.output.dtype] * (window.output.buffer not in share.on_chip),
        )
        """The vectors that DMA moves for a position of the input, and of the output."""
        steps = channels.depth_blocks * window.rows.kernel * window.columns.kernel
        block = steps * channels.array_rows * self.weight_width + stage.record_size
        self._constants = len(channels.outputs) * block + stage.table_vectors

    def _step_and_finish(self, positions: float) -> tuple[float, float]:
        """For a block of outputs over a tile: the cycles of a tap of a block of inputs, and of all else."""
        window, channels = self.window, self.channels
        rows, width = window.rows, ELEMENT_BYTES[window.source.dtype]
        swept = positions / (rows.stride * window.columns.stride) if rows.transposed else positions
        if channels.lanewise:
            step = self.weight_width + swept * (width + 2) + _LANEWISE_CONFIGURES
        else:
            array = channels.array_rows * self.weight_width
            step = array + (swept + channels.array_size * bool(array)) * width * (self.weight_width or 2)
        finish = positions * (1 + self.code.cycles + ELEMENT_BYTES[window.output.dtype])
        return step, finish + self.output_stage.record_size

    def estimate(self) -> Estimate:
        """For tiles as large as the accumulators, or of a useful size where they need slots."""
        window, channels, (source_width, output_width) = self.window, self.channels, self._widths
        rows, columns, slots = window.rows, window.columns, 1 + self.options.overlaps
        capacity = max(self.options.accumulator_depth // self.registers, 1)
        if source_width or output_width:
            capacity = min(capacity, self.options.useful_tile)
        height, width = next(self._tiles(capacity))
        tiles = window.output.shape[0] * divide_up(self.height, height) * divide_up(columns.output, width)
        positions = window.output.shape[0] * self.height * columns.output
        blocks, taps = len(channels.outputs), rows.kernel * columns.kernel
        step, finish = self._step_and_finish(positions / tiles)
        source = rows.reach(height, rows.kernel) * columns.reach(width, columns.kernel) * source_width
        chunk = min(channels.depth_blocks, 2) * taps * channels.array_rows * self.weight_width
        streamed = slots * (chunk + self.output_stage.record_size) + self.output_stage.table_vectors
        return Estimate(
            tiles * blocks * (channels.depth_blocks * taps * step + finish + PARTITION_CYCLES / 2),
            source
            * channels.depth_blocks
            * (1 if channels.shared else blocks)
            * positions
            / (height * width),
            positions * blocks * output_width,
            self._constants,
            (self._constants if tiles > 1 else min(streamed, self._constants))
            + source * (channels.depth_blocks + slots - 1)
            + height * width * (slots * output_width + self.output_stage.scratch_width),
        )

    def best(self) -> Plan:
        for overlaps in (True, False) if self.options.overlaps else (False,):
            if plan := self._search(overlaps):
                return plan
        smallest, _ = self._needs(Tiling((1, 1), 1, (1, 1, 1), False, False, False))
        raise DoesNotFit(vectors_needed(smallest), self.registers)

    def _search(self, overlaps: bool) -> Plan | None:
        best, misses, shapes = None, 0, self._shapes()
        for tile in self._tiles(self.options.accumulator_depth // self.registers):
            plans = list(self._fitting(tile, shapes, overlaps))
            if not plans:
                continue
            plan = min(plans, key=lambda plan: plan.cycles)
            if best is None or plan.cycles < best.cycles:
                best, misses = plan, 0
            else:
                misses += 1
            loads_once = best.tiling.keeps_weights and best.tiling.keeps_input
            if misses == _PATIENCE or (loads_once and not (overlaps and any(self._widths))):
                break
        return best

    def _tiles(self, capacity: int) -> Iterator[tuple[int, int]]:
        """From large to small. A tile that cuts the width may be several rows high, to share its halo."""
        height, width = self.height, self.window.columns.output
        last = None
        while capacity:
            rows = capacity // width or min(math.isqrt(capacity), self.window.rows.kernel)
            rows = _evenly(height, rows)
            tile = rows, _evenly(width, capacity // rows)
            if tile != last:
                yield tile
            last, capacity = tile, tile[0] * tile[1] * 4 // 5

    def _fitting(self, tile: tuple[int, int], shapes: list[list[_Shape]], overlaps: bool) -> Iterator[Plan]:
        for family in shapes:
            fits = (self._kept(tile, shape, overlaps) for shape in family)
            for plans in itertools.islice(filter(None, fits), _SHAPES_TRIED if overlaps else 1):
                yield from plans

    def _shapes(self) -> list[list[_Shape]]:
        """Ever smaller groups of the whole sum, and then ever smaller chunks of it, down to one step.

        Each chunk is a contiguous part of the packed weights.
        """
        channels, rows, columns = self.channels, self.window.rows.kernel, self.window.columns.kernel
        chunks = [
            *((depth, rows, columns) for depth in _halvings(channels.depth_blocks)),
            *((1, some, columns) for some in _halvings(rows)[1:]),
            *((1, 1, some) for some in _halvings(columns)[1:]),
        ]
        groups = _halvings(len(channels.outputs)) if channels.shared else [1]
        return [[(group, chunks[0]) for group in groups], [(1, chunk) for chunk in chunks[1:]]]

    def _kept(self, tile: tuple[int, int], shape: _Shape, overlaps: bool) -> list[Plan]:
        """Keeps as much on the chip as fits."""
        for choices in ([(True, True)], [(True, False), (False, True)], [(False, False)]):
            tilings = [Tiling(tile, *shape, *keeps, overlaps) for keeps in choices]
            if plans := list(filter(None, map(self._plan, tilings))):
                return plans
        return []

    def _fits(self, tiling: Tiling, needs: _Needs) -> bool:
        if not self.share.pinned:
            return vectors_needed(needs) <= self.share.memory
        return (
            tiling.keeps_weights
            and vectors_needed(needs[:CONSTANT_RINGS]) <= self._constants
            and vectors_needed(needs[CONSTANT_RINGS:]) <= self.share.memory
        )

    def _needs(self, tiling: Tiling) -> tuple[_Needs, tuple[int, int, int, int]]:
        """Also counts the tiles, the groups, the chunks and the loads of the input."""
        window, channels, stage = self.window, self.channels, self.output_stage
        rows, columns = window.rows, window.columns
        (height, width), group, (depth, tap_rows, tap_columns), keeps_input, keeps_weights, overlaps = tiling
        keeps_input &= channels.shared
        source_width, output_width = self._widths

        tiles = window.output.shape[0] * divide_up(self.height, height) * divide_up(columns.output, width)
        groups = divide_up(len(channels.outputs), group)
        chunks = (
            divide_up(channels.depth_blocks, depth)
            * divide_up(rows.kernel, tap_rows)
            * divide_up(columns.kernel, tap_columns)
        )
        source = rows.reach(height, tap_rows) * columns.reach(width, tap_columns) * depth * source_width
        weights = group * depth * tap_rows * tap_columns * channels.array_rows * self.weight_width
        source_loads = tiles * chunks * (1 if keeps_input else groups)
        needs = [
            (weights, groups * chunks if keeps_weights else 1 + overlaps),
            (group * stage.record_size, groups if keeps_weights else 1 + overlaps),
            stage.table_request,
            (source, min((chunks if keeps_input else 1) + overlaps, source_loads)),
            (height * width * group * output_width, min(1 + overlaps, tiles * groups)),
            (height * width * stage.scratch_width, 1),
            (group * ELEMENT_BYTES[bias.dtype] if (bias := window.computed_bias) else 0, 1),
        ]
        return needs, (tiles, groups, chunks, source_loads)

    def _plan(self, tiling: Tiling) -> Plan | None:
        """None if it does not fit."""
        needs, (tiles, groups, chunks, source_loads) = self._needs(tiling)
        if not self._fits(tiling, needs):
            return None
        window, channels, stage = self.window, self.channels, self.output_stage
        rows, columns, images = window.rows, window.columns, window.output.shape[0]
        (height, width), keeps_weights, overlaps = tiling.tile, tiling.keeps_weights, tiling.overlaps
        source, output_width = needs[CONSTANT_RINGS][0], self._widths[1]
        array, partitions = channels.array_rows * self.weight_width, tiles * groups * chunks

        # The average partition, then what it costs with and without each of its loads.
        positions = images * self.height * columns.output / tiles
        blocks = len(channels.outputs) / groups
        steps = channels.depth_blocks * rows.kernel * columns.kernel / chunks
        step, finish = self._step_and_finish(positions)
        compute = blocks * (steps * step + finish / chunks) + PARTITION_CYCLES
        latency = self.options.dram_latency
        save = blocks * positions * output_width * latency
        load_source = source * latency * positions / (height * width) + PARTITION_CYCLES * bool(source)
        load_weights = (
            blocks * (steps * array + stage.record_size / chunks) * latency * (not self.share.pinned)
        )
        with_source, with_weights = source_loads / partitions, 1 / tiles if keeps_weights else 1.0
        cycles = 0.0
        for source_share, source_cycles in ((with_source, load_source), (1 - with_source, 0.0)):
            for weights_share, weights_cycles in ((with_weights, load_weights), (1 - with_weights, 0.0)):
                dma = source_cycles + weights_cycles + save / chunks
                cycles += source_share * weights_share * (max(dma, compute) if overlaps else dma + compute)
        if not overlaps:
            return Plan(cycles * partitions, tiling, needs)
        # The first loads and the last save have nothing to hide behind, but for the stages of other stripes.
        exposed = (load_source + load_weights + compute + save - cycles) * (EXPOSED if self.share.rows else 1)
        return Plan(
            (cycles + blocks * steps * _STEP_PENALTY + _PARTITION_PENALTY) * partitions + exposed,
            tiling,
            needs,
        )


def _evenly(total: int, most: int) -> int:
    return divide_up(total, divide_up(total, most))


def _halvings(count: int) -> list[int]:
    counts = [count]
    while counts[-1] > 1:
        counts.append(divide_up(counts[-1], 2))
    return counts
