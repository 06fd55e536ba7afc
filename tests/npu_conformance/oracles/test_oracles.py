import subprocess
import sys
from importlib import metadata

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from npu_conformance import Graph
from npu_conformance.oracles import ORACLES, OracleRefusal, OracleUnavailable, oracle_version
from npu_conformance.oracles.probes import detect_dialect, predict, probes
from reference_compiler.numerics.dialects import DIALECTS
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.subgraph import computed_tensors, cut
from reference_compiler.tflite.writer import write_model
from tests.npu_conformance.oracles.runtimes import EVERY_ORACLE, installed
from tests.reference_compiler.tflite.samples import activation, edited, ramp, sample, single


@pytest.fixture(params=EVERY_ORACLE)
def oracle(request):
    return installed(request.param)


def test_each_run_gives_its_own_outputs_quietly(oracle, capfd):
    model = single("SUB", activation((3,)), activation((3,)))
    a, b = np.array([1, 2, 100], "int8"), np.array([10, 2, -100], "int8")
    outputs = oracle.run(write_model(model), [(a, b), (b, a)])
    assert [run[0].tolist() for run in outputs] == [[-12, -3, 127], [6, -3, -128]]
    assert capfd.readouterr().err == ""


def test_a_scalar_stays_a_scalar(oracle):
    ((output,),) = oracle.run(write_model(single("RELU", activation(()))), [(np.array(-9, "int8"),)])
    assert (output.shape, output.tolist()) == ((), -3)


def test_a_refusal_gives_the_runtime_s_reason(oracle, capfd):
    model = sample("HARD_SWISH", "int16")
    with pytest.raises(OracleRefusal, match=f"^{oracle.name} does not run it: .*INT16.*HARD_SWISH"):
        oracle.run(write_model(model), [ramp(model)])
    assert capfd.readouterr().err == ""


def test_a_model_keeps_its_state_unless_each_run_starts_afresh(oracle, models):
    data = (models / "out_of_scope/mww_v2_okay_nabu.tflite").read_bytes()
    model = read_model(data)
    first, second = oracle.activations(data, [ramp(model)] * 2, afresh=True)
    assert [values.shape for values in first] == [tensor.shape for tensor in computed_tensors(model)]
    assert all(map(np.array_equal, first, second))
    started, carried = oracle.activations(data, [ramp(model)] * 2)
    assert all(map(np.array_equal, first, started))
    assert not all(map(np.array_equal, first, carried))


@pytest.mark.parametrize("writer", ["add", "sub", "mul"])
@pytest.mark.parametrize("reshapes", [1, 2, 3])
def test_no_tensor_is_overwritten_while_it_has_a_reader(oracle, writer, reshapes):
    """The interpreters let a reshape share its input's buffer, and arithmetic work in place."""
    g = Graph(1)
    views = [g.quantize(g.input((1, 24)))]
    for shape in [(1, 4, 6), (4, 6), (2, 12)][:reshapes]:
        views.append(g.reshape(views[-1], shape))
    written = getattr(g, writer)(views[-1], g.input(views[-1].shape))
    case = g.case(g.quantize(written), g.quantize(views[-2]))
    model, run = read_model(case.model), case.runs[0]

    values = dict(zip(model.inputs, run, strict=True))
    for operator in model.operators:
        layer = cut(model, [operator])
        (outputs,) = oracle.run(write_model(layer), [tuple(values[tensor] for tensor in layer.inputs)])
        values[operator.output] = outputs[0]
    for ask, tensors in ((oracle.run, model.outputs), (oracle.activations, computed_tensors(model))):
        assert [found.tolist() for found in ask(case.model, [run])[0]] == [
            values[t].tolist() for t in tensors
        ]


def test_a_memory_plan_in_the_file_overwrites_no_activation(oracle):
    """TFLite Micro follows one. This plan is right for the model's own output."""
    g = Graph(1)
    case = g.case(g.quantize(g.quantize(g.quantize(g.input((16,))))))

    def add_plan(model, graph):
        chain = [graph.inputs[0], *(operator.outputs[0] for operator in graph.operators)]
        offsets = [16 * (chain.index(number) % 2) for number in range(len(graph.tensors))]
        model.buffers.append(schema.BufferT(np.array([1, 0, len(offsets), *offsets], "<i4").view("uint8")))
        model.metadata = [schema.MetadataT("OfflineMemoryAllocation", len(model.buffers) - 1)]

    planned = edited(case.model, add_plan)
    np.testing.assert_equal(oracle.activations(planned, case.runs), oracle.activations(case.model, case.runs))


def test_probes_find_the_dialect_whatever_the_runtime_is_called(oracle):
    assert oracle.dialect().name == oracle.name
    assert {detect_dialect(name, oracle.run).name for name in (*ORACLES, "new")} == {oracle.name}


def altered(change, operators=("FULLY_CONNECTED", "RELU", "RELU6")):
    """LiteRT, with `change` applied to the outputs of these operators."""

    def run(data, runs):
        ((output,),) = installed("litert").run(data, runs)
        return ((change(output) if read_model(data).operators[0].name in operators else output,),)

    return run


def refuse(output):
    raise OracleRefusal("no such kernel")


@pytest.mark.parametrize("change", [np.zeros_like, np.flip, np.ravel, refuse])
def test_a_runtime_that_gives_garbage_is_no_oracle(change):
    with pytest.raises(OracleUnavailable, match=r"litert does not compute what TFLite does.*int16 RELU"):
        detect_dialect("litert", altered(change))


@pytest.mark.parametrize(
    ("run", "difference"),
    [
        (altered(lambda output: output | 1), "int8 FULLY_CONNECTED differs on 128 of 256 values, by up to 1"),
        (altered(refuse, ["RELU"]), "int16 RELU is refused (no such kernel)"),
    ],
)
def test_a_runtime_that_differs_a_little_has_an_unknown_dialect(run, difference):
    fit = detect_dialect("litert", run)
    assert (fit.name, fit.nearest, fit.differences[0]) == ("unknown", "litert", difference)


def test_probes_tell_every_pair_of_dialects_apart():
    answers = {
        tuple(predict(dialect, *probe).tobytes() for probe in probes()) for dialect in DIALECTS.values()
    }
    assert len(answers) == len(DIALECTS)


def test_an_unknown_oracle_gets_the_nearest_name():
    with pytest.raises(OracleUnavailable, match="did you mean 'tflite-micro'"):
        oracle_version("tflite_micro")


def test_a_missing_oracle_gets_its_install_command(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", absent)
    with pytest.raises(OracleUnavailable, match=r"pip install 'npu-conformance\[tensorflow\]'"):
        oracle_version("tensorflow")


def test_asking_for_a_version_imports_no_runtime():
    script = (
        "import sys; from npu_conformance.oracles import oracle_version;"
        "print(oracle_version('litert'), 'ai_edge_litert' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == [metadata.version("ai-edge-litert"), "False"]
