"""Mistakes where TFLite takes codes as they are: in conditions, plain integers, updates and int4 weights."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from npu_conformance.core.case import Run
from npu_conformance.diagnosis.explain.hypothesis import Experiment, Hypothesis, bound, family, operand
from npu_conformance.evaluator.real import real_values
from reference_compiler.numerics.fixed_point import clamp, code_range, integers
from reference_compiler.tflite.model import Array, Operator

_INT4 = "int4 weights are unpacked wrongly"


def hypotheses(operator: Operator) -> Iterator[Hypothesis]:
    for position in (at for at, tensor in enumerate(operator.inputs) if tensor.packed):
        condition = "the two int4 weights in each byte change places"
        yield Hypothesis("operands", _INT4, condition, operand(position, _other_half))
        condition = "int4 weights are read without their sign"
        yield Hypothesis("operands", _INT4, condition, operand(position, np.bitwise_and, 0xF))
    if family(operator) == "comparison" and operator.inputs[0].quantization:
        condition = "real values are compared, which TFLite first rounds to multiples of 1/256"
        yield Hypothesis("rounding", "Comparisons are finer than TFLite's", condition, bound(_compared, True))
        condition = "the codes are compared, whatever their scales and zero points"
        yield Hypothesis("unknown", "Comparisons do not rescale", condition, bound(_compared, False))
    if operator.name in ("SELECT", "SELECT_V2"):
        condition = "the operands change places"
        yield Hypothesis("operands", condition.capitalize(), condition, operand(0, np.logical_not))
    if operator.name == "DIV" and operator.output.dtype == "int32":
        condition = "the quotient is rounded down, not towards zero"
        yield Hypothesis("rounding", "Integer division rounds down", condition, _floored)
    if operator.name == "CAST" and operator.output.dtype not in ("bool", "float32"):
        condition = f"a value beyond the range of {operator.output.dtype} saturates"
        yield Hypothesis("saturation", "CAST saturates where TFLite wraps around", condition, _saturated_cast)
    if operator.name == "SCATTER_ND":
        condition = "of several updates at one index, the last stands alone"
        yield Hypothesis("unknown", "Updates at one index are not added up", condition, _last_update)


def _other_half(weights: Array) -> Array:
    pairs = np.pad(weights.ravel(), (0, weights.size % 2)).reshape(-1, 2)
    return pairs[:, ::-1].ravel()[: weights.size].reshape(weights.shape)


def _compared(experiment: Experiment, as_reals: bool) -> Run:
    operator = experiment.operator
    values = real_values(operator, experiment.operands) if as_reals else experiment.operands
    return (getattr(np, operator.name.lower())(*values),)


def _floored(experiment: Experiment) -> Experiment:
    dividend, divisor = map(integers, experiment.operands)
    return experiment.with_operand(0, lambda _: dividend - dividend % divisor)


def _saturated_cast(experiment: Experiment) -> Run:
    return (clamp(experiment.operands[0], *code_range(experiment.operator.output.dtype)),)


def _last_update(experiment: Experiment) -> Run:
    result = np.zeros_like(experiment.expected[0])
    result[tuple(np.moveaxis(experiment.operands[0], -1, 0))] = experiment.operands[1]
    return (result,)
