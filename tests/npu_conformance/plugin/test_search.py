"""`--npu-fuzz-for`, through real pytest runs. No test depends on how many graphs fit in the time."""

import re
import signal
import subprocess

import pytest

BACKEND = """
from chip import Chip, nudged
from npu_conformance import RunResult
from reference_compiler.tflite.reader import read_model

class Buggy(Chip):
    def __init__(self, broken=""):
        super().__init__()
        self.broken = broken

    def compile(self, model):
        return super().compile(model), [operator.name for operator in read_model(model).operators]

    def run(self, compiled, inputs):
        outputs, names = list(super().run(compiled[0], inputs).outputs), compiled[1]
        if self.broken in names:
            outputs[0] = nudged(outputs[0], by=9)
        return RunResult(outputs, signals=["pooled"] * ("MAX_POOL_2D" in names))
"""
TARGET = """
backend = "buggy:Buggy"
supports = { operators = ["ADD", "SUB", "MAX_POOL_2D"], dtypes = ["int8"] }
"""
BROKEN = TARGET + 'options.broken = "SUB"\n'
SEARCH = ("--npu-target=chip.toml", "--npu-report=report", "--npu-shrink-runs=10")


@pytest.fixture
def search(vendor):
    (vendor.path / "buggy.py").write_text(BACKEND)

    def run(target, *flags):
        (vendor.path / "chip.toml").write_text(target)
        return vendor.pytest(*SEARCH, *flags)

    return run


def test_a_killed_search_keeps_its_finding_as_a_small_case_and_resumes(vendor, search):
    (vendor.path / "chip.toml").write_text(BROKEN)
    with subprocess.Popen(vendor.command(*SEARCH, "--npu-fuzz-for=1h"), stdout=subprocess.DEVNULL) as process:
        try:
            vendor.wait_until(
                lambda: any('"mismatch": ' in line for line in vendor.lines("report/verdicts.jsonl"))
            )
        finally:
            process.send_signal(signal.SIGKILL)
    kept = {path.name for path in (vendor.path / "report/failures").iterdir()}
    # As if every verdict had come after the last tally.
    journal = vendor.path / "report/verdicts.jsonl"
    journal.write_text(re.sub(r'"outcomes": \{.*?\}', '"outcomes": {}', journal.read_text()))

    run = search(BROKEN, "--npu-fuzz-for=1s", "--npu-resume", "-n2")
    tally = run.report["run"]["search"]
    assert (run.status, run.report["status"]) == (1, "failed")
    assert {finding["operators"][0] for finding in run.report["findings"]} == {"SUB"}
    assert sum(tally["outcomes"].values()) >= len(run.cases) >= run.report["run"]["resumed"] > 0
    assert kept & {
        case["reproducer"].removeprefix("failures/") for case in run.cases.values() if case["reproducer"]
    }
    assert "unsupported" not in tally["outcomes"]
    assert f"{sum(tally['outcomes'].values()):,} graph" in run.text

    refused = search(TARGET, "--npu-fuzz-for=1s", "--npu-resume")
    assert (refused.status, refused.report) == (4, run.report)

    known = search(
        BROKEN + 'known_failures.A-1 = { reason = "new", when.operator = "SUB" }',
        "--npu-fuzz-for=1s",
        "--npu-resume",
    )
    assert (known.status, len(known.report["findings"])) == (0, len(run.report["findings"]))

    folder = f"report/{run.report['findings'][0]['reproducer']}"
    replay = vendor.pytest("--npu-target=chip.toml", "--npu-option=broken=SUB", folder, "--npu-report=report")
    assert [(case["outcome"], case["operators"]) for case in replay.cases.values()] == [("mismatch", ["SUB"])]


def test_a_search_keeps_clear_of_a_known_failure_and_counts_signals(search):
    run = search(
        BROKEN + 'known_failures.A-1 = { reason = "old", when.operator = "SUB" }', "--npu-fuzz-for=2s"
    )
    tally = run.report["run"]["search"]
    assert (run.status, list(tally["outcomes"]), tally["new_findings"]) == (0, ["exact"], 0)
    assert bool(tally["signals"]) == any("MAX_POOL_2D" in case["operators"] for case in run.cases.values())


def test_a_search_says_which_configuration_a_finding_needs(search):
    target = TARGET.replace('"ADD", "SUB", "MAX_POOL_2D"', '"SUB"')
    run = search(target + 'configurations = { tight.broken = "SUB", default = {} }', "--npu-fuzz-for=4s")
    assert {tuple(finding["only_under"]) for finding in run.report["findings"]} == {("tight",)}


def test_a_target_that_admits_no_graph_is_told_so_once(search):
    run = search(TARGET + 'known_failures.A = { reason = "all", when.dtype = "int8" }', "--npu-fuzz-for=1m")
    assert (run.status, run.text.count("no random graph fits the target")) == (4, 1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--npu-fuzz-for=8"], "must be a time with its unit"),
        (["--npu-fuzz-for=3m", "--npu-shard=1/2"], "so --npu-shard cannot go with it"),
        (["--npu-fuzz-for=3m", "-k", "conv"], "so -k cannot go with it"),
        (["--npu-fuzz-for=3m", "chip_cases.py"], "so chip_cases.py cannot go with it"),
    ],
)
def test_what_a_search_cannot_take_is_refused(search, flags, cause):
    run = search(TARGET, *flags)
    assert (run.status, cause in run.text) == (4, True)
