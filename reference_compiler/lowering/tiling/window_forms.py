"""Other ways to write a stage as windows, which compute the same and may cost less."""

from __future__ import annotations

import itertools
import sys
from dataclasses import replace

import numpy as np

from reference_compiler.ir.instructions import ELEMENT_BYTES
from reference_compiler.ir.stage import Copy, Filter, WindowAxis, WindowStage
from reference_compiler.ir.vector import ACCUMULATED
from reference_compiler.ir.view import View, merge_axes
from reference_compiler.lowering.arithmetic import stored
from reference_compiler.lowering.tiling.transfers import divide_up


def without_skipped_pixels(window: WindowStage) -> WindowStage:
    """With one tap along an axis, the stride moves into the view, so what it steps over is never loaded."""
    source, axes = window.source, [window.rows, window.columns]
    for number, axis in enumerate(axes):
        read = range(0, axis.output * axis.stride, axis.stride)
        if axis.kernel == 1 and not axis.padding and not axis.transposed and read[-1] < axis.input:
            source, axes[number] = source.along(number + 1, read), WindowAxis(axis.output, axis.output)
    if source is window.source:
        return window
    return replace(window, source=source, rows=axes[0], columns=axes[1])


def is_diagonal(window: WindowStage) -> bool:
    """Whether each output channel is its own input channel times constants."""
    kernel = window.kernel
    if not isinstance(kernel, Filter) or isinstance(kernel.weights, View):
        return False
    return 1 < kernel.groups == window.source.shape[3] == window.output.shape[3]


def as_interleaving(copy: Copy, array_size: int) -> list[Copy | WindowStage]:
    """A few planes become pixels on the array, with weights of 0 and 1. DMA would move one value at a time.

    Empty for any other copy.
    """
    source, output = copy.source, copy.output
    axes = merge_axes(list(zip(source.shape, source.strides, output.strides, strict=True)))
    if len(axes) not in (2, 3) or ELEMENT_BYTES[output.dtype] > 2:
        return []
    (batch, *between), (pixels, *along), (planes, plane, step) = [(1, 0, 0), *axes][-3:]
    count, left = divmod(pixels, array_size)
    if (*along, step) != (1, planes, 1) or planes > array_size or not count:
        return []
    rows = source._replace(
        shape=(batch, count, planes, array_size), strides=(between[0], array_size, plane, 1)
    )
    width = array_size * planes
    mixed = output._replace(shape=(batch, count, 1, width), strides=(between[1], width, width, 1))
    ones = np.eye(width, dtype=np.int8).reshape(width, 1, array_size, planes).transpose(0, 1, 3, 2)
    kernel, result = Filter(ones, np.zeros(width, np.int64), 0, 0), stored(ACCUMULATED, output.dtype)
    rest = (
        View(view.buffer, view.offset + (pixels - left) * strides[1], (batch, left, planes), strides)
        for view, strides in ((source, (between[0], 1, plane)), (output, (between[1], planes, 1)))
    )
    window = WindowStage(rows, mixed, WindowAxis(count, count), WindowAxis(planes, 1, planes), kernel, result)
    return [window, Copy(*rest)] if left else [window]


def with_columns_as_channels(
    window: WindowStage, array_size: int, most: int = sys.maxsize
) -> list[WindowStage]:
    """A row of the filter covers contiguous bytes, so neighbouring pixels can share the lanes.

    Columns where the filter hangs over the edge get stages of their own. At `most` so many outputs share
    a vector. Empty where nothing is gained.
    """
    kernel, source, axis = window.kernel, window.source, window.columns
    depth = source.shape[3]
    if (
        not isinstance(kernel, Filter)
        or isinstance(kernel.weights, View)
        or kernel.computed_bias is not None
        or kernel.groups > 1
        or axis.transposed
        or axis.dilation > 1
        or source.strides[2] != depth
        or divide_up(axis.kernel * depth, array_size) == axis.kernel * divide_up(depth, array_size)
    ):
        return []

    def taps_inside(output: int) -> range:
        first = output * axis.stride - axis.padding
        return range(max(-first, 0), min(axis.input - first, axis.kernel))

    stages = []
    for taps, group in itertools.groupby(range(axis.output), taps_inside):
        if not taps:
            return []
        first, *others = group
        columns = range(first, first + len(others) + 1)
        # Lanes that are still free can hold the pixels of the next outputs, which saves loading them again.
        spare_pixels = -len(taps) * depth % array_size // depth
        adjacent = window.output.strides[2] == window.output.shape[3]
        together = min(1 + spare_pixels // axis.stride, len(columns), most) if adjacent else 1
        whole = len(columns) // together * together
        parts = (columns[:whole], together), (columns[whole:], len(columns) - whole)
        stages += [_one_tap_wide(window, kernel, taps, *part) for part in parts if part[0]]
    return stages


def _one_tap_wide(
    window: WindowStage, kernel: Filter, taps: range, columns: range, together: int
) -> WindowStage:
    """So many neighbouring outputs become one, with as many times the channels."""
    assert not isinstance(kernel.weights, View)
    source, axis = window.source, window.columns
    filters, height, _, depth = kernel.weights.shape
    count, pixels = len(columns) // together, (together - 1) * axis.stride + len(taps)
    rows = View(
        source.buffer,
        source.offset + (columns.start * axis.stride - axis.padding + taps.start) * depth,
        (*source.shape[:2], count, pixels * depth),
        (*source.strides[:2], together * axis.stride * depth, 1),
    )
    weights = np.full(
        (together, filters, height, pixels, depth), kernel.weight_zero_point, kernel.weights.dtype
    )
    for number, start in enumerate(range(0, together * axis.stride, axis.stride)):
        weights[number, :, :, start : start + len(taps)] = kernel.weights[:, :, taps.start : taps.stop]
    wide = replace(
        kernel,
        weights=weights.reshape(together * filters, height, 1, -1),
        bias=np.tile(kernel.bias, together),
    )
    output = window.output.along(2, columns).split_axes((*window.output.shape[:2], count, together * filters))
    return WindowStage(rows, output, window.rows, WindowAxis(count, count), wide, window.result)
