import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from npu_conformance import Graph
from npu_conformance.authoring.fuzz import fuzz_spec
from reference_compiler import InvalidModel, UnsupportedModel, compile_model, run_program
from reference_compiler.driver import resolve_options
from reference_compiler.ir.unit import Unit
from reference_compiler.lowering.documentation import page
from reference_compiler.lowering.operators import LOWERINGS
from reference_compiler.passes.shapes import fold_shapes
from reference_compiler.passes.support import check_support
from reference_compiler.tflite.model import Model, Operator, Quantization, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.writer import write_model
from tests.reference_compiler.checking import geometry


def convolution():
    g = Graph(seed=1)
    return g.model(g.conv2d(g.input((1, 8, 8, 4)), 8, 3))


def refusal(operator, inputs):
    with pytest.raises(UnsupportedModel) as error:
        compile_model(write_model(Model((operator,), inputs, operator.outputs)))
    return str(error.value)


def test_every_lowered_operator_is_described():
    """The reverse need not hold. The page of operators names those without a lowering, and is pinned."""
    assert set(LOWERINGS) <= set(DESCRIPTIONS)


def test_a_refusal_names_the_operator_and_the_constraint():
    (operator,) = convolution().operators
    source, weights, bias = operator.inputs
    wide = replace(bias, dtype="int64", data=bias.data.astype("int64"))
    message = refusal(replace(operator, inputs=(source, weights, wide)), (source,))
    assert message.startswith("CONV_2D (operator 0): A bias must be int32")

    fused = replace(operator, options={**operator.options, "fused_activation_function": "TANH"})
    assert "A fused activation must be RELU, RELU6 or RELU_N1_TO_1." in refusal(fused, (source,))

    by_channel = replace(source, quantization=Quantization((0.5,) * 4, (0,) * 4, 3))
    assert "one scale" in refusal(replace(operator, inputs=(by_channel, weights, bias)), (by_channel,))


@pytest.mark.parametrize(
    ("name", "dtypes", "cause"),
    [
        ("CONV_2D", "uint8 int8 int32 uint8", "Its types must be"),
        ("CONV_2D", "int16 int16 int64 int16", "Its types must be"),
        ("FULLY_CONNECTED", "int8 int8 int32 int16", "Its types must be"),
        ("FULLY_CONNECTED", "int8 int8 int64 int8", "A bias must be"),
        ("BATCH_MATMUL", "int8 int8 int16", "Its types must be"),
        ("PRELU", "int8 uint8 int8", "Its types must be"),
        ("SOFTMAX", "int16 uint8", "Its types must be"),
    ],
)
def test_types_that_litert_accepts_and_misreads_are_refused(name, dtypes, cause):
    source, *others, output = (
        Tensor("", (1, 1, 1, 1), dtype, Quantization((0.5,), (0,))) for dtype in dtypes.split()
    )
    shapes = [(1, 1) if name == "FULLY_CONNECTED" else source.shape, (1,)]
    constants = [
        replace(tensor, shape=shape, data=np.ones(shape, tensor.dtype))
        for tensor, shape in zip(others, shapes, strict=False)
    ]
    options = {"CONV_2D": {"stride_h": 1, "stride_w": 1}, "FULLY_CONNECTED": {"keep_num_dims": True}}
    operator = Operator(name, (source, *constants), (output,), options.get(name, {}))
    assert refusal(operator, (source,)).startswith(f"{name} (operator 0): {cause}")


