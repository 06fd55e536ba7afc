"""Forms of state and indexing that `Graph` does not build."""

from dataclasses import replace

import numpy as np
import pytest

from npu_conformance.authoring.stimuli import random_runs
from npu_conformance.evaluator import Evaluation
from npu_conformance.judging.user_inputs import random_inputs
from npu_conformance.oracles import OracleRefusal, load_oracle
from reference_compiler.tflite.model import Model, Operator, Tensor
from reference_compiler.tflite.operators.stateful import LSTM
from reference_compiler.tflite.writer import write_model
from tests.reference_compiler.tflite.samples import activation, constant, sample, single


def handle(name, container=""):
    return Operator(
        "VAR_HANDLE", (), (Tensor("", (), "resource"),), {"container": container, "shared_name": name}
    )


def read(variable, value):
    return Operator("READ_VARIABLE", variable.outputs, (value,))


def assign(variable, value):
    return Operator("ASSIGN_VARIABLE", (variable.output, value), ())


def two_names_that_join_alike():
    a, b = handle("b", "a"), handle("a/b")
    x, z, r = (activation((4,)) for _ in range(3))
    return Model((a, b, assign(a, x), assign(b, z), read(a, r)), (x, z), (r,))


def state_as_an_output():
    model = sample(LSTM)
    return replace(model, outputs=(*model.outputs, *(t for t in model.tensors if t.variable)))


def indices_without_coordinates():
    return single("SCATTER_ND", activation((2, 0), "int32"), activation((2, 3), "int32"), constant([3]))


@pytest.mark.parametrize(
    "build", [two_names_that_join_alike, state_as_an_output, indices_without_coordinates]
)
def test_the_evaluator_agrees_with_litert(build):
    model = build()
    runs, evaluation = random_runs(model, 3, 0), Evaluation(model)
    for run, expected in zip(runs, load_oracle("litert").run(write_model(model), runs), strict=True):
        np.testing.assert_equal(evaluation.run(run), expected)


@pytest.mark.parametrize(("step", "scaled", "runs"), [(1, False, 15), (3, False, 7), (3, True, 15)])
def test_a_delay_line_that_slices_first_gets_runs_for_its_depth(step, scaled, runs):
    variable, held, x = handle("v"), activation((1, 12, 4)), activation((1, step, 4))
    loop = single("SLICE", held, constant([0, step, 0]), constant([1, 12 - step, 4])).operators
    if scaled:
        loop += single("MUL", loop[-1].output, loop[-1].output).operators
    loop += (Operator("CONCATENATION", (loop[-1].output, x), (activation((1, 12, 4)),), {"axis": 1}),)
    model = Model((variable, read(variable, held), *loop, assign(variable, loop[-1].output)), (x,), (held,))
    assert len(random_inputs(model, model)) == runs


def test_int4_that_litert_does_not_unpack_gives_no_expected_values():
    x = activation((2, 4))
    model = single("PRELU", x, replace(x, data=np.full(x.shape, 3, np.int8), packed=True))
    with pytest.raises(OracleRefusal, match="without unpacking"):
        load_oracle("litert").run(write_model(model), random_runs(model, 1, 0))
