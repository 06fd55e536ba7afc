"""The constants that a stage feeds to the output stage, and the instructions that load and use them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from reference_compiler.ir import instructions
from reference_compiler.ir.instructions import ELEMENT_BYTES, Walks
from reference_compiler.ir.task import Kind
from reference_compiler.ir.unit import Options
from reference_compiler.ir.vector import Codes
from reference_compiler.ir.view import View
from reference_compiler.lowering.tiling.emitter import Emitter
from reference_compiler.lowering.tiling.local_memory import Ring, SpaceRequest
from reference_compiler.lowering.tiling.transfers import divide_up, spans
from reference_compiler.machine.isa import LookupMode, RescaleMode
from reference_compiler.numerics.fixed_point import INT32_MAX, Integers, Rescale, Rounding
from reference_compiler.tflite.model import Array

_MODES = {
    Rounding.DOUBLE: RescaleMode.DOUBLE,
    Rounding.HALF_UP: RescaleMode.SINGLE,
    Rounding.FLOAT64: RescaleMode.FLOAT64,
}
_TABLE_SHARE = 4
"""Tables get at most this fraction of local memory. A larger one is loaded in pieces."""


class OutputStage:
    """Each block of output channels has a record: its bias, then the parameters of each rescale."""

    def __init__(
        self, options: Options, result: Codes, inner: Sequence[Codes], bias: Integers | None = None
    ) -> None:
        self._lanes = lanes = options.array_size
        self._blocks = 1 if bias is None else divide_up(len(bias), lanes)
        self.scratch_width = max((ELEMENT_BYTES[codes.dtype] for codes in inner), default=0)

        self.bias_type = "int32" if bias is None or np.abs(bias).max() <= INT32_MAX else "int64"
        self._bias = bias
        self._parts: dict[range, View] = {}
        self.record_size = 0 if bias is None else ELEMENT_BYTES[self.bias_type]
        self._rescales: dict[Codes, int] = {}
        for codes in (*inner, result):
            if codes.rescale:
                self._rescales[codes] = self.record_size
                self.record_size += ELEMENT_BYTES[_multiplier_type(codes.rescale)] + 1

        self._tables = {
            id(codes.table): View.constant("table", self._in_vectors(codes.table, codes.dtype))
            for codes in (*inner, result)
            if codes.table is not None
        }
        longest = max((table.shape[0] for table in self._tables.values()), default=0)
        share = options.local_depth // (_TABLE_SHARE * max(len(self._tables), 1))
        # Pieces are a multiple of eight vectors, so that no entry is cut in two.
        self.table_request = SpaceRequest(min(longest, max(share // 8, 1) * 8), len(self._tables))

    @cached_property
    def _records(self) -> View:
        parts = [] if self._bias is None else [self._in_blocks(self._bias, self.bias_type)]
        for rescale in filter(None, (codes.rescale for codes in self._rescales)):
            shifts = np.minimum(np.maximum(rescale.shift, -128), 127)
            parts += (
                self._in_blocks(rescale.multiplier, _multiplier_type(rescale)),
                self._in_blocks(shifts, "int8"),
            )
        return View.constant("records", np.concatenate(parts, axis=1))

    def _in_blocks(self, values: Integers, dtype: str) -> Array:
        """[blocks, vectors, bytes], from values that repeat over the channels."""
        lanes = values.astype(dtype).take(np.arange(self._blocks * self._lanes), mode="wrap")
        return lanes.view(np.uint8).reshape(self._blocks, -1, self._lanes)

    def _in_vectors(self, table: Integers, dtype: str) -> Array:
        data = table.astype(dtype).tobytes()
        return np.frombuffer(data + bytes(-len(data) % self._lanes), np.uint8).reshape(-1, self._lanes)

    @property
    def table_vectors(self) -> int:
        return self.table_request.size * self.table_request.slots

    def fetch_records(self, emitter: Emitter, ring: Ring, blocks: range = range(1)) -> int:
        if not self.record_size:
            return 0
        if blocks not in self._parts:
            self._parts[blocks] = self._records.along(0, blocks)
        return emitter.fetch(ring, self._parts[blocks], Kind.WEIGHTS).start

    def store(
        self, emitter: Emitter, tables: Ring, record: int, codes: Codes, walks: Iterable[Walks]
    ) -> None:
        """Each of the walks is over local memory and then over the accumulators."""
        rescale, lookup = RescaleMode.NONE, LookupMode.NONE
        if codes.table is not None:
            lookup = LookupMode.INTERPOLATE if codes.interpolates else LookupMode.DIRECT
            self._load_table(emitter, tables, codes.table, codes.dtype)
        if codes.rescale:
            rescale = _MODES[codes.rescale.rounding]
            parameters = record + self._rescales[codes]
            emitter.compute(instructions.load_rescale(_multiplier_type(codes.rescale), parameters))
        settings = int(rescale), codes.zero_point, codes.low, codes.high, int(lookup)
        emitter.compute(*[instructions.move_out(codes.dtype, *each, settings) for each in walks])

    def _load_table(self, emitter: Emitter, ring: Ring, table: Integers, dtype: str) -> None:
        vectors = self._tables[id(table)]
        if vectors is emitter.loaded_table:
            return
        emitter.loaded_table = vectors
        for piece in spans(vectors.shape[0], self.table_request.size):
            slot = emitter.fetch(ring, vectors.along(0, piece), Kind.TABLE)
            start, stop = (
                vector * self._lanes // ELEMENT_BYTES[dtype] for vector in (piece.start, piece.stop)
            )
            emitter.compute(instructions.load_table(dtype, slot.start, range(start, min(stop, len(table)))))


def _multiplier_type(rescale: Rescale) -> str:
    return "int64" if rescale.rounding is Rounding.FLOAT64 else "int32"
