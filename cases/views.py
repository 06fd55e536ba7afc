"""Slices, splits, concatenations and padding, which compilers fold into their neighbours' addressing."""

import numpy as np

from npu_conformance import case

from ._producers import POOLS, layer, pool
from ._steps import apply
from ._types import ALL, code

# Each takes (1, 6, 8, 32), and starts at an offset.
CUTS = {
    "rows": lambda g, x: g.slice(x, (0, 2, 0, 0), (1, 3, -1, -1)),
    "columns": lambda g, x: g.split(x, 2, axis=2)[1],
    "aligned_channels": lambda g, x: g.split(x, 2)[1],
    "channels": lambda g, x: g.split_v(x, [5, 13, 14])[1],
    "box": lambda g, x: g.slice(x, (0, 1, 3, 7), (1, 4, 4, 10)),
    "strided": lambda g, x: g.strided_slice(x, np.s_[:, 1::2, ::3, 4:20]),
    "backwards": lambda g, x: g.strided_slice(x, np.s_[:, ::-1, 5:1:-1, 16:]),
}
READERS = (
    "conv_2d",
    "depthwise_conv_2d",
    *POOLS,
    "fully_connected",
    "mean",
    "relu",
    "tanh",
    "softmax",
    "resize_bilinear",
    "transpose_conv",
    "pad",
    "quantize",
)
WRITERS = ("input", "constant", "conv_2d", "max_pool_2d", "add", "tanh", "reshape")


def whole(g, computed=False):
    return g.conv2d(g.input((1, 6, 8, 3)), 32) if computed else g.input((1, 6, 8, 32), range=(-2, 3))


@case(
    cut=CUTS,
    reader=READERS,
    computed=[False, True],
    dtype=ALL,
    cover=2,
    smoke=[
        {"cut": CUTS["aligned_channels"], "reader": "relu"},
        {"cut": CUTS["box"], "reader": "conv_2d"},
        {"cut": CUTS["columns"], "reader": "tanh"},
    ],
)
def read_through_cut(g, cut, reader, computed):
    """The reader starts at the offset, and pads with the zero point although the tensor goes on."""
    return apply(g, reader, cut(g, whole(g, computed)))


@case(reader=READERS, how=["split", "slice"], dtype=ALL, cover=1)
def read_one_image(g, reader, how):
    """The cut is along the batch."""
    x = g.input((3, 4, 5, 8), range=(-2, 3))
    return apply(
        g, reader, g.split(x, 3, axis=0)[1] if how == "split" else g.slice(x, (2, 0, 0, 0), (1, -1, -1, -1))
    )


@case(
    cut=CUTS,
    window={"strided": {"stride": 2}, "dilated": {"dilation": 2}, "valid": {"padding": "valid"}},
    dtype=ALL,
    cover=2,
)
def window_over_cut(g, cut, window):
    """The offset is in the input's pixels, and must not be multiplied by the stride."""
    return g.conv2d(cut(g, whole(g)), 5, 2, **window)


@case(
    cut=CUTS,
    operator=["sub", "mul", "minimum"],
    side=["first", "second", "both"],
    dtype=ALL,
    cover=2,
    smoke=[{"cut": CUTS["columns"], "side": "second"}],
)
def cut_as_operand(g, cut, operator, side):
    """An operand cut from a larger tensor is no broadcast, and each operand has its own offset."""
    x = whole(g)
    part = cut(g, x)
    other = g.slice(x, (0, 0, 0, 0), part.shape) if side == "both" else g.input(part.shape, like=x)
    return getattr(g, operator)(*((part, other) if side == "first" else (other, part)))


@case(
    cut=CUTS,
    then=["slice", "strided", "reshape", "transpose", "unpack"],
    dtype=ALL,
    cover=2,
    smoke=[{"cut": CUTS["strided"], "then": "slice"}],
)
def view_of_a_view(g, cut, then):
    """Offsets add and strides multiply, and a reshape of part of a tensor needs a copy."""
    x = cut(g, whole(g))
    return g.leaky_relu(
        g.strided_slice(x, np.s_[:, 1:, ::-2, 1::3]) if then == "strided" else apply(g, then, x)
    )


def part(g, writer, shape, like):
    """A tensor made by this operator, and quantised as the concatenation needs."""
    if writer in ("input", "constant"):
        return getattr(g, writer)(shape, like=like)
    x = g.input(shape, like=like)
    if writer == "conv_2d":
        return g.conv2d(x, shape[3], 3, like=like)
    if writer == "add":
        return g.add(x, g.input(shape, "small"), like=like)
    if writer == "reshape":
        return g.reshape(g.input((x.size,), like=like), shape)
    return g.max_pool2d(x, 2, 1, "same") if writer == "max_pool_2d" else g.activation(x, writer)


