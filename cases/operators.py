"""Each operator once in each type: the first cases to get right."""

from npu_conformance import case

from ._steps import STEPS, UNCROSSED, alone, takes
from ._types import ALL, EVERY

CONVERSIONS = {
    "int8": ("uint8", "int16"),
    "uint8": ("int8", "int16"),
    "int16": ("int8", "int32"),
    "int32": ("int8", "int16"),
}


@case(
    operator=[*STEPS, *UNCROSSED],
    dtype=EVERY,
    where=takes,
    smoke=lambda operator, dtype: operator in STEPS or dtype == UNCROSSED[operator].dtypes[0],
)
def basic(g, operator):
    """An ordinary use of the operator, with a height and width that differ and 16 channels and a tail."""
    return alone(g, operator, (1, 6, 7 + (operator == "space_to_depth"), 20))


@case(dtype=["int16", "uint8"], smoke=lambda: True)
def side_by_side(g):
    """The operators that `smoke` has alone only in int8, in one model for each other type."""
    return [alone(g, operator, (1, 4, 5, 6)) for operator in UNCROSSED if takes(operator, g.dtype)]


@case(
    dtype=CONVERSIONS.keys(),
    to=(*ALL, "int32"),
    where=lambda dtype, to: to in CONVERSIONS[dtype],
    smoke=lambda: True,
)
def change_type(g, to):
    """QUANTIZE between the integer types."""
    return g.quantize(g.input((1, 5, 6, 9)), to)


@case(dtype=ALL, smoke=lambda: True)
def float_output(g):
    """DEQUANTIZE at the end of a model, of every code."""
    return g.dequantize(g.input((1, 4, 8, 8), "codes"))


@case(dtype=ALL, body=["none", "conv_2d", "add", "logistic"], smoke=[{"body": "conv_2d"}])
def float_edges(g, body):
    """The converter's default interface: float in and out, and integers between."""
    x = g.quantize(g.input((1, 5, 6, 4), dtype="float32"))
    return g.dequantize(x if body == "none" else STEPS[body].apply(g, x))


@case(last=["reshape", "transpose", "slice"], dtype=["int8", "int16"])
def several_float_edges(g, last):
    """Each edge has its own scale, also where only a view lies between it and a layer."""
    a, b = (g.quantize(g.input((1, 5, 6, 4), dtype="float32"), range=(-2, high)) for high in (4, 5))
    x = g.sub(a, b)
    return g.dequantize(STEPS[last].apply(g, x)), g.dequantize(g.conv2d(x, 5))
