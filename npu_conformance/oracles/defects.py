"""Where a runtime takes a model without complaint and gives a wrong answer.

A backend must never be failed for giving the right one, so an oracle that shows a defect on its witness
refuses every model that the defect could touch.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from npu_conformance.oracles import witnesses
from npu_conformance.oracles.witnesses import Witness
from reference_compiler.numerics.fixed_point import INT32_MAX, integers
from reference_compiler.tflite.kernels.binary import power_of_two
from reference_compiler.tflite.kernels.linear import linear_operands
from reference_compiler.tflite.kernels.resize import reads_outside
from reference_compiler.tflite.model import Model, Operator
from reference_compiler.tflite.operators import DESCRIPTIONS, geometry, operand
from reference_compiler.tflite.operators.description import ALL_TYPES
from reference_compiler.tflite.operators.signatures import SIGNATURES, bias_fits, signature
from reference_compiler.tflite.operators.stateful import LSTM
from reference_compiler.tflite.support import UnsupportedModel


@dataclass(frozen=True)
class Defect:
    seen_in: tuple[str, ...]
    """The runtimes that had it in the versions tested. The installed one is probed instead."""
    operators: tuple[str, ...]
    """Empty for any that the suite describes."""
    applies: Callable[[Operator], bool]
    effect: str
    """Completes a sentence that starts with the operator's name."""
    witness: Callable[[str, str], Witness] | None
    """None where no one model could clear a runtime."""


def _per_channel_operand(operator: Operator) -> bool:
    return any(tensor.quantization and tensor.quantization.per_channel for tensor in operator.inputs)


def _per_channel_beyond_a_matrix(operator: Operator) -> bool:
    return len(operator.output.shape) != 2 and _per_channel_operand(operator)


def _adjoint_in_rank_5(operator: Operator) -> bool:
    left, right = (tensor.shape for tensor in operator.inputs)
    return bool(operator.options["adj_x"]) and len(left) == 5 and left[:-2] != right[:-2]


def _several_axes(operator: Operator) -> bool:
    return operator.inputs[1].size > 1


def _int16_alpha(operator: Operator) -> bool:
    return operator.inputs[1].dtype == "int16"


def _mixed_types(operator: Operator) -> bool:
    types = signature(operator)
    # The table does not speak of float and hybrid kernels, or of those that give raw accumulators.
    quantized = all(dtype in ALL_TYPES for dtype in (*types.inputs, types.output))
    return quantized and not (types in SIGNATURES[operator.name] and bias_fits(operator))


def _signed(operator: Operator) -> bool:
    return operator.output.dtype in ("int8", "int16")


def _narrow_bias(operator: Operator) -> bool:
    source, bias = operand(operator, "input"), operand(operator, "bias")
    return source is not None and bias is not None and (source.dtype, bias.dtype) == ("int16", "int32")


def _undeclared_narrow_bias(operator: Operator) -> bool:
    return _narrow_bias(operator) and operator.options["quantized_bias_type"] != "INT32"


def _unbiased_sum_overflows(operator: Operator) -> bool:
    source, weights, bias = linear_operands(operator)
    if source.dtype != "int16" or bias is not None:
        return False
    sizes = np.full(weights.shape, 127) if weights.data is None else np.abs(integers(weights.data))
    return int(sizes.reshape(len(sizes), -1).sum(axis=1).max()) * 2**15 > INT32_MAX


def _exponential_overflows(operator: Operator) -> bool:
    source, result = operator.inputs[0], operator.output
    if source.dtype != "int8" or not result.scale:
        return False
    return source.scale * (127 - source.zero_point) >= math.log(2**31 * result.scale)


def _moves_axes(operator: Operator) -> bool:
    return bool(operator.options["ellipsis_mask"] or operator.options["new_axis_mask"])


def _clipped_offset(operator: Operator) -> bool:
    """With `offset` the output is sized from the ends alone, whatever masks and bounds make of them."""
    if not operator.options["offset"]:
        return False
    extents = tuple(part.stop - part.start for part in geometry.slices(operator))
    return _moves_axes(operator) or geometry.integers(operator, 2) != extents


def _empty_ellipsis(operator: Operator) -> bool:
    ellipsis, added = operator.options["ellipsis_mask"], operator.options["new_axis_mask"]
    named = operator.inputs[1].size - (ellipsis | added).bit_count()
    return bool(ellipsis) and named >= len(operator.inputs[0].shape)


