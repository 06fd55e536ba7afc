"""A user's model as cases: its signatures, their inputs, and layers that cannot be checked."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from npu_conformance import Graph, Unsupported
from npu_conformance.authoring.stimuli import random_runs
from npu_conformance.core.case import Case
from npu_conformance.core.errors import BadInput
from npu_conformance.hosting.oracle_process import IsolatedOracle
from npu_conformance.judging.user_inputs import Given, load_given
from npu_conformance.judging.user_models import UserModel
from reference_compiler.tflite.model import Model, Operator, Tensor
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.writer import write_model
from tests.npu_conformance.judging.signed import binary, signed

A, B = np.arange(16, dtype=np.int8).reshape(2, 1, 8)


@pytest.fixture(scope="module")
def oracle():
    oracle = IsolatedOracle("litert")
    yield oracle
    oracle.close()


@pytest.fixture
def cases(oracle):
    def builders(data, given=()):
        return {
            spec.id: spec.build for spec in UserModel("m", "m.tflite", lambda: data, given, oracle).specs()
        }

    return builders


def test_each_signature_is_a_model_that_computes_what_litert_does_for_it(cases, oracle):
    data = signed(**{"encode": binary("add"), "de code": binary("sub"), "de/code": binary("mul", (2, 3))})
    found = cases(data)
    assert list(found) == [
        *("m", "m[layer0-add]"),
        *("m@de_code", "m@de_code[layer0-sub]"),
        *("m@de_code-2", "m@de_code-2[layer0-mul]"),
    ]
    assert found["m"]().digest == Case("m", data, random_runs(read_model(data), 2, "model")).digest
    whole = Interpreter(model_content=data, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    for case_id, key in {"m@de_code": "de code", "m@de_code-2": "de/code"}.items():
        case = found[case_id]()
        left, right = case.runs[0]
        expected = whole.get_signature_runner(key)(left=left, right=right)["result"]
        assert np.array_equal(oracle.outputs(case.model, case.runs)[0][0], expected)
        alone = schema.ModelT.InitFromPackedBuf(case.model)
        assert [(s.signatureKey.decode(), s.subgraphIndex) for s in alone.signatureDefs] == [(key, 0)]
        assert len(alone.subgraphs) == 1


def test_a_signature_keeps_the_subgraphs_that_it_calls(cases, oracle):
    def call_once(file):
        code, call = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode, code.deprecatedBuiltinCode = schema.BuiltinOperator.CALL_ONCE, 127
        call.opcodeIndex, call.inputs, call.outputs = len(file.operatorCodes), [], []
        call.builtinOptionsType = schema.BuiltinOptions.CallOnceOptions
        call.builtinOptions = schema.CallOnceOptionsT()
        call.builtinOptions.initSubgraphIndex = 2
        start = schema.SubGraphT()
        start.tensors, start.inputs, start.outputs, start.operators = [], [], [], []
        file.operatorCodes.append(code)
        file.subgraphs[1].operators.insert(0, call)
        file.subgraphs.append(start)

    found = cases(signed(change=call_once, first=binary("add"), second=binary("sub")))
    case = found["m@second"]()
    assert np.array_equal(oracle.outputs(case.model, case.runs), oracle.outputs(binary("sub"), case.runs))
    assert sum("@" in case_id and "[" not in case_id for case_id in found) == 1


def test_a_signature_that_leads_nowhere_is_refused(cases):
    with pytest.raises(BadInput, match=r"m\.tflite: .*signature 'b' refers to subgraph 1"):
        cases(signed(change=lambda file: file.subgraphs.pop(), a=binary("add"), b=binary("sub")))


def test_inputs_go_by_the_names_of_a_models_only_signature(cases):
    data = signed(only=binary("sub"))
    assert np.array_equal(cases(data, [Given({"right": B, "left": A}, "a.npz")])["m"]().runs, [(A, B)])
    with pytest.raises(BadInput, match=r"a\.npz: name the arrays .* calls them left, right"):
        cases(data, [Given({"right": B, "lift": A}, "a.npz")])


def test_a_file_goes_to_the_signature_of_its_folder_or_else_to_all_that_it_fits(cases, tmp_path):
    data = signed(a=binary("add"), b=binary("sub"), c=binary("mul", (2, 3)))
    (tmp_path / "b").mkdir()
    np.savez(tmp_path / "all.npz", left=A, right=B)
    np.savez(tmp_path / "b/own.npz", left=B, right=B)
    found = cases(data, load_given(tmp_path))
    assert np.array_equal(found["m"]().runs, [(A, B)])
    assert np.array_equal(found["m@b"]().runs, [(A, B), (B, B)])
    assert "random inputs" in found["m@c"]().notes[0]
    np.savez(tmp_path / "odd.npz", left=A[0], right=B[0])
    with pytest.raises(BadInput, match=r"odd\.npz: for signature a, input 0 has shape .* for signature c"):
        cases(data, load_given(tmp_path))


def integers(*shape, data=None):
    return Tensor("", shape, "int32", data=None if data is None else np.array(data, np.int32))


def with_operators(model, **builtins):
    """Each TANH in turn becomes one of these operators, which the writer does not have."""

    def change(file):
        (graph,) = file.subgraphs
        tanhs = [
            operator
            for operator in graph.operators
            if file.operatorCodes[operator.opcodeIndex].builtinCode == schema.BuiltinOperator.TANH
        ]
        for operator, (name, custom) in zip(tanhs, builtins.items(), strict=True):
            code = schema.OperatorCodeT()
            code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, name)
            code.customCode, operator.opcodeIndex = custom, len(file.operatorCodes)
            file.operatorCodes.append(code)

    return signed(change=change, main=write_model(model))


def test_a_layer_gets_its_true_shape_or_is_not_checked_where_the_oracle_shows_nothing(cases):
    x = Graph(seed="shapes").input((2, 3))
    folded, opaque, y, z = integers(2), integers(2), replace(x), replace(x)
    operators = (
        Operator("TANH", (x,), (folded,)),
        Operator("TANH", (x,), (opaque,)),
        Operator("RESHAPE", (x, folded), (y,)),
        Operator("RESHAPE", (y, opaque), (z,)),
    )
    found = cases(with_operators(Model(operators, (x,), (z,)), SHAPE=None, CUSTOM="AcmeOp"))
    assert [run[1].tolist() for run in found["m[layer2-reshape]"]().runs] == [[2, 3]] * 2
    with pytest.raises(Unsupported, match="input 1 sets the shape of RESHAPE, so it cannot be random"):
        found["m[layer3-reshape]"]()


def test_an_input_of_the_model_from_which_paddings_are_computed_is_never_random(cases):
    x = Graph(seed="paddings").input((2,))
    flat, paddings, y = integers(2), integers(1, 2), replace(x, shape=(5,))
    reshape = Operator("RESHAPE", (flat, integers(2, data=[1, 2])), (paddings,))
    data = write_model(Model((reshape, Operator("PAD", (x, paddings), (y,))), (x, flat), (y,)))
    with pytest.raises(Unsupported, match=r"input 1 sets the paddings of PAD.*--npu-inputs"):
        cases(data)["m"]()
    with pytest.raises(Unsupported, match="input 1 sets the paddings of PAD"):
        cases(data)["m[layer1-pad]"]()
    given = [Given([A[0, :2], np.array([1, 2], np.int32)], "inputs")]
    assert cases(data, given)["m[layer1-pad]"]().runs[0][1].tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("change", "cause"), [({"dtype": "int4"}, r"type int4 \(weights\)"), ({"variable": True}, "reads state")]
)
def test_a_layer_that_cannot_stand_alone_says_why(cases, change, cause):
    g = Graph(seed="int4")
    model = g.model(g.fully_connected(g.input((1, 6)), units=4))
    (operator,) = model.operators
    source, weights, bias = operator.inputs
    changed = replace(operator, inputs=(source, replace(weights, data=None, **change), bias))
    with pytest.raises(Unsupported, match=cause):
        cases(write_model(replace(model, operators=(changed,))))["m[layer0-fully_connected]"]()


def test_a_model_is_cut_before_the_custom_operators_that_end_it(cases, oracle):
    g = Graph(seed="tail")
    body = g.conv2d(g.input((1, 4, 4, 3)), 4)
    decoded, other = g.reshape(g.activation(body, "tanh"), (64,)), g.max_pool2d(body, 2)
    found = cases(with_operators(g.model(decoded, other), CUSTOM="Decoder"))
    head = found["m[before1-decoder]"]()
    assert [operator.name for operator in read_model(head.model).operators] == ["CONV_2D", "MAX_POOL_2D"]
    assert "cut before the custom operator Decoder (operator 1)" in head.notes[0]
    uncut = write_model(g.model(body, other))
    for ours, theirs in zip(*(oracle.outputs(each, head.runs) for each in (head.model, uncut)), strict=True):
        assert all(map(np.array_equal, ours, theirs))

    goes_on = with_operators(g.model(g.softmax(decoded)), CUSTOM="Decoder")
    assert not any("before" in case_id for case_id in cases(goes_on))


@pytest.mark.parametrize("rows", [1, 50])
def test_random_indices_are_within_bounds_and_a_layer_gets_more_than_the_first(cases, rows):
    g = Graph(seed="embedding")
    found = cases(g.case(g.gather(g.constant((rows, 4)), g.indices((40,), rows))).model)
    whole, layer = (np.unique(found[case_id]().runs) for case_id in ("m", "m[layer0-gather]"))
    assert whole.tolist() == [0, 1][:rows]
    assert rows // 2 <= layer.max() < rows
