"""Finds the cause of one operator's wrong output.

A cause is claimed only when it reproduces the backend's output, or failing that its pattern, on more evidence
than chance would give, and when no cause of another kind does so too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from npu_conformance.core.case import Run
from npu_conformance.core.verdict import Cause, Diagnosis
from npu_conformance.diagnosis.explain.accuracy import advantage
from npu_conformance.diagnosis.explain.difference import Difference, heat_map, join, largest_difference, where
from npu_conformance.diagnosis.explain.fitting import distance, fitting_causes, is_ambiguous, proves_nothing
from npu_conformance.diagnosis.explain.forms import wrong_form_cause
from npu_conformance.diagnosis.explain.hypothesis import Experiment, positions
from npu_conformance.diagnosis.explain.hypothesis import rules as switched
from npu_conformance.diagnosis.explain.patterns import matching_patterns
from npu_conformance.diagnosis.explain.pieces import Piece, piece_of
from npu_conformance.diagnosis.explain.place_patterns import blank
from npu_conformance.diagnosis.explain.state import state_causes
from npu_conformance.diagnosis.explain.value_patterns import rearranged
from npu_conformance.diagnosis.variables import only_unit
from npu_conformance.evaluator import Evaluation, Rules, can_evaluate, operands_of
from npu_conformance.findings.causes import NO_KNOWN_CAUSE
from npu_conformance.oracles.defects import known_defect
from reference_compiler.numerics.dialects import DIALECTS
from reference_compiler.tflite.model import Model, Operator
from reference_compiler.tflite.operators import Role, data_inputs
from reference_compiler.tflite.operators.description import PLAIN_TYPES
from reference_compiler.tflite.shape_folding import fold_shapes, implied_inputs
from reference_compiler.tflite.state import has_state
from reference_compiler.tflite.support import UnsupportedModel

__all__ = ["explain"]

_NO_CAUSE = Cause("unknown", "", "no known cause gives this output")


def explain(
    model: Model,
    inputs: Sequence[Run],
    expected: Sequence[Run],
    actual: Sequence[Run],
    oracle: str,
    restarted: Sequence[Run] | None = None,
    tries_dialects: bool = True,
) -> Diagnosis:
    """For a model of several operators, or one with state, only dialects and mistakes with state are tried.

    `restarted` says that the runs are a sequence, and is what the oracle gives if each starts afresh.
    """
    name = None if (unit := only_unit(model)) is None else model.operators[unit].name
    untitled = f"{name or 'A group of operators'} is {NO_KNOWN_CAUSE}"
    if cause := wrong_form_cause(expected, actual):
        return Diagnosis(cause.kind, name, cause.text, finding=cause.finding)
    found = largest_difference(expected, actual)
    if found is None:
        return Diagnosis("unknown", name, _NO_CAUSE.text, finding=untitled)
    index, difference = found
    model = fold_shapes(model) if implied_inputs(model) else model
    if not has_state(model):
        causes = _causes(model, inputs, expected, actual, oracle if tries_dialects else "", difference)
    elif restarted is None:
        causes = [_NO_CAUSE]
    else:
        dialect = _dialect_of_sequence(model, inputs, expected, actual, oracle) if tries_dialects else None
        causes = [dialect] if dialect else state_causes(model, inputs, expected, actual, restarted, oracle)
        causes = causes or [_NO_CAUSE]
    cause, *others = dict.fromkeys(replace(each, finding=each.finding or untitled) for each in causes)
    place = where(difference)
    if len(model.outputs) > 1:
        place = f"in output {index}, {place}".removesuffix(", ")
    rivals = (cause, *others) if others else ()
    diagnosis = Diagnosis(cause.kind, name, cause.text, place, cause.finding, heat_map(difference))
    return replace(diagnosis, rivals=rivals, output_shape=difference.shape)


def _decided(causes: Sequence[Cause]) -> list[Cause]:
    """What these causes say together, and then each."""
    kinds = {cause.kind: cause for cause in reversed(causes)}
    if len(kinds) > 1:
        texts = (cause.text for cause in causes if cause in kinds.values())
        return [Cause("unknown", "", "more than one cause fits: " + "; ".join(texts)), *causes]
    return list(causes) or [_NO_CAUSE]


def _causes(
    model: Model,
    inputs: Sequence[Run],
    expected: Sequence[Run],
    actual: Sequence[Run],
    oracle: str,
    difference: Difference,
) -> list[Cause]:
    """The first is what this case shows by itself. Other cases may decide for another."""
    if not all(map(_is_modelled, model.operators)):
        return [_NO_CAUSE]
    operator = model.operators[0] if len(model.operators) == 1 else None
    experiments = _experiments(model, inputs, expected, oracle) if operator else []
    piece = piece_of(experiments, difference) if experiments else None
    # Where the hypotheses do not give the oracle's output to begin with, changing them shows nothing.
    trusted = oracle in DIALECTS and (
        _computes_piece(piece, piece.expected, oracle)
        if piece
        else _computes(model, inputs, expected, oracle)
    )
    dialect = _dialect(model, inputs, actual, oracle, piece) if trusted else None
    if not operator or not set(model.outputs) <= set(operator.outputs):
        return [dialect or _NO_CAUSE]
    fits = []
    if trusted and experiments and (not dialect or is_ambiguous(difference)):
        fits = fitting_causes(experiments, _in_operators_order(model, actual), difference, piece)
    nearer = advantage(experiments, difference, piece) if experiments else None
    if dialect:
        # Some rule of rounding always fits where a dialect does, so only other cases can displace it.
        causes = [dialect, *fits]
    elif fits:
        causes = _with_rivals(fits, operator, difference)
    elif nearer and nearer.is_close and not is_ambiguous(difference):
        causes = [nearer.cause()]
    else:
        causes = _decided(matching_patterns(operator, difference, experiments if trusted else (), piece))
    return list(map(nearer.added_to, causes)) if nearer else causes


def _with_rivals(fits: Sequence[Cause], operator: Operator, difference: Difference) -> list[Cause]:
    if len({fit.kind for fit in fits}) == 1 and proves_nothing(difference):
        return [Cause("unknown", "", f"too few values to tell, but {fits[0].text}"), *fits]
    # Wrong arithmetic gives the right values in another order only by chance, so then that is a rival.
    arithmetic = any(fit.kind in ("channels", "zero_point") for fit in fits)
    if arithmetic and (order := rearranged(operator, difference)):
        return _decided([*fits, order])
    # Many a mistake gives nothing but zeros, and so does an output that was never stored.
    nothing = blank(operator, difference)
    return _decided([*fits, nothing] if nothing else fits)


def _experiments(
    model: Model, inputs: Sequence[Run], expected: Sequence[Run], oracle: str
) -> list[Experiment]:
    """One for each run of a model of one operator, if the model shows just what that computes."""
    (operator,) = model.operators
    if set(model.outputs) != set(operator.outputs):
        return []
    rules = Rules(dialect=DIALECTS[oracle]) if oracle in DIALECTS else Rules()
    return [
        Experiment(operator, operands_of(operator, dict(zip(model.inputs, run, strict=True))), rules, right)
        for run, right in zip(inputs, _in_operators_order(model, expected), strict=True)
    ]


def _in_operators_order(model: Model, runs: Sequence[Run]) -> list[Run]:
    """A model may list its outputs in any order, and one of them twice."""
    places = [model.outputs.index(tensor) for tensor in model.operators[0].outputs]
    return [tuple(run[at] for at in places) for run in runs]


def _is_modelled(operator: Operator) -> bool:
    """The hypotheses need a known operator that is not on floats alone, with its geometry in the model."""
    data = (*data_inputs(operator), *operator.outputs)
    return (
        can_evaluate(operator)
        and any(tensor.quantization or tensor.dtype in PLAIN_TYPES for tensor in data)
        and all(
            operator.inputs[position].data is not None for position in positions(operator, Role.PARAMETER)
        )
    )


def _dialect(
    model: Model, inputs: Sequence[Run], actual: Sequence[Run], oracle: str, piece: Piece | None
) -> Cause | None:
    # To share a runtime's defect is a bug, and no dialect.
    others = [name for name in reversed(list(DIALECTS)) if name != oracle and not known_defect(name, model)]
    if piece:
        others = [name for name in others if _computes_piece(piece, piece.actual, name)]
    fits = [name for name in others if _computes(model, inputs, actual, name)]
    if not fits:
        return None
    names = join(list(dict.fromkeys(operator.name for operator in model.operators)), "and")
    # The finding names no runtime: which of them agree varies from case to case.
    finding = f"{names} as another TFLite runtime computes it"
    return Cause(
        "dialect", finding, f"exact under {join(fits, 'and')}, whose arithmetic differs from {oracle}'s"
    )


def _dialect_of_sequence(
    model: Model, inputs: Sequence[Run], expected: Sequence[Run], actual: Sequence[Run], oracle: str
) -> Cause | None:
    modelled = oracle in DIALECTS and all(map(can_evaluate, model.operators))
    trusted = modelled and _computes(model, inputs, expected, oracle)
    return _dialect(model, inputs, actual, oracle, None) if trusted else None


def _computes_piece(piece: Piece, outputs: Run, dialect: str) -> bool:
    mistake = switched(dialect=DIALECTS[dialect])
    return distance(map(piece.predict, [mistake], [True]), [outputs]) == 0


def _computes(model: Model, inputs: Sequence[Run], outputs: Sequence[Run], dialect: str) -> bool:
    rules = Rules(dialect=DIALECTS[dialect])
    try:
        return distance(map(Evaluation(model, rules).run, inputs), outputs) == 0
    except UnsupportedModel:
        return False
