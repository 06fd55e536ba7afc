"""The instructions that add up a window's taps over one tile. Each tap covers a rectangle of pixels."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from reference_compiler.ir import instructions
from reference_compiler.ir.chip import Placed
from reference_compiler.ir.instructions import ELEMENT_BYTES, Row, Walk, Walks, as_matrix
from reference_compiler.ir.stage import Filter, Pool, TapRun, WindowStage
from reference_compiler.lowering.tiling.transfers import divide_up
from reference_compiler.lowering.tiling.weights import Channels
from reference_compiler.machine.encoding import Rows
from reference_compiler.machine.isa import Field, Opcode, Simd

Rectangle = tuple[range, range]

_OTHER, _SOURCE, _WEIGHTS = range(3)
"""What an instruction's local address points into."""
_OPCODE, _LOCAL, _ARRAY_ROWS, _LOAD_WEIGHTS = map(
    int, (Field.OPCODE, Field.A, Field.INNER, Opcode.LOAD_WEIGHTS)
)


class Taps:
    """A rectangle of taps. It is false if they all fall on padding."""

    def __init__(self, window: WindowStage, channels: Channels, tile: Rectangle, taps: Rectangle) -> None:
        self.taps = taps
        self._window, self._channels, self._tile = window, channels, tile
        self._rows, self._columns = window.rows.runs(tile[0], taps[0]), window.columns.runs(tile[1], taps[1])
        self._runs = list(itertools.product(self._rows, self._columns))
        self.opens = False
        """Its first tap stores into the accumulators, which then need no start."""
        self._sums: dict[int, Rows] = {}
        self._placed: dict[tuple[int, int, int], Row] = {}
        self._steps: tuple[Rows, Rows] | None = None

    def __bool__(self) -> bool:
        return bool(self._runs)

    @cached_property
    def reads(self) -> Rectangle:
        return _hull(self._rows), _hull(self._columns)

    def open_with_a_whole_tap(self) -> None:
        """For a pool, which has no bias. It takes a tap that reaches every output, if there is one."""
        for number, (row, column) in enumerate(self._runs):
            if (row.outputs, column.outputs) == self._tile:
                self._runs.insert(0, self._runs.pop(number))
                self.opens = True
                return

    def sums(self, source: Placed, channels: int, weights: int) -> Row:
        """For one block of outputs, from so many input channels and the weights at this local address."""
        # The addresses are those of a few slots.
        if (key := (channels, source.address, weights)) not in self._placed:
            self._placed[key] = self._place(source, channels, weights)
        return self._placed[key]

    def _place(self, source: Placed, channels: int, weights: int) -> Row:
        if self._steps is None:
            each_role, each_row = zip(*self._instructions(source), strict=True)
            self._steps = np.array(each_role), as_matrix(b"".join(each_row))
        roles, steps = self._steps
        if channels not in self._sums:
            self._sums[channels] = self._at_zero(roles, steps, source.block, channels)
        rows = self._sums[channels].copy()
        addresses = rows[..., _LOCAL]
        addresses += np.array((0, source.address, weights)).take(roles)
        return rows.tobytes()

    def _at_zero(self, roles: Rows, steps: Rows, source_block: int, channels: int) -> Rows:
        """The steps for each block of inputs. Most chunks are alike but for their addresses."""
        lanes = self._channels.array_size
        count = divide_up(channels, lanes)
        rows = steps[None].repeat(count, axis=0)
        if count > 1:
            weights_block = len(self.taps[0]) * len(self.taps[1]) * self._array
            rows[..., _LOCAL] += np.arange(count)[:, None] * np.array((0, source_block, weights_block))[roles]
        if channels % lanes or self._channels.array_rows < lanes:
            rows[-1, steps[:, _OPCODE] == _LOAD_WEIGHTS, _ARRAY_ROWS] = channels - (count - 1) * lanes
        return rows

    @property
    def _array(self) -> int:
        kernel = self._window.kernel
        width = ELEMENT_BYTES[kernel.weight_type] if isinstance(kernel, Filter) else 0
        return self._channels.array_rows * width

    def _instructions(self, source: Placed) -> Iterator[tuple[int, Row]]:
        (top, left), (rows, columns) = (part.start for part in self.reads), self.taps
        down, across = source.strides
        array, dtype, kernel = self._array, self._window.source.dtype, self._window.kernel
        spare = len(self._tile[0]) * len(self._tile[1])
        weight_type = kernel.weight_type if isinstance(kernel, Filter) else ""
        for number, (row, column) in enumerate(self._runs):
            inputs = range(row.inputs.start - top, row.inputs.stop - top, row.inputs.step)
            start = (column.inputs.start - left) * across - source.address
            parts: list[Walks] = [
                (
                    (len(column.outputs), len(row.outputs[part])),
                    (address + start, column.inputs.step * across, inputs.step * down),
                    walk((row.outputs[part], column.outputs), self._tile),
                )
                for part, address in source.runs(inputs)
            ]
            if not isinstance(kernel, Filter):
                opens = self.opens and not number
                for counts, local, sums in parts:
                    if opens or kernel is Pool.AVERAGE:
                        yield _SOURCE, instructions.move_in(dtype, counts, local, sums, accumulate=not opens)
                    else:
                        tap = sums[0] + spare, sums[1], sums[2]
                        yield _SOURCE, instructions.move_in(dtype, counts, local, tap)
                        yield _OTHER, instructions.simd(Simd.MAX, counts, sums, sums, tap)
                continue
            weights = ((row.tap - rows.start) * len(columns) + column.tap - columns.start) * array
            if not self._channels.lanewise:
                height = self._channels.array_rows
                yield (
                    _WEIGHTS,
                    instructions.load_weights(weight_type, weights, height, kernel.weight_zero_point),
                )
                for walks in parts:
                    yield _SOURCE, instructions.mat_mul(dtype, *walks, kernel.input_zero_point)
                continue
            held = 2 * spare, 0, 0
            yield (
                _WEIGHTS,
                instructions.move_in(weight_type, (1, 1), (weights, 0, 0), held, kernel.weight_zero_point),
            )
            for counts, local, sums in parts:
                tap = sums[0] + spare, sums[1], sums[2]
                yield _SOURCE, instructions.move_in(dtype, counts, local, tap, kernel.input_zero_point)
                # With the weights as the first operand, only one stride differs from the addition's.
                yield _OTHER, instructions.simd(Simd.MULTIPLY, counts, tap, held, tap)
                yield _OTHER, instructions.simd(Simd.ADD, counts, sums, sums, tap)


def _hull(runs: list[TapRun]) -> range:
    return range(min([run.inputs[0] for run in runs]), max([run.inputs[-1] for run in runs]) + 1)


def walk(part: Rectangle, whole: Rectangle) -> Walk:
    """Over part of a tile in the accumulators, which is row-major from address 0."""
    (rows, columns), pitch = part, len(whole[1])
    return (
        (rows.start - whole[0].start) * pitch + columns.start - whole[1].start,
        columns.step,
        rows.step * pitch,
    )
