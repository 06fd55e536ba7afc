"""Constants that are shared, look alike or stand in unusual places, and weights that are no constants."""

from itertools import permutations

import numpy as np

from npu_conformance import case

from ._producers import WEIGHTED, layer
from ._steps import apply, takes
from ._types import ALL, EIGHT_BIT, code, zero_point

SHAPE = (1, 5, 6, 12)


@case(
    operator=WEIGHTED,
    difference=["nothing", "bias", "input_scale", "size", "in_series"],
    dtype=ALL,
    cover=2,
    smoke=[{"difference": "bias"}, {"operator": "fully_connected", "difference": "input_scale"}],
)
def shared_weights(g, operator, difference):
    """What a compiler folds into encoded weights belongs to one of their users, not to both."""
    x = g.input((1, 4, 5, 12))
    first = layer(g, operator, x, 12, like=x)
    weights, bias = g.operands(first)[1], g.operands(first)[-1]
    if difference == "in_series":
        return layer(g, operator, first, 12, weights=weights, bias=bias)
    shape = (1, 1, 17, 12) if difference == "size" else x.shape
    y = g.input(shape, like=None if difference == "input_scale" else x)
    kept = difference not in ("bias", "input_scale")
    return first, layer(g, operator, y, 12, weights=weights, bias=bias if kept else True)


@case(
    other=["stride", "dilation", "padding", "transposed", "depthwise"],
    dtype=ALL,
    smoke=[{"other": "transposed"}],
)
def weights_in_two_roles(g, other):
    """The same weights need two encodings."""
    x = g.input((1, 7, 6, 8))
    first = g.conv2d(x, 1 if other == "depthwise" else 8, 3, per_channel=False)
    weights = g.operands(first)[1]
    if other == "transposed":
        return first, g.transpose_conv(x, 8, 3, weights=weights)
    if other == "depthwise":
        return first, g.depthwise_conv2d(x, 3, weights=weights)
    return first, g.conv2d(x, 8, 3, weights=weights, **{other: "valid" if other == "padding" else 2})


