"""Every feature: which operators have it, how it is worked out, and the classes that coverage tells apart."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from npu_conformance.features.placement import AXES, KINDS, Placement, alignment, kind, zero_point_place
from npu_conformance.features.terms import Value
from reference_compiler.tflite.operators import (
    DESCRIPTIONS,
    Description,
    Option,
    Role,
    ScaleRule,
    Trait,
    geometry,
)
from reference_compiler.tflite.operators.description import ALL_TYPES, PLAIN_TYPES
from reference_compiler.tflite.operators.stateful import LSTM


@dataclass(frozen=True, eq=False)
class Feature:
    name: str
    classes: tuple[Value, ...]
    """As a condition writes them. A value belongs to the first that covers it."""
    read: Callable[[Placement], Value]
    group: str = ""
    """Features of one group depend on each other, so coverage does not count their pairs."""


_EITHER = (False, True)
_COUNT = (1, 2, 3, ">3")
_CHANNELS = ("8..16", 1, "2..7", ">16")
_RANKS = (4, 0, 1, 2, 3, 5)
_ORIGINS = ("input", "constant", "computed", "view", "cut")
_ZERO_POINTS = ("offset", "centre", "end")
_STORED = ("constant", "input", "computed", "view")
_NEIGHBOURS = ("nothing", *KINDS)

_OPTION_NAMES = {"fused_activation_function": "activation"}
_OPTION_CLASSES: dict[str, tuple[Value, ...]] = {
    "fused_activation_function": ("none", "relu", "relu6", "relu_n1_to_1"),
    "output_type": ("int32", "int64"),
    "alpha": ("0..1", "<0", ">1"),
    "beta": (1, "<1", ">1"),
    "block_size": (2, ">2"),
    # Other features say what these do, or they have one value in every quantised model.
    **dict.fromkeys(("axis", "num", "num_splits", "values_count", "new_shape", "squeeze_dims"), ()),
    **dict.fromkeys(("filter_width", "filter_height", "dilation_w_factor", "dilation_h_factor"), ()),
    **dict.fromkeys(("quantized_bias_type", "weights_format", "asymmetric_quantize_inputs"), ()),
    "batch_dims": (0, 1, ">1", "<0"),
}


@cache
def vocabulary(operator: str) -> dict[str, Feature]:
    """The features of an operator that has a description."""
    description = DESCRIPTIONS[operator]
    parts = (_types, _options, _window, _shapes, _movement, _quantisation, _operands, _neighbours, _state)
    has_values = description.dtypes or description.plain_types
    return {each.name: each for part in (parts if has_values else (_state,)) for each in part(description)}


def _has(description: Description, role: Role) -> bool:
    return any(operand.role is role for operand in description.operands)


def _has_two_operands(description: Description) -> bool:
    return description.takes("other") or bool(description.traits & (Trait.BROADCASTS | Trait.VARIADIC))


def _types(d: Description) -> Iterator[Feature]:
    dtypes = (*d.dtypes, *d.plain_types, *["float32"] * (d.name == "QUANTIZE"))
    yield Feature("dtype", dtypes, lambda p: p.source.dtype, "type")
    results = {"QUANTIZE": ALL_TYPES, "SOFTMAX": ("int16",), "CAST": (*ALL_TYPES, *PLAIN_TYPES)}
    if others := results.get(d.name):
        yield Feature(
            "output_dtype",
            ("same", *others),
            lambda p: "same" if p.output.dtype == p.source.dtype else p.output.dtype,
        )
    if d.takes("weights") and d.name != "TRANSPOSE_CONV":
        yield Feature("weight_bits", (8, 4), lambda p: 4 if p.given(Role.WEIGHTS).packed else 8)
    if d.takes("bias") and d.family != "recurrent":
        yield Feature("bias_dtype", ("int32", "int64"), lambda p: p.bias.dtype if p.bias else "none", "bias")


def _options(d: Description) -> Iterator[Feature]:
    for option in () if Trait.STATEFUL in d.traits else d.options:
        # A CONCATENATION has the option for an activation, and TFLite refuses any.
        refused = option.name == "fused_activation_function" and Trait.MOVES_DATA in d.traits
        if (feature := _option(option)).classes and not refused:
            yield feature


def _option(option: Option) -> Feature:
    name = option.name
    if name not in _OPTION_CLASSES and (isinstance(option.default, bool) or name.endswith("_mask")):
        return Feature(name, _EITHER, lambda p: bool(p.operator.options[name]))
    classes = _OPTION_CLASSES.get(name, tuple(word.lower() for word in option.names) or _COUNT)
    if option.names:
        return Feature(_OPTION_NAMES.get(name, name), classes, lambda p: p.operator.options[name].lower())
    return Feature(name, classes, lambda p: p.operator.options[name])


def _window(d: Description) -> Iterator[Feature]:
    if Trait.WINDOW not in d.traits:
        return
    sides = (1, 2, 3, "4..8", ">8")
    yield Feature("kernel_h", sides, lambda p: p.window.kernel[0])
    yield Feature("kernel_w", sides, lambda p: p.window.kernel[1])
    yield Feature("kernel_against_input", ("smaller", "equal", "larger"), lambda p: p.kernel_against_input)
    yield Feature("pads", _EITHER, lambda p: any(map(any, p.window.padding)), group="padding")
    if d.takes("dilation_h_factor"):
        yield Feature("dilation_h", (1, 2, ">2"), lambda p: p.window.dilation[0])
        yield Feature("dilation_w", (1, 2, ">2"), lambda p: p.window.dilation[1])
    if d.name == "CONV_2D":
        yield Feature("groups", (1, ">1"), lambda p: geometry.groups(p.operator))


def _shapes(d: Description) -> Iterator[Feature]:
    of_images = Trait.WINDOW in d.traits or d.family == "resize" or d.takes("block_size")
    ranks = (4,) if of_images else (4, 3) if d.takes("block_shape") else _RANKS
    yield Feature("rank", {LSTM: (3,), "SVDF": (2,)}.get(d.name, ranks), lambda p: len(p.shape), "extent")
    if d.family != "recurrent":
        yield Feature("batch", (1, ">1"), lambda p: p.length("batch"), "extent")
        yield Feature("height", (">1", 1), lambda p: p.length("height"), "extent")
        yield Feature("width", (">1", 1), lambda p: p.length("width"), "extent")
    yield Feature("channels", _CHANNELS, lambda p: p.length("channels"), "channels")
    yield Feature("channel_multiple", (1, 8, 16), lambda p: alignment(p.length("channels")), "channels")
    if d.family in ("convolution", "matmul", "recurrent"):
        yield Feature("filters", _CHANNELS, lambda p: p.output.shape[-1], "filters")
        yield Feature("filter_multiple", (1, 8, 16), lambda p: alignment(p.output.shape[-1]), "filters")
    # Less than the smallest NPU's memory, and more than the reference machine's.
    sizes = (0, "1..15", "16..319", ">319")
    yield Feature("kilobytes", sizes, lambda p: max(p.source.nbytes, p.output.nbytes) // 1024)
    if d.takes("weights"):
        yield Feature(
            "weight_kilobytes", (0, "1..15", ">15"), lambda p: p.weights.size // 1024 if p.weights else 0
        )


def _movement(d: Description) -> Iterator[Feature]:
    if Trait.BROADCASTS in d.traits:
        yield Feature("broadcast", ("none", "scalar", "first", "second", "both"), lambda p: p.broadcast)
    has_axes = d.family in ("reduction", "movement") or Trait.BROADCASTS in d.traits or d.name == "GATHER"
    if has_axes and not (d.takes("block_size") or d.takes("block_shape") or d.name == "FILL"):
        yield from map(_along, AXES)
    if d.takes("block_shape"):
        yield Feature("block_h", (2, 1, ">2"), lambda p: geometry.blocks(p.operator)[0][0])
        yield Feature("block_w", (2, 1, ">2"), lambda p: (*geometry.blocks(p.operator)[0], 1)[1])
    if _has(d, Role.INDICES):
        yield Feature("indices_rank", (1, 0, 2, ">2"), lambda p: len(p.given(Role.INDICES).shape))
    if _has(d, Role.CONDITION):
        yield Feature("broadcasts_condition", _EITHER, lambda p: p.given(Role.CONDITION).size < p.output.size)
    if d.takes("strides"):
        yield Feature("step", (1, ">1", "<0"), lambda p: p.step)
    if Trait.VARIADIC in d.traits or d.takes("num") or d.takes("num_splits"):
        yield Feature("parts", (2, 1, ">2"), lambda p: max(len(p.data), len(p.operator.outputs)))
    if d.takes("new_shape"):
        yield Feature("output_rank", _RANKS, lambda p: len(p.output.shape))
    if d.family == "resize":
        zooms = (2, 1, "<1", "1..2", ">2")
        yield Feature("zoom_h", zooms, lambda p: p.output.shape[1] / p.shape[1])
        yield Feature("zoom_w", zooms, lambda p: p.output.shape[2] / p.shape[2])


def _along(axis: str) -> Feature:
    return Feature(f"along_{axis}", _EITHER, lambda p: axis in p.axes)


def _quantisation(d: Description) -> Iterator[Feature]:
    if not d.dtypes:
        return
    yield Feature("zero_point", _ZERO_POINTS, lambda p: zero_point_place(p.source))
    if d.scale is ScaleRule.FREE:
        yield Feature("output_zero_point", _ZERO_POINTS, lambda p: zero_point_place(p.output))
        if d.family != "recurrent":
            yield Feature("rescale", (1, "<0.001", "0.001..0.5", "0.5..1", ">1"), lambda p: p.rescale)
    if _has_two_operands(d) and d.scale is not ScaleRule.SAME:
        yield Feature("equal_scales", _EITHER, lambda p: len({tensor.scale for tensor in p.data}) == 1)
    if d.takes("weights"):
        yield Feature(
            "per_channel",
            (True, False),
            lambda p: bool(p.weights and p.weights.quantization and p.weights.quantization.per_channel),
        )


def _operands(d: Description) -> Iterator[Feature]:
    if not _has(d, Role.DATA):
        return
    yield Feature("origin", _ORIGINS, lambda p: p.origin(p.source), "producer")
    if two := _has_two_operands(d):
        yield Feature("other_origin", _ORIGINS, lambda p: p.origin(p.data[-1]))
    if d.takes("weights"):
        yield Feature("weights_origin", _STORED, lambda p: p.origin(p.weights))
    if d.takes("bias"):
        yield Feature("bias_origin", (*_STORED, "none"), lambda p: p.origin(p.bias), "bias")
    if _has(d, Role.INDICES):
        yield Feature("indices_origin", _ORIGINS, lambda p: p.origin(p.first(Role.INDICES)))
    if _has(d, Role.CONDITION):
        yield Feature("condition_origin", _ORIGINS, lambda p: p.origin(p.first(Role.CONDITION)))
    if any(operand.implied for operand in d.operands):
        yield Feature("shape_origin", ("constant", "input", "computed"), lambda p: p.shape_origin)
    yield Feature("shared", ("no", "reader", "output", *["operand"] * two), lambda p: p.shared)


def _neighbours(d: Description) -> Iterator[Feature]:
    if _has(d, Role.DATA):
        yield Feature("after", _NEIGHBOURS, lambda p: p.after, "producer")
    if d.name == "ASSIGN_VARIABLE":
        return
    yield Feature("before", _NEIGHBOURS, lambda p: next(map(kind, p.readers), "nothing"), "consumer")
    yield Feature(
        "is_output",
        (True, False),
        lambda p: any(t in p.model.outputs for t in p.operator.outputs),
        "consumer",
    )


def _state(d: Description) -> Iterator[Feature]:
    if d.family == "variable":
        yield Feature("variables", _COUNT, lambda p: sum(o.name == "VAR_HANDLE" for o in p.model.operators))
    if d.family == "recurrent":
        yield Feature("sequences", (1, ">1"), lambda p: p.shape[p.operator.options.get("time_major", 0)])
    if d.name == LSTM:
        yield Feature("time_major", _EITHER, lambda p: p.operator.options["time_major"])
        yield Feature("steps", _COUNT, lambda p: p.shape[not p.operator.options["time_major"]])
        yield Feature("clips_cell", _EITHER, lambda p: p.operator.options["cell_clip"] > 0)
    if d.name == "SVDF":
        yield Feature("svdf_rank", (1, 2, ">2"), lambda p: p.operator.options["rank"])
        yield Feature("memory", _COUNT, lambda p: p.operator.inputs[2].shape[1])
        yield Feature("state_dtype", ("int16", "int8"), lambda p: p.given(Role.STATE).dtype)
