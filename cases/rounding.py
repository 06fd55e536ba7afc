"""Inputs constructed to land on rounding ties, or just beside them."""

import numpy as np

from npu_conformance import case

from ._producers import WEIGHTED, layer
from ._steps import apply, takes
from ._ties import biases_on_ties, operands_near_ties
from ._types import ALL, SIGNED, code, scale, zero_point

# Input scale times weight scale over output scale. With few bits, ties are exact; with many, a multiplier
# that is short of bits, or worked out in float32, moves the tie. Just below a power of two, one that is
# rounded carries into the shift.
RATIOS = {
    "half": 1 / 2,
    "sixth": 1 / 6,
    "2_to_m5": 2**-5,
    "2_to_m12": 2**-12,
    "just_below_2_to_m9": 2**-9 * (1 - 2**-17),
    "just_below_2_to_m19": 2**-19 * (1 - 2**-17),
    "just_above_2_to_m16": 2**-16 * (1 + 2**-17),
    "usual": 0.00371,
    "small": 4.17e-5,
    "tiny": 2.93e-7,
    "just_below_1": 1 - 2**-20,
    "one": 1.0,
    "one_and_a_half": 1.5,
    "above_2": 2.37,
}


def one_tap(g, operator, ratios, input_scale=0.0237, output_scale=0.0771, **options):
    """Each channel's accumulator is its bias plus an input from −32 to 31, so it steps across a tie."""
    centre = zero_point(g.dtype, -7)
    depth = len(ratios) if operator == "depthwise_conv_2d" else 1
    codes = centre + np.arange(-32, 32).reshape(1, 8, 8, 1) // (4 if ratios[0] >= 1 else 1)
    x = g.input((1, 8, 8, depth), codes, scale=input_scale, zero_point=centre)
    weight_scales = ratios * output_scale / input_scale
    return layer(
        g,
        operator,
        x,
        len(ratios),
        kernel=1,
        weights=1,
        weight_zero_point=0,
        weight_scale=weight_scales if len(set(ratios)) > 1 else weight_scales[0],
        bias=biases_on_ties(g, ratios),
        scale=output_scale,
        zero_point=zero_point(g.dtype, 5),
        **options,
    )


@case(
    operator=WEIGHTED,
    dtype=ALL,
    ratio=RATIOS,
    smoke=[
        *({"operator": name, "ratio": RATIOS["2_to_m5"]} for name in WEIGHTED),
        *({"operator": "fully_connected", "ratio": RATIOS[name]} for name in ("sixth", "tiny")),
        {"operator": "fully_connected", "dtype": "int16", "ratio": RATIOS["usual"]},
        {"operator": "conv_2d", "dtype": "int16", "ratio": RATIOS["sixth"]},
        {"operator": "conv_2d", "dtype": "int16", "ratio": RATIOS["just_below_2_to_m9"]},
        {"operator": "conv_2d", "dtype": "uint8", "ratio": RATIOS["just_below_2_to_m19"]},
        {"operator": "conv_2d", "ratio": RATIOS["tiny"]},
        {"operator": "conv_2d", "ratio": RATIOS["above_2"]},
    ],
    runs=1,
)
def accumulators_across_ties(g, operator, ratio):
    """Shows the rounding rule, and the multiplier to its last bits, on positive and negative results."""
    # Powers of two stay exact only if the other scales are too.
    exact = {"input_scale": 2**-5, "output_scale": 2**-4} if ratio * 3 * 2**12 % 1 == 0 else {}
    return one_tap(g, operator, np.full(24, ratio), **exact)


@case(
    operator=WEIGHTED,
    dtype=SIGNED,
    octaves=[1, 8, 20],
    smoke=[{"operator": "fully_connected", "octaves": 8}],
    runs=1,
)
def ties_in_each_channel(g, operator, octaves):
    """Each channel has a multiplier and a shift of its own."""
    return one_tap(
        g, operator, g.random.integers(600, 1200, 24) / 2048 / 2 ** g.random.integers(0, octaves, 24)
    )


