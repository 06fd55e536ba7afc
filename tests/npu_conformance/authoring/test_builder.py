import math
import tracemalloc

import numpy as np
import pytest

from npu_conformance import Graph
from npu_conformance.authoring import portable
from npu_conformance.authoring.attempts import lively_case
from npu_conformance.authoring.liveliness import dullness
from npu_conformance.authoring.stimuli import STIMULI, random_runs
from npu_conformance.authoring.stream import Stream
from npu_conformance.oracles import load_oracle

IMAGE = (1, 6, 5, 4)


def test_the_stream_is_splitmix64():
    stream = Stream(0)
    stream._state = 1234567
    assert [stream.integer(0, 2**64 - 1) for _ in range(2)] == [6457827717110365317, 3203168211198807973]


def test_a_block_of_the_stream_equals_single_draws():
    block, single = Stream("seed"), Stream("seed")
    assert block.integers(-5, 300, (4, 5)).ravel().tolist() == [single.integer(-5, 300) for _ in range(20)]
    assert block.integer(0, 10**9) == single.integer(0, 10**9)


@pytest.mark.parametrize(("name", "low"), [("exp", -30), ("tanh", -30), ("log", 1e-6)])
def test_portable_functions_agree_with_libm(name, low):
    x = np.linspace(low, 30, 501)
    np.testing.assert_allclose(getattr(portable, name)(x), [getattr(math, name)(v) for v in x], 1e-6, 1e-6)


@pytest.mark.parametrize("stimulus", STIMULI)
@pytest.mark.parametrize("dtype", ["int8", "int16", "uint8"])
def test_stimuli_stay_within_the_type(stimulus, dtype):
    g = Graph(dtype=dtype, runs=3)
    for shape in [(), (1,), IMAGE]:
        codes = g.codes(g.input(shape, stimulus))
        assert codes.shape == (3, *shape)
        assert np.iinfo(dtype).min <= codes.min() <= codes.max() <= np.iinfo(dtype).max


def test_the_stimulus_codes_has_every_code_in_every_run():
    g = Graph()
    for run in g.codes(g.input((16, 16), "codes")):
        assert sorted(run.ravel()) == list(range(-128, 128))


def test_inputs_for_a_float_edge_span_its_quantisation():
    g = Graph()
    model = g.model(g.quantize(g.input((40, 40), dtype="float32"), scale=0.5, zero_point=-28))
    (values,), _ = random_runs(model, 2, seed=0)
    assert values.dtype == np.float32
    assert -50 <= values.min() < -49
    assert 76 < values.max() <= 77.5


def test_inputs_for_a_model_hold_its_shapes_valid_indices_and_divisors():
    g = Graph()
    rows = g.gather(g.input((7, 40)), g.indices((30,), 7))
    y = g.shape_as_input(g.reshape(g.div(rows, g.input((40,), "large", zero_point=-3)), (4, -1)))
    for _, indices, divisors, shape in random_runs(g.model(y), 8, seed=0):
        assert 0 <= indices.min() < 3 < indices.max() < 7
        assert not np.isin(divisors, [0, -3]).any()
        assert shape.tolist() == [4, 300]


def test_a_variable_keeps_what_is_assigned_after_the_output_is_made():
    g = Graph(dtype="integer", runs=5)
    total, step = g.variable((), 100), g.variable((), 1)
    y = g.read(total)
    g.assign(total, g.add(y, g.read(step)))
    g.assign(step, g.input((), [20, 300, 4000, 0]))
    g.previous(g.input((3,)))
    case = g.case(y)
    runs = load_oracle("litert").run(case.model, case.runs)
    assert [int(total) for (total,) in runs] == [100, 101, 121, 421, 4421]
    assert len(case.runs[0]) == 1


@pytest.mark.parametrize(
    "build",
    [
        lambda g: g.strided_slice(g.delay_line(g.previous(g.input((1, 2, 4))), 7), np.s_[:, :2]),
        lambda g: g.svdf(g.input((1, 4)), 8, memory=9),
    ],
    ids=["delay line", "SVDF"],
)
def test_a_sequence_goes_on_after_its_first_input_has_been_forgotten(build):
    case = lively_case("sequence", build, dtype="int8", runs=2)
    first, second = (
        load_oracle("litert").run(case.model, (start, *case.runs[1:])) for start in case.runs[:2]
    )
    differs = [not np.array_equal(a, b) for a, b in zip(first, second, strict=True)]
    assert differs[-3:] == [True, False, False]


