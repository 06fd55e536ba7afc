"""Works out what a run needs in order to pass: exclusions, tolerances and known failures."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from npu_conformance.core.execution import BROKEN_PROMISE
from npu_conformance.core.model_ids import is_whole_model
from npu_conformance.core.verdict import MODELS_FAMILY, Outcome, Verdict
from npu_conformance.features.conditions import Condition
from npu_conformance.features.profiles import operator_in
from npu_conformance.features.separation import Cases, joined, separate
from npu_conformance.findings.causes import is_noise
from npu_conformance.findings.culprits import culprit_lines
from npu_conformance.findings.finding import Finding
from npu_conformance.findings.grouping import find
from npu_conformance.findings.symptoms import has_own_words, message_patterns
from npu_conformance.targets.known_failures import KnownFailure
from npu_conformance.targets.supports import Supports
from npu_conformance.targets.target import Target
from npu_conformance.targets.tolerance import TOP_CLASS_AGREES, Bounds, Tolerance, model_pattern
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.schema import OPERATORS

_WIDEST_GRAPH_BOUND = 4
"""Times the rounding limit. A wider one would let a bug between operators pass in every model."""
_BLANKETS = (
    *(Condition.of(dtype=name) for name in ("uint8", "int16", "int8", "int32", "bool")),
    Condition.of(weight_bits=4),
    Condition.of(rank=">4"),
    Condition.of(batch=">1"),
)
"""What a backend may refuse of every operator."""
_FEWEST_FOR_A_BLANKET = 3
_EXCEPTIONS_WITH_WORDS = 20
"""A backend's own words pick out a bug so well that a rough condition is worth a list of exceptions."""


@dataclass(frozen=True)
class Exclusion:
    condition: Condition
    cases: int
    reason: str
    """The commonest that the backend gave."""


@dataclass(frozen=True)
class Draft:
    exclusions: tuple[Exclusion, ...]
    tolerance: Tolerance
    known_failures: tuple[tuple[Finding, KnownFailure], ...]


def draft(target: Target, verdicts: Sequence[Verdict]) -> Draft:
    """Nothing that it excludes gave an answer, and a case that passes now cannot start to fail unseen."""
    # The target file may have been edited since the run.
    verdicts = [
        replace(each, known_failure=target.known_failure(each, is_whole_model(each.family, each.own_id)))
        for each in verdicts
    ]
    exclusions = tuple(_exclusions(verdicts))
    supports = target.supports or Supports()

    def is_promised(verdict: Verdict) -> bool:
        types = (*verdict.dtypes, *["int4"] * Condition.of(weight_bits=4).holds_in(verdict.features))
        return (bool(exclusions) or supports.promises) and supports.names(types, verdict.operators)

    def is_excluded(lines: Sequence[str]) -> bool:
        return any(each.condition.holds_in(lines) for each in exclusions)

    inside = [each for each in verdicts if not is_excluded(each.features)]
    inside = [_as_an_error(each) if _is_unsupported(each) and is_promised(each) else each for each in inside]
    tolerance = _tolerance(
        target.tolerance, [each for each in inside if is_noise(each) and not each.known_failure]
    )

    def passes(verdict: Verdict) -> bool:
        layers = verdict.diagnosis.layers if verdict.diagnosis else ()
        return _is_within(tolerance, verdict) and not any(is_excluded([layer.features]) for layer in layers)

    foreseen = [replace(each, outcome=Outcome.WITHIN_TOLERANCE) if passes(each) else each for each in inside]
    passing = [each for each in foreseen if each.outcome.passed]
    findings = [each for each in find(foreseen, lambda verdict: bool(verdict.known_failure)) if each.is_new]
    findings += _unchecked_models(foreseen)
    known = tuple((finding, each) for finding in findings for each in _known_failures(finding, passing))
    return Draft(exclusions, tolerance, known)


def _is_unsupported(verdict: Verdict) -> bool:
    return verdict.outcome is Outcome.UNSUPPORTED and verdict.stage in ("compile", "run")