@case(
    operator=["conv_2d", "transpose_conv", "fully_connected"],
    dtype=["int16"],
    ratio=RATIOS,
    cover=1,
    smoke=[{"ratio": RATIOS["2_to_m5"]}],
    runs=1,
)
def narrow_bias_across_ties(g, operator, ratio):
    """With an int32 bias, int16 layers take TFLite's other rescale."""
    return one_tap(g, operator, np.full(24, ratio), bias_dtype="int32")


@case(
    dtype=ALL,
    ratio=[1 / 2, 1 / 6, 2**-5, 0.00371, 2**-16 / 3, 2**-19 / 1.3],
    shape=[(1, 1, 1, 8), (4, 1, 1, 8)],
    runs=3,
)
def convolution_of_one_pixel(g, ratio, shape):
    """A compiler may turn this into FULLY_CONNECTED, which rounds differently."""
    x = g.input(shape, "small", scale=2**-4)
    bias = biases_on_ties(g, np.full(96, ratio))
    return g.conv2d(
        x, 96, weights="small", weight_scale=ratio, bias=bias, scale=2**-4, zero_point=zero_point(g.dtype, 0)
    )


@case(
    operator=["quantize", "relu", "relu6", "leaky_relu", "abs", "prelu"],
    dtype=ALL,
    ratio=[1 / 2, 1 / 4, 1 / 6, 1 / 10, 3 / 4, 3 / 10, 1, 1.25, 1.5],
    where=takes,
    cover=2,
    smoke=[{"operator": "quantize", "ratio": 1 / 4}, {"operator": "relu", "ratio": 1 / 6}],
    runs=1,
)
def requantise_every_code(g, operator, ratio):
    """At these ratios one code in every few is a tie."""
    x = g.input((1, 8, 8, 8), "codes", scale=scale(g.dtype, 3 / 64), zero_point=zero_point(g.dtype, -31))
    return apply(g, operator, x, scale=x.scale / ratio, zero_point=zero_point(g.dtype, -44))


@case(
    dtype=ALL,
    step=[2**-4, 0.1, 1 / 255],
    zero=[-128, -7, 0, 10],
    where=lambda dtype, zero: dtype != "int16" or zero == 0,
    cover=2,
    smoke=[{"dtype": "int8", "zero": -7}, {"dtype": "int16"}, {"dtype": "uint8", "step": 0.1, "zero": 10}],
    runs=1,
)
def float_input_on_ties(g, step, zero):
    """Ties go away from zero before the zero point is added, and values out of range are clamped."""
    lowest = code(g.dtype, -128) - zero_point(g.dtype, zero) if g.dtype != "int16" else -128
    ties = ((np.arange(lowest - 8, lowest + 264) + 0.5) * np.float32(step)).astype(np.float32)
    values = np.stack([ties, np.nextafter(ties, np.float32(-1e9)), np.nextafter(ties, np.float32(1e9))])
    x = g.input((1, 3, 17, 16), values.ravel(), "float32")
    return g.quantize(x, scale=step, zero_point=zero_point(g.dtype, zero))


# The two inputs' scales and the output's.
SUM_SCALES = {
    "all_equal": (0.043, 0.043, 0.043),
    "equal_to_twice": (0.043, 0.043, 0.086),
    "equal_to_four_times": (2**-5, 2**-5, 2**-3),
    "equal_to_six_times": (0.011, 0.011, 0.066),
    "equal_to_ten_thirds": (0.0213, 0.0213, 0.071),
    "equal_to_other": (0.0371, 0.0371, 0.0619),
    "powers_of_two": (2**-4, 2**-6, 2**-3),
    "first_larger": (0.0731, 0.0173, 0.0811),
    "second_larger": (0.0173, 0.0731, 0.0811),
    "nearly_equal": (0.05, 0.05000001, 0.1),
    "far_apart": (0.09, 0.00002, 0.18),
    "finer_output": (0.05, 0.031, 0.021),
}


