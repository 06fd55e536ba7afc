"""Operators that reduce whole axes."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from reference_compiler.ir.stage import Reduction
from reference_compiler.ir.vector import ACCUMULATED, Codes, OperandValue
from reference_compiler.ir.view import View
from reference_compiler.lowering import constraints
from reference_compiler.lowering.arithmetic import requantized, stored, truncated_quotient
from reference_compiler.lowering.constraints import constraint
from reference_compiler.lowering.context import Context, Lowering
from reference_compiler.machine.isa import Simd
from reference_compiler.numerics.fixed_point import INT32_MAX, code_range
from reference_compiler.tflite.kernels.reduction import sum_parameters
from reference_compiler.tflite.model import Operator
from reference_compiler.tflite.operators import geometry


def _sum(operator: Operator, context: Context) -> None:
    source = context.view(operator.inputs[0])
    if source.dtype != "int32":
        result = requantized(ACCUMULATED, sum_parameters(operator, context.dialect), operator.output.dtype)
    elif operator.name == "MEAN":
        count = ACCUMULATED.apply(Simd.MOVE, source.size // operator.output.size)
        result = stored(truncated_quotient(ACCUMULATED, count), "int32")
    else:
        result = stored(ACCUMULATED, "int32")
    _reduce(context, [source], geometry.axes(operator), Reduction(OperandValue(0), Simd.ADD), result)


def _extreme(operator: Operator, context: Context) -> None:
    reduction = Reduction(
        OperandValue(0), Simd.MAX if operator.name in ("REDUCE_MAX", "REDUCE_ANY") else Simd.MIN
    )
    source = context.view(operator.inputs[0])
    _reduce(context, [source], geometry.axes(operator), reduction, stored(ACCUMULATED, source.dtype))


def _arg_max(operator: Operator, context: Context) -> None:
    """The largest key has the largest code and, among equals, the lowest index."""
    source, axis = context.view(operator.inputs[0]), geometry.axis(operator)
    count, after = source.shape[axis], len(source.shape) - axis - 1
    indices = View.constant("indices", np.arange(count, dtype=np.int32).reshape(count, *[1] * after))
    bits = count.bit_length()
    key = ((OperandValue(0) - code_range(source.dtype)[0]) << bits) - OperandValue(1)
    index = stored(-ACCUMULATED & ((1 << bits) - 1), operator.output.dtype)
    _reduce(context, [source, indices], [axis], Reduction(key, Simd.MAX), index)


def _reduce(
    context: Context, operands: list[View], axes: Collection[int], reduction: Reduction, result: Codes
) -> None:
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(operands[0].shape))
    context.reduce(operands, reduction, context.output.split_axes(shape), context.activated(result))


@constraint("Its input must be int8, uint8 or int16.")
def _reads_codes(operator: Operator) -> bool:
    return operator.inputs[0].dtype in constraints.CODE_TYPES


@constraint("The input's zero point times the number of values in a sum must fit 32 bits.")
def _offset_fits(operator: Operator) -> bool:
    source = operator.inputs[0]
    return abs(source.zero_point) * source.size <= INT32_MAX * operator.output.size


LOWERINGS = (
    Lowering(
        ("MEAN", "SUM"),
        _sum,
        (constraints.NUMBERS, constraints.quantized, constraints.not_empty, _offset_fits),
    ),
    Lowering(
        ("REDUCE_MAX", "REDUCE_MIN"),
        _extreme,
        (constraints.NUMBERS, constraints.not_empty),
        packing=(constraints.keeps_the_scale,),
    ),
    Lowering(("REDUCE_ALL", "REDUCE_ANY"), _extreme, (constraints.types("bool"), constraints.not_empty)),
    Lowering(("ARG_MAX",), _arg_max, (_reads_codes, constraints.not_empty)),
)
