"""State that is lost, not initialised, shared or updated too early, found by replaying the whole sequence."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice, permutations

import numpy as np

from npu_conformance.core.case import Run
from npu_conformance.core.verdict import Cause
from npu_conformance.diagnosis.explain.difference import Difference, largest_difference
from npu_conformance.diagnosis.explain.fitting import distance, is_ambiguous, proves_nothing
from npu_conformance.diagnosis.explain.schedules import schedules
from npu_conformance.diagnosis.variables import is_bookkeeping
from npu_conformance.evaluator import Evaluation, Rules, can_evaluate
from npu_conformance.judging.compare_outputs import only_copies
from reference_compiler.numerics.dialects import DIALECTS
from reference_compiler.tflite.model import Array, Model
from reference_compiler.tflite.operators import operands
from reference_compiler.tflite.operators.stateful import RECURRENT
from reference_compiler.tflite.state import variables
from reference_compiler.tflite.support import UnsupportedModel

LOST = "State is lost between runs"
NOT_INITIALISED = "State is not initialised"
SHARED_BY_ROWS = "State is shared between batch rows"
SHARED_BY_VARIABLES = "State is shared between variables"
TOO_EARLY = "State is updated too early"

_FILLS = (0x00, 0xFF, 0x55, 0xAA, 0x80, 0xA5, 0xCD)
"""Bytes that fresh memory often holds."""
_MOST_SINGLED_OUT = 8
"""Variables, or pairs of them. Locating leaves few, unless the target cannot be given new models."""
_UNEXPLAINED = 8
"""A backend that rounds its own way may leave one part in this many of the errors, largest and in total."""

Replay = Callable[[Evaluation, Sequence[Run]], Iterable[Run]]


@dataclass(frozen=True)
class _Mistake:
    finding: str
    condition: str
    """Completes "exact if …"."""
    replay: Replay


def state_causes(
    model: Model,
    inputs: Sequence[Run],
    expected: Sequence[Run],
    actual: Sequence[Run],
    restarted: Sequence[Run],
    dialect: str,
) -> list[Cause]:
    """The first is what this sequence shows by itself. `restarted` is the oracle on each run afresh."""
    found = largest_difference(expected, actual)
    if found is None:
        return []
    difference, rules = found[1], Rules(dialect=DIALECTS[dialect]) if dialect in DIALECTS else Rules()
    may_round = model.outputs[found[0]].quantization and not only_copies(model)
    telling = difference.actual.min() != difference.actual.max() and not is_ambiguous(difference)
    leeway = int(difference.largest) // _UNEXPLAINED if may_round and telling else 0
    is_slow = any(op.name in RECURRENT for op in model.operators)
    is_modelled = cache(partial(_is_modelled, model, rules, inputs, expected))

    def predictions() -> Iterator[tuple[str, str, Iterator[Run]]]:
        yield LOST, "every run starts from the initial state", iter(restarted)
        for mistake in _mistakes(model) if is_modelled() else ():
            yield mistake.finding, mistake.condition, _replayed(mistake, Evaluation(model, rules), inputs)

    misses: list[tuple[float, str, str]] = []
    for finding, condition, outputs in predictions():
        if (0, finding) not in (each[:2] for each in misses):
            misses.append((_miss(outputs, expected, actual, leeway), finding, condition))
        # Variables that only copy can go wrong alike for two reasons. Recurrent arithmetic hardly can.
        if is_slow and misses[-1][0] == 0 and not is_ambiguous(difference):
            break
    if (least := min(misses)[0]) > leeway:
        return _wrong_start(Evaluation(model, rules), inputs, expected, found) if is_modelled() else []
    agreement = {0.0: "exact", 1.0: "within one step"}.get(least, f"within {least:,.0f} steps")
    fits: dict[str, Cause] = {}
    for miss, finding, condition in misses:
        if miss == least:
            fits.setdefault(finding, Cause("state", finding, f"{agreement} if {condition}"))
    causes = list(fits.values())
    if proves_nothing(difference):
        return [Cause("unknown", "", f"too few values to tell, but {causes[0].text}"), *causes]
    return causes


def _is_modelled(model: Model, rules: Rules, inputs: Sequence[Run], expected: Sequence[Run]) -> bool:
    """Where the evaluator does not give the oracle's outputs to begin with, changing it shows nothing."""
    try:
        evaluation = Evaluation(model, rules)
    except UnsupportedModel:
        return False
    return all(map(can_evaluate, model.operators)) and distance(map(evaluation.run, inputs), expected) == 0


