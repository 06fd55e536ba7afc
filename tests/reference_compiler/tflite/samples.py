"""One-operator models, made from the descriptions alone."""

from dataclasses import replace

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated

from reference_compiler.tflite.model import Model, Operator, Quantization, Tensor
from reference_compiler.tflite.operators import (
    DESCRIPTIONS,
    ScaleRule,
    data_inputs,
    fixed_quantization,
    output_shapes,
    with_defaults,
)
from reference_compiler.tflite.operators.description import PLAIN_TYPES
from reference_compiler.tflite.operators.stateful import LSTM

IMAGE = (1, 4, 6, 4)
SLIDING = {"stride_h": 2, "stride_w": 1}


def activation(shape, dtype="int8"):
    if dtype in PLAIN_TYPES:
        return Tensor("", tuple(shape), dtype)
    scale, zero_point = {"int8": (1 / 32, -3), "uint8": (1 / 32, 120), "int16": (1 / 4096, 0)}[dtype]
    return Tensor("", tuple(shape), dtype, Quantization.per_tensor(scale, zero_point))


def constant(values, dtype="int32", quantization=None):
    data = np.array(values, dtype)
    return Tensor("", data.shape, dtype, quantization, data)


def weights(shape, dtype="int8"):
    values = np.arange(np.prod(shape)).reshape(shape) * 7 % 13
    if dtype == "uint8":
        return constant(values, "uint8", Quantization.per_tensor(1 / 64, 6))
    return constant(values - 6, "int8", Quantization.per_tensor(1 / 64, 0))


def bias(channels, dtype="int8"):
    quantization = Quantization.per_tensor((activation((), dtype).scale or 1) / 64, 0)
    return constant(np.arange(channels) * 50, "int64" if dtype == "int16" else "int32", quantization)


def single(name, *inputs, **options):
    """The model of one operator, with the outputs that its description gives."""
    omitted = frozenset(slot for slot, tensor in enumerate(inputs) if tensor is None)
    operator = Operator(name, tuple(filter(None, inputs)), (), with_defaults(name, options), omitted=omitted)
    source = data_inputs(operator)[0]
    dtype, quantization = source.dtype, source.quantization
    if DESCRIPTIONS[name].scale is ScaleRule.FIXED:
        quantization = fixed_quantization(name, dtype)
    if DESCRIPTIONS[name].scale is ScaleRule.NONE:
        usual = {"DEQUANTIZE": "float32", "CAST": "int32"}.get(name, "bool")
        dtype, quantization = options.get("output_type", usual).lower(), None
    outputs = tuple(Tensor("", shape, dtype, quantization) for shape in output_shapes(operator))
    fed = tuple(tensor for tensor in operator.inputs if tensor.data is None and not tensor.variable)
    hidden = (*[Tensor("", (0,), "float32")] * 4, replace(source, shape=(0,))) if name == LSTM else ()
    return Model((replace(operator, outputs=outputs, intermediates=hidden),), fed, outputs)


def delay(dtype="int8"):
    """Gives its input one inference late, through a resource variable."""
    x, y = activation(IMAGE, dtype), activation(IMAGE, dtype)
    handle, inner = (Tensor("", (), "resource") for _ in range(2))
    named = {"container": "", "shared_name": "last"}
    start = constant(np.ones(IMAGE), dtype, x.quantization)
    body = Operator("VAR_HANDLE", (), (inner,), named), Operator("ASSIGN_VARIABLE", (inner, start), ())
    operators = (
        Operator("CALL_ONCE", (), (), subgraphs=(Model(body, (), ()),)),
        Operator("VAR_HANDLE", (), (handle,), named),
        Operator("READ_VARIABLE", (handle,), (y,)),
        Operator("ASSIGN_VARIABLE", (handle, x), ()),
    )
    return Model(operators, (x,), (y,))


def lstm_operands(dtype):
    hidden = replace(activation((2, 3), dtype), variable=True)
    cell = replace(activation((2, 3), "int16"), variable=True)
    matrices = [weights((3, depth)) for depth in (5, 3) for _ in range(4)]
    biases = [bias(3) for _ in range(4)]
    return activation((2, 4, 5), dtype), *matrices, None, None, None, *biases, None, None, hidden, cell


def svdf_operands(dtype):
    state = replace(activation((2, 6 * 4), "int16"), variable=True)
    times = constant(np.arange(24).reshape(6, 4) - 9, "int16", Quantization.per_tensor(1 / 16, 0))
    offsets = constant([5, -900, 70], "int32", Quantization.per_tensor(state.scale / 16, 0))
    return activation((2, 5), dtype), weights((6, 5)), times, offsets, state


