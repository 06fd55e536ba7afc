from dataclasses import replace

import numpy as np
import pytest

from npu_conformance import Graph
from npu_conformance.core.case import Case
from reference_compiler import MachineError, Program, UnsupportedModel, compile_model, run_program
from reference_compiler.ir.stage import Gather
from reference_compiler.lowering import sorting
from reference_compiler.lowering.operators import indexing
from reference_compiler.tflite.model import Model, Quantization
from reference_compiler.tflite.operators.stateful import LSTM
from reference_compiler.tflite.writer import write_model
from tests.reference_compiler.checking import compiled, exact, geometry
from tests.reference_compiler.tflite.samples import (
    IMAGE,
    activation,
    constant,
    delay,
    lstm_operands,
    sample,
    single,
    weights,
)


def test_a_run_starts_from_the_state_that_it_is_given_and_by_default_from_the_first():
    program = Program.from_bytes(compile_model(write_model(delay())).to_bytes())
    x = np.full(IMAGE, 7, np.int8)
    first = run_program(program, [x])
    assert (first.outputs[0] == 1).all()
    assert (run_program(program, [x], state=first.state).outputs[0] == 7).all()
    assert (run_program(program, [x]).outputs[0] == 1).all()
    with pytest.raises(ValueError, match="state must be the 96 bytes that an earlier run"):
        run_program(program, [x], state=b"")


@pytest.mark.parametrize("exponent", range(-15, -8))
@pytest.mark.parametrize("time_major", [False, True])
def test_an_lstm_with_any_cell_scale(exponent, time_major):
    g = Graph(seed=exponent, runs=5)
    y = g.lstm(g.input((2, 2, 5)), 9, time_major=time_major, cell_scale=2.0**exponent)
    exact(g.case(y), geometry(), threads=2)


def test_a_variable_that_is_read_before_it_has_a_value_is_refused():
    model = delay()
    with pytest.raises(UnsupportedModel, match="the variable 'last' is read before anything assigns it"):
        compile_model(write_model(Model(model.operators[1:], model.inputs, model.outputs)))


@pytest.mark.parametrize(
    ("slot", "change", "cause"),
    [
        (16, lambda _: weights((3, 3)), "no peephole, projection, layer norm"),
        (19, lambda cell: replace(cell, quantization=Quantization.per_tensor(3e-4, 0)), "a power of two"),
    ],
)
def test_an_lstm_that_converters_do_not_write_is_refused(slot, change, cause):
    operands = list(lstm_operands("int8"))
    operands[slot] = change(operands[slot])
    with pytest.raises(UnsupportedModel, match=cause):
        compile_model(write_model(single(LSTM, *operands)))


@pytest.mark.parametrize("index", [-1, 6])
def test_an_index_out_of_bounds_stops_the_machine_as_it_stops_tflite(index):
    x, indices = sample("GATHER").operators[0].inputs
    program = compile_model(write_model(single("GATHER", x, replace(indices, data=None), axis=2)))
    with pytest.raises(MachineError, match="an index that is negative, or not below"):
        run_program(program, [np.zeros(IMAGE, np.int8), np.array([[0, 5], [index, 1]], np.int32)])


@pytest.mark.parametrize(
    ("dtype", "count", "rest"), [("int8", 16, ()), ("int32", 37, (3,)), ("bool", 1, (2, 9))]
)
def test_a_large_scatter_sorts_its_indices(monkeypatch, dtype, count, rest):
    monkeypatch.setattr(indexing, "_MOST_COMPARISONS", 0)
    monkeypatch.setattr(sorting, "INT32_MAX", 12 * 32)
    updates = replace(activation((count, *rest), dtype), quantization=None)
    model = single("SCATTER_ND", activation((count, 2), "int32"), updates, constant([3, 4, *rest]))
    random = np.random.default_rng(0)
    run = (
        random.integers(0, (3, 4), (count, 2), np.int32),
        random.integers(-9, 9, updates.shape).astype(dtype),
    )
    unit = compiled(Case("scatter", write_model(model), (run,)), geometry(), threads=2).unit
    assert any(isinstance(stage, Gather) for stage in unit.passes[0].stages)
