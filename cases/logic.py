"""Comparisons, logic on booleans, and selection by them."""

import numpy as np

from npu_conformance import case

from ._steps import RELATIONS
from ._types import ALL, EIGHT_BIT, EVERY, WIDE, source

NUMBERS = (*ALL, "integer")
BROADCASTS = {
    "scalar": ((3, 4, 5), ()),
    "scalar_first": ((), (3, 17)),
    "channels": ((2, 3, 4, 9), (9,)),
    "pixels_first": ((1, 3, 4, 1), (1, 3, 4, 9)),
    "outer": ((7, 1), (1, 9)),
    "rank5": ((2, 1, 3, 2, 5), (2, 1, 3, 2, 5)),
}


@case(relation=RELATIONS, shapes=BROADCASTS, dtype=NUMBERS, other=["input", "constant"], cover=2)
def comparison_broadcasts(g, relation, shapes, other):
    """Operands that are often equal, in either order of broadcast."""
    a = g.input(shapes[0], "small", range=(-50, 190))
    return g.compare(a, relation, getattr(g, other)(shapes[1], "small", like=a))


@case(
    relation=RELATIONS,
    scales={"coarse": (0.11, 0.33), "fine": (0.0011, 0.0017), "apart": (0.9, 0.013)},
    dtype=ALL,
    where=lambda relation, dtype: dtype != "int16" or relation in ("equal", "not_equal"),
    cover=2,
)
def comparison_of_two_scales(g, relation, scales):
    """Each operand is rounded to 1/256 on its own scale, so values that are merely near count as equal."""
    centre = 128 * (g.dtype == "uint8")
    points = (0, 0) if g.dtype == "int16" else (centre - 9, centre + 14)
    reach = max(int(100 * min(scales[1] / scales[0], 1)), 1)
    steps = g.random.integers(-reach, reach, (g.runs, 8, 32))
    near = np.rint(steps * scales[0] / scales[1]) + g.random.integers(-1, 1, steps.shape)
    a, b = (
        g.input((8, 32), np.clip(codes, -110, 110) + point, scale=scale, zero_point=point)
        for codes, scale, point in zip((steps, near), scales, points, strict=True)
    )
    return g.compare(a, relation, b)


@case(relation=RELATIONS, values=["corners", "neighbours"], dtype=NUMBERS, cover=2)
def comparison_of_one_scale(g, relation, values):
    """The ends of the type, whose difference overflows it, and large values that are one step apart."""
    span = (-(2**31), 2**31 - 1) if g.dtype == "integer" else None
    if values == "corners":
        a = g.input((6, 32), "corners", range=span)
        return g.compare(a, relation, g.input(a.shape, "corners", like=a, range=span))
    low, high = {"int8": (-127, 126), "uint8": (1, 254), "int16": (-32767, 32766)}.get(g.dtype, WIDE)
    codes = g.random.integers(low, high, (g.runs, 6, 32))
    a = g.input((6, 32), codes, **({} if g.dtype == "integer" else {"scale": 0.003}))
    return g.compare(a, relation, g.input(a.shape, codes + g.random.integers(-1, 1, codes.shape), like=a))


@case(
    operator=["logical_and", "logical_or", "equal", "not_equal"],
    shapes=BROADCASTS,
    other=["input", "constant"],
    dtype=["bool"],
    where=lambda shapes, other: other == "input" or shapes[1] != (),
    cover=1,
)
def logic_broadcasts(g, operator, shapes, other):
    """Two bool tensors, in either order of broadcast."""
    a, b = g.input(shapes[0], "uniform"), getattr(g, other)(shapes[1])
    return g.compare(a, operator, b) if operator in RELATIONS else getattr(g, operator)(a, b)


