"""With default rules, the hypotheses compute exactly what each real runtime computes."""

from dataclasses import fields, replace

import numpy as np
import pytest
from npu_conformance.cases import indexing

from npu_conformance.authoring.grid import specs_of
from npu_conformance.authoring.suite import builtin_specs
from npu_conformance.evaluator import KERNELS, Evaluation, Rules, can_evaluate
from npu_conformance.oracles import OracleRefusal, load_oracle
from reference_compiler.numerics.dialects import DIALECTS, Dialect
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.operators.description import ALL_TYPES
from reference_compiler.tflite.operators.stateful import LSTM
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.writer import write_model
from tests.npu_conformance.evaluator.samples import GENERATORS, sequence

MODULES = {"tflite-runtime": "tflite_runtime", "tensorflow": "tensorflow", "tflite-micro": "tflite_micro"}
ORACLES = ["litert", *(pytest.param(name, marks=pytest.mark.extra) for name in MODULES)]

# For each switch, a sample whose output depends on it.
WITNESSES = {
    "float_fully_connected": ("FULLY_CONNECTED", "int8", 0),
    "float32_ratios": ("MUL", "int16", 3),
    "signed_multiplier": ("LEAKY_RELU", "int8", 18),
    "relu6_rescales": ("RELU6", "int8", 0),
    "fixed_point_sigmoid": ("TANH", "int8", 2417),
    "fixed_point_rsqrt": ("RSQRT", "int16", 0),
    "float32_hard_swish": ("HARD_SWISH", "int8", 34),
    "float32_softmax_tables": ("SOFTMAX", "int16", 23),
    "power_of_two_add": ("ADD", "int16", 203),
    "narrow_without_bias": ("TRANSPOSE_CONV", "int16", 19),
    "narrow_transpose_conv": ("TRANSPOSE_CONV", "int16", 9),
    "composed_lstm": (LSTM, "int8", 0),
}


@pytest.fixture(params=ORACLES)
def oracle(request):
    if request.param in MODULES:
        pytest.importorskip(MODULES[request.param])
    return load_oracle(request.param)


def agrees(oracle, model, runs, dialect, data=None):
    """None where the runtime does not run the model."""
    try:
        expected = oracle.run(data or write_model(model), runs)
    except OracleRefusal:
        return None
    found = map(Evaluation(model, Rules(dialect=dialect)).run, runs)
    return all(all(map(np.array_equal, *pair)) for pair in zip(found, expected, strict=True))


def test_every_kernel_has_a_description_and_samples():
    assert set(KERNELS) == set(GENERATORS) <= set(DESCRIPTIONS)


@pytest.mark.parametrize("seeds", [4, pytest.param(100, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", GENERATORS)
def test_operator_is_exact(oracle, name, seeds):
    description = DESCRIPTIONS[name]
    dtypes = (
        *ALL_TYPES * bool(description.dtypes),
        *description.plain_types,
        *["int32"] * (name == "QUANTIZE"),
    )
    dtypes = ("int8",) if description.family == "recurrent" or not dtypes else dtypes
    results = {
        (dtype, seed): agrees(oracle, *sequence(name, dtype, seed), DIALECTS[oracle.name])
        for dtype in dtypes
        for seed in range(seeds)
    }
    assert [key for key, result in results.items() if result is False] == []
    checked = {dtype for (dtype, _), result in results.items() if result}
    if oracle.name == "litert":
        assert checked >= {*description.dtypes, *description.plain_types}
    elif not checked:
        pytest.skip(f"{oracle.name} has no quantised {name}")


@pytest.mark.parametrize("seeds", [6, pytest.param(100, marks=pytest.mark.full)])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"])
def test_int4_weights_are_exact(oracle, name, dtype, seeds):
    results = [
        agrees(oracle, *sequence(name, dtype, seed, True), DIALECTS[oracle.name]) for seed in range(seeds)
    ]
    assert False not in results
    assert any(results) or (oracle.name, dtype) != ("litert", "int8")


@pytest.mark.parametrize("switch", [field.name for field in fields(Dialect) if field.name != "name"])
def test_switch_is_set_as_the_runtime_behaves(oracle, switch):
    dialect, (model, runs) = DIALECTS[oracle.name], sequence(*WITNESSES[switch])
    if agrees(oracle, model, runs, dialect) is None:
        pytest.skip(f"{oracle.name} does not run the witness")
    assert agrees(oracle, model, runs, dialect)
    overridden = switch == "narrow_transpose_conv" and dialect.narrow_without_bias
    assert (
        agrees(oracle, model, runs, replace(dialect, **{switch: not getattr(dialect, switch)})) == overridden
    )


def test_a_parameter_may_arrive_as_an_input():
    cases = [spec.build() for spec in specs_of(indexing) if spec.id.startswith("shape_is_an_input")]
    oracle = load_oracle("litert")
    assert {agrees(oracle, case.read(), case.runs, DIALECTS["litert"]) for case in cases} == {True}


@pytest.mark.parametrize("suite", ["smoke", pytest.param("standard", marks=pytest.mark.full)])
def test_suite_is_exact(oracle, suite):
    results = {}
    for spec in builtin_specs(suite):
        case = spec.build()
        model = read_model(case.model)
        # An operator may have cases before it has a kernel here.
        if all(map(can_evaluate, model.operators)):
            results[case.id] = agrees(
                oracle, model, case.runs[: None if case.sequence else 1], DIALECTS[oracle.name], case.model
            )
    assert [case for case, result in results.items() if result is False] == []
    assert sum(filter(None, results.values())) > len(results) / 2