@case(
    operator=["add", "sub"],
    dtype=ALL,
    scales=SUM_SCALES,
    smoke=[
        {"operator": "add", "scales": SUM_SCALES["equal_to_four_times"]},
        {"operator": "add", "scales": SUM_SCALES["equal_to_ten_thirds"]},
        {"operator": "sub", "scales": SUM_SCALES["equal_to_six_times"], "dtype": "uint8"},
        {"operator": "sub", "scales": SUM_SCALES["second_larger"]},
        {"operator": "add", "scales": SUM_SCALES["first_larger"], "dtype": "int16"},
    ],
    runs=1,
)
def sum_near_ties(g, operator, scales):
    """TFLite rescales each operand and then their sum; one cheaper rescale differs only here."""
    a, b = operands_near_ties(g, operator, (1, 6, 8, 8), scales, (-9, 14, 3))
    return getattr(g, operator)(a, b, scale=scales[2], zero_point=zero_point(g.dtype, 3))


@case(
    operator=["mul", "squared_difference"],
    dtype=ALL,
    inputs={"powers_of_two": (2**-4, 2**-5), "equal": (0.0371, 0.0371), "differing": (0.0731, 0.0173)},
    divisor=[6, 32, 128, 171.3],
    where=takes,
    smoke=[{"operator": "mul", "divisor": 32}, {"operator": "squared_difference", "divisor": 128}],
    runs=1,
)
def product_near_ties(g, operator, inputs, divisor):
    """The product of two codes is rescaled by one over the divisor."""
    output = inputs[0] * inputs[1] * divisor * (256 if g.dtype == "int16" else 1)
    a, b = operands_near_ties(g, operator, (1, 6, 8, 4), (*inputs, output), (-9, 14, -20))
    return getattr(g, operator)(a, b, scale=output, zero_point=zero_point(g.dtype, -20))


@case(
    kernel=[(1, 2), (2, 2), (2, 3), (4, 4), (3, 3)],
    zero=[-128, -37, 0, 90],
    padding=["valid", "same"],
    dtype=ALL,
    cover=2,
    smoke=[{"kernel": (2, 2), "zero": zero} for zero in (-37, 90)],
)
def average_on_ties(g, kernel, zero, padding):
    """TFLite averages raw codes, so a tie goes away from code 0 and not from the zero point."""
    return g.average_pool2d(
        g.input((1, 8, 9, 8), "uniform", zero_point=zero_point(g.dtype, zero)), kernel, 1, padding
    )


@case(dtype=SIGNED, divisor=[2, 6, 64, 37.1], constant=[False, True], smoke=[{"divisor": 6}])
def matmul_on_ties(g, divisor, constant):
    """Small operands, so that sums stay in range at ratios where ties are common."""
    a = g.input((2, 12, 9), "small", scale=2**-4)
    b = (g.constant if constant else g.input)((9, 14), "small" if divisor < 10 else "uniform", scale=2**-3)
    return g.batch_matmul(a, b, scale=2**-7 * divisor)


def scales_beside_a_short_multiplier(g, count, input_scale, output_scale):
    """Weight scales whose multiplier is just below a tie in 16 bits, and on that tie once it has 32."""
    ties = (g.random.integers(2**14, 2**15 - 2, 20_000) + 0.5) * 2.0**-23
    scales = (ties * output_scale / input_scale).astype(np.float32).astype(float)
    below = ties - input_scale * scales / output_scale
    return scales[(below > 0) & (below < 2.0**-40)][:count]


@case(operator=WEIGHTED, per_channel=[False, True], dtype=["int16"], runs=1)
def multiplier_rounded_twice(g, operator, per_channel):
    """TFLite rounds an int16 layer's multiplier to 32 bits and then to 16, which is not rounding it once."""
    input_scale, output_scale = float(np.float32(0.000237)), float(np.float32(0.000771))
    scales = scales_beside_a_short_multiplier(g, 12, input_scale, output_scale)
    x = g.input((1, 4, 6, 12), "uniform", scale=input_scale)
    weight_scale = scales if per_channel else scales[0]
    return layer(g, operator, x, 12, kernel=1, weight_scale=weight_scale, bias=0, scale=output_scale)
