"""Wrong outputs here come from LiteRT on an altered model, or from damage to its right output."""

from dataclasses import replace

import numpy as np
import pytest

from npu_conformance import Graph
from npu_conformance.diagnosis.explain import explain
from npu_conformance.diagnosis.explain.forms import wrong_form_cause
from npu_conformance.evaluator import Rules, evaluate_model
from npu_conformance.oracles import load_oracle
from reference_compiler.numerics.dialects import DIALECTS
from reference_compiler.numerics.fixed_point import Rounding
from reference_compiler.tflite.model import Model, Operator, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.writer import write_model
from tests.npu_conformance.evaluator.samples import GENERATORS, sample


class Failure:
    def __init__(self, model, runs):
        self.model, self.runs, self.operator = model, runs, model.operators[0]
        self.expected = load_oracle("litert").run(write_model(model), runs)

    @classmethod
    def of(cls, build):
        g = Graph(seed="explain")
        case = g.case(build(g), id="explain")
        return cls(read_model(case.model), case.runs)

    def explain(self, actual):
        return explain(self.model, self.runs, self.expected, actual, "litert")

    def altered(self, inputs=None, **options):
        """LiteRT's outputs with other tensors in some of the operator's places, or with other options."""
        tensors = dict(zip(self.operator.inputs, self.operator.inputs, strict=True))
        tensors |= {self.operator.inputs[at]: tensor for at, tensor in (inputs or {}).items()}
        operator = replace(
            self.operator, inputs=tuple(tensors.values()), options={**self.operator.options, **options}
        )
        model = Model((operator,), tuple(tensors[tensor] for tensor in self.model.inputs), self.model.outputs)
        return load_oracle("litert").run(write_model(model), self.runs)

    def damaged(self, damage, outputs=None):
        copies = [run[0].copy() for run in outputs or self.expected]
        for values in copies:
            damage(values)
        return [(values,) for values in copies]


def assign(index, source):
    def damage(values):
        values[index] = source(values) if callable(source) else source

    return damage


def requantised(tensor, **changes):
    return replace(tensor, quantization=replace(tensor.quantization, **changes))


def noise(values):
    return np.random.RandomState(0).randint(-100, 100, values.shape)


@pytest.fixture(scope="module")
def conv():
    return Failure.of(lambda g: g.conv2d(g.input((2, 12, 12, 3), zero_point=-7), filters=20, kernel=3))


def test_zero_padding_reads_as_a_place_and_a_cause():
    failure = Failure.of(
        lambda g: g.conv2d(g.input((1, 16, 16, 3), zero_point=-7), filters=8, kernel=3, stride=2)
    )
    source = replace(failure.operator.inputs[0], shape=(1, 17, 17, 3))
    options = {**failure.operator.options, "padding": "VALID"}
    operator = replace(failure.operator, inputs=(source, *failure.operator.inputs[1:]), options=options)
    runs = [(np.pad(run[0], [(0, 0), (0, 1), (0, 1), (0, 0)]),) for run in failure.runs]
    found = failure.explain(Failure(Model((operator,), (source,), operator.outputs), runs).expected)
    assert (found.kind, found.operator) == ("border", "CONV_2D")
    assert found.where == "in the last row and the last column only"
    assert found.text == "exact if the padding is 0 rather than the input zero point (-7)"
    heat = np.array(found.heat_map)
    assert heat.shape == (8, 8)
    assert not heat[:-1, :-1].any()
    assert heat[-1].all()


def test_dropped_zero_point(conv):
    found = conv.explain(conv.altered({0: requantised(conv.operator.inputs[0], zero_points=(0,))}))
    assert (found.kind, found.text) == (
        "zero_point",
        "exact if the zero point of the input (-7) is taken as 0",
    )


def test_one_scale_for_all_channels(conv):
    weights = conv.operator.inputs[1]
    found = conv.explain(conv.altered({1: requantised(weights, scales=(weights.scale,) * 20)}))
    assert (found.kind, found.text) == ("channels", "exact if each channel takes the scale of the first")


def test_every_group_takes_the_first_groups_scales():
    failure = Failure.of(lambda g: g.conv2d(g.input((1, 6, 6, 6)), filters=9, kernel=3, groups=3))
    weights = failure.operator.inputs[1]
    found = failure.explain(
        failure.altered({1: requantised(weights, scales=weights.quantization.scales[:3] * 3)})
    )
    assert found.text == "exact if each channel takes the scale of its place in the first group"