def _replayed(mistake: _Mistake, evaluation: Evaluation, inputs: Sequence[Run]) -> Iterator[Run]:
    yield from mistake.replay(evaluation, inputs)


def _miss(predictions: Iterator[Run], expected: Sequence[Run], actual: Sequence[Run], leeway: int) -> float:
    """Most mistakes are refuted by their first run or two, and the rest is never computed."""
    seen: list[Run] = []

    def noted() -> Iterator[Run]:
        for outputs in predictions:
            seen.append(outputs)
            yield outputs

    largest = distance(noted(), actual, leeway)
    return (
        largest
        if largest <= leeway and _total(seen, actual) * _UNEXPLAINED <= _total(expected, actual)
        else np.inf
    )


def _total(first: Sequence[Run], second: Sequence[Run]) -> float:
    pairs = (pair for runs in zip(first, second, strict=True) for pair in zip(*runs, strict=True))
    return float(sum(np.abs(a.astype(np.float64) - b).sum() for a, b in pairs))


def _mistakes(model: Model) -> Iterator[_Mistake]:
    """Within a finding, the simplest first. Variables go by number, since each replay has its own."""
    held = list(dict.fromkeys(variables(model).values()))
    everything = tuple(range(len(held)))
    singles = {(number,): name for number, name in enumerate(_names(model)[:_MOST_SINGLED_OUT])}
    for chosen, name in ({everything: "the state"} | (singles if len(held) > 1 else {})).items():
        yield _Mistake(LOST, f"{name} starts afresh in every run", partial(_before_each, chosen, None))
        condition = f"{name} is zero bytes at the start of every run"
        yield _Mistake(LOST, condition, partial(_before_each, chosen, partial(_filled, 0)))
        for byte in _FILLS if chosen == everything else _FILLS[:1]:
            condition = f"{name} starts as bytes of {byte:#04x}" if byte else f"{name} starts as zero bytes"
            yield _Mistake(NOT_INITIALISED, condition, partial(_starting, chosen, partial(_filled, byte)))
        for row, which in ((-1, "last"), (0, "first")):
            condition = f"after each run, every batch row of {name} holds the {which} row's values"
            yield _Mistake(SHARED_BY_ROWS, condition, partial(_before_each, chosen, partial(_one_row, row)))
        condition = f"each run computes its outputs after it has updated {name}"
        yield _Mistake(TOO_EARLY, condition, partial(_updating_first, chosen))
    yield _Mistake(NOT_INITIALISED, "the state starts as the same runs left it before", _continuing)
    if len(model.operators) == 1 and model.operators[0].name in RECURRENT:
        condition = "the rows of a batch take turns with one state, each going on from the row before"
        yield _Mistake(SHARED_BY_ROWS, condition, _taking_turns)
    if any(op.name == "ASSIGN_VARIABLE" for op in model.operators):
        condition = "ASSIGN_VARIABLE overwrites what READ_VARIABLE gave, while that is still needed"
        yield _Mistake(TOO_EARLY, condition, _overwriting_reads)
    for schedule in schedules(model):
        yield _Mistake(
            TOO_EARLY if schedule.assigns_early else NOT_INITIALISED, schedule.condition, schedule.replay
        )
    forms = [(variable.initial.shape, variable.initial.dtype) for variable in held]
    twins = [(a, b) for a, b in permutations(everything, 2) if forms[a] == forms[b]]
    for order in (everything, everything[::-1]) if twins else ():
        homes = {number: next(at for at in order if forms[at] == forms[number]) for number in everything}
        condition = "variables of one shape and type are kept in one buffer"
        yield _Mistake(SHARED_BY_VARIABLES, condition, partial(_sharing, homes))
    for number, home in islice(twins, _MOST_SINGLED_OUT):
        condition = f"two variables of shape {list(forms[home][0])} are kept in one buffer"
        yield _Mistake(SHARED_BY_VARIABLES, condition, partial(_sharing, {number: home}))


def _names(model: Model) -> list[str]:
    """As a message says them. The model's own names for them stay out of the report."""
    found = variables(model)
    roles = {tensor: each.name for op in model.operators for each, tensor in operands(op) if tensor.variable}
    named = {variable: roles.get(tensor, "variable").replace("_", " ") for tensor, variable in found.items()}
    return [f"the {role} of shape {list(variable.initial.shape)}" for variable, role in named.items()]


def _filled(byte: int, values: Array) -> Array:
    return np.full(values.nbytes, byte, np.uint8).view(values.dtype).reshape(values.shape)


