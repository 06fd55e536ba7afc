"""Decides which bugs a column's cases catch, running no more of them than that takes."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product, starmap

from benchmarks.vela_bugs.candidates import Candidate
from benchmarks.vela_bugs.fixes import Fix
from benchmarks.vela_bugs.releases import RELEASES, around
from benchmarks.vela_bugs.signature import Subject, symptom
from benchmarks.vela_bugs.verdicts import Setup
from npu_conformance.core.configurations import DEFAULT
from npu_conformance.core.verdict import Outcome, Verdict

_STAGES = ("compile", "run", "compare")
_FIRST_SETUP_S_TURN, _TURN = 500, 100
"""In cases. Each change of setup starts processes."""
_FRAME = re.compile(r'([\w.]+)", line (\d+), in ')

VerdictOn = Callable[[str, Setup, Candidate], Verdict]
"""Takes a release."""


@dataclass(frozen=True)
class Plan:
    targets: Sequence[str]
    oracles: Sequence[str]
    """Those after the first matter only to a bug in rounding."""
    most: float = math.inf
    """Cases to run for each bug, beyond those whose verdicts are kept."""


@dataclass(frozen=True)
class Result:
    """For one bug."""

    witness: tuple[Setup, Verdict] | None = None
    """A failure that shows it."""
    cut_short: bool = False


def caught(
    fixes: Sequence[Fix],
    candidates: Sequence[Candidate],
    plan: Plan,
    verdict_on: VerdictOn,
    is_kept: Callable[[str, Setup, Candidate], bool],
) -> Iterator[tuple[Fix, Result]]:
    """The fixes are all those of one release."""
    credited_crashes = set()
    for fix in fixes:
        before, left, result = around(fix.fixed_in)[0], plan.most, Result()
        for setup, candidate in _attempts(fix, candidates, plan):
            if not is_kept(before, setup, candidate) and (left := left - 1) < 0:
                result = Result(cut_short=True)
                continue
            failure = _failure(fix, fixes, setup, candidate, plan, verdict_on)
            if failure and (crash := crash_site(failure)) not in credited_crashes:
                credited_crashes.update([crash] if crash else [])
                result = Result((setup, failure))
                break
        yield fix, result


def _attempts(fix: Fix, candidates: Sequence[Candidate], plan: Plan) -> Iterator[tuple[Setup, Candidate]]:
    """In the order of the digests, which mixes the families. The setups take turns, the first most often."""
    signature = fix.signature
    fitting = sorted((each for each in candidates if fix.id in each.fits), key=lambda each: each.digest)
    names = dict.fromkeys([DEFAULT, *(name for each in fitting for name in each.entry.configurations)])
    oracles = plan.oracles if "rounding" in signature.symptoms else plan.oracles[:1]
    setups = [each for each in starmap(Setup, product(plan.targets, oracles, names)) if _admits(fix, each)]
    turns = [
        (place // (_TURN if number else _FIRST_SETUP_S_TURN), number, place)
        for number in range(len(setups))
        for place in range(len(fitting))
    ]
    for _, number, place in sorted(turns):
        setup, entry = setups[number], fitting[place].entry
        # A search saw its findings fail on one target and against one oracle.
        is_as_found = not entry.found_on or (setup.target, setup.oracle) == (plan.targets[0], plan.oracles[0])
        if setup.configuration in entry.configurations and is_as_found:
            yield setup, fitting[place]


def _admits(fix: Fix, setup: Setup) -> bool:
    return fix.signature.admits(setup.accelerator, setup.configuration)


def _failure(
    fix: Fix, rivals: Sequence[Fix], setup: Setup, candidate: Candidate, plan: Plan, verdict_on: VerdictOn
) -> Verdict | None:
    """The case's verdict before the fix, if it shows this bug and none of the rivals."""
    before, after = around(fix.fixed_in)
    for release in filter(None, (candidate.entry.found_on, before)):
        if not fix.signature.fits_verdict(old := verdict_on(release, setup, candidate), setup.accelerator):
            return None
    if setup.oracle != plan.oracles[0] and old.cpu_operators:
        return None  # They run on LiteRT, which rounds in its own way.
    for plain in (replace(setup, configuration=DEFAULT), replace(setup, target=plan.targets[0])):
        # A bug that needs a configuration or an accelerator cannot be what fails alike without it.
        if not _admits(fix, plain) and symptom(verdict_on(before, plain, candidate)) == symptom(old):
            return None
    new = verdict_on(after, setup, candidate)
    # A second bug may wait behind the first. Then the case must come right in the end.
    if is_gone(old, new) or (
        _gets_further(old, new) and is_gone(old, verdict_on(RELEASES[-1], setup, candidate))
    ):
        subject = Subject(candidate.case().read())
        return old if _best_fit(rivals, subject, old, new, setup.accelerator) is fix else None
    return None


def _gets_further(old: Verdict, new: Verdict) -> bool:
    return old.stage in _STAGES and new.stage in _STAGES[_STAGES.index(old.stage) + 1 :]


def is_gone(old: Verdict, new: Verdict) -> bool:
    """A single step may remain of a worse failure: Vela and the oracle round some operators differently."""
    if symptom(old) is None:
        return False
    return new.outcome is Outcome.EXACT or (symptom(new) == "rounding" and symptom(old) != "rounding")


def _best_fit(
    fixes: Sequence[Fix], subject: Subject, old: Verdict, new: Verdict, accelerator: str
) -> Fix | None:
    """A failure counts for the most specific signature that it fits, and for none if two are level."""
    on_cpu = {*old.cpu_operators, *new.cpu_operators}
    fitting = [
        fix
        for fix in fixes
        if fix.signature.fits_verdict(old, accelerator) and fix.signature.fits_model(subject, on_cpu)
    ]
    most = max((fix.signature.specificity for fix in fitting), default=0)
    best = [fix for fix in fitting if fix.signature.specificity == most]
    return best[0] if len(best) == 1 else None


def crash_site(verdict: Verdict) -> tuple[str, str] | None:
    """The file and line in which Vela's traceback ends."""
    frames = _FRAME.findall(verdict.backend_output) if verdict.stage == "compile" else []
    return frames[-1] if frames else None