def test_biases_repeat_after_a_full_buffer():
    failure = Failure.of(lambda g: g.depthwise_conv2d(g.input((1, 2, 2, 300)), 1))
    bias = failure.operator.inputs[2]
    found = failure.explain(failure.altered({2: replace(bias, data=np.resize(bias.data[:256], 300))}))
    assert found.text == "exact if each channel takes the bias of its lane in the first 256"


def test_half_of_a_copy_is_not_blamed_on_the_batch():
    failure = Failure.of(lambda g: g.reshape(g.input((64,), dtype="int16"), (2, 32)))
    found = failure.explain(failure.damaged(assign(1, 0x5A5A)))
    assert found.kind == "unknown"
    assert found.text.endswith("one item of a batch, or half of a copy")


def test_scales_in_any_other_order_are_traced(conv):
    weights = conv.operator.inputs[1]
    scales = weights.quantization.scales
    order = np.random.RandomState(0).permutation(20)
    found = conv.explain(conv.altered({1: requantised(weights, scales=tuple(scales[at] for at in order))}))
    assert found.kind == "channels"
    assert found.text.startswith("exact if channels take one another's scales")
    assert f"0 takes {order[0]}'s" in found.text
    strange = requantised(weights, scales=tuple(1.37 * scale for scale in scales))
    assert conv.explain(conv.altered({1: strange})).kind == "unknown"


def test_moved_values_are_traced_to_other_places_of_the_input():
    failure = Failure.of(lambda g: g.transpose(g.input((1, 5, 6, 20)), (0, 2, 1, 3)))
    places = np.random.RandomState(0).randint(0, 600, (6, 5, 4))
    actual = failure.damaged(lambda y: None)
    for (y,), (x,) in zip(actual, failure.runs, strict=True):
        y[0, ..., 16:] = x.ravel()[places]
    found = failure.explain(actual)
    assert (found.kind, found.text) == ("layout", "each wrong value is read from another place of the input")
    # Each of these codes is somewhere in the input too, but not in one place in every run.
    actual[1][0][0, ..., 16:] = failure.runs[1][0].ravel()[places[::-1]]
    assert failure.explain(actual).kind == "unknown"


