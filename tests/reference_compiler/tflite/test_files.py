"""The reader and writer, against each other and against the schema's own generated code."""

import hashlib
import re
import struct
from dataclasses import replace

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as official

from reference_compiler.tflite import limits, schema
from reference_compiler.tflite.mending import mend, with_static_shapes
from reference_compiler.tflite.model import InvalidModel, Model, Quantization
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.reader import load_model, read_model
from reference_compiler.tflite.support import UnsupportedModel
from reference_compiler.tflite.validation import validate
from reference_compiler.tflite.writer import write_model
from tests.reference_compiler.tflite.samples import activation, edited, sample, single, unpacked, weights

CONVOLUTION = write_model(sample("CONV_2D"))


def contents(model):
    """All that a model means, as plain values."""
    number = model.tensors.index
    return (
        [
            (t.shape, t.stored_type, t.variable, t.quantization, None if t.data is None else t.data.tolist())
            for t in model.tensors
        ],
        [(o.name, [*map(number, o.inputs)], [*map(number, o.outputs)], o.options) for o in model.operators],
        [
            (o.omitted, [t.quantization for t in o.intermediates], [*map(contents, o.subgraphs)])
            for o in model.operators
        ],
        [*map(number, model.inputs)],
        [*map(number, model.outputs)],
    )


def unusual(option):
    if option.names:
        return option.names[1]
    return {bool: not option.default, int: 40 + option.slot, float: -0.375, tuple: (3, -1), str: "odd"}[
        type(option.default)
    ]


@pytest.mark.parametrize("name", DESCRIPTIONS)
def test_every_option_is_written_where_the_schema_says_and_read_back(name):
    model = sample(name)
    options = {option.name: unusual(option) for option in DESCRIPTIONS[name].options}
    operator = next(operator for operator in model.operators if operator.name == name)
    model = replace(model, operators=(replace(operator, options=options),))
    data = write_model(model)
    assert contents(read_model(data)) == contents(model)

    theirs = unpacked(data)
    assert theirs.operatorCodes[0].builtinCode == getattr(official.BuiltinOperator, name)
    stored = theirs.subgraphs[0].operators[0].builtinOptions
    for option in DESCRIPTIONS[name].options:
        field = re.sub("_(.)", lambda match: match[1].upper(), option.name)
        value = getattr(stored, field)
        value = value.decode() if isinstance(value, bytes) else value
        assert np.array_equal(value, 1 if option.names else options[option.name])
        default = getattr(type(stored)(), field)
        assert (default or 0) == (0 if option.names else option.default or 0)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (schema.OPERATORS, official.BuiltinOperator),
        (schema.TENSOR_TYPES, official.TensorType),
        (schema.ACTIVATIONS, official.ActivationFunctionType),
        (schema.PADDINGS, official.Padding),
        (schema.MIRROR_MODES, official.MirrorPadMode),
    ],
)
def test_enumerations_have_the_schemas_values(ours, theirs):
    assert [getattr(theirs, name) for name in ours] == list(range(len(ours)))


def test_written_bytes_never_change():
    """Every case's digest, and so every user's baseline, depends on them."""
    written = (write_model(sample(name, dtype)) for name, d in DESCRIPTIONS.items() for dtype in d.dtypes)
    assert hashlib.sha256(b"".join(written)).hexdigest()[:16] == "7c75d994c7c396cf"


def test_constants_are_aligned_to_16_bytes():
    for tensor in sample("CONV_2D").tensors[1:3]:
        assert CONVOLUTION.index(tensor.data.tobytes()) % 16 == 0


