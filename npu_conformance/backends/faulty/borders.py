"""Padding of the wrong amount or the wrong value, at the edge of a tensor or of a tile."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from npu_conformance.backends.faulty.datapath import is_padded, padded, padding, run_on_buffer
from npu_conformance.backends.faulty.fault import Site, Step, fault
from reference_compiler.tflite.model import Array
from reference_compiler.tflite.operators.geometry import window

_STRIPE_BYTES = 32 * 1024


@fault("border", "CONV_2D", when=lambda s: s.x.zero_point and is_padded(s))
def conv_pads_with_zero(s: Step) -> Array:
    """CONV_2D pads with the code 0 rather than the input zero point."""
    return run_on_buffer(s, padded(s, 0))


def _folds_width(s: Site) -> bool:
    left, right = padding(s)[1]
    return s.options["stride_w"] == 2 and s.x.shape[3] <= 4 and s.x.shape[2] % 2 == 0 and right > left


@fault("border", "CONV_2D", when=_folds_width)
def conv_folds_width(s: Step) -> Array:
    """Folding the width of a shallow input into channels, at stride 2, moves the odd padding to the left."""
    return run_on_buffer(s, padded(s, s.x.zero_point, left=padding(s)[1][1]))


@fault("border", "DEPTHWISE_CONV_2D", when=lambda s: is_padded(s) and padding(s)[0][0] > 1)
def depthwise_pads_one_row(s: Step) -> Array:
    """DEPTHWISE_CONV_2D copies its input one row down in the padded buffer, however many the kernel needs."""
    return run_on_buffer(s, padded(s, s.x.zero_point, top=1))


def _dilated_bottom(s: Site) -> bool:
    return s.options["dilation_h_factor"] > 1 and padding(s)[0][1] > s.w.shape[1] // 2


@fault("border", "CONV_2D", when=_dilated_bottom)
def bottom_padding_ignores_dilation(s: Step) -> Array:
    """The bottom padding of a dilated CONV_2D is sized for the plain kernel; beyond it lie the first rows."""
    buffer = padded(s, s.x.zero_point)
    missing = padding(s)[0][1] - s.w.shape[1] // 2
    buffer[:, -missing:] = padded(s, s.x.zero_point, top=0)[:, :missing]
    return run_on_buffer(s, buffer)


def _needs_stripes(s: Site) -> bool:
    return s.x.nbytes > _STRIPE_BYTES and s.w.shape[1] > s.options["stride_h"] and s.y.shape[1] > 1


@fault("border", "CONV_2D", when=_needs_stripes)
def stripes_lack_halo(s: Step) -> Array:
    """A CONV_2D input over 32 KiB is cut in two stripes, and the upper one sees padding below itself."""
    half = s.y.shape[1] // 2
    buffer = padded(s, s.x.zero_point)
    buffer[:, half * s.options["stride_h"] + padding(s)[0][0] :] = s.x.zero_point
    return np.concatenate([run_on_buffer(s, buffer)[:, :half], s.right[:, half:]], axis=1)


def _uncropped(s: Site) -> tuple[int, ...]:
    stride = window(s.op).stride
    return tuple((s.x.shape[1 + i] - 1) * stride[i] + s.w.shape[1 + i] for i in (0, 1))


def _crops(s: Site) -> list[int]:
    return [full - size for full, size in zip(_uncropped(s), s.y.shape[1:3], strict=True)]


def _crops_unevenly(s: Site) -> bool:
    return s.op.inputs[0].data is not None and min(_crops(s)) >= 0 and any(n % 2 for n in _crops(s))


@fault("border", "TRANSPOSE_CONV", when=_crops_unevenly)
def transpose_conv_odd_padding(s: Step) -> Array:
    """TRANSPOSE_CONV takes the odd row and column of its padding from the start instead of the end."""
    shape = (s.y.shape[0], *_uncropped(s), s.y.shape[3])
    sizes = s.holding(s.op.inputs[0], np.array(shape))
    full = s.run({0: sizes}, output=replace(s.y, shape=shape), padding="VALID")
    top, left = (math.ceil(crop / 2) for crop in _crops(s))
    return full[:, top : top + s.y.shape[1], left : left + s.y.shape[2]]


@fault("border", "AVERAGE_POOL_2D", when=is_padded)
def average_pool_counts_padding(s: Step) -> Array:
    """AVERAGE_POOL_2D divides by the whole window, padding included."""
    return run_on_buffer(s, padded(s, s.x.zero_point))


@fault("border", "MAX_POOL_2D", when=is_padded)
def max_pool_pads_with_zero_point(s: Step) -> Array:
    """MAX_POOL_2D pads as a convolution does, so the padding beats negative values."""
    return run_on_buffer(s, padded(s, s.x.zero_point))


@fault("border", "MIRROR_PAD", when=lambda s: s.options["mode"] == "REFLECT")
def mirror_pad_repeats_edge(s: Step) -> Array:
    """MIRROR_PAD has only the SYMMETRIC mode."""
    return s.run(mode="SYMMETRIC")