def test_a_refusal_counts_the_operators_that_were_folded_away():
    source, shape = Tensor("source", (2, 3), "float32"), Tensor("shape", (2,), "int32")
    output = Tensor("output", (2, 3), "float32")
    operators = (
        Operator("SHAPE", (source,), (shape,)),
        Operator("RESHAPE", (source, shape), (output,), {"new_shape": ()}),
    )
    unit = fold_shapes(Unit(resolve_options(), Model(operators, (source,), (output,))))
    with pytest.raises(UnsupportedModel, match=r"^RESHAPE \(operator 1\)"):
        check_support(unit)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_model_of_empty_tensors_needs_no_instructions(threads):
    source, output = (Tensor(name, (0, 4), "float32") for name in ("source", "output"))
    codes, total = (Tensor(name, (0, 4), "int8", Quantization((0.5,), (3,))) for name in ("codes", "total"))
    operators = (
        Operator("QUANTIZE", (source,), (codes,)),
        Operator("ADD", (codes, codes), (total,)),
        Operator("DEQUANTIZE", (total,), (output,)),
    )
    program = compile_model(write_model(Model(operators, (source,), (output,))), threads=threads)
    execution = run_program(program, [np.zeros((0, 4), np.float32)])
    assert (program.code, execution.cycles) == (b"", 0)
    np.testing.assert_array_equal(execution.outputs[0], np.zeros((0, 4), np.float32), strict=True)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("float32_kws", r"CONV_2D \(operator 0\).*int8, uint8 or int16.*reads float32"),
        ("already_compiled_by_vela", "ethos-u"),
    ],
)
def test_models_out_of_scope(models, name, cause):
    with pytest.raises(UnsupportedModel, match=cause):
        compile_model((models / "out_of_scope" / f"{name}.tflite").read_bytes())


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (geometry(dram=16), r"does not fit the DRAM of tiny. It needs about [\d,]+ bytes"),
        (geometry(dram=96), r"It needs 1,\d\d\d bytes: 768 of activations in bank 0"),
        (geometry(local=8), r"CONV_2D: Its smallest tile needs \d+ local and 1 accumulator vectors"),
    ],
)
def test_a_model_that_does_not_fit_says_what_it_needs(target, cause):
    g = Graph(seed=1)
    with pytest.raises(UnsupportedModel, match=cause):
        compile_model(g.case(g.conv2d(g.input((1, 8, 8, 4)), 8, (5, 5))).model, target)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"threads": 3}, "threads must be a whole number from 1 to 2, not 3"),
        ({"dram_latency": 0}, "dram_latency must be"),
        ({"max_copy_movements": "2"}, "max_copy_movements must be"),
        ({"dialect": "tflite-mikro"}, "did you mean 'tflite-micro'"),
        ({"target": "ultra96"}, "ultra96v2"),
    ],
)
def test_bad_options(option, cause):
    with pytest.raises(ValueError, match=cause):
        compile_model(write_model(convolution()), **option)


def test_a_path_is_not_a_model():
    with pytest.raises(TypeError, match="the bytes of a TFLite file, not str"):
        compile_model("model.tflite")


@pytest.mark.parametrize("graphs", [12, pytest.param(400, marks=pytest.mark.full)])
@pytest.mark.filterwarnings("error")
def test_a_corrupt_model_compiles_or_is_refused(graphs):
    rng, outcomes = random.Random(0), set()
    for index in range(graphs):
        model = fuzz_spec(3, index).build().model
        for _ in range(25):
            damaged = bytearray(model)
            for _ in range(rng.randint(1, 3)):
                damaged[rng.randrange(len(model) // 4) * 4] = rng.choice([0, 1, 2, 3, 7, 9, 127, 255])
            try:
                outcomes.add(type(compile_model(bytes(damaged), "cmoda7")).__name__)
            except (InvalidModel, UnsupportedModel) as error:
                outcomes.add(type(error).__name__)
    assert outcomes >= {"Program", "InvalidModel"}


def test_a_join_cannot_rescale_to_no_scale():
    part = Tensor("part", (2,), "uint8", Quantization.per_tensor(0.1, 3))
    options = {"axis": 0, "fused_activation_function": "NONE"}
    join = Operator("CONCATENATION", (part, part), (Tensor("whole", (4,), "uint8"),), options)
    assert "must have a scale if an input has one" in refusal(join, (part,))


def test_an_input_that_is_a_constant_too_is_refused():
    (operator,) = convolution().operators
    assert "must not be a constant or a variable too" in refusal(operator, operator.inputs[:2])


def test_the_page_of_supported_operators_is_current():
    assert (Path(__file__).parents[3] / "docs/operators.md").read_text() == "\n\n".join(page()) + "\n"


def test_an_operator_that_is_refused_for_its_type_says_so_even_behind_another():
    a, b, c = (Tensor(name, (4,), "int64") for name in "abc")
    model = Model((Operator("ADD", (a, a), (b,)), Operator("MUL", (b, b), (c,))), (a,), (c,))
    with pytest.raises(UnsupportedModel, match=r"It reads int64.* Also refused: MUL of int64\.$"):
        compile_model(write_model(model), "ultra96v2")
