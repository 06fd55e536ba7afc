"""Gathering and scattering, blocks moved to the batch, fills, and shapes that arrive as inputs."""

import numpy as np

from npu_conformance import case

from ._types import ALL, EIGHT_BIT, EVERY, PLAIN, SIGNED, source

NUMBERS = (*ALL, "integer")


@case(
    axis=[0, 1, -2, 3],
    indices={"scalar": (), "list": (7,), "table": (2, 3)},
    constant=[False, True],
    index=["int32", "int64", "int16"],
    dtype=EVERY,
    cover=2,
)
def gather_axes(g, axis, indices, constant, index):
    """Indices of any rank along any axis, with repeats and in no order."""
    x = source(g, (3, 4, 5, 6))
    return g.gather(x, g.indices(indices, x.shape[axis], index, constant), axis)


@case(
    axes={"one": (1, 1), "skips": (2, 1), "two": (2, 2), "last": (3, 2), "negative": (-1, -1)},
    constant=[False, True],
    dtype=["int8", "int16"],
    cover=2,
)
def gather_in_batches(g, axes, constant):
    """With `batch_dims`, each entry of the batch has indices of its own."""
    x = g.input((2, 3, 5, 7))
    return g.gather(x, g.indices((2, 3, 4), x.shape[axes[0]], constant=constant), *axes)


@case(
    indices={
        "all": [0, 1, 2, 3, 4, 5],
        "run": [2, 3, 4],
        "back": [5, 4, 3],
        "same": [4, 4, 4],
        "near": [1, 2, 4],
    },
    axis=[1, 3],
    dtype=ALL,
    cover=1,
)
def gather_like_a_slice(g, indices, axis):
    """Constant indices that a compiler may turn into a slice, and some that it must not."""
    return g.conv2d(g.gather(g.conv2d(g.input((1, 6, 4, 3)), 6), indices, axis), 4)


@case(table=[(40, 16), (300, 5), (70_000, 1), (9, 700), (33,)], constant=[True, False], dtype=SIGNED, cover=2)
def embedding(g, table, constant):
    """Rows of a table by run-time indices, the first and the last among them, beyond 8 and 16 bits."""
    chosen = g.random.integers(0, table[0] - 1, (g.runs, 2, 4))
    chosen[:, 0, 1], chosen[:, 1, 2] = table[0] - 1, 0
    return g.gather((g.constant if constant else g.input)(table), g.input((2, 4), chosen, "integer"))


@case(origin=["arg_max", "arithmetic", "cast", "gathered", "previous"], dtype=EIGHT_BIT)
def gather_by_computed_indices(g, origin):
    """The indices must be complete before the rows are fetched."""
    given = g.indices((6,), 5)
    indices = {
        "arg_max": lambda: g.arg_max(g.input((6, 11), "uniform")),
        "arithmetic": lambda: g.add(g.mul(given, g.constant((), 2, "integer")), g.indices((6,), 3)),
        "cast": lambda: g.cast(g.input((6,), g.random.integers(0, 10, (g.runs, 6))), "integer"),
        "gathered": lambda: g.gather(g.indices((5,), 11), given),
        "previous": lambda: g.previous(g.indices((6,), 11), [3, 10, 0, 7, 7, 1]),
    }[origin]()
    return g.fully_connected(g.gather(g.fully_connected(g.input((11, 4)), 12), indices), 5)


@case(
    layout={
        "values": ((9,), 1, (12,)),
        "rows": ((4,), 1, (6, 17)),
        "points": ((14,), 2, (4, 5)),
        "grid": ((2, 3), 2, (3, 3, 4)),
        "single": ((), 1, (2, 3, 5)),
        "rank5": ((5,), 3, (2, 1, 3, 2, 3)),
    },
    constant=[False, True],
    dtype=(*EIGHT_BIT, *PLAIN),
    cover=2,
)
def scatter_layouts(g, layout, constant):
    """What no update reaches is 0 in every run, whatever the run before left there."""
    leading, depth, shape = layout
    indices = g.indices((*leading, depth), shape[:depth], constant=constant, distinct=True)
    return g.scatter_nd(indices, source(g, (*leading, *shape[depth:]), zero_point=0), shape)


