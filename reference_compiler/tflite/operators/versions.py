"""The version that a file states for an operator, as the exporter of TFLite's converter works it out.

Delegates and compilers decide from it what they accept, so it must be neither too low nor too high. It does
not always rise with the type: many an int16 kernel was added without a version of its own, and so has 1.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from reference_compiler.tflite.model import Operator, Tensor
from reference_compiler.tflite.operators import data_inputs, with_defaults

_Options = Mapping[str, Any]
_Feature = Callable[[Operator, _Options], bool]

# The versions of int8 and int16. Operators not listed have had one version for all types.
_BY_TYPE = {
    "CONV_2D": (3, 1),
    "DEPTHWISE_CONV_2D": (3, 1),
    "TRANSPOSE_CONV": (2, 2),
    "FULLY_CONNECTED": (4, 1),
    "BATCH_MATMUL": (2, 3),
    "AVERAGE_POOL_2D": (2, 3),
    "MAX_POOL_2D": (2, 3),
    "MEAN": (2, 3),
    "SUM": (2, 1),
    "REDUCE_MAX": (2, 3),
    "REDUCE_MIN": (2, 3),
    "ARG_MAX": (2, 1),
    "ADD": (2, 1),
    "SUB": (2, 1),
    "MUL": (2, 4),
    "SQUARED_DIFFERENCE": (2, 1),
    "MINIMUM": (2, 4),
    "MAXIMUM": (2, 4),
    "RELU": (2, 3),
    "RELU6": (2, 3),
    "LEAKY_RELU": (1, 2),
    "LOGISTIC": (2, 3),
    "TANH": (2, 3),
    "GELU": (2, 1),
    "EXP": (2, 2),
    "LOG": (2, 2),
    "RSQRT": (2, 3),
    "ABS": (2, 3),
    "SOFTMAX": (2, 3),
    "DEQUANTIZE": (2, 3),
    "TRANSPOSE": (2, 5),
    "CONCATENATION": (2, 3),
    "SPLIT": (2, 4),
    "SPLIT_V": (2, 1),
    "SLICE": (2, 4),
    "STRIDED_SLICE": (2, 1),
    "PACK": (2, 3),
    "UNPACK": (2, 4),
    "PAD": (2, 3),
    "PADV2": (2, 3),
    "MIRROR_PAD": (2, 3),
    "TILE": (3, 1),
    "REVERSE_V2": (3, 1),
    "RESIZE_NEAREST_NEIGHBOR": (2, 4),
    "RESIZE_BILINEAR": (2, 4),
    "DEPTH_TO_SPACE": (2, 1),
    "SPACE_TO_DEPTH": (2, 1),
    "SPACE_TO_BATCH_ND": (2, 4),
    "BATCH_TO_SPACE_ND": (2, 4),
    "FILL": (3, 3),
    "BROADCAST_TO": (3, 3),
    "EQUAL": (2, 5),
    "NOT_EQUAL": (2, 4),
    "GREATER": (2, 1),
    "GREATER_EQUAL": (2, 3),
    "LESS": (2, 3),
    "LESS_EQUAL": (2, 1),
    "GATHER": (2, 4),
    "SVDF": (3, 1),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (1, 5),
}


def _source(operator: Operator) -> Tensor:
    return data_inputs(operator)[0]


def _any_option(*names: str) -> _Feature:
    return lambda _, options: any(options[name] not in (0, "NONE") for name in names)


def _rank_5(operator: Operator, _: _Options) -> bool:
    return any(len(tensor.shape) > 4 for tensor in data_inputs(operator))


def _broadcast_in_rank_5(operator: Operator, options: _Options) -> bool:
    return operator.inputs[0].shape != operator.inputs[1].shape and _rank_5(operator, options)


def _rank_above(rank: int) -> _Feature:
    return lambda operator, _: len(_source(operator).shape) > rank


def _of_type(dtype: str) -> _Feature:
    return lambda operator, _: _source(operator).dtype == dtype


def _wide_weights(operator: Operator, _: _Options) -> bool:
    return operator.inputs[1].dtype == "int16"


def _int4_weights(dtype: str) -> _Feature:
    return lambda operator, _: operator.inputs[1].packed and operator.inputs[0].dtype == dtype


def _typed_bias(operator: Operator, options: _Options) -> bool:
    """The exporter finds this true without the option too. Older runtimes would then refuse what they run."""
    types = (operator.inputs[0].dtype, operator.inputs[1].stored_type, operator.output.dtype)
    return types == ("int16", "int8", "int16") and options["quantized_bias_type"] != "FLOAT32"


def _general_int16(operator: Operator, options: _Options) -> bool:
    return _source(operator).dtype == "int16" and not options["pot_scale_int16"]


def _grouped(operator: Operator, _: _Options) -> bool:
    return operator.inputs[0].shape[3:] != operator.inputs[1].shape[3:]


def _dilated(_: Operator, options: _Options) -> bool:
    return (options["dilation_h_factor"], options["dilation_w_factor"]) != (1, 1)


def _scales_up(operator: Operator, _: _Options) -> bool:
    with np.errstate(over="ignore"):
        product = np.float32(operator.inputs[0].scale) * np.float32(operator.inputs[1].scale)
    return 0 < operator.output.scale <= float(product)


# Later additions, each with the version that brought it.
_BY_FEATURE: Mapping[str, Mapping[int, _Feature]] = {
    "CONV_2D": {6: _grouped, 7: _int4_weights("int8"), 8: _typed_bias},
    "DEPTHWISE_CONV_2D": {2: _dilated, 7: _int4_weights("int8")},
    # The converter never gives this its version 5, for a typed bias: it tests the type of the shape operand.
    "TRANSPOSE_CONV": {
        3: lambda operator, _: len(operator.inputs) == 4,
        4: _any_option("fused_activation_function"),
    },
    "FULLY_CONNECTED": {
        5: _any_option("keep_num_dims"),
        7: _wide_weights,
        10: _int4_weights("int8"),
        11: _typed_bias,
        13: _int4_weights("int16"),
    },
    "ADD": {3: _general_int16},
    "SUB": {3: _broadcast_in_rank_5, 5: _general_int16},
    "MUL": {3: _scales_up},
    "MINIMUM": {3: _broadcast_in_rank_5},
    "MAXIMUM": {3: _broadcast_in_rank_5},
    "RELU": {2: _of_type("uint8")},
    "GELU": {2: _of_type("uint8")},
    "QUANTIZE": {2: lambda operator, _: operator.output.dtype == "int16"},
    "ABS": {2: _of_type("uint8"), 5: _of_type("int32")},
    "TRANSPOSE": {3: _of_type("bool"), 4: _rank_5, 6: _rank_above(5), 8: _rank_above(6)},
    "SPLIT": {3: _of_type("int32")},
    "SLICE": {5: _rank_5},
    "STRIDED_SLICE": {
        3: _of_type("bool"),
        4: _rank_5,
        6: _any_option("ellipsis_mask", "new_axis_mask"),
        8: _any_option("offset"),
    },
    "UNPACK": {2: _of_type("uint8"), 3: _of_type("bool")},
    "PAD": {4: _rank_5, 5: _of_type("bool")},
    "PADV2": {4: _rank_5, 5: _of_type("bool")},
    "RESIZE_NEAREST_NEIGHBOR": {3: _any_option("align_corners", "half_pixel_centers")},
    "RESIZE_BILINEAR": {3: _any_option("half_pixel_centers")},
    "REVERSE_V2": {2: _of_type("bool")},
    "SPACE_TO_BATCH_ND": {3: lambda operator, _: len(operator.inputs[0].shape) != 4},
    "BATCH_TO_SPACE_ND": {3: lambda operator, _: len(operator.inputs[0].shape) != 4},
    "FILL": {2: _of_type("bool")},
    "BROADCAST_TO": {2: lambda *_: True},
    "DIV": {2: _broadcast_in_rank_5},
    "CAST": {3: lambda operator, _: "int8" in (operator.inputs[0].dtype, operator.output.dtype)},
    "SELECT": {3: lambda operator, _: len(operator.output.shape) == 5},
    "GATHER": {
        3: _of_type("bool"),
        5: _any_option("batch_dims"),
        6: lambda operator, _: operator.inputs[1].dtype == "int16",
        7: lambda operator, _: operator.inputs[0].packed,
    },
    "UNIDIRECTIONAL_SEQUENCE_LSTM": {4: _any_option("diagonal_recurrent_tensors")},
}


@dataclass(frozen=True)
class Versioning:
    by_type: Mapping[str, tuple[int, int]]
    by_feature: Mapping[str, Mapping[int, _Feature]]

    def version(self, operator: Operator) -> int:
        options = with_defaults(operator.name, operator.options)
        by_type = 1
        if operator.name in self.by_type:
            int8, int16 = self.by_type[operator.name]
            by_type = {"int8": int8, "int16": int16}.get(_source(operator).dtype, 1)
        features = self.by_feature.get(operator.name, {})
        return max([by_type, *(version for version, used in features.items() if used(operator, options))])


CONVERTER = Versioning(_BY_TYPE, _BY_FEATURE)

RELEASE_0_1 = Versioning(
    {
        **_BY_TYPE,
        "CONV_2D": (3, 4),
        "DEPTHWISE_CONV_2D": (3, 5),
        "TRANSPOSE_CONV": (2, 3),
        "FULLY_CONNECTED": (4, 7),
        "SUM": (2, 2),
        "ARG_MAX": (2, 2),
        "ADD": (2, 2),
        "SUB": (2, 2),
        "SQUARED_DIFFERENCE": (2, 2),
        "GELU": (2, 3),
        "SPLIT_V": (2, 2),
        "STRIDED_SLICE": (2, 2),
        "TILE": (3, 3),
        "DEPTH_TO_SPACE": (2, 2),
        "SPACE_TO_DEPTH": (2, 2),
    },
    {
        **_BY_FEATURE,
        "CONV_2D": {6: _grouped},
        "FULLY_CONNECTED": {5: _any_option("keep_num_dims")},
        "MUL": {3: lambda op, _: 0 < op.output.scale <= op.inputs[0].scale * op.inputs[1].scale},
        "TRANSPOSE": {4: _rank_5},
        "ABS": {},
        "SPLIT": {},
    },
)
"""What release 0.1 wrote. Stored baselines and recorded results hold digests of files with these versions."""