@case(
    difference=["last_byte", "second_half", "shape", "scale"],
    dtype=ALL,
    smoke=[{"difference": "second_half"}, {"difference": "shape"}],
)
def similar_weights(g, difference):
    """A cache keyed by the first bytes, or by the bytes alone, mistakes one constant for the other."""
    x = g.input((1, 5, 5, 16))
    dtype = "uint8" if g.dtype == "uint8" else "int8"
    codes = g.random.integers(-127, 127, 8 * 3 * 3 * 16)
    changed = codes.copy()
    if difference == "last_byte":
        codes[-1], changed[-1] = 127, -127
    if difference == "second_half":
        changed[len(codes) // 2 :] *= -1
    same = {"weight_zero_point": code(dtype, 0), "bias": 0}
    first = g.conv2d(x, 8, 3, weights=code(dtype, codes), weight_scale=0.001, **same)
    kernel, scale = (1, 9) if difference == "shape" else 3, 0.0007 if difference == "scale" else 0.001
    return first, g.conv2d(x, 8, kernel, weights=code(dtype, changed), weight_scale=scale, like=first, **same)


@case(operator=WEIGHTED, dtype=ALL, cover=1)
def shared_bias(g, operator):
    """One bias, with two sets of weights and two output scales."""
    x = g.input((1, 4, 5, 12))
    first = layer(g, operator, x, 12, weight_scale=0.002)
    return first, layer(g, operator, x, 12, weight_scale=0.002, bias=g.operands(first)[-1])


@case(difference=["nothing", "shape", "zero_point"], dtype=ALL)
def similar_constants(g, difference):
    """One constant serves two operators, or two have the same bytes and different meanings."""
    x = g.input((1, 6, 6, 6))
    first = second = g.constant((1, 1, 6))
    if difference == "shape":
        second = g.constant((1, 6, 1), first.data, like=first)
    if difference == "zero_point":
        second = g.constant(first.shape, first.data, range=(-5, 1))
    return g.mul(g.add(x, first), second)


@case(readers=[("add", "mul"), ("sub", "sub"), ("mul", "maximum")], shape=[(), (1, 1, 1, 1)])
def shared_scalar(g, readers, shape):
    """Folding a scalar into one operator's registers must leave it for the other."""
    x = g.input(SHAPE, range=(-3, 4))
    scalar = g.constant(shape, 40, like=x)
    return getattr(g, readers[0])(scalar, g.input(SHAPE)), getattr(g, readers[1])(x, scalar)


@case(operator=["leaky_relu", "transpose", "reshape", "quantize", "add"], dtype=ALL, cover=1)
def computed_from_constants(g, operator):
    """Folding constants must round as the kernel does."""
    constant = g.constant((1, 6, 6, 6))
    folded = g.add(constant, g.constant((6,))) if operator == "add" else apply(g, operator, constant)
    return g.sub(g.input(folded.shape), folded)


@case(source=["input", "layer", "transpose"], rows=[1, 5], bias=[True, False], dtype=EIGHT_BIT, cover=2)
def weights_at_run_time(g, source, rows, bias):
    """The converter makes FULLY_CONNECTED of a product of two matrices, so its weights are no constant."""
    weights = g.input(
        (20, 9) if source == "transpose" else (9, 20), range=(-1, 1), zero_point=code(g.dtype, 0)
    )
    if source == "layer":
        weights = g.fully_connected(weights, 20, like=weights)
    if source == "transpose":
        weights = g.transpose(weights, (1, 0))
    return g.fully_connected(g.input((rows, 20)), 9, weights=weights, bias=bias)


def run_time_filter(g, shape):
    """Signed weights are never −128, and an int16 layer's are int8. The two runs have different ones."""
    dtype = "uint8" if g.dtype == "uint8" else "int8"
    codes = code(dtype, g.random.integers(-127, 127, (2, *shape)))
    return g.input(shape, codes, dtype, scale=0.004, zero_point=121 if dtype == "uint8" else 0)


@case(
    operator=["conv_2d", "grouped", "depthwise_conv_2d", "transpose_conv"],
    source=["input", "transpose"],
    kernel=[(1, 1), (3, 2)],
    depth=[4, 18],
    dtype=ALL,
    cover=2,
)
def filter_at_run_time(g, operator, source, kernel, depth):
    """As in a Siamese tracker: the filter cannot be encoded or reordered when the model is compiled."""
    filters, inputs = {"grouped": (6, depth // 2), "depthwise_conv_2d": (1, depth)}.get(operator, (6, depth))
    if source == "input":
        weights = run_time_filter(g, (filters, *kernel, inputs))
    else:
        weights = g.transpose(run_time_filter(g, (*kernel, inputs, filters)), (3, 0, 1, 2))
    x = g.input((1, 5, 6, depth))
    if operator == "grouped":
        return g.conv2d(x, 6, kernel, groups=2, weights=weights)
    return layer(g, operator, x, 6, kernel, weights=weights)


@case(
    operator=[*WEIGHTED, "batch_matmul", "prelu", "squared_difference", "maximum", "pack"],
    dtype=ALL,
    where=takes,
)
def constant_in_first_place(g, operator):
    """The operand that is nearly always computed is a constant, and the other one is not."""
    x = g.constant((1, 4, 4, 8))
    if operator in WEIGHTED:
        shape = {"fully_connected": (6, 8), "depthwise_conv_2d": (1, 3, 3, 8)}.get(operator, (6, 3, 3, 8))
        return layer(g, operator, x, 6, weights=run_time_filter(g, shape))
    if operator == "batch_matmul":
        return g.batch_matmul(x, g.input((8, 5)))
    if operator == "prelu":
        return g.prelu(x, run_time_filter(g, (8,)))
    other = g.input(x.shape, like=x)
    return g.pack([x, other], 1) if operator == "pack" else getattr(g, operator)(x, other)


# Each gives a constant that broadcasts over SHAPE.
DISGUISES = {
    "reshape": lambda g: g.reshape(g.constant((12,)), (1, 1, 1, 12)),
    "expand_dims": lambda g: g.expand_dims(g.constant((5, 6)), -1),
    "squeeze": lambda g: g.squeeze(g.constant((1, 12, 1))),
    "transpose": lambda g: g.transpose(g.constant((12, 6)), (1, 0)),
    "slice": lambda g: g.strided_slice(g.constant((3, 12)), np.s_[1]),
    "quantize": lambda g: g.quantize(g.constant((12,))),
}


@case(disguise=DISGUISES, operator=["add", "sub", "mul"], swapped=[False, True], dtype=EIGHT_BIT, cover=3)
def constant_behind_a_view(g, disguise, operator, swapped):
    """The broadcast operand is a constant only once the operator before it has been folded."""
    x, constant = apply(g, "conv_2d", g.input((*SHAPE[:3], 3))), disguise(g)
    return getattr(g, operator)(*((constant, x) if swapped else (x, constant)))


@case(operator=["reshape", "transpose", "quantize", "tanh"], also_read=[False, True], dtype=ALL, cover=2)
def constant_as_output(g, operator, also_read):
    """Folding leaves an output, such as a detector's anchors, that no operator writes."""
    folded = apply(g, operator, g.constant(SHAPE, range=(-2, 3)))
    x = g.input(folded.shape)
    return g.sub(x, folded) if also_read else g.conv2d(x, 5), folded


@case(
    operator=WEIGHTED,
    weights=["shared", "copied"],
    bias=["own", "none"],
    dtype=ALL,
    where=lambda operator, bias: (operator, bias) != ("conv_2d", "none"),
    cover=3,
)
def repeated_layer(g, operator, weights, bias):
    """An unrolled loop: equal weights, in one tensor or two, meet another input scale and output scale."""
    first = layer(g, operator, g.input((1, 4, 5, 12)), 12, bias=bias == "own")
    again = g.operands(first)[1]
    if weights == "shared":
        return layer(g, operator, first, 12, weights=again, bias=bias == "own")
    copy = {"weight_scale": again.quantization.scales, "weight_zero_point": again.zero_point}
    return layer(g, operator, first, 12, weights=again.data, bias=bias == "own", **copy)


@case(
    route=["int8_int16", "int16_int8", "int8_uint8", "uint8_int8"],
    operator=["add", "mul"],
    shape=[(), (12,)],
    cover=2,
)
def equal_constants_of_two_types(g, route, operator, shape):
    """Constants are merged by their values or their bytes, and these differ in type."""
    first, second = route.split("_")
    codes = g.random.integers(40, 127, shape)
    x = getattr(g, operator)(g.input(SHAPE, dtype=first), g.constant(shape, codes, first, scale=0.02))
    return getattr(g, operator)(g.quantize(x, second), g.constant(shape, codes, second, scale=0.02))


@case(
    operator=["conv_2d", "transpose_conv", "fully_connected"],
    shape=[(1, 12), (1, 1, 1, 12)],
    dtype=ALL,
    cover=2,
)
def bias_of_higher_rank(g, operator, shape):
    """Converters from other formats leave axes of 1 on a bias, which TFLite allows but for depthwise."""
    x, scale = g.input(SHAPE), 0.002
    reach = round(2 / (x.scale * scale))
    bias = g.constant(
        shape,
        g.random.integers(-reach, reach, shape),
        "int64" if g.dtype == "int16" else "int32",
        scale=x.scale * scale,
    )
    return layer(g, operator, x, 12, weight_scale=scale, bias=bias)


@case(
    operator=["conv_2d", "depthwise_conv_2d", "transpose_conv", "fully_connected"],
    origin=["layer", "table", "earlier"],
    cover=2,
)
def computed_bias(g, operator, origin):
    """The bias comes from another layer, from a row of a table, or from the run before."""
    x, scale = g.input(SHAPE), 0.002
    quantised = {"dtype": "int32", "scale": x.scale * scale, "zero_point": 0}
    reach = round(2 / (x.scale * scale))
    rows = g.random.integers(-reach, reach, (5, x.shape[3]))
    if origin == "layer":
        dense = g.fully_connected(g.input((1, 6), dtype="int16"), x.shape[3])
        bias = g.quantize(g.reshape(dense, x.shape[3:]), **quantised)
    elif origin == "table":
        bias = g.gather(g.constant(rows.shape, rows, **quantised), g.input((), [3, 1], "integer"))
    else:
        bias = g.previous(g.input(x.shape[3:], rows[1:], **quantised), rows[0])
    return layer(g, operator, x, x.shape[3], weight_scale=scale, bias=bias)


# The height and width of a layer's input, its batch, and its stride.
GEOMETRIES = {
    "plain": ((6, 8), 1, 1),
    "strided": ((6, 8), 1, 2),
    "batch": ((3, 2), 4, 1),
    "pixel": ((1, 1), 1, 1),
}


@case(
    operator=WEIGHTED,
    uses={f"{a}_{b}": (GEOMETRIES[a], GEOMETRIES[b]) for a, b in permutations(GEOMETRIES, 2)},
    depth=[3, 16],
    where=lambda operator, uses: operator != "fully_connected" or GEOMETRIES["strided"] not in uses,
    cover=2,
)
def weights_in_two_geometries(g, operator, uses, depth):
    """A stride, a batch or a single pixel makes a compiler reshape weights that another layer still needs."""

    def use(image, batch, stride, **options):
        x = g.input((batch, *image, depth))
        if operator == "transpose_conv":
            return g.transpose_conv(x, 8, 3, stride, **options)
        return layer(g, operator, x, 8, **options, **({"stride": stride} if stride > 1 else {}))

    first = use(*uses[0])
    return first, use(*uses[1], weights=g.operands(first)[1])


@case(
    operator=["conv_2d", "depthwise_conv_2d"],
    depth=[1, 3, 4],
    strides=[(2, 1), (1, 2), (4, 2)],
    dtype=ALL,
    cover=2,
)
def shallow_weights_at_two_strides(g, operator, depth, strides):
    """An image pyramid: a first layer's stride is folded into its channels, and so into its weights."""
    x = g.input((1, 8, 12, depth))
    first = layer(g, operator, x, 6, stride=strides[0])
    return first, layer(g, operator, x, 6, stride=strides[1], weights=g.operands(first)[1])


@case(
    types=[f"{first}_{second}" for first in ALL for second in ALL if (first, second) != ("int16", "uint8")],
    ratio=[1 / 4, 1 / 6],
    runs=1,
)
def constant_requantised(g, types, ratio):
    """A compiler's own arithmetic folds this QUANTIZE, where one code in every few is a tie."""
    old, new = types.split("_")
    codes = zero_point(old, 0) + np.arange(-128, 128)
    constant = g.constant((256,), codes, old, scale=2**-6, zero_point=zero_point(old, 9))
    folded = g.quantize(constant, new, scale=2**-6 / ratio, zero_point=zero_point(new, -5))
    return g.concatenation([g.input((8,), "small", like=folded), folded])


@case(
    operator=[
        *("relu", "leaky_relu", "logistic", "hard_swish", "softmax", "mul", "sub", "prelu", "mean", "sum"),
        *("average_pool_2d", "resize_bilinear", "conv_2d", "fully_connected", "pad", "strided_slice"),
    ],
    dtype=ALL,
    where=takes,
    cover=1,
    runs=1,
)
def constant_folded_exactly(g, operator):
    """The folded result is only copied, so no later rescale hides an error of one step."""
    constant = g.constant((1, 6, 8, 8), "codes", range=(-2, 3))
    if operator in ("mul", "sub"):
        folded = getattr(g, operator)(constant, g.constant((8,)))
    else:
        folded = apply(g, operator, constant)
    return g.concatenation([g.input((*folded.shape[:3], 1), like=folded), folded])
