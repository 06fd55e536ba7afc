"""Booleans, plain integers, indices, int4 weights and shapes that are inputs."""

from dataclasses import replace

import numpy as np
import pytest

from npu_conformance import Graph
from npu_conformance.backends.faulty.fault import Fault
from npu_conformance.diagnosis.diagnose import Diagnostician
from reference_compiler.tflite.shape_folding import implied_inputs


def diagnosed(faulty, name, effect, build):
    g = Graph(seed="raw")
    runner = faulty(Fault("", "", (name,), "", lambda s: True, effect))
    diagnostician = Diagnostician(runner)
    return diagnostician, *diagnostician.diagnose(runner.judge(g.case(build(g), id="raw")))


def int4_layer(g):
    return g.fully_connected(g.input((2, 15)), 7, weight_dtype="int4")


def choice(g):
    x, y = (g.input((4, 32), scale=0.5, zero_point=0) for _ in range(2))
    levels = (g.input((4, 32), np.arange(128).reshape(4, 32) % count, like=x) for count in (5, 7))
    return g.select(g.compare(next(levels), "greater", next(levels)), x, y)


def scatter(g):
    return g.scatter_nd(
        np.array([[1], [3], [1]]), g.input((3, 8), np.arange(24).reshape(3, 8), zero_point=0), (4, 8)
    )


def other_halves(s):
    swapped = np.pad(s.w.data.ravel(), (0, 1)).reshape(-1, 2)[:, ::-1].ravel()[:-1]
    return s.run({1: s.holding(s.w, swapped.reshape(s.w.shape))})


@pytest.mark.parametrize(
    ("name", "effect", "build", "text"),
    [
        ("FULLY_CONNECTED", other_halves, int4_layer, "the two int4 weights in each byte change places"),
        ("GREATER", lambda s: s.run(name="GREATER_EQUAL"), choice, "it is GREATER_EQUAL"),
        ("SELECT", lambda s: s.run({1: s.op.inputs[2], 2: s.w}), choice, "the operands change places"),
        (
            "SCATTER_ND",
            lambda s: s.run({0: s.holding(s.x, s.x.data[1:]), 1: s.holding(s.w, s.value(s.w)[1:])}),
            scatter,
            "of several updates at one index, the last stands alone",
        ),
        (
            "SPACE_TO_BATCH_ND",
            lambda s: s.run({0: s.quantized(s.x, None)}, output=replace(s.y, quantization=None)),
            lambda g: g.space_to_batch_nd(g.input((1, 6, 6, 4), zero_point=-9), (2, 2), ((2, 2), (0, 2))),
            "the padding is 0 rather than the input zero point (-9)",
        ),
        (
            "DIV",
            lambda s: s.value(s.x) // s.value(s.w),
            lambda g: g.div(g.input((4, 16), dtype="integer"), g.input((4, 16), "large", dtype="integer")),
            "the quotient is rounded down",
        ),
        (
            "CAST",
            lambda s: s.clamped(s.value(s.x)),
            lambda g: g.cast(g.input((4, 16), dtype="int16"), "int8"),
            "a value beyond the range of int8 saturates",
        ),
    ],
)
def test_the_cause_is_named_at_its_operator(faulty, name, effect, build, text):
    found = diagnosed(faulty, name, effect, build)[1]
    assert found.operator == name
    assert found.text.startswith(f"exact if {text}")


def test_a_wrong_index_that_stops_the_next_operator_is_no_fusion_bug(faulty):
    def build(g):
        return g.gather(g.input((8, 4)), g.arg_max(g.input((6, 8)), axis=1), axis=0)

    found = diagnosed(faulty, "ARG_MAX", lambda s: s.right + 100, build)[1]
    assert (found.kind, found.operator) == ("unknown", "ARG_MAX")


def shrunk(faulty, name, build):
    diagnostician, found, location = diagnosed(faulty, name, lambda s: s.right ^ 64, build)
    return diagnostician.reproduce(found, location.trial, 30)


def test_int4_weights_stay_int4(faulty):
    weights = shrunk(faulty, "FULLY_CONNECTED", int4_layer).model.operators[0].inputs[1]
    assert (weights.packed, weights.size) == (True, 1)


def test_indices_follow_the_axis_that_is_cropped(faulty):
    smallest = shrunk(faulty, "GATHER", lambda g: g.gather(g.input((32, 2)), np.array([31, 30]), axis=0))
    source, indices = smallest.model.operators[0].inputs
    assert (source.shape, indices.data.tolist()) == ((1, 1), [0])


def test_a_divisor_is_not_cleared(faulty):
    smallest = shrunk(faulty, "DIV", lambda g: g.div(g.input((2, 4)), g.input((2, 4), "large", zero_point=3)))
    assert all((divisor != 3).all() for _, divisor in smallest.case.runs)


def test_an_order_of_axes_that_is_an_input_can_still_be_told_from_the_shapes(faulty):
    smallest = shrunk(
        faulty, "TRANSPOSE", lambda g: g.shape_as_input(g.transpose(g.input((4, 5, 6)), (1, 2, 0)))
    )
    assert [order.tolist() for order in implied_inputs(smallest.model).values()] == [[1, 2, 0]]
    assert smallest.model.outputs[0].size < 4 * 5 * 6


def test_a_shape_stays_an_input_and_follows_the_output(faulty):
    def build(g):
        return g.shape_as_input(g.transpose_conv(g.input((1, 4, 4, 2)), 2, 3, stride=2))

    smallest = shrunk(faulty, "TRANSPOSE_CONV", build)
    (shape,) = implied_inputs(smallest.model)
    assert smallest.model.outputs[0].size < 8 * 8
    assert tuple(smallest.case.runs[0][smallest.model.inputs.index(shape)]) == smallest.model.outputs[0].shape
