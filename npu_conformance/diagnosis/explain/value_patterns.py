"""Causes that show in what the wrong values are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from npu_conformance.core.verdict import Cause
from npu_conformance.diagnosis.explain.accuracy import real_codes
from npu_conformance.diagnosis.explain.difference import (
    BEYOND_ROUNDING,
    PATTERN_BITS,
    VARIED,
    Difference,
    distinct,
)
from npu_conformance.diagnosis.explain.hypothesis import Experiment, family, has, rounds
from npu_conformance.diagnosis.explain.rounding import rescales_its_parts
from npu_conformance.diagnosis.explain.saturation import TOO_TIGHT, output_bounds
from npu_conformance.evaluator.linear import accumulators
from reference_compiler.tflite.kernels.linear import linear_parameters
from reference_compiler.tflite.model import Array, Operator
from reference_compiler.tflite.operators import DESCRIPTIONS, Trait

MISPLACED = "The right values are in the wrong places"


def only_copies(operator: Operator) -> bool:
    return has(operator, Trait.MOVES_DATA) and not DESCRIPTIONS[operator.name].takes("paddings")


def rearranged(operator: Operator, difference: Difference) -> Cause | None:
    runs = zip(difference.expected, difference.actual, difference.wrong, strict=True)
    same = all(
        np.array_equal(np.sort(right[wrong], kind="stable"), np.sort(given[wrong], kind="stable"))
        for right, given, wrong in runs
    )
    if same and distinct(difference.expected[difference.wrong]) >= VARIED:
        return Cause("layout", MISPLACED, "the values are right, but not their order")
    return None


def displaced(operator: Operator, difference: Difference) -> Cause | None:
    """Each wrong row, column or the like is a copy of a right one from elsewhere."""
    # Where neighbouring inputs are rescaled to one code, a slip in rounding copies a neighbour too.
    if difference.largest <= 1 and rescales_its_parts(operator):
        return None
    # At an edge that may be padding, and in the last axis a tail, so only data that is moved counts there.
    rank = len(difference.shape)
    for axis in range(1, rank if only_copies(operator) or family(operator) == "resize" else 0):
        expected, actual = (
            np.moveaxis(values, axis + 1, 0) for values in (difference.expected, difference.actual)
        )
        right = {line.tobytes() for line in expected}
        wrong = actual[difference.wrong_along(axis) > 0]
        telling = distinct(wrong) >= VARIED and wrong[0].size >= VARIED
        if telling and all(line.tobytes() in right for line in wrong):
            text = f"along axis {axis}, each wrong slice is a copy of another that is right"
            return Cause("layout", MISPLACED, text)
    return None


def offset(operator: Operator, difference: Difference) -> Cause | None:
    if operator.output.quantization is None:
        return None
    free, slack = _unclamped(operator, difference), int(rounds(operator))
    if (free & ~difference.wrong).any():
        return None
    if distinct(difference.expected[free]) < 2 * VARIED:
        return None
    errors, codes = difference.errors[free], 2.0 ** (8 * difference.expected.itemsize)

    def beside(values: Array, amount: float) -> Array:
        return np.asarray((values - amount + codes / 2) % codes - codes / 2)

    amount = errors[np.abs(errors).argmin()]
    amount += np.rint(np.median(beside(errors, amount)))
    # A clamp can hide some of the offset, but cannot add to it.
    hidden = np.abs(difference.wrong_by) <= abs(amount)
    if (np.abs(beside(errors, amount)) > slack).any():
        return None
    if not (hidden | (np.abs(beside(difference.wrong_by, amount)) <= slack)).all():
        return None
    near = ", give or take a step" if beside(errors, amount).any() else ""
    if near and abs(amount) < BEYOND_ROUNDING:
        return None
    wraps = ", and wraps around" if np.ptp(errors) > codes / 2 else ""
    text = f"every value that is not clamped is off by {amount:+.0f}{near}{wraps}"
    return Cause("zero_point", "The output is offset by a constant", text)


def channel_offsets(operator: Operator, difference: Difference) -> Cause | None:
    """Each channel of a weighted sum is off by an amount of its own, give or take the rounding."""
    if family(operator) not in ("convolution", "matmul") or operator.output.quantization is None:
        return None
    free = _unclamped(operator, difference)
    # A channel that is off by more than one step has no value right.
    if (free & ~difference.wrong).reshape(-1, difference.shape[-1]).any(axis=0).all():
        return None
    channels = (-1, difference.shape[-1])
    given = difference.actual.reshape(channels)
    every = given.astype(np.float64) - difference.expected.reshape(channels)
    errors = np.ma.masked_array(every, ~free.reshape(channels))
    telling = (errors.count(axis=0) >= PATTERN_BITS) & (np.abs(errors).max(axis=0).filled(0) > 1)
    if not telling.any() or (errors.max(axis=0) - errors.min(axis=0)).max() > 1 + difference.noise:
        return None
    # A clamp can hide some of an offset, but cannot add to it. One that hides it all fills the channel.
    reach = np.abs(errors).max(axis=0).filled(np.inf) + 1
    unseen = (errors.count(axis=0) == 0) & (every.min(axis=0) < -1) & (every.max(axis=0) > 1)
    if ((np.abs(every).max(axis=0) > reach) | unseen).any():
        return None
    # A wrong bias, or a wrong zero point that was folded into it, so this names no kind.
    text = "each channel is off by a constant of its own, as if its bias were wrong"
    return Cause("unknown", "Channels are offset by constants", text)


def _unclamped(operator: Operator, difference: Difference) -> Array:
    return np.asarray(
        ~(_at_a_limit(operator, difference.expected) | _at_a_limit(operator, difference.actual))
    )


def _at_a_limit(operator: Operator, values: Array) -> Array:
    low, high = output_bounds(operator)
    return np.asarray((values == low) | (values == high))


def clamped(operator: Operator, difference: Difference) -> Cause | None:
    if operator.output.quantization is None:
        return None
    expected, actual = difference.expected, difference.actual
    low, high = actual.min(), actual.max()
    if difference.agree(np.clip(expected, low, high), actual).all() and distinct(actual) >= VARIED:
        text = f"exact if the output is clamped to [{low}, {high}]"
        significant = difference.confined_to((expected < low) | (expected > high))
        return Cause("saturation", TOO_TIGHT, text) if significant else None
    if difference.confined_to(_at_a_limit(operator, expected)) and _is_scattered(difference):
        text = "only values that should be at a limit of the output are wrong"
        return _unless_unwritten(Cause("saturation", "Values that should saturate do not", text), difference)
    return None


def _unless_unwritten(cause: Cause, difference: Difference) -> Cause:
    """On an input that counts upwards, the largest values and the end of the output are the same places."""
    if not difference.is_filled_stretch:
        return cause
    return Cause("unknown", "", f"{cause.text}; or one stretch of the output is never written")


def _is_scattered(difference: Difference) -> bool:
    """Whether the right values are varied enough to show that the rest of the arithmetic works."""
    return distinct(difference.expected[~difference.wrong]) >= 2 * VARIED


def overflow(operator: Operator, difference: Difference, experiments: Sequence[Experiment]) -> Cause | None:
    """Values are right up to some size of the accumulator or the input, and far off beyond it."""
    if operator.output.quantization is None or difference.fill() not in (None, *output_bounds(operator)):
        return None
    if family(operator) in ("convolution", "matmul"):
        name, parameters = "accumulator", linear_parameters(operator, experiments[0].rules.dialect)
        sources = [
            accumulators(operator, experiment.operands, parameters, experiment.rules)
            for experiment in experiments
        ]
    elif operator.name == "MUL":
        name, sources = (
            "product",
            [_centred(experiment, 0) * _centred(experiment, 1) for experiment in experiments],
        )
    elif has(operator, Trait.POINTWISE):
        name, sources = "input", [_centred(experiment, 0) for experiment in experiments]
    else:
        return None
    sizes, wrong = np.abs(np.stack(sources)), difference.wrong
    beyond = sizes >= sizes[wrong].min()
    far_off = np.median(np.abs(difference.errors[wrong])) >= 2 ** (8 * difference.expected.itemsize - 2)
    # One channel that is wrong for another reason may also be the one with the largest values.
    channels = np.unique(np.nonzero(wrong)[-1])
    one_channel = wrong.ndim > 2 and len(channels) == 1 < wrong.shape[-1]
    if one_channel or not (far_off and difference.confined_to(beyond) and distinct(sizes[~beyond]) >= 2):
        return None
    text = f"values are right up to some size of the {name}, and far off beyond it"
    return _unless_unwritten(Cause("saturation", "Large values overflow", text), difference)


def _centred(experiment: Experiment, position: int) -> Array:
    return experiment.operands[position].astype(np.int64) - experiment.tensor(position).zero_point


def near_ties(operator: Operator, difference: Difference, experiments: Sequence[Experiment]) -> Cause | None:
    """Every wrong value is the other of the two codes beside the unrounded result."""
    if difference.largest > 1 or len(difference.offsets) < PATTERN_BITS:
        return None
    real = real_codes(experiments, difference)
    if real is None or not (np.abs(difference.actual[difference.wrong] - real) < 1).all():
        return None
    text = "every wrong value is the other code beside the unrounded result, by no rule known here"
    # A small error in a scale, a bias or a table would look the same, so this names no kind.
    return Cause("unknown", f"{operator.name} is off by one step, as if rounded by an unknown rule", text)