def _one_row(row: int, values: Array) -> Array:
    return np.broadcast_to(values[row], values.shape) if values.ndim > 1 else values


def _change(evaluation: Evaluation, chosen: Sequence[int], change: Callable[[Array], Array] | None) -> None:
    """Without a `change`, they get their initial values."""
    for number, (variable, values) in enumerate(list(evaluation.state.items())):
        if number in chosen:
            evaluation.state[variable] = change(values) if change else variable.initial


def _starting(
    chosen: Sequence[int], change: Callable[[Array], Array], evaluation: Evaluation, inputs: Sequence[Run]
) -> Iterable[Run]:
    _change(evaluation, chosen, change)
    return map(evaluation.run, inputs)


def _before_each(
    chosen: Sequence[int],
    change: Callable[[Array], Array] | None,
    evaluation: Evaluation,
    inputs: Sequence[Run],
) -> Iterable[Run]:
    for run in inputs:
        _change(evaluation, chosen, change)
        yield evaluation.run(run)


def _continuing(evaluation: Evaluation, inputs: Sequence[Run]) -> Iterable[Run]:
    return islice(map(evaluation.run, (*inputs, *inputs)), len(inputs), None)


def _updating_first(chosen: Sequence[int], evaluation: Evaluation, inputs: Sequence[Run]) -> Iterable[Run]:
    for run in inputs:
        before = dict(evaluation.state)
        evaluation.run(run)
        after = dict(evaluation.state)
        evaluation.state = {key: (after if at in chosen else before)[key] for at, key in enumerate(before)}
        yield evaluation.run(run)
        evaluation.state = after


def _overwriting_reads(evaluation: Evaluation, inputs: Sequence[Run]) -> Iterable[Run]:
    model = evaluation.model
    reads = [op for op in model.operators if op.name == "READ_VARIABLE"]
    for run in inputs:
        values = dict(zip(model.inputs, run, strict=True))
        for op in model.operators:
            evaluation.step(op, values)
            if op.name == "ASSIGN_VARIABLE":
                values |= {read.output: evaluation.operands(read, values)[0] for read in reads}
        yield tuple(values[tensor] if tensor.data is None else tensor.data for tensor in model.outputs)


def _taking_turns(evaluation: Evaluation, inputs: Sequence[Run]) -> Iterable[Run]:
    (op,) = evaluation.model.operators
    axis = int(op.options.get("time_major", False))
    for run in inputs:
        rows = []
        for row in range(op.output.shape[axis]):
            rows.append(evaluation.run(run)[0].take([row], axis))
            _change(evaluation, range(len(evaluation.state)), partial(_one_row, row))
        yield (np.concatenate(rows, axis),)


def _sharing(homes: Mapping[int, int], evaluation: Evaluation, inputs: Sequence[Run]) -> Iterable[Run]:
    held = list(evaluation.state)
    moved = {held[number]: held[home] for number, home in homes.items()}
    evaluation.variables = {tensor: moved.get(own, own) for tensor, own in evaluation.variables.items()}
    return map(evaluation.run, inputs)


def _wrong_start(
    evaluation: Evaluation, inputs: Sequence[Run], expected: Sequence[Run], found: tuple[int, Difference]
) -> list[Cause]:
    """For state that starts as no known fill: the errors end once the initial values have left it."""
    index, difference = found
    other = _starting(range(len(evaluation.state)), _far_off, evaluation, inputs)
    try:
        reached = [
            (outputs[index] != right[index]).any() for outputs, right in zip(other, expected, strict=True)
        ]
    except (ValueError, IndexError, ArithmeticError):
        return []
    count = int(np.flatnonzero(reached).max(initial=-1)) + 1
    early = (np.arange(len(inputs)) < count).reshape(-1, *[1] * len(difference.shape))
    if not (difference.wrong[0].any() and difference.confined_to(early)):
        return []
    runs = f"the first {count} runs are" if count > 1 else "the first run is"
    cause = Cause("state", NOT_INITIALISED, f"only {runs} wrong, which the initial state reaches")
    if all(map(is_bookkeeping, evaluation.model.operators)):
        return [cause]
    # Arithmetic may be wrong just on the inputs of those runs.
    return [replace(cause, kind="unknown", finding=""), cause]


def _far_off(values: Array) -> Array:
    """Far from each value: half of its range away."""
    return np.asarray(values ^ _filled(0x80, values) if values.dtype.kind in "iu" else values == 0).astype(
        values.dtype
    )
