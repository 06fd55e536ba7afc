"""Scales, zero points, and accumulators at their extremes."""

import numpy as np

from npu_conformance import case

from ._producers import ARITHMETIC, POOLS, WEIGHTED, layer, pool
from ._steps import STEPS, apply, input_for, takes
from ._types import ALL, EIGHT_BIT, SIGNED, code, scale, zero_point


@case(
    types={f"{a}_to_{b}": (a, b) for a in ALL for b in ALL if (a, b) != ("int16", "uint8")},
    ratio=[1 / 6, 1 / 2, 0.83, 1],
    zero_points=[(0, 0), (-128, -128), (127, 100), (-3, 4)],
    cover=2,
    smoke=[{"types": ("uint8", "int8"), "zero_points": (127, 100)}],
    runs=1,
)
def requantise_between_types(g, types, ratio, zero_points):
    """Includes the change of sign that only flips a bit, and uint8 zero points with their top bit set."""
    source, target = types
    x = g.input(
        (1, 8, 8, 8),
        "codes",
        source,
        scale=scale(source, 2**-5),
        zero_point=zero_point(source, zero_points[0]),
    )
    kept = zero_points[1] if source != "int16" else 3
    return g.quantize(x, target, scale=scale(target, 2**-5) / ratio, zero_point=zero_point(target, kept))


@case(
    types={
        f"{a}_to_{b}": (a, b)
        for a, b in [
            ("int16", "int8"),
            ("int32", "int8"),
            ("int32", "int16"),
            ("int8", "int16"),
            ("uint8", "int8"),
        ]
    },
    ratio=[0.05, 1, 3.3, 60, 600],
    where=lambda types, ratio: ratio < 100 or types[0] != "int32",
    smoke=[{"types": ("int16", "int8"), "ratio": 0.05}],
    may_saturate=True,
    runs=1,
)
def requantise_saturates(g, types, ratio):
    """Results beyond the narrower type are clamped, and do not wrap."""
    x = g.input((1, 8, 8, 8), "codes", types[0], scale=0.01)
    return g.quantize(x, types[1], scale=0.01 / ratio)


@case(dtype=["int16"], ratio=[1 / 2, 1 / 6, 1, 37.3, 4096], runs=1)
def requantise_to_int32(g, ratio):
    """Results wider than 16 bits."""
    return g.quantize(g.input((1, 8, 8, 8), "codes", scale=2**-8), "int32", scale=2**-8 / ratio)


@case(
    operator=["add", "sub"],
    dtype=["int16"],
    shifts=[(0, 0), (0, 1), (3, 0), (0, 8)],
    pot=[True, False],
    smoke=[{"shifts": (3, 0)}],
)
def sum_of_fixed_point(g, operator, shifts, pot):
    """With scales that are powers of two, an option selects a kernel that only shifts."""
    a, b = (g.input((1, 6, 8, 8), scale=2.0 ** (-10 - shift)) for shift in shifts)
    return getattr(g, operator)(a, b, pot=pot, scale=2**-10)


@case(
    operator=["mean", "sum"],
    window=[(1, 2), (2, 2), (2, 3), (7, 7), (8, 8)],
    ratio=[1, 1 / 2, 0.37, 1.19],
    zero_points=[(0, 0), (-128, -128), (-128, 60), (100, -60), (11, -6)],
    dtype=ALL,
    cover=2,
    smoke=[
        {"operator": "mean", "window": (2, 3), "zero_points": (-128, 60)},
        {"operator": "mean", "window": (2, 2)},
    ],
)
def reduction_rescales(g, operator, window, ratio, zero_points):
    """The input's zero point, times the count, is a correction far outside the range of the type."""
    source, target = zero_points
    count = window[0] * window[1]
    # Inputs whose mean lands in the middle of the output's range, as far as their own range allows.
    centre = 0 if g.dtype == "int16" else np.clip(source + round(-target / ratio), -100, 100)
    levels = centre + g.random.integers(-20, 20, (g.runs, 1, 1, 1, 48))
    codes = code(g.dtype, levels + g.random.integers(-7, 7, (g.runs, 1, *window, 48)))
    x = g.input((1, *window, 48), codes, scale=2**-5, zero_point=zero_point(g.dtype, source))
    output_scale = x.scale / ratio * (count if operator == "sum" else 1)
    return getattr(g, operator)(x, (1, 2), scale=output_scale, zero_point=zero_point(g.dtype, target))


