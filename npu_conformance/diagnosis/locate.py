"""Finds the operator, or else the smallest group of them, that goes wrong on the oracle's activations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from npu_conformance.core.verdict import Layer, Outcome, Verdict
from npu_conformance.diagnosis.cost import LARGE, Allowance, Progress
from npu_conformance.diagnosis.shrink import crop_large
from npu_conformance.diagnosis.specimen import Specimen, fewest
from npu_conformance.diagnosis.spread import could_spread_to
from npu_conformance.diagnosis.variables import only_unit, units
from npu_conformance.findings.symptoms import backend_failed, symptom
from npu_conformance.hosting.oracle_process import OracleFailure
from npu_conformance.judging.compare_outputs import same_outputs
from npu_conformance.judging.runner import Runner
from npu_conformance.judging.trial import Trial
from reference_compiler.tflite.model import Model
from reference_compiler.tflite.operators import DESCRIPTIONS

GROUP_RUNS = 64
"""Backend runs for the search for a group. When they run out, the smallest group so far stands."""
_FULL_SIZE_RUNS = 8
"""On a large model, they together take no more work than so many runs of it."""
_CROPPING_RUNS = 8
IN_THE_FILE = (
    "the same operators in a new file pass, so look at the order of its outputs and at how the file stores "
    "names, lists, buffers and codes"
)


@dataclass(frozen=True)
class Location:
    trial: Trial
    """The failure of just these operators."""
    indices: tuple[int, ...]
    """Their places in the whole model."""
    alone: tuple[Verdict, ...] = ()
    """What became of the members of a group, each on its own."""
    obstacle: str = ""
    """Why a model of several operators could not be narrowed down."""
    layers: tuple[Layer, ...] = ()
    tolerated: bool = False
    """No operator fails alone, and the errors that their tolerances allow account for the model's."""

    @property
    def is_slight(self) -> bool:
        erring = [each for each in self.alone if each.max_error] if self.tolerated else [self.trial.verdict]
        return all(verdict.is_slight for verdict in erring)

    @property
    def model(self) -> Model:
        assert self.trial.model is not None
        return self.trial.model

    @property
    def unit(self) -> int | None:
        """The operator of `model` that stands for it, if it is one operator or one variable."""
        return only_unit(self.model)

    @property
    def victim(self) -> int:
        """Which of `model`'s operators to blame: the first with a wrong output, else the most connected."""
        if self.tolerated:
            names = max(self.alone, key=lambda verdict: verdict.max_error or 0).operators
            return next(index for index in units(self.model) if self.model.operators[index].name in names)
        model, trial = self.model, self.trial
        spoiled = [
            {
                model.producers.get(tensor)
                for tensor, right, found in zip(model.outputs, expected, actual, strict=False)
                if not same_outputs((right,), (found,))
            }
            for expected, actual in zip(trial.expected or (), trial.actual or (), strict=False)
        ]
        # In a sequence, an error comes back through the state to operators that stand before it.
        wrong = set().union(*islice(filter(None, spoiled), 1 if trial.case.sequence else None))

        def blame(index: int) -> tuple[int, ...]:
            op = model.operators[index]
            links = sum(tensor in model.producers for tensor in op.inputs)
            links += sum(len(model.consumers[tensor]) for tensor in op.outputs)
            return (1, -index) if op in wrong else (0, links, index)

        return max(units(model), key=blame)


def locate(runner: Runner, trial: Trial, progress: Progress) -> Location:
    """What it finds must account for the case's largest error, so that rounding cannot hide a bug."""
    model = trial.model
    assert model is not None
    everything = Location(trial, tuple(range(len(model.operators))))
    if len(units(model)) < 2:
        return everything
    if not runner.runs_any_model:
        return replace(everything, obstacle="this target cannot run its operators one by one")
    try:
        parts = _Parts.of(runner, trial, progress)
    except OracleFailure:
        return replace(everything, obstacle="the oracle does not show its activations")

    described = [index for index in parts.units if parts.stands_alone(index)]
    alone, worst = parts.alone, None
    # A variable alone lacks the arithmetic between its accesses, and may fail where the model only rounds.
    last = [index for index in described if trial.verdict.is_slight and len(parts.units[index]) > 1]
    for batch in filter(None, ([index for index in described if index not in last], last)):
        for index in batch:
            alone[index] = parts.attempt([index])
            if parts.fails_alike(alone[index]):
                verdict = alone[index].verdict
                if worst is None or _size(verdict) > _size(worst.trial.verdict):
                    worst = Location(alone[index], parts.units[index])
                if not verdict.is_slight and parts.accounts_for(trial, everything.indices):
                    return worst
        if parts.accounts_for(trial, everything.indices):
            verdicts = tuple(each.verdict for each in alone.values())
            return replace(
                worst or replace(everything, alone=verdicts, tolerated=True), layers=parts.layers()
            )

    if not parts.fail_together(described):
        obstacle = (
            "the failure needs an operator that cannot be tried alone"
            if len(described) < len(parts.units)
            else IN_THE_FILE
        )
        return replace(everything, obstacle=obstacle)
    group = fewest(_found_by_cropping(parts, described) or described, parts.fail_together)
    for index in group:
        # One that fails in another way, with a wrong shape or a wrong index say, can bring down the next.
        verdict = alone[index].verdict
        if backend_failed(verdict) and (verdict.max_error is None or not verdict.in_steps):
            return Location(alone[index], parts.units[index])
    return Location(
        parts.smallest, parts.places(group), tuple(alone[i].verdict for i in group), layers=parts.layers()
    )


