"""Operators that move values, and the two that resize an image."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from npu_conformance.evaluator.rules import Rules
from reference_compiler.numerics.fixed_point import integers
from reference_compiler.tflite.kernels.concatenation import concatenation_tables
from reference_compiler.tflite.kernels.resize import (
    WEIGHT_BITS,
    bilinear_parameters,
    bilinear_taps,
    nearest_indices,
)
from reference_compiler.tflite.model import Array, Operator, Shape
from reference_compiler.tflite.operators import geometry


def reshape(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    return operands[0]


def transpose(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    return operands[0].transpose(operands[1].tolist())


def concatenation(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    tables = concatenation_tables(operator)
    parts = [part if table is None else table[part] for part, table in zip(operands, tables, strict=True)]
    return np.concatenate(parts, axis=operator.options.get("axis", 0))


def pack(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    return np.stack(operands, axis=operator.options.get("axis", 0))


def unpack(operator: Operator, operands: Sequence[Array], rules: Rules) -> list[Array]:
    return np.split(operands[0], len(operator.outputs), axis=operator.options.get("axis", 0))


def split(operator: Operator, operands: Sequence[Array], rules: Rules) -> list[Array]:
    source, axis = (operands[1], operands[0]) if operator.name == "SPLIT" else (operands[0], operands[2])
    ends = np.cumsum([output.shape[axis.item()] for output in operator.outputs])
    return np.split(source, ends[:-1], axis=axis.item())


def slice_(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    return np.asarray(operands[0][np.ix_(*geometry.slices(operator))])


def pad(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    source, widths, *value = operands
    fill = rules.padding
    if fill is None:
        fill = value[0].item() if value else operator.output.zero_point
    if isinstance(fill, str):
        return np.pad(source, widths, mode=fill)
    return np.pad(integers(source), widths, constant_values=fill)


def mirror_pad(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    if rules.padding is not None:
        return pad(operator, operands, rules)
    return np.pad(
        operands[0], operands[1], "symmetric" if operator.options.get("mode") == "SYMMETRIC" else "reflect"
    )


def tile(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    return np.tile(operands[0], operands[1])


def reverse(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    return np.flip(operands[0], tuple(operands[1].reshape(-1).tolist()))


def depth_to_space(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    block = operator.options["block_size"]
    return operands[0].reshape(*operands[0].shape[:3], block, block, -1).swapaxes(2, 3)


def space_to_depth(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    block, (batch, height, width, _) = operator.options["block_size"], operator.output.shape
    return operands[0].reshape(batch, height, block, width, block, -1).swapaxes(2, 3)


def broadcast_to(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    return np.broadcast_to(operands[operator.name == "FILL"], operator.output.shape)


def space_to_batch(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    blocks, edges = geometry.blocks(operator)
    fill = rules.padding if isinstance(rules.padding, int) else operator.output.zero_point
    padded = np.pad(integers(operands[0]), ((0, 0), *edges, (0, 0)), constant_values=fill)
    return np.concatenate([padded[part] for part in _phases(blocks)])


def batch_to_space(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    (blocks, edges), source, shape = geometry.blocks(operator), operands[0], operator.output.shape
    whole = np.empty((shape[0], *np.multiply(source.shape[1:-1], blocks), shape[-1]), source.dtype)
    for part, values in zip(_phases(blocks), np.split(source, len(source) // shape[0]), strict=True):
        whole[part] = values
    kept = (slice(first, first + size) for (first, _), size in zip(edges, shape[1:-1], strict=True))
    return whole[(slice(None), *kept)]


def _phases(blocks: Shape) -> list[tuple[slice, ...]]:
    """For each place in a block, the pixels that have it."""
    return [(slice(None), *map(slice, place, [None] * len(blocks), blocks)) for place in np.ndindex(blocks)]


def resize_nearest(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    rows, columns = nearest_indices(operator)
    return operands[0][:, rows][:, :, columns]


def resize_bilinear(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    parameters, image = bilinear_parameters(operator, rules.dialect), integers(operands[0])
    if rules.real_arithmetic:
        parameters = bilinear_taps(operator, in_float32=True)
    if rules.rounding is None:
        return parameters.apply(image)
    total = parameters.weighted_sum(image)
    return rules.round(total) if parameters.in_float32 else rules.divide(total, 1 << 2 * WEIGHT_BITS)
