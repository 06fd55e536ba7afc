"""From a failed case to its diagnosis."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from npu_conformance.core.case import Case, Run
from npu_conformance.core.verdict import Diagnosis, Outcome, Verdict
from npu_conformance.diagnosis.cost import Progress
from npu_conformance.diagnosis.cropping import steering
from npu_conformance.diagnosis.explain import explain
from npu_conformance.diagnosis.explain.forms import OUTPUT_ORDER
from npu_conformance.diagnosis.locate import IN_THE_FILE, Location, locate
from npu_conformance.diagnosis.repetition import inconsistency
from npu_conformance.diagnosis.shrink import shrink
from npu_conformance.diagnosis.variables import is_bookkeeping
from npu_conformance.findings.causes import VARIES
from npu_conformance.findings.symptoms import headline
from npu_conformance.hosting.oracle_process import OracleFailure
from npu_conformance.judging.runner import Runner
from npu_conformance.judging.trial import Trial
from reference_compiler.tflite.model import Model
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.operators.stateful import RECURRENT

_LISTED_OPERATORS = 6
_SETTING_UP = ("CALL_ONCE", "VAR_HANDLE")
_FEW_VALUES = 3
_MOST_SHUFFLES = 64
_SHUFFLED_VALUES = 2**16
_FLAKY_INFERENCES = 32
"""In the reproducer of a result that varies, which a single inference could get right by chance."""
_ROUNDS_IF_UNEXPLAINED = 3
"""Of inferences. A backend whose results vary can repeat a wrong one by chance."""
_ERROR_KEPT = 1 / 4
"""Of a group's, by its reproducer. Less might be only what its operators do wrong alone."""


