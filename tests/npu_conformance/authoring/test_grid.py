import re
from itertools import combinations, product
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npu_conformance import case
from npu_conformance.authoring.converter import has_tensorflow
from npu_conformance.authoring.covering import covering_array, thinned
from npu_conformance.authoring.grid import specs_of
from npu_conformance.authoring.labels import label
from npu_conformance.authoring.stream import Stream
from reference_compiler.tflite.reader import read_model


def ids(grid):
    return [spec.id for spec in grid.specs("family")]


def test_the_examples_of_the_manual_build():
    manual = (Path(__file__).parents[3] / "docs" / "cases.md").read_text(encoding="utf-8")
    module = ModuleType("my_cases")
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), vars(module))
    cases = [spec.build() for spec in specs_of(module)]
    assert len(cases) == 10 + 2 * has_tensorflow()
    assert f"`{cases[0].id}`" in manual


def test_a_grid_gives_ids_purposes_and_models():
    @case(activation=["relu", "tanh"], new_shape=[(1, 4, 16, 8), (1, 8, 4, 16)])
    def reshape_between_conv_and_activation(g, activation, new_shape):
        """A reshape between two operators must keep them out of one pass."""
        x = g.conv2d(g.input((1, 8, 8, 3)), filters=8, kernel=3)
        return g.activation(g.reshape(x, new_shape), activation)

    specs = reshape_between_conv_and_activation.specs("mine")
    assert specs[3].id == "reshape_between_conv_and_activation[tanh-1x8x4x16]"
    assert specs[3].purpose == "A reshape between two operators must keep them out of one pass."
    model = read_model(specs[3].build().model)
    assert [operator.name for operator in model.operators] == ["CONV_2D", "RESHAPE", "TANH"]
    assert model.outputs[0].shape == (1, 8, 4, 16)


@pytest.mark.parametrize(
    ("axis", "value", "text"),
    [
        ("kernel", (3, 3), "k3x3"),
        ("padding", "SAME", "same"),
        ("axes", (1, -2), "axes1xm2"),
        ("shape", (), "scalar"),
        ("border", ((0, 1), (2, 3)), "border0x1_2x3"),
        ("alpha", 1e-5, "alpha1em05"),
        ("depth", np.int64(3), "depth3"),
        ("bias", False, "no_bias"),
        ("activation", None, "no_activation"),
        ("name", "../a b", ".._a_b"),
        ("chain", ("relu", "tanh"), "relu_tanh"),
        ("step", ("pad", 2), "steppadx2"),
    ],
)
def test_labels(axis, value, text):
    assert label(axis, value) == text


def test_dtype_sets_the_graphs_type_without_being_a_parameter():
    grid = case(dtype=["int16"])(lambda g: g.max_pool2d(g.input((1, 4, 4, 4))))
    assert grid.specs("family")[0].build().runs[0][0].dtype == np.int16


def test_a_bare_decorator_makes_one_case():
    @case
    def single(g):
        return g.softmax(g.input((4, 5)))

    assert ids(single) == ["single"]


def test_where_named_values_and_smoke():
    @case(
        size={"small": 2, "large": 9},
        flag=[False, True],
        where=lambda size, flag: size > 2 or flag,
        smoke=[{"size": 9}],
    )
    def chosen(g, size, flag): ...

    assert [(spec.id, spec.smoke) for spec in chosen.specs("family")] == [
        ("chosen[small-flag]", False),
        ("chosen[large-no_flag]", True),
        ("chosen[large-flag]", False),
    ]


def test_smoke_adds_its_point_to_a_covering_array():
    for a, b in product(range(3), repeat=2):
        grid = case(a=range(3), b=range(3), cover=1, smoke=[{"a": a, "b": b}])(lambda g, a, b: None)
        assert [spec.id for spec in grid.specs("family") if spec.smoke] == [f"<lambda>[a{a}-b{b}]"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 3}, r"must be a list of values, such as size=\[3\]"),
        ({"size": "same"}, "must be a list"),
        ({"size": {1, 2}}, "is a set"),
        ({"size": []}, "has no values"),
        ({"size": [1, 1]}, "2 values named 'size1'"),
        ({"size": [object()]}, "give the axis as a dict"),
        ({"size": [1], "sise": [2]}, "'sise' is not a parameter"),
        ({}, "must take the graph and then its axes"),
        ({"size": [1], "runs": 0}, "at least 1"),
        ({"size": [1], "smoke": [{"size": 2}]}, "no point of the grid"),
    ],
)
def test_a_wrong_grid_is_named(options, message):
    def wrong(g, size): ...

    with pytest.raises(ValueError, match=f"wrong: .*{message}"):
        ids(case(**options)(wrong))


