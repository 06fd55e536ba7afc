"""The descriptions, against what LiteRT does."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from npu_conformance.oracles import OracleRefusal, load_oracle
from npu_conformance.oracles.defects import known_defect
from reference_compiler.tflite.model import InvalidModel, Model, Quantization
from reference_compiler.tflite.operators import DESCRIPTIONS, data_inputs, geometry, macs, operand
from reference_compiler.tflite.operators.description import ALL_TYPES
from reference_compiler.tflite.support import UnsupportedModel
from reference_compiler.tflite.validation import validate
from reference_compiler.tflite.writer import write_model
from tests.reference_compiler.tflite.samples import (
    IMAGE,
    activation,
    bias,
    constant,
    ramp,
    sample,
    single,
    weights,
)

examples = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def litert(model, run):
    return load_oracle("litert").infer(write_model(model), [run])[0]


@pytest.mark.parametrize("name", [name for name, each in DESCRIPTIONS.items() if each.operands])
def test_types_and_shapes_are_litert_s(name):
    description = DESCRIPTIONS[name]
    for dtype in (*ALL_TYPES * bool(description.dtypes), *description.plain_types):
        model = sample(name, dtype)
        validate(model)
        if dtype in (*description.dtypes, *description.plain_types):
            found = [(values.shape, values.dtype) for values in litert(model, ramp(model))]
            assert found == [(tensor.shape, tensor.dtype) for tensor in model.outputs]
        else:
            with pytest.raises(OracleRefusal):
                litert(model, ramp(model))


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def ones(shape):
    return constant(np.ones(shape), "int8", Quantization.per_tensor(1, 0))


@examples
@given(st.booleans(), pairs(1, 7), pairs(1, 4), pairs(1, 3), pairs(1, 2), st.sampled_from(["SAME", "VALID"]))
def test_windows_lie_where_litert_puts_them(transposed, size, kernel, stride, dilation, padding):
    options = {"padding": padding, "stride_h": stride[0], "stride_w": stride[1]}
    x, taps = activation((1, *size, 1)), ones((1, *kernel, 1))
    zero = constant([0], "int32", Quantization.per_tensor(x.scale, 0))
    if transposed:
        plane = np.multiply(size, stride) + (padding == "VALID") * np.maximum(np.subtract(kernel, stride), 0)
        model = single("TRANSPOSE_CONV", constant([1, *plane, 1]), taps, x, **options)
    else:
        assume(padding == "SAME" or all((np.subtract(kernel, 1) * dilation) < size))
        dilated = {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]}
        model = single("CONV_2D", x, taps, zero, **options, **dilated)
    window = geometry.window(model.operators[0])

    def reach(axis):
        """Entry (output, input) says whether a tap joins the two positions."""
        near, far = (window.input, window.output) if transposed else (window.output, window.input)
        starts = np.arange(near[axis]) * window.stride[axis] - window.padding[axis][0]
        touched = starts[:, None] + np.arange(window.kernel[axis]) * window.dilation[axis]
        joined = (touched[:, :, None] == np.arange(far[axis])).sum(1)
        return joined.T if transposed else joined

    values = np.arange(x.size).reshape(size) % 5
    (found,) = litert(model, ((values + x.zero_point).astype("int8").reshape(x.shape),))
    assert np.array_equal(found[0, :, :, 0] - x.zero_point, reach(0) @ values @ reach(1).T)


@st.composite
def strided_slices(draw):
    shape = draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    count = draw(st.integers(1, 4))

    def vector(values):
        return constant(draw(st.lists(values, min_size=count, max_size=count)))

    def mask():
        return draw(st.integers(0, 2**count - 1))

    def one_bit():
        return draw(st.sampled_from([0, 0, *(1 << entry for entry in range(count))]))

    options = {
        "begin_mask": mask(),
        "end_mask": mask(),
        "ellipsis_mask": one_bit(),
        "new_axis_mask": one_bit(),
    }
    options |= {"shrink_axis_mask": one_bit(), "offset": draw(st.booleans())}
    index, stride = st.integers(-5, 5), st.sampled_from([1, 1, 2, 3, -1, -2])
    return (activation(shape), vector(index), vector(index), vector(stride)), options


@settings(examples, max_examples=400)
@given(strided_slices())
def test_strided_slices_take_what_litert_takes(arguments):
    inputs, options = arguments
    try:
        model = single("STRIDED_SLICE", *inputs, **options)
    except InvalidModel:
        return
    values = np.arange(inputs[0].size).astype("int8").reshape(inputs[0].shape)
    taken = values[np.ix_(*map(list, geometry.slices(model.operators[0])))].reshape(model.outputs[0].shape)
    if taken.size and not known_defect("litert", model):
        assert np.array_equal(litert(model, (values,))[0], taken)


def test_axes_and_sizes_are_normalised():
    x = activation(IMAGE)
    assert geometry.axes(single("MEAN", x, constant([-1, 1, 3])).operators[0]) == (1, 3)
    assert geometry.axis(sample("EXPAND_DIMS").operators[0]) == 3
    assert geometry.split_sizes(sample("SPLIT_V").operators[0]) == (1, 5)
    assert geometry.slices(sample("SLICE").operators[0]) == (range(1), range(1, 3), range(2, 6), range(3))
    assert single("RESHAPE", x, new_shape=(-1, 3)).outputs[0].shape == (32, 3)
    assert single("SQUEEZE", activation((1, 3, 1))).outputs[0].shape == (3,)


def test_operands_are_found_by_name():
    operator = sample("TRANSPOSE_CONV").operators[0]
    assert operand(operator, "input") is operator.inputs[2]
    assert data_inputs(operator) == (operator.inputs[2],)
    assert operand(replace(operator, inputs=operator.inputs[:3]), "bias") is None


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("CONV_2D", 2 * 6 * 5 * 3 * 2 * 4),
        ("DEPTHWISE_CONV_2D", 2 * 6 * 8 * 3 * 2),
        ("TRANSPOSE_CONV", 4 * 6 * 4 * 3 * 2 * 5),
        ("FULLY_CONNECTED", 24 * 4 * 5),
        ("BATCH_MATMUL", 4 * 6 * 4 * 6),
        ("MUL", 0),
    ],
)
def test_macs(name, count):
    assert macs(sample(name).operators[0]) == count


def broken(name, options=(), output=None, **inputs):
    """The sample with some options, named operands or its output replaced."""
    (operator,) = sample(name).operators
    names = [described.name for described in DESCRIPTIONS[name].operands] + ["second"]
    operands = tuple(inputs.get(key, tensor) for key, tensor in zip(names, operator.inputs, strict=False))
    operands = tuple(filter(None, operands))
    outputs = (output,) if output else operator.outputs
    operator = replace(operator, inputs=operands, outputs=outputs, options=operator.options | dict(options))
    return Model((operator,), tuple(tensor for tensor in operands if tensor.data is None), outputs)


def quantised(scale, zero_point):
    return replace(activation(IMAGE), quantization=Quantization((scale,), (zero_point,)))


@pytest.mark.parametrize(
    ("model", "rule"),
    [
        (broken("CONV_2D", {"stride_w": 0}), "must be positive"),
        (broken("CONV_2D", {"padding": "VALID", "dilation_h_factor": 3}), "does not fit input"),
        (broken("CONV_2D", weights=weights((5, 3, 2, 3))), "do not fit 4 input channels"),
        (broken("CONV_2D", bias=bias(4)), "4 values for 5 output channels"),
        (broken("CONV_2D", input=activation((4, 6, 4))), "rank 4"),
        (broken("FULLY_CONNECTED", weights=weights((5, 7))), "rows of 7"),
        (broken("BATCH_MATMUL", {"adj_y": False}), "depths differ"),
        (broken("ADD", other=activation((3,))), "do not broadcast"),
        (broken("ADD", other=activation(IMAGE, "int16")), "one type"),
        (broken("ADD", other=None), "1 operands, and takes: input, other"),
        (broken("RELU", output=activation((96,))), r"shape \(96,\)"),
        (broken("RELU", input=quantised(0.0, 0)), "scale"),
        (broken("RELU", input=quantised(float("nan"), 0)), "scale"),
        (broken("RELU", input=quantised(1.0, 128)), "zero point outside int8"),
        (broken("LEAKY_RELU", {"alpha": float("nan")}), "alpha is not a finite number"),
        (broken("SOFTMAX", {"beta": float("inf")}), "beta is not a finite number"),
        (broken("MEAN", axes=constant([4])), "axis 4 is outside rank 4"),
        (broken("MEAN", axes=constant([1], "float32")), "int32 or int64"),
        (broken("ARG_MAX", {"output_type": "INT64"}), "output_type"),
        (broken("RESHAPE", shape=constant([7, -1])), "cannot become"),
        (broken("TRANSPOSE", permutation=constant([0, 1, 1, 2])), "not a permutation"),
        (broken("CONCATENATION", second=activation((1, 5, 6, 4))), "differ outside axis 2"),
        (broken("SPLIT", {"num_splits": 4}), "does not split"),
        (broken("SLICE", size=constant([1, 4, 1, 1])), "do not fit"),
        (broken("MIRROR_PAD", paddings=constant([[2, 0], [0, 0], [0, 0], [0, 0]])), "can mirror"),
        (broken("DEPTH_TO_SPACE", {"block_size": 3}), "blocks of size 3"),
        (replace(sample("RELU"), inputs=()), "read before"),
    ],
    ids=lambda value: value if isinstance(value, str) else value.operators[0].name,
)
def test_validation_names_the_operator_and_the_rule(model, rule):
    with pytest.raises(InvalidModel, match=rf"^{model.operators[0].name} \(operator 0\): .*{rule}"):
        validate(model)


def test_a_computed_parameter_is_valid_but_has_no_geometry():
    model = broken("TRANSPOSE", permutation=replace(constant([0, 1, 2, 3]), data=None))
    validate(model)
    with pytest.raises(UnsupportedModel, match="must be a constant"):
        geometry.permutation(model.operators[0])