@dataclass
class Diagnostician:
    """Diagnoses one backend's failures. No diagnosis depends on those before it."""

    runner: Runner
    progress: Progress = field(default=lambda step: None)

    def diagnose(self, trial: Trial) -> tuple[Diagnosis, Location]:
        location = locate(self.runner, trial, self.progress)
        if location.trial.actual:
            self.progress("looking for the cause")
        diagnosis = self._interpret(location)
        if location.trial is not trial and any(map(is_bookkeeping, location.model.operators)):
            diagnosis, location = self._held_against_the_whole(diagnosis, location, trial)
        if diagnosis.kind == "dialect" and self.runner.runs_any_model:
            diagnosis = self._cross_examined(diagnosis, location)
        hangs = location.trial.verdict.outcome is Outcome.TIMEOUT
        # A race does not give just what another rule of arithmetic, or of keeping state, would.
        is_explained = diagnosis.kind in ("rounding", "dialect", "state") or location.tolerated
        if self.runner.runs_any_model and not (is_explained or hangs):
            self.progress("running it again, to see whether the result repeats")
            rounds = _ROUNDS_IF_UNEXPLAINED if diagnosis.kind in ("unknown", "fusion") else 1
            if how := inconsistency(self.runner, location.trial, rounds):
                how += f"; here {diagnosis.text}" if diagnosis.kind == "unwritten" else ""
                diagnosis = replace(diagnosis, kind="nondeterministic", text=how, finding=VARIES, rivals=())
        features, slight = location.trial.verdict.features, location.is_slight
        layers = location.layers if slight else ()
        return replace(diagnosis, features=features, slight=slight, layers=layers), location

    def _held_against_the_whole(
        self, diagnosis: Diagnosis, location: Location, trial: Trial
    ) -> tuple[Diagnosis, Location]:
        """Without the arithmetic between its accesses, a variable may show a bug that the model does not."""
        assert trial.model is not None
        whole = Location(trial, tuple(range(len(trial.model.operators))))
        found = self._interpret(whole)
        differs = found.kind == "state" and found.finding != diagnosis.finding
        return (found, whole) if differs else (diagnosis, location)

    def _cross_examined(self, diagnosis: Diagnosis, location: Location) -> Diagnosis:
        """A value or two fit another runtime's rounding by chance. More inputs tell the two apart."""
        trial = location.trial
        if len(location.indices) != 1 or (trial.verdict.wrong_values or 0) > _FEW_VALUES:
            return diagnosis
        wider = self.runner.judge(_with_shuffled_runs(trial.case, location.model))
        if wider.verdict.outcome is not Outcome.MISMATCH:
            return diagnosis
        found = self._interpret(replace(location, trial=wider))
        if found.kind == "unknown":
            return diagnosis
        return replace(found, where=diagnosis.where, heat_map=diagnosis.heat_map)

    def reproduce(self, diagnosis: Diagnosis, located: Trial, runs: int) -> Trial:
        """The smallest case with this diagnosis that `runs` backend runs find, or that there is time for."""
        assert located.model is not None
        location = Location(located, tuple(range(len(located.model.operators))))

        def same_cause(trial: Trial) -> bool | None:
            if diagnosis.kind == "nondeterministic":
                return inconsistency(self.runner, trial) is not None
            if diagnosis.kind in ("unknown", "fusion"):
                least = (located.verdict.max_error or 0) * _ERROR_KEPT if location.unit is None else 0
                return trial.verdict.severity[1] >= least
            found = self._interpret(replace(location, trial=trial))
            if found.kind == "unknown":
                return None
            if found.finding == diagnosis.finding:
                return True
            return None if any(rival.finding == diagnosis.finding for rival in found.rivals) else False

        if diagnosis.kind != "nondeterministic":
            return shrink(self.runner, located, same_cause, runs, self.progress)
        # Each step takes a second run, to see that the result still varies.
        return self._repeated(shrink(self.runner, located, same_cause, runs // 2, self.progress))

    def _repeated(self, trial: Trial) -> Trial:
        assert trial.expected is not None
        times = math.ceil(_FLAKY_INFERENCES / len(trial.case.runs))
        case = replace(trial.case, runs=trial.case.runs * times)
        if not case.sequence:
            return replace(trial, case=case, expected=tuple(trial.expected) * times)
        longer = self._from_oracle(case)
        return replace(trial, case=case, expected=longer) if longer else trial

    def _from_oracle(self, case: Case) -> tuple[Run, ...] | None:
        try:
            return self.runner.oracle.outputs(case.model, case.runs, case.afresh)
        except OracleFailure:
            return None

    def _interpret(self, location: Location) -> Diagnosis:
        """What a located failure says by itself, without another backend run."""
        trial, case = location.trial, location.trial.case
        name = None if location.unit is None else location.model.operators[location.unit].name
        if trial.doubt:
            finding = f"Possibly the simulator and not the compiler: exact {trial.doubt}"
            return Diagnosis("unconfirmed", name, f"exact {trial.doubt}", _names(location), finding)
        if trial.actual is None or trial.expected is None:
            found = Diagnosis("unknown", None, "")
        else:
            restarted = None
            if case.sequence:
                restarted = self._from_oracle(replace(case, afresh=True)) or trial.expected
            evidence = case.runs, trial.expected, trial.actual, self.runner.oracle.dialect, restarted
            # No dialect explains a group whose members were tried alone, so none is worked out for it.
            found = explain(location.model, *evidence, tries_dialects=not location.alone)
        if name is None:
            return _of_group(location, found)
        where = ", ".join(filter(None, (_names(location), found.where)))
        if trial.actual is None:
            text = f"the backend fails on this {name} alone"
            return Diagnosis("unknown", name, text, where, _titled(name, trial.verdict))
        return replace(found, operator=name, where=where)


def _with_shuffled_runs(case: Case, model: Model) -> Case:
    """The same values in other places, which keeps them within the operator's domain."""
    random, first = np.random.RandomState(0), case.runs[0]
    count = min(_MOST_SHUFFLES, math.ceil(_SHUFFLED_VALUES / max(1, sum(values.size for values in first))))
    fixed = [tensor.quantization is None and tensor in steering(model) for tensor in model.inputs]
    shuffled = tuple(
        tuple(
            values if stays else random.permutation(values.ravel()).reshape(values.shape)
            for values, stays in zip(first, fixed, strict=True)
        )
        for _ in range(count)
    )
    return replace(case, runs=(*case.runs, *shuffled))


def _of_group(location: Location, found: Diagnosis) -> Diagnosis:
    verdict = location.trial.verdict
    if found.finding == OUTPUT_ORDER:
        return found
    if found.kind == "state":
        return _of_state(location, found)
    if not location.alone:
        if found.kind == "dialect":
            return found
        text = f"not located: {location.obstacle or 'the model has no operators'}"
        where = "Only in this file" if location.obstacle == IN_THE_FILE else "Not located"
        finding = _titled(f"{where}, in a model of several operators", verdict)
        return replace(found, kind="unknown", operator=None, text=text, finding=finding)

    victim = location.model.operators[location.victim].name
    found = replace(found, operator=victim, where=f"{_names(location)} together")
    if location.tolerated:
        text = "each is within its tolerance alone, but together they are not"
    elif not all(each.answered for each in location.alone):
        text = "they fail together, and the target does not run each of them alone"
    else:
        largest = max(each.max_error or 0 for each in location.alone)
        alone = f"none is off by more than {largest:g} alone" if largest else "each is right alone"
        effect = "gives wrong values" if verdict.outcome is Outcome.MISMATCH else "fails"
        effect = f"is off by up to {verdict.max_error:g}" if largest and verdict.max_error else effect
        text = f"{alone}, but together {victim} {effect}: a fusion or memory bug"
        # By family, since one bug in a fusion rule spoils RELU and TANH alike.
        family = DESCRIPTIONS[victim].family.capitalize()
        finding = _titled(f"{family} operators are right alone, but not beside others", verdict)
        return replace(found, kind="fusion", text=text, finding=finding)
    return replace(found, kind="unknown", text=text, finding=text.capitalize())


def _of_state(location: Location, found: Diagnosis) -> Diagnosis:
    readers = {op.name for op in location.model.operators} & {*RECURRENT, "READ_VARIABLE"}
    where = f"{_names(location)} together" if location.alone and not location.tolerated else found.where
    return replace(found, operator=readers.pop() if len(readers) == 1 else None, where=where)


def _titled(subject: str, verdict: Verdict) -> str:
    return ": ".join(filter(None, (subject, headline(verdict))))


def _names(location: Location) -> str:
    pairs = zip(location.model.operators, location.indices, strict=True)
    names = [f"{op.name} (operator {index})" for op, index in pairs if op.name not in _SETTING_UP]
    if len(names) > _LISTED_OPERATORS:
        names[_LISTED_OPERATORS - 1 :] = [f"{len(names) - _LISTED_OPERATORS + 1} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
