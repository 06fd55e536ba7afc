from dataclasses import replace

import pytest

from npu_conformance.targets.specification import breach_of_specification
from npu_conformance.targets.supports import activation_types
from npu_conformance.targets.target_file import read_target_file
from reference_compiler.tflite.model import Model, Operator
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.operators.stateful import LSTM
from tests.reference_compiler.tflite.samples import activation, constant, sample, single, weights


def then(model, name, *others):
    second = single(name, *model.outputs, *others)
    return Model(model.operators + second.operators, model.inputs, second.outputs)


INT4 = single("FULLY_CONNECTED", activation((1, 4)), replace(weights((5, 4)), packed=True))
FED_INDICES = single("GATHER", activation((5, 4)), activation((3,), "int32"))
(TRANSPOSED,) = sample("TRANSPOSE_CONV").operators
FED = (activation((4,), "int32"), *TRANSPOSED.inputs[1:])
FED_SHAPE = Model((replace(TRANSPOSED, inputs=FED),), FED[:3:2], TRANSPOSED.outputs)
SHAPE = Operator("SHAPE", (activation((5, 4)),), (activation((2,), "int32"),))


@pytest.mark.parametrize(
    ("model", "types"),
    [
        (sample("ADD", "int32"), ("int32",)),
        (sample("CAST"), ("int32", "int8")),
        (sample("LESS"), ("bool", "int8")),
        (FED_INDICES, ("int8",)),
        (then(sample("ARG_MAX"), "RESHAPE", constant([-1])), ("int8",)),
        (then(Model((SHAPE,), SHAPE.inputs, SHAPE.outputs), "MUL", constant(2)), ("int8",)),
        (sample(LSTM), ("int8",)),
        (sample("READ_VARIABLE", "int16"), ("int16",)),
    ],
)
def test_the_types_of_a_model_are_those_of_its_values(model, types):
    assert activation_types(model.operators) == types


@pytest.mark.parametrize(
    ("text", "model", "reason"),
    [
        ('dtypes = ["int8"]', INT4, "int4 is not among the target's types"),
        ('dtypes = ["int8", "int4"]', INT4, None),
        ("max_rank = 4", INT4, None),
        ("exclude = { weight_bits = 4 }", INT4, "the target excludes { weight_bits = 4 }"),
        ('dtypes = ["int8"]', sample("ADD", "int32"), "int32 is not among the target's types"),
        ('dtypes = ["int8"]', sample(LSTM), None),
        ("state = false", sample("SVDF"), "the model has state, and the target keeps none"),
        ("state = false", sample("READ_VARIABLE"), "the model has state, and the target keeps none"),
        ("state = false", sample("ADD"), None),
        ("TRANSPOSE_CONV.max_kernel = 3", FED_SHAPE, None),
    ],
)
def test_a_target_can_rule_out_types_and_state(tmp_path, text, model, reason):
    (path := tmp_path / "acme.toml").write_text(f'backend = "ultra96v2"\n[supports]\n{text}\n')
    assert read_target_file(path).supports.why_not(model) == reason


@pytest.mark.parametrize("name", [LSTM, "SVDF", "READ_VARIABLE", "LESS", "SELECT", "GATHER", "CAST", "FILL"])
def test_a_plain_use_is_within_the_specification(name):
    for dtype in (*DESCRIPTIONS[name].dtypes, *DESCRIPTIONS[name].plain_types):
        assert breach_of_specification(sample(name, dtype)) is None
