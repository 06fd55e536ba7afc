"""A real delegate, which claims only MINIMUM and MAXIMUM, is not blamed for what LiteRT does."""

import shutil
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import interpreter as runtime

from npu_conformance import Graph
from npu_conformance.backends.delegate import Delegate, _interpreter
from npu_conformance.oracles import load_oracle
from reference_compiler.tflite.model import Model, Quantization
from reference_compiler.tflite.writer import write_model
from tests.reference_compiler.tflite.samples import ramp, sample

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    built = tmp_path_factory.mktemp("delegate") / "libacme.so"
    source = Path(__file__).parents[3] / "examples/delegate/acme_delegate.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", built, source], check=True)
    return built


def write_models(folder):
    """LiteRT's optimised kernel segfaults on the first, and its reuse of buffers spoils the second."""
    g = Graph(1)
    x = g.depthwise_conv2d(g.input((1, 4, 4, 8)), 1, multiplier=8, bias=False)
    (folder / "segfault.tflite").write_bytes(g.case(g.maximum(x, g.input(x.shape, like=x))).model)
    g = Graph(1)
    live = g.reshape(g.maximum(x := g.input((1, 24)), g.input((1, 24), like=x)), (4, 6))
    total = g.add(g.reshape(live, (2, 12)), g.input((2, 12)))
    (folder / "reuse.tflite").write_bytes(g.case(g.quantize(total), g.quantize(live)).model)


@pytest.mark.parametrize(("policy", "outcome"), [("", "fallback"), ('fallback = "check"', "exact")])
def test_the_faults_of_the_cpu_s_kernels_are_not_the_delegate_s(vendor, library, policy, outcome):
    write_models(vendor.path)
    target = f'backend = "delegate"\n{policy}\noptions.library = "{library}"'
    run = vendor.check(target, "--npu-model=segfault.tflite", "--npu-model=reuse.tflite")
    assert (run.outcomes["segfault"], run.outcomes["reuse"]) == (outcome, outcome)
    assert run.outcomes["segfault[layer1-maximum]"] == "exact"
    assert run.cases["segfault"]["cpu_operators"] == ["DEPTHWISE_CONV_2D"]


def with_output(name, **changes):
    model = sample(name)
    y = replace(model.outputs[0], **changes)
    return Model((replace(model.operators[0], outputs=(y,)),), model.inputs, (y,))


def test_a_model_that_litert_cannot_prepare_falls_back(library):
    """Another oracle may have run it."""
    aborts = with_output("ADD", quantization=Quantization.per_tensor(1e-9, 0))
    with closing(Delegate(str(library))) as backend:
        for model, reason in ((aborts, "SIGABRT"), (with_output("PAD", dtype="int16"), "refuses")):
            compiled = backend.compile(write_model(model))
            assert compiled.cpu_operators == (model.operators[0].name,)
            with pytest.raises(RuntimeError, match=f"LiteRT .*{reason}.* even without the delegate"):
                backend.run(compiled, list(ramp(model)))

        model = sample("MAXIMUM")
        result = backend.run(backend.compile(write_model(model)), list(ramp(model)))
        assert not result.cpu_operators
        np.testing.assert_array_equal(result.outputs[0], np.maximum(*ramp(model)))


def test_a_delegate_is_offered_whole_partitions(monkeypatch):
    """XNNPACK stands in for one that fuses. Its errors would be hidden if it got one operator at a time."""
    built = []

    def recording(**options):
        built.append(real(**options | {"experimental_op_resolver_type": runtime.OpResolverType.BUILTIN}))
        return built[-1]

    real = runtime.Interpreter
    monkeypatch.setattr(runtime, "Interpreter", recording)
    g = Graph(1)
    _interpreter(g.case(g.conv2d(g.conv2d(g.input((1, 4, 4, 4)), 4), 4)).model).allocate_tensors()
    assert [node["op_name"] for node in built[0]._get_ops_details()].count("DELEGATE") == 1


def test_a_claimed_operator_whose_result_is_unused_is_no_fallback(library):
    g = Graph(1)
    a = g.input((1, 8))
    model = g.model(g.maximum(a, b := g.input((1, 8), like=a)), g.minimum(a, b))
    with closing(Delegate(str(library))) as backend:
        assert not backend.compile(write_model(replace(model, outputs=model.outputs[1:]))).cpu_operators


def test_what_only_feeds_a_variable_on_the_cpu_is_a_fallback(library):
    g = Graph(1, runs=4)
    x = g.input((1, 8))
    case = g.case(g.previous(g.activation(g.maximum(x, g.input((1, 8), like=x)), "tanh")))
    with closing(Delegate(str(library))) as backend:
        compiled = backend.compile(case.model)
        found = [backend.run(compiled, list(run)).outputs for run in case.runs]
    assert set(compiled.cpu_operators) == {"TANH", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"}
    np.testing.assert_array_equal(found, load_oracle("litert").run(case.model, case.runs))
