"""How often a case is inferred, and how all its inferences become one execution."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import median_low

from npu_conformance.core.case import Case, Run
from npu_conformance.core.execution import REFUSED_LATER, Execution, all_on_cpu
from npu_conformance.core.metrics import CYCLES, cost_fields
from npu_conformance.core.verdict import Outcome

Infer = Callable[[Run], Execution]


def infer_runs(start: Callable[[], Infer], case: Case, repeats: int) -> Execution:
    """Each of a case's costs is that of its worst run, and a run's is the median of `repeats` inferences.

    A board's time is dear, so a run is repeated only while it could be the worst in some cost. A
    sequence can only be repeated whole. Each call of `start` gives the model in its initial state.
    """
    runs = case.runs
    infer: Infer = (lambda run: start()(run)) if case.stateful else start()
    if case.sequence:
        passes = [list(map(start(), runs)) for _ in range(repeats)]
        samples = [list(each) for each in zip(*passes, strict=True)]
    else:
        samples = [[infer(run)] for run in runs]

    def worst(name: str) -> int:
        return max(range(len(runs)), key=lambda i: (_medians(samples[i]).get(name, 0), len(samples[i])))

    names = dict.fromkeys([CYCLES, *samples[0][0].metrics])
    while unsure := [index for index in map(worst, names) if len(samples[index]) < repeats]:
        samples[unsure[0]] += [infer(runs[unsure[0]]) for _ in range(repeats - 1)]
    costs = {name: _medians(samples[worst(name)]).get(name, 0) for name in names}
    # The Nth round has each run's Nth inference, or its first if it was not repeated.
    rounds = [[each[number % len(each)] for each in samples] for number in range(repeats)]
    outputs = [tuple(run for inference in each for run in inference.outputs or ()) for each in rounds]
    every = [inference for each in samples for inference in each]
    alternatives = {
        name: tuple(run for first in rounds[0] for run in first.alternatives.get(name, first.outputs or ()))
        for name in dict.fromkeys(name for first in rounds[0] for name in first.alternatives)
    }
    return replace(_joined(every, outputs, costs), alternatives=alternatives)


def join_rounds(rounds: Sequence[Execution]) -> Execution:
    """For a backend that is handed the whole case, `repeats` times."""
    failures = [execution for execution in rounds if execution.failure]
    if real := [execution for execution in failures if execution.failure is not Outcome.UNSUPPORTED]:
        return real[0]
    if 0 < len(failures) < len(rounds):
        return replace(failures[0], failure=Outcome.ERROR, message=REFUSED_LATER + failures[0].message)
    outputs = [execution.outputs for execution in rounds if execution.outputs is not None]
    return _joined(rounds, outputs if len(outputs) == len(rounds) else [], _medians(rounds))


def _joined(
    every: Sequence[Execution], outputs: Sequence[tuple[Run, ...]], costs: Mapping[str, float]
) -> Execution:
    # An inference without a count may have been the worst.
    complete = {name: cost for name, cost in costs.items() if all(name in each.costs for each in every)}
    return replace(
        every[0],
        outputs=outputs[0] if outputs else None,
        repeated_outputs=tuple(outputs[1:]),
        **cost_fields(complete),
        cycles_from="compile"
        if any(each.cycles_from == "compile" for each in every)
        else every[0].cycles_from,
        signals=frozenset[str]().union(*(execution.signals for execution in every)),
        cpu_operators=all_on_cpu(*(execution.cpu_operators for execution in every)),
    )


def _medians(repeated: Sequence[Execution]) -> dict[str, float]:
    costs = [execution.costs for execution in repeated]
    return {name: median_low(each[name] for each in costs if name in each) for name in costs[0]}
