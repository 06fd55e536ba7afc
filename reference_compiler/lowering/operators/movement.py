"""Operators that only move values. Each is a set of copies from one strided view to another."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from reference_compiler.ir.vector import OperandValue
from reference_compiler.ir.view import View
from reference_compiler.lowering import constraints
from reference_compiler.lowering.arithmetic import looked_up
from reference_compiler.lowering.context import Context, Lowering
from reference_compiler.numerics.fixed_point import Integers
from reference_compiler.tflite.kernels.concatenation import concatenation_tables
from reference_compiler.tflite.model import Operator, Tensor
from reference_compiler.tflite.operators import data_inputs, geometry, operand


def _cut(view: View, axis: int, sizes: tuple[int, ...]) -> list[View]:
    ends = itertools.accumulate(sizes)
    return [view.along(axis, range(end - size, end)) for size, end in zip(sizes, ends, strict=True)]


def _reversed(operator: Operator, source: View) -> list[View]:
    for axis in geometry.axes(operator):
        source = source.along(axis, range(source.shape[axis])[::-1])
    return [source]


def _tiled(operator: Operator, source: View) -> list[View]:
    def interleave(repeats: tuple[int, ...], within: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(itertools.chain(*zip(repeats, within, strict=True)))

    shape = interleave(geometry.multiples(operator), source.shape)
    return [source._replace(shape=shape, strides=interleave((0,) * len(source.shape), source.strides))]


def _blocks_moved(operator: Operator, source: View) -> list[View]:
    block, (batch, height, width, depth) = operator.options["block_size"], source.shape
    if operator.name == "DEPTH_TO_SPACE":
        shape = batch, height, width, block, block, depth // block**2
    else:
        shape = batch, height // block, block, width // block, block, depth
    return [source.split_axes(shape).permute((0, 1, 3, 2, 4, 5))]


SELECTIONS: Mapping[str, Callable[[Operator, View], list[View]]] = {
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), lambda _, source: [source]),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE"), lambda op, source: [source.take(*geometry.slices(op))]),
    **dict.fromkeys(
        ("SPLIT", "SPLIT_V", "UNPACK"),
        lambda op, source: _cut(source, geometry.axis(op), geometry.split_sizes(op)),
    ),
    **dict.fromkeys(("DEPTH_TO_SPACE", "SPACE_TO_DEPTH"), _blocks_moved),
    "TRANSPOSE": lambda op, source: [source.permute(geometry.permutation(op))],
    "REVERSE_V2": _reversed,
    "TILE": _tiled,
    "BROADCAST_TO": lambda op, source: [source.broadcast(op.output.shape)],
}
"""For each output, a view of the input with that output's values in order, though perhaps not its shape."""


def _select(operator: Operator, context: Context) -> None:
    selected = SELECTIONS[operator.name](operator, context.view(data_inputs(operator)[0]))
    for tensor, part in zip(operator.outputs, selected, strict=True):
        context.copy_reshaped(part, context.view(tensor))


class OutputPart(NamedTuple):
    """The piece of an output that one input fills."""

    source: Tensor
    view: View
    table: Integers | None = None
    """What each code becomes, if it does not stay as it is."""


def _concatenated(operator: Operator, output: View) -> list[OutputPart]:
    axis = geometry.axis(operator)
    views = _cut(output, axis, tuple(tensor.shape[axis] for tensor in operator.inputs))
    return list(map(OutputPart, operator.inputs, views, concatenation_tables(operator)))


def _packed(operator: Operator, output: View) -> list[OutputPart]:
    views = _cut(output, geometry.axis(operator), (1,) * len(operator.inputs))
    return [
        OutputPart(tensor, view.split_axes(tensor.shape))
        for tensor, view in zip(operator.inputs, views, strict=True)
    ]


def _interior(operator: Operator) -> list[range]:
    widths, shape = geometry.paddings(operator), operator.inputs[0].shape
    return [range(before, before + size) for (before, _), size in zip(widths, shape, strict=True)]


