"""The forms in which a model can be stored, read back with LiteRT's own schema."""

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import ModelT
from npu_conformance.cases import files

from npu_conformance import Graph
from npu_conformance.oracles import load_oracle
from reference_compiler.tflite.writer import FORMS, write_model


def case(*forms):
    g = Graph(runs=4)
    g.store_with(*forms)
    x = g.add(g.input((2, 3)), g.constant((), 5))
    return g.case(g.transpose(g.mul(g.previous(x), g.constant((1,), 5)), (1, 0)))


def tensors(file):
    return file.subgraphs[0].tensors


def constants(file):
    return [each.buffer for each in tensors(file) if file.buffers[each.buffer].data is not None]


SIGNS = {
    "no_empty_lists": lambda file: file.subgraphs[0].operators[0].inputs is None,
    "no_names": lambda file: not any(each.name for each in tensors(file)),
    "shared_buffers": lambda file: len(set(constants(file))) < len(constants(file)),
    "empty_tables": lambda file: all(each.quantization and each.buffer for each in tensors(file)),
    "short_codes": lambda file: all(code.builtinCode != 18 for code in file.operatorCodes),
    "reversed_tensors": lambda file: file.subgraphs[0].inputs[0] == len(tensors(file)) - 1,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_changes_the_file_in_its_own_way_and_not_the_model(form):
    plain, stored = case(), case(form)
    file = ModelT.InitFromPackedBuf(stored.model, 0)
    assert [name for name, shows in SIGNS.items() if shows(file)] == [form]
    assert write_model(stored.read(), ["no_names"]) == write_model(plain.read(), ["no_names"])
    assert np.array_equal(*(load_oracle("litert").run(each.model, each.runs) for each in (plain, stored)))


def test_the_suite_has_cases_in_every_form():
    assert files.FORMS == FORMS


def test_an_unknown_form_is_refused():
    with pytest.raises(ValueError, match="no_name"):
        Graph().store_with("no_name")
