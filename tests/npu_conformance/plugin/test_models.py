"""Users' own models, by flag and by fixture."""

from dataclasses import replace

import numpy as np

from npu_conformance import Graph
from npu_conformance.cli import main
from reference_compiler.tflite.model import Model, Quantization
from reference_compiler.tflite.writer import write_model
from tests.npu_conformance.judging.signed import binary, signed

CHIP = 'backend = "chip:Chip"\n'


def classifier():
    g = Graph(seed="classifier")
    return g.case(g.softmax(g.fully_connected(g.input((1, 6)), units=4)), id="classifier").model


def test_each_layer_is_checked_on_the_given_inputs(vendor):
    (vendor.path / "mon modèle.TFLITE").write_bytes(classifier())
    inputs = vendor.pytester.mkdir("inputs")
    np.save(inputs / "a.npy", np.full((1, 6), 3, np.int8))
    np.savez(inputs / "b.npz", x=np.arange(6, dtype=np.int8).reshape(1, 6))
    np.save(inputs / "c.npy", np.full((1, 6), -9, np.int8))

    target = CHIP + 'options.faults = { FULLY_CONNECTED = "off by one" }'
    run = vendor.check(target, "--npu-model", "mon modèle.TFLITE", "--npu-inputs", "inputs")
    assert run.outcomes == {
        "mon_modèle": "exact",
        "mon_modèle[layer0-fully_connected]": "mismatch",
        "mon_modèle[layer1-softmax]": "exact",
    }
    assert "3 of 12 values differ" in run.text
    assert "--npu-model='mon modèle.TFLITE' --npu-inputs=inputs" in run.text


def test_an_oracle_that_aborts_costs_only_that_model_and_a_constant_output_is_noted(vendor):
    g = Graph(seed="abort")
    model = g.model(g.add(g.input((1, 8)), g.input((1, 8))))
    folder = vendor.pytester.mkdir("models")
    for name, scale in {"aborts": 1e-9, "flat": 1e3}.items():
        output = replace(model.outputs[0], quantization=Quantization.per_tensor(scale, 0))
        changed = Model((replace(model.operators[0], outputs=(output,)),), model.inputs, (output,))
        (folder / f"{name}.tflite").write_bytes(write_model(changed))

    run = vendor.check(CHIP, "--npu-model=models")
    assert (run.outcomes["aborts"], run.cases["aborts"]["stage"]) == ("unsupported", "oracle")
    assert run.outcomes["flat"] == "exact"
    assert "constant" in run.cases["flat"]["warnings"][0]
    assert "note: 2 cases not checked, because the oracle gave no answer" in run.text
    assert run.status == 0


def test_models_out_of_scope_name_the_cause_and_their_other_layers_are_checked(vendor, models):
    run = vendor.check(
        CHIP, f"--npu-model={models}/out_of_scope", f"--npu-model={models}/zoo/person_detect.tflite"
    )
    causes = {
        "already_compiled_by_vela": "ethos-u",
        "float32_kws": "float32",
        "static_w8_a16_quantized_attn_vec_einsum": "defect of the oracle",
    }
    for name, cause in causes.items():
        assert run.outcomes[name] == "unsupported"
        assert cause in run.cases[name]["message"]
        assert "[" in name or f"({name}" in run.text
    with_state = {each for name, each in run.outcomes.items() if name.startswith(("keras_lstm", "mww"))}
    assert with_state == {run.outcomes["person_detect"]} == {"exact"}
    assert "mended in memory" in run.text
    assert run.status == 0


def test_the_fixture_fails_a_test_as_a_case_would_fail(vendor):
    (vendor.path / "model.tflite").write_bytes(classifier())
    vendor.pytester.makepyfile(
        test_mine="""
        import numpy as np

        def test_whole(npu):
            verdict = npu.check("model.tflite", np.ones((1, 6), np.int8), layers=False)
            assert (verdict.outcome, verdict.cycles) == ("exact", 100)

        def test_layers(npu):
            npu.check(open("model.tflite", "rb").read())

        def test_wrong_input(npu):
            npu.check("model.tflite", [np.ones((1, 6))])
        """
    )
    run = vendor.check(CHIP + 'options.faults = { SOFTMAX = "off by one" }', "test_mine.py")
    assert "2 failed, 1 passed" in run.text
    assert run.outcomes["test_mine.test_layers[layer1-softmax]"] == "mismatch"
    assert "replay  pytest --npu-target=chip.toml test_mine.py::test_layers" in run.text
    assert "input 0 has type float64, but the model takes int8" in run.text
    assert run.report["run"]["failed_tests"] == ["test_mine.py::test_wrong_input"]