def test_calibration_keeps_a_fused_clamp_inside_the_type():
    g = Graph()
    y = g.conv2d(g.input((1, 8, 8, 8)), 8, activation="relu6")
    codes = g.codes(y)
    assert -128 < codes.min() == y.zero_point
    assert 127 > codes.max() == y.zero_point + round(6 / y.scale)


def test_weights_fill_a_given_range():
    g = Graph()
    y = g.conv2d(g.input(IMAGE), 8, 3, range=(-300, 100))
    assert dullness(g.model(y), y, g.codes(y)) < 0.2
    assert np.ptp(g.codes(y)) > 200


def test_what_no_output_needs_is_left_out():
    g = Graph()
    g.conv2d(g.input(IMAGE), 3)
    case = g.case(y := g.max_pool2d(x := g.input(IMAGE)))
    assert (g.model(y).inputs, len(g.model(y).operators), len(case.runs[0])) == ((x,), 1, 1)


def test_concatenation_requantises_only_where_tflite_does_not():
    for dtype, names in [("int8", ["QUANTIZE", "CONCATENATION"]), ("uint8", ["CONCATENATION"])]:
        g = Graph(dtype=dtype)
        model = g.model(g.concatenation([g.input(IMAGE), g.input(IMAGE)]))
        assert [operator.name for operator in model.operators] == names


@pytest.mark.parametrize(
    ("values", "dull"),
    [
        (range(-100, 100), False),
        ([5] * 200, True),
        ([5] * 190 + [6] * 10, True),
        ([127, -128] * 55 + list(range(90)), True),
        ([-20] * 100 + list(range(100)), False),
        ([-20] * 160 + list(range(40)), True),
    ],
)
def test_dullness(values, dull):
    g = Graph()
    y = g.activation(
        g.input((200,)), "relu" if -20 in values[:1] else "leaky_relu", scale=0.1, zero_point=-20
    )
    assert (dullness(g.model(y), y, np.array(values)) > 1) == dull


def test_numpy_integers_build_the_same_model():
    def build(number):
        g = Graph()
        x = g.conv2d(g.input(IMAGE), 3, number(2))
        return g.case(g.mean(g.strided_slice(x, np.s_[:, number(1)]), number(1))).model

    assert build(np.int64) == build(int)


