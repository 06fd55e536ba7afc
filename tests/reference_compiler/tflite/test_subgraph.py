from dataclasses import replace

import numpy as np

from npu_conformance.oracles import load_oracle
from reference_compiler.tflite.mending import mend
from reference_compiler.tflite.model import Model
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.subgraph import activations_by_tensor, cut, expose_intermediates
from reference_compiler.tflite.writer import write_model
from tests.reference_compiler.tflite.samples import activation, ramp, single, weights


def diamond():
    x = activation((2, 3))
    (a,) = single("MUL", x, weights((3,))).operators
    (b,) = single("RELU", a.output).operators
    (c,) = single("ADD", b.output, a.output).operators
    return Model((a, b, c), (x,), (c.output,))


def test_a_cut_exposes_what_the_rest_of_the_model_needs():
    model = diamond()
    a, b, c = model.operators
    assert (cut(model, [a, b]).inputs, cut(model, [a, b]).outputs) == (model.inputs, (a.output, b.output))
    assert (cut(model, [b, c]).inputs, cut(model, [b, c]).outputs) == ((a.output,), (c.output,))
    assert cut(model, [c]).inputs == (b.output, a.output)
    assert cut(replace(model, outputs=(b.output,)), [b, c]).outputs == (b.output, c.output)


def test_exposing_intermediates_changes_only_the_outputs():
    exposed = read_model(expose_intermediates(write_model(diamond())))
    assert exposed.outputs == tuple(operator.output for operator in exposed.operators)
    assert write_model(replace(exposed, outputs=exposed.outputs[-1:])) == write_model(diamond())


def test_each_layer_of_a_real_model_reproduces_its_activation(models):
    oracle = load_oracle("litert")
    for name in ("zoo/person_detect", "zoo/rnnoise_INT8", "out_of_scope/mww_v2_okay_nabu"):
        data, _ = mend((models / f"{name}.tflite").read_bytes())
        model = read_model(data)
        values = activations_by_tensor(model, ramp(model), oracle.activations(data, [ramp(model)])[0])
        for layer in (
            cut(model, [operator])
            for operator in model.operators
            if "VAR" not in operator.name and operator.options
        ):
            (outputs,) = oracle.run(write_model(layer), [tuple(values[tensor] for tensor in layer.inputs)])
            assert all(map(np.array_equal, outputs, (values[tensor] for tensor in layer.outputs)))
