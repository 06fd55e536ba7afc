"""Outputs that are never written, and results that depend on timing or on the inference before."""

from __future__ import annotations

import numpy as np

from npu_conformance.backends.faulty.datapath import BRICK
from npu_conformance.backends.faulty.fault import Site, Step, fault
from reference_compiler.tflite.model import Array

_POISON = 0x55
"""The byte that the driver fills a fresh output buffer with."""


def unwritten(like: Array) -> Array:
    poison = np.full(like.nbytes, _POISON, np.uint8)
    return (poison != 0 if like.dtype == bool else poison.view(like.dtype)).reshape(like.shape)


def _changes_layout_last(s: Site) -> bool:
    to_channels_first = s.w.data is not None and tuple(s.w.data) == (0, 3, 1, 2)
    return to_channels_first and s.y in s.model.outputs


@fault("unwritten", "TRANSPOSE", when=_changes_layout_last)
def last_transpose_erased(s: Step) -> Array:
    """Layout inference cancels a final TRANSPOSE to NCHW, and the output is never written."""
    return unwritten(s.right)


@fault("unwritten", "MAXIMUM", "MINIMUM", when=lambda s: s.y.size > BRICK and s.y.size % BRICK)
def partial_vector_not_stored(s: Step) -> Array:
    """MINIMUM and MAXIMUM store whole vectors only."""
    whole = s.y.size - s.y.size % BRICK
    return np.concatenate([s.right.ravel()[:whole], unwritten(s.right).ravel()[whole:]]).reshape(s.y.shape)


@fault("unwritten", "CONCATENATION", when=lambda s: len(s.op.inputs) > 4)
def concatenation_has_four_slots(s: Step) -> Array:
    """CONCATENATION copies its first four inputs only."""
    axis = s.options["axis"]
    copied = sum(part.shape[axis] for part in s.op.inputs[:4])
    written, rest = np.split(s.right, [copied], axis)
    return np.concatenate([written, unwritten(rest)], axis)


@fault("nondeterministic", "CONV_2D", when=lambda s: s.w.nbytes > 4096)
def weights_race_compute(s: Step) -> Array:
    """CONV_2D does not wait for a weight copy of over 4 KiB, whose end arrives late by a varying amount."""
    weights = s.value(s.w).copy()
    late = np.random.default_rng(s.inference).integers(weights.size // 16, weights.size // 2)
    weights.reshape(-1)[-late:] = 0
    return s.run({1: s.holding(s.w, weights)})


@fault("nondeterministic", "SUM", when=lambda s: len(s.y.shape) < len(s.x.shape))
def sum_starts_from_leftovers(s: Step) -> Array:
    """SUM without keep_dims does not clear its first accumulator, which holds what ran before."""
    sums = s.right.astype(np.int64).ravel()
    sums[0] += np.random.default_rng(s.inference).integers(-64, 64)
    return s.clamped(sums).reshape(s.y.shape)
