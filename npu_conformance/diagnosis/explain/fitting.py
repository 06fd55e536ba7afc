"""Tests the hypotheses against a backend's output, and puts those that fit into words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from npu_conformance.core.case import Run
from npu_conformance.core.verdict import Cause
from npu_conformance.diagnosis.explain import (
    batches,
    borders,
    channels,
    layout,
    operands,
    partial_sums,
    raw_codes,
    reductions,
    rounding,
    saturation,
    settings,
    zero_points,
)
from npu_conformance.diagnosis.explain.difference import (
    BEYOND_ROUNDING,
    Difference,
    as_numbers,
    choices,
    join,
)
from npu_conformance.diagnosis.explain.hypothesis import Experiment, Hypothesis, rounds
from npu_conformance.diagnosis.explain.pieces import Piece
from reference_compiler.tflite.model import Operator

_FAMILIES = (
    borders,
    saturation,
    zero_points,
    channels,
    batches,
    operands,
    layout,
    reductions,
    settings,
    raw_codes,
)
_LOCAL = (rounding, saturation, zero_points, settings)

_EVIDENCE_BITS = 9
"""Among a hundred hypotheses, one would match by chance a difference that takes fewer bits to describe."""
_UNEXPLAINED = 128
"""A hypothesis may miss by one part in this many of the largest error, which for 8-bit codes is one step."""
_MOST_ALTERNATIVES = 2
_MOST_COUNTED = 2**16
"""Wrong values whose errors count as evidence. More would only take time."""

# A hypothesis that makes no sense for an operator's shapes or scales fails in numpy, and so does not fit.
_MISFITS = (ValueError, IndexError, ArithmeticError)


def fitting_causes(
    experiments: Sequence[Experiment],
    actual: Sequence[Run],
    difference: Difference,
    piece: Piece | None,
) -> list[Cause]:
    """A cause for each finding that gives the output, or else comes nearest. The simplest first."""
    operator = experiments[0].operator
    # The run with the most wrong values is the quickest to refute a hypothesis.
    order = np.argsort(-difference.wrong.reshape(len(experiments), -1).sum(axis=1), kind="stable")
    experiments, actual = [experiments[run] for run in order], [actual[run] for run in order]
    # A backend that rounds in its own way can have a second bug as well.
    leeway = max(1, int(difference.largest) // _UNEXPLAINED)
    varied = difference.actual.min() != difference.actual.max()
    if not (
        rounds(operator) and varied and _evidence(difference, BEYOND_ROUNDING * leeway) >= 3 * _EVIDENCE_BITS
    ):
        leeway = 0
    hypotheses = list(_hypotheses(operator, difference))
    for slow in (False, True):
        candidates = [each for each in hypotheses if each.slow is slow]
        if piece:
            candidates = [each for each in candidates if _distance_on(piece, each, leeway) <= leeway]
        misses = [(each, distance(map(each.predict, experiments), actual, leeway)) for each in candidates]
        fits = [(each, miss) for each, miss in misses if miss <= (0 if each.kind == "rounding" else leeway)]
        if fits:
            least = min(miss for _, miss in fits)
            agreement = {0.0: "exact", 1.0: "within one step"}.get(least, f"within {least:,.0f} steps")
            return _causes([each for each, miss in fits if miss == least], agreement)
    return []


def proves_nothing(difference: Difference) -> bool:
    """Whether so few values are wrong that some hypothesis would fit them by chance."""
    return _evidence(difference, 0) < _EVIDENCE_BITS


def _distance_on(piece: Piece, hypothesis: Hypothesis, leeway: int = 0) -> float:
    return distance(map(piece.predict, [hypothesis.mistake], [hypothesis.local]), [piece.actual], leeway)


def is_ambiguous(difference: Difference) -> bool:
    """Whether so few values are wrong that two causes could well give the same ones."""
    return _evidence(difference, 0) < 2 * _EVIDENCE_BITS


def distance(predictions: Iterable[Run], outputs: Sequence[Run], leeway: int = 0) -> float:
    """The largest difference. It stops at the first that is over `leeway`, and is then infinite."""
    largest = 0.0
    try:
        with np.errstate(all="ignore"):
            for predicted, run in zip(predictions, outputs, strict=True):
                for guess, values in zip(predicted, run, strict=True):
                    miss = float(
                        np.abs(guess.reshape(values.shape).astype(np.float64) - as_numbers(values)).max(
                            initial=0
                        )
                    )
                    if not miss <= leeway:
                        return np.inf
                    largest = max(largest, miss)
    except _MISFITS:
        return np.inf
    return largest


def _hypotheses(operator: Operator, difference: Difference) -> Iterator[Hypothesis]:
    # Even a 7-bit multiplier moves a result by no more than this.
    reach = 2 + 2 ** (8 * difference.expected.itemsize - 6)
    for family in (rounding, *_FAMILIES) if difference.largest <= reach else _FAMILIES:
        yield from (replace(each, local=family in _LOCAL) for each in family.hypotheses(operator))
    if difference.largest > 1:
        yield from (replace(each, local=True, slow=True) for each in partial_sums.hypotheses(operator))


def _evidence(difference: Difference, smallest: int) -> float:
    """Roughly the bits that it takes to say which values are wrong, and how. A repeated error counts once."""
    offsets = difference.offsets[np.abs(difference.wrong_by) >= smallest]
    counted = offsets[:_MOST_COUNTED]
    errors = np.unique(difference.expected.flat[counted] + 1j * difference.errors.flat[counted]).imag
    # Any slip in a loop's bounds spoils the first or the last value, so that place says nothing.
    size = difference.wrong[0].size
    at_ends = len(offsets) <= 2 * len(difference.wrong) and np.isin(offsets % size, (0, size - 1)).all()
    places = 0 if at_ends else choices(difference.wrong.size, len(offsets))
    return places + float(np.log2(1 + np.abs(errors)).sum())


def _causes(fits: Sequence[Hypothesis], agreement: str) -> list[Cause]:
    plain = {fit.kind for fit in fits if not fit.compound}
    fits = sorted(fits, key=lambda fit: (fit.mimics in plain, fit.compound))
    findings = dict.fromkeys(fit.finding for fit in fits if fit.mimics not in plain)
    return [_cause([fit for fit in fits if fit.finding == finding], agreement) for finding in findings]


def _cause(fits: Sequence[Hypothesis], agreement: str) -> Cause:
    """One sentence for hypotheses of one finding that the output cannot tell apart."""
    simplest = [fit for fit in fits if not fit.compound] or fits
    variants: dict[str, dict[str, None]] = {}
    for fit in simplest:
        variants.setdefault(fit.condition, {})[fit.variant] = None
    clauses = [f"{condition} {join(list(words), 'or')}".rstrip() for condition, words in variants.items()]
    text = f"{agreement} if " + "; or if ".join(clauses[:_MOST_ALTERNATIVES])
    if len(clauses) > _MOST_ALTERNATIVES:
        text += "; and in other such ways"
    return Cause(simplest[0].kind, simplest[0].finding, text)
