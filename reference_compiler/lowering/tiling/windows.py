"""Tiles convolutions, matrix products and pools."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial

from reference_compiler.ir import instructions
from reference_compiler.ir.cascade import Tiled
from reference_compiler.ir.chip import ChipBuffer, Placed
from reference_compiler.ir.instructions import ELEMENT_BYTES, Row
from reference_compiler.ir.stage import Filter, Pool, WindowAxis, WindowStage
from reference_compiler.ir.task import Kind
from reference_compiler.ir.unit import Options
from reference_compiler.ir.view import Buffer
from reference_compiler.lowering.tiling.emitter import Emitter, Rings
from reference_compiler.lowering.tiling.local_memory import SpaceRequest
from reference_compiler.lowering.tiling.output_stage import OutputStage
from reference_compiler.lowering.tiling.taps import Rectangle, Taps, walk
from reference_compiler.lowering.tiling.tiler import Estimate, Share
from reference_compiler.lowering.tiling.transfers import divide_up, spans, two_levels
from reference_compiler.lowering.tiling.vector_code import Tile, VectorCode
from reference_compiler.lowering.tiling.weights import Channels, Weights
from reference_compiler.lowering.tiling.window_plan import CONSTANT_RINGS, Planner, Tiling
from reference_compiler.machine.isa import Simd
from reference_compiler.numerics.fixed_point import INT32_MIN

_Chunk = tuple[range, range, Taps]
"""Input channels, their blocks, and taps."""


class WindowTiler:
    def __init__(self, stage: WindowStage, options: Options, lanewise: bool = False) -> None:
        self.stage, self.options = stage, options
        self.channels = Channels(stage, options.array_size, lanewise)
        self.code = VectorCode(stage.result.value)
        kernel = stage.kernel if isinstance(stage.kernel, Filter) else None
        self.weights = Weights(kernel, self.channels) if kernel else None
        self.output_stage = OutputStage(
            options, stage.result, self.code.codes, kernel.bias if kernel else None
        )

    def _planner(self, share: Share) -> Planner:
        width = self.weights.width if self.weights else 0
        return Planner(self.stage, self.channels, self.code, self.output_stage, width, self.options, share)

    def estimate(self, on_chip: Mapping[Buffer, ChipBuffer], rows: int | None) -> Estimate:
        return self._planner(Share(0, on_chip, rows)).estimate()

    def plan(self, share: Share) -> Tiled:
        cycles, tiling, needs = self._planner(share).best()
        rings = Rings([SpaceRequest(*each) for each in needs], CONSTANT_RINGS * share.pinned)
        return Tiled(cycles, self._fewest_instructions(tiling, share), partial(self._emit, tiling, rings))

    def _fewest_instructions(self, tiling: Tiling, share: Share) -> int:
        """The steps of the sums, and the loads of what is not kept."""
        window, (depth, *taps) = self.stage, tiling.chunk
        depths = [divide_up(len(read), self.options.array_size) for read in self.channels.inputs]
        steps = window.output.shape[0] * sum(depths)
        parts = [divide_up(each, depth) for each in depths[:: tiling.group]]
        partitions = window.output.shape[0] * sum(parts)
        loads_input = not tiling.keeps_input and window.source.buffer not in share.on_chip
        for axis, size, chunk in zip((window.rows, window.columns), tiling.tile, taps, strict=True):
            runs = [axis.runs(part, range(axis.kernel)) for part in spans(axis.output, size)]
            steps *= sum(map(len, runs))
            chunks = [len({run.tap // chunk for run in each}) for each in runs]
            partitions, parts = partitions * sum(chunks), [each * min(chunks) for each in parts]
            # Otherwise two chunks of taps may read the same inputs.
            loads_input &= not axis.transposed and (
                chunk == axis.kernel or axis.reach(size, chunk) < axis.input
            )
        # Only what has more parts than a ring has slots is sure to be gone when it is wanted again.
        slots = 1 + tiling.overlaps
        loads_input &= min(parts) > slots
        loads_weights = bool(self.weights) and not tiling.keeps_weights and sum(parts) > slots
        return steps * (2 if self.weights else 1) + partitions * (loads_input + loads_weights)

    def _emit(self, tiling: Tiling, rings: Rings, emitter: Emitter, rows: range | None) -> None:
        window, self.emitter = self.stage, emitter
        rows = range(window.rows.output) if rows is None else rows
        renewed = rings.renew(emitter)
        self.weight_ring, self.records, self.tables, self.source, self.output, self.scratch, self.bias = (
            renewed
        )
        depth, tap_rows, tap_columns = tiling.chunk
        tap_chunks = list(
            itertools.product(spans(window.rows.kernel, tap_rows), spans(window.columns.kernel, tap_columns))
        )
        groups = spans(len(self.channels.outputs), tiling.group)
        bands = (rows[part.start : part.stop] for part in spans(len(rows), tiling.tile[0]))
        for tile in itertools.product(bands, spans(window.columns.output, tiling.tile[1])):
            live = [taps for chunk in tap_chunks if (taps := Taps(window, self.channels, tile, chunk))]
            if live and not self.weights:
                live[0].open_with_a_whole_tap()
            chunks = list(itertools.product(spans(self.channels.depth_blocks, depth), live))
            for image in range(window.output.shape[0]):
                self._input_image, self._output_image = window.source.at([image]), window.output.at([image])
                for blocks in groups:
                    read = ((self.channels.read(blocks[0], each), each, taps) for each, taps in chunks)
                    self._group(tile, blocks, [chunk for chunk in read if chunk[0]])

    def _group(self, tile: Rectangle, blocks: range, chunks: list[_Chunk]) -> None:
        emitter, stage = self.emitter, self.output_stage
        positions = len(tile[0]) * len(tile[1])
        # A tile that lies wholly on padding still has a bias.
        turns: list[_Chunk | None] = [*chunks] or [None]
        for number, chunk in enumerate(turns):
            first, last = number == 0, number == len(turns) - 1
            sums = self._sums(blocks, *chunk) if chunk else None
            wanted = blocks if self.weights else range(1)
            records = stage.fetch_records(emitter, self.records, wanted) if first or last else 0
            biases = self._biases(blocks, records) if first and not (chunk and chunk[2].opens) else []
            target = None
            if last:
                written = self._output_image.take(*tile, self.channels.written(blocks))
                target = emitter.write(self.output, written)
            for index in range(len(blocks)):
                if biases:
                    emitter.compute(*self._start(positions, *biases[index]))
                if sums is not None:
                    emitter.compute(sums[index])
                if target:
                    self._finish(
                        tile, records + index * stage.record_size * bool(self.weights), target, index
                    )
            emitter.end_partition()

    def _biases(self, blocks: range, records: int) -> list[tuple[str, int]]:
        """The type and local address of each block's. A constant one starts the block's record."""
        dtype, start, size = self.output_stage.bias_type, records, self.output_stage.record_size
        if bias := self.stage.computed_bias:
            start = self.emitter.fetch(self.bias, bias.take(self.channels.written(blocks))).start
            dtype, size = bias.dtype, ELEMENT_BYTES[bias.dtype]
        return [(dtype, start + index * size) for index in range(len(blocks))]

    def _start(self, positions: int, bias_type: str, bias: int) -> Iterator[Row]:
        if self.weights:
            yield instructions.move_in(bias_type, (1, 1), (bias, 0, 0), (0, 0, 0))
            if positions > 1:
                yield instructions.simd(Simd.MOVE, (positions - 1, 1), (1, 1, 0), None, (0, 0, 0))
        else:
            start = INT32_MIN if self.stage.kernel is Pool.MAX else 0
            yield instructions.simd(Simd.MOVE, (positions, 1), (0, 1, 0), None, start)

    def _sums(self, blocks: range, channels: range, depth_blocks: range, taps: Taps) -> list[Row]:
        """Fetches a chunk's operands, and gives each block of outputs the instructions that add it up."""
        source = self.emitter.read(self.source, self._input_image.take(*taps.reads, channels))
        start = size = 0
        if self.weights:
            view, size = self.weights.part(blocks, depth_blocks, *taps.taps)
            start = self.emitter.fetch(self.weight_ring, view, Kind.WEIGHTS).start
        return [taps.sums(source, len(channels), start + block * size) for block in range(len(blocks))]

    def _finish(self, tile: Rectangle, record: int, target: Placed, block: int) -> None:
        emitter, stage, window = self.emitter, self.output_stage, self.stage
        if window.kernel is Pool.AVERAGE:
            counted = itertools.product(_counts(window.rows, tile[0]), _counts(window.columns, tile[1]))
            for (rows, down), (columns, across) in counted:
                sums = walk((rows, columns), tile)
                emitter.compute(
                    instructions.simd(Simd.ROUND_DIVIDE, (len(columns), len(rows)), sums, sums, down * across)
                )
        (height, width), store = map(len, tile), partial(stage.store, emitter, self.tables, record)
        scratch = emitter.claim(self.scratch).start if stage.scratch_width else 0
        result = self.code.emit(emitter, Tile(height * width, 0, None, store, scratch))
        walks = [
            each
            for part, address in target.runs(range(height))
            for each in two_levels(
                [(part.stop - part.start, target.strides[0], width), (width, target.strides[1], 1)],
                address + block * target.block,
                result + part.start * width,
            )
        ]
        store(window.result, walks)


def _counts(axis: WindowAxis, outputs: range) -> Iterator[tuple[range, int]]:
    """Runs of outputs whose windows have so many taps inside the input."""
    counts = Counter(output for run in axis.runs(outputs, range(axis.kernel)) for output in run.outputs)
    for count, group in itertools.groupby(outputs, counts.__getitem__):
        first, *others = group
        yield range(first, first + len(others) + 1), count
