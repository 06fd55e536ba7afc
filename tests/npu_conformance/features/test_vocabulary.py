import tomllib
from pathlib import Path

import pytest

from npu_conformance import Graph
from npu_conformance.authoring.fuzz import fuzz_spec
from npu_conformance.core.errors import BadInput
from npu_conformance.core.records import Table
from npu_conformance.features.conditions import Condition, all_classes, read_conditions
from npu_conformance.features.coverage import IMPOSSIBLE, Coverage, marks_of
from npu_conformance.features.placement import KINDS
from npu_conformance.features.profiles import line_of, lines_of, profile_of, read_line
from npu_conformance.features.terms import Term
from npu_conformance.features.vocabulary import vocabulary
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.operators.stateful import LSTM
from reference_compiler.tflite.reader import load_model, read_model
from tests.reference_compiler.tflite.samples import sample


def condition(text):
    return read_conditions(Table(tomllib.loads(f"when = {text}"), "acme.toml"), "when", ())[0]


@pytest.fixture(scope="module")
def profiles():
    g = Graph(dtype="uint8")
    x = g.slice(g.input((2, 9, 40, 19), zero_point=0), (0, 0, 0, 3), (2, 9, 40, 16))
    y = g.conv2d(x, 8, (11, 2), (1, 4), activation="relu6", zero_point=128)
    z = g.mul(g.constant((8,)), g.add(y, y))
    model = g.model(g.mean(z, [1, -1]), y)
    return {operator.name: profile_of(model, operator) for operator in model.operators}


@pytest.mark.parametrize(
    ("operator", "expected"),
    [
        ("SLICE", {"kind": "cut", "along_channels": True, "along_width": False, "zero_point": "end"}),
        ("CONV_2D", {"dtype": "uint8", "batch": 2, "kernel_h": 11, "stride_w": 4, "activation": "relu6"}),
        ("CONV_2D", {"kernel_against_input": "larger", "channel_multiple": 16, "filter_multiple": 8}),
        ("CONV_2D", {"origin": "cut", "before": "binary", "is_output": True, "kilobytes": 11}),
        ("CONV_2D", {"output_zero_point": "centre", "per_channel": False, "weights_origin": "constant"}),
        ("ADD", {"shared": "operand", "equal_scales": True, "after": "convolution", "broadcast": "none"}),
        ("MUL", {"broadcast": "first", "origin": "constant", "other_origin": "computed", "width": 10}),
        ("MEAN", {"along_height": True, "along_channels": True, "along_batch": False, "keep_dims": False}),
    ],
)
def test_features_are_read_off_the_model(profiles, operator, expected):
    assert {name: profiles[operator][name] for name in expected} == expected


def test_every_value_survives_its_line_and_has_a_class_that_is_counted():
    coverage = Coverage()
    for model in (read_model(fuzz_spec(3, index).build().model) for index in range(150)):
        for profile in (profile_of(model, operator) for operator in model.operators):
            assert read_line(line_of(profile)) == profile
            assert [str(each) for each in IMPOSSIBLE if each.holds(profile)] == []
            features = vocabulary(profile["operator"])
            classless = {name for name, f in features.items() if not Term(f.classes).covers(profile[name])}
            assert classless <= {"dtype", "bias_dtype"}, profile
            coverage.add(marks_of(profile))
            assert coverage.gain([marks_of(profile)]) == 0


@pytest.mark.parametrize("name", DESCRIPTIONS)
def test_every_described_operator_has_a_class_for_each_feature(name):
    description = DESCRIPTIONS[name]
    for dtype in (*description.dtypes, *description.plain_types) or ("int8",):
        model = sample(name, dtype)
        profile = next(profile_of(model, each) for each in model.operators if each.name == name)
        assert read_line(line_of(profile)) == profile
        assert marks_of(profile).bits.bit_count() == len(vocabulary(name)) > 0, profile
        assert [str(each) for each in IMPOSSIBLE if each.holds(profile)] == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (LSTM, {"sequences": 2, "steps": 4, "time_major": False, "clips_cell": True, "filters": 3}),
        ("SVDF", {"rank": 2, "svdf_rank": 2, "memory": 4, "state_dtype": "int16", "kind": "recurrent"}),
        ("GATHER", {"indices_origin": "constant", "indices_rank": 2, "along_width": True}),
        ("SELECT_V2", {"dtype": "int8", "condition_origin": "input", "broadcasts_condition": True}),
        ("BROADCAST_TO", {"batch": 3, "along_batch": True, "along_width": False, "shape_origin": "constant"}),
        ("SPACE_TO_BATCH_ND", {"block_h": 2, "block_w": 3}),
    ],
)
def test_features_of_state_indices_and_conditions(name, expected):
    model = sample(name)
    profile = profile_of(model, model.operators[0])
    assert {key: profile[key] for key in expected} == expected


def test_any_public_model_has_features(models):
    for path in models.rglob("*.tflite"):
        assert all(read_line(line)["kind"] for line in lines_of(load_model(path)))


def test_a_gain_is_what_coverage_then_counts(profiles):
    coverage, marks = Coverage(), list(map(marks_of, profiles.values()))
    gain = coverage.gain(marks * 2)
    for each in marks:
        coverage.add(each)
    assert gain == coverage.classes().exercised + coverage.pairs().exercised > 0


def test_what_is_outside_is_not_counted():
    whole, narrow = (
        Coverage(),
        Coverage([Condition.of(operator="CONV_2D", kernel_h=">3"), Condition.of(operator="ADD")]),
    )
    assert narrow.classes("CONV_2D").possible == whole.classes("CONV_2D").possible - 2
    assert narrow.pairs("ADD").possible == 0
    assert narrow.pairs("MUL") == whole.pairs("MUL")


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ('{ operator = "CONV_2D", dtype = "uint8", batch = ">1" }', True),
        ('{ Operator = "conv_2d", activation = ["RELU", "relu6"], kernel_h = "4 .. 11" }', True),
        ('{ kind = "convolution", stride_w = "4", stride_h = "<=1", is_output = true }', True),
        ('{ batch = ">2" }', False),
        ("{ stride_w = [1, 2] }", False),
        ("{ keep_dims = false }", False),
    ],
)
def test_a_condition_holds_if_all_its_terms_do(profiles, text, holds):
    assert condition(text).holds(profiles["CONV_2D"]) == holds
    assert condition(str(condition(text))) == condition(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{}", "names no feature"),
        ('"ADD"', "must be a table"),
        ('{ dtyp = "int8" }', "did you mean 'dtype'"),
        ('{ operator = "CONV2D" }', "did you mean 'CONV_2D'"),
        ('{ batch = "many" }', 'must be a number, or a range such as ">1"'),
        ('{ batch = "8..4" }', "must be a number"),
        ("{ batch = true }", "must be a number"),
        ('{ per_channel = "yes" }', "must be true or false"),
        ("{ dtype = [] }", "is an empty list"),
        ('{ operator = "ADD", kernel_h = 3 }', "'when.kernel_h' is no feature of ADD"),
    ],
)
def test_a_bad_condition_names_its_fault(text, message):
    with pytest.raises(BadInput, match=message):
        condition(text)


def test_the_manual_names_every_feature():
    manual = (Path(__file__).parents[3] / "docs/features.md").read_text(encoding="utf-8")
    assert [name for name in (*all_classes(), *KINDS) if f"`{name}`" not in manual] == []
