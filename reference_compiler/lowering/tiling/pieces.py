"""Cuts a copy or a map with any strides into pieces that fill lanes, and those into tiles."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from reference_compiler.ir.chip import Placed
from reference_compiler.ir.instructions import ELEMENT_BYTES
from reference_compiler.ir.stage import Copy, Map
from reference_compiler.ir.view import View, merge_axes
from reference_compiler.lowering.tiling.transfers import divide_up, spans
from reference_compiler.tflite.model import Shape


class Piece(NamedTuple):
    """Positions that fill so many lanes. A view has the kept axes, the reduced ones, then the lanes."""

    kept: Shape
    reduced: Shape
    lanes: int
    output: View
    operands: list[View]


def keeps_lanes(stage: Copy | Map) -> bool:
    """Whether its last axis can lie across the lanes, as it does in a buffer on the chip."""
    return all(view.fills_lanes or not view.strides[-1] for view in (*stage.reads, stage.output))


def stripe_of(stage: Copy | Map, rows: range | None) -> Copy | Map:
    if rows is None:
        return stage
    output, *reads = (view.along(1, rows) for view in (stage.output, *stage.reads))
    return (
        Copy(reads[0], output)
        if isinstance(stage, Copy)
        else replace(stage, operands=tuple(reads), output=output)
    )


def first_rows(stage: Copy | Map, rows: int | None) -> range | None:
    return None if rows is None else range(min(rows, stage.output.shape[1]))


def pieces_of(stage: Copy | Map, array_size: int, on_chip: bool = False) -> list[list[Piece]]:
    """The full blocks of lanes and the rest. Pieces that make the same outputs are in one list."""
    shape = stage.reads[0].shape
    views = [stage.output.broadcast(shape), *stage.reads]
    given, single = list(zip(shape, *(view.strides for view in views), strict=True)), (1,) * (len(views) + 1)
    if on_chip:
        axes = merge_axes(given[:-1])
        size, *steps = given[-1] if shape and shape[-1] > 1 else single
    else:
        axes = merge_axes(given)
        # The compute unit can spread one lane over all, or reduce them to one, and the DMA unit cannot.
        allowed = {1} if isinstance(stage, Copy) else {0, 1}
        size, *steps = axes.pop() if axes and allowed.issuperset(axes[-1][1:]) else single

    pieces = []
    full, left = divmod(size, array_size)
    for first, blocks, lanes in ((0, full, array_size), (full, 1, left)):
        if not blocks or not lanes:
            continue
        with_blocks = [*axes, (blocks, *(step * array_size for step in steps))]
        kept, reduced = (
            [axis for axis in with_blocks if bool(axis[1]) is is_kept] for is_kept in (True, False)
        )
        sizes, *strides = zip(*kept, *reduced, strict=True)
        output, *operands = (
            View(
                view.buffer,
                view.offset + first * array_size * step,
                (*sizes, lanes if step else 1),
                (*own, 1),
            )
            for view, own, step in zip(views, strides, steps, strict=True)
        )
        pieces.append(Piece(sizes[: len(kept)], sizes[len(kept) :], lanes, output, operands))
    return [[piece] for piece in pieces] if steps[0] else [pieces]


def box_of(shape: Shape, capacity: int) -> Shape:
    """A tile of at most so many positions: whole inner axes, and an even share of the next."""
    sizes = []
    for size in reversed(shape):
        sizes.append(divide_up(size, divide_up(size, capacity)))
        capacity //= sizes[-1]
    return tuple(reversed(sizes))


def tiles_of(shape: Shape, box: Shape) -> Iterator[tuple[range, ...]]:
    return itertools.product(*map(spans, shape, box))


def distinct_part(view: View, tile: Sequence[range]) -> View:
    """The tile's values, each once however often it is broadcast."""
    ranges = (taken if stride else range(1) for taken, stride in zip(tile, view.strides, strict=False))
    return view.take(*ranges, range(view.shape[-1]))


def broadcast_strides(placed: Placed, distinct: View) -> tuple[int, ...]:
    return tuple(stride * (size > 1) for size, stride in zip(distinct.shape, placed.strides, strict=False))


def vectors_moved(view: View) -> int:
    """The vectors of a piece's view."""
    steps = zip(view.shape[:-1], view.strides, strict=False)
    return math.prod(size for size, stride in steps if stride) * ELEMENT_BYTES[view.dtype]


def positions_in(groups: list[list[Piece]]) -> list[int]:
    return [math.prod(piece.kept + piece.reduced) for group in groups for piece in group]