def test_a_copy_of_the_input_is_not_always_a_misread():
    order = (0, 2, 1, 3)
    values = noise(np.empty((1, 16, 16, 16)))
    repeated = Failure.of(lambda g: g.transpose(g.input(values.shape, values), order))
    assert repeated.explain(repeated.damaged(assign(..., lambda y: y // 2))).kind == "unknown"
    failure = Failure.of(lambda g: g.transpose(g.input((3, 5, 6, 20)), order))
    assert failure.explain(failure.damaged(assign(2, lambda y: y[1]))).kind == "unknown"
    unwritten = failure.damaged(lambda y: None)
    for (y,), (x,) in zip(unwritten, failure.runs, strict=True):
        y.ravel()[1500:] = x.ravel()[1500:]
    assert failure.explain(unwritten).kind == "unknown"


def test_outputs_in_another_order_of_which_some_are_equal():
    first, second = noise(np.empty((2, 16))).astype(np.int8)
    cause = wrong_form_cause([(first, second, first, second)], [(first, second, second, first)])
    assert cause.text == "every output is right, but they come in the order [0, 1, 1, 0]"


def test_a_defect_of_another_runtime_is_no_dialect():
    def build(g):
        x = g.input((4, 1100), "extremes", dtype="int16")
        return g.fully_connected(x, 4, weights=np.repeat([127, -127, 100, 90], 1100), bias=False)

    failure = Failure.of(build)
    rules = Rules(dialect=DIALECTS["tflite-runtime"])
    wrapped = [evaluate_model(failure.model, run, rules) for run in failure.runs]
    assert np.abs(np.array(wrapped, int) - failure.expected).max() > 1000
    assert failure.explain(wrapped).kind == "saturation"


def test_flipped_kernel(conv):
    weights = conv.operator.inputs[1]
    found = conv.explain(conv.altered({1: replace(weights, data=weights.data[:, ::-1, ::-1].copy())}))
    assert (found.kind, found.text) == ("layout", "exact if the kernel is flipped both ways")


def test_lost_activation():
    failure = Failure.of(lambda g: g.add(g.input((8, 32)), g.input((8, 32)), activation="relu", zero_point=9))
    found = failure.explain(failure.altered(fused_activation_function="NONE"))
    assert (found.kind, found.text) == ("saturation", "exact if RELU does not clamp")


def test_swapped_operands():
    failure = Failure.of(lambda g: g.sub(g.input((8, 32)), g.input((8, 32))))
    operator = replace(failure.operator, inputs=failure.operator.inputs[::-1])
    found = failure.explain(Failure(replace(failure.model, operators=(operator,)), failure.runs).expected)
    assert (found.kind, found.text) == ("operands", "exact if the operands change places")


def test_ignored_option_has_a_cause_but_no_kind():
    failure = Failure.of(lambda g: g.softmax(g.input((8, 10)), beta=2))
    found = failure.explain(failure.altered(beta=1.0))
    assert (found.kind, found.text, found.finding) == (
        "unknown",
        "exact if beta is 1.0",
        "The option beta is ignored",
    )


def test_rounding_rule_is_named():
    failure = Failure.of(
        lambda g: g.quantize(g.input((256,), "codes", scale=1, zero_point=0), scale=4, zero_point=0)
    )
    found = failure.explain([(np.rint(run[0] / 4).astype(np.int8),) for run in failure.runs])
    assert found.kind == "rounding"
    assert found.text.startswith("exact if the result is rounded once, with ties to even")


def test_second_bug_shows_through_another_rounding(conv):
    def floored(model):
        return [evaluate_model(model, run, Rules(rounding=Rounding.FLOOR, padding=0)) for run in conv.runs]

    found = conv.explain(floored(conv.model))
    assert found.kind == "border"
    assert found.text.startswith("within one step if the padding is 0")


@pytest.mark.extra
def test_fully_connected_on_tflite_micro_is_one_dialect_finding():
    pytest.importorskip("tflite_micro")
    findings = set()
    for dtype in ("int8", "int16"):
        for seed in range(12):
            model, run = sample("FULLY_CONNECTED", dtype, seed)
            failure, actual = (
                Failure(model, [run]),
                load_oracle("tflite-micro").run(write_model(model), [run]),
            )
            if not np.array_equal(failure.expected, actual):
                found = failure.explain(actual)
                assert found.kind == "dialect"
                assert "tflite-micro" in found.text
                findings.add(found.finding)
    assert len(findings) == 1


@pytest.mark.parametrize(
    ("kind", "where", "damage"),
    [
        ("batch", "in image 1 only", assign(1, lambda y: y[0])),
        ("batch", "in image 1 only", assign(1, 85)),
        ("channels", "in channels 16–19 only", assign(np.s_[..., 16:], lambda y: noise(y[..., 16:]))),
        ("channels", "in channels 17–19 only", assign(np.s_[..., 17:], 0)),
        ("channels", "in channel 19 only", assign(np.s_[..., 19], lambda y: y[..., 19] ^ 1)),
        ("zero_point", "", assign(..., lambda y: y + np.int8(100))),
        ("border", "in the first column only", assign(np.s_[:, :, 0], lambda y: noise(y[:, :, 0]))),
        ("border", "in rows 4 and 8 only", assign(np.s_[:, 4::4], lambda y: noise(y[:, 4::4]))),
        ("unwritten", "in rows 9–11 only", assign(np.s_[:, 9:], 85)),
        ("layout", "in channels 2–3 only", assign(np.s_[..., [2, 3]], lambda y: y[..., [3, 2]])),
        ("saturation", "", assign(..., lambda y: y.clip(-20, 20))),
        ("zero_point", "", assign(..., lambda y: (y.astype(int) + 3).clip(-128, 127))),
        ("unknown", "at [1, 5, 5, 5] only", assign((1, 5, 5, 5), lambda y: y[1, 5, 5, 5] ^ 1)),
        ("unknown", "", assign(..., noise)),
    ],
)
def test_pattern(conv, kind, where, damage):
    found = conv.explain(conv.damaged(damage))
    assert (found.kind, found.where) == (kind, where)


def test_output_left_over_from_the_run_before(conv):
    found = conv.explain([conv.expected[0]] * len(conv.runs))
    assert (found.kind, found.text) == ("unwritten", "the wrong values are left over from the run before")


def test_rival_causes_are_listed_for_other_cases_to_decide():
    # In uint8, a RELU at code 0 is no clamp at all.
    def build(g):
        return g.max_pool2d(g.input((1, 16, 16, 4), dtype="uint8", zero_point=200), activation="relu")

    failure = Failure.of(build)
    actual = failure.altered(fused_activation_function="NONE")
    found = failure.explain(actual)
    assert found.kind == "unknown"
    assert "RELU does not clamp" in found.text
    assert "with no zero point" in found.text
    assert ("saturation", "An activation's clamp is missing") in [(r.kind, r.finding) for r in found.rivals]


def test_one_wrong_value_of_few_proves_nothing():
    failure = Failure.of(
        lambda g: g.quantize(
            g.input((3,), np.array([1, 8, 20]), scale=1, zero_point=0), scale=4, zero_point=0
        )
    )
    assert failure.explain(failure.damaged(assign(0, 0))).kind == "unknown"


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        (name, dtype)
        for name in filter(GENERATORS.get, GENERATORS)
        for dtype in (*DESCRIPTIONS[name].dtypes[:1], *DESCRIPTIONS[name].plain_types)
    ],
)
def test_stray_errors_get_no_cause(name, dtype):
    model, run = sample(name, dtype, 2)
    failure, random = Failure(model, [run]), np.random.RandomState(0)
    actual = list(map(np.array, failure.expected[0]))
    values, places = actual[0].reshape(-1), random.randint(0, actual[0].size, 3)
    values[places] = ~values[places] if values.dtype == bool else random.randint(20, 100, 3)
    found = failure.explain([tuple(actual)])
    assert (found.kind, found.operator) == ("unknown", name)
    assert 0 < np.size(found.heat_map) <= 16 * 16


@pytest.mark.parametrize(
    ("kind", "text", "outputs"),
    [
        ("layout", "stored as NCHW", lambda y: (y.transpose(0, 3, 1, 2),)),
        ("unknown", "the values are right", lambda y: (y.ravel(),)),
        ("unknown", "the values are right", lambda y: (y.astype(np.int32),)),
        ("unknown", "not examined", lambda y: (y[0],)),
        ("unknown", "one array for each output", lambda y: ()),
    ],
)
def test_outputs_of_the_wrong_form(conv, kind, text, outputs):
    found = conv.explain([outputs(run[0]) for run in conv.expected])
    assert found.kind == kind
    assert text in found.text


def test_wrong_bias_shows_as_a_constant_in_each_channel(conv):
    bias = conv.operator.inputs[2]
    found = conv.explain(conv.altered({2: replace(bias, data=bias.data + 3000)}))
    assert (found.kind, found.where, found.finding) == ("unknown", "", "Channels are offset by constants")


def test_an_output_of_zeros_proves_no_mistake_in_the_arithmetic():
    failure = Failure.of(
        lambda g: g.minimum(*(g.input((8, 32), dtype="uint8", scale=1, zero_point=9) for _ in "ab"))
    )
    found = failure.explain(failure.damaged(assign(..., 0)))
    assert found.kind == "unknown"
    assert "every value of the first operand is 0" in found.text
    assert "nothing was written" in found.text


def test_the_end_of_a_ramp_is_no_evidence_of_saturation():
    ramp = np.arange(-128, 128).astype(np.int8).reshape(1, 4, 4, 16)
    steep = Failure.of(lambda g: g.activation(g.input(ramp.shape, ramp, scale=8, zero_point=64), "logistic"))
    assert steep.explain(steep.damaged(assign(np.s_[:, 3, 1:], 0))).kind == "unknown"
    plain = Failure.of(
        lambda g: g.activation(
            g.input(ramp.shape, ramp, scale=1, zero_point=0), "relu", scale=1, zero_point=0
        )
    )
    assert plain.explain(plain.damaged(assign((0, 3, 3, 15), 126))).kind == "unknown"


@pytest.mark.parametrize(("fill", "kind"), [(-23, "unknown"), (60, "unwritten")])
def test_a_fill_to_one_side_of_every_value_may_be_a_clamp(fill, kind):
    values = np.random.RandomState(0).randint(20, 100, (4, 32))
    unit = {"scale": 1, "zero_point": -100}
    failure = Failure.of(lambda g: g.activation(g.input((4, 32), values, **unit), "abs", **unit))
    assert failure.explain(failure.damaged(assign(..., fill))).kind == kind


def test_a_pointwise_convolution_has_no_border():
    failure = Failure.of(lambda g: g.conv2d(g.input((1, 12, 12, 4)), filters=8))
    found = failure.explain(failure.damaged(assign(np.s_[:, -1], lambda y: noise(y[:, -1]))))
    assert (found.kind, found.where) == ("unknown", "in the last row only")


def test_stray_errors_in_rows_of_one_value_are_no_seams():
    failure = Failure.of(lambda g: g.conv2d(g.input((1, 500, 1, 4)), filters=1))
    damage = assign(np.s_[:, 5::37], lambda y: y[:, 5::37] ^ 1)
    first, *others = failure.expected
    assert failure.explain([*failure.damaged(damage, [first]), *others]).kind == "unknown"


def test_padding_that_holds_a_strange_code_may_be_unwritten():
    failure = Failure.of(lambda g: g.pad(g.input((1, 6, 6, 4)), [(0, 0), (0, 2), (0, 0), (0, 0)]))
    assert failure.explain(failure.damaged(assign(np.s_[:, 6:], 85))).kind == "unknown"
    assert failure.explain(failure.damaged(assign(np.s_[:, 6:], lambda y: noise(y[:, 6:])))).kind == "border"


def test_the_diagnosis_does_not_give_away_the_input():
    """Where a RESHAPE writes zeros, the size of each error is the size of an input value."""

    def diagnosis(seed):
        secret = np.random.RandomState(seed).randint(1, 128, 64).astype(np.int8)
        failure = Failure.of(lambda g: g.reshape(g.input((64,), secret, scale=1, zero_point=0), (8, 8)))
        return failure.explain(failure.damaged(assign(np.s_[2:], 0)))

    assert diagnosis(1) == diagnosis(2)
    assert diagnosis(1).heat_map == ((0,) * 8,) * 2 + ((100,) * 8,) * 6


def test_not_a_number_in_a_float_output():
    failure = Failure.of(lambda g: g.dequantize(g.input((4, 16))))
    found = failure.explain(failure.damaged(assign(2, np.nan)))
    assert (found.kind, found.where) == ("unknown", "in row 2 only")
    assert np.isfinite(found.heat_map).all()


def test_operator_without_hypotheses_still_gets_a_place():
    source, result = (Tensor("", (8, 16), "int8") for _ in range(2))
    values = noise(np.empty((8, 16))).astype(np.int8)
    actual = values.copy()
    actual[3] += 1
    model = Model((Operator("CUSTOM", (source,), (result,)),), (source,), (result,))
    found = explain(model, [(values,)], [(values,)], [(actual,)], "litert")
    assert (found.kind, found.where) == ("unknown", "in row 3 only")


def test_quantising_by_the_reciprocal_of_the_scale():
    model, (values,) = next(
        (model, run)
        for model, run in (sample("QUANTIZE", "int8", seed) for seed in range(40))
        if run[0].dtype == np.float32
        and np.any(
            run[0] / np.float32(model.outputs[0].scale) != run[0] * (1 / np.float32(model.outputs[0].scale))
        )
    )
    output = model.outputs[0]
    codes = np.rint(values * (np.float32(1) / np.float32(output.scale))) + output.zero_point
    found = Failure(model, [(values,)]).explain([(codes.clip(-128, 127).astype(np.int8),)])
    assert found.kind == "rounding"
    assert "reciprocal of the scale" in found.text


@pytest.mark.parametrize("name", ["MAXIMUM", "PAD"])
def test_floats_and_computed_geometry_get_no_cause(name):
    model, run = sample(name, "int8", 0)
    operator = model.operators[0]
    if name == "PAD":
        inputs, run = (
            (operator.inputs[0], replace(operator.inputs[1], data=None)),
            (*run, operator.inputs[1].data),
        )
        outputs = operator.outputs
    else:
        inputs, outputs = (
            tuple(Tensor("", tensor.shape, "float32") for tensor in tensors)
            for tensors in (operator.inputs, operator.outputs)
        )
        run = tuple(values.astype(np.float32) for values in run)
    model = Model((replace(operator, inputs=inputs, outputs=outputs),), inputs, outputs)
    (expected,) = evaluate_model(model, run)
    assert explain(model, [run], [(expected,)], [(expected // 2,)], "litert").kind == "unknown"


def test_output_listed_twice(conv):
    twice = Failure(replace(conv.model, outputs=conv.model.outputs * 2), conv.runs)
    actual = conv.altered({0: requantised(conv.operator.inputs[0], zero_points=(0,))})
    found = twice.explain([run * 2 for run in actual])
    assert (found.kind, found.where) == ("zero_point", "in output 0")


@pytest.mark.parametrize(
    ("dtype", "other", "stray"), [("uint8", "int8", lambda y: y > 127), ("int8", "uint8", lambda y: y < 0)]
)
def test_a_copy_that_is_clamped_with_the_other_signedness(dtype, other, stray):
    failure = Failure.of(lambda g: g.transpose(g.input((6, 10), dtype=dtype), (1, 0)))
    fill = 0 if dtype == "uint8" else 127
    found = failure.explain(failure.damaged(lambda y: np.putmask(y, stray(y), fill)))
    assert found.kind == "saturation"
    assert found.text == f"exact if the {dtype} output is read as {other} and clamped to [0, 127]"


def test_an_operand_that_wraps_when_its_zero_point_is_subtracted():
    failure = Failure.of(
        lambda g: g.quantize(g.input((256,), "codes", scale=1, zero_point=9), scale=4, zero_point=-5)
    )
    centred = Failure.of(
        lambda g: g.quantize(g.input((256,), "codes", scale=1, zero_point=0), scale=4, zero_point=-5)
    )
    found = failure.explain(Failure(centred.model, [(x - np.int8(9),) for (x,) in failure.runs]).expected)
    assert (found.kind, found.text) == (
        "saturation",
        "exact if the input less its zero point wraps at 8 bits",
    )


@pytest.mark.parametrize("shape", [(1, 5, 6, 9), (1, 1, 30, 9)])
def test_a_sum_over_only_one_of_its_axes(shape):
    failure = Failure.of(lambda g: g.sum(g.input(shape), (1, 2)))
    source, axes = failure.operator.inputs
    larger = replace(failure.operator.output, shape=(1, *shape[2:]))
    fewer = replace(axes, shape=(1,), data=axes.data[:1])
    operator = replace(failure.operator, inputs=(source, fewer), outputs=(larger,))
    partial = Failure(Model((operator,), (source,), (larger,)), failure.runs).expected
    found = failure.explain([(y[:, 0],) for (y,) in partial])
    assert found.kind == "layout"
    assert found.text.endswith("reducing not axes [1, 2] but only axis 1")


@pytest.mark.parametrize(("name", "extreme"), [("reduce_max", np.max), ("reduce_min", np.min)])
def test_a_reduction_that_slides_along_an_output_without_its_axis(name, extreme):
    failure = Failure.of(lambda g: getattr(g, name)(g.input((1, 5, 6, 9)), (3,)))
    actual = failure.damaged(lambda y: None)
    for (y,), (x,) in zip(actual, failure.runs, strict=True):
        for row, column in np.ndindex(5, 6):
            y[0, row, column] = extreme(x[0, 0, row, column:])
    found = failure.explain(actual)
    assert found.kind == "layout"
    assert found.text.endswith("the shape [1, 1, 5, 6], so that a window slides along axis 3")


def test_a_concatenation_that_rounds_its_own_way_has_misplaced_nothing():
    def build(g):
        ramp = np.arange(256, dtype=np.uint8).reshape(1, 4, 8, 8)
        first = g.input(ramp.shape, ramp, dtype="uint8", scale=1, zero_point=120)
        return g.concatenation([first, g.input(ramp.shape, ramp, dtype="uint8", scale=0.5, zero_point=131)])

    failure = Failure.of(build)
    halves = (failure.runs[0][1].astype(int) - 131) / 2
    actual = failure.damaged(assign(np.s_[..., 8:], np.floor(halves + 0.5) + 120))
    found = failure.explain(actual)
    assert found.kind == "rounding"
    assert found.text.startswith("exact if the result is rounded once, with ties up")
    # By no rule, but still each wrong channel is a copy of its neighbour.
    copied = failure.damaged(assign(np.s_[..., 10], lambda y: y[..., 11]))
    assert failure.explain(copied).kind == "unknown"
