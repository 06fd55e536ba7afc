"""Named metrics, from what a backend gives to what the gate makes of them."""

import json
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from npu_conformance import Compiled, Graph, RunResult
from npu_conformance.backends.command import Command
from npu_conformance.backends.folders import read_result
from npu_conformance.core.case import Case
from npu_conformance.core.description import CyclePolicy, MetricLimit
from npu_conformance.core.errors import BadInput
from npu_conformance.core.execution import CaseFailed, Execution, metric_values, with_compilers_metrics
from npu_conformance.hosting.inferences import infer_runs, join_rounds
from npu_conformance.judging.trial import Trial
from npu_conformance.plugin.hooks.gates import CaseGate
from npu_conformance.reporting.baseline import Baseline, load_baseline
from npu_conformance.reporting.merge import Part, load_part, merge
from npu_conformance.reporting.publishing import save_unless_unsound, write_report
from npu_conformance.reporting.report import Report
from npu_conformance.targets.target_file import read_target_file
from tests.npu_conformance.reporting.samples import changes, gated, results, verdict

CASE = Case("a", b"", ())


def one_case(before, after, limit=None, strict=False, **policy):
    sides = (results(verdict("a", metrics=each)) for each in (before, after))
    return gated(*sides, limit, strict, **policy)


def result_of(folder, record):
    (folder / "result.json").write_text(json.dumps(record))
    return read_result(folder, CASE)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        *(({"energy": bad}, "energy must be a number") for bad in (np.nan, -1, True, "3", 10**400)),
        *(({bad: 1}, "a metric is named") for bad in ("", "a b", "9", "Cycles", "a\n", "a" * 65)),
        ([3], "must map names to numbers"),
    ],
)
def test_a_bad_metric_is_an_error_but_in_a_file_where_the_key_may_be_a_vendors_own(tmp_path, given, cause):
    with pytest.raises(CaseFailed, match=cause):
        metric_values(given, "run")
    result = result_of(tmp_path, {"metrics": given, "metric": "power"})
    assert (result.failure, result.metrics) == (None, {})


def test_metrics_become_plain_numbers(tmp_path):
    assert result_of(tmp_path, {"metrics": {"energy_uJ": 1.5, "arena": None}}).metrics == {"energy_uJ": 1.5}
    assert json.dumps(metric_values({"a": np.int64(3), "b": np.float32(0.5)}, "run")) == '{"a": 3, "b": 0.5}'


def test_a_subclass_keeps_its_positional_arguments():
    @dataclass(frozen=True)
    class Program(Compiled):
        data: bytes = b""

    assert {Program(1, (), b"x")}.pop().data == b"x"
    assert RunResult([], 1, (), {}, ["tiled"]).metrics == {}


def test_each_cost_is_the_median_of_its_own_worst_run():
    left = [[(900, 1), (800, 1), (700, 1)], [(5, 90), (5, 7), (5, 8)], [(5, 2)]]

    def infer(run):
        cycles, energy = left[run].pop(0)
        return Execution(((),), cycles=cycles, metrics={"energy": energy, "arena": 64})

    assert infer_runs(lambda: infer, Case("", b"", range(3)), 3).costs == {
        "cycles": 800,
        "arena": 64,
        "energy": 8,
    }
    assert left == [[], [], []]


def test_a_metric_that_one_inference_lacks_is_not_reported():
    rounds = [
        Execution(metrics={"a": 1, "b": 1}),
        Execution(metrics={"a": 3}),
        Execution(metrics={"a": 2, "b": 1}),
    ]
    assert join_rounds(rounds).metrics == {"a": 2}


def test_compiling_and_running_may_both_give_metrics_but_not_disagree():
    ran = Execution(metrics={"energy": 2, "arena": 64})
    assert with_compilers_metrics(ran, {"flash": 9, "arena": 64}).metrics == {
        "energy": 2,
        "arena": 64,
        "flash": 9,
    }
    assert "give each its own name" in with_compilers_metrics(ran, {"energy": 1}).message


def test_a_command_that_writes_over_the_result_keeps_the_compilers_metrics():
    def writing(metrics, more=""):
        return [
            "sh",
            "-c",
            f'cd "$1" && echo "$0" > result.json{more}',
            json.dumps({"metrics": metrics}),
            "{case}",
        ]

    g = Graph(seed=0, runs=1)
    copy = " && cp run_0/input_0.bin run_0/output_0.bin"
    command = Command(writing({"energy": 1.5}, copy), writing({"arena": 64}))
    command.start(30, {})
    (execution,) = command.execute([g.case(g.reshape(g.input((1, 4)), (4, 1)))])
    assert (execution.failure, execution.metrics) == (None, {"arena": 64, "energy": 1.5})


@pytest.mark.parametrize(
    ("before", "after", "flag", "own", "change"),
    [
        (100, 100, None, None, None),
        (100, 101, None, None, "slower"),
        (100, 101, 1, None, "slightly_slower"),
        (100, 101, 5, MetricLimit(0), "slower"),
        (0.3, 0.33, None, MetricLimit(10), "slightly_slower"),
        (0.3, 0.331, None, MetricLimit(10), "slower"),
        (0.3, 0.4, None, MetricLimit(min_difference=0.2), None),
        (0, 0, None, MetricLimit(0), None),
        (0, 1, 50, None, "slower"),
        (100, 90, None, None, "faster"),
        (100, 0, None, None, "worse"),
        (100, None, None, None, "worse"),
    ],
)
def test_each_change_of_a_metric(before, after, flag, own, change):
    now = {} if after is None else {"energy": after}
    report = one_case(
        {"energy": before}, now, flag, min_difference=200, metrics={"energy": own} if own else {}
    )
    assert changes(report) == ({change: ["a"]} if change else {})
    assert bool(report.problems) == (change in ("slower", "worse"))


