"""The words in which a signature describes an operator: the suite's features, and a few that they lack."""

from __future__ import annotations

from collections.abc import Callable

from npu_conformance.features.conditions import all_classes
from npu_conformance.features.placement import Placement
from npu_conformance.features.profiles import Profile, profile_of
from npu_conformance.features.terms import Value
from reference_compiler.tflite.model import Model, Operator, Shape
from reference_compiler.tflite.operators import DESCRIPTIONS

_CLAMPS = ("RELU", "RELU6", "RELU_N1_TO_1")


def _height(shape: Shape) -> int:
    return shape[-3] if len(shape) >= 3 else shape[0] if len(shape) == 2 else 1


def _larger(p: Placement, *options: str) -> int | None:
    return max((p.operator.options[name] for name in options if name in p.operator.options), default=None)


def _clamp(p: Placement) -> str:
    """Its fused activation, or else one that follows as an operator."""
    fused = str(p.operator.options.get("fused_activation_function", "NONE"))
    following = [reader.name for reader in p.readers if reader.name in _CLAMPS]
    return following[0] if fused == "NONE" and following else fused


_FURTHER: dict[str, Callable[[Placement], Value | None]] = {
    "output_rank": lambda p: len(p.output.shape),
    "output_height": lambda p: _height(p.output.shape),
    "output_width": lambda p: p.output.shape[-2] if len(p.output.shape) >= 3 else 1,
    "rows": lambda p: p.source.size // max(p.length("channels"), 1),
    "input_scale": lambda p: p.source.scale,
    "rescales": lambda p: (p.source.scale, p.source.zero_point) != (p.output.scale, p.output.zero_point),
    "stride": lambda p: _larger(p, "stride_h", "stride_w"),
    "dilation": lambda p: _larger(p, "dilation_h_factor", "dilation_w_factor"),
    "clamp": _clamp,
    "bias_rank": lambda p: len(p.bias.shape) if p.bias else None,
    "mixed_ranks": lambda p: len({len(tensor.shape) for tensor in p.data}) > 1,
    "constant_operands": lambda p: sum(tensor.data is not None for tensor in p.data),
}
"""None where the word does not apply."""


def known_words() -> set[str]:
    return {"operator", "kind", "outputs", "computed_operands", "on_cpu", *_FURTHER, *all_classes()}


def described(model: Model, operator: Operator) -> Profile:
    """In all words but `on_cpu`, which only a compiler can tell."""
    found: dict[str, Value] = {
        "outputs": len(operator.outputs),
        "computed_operands": sum(tensor.data is None for tensor in operator.inputs),
        "is_output": any(tensor in model.outputs for tensor in operator.outputs),
    }
    if operator.name in DESCRIPTIONS and DESCRIPTIONS[operator.name].operands:
        placement = Placement(model, operator)
        found |= {word: value for word, read in _FURTHER.items() if (value := read(placement)) is not None}
    return {**found, **profile_of(model, operator)}