def test_a_vendors_own_failed_assertion_fails_the_report_and_a_merge_of_it(vendor, capsys):
    (vendor.path / "model.tflite").write_bytes(classifier())
    vendor.pytester.makepyfile(test_mine='def test_fast(npu): assert npu.check("model.tflite").cycles < 5')
    run = vendor.check(CHIP, "test_mine.py")
    assert (run.report["status"], run.report["summary"]) == ("failed", {"exact": 3})
    assert main(["merge", str(vendor.path / "report")]) == 1
    assert "1 other test failed: test_mine.py::test_fast" in capsys.readouterr().out


REFUSING = CHIP + 'options.faults = { "FULLY_CONNECTED+SOFTMAX" = "refuse" }\n'


def test_a_run_that_checked_no_model_whole_fails_unless_the_target_excludes_it(vendor):
    (vendor.path / "net.tflite").write_bytes(classifier())
    run = vendor.check(REFUSING, "--npu-model=net.tflite", "--junitxml=junit.xml")
    assert (run.status, run.report["status"]) == (1, "failed")
    assert "Conformance failed: 2 exact, 1 unsupported; 1 of 1 model not checked whole" in run.text
    assert "no model was checked whole" in (vendor.path / "junit.xml").read_text()
    assert main(["merge", str(vendor.path / "report")]) == 1

    run = vendor.check(REFUSING + 'known_failures.net = "no fusion yet"', "--npu-model=net.tflite")
    assert run.status == 0
    assert "Conformance passed: 2 exact, 1 unsupported; 1 of 1 model not checked whole" in run.text


def test_a_broken_file_and_inputs_that_do_not_fit_cost_only_that_model(vendor):
    folder = vendor.pytester.mkdir("models")
    (folder / "cut.tflite").write_bytes(classifier()[:200])
    (folder / "gone.tflite").symlink_to("nowhere")
    (folder / "good.tflite").write_bytes(classifier())
    (folder / "pair.tflite").write_bytes(binary("add"))
    np.save(vendor.path / "x.npy", np.ones((1, 6), np.int8))
    run = vendor.check(CHIP, "--npu-model=models", "--npu-inputs=x.npy")
    wholes = {case_id: outcome for case_id, outcome in run.outcomes.items() if "[" not in case_id}
    assert wholes == {"cut": "error", "gone": "error", "good": "exact", "pair": "error"}
    assert "cut.tflite: the file is truncated" in run.cases["cut"]["message"]
    assert "x.npy: it holds 1 arrays, but the model has 2" in run.cases["pair"]["message"]
    assert "3 of 4 models not checked whole" in run.text
    assert run.status == 1


def test_a_wrong_second_signature_fails_by_flag_and_by_fixture(vendor):
    (vendor.path / "two.tflite").write_bytes(signed(encode=binary("add"), decode=binary("sub")))
    vendor.pytester.makepyfile(test_mine='def test_two(npu): npu.check("two.tflite")')
    run = vendor.check(CHIP + 'options.faults.SUB = "off by one"', "--npu-model=two.tflite", "test_mine.py")
    assert run.outcomes == {
        "two": "exact",
        "two[layer0-add]": "exact",
        "two@decode": "mismatch",
        "two@decode[layer0-sub]": "mismatch",
        "test_mine.test_two": "exact",
        "test_mine.test_two@decode": "mismatch",
    }
    assert "3 failed, 2 passed" in run.text


def test_two_tests_cannot_share_a_case_id(vendor):
    (vendor.path / "model.tflite").write_bytes(classifier())
    for folder in ("kws", "vww"):
        test = vendor.pytester.mkpydir(folder) / "test_model.py"
        test.write_text("def test_it(npu): npu.check('model.tflite')")
    run = vendor.check(CHIP, "kws", "vww")
    assert (run.status, run.cases) == (1, {})
    assert "would both be the case 'test_model.test_it': rename one" in run.text


def test_an_export_for_a_tolerance_has_the_layers_that_were_not_selected(vendor):
    (vendor.path / "net.tflite").write_bytes(classifier())
    (vendor.path / "board.toml").write_text('backend = "recorded"\ntolerance.graph = 1')
    vendor.pytest("--npu-target=board.toml", "--npu-model=net.tflite", "--npu-case=net", "--npu-export=out")
    assert len(list((vendor.path / "out").iterdir())) == 3
