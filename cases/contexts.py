"""An operator between two others, where a rewrite looks at what is before it and what is after it at once."""

from npu_conformance import case

from ._producers import CLIPPED, POOLS, layer, pool, produce
from ._steps import apply, takes
from ._types import ALL, scale

SHAPE = (1, 5, 6, 12)
ORDERS = {"to_nchw": (0, 3, 1, 2), "to_nhwc": (0, 2, 3, 1), "rows_for_columns": (0, 2, 1, 3)}


def inverse(order):
    return [order.index(axis) for axis in range(len(order))]


@case(
    order=ORDERS,
    axes=[(1,), (2,), (3,), (2, 3), (1, 2), (1, 3), (1, 2, 3), (0, 1, 2, 3)],
    source=["constant", "input"],
    operator=["add", "sub", "mul"],
    dtype=ALL,
    cover=2,
)
def operand_between_transposes(g, order, axes, source, operator):
    """The other operand varies on these axes, in the least rank that holds them, and is permuted too."""
    x = g.transpose(g.input((1, 3, 5, 4)), order)
    shape = [x.shape[axis] if axis in axes else 1 for axis in range(axes[0], 4)]
    return g.transpose(getattr(g, operator)(x, getattr(g, source)(shape)), inverse(order))


@case(
    body=["relu", "tanh", "add", "quantize"],
    escapes=["first", "second"],
    needed_by=["output", "layer"],
    order=ORDERS,
    cover=2,
)
def needed_between_transposes(g, body, escapes, needed_by, order):
    """The transposes cancel, but a tensor between them is wanted in the layout that it has there."""
    first = g.transpose(produce(g, "conv_2d", (1, 3, 5, 4), (-2, 3)), order)
    second = apply(g, body, first)
    inner = first if escapes == "first" else second
    return g.transpose(second, inverse(order)), inner if needed_by == "output" else g.conv2d(inner, 5)


@case(
    route=["int8_int16_int8", "uint8_int8_uint8", "int16_int8_int16", "int8_uint8_int16"],
    body=["conv_2d", "add", "tanh"],
    smoke=1,
)
def mixed_types(g, route, body):
    """Part of a network is kept in another type."""
    first, middle, last = route.split("_")
    x = g.quantize(g.input(SHAPE, dtype=first, range=(-2, 3)), middle)
    return g.quantize(apply(g, body, x), last)


@case(
    operator=[
        *("depthwise_conv_2d", "fully_connected", "average_pool_2d", "max_pool_2d", "mean", "mul", "maximum"),
        *("relu6", "softmax", "reshape", "transpose", "concatenation", "split", "strided_slice", "pad"),
        *("pack", "tile", "resize_nearest_neighbor", "resize_bilinear"),
    ],
    route=["uint8_int8_int16", "int8_int16_int8", "int16_int8_uint8"],
    where=lambda operator, route: route != "int16_int8_uint8" or operator in ("concatenation", "pad"),
)
def between_changes_of_type(g, operator, route):
    """A change of type moves through an operator that keeps its codes only if the operator changes too."""
    first, middle, last = route.split("_")
    x = g.quantize(g.input((1, 4, 5, 6), dtype=first, range=(-2, 7 if operator == "relu6" else 3)), middle)
    return g.quantize(apply(g, operator, x), last)


@case(
    order=["aa", "ab", "aba", "abcabc", "abcdefghia"],
    between=["conv_2d", "depthwise_conv_2d"],
    dtype=ALL,
    cover=2,
    smoke=[{"order": "aba"}],
)
def tables_between_layers(g, order, between):
    """A table comes back after others have taken its place, or after a layer has used its memory."""
    x = g.input((1, 4, 4, 8))
    for letter in order:
        index = ord(letter) - ord("a")
        x = layer(g, between, x, 8, range=(-2 - index / 4, 3))
        x = apply(g, ("tanh", "logistic", "gelu")[index % 3], x)
    return x


@case(
    narrow=["tanh", "leaky_relu", "hard_swish"],
    wide=["tanh", "exp", "gelu"],
    order=["nw", "wn", "nwn", "wnw"],
    cover=2,
)
def tables_of_two_widths(g, narrow, wide, order):
    """An int16 table takes the room of several 8-bit ones, so the slots of both are worked out anew."""
    x = g.input((1, 4, 4, 8))
    for letter in order:
        x = g.conv2d(x, 8, range=(-2, 1.5))
        dtype = "int8" if letter == "n" else "int16"
        x = apply(g, narrow if letter == "n" else wide, x if x.dtype == dtype else g.quantize(x, dtype))
    return x


