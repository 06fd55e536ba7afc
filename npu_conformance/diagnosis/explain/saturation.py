"""Clamps that are missing, and registers that are too narrow."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice, product

import numpy as np

from npu_conformance.diagnosis.explain.hypothesis import (
    OUTPUT,
    Experiment,
    Hypothesis,
    bound,
    family,
    operand,
    operand_name,
    output,
    positions,
    rules,
)
from npu_conformance.diagnosis.explain.rounding import RESCALING_OPERATORS
from npu_conformance.evaluator import KERNELS
from reference_compiler.numerics.fixed_point import code_range, integers, wrap
from reference_compiler.tflite.kernels.requantization import ACTIVATION_BOUNDS, clamp_range
from reference_compiler.tflite.model import Array, Operator
from reference_compiler.tflite.operators import Role

_KIND = "saturation"
_ACCUMULATING = ("AVERAGE_POOL_2D", "MEAN", "SUM", "MUL")
_WRAPS = "Results beyond the output's range wrap around"
TOO_TIGHT = "Values are clamped too tightly"
_UNCLAMPED = "An activation's clamp is missing"
_OTHER_SIGNEDNESS = {"int8": "uint8", "uint8": "int8"}


def activation_of(operator: Operator) -> str | None:
    """The clamp that the operator is, or has fused into it."""
    name = operator.options.get("fused_activation_function", operator.name)
    return name if name in ACTIVATION_BOUNDS and operator.output.quantization else None


def output_bounds(operator: Operator) -> tuple[int, int]:
    return clamp_range(activation_of(operator) or "NONE", operator.output)


def hypotheses(operator: Operator) -> Iterator[Hypothesis]:
    if operator.output.quantization is None:
        return
    if operator.output.dtype in _OTHER_SIGNEDNESS:
        yield _clamp_of_other_signedness(operator)
    if family(operator) in ("movement", "reshape", "resize") or operator.name == "CAST":
        return
    yield from _results(operator)
    if activation := activation_of(operator):
        yield from _activations(operator, activation)
    if family(operator) in ("convolution", "matmul") or operator.name in _ACCUMULATING:
        yield from _accumulators()
    if family(operator) == "activation" and operator.name not in RESCALING_OPERATORS:
        yield from _tables()
    yield from _narrow_operands(operator)
    if operator.name in RESCALING_OPERATORS:
        yield from _narrow_differences(operator)


def _clamp_of_other_signedness(operator: Operator) -> Hypothesis:
    """Even a copy passes through a clamp, and a copy is tempted to treat all bytes as one type."""
    other = _OTHER_SIGNEDNESS[operator.output.dtype]
    low, high = np.clip(output_bounds(operator), *code_range(other)).tolist()
    condition = f"the {operator.output.dtype} output is read as {other} and clamped to [{low}, {high}]"
    mistake = output(lambda codes: codes.view(other).clip(low, high))
    return Hypothesis(_KIND, "A clamp reads codes with the wrong signedness", condition, mistake)


def _results(operator: Operator) -> Iterator[Hypothesis]:
    condition = f"a result beyond the range of {operator.output.dtype} wraps around"
    yield Hypothesis(_KIND, _WRAPS, condition, rules(wraps=True))
    if operator.name not in RESCALING_OPERATORS:
        yield Hypothesis(_KIND, _WRAPS, condition, _wrapping_table, compound=True)
        return
    width = 8 * np.dtype(operator.output.dtype).itemsize
    for with_zero_point, spare in product((False, True), (0, 1, 2, 4, 8)):
        subject = "the rescaled value and zero point wrap" if with_zero_point else "the rescaled value wraps"
        mistake, variant = bound(_narrowed, width + spare, with_zero_point), f"{width + spare} bits"
        yield Hypothesis(_KIND, _WRAPS, f"{subject} before the clamp, at", mistake, variant, compound=True)


def _accumulators() -> Iterator[Hypothesis]:
    for saturates, bits in product((False, True), (16, 20, 24, 32)):
        condition = f"the accumulator {'saturates' if saturates else 'wraps'} at"
        mistake = rules(accumulator_bits=bits, accumulator_saturates=saturates)
        yield Hypothesis(_KIND, "The accumulator is too narrow", condition, mistake, f"{bits} bits")


def _tables() -> Iterator[Hypothesis]:
    finding, condition = "A table overflows as it is filled", "the function's argument wraps around at"
    for limit in (4, 8, 16, 32, 64, 128):
        yield Hypothesis(_KIND, finding, condition, bound(_wrapping_argument, limit), f"±{limit}")


def _narrow_operands(operator: Operator) -> Iterator[Hypothesis]:
    for position in (*islice(positions(operator, Role.DATA, Role.WEIGHTS), 2), OUTPUT):
        tensor = (*operator.inputs, operator.output)[position]
        if tensor.quantization is None:
            continue
        (lowest, highest), name = code_range(tensor.dtype), operand_name(operator, position)
        for low, high in ((lowest + 1, highest), (lowest, highest - 1)):
            mistake = (
                output(np.clip, low, high) if position == OUTPUT else operand(position, np.clip, low, high)
            )
            yield Hypothesis(
                _KIND, TOO_TIGHT, f"{name} is clamped to [{low}, {high}]", mistake, mimics="rounding"
            )
    for position in islice(positions(operator, Role.DATA, Role.BIAS), 2):
        tensor, name = operator.inputs[position], operand_name(operator, position)
        for bits in {"int16": (8,), "int32": (16, 24), "int64": (16, 32, 40)}.get(tensor.dtype, ()):
            limit, finding = 1 << (bits - 1), "An operand is held in too few bits"
            yield Hypothesis(
                _KIND, finding, f"{name} wraps at", operand(position, wrap, bits), f"{bits} bits"
            )
            mistake = operand(position, np.clip, -limit, limit - 1)
            yield Hypothesis(_KIND, finding, f"{name} saturates at", mistake, f"{bits} bits")


def _narrow_differences(operator: Operator) -> Iterator[Hypothesis]:
    """A code less its zero point needs one more bit than the code."""
    finding = "An operand wraps around when its zero point is subtracted"
    offset = [at for at in positions(operator, Role.DATA) if operator.inputs[at].zero_point]
    groups = {operand_name(operator, position): [position] for position in offset}
    for name, group in (groups | {"each operand": offset} if len(offset) > 1 else groups).items():
        bits = 8 * np.dtype(operator.inputs[group[0]].dtype).itemsize
        condition = f"{name} less its zero point wraps at {bits} bits"
        mistake = bound(_wrapped_differences, group, bits)
        yield Hypothesis(_KIND, finding, condition, mistake, compound=len(group) > 1)


def _activations(operator: Operator, activation: str) -> Iterator[Hypothesis]:
    (low, high), (lowest, highest) = output_bounds(operator), code_range(operator.output.dtype)
    yield Hypothesis(_KIND, _UNCLAMPED, f"{activation} does not clamp", rules(clamp=(lowest, highest)))
    for side, bounds in (("upper", (low, highest)), ("lower", (lowest, high))):
        yield Hypothesis(
            _KIND, _UNCLAMPED, f"{activation} has no {side} bound", rules(clamp=bounds), compound=True
        )
    for other in ACTIVATION_BOUNDS:
        mistake = rules(clamp=clamp_range(other, operator.output))
        finding = "An activation clamps at another's bounds"
        yield Hypothesis(_KIND, finding, f"{activation} clamps as", mistake, f"{other} does", compound=True)
    condition = f"{activation} does not clamp and the result wraps around"
    yield Hypothesis(_KIND, _WRAPS, condition, rules(clamp=(lowest, highest), wraps=True), compound=True)
    yield Hypothesis(
        _KIND, _WRAPS, f"the result wraps around before {activation}", _wrap_then_clamp, compound=True
    )


def _wrapped_differences(experiment: Experiment, group: list[int], bits: int) -> Experiment:
    def held(codes: Array, zero_point: int) -> Array:
        return wrap(integers(codes) - zero_point, bits) + zero_point

    for position in group:
        zero_point = experiment.tensor(position).zero_point
        experiment = experiment.with_operand(position, partial(held, zero_point=zero_point))
    return experiment


def _wrapping_table(experiment: Experiment) -> tuple[Array, ...]:
    """The table is right but for its entries that are out of range."""
    clamped, wrapped = (
        experiment.with_rules(real_arithmetic=True, wraps=wraps).outputs()[0] for wraps in (False, True)
    )
    return (np.where(clamped == wrapped, experiment.expected[0], wrapped),)


def _wrapping_argument(experiment: Experiment, limit: int) -> tuple[Array, ...]:
    source = experiment.tensor(0)
    reals = source.scale * (experiment.operands[0].astype(np.float64) - source.zero_point)
    held = (reals + limit) % (2 * limit) - limit
    wrapped = experiment.with_operand(0, lambda _: held / source.scale + source.zero_point)
    inside = (-limit <= reals) & (reals < limit)
    return (np.where(inside, experiment.expected[0], wrapped.with_rules(real_arithmetic=True).outputs()[0]),)


def _narrowed(experiment: Experiment, bits: int, with_zero_point: bool) -> tuple[Array, ...]:
    operator, unclamped = experiment.operator, experiment.with_rules(clamp=code_range("int32")).rules
    later = 0 if with_zero_point else operator.output.zero_point
    values = np.asarray(KERNELS[operator.name](operator, experiment.operands, unclamped))
    return (np.clip(wrap(values - later, bits) + later, *output_bounds(operator)),)


def _wrap_then_clamp(experiment: Experiment) -> tuple[Array, ...]:
    (wrapped,) = experiment.with_rules(
        clamp=code_range(experiment.operator.output.dtype), wraps=True
    ).outputs()
    return (np.clip(wrapped, *output_bounds(experiment.operator)),)