@case(
    operator=[name for name, step in STEPS.items() if step.rescales and step.stimulus == "random"],
    source=[-128, 0, 127],
    target=[-128, -1, 127],
    dtype=EIGHT_BIT,
    where=lambda operator, dtype, source, target: (
        takes(operator, dtype) and can_reach(operator, source, target)
    ),
    cover=2,
    smoke=[{"operator": "conv_2d", "source": 127}, {"operator": "add", "source": -128}],
)
def extreme_zero_points(g, operator, source, target):
    """Subtracting a zero point at either end takes a ninth bit."""
    x = input_for(g, operator, (1, 5, 6, 8), zero_point=zero_point(g.dtype, source))
    # A layer's weights are drawn to fill the range that such a zero point leaves.
    span = {-128: (0, 4), 127: (-4, 0)}.get(target) if operator in WEIGHTED else None
    return apply(g, operator, x, range=span, zero_point=zero_point(g.dtype, target))


def can_reach(operator, source, target):
    """A zero point at one end leaves values of one sign, which not every operator can take or give."""
    if operator.startswith("relu"):
        return target == -1 and source != 127
    if operator in ("abs", "exp", "squared_difference"):
        return target != 127
    keeps_sign = operator in ("mean", "sum", "leaky_relu", "elu", "quantize")
    return target == -1 or operator in WEIGHTED or (keeps_sign and target == source)


@case(
    operator=["conv_2d", "depthwise_conv_2d", "average_pool_2d", "max_pool_2d", "pad"],
    zero=[-128, -1, 127],
    dtype=EIGHT_BIT,
    smoke=[{"operator": "max_pool_2d", "zero": 127}],
)
def zero_point_in_the_border(g, operator, zero):
    """A convolution pads with the zero point, and a pool with nothing: neither with code 0."""
    return apply(g, operator, g.input((1, 5, 6, 8), zero_point=zero_point(g.dtype, zero)))


@case(
    operator=WEIGHTED,
    dtype=["uint8"],
    weight_zero=[0, 1, 127, 128, 255],
    smoke=[{"operator": "depthwise_conv_2d", "weight_zero": 255}],
)
def weight_zero_point(g, operator, weight_zero):
    """uint8 weights less their zero point take nine bits."""
    return layer(g, operator, g.input((1, 5, 6, 8)), 9, weight_zero_point=weight_zero)


@case(operator=["depthwise_conv_2d", "fully_connected"], weight_zero=[-5, 9], smoke=1)
def signed_weight_zero_point(g, operator, weight_zero):
    """Outside TFLite's specification, but run: depthwise ignores it and fully connected does not."""
    return layer(g, operator, g.input((1, 5, 6, 8)), 9, weight_zero_point=weight_zero, per_channel=False)


@case(
    operator=WEIGHTED,
    dtype=SIGNED,
    kind=["one", "equal", "rising", "dead_channels"],
    channels=[3, 19],
    cover=3,
    smoke=[{"kind": "dead_channels", "channels": 19}],
)
def weight_scales(g, operator, kind, channels):
    """One scale, or one for each channel. A pruned channel's is so small that its multiplier is zero."""
    x = g.input((1, 5, 6, channels))
    index = np.arange(channels)
    factors = {
        "one": 1,
        "equal": np.ones(channels),
        "rising": 1.7 / 2 ** (index[::-1] % 6),
        "dead_channels": np.where(index % 3 == 1, 1e-9, 1),
    }[kind]
    bias = g.random.integers(-2000, 2000, channels)
    return layer(g, operator, x, channels, weight_scale=0.00113 * factors, bias=bias)


@case(
    operator=WEIGHTED,
    dtype=ALL,
    values=["sparse", "small", "ends", "corners", "positive", "zero"],
    cover=2,
    smoke=[{"values": "sparse"}],
)
def weight_values(g, operator, values):
    """Weight compressors have modes for runs of zeros and for few distinct values."""
    weights = {"weights": zero_point(g.dtype, 0), "weight_zero_point": zero_point(g.dtype, 0)}
    return layer(
        g, operator, g.input((1, 4, 5, 24)), 20, **(weights if values == "zero" else {"weights": values})
    )


