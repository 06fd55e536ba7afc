"""Tiles a gather. Its values pass through local memory, and the compute unit takes no part."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from reference_compiler.ir.cascade import Tiled
from reference_compiler.ir.instructions import ELEMENT_BYTES
from reference_compiler.ir.stage import Gather
from reference_compiler.ir.unit import Options
from reference_compiler.ir.view import Buffer
from reference_compiler.lowering.tiling.emitter import Emitter
from reference_compiler.lowering.tiling.local_memory import DoesNotFit, SpaceRequest
from reference_compiler.lowering.tiling.tiler import Estimate, Share
from reference_compiler.lowering.tiling.transfers import divide_up, spans, vectors
from reference_compiler.tflite.model import Shape


@dataclass(frozen=True)
class GatherTiler:
    stage: Gather
    options: Options

    def estimate(self, on_chip: Collection[Buffer], rows: int | None) -> Estimate:
        moved = vectors(self.stage.output, self.options.array_size)
        return Estimate(0, moved, moved, 0, min(moved, self.options.useful_tile))

    def plan(self, share: Share) -> Tiled:
        width, lanes = ELEMENT_BYTES[self.stage.source.dtype], self.options.array_size
        if width > share.memory:
            raise DoesNotFit(width, 0)
        outer, count, inner = self.stage.output.shape
        room = max(share.memory // (2 * width), 1)
        blocks = min(divide_up(inner, lanes), room)
        count = min(count, room // blocks)
        outer = min(outer, room // (blocks * count))
        box, request = (outer, count, blocks * lanes), SpaceRequest(outer * count * blocks * width)
        cycles = 2 * vectors(self.stage.output, lanes) * self.options.dram_latency
        tiles = math.prod(map(divide_up, self.stage.output.shape, box))
        return Tiled(cycles, 2 * tiles, partial(self._emit, box, request))

    def _emit(self, box: Shape, request: SpaceRequest, emitter: Emitter, _: range | None) -> None:
        stage, (ring,) = self.stage, emitter.allocate([request])
        for outer, chosen, inner in itertools.product(*map(spans, stage.output.shape, box)):
            source = stage.source.take(outer, range(stage.source.shape[1]), inner)
            slot = emitter.gather(ring, source, stage.indices.take(chosen))
            emitter.save(slot, stage.output.take(outer, chosen, inner))
            emitter.end_partition()
