"""The suite's verdicts on old releases, given when they are asked for and kept so that none is run twice."""

from __future__ import annotations

import json
import sqlite3
from dataclasses import dataclass
from typing import Any, Self

from benchmarks.vela_bugs.candidates import Candidate
from benchmarks.vela_bugs.releases import Installer
from npu_conformance.core.configurations import DEFAULT
from npu_conformance.core.files import plain_json
from npu_conformance.core.records import Table
from npu_conformance.core.verdict import Verdict
from npu_conformance.judging.runner import Runner
from npu_conformance.targets.target_file import load_target

SECONDS_FOR_A_CASE = 60
_OPEN_RUNNERS = 6
"""Each has its own processes, and a release's bugs may call for dozens."""


@dataclass(frozen=True)
class Setup:
    """All that a case's verdict depends on, apart from the release."""

    target: str
    oracle: str
    configuration: str = DEFAULT

    @property
    def accelerator(self) -> str:
        return self.target.replace("vela-", "ethos-")


def _key(release: str, setup: Setup, candidate: Candidate) -> str:
    return f"{release} {setup.target} {setup.oracle} {setup.configuration} {candidate.digest}"


class Verdicts:
    """Several processes may share a directory."""

    def __init__(self, installer: Installer) -> None:
        self._installer = installer
        self._runners: dict[tuple[str, Setup], Runner] = {}
        path = installer.directory / "verdicts.sqlite"
        self._kept = sqlite3.connect(path, 60, isolation_level=None)
        self._kept.execute("PRAGMA synchronous = OFF")
        self._kept.execute("CREATE TABLE IF NOT EXISTS verdicts (run TEXT PRIMARY KEY, verdict TEXT)")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._kept.close()
        for runner in self._runners.values():
            runner.close()

    def __call__(self, release: str, setup: Setup, candidate: Candidate) -> Verdict:
        if row := self._row(run := _key(release, setup, candidate)):
            return Table(json.loads(row[0]), "a kept verdict").record(Verdict)
        verdict = self._runner(release, setup).judge(candidate.case()).verdict.under(setup.configuration)
        record = json.dumps(plain_json(verdict.to_json()))
        self._kept.execute("REPLACE INTO verdicts VALUES (?, ?)", [run, record])
        return verdict

    def has(self, release: str, setup: Setup, candidate: Candidate) -> bool:
        return self._row(_key(release, setup, candidate)) is not None

    def _row(self, run: str) -> Any:
        return self._kept.execute("SELECT verdict FROM verdicts WHERE run = ?", [run]).fetchone()

    def _runner(self, release: str, setup: Setup) -> Runner:
        runner = self._runners.pop((release, setup), None) or self._started(release, setup)
        self._runners[release, setup] = runner
        if len(self._runners) > _OPEN_RUNNERS:
            self._runners.pop(next(iter(self._runners))).close()
        return runner

    def _started(self, release: str, setup: Setup) -> Runner:
        options = {"executable": str(self._installer.vela(release))}
        names = [setup.configuration]
        runner = Runner(
            load_target(setup.target, options, setup.oracle, timeout=SECONDS_FOR_A_CASE, configurations=names)
        )
        runner.backend.configure(setup.configuration)
        return runner