@case(
    operator=WEIGHTED,
    dtype=ALL,
    depth=[16, 130, 600],
    smoke=[{"operator": "fully_connected", "depth": 600, "dtype": dtype} for dtype in SIGNED]
    + [{"operator": "conv_2d", "depth": 130, "dtype": dtype} for dtype in SIGNED],
    runs=3,
)
def largest_accumulators(g, operator, depth):
    """Every product at its largest and of one sign: beyond 24 bits for 8-bit values, and 32 for int16."""
    x = g.input((1, 3, 3, depth), "extremes", zero_point=zero_point(g.dtype, -128))
    levels = code(
        "uint8" if g.dtype == "uint8" else "int8", np.array([127, -127, 126, -100, 64, 127, -127, 31])
    )
    by_channel = {"depthwise_conv_2d": np.resize(levels, depth), "fully_connected": levels[:, None]}
    weights = by_channel.get(operator, levels[:, None, None, None])
    return layer(g, operator, x, 8, weights=weights, weight_zero_point=zero_point(g.dtype, 0), bias=0)


@case(operator=["fully_connected", "transpose_conv", "batch_matmul"], dtype=ALL, where=takes, runs=3)
def largest_accumulators_without_bias(g, operator):
    """A backend that takes the accumulator's width from the bias's type has none to go by."""
    x = g.input((1, 2, 2, 1100), "extremes", zero_point=zero_point(g.dtype, -128))
    levels = code("uint8" if g.dtype == "uint8" else "int8", np.array([127, -127, 126, -100, 64, 31]))
    if operator == "batch_matmul":
        return g.batch_matmul(x, g.constant((1100, 6), levels, zero_point=0))
    weights = np.repeat(levels, 1100)
    return layer(g, operator, x, 6, 1, weights=weights, weight_zero_point=zero_point(g.dtype, 0), bias=False)