PARTS_OF_OUTPUT: Mapping[str, Callable[[Operator, View], list[OutputPart]]] = {
    "CONCATENATION": _concatenated,
    "PACK": _packed,
    **dict.fromkeys(
        ("PAD", "PADV2", "MIRROR_PAD"),
        lambda op, output: [OutputPart(op.inputs[0], output.take(*_interior(op)))],
    ),
}


def _assemble(operator: Operator, context: Context) -> None:
    for source, view, table in PARTS_OF_OUTPUT[operator.name](operator, context.output):
        if table is None or not view.size:
            context.copy(context.view(source), view)
        else:
            context.map([context.view(source)], view, looked_up(OperandValue(0), table, view.dtype))


def _pad(operator: Operator, context: Context) -> None:
    _assemble(operator, context)
    _surround(operator, context, context.output, _interior(operator))


def _surround(operator: Operator, context: Context, output: View, filled: list[range]) -> None:
    """Grows the filled part one axis at a time, so that the corners come out right when it mirrors."""
    for axis in reversed(range(len(filled))):
        inside, filled[axis] = filled[axis], range(output.shape[axis])
        slab = output.take(*filled)
        for border in (range(inside.start), range(inside.stop, output.shape[axis])):
            target = slab.along(axis, border)
            if not target.size:
                continue
            if operator.name == "MIRROR_PAD":
                context.copy(slab.along(axis, _mirrored(operator, border, inside)), target)
            else:
                context.copy(_padding(operator, context, target), target)


def _between_space_and_batch(operator: Operator, context: Context) -> None:
    """Each place within a block has its own part of the batch."""
    to_batch = operator.name == "SPACE_TO_BATCH_ND"
    source = context.view(operator.inputs[0])
    space, batched = (source, context.output) if to_batch else (context.output, source)
    (batch, *plane, channels), (blocks, edges) = space.shape, geometry.blocks(operator)
    for number, place in enumerate(np.ndindex(blocks)):
        part = batched.along(0, range(number * batch, (number + 1) * batch))
        in_space, in_part = [range(batch)], [range(batch)]
        for size, block, (before, _), offset in zip(plane, blocks, edges, place, strict=True):
            in_space.append(range((offset - before) % block, size, block))
            first = (in_space[-1].start + before) // block
            in_part.append(range(first, first + len(in_space[-1])))
        sides = space.take(*in_space, range(channels)), part.take(*in_part, range(channels))
        context.copy(*(sides if to_batch else sides[::-1]))
        if to_batch:
            _surround(operator, context, part, [*in_part, range(channels)])


def _fill(operator: Operator, context: Context) -> None:
    context.copy(_padding(operator, context, context.output), context.output)


def _mirrored(operator: Operator, border: range, inside: range) -> range:
    skipped = operator.options["mode"] == "REFLECT"
    if border.start < inside.start:
        first = inside.start + skipped + len(border) - 1
    else:
        first = inside.stop - 1 - skipped
    return range(first, first - len(border), -1)


def _padding(operator: Operator, context: Context, target: View) -> View:
    value = operand(operator, "value")
    if value is not None and value.data is None:
        return context.view(value).split_axes(()).broadcast(target.shape)
    code = operator.output.zero_point if value is None or value.data is None else value.data.item()
    return View.constant("padding", np.full(target.shape[-1:], code, target.dtype)).broadcast(target.shape)


@constraints.constraint("A uint8 output must have a scale if an input has one.")
def _can_rescale(operator: Operator) -> bool:
    output = operator.output
    return output.dtype != "uint8" or bool(output.scale) or not any(part.scale for part in operator.inputs)


_INTEGERS = (constraints.INTEGERS,)

LOWERINGS = (
    Lowering(tuple(SELECTIONS), _select, _INTEGERS),
    Lowering(("CONCATENATION", "PACK"), _assemble, (*_INTEGERS, _can_rescale)),
    Lowering(("PAD", "PADV2", "MIRROR_PAD"), _pad, _INTEGERS),
    Lowering(("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"), _between_space_and_batch, _INTEGERS),
    Lowering(("FILL",), _fill, _INTEGERS),
)