@pytest.mark.parametrize("shape", [(5, 4), (3, 3), (1, 1)])
def test_int4_is_packed_from_the_low_half_with_no_gap_between_rows(shape):
    values = (np.arange(np.prod(shape)).reshape(shape) * 5 % 16 - 8).astype(np.int8)
    packed = replace(weights(shape), data=values, packed=True)
    model = single("FULLY_CONNECTED", activation((1, shape[1])), packed)
    data = write_model(model)
    theirs = unpacked(data)
    stored = theirs.subgraphs[0].tensors[1]
    halves = [
        half for byte in theirs.buffers[stored.buffer].data.tolist() for half in (byte % 16, byte // 16)
    ]
    assert stored.type == official.TensorType.INT4
    assert halves == [value % 16 for value in values.ravel().tolist()] + [0] * (values.size % 2)
    assert contents(read_model(data)) == contents(model)


def test_a_subgraph_that_calls_itself_is_refused():
    def recurse(_, graph):
        graph.operators[0].builtinOptions.initSubgraphIndex = 0

    with pytest.raises(InvalidModel, match="subgraphs that call one another"):
        read_model(edited(write_model(sample("CALL_ONCE")), recurse))


def test_written_names_are_unique():
    names = [tensor.name for tensor in read_model(CONVOLUTION).tensors]
    assert all(names)
    assert len(set(names)) == len(names)


def test_writer_refuses_what_it_would_write_wrongly():
    model = sample("CONV_2D")
    operator = model.operators[0]
    x, weights, bias = operator.inputs

    def write(**changes):
        write_model(replace(model, operators=(replace(operator, **changes),)))

    with pytest.raises(UnsupportedModel, match="LSTM"):
        write(name="LSTM")
    with pytest.raises(InvalidModel, match="no option stride;"):
        write(options={"stride": 2})
    with pytest.raises(InvalidModel, match="SAME, VALID"):
        write(options={"padding": "same"})
    with pytest.raises(InvalidModel, match="values are int64"):
        write(inputs=(x, weights, replace(bias, data=bias.data.astype("int64"))))


def unnamed(model, graph):
    for tensor in graph.tensors:
        tensor.name = None


def dynamic_batch(model, graph):
    graph.tensors[0].shapeSignature = [-1, 4, 6, 4]


def old_operator_code(model, graph):
    model.operatorCodes[0].builtinCode = 0


def second_subgraph(model, graph):
    model.subgraphs.append(official.SubGraphT())


@pytest.mark.parametrize("change", [unnamed, dynamic_batch, old_operator_code, second_subgraph])
def test_ordinary_variations_read_the_same(change):
    assert contents(read_model(edited(CONVOLUTION, change))) == contents(sample("CONV_2D"))


def test_a_buffer_may_follow_the_flatbuffer():
    weights = sample("CONV_2D").tensors[1].data.tobytes()

    def move(model, graph):
        model.buffers[1].data, model.buffers[1].offset, model.buffers[1].size = None, 4096, len(weights)

    data = edited(CONVOLUTION, move).ljust(4096, b"\0") + weights
    assert contents(read_model(data)) == contents(sample("CONV_2D"))
    with pytest.raises(InvalidModel, match="truncated"):
        read_model(data[:-1])


def test_a_scale_of_zero_means_not_quantised():
    data = edited(CONVOLUTION, lambda _, graph: setattr(graph.tensors[0].quantization, "scale", [0.0]))
    assert read_model(data).inputs[0].quantization is None


def test_a_dynamic_batch_can_be_fixed_in_place():
    data = with_static_shapes(edited(CONVOLUTION, dynamic_batch))
    assert unpacked(data).subgraphs[0].tensors[0].shapeSignature.tolist() == [1, 4, 6, 4]


@pytest.mark.parametrize("operands", [[0, 1], [0, 1, -1]])
def test_a_missing_bias_is_left_out_and_can_be_mended(operands):
    data = edited(CONVOLUTION, lambda _, graph: setattr(graph.operators[0], "inputs", operands))
    assert len(read_model(data).operators[0].inputs) == 2

    mended, (note,) = mend(data)
    bias = read_model(mended).operators[0].inputs[2]
    assert (bias.data.tolist(), bias.dtype, bias.scale) == ([0] * 5, "int32", 1 / 32 / 64)
    assert "bias" in note


def test_a_stray_quantized_dimension_is_mended_in_place():
    def stray(_, graph):
        quantization = graph.tensors[2].quantization
        quantization.scale, quantization.zeroPoint, quantization.quantizedDimension = [0.5] * 5, [0] * 5, 3

    data = edited(CONVOLUTION, stray)
    mended, (note,) = mend(data)
    assert sum(a != b for a, b in zip(data, mended, strict=True)) == 1
    assert unpacked(mended).subgraphs[0].tensors[2].quantization.quantizedDimension == 0
    assert "quantized_dimension" in note
    assert read_model(data).tensors[2].quantization == Quantization((0.5,) * 5, (0,) * 5, 0)
    assert mend(mended) == (mended, ())


@pytest.mark.parametrize(
    ("code", "custom", "name"),
    [(16, None, "LSTM"), (32, "ethos-u", "ethos-u"), (32, "ADD", "CUSTOM:ADD"), (9000, None, "BUILTIN_9000")],
)
def test_operators_without_a_description_keep_a_name(code, custom, name):
    def rename(model, _):
        entry = model.operatorCodes[0]
        entry.builtinCode, entry.deprecatedBuiltinCode, entry.customCode = code, min(code, 127), custom

    (operator,) = read_model(edited(CONVOLUTION, rename)).operators
    assert (operator.name, len(operator.inputs), operator.options) == (name, 3, {})


def test_without_an_options_table_options_are_zero_as_in_tflite():
    data = edited(
        write_model(sample("ADD")), lambda _, graph: setattr(graph.operators[0], "builtinOptions", None)
    )
    assert read_model(data).operators[0].options == {
        "fused_activation_function": "NONE",
        "pot_scale_int16": False,
    }


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\x1c\0\0", "truncated"),
        (CONVOLUTION[: len(CONVOLUTION) // 2], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\x08\x07\x12\x07pytorch\x1a\x032.1", "ONNX"),
        (b"\x08\x08\x3a\x40\x0a\x0e\x0a\x01x", "ONNX"),
        (b"\x89HDF\r\n\x1a\n" + bytes(40), "Keras"),
        (b"PK\x03\x04" + bytes(40), "Keras"),
        (b"<!DOCTYPE html><html>", "web page"),
        (bytes(range(64)), "not a TFLite model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named_for_what_they_are(tmp_path, data, cause):
    path = tmp_path / "my modèl.tflite"
    path.write_bytes(data)
    with pytest.raises(InvalidModel, match=f"^{re.escape(str(path))}: .*{cause}"):
        load_model(path)


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path, cause in ((tmp_path / "absent", "No such file"), (tmp_path, "Is a directory")):
        with pytest.raises(InvalidModel, match=cause):
            load_model(path)


@pytest.mark.parametrize(
    ("index", "field", "value", "cause"),
    [
        (0, "shape", [1, 65536, 65536, 4], "limit of 268,435,456 elements"),
        (0, "shape", [1] * 9, "rank is 9"),
        (0, "shape", [1, -4, 6, 4], "negative"),
        (1, "shape", [5, 3, 2, 5], "needs 150 bytes, and its buffer has 120"),
        (1, "buffer", 77, "buffer 77"),
        (1, "externalBuffer", 1, "another file"),
    ],
)
def test_a_bad_tensor_is_named(index, field, value, cause):
    data = edited(CONVOLUTION, lambda _, graph: setattr(graph.tensors[index], field, value))
    with pytest.raises(InvalidModel, match=f"^tensor {index} .*{cause}"):
        read_model(data)


def test_operator_count_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "MAX_OPERATORS", 2)
    model = sample("RELU")
    with pytest.raises(InvalidModel, match="3 operators, and the limit is 2"):
        read_model(write_model(replace(model, operators=model.operators * 3)))


def test_tables_that_share_a_long_vector_cannot_make_reading_quadratic():
    builder = flatbuffers.Builder()
    name = builder.CreateString("x" * 100_000)

    def table(slot, offset):
        builder.StartObject(slot + 1)
        builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        return builder.EndObject()

    tensor = table(schema.TensorSlot.NAME, name)
    graph = table(schema.SubgraphSlot.TENSORS, builder.CreateVectorOfTables([tensor] * 50_000))
    graphs = builder.CreateVectorOfTables([graph])
    official.ModelStart(builder)
    official.ModelAddVersion(builder, 3)
    official.ModelAddSubgraphs(builder, graphs)
    builder.Finish(official.ModelEnd(builder), schema.IDENTIFIER)
    with pytest.raises(InvalidModel, match="far more data than it holds"):
        read_model(bytes(builder.Output()))


def test_no_truncation_passes_for_another_model():
    whole = contents(read_model(CONVOLUTION))
    for size in range(len(CONVOLUTION)):
        try:
            assert contents(read_model(CONVOLUTION[:size])) == whole
        except InvalidModel:
            continue


def mutated(data, random):
    data = bytearray(data)
    for _ in range(random.integers(1, 4)):
        position = int(random.integers(len(data) - 3))
        if random.integers(2):
            data[position] ^= 1 << int(random.integers(8))
        else:
            word = random.choice([0, 1, 2, 3, 4, 5, 9, -1, -2, 127, 65536, 2**31 - 1, -(2**31)])
            struct.pack_into("<i", data, position & ~3, word)
    return bytes(data)


@pytest.mark.parametrize("count", [150, pytest.param(5000, marks=pytest.mark.full)])
@pytest.mark.filterwarnings("error")
def test_mutated_files_are_read_or_refused(count):
    random = np.random.default_rng(0)
    refused = 0
    for name in DESCRIPTIONS:
        original = write_model(sample(name))
        for _ in range(count):
            try:
                validate(read_model(mend(mutated(original, random))[0]))
            except InvalidModel:
                refused += 1
    assert 0.3 < refused / (count * len(DESCRIPTIONS)) < 0.95


def test_public_models_are_valid_and_survive_a_round_trip(models):
    paths = sorted(models.rglob("*.tflite"))
    assert paths
    for path in paths:
        model = load_model(path)
        validate(model)
        described = tuple(operator for operator in model.operators if operator.name in DESCRIPTIONS)
        model = Model(described, model.inputs, model.outputs)
        assert contents(read_model(write_model(model))) == contents(model), path.name
