"""Where the reference kernels of TFLite's runtimes disagree. A dialect is named after its oracle."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Dialect:
    """The defaults are LiteRT's."""

    name: str
    float_fully_connected: bool = True
    """FULLY_CONNECTED rescales int8 and int16 by a float64 product, not by a fixed-point multiplier."""
    float32_ratios: bool = False
    """Scales are combined in float32, not float64, by MUL, DIV, PRELU, the RELUs, LEAKY_RELU, ABS, RSQRT,
    int16 SOFTMAX, the uint8 convolutions, and the matrix products that have one scale for all weights."""
    signed_multiplier: bool = False
    """LEAKY_RELU puts the sign of a negative alpha in its multiplier, and does not negate the result."""
    relu6_rescales: bool = True
    """Otherwise RELU6 only clamps, at the input's codes for 0 and 6."""
    fixed_point_sigmoid: bool = False
    """int8 LOGISTIC and TANH use gemmlowp's functions, not a table filled in float32."""
    fixed_point_rsqrt: bool = False
    """int16 RSQRT uses Newton's method, as int8 does, not an interpolated table."""
    float32_hard_swish: bool = True
    """HARD_SWISH divides its scales in float32, not float64."""
    float32_softmax_tables: bool = False
    """The two tables of int16 SOFTMAX are filled in float32, not float64."""
    power_of_two_add: bool = True
    """int16 ADD and SUB round each operand on its own when all three scales are powers of two."""
    narrow_without_bias: bool = False
    """With no bias, int16 FULLY_CONNECTED and TRANSPOSE_CONV accumulate in 32 bits, not 64."""
    narrow_transpose_conv: bool = True
    """int16 TRANSPOSE_CONV accumulates in 32 bits when its `quantized_bias_type` asks for that."""
    composed_lstm: bool = False
    """LSTM is made of the int16 kernels of FULLY_CONNECTED, LOGISTIC, TANH and MUL, not of gemmlowp's."""


_LITERT = Dialect("litert")
_TENSORFLOW = replace(_LITERT, name="tensorflow", float32_ratios=True)
_TFLITE_RUNTIME = replace(
    _TENSORFLOW,
    name="tflite-runtime",
    float_fully_connected=False,
    signed_multiplier=True,
    narrow_without_bias=True,
)
_TFLITE_MICRO = Dialect(
    "tflite-micro",
    float_fully_connected=False,
    relu6_rescales=False,
    fixed_point_sigmoid=True,
    fixed_point_rsqrt=True,
    float32_hard_swish=False,
    float32_softmax_tables=True,
    power_of_two_add=False,
    narrow_transpose_conv=False,
    composed_lstm=True,
)

DIALECTS: Mapping[str, Dialect] = {
    dialect.name: dialect for dialect in (_LITERT, _TENSORFLOW, _TFLITE_RUNTIME, _TFLITE_MICRO)
}
