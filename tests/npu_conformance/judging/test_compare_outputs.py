import numpy as np
import pytest

from npu_conformance import Graph
from npu_conformance.core.files import plain_json
from npu_conformance.core.records import Table
from npu_conformance.core.verdict import Outcome, Verdict
from npu_conformance.judging.compare_outputs import constant_outputs, measure, only_copies
from npu_conformance.targets.tolerance import Bounds
from reference_compiler.tflite.model import Model, Quantization, Tensor


def model_of(draw):
    g = Graph(seed=0)
    return g.model(draw(g, g.input((1, 4), scale=0.5, zero_point=0)))


def errors(model, expected, actual, dtype):
    return measure(model, [(np.array([expected], dtype),)], [(np.array([actual], dtype),)])


QUANTISED = model_of(lambda g, x: g.activation(x, "relu"))
FLOAT_EDGE = model_of(lambda g, x: g.dequantize(x))


def test_an_error_does_not_wrap_around():
    assert errors(QUANTISED, [127, 0, 0, 0], [-128, 0, 0, 0], "int8")[0].max == 255


def test_each_bound_can_be_broken():
    (error,) = errors(QUANTISED, [5, 5, 5, 5], [3, 4, 5, 5], "int8")
    assert (error.differing, error.max, error.bias, error.mse) == (2, 2, -0.75, 1.25)
    assert error.breach(Bounds(2, 0.75, 1.25)) is None
    assert "tolerance is 1" in error.breach(Bounds(1))
    assert "bias" in error.breach(Bounds(2, bias=0.7))
    assert "squared" in error.breach(Bounds(2, mse=1.2))


def test_a_float_edge_is_measured_in_the_steps_of_its_codes():
    assert errors(FLOAT_EDGE, [0, 1, 2, 3], [0, 1, 2, 4], "float32")[0].max == 2
    assert errors(FLOAT_EDGE, [0, 1, 2, 3], [1e-30, 1, 2, 3], "float32")[0].max > 0
    assert not errors(FLOAT_EDGE, [0, 1, 2, 3], [-0.0, 1, 2, 3], "float32")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_a_number_is_within_no_tolerance(value):
    (error,) = errors(FLOAT_EDGE, [0, 1, 2, 3], [value, 1, 2, 3], "float32")
    assert error.breach(Bounds(1000))
    assert np.isfinite([error.max, error.bias, error.mse]).all()
    verdict = Verdict("case", Outcome.MISMATCH, max_error=int(error.max))
    assert Table(plain_json(verdict.to_json()), "a report").record(Verdict) == verdict


def test_the_next_index_is_not_nearly_right():
    (error,) = errors(model_of(lambda g, x: g.arg_max(x, 1)), 2, 3, "int32")
    assert error.breach(Bounds(5))


def test_an_output_is_constant_only_if_it_is_in_every_run():
    ones, twos, single = np.ones(3), np.full(3, 2), np.ones(1)
    assert constant_outputs([(ones, ones), (ones, twos)]) == [0]
    assert constant_outputs([(single,)]) == []


@pytest.mark.parametrize(
    ("build", "copies"),
    [
        (lambda g, x: g.max_pool2d(g.reshape(x, (1, 2, 8, 4))), True),
        (lambda g, x: g.max_pool2d(x, activation="relu6"), False),
        (lambda g, x: g.average_pool2d(x), False),
        (lambda g, x: g.concatenation([x, g.input(x.shape, scale=2 * x.scale)], like=x), False),
    ],
)
def test_only_what_computes_can_round(build, copies):
    g = Graph(seed=0, dtype="uint8")
    assert only_copies(g.model(build(g, g.input((1, 4, 4, 4))))) == copies


@pytest.mark.parametrize("byte", [0, 255])
def test_a_bool_must_be_the_same_byte_whatever_the_tolerance(byte):
    output = Tensor("", (2,), "bool", Quantization.per_tensor(1, 0))
    expected, actual = ([(np.array([1, each], np.uint8).view(bool),)] for each in (1, byte))
    (error,) = measure(Model((), (), (output,)), expected, actual)
    assert (error.differing, error.breach(Bounds(255))) == (
        1,
        "an output that is not quantised must be exact",
    )
