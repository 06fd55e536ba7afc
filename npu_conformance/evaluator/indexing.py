"""Operators that read or write at indices."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from npu_conformance.evaluator.rules import Rules
from reference_compiler.tflite.model import Array, Operator
from reference_compiler.tflite.operators import geometry
from reference_compiler.tflite.operators.indexing import batch_axes


def gather(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    (source, indices), shared = operands, batch_axes(operator)
    count = math.prod(source.shape[:shared])
    batches = zip(source.reshape(count, *source.shape[shared:]), indices.reshape(count, -1), strict=True)
    return np.stack([part.take(places, geometry.axis(operator) - shared) for part, places in batches])


def scatter(operator: Operator, operands: Sequence[Array], rules: Rules) -> Array:
    indices, updates, _ = operands
    result = np.zeros(operator.output.shape, np.int64)
    # A first axis of 1 gives a place even to an index that has no coordinates.
    places = (np.zeros(indices.shape[:-1], int), *np.moveaxis(indices, -1, 0))
    np.add.at(result[np.newaxis], places, updates.astype(np.int64))
    return result
