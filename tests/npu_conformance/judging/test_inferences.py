"""Every inference of a case counts: its outputs, its cycles, and what it left to the CPU."""

import json
from contextlib import ExitStack
from dataclasses import replace

import pytest

from npu_conformance import Graph
from npu_conformance.backends.folders import read_result
from npu_conformance.core.execution import Execution
from npu_conformance.core.verdict import Outcome
from npu_conformance.hosting.inferences import infer_runs, join_rounds
from npu_conformance.judging.runner import Runner
from npu_conformance.targets.target_file import load_target

BACKEND = """
import json, os, signal
from pathlib import Path
from types import SimpleNamespace
from npu_conformance import RunResult, Unsupported
from npu_conformance.oracles import load_oracle
from reference_compiler.tflite.reader import read_model

class Scripted:
    def compile(self, model):
        self.script, self.count = json.loads(Path("script.json").read_text()), 0
        left = self.script.get("left", [])
        if "alone" in self.script and len(operators := read_model(model).operators) == 1:
            left = [operators[0].name]
        return SimpleNamespace(model=model, cpu_operators=(set if "set" in self.script else list)(left))

    def run(self, compiled, inputs):
        self.count += 1
        does = self.script.get(str(self.count))
        if does == "refuse":
            raise Unsupported("not again")
        if does == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        ((output,),) = load_oracle("litert").run(compiled.model, [tuple(inputs)])
        if isinstance(does, int):
            output.flat[0] ^= does
        return RunResult([] if does == "nothing" else [output], 100, ["TANH"] if does == "cpu" else [])
"""

g = Graph(seed=0, runs=2)
CASE = g.case(g.activation(g.conv2d(g.input((1, 4, 4, 3)), 4, 3), "tanh"))


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    folder, runners = tmp_path_factory.mktemp("scripted"), {}
    (folder / "scripted.py").write_text(BACKEND)

    def run(script, fallback="fail"):
        (folder / "script.json").write_text(json.dumps(script))
        if fallback not in runners:
            text = f'backend = "scripted:Scripted"\nfallback = "{fallback}"\ncycles.repeats = 5'
            (folder / "target.toml").write_text(text)
            runners[fallback] = stack.enter_context(Runner(load_target("target.toml", start=folder)))
        return runners[fallback].judge(CASE).verdict

    with ExitStack() as stack:
        yield run


@pytest.mark.parametrize("inference", range(1, 7))
def test_every_inference_is_compared(judge, inference):
    verdict = judge({inference: 64})
    assert (verdict.outcome, verdict.max_error) == ("mismatch", 64)
    assert ("when an inference was repeated" in verdict.message) == (inference > 2)


@pytest.mark.parametrize(
    ("script", "outcome", "max_error"),
    [
        ({}, "exact", 0),
        ({1: 1, 4: 32, 5: 2}, "mismatch", 32),
        ({1: 1, 6: "nothing"}, "mismatch", None),
        ({1: "refuse"}, "unsupported", None),
        ({1: 64, 2: "refuse"}, "error", None),
        ({6: "cpu"}, "fallback", None),
        ({"left": ["TANH"], 1: "segfault"}, "fallback", None),
    ],
)
def test_the_worst_inference_decides(judge, script, outcome, max_error):
    verdict = judge(script)
    assert (verdict.outcome, verdict.max_error) == (outcome, max_error)


@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        ({1: "cpu"}, "exact"),
        ({"left": ["TANH"]}, "exact"),
        ({"left": ["TANH"], 2: 64}, "mismatch"),
        ({"left": ["TANH"], 1: "segfault"}, "fallback"),
    ],
)
def test_values_beside_a_fallback_are_compared_on_request(judge, script, outcome):
    verdict = judge(script, fallback="check")
    assert (verdict.outcome, verdict.cpu_operators, verdict.cycles) == (outcome, ("TANH",), None)


@pytest.mark.parametrize(
    ("counts", "repeats", "cycles"),
    [
        ([[100], [10_000]], 1, 10_000),
        ([[100], [10_000] * 3], 3, 10_000),
        ([[100], [10_000, 100, 100]], 3, 100),
        ([[20_000, 100, 100], [10_000] * 3], 3, 10_000),
        ([[100], [None]], 1, None),
        ([[None] * 2, [None]], 2, None),
    ],
)
def test_a_cases_cycles_are_those_of_its_slowest_run(counts, repeats, cycles):
    left = [list(each) for each in counts]
    execution = infer_runs(
        lambda: lambda run: Execution(outputs=((),), cycles=left[run].pop(0)),
        replace(CASE, runs=(0, 1)),
        repeats,
    )
    assert (execution.cycles, left) == (cycles, [[], []])


