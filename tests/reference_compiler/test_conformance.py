"""Runs of the real pytest on the reference backend."""

import json
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from benchmarks.yolo import GOALS, measure
from npu_conformance.authoring.networks import yolov4_tiny
from reference_compiler.tflite.reader import load_model
from tests.reference_compiler.checking import is_lowered

TAMPERING = """
from dataclasses import replace

from npu_conformance.backends.reference import Reference
from reference_compiler.machine.encoding import decode, encode
from reference_compiler.machine.isa import Field, Opcode


class Tampering(Reference):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def compile(self, model):
        loaded = super().compile(model)
        return replace(loaded, program=self.tampered(loaded.program))

    def tampered(self, program):
        if self.fault == "weight":
            return replace(program, constants=bytes([program.constants[0] ^ 64]) + program.constants[1:])
        if self.fault in ("MAT_MUL", "DATA_MOVE"):
            rows = decode(program.code)
            last = (rows[:, Field.OPCODE] == Opcode[self.fault]).nonzero()[0][-1]
            return replace(program, code=encode(rows[:last]) + encode(rows[last + 1 :]))
        return program

    def run(self, compiled, inputs):
        result = super().run(compiled, inputs)
        if self.fault == "value":
            result.outputs[0].flat[-1] ^= 1
        return result
"""
ONE_CASE = """
from npu_conformance import case


@case()
def conv(g):
    return g.conv2d(g.input((1, 6, 6, 16)), 16, 3)
"""


def run(pytester, *arguments):
    result = pytester.runpytest_subprocess("--npu-report=report", "--npu-no-diagnosis", *arguments)
    return result.ret, json.loads((pytester.path / "report/report.json").read_text())


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        ("none", "exact"),
        ("value", "mismatch"),
        ("weight", "mismatch"),
        ("MAT_MUL", "mismatch"),
        ("DATA_MOVE", "error"),
    ],
)
def test_the_comparison_can_fail(pytester, fault, outcome):
    """One value off by one, one changed weight byte, and one dropped instruction."""
    pytester.makepyfile(
        tampering=TAMPERING,
        one=ONE_CASE,
    )
    status, report = run(
        pytester, "--npu-target=tampering:Tampering", f"--npu-option=fault={fault}", "one.py"
    )
    assert [case["outcome"] for case in report["cases"]] == [outcome]
    assert status == (outcome != "exact")


@pytest.mark.parametrize(
    ("folder", "target"),
    [
        ("mlperf_tiny", "ultra96v2"),
        ("mlperf_tiny", "pynqz1"),
        ("mlperf_tiny", "zcu104"),
        ("zoo", "ultra96v2"),
        pytest.param("zoo", "pynqz1", marks=pytest.mark.full),
    ],
)
def test_real_models_are_exact_whole_and_by_layer(pytester, models, folder, target):
    status, report = run(pytester, f"--npu-target={target}", "--npu-model", models / folder, "-Werror")
    cases = sum(1 + len(load_model(path).operators) for path in (models / folder).glob("*.tflite"))
    assert [case["outcome"] for case in report["cases"]] == ["exact"] * cases
    assert status == 0


@pytest.mark.parametrize(
    "name",
    [
        "beyond/keyword_svdf",
        "out_of_scope/mww_v2_okay_nabu",
        "beyond/dtln_lstm",
        *(
            pytest.param(name, marks=pytest.mark.full)
            for name in ("beyond/mnist_lstm", "out_of_scope/keras_lstm_mnist_ptq")
        ),
    ],
)
def test_real_models_with_state_are_too(pytester, models, name):
    status, report = run(pytester, "--npu-target=ultra96v2", "--npu-model", models / f"{name}.tflite")
    assert {case["outcome"] for case in report["cases"]} == {"exact"}
    assert status == 0


@pytest.fixture(scope="module")
def yolo():
    return yolov4_tiny()


@pytest.mark.parametrize(
    "latency", [n if n in (1, 8) else pytest.param(n, marks=pytest.mark.full) for n in GOALS]
)
def test_yolov4_tiny_is_exact_in_fewer_cycles_than_tensil_takes(yolo, latency):
    goal = GOALS[latency]
    assert measure(yolo, 1, latency).cycles < goal.tensil_one_thread
    assert measure(yolo, 2, latency).cycles <= goal.ours < goal.tensil_two_threads


CONFIGURATIONS = {
    "two threads": ("--npu-target=ultra96v2", "--npu-option=threads=2"),
    "slow DRAM": ("--npu-target=ultra96v2", "--npu-option=threads=2", "--npu-option=dram_latency=16"),
    "tiny memories": (f"--npu-target={Path(__file__).parents[1] / 'tiny.tarch'}",),
}


def outcomes(pytester, *arguments):
    status, report = run(pytester, "-n", "auto", "-m", "not converter", *arguments)
    assert status == 0
    return [case for case in report["cases"] if is_lowered(case["operators"])]


@pytest.mark.parametrize("configuration", CONFIGURATIONS)
def test_smoke_is_exact(pytester, configuration):
    """test_machines.py has `standard`."""
    cases = outcomes(pytester, "--npu-suite=smoke", *CONFIGURATIONS[configuration])
    assert {case["outcome"] for case in cases} == {"exact"}


def test_cmoda7_refuses_only_what_its_dram_cannot_hold(pytester):
    cases = outcomes(pytester, "--npu-suite=smoke", "--npu-target=cmoda7", "--npu-option=threads=2")
    refused = [case["message"] for case in cases if case["outcome"] != "exact"]
    assert len(refused) <= 0.1 * len(cases)
    assert all(re.search(r"DRAM of cmoda7. It needs (about )?[\d,]+ bytes", message) for message in refused)


@pytest.mark.parametrize(
    ("threads", "graphs"), [(1, 50), (2, 50), pytest.param(1, 1000, marks=pytest.mark.full)]
)
def test_random_graphs_are_exact(pytester, graphs, threads):
    cases = outcomes(
        pytester, f"--npu-fuzz={graphs}", "--npu-target=ultra96v2", f"--npu-option=threads={threads}"
    )
    assert {case["outcome"] for case in cases} == {"exact"}
    assert len(cases) > graphs / 2


@pytest.mark.extra
@pytest.mark.parametrize(
    ("oracle", "module"),
    [("tflite-runtime", "tflite_runtime"), ("tensorflow", "tensorflow"), ("tflite-micro", "tflite_micro")],
)
def test_smoke_is_exact_under_each_oracle(pytester, oracle, module):
    """tests/npu_conformance/oracles pins the cases that each oracle cannot run."""
    if find_spec(module) is None:
        pytest.skip(f"the {oracle} extra is not installed")
    status, report = run(pytester, "--npu-suite=smoke", "--npu-target=ultra96v2", f"--npu-oracle={oracle}")
    assert status == 0
    assert report["oracle"]["name"] == oracle
    others = [
        case for case in report["cases"] if case["outcome"] != "exact" and is_lowered(case["operators"])
    ]
    assert {case["stage"] for case in others} <= {"oracle"}
