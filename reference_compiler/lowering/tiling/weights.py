"""Lays out a window's weights for the array, and says which input channels each block of outputs reads."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from reference_compiler.ir.instructions import ELEMENT_BYTES
from reference_compiler.ir.stage import Filter, WindowStage
from reference_compiler.ir.view import View
from reference_compiler.lowering.tiling.transfers import divide_up, spans


class Channels:
    """A pool is like a depthwise filter. Grouped filters become dense ones with zeros between the groups.

    A filter that runs `lanewise` leaves the array out, and so has one row of weights and no zeros.
    """

    def __init__(self, window: WindowStage, array_size: int, lanewise: bool = False) -> None:
        self.array_size, self.lanewise = array_size, lanewise
        inputs, outputs = window.source.shape[-1], window.output.shape[-1]
        groups = window.kernel.groups if isinstance(window.kernel, Filter) else inputs
        self.group_inputs, self.group_outputs = inputs // groups, outputs // groups
        self.outputs = spans(outputs, array_size)
        self.inputs = [
            range(
                block.start // self.group_outputs * self.group_inputs,
                divide_up(block.stop, self.group_outputs) * self.group_inputs,
            )
            for block in self.outputs
        ]
        self.shared = self.inputs[0] == self.inputs[-1]
        """Every block of outputs reads the same inputs."""
        depth = max(map(len, self.inputs))
        self.depth_blocks = divide_up(depth, array_size)
        self.array_rows = 1 if lanewise else min(depth, array_size)
        self.aligned = not any(inputs.start % array_size for inputs in self.inputs)
        """Each block of outputs reads from the start of a block of inputs."""

    def read(self, block: int, depth_blocks: range) -> range:
        return self.inputs[block][depth_blocks.start * self.array_size : depth_blocks.stop * self.array_size]

    def written(self, blocks: range) -> range:
        return range(self.outputs[blocks[0]].start, self.outputs[blocks[-1]].stop)


class Weights:
    """In local memory: by block of outputs, block of inputs, tap and row of the array."""

    def __init__(self, kernel: Filter, channels: Channels) -> None:
        self._kernel, self._channels = kernel, channels
        self.dtype = kernel.weight_type
        self.width = ELEMENT_BYTES[self.dtype]
        self._parts: dict[tuple[range, ...], tuple[View, int]] = {}

    def part(self, blocks: range, depth_blocks: range, rows: range, columns: range) -> tuple[View, int]:
        """The weights for one partition, and the local vectors that each block of outputs takes of them."""
        channels, matrix = self._channels, self._kernel.weights
        if isinstance(matrix, View):
            read, written = channels.read(blocks[0], depth_blocks), channels.written(blocks)
            if len(matrix.shape) == 2:
                view = matrix.take(read, written)
            else:
                count = divide_up(len(read), channels.array_size)
                whole_blocks = range(read.start, read.start + count * channels.array_rows)
                shape = len(rows), len(columns), count, channels.array_rows, len(written)
                view = (
                    matrix.take(rows, columns, whole_blocks, written)
                    .split_axes(shape)
                    .permute((2, 0, 1, 3, 4))
                )
            return view, math.prod(view.shape[:-1]) * self.width
        if (key := (blocks, depth_blocks, rows, columns)) not in self._parts:
            view = self._packed.take(*key, range(channels.array_rows), range(channels.array_size))
            self._parts[key] = view, math.prod(view.shape[1:-1]) * self.width
        return self._parts[key]

    @cached_property
    def _packed(self) -> View:
        channels, values = self._channels, self._kernel.weights
        assert not isinstance(values, View)
        filters, height, width, depth = values.shape
        blocks, lanes = len(channels.outputs), channels.array_size
        shape = blocks * lanes, channels.depth_blocks * channels.array_rows, height, width
        dense = np.full(shape, self._kernel.weight_zero_point, values.dtype)
        if self._kernel.groups == 1 or channels.lanewise:
            dense[:filters, :depth] = values.transpose(0, 3, 1, 2)
        else:
            outputs = np.arange(filters)
            block_starts = np.array([inputs.start for inputs in channels.inputs])[outputs // lanes]
            starts = outputs // channels.group_outputs * depth - block_starts
            dense[outputs[:, None], starts[:, None] + np.arange(depth)] = values.transpose(0, 3, 1, 2)
        split = dense.reshape(blocks, lanes, channels.depth_blocks, channels.array_rows, height, width)
        return View.constant("weights", split.transpose(0, 2, 4, 5, 3, 1))
