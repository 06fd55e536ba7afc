"""Convolutions and matrix products: the operators that multiply and accumulate."""

from reference_compiler.tflite import schema
from reference_compiler.tflite.model import Operator, Shape
from reference_compiler.tflite.operators import geometry
from reference_compiler.tflite.operators.description import (
    INPUT,
    OTHER,
    SIGNED_TYPES,
    Description,
    Operand,
    Option,
    Role,
    Trait,
    enumeration,
    fused_activation,
    output_shape,
)
from reference_compiler.tflite.operators.geometry import require

WINDOW_OPTIONS = (enumeration("padding", 0, schema.PADDINGS), Option("stride_w", 1), Option("stride_h", 2))
_WEIGHTS = Operand("weights", Role.WEIGHTS)
_BIAS = Operand("bias", Role.BIAS, optional=True)


def _dilation(slot: int) -> tuple[Option, Option]:
    return Option("dilation_w_factor", slot, 1), Option("dilation_h_factor", slot + 1, 1)


def _bias_type(slot: int) -> Option:
    """FLOAT32, the default, says that the type is not given."""
    return enumeration("quantized_bias_type", slot, schema.TENSOR_TYPES)


def _output_channels(operator: Operator, weights_axis: int, bias_position: int = 2) -> int:
    weights = operator.inputs[1]
    channels = weights.shape[weights_axis]
    if weights.quantization and weights.quantization.per_channel:
        axis = weights.quantization.axis
        require(axis == weights_axis, f"the weights' scales must run along axis {weights_axis}, not {axis}")
    for bias in operator.inputs[bias_position:]:
        require(bias.size == channels, f"the bias has {bias.size} values for {channels} output channels")
    return channels


def _convolution_shapes(operator: Operator) -> tuple[Shape]:
    geometry.groups(operator)
    depthwise = operator.name == "DEPTHWISE_CONV_2D"
    source, weights = operator.inputs[:2]
    require(not depthwise or weights.shape[0] == 1, f"the weights' shape {weights.shape} must start with 1")
    channels = _output_channels(operator, 3 if depthwise else 0)
    return ((source.shape[0], *geometry.window(operator).output, channels),)


def _transposed_shapes(operator: Operator) -> tuple[Shape]:
    plane = geometry.window(operator).output
    weights, source = operator.inputs[1].shape, operator.inputs[2].shape
    require(weights[3] == source[3], f"weights of shape {weights} do not fit {source[3]} input channels")
    shape = (source[0], *plane, _output_channels(operator, 0, bias_position=3))
    asked = geometry.transposed_output_shape(operator)
    require(asked == shape, f"the output shape {asked} does not fit input {source} and weights {weights}")
    return (shape,)


def _fully_connected_shapes(operator: Operator) -> tuple[Shape]:
    product = geometry.matmul(operator)
    columns = _output_channels(operator, 0)
    if not operator.options["keep_num_dims"]:
        return ((product.rows, columns),)
    source = operator.inputs[0].shape
    require(
        source[-1:] == (product.depth,), f"with keep_num_dims, input {source} must end in {product.depth}"
    )
    return ((*source[:-1], columns),)


def _batch_matmul_shapes(operator: Operator) -> tuple[Shape]:
    product = geometry.matmul(operator)
    return ((*product.batch, product.rows, product.columns),)


DESCRIPTIONS = (
    Description(
        "CONV_2D",
        "convolution",
        _convolution_shapes,
        (INPUT, _WEIGHTS, _BIAS),
        options_type=1,
        options=(*WINDOW_OPTIONS, fused_activation(3), *_dilation(4), _bias_type(6)),
        traits=Trait.WINDOW,
        stored_operands=3,
    ),
    Description(
        "DEPTHWISE_CONV_2D",
        "convolution",
        _convolution_shapes,
        (INPUT, _WEIGHTS, _BIAS),
        options_type=2,
        options=(*WINDOW_OPTIONS, Option("depth_multiplier", 3), fused_activation(4), *_dilation(5)),
        traits=Trait.WINDOW,
    ),
    Description(
        "TRANSPOSE_CONV",
        "convolution",
        _transposed_shapes,
        (output_shape("output_shape"), _WEIGHTS, INPUT, _BIAS),
        options_type=49,
        options=(*WINDOW_OPTIONS, fused_activation(3), _bias_type(4)),
        traits=Trait.WINDOW,
    ),
    Description(
        "FULLY_CONNECTED",
        "matmul",
        _fully_connected_shapes,
        (INPUT, _WEIGHTS, _BIAS),
        options_type=8,
        options=(
            fused_activation(0),
            enumeration("weights_format", 1, schema.WEIGHTS_FORMATS),
            Option("keep_num_dims", 2, False),
            Option("asymmetric_quantize_inputs", 3, False),
            _bias_type(4),
        ),
        traits=Trait.CHANGES_TYPE,
        stored_operands=3,
    ),
    Description(
        "BATCH_MATMUL",
        "matmul",
        _batch_matmul_shapes,
        (INPUT, OTHER),
        options_type=101,
        options=(
            Option("adj_x", 0, False),
            Option("adj_y", 1, False),
            Option("asymmetric_quantize_inputs", 2, False),
        ),
        dtypes=SIGNED_TYPES,
        traits=Trait.CHANGES_TYPE,
    ),
)
