"""Operands that are swapped, missing or wrongly broadcast, or that take each other's scale."""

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
    has,
    operand,
    operand_name,
    positions,
)
from reference_compiler.tflite.model import Array, Operator, Quantization, Shape
from reference_compiler.tflite.operators import Role, Trait

_KIND = "operands"
_SWAPPED = "The operands change places"
_MISSING = "An operand is missing"
_BROADCAST = "An operand is broadcast wrongly"
_SCALE = "One tensor's scale is used for another"


def hypotheses(operator: Operator) -> Iterator[Hypothesis]:
    data = list(positions(operator, Role.DATA))
    if has(operator, Trait.VARIADIC) and len(data) > 1:
        yield Hypothesis(_KIND, _SWAPPED, "the inputs are taken in reverse order", _reversed)
    if family(operator) in ("binary", "comparison"):
        yield from _pairs(operator)
    if family(operator) in ("binary", "convolution", "matmul"):
        yield from _missing(operator)
    if len(data) > 1 and all(tensor.quantization for tensor in (*operator.inputs, operator.output)):
        yield from _scales(operator, data)


def _pairs(operator: Operator) -> Iterator[Hypothesis]:
    yield Hypothesis(_KIND, _SWAPPED, "the operands change places", _reversed)
    yield Hypothesis(
        _KIND, _SWAPPED, "the operands change places but their quantisations do not", _swapped_codes
    )
    yield Hypothesis(_KIND, _SWAPPED, "the operands' quantisations change places", _swapped_quantization)
    yield Hypothesis(_KIND, _SWAPPED, "the operands' scales change places", _swapped_scales, compound=True)
    full = operator.output.shape
    for position, tensor in enumerate(operator.inputs):
        name = operand_name(operator, position)
        yield Hypothesis(
            _KIND,
            "One operand is read for both",
            f"{name} is read for both",
            bound(_used_twice, position),
            compound=True,
        )
        yield Hypothesis(
            _KIND, _BROADCAST, f"the first value of {name} stands for all", operand(position, _first_value)
        )
        if tensor.size < operator.output.size:
            for verb, spread in (("repeats as a whole", np.resize), ("is stretched", _stretched)):
                yield Hypothesis(
                    _KIND,
                    _BROADCAST,
                    f"{name} {verb} along the output's memory",
                    operand(position, spread, full),
                )
            for axis in range(len(full)):
                condition = f"{name} is broadcast along axis {axis} from its first entry there"
                yield Hypothesis(
                    _KIND, _BROADCAST, condition, operand(position, _first_along, full, axis), compound=True
                )
                condition = f"the values of {name} run along axis {axis}"
                yield Hypothesis(
                    _KIND, _BROADCAST, condition, operand(position, _along, full, axis), compound=True
                )


def _missing(operator: Operator) -> Iterator[Hypothesis]:
    for position in positions(operator, Role.DATA, Role.WEIGHTS, Role.BIAS):
        condition = f"every value of {operand_name(operator, position)} is"
        for value, variant in ({operator.inputs[position].zero_point: "its zero point"} | {0: "0"}).items():
            yield Hypothesis(_KIND, _MISSING, condition, operand(position, np.full_like, value), variant)
    for position in positions(operator, Role.BIAS):
        for factor, verb in ((2, "added twice"), (-1, "subtracted")):
            yield Hypothesis(
                _KIND, "The bias is misapplied", f"the bias is {verb}", operand(position, np.multiply, factor)
            )
        stored = np.dtype(operator.inputs[position].dtype).itemsize
        for size in (size for size in (1, 2, 4) if size < stored):
            condition = f"the bytes of the {8 * stored}-bit bias are read as values of"
            mistake = operand(position, _read_as, size)
            yield Hypothesis(
                _KIND, "The bias is read in the wrong width", condition, mistake, f"{8 * size} bits"
            )


def _scales(operator: Operator, data: list[int]) -> Iterator[Hypothesis]:
    tensors = (*operator.inputs, operator.output)
    for target, source in product(data[:2], (*data[:2], OUTPUT)):
        if tensors[source].scale != tensors[target].scale:
            condition = f"{operand_name(operator, target)} is taken to have the"
            whose = f"of {operand_name(operator, source)}"
            mistake = bound(Experiment.with_quantization, target, tensors[source].quantization)
            yield Hypothesis(_KIND, _SCALE, f"{condition} scale and zero point {whose}", mistake)
            mistake = bound(Experiment.with_scales, target, (tensors[source].scale,))
            yield Hypothesis(_KIND, _SCALE, f"{condition} scale {whose}", mistake)
    condition = "every input is taken to be quantised as the output is"
    yield Hypothesis(
        _KIND, _SCALE, condition, bound(_all_quantised_as, operator.output.quantization), compound=True
    )


def _all_quantised_as(experiment: Experiment, quantization: Quantization) -> Experiment:
    for position in positions(experiment.operator, Role.DATA):
        experiment = experiment.with_quantization(position, quantization)
    return experiment


def _reversed(experiment: Experiment) -> Experiment:
    operator = replace(experiment.operator, inputs=experiment.operator.inputs[::-1])
    return replace(experiment, operator=operator, operands=experiment.operands[::-1])


def _swapped_codes(experiment: Experiment) -> Experiment:
    return replace(experiment, operands=experiment.operands[::-1])


def _swapped_quantization(experiment: Experiment) -> Experiment:
    return _swapped_codes(_reversed(experiment))


def _swapped_scales(experiment: Experiment) -> Experiment:
    return experiment.with_scales(0, (experiment.tensor(1).scale,)).with_scales(
        1, (experiment.tensor(0).scale,)
    )


def _used_twice(experiment: Experiment, position: int) -> Experiment:
    return replace(
        experiment,
        operands=(np.broadcast_to(experiment.operands[position], experiment.operator.output.shape),) * 2,
    )


def _read_as(values: Array, size: int) -> Array:
    narrow = np.ascontiguousarray(values).ravel().view(f"<i{size}")
    return narrow[: values.size].astype(values.dtype).reshape(values.shape)


def _first_value(values: Array) -> Array:
    return np.full_like(values, values.flat[0])


def _stretched(values: Array, shape: Shape) -> Array:
    return values.ravel().repeat(np.prod(shape) // values.size).reshape(shape)


def _first_along(values: Array, shape: Shape, axis: int) -> Array:
    return np.broadcast_to(np.broadcast_to(values, shape).take([0], axis), shape)


def _along(values: Array, shape: Shape, axis: int) -> Array:
    line = np.resize(values, shape[axis]).reshape([-1 if at == axis else 1 for at in range(len(shape))])
    return np.broadcast_to(line, shape)
