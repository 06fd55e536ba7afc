"""Walks of any number of strided axes, as instructions with two levels of stride."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

from reference_compiler.ir import instructions
from reference_compiler.ir.chip import Placed
from reference_compiler.ir.dram import Address
from reference_compiler.ir.instructions import ELEMENT_BYTES, Counts, Row, Walk, Walks
from reference_compiler.ir.view import View, merge_axes
from reference_compiler.machine.isa import INDEX_BYTES, Direction
from reference_compiler.tflite.model import Shape


def two_levels(axes: Sequence[tuple[int, ...]], first: int, second: int) -> list[Walks]:
    """Each axis is a size and a stride on either side. The two longest go into the instruction."""
    return [
        (counts, (first + a0, a1, a2), (second + b0, b1, b2))
        for counts, (a0, a1, a2), (b0, b1, b2) in _two_levels(tuple(axes))
    ]


@lru_cache(maxsize=256)
def _two_levels(axes: tuple[tuple[int, ...], ...]) -> list[Walks]:
    inner, outer, *rest = *sorted(merge_axes(axes), key=lambda axis: -axis[0]), (1, 0, 0), (1, 0, 0)
    starts = [(0, 0)]
    for size, one, other in rest:
        starts = [(first + i * one, second + i * other) for first, second in starts for i in range(size)]
    return [
        ((inner[0], outer[0]), (first, inner[1], outer[1]), (second, inner[2], outer[2]))
        for first, second in starts
    ]


def transfer(direction: Direction, view: View, buffer: Address, local: Placed, array_size: int) -> list[Row]:
    (bank, address), dtype = buffer, view.buffer.dtype
    width, start = ELEMENT_BYTES[dtype], local.address
    address += view.offset * width
    moves = _moves(view.shape, view.strides, local.strides, local.block, width, array_size)
    return [
        instructions.dma(direction, bank, dtype, counts, (start + a0, a1, a2), (address + c0, c1, c2), lanes)
        for counts, (a0, a1, a2), (c0, c1, c2), lanes in moves
    ]


def indexed_transfer(
    source: View, indices: View, buffers: tuple[Address, Address], local: int, array_size: int
) -> list[Row]:
    """Loads source[:, indices, :], laid out as `Placed.dense` says. The indices take the outer stride."""
    (bank, address), (index_bank, index_address) = buffers
    width, (outer, limit, channels) = ELEMENT_BYTES[source.dtype], source.shape
    bounds = index_address + indices.offset * INDEX_BYTES, limit
    plane, rows = indices.size * width, []
    full, left = divmod(channels, array_size)
    for first, blocks, lanes in ((0, full, array_size), (full, 1, left)):
        axes = (blocks, outer * plane, array_size * width), (outer, plane, source.strides[0] * width)
        (turns, here, there), (inner, *strides) = sorted(axes)
        for turn in range(turns if lanes else 0):
            start = address + (source.offset + first * array_size) * width + turn * there
            walks = (
                (local + first * outer * plane + turn * here, strides[0], width),
                (start, strides[1], source.strides[1] * width),
            )
            rows.append(
                instructions.gather(
                    (bank, index_bank), source.dtype, (inner, indices.size), *walks, lanes, bounds
                )
            )
    return rows


@lru_cache(maxsize=256)
def _moves(
    view_shape: Shape, strides: Shape, local_strides: Shape, local_block: int, width: int, array_size: int
) -> list[tuple[Counts, Walk, Walk, int]]:
    """From address 0 on both sides, with the lanes that each fills. Most tiles of a stage have one layout."""
    shape, channels = view_shape[:-1], view_shape[-1]
    axes = [
        (size, here, there * width) for size, here, there in zip(shape, local_strides, strides, strict=False)
    ]
    block = local_block, array_size * width
    full, left = divmod(channels, array_size)
    return [
        (*walks, lanes)
        for first, blocks, lanes in ((0, full, array_size), (full, 1, left))
        if blocks and lanes
        for walks in two_levels([(blocks, *block), *axes], first * block[0], first * block[1])
    ]


def vectors(view: View, array_size: int) -> int:
    """That it takes in local memory."""
    *shape, channels = view.shape or (1,)
    return math.prod(shape) * divide_up(channels, array_size) * ELEMENT_BYTES[view.dtype]


def spans(total: int, most: int) -> list[range]:
    return [range(start, min(start + most, total)) for start in range(0, total, most)]


def divide_up(total: int, part: int) -> int:
    return -(-total // part)
