"""Operators that keep each value in its place: arithmetic on two tensors, activations and conversions."""

from functools import partial

from reference_compiler.tflite.model import Operator, Quantization, Shape
from reference_compiler.tflite.operators import geometry
from reference_compiler.tflite.operators.description import (
    BYTE_TYPES,
    INPUT,
    OTHER,
    PLAIN_TYPES,
    SIGNED_TYPES,
    Description,
    Operand,
    Option,
    ScaleRule,
    Trait,
    fused_activation,
)

_UNIT_INTERVAL = {"int8": (2**-8, -128), "uint8": (2**-8, 0), "int16": (2**-15, 0)}
_FIXED_OUTPUTS = {
    "SOFTMAX": _UNIT_INTERVAL,
    "LOGISTIC": _UNIT_INTERVAL,
    "TANH": {"int8": (2**-7, 0), "uint8": (2**-7, 128), "int16": (2**-15, 0)},
}


def fixed_quantization(name: str, dtype: str) -> Quantization:
    """The output quantisation that TFLite prescribes for an operator whose scale rule is FIXED."""
    return Quantization.per_tensor(*_FIXED_OUTPUTS[name][dtype])


def same_shapes(operator: Operator) -> tuple[Shape]:
    return (operator.inputs[0].shape,)


def broadcast_shapes(operator: Operator) -> tuple[Shape]:
    return (geometry.broadcast(operator.inputs[0].shape, operator.inputs[1].shape),)


def _softmax_shapes(operator: Operator) -> tuple[Shape]:
    geometry.require(operator.inputs[0].shape, "the input must not be a scalar")
    return same_shapes(operator)


_binary = partial(
    Description,
    family="binary",
    shapes=broadcast_shapes,
    operands=(INPUT, OTHER),
    plain_types=("int32",),
    traits=Trait.BROADCASTS | Trait.COMMUTATIVE,
)
_activation = partial(Description, family="activation", shapes=same_shapes, traits=Trait.POINTWISE)
_conversion = partial(
    Description, family="quantize", shapes=same_shapes, traits=Trait.POINTWISE | Trait.CHANGES_TYPE
)
_SUM_OPTIONS = (fused_activation(0), Option("pot_scale_int16", 1, True))

DESCRIPTIONS = (
    _binary("ADD", options_type=11, options=_SUM_OPTIONS),
    _binary("SUB", options_type=28, options=_SUM_OPTIONS, traits=Trait.BROADCASTS),
    _binary("MUL", options_type=21, options=(fused_activation(0),)),
    _binary("DIV", options_type=29, options=(fused_activation(0),), traits=Trait.BROADCASTS),
    _binary("SQUARED_DIFFERENCE", options_type=76, dtypes=("int8",)),
    _binary("MINIMUM", options_type=39, scale=ScaleRule.SAME),
    _binary("MAXIMUM", options_type=39, scale=ScaleRule.SAME),
    # With an int16 input, alpha is int8.
    _binary(
        "PRELU",
        operands=(INPUT, Operand("alpha")),
        traits=Trait.BROADCASTS | Trait.CHANGES_TYPE,
        plain_types=(),
    ),
    _activation("RELU"),
    _activation("RELU6"),
    _activation("RELU_N1_TO_1", dtypes=BYTE_TYPES),
    _activation("RELU_0_TO_1", dtypes=BYTE_TYPES),
    _activation("LEAKY_RELU", options_type=75, options=(Option("alpha", 0, 0.0),)),
    _activation("LOGISTIC", scale=ScaleRule.FIXED),
    _activation("TANH", scale=ScaleRule.FIXED),
    _activation("HARD_SWISH", options_type=91, dtypes=BYTE_TYPES),
    _activation("GELU", options_type=116, options=(Option("approximate", 0, False),)),
    _activation("ELU", dtypes=("int8",)),
    _activation("EXP", options_type=33, dtypes=SIGNED_TYPES),
    _activation("LOG", dtypes=SIGNED_TYPES),
    _activation("RSQRT", dtypes=SIGNED_TYPES),
    _activation("ABS", options_type=78, dtypes=SIGNED_TYPES, plain_types=("int32",)),
    # It negates the code, whatever the zero point, and the lowest code wraps to itself.
    _activation("NEG", options_type=42, dtypes=SIGNED_TYPES, scale=ScaleRule.SAME, plain_types=("int32",)),
    Description(
        "SOFTMAX",
        "softmax",
        _softmax_shapes,
        options_type=9,
        options=(Option("beta", 0, 0.0),),
        scale=ScaleRule.FIXED,
        traits=Trait.CHANGES_TYPE,
    ),
    _conversion("QUANTIZE", options_type=89),
    _conversion("DEQUANTIZE", options_type=38, scale=ScaleRule.NONE),
    # It converts the code as C does. The kernel goes by its tensors' types, so the options are left out.
    _conversion("CAST", options_type=37, scale=ScaleRule.NONE, plain_types=PLAIN_TYPES),
)