def test_a_gain_hides_no_rise_and_a_case_counts_once():
    before, after = {"arena": 10, "energy": 10, "flash": 10}, {"arena": 5, "energy": 20, "flash": 11}
    report = one_case(before, after, metrics={"energy": MetricLimit(3)})
    assert report.problems == ["1 case got slower, beyond the limit on cycles or on a metric"]
    assert report.gate.objection(report.results.verdicts[0]).text == (
        "10 -> 20 energy, +100.00% (its limit is 3%); 10 -> 11 flash, +10.00%"
    )


def test_a_baseline_without_a_metric_fails_only_a_limit_on_it():
    report = one_case({}, {"energy": 1}, strict=True)
    assert (changes(report), report.problems) == ({"new_metric": ["energy"]}, [])
    (problem,) = one_case({"energy": 1}, {"energy": 9}, 1000, metrics={"enrgy": MetricLimit(1)}).problems
    assert problem.startswith("the metric enrgy was not compared")


def test_a_strict_gate_fails_a_case_that_lacked_what_others_had():
    measured = [verdict(name, metrics={"energy": 1}) for name in "ab"]
    report = gated(results(measured[0], verdict("b")), results(*measured), strict=True)
    assert (changes(report), len(report.problems)) == ({"uncounted": ["b"]}, 1)


def test_saving_over_the_gate_keeps_gains_and_no_drift(tmp_path):
    report = one_case({"arena": 100, "energy": 100}, {"arena": 101, "energy": 99.5, "flash": 7}, 1)
    save_unless_unsound(report, tmp_path / "base.json", tmp_path / "base.json")
    assert load_baseline(tmp_path / "base.json").entries["a"].metrics == {
        "arena": 100,
        "energy": 99.5,
        "flash": 7,
    }


def test_a_baseline_with_a_metric_that_is_no_number_is_refused():
    record = one_case({"energy": 1}, {}).gate.baseline.to_json()
    record["cases"][0]["metrics"]["energy"] = None
    with pytest.raises(BadInput, match=r"metrics\.energy' must be a number"):
        Baseline.from_json(record, "base.json")


@pytest.mark.parametrize(("second", "counts"), [({"energy": 10}, 10), ({"energy": 0}, 20), ({}, 20)])
def test_only_what_rose_is_measured_again(second, counts):
    report = one_case({"energy": 10}, {"energy": 20})
    first = Trial(CASE, report.results.verdicts[0])
    runner = SimpleNamespace(repeat=lambda *_: Trial(CASE, verdict("a", cycles=5000, metrics=second)))
    hooks = CaseGate(SimpleNamespace(runner=runner, description=report.results.run), report.gate)
    settled = (hooks.pytest_npu_measure_again(first) or first).verdict
    assert settled.costs == {"cycles": 1000, "energy": counts}
    assert (
        (hooks.pytest_npu_objection(settled) is None)
        == (settled.first_metrics == {"energy": 20})
        == (counts == 10)
    )


def test_a_second_measurement_does_not_excuse_most_cases():
    after = [verdict(name, metrics={"energy": 1}, first_metrics={"energy": 2}) for name in "abcd"]
    (problem,) = gated(results(*after), results(*after)).problems
    assert problem.startswith("4 of 4 cases had too much energy at first")


def test_shards_keep_their_metrics_and_must_share_their_limits(tmp_path):
    def shard(index, name, limit):
        policy = CyclePolicy(metrics={"energy": MetricLimit(limit)})
        return results(
            verdict(name, metrics={"energy": 1.5}), shard=(index, 2), selected=("a", "b"), cycle_policy=policy
        )

    write_report(Report(shard(1, "a", 3)), tmp_path)
    merged = merge([load_part(tmp_path), Part(Path("two"), shard(2, "b", 3))])
    assert [each.metrics for each in merged.verdicts] == [{"energy": 1.5}] * 2
    assert merged.run.cycle_policy.metrics == {"energy": MetricLimit(3)}
    with pytest.raises(BadInput, match=r"metrics\.energy is"):
        merge([load_part(tmp_path), Part(Path("two"), shard(2, "b", 4))])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("metrics.energy = 3", "must be a table"),
        ("metrics.energy = { max_regresion = 3 }", "did you mean 'max_regression'"),
        ("metrics.energy = { max_regression = nan }", "must be a number, 0 or more"),
        ("metrics.cycles = { max_regression = 3 }", "is no name of a metric"),
        ("cycles.metrics = {}", "unknown key"),
    ],
)
def test_a_bad_limit_is_refused(tmp_path, line, cause):
    (tmp_path / "t.toml").write_text(f'backend = "xnnpack"\n{line}')
    with pytest.raises(BadInput, match=cause):
        read_target_file(tmp_path / "t.toml")
