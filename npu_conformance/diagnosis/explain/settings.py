"""Options, scales and tables that are misapplied. No kind covers these, so theirs is `unknown`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from npu_conformance.diagnosis.explain.hypothesis import (
    OUTPUT,
    Experiment,
    Hypothesis,
    bound,
    family,
    operand,
    options,
    rules,
)
from npu_conformance.diagnosis.explain.rounding import RESCALING_OPERATORS
from npu_conformance.evaluator.real import real_values
from reference_compiler.numerics.fixed_point import clamp, code_range, integers
from reference_compiler.tflite.model import Array, Operator
from reference_compiler.tflite.operators import geometry

_KIND = "unknown"

# What a compiler might assume in place of an option's own value.
_ASSUMED = {"alpha": (0.0, 0.01, 0.1, 0.2, 0.3), "beta": (1.0,), "approximate": (False, True)}
_LOOKALIKES = (
    ("ADD", "SUB"),
    ("MINIMUM", "MAXIMUM"),
    ("REDUCE_MIN", "REDUCE_MAX"),
    ("MEAN", "SUM"),
    ("REDUCE_ALL", "REDUCE_ANY"),
    ("LOGICAL_AND", "LOGICAL_OR"),
    ("EQUAL", "NOT_EQUAL"),
    ("GREATER", "GREATER_EQUAL"),
    ("LESS", "LESS_EQUAL"),
    ("AVERAGE_POOL_2D", "MAX_POOL_2D"),
)


def hypotheses(operator: Operator) -> Iterator[Hypothesis]:
    for name, values in _ASSUMED.items():
        for value in values if name in operator.options else ():
            finding = f"The option {name} is ignored"
            yield Hypothesis(_KIND, finding, f"{name} is", options(**{name: value}), str(value))
    for pair in _LOOKALIKES:
        if operator.name in pair:
            (other,) = set(pair) - {operator.name}
            finding = f"{operator.name} is computed as {other}"
            yield Hypothesis(_KIND, finding, f"it is {other}", bound(_renamed, other))
    if _steepest_slope(operator) > 1:
        finding = "A slope above 1 is applied to the wrong side"
        condition = "it is computed as max(x, alpha × x), which holds only for alpha up to 1"
        yield Hypothesis(_KIND, finding, condition, _larger_of_both_sides)
    if operator.name == "ARG_MAX":
        finding = "ARG_MAX breaks ties the other way"
        yield Hypothesis(_KIND, finding, "the last of equal values wins", _last_maximum)
    if operator.output.quantization:
        yield from _rescales(operator)
    if family(operator) == "activation" and operator.inputs[0].dtype in ("int8", "uint8"):
        yield from _table_entries(operator)


def _rescales(operator: Operator) -> Iterator[Hypothesis]:
    if operator.name in ("MINIMUM", "MAXIMUM"):
        finding = "Codes are rescaled where TFLite passes them on"
        condition = "the operands are rescaled to the output's scale, which TFLite does not do"
        yield Hypothesis(_KIND, finding, condition, rules(real_arithmetic=True))
    if operator.name in RESCALING_OPERATORS:
        finding = "The rescale's shift is off by one"
        for factor, size in ((2, "half"), (0.5, "twice")):
            mistake = bound(Experiment.with_scales, OUTPUT, (operator.output.scale * factor,))
            yield Hypothesis(_KIND, finding, f"the result is {size} what it should be", mistake)
    source = operator.inputs[0].quantization
    if source and family(operator) in ("activation", "quantize", "reduction", "binary"):
        finding, condition = "The result is not rescaled", "the output is taken to have the input's"
        yield Hypothesis(
            _KIND, finding, condition, bound(Experiment.with_scales, OUTPUT, source.scales), "scale"
        )
        mistake = bound(Experiment.with_quantization, OUTPUT, source)
        yield Hypothesis(_KIND, finding, condition, mistake, "scale and zero point")


def _table_entries(operator: Operator) -> Iterator[Hypothesis]:
    source = operator.inputs[0]
    lowest, highest = code_range(source.dtype)
    for pivot in dict.fromkeys((source.zero_point, (lowest + highest + 1) // 2)):
        sides = {
            f"below {pivot}": (lowest, pivot - 1),
            f"up to {pivot}": (lowest, pivot),
            f"from {pivot}": (pivot, highest),
            f"above {pivot}": (pivot + 1, highest),
        }
        for (side, span), (step, entry) in product(sides.items(), ((1, "next"), (-1, "previous"))):
            condition = f"input codes {side} take the {entry} entry of the table"
            mistake = operand(0, _stepped, span, step)
            yield Hypothesis(_KIND, "Part of a table is shifted", condition, mistake, mimics="rounding")


def _stepped(codes: Array, span: tuple[int, int], step: int) -> Array:
    moved = integers(codes) + step * ((span[0] <= codes) & (codes <= span[1]))
    return clamp(moved, *code_range(codes.dtype.name)).astype(codes.dtype)


def _steepest_slope(operator: Operator) -> float:
    if operator.name == "PRELU":
        alpha = operator.inputs[1]
        highest = code_range(alpha.dtype)[1] if alpha.data is None else int(alpha.data.max())
        return alpha.scale * (highest - alpha.zero_point)
    return float(operator.options["alpha"]) if operator.name == "LEAKY_RELU" else 0


def _larger_of_both_sides(experiment: Experiment) -> tuple[Array, ...]:
    operator, output = experiment.operator, experiment.operator.output
    x, *slopes = real_values(operator, experiment.operands)
    alpha = slopes[0] if slopes else operator.options["alpha"]
    codes = experiment.rules.quantize(np.maximum(x, alpha * x) / output.scale, output.zero_point)
    return (np.where(alpha > 1, clamp(codes, *code_range(output.dtype)), experiment.expected[0]),)


def _renamed(experiment: Experiment, name: str) -> Experiment:
    return replace(experiment, operator=replace(experiment.operator, name=name))


def _last_maximum(experiment: Experiment) -> tuple[Array, ...]:
    axis, codes = geometry.axis(experiment.operator), experiment.operands[0]
    return (np.asarray(codes.shape[axis] - 1 - np.flip(codes, axis).argmax(axis)),)
