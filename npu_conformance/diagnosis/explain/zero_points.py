"""Zero points that are dropped, negated, mixed up or read with the wrong sign."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from npu_conformance.diagnosis.explain.hypothesis import (
    OUTPUT,
    Experiment,
    Hypothesis,
    bound,
    family,
    has,
    operand,
    operand_name,
    positions,
    rules,
)
from npu_conformance.diagnosis.explain.rounding import RESCALING_OPERATORS
from npu_conformance.diagnosis.explain.saturation import activation_of
from reference_compiler.numerics.fixed_point import code_range, integers
from reference_compiler.tflite.kernels.requantization import clamp_range
from reference_compiler.tflite.model import Array, Operator, Quantization
from reference_compiler.tflite.operators import Role, Trait

_KIND = "zero_point"
_SIGN = "Codes are read with the wrong signedness"


def hypotheses(operator: Operator) -> Iterator[Hypothesis]:
    yield from _activation_bounds(operator)
    if operator.name in ("MAX_POOL_2D", "MINIMUM", "MAXIMUM", "REDUCE_MAX", "REDUCE_MIN", "ARG_MAX"):
        yield Hypothesis(_KIND, _SIGN, "codes are compared with the other signedness", _compare_flipped)
    if has(operator, Trait.MOVES_DATA) or family(operator) in ("movement", "pooling", "resize"):
        return
    inputs = [at for at in positions(operator, Role.DATA, Role.WEIGHTS) if operator.inputs[at].quantization]
    for position in (*inputs, OUTPUT):
        yield from _one_tensor(operator, position, inputs)
    for position in inputs:
        if operator.inputs[position].dtype in ("int8", "uint8"):
            condition = f"the codes of {operand_name(operator, position)} are read with the other signedness"
            yield Hypothesis(_KIND, _SIGN, condition, operand(position, _other_signedness))
    for group, name in ((inputs, "every input"), ([*inputs, OUTPUT], "every tensor")):
        condition = f"the zero point of {name} is taken as 0"
        yield Hypothesis(_KIND, "A zero point is ignored", condition, bound(_set, group, 0), compound=True)
    if family(operator) in ("convolution", "matmul"):
        finding = "A zero point of the weights, which TFLite ignores, is honoured"
        yield Hypothesis(
            _KIND, finding, "the weights' zero point is subtracted", rules(honours_weight_zero_point=True)
        )
    if len(inputs) == 1 and operator.name in RESCALING_OPERATORS and operator.output.quantization:
        yield from _folded(operator)
    if operator.name in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        condition = "the input is padded with its zero point, which is then never subtracted"
        yield Hypothesis(_KIND, "A zero point is ignored", condition, _unfolded, compound=True)


def _one_tensor(operator: Operator, position: int, inputs: list[int]) -> Iterator[Hypothesis]:
    tensors = (*operator.inputs, operator.output)
    right = tensors[position].zero_point
    subject = f"the zero point of {operand_name(operator, position)} ({right}) is"
    wrong = {
        "A zero point is ignored": [0, 128] if tensors[position].dtype == "uint8" else [0],
        "A zero point is read with the wrong signedness": [right + 256 * (right < 0) - 256 * (right > 127)],
        "A zero point has the wrong sign": [-right],
        "A zero point is off by 128": [right - 128, right + 128],
        "A zero point is off by one": [right - 1, right + 1],
        "A zero point is applied twice": [2 * right],
    }
    for finding, values in wrong.items():
        for value in values:
            # On inputs that all lie on ties, one step of an input is another rule for ties.
            # In a comparison it is another relation, for which there is no kind.
            twin = "unknown" if family(operator) == "comparison" else "rounding"
            mimics = twin if abs(value - right) == 1 and position != OUTPUT else ""
            mistake = bound(_set, [position], value)
            if value != right:
                yield Hypothesis(_KIND, finding, f"{subject} taken as {value}", mistake, mimics=mimics)
    for other in (*inputs, OUTPUT):
        value = tensors[other].zero_point
        if value not in (0, right):
            condition = f"{subject} replaced by that of {operand_name(operator, other)} ({value})"
            yield Hypothesis(
                _KIND,
                "One tensor's zero point is used for another",
                condition,
                bound(_set, [position], value),
            )


def _folded(operator: Operator) -> Iterator[Hypothesis]:
    """The input's zero point can be folded into the output's, but the sum may not fit the register."""
    source, output = operator.inputs[0], operator.output
    exact = round(output.zero_point - source.zero_point * source.scale / output.scale)
    lowest, highest = code_range(output.dtype)
    held = {
        "saturates": min(max(exact, lowest), highest),
        "wraps": (exact - lowest) % (highest - lowest + 1) + lowest,
    }
    for verb, offset in held.items():
        condition = f"both zero points are folded into one offset ({exact}), which {verb} to {offset}"
        if offset != exact:
            yield Hypothesis(
                _KIND, "A folded zero point leaves its range", condition, bound(_one_offset, offset)
            )


def _one_offset(experiment: Experiment, offset: int) -> Experiment:
    return experiment.with_zero_point(0, 0).with_zero_point(OUTPUT, offset)


def _activation_bounds(operator: Operator) -> Iterator[Hypothesis]:
    activation, output = activation_of(operator), operator.output
    if activation is None:
        return
    for zero_point, variant in (
        (0, "no zero point"),
        (operator.inputs[0].zero_point, "the input's zero point"),
    ):
        grid = replace(output, quantization=Quantization.per_tensor(output.scale, zero_point))
        yield Hypothesis(
            _KIND,
            "An activation's bounds lack the output's zero point",
            f"the bounds of {activation} are worked out with",
            rules(clamp=clamp_range(activation, grid)),
            variant,
            # An input whose zero point is its lowest code is common, and would make this no clamp at all.
            mimics="saturation" if zero_point else "",
        )


def _set(experiment: Experiment, group: list[int], zero_point: int) -> Experiment:
    for position in group:
        experiment = experiment.with_zero_point(position, zero_point)
    return experiment


def _unfolded(experiment: Experiment) -> Experiment:
    return experiment.with_zero_point(0, 0).with_rules(padding=experiment.tensor(0).zero_point)


def _other_signedness(codes: Array) -> Array:
    return integers(codes.view(np.uint8 if codes.dtype == np.int8 else np.int8))


def _compare_flipped(experiment: Experiment) -> tuple[Array, ...]:
    def flip(codes: Array) -> Array:
        return np.asarray(codes ^ np.array(1 << (8 * codes.itemsize - 1)).astype(codes.dtype))

    for position in positions(experiment.operator, Role.DATA):
        experiment = experiment.with_operand(position, flip)
    return (
        experiment.outputs()
        if experiment.operator.name == "ARG_MAX"
        else tuple(map(flip, experiment.outputs()))
    )