@case(constant=[False, True], dtype=(*EIGHT_BIT, *PLAIN))
def scatter_duplicates(g, constant):
    """Updates at one index add up. Booleans are joined by OR."""
    chosen = np.array([[[2], [0], [2], [2], [3], [0]], [[1], [1], [1], [1], [3], [0]]])
    indices = chosen[0] if constant else g.input((6, 1), chosen, "integer")
    limits = {"int8": (-32, 31), "uint8": (0, 63), "integer": (-(2**29), 2**29 - 1), "bool": (0, 1)}[g.dtype]
    updates = g.input((6, 20), g.random.integers(*limits, (g.runs, 6, 20)), zero_point=0)
    return g.scatter_nd(indices, updates, (4, 20))


@case(dtype=EIGHT_BIT)
def gather_then_scatter(g):
    """Rows go through a layer and back to where they came from."""
    indices = g.indices((8,), 9, distinct=True)
    rows = g.fully_connected(g.gather(g.input((9, 6)), indices), 10, zero_point=0)
    return g.scatter_nd(g.expand_dims(indices, 1), rows, (9, 10))


BLOCKS = {
    "square": ((2, 2), [(0, 0), (0, 0)]),
    "uneven": ((3, 2), [(1, 2), (0, 2)]),
    "rows": ((2, 1), [(2, 0), (0, 0)]),
    "columns": ((1, 4), [(0, 1), (3, 1)]),
    "ones": ((1, 1), [(1, 0), (0, 2)]),
    "rank3": ((3,), [(2, 1)]),
}


@case(blocks=BLOCKS, batch=[1, 2], dtype=NUMBERS, cover=1)
def space_to_batch(g, blocks, batch):
    """The position in the block varies slower than the batch, and the padding is the zero point."""
    return g.space_to_batch_nd(source(g, (batch, *(6, 4)[: len(blocks[0])], 5)), *blocks)


@case(blocks=BLOCKS, batch=[1, 2], dtype=NUMBERS, cover=1)
def batch_to_space(g, blocks, batch):
    """Crops that differ on each side."""
    shape = (batch * int(np.prod(blocks[0])), *(3, 4)[: len(blocks[0])], 5)
    return g.batch_to_space_nd(source(g, shape), *blocks)


@case(
    layer=["conv", "depthwise"],
    rate=[(2, 2), (3, 2), (1, 4)],
    padding=["same", "valid", "causal"],
    batch=[1, 2],
    then=["nothing", "bias", "relu"],
    dtype=ALL,
    cover=2,
    smoke=1,
)
def dilation_through_batches(g, layer, rate, padding, batch, then):
    """How converters write a dilated convolution. Compilers fold the three operators back into one."""
    x = g.input((batch, 9, 11, 4))
    sides = {"same": (1, 1), "valid": (0, 0), "causal": (2, 0)}[padding]
    spare = [-length % step for length, step in zip(x.shape[1:3], rate, strict=True)]
    paddings = [(sides[0] * step, sides[1] * step + more) for step, more in zip(rate, spare, strict=True)]
    x = g.space_to_batch_nd(x, rate, paddings)
    x = g.conv2d(x, 6, 3, padding="valid") if layer == "conv" else g.depthwise_conv2d(x, 3, padding="valid")
    x = g.batch_to_space_nd(x, rate, [(0, more) for more in spare])
    return (
        g.add(x, g.constant(x.shape[3:]))
        if then == "bias"
        else g.activation(x, "relu" if then == "relu" else None)
    )


@case(oddity=["stride", "same", "crop", "block", "dilated", "kept"], dtype=SIGNED, cover=1)
def not_quite_a_dilation(g, oddity):
    """The same three operators, where one dilated convolution would give something else."""
    x = g.space_to_batch_nd(g.input((1, 10, 12, 4)), (2, 2), [(2, 2), (2, 2)])
    padding = "same" if oddity == "same" else "valid"
    x = g.conv2d(x, 5, 3, 1 + (oddity == "stride"), 1 + (oddity == "dilated"), padding)
    y = g.batch_to_space_nd(x, (4, 1) if oddity == "block" else (2, 2), [(int(oddity == "crop"), 0), (0, 1)])
    return (x, y) if oddity == "kept" else y


