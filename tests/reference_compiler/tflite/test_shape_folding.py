from dataclasses import replace

import numpy as np
import pytest

from npu_conformance import Graph
from npu_conformance.oracles import load_oracle
from reference_compiler.tflite.model import InvalidModel, Model, Operator, Tensor
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.shape_folding import fold_shapes, implied_inputs
from reference_compiler.tflite.validation import validate
from reference_compiler.tflite.writer import write_model
from tests.reference_compiler.tflite.samples import activation, constant, ramp, sample, single


def flattening(columns):
    """x.reshape(x.shape[0], columns), as the converter writes it."""
    x = activation((2, 3, 4))
    shape = Operator("SHAPE", (x,), (Tensor("", (3,), "int32"),))
    bounds = constant([0]), constant([1]), constant([1])
    (batch,) = single("STRIDED_SLICE", shape.output, *bounds, shrink_axis_mask=1).operators
    (pack,) = single("PACK", batch.output, constant(columns), values_count=2).operators
    reshape = Operator("RESHAPE", (x, pack.output), (activation((2, 12)),), {"new_shape": ()})
    return Model((shape, batch, pack, reshape), (x,), reshape.outputs)


def test_a_computed_shape_becomes_a_constant():
    (reshape,) = fold_shapes(flattening(12)).operators
    assert reshape.inputs[1].data.tolist() == [2, 12]


def test_a_computed_shape_that_does_not_fit_is_refused():
    with pytest.raises(InvalidModel, match=r"RESHAPE.*cannot become \(2, 13\)"):
        fold_shapes(flattening(13))


def test_a_shape_that_is_an_output_is_still_computed():
    model = flattening(12)
    model = replace(model, outputs=model.operators[2].outputs)
    assert [operator.name for operator in fold_shapes(model).operators] == ["PACK", "RESHAPE"]


TOLD = {
    "size": (lambda g, x: g.slice(x, (0, 1, 0), (2, -1, 3)), [2, 3, 3]),
    "multiples": (lambda g, x: g.tile(x, (1, 3, 2)), [1, 3, 2]),
    "axis": (lambda g, x: g.split(x, 2, -2)[1], [1]),
    "sizes": (lambda g, x: g.split_v(x, [-1, 2], 2)[1], [4, 2]),
    "axes": (lambda g, x: g.sum(x, [-1, 0], keep_dims=True), [0, 2]),
    "order": (lambda g, x: g.transpose(x, (2, 0, 1)), [2, 0, 1]),
}


@pytest.mark.parametrize(("layer", "values"), TOLD.values(), ids=TOLD)
def test_a_parameter_that_the_shapes_tell_may_be_an_input(layer, values):
    g = Graph()
    y = layer(g, g.input((2, 4, 6)))
    constant, case = g.case(y), g.case(g.shape_as_input(y))
    (told,) = implied_inputs(case.read()).values()
    assert told.ravel().tolist() == values
    folded = write_model(fold_shapes(case.read()))
    runs = [(constant.model, constant.runs), (case.model, case.runs), (folded, case.runs)]
    expected, *others = (load_oracle("litert").run(*each)[0][0] for each in runs)
    assert all(np.array_equal(each, expected) for each in others)


@pytest.mark.parametrize("layer", [lambda g, x: g.transpose(x, (1, 0, 2)), lambda g, x: g.sum(x, [0])])
def test_a_parameter_that_the_shapes_leave_open_is_not_guessed(layer):
    g = Graph()
    with pytest.raises(ValueError, match="no constant operand gives"):
        g.shape_as_input(layer(g, g.input((4, 4, 6))))


@pytest.mark.parametrize("layer", [layer for layer, _ in TOLD.values()], ids=TOLD)
def test_a_shape_that_only_holds_a_place_tells_nothing(layer):
    g = Graph()
    (operator,) = (model := g.model(g.shape_as_input(layer(g, g.input((2, 4, 6)))))).operators
    outputs = tuple(replace(each, shape=(1, 1, 1), unsized=True) for each in operator.outputs)
    dynamic = Model((replace(operator, outputs=outputs),), model.inputs, outputs)
    assert implied_inputs(read_model(write_model(dynamic))) == {}


def test_a_static_model_is_left_alone():
    model = sample("RESHAPE")
    assert fold_shapes(model) is model


@pytest.mark.extra
def test_what_the_converter_makes_of_a_dynamic_batch_folds_away():
    tf = pytest.importorskip("tensorflow")
    layers = tf.keras.layers
    network = tf.keras.Sequential(
        [
            layers.Input((4, 4, 2)),
            layers.Conv2DTranspose(3, 3, strides=2),
            layers.UpSampling2D(interpolation="bilinear"),
            layers.Reshape((-1, 6)),
        ]
    )
    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[np.linspace(-1, 1, 32, dtype="float32").reshape(1, 4, 4, 2)]]
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    data = converter.convert()

    model = read_model(data)
    validate(model)
    assert "SHAPE" in {operator.name for operator in model.operators}
    folded = write_model(fold_shapes(model))
    expected, found = (load_oracle("litert").run(each, [ramp(model)])[0][0] for each in (data, folded))
    assert np.array_equal(found, expected)
