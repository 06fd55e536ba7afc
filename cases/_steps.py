"""One ordinary use of each operator on a given tensor, for the grids that vary everything else."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._types import ALL, EIGHT_BIT, EVERY, PLAIN, SIGNED, code

IMAGE = (4,)
ANY_RANK = (0, 1, 2, 3, 4, 5)
WITH_AXES = (1, 2, 3, 4, 5)


@dataclass(frozen=True)
class Recipe:
    apply: Callable[..., Any]
    """Takes the graph, a tensor and, if `rescales`, the scaling of its output."""
    dtypes: tuple[str, ...] = ALL
    ranks: tuple[int, ...] = WITH_AXES
    fits: Callable[[tuple[int, ...]], bool] = lambda _: True
    rescales: bool = False
    keeps_rank: bool = True
    span: tuple[float, float] | None = None
    """A range of inputs on which the operator has something to show."""
    stimulus: str = "random"
    zero_point: int | None = None
    """Of the input, where the kernel is right for only one."""


def _function(name, span, dtypes=ALL, rescales=True, stimulus="random"):
    def apply(g, x, **scaling):
        return g.activation(x, name, **scaling)

    return Recipe(apply, dtypes, ANY_RANK, rescales=rescales, span=span, stimulus=stimulus)


def _binary(name, dtypes=ALL):
    def apply(g, x, **scaling):
        return getattr(g, name)(x, g.input(x.shape, dtype=x.dtype), **scaling)

    return Recipe(apply, dtypes, ANY_RANK, rescales=True)


def _middle(x):
    """The width of an image: an axis that is neither first nor last where there is one."""
    return max(len(x.shape) - 2, 0)


def _inner(x, outer, *inner):
    """A value for each axis: `inner` for the last ones, but never for the batch of an image."""
    count = min(len(inner), len(x.shape))
    return (outer,) * (len(x.shape) - count) + inner[len(inner) - count :]


def _border(x):
    return _inner(x, (0, 0), (1, 0), (2, 1), (0, 0)) if len(x.shape) > 1 else [(1, 2)]


def _mirrored(x):
    return [(min(a, n - 1), min(b, n - 1)) for (a, b), n in zip(_border(x), x.shape, strict=True)]


def _box(g, x):
    begin = [min(1, length - 1) for length in x.shape]
    return g.slice(x, begin, [max(length - 2, 1) for length in x.shape])


def _enlarged(x):
    return x.shape[1] * 3 // 2, x.shape[2] + 3


FUNCTIONS = {
    "relu": _function("relu", (-2, 4)),
    "relu6": _function("relu6", (-2, 8)),
    "relu_n1_to_1": _function("relu_n1_to_1", (-1.4, 1.6), EIGHT_BIT),
    "relu_0_to_1": _function("relu_0_to_1", (-0.3, 1.3), EIGHT_BIT),
    "leaky_relu": _function("leaky_relu", (-4, 3)),
    "logistic": _function("logistic", (-5, 6), rescales=False),
    "tanh": _function("tanh", (-2.5, 2), rescales=False),
    "hard_swish": _function("hard_swish", (-4, 5), EIGHT_BIT),
    "gelu": _function("gelu", (-3, 3.5)),
    "elu": _function("elu", (-4, 2), ("int8",)),
    "exp": _function("exp", (-2.5, 1.5), SIGNED),
    "log": _function("log", (0, 7), SIGNED, stimulus="positive"),
    "rsqrt": _function("rsqrt", (0, 5), SIGNED, stimulus="positive"),
    "abs": _function("abs", (-4, 3), SIGNED),
}
TOTAL_FUNCTIONS = [name for name, step in FUNCTIONS.items() if step.stimulus != "positive"]
"""Those that take negative values, and so can follow any operator."""

_ARITHMETIC = {
    "conv_2d": Recipe(lambda g, x, **q: g.conv2d(x, 12, 3, **q), ranks=IMAGE, rescales=True),
    "depthwise_conv_2d": Recipe(lambda g, x, **q: g.depthwise_conv2d(x, 3, **q), ranks=IMAGE, rescales=True),
    "transpose_conv": Recipe(lambda g, x, **q: g.transpose_conv(x, 4, 3, 2, **q), ranks=IMAGE, rescales=True),
    "fully_connected": Recipe(lambda g, x, **q: g.fully_connected(x, 12, keep_dims=True, **q), rescales=True),
    "batch_matmul": Recipe(
        lambda g, x, **q: g.batch_matmul(x, g.input((x.shape[-1], 8), dtype=x.dtype), **q),
        SIGNED,
        (2, 3, 4, 5),
        rescales=True,
    ),
    "average_pool_2d": Recipe(lambda g, x: g.average_pool2d(x, 3, (2, 1), "same"), ranks=IMAGE),
    "max_pool_2d": Recipe(lambda g, x: g.max_pool2d(x, 3, (1, 2), "same"), ranks=IMAGE),
    "mean": Recipe(lambda g, x, **q: g.mean(x, [_middle(x)], keep_dims=True, **q), rescales=True),
    "sum": Recipe(lambda g, x, **q: g.sum(x, [_middle(x)], keep_dims=True, **q), rescales=True),
    "reduce_max": Recipe(lambda g, x: g.reduce_max(x, [_middle(x)], keep_dims=True)),
    "reduce_min": Recipe(lambda g, x: g.reduce_min(x, [_middle(x)], keep_dims=True)),
    "arg_max": Recipe(
        lambda g, x: g.arg_max(x), EIGHT_BIT, fits=lambda shape: shape[-1] > 1, keeps_rank=False
    ),
    "add": _binary("add"),
    "sub": _binary("sub"),
    "mul": _binary("mul"),
    "squared_difference": _binary("squared_difference", ("int8",)),
    "minimum": Recipe(lambda g, x: g.minimum(x, g.input(x.shape, like=x)), ranks=ANY_RANK),
    "maximum": Recipe(lambda g, x: g.maximum(x, g.input(x.shape, like=x)), ranks=ANY_RANK),
    "prelu": Recipe(lambda g, x, **q: g.prelu(x, **q), ranks=ANY_RANK, rescales=True),
    **FUNCTIONS,
    "softmax": Recipe(lambda g, x: g.softmax(x), fits=lambda shape: shape[-1] > 1, span=(-2, 3)),
    "quantize": Recipe(lambda g, x, **q: g.quantize(x, **q), ranks=ANY_RANK, rescales=True),
}
MOVEMENTS = {
    "reshape": Recipe(lambda g, x: g.reshape(x, x.shape[:1] + x.shape[:0:-1] or (1,)), ranks=ANY_RANK),
    "squeeze": Recipe(lambda g, x: g.squeeze(x), fits=lambda shape: 1 in shape, keeps_rank=False),
    "expand_dims": Recipe(lambda g, x: g.expand_dims(x, _middle(x)), ranks=(0, 1, 2, 3, 4), keeps_rank=False),
    "transpose": Recipe(lambda g, x: g.transpose(x, _rotated(len(x.shape)))),
    "concatenation": Recipe(lambda g, x: g.concatenation([g.input((*x.shape[:-1], 4), like=x), x])),
    "split": Recipe(lambda g, x: g.split(x, 2)[1], fits=lambda shape: shape[-1] % 2 == 0),
    "split_v": Recipe(lambda g, x: g.split_v(x, [1, -1])[1], fits=lambda shape: shape[-1] > 1),
    "slice": Recipe(_box),
    "strided_slice": Recipe(lambda g, x: g.strided_slice(x, _inner(x, np.s_[:], *np.s_[::2, -1::-1, :]))),
    "pack": Recipe(
        lambda g, x: g.pack([x, g.input(x.shape, like=x)], -1), ranks=(0, 1, 2, 3, 4), keeps_rank=False
    ),
    "unpack": Recipe(lambda g, x: g.unpack(x, _middle(x))[-1], keeps_rank=False),
    "pad": Recipe(lambda g, x: g.pad(x, _border(x))),
    "padv2": Recipe(lambda g, x: g.padv2(x, _border(x), code(x.dtype, 77))),
    "mirror_pad": Recipe(lambda g, x: g.mirror_pad(x, _mirrored(x))),
    "tile": Recipe(lambda g, x: g.tile(x, _inner(x, 1, 2, 1) if len(x.shape) > 1 else [3])),
    "reverse_v2": Recipe(lambda g, x: g.reverse_v2(x, [_middle(x)])),
    "resize_nearest_neighbor": Recipe(lambda g, x: g.resize_nearest_neighbor(x, _enlarged(x)), ranks=IMAGE),
    "resize_bilinear": Recipe(lambda g, x: g.resize_bilinear(x, _enlarged(x)), ranks=IMAGE),
    "depth_to_space": Recipe(lambda g, x: g.depth_to_space(x), EIGHT_BIT, IMAGE, lambda s: s[3] % 4 == 0),
    "space_to_depth": Recipe(
        lambda g, x: g.space_to_depth(x), EIGHT_BIT, IMAGE, lambda s: math.gcd(s[1], s[2]) % 2 == 0
    ),
}
STEPS = _ARITHMETIC | MOVEMENTS

# Functions of one value are all laid out alike, so a clamp and a table stand for them.
LAYOUTS = [name for name in STEPS if name not in FUNCTIONS or name in ("relu6", "tanh")]


def _comparison(relation):
    dtypes = EVERY if relation in ("equal", "not_equal") else (*ALL, "integer")

    def apply(g, x):
        return g.compare(x, relation, g.input(x.shape, "small", like=x))

    return Recipe(apply, dtypes, stimulus="small", span=(-40, 200))


def _logical(name):
    return Recipe(lambda g, x: getattr(g, name)(x, g.input(x.shape, like=x)), ("bool",))


def _select(name, condition):
    def apply(g, x):
        return getattr(g, name)(g.input(condition(x.shape), dtype="bool"), x, g.input(x.shape, like=x))

    return Recipe(apply, EVERY)


def _quotient(g, x):
    scaling = {} if x.quantization else {"like": x, "range": (-90, 90)}
    return g.div(x, g.input(x.shape, "large", x.dtype, **scaling))


def _scattered(g, x):
    """The rows are shuffled, and one row more stays empty."""
    shape = (x.shape[0], x.shape[1] + 1, *x.shape[2:])
    return g.scatter_nd(g.indices((*x.shape[:2], 2), shape[:2], distinct=True), x, shape)


def _to_batches(g, x):
    return g.space_to_batch_nd(x, (2, 3), [(x.shape[1] % 2, 2), (1, -(x.shape[2] + 1) % 3)])


def _from_batches(g, x):
    others = g.input((5 * x.shape[0], *x.shape[1:]), like=x)
    return g.batch_to_space_nd(g.concatenation([x, others], 0), (2, 3), [(1, 0), (0, 2)])


RELATIONS = ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal")

# These have families of their own, and are too many for the grids that cross every operator with everything.
UNCROSSED = {
    "div": Recipe(_quotient, (*ALL, "integer")),
    "neg": Recipe(lambda g, x: g.neg(x), (*SIGNED, "integer"), stimulus="balanced", zero_point=0),
    "cast": Recipe(lambda g, x: g.cast(x, "int16" if x.dtype == "int32" else "integer"), EVERY),
    **{relation: _comparison(relation) for relation in RELATIONS},
    "logical_and": _logical("logical_and"),
    "logical_or": _logical("logical_or"),
    "logical_not": Recipe(lambda g, x: g.logical_not(x), ("bool",)),
    "reduce_all": Recipe(lambda g, x: g.reduce_all(x, [1]), ("bool",), stimulus="smooth"),
    "reduce_any": Recipe(lambda g, x: g.reduce_any(x, [_middle(x)]), ("bool",), stimulus="sparse"),
    "select": _select("select", lambda shape: shape),
    "select_v2": _select("select_v2", lambda shape: (*shape[1:-1], 1)),
    "gather": Recipe(lambda g, x: g.gather(x, g.indices((9,), x.shape[_middle(x)]), _middle(x)), EVERY),
    "scatter_nd": Recipe(_scattered, (*EIGHT_BIT, *PLAIN), zero_point=0),
    "space_to_batch_nd": Recipe(_to_batches, EVERY),
    "batch_to_space_nd": Recipe(_from_batches, EVERY),
    "fill": Recipe(lambda g, x: g.fill(x.shape, g.input((), like=x)), EVERY),
    "broadcast_to": Recipe(lambda g, x: g.broadcast_to(x, (3, *x.shape[1:])), EVERY),
}
_RECIPES = STEPS | UNCROSSED


def _rotated(rank):
    """The last axis moves to the front, behind the batch if there is one: NHWC to NCHW."""
    batch = [0] if rank > 3 else []
    return [*batch, rank - 1, *range(len(batch), rank - 1)]


def takes(operator, dtype="int8", shape=None):
    """Whether TFLite runs the operator's step in this type, and on this shape."""
    step = _RECIPES[operator]
    return dtype in step.dtypes and (shape is None or (len(shape) in step.ranks and step.fits(shape)))


def both_take(first, second, dtype="int8"):
    return takes(first, dtype) and takes(second, dtype)


def apply(g, operator, x, **scaling):
    return _RECIPES[operator].apply(g, x, **scaling)


def input_for(g, operator, shape, **scaling):
    step = _RECIPES[operator]
    return g.input(shape, step.stimulus, range=step.span, **({"zero_point": step.zero_point} | scaling))


def alone(g, operator, shape):
    """The operator on an input of its own."""
    return apply(g, operator, input_for(g, operator, shape))