def test_every_round_of_a_command_counts():
    first, second = (Execution(outputs=((name,),), cycles=5) for name in "ab")
    assert join_rounds([first, second]).repeated_outputs == (second.outputs,)
    assert join_rounds([first, replace(second, cpu_operators=("ADD",))]).cpu_operators == ("ADD",)
    refusal = Execution(failure=Outcome.UNSUPPORTED)
    assert join_rounds([refusal, refusal]).failure is Outcome.UNSUPPORTED
    assert join_rounds([first, refusal]).failure is join_rounds([refusal, first]).failure is Outcome.ERROR


def result_of(folder, result):
    (folder / "result.json").write_text(json.dumps(result))
    return read_result(folder, CASE)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        *(
            ({key: ["ADD"]}, "did you mean 'cpu_operators'?")
            for key in (
                "cpu_ops",
                "cpuOps",
                "cpu_op_names",
                "CPU-operator",
                "fallback",
                "fallback_ops",
                "ops_on_cpu",
                "cpu_layers",
            )
        ),
        *(({key: 7}, "did you mean 'cycles'?") for key in ("cycle", "cylces", "cycle_count", "npu_cycles")),
        *(({key: True}, "did you mean 'unsupported'?") for key in ("not_supported", "skipped")),
        ({"supported": False}, "did you mean 'unsupported'?"),
        *(
            ({"unsupported": value}, "must be a reason")
            for value in ("false", "No", "0", "null", " ", 1, ["ADD"])
        ),
        ({"cpu_operators": [], "cpu_ops": ["ADD"]}, "did you mean 'cpu_operators'?"),
        ({"CPU_operators": ["ADD"], "cpu_operators": []}, "given twice"),
    ],
)
def test_a_result_that_looks_misspelt_is_an_error(tmp_path, result, message):
    execution = result_of(tmp_path, result)
    assert execution.failure is Outcome.ERROR
    assert message in execution.message


def test_operators_on_the_cpu_are_counted_however_they_are_spelt_or_held(judge):
    verdict = judge({"left": ["conv2d", "Tanh:1", "conv2d"]}, "check")
    assert (verdict.cpu_operators, verdict.cpu_count, verdict.wholly_on_cpu) == (("CONV_2D", "TANH"), 3, True)
    assert judge({"left": ["TANH"], "set": True}).outcome is Outcome.FALLBACK


def test_cycles_that_one_inference_lacks_are_lost():
    counts = iter([100, None])
    assert infer_runs(lambda: lambda run: Execution(((),), cycles=next(counts)), CASE, 1).cycles is None


def test_a_result_under_a_misspelt_name_is_an_error(tmp_path):
    (tmp_path / "result.json").write_text('{"cycles": 3}')
    (tmp_path / "results.json").write_text('{"temperature": 40}')
    assert read_result(tmp_path, CASE).failure is None
    (tmp_path / "results.json").write_text('{"cpu_operators": ["ADD"]}')
    assert "did you mean 'result.json'?" in read_result(tmp_path, CASE).message


@pytest.mark.parametrize(
    ("obstacle", "script"),
    [
        ("supports.max_batch = 1", {}),
        ('fallback = "check"', {"alone": 1}),
        ('fallback = "fail"', {"alone": 1}),
    ],
)
@pytest.mark.parametrize(("error", "outcome"), [(1, "within_tolerance"), (2, "mismatch")])
def test_a_layer_that_cannot_run_alone_lends_its_bound_to_the_whole(
    tmp_path, obstacle, script, error, outcome
):
    (tmp_path / "scripted.py").write_text(BACKEND)
    (tmp_path / "script.json").write_text(json.dumps({1: error} | script))
    terms = obstacle + "\ntolerance = { default = 1, graph = 4, CONV_2D = 2, RESHAPE = 2 }"
    (tmp_path / "target.toml").write_text(f'backend = "scripted:Scripted"\n{terms}')
    g = Graph(seed=0)
    case = g.case(g.softmax(g.reshape(g.conv2d(g.input((1, 4, 4, 3)), 8), (16, 8))))
    with Runner(load_target("target.toml", start=tmp_path)) as runner:
        verdict = runner.judge(case).verdict
    assert verdict.outcome == outcome
    assert ("SOFTMAX (operator 2), which cannot be checked alone" in verdict.message) == (error > 1)


def test_a_look_alike_that_claims_nothing_is_welcome(tmp_path):
    harmless = {"skipped": False, "supported": True, "fallbacks": 0, "cpu_ops": []}
    harmless |= {"cycles": 0, "total_cycles": 120, "cpu_operators": [], "fallback": "disabled"}
    assert result_of(tmp_path, harmless).failure is None


def test_a_vendors_own_keys_are_welcome(tmp_path):
    own = {"cpu": "M55", "cpu_time": 3, "cpu_cycles": 2, "npu_cycles": 5, "host": "lab", "operators": ["ADD"]}
    assert result_of(tmp_path, {"cycles": 7, "unsupported": False} | own) == Execution(cycles=7)