def _as_an_error(refusal: Verdict) -> Verdict:
    return replace(
        refusal, outcome=Outcome.ERROR, message=BROKEN_PROMISE + refusal.message, known_failure=None
    )


def _exclusions(verdicts: Sequence[Verdict]) -> Iterator[Exclusion]:
    refused = [
        each
        for each in verdicts
        if _is_unsupported(each)
        or each.outcome is Outcome.FALLBACK
        or each.message.startswith(BROKEN_PROMISE)
    ]
    ids = {each.id for each in refused}
    # One operator that crashes the backend was not refused, and its exclusion would hide a bug.
    taken = [
        each
        for each in verdicts
        if each.answered or (each.outcome.failed and each.id not in ids and each.operator_count == 1)
    ]
    for blanket in _BLANKETS:
        met = [each for each in refused if blanket.holds_in(each.features)]
        widely = len({each.operators for each in met if each.operator_count == 1}) >= _FEWEST_FOR_A_BLANKET
        if widely and not any(blanket.holds_in(each.features) for each in taken):
            yield _exclusion(blanket, met)
            refused = [each for each in refused if not blanket.holds_in(each.features)]
    lines = [[line for line in culprit_lines(each) if operator_in(line) in OPERATORS] for each in refused]
    rules = separate(lines, Cases(each.features for each in taken))
    for rule in joined(rule for rule in rules if not rule.exceptions):
        yield _exclusion(rule.condition, [refused[place] for place in sorted(rule.failures)])


def _exclusion(condition: Condition, refused: Sequence[Verdict]) -> Exclusion:
    ((reason, _),) = Counter(each.message.removeprefix(BROKEN_PROMISE) for each in refused).most_common(1)
    return Exclusion(condition, len(refused), reason)


def _tolerance(tolerance: Tolerance, noise: Iterable[Verdict]) -> Tolerance:
    models: dict[str, Bounds] = {}
    for verdict in noise:
        error = verdict.max_error or 0
        if verdict.operator_count <= 1:
            tolerance = _widened(tolerance, verdict.operators[0], verdict.dtypes, error)
        elif verdict.diagnosis and verdict.diagnosis.layers:
            for layer in verdict.diagnosis.layers:
                tolerance = _widened(tolerance, operator_in(layer.features), layer.dtypes, layer.error or 0)
            graph = tolerance.for_operator(None, verdict.dtypes)
            if not verdict.in_steps or error <= graph.max or tolerance.own(verdict):
                continue
            if is_whole_model(verdict.family, verdict.own_id):
                # One bound serves all its configurations.
                name = model_pattern(verdict.own_id)
                largest = max(math.ceil(error), models.get(name, graph).max)
                models[name] = replace(graph, max=largest)
            elif error <= _WIDEST_GRAPH_BOUND * verdict.rounding_limit:
                tolerance = _widened(tolerance, None, verdict.dtypes, error)
    return replace(tolerance, models={**tolerance.models, **dict(sorted(models.items()))})


def _widened(tolerance: Tolerance, operator: str | None, dtypes: Sequence[str], error: float) -> Tolerance:
    """For one type alone, so that int16's steps do not loosen int8's."""
    dtype = next((name for name in ("int16", "int8", "uint8", "int32") if name in dtypes), None)
    if (
        not dtype
        or error <= tolerance.for_operator(operator, dtypes).max
        or operator not in (None, *DESCRIPTIONS)
    ):
        return tolerance
    old: Bounds = (
        tolerance.graph if operator is None else tolerance.operators.get(operator, tolerance.default)
    )
    new = replace(old, types={**old.types, dtype: math.ceil(error)})
    if operator is None:
        return replace(tolerance, graph=new)
    return replace(tolerance, operators={**tolerance.operators, operator: new})


