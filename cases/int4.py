"""Weights of four bits, two to a byte, with no padding between rows."""

import numpy as np

from npu_conformance import case

from ._producers import layer
from ._types import SIGNED

LAYERS = ("conv_2d", "depthwise_conv_2d", "fully_connected")


def _runs(operator, dtype):
    """LiteRT misreads the weights of an int16 depthwise layer."""
    return (operator, dtype) != ("depthwise_conv_2d", "int16")


@case(
    operator=LAYERS,
    depth=[1, 3, 16, 33],
    channels=[1, 5, 16],
    kernel=[1, 3, (2, 3)],
    per_channel=[True, False],
    dtype=SIGNED,
    where=_runs,
    cover=2,
    smoke=[{"depth": 3, "channels": 5, "kernel": 3}],
)
def int4_sizes(g, operator, depth, channels, kernel, per_channel):
    """With an odd size, every other row starts in the middle of a byte, and the last byte is half used."""
    x = g.input((1, 5, 4, depth))
    return layer(g, operator, x, channels, kernel, weight_dtype="int4", per_channel=per_channel)


@case(operator=LAYERS, weights=["codes", "ends", "negative"], dtype=SIGNED, where=_runs, cover=2)
def int4_values(g, operator, weights):
    """Each half of a byte has a sign of its own, and −8 is a weight."""
    return layer(g, operator, g.input((1, 4, 5, 7)), 9, weights=weights, weight_dtype="int4")


WINDOWS = {
    "strided": lambda g, x, **q: g.conv2d(x, 7, 3, 2, activation="relu", **q),
    "dilated": lambda g, x, **q: g.conv2d(x, 7, 3, dilation=(2, 3), **q),
    "grouped": lambda g, x, **q: g.conv2d(x, 9, 3, groups=3, **q),
    "multiplied": lambda g, x, **q: g.depthwise_conv2d(x, 3, 2, multiplier=3, **q),
    "dilated_depthwise": lambda g, x, **q: g.depthwise_conv2d(x, 3, dilation=2, bias=False, **q),
    "flat": lambda g, x, **q: g.fully_connected(g.reshape(x, (2, -1)), 11, bias=False, **q),
    "large": lambda g, x, **q: g.conv2d(g.conv2d(x, 129, **q), 131, 3, 3, **q),
}


@case(window=WINDOWS)
def int4_options(g, window):
    """The layers' other options, in a batch."""
    return window(g, g.input((2, 7, 7, 9)), weight_dtype="int4")


@case(dtype=SIGNED)
def int4_beside_int8(g):
    """The same numbers in both widths, and packed weights that two layers share."""
    x, weights = g.input((1, 4, 4, 5)), np.asarray(g.random.integers(-8, 7, (5, 3, 3, 5)))
    narrow = g.conv2d(x, 5, 3, weights=weights, weight_dtype="int4")
    return g.conv2d(x, 5, 3, weights=weights), g.conv2d(narrow, 5, 3, weights=g.operands(narrow)[1])