@case(
    first=WRITERS[:1] + WRITERS[2:],
    second=WRITERS,
    joint={"rows": (1, 3), "columns": (2, 3), "aligned_channels": (3, 16), "channels": (3, 5)},
    reader=["output", "conv_2d", "relu"],
    dtype=ALL,
    cover=2,
    smoke=[
        {"first": "conv_2d", "second": "add", "joint": (3, 5), "reader": "conv_2d"},
        {"first": "max_pool_2d", "second": "constant", "joint": (2, 3)},
    ],
)
def write_into_concatenation(g, first, second, joint, reader):
    """Each producer writes its own part, and the tail of its last vector must spare the next."""
    shape = [1, 4, 4, 6]
    axis, shape[axis] = joint
    like = g.activation(g.input(()), "tanh")
    parts = [part(g, writer, tuple(shape), like) for writer in (first, second)]
    # The second part is computed last but placed first, so an overrun lands on finished values.
    x = g.concatenation(parts[::-1], axis)
    return x if reader == "output" else apply(g, reader, x)


@case(
    pattern=[
        "nested",
        "two_concatenations",
        "part_is_output",
        "part_read_later",
        "swapped_halves",
        "cut_across_joint",
    ],
    axis=[1, 2, 3],
    dtype=ALL,
    cover=2,
    smoke=[{"pattern": "two_concatenations", "axis": 3}, {"pattern": "cut_across_joint"}],
)
def concatenation_patterns(g, pattern, axis):
    """A part can live inside only one concatenation, and may be wanted on its own too."""
    x = g.input((1, 4, 4, 6))
    a, b = g.conv2d(x, 6, 3, like=x), g.depthwise_conv2d(x, like=x)
    joined = g.concatenation([a, b], axis)
    if pattern == "nested":
        return g.concatenation([g.concatenation([x, a], axis), joined], 3 if axis != 3 else 1)
    if pattern == "swapped_halves":
        return g.conv2d(g.concatenation(g.split(a, 2, axis)[::-1], axis), 5, 3)
    if pattern == "cut_across_joint":
        return g.leaky_relu(g.split_v(joined, [1, -1, 2], axis)[1])
    if pattern == "two_concatenations":
        return joined, g.concatenation([b, x, a], axis)
    return joined, b if pattern == "part_is_output" else g.conv2d(b, 4, 3)


BORDERS = {
    "same": ((1, 1), (1, 1)),
    "after": ((0, 1), (0, 1)),
    "before": ((1, 0), (2, 0)),
    "width": ((0, 0), (1, 2)),
    "wide": ((3, 2), (4, 3)),
}


@case(
    reader=["conv_2d", "depthwise_conv_2d", *POOLS],
    border=BORDERS,
    kernel=[2, 3, (3, 5)],
    stride=[1, 2, 3],
    padding=["valid", "same"],
    dtype=ALL,
    cover=2,
    smoke=[
        {"reader": "conv_2d", "kernel": 3, "stride": 2},
        {"reader": "average_pool_2d", "kernel": 3},
        {"reader": "average_pool_2d", "kernel": 2, "dtype": "int16"},
        {"reader": "max_pool_2d", "kernel": 2},
    ],
)
def pad_before_window(g, reader, border, kernel, stride, padding):
    """Explicit padding counts in an average and in a maximum, and a stride may leave some of it unread."""
    x = g.pad(g.input((1, 8, 10, 6)), [(0, 0), *border, (0, 0)])
    if reader in POOLS:
        return pool(g, reader, x, kernel, stride, padding)
    if reader == "conv_2d":
        return g.conv2d(x, 5, kernel, stride, padding=padding)
    return g.depthwise_conv2d(x, kernel, stride, padding=padding)


