"""Scores the diagnosis on the faulty backends: `python -m benchmarks.fault_diagnosis`.

A fault is `right` if its largest finding names one of its operators and its kind. It is `WRONG` if any one of
its cases is given a cause of another kind, whatever the other cases say. Otherwise it is `unexplained`.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from benchmarks.fault_power import catchers, chosen_faults, fault_arguments
from npu_conformance.authoring.suite import builtin_specs
from npu_conformance.backends.faulty.backend import FaultyCompiler
from npu_conformance.backends.faulty.fault import Fault
from npu_conformance.core.case import Case, CaseSpec
from npu_conformance.core.execution import Execution
from npu_conformance.core.verdict import Diagnosis, Outcome
from npu_conformance.diagnosis.diagnose import Diagnostician
from npu_conformance.findings.causes import settled
from npu_conformance.judging.runner import Runner
from npu_conformance.targets.target_file import load_target

GOAL = 0.9


class FaultRunner(Runner):
    """Runs a fault in this process: two child processes for each would cost more than all its diagnoses."""

    runs_any_model = True

    def __init__(self) -> None:
        # The target lends its terms, which are the default ones. Its backend is never started.
        super().__init__(load_target("ultra96v2"))
        self.runs = 0

    def install(self, fault: Fault) -> None:
        self._compiler = FaultyCompiler(fault)

    def execute(self, case: Case) -> Execution:
        self.runs += 1
        kept = self._compiler.compile(case.model)
        programs = (self._compiler.compile(case.model) if case.afresh else kept for _ in case.runs)
        try:
            results = map(self._compiler.run, programs, map(list, case.runs))
            return Execution(tuple(tuple(result.outputs) for result in results))
        except AssertionError as error:
            return Execution(failure=Outcome.ERROR, stage="run", message=str(error))


@dataclass(frozen=True)
class Score:
    fault: Fault
    diagnoses: Mapping[str, Diagnosis]
    """By case id."""

    @property
    def findings(self) -> Counter[str]:
        return Counter(diagnosis.finding for diagnosis in self.diagnoses.values())

    @property
    def wrong(self) -> dict[str, Diagnosis]:
        return {
            id: found
            for id, found in self.diagnoses.items()
            if found.kind not in (self.fault.kind, "unknown")
        }

    def is_right(self, diagnosis: Diagnosis) -> bool:
        return diagnosis.kind == self.fault.kind and diagnosis.operator in self.fault.operators

    @property
    def grade(self) -> str:
        if not self.diagnoses:
            return "uncaught"
        if self.wrong:
            return "WRONG"
        most = max(self.findings.values())
        largest = [found for found in self.diagnoses.values() if self.findings[found.finding] == most]
        return "right" if any(map(self.is_right, largest)) else "unexplained"


def scores(faults: Mapping[str, Fault], specs: Sequence[CaseSpec], cases: int) -> Iterator[Score]:
    """Diagnoses up to `cases` of those that catch each fault, evenly spread and in the suite's order."""
    build = cache(lambda spec: spec.build())
    with FaultRunner() as runner:
        for name, found in catchers(faults, specs).items():
            runner.install(faults[name])
            diagnostician = Diagnostician(runner)
            count = min(cases, len(found))
            trials = (runner.judge(build(found[index * len(found) // count])) for index in range(count))
            failures = (trial for trial in trials if trial.verdict.outcome.failed)
            verdicts = settled(
                replace(each.verdict, diagnosis=diagnostician.diagnose(each)[0]) for each in failures
            )
            yield Score(faults[name], {each.id: each.diagnosis for each in verdicts if each.diagnosis})


def main() -> int:
    parser = fault_arguments(__doc__, "smoke")
    parser.add_argument("--cases", type=int, default=12, metavar="N", help="cases to diagnose for each fault")
    parser.add_argument("--verbose", action="store_true", help="print each diagnosis that is not right")
    arguments = parser.parse_args()
    faults = chosen_faults(parser, arguments)

    grades: Counter[str] = Counter()
    right = cases = 0
    print(f"{'target':44}{'kind':17}{'grade':12}cases right  findings")
    for score in scores(faults, builtin_specs(arguments.suite), arguments.cases):
        misses = {id: found for id, found in score.diagnoses.items() if not score.is_right(found)}
        total = len(score.diagnoses)
        grades[score.grade] += 1
        right, cases = right + total - len(misses), cases + total
        share = f"{total - len(misses)} of {total}"
        target = f"faulty-{score.fault.name}"
        print(f"{target:44}{score.fault.kind:17}{score.grade:12}{share:>11}{len(score.findings):10}")
        for id, found in (misses if arguments.verbose else score.wrong).items():
            print(f"    {id}: {found.kind}: {found.where}: {found.text}")
    print(f"faults: {grades['right']} of {len(faults)} right, {grades['WRONG']} with a wrong cause")
    print(f"cases: {right} of {cases} right")
    return 0 if grades["right"] >= GOAL * len(faults) and not grades["WRONG"] else 1


if __name__ == "__main__":
    sys.exit(main())