def _size(verdict: Verdict) -> tuple[bool, float]:
    return not verdict.is_slight, verdict.severity[1] / verdict.rounding_limit


@dataclass
class _Parts:
    """Tries some of a failed model's `units` without the others."""

    runner: Runner
    whole: Specimen
    smallest: Trial
    """The last group that failed as the whole did."""
    left: Allowance
    progress: Progress
    units: Mapping[int, tuple[int, ...]]
    on_cpu: tuple[str, ...]
    """In the whole model."""
    alone: dict[int, Trial] = field(default_factory=dict)
    """What became of those that have been tried on their own."""

    @classmethod
    def of(cls, runner: Runner, trial: Trial, progress: Progress) -> _Parts:
        assert trial.model is not None
        case = trial.case
        values = runner.oracle.activations(trial.model, case.runs, case.model, case.afresh)
        whole = Specimen(trial.model, values, case.afresh)
        allowance = Allowance.of(GROUP_RUNS, _FULL_SIZE_RUNS, whole.work)
        return cls(runner, whole, trial, allowance, progress, units(trial.model), trial.verdict.cpu_operators)

    def places(self, indices: Sequence[int]) -> tuple[int, ...]:
        """Of all the operators in these units."""
        return tuple(sorted({place for index in indices for place in self.units[index]}))

    def stands_alone(self, index: int) -> bool:
        """We can write it to a model of its own, and it reads no state that the oracle hides."""
        model = self._part([index]).model
        called = (inner for op in model.operators for body in op.subgraphs for inner in body.operators)
        known = all(op.name in DESCRIPTIONS for op in (*model.operators, *called))
        return known and all(tensor in self.whole.values[0] for tensor in model.inputs)

    def attempt(self, indices: Sequence[int]) -> Trial:
        what = f"operator {indices[0]} alone" if len(indices) == 1 else f"{len(indices)} operators together"
        self.progress(f"trying {what}, of {len(self.whole.model.operators)}")
        return self.runner.judge(self._part(indices).case(self.smallest.case.id))

    def fails_alike(self, other: Trial) -> bool:
        return backend_failed(other.verdict) and symptom(other.verdict) == symptom(self.smallest.verdict)

    def fail_together(self, indices: list[int]) -> bool:
        if len(indices) < 2 or not self.left.covers(work := self._part(indices).work):
            return False
        self.left.work -= work
        self.left.runs -= 1
        together = self.attempt(indices)
        as_harmful = self.smallest.verdict.is_slight or not together.verdict.is_slight
        if (
            self.fails_alike(together)
            and as_harmful
            and not self.accounts_for(together, self.places(indices))
        ):
            self.smallest = together
        return self.smallest is together

    def accounts_for(self, failure: Trial, indices: Sequence[int]) -> bool:
        """Whether what these operators do wrong alone is enough to explain their failure together."""
        tried = {place: self.alone[index] for place, index in enumerate(indices) if index in self.alone}
        wrong = [each.verdict for each in tried.values() if self.fails_alike(each)]
        if failure.verdict.max_error:
            wrong += [
                each.verdict for each in tried.values() if each.verdict.outcome is Outcome.WITHIN_TOLERANCE
            ]
        if not wrong:
            return False
        if failure.verdict.max_error is None or any(verdict.max_error is None for verdict in wrong):
            return not all(verdict.is_slight for verdict in wrong)
        assert failure.model is not None
        slips = {place: each.verdict.max_error for place, each in tried.items() if each.verdict.max_error}
        return could_spread_to(failure.verdict.max_error, failure.model, failure.case, slips)

    def layers(self) -> tuple[Layer, ...]:
        """Empty unless every operator has been tried alone. A variable only copies, so it is no layer."""
        singles = [index for index, places in self.units.items() if len(places) == 1]
        if not self.alone.keys() >= set(singles):
            return ()
        return tuple(dict.fromkeys(_layer(self.alone[index].verdict, self.on_cpu) for index in singles))

    def _part(self, indices: Sequence[int]) -> Specimen:
        return self.whole.part(self.whole.model.operators[place] for place in self.places(indices))


def _layer(verdict: Verdict, on_cpu: Sequence[str]) -> Layer:
    # One that falls back only when it is alone says nothing of what the NPU does with it.
    bounded = (
        verdict.in_steps
        and verdict.answered
        and (not verdict.cpu_operators or verdict.operators[0] in on_cpu)
    )
    return Layer("".join(verdict.features), verdict.dtypes, verdict.max_error if bounded else None)


def _found_by_cropping(parts: _Parts, indices: list[int]) -> list[int] | None:
    """A group of a large model that is searched for on small tensors, and then fails at full size too."""
    if parts.whole.work <= LARGE or len(indices) <= 2:
        return None
    small = crop_large(parts.runner, parts.smallest, _CROPPING_RUNS, parts.progress)
    if small is parts.smallest:
        return None
    search = _Parts.of(parts.runner, small, parts.progress)
    places = parts.places(indices)
    search.alone = {at: parts.alone[places[at]] for at in search.units}
    group = [places[at] for at in fewest(list(search.units), search.fail_together)]
    return group if len(group) < len(indices) and parts.fail_together(group) else None
