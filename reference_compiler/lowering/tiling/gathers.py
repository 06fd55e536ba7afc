"""Tiles a gather. Its values pass through local memory, and the compute unit takes no part."""

from __future__ import annotations

import itertools

from reference_compiler.ir.instructions import ELEMENT_BYTES
from reference_compiler.ir.stage import Gather
from reference_compiler.lowering.tiling.emitter import Emitter
from reference_compiler.lowering.tiling.local_memory import DoesNotFit, SpaceRequest
from reference_compiler.lowering.tiling.transfers import divide_up, spans


class GatherTiler:
    def __init__(self, stage: Gather, emitter: Emitter) -> None:
        self.stage, self.emitter = stage, emitter
        width = ELEMENT_BYTES[stage.source.dtype]
        if width > emitter.local_depth:
            raise DoesNotFit(width, 0)
        outer, count, inner = stage.output.shape
        room = max(emitter.local_depth // (2 * width), 1)
        blocks = min(divide_up(inner, emitter.array_size), room)
        count = min(count, room // blocks)
        outer = min(outer, room // (blocks * count))
        self.box = outer, count, blocks * emitter.array_size
        self.request = SpaceRequest(outer * count * blocks * width)

    def emit(self) -> None:
        stage, emitter = self.stage, self.emitter
        (ring,) = emitter.allocate([self.request])
        for outer, chosen, inner in itertools.product(*map(spans, stage.output.shape, self.box)):
            source = stage.source.take(outer, range(stage.source.shape[1]), inner)
            slot = emitter.gather(ring, source, stage.indices.take(chosen))
            emitter.save(slot, stage.output.take(outer, chosen, inner))
            emitter.end_partition()
