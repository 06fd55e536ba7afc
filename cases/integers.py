"""int32 and bool tensors, which have no scale, and CAST and NEG, which ignore it."""

import numpy as np

from npu_conformance import case

from ._steps import MOVEMENTS
from ._types import EVERY, PLAIN, SIGNED, WIDE, source

INT32 = ["integer"]
# The widest operands whose results fit.
RANGES = {
    "add": WIDE,
    "sub": WIDE,
    "mul": (-46_340, 46_340),
    "squared_difference": (-23_170, 23_170),
    "minimum": (-(2**31), 2**31 - 1),
    "maximum": (-(2**31), 2**31 - 1),
}
SHAPES = {
    "same": ((2, 3, 19), (2, 3, 19)),
    "scalar": ((4, 9), ()),
    "channels_first": ((6,), (1, 3, 4, 6)),
    "outer": ((2, 5, 1), (1, 7)),
}


@case(
    operator=RANGES.keys(),
    shapes=SHAPES,
    other=["input", "constant"],
    data=["uniform", "corners"],
    dtype=INT32,
    cover=2,
    smoke=[{"operator": "mul"}],
)
def integer_arithmetic(g, operator, shapes, other, data):
    """Results that need all 32 bits, and never more."""
    a = g.input(shapes[0], data, range=RANGES[operator])
    return getattr(g, operator)(a, getattr(g, other)(shapes[1], range=RANGES[operator]))


@case(operator=["add", "sub", "mul", "div"], activation=["relu", "relu6", "relu_n1_to_1"], dtype=INT32)
def integer_activations(g, operator, activation):
    """A fused activation clamps whole numbers: RELU6 at 6."""
    a = g.input((5, 16), "uniform", range=(-2, 2) if activation == "relu_n1_to_1" else (-5, 8))
    return getattr(g, operator)(a, g.input(a.shape, "large", range=(-2, 2)), activation)


@case(
    divisors={"small": 3, "medium": 1000, "large": 2**24},
    shapes=SHAPES,
    other=["input", "constant"],
    dtype=INT32,
    cover=2,
)
def integer_division(g, divisors, shapes, other):
    """It rounds towards zero for every pair of signs, and is exact beyond float32."""
    a = g.input(shapes[0], "uniform", range=WIDE)
    return g.div(a, getattr(g, other)(shapes[1], "large", range=(-divisors, divisors)))


@case(dtype=INT32)
def integer_division_at_multiples(g):
    """Exact multiples and their neighbours, where a reciprocal is out by one. Powers of two are no shift."""
    divisors = np.array([1, -1, 2, -2, 3, 7, -7, 10, 16, 255, 641, -4096, 65_537, 2**30])
    counts = g.random.integers(-(2**30), 2**30, (g.runs, 12, len(divisors))) // np.abs(divisors)
    dividends = counts * divisors + g.random.integers(-1, 1, counts.shape)
    return g.div(g.input(counts.shape[1:], dividends), g.constant(divisors.shape, divisors))


@case(operator=["abs", "neg"], data=["uniform", "corners"], dtype=INT32)
def integer_signs(g, operator, data):
    """Up to the largest value that has a negative."""
    x = g.input((3, 21), data, range=(1 - 2**31, 2**31 - 1))
    return g.neg(x) if operator == "neg" else g.activation(x, "abs")


@case(
    operator=["sum", "mean", "reduce_max", "reduce_min"],
    axes=[[3], [1, 2], [0, -1], [0, 1, 2, 3]],
    keep_dims=[False, True],
    dtype=INT32,
    cover=2,
)
def integer_reductions(g, operator, axes, keep_dims):
    """A mean rounds towards zero."""
    return getattr(g, operator)(g.input((2, 3, 4, 5), "uniform", range=(-(2**24), 2**24)), axes, keep_dims)


@case(dtype=INT32)
def integer_mean_of_a_wide_sum(g):
    """The sum is beyond 32 bits, and the mean is not."""
    return g.mean(g.input((12, 7), "positive", range=(0, 2**31 - 1)), [1])


_NOT_FOR_BOOL = ("split", "split_v", "pack", "depth_to_space", "space_to_depth")


@case(
    operator=[name for name in MOVEMENTS if not name.startswith("resize")],
    dtype=PLAIN,
    where=lambda operator, dtype: dtype != "bool" or operator not in _NOT_FOR_BOOL,
)
def plain_movement(g, operator):
    """Each operator that only moves data, on values of four bytes and on booleans."""
    x = source(g, (1, 4, 6, 12))
    if operator == "padv2":
        return g.padv2(x, [(0, 0), (1, 0), (2, 1), (0, 1)], True if g.dtype == "bool" else -123_456_789)
    return MOVEMENTS[operator].apply(g, x)


@case(dtype=EVERY, to=EVERY, where=lambda dtype, to: dtype != to or dtype == "int8")
def cast_types(g, to):
    """CAST keeps the low bits of a code, whatever the scales. Any code but 0 is true, 256 too."""
    if g.dtype == "bool":
        return g.cast(g.input((4, 19)), to)
    limits = np.iinfo("int32" if g.dtype == "integer" else g.dtype)
    codes = g.random.integers(limits.min, limits.max, (g.runs, 8, 19))
    # Some have low bytes of zeros, and some are zero.
    codes &= np.array([-1, -1, -1, -1, -(2**8), -(2**16), 0, -1]).reshape(8, 1)
    return g.cast(g.input((8, 19), codes.astype(limits.dtype)), to)


@case(shape=[(255,), (1, 5, 17, 3), (3, 1, 5, 1, 17)], dtype=SIGNED, cover=1)
def negated_codes(g, shape):
    """NEG of codes from the highest down to its negative, in 8 bits all of them."""
    highest = np.iinfo(g.dtype).max
    return g.neg(g.input(shape, np.linspace(-highest, highest, 255).round(), zero_point=0))


@case(pattern=["count", "position", "widened", "remainder"])
def integer_chains(g, pattern):
    """int32 arithmetic on what quantised operators give."""
    x = g.input((6, 12), "uniform")
    if pattern == "count":
        return g.sum(g.cast(g.compare(x, "greater", g.input((12,), like=x)), "integer"), [1])
    if pattern == "position":
        return g.add(g.arg_max(x), g.constant((6,), np.arange(6) * 12, "integer"))
    wide = g.cast(x, "integer")
    if pattern == "widened":
        return g.fully_connected(g.cast(g.mean(g.reshape(wide, (6, 4, 3)), [2]), "int8"), 5)
    seven = g.constant((), 7, "integer")
    return g.sub(wide, g.mul(g.div(wide, seven), seven))
