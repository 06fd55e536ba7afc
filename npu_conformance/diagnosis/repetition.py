"""Whether a failure comes back when its case runs again."""

from __future__ import annotations

from dataclasses import replace

from npu_conformance.judging.compare_outputs import same_outputs
from npu_conformance.judging.runner import Runner
from npu_conformance.judging.trial import Trial


def inconsistency(runner: Runner, trial: Trial, rounds: int = 1) -> str | None:
    """How the failure changes when the same case runs again, if it does.

    Costs one backend run, or one a round for a sequence, which can only be repeated from its start.
    """
    if trial.actual is None:
        passes = runner.execute(trial.case).failure is None
        return "the same case ran to its end when it was tried again" if passes else None
    # Each inference gets another predecessor than it had, which shows what one leaves to the next.
    last = len(trial.actual) - 1
    orders = [tuple(range(last + 1))] * rounds if trial.case.sequence else [(last, last, 0) * rounds]
    for order in orders:
        again = runner.execute(replace(trial.case, runs=tuple(trial.case.runs[index] for index in order)))
        if again.outputs is None:
            return "the same case gave no outputs when it was tried again"
        if not all(map(same_outputs, (trial.actual[index] for index in order), again.outputs)):
            return (
                "the same inputs give different outputs: a race, or memory that is read before it is written"
            )
    return None