def _is_within(tolerance: Tolerance, verdict: Verdict) -> bool:
    """Only where that is certain. A report does not have the mean errors, nor the layers of every model."""

    def fits(bounds: Bounds, error: float | None) -> bool:
        return error == 0 or (error is not None and error <= bounds.max and bounds.bias is bounds.mse is None)

    if verdict.outcome is not Outcome.MISMATCH or not verdict.in_steps:
        return False
    own, error = tolerance.own(verdict), verdict.max_error
    if own and (not fits(own, error) or (own.top_class and TOP_CLASS_AGREES not in verdict.message)):
        return False
    if verdict.operator_count <= 1:
        names = verdict.operators
        return len(names) == 1 and fits(tolerance.for_operator(names[0], verdict.dtypes), error)
    layers = verdict.diagnosis.layers if verdict.diagnosis else ()
    each_fits = all(
        fits(tolerance.for_operator(operator_in(layer.features), layer.dtypes), layer.error)
        for layer in layers
    )
    return bool(layers) and each_fits and fits(own or tolerance.for_operator(None, verdict.dtypes), error)


def _known_failures(finding: Finding, passing: Sequence[Verdict]) -> Iterator[KnownFailure]:
    """One for each condition, with its own bound, and one for the cases that are left."""
    under = {"configuration": finding.only_under} if finding.only_under else {}
    left = list(finding.cases)
    for evidence in finding.evidence:
        condition = Condition.of(**evidence.condition.to_json(), **under)
        cases = [each for each in left if _meets(each, condition)]
        # A user's model says too little about all the others that share some of its features.
        if all(each.family == MODELS_FAMILY for each in cases):
            continue
        known, spared = _narrowed(finding, cases), [each for each in passing if _meets(each, condition)]
        allowed = _EXCEPTIONS_WITH_WORDS if known.message and has_own_words(cases[0]) else 0
        is_writable = set(condition.terms["operator"].choices) <= set(OPERATORS)
        if is_writable and len(spared) <= max(len(cases) - 1, allowed):
            yield replace(known, when=(condition,), exceptions=_patterns(spared, under))
            left = [each for each in left if not _meets(each, condition)]
    if left:
        yield replace(_narrowed(finding, left), patterns=_patterns(left, under))


def _narrowed(finding: Finding, cases: Sequence[Verdict]) -> KnownFailure:
    """To the outcome, the words and the largest error of these cases."""
    outcomes, errors = {each.outcome for each in cases}, [each.max_error for each in cases]
    # What was never written differs from one run to the next, and an error in state grows along a sequence.
    is_bounded = None not in errors and finding.kind not in ("nondeterministic", "unwritten", "state")
    known = KnownFailure(
        finding.title,
        outcome=cases[0].outcome if len(outcomes) == 1 and cases[0].outcome.failed else None,
        max_error=max(filter(None, errors)) if is_bounded else None,
    )
    patterns = message_patterns(cases[0]) if cases[0].max_error is None else ()
    worded = (replace(known, message=words) for words in patterns if words)
    return next((each for each in worded if all(map(each.foretells, cases))), known)


def _unchecked_models(verdicts: Sequence[Verdict]) -> Iterator[Finding]:
    """A run fails if no model was checked whole, unless the target says why."""
    wholes = [each for each in verdicts if is_whole_model(each.family, each.own_id)]
    for each in () if any(each.answered and not each.wholly_on_cpu for each in wholes) else wholes:
        if each.outcome is Outcome.UNSUPPORTED and each.stage != "supports" and not each.known_failure:
            yield Finding(f"Not checked whole: {each.message}", (each,), each, accepted=0)


def _meets(verdict: Verdict, condition: Condition) -> bool:
    return condition.holds_in(verdict.features, verdict.configuration)


def _patterns(verdicts: Iterable[Verdict], pinned: object) -> tuple[str, ...]:
    """Unless it is `pinned` to a configuration, a pattern names its case under all of them."""
    return tuple(
        dict.fromkeys(f"{each.own_id}:{each.configuration}" if pinned else each.own_id for each in verdicts)
    )
