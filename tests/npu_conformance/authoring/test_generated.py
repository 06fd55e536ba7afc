"""Random graphs and whole networks."""

import hashlib

import numpy as np
import pytest

from npu_conformance import Graph
from npu_conformance.authoring.discards import Discards, TooManyDiscards, Unfit
from npu_conformance.authoring.fuzz import MOST_OPERATORS, Reach, Style, fuzz_spec, random_graph
from npu_conformance.authoring.liveliness import dullness
from npu_conformance.authoring.moves import MOVES
from npu_conformance.authoring.networks import yolov4_tiny
from npu_conformance.authoring.state_moves import VARIABLE_OPERATORS
from npu_conformance.authoring.stream import Stream
from npu_conformance.authoring.suite import builtin_specs
from npu_conformance.features.conditions import Condition
from npu_conformance.features.coverage import Coverage, classes_of, marks_in
from npu_conformance.features.profiles import lines_of
from npu_conformance.judging.preparation import Preparer
from npu_conformance.oracles import load_oracle
from npu_conformance.targets.target_file import load_target
from reference_compiler.tflite.operators import DESCRIPTIONS, model_macs
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.subgraph import computed_tensors
from reference_compiler.tflite.validation import validate


@pytest.mark.parametrize(("seed", "count"), [(0, 450), pytest.param(1, 3000, marks=pytest.mark.full)])
def test_random_graphs_are_valid_and_varied(seed, count):
    names, sizes, dull = set(), set(), 0
    for index in range(count):
        case = fuzz_spec(seed, index).build()
        model = read_model(case.model)
        validate(model)
        runs = load_oracle("litert").run(case.model, case.runs)
        outputs = zip(model.outputs, zip(*runs, strict=True), strict=True)
        dull += any(dullness(model, output, np.stack(values)) > 1 for output, values in outputs)
        names.update(operator.name for operator in model.operators)
        sizes.add(len(model.operators))
    assert names == {*MOVES, *VARIABLE_OPERATORS} == DESCRIPTIONS.keys()
    assert max(sizes) == MOST_OPERATORS
    assert dull <= count / 50


def test_the_fuzzer_keeps_most_moves():
    every = [Discards() for _ in range(150)]
    for index, discards in enumerate(every):
        style = Style.drawn(Stream(index))
        random_graph(Graph(index, style.graph_type, style.runs), style, discards=discards)
    assert sum(each.kept.total() for each in every) > 0.5 * sum(each.tried.total() for each in every)


@pytest.mark.parametrize("name", MOVES)
def test_the_fuzzer_keeps_a_fair_share_of_each_move(name):
    discards, dtypes = Discards(), DESCRIPTIONS[name].dtypes or DESCRIPTIONS[name].plain_types
    for index in range(25):
        dtype, these = dtypes[index % len(dtypes)], Discards()
        # A delay line alone is six operators.
        style = Style(dtype, 2048, 8 if name in VARIABLE_OPERATORS else 3, (name, "CONV_2D"))
        random_graph(Graph(index, dtype, style.runs), style, discards=these)
        discards.tried += these.tried
        discards.kept += these.kept
    assert discards.kept[name] > 0.05 * discards.tried[name]


EIGHT = """
backend = "ultra96v2"
[supports]
operators = [
    "CONV_2D", "DEPTHWISE_CONV_2D", "ADD", "FULLY_CONNECTED", "MAX_POOL_2D", "MEAN", "RESHAPE", "SOFTMAX",
]
dtypes = ["int8"]
max_batch = 1
CONV_2D = { max_kernel = 3, max_stride = 2 }
"""


def test_random_graphs_stay_within_supports_and_fill_them(tmp_path):
    (tmp_path / "eight.toml").write_text(EIGHT)
    target = load_target("eight.toml", start=tmp_path)
    reach = Preparer("litert", target).reach
    models = [read_model(fuzz_spec(0, index, reach).build().model) for index in range(150)]
    assert [target.supports.why_not(model) for model in models] == [None] * 150
    assert {operator.name for model in models for operator in model.operators} == target.supports.operators
    largest = [max(tensor.nbytes for tensor in model.tensors if tensor.data is None) for model in models]
    assert min(largest) < 50
    assert max(largest) > 100_000


