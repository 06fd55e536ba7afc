"""Models outside the kernels' limits: refused where TFLite is wrong on them, and only there."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from npu_conformance.core.case import Case
from npu_conformance.core.verdict import Outcome
from npu_conformance.evaluator import Evaluation
from npu_conformance.judging.preparation import Preparer
from npu_conformance.oracles import OracleRefusal, load_oracle
from npu_conformance.oracles.overflow import suspects
from reference_compiler.tflite.kernels.limits import LIMITS
from reference_compiler.tflite.model import Model, Quantization, Tensor
from reference_compiler.tflite.writer import write_model
from tests.npu_conformance.oracles.runtimes import EVERY_ORACLE, installed
from tests.reference_compiler.tflite.samples import constant, single

UNIT = Quantization.per_tensor(1, 0)


def tensor(dtype, scale, shape=(1, 256)):
    return Tensor("x", shape, dtype, Quantization.per_tensor(scale, 0))


def layer(name, *inputs, scale=None, **options):
    model = single(name, *inputs, **options)
    y = model.outputs[0]
    y = replace(y, quantization=Quantization.per_tensor(scale, 0)) if scale else y
    return Model((replace(model.operators[0], outputs=(y,)),), model.inputs, (y,))


def sweep(model):
    """Each input from its lowest code to its highest."""
    return tuple(
        np.linspace(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max, x.size).astype(x.dtype).reshape(x.shape)
        for x in model.inputs
    )


def filled(value):
    return lambda model: tuple(np.full(x.shape, value, x.dtype) for x in model.inputs)


def positive(model):
    return tuple(np.maximum(values, 1) for values in sweep(model))


def dense(dtype, bias, scale):
    weights = constant(np.full((1, 256), 127), "int8", UNIT)
    bias = constant([bias], "int32" if dtype == "int8" else "int64", UNIT)
    return layer("FULLY_CONNECTED", tensor(dtype, 1), weights, bias, scale=scale)


def pool(x, **options):
    window = {"filter_height": x.shape[1], "filter_width": x.shape[2], "stride_h": 1, "stride_w": 1}
    return layer("AVERAGE_POOL_2D", x, padding="VALID", **window, **options)


LOGISTIC = layer("LOGISTIC", tensor("int16", 18.6))
MUL = layer("MUL", tensor("int8", 0.02), tensor("int8", 0.004), scale=1e-12)
LOG = layer("LOG", tensor("int8", 0.1), scale=0.03)
INTEGERS = Tensor("x", (4,), "int32")
SCATTER = single("SCATTER_ND", constant([[1], [1]]), tensor("int8", 1, (2,)), constant([3]))

# A model, its inputs, and the limit that its message must name.
BROKEN = {
    "logistic": (LOGISTIC, sweep, "scale is between"),
    "tiny tanh": (layer("TANH", tensor("int16", 1e-15)), sweep, "scale is between"),
    "mul": (MUL, sweep, "within 2³⁰ steps"),
    # Here x86 happens to saturate, as it should.
    "undefined": (layer("MUL", *MUL.inputs, scale=1e-35), filled(3), "is undefined.*below 2³⁰"),
    "dense": (dense("int8", 0, 1e-4), filled(100), "within 2³⁰ steps"),
    "accumulator": (dense("int8", 2**31 - 9, 2**25), filled(100), "an accumulator fits"),
    "relu6": (layer("RELU6", tensor("int8", 1e-10), scale=1e-10), sweep, "activation's bounds"),
    "gelu": (layer("GELU", tensor("uint8", 0.04), scale=1e-11), sweep, "within 2³⁰ steps"),
    "rsqrt": (layer("RSQRT", tensor("int8", 1e-9), scale=2e-9), positive, "within 2³⁰ steps"),
    "table": (layer("GELU", tensor("int16", 0.1), scale=3e-7, approximate=True), None, "128 input codes"),
    "softmax": (layer("SOFTMAX", tensor("int16", 100), beta=1.0), sweep, "differences within a row"),
    "mean": (layer("MEAN", tensor("int16", 1, (70_000,)), constant([0])), filled(32000), "into a result"),
    "pool": (pool(tensor("int16", 1, (1, 1, 66_000, 1))), filled(32767), "an accumulator fits"),
    "small quotient": (
        layer("DIV", tensor("int8", 1), constant([120], "int8", UNIT), scale=1),
        sweep,
        "shift of 0 to 31",
    ),
    "comparison": (single("LESS", tensor("int8", 1.5), tensor("int8", 1.2)), filled(0), "undefined.*below 1"),
    "int32 product": (single("MUL", INTEGERS, constant(3)), filled(2**30), "gives 3221225472.*fits 32"),
    "int32 sum": (single("SUM", INTEGERS, constant([0])), filled(2**30), "fits 32 bits"),
    "neg": (single("NEG", tensor("int8", 1)), sweep, "gives -128 where real arithmetic gives 128"),
    "scatter": (SCATTER, filled(100), "gives -56 where real arithmetic gives 200"),
    "log": (LOG, sweep, "has no answer.*no input is negative"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_layer_that_overflows_is_a_defect_of_the_oracle(name):
    model, inputs, limit = BROKEN[name]
    run = inputs(model) if inputs else (np.arange(-128, 128, dtype="int16")[None],)
    with pytest.raises(OracleRefusal, match=f"^a defect of the oracle litert: .* in TFLite itself.*{limit}"):
        load_oracle("litert").run(write_model(model), [run])


@pytest.mark.parametrize("runtime", EVERY_ORACLE)
@pytest.mark.parametrize("model", [LOGISTIC, MUL], ids=["logistic", "mul"])
def test_only_the_inputs_that_overflow_are_refused(runtime, model):
    oracle, data, harmless = installed(runtime), write_model(model), filled(1)(model)
    assert suspects(model)
    assert oracle.run(data, [harmless])[0][0].min() == np.iinfo(model.outputs[0].dtype).max
    with pytest.raises(OracleRefusal, match="broken in TFLite itself"):
        oracle.run(data, [harmless, sweep(model)])


@pytest.mark.parametrize("runtime", EVERY_ORACLE)
def test_a_model_is_refused_for_a_layer_in_its_middle(runtime):
    oracle = installed(runtime)
    (first,) = layer("ADD", *[tensor("int16", 18.6)] * 2).operators
    (middle,) = single("LOGISTIC", first.output).operators
    (last,) = single("TANH", middle.output).operators
    model = Model((first, middle, last), first.inputs[:1], last.outputs)
    data, harmless = write_model(model), filled(1)(model)
    np.testing.assert_equal(oracle.run(data, [harmless]), oracle.infer(data, [harmless]))
    with pytest.raises(OracleRefusal, match=r"LOGISTIC \(operator 1\) is broken"):
        oracle.run(data, [sweep(model)])
    # The layers around it can still be checked.
    assert len(oracle.activations(data, [sweep(model)])[0]) == 3


@pytest.mark.parametrize("name", ["small quotient", "int32 product", "int32 sum", "neg", "scatter"])
def test_values_inside_the_limit_are_not_refused(name):
    model = BROKEN[name][0]
    oracle, data, run = (
        load_oracle("litert"),
        write_model(model),
        filled(63 + 60 * (name != "scatter"))(model),
    )
    np.testing.assert_equal(oracle.run(data, [run]), oracle.infer(data, [run]))


@pytest.mark.parametrize("runtime", EVERY_ORACLE)
def test_the_wrap_of_an_svdf_is_the_expected_value(runtime):
    state = replace(tensor("int16", 1, (1, 4)), variable=True)
    weights = constant([[127, 127]], "int8", UNIT), constant([[32767] * 4], "int16", UNIT)
    operands = tensor("int8", 1, (1, 2)), *weights, constant([0], "int32", UNIT), state
    model = layer("SVDF", *operands, scale=2**26, rank=1, fused_activation_function="RELU")
    runs = [filled(127)(model)] * 3
    expected = installed(runtime).run(write_model(model), runs)
    assert [outputs[0].item() for outputs in expected] == [16, 32, -17]
    np.testing.assert_equal(tuple(map(Evaluation(model).run, runs)), expected)


def test_a_coarse_table_is_no_overflow():
    """Beside its pole int16 LOG is thousands of steps from the function, as a backend must be too."""
    model = layer("LOG", tensor("int16", 1e-4), scale=3e-4)
    run = (np.arange(256, dtype="int16")[None],)
    ((found,),) = load_oracle("litert").run(write_model(model), [run])
    assert np.abs(found[0, 1:] - np.log(run[0][0, 1:] * 1e-4) / 3e-4).max() > 1000


def test_an_abort_names_the_limit():
    model = layer("ADD", tensor("int8", 1), tensor("int8", 1), scale=1e-7)
    with closing(Preparer("litert", None)) as preparer:
        verdict = preparer.prepare(Case("add", write_model(model), (sweep(model),))).verdict
    assert verdict.outcome is Outcome.UNSUPPORTED
    assert verdict.message.startswith("a defect of the oracle litert: ADD (operator 0) is broken in TFLite")
    assert "2⁻¹⁹ of the larger input's" in verdict.message


def test_the_manual_lists_every_limit():
    manual = (Path(__file__).parents[3] / "docs/cases.md").read_text(encoding="utf-8")
    assert [limit.rule for limit in LIMITS if f"| {limit.rule} |" not in manual] == []