@case(
    operator=["reduce_all", "reduce_any"],
    axes={
        "last": [-1],
        "first": [0],
        "image": [1, 2],
        "apart": [0, 3],
        "twice": [2, -2],
        "all": [0, 1, 2, 3],
    },
    keep_dims=[False, True],
    cover=2,
    runs=6,
)
def logic_reductions(g, operator, axes, keep_dims):
    """About half of the results hang on a single value."""
    shape = (3, 4, 5, 18)
    count = int(np.prod([shape[axis] for axis in {axis % 4 for axis in axes}]))
    rare = g.random.integers(0, count * 3 // 2, (g.runs, *shape)) == 0
    x = g.input(shape, rare if operator == "reduce_any" else ~rare, "bool")
    return getattr(g, operator)(x, axes, keep_dims)


@case(count=[256, 65536])
def any_of_many(g, count):
    """So many true values that a count of them would wrap to 0."""
    rows = np.arange(count + 1) < np.array([[count], [0], [1], [0]])
    return g.reduce_any(g.input((2, count + 1), rows.reshape(2, 2, -1), "bool"), [1])


@case(
    condition=["whole", "rows", "scalar"], shape=[(5, 5), (3, 2, 4, 9), (2, 1, 3, 2, 4)], dtype=EVERY, cover=2
)
def select_conditions(g, condition, shape):
    """A vector given to SELECT runs along the first axis, not the last."""
    given = {"whole": shape, "rows": shape[:1], "scalar": ()}[condition]
    holds = g.input(given, [True, False] if condition == "scalar" else "uniform", "bool")
    x = source(g, shape)
    return g.select(holds, x, g.input(shape, like=x))


@case(
    shapes={
        "channels": ((5,), (5, 5), (5, 5)),
        "masked": ((2, 1, 6, 6), (2, 3, 6, 6), ()),
        "scalars": ((4, 9), (), ()),
        "each": ((3, 1, 1), (4, 1), (5,)),
        "rank5": ((2, 1, 3, 1, 4), (3, 2, 1), (2, 2, 1, 2, 4)),
    },
    constant=["none", "condition", "first", "second"],
    dtype=EVERY,
    cover=2,
)
def select_broadcasts(g, shapes, constant):
    """SELECT_V2 broadcasts each of its three operands, and any of them may be a constant."""
    make = [g.constant if constant == name else g.input for name in ("condition", "first", "second")]
    a = make[1](shapes[1], range=WIDE if g.dtype == "integer" else None)
    return g.select_v2(make[0](shapes[0], "uniform", "bool"), a, make[2](shapes[2], like=a))


def _threshold(g, x, steps):
    return g.constant((), x.zero_point + steps * (200 if x.dtype == "int16" else 1), like=x)


def _band(g, x):
    above, below = g.compare(x, "greater", _threshold(g, x, -9)), g.compare(x, "less", _threshold(g, x, 30))
    return g.select_v2(g.logical_not(g.logical_and(above, below)), x, _threshold(g, x, 0))


def _larger(g, x):
    other = g.conv2d(x, x.shape[3], like=x)
    return g.select(g.compare(x, "greater_equal", other), x, other)


def _active_pixels(g, x):
    active = g.reduce_any(g.compare(x, "greater", _threshold(g, x, 50)), [3], keep_dims=True)
    return g.select_v2(active, x, g.constant(x.shape[3:], like=x))


PATTERNS = {
    "threshold": lambda g, x: g.select_v2(
        g.compare(x, "less_equal", _threshold(g, x, 5)), _threshold(g, x, -20), x
    ),
    "band": _band,
    "larger": _larger,
    "active_pixels": _active_pixels,
    "gate": lambda g, x: g.mul(
        x, g.cast(g.compare(x, "greater", _threshold(g, x, 0)), x.dtype, scale=0.5, zero_point=0)
    ),
}


@case(pattern=PATTERNS, reader=["output", "conv"], dtype=ALL, cover=2, smoke=1)
def comparison_steers(g, pattern, reader):
    """A comparison of a layer's result chooses what goes on."""
    y = pattern(g, g.conv2d(g.input((1, 6, 7, 3)), 10, 3))
    return g.conv2d(y, 4) if reader == "conv" else y


@case(dtype=EIGHT_BIT)
def masked_attention(g):
    """A causal mask made by comparing positions, ahead of a softmax."""
    scores, positions = g.input((2, 6, 6), range=(-4, 2)), g.input((6,), "codes", "integer", range=(0, 5))
    mask = g.compare(g.reshape(positions, (6, 1)), "greater_equal", positions)
    return g.softmax(g.select_v2(mask, scores, g.constant((), "negative", like=scores)))
