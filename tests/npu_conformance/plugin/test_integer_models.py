"""Users' models of plain integers, refusals of the optional types, and recordings from release 0.1."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from npu_conformance.core.execution import Execution
from npu_conformance.core.folder import folder_name, write_case_folder
from npu_conformance.core.verdict import Outcome
from npu_conformance.hosting.oracle_process import IsolatedOracle
from npu_conformance.judging.runner import Runner
from npu_conformance.judging.user_models import UserModel
from npu_conformance.plugin.fixture import _worth_running
from npu_conformance.targets.target_file import load_target
from reference_compiler.tflite.model import Model
from reference_compiler.tflite.writer import write_model
from tests.reference_compiler.tflite.samples import activation, sample, single, weights

GATHER = single("GATHER", activation((300, 2)), activation((8,), "int32"))
INT4 = single(
    "FULLY_CONNECTED",
    activation((1, 4)),
    replace(weights((5, 4)), data=np.ones((5, 4), np.int8), packed=True),
)


@pytest.fixture(scope="module")
def oracle():
    oracle = IsolatedOracle("litert")
    yield oracle
    oracle.close()


def specs(model, oracle):
    return UserModel("m", "m.tflite", lambda: write_model(model), (), oracle).specs()


@pytest.mark.parametrize(("name", "least"), [("ADD", 2**28), ("MUL", 2**13), ("LESS", 2**29), ("SUM", 2**20)])
def test_integers_are_wide_and_do_not_overflow(oracle, name, least):
    for spec in specs(sample(name, "int32"), oracle):
        case = spec.build()
        assert min(run[0].min() for run in case.runs) < -least
        assert len(oracle.outputs(case.model, case.runs, False)) == 4
        assert not case.notes
        assert [np.isin(run[0], (0, 1)).all() for run in case.narrow().runs] == [True, True]


def test_an_integer_that_leads_to_an_index_stays_narrow_with_a_note(oracle):
    first = single("ADD", activation((8,), "int32"), activation((8,), "int32"))
    second = single("GATHER", GATHER.inputs[0], *first.outputs)
    model = Model(first.operators + second.operators, (*first.inputs, GATHER.inputs[0]), second.outputs)
    whole, add, _ = (spec.build() for spec in specs(model, oracle))
    assert (whole.wide_runs, add.wide_runs) == (0, 2)
    assert "input 0 holds only 0 and 1" in whole.notes[0]


@pytest.mark.parametrize(("model", "count"), [(GATHER, 2), (sample("ADD"), 1)])
def test_the_fixture_keeps_an_only_layer_that_has_other_inputs(oracle, model, count):
    assert len(list(_worth_running(specs(model, oracle), True))) == count


@pytest.mark.parametrize("first_release", [True, False])
def test_a_recording_from_the_first_release_is_judged_on_what_it_could_hold(oracle, tmp_path, first_release):
    whole, add = specs(sample("ADD", "int32"), oracle)
    case, folder = whole.build().narrow(), tmp_path / "board" / folder_name("m")
    write_case_folder(folder, case, oracle.outputs(case.model, case.runs, False), {})
    for expected in folder.glob("run_*/expected_0.bin"):
        shutil.copy(expected, expected.with_name("output_0.bin"))
    manifest = json.loads((folder / "case.json").read_text())
    if first_release:
        del manifest["edition"]
    for name in ("case.json", "result.json"):
        (folder / name).write_text(json.dumps(manifest if name == "case.json" else {"digest": case.digest}))
    (tmp_path / "target.toml").write_text('backend = "recorded"\noptions.dir = "board"')
    with Runner(load_target("target.toml", start=tmp_path)) as runner:
        assert case.digest in runner.preparer.prepare(whole.build()).verdict.earlier_digests
        chosen = (whole, add, specs(GATHER, oracle)[1])
        held, lost, later = (runner.conclude(runner.preparer.build(spec)).verdict for spec in chosen)
    assert (held.outcome, lost.outcome) == ("exact", "error")
    assert "export again" in held.warnings[0]
    assert later.outcome == ("unsupported" if first_release else "error")


@pytest.mark.parametrize(
    ("table", "outcomes"),
    [
        ("state = false", "unsupported unsupported unsupported unsupported"),
        ("max_rank = 4", "error unsupported unsupported unsupported"),
        ('dtypes = ["int8", "int4", "bool", "int32"]', "error error error error"),
        ('ADD = { dtypes = ["int8", "int32"] }', "error unsupported unsupported error"),
    ],
)
def test_a_refusal_is_an_error_only_where_the_target_promises(oracle, tmp_path, table, outcomes):
    (tmp_path / "target.toml").write_text(f'backend = "ultra96v2"\n[supports]\n{table}')
    refusal = Execution(failure=Outcome.UNSUPPORTED, stage="compile", message="no")
    with Runner(load_target("target.toml", start=tmp_path)) as runner:
        models = (sample("ADD"), INT4, sample("LESS"), sample("ADD", "int32"))
        trials = [runner.preparer.build(specs(model, oracle)[0]) for model in models]
        found = [runner.conclude(replace(trial, execution=refusal)).verdict.outcome for trial in trials]
    assert found == outcomes.split()
