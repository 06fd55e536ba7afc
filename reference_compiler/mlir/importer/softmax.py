"""SOFTMAX, step for step as TFLite computes it."""

from __future__ import annotations

import numpy as np
from xdsl.ir import SSAValue

from reference_compiler.mlir.importer.graph import TosaGraph, held_as, offset_of
from reference_compiler.numerics.gemmlowp import NEWTON_SLOPE, NEWTON_START, NEWTON_STEPS, constant
from reference_compiler.numerics.tables import all_codes, interpolate
from reference_compiler.tflite.kernels.softmax import (
    SUM_INTEGER_BITS,
    Softmax8,
    Softmax16,
    softmax_parameters,
)
from reference_compiler.tflite.model import Operator, Tensor

_LARGEST_SHIFT = 31


def softmax(graph: TosaGraph, operator: Operator) -> SSAValue:
    rule, source, output = softmax_parameters(operator, graph.dialect), operator.inputs[0], operator.output
    depth = source.shape[-1]
    codes = graph.reshape(graph[source], (source.size // depth, depth))
    largest = graph.reduce("reduce_max", codes, axis=1)
    below = graph.elementwise("sub", graph.cast(largest, "int32"), graph.cast(codes, "int32"))
    held = _narrow(graph, rule, below, output) if isinstance(rule, Softmax8) else _wide(graph, rule, below)
    return graph.cast(held, held_as(output))


def _wide(graph: TosaGraph, rule: Softmax16, below: SSAValue) -> SSAValue:
    """TABLE interpolates by another rule than TFLite, so both tables have an entry for every code."""
    calculate = graph.elementwise
    exponentials = graph.look_up(rule.exponential(np.arange(1 << 16)), "int32", below)
    total = graph.reduce("reduce_sum", exponentials, axis=1)
    headroom = calculate("clz", total)
    aligned = calculate("logical_left_shift", total, calculate("sub", headroom, 1))
    normalised = calculate("arithmetic_right_shift", aligned, 14, round=True)
    entry = calculate("minimum", calculate("sub", normalised, 1 << 16), (1 << 16) - 1)
    fraction = graph.look_up(interpolate(rule.reciprocals, all_codes("int16")), "int32", entry)
    share = calculate("mul", exponentials, fraction)
    steps = calculate("arithmetic_right_shift", share, calculate("sub", 31, headroom), round=True)
    return calculate("minimum", steps, 32767)


def _narrow(graph: TosaGraph, rule: Softmax8, below: SSAValue, output: Tensor) -> SSAValue:
    calculate = graph.elementwise
    exponentials = graph.look_up(rule.exponentials, "int32", below)
    terms = calculate("arithmetic_right_shift", exponentials, SUM_INTEGER_BITS, round=True)
    total = graph.reduce("reduce_sum", terms, axis=1)

    headroom = calculate("clz", total)
    half = calculate("logical_right_shift", calculate("logical_left_shift", total, headroom), 1)
    share = calculate("mul", _half_over(graph, half), exponentials, shift=31)
    shift = calculate("sub", SUM_INTEGER_BITS + 31 - rule.output_bits, headroom)
    if output.shape[-1] >= 2 << rule.output_bits:
        # So long a row can need a shift beyond TOSA's largest. The low bits play no part in its rounding.
        excess = calculate("maximum", calculate("sub", shift, _LARGEST_SHIFT), 0)
        share, shift = calculate("logical_right_shift", share, excess), calculate("sub", shift, excess)
    steps = calculate("arithmetic_right_shift", share, shift, round=True)
    return calculate("add", calculate("minimum", steps, rule.high - rule.low), rule.low - offset_of(output))


def _half_over(graph: TosaGraph, divisor: SSAValue) -> SSAValue:
    """0.5 / divisor in Q0, for a divisor in [0.5, 1), by Newton's method in Q2."""
    calculate = graph.elementwise
    estimate = calculate(
        "add", calculate("mul", divisor, constant(NEWTON_SLOPE, 2), shift=31), constant(NEWTON_START, 2)
    )
    for _ in range(NEWTON_STEPS):
        error = calculate("sub", 1 << 29, calculate("mul", divisor, estimate, shift=31))
        step = calculate("mul", calculate("mul", estimate, error, shift=31), 4)
        estimate = calculate("add", estimate, step)
    # Doubling, which saturates one short of 2^31.
    return calculate(
        "add", calculate("minimum", estimate, (1 << 30) - 1), calculate("minimum", estimate, 1 << 30)
    )