@pytest.mark.parametrize(
    "reach",
    [
        Reach(admits=lambda model: {tensor.dtype for tensor in model.inputs} == {"uint8"}),
        Reach([Condition.of(operator=[name for name in MOVES if name != "LOG"])]),
    ],
    ids=["a check on types", "one awkward operator"],
)
def test_a_narrow_reach_still_gets_its_graphs(reach):
    assert all(reach.admits(read_model(fuzz_spec(0, index, reach).build().model)) for index in range(5))


@pytest.mark.full
def test_random_graphs_have_nearly_every_feature_that_the_grids_have():
    grids, graphs = Coverage(), Coverage()
    for coverage, specs in (grids, builtin_specs()), (graphs, (fuzz_spec(2, i) for i in range(5000))):
        for line in (line for spec in specs for line in lines_of(read_model(spec.build().model))):
            coverage.add(marks_in(line))
    lacking = [
        (name, classes_of(name)[index])
        for name, rows in graphs.missing.items()
        for index, row in enumerate(rows)
        if (row & ~grids.missing[name][index]) >> index & 1
    ]
    assert len(lacking) < 0.02 * grids.classes().exercised, lacking


def raising(error):
    def move(scene, x):
        raise error

    return move


@pytest.mark.parametrize(
    ("move", "error", "message"),
    [
        (raising(ValueError("a bug")), ValueError, "a bug"),
        (lambda s, x: s.g.reshape(x, (x.size + 1,)), ValueError, "RESHAPE of shape"),
        (
            raising(Unfit("too wide")),
            TooManyDiscards,
            "kept 0 of 500 moves: the builder refused 500.*too wide",
        ),
        (lambda s, x: s.g.sub(x, x), TooManyDiscards, "500 gave a tensor that was dull"),
    ],
)
def test_the_fuzzer_hides_neither_an_error_nor_that_it_keeps_nothing(monkeypatch, move, error, message):
    for name in MOVES:
        monkeypatch.setitem(MOVES, name, move)
    with pytest.raises(error, match=message):
        random_graph(Graph(), Style("int8", 2048, 5, tuple(MOVES)))


def test_blocks_that_do_not_fit_are_refused_in_the_operators_terms():
    g = Graph()
    with pytest.raises(Unfit, match="6 channels do not make blocks of 2×2"):
        g.depth_to_space(g.input((1, 3, 4, 6)))
    with pytest.raises(Unfit, match="an image of 3×4 does not make blocks of 2×2"):
        g.space_to_depth(g.input((1, 3, 4, 6)))


def test_random_graphs_are_pinned():
    digests = [fuzz_spec(seed, index).build().digest for seed in (0, 7) for index in range(20)]
    assert len(set(digests)) == 40
    assert hashlib.sha256("".join(digests).encode()).hexdigest()[:16] == "9ec5cccea47198ac"


def test_yolov4_tiny_has_darknets_layers_and_live_activations():
    case = yolov4_tiny(64)
    model = read_model(case.model)
    assert sum(operator.name == "CONV_2D" for operator in model.operators) == 21
    assert model_macs(model) * 416**2 // 64**2 == 3_453_938_176
    assert [output.shape for output in model.outputs] == [(1, 2, 2, 255), (1, 4, 4, 255)]
    assert case.digest[:16] == "9c6c4f56f1982fbe"
    (activations,) = load_oracle("litert").activations(case.model, case.runs)
    for tensor, values in zip(computed_tensors(model), activations, strict=True):
        assert dullness(model, tensor, values) < 0.2
        assert len(np.unique(values)) > 80


def test_yolov4_tiny_needs_a_multiple_of_32():
    with pytest.raises(ValueError, match="multiple of 32"):
        yolov4_tiny(100)