REFUSALS = {
    "would overflow or abort": lambda g, x: g.add(x, x, scale=1e-8),
    "CONV_2D: an output scale": lambda g, x: g.conv2d(x, 1, weight_scale=4.0, bias=3 * 2**27, scale=x.scale),
    "accumulator would overflow": lambda g, x: g.conv2d(x, 2, 3, bias=2**31 - 2),
    "without a bias": lambda g, x: g.conv2d(x, 2, bias=False),
    "sum to 512": lambda g, x: g.softmax(g.input((1, 600), scale=1e-5)),
    "negative value": lambda g, x: g.activation(x, "rsqrt"),
    "HARD_SWISH would overflow.*at least 2⁻⁸": lambda g, x: g.activation(
        x, "hard_swish", scale=x.scale * 300
    ),
    "can read outside": lambda g, x: g.resize_bilinear(x, 513),
    "not both": lambda g, x: g.resize_bilinear(x, 8, True, True),
    "inside every axis": lambda g, x: g.strided_slice(x, np.s_[:, 1:], offset=True),
    "aborts on a broadcast": lambda g, x: g.add(x, g.input(()), pot=True),
    "fixes the scale": lambda g, x: g.activation(x, "tanh", scale=0.1),
    "does not fit in 6": lambda g, x: g.max_pool2d(x, 7),
    "cannot combine": lambda g, x: g.mul(x, g.input((3,))),
    r"RESHAPE of shape \(1, 6, 5, 4\)": lambda g, x: g.reshape(x, (7,)),
    "not inside shape": lambda g, x: g.slice(x, (0, 4, 0, 0), (1, 3, 1, 1)),
    "has no axis 4": lambda g, x: g.mean(x, 4),
    "unknown activation 'rleu'": lambda g, x: g.activation(x, "rleu"),
    "unknown keyword 'kernal'": lambda g, x: g.conv2d(x, 2, kernal=3),
    "do not fit int8": lambda g, x: g.input((2,), [0, 200]),
    "whole numbers": lambda g, x: g.input((2,), [0.5, 1]),
    "cannot quantise": lambda g, x: g.input((2,), scale=0.0),
    "tensor of this graph": lambda g, x: g.add(x, Graph().input(IMAGE)),
    "needs an output": lambda g, x: g.model(x),
    "'strides': choose from .*weight_scale": lambda g, x: g.conv2d(x, 2, strides=2),
    "would be empty": lambda g, x: g.conv2d(x, 0),
    "0 groups": lambda g, x: g.conv2d(x, 2, groups=0),
    "one or two whole numbers": lambda g, x: g.conv2d(x, 2, (1, 2, 3)),
    "unknown padding '1'": lambda g, x: g.conv2d(x, 2, padding=1),
    "one tensor, not a value of type tuple": lambda g, x: g.conv2d(g.split(x, 2), 2),
    "needs a quantised input": lambda g, x: g.conv2d(g.dequantize(x), 2),
    "must have shape": lambda g, x: g.conv2d(x, 2, weights=g.input((2, 1, 1, 5))),
    "cannot read a scalar": lambda g, x: g.fully_connected(g.input(()), 2),
    "a shape is a tuple": lambda g, x: g.input((1, 2.5)),
    "a range is": lambda g, x: g.input((2,), range=(3, -3)),
    "3 equal parts": lambda g, x: g.split(x, 3),
    "has no axis 9": lambda g, x: g.unpack(x, 9),
    "of 0 or more for each axis": lambda g, x: g.pad(x, [(1, 1)]),
    "a multiple for each axis": lambda g, x: g.tile(x, (2,)),
    "takes numbers, slices": lambda g, x: g.strided_slice(x, np.s_[:, [1, 2]]),
    "only from int8 to int16": lambda g, x: g.softmax(x, dtype="uint8"),
    "one list": lambda g, x: g.concatenation(x, x),
    "no operator of this graph makes": lambda g, x: g.operands(x),
    r"too few for this graph's state: use Graph\(runs=6\)": lambda g, x: g.case(g.delay_line(x, 13)),
    "cannot hold int8": lambda g, x: g.assign(g.variable((3,)), x),
    "expected a variable": lambda g, x: g.read(x),
    "int8 input of rank 3": lambda g, x: g.lstm(x, 4),
    "power of two": lambda g, x: g.lstm(g.input((1, 2, 3)), 4, cell_scale=0.001),
    "memory and rank of 1 or more": lambda g, x: g.svdf(g.input((1, 3)), 4, memory=0),
    "DIV by code 0": lambda g, x: g.div(x, g.input(IMAGE, "small")),
    "shifts by 32": lambda g, x: g.div(x, g.input(IMAGE, "large"), scale=50.0),
    "NEG ignores the zero point": lambda g, x: g.neg(g.input(IMAGE, zero_point=3)),
    "NEG: a result would overflow int8": lambda g, x: g.neg(g.input(IMAGE, "ends", zero_point=0)),
    "MUL: a result would overflow int32": lambda g, x: g.mul(*[g.input((), 2**16, "integer")] * 2),
    "has no scale": lambda g, x: g.input((2,), dtype="integer", scale=0.5),
    "scale of 1 or more": lambda g, x: g.compare(x, "less", g.input((), scale=1.0)),
    "needs a bool tensor": lambda g, x: g.select(x, x, x),
    "takes no bool": lambda g, x: g.sum(g.cast(x, "bool"), 1),
    "cannot choose between": lambda g, x: g.select(g.input((4,), dtype="bool"), x, x),
    "from 0 to below 6": lambda g, x: g.gather(x, [0, 6], axis=1),
    "not 5 distinct": lambda g, x: g.indices((5,), 4, distinct=True),
    "SCATTER_ND: a result": lambda g, x: g.scatter_nd([[1], [1]], g.input((2,), 100, zero_point=0), (3,)),
    "does not divide into blocks": lambda g, x: g.space_to_batch_nd(x, (2, 2)),
    "does not fill blocks": lambda g, x: g.batch_to_space_nd(x, (2, 2)),
    "needs a scalar": lambda g, x: g.fill((2, 2), x),
    "do not fit int4": lambda g, x: g.conv2d(x, 1, weights=8, weight_dtype="int4"),
    "no constant operand gives": lambda g, x: g.shape_as_input(g.add(x, x)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_the_builder_refuses_what_tflite_gets_wrong_or_cannot_run(message):
    g = Graph()
    with pytest.raises(ValueError, match=message):
        REFUSALS[message](g, g.input(IMAGE))


def test_a_large_convolution_needs_a_few_copies_of_its_tensors():
    """All its patches at once would be nine more."""
    tracemalloc.start()
    try:
        g = Graph()
        y = g.conv2d(g.input((1, 1000, 32, 16)), 16, 3)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5 * g.codes(y).nbytes