@case(
    shapes={
        "scalar": ((), (3, 5)),
        "channels": ((7,), (2, 3, 4, 7)),
        "pixels": ((1, 3, 4, 1), (1, 3, 4, 18)),
        "middle": ((3, 1, 5), (3, 4, 5)),
        "same": ((4, 5), (4, 5)),
        "rank5": ((2, 1, 3, 1), (2, 2, 2, 3, 4)),
    },
    index=["int32", "int64"],
    dtype=EVERY,
    cover=1,
    runs=4,
)
def broadcast_shapes(g, shapes, index):
    """BROADCAST_TO repeats along new axes and those of length 1."""
    return g.broadcast_to(source(g, shapes[0]), shapes[1], index)


@case(
    shape=[(1,), (3, 37), (2, 3, 4, 5), (2, 1, 3, 2, 2)],
    index=["int32", "int64"],
    dtype=EVERY,
    cover=1,
    runs=4,
)
def fill_shapes(g, shape, index):
    """FILL with a value that changes from run to run."""
    return g.fill(shape, source(g, ()), index)


@case(
    origin=["constant_fill", "fill", "mean_fill", "broadcast"],
    reader=["add", "concat", "dense"],
    dtype=ALL,
    cover=2,
)
def repeated_operand(g, origin, reader):
    """A filled or broadcast tensor as an operand, as in the first state of an unrolled LSTM."""
    x = g.fully_connected(g.input((3, 5)), 12)
    if origin == "broadcast":
        repeated = g.broadcast_to(g.input((3, 1), like=x), x.shape)
    elif origin == "mean_fill":
        repeated = g.fill(x.shape, g.mean(x, [0, 1], like=x))
    else:
        repeated = g.fill(x.shape, (g.input if origin == "fill" else g.constant)((), like=x))
    if reader == "concat":
        return g.concatenation([repeated, x])
    return g.add(x, g.fully_connected(repeated, 12) if reader == "dense" else repeated)


SHAPED = {
    "transpose_conv": lambda g, x: g.transpose_conv(x, 6, 3, 2),
    "transpose_conv_1d": lambda g, x: g.transpose_conv(x, 6, (1, 4), (1, 2), "valid", bias=False),
    "reshape": lambda g, x: g.reshape(x, (1, 5, 3, 8)),
    "resize_bilinear": lambda g, x: g.resize_bilinear(x, (8, 7)),
    "resize_nearest_neighbor": lambda g, x: g.resize_nearest_neighbor(x, (6, 10)),
    "broadcast_to": lambda g, x: g.broadcast_to(x, (2, 4, 5, 6)),
    "fill": lambda g, x: g.fill((1, 4, 5, 2), g.input((), like=x)),
    "slice": lambda g, x: g.slice(x, (0, 1, 2, 0), (1, 3, 2, 6)),
    "split": lambda g, x: g.split(x, 2)[1],
    "split_v": lambda g, x: g.split_v(x, [2, 3], 2)[1],
    "tile": lambda g, x: g.tile(x, (1, 2, 1, 1)),
    "transpose": lambda g, x: g.transpose(x, (0, 2, 1, 3)),
    "mean": lambda g, x: g.mean(x, (1, 2), keep_dims=True),
    "sum": lambda g, x: g.sum(x, [3], keep_dims=True),
    "reduce_max": lambda g, x: g.reduce_max(x, [2], keep_dims=True),
}


@case(operator=SHAPED, place=["alone", "inside"], dtype=SIGNED, cover=2)
def shape_is_an_input(g, operator, place):
    """The operand that decides the output's shape is an input of the model. The output's shape is static."""
    x = g.input((1, 4, 5, 6))
    y = g.shape_as_input(operator(g, g.conv2d(x, 6) if place == "inside" else x))
    return g.conv2d(y, 3) if place == "inside" else y