def sample(name, dtype=None):
    dtype = dtype or (*DESCRIPTIONS[name].dtypes, *DESCRIPTIONS[name].plain_types, "int8")[0]
    if DESCRIPTIONS[name].family == "variable":
        return delay(dtype)
    x, y = activation(IMAGE, dtype), activation(IMAGE, dtype)
    pads = constant([[0, 0], [1, 2], [2, 0], [0, 0]])
    pool = {"filter_height": 2, "filter_width": 3, **SLIDING}
    reduction = (x, constant([1, 2])), {"keep_dims": True}
    inputs, options = {
        "CONV_2D": ((x, weights((5, 3, 2, 4), dtype), bias(5, dtype)), {"dilation_w_factor": 2, **SLIDING}),
        "DEPTHWISE_CONV_2D": (
            (x, weights((1, 3, 2, 8), dtype), bias(8, dtype)),
            {"depth_multiplier": 2, "fused_activation_function": "RELU6", **SLIDING},
        ),
        "TRANSPOSE_CONV": (
            (constant([1, 8, 6, 5]), weights((5, 3, 2, 4), dtype), x, bias(5, dtype)),
            SLIDING,
        ),
        "FULLY_CONNECTED": ((x, weights((5, 4), dtype), bias(5, dtype)), {"keep_num_dims": True}),
        "BATCH_MATMUL": ((x, y), {"adj_y": True}),
        "AVERAGE_POOL_2D": ((x,), pool),
        "MAX_POOL_2D": ((x,), {"padding": "VALID", **pool}),
        **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL", "REDUCE_ANY"), reduction),
        "ARG_MAX": ((x, constant([3])), {"output_type": "INT32"}),
        "PRELU": ((x, weights(IMAGE[1:], dtype)), {}),
        "LEAKY_RELU": ((x,), {"alpha": 0.25}),
        "GELU": ((x,), {"approximate": True}),
        "SOFTMAX": ((x,), {"beta": 0.5}),
        "RESHAPE": ((x, constant([8, -1])), {"new_shape": (8, -1)}),
        "SQUEEZE": ((x,), {"squeeze_dims": (0,)}),
        "EXPAND_DIMS": ((x, constant(-2)), {}),
        "TRANSPOSE": ((x, constant([0, 2, 3, 1])), {}),
        "CONCATENATION": ((x, y), {"axis": -2}),
        "SPLIT": ((constant(2), x), {"num_splits": 3}),
        "SPLIT_V": ((x, constant([1, -1]), constant(2)), {"num_splits": 2}),
        "SLICE": ((x, constant([0, 1, 2, 0]), constant([1, 2, -1, 3])), {}),
        "STRIDED_SLICE": (
            (x, constant([0, 1, 5, 0]), constant([1, 4, 0, 4]), constant([1, 2, -2, 1])),
            {"end_mask": 4, "shrink_axis_mask": 1},
        ),
        "PACK": ((x, y), {"values_count": 2, "axis": 1}),
        "UNPACK": ((x,), {"num": 4, "axis": 1}),
        "PAD": ((x, pads), {}),
        "PADV2": ((x, pads, constant(7, dtype, x.quantization)), {}),
        "MIRROR_PAD": ((x, pads), {"mode": "SYMMETRIC"}),
        "TILE": ((x, constant([1, 2, 1, 3])), {}),
        "REVERSE_V2": ((x, constant([2])), {}),
        "RESIZE_NEAREST_NEIGHBOR": ((x, constant([5, 9])), {"align_corners": True}),
        "RESIZE_BILINEAR": ((x, constant([5, 9])), {"half_pixel_centers": True}),
        "DEPTH_TO_SPACE": ((x,), {"block_size": 2}),
        "SPACE_TO_DEPTH": ((x,), {"block_size": 2}),
        "SPACE_TO_BATCH_ND": ((x, constant([2, 3]), constant([[1, 1], [0, 3]])), {}),
        "BATCH_TO_SPACE_ND": (
            (activation((6, 2, 3, 4), dtype), constant([2, 3]), constant([[1, 0], [0, 2]])),
            {},
        ),
        "FILL": ((constant([2, 3]), activation((), dtype)), {}),
        "BROADCAST_TO": ((x, constant([3, 4, 6, 4])), {}),
        "SELECT": ((activation(IMAGE, "bool"), x, y), {}),
        "SELECT_V2": ((activation((6, 1), "bool"), x, y), {}),
        "GATHER": ((x, constant([[5, 0], [2, 2]])), {"axis": -2}),
        "SCATTER_ND": ((constant([[[2], [0], [2], [4]]]), x, constant([5, 6, 4])), {}),
        LSTM: (lstm_operands(dtype), {"fused_activation_function": "TANH", "cell_clip": 10.0}),
        "SVDF": (svdf_operands(dtype), {"rank": 2, "fused_activation_function": "RELU"}),
    }.get(name, ((x, y)[: len(DESCRIPTIONS[name].operands)], {}))
    return single(name, *inputs, **options)


def ramp(model):
    """A run whose values are all above the zero point, as LOG and RSQRT need."""
    return tuple(
        (np.arange(tensor.size) * 5 % 97 + tensor.zero_point + 1).astype(tensor.dtype).reshape(tensor.shape)
        for tensor in model.inputs
    )


def unpacked(data):
    """The file as the schema's generated code reads it."""
    return schema_py_generated.ModelT.InitFromPackedBuf(data, 0)


def edited(data, change):
    """The file after `change(model, subgraph)`, written by the schema's generated code."""
    model = unpacked(data)
    change(model, model.subgraphs[0])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