@case(
    producer=["conv_2d", "depthwise_conv_2d", "add"],
    function=["relu", "relu6", "leaky_relu", "quantize"],
    sibling=["input", "rescaled_input", "layer"],
    first=[True, False],
    dtype=ALL,
    cover=2,
)
def function_into_concatenation(g, producer, function, sibling, first):
    """The function takes the concatenation's zero point, and its producer the concatenation's offset."""
    span = CLIPPED.get(function, (-3, 4))
    like = g.input((1, 4, 5, 7), range=span)
    x = g.activation(produce(g, producer, (1, 4, 5, 6), span), function, like=like)
    if sibling == "rescaled_input":
        other = g.quantize(g.input(like.shape, range=(-1, 3)), like=like)
    else:
        other = like if sibling == "input" else g.conv2d(like, 7, like=like)
    return g.concatenation([x, other] if first else [other, x])


def doubled(name, **options):
    return lambda g, x: getattr(g, name)(x, (2 * x.shape[1], 2 * x.shape[2]), **options)


# Hardware makes these with output strides that skip or run backwards, which a blocked layout cannot have.
SCATTERING = {
    "half_pixel_bilinear": doubled("resize_bilinear", half_pixel_centers=True),
    "bilinear": doubled("resize_bilinear"),
    "reflect": lambda g, x: g.mirror_pad(x, [(0, 0), (2, 3), (3, 2), (0, 0)]),
    "symmetric": lambda g, x: g.mirror_pad(x, [(0, 0), (3, 2), (2, 2), (0, 0)], "symmetric"),
    "reverse": lambda g, x: g.reverse_v2(x, [1, 2]),
    "transposed": lambda g, x: g.transpose_conv(x, x.shape[3], 2, 2),
}


@case(writer=SCATTERING, reader=["conv_2d", "max_pool_2d", "add"], depth=[5, 20], dtype=ALL, cover=2)
def scattered_between_layers(g, writer, reader, depth):
    """Both neighbours would have the tensors in blocks of channels, and the operator between them cannot."""
    return apply(g, reader, writer(g, g.conv2d(g.input((1, 4, 5, 3)), depth)))


@case(
    operator=["prelu", "add", "mul"],
    new_shape=[(1, 4, 4, 12), (1, 8, 6, 4), (12, 16)],
    dtype=ALL,
    cover=2,
)
def channel_constant_after_reshape(g, operator, new_shape):
    """With the reshape gone, the constant must still follow the channels of the new shape."""
    x = g.reshape(g.conv2d(g.input((1, 4, 6, 3)), 8), new_shape)
    return g.prelu(x) if operator == "prelu" else getattr(g, operator)(x, g.constant(new_shape[-1:]))


@case(
    reader=["conv_2d", "depthwise_conv_2d", "max_pool_2d", "average_pool_2d"],
    window={"skipping": (1, 2), "tiling": (2, 2), "overlapping": (3, 2), "wide": (3, 3)},
    dtype=ALL,
    cover=2,
)
def edge_left_unread(g, reader, window):
    """The stride leaves the last row and column unread, but their producer still writes them."""
    kernel, stride = window
    width = 7 * stride + kernel + 1
    x = g.conv2d(g.input((1, width + 2 * stride, width, 2)), 4, 3)
    if reader in POOLS:
        return g.conv2d(pool(g, reader, x, kernel, stride), 3)
    return g.conv2d(layer(g, reader, x, 4, kernel, stride=stride, padding="valid"), 3)


ALONG_CHANNELS = {
    "tile": lambda g, x: g.tile(x, (1, 1, 1, 3)),
    "reverse": lambda g, x: g.reverse_v2(x, [3]),
    "mirror_pad": lambda g, x: g.mirror_pad(x, [(0, 0), (0, 0), (0, 0), (2, 3)]),
    "every_second": lambda g, x: g.strided_slice(x, (..., slice(1, None, 2))),
}


@case(move=ALONG_CHANNELS, depth=[6, 16, 20], dtype=ALL, cover=2)
def channels_moved_between_layers(g, move, depth):
    """Both layers would keep their channels in blocks, which the operator between them cuts across."""
    return g.conv2d(move(g, g.conv2d(g.input((1, 4, 5, 3)), depth)), 5)


@case(
    operator=["div", "neg", "select", "select_v2", "gather", "space_to_batch_nd", "broadcast_to", "greater"],
    size={"small": (1, 5, 6), "streamed": (1, 58, 44)},
    dtype=ALL,
    where=takes,
    cover=2,
)
def rare_between_layers(g, operator, size):
    """An operator that few networks have, in the middle of a chain that fits on the chip or must be tiled."""
    # NEG needs the zero point 0, and room below its lowest value.
    scaling = {"scale": scale(g.dtype, 0.11), "zero_point": 0} if operator == "neg" else {}
    x = g.conv2d(g.input((*size, 3)), 20, 3, **scaling)
    if operator == "greater":
        y = g.select_v2(g.compare(x, operator, g.constant((20,), "small", like=x)), x, g.input((), like=x))
    else:
        y = apply(g, operator, x)
    return g.conv2d(y, 4, (3, 1))