@case(reader=["conv_2d", "depthwise_conv_2d", *POOLS], kernel=[2, 3, 5], stride=[1, 2], dtype=ALL, cover=3)
def pad_as_same(g, reader, kernel, stride):
    """The border is just what SAME would add, so nearly every compiler merges the two."""
    border = (kernel // 2 - (kernel + 1) % 2, kernel // 2)
    x = g.pad(g.input((1, 9, 11, 6)), [(0, 0), border, border, (0, 0)])
    if reader in POOLS:
        return pool(g, reader, x, kernel, stride, "valid")
    return layer(g, reader, x, 5, kernel, stride=stride, padding="valid")


@case(height=[7, 8, 9], kernel=[3, 5, 7], stride=[2, 3, 4], reader=["conv_2d", "average_pool_2d"], cover=3)
def pad_partly_read(g, height, kernel, stride, reader):
    """PyTorch's padding of half the kernel on every side, which differs from SAME under a stride."""
    half = (kernel // 2, kernel // 2)
    x = g.pad(g.input((1, height, height + 3, 4)), [(0, 0), half, half, (0, 0)])
    return (
        g.average_pool2d(x, kernel, stride)
        if reader in POOLS
        else g.conv2d(x, 5, kernel, stride, padding="valid")
    )


@case(
    padding=["value", "mirror", "channels", "twice", "shared", "dilated"],
    reader=["conv_2d", "max_pool_2d"],
    dtype=ALL,
    cover=2,
    smoke=[{"padding": "value"}],
)
def pad_that_cannot_fold(g, padding, reader):
    """Padding that looks like a window's own, and is not."""
    x, around = g.conv2d(g.input((1, 5, 6, 3)), 6), [(0, 0), (1, 1), (1, 1), (0, 0)]
    if padding == "value":
        x = g.padv2(x, around, code(g.dtype, 60))
    elif padding == "mirror":
        x = g.mirror_pad(x, around)
    else:
        x = g.pad(x, [*around[:3], (2, 1)] if padding == "channels" else around)
    if padding == "twice":
        x = g.pad(x, [(0, 0), (0, 1), (2, 0), (0, 0)])
    dilation = 2 if padding == "dilated" else 1
    y = (
        g.conv2d(x, 5, 3, dilation=dilation, padding="valid")
        if reader == "conv_2d"
        else g.max_pool2d(x, 3, 1)
    )
    return (y, x) if padding == "shared" else y


@case(
    view=["pad", "slice", "strided_slice", "split", "unpack"],
    writer=["conv_2d", "add", "max_pool_2d"],
    dtype=ALL,
    cover=2,
)
def view_as_output(g, view, writer):
    """With no reader to fold into, the view is copied, border included."""
    return apply(g, view, apply(g, writer, g.input((1, 5, 6, 12))))


@case(
    reader=[
        *("resize_nearest_neighbor", "arg_max", "reduce_max", "sum", "batch_matmul", "prelu"),
        *("mirror_pad", "tile", "depth_to_space", "concatenation"),
    ],
    cut={name: CUTS[name] for name in ("columns", "aligned_channels")},
)
def compound_through_cut(g, reader, cut):
    """An operator that a compiler expands into several passes gives the offset to each that reads."""
    return apply(g, reader, cut(g, whole(g)))


@case(
    writer=[
        *("depthwise_conv_2d", "transpose_conv", "fully_connected", "batch_matmul", "average_pool_2d"),
        *("mean", "softmax", "resize_bilinear", "resize_nearest_neighbor", "transpose", "pad", "slice"),
        *("mirror_pad", "tile", "reverse_v2", "prelu"),
    ],
    axis=[1, 3],
)
def compound_into_concatenation(g, writer, axis):
    """One part comes from several passes, or from the CPU, and the other from a convolution."""
    first = apply(g, writer, g.input((1, 4, 5, 6), range=(-2, 3)))
    second = g.conv2d(g.input((*first.shape[:3], 3)), first.shape[3], like=first)
    return g.concatenation([second, first], axis)


SHARERS = {
    "conv": lambda g, x: g.conv2d(x, 5, 3, padding="valid"),
    "strided": lambda g, x: g.conv2d(x, 5, 2, 2),
    "depthwise": lambda g, x: g.depthwise_conv2d(x, 3, padding="valid"),
    "pool": lambda g, x: g.average_pool2d(x, 3, 1),
    "add": lambda g, x: g.add(x, g.input(x.shape)),
}


@case(view=["pad", "slice", "split", "concatenation", "reshape"], second=SHARERS)
def view_with_two_readers(g, view, second):
    """Folding the view into one reader must leave it as it was for the other."""
    x = g.conv2d(g.input((1, 6, 7, 3)), 12)
    if view == "split":
        first, last = g.split(x, 2)
        return SHARERS["conv"](g, first), SHARERS["conv"](g, last), second(g, last)
    x = g.pad(x, [(0, 0), *BORDERS["same"], (0, 0)]) if view == "pad" else apply(g, view, x)
    return SHARERS["conv"](g, x), second(g, x)


@case(
    kept={"row": (1,), "column": (2,), "channel": (3,), "pixel": (1, 2)},
    how=["slice", "strided_slice", "split"],
    operator=["add", "sub", "mul", "maximum"],
    side=["first", "second"],
    other=["input", "whole"],
    dtype=ALL,
    cover=2,
)
def cut_that_broadcasts(g, kept, how, operator, side, other):
    """The part has a length of 1, and so a stride of 0, where the tensor that it lies in goes on."""
    x = part = g.conv2d(g.input((1, 4, 5, 3)), 6)
    if how == "split":
        for axis in kept:
            part = g.split_v(part, [2, 1, -1], axis)[1]
    elif how == "slice":
        part = g.slice(x, *zip(*[(2, 1) if axis in kept else (0, -1) for axis in range(4)], strict=True))
    else:
        part = g.strided_slice(x, tuple(np.s_[2:3] if axis in kept else np.s_[:] for axis in range(4)))
    full = x if other == "whole" else g.input(x.shape, like=x)
    return getattr(g, operator)(*((part, full) if side == "first" else (full, part)))


@case(
    halves={
        "rows": (1, 6),
        "columns": (2, 6),
        "channels": (3, 6),
        "more_channels": (3, 40),
        "aligned": (3, 32),
    },
    swapped=[False, True],
    operator=["sub", "mul", "gate"],
    dtype=ALL,
    cover=2,
)
def halves_of_one_result(g, halves, swapped, operator):
    """As in a gated unit: each half has its own offset into a result that may lie in blocks of channels."""
    axis, depth = halves
    a, b = g.split(g.conv2d(g.input((1, 4, 6, 3)), depth), 2, axis)[:: -1 if swapped else 1]
    return g.mul(a, g.activation(b, "logistic")) if operator == "gate" else getattr(g, operator)(a, b)


@case(
    kept={"leading": (0, 6), "trailing": (4, 9), "both": (1, 9), "interior": (2, 7), "inside": (3, 6)},
    padding=["pad", "padv2", "mirror_pad"],
    how=["slice", "strided_slice"],
    axis=[1, 2, 3],
    dtype=ALL,
    cover=2,
)
def cut_of_padding(g, kept, padding, how, axis):
    """The two merge into one smaller padding, or one cut, according to the borders that remain."""
    border = [(2, 3) if index == axis else (0, 0) for index in range(4)]
    value = [code(g.dtype, 60)] if padding == "padv2" else []
    x = getattr(g, padding)(g.input((1, 5, 5, 5)), border, *value)
    box = [kept if index == axis else (0, length) for index, length in enumerate(x.shape)]
    if how == "slice":
        return g.slice(x, [start for start, _ in box], [stop - start for start, stop in box])
    return g.strided_slice(x, tuple(slice(*ends) for ends in box))


@case(
    kernel=[5, 7, (8, 6)],
    before=[0, 1, 2],
    after=[0, 1, 2],
    stride=[1, 2, 3],
    reader=["conv_2d", "depthwise_conv_2d", "average_pool_2d"],
    where=lambda before, after, reader: (before or after) and (reader != "average_pool_2d" or after == 1),
    cover=3,
)
def pad_below_half_the_kernel(g, kernel, before, after, stride, reader):
    """Hardware may need a leading border that is half the kernel or a multiple of the stride."""
    x = g.pad(g.input((1, 12, 11, 3)), [(0, 0), (before, after), (before, after), (0, 0)])
    if reader in POOLS:
        return g.average_pool2d(x, kernel, stride)
    return layer(g, reader, x, 4, kernel, stride=stride, padding="valid")


NOT_PLAIN_WINDOWS = {
    "transposed_valid": lambda g, x: g.transpose_conv(x, 4, 3, 2, "valid"),
    "transposed_same": lambda g, x: g.transpose_conv(x, 4, 3, 2),
    "transposed_unstrided": lambda g, x: g.transpose_conv(x, 4, 3, 1, "valid"),
    "grouped": lambda g, x: g.conv2d(x, 4, 3, groups=2, padding="valid"),
    "multiplier": lambda g, x: g.depthwise_conv2d(x, 3, padding="valid", multiplier=2),
    "whole_image": lambda g, x: g.conv2d(x, 12, x.shape[1:3], padding="valid"),
    "mean": lambda g, x: g.mean(x, (1, 2)),
    "bilinear": lambda g, x: g.resize_bilinear(x, (2 * x.shape[1], 2 * x.shape[2])),
}


@case(reader=NOT_PLAIN_WINDOWS, also=["nothing", "channels", "batch"], dtype=ALL, cover=2)
def pad_before_a_rewritten_window(g, reader, also):
    """These become convolutions or pools inside a compiler, where a border may mean something else."""
    batch, channels = ((1, 1) if also == axis else (0, 0) for axis in ("batch", "channels"))
    return reader(g, g.pad(g.input((1, 4, 5, 6)), [batch, *BORDERS["same"], channels]))


@case(
    axis=[1, 2, 3, 4], reader=["conv_2d", "max_pool_2d", "add"], how=["unpack", "shrink"], dtype=ALL, cover=2
)
def read_through_dropped_axis(g, axis, reader, how):
    """The reader has four axes, and its strides come from a tensor with five."""
    shape = [1, 4, 5, 6]
    shape.insert(axis, 3)
    x = g.input(shape)
    index = (*[np.s_[:]] * axis, 1)
    return apply(g, reader, g.unpack(x, axis)[1] if how == "unpack" else g.strided_slice(x, index))
