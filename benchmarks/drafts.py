"""Tries `npu-conformance init` on a real target: `python -m benchmarks.drafts TARGET DIR`.

It runs `smoke`, drafts a target file, and runs again, which must pass. Then it lays ten faults over the
backend, one at a time, and each must fail. They are spread evenly, by name, over the shipped faults that
change some case which the draft lets run.
"""

from __future__ import annotations

import argparse
import os
import pkgutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from benchmarks.fault_power import catchers
from npu_conformance.authoring.suite import builtin_specs
from npu_conformance.backends import BUILT_IN
from npu_conformance.backends.faulty import FAULTS
from npu_conformance.backends.faulty.backend import Faulty
from npu_conformance.core.protocol import RunResult
from npu_conformance.oracles import DEFAULT_ORACLE, load_oracle
from npu_conformance.oracles.oracle import Inference
from npu_conformance.reporting.merge import load_part
from npu_conformance.reporting.report import Report
from reference_compiler.tflite.model import Array

_FAULTS = 10


@dataclass(frozen=True)
class _Both:
    oracle: Inference
    real: Any
    faulty: Any
    cpu_operators: tuple[str, ...]


class Overlaid:
    """A built-in backend, whose outputs are also moved as far as a fault would move the oracle's."""

    def __init__(self, target: str, fault: str) -> None:
        self._real = pkgutil.resolve_name(BUILT_IN[target].location)(**BUILT_IN[target].options)
        self._faulty = Faulty(fault)

    def compile(self, model: bytes) -> _Both:
        real = self._real.compile(model)
        oracle = load_oracle(DEFAULT_ORACLE).start(model)
        return _Both(oracle, real, self._faulty.compile(model), getattr(real, "cpu_operators", ()))

    def run(self, compiled: _Both, inputs: list[Array]) -> RunResult:
        right = compiled.oracle(tuple(inputs))
        wrong = self._faulty.run(compiled.faulty, inputs).outputs
        result = self._real.run(compiled.real, inputs)
        return replace(result, outputs=list(map(_moved, result.outputs, right, wrong)))


def _moved(given: Array, right: Array, wrong: Array) -> Array:
    if given.shape != right.shape:
        return given
    if given.dtype == np.bool_:
        return np.asarray(given ^ right ^ wrong)
    moved = given + (wrong.astype(np.float64) - right)
    limits = np.iinfo(given.dtype) if given.dtype.kind in "iu" else np.finfo(given.dtype)
    return np.asarray(np.clip(moved, limits.min, limits.max)).astype(given.dtype)


def _call(folder: Path, module: str, *arguments: str) -> int:
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-m", module, *arguments]
    with (folder / "log.txt").open("a") as log:
        return subprocess.run(
            command, cwd=folder, env=environment, stdout=log, stderr=log, check=False
        ).returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=BUILT_IN, metavar="TARGET")
    parser.add_argument("folder", type=Path, metavar="DIR", help="a report in DIR/first is not made again")
    arguments = parser.parse_args()
    target, folder = arguments.target, arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    smoke = ("--npu-suite=smoke", "--npu-shrink=0", "--rootdir=.", "-q")
    if not (folder / "first/report.json").exists():
        flags = (f"--npu-target={target}", "--npu-timeout=10", "--npu-diagnose-for=1h", "--npu-report=first")
        _call(folder, "pytest", *smoke, *flags)
    _call(folder, "npu_conformance.cli", "init", "first", "-o", "ci.toml", "--force")
    status = _call(
        folder, "pytest", *smoke, "--npu-target=ci.toml", "--npu-report=again", "--npu-no-diagnosis"
    )
    first, again = (Report(load_part(folder / name).results) for name in ("first", "again"))
    print(
        f"first: {first.tally}, in {len(first.findings)} findings\nagain: {again.status}: {again.tally}",
        flush=True,
    )

    ran = {verdict.id for verdict in again.results.verdicts if verdict.answered}
    changed = catchers(FAULTS, (spec for spec in builtin_specs("smoke") if spec.id in ran))
    names = sorted(name for name, specs in changed.items() if specs)
    draft = tomlkit.parse((folder / "ci.toml").read_text())
    draft.update({"backend": "benchmarks.drafts:Overlaid", "fallback": BUILT_IN[target].fallback})
    red = 0
    for name in (names[number * len(names) // _FAULTS] for number in range(_FAULTS)):
        draft["options"] = {"target": target, "fault": name}
        (folder / "faulty.toml").write_text(tomlkit.dumps(draft))
        cases = (f"--npu-case={spec.id}" for spec in changed[name])
        _call(
            folder,
            "pytest",
            *smoke,
            "--npu-target=faulty.toml",
            "--npu-report=faulty",
            "--npu-no-diagnosis",
            *cases,
        )
        findings = Report(load_part(folder / "faulty").results).findings
        new = sum(len(finding.cases) - finding.accepted for finding in findings)
        red += bool(new)
        colour = "red" if new else "GREEN"
        print(f"{name:44}{FAULTS[name].kind:17}{colour:6}{new} of {len(changed[name])} cases", flush=True)
    print(f"{red} of {_FAULTS} faults turn it red")
    return int(bool(status) or red < _FAULTS)


if __name__ == "__main__":
    sys.exit(main())
