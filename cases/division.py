"""Quantised DIV, which multiplies by a fixed-point reciprocal of the divisor."""

import numpy as np

from npu_conformance import case

from ._types import ALL, scale, zero_point


@case(
    shapes={
        "scalar": ((3, 4, 9), ()),
        "scalar_first": ((), (5, 17)),
        "channels": ((2, 3, 4, 9), (9,)),
        "pixels": ((1, 3, 4, 9), (1, 3, 4, 1)),
        "outer": ((7, 1), (1, 9)),
        "rank5": ((2, 1, 3, 2, 4), (2, 2, 1, 2, 1)),
    },
    constant=["none", "dividend", "divisor"],
    dtype=ALL,
    cover=2,
    smoke=1,
)
def quotient_broadcasts(g, shapes, constant):
    """Either operand is repeated, and either is a constant. A constant divisor is still not a MUL."""
    a = (g.constant if constant == "dividend" else g.input)(shapes[0], "uniform")
    return g.div(a, (g.constant if constant == "divisor" else g.input)(shapes[1], "large"))


@case(activation=["relu", "relu6", "relu_n1_to_1"], dtype=ALL)
def quotient_activations(g, activation):
    """The fused activation clamps inside the type."""
    reach = 1.3 if activation == "relu_n1_to_1" else 8
    a = g.input((4, 40), "uniform", range=(-reach / 2, reach))
    return g.div(a, g.input((4, 40), "large", range=(-0.3, 1.4)), activation, range=(-reach / 2, reach))


@case(octave=[0, 1, 3, 6], dtype=ALL)
def quotient_of_every_divisor(g, octave):
    """Each divisor of an octave, with either sign. The smallest give exact quotients and exact ties."""
    steps = np.arange(2**octave, 2 ** (octave + 1))
    steps, centre = np.concatenate([steps, -steps]), zero_point(g.dtype, 0)
    a = g.input((64, 1), "codes", scale=scale(g.dtype, 1 / 16), zero_point=zero_point(g.dtype, 3))
    b = g.input(steps.shape, steps + centre, scale=1 / 8, zero_point=centre)
    return g.div(a, b, scale=a.scale / b.scale / 2**octave)


@case(
    dividend=[-128, 0, 127], divisor=[-128, 40, 127], result=[-100, 0, 90], dtype=["int8", "uint8"], cover=1
)
def quotient_zero_points(g, dividend, divisor, result):
    """Operands up to 255 steps from their zero points."""
    a = g.input((6, 32), "uniform", zero_point=zero_point(g.dtype, dividend))
    b = g.input((6, 32), "large", zero_point=zero_point(g.dtype, divisor))
    return g.div(a, b, zero_point=zero_point(g.dtype, result))


@case(dtype=ALL)
def normalisation(g):
    """A layer's result over a gain that another layer computes."""
    x = g.input((1, 5, 6, 4))
    gate = g.activation(g.conv2d(x, 1), "logistic")
    gain = g.add(gate, g.constant((), 100, scale=0.015, zero_point=0), range=(0, 2.6))
    return g.conv2d(g.div(g.conv2d(x, 9, 3), gain), 4)