@case(operator=["conv_2d", "fully_connected"], dtype=ALL, depth=[300, 2100], smoke=1)
def partial_sums_cancel(g, operator, depth):
    """The first half of the sum climbs far, and the second brings it back, so low bits must survive."""
    x = g.input((1, 1, 2, depth), code(g.dtype, 127) - g.random.integers(0, 3, (g.runs, 1, 1, 2, depth)))
    signs = (
        np.where(np.arange(depth) < depth // 2, 1, -1) * np.array([127, -127, 101, -90, 77, -126])[:, None]
    )
    zero = zero_point(g.dtype, 0)
    return layer(g, operator, x, 6, kernel=1, weights=(zero + signs).ravel(), weight_zero_point=zero, bias=0)


@case(
    operator=WEIGHTED,
    dtype=ALL,
    bits=[17, 25, 30, 39, 44],
    where=lambda dtype, bits: bits < 31 or dtype == "int16",
    cover=2,
    smoke=[{"bits": 30}, {"bits": 39}],
)
def wide_bias(g, operator, bits):
    """Biases that need all of their 32 bits, or for int16 more."""
    bias = g.random.integers(-(2**bits), 2**bits, 20)
    return layer(g, operator, g.input((1, 3, 4, 20)), 20, weight_scale=2**-9, bias=bias)


@case(
    operator=[*WEIGHTED, *ARITHMETIC, "mean", "sum", "batch_matmul", "leaky_relu"],
    dtype=ALL,
    excess=[4, 100, 2000],
    where=takes,
    cover=2,
    smoke=[
        {"operator": "conv_2d", "excess": 2000},
        {"operator": "add", "excess": 4},
        {"operator": "mul", "excess": 100},
    ],
    may_saturate=True,
)
def results_saturate(g, operator, excess):
    """Results many times beyond the output's range are clamped, however a backend narrows them on the way."""
    x = g.input((1, 5, 6, 8))
    return apply(
        g, operator, x, scale=apply(g, operator, x).scale / excess, zero_point=zero_point(g.dtype, 0)
    )


@case(operator=["conv_2d", "fully_connected"], dtype=ALL, ratio=[0.4, 0.99], smoke=1, may_saturate=True)
def rescale_near_32_bits(g, operator, ratio):
    """The product before the last shift is close to the limit of 32 bits, and the result still saturates."""
    bias = np.array([2**30 - 2**17, -(2**30) + 2**17, 2**29, -(2**29), 2**24, 40, -40, 0])
    x = g.input((1, 3, 4, 4), "small", scale=0.05)
    return layer(g, operator, x, 8, kernel=1, weights="small", weight_scale=ratio, bias=bias, scale=0.05)


@case(
    operator=[*ARITHMETIC, "squared_difference"],
    dtype=ALL,
    zero=[-128, 127],
    where=takes,
    smoke=[{"operator": "mul", "dtype": "int16"}],
)
def operands_at_their_ends(g, operator, zero):
    """Includes the lowest code times itself, the one product that a doubling multiply saturates."""
    a = g.input((1, 6, 6, 8), "corners", zero_point=zero_point(g.dtype, zero))
    return getattr(g, operator)(a, g.input(a.shape, "corners", zero_point=zero_point(g.dtype, -1 - zero)))


@case(
    operator=[*POOLS, "mean", "sum"],
    window=[(8, 8), (17, 17), (16, 33), (1, 300)],
    dtype=ALL,
    cover=2,
    smoke=[{"operator": "average_pool_2d", "window": (17, 17), "dtype": "int16"}],
    may_saturate=True,
    runs=3,
)
def largest_window_sums(g, operator, window):
    """Hundreds of the highest code, or the lowest, overflow a sum that is scaled before it is divided."""
    x = g.input((1, *window, 3), "extremes")
    return (
        pool(g, operator, x, window) if operator in POOLS else getattr(g, operator)(x, (1, 2), keep_dims=True)
    )


@case(side=[12, 24], keep_dims=[True, False], rescale=[False, True], dtype=EIGHT_BIT, cover=3)
def mean_after_relu(g, side, keep_dims, rescale):
    """With zero at the lowest code nothing cancels, and an ordinary image sums to more than 16 bits hold."""
    x = g.input((1, side, side + 1, 12), "smooth", range=(0, 6))
    return g.mean(x, (1, 2), keep_dims, like=None if rescale else x)


@case(
    operator=["mean", "sum", "average_pool_2d"],
    window=[(12, 13), (16, 17), (64, 64)],
    zero=[-128, 0, 127],
    dtype=ALL,
    where=lambda zero, dtype: dtype != "int16" or zero == 0,
    runs=1,
)
def sums_at_full_scale(g, operator, window, zero):
    """Each channel stays near one level, from the lowest code to the highest, so nothing cancels.

    The sums of 8-bit values pass 15, 16 and 19 bits.
    """
    levels = np.linspace(-126, 125, 10).astype(int) + g.random.integers(-2, 2, (1, *window, 10))
    x = g.input(levels.shape, code(g.dtype, levels), zero_point=zero_point(g.dtype, zero))
    if operator == "average_pool_2d":
        return g.average_pool2d(x, window)
    return getattr(g, operator)(x, (1, 2), keep_dims=True, like=x if operator == "mean" else None)


@case(dtype=["uint8"], axis=[1, 3], ratio=[1 / 2, 0.71, 1, 1.3], smoke=1, runs=1)
def concatenation_rescales(g, axis, ratio):
    """Only for uint8, and in float32."""
    kept = g.input((1, 4, 8, 8), scale=0.05, zero_point=120)
    return g.concatenation([kept, g.input(kept.shape, "codes", scale=0.05 * ratio, zero_point=131)], axis)


@case(
    operator=["conv_2d", "fully_connected", "add", "mul", "mean", "quantize"],
    dtype=ALL,
    step=[1e-12, 1e-6, 3e4],
    cover=2,
)
def magnitudes(g, operator, step):
    """Only ratios of scales matter, so very small and very large ones must change nothing."""
    x = g.input((1, 4, 5, 8), scale=step)
    return g.add(x, g.input(x.shape, scale=step * 0.7)) if operator == "add" else apply(g, operator, x)


@case(operator=WEIGHTED, dtype=EIGHT_BIT, ratio=[19.3, 300], cover=2, may_saturate=True)
def large_multiplier(g, operator, ratio):
    """One step of the accumulator is many of the output, or more than all: the shift is to the left."""
    x = g.input((1, 4, 5, 2), "small", scale=0.05)
    return layer(g, operator, x, 8, kernel=1, weights="small", weight_scale=ratio, bias=0, like=x)
