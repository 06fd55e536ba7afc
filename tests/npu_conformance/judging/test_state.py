"""The runs of a model with state are a sequence, except in what was stored before they were."""

import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from npu_conformance import Graph
from npu_conformance.authoring.stimuli import random_runs
from npu_conformance.core.case import Case
from npu_conformance.core.errors import BadInput
from npu_conformance.core.folder import folder_name, read_case_folder, write_case_folder
from npu_conformance.hosting.support_check import float_arithmetic
from npu_conformance.judging.runner import Runner
from npu_conformance.judging.user_inputs import Given
from npu_conformance.judging.user_models import UserModel
from npu_conformance.oracles import load_oracle
from npu_conformance.targets.target_file import load_target
from reference_compiler.tflite.model import Model, Operator, Tensor
from reference_compiler.tflite.reader import read_model

BACKEND = """
from pathlib import Path
from npu_conformance import RunResult
from npu_conformance.oracles import load_oracle

class Device:
    kept = None

    def compile(self, model):
        self.habit = Path("habit").read_text()
        if not (self.habit == "never resets" and self.kept):
            self.kept = load_oracle("litert").start(model)
        return model

    def run(self, model, inputs):
        infer = load_oracle("litert").start(model) if self.habit == "loses" else self.kept
        return RunResult(infer(tuple(inputs)))
"""


def streaming():
    g = Graph(seed="streaming", runs=16)
    window = g.delay_line(g.input((1, 1, 4)), 5)
    return g.case(g.lstm(g.add(window, g.previous(window)), 3), id="m")


CASE = streaming()


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("device")
    (folder / "device.py").write_text(BACKEND)
    (folder / "target.toml").write_text('backend = "device:Device"\ncycles.repeats = 2')
    with Runner(load_target("target.toml", start=folder)) as runner:
        yield runner


def judged(runner, habit, case):
    (runner.target.folder / "habit").write_text(habit)
    return runner.judge(case)


def specs(runner, given=()):
    return {spec.id: spec for spec in UserModel("m", "m", lambda: CASE.model, given, runner.oracle).specs()}


def test_the_expected_values_are_those_of_one_interpreter(runner):
    interpreter = Interpreter(
        model_content=CASE.model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    for (values,), (expected,) in zip(CASE.runs, judged(runner, "keeps", CASE).expected, strict=True):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], values)
        interpreter.invoke()
        assert np.array_equal(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]), expected)


@pytest.mark.parametrize(
    ("habit", "afresh", "outcome"),
    [
        ("keeps", False, "exact"),
        ("loses", False, "mismatch"),
        ("never resets", False, "mismatch"),
        ("keeps", True, "exact"),
        ("loses", True, "exact"),
    ],
)
def test_state_starts_at_each_compilation_and_is_carried(runner, habit, afresh, outcome):
    assert judged(runner, habit, replace(CASE, afresh=afresh)).verdict.outcome == outcome


def test_lost_state_shows_in_the_layers_that_have_state_and_in_no_other(runner):
    with_state = ("call_once", "var_handle", "_variable", "lstm")
    for case_id, spec in specs(runner).items():
        case = spec.build()
        assert judged(runner, "keeps", case).verdict.outcome == "exact", case_id
        shows = case_id == "m" or case_id.rstrip("]").endswith(with_state)
        assert judged(runner, "loses", case).verdict.outcome == ("mismatch" if shows else "exact"), case_id


def test_the_first_input_of_a_random_sequence_has_left_the_delay_lines_before_it_ends(runner):
    assert len(specs(runner)["m"].build().runs) > 1 + 5 + 1


def test_given_inputs_are_the_sequence_and_too_few_are_noted(runner):
    case = specs(runner, [Given(run, "inputs") for run in CASE.runs[:3]])["m"].build()
    assert np.array_equal(case.runs, CASE.runs[:3])
    assert "the sequence has 3" in case.notes[0]


def plain_digest(case):
    return hashlib.sha256(case.model + b"".join(v.tobytes() for run in case.runs for v in run)).hexdigest()


def test_a_folder_says_when_its_runs_are_a_sequence(tmp_path):
    write_case_folder(tmp_path, CASE, load_oracle("litert").run(CASE.model, CASE.runs), {})
    manifest = json.loads((tmp_path / "case.json").read_text())
    assert (manifest["format"], manifest.pop("sequence")) == (2, True)
    assert read_case_folder(tmp_path).sequence
    (tmp_path / "case.json").write_text(json.dumps(manifest))
    with pytest.raises(BadInput, match="'sequence' has changed"):
        read_case_folder(tmp_path)
    (tmp_path / "case.json").write_text(json.dumps(manifest | {"format": 1, "digest": plain_digest(CASE)}))
    assert not read_case_folder(tmp_path).sequence


@pytest.mark.parametrize("afresh", [False, True])
def test_a_recording_is_judged_as_it_was_made(runner, tmp_path, afresh):
    spec = specs(runner)["m"]
    earlier = Case("m", CASE.model, random_runs(read_model(CASE.model), 2, "model"), afresh=True)
    case = earlier if afresh else spec.build()
    folder = tmp_path / "board" / folder_name("m")
    write_case_folder(folder, case, load_oracle("litert").run(case.model, case.runs, afresh), {})
    if afresh:
        manifest = json.loads((folder / "case.json").read_text())
        del manifest["edition"]
        (folder / "case.json").write_text(json.dumps(manifest))
    for expected in folder.glob("run_*/expected_0.bin"):
        shutil.copy(expected, expected.with_name("output_0.bin"))
    (folder / "result.json").write_text(json.dumps({"digest": plain_digest(case) if afresh else case.digest}))
    (tmp_path / "target.toml").write_text('backend = "recorded"\noptions.dir = "board"')
    with Runner(load_target("target.toml", start=tmp_path)) as recorded:
        verdict = recorded.conclude(recorded.preparer.build(spec)).verdict
        missing = recorded.conclude(recorded.preparer.build(specs(runner)["m[layer0-call_once]"])).verdict
    assert missing.outcome == ("unsupported" if afresh else "error")
    assert verdict.outcome == "exact"
    assert any("starts afresh" in note for note in verdict.warnings) == afresh


def test_a_variable_of_floats_is_no_float_arithmetic():
    handle, held = Tensor("", (), "resource"), Tensor("", (2,), "float32")
    assert not float_arithmetic(Model((Operator("READ_VARIABLE", (handle,), (held,)),), (), (held,)))