def test_a_case_that_returns_nothing_is_told_so():
    with pytest.raises(ValueError, match="must return its output tensor"):
        case(lambda g: None).specs("family")[0].build()


def test_a_tiny_output_gets_more_runs():
    assert len(case(lambda g: g.leaky_relu(g.input(()))).specs("family")[0].build().runs) == 6


def test_a_dull_draw_is_replaced():
    stimuli = iter(["extremes", "ends", "uniform"])
    built = case(lambda g: g.reshape(g.input((8, 8), next(stimuli)), (64,))).specs("family")[0].build()
    assert len(np.unique(built.runs[0][0])) > 30


def test_a_file_lists_its_own_grids_once():
    module = ModuleType("vendor.mine")
    exec("from npu_conformance import case\n@case\ndef own(g): ...\nalias = own", vars(module))
    module.imported = case(lambda g: None)
    assert [(spec.id, spec.family) for spec in specs_of(module)] == [("own", "mine")]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=5), st.integers(1, 3), st.integers(0, 3))
def test_a_covering_array_has_every_allowed_combination(sizes, strength, forbidden):
    def allowed(point):
        return sum(point) % 3 != forbidden

    def held(points):
        return {c for point in points for c in combinations(enumerate(point), min(strength, len(sizes)))}

    points = covering_array(sizes, strength, allowed, Stream(0))
    assert all(map(allowed, points))
    assert held(points) == held(filter(allowed, product(*map(range, sizes))))


def test_a_covering_array_is_near_its_smallest_size():
    assert len(covering_array([6, 5, 4, 3, 2], 2, lambda _: True, Stream(0))) <= 36


def test_a_rare_value_has_points_of_its_own_and_hides_no_pair():
    grid = case(a=range(4), b=range(4), c=range(3), cover=2, where=[lambda a, c: (a, c) != (3, 0)])(
        lambda g, a, b, c: None
    )
    points = [tuple(map(int, re.findall(r"\d", name))) for name in ids(grid.with_rare(a=[3], b=[0]))]
    usual = [point for point in points if point[0] != 3 and point[1] != 0]
    assert [len({(p[i], p[j]) for p in usual}) for i, j in ((0, 1), (0, 2), (1, 2))] == [9, 9, 9]
    assert sorted((a == 3, b == 0) for a, b, _ in set(points) - set(usual)) == sorted([(1, 0), (0, 1)] * 2)
    assert not [point for point in points if (point[0], point[2]) == (3, 0)]
    with pytest.raises(ValueError, match=r"an axis 'b' with \[7\]"):
        grid.with_rare(b=[7])


def test_a_named_case_joins_a_covering_array():
    @case(a=range(3), b=range(3), cover=1)
    def grid(g, a, b):
        pass

    wanted = next(name for name in (f"grid[a0-b{b}]" for b in range(3)) if name not in ids(grid))
    assert set(ids(grid.with_cases(wanted))) == {*ids(grid), wanted}
    with pytest.raises(ValueError, match="is no point of the grid"):
        grid.with_cases("grid[a0]")


def test_thinning_drops_the_points_that_add_least():
    needed = [(0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)]
    assert thinned([*needed[:2], (0, 0, 1), *needed[2:]], 2, 1) == needed
    grid = case(a=range(4), b=range(4), c=range(4), cover=2)(lambda g, a, b, c: None)
    assert set(ids(grid.thinned(0.25))) < set(ids(grid))
    with pytest.raises(ValueError, match="only a grid with `cover`"):
        case(a=range(4))(lambda g, a: None).thinned(0.25)
