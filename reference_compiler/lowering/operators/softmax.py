"""SOFTMAX, in four sweeps: each row's maximum, its sum of exponentials, the reciprocal, and the shares."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from reference_compiler.ir.stage import Reduction
from reference_compiler.ir.vector import ACCUMULATED, Codes, OperandValue, Value
from reference_compiler.ir.view import View
from reference_compiler.lowering import arithmetic, constraints, gemmlowp
from reference_compiler.lowering.arithmetic import stored
from reference_compiler.lowering.context import Context, Lowering
from reference_compiler.machine.isa import Simd
from reference_compiler.tflite.kernels.softmax import (
    SUM_INTEGER_BITS,
    Softmax8,
    Softmax16,
    softmax_parameters,
)
from reference_compiler.tflite.model import Operator

_CODE, _LARGEST, _TOTAL, _FRACTION = map(OperandValue, range(4))


@dataclass(frozen=True)
class _Steps:
    term: Value
    fraction: Callable[[Value], Codes]
    """The reciprocal of a total, less its power of two."""
    share: Codes


def _steps_8(parameters: Softmax8, dtype: str) -> _Steps:
    exponential = arithmetic.looked_up(_LARGEST - _CODE, parameters.exponentials, "int32")
    shift = _TOTAL.bit_length() + (SUM_INTEGER_BITS - 1 - parameters.output_bits)
    steps = _FRACTION.multiply_high(exponential).round_shift(shift)
    return _Steps(
        exponential.round_shift(SUM_INTEGER_BITS),
        lambda total: stored(gemmlowp.reciprocal_fraction(total), "int32"),
        Codes(steps, dtype, parameters.low, parameters.high, zero_point=parameters.low),
    )


def _steps_16(parameters: Softmax16, dtype: str) -> _Steps:
    def fraction(total: Value) -> Codes:
        normalised = (total << (31 - total.bit_length())).round_shift(14)
        return arithmetic.interpolated(normalised - (1 << 16) - (1 << 15), parameters.reciprocals)

    difference = arithmetic.rescaled(_CODE - _LARGEST, parameters.difference)
    exponential = arithmetic.interpolated(difference + 32767, parameters.exponentials)
    share = (exponential * _FRACTION).round_shift(_TOTAL.bit_length() - 1)
    return _Steps(exponential, fraction, Codes(share, dtype, 0, 32767))


def _softmax(operator: Operator, context: Context) -> None:
    parameters, dtype = softmax_parameters(operator, context.dialect), operator.output.dtype
    steps = _steps_8(parameters, dtype) if isinstance(parameters, Softmax8) else _steps_16(parameters, dtype)
    source = context.view(operator.inputs[0])
    rows = (*source.shape[:-1], 1)
    reciprocal = steps.fraction(OperandValue(0))
    largest = View.new("largest", source.dtype, rows)
    total = View.new("total", "int32", rows)
    fraction = View.new("fraction", reciprocal.dtype, rows)

    context.reduce([source], Reduction(_CODE, Simd.MAX), largest, stored(ACCUMULATED, source.dtype))
    context.reduce([source, largest], Reduction(steps.term, Simd.ADD), total, stored(ACCUMULATED, "int32"))
    context.map([total], fraction, reciprocal)
    context.map([source, largest, total, fraction], context.output, context.activated(steps.share))


_TYPES = constraints.signatures("SOFTMAX")

LOWERINGS = (Lowering(("SOFTMAX",), _softmax, (_TYPES, constraints.quantized, constraints.not_empty)),)
