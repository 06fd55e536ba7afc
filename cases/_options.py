"""Each operator's own options as axes, to be crossed with whatever surrounds the operator.

An operator that has a step and no entry here has no options, and is crossed all the same.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._sources import ORIGINS, along, bias_from, resized, weights_from
from ._steps import STEPS
from ._types import code


@dataclass(frozen=True)
class Operands:
    """Where the operands besides the first come from."""

    other: str = "input"
    weights: str = "constant"
    bias: str = "constant"

    def second(self, g, x, shape, **scaling):
        if self.other != "itself":
            return ORIGINS[self.other](g, shape, **scaling)
        middle = [(whole - part) // 2 for whole, part in zip(x.shape, shape, strict=True)]
        return x if shape == x.shape else g.slice(x, middle, shape)

    def layer(self, g, x, shape, channels):
        layer: dict[str, Any] = {"bias": {"none": False, "zero": 0}.get(self.bias, True)}
        scale = 2.0**-8 / math.isqrt(math.prod(shape) // channels)
        if self.weights != "constant":
            layer["weights"] = weights_from(g, self.weights, shape, scale)
        if self.bias in ("input", "computed"):
            layer |= {"bias": bias_from(g, self.bias, channels, x.scale * scale), "weight_scale": scale}
        return layer


@dataclass(frozen=True)
class Options:
    apply: Callable[..., Any]
    """Takes the graph, the first operand, the `Operands` and a value of each axis."""
    axes: Mapping[str, Any] = field(default_factory=dict)
    operands: tuple[str, ...] = ()
    """The fields of `Operands` that it reads."""
    rare: Mapping[str, list[Any]] = field(default_factory=dict)
    """Values of its axes with which many NPUs leave it to the CPU."""


_ACTIVATION = {"activation": {"none": "none", "relu": "relu", "relu6": "relu6", "relu1": "relu_n1_to_1"}}
_WINDOW = {
    "kernel": [(1, 1), (3, 3), (2, 3), (4, 1)],
    "stride": [1, 2, (1, 3), (3, 1)],
    "padding": ["same", "valid"],
    **_ACTIVATION,
}
_DILATION = {"dilation": [1, (2, 1), (1, 2)]}
_AXIS = {"axis": ["batch", "height", "width", "channels"]}
_AXES = {"axes": [("height", "width"), ("height",), ("width",), ("channels",), ("batch", "channels")]}
_BROADCAST = {"broadcast": ["none", "scalar", "channels", "rows", "pixels"], "swapped": [False, True]}
_RESIZE: dict[str, list[Any]] = {
    "zoom": [(2, 2), (4, 4), (1, 2), (1.5, 0.5)],
    "mode": ["plain", "align_corners", "half_pixel_centers"],
}
_PARTS = {"inside": np.s_[1:], "odd": np.s_[1::2], "back": np.s_[::-1], "second": 1, "last": -1}
_WEIGHTED = ("weights", "bias")


def span_for(options):
    """Of operands whose results the fused activation does not mostly clamp, or None for any."""
    return (-1.2, 1.5) if options.get("activation") == "relu_n1_to_1" else None


def _conv(g, x, operands, filters, groups, kernel, **window):
    layer = operands.layer(g, x, (filters, *kernel, x.shape[3] // groups), filters)
    return g.conv2d(x, filters, kernel, groups=groups, **window, **layer)


def _depthwise(g, x, operands, multiplier, kernel, **window):
    filters = x.shape[3] * multiplier
    layer = operands.layer(g, x, (1, *kernel, filters), filters)
    return g.depthwise_conv2d(x, kernel, multiplier=multiplier, **window, **layer)


def _transposed(g, x, operands, kernel, **window):
    return g.transpose_conv(x, 8, kernel, **window, **operands.layer(g, x, (8, *kernel, x.shape[3]), 8))


def _dense(g, x, operands, keep_dims, **options):
    return g.fully_connected(x, 10, keep_dims, **options, **operands.layer(g, x, (10, x.shape[-1]), 10))


def _matmul(g, x, operands, adj_x, adj_y, stacked):
    matrix = (x.shape[-2 if adj_x else -1], 6)
    shape = (*(x.shape[:-2] if stacked else ()), *(matrix[::-1] if adj_y else matrix))
    if operands.other == "itself":
        return g.batch_matmul(x, x, adj_x, not adj_x)
    return g.batch_matmul(x, operands.second(g, x, shape), adj_x, adj_y)


def _broadcast(shape, word):
    kept = {"channels": ["channels"], "rows": ["height"], "pixels": ["height", "width"]}.get(word, [])
    axes = [along(shape, each) for each in kept]
    return shape if word == "none" else tuple(n if axis in axes else 1 for axis, n in enumerate(shape))


def _binary(name):
    def apply(g, x, operands, broadcast, swapped, **options):
        scaling = {"like": x} if name in ("minimum", "maximum") else {"range": span_for(options)}
        other = operands.second(g, x, _broadcast(x.shape, broadcast), **scaling)
        return getattr(g, name)(*((other, x) if swapped else (x, other)), **options)

    return Options(apply, _BROADCAST | (_ACTIVATION if name in ("add", "sub", "mul") else {}), ("other",))


def _prelu(g, x, operands, broadcast, slopes):
    dtype = "int8" if x.dtype == "int16" else x.dtype
    return g.prelu(x, g.constant(_broadcast(x.shape, broadcast), dtype=dtype, range=slopes))


def _pool(name):
    return Options(lambda g, x, operands, **window: getattr(g, name)(x, **window), _WINDOW)


def _reduction(name):
    def apply(g, x, operands, axes, keep_dims):
        indices = sorted({along(x.shape, word) for word in axes})
        # One axis is left, so that there is something to compare.
        return getattr(g, name)(x, indices[: len(x.shape) - 1], keep_dims)

    return Options(apply, _AXES | {"keep_dims": [True, False]}, rare={"axes": _AXES["axes"][3:]})


def _long_axis(x, word, fits=lambda length: length > 1):
    """The nearest to this one that has room for a cut."""
    wanted = along(x.shape, word)
    return min(range(len(x.shape)), key=lambda axis: (not fits(x.shape[axis]), abs(axis - wanted)))


def _slice(g, x, operands, axis, ends):
    axis = _long_axis(x, axis)
    begin, size = {"start": (0, -(-x.shape[axis] // 2)), "end": (x.shape[axis] // 2, -1)}[ends]
    return g.slice(x, resized([0] * len(x.shape), axis, begin), resized(x.shape, axis, size))


def _strided_slice(g, x, operands, axis, part, ignored):
    index = resized([np.s_[:]] * len(x.shape), _long_axis(x, axis), part)
    keeps_an_axis = len(x.shape) > 1 or not isinstance(part, int)
    return g.strided_slice(x, index if keeps_an_axis else (*index, None), ignored=ignored)


def _border(name):
    def apply(g, x, operands, axes, sides, **options):
        indices = {along(x.shape, word) for word in axes}
        limits = [n - 1 if name == "mirror_pad" else 2 for n in x.shape]
        paddings = [
            tuple(min(side, limit) * (axis in indices) for side in sides) for axis, limit in enumerate(limits)
        ]
        return getattr(g, name)(
            x, paddings, **options, **({"code": code(x.dtype, 77)} if name == "padv2" else {})
        )

    modes = {"mode": ["reflect", "symmetric"]} if name == "mirror_pad" else {}
    return Options(
        apply, _AXES | {"sides": [(1, 1), (0, 1), (2, 0)]} | modes, rare={"axes": _AXES["axes"][4:]}
    )


def _concatenation(g, x, operands, axis, swapped):
    axis = along(x.shape, axis)
    shape = x.shape if operands.other == "itself" else resized(x.shape, axis, min(x.shape[axis], 3))
    return g.concatenation([x, operands.second(g, x, shape, like=x)][:: -1 if swapped else 1], axis)


def _pack(g, x, operands, axis):
    return g.pack([operands.second(g, x, x.shape, like=x), x], along((*x.shape, 2), axis))


def _transpose(g, x, operands, axes):
    first, second = (along(x.shape, word) for word in axes)
    order = list(range(len(x.shape)))
    order.insert(first, order.pop(second))
    return g.transpose(x, order)


def _reshape(g, x, operands, to):
    *leading, depth = x.shape
    rows = math.prod(leading)
    shapes = {
        "flat": (1, -1),
        "rows": (rows, depth),
        "column": (1, rows, 1, depth),
        "turned": (1, depth, 1, rows),
    }
    return g.reshape(x, shapes[to])


def _resize(name):
    def apply(g, x, operands, zoom, mode):
        shared = mode == "align_corners"
        size = [
            int((length - shared) * factor) + shared
            for length, factor in zip(x.shape[1:3], zoom, strict=True)
        ]
        return getattr(g, name)(x, tuple(size), **({} if mode == "plain" else {mode: True}))

    return Options(apply, _RESIZE, rare={"zoom": _RESIZE["zoom"][2:]})


_OWN = {
    "conv_2d": Options(
        _conv, _WINDOW | _DILATION | {"filters": [6, 16, 34], "groups": [1, 2]}, _WEIGHTED, {"groups": [2]}
    ),
    "depthwise_conv_2d": Options(
        _depthwise, _WINDOW | _DILATION | {"multiplier": [1, 2]}, _WEIGHTED, {"multiplier": [2]}
    ),
    "transpose_conv": Options(
        _transposed, _WINDOW | {"stride": [1, 2, (1, 2), (2, 1)]}, _WEIGHTED, {"stride": [(1, 2), (2, 1)]}
    ),
    "fully_connected": Options(
        _dense,
        _ACTIVATION | {"keep_dims": [True, False], "per_channel": [False, True]},
        _WEIGHTED,
        {"per_channel": [True]},
    ),
    "batch_matmul": Options(_matmul, dict.fromkeys(("adj_x", "adj_y", "stacked"), (False, True)), ("other",)),
    "average_pool_2d": _pool("average_pool2d"),
    "max_pool_2d": _pool("max_pool2d"),
    **{name: _reduction(name) for name in ("mean", "sum", "reduce_max", "reduce_min")},
    "arg_max": Options(
        lambda g, x, operands, axis, index: g.arg_max(x, _long_axis(x, axis), index),
        _AXIS | {"index": ["int32", "int64"]},
    ),
    **{name: _binary(name) for name in ("add", "sub", "mul", "squared_difference", "minimum", "maximum")},
    "prelu": Options(
        _prelu, {"broadcast": _BROADCAST["broadcast"], "slopes": {"small": (0, 0.9), "any": (-1.5, 2)}}
    ),
    "leaky_relu": Options(
        lambda g, x, operands, alpha: g.leaky_relu(x, alpha), {"alpha": [0.1, 0, 1.5, -0.4]}
    ),
    "gelu": Options(
        lambda g, x, operands, approximate: g.gelu(x, approximate), {"approximate": [False, True]}
    ),
    "softmax": Options(lambda g, x, operands, beta: g.softmax(x, beta), {"beta": [1, 0.6]}),
    "quantize": Options(lambda g, x, operands, to: g.quantize(x, to), {"to": ["int8", "int16"]}),
    "reshape": Options(_reshape, {"to": ["flat", "rows", "column", "turned"]}),
    "expand_dims": Options(lambda g, x, operands, axis: g.expand_dims(x, along((*x.shape, 1), axis)), _AXIS),
    "transpose": Options(
        _transpose,
        {
            "axes": [
                ("height", "width"),
                ("height", "channels"),
                ("channels", "height"),
                ("width", "channels"),
                ("batch", "width"),
            ]
        },
    ),
    "concatenation": Options(
        _concatenation, _AXIS | {"swapped": [False, True]}, ("other",), {"axis": ["batch"]}
    ),
    "pack": Options(_pack, _AXIS, ("other",)),
    "split": Options(
        lambda g, x, operands, axis, part: g.split(x, 2, _long_axis(x, axis, lambda n: n % 2 == 0))[part],
        _AXIS | {"part": [0, 1]},
    ),
    "split_v": Options(
        lambda g, x, operands, axis, part: g.split_v(x, [-1, 1][:: 1 - 2 * part], _long_axis(x, axis))[part],
        _AXIS | {"part": [0, 1]},
    ),
    "unpack": Options(
        lambda g, x, operands, axis: g.unpack(x, _long_axis(x, axis, lambda n: 1 < n < 40))[1], _AXIS
    ),
    "slice": Options(_slice, _AXIS | {"ends": ["start", "end"]}),
    "strided_slice": Options(
        _strided_slice,
        _AXIS | {"part": _PARTS, "ignored": {"zero": None, "any": 3}},
        rare={"part": [_PARTS["odd"], _PARTS["back"]]},
    ),
    **{name: _border(name) for name in ("pad", "padv2", "mirror_pad")},
    "tile": Options(
        lambda g, x, operands, axis: g.tile(x, resized([1] * len(x.shape), along(x.shape, axis), 2)), _AXIS
    ),
    "reverse_v2": Options(lambda g, x, operands, axis: g.reverse_v2(x, [_long_axis(x, axis)]), _AXIS),
    **{name: _resize(name) for name in ("resize_nearest_neighbor", "resize_bilinear")},
}


def options_of(operator):
    return _OWN.get(operator) or Options(lambda g, x, operands: STEPS[operator].apply(g, x))