def _packed_beside_int16(operator: Operator) -> bool:
    return operator.inputs[1].packed and operator.output.dtype == "int16"


def _packed_odd_rows(operator: Operator) -> bool:
    table = operator.inputs[0]
    return table.packed and math.prod(table.shape[geometry.axis(operator) + 1 :]) % 2 == 1


def _packed_elsewhere(operator: Operator) -> bool:
    place = _PACKED_OPERAND.get(operator.name)
    return any(tensor.packed for index, tensor in enumerate(operator.inputs) if index != place)


def _int16_on_two_grids(operator: Operator) -> bool:
    first, second = operator.inputs
    return first.dtype == "int16" and first.quantization != second.quantization


def _offset_codes(operator: Operator) -> bool:
    return operator.output.dtype in ALL_TYPES and any(
        t.zero_point for t in (*operator.inputs, operator.output)
    )


def _clamps_int32(operator: Operator) -> bool:
    return operator.output.dtype == "int32" and operator.options["fused_activation_function"] != "NONE"


def _pads_codes(operator: Operator) -> bool:
    return any(geometry.integers(operator, 2))


def _cell_beyond_tanh(operator: Operator) -> bool:
    cell = operand(operator, "cell_state")
    if cell is None or cell.dtype != "int16" or cell.scale <= 0:
        return False
    return power_of_two(cell.scale) not in range(-15, -8)


def _narrow_state(operator: Operator) -> bool:
    return operator.output.dtype == "int8" and "int8" in (operator.inputs[2].dtype, operator.inputs[-1].dtype)


# A runtime either unpacks these, or refuses them.
_PACKED_OPERAND = {
    "CONV_2D": 1,
    "DEPTHWISE_CONV_2D": 1,
    "TRANSPOSE_CONV": 1,
    "FULLY_CONNECTED": 1,
    "GATHER": 0,
}
_INTERPRETERS = ("litert", "tensorflow", "tflite-runtime")
_ALL = (*_INTERPRETERS, "tflite-micro")

