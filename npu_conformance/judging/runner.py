"""Runs a case on the oracle and on the backend, and gives the verdict."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Self

from npu_conformance.core.case import Case, Run
from npu_conformance.core.errors import BadInput
from npu_conformance.core.execution import BROKEN_PROMISE, REFUSED_LATER, Execution
from npu_conformance.core.metrics import cost_fields
from npu_conformance.core.protocol import Unsupported
from npu_conformance.core.verdict import Outcome, Verdict
from npu_conformance.hosting.backend_lifecycle import IsolatedBackend, NextBoard
from npu_conformance.hosting.boards import BoardPool
from npu_conformance.hosting.oracle_process import OracleFailure
from npu_conformance.judging.compare_outputs import Error, measure, only_copies, same_outputs, wrong_form
from npu_conformance.judging.layers import layer_case
from npu_conformance.judging.preparation import Preparer
from npu_conformance.judging.top_class import other_top_class, score_outputs
from npu_conformance.judging.trial import Trial
from npu_conformance.targets.supports import optional_types
from npu_conformance.targets.target import Target
from npu_conformance.targets.tolerance import TOP_CLASS_AGREES
from reference_compiler.tflite.model import Model
from reference_compiler.tflite.subgraph import cut


class Runner:
    def __init__(
        self,
        target: Target,
        next_board: NextBoard | None = None,
        notify: Callable[[str], None] = lambda text: None,
    ) -> None:
        """No process starts before it is needed. `notify` takes what the user should see at once."""
        self.target = target
        self.preparer = Preparer(target.oracle, target, notify)
        self.oracle = self.preparer.oracle
        next_board = next_board or BoardPool(target.boards).take
        self.backend = IsolatedBackend(target, self.oracle, next_board, notify)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        try:
            self.backend.close()
        finally:
            self.preparer.close()

    @property
    def runs_any_model(self) -> bool:
        return self.backend.start().runs_any_model

    def execute(self, case: Case) -> Execution:
        return self.backend.execute([case])[0]

    def judge(self, case: Case, family: str = "") -> Trial:
        return self.conclude(self.preparer.prepare(case, family))

    def conclude(self, trial: Trial) -> Trial:
        """Takes a trial from `Preparer.prepare` to its verdict."""
        if trial.model is None or trial.expected is None:
            return trial
        execution = trial.execution or self.execute(trial.case)
        on_cpu = _as_in_the_model(execution.cpu_operators, trial.verdict.operators)
        blank = replace(
            trial.verdict, stage=None, message="", max_error=None, wrong_values=None, total_error=None
        )
        blank = replace(blank, cpu_operators=on_cpu, in_steps=True)
        verdict, actual = self._verdict(replace(trial, verdict=blank), execution)
        doubt = None
        if verdict.outcome is Outcome.MISMATCH and (doubt := _doubt(trial.model, trial.expected, execution)):
            verdict = replace(verdict, message=f"{verdict.message}; exact {doubt}")
        verdict = replace(
            verdict,
            # The CPU's share is in nobody's count, so with it the costs would read as a gain.
            **cost_fields({} if on_cpu else execution.costs),
            cycles_from=execution.cycles_from,
            cpu_count=len(execution.cpu_operators),
            backend_output=execution.log if verdict.outcome.failed else "",
        )
        return replace(trial, verdict=verdict, actual=actual, execution=execution, doubt=doubt)

    def repeat(self, trial: Trial, execution: Execution | None = None) -> Trial:
        """Judges once more a case that the backend has run, as for another measurement."""
        execution = execution or self.execute(trial.case)
        if execution.failure is Outcome.UNSUPPORTED:
            execution = replace(execution, failure=Outcome.ERROR, message=REFUSED_LATER + execution.message)
        return self.conclude(replace(trial, execution=execution))

    def _promises(self, trial: Trial) -> bool:
        supports, types = self.target.supports, optional_types(trial.model.operators if trial.model else ())
        return bool(supports and supports.promises and supports.names(types, trial.verdict.operators))

    def _verdict(self, trial: Trial, execution: Execution) -> tuple[Verdict, tuple[Run, ...] | None]:
        """With the outputs that it speaks of."""
        outcome, stage, message = execution.failure, execution.stage, execution.message
        compares = execution.outputs is not None and self.target.checks_fallbacks
        # At the stage "build" it is the suite's way in that cannot take the model, whatever the backend can.
        refused = outcome is Outcome.UNSUPPORTED and stage != "build"
        if refused and self._promises(trial):
            outcome = Outcome.ERROR
            message = BROKEN_PROMISE + message
        elif execution.cpu_operators and not compares:
            outcome, stage = Outcome.FALLBACK, stage or ("compile" if execution.outputs is None else "run")
            on_cpu = ", ".join(dict.fromkeys(execution.cpu_operators))
            message = f"{on_cpu} fell back to the CPU" + (f", and then {message}" if message else "")
        if outcome or execution.outputs is None:
            verdict = replace(
                trial.verdict, outcome=outcome or Outcome.COMPILED, stage=stage, message=message
            )
            return verdict, execution.outputs
        first = worst = self._compare(trial, execution.outputs), execution.outputs
        for outputs in execution.repeated_outputs:
            if not all(map(same_outputs, outputs, execution.outputs)):
                worst = max(
                    worst, (self._compare(trial, outputs), outputs), key=lambda each: each[0].severity
                )
        if worst is first:
            return first
        return replace(worst[0], message=f"{worst[0].message}, when an inference was repeated"), worst[1]

    def _compare(self, trial: Trial, actual: Sequence[Run]) -> Verdict:
        model, expected = trial.model, trial.expected
        assert model is not None
        assert expected is not None
        own = self.target.tolerance.own(trial.verdict.under(self.backend.configuration))
        try:
            scores = score_outputs(own.top_class if own else False, expected[0])
        except BadInput as error:
            message = f"top_class in [tolerance.models] does not fit this model: {error}"
            return replace(trial.verdict, outcome=Outcome.ERROR, stage="build", message=message)
        if problem := wrong_form(expected, actual):
            return replace(trial.verdict, outcome=Outcome.MISMATCH, stage="compare", message=problem)
        errors = measure(model, expected, actual)
        if not errors:
            return replace(trial.verdict, outcome=Outcome.EXACT, max_error=0)

        largest = max(error.max for error in errors)
        largest = int(largest) if largest.is_integer() else largest
        differing = sum(error.differing for error in errors)
        total_error = round(sum(error.total for error in errors), 2)
        verdict = replace(trial.verdict, max_error=largest, wrong_values=differing, total_error=total_error)
        verdict = replace(
            verdict, in_steps=all(error.in_steps for error in errors), only_copies=only_copies(model)
        )
        total = sum(values.size for run in expected for values in run)
        oracle = f"{self.oracle.name} {self.oracle.version}"
        message = f"{differing} of {total} values differ from {oracle}, by up to {largest:g}"
        other_class = other_top_class(scores, expected, actual)
        if scores:
            message += f"; {other_class}" if other_class else TOP_CLASS_AGREES
        usual = self.target.tolerance.for_model(model)
        # A model of one operator is its own layer, and so keeps that operator's bound.
        bounds = [own or usual] if len(model.operators) > 1 else [own or usual, usual]
        if own or usual.max:
            breaches = filter(None, (error.breach(each) for each in bounds for error in errors))
            breach = next(breaches, None) or self._layer_breach(trial, model, errors)
            if not breach and not other_class:
                return replace(verdict, outcome=Outcome.WITHIN_TOLERANCE, message=message)
            message += f"; {breach}" if breach else ""
        elif len(model.operators) > 1 and any(
            each.allows for each in self.target.tolerance.operators.values()
        ):
            message += "; a model of several operators must also meet [tolerance] graph, which is 0"
        return replace(verdict, outcome=Outcome.MISMATCH, stage="compare", message=message)

    def _layer_breach(self, trial: Trial, model: Model, errors: Sequence[Error]) -> str | None:
        """A loose bound on a graph's output must not hide a layer that is far out.

        So where a layer cannot be run alone, the whole model must meet that layer's bound.
        """
        if len(model.operators) < 2:
            return None
        case = trial.case
        activations = cache(lambda: self.oracle.activations(model, case.runs, case.model, case.afresh))
        for index, operator in enumerate(model.operators):
            layer = f"{operator.name} (operator {index})"
            try:
                verdict = self.judge(layer_case(case, model, index, activations())).verdict
            except (OracleFailure, Unsupported) as error:
                verdict = Verdict(case.id, Outcome.UNSUPPORTED, str(error))
            if verdict.cpu_operators and operator.name not in trial.verdict.cpu_operators:
                verdict = Verdict(case.id, Outcome.UNSUPPORTED, "alone it falls back to the CPU")
            if verdict.outcome.failed:
                return f"{layer} alone is {verdict.outcome}: {verdict.message}"
            own = self.target.tolerance.for_model(cut(model, [operator]))
            if not verdict.outcome.passed and any(error.breach(own) for error in errors):
                return (
                    f"that is beyond the bound of {layer}, which cannot be checked alone: {verdict.message}"
                )
        return None


def _as_in_the_model(reported: Sequence[str], operators: Sequence[str]) -> tuple[str, ...]:
    """Each name once. A backend may call CONV_2D "conv2d" or "CONV_2D:3"."""

    def letters(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold()))

    known = {letters(name): name for name in operators}
    stems = ((name, letters(re.sub(r"[\W_]\d+$", "", name))) for name in reported)
    return tuple(dict.fromkeys(known.get(letters(name)) or known.get(stem, name) for name, stem in stems))


def _doubt(model: Model, expected: Sequence[Run], execution: Execution) -> str | None:
    for condition, outputs in execution.alternatives.items():
        if not wrong_form(expected, outputs) and not measure(model, expected, outputs):
            return condition
    return None
