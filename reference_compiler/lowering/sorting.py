"""Sums values by an index that is known only at run time, in n log² n steps and with no scatter."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from reference_compiler.ir.stage import Gather
from reference_compiler.ir.vector import OperandValue, Value
from reference_compiler.ir.view import View
from reference_compiler.lowering.arithmetic import stored, wrapped
from reference_compiler.lowering.context import Context
from reference_compiler.lowering.tiling.transfers import spans
from reference_compiler.numerics.fixed_point import INT32_MAX

_A, _B, _C = map(OperandValue, range(3))


def running_totals(context: Context, indices: View, values: View, places: int) -> View:
    """Row p, up to `places`, sums the rows of `values` whose index is below p. It wraps at 32 bits."""
    # A key holds an index above its own number in 32 bits, so only so many are sorted at a time.
    most = (1 << (INT32_MAX // places).bit_length() - 1) - 1
    totals, *others = (
        _totals(context, indices.take(part), values.along(0, part), places)
        for part in spans(indices.size, most)
    )
    for more in others:
        before, totals = totals, View.new("sums", "int32", totals.shape)
        context.map([before, more], totals, wrapped(_A + _B, "int32"))
    return totals


def _totals(context: Context, indices: View, values: View, places: int) -> View:
    count, bits = indices.size, indices.size.bit_length()
    keys = View.new("keys", "int32", (1 << bits,))
    context.map([indices, _counting(count)], keys.take(range(count)), stored((_A << bits) + _B, "int32"))
    rest = keys.take(range(count, keys.size))
    context.copy(View.constant("padding", np.full(rest.shape, places << bits, np.int32)), rest)
    keys = _sorted(context, keys)
    order = _mapped(context, [keys.take(range(count))], _A & (keys.size - 1))
    totals = _prefix_sums(context, _gathered(context, values, order))

    # A binary search for each place finds how many keys are below it.
    below = View.constant("zeros", np.zeros(places + 1, np.int32))
    limits = _counting(places + 1)
    for step in (1 << bit for bit in reversed(range(bits))):
        column = keys.take(range(step - 1, keys.size)).split_axes((keys.size - step + 1, 1))
        probed = _gathered(context, column, below).split_axes(below.shape)
        below = _mapped(context, [below, limits, probed], _A + (_B << bits).exceeds(_C) * step)
    return _gathered(context, totals, below)


def _sorted(context: Context, keys: View) -> View:
    """A bitonic network. The first exchange of each merge is with the mirror image."""
    for merge in range(keys.size.bit_length() - 1):
        for level in reversed(range(merge + 1)):
            half, result = 1 << level, View.new("keys", "int32", keys.shape)
            sides = []
            for view in (keys, result):
                pairs = view.split_axes((keys.size // (2 * half), 2, half)).permute((1, 0, 2))
                sides.append(
                    (pairs.at([0]), pairs.at([1]).along(1, range(half)[:: -1 if level == merge else 1]))
                )
            for target, value in zip(sides[1], (_A.at_most(_B), _A.at_least(_B)), strict=True):
                context.map(sides[0], target, stored(value, "int32"))
            keys = result
    return keys


def _prefix_sums(context: Context, values: View) -> View:
    """With a row of zeros in front."""
    rows = values.shape[0] + 1
    sums = View.new("sums", "int32", (rows, values.shape[1]))
    context.copy(View.constant("zeros", np.zeros((1, values.shape[1]), np.int32)), sums.along(0, range(1)))
    context.map([values], sums.along(0, range(1, rows)), stored(_A, "int32"))
    for shift in (1 << bit for bit in range((rows - 1).bit_length())):
        before, sums, later = sums, View.new("sums", "int32", sums.shape), range(shift, rows)
        context.copy(before.along(0, range(shift)), sums.along(0, range(shift)))
        operands = [before.along(0, later), before.along(0, range(rows - shift))]
        context.map(operands, sums.along(0, later), wrapped(_A + _B, "int32"))
    return sums


def _counting(count: int) -> View:
    return View.constant("numbers", np.arange(count, dtype=np.int32))


def _mapped(context: Context, operands: Sequence[View], value: Value) -> View:
    result = View.new("indices", "int32", operands[0].shape)
    context.map(operands, result, stored(value, "int32"))
    return result


def _gathered(context: Context, rows: View, indices: View) -> View:
    result = View.new("gathered", rows.dtype, (indices.size, rows.shape[1]))
    source, output = (view.split_axes((1, *view.shape)) for view in (rows, result))
    context.stages.append(Gather(source, indices, output))
    return result