DEFECTS = {
    "per-channel matmul": Defect(
        _ALL,
        ("BATCH_MATMUL",),
        _per_channel_operand,
        "gives all zeros for per-channel weights",
        witnesses.per_channel_matmul,
    ),
    "int16 alpha": Defect(
        _ALL, ("PRELU",), _int16_alpha, "reads an int16 alpha as int8", witnesses.int16_alpha
    ),
    "mixed types": Defect(
        _ALL, tuple(SIGNATURES), _mixed_types, "may misread a mix of types for which it has no kernel", None
    ),
    "bilinear overrun": Defect(
        _ALL,
        ("RESIZE_BILINEAR",),
        reads_outside,
        "reads past its input, as its rounded step adds up",
        witnesses.bilinear_overrun,
    ),
    "clipped offset": Defect(
        _INTERPRETERS,
        ("STRIDED_SLICE",),
        _clipped_offset,
        "sizes its output wrongly when an `offset` is masked, clipped or left out",
        witnesses.clipped_offset,
    ),
    "empty ellipsis": Defect(
        _INTERPRETERS,
        ("STRIDED_SLICE",),
        _empty_ellipsis,
        "misreads an ellipsis that stands for no axis",
        witnesses.empty_ellipsis,
    ),
    "ignored masks": Defect(
        ("tflite-micro",),
        ("STRIDED_SLICE",),
        _moves_axes,
        "ignores an ellipsis and new axes",
        witnesses.ignored_masks,
    ),
    "signed sum": Defect(
        ("tensorflow", "tflite-runtime"),
        ("SUM",),
        _signed,
        "reads int8 as uint8, and gets int16 wrong too",
        witnesses.signed_sum,
    ),
    "narrow bias": Defect(
        ("tflite-micro",),
        ("DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"),
        _narrow_bias,
        "reads the int32 bias of an int16 layer as int64",
        witnesses.declared_narrow_bias,
    ),
    "undeclared bias": Defect(
        ("tensorflow",),
        ("CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"),
        _undeclared_narrow_bias,
        "reads the int32 bias of an int16 layer as int64, unless `quantized_bias_type` is INT32",
        witnesses.narrow_bias,
    ),
    "unbiased sum": Defect(
        ("tflite-runtime",),
        ("TRANSPOSE_CONV", "FULLY_CONNECTED"),
        _unbiased_sum_overflows,
        "sums int16 in 32 bits when it has no bias, and its weights are enough to overflow them",
        witnesses.unbiased_sum,
    ),
    "exponential overflow": Defect(
        ("tflite-runtime",),
        ("EXP",),
        _exponential_overflows,
        "gives -128 for results of 2^31 steps or more",
        witnesses.exponential_overflow,
    ),
    "per-channel rows": Defect(
        ("tflite-runtime",),
        ("FULLY_CONNECTED",),
        _per_channel_beyond_a_matrix,
        "gives wrong values for per-channel weights unless its output has rank 2",
        witnesses.per_channel_rows,
    ),
    "adjoint in rank 5": Defect(
        ("tflite-runtime",),
        ("BATCH_MATMUL",),
        _adjoint_in_rank_5,
        "gives wrong values for `adj_x` with a broadcast of rank 5",
        witnesses.adjoint_in_rank_5,
    ),
    "several axes": Defect(
        ("tflite-runtime",),
        ("REVERSE_V2",),
        _several_axes,
        "gives wrong values for more than one axis",
        witnesses.several_axes,
    ),
    "int4 convolution": Defect(
        ("tflite-runtime",),
        ("CONV_2D",),
        _packed_beside_int16,
        "gives wrong values for int4 weights with an int16 input",
        witnesses.packed_weights,
    ),
    "int4 depthwise": Defect(
        _INTERPRETERS,
        ("DEPTHWISE_CONV_2D",),
        _packed_beside_int16,
        "gives wrong values for int4 weights with an int16 input",
        witnesses.packed_weights,
    ),
    "int4 rows": Defect(
        ("litert",),
        ("GATHER",),
        _packed_odd_rows,
        "gives wrong values for an int4 table whose rows have an odd length",
        witnesses.packed_rows,
    ),
    "int4 operand": Defect(
        _ALL, (), _packed_elsewhere, "may read an int4 constant as int8, without unpacking it", None
    ),
    "raw order": Defect(
        _INTERPRETERS,
        ("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"),
        _int16_on_two_grids,
        "compares the codes of int16 operands whose scales differ",
        witnesses.raw_order,
    ),
    "unscaled order": Defect(
        ("tflite-micro",),
        ("GREATER",),
        lambda operator: operator.inputs[0].dtype == "int16",
        "rescales int16 operands by multipliers that it never sets",
        witnesses.greater,
    ),
    "negated codes": Defect(
        ("litert", "tensorflow"),
        ("NEG",),
        _offset_codes,
        "ignores a zero point other than 0",
        witnesses.negated_codes,
    ),
    "scattered codes": Defect(
        _INTERPRETERS,
        ("SCATTER_ND",),
        _offset_codes,
        "ignores a zero point other than 0",
        witnesses.scattered_codes,
    ),
    "cell scale": Defect(
        _INTERPRETERS,
        (LSTM,),
        _cell_beyond_tanh,
        "gives wrong values unless its cell's scale is a power of two from 2^-15 to 2^-9",
        witnesses.wide_cell,
    ),
    "int8 state": Defect(
        _INTERPRETERS,
        ("SVDF",),
        _narrow_state,
        "reads int8 state and time weights as int16",
        witnesses.narrow_state,
    ),
    "int32 activation": Defect(
        ("tflite-micro",),
        ("ADD",),
        _clamps_int32,
        "ignores the fused activation of int32",
        witnesses.clamped_integers,
    ),
    "batch padding": Defect(
        ("tflite-micro",),
        ("SPACE_TO_BATCH_ND",),
        _pads_codes,
        "pads with a value that it never set",
        witnesses.batch_padding,
    ),
}


def possible_defects(model: Model) -> Iterator[tuple[Defect, Operator, str]]:
    """Each defect that could touch an operator, with a sentence that says so. `model` must be valid."""
    for index, operator in enumerate(model.operators):
        for defect in DEFECTS.values():
            if operator.name in (defect.operators or DESCRIPTIONS) and _shows(defect, operator):
                yield defect, operator, f"{operator.name} (operator {index}) {defect.effect}"


def known_defect(runtime: str, model: Model) -> str | None:
    """By the runtime's name alone, for one that need not be installed."""
    return next((text for defect, _, text in possible_defects(model) if runtime in defect.seen_in), None)


def _shows(defect: Defect, operator: Operator) -> bool:
    try:
        return defect.applies(operator)
    except UnsupportedModel:
        return False  # Its geometry is computed as the model runs.
