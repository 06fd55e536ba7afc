"""GATHER and SCATTER_ND, whose indices may be known only when the model runs."""

from __future__ import annotations

import math

import numpy as np

from reference_compiler.ir.stage import Gather, Reduction
from reference_compiler.ir.vector import ACCUMULATED, OperandValue
from reference_compiler.ir.view import View, dense_strides
from reference_compiler.lowering import constraints
from reference_compiler.lowering.arithmetic import stored, wrapped
from reference_compiler.lowering.constraints import constraint
from reference_compiler.lowering.context import Context, Lowering
from reference_compiler.lowering.sorting import running_totals
from reference_compiler.machine.isa import Simd
from reference_compiler.tflite.model import Operator
from reference_compiler.tflite.operators import geometry, operand
from reference_compiler.tflite.operators.indexing import batch_axes, index_bounds

_MOST_COMPARISONS = 2**19
"""Of each place with each index. Beyond that, sorting the indices is cheaper."""


def _gather(operator: Operator, context: Context) -> None:
    source, indices = map(context.view, operator.inputs)
    axis, shared = geometry.axis(operator), batch_axes(operator)
    batch, outer, inner = map(
        math.prod, (source.shape[:shared], source.shape[shared:axis], source.shape[axis + 1 :])
    )
    if indices.dtype != "int32":
        narrow = View.new("indices", "int32", indices.shape)
        context.map([indices], narrow, stored(OperandValue(0), "int32"))
        indices = narrow
    indices = context.reshaped(indices, (batch, indices.size // batch))
    source = context.reshaped(source, (batch, outer, source.shape[axis], inner))
    shape = batch, outer, indices.shape[1], inner
    direct = context.output.try_reshape(shape)
    output = direct if direct and direct.fills_lanes else View.new("gathered", source.dtype, shape)
    context.stages += [
        Gather(*(view.at([row]) for view in (source, indices, output))) for row in range(batch)
    ]
    if output is not direct:
        context.copy_reshaped(output, context.output)


def _scatter(operator: Operator, context: Context) -> None:
    """Each place of the output sums the updates whose index is its own."""
    indices, updates = map(context.view, operator.inputs[:2])
    bounds, count = index_bounds(operator), math.prod(indices.shape[:-1])
    rest, ones = context.output.shape[len(bounds) :], (1,) * (len(context.output.shape) - len(bounds))
    strides = View.constant("strides", np.array(dense_strides(bounds), np.int32))
    flat = View.new("indices", "int32", (*indices.shape[:-1], 1))
    context.reduce(
        [indices, strides],
        Reduction(OperandValue(0) * OperandValue(1), Simd.ADD),
        flat,
        stored(ACCUMULATED, "int32"),
    )

    size = math.prod(bounds)
    if count * size > _MOST_COMPARISONS:
        rows = context.reshaped(updates, (count, math.prod(rest)))
        totals = running_totals(context, flat.split_axes((count,)), rows, size)
        ends = [
            totals.along(0, range(first, first + size)).split_axes(context.output.shape) for first in (1, 0)
        ]
        sums = wrapped(OperandValue(0) - OperandValue(1), operator.output.dtype)
        context.map(ends, context.output, context.activated(sums))
        return

    places = View.constant("places", np.arange(size, dtype=np.int32).reshape(*bounds, 1, *ones))
    updates = context.reshaped(updates, (count, *rest)).broadcast((*bounds, count, *rest))
    term = OperandValue(0) * (1 - OperandValue(1).differs(OperandValue(2)))
    context.reduce(
        [updates, flat.split_axes((count, *ones)), places],
        Reduction(term, Simd.ADD),
        context.output.split_axes((*bounds, 1, *rest)),
        context.activated(wrapped(ACCUMULATED, operator.output.dtype)),
    )


@constraint("It must have indices, and those that are constants must be within bounds.")
def _indices_fit(operator: Operator) -> bool:
    indices = operand(operator, "indices")
    assert indices is not None
    if not operator.output.size or indices.data is None:
        return bool(indices.size or not operator.output.size)
    return bool(indices.size and np.all((indices.data >= 0) & (indices.data < index_bounds(operator))))


_RULES = (constraints.not_empty, _indices_fit)

LOWERINGS = (
    Lowering(("GATHER",), _gather, (constraints.INTEGERS, *_RULES)),
    Lowering(("SCATTER_ND",), _scatter, (constraints.UP_TO_32_BITS, *_RULES)),
)
