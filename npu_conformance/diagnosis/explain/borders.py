"""Padding of the wrong value or in the wrong place."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from npu_conformance.diagnosis.explain.hypothesis import (
    Hypothesis,
    family,
    operand,
    operand_name,
    options,
    rules,
)
from reference_compiler.numerics.fixed_point import code_range
from reference_compiler.tflite.model import Operator
from reference_compiler.tflite.operators import geometry

_KIND = "border"
_VALUE = "Padding has the wrong value"
_PLACE = "Padding is in the wrong place"
_REPEATS = {
    "edge": "repeats the edge",
    "reflect": "mirrors the image",
    "wrap": "comes from the opposite edge",
}


def hypotheses(operator: Operator) -> Iterator[Hypothesis]:
    if operator.name in ("PAD", "PADV2", "MIRROR_PAD"):
        yield from _values(operator)
        yield Hypothesis(
            _KIND, _PLACE, "the paddings before and after change places", operand(1, lambda x: x[:, ::-1])
        )
    if operator.name == "SPACE_TO_BATCH_ND":
        yield from _values(operator)
    if operator.name in ("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"):
        condition = f"{operand_name(operator, 2)} before and after change places"
        yield Hypothesis(_KIND, _PLACE, condition, operand(2, lambda x: x[:, ::-1]))
    if operator.name == "MIRROR_PAD":
        other = "SYMMETRIC" if operator.options["mode"] == "REFLECT" else "REFLECT"
        yield Hypothesis(_KIND, _VALUE, f"the mode is {other}", options(mode=other))
    if family(operator) not in ("convolution", "pooling"):
        return
    yield from _places(operator)
    if operator.name == "AVERAGE_POOL_2D":
        yield from _averages(operator)
        for mode in _REPEATS:
            mistake = rules(counts_padding=True, padding=mode)
            yield Hypothesis(_KIND, _VALUE, f"the padding {_REPEATS[mode]}", mistake, compound=True)
    elif operator.name != "TRANSPOSE_CONV":
        yield from _values(operator)


def _averages(operator: Operator) -> Iterator[Hypothesis]:
    finding, source = "Padding counts towards an average", operator.inputs[0]
    for value, variant in ((source.zero_point, "the zero point"), (0, "0")):
        mistake = rules(counts_padding=True, padding=value)
        yield Hypothesis(_KIND, finding, "the average counts padding that is", mistake, variant)
        # A pool that is done as two passes can get just one of them wrong.
        for lines in ("rows", "columns"):
            mistake = rules(counts_padding=lines, padding=value)
            condition = f"the average counts the {lines} of padding, which hold"
            yield Hypothesis(_KIND, finding, condition, mistake, variant, compound=True)
    mistake = rules(counts_padding=True, padding=code_range(source.dtype)[0])
    yield Hypothesis(
        _KIND, finding, "the average counts padding that is", mistake, "the lowest code", compound=True
    )
    condition = "padding that is the zero point is added to the sum, but not to the count"
    yield Hypothesis(_KIND, finding, condition, rules(padding=source.zero_point), compound=True)


def _values(operator: Operator) -> Iterator[Hypothesis]:
    source = operator.inputs[0]
    right = {"MAX_POOL_2D": "left out", "PADV2": "the given value", "MIRROR_PAD": "a mirror image"}.get(
        operator.name, f"the input zero point ({source.zero_point})"
    )
    # Where two of these are equal, the later name stands.
    values = {
        -source.zero_point: "minus the zero point",
        code_range(source.dtype)[0] if source.quantization else 0: "the lowest code",
        operator.output.zero_point: "the output zero point",
        source.zero_point: "the input zero point",
        0: "0",
    }
    for value, name in values.items():
        yield Hypothesis(_KIND, _VALUE, f"the padding is {name} rather than {right}", rules(padding=value))
    for mode, verb in _REPEATS.items():
        yield Hypothesis(_KIND, _VALUE, f"the padding {verb}", rules(padding=mode), compound=True)


def _places(operator: Operator) -> Iterator[Hypothesis]:
    window = geometry.window(operator)
    (top, _), (left, _) = window.padding
    candidates = [
        sorted(
            {
                0,
                1,
                max(before - 1, 0),
                before,
                before + 1,
                after,
                before + after,
                (kernel - 1) // 2,
                kernel // 2,
            }
        )
        for (before, after), kernel in zip(window.padding, window.kernel, strict=True)
    ]
    for place in dict.fromkeys([*product(*candidates), (left, top)]):
        if place != (top, left):
            condition = f"the padding above and to the left is not {top} and {left} but"
            yield Hypothesis(
                _KIND, _PLACE, condition, rules(padding_before=place), f"{place[0]} and {place[1]}"
            )
