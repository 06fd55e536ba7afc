"""What a target declares that it supports."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from npu_conformance.features.conditions import Condition
from npu_conformance.features.profiles import profile_of
from npu_conformance.targets.specification import breach_of_specification
from reference_compiler.tflite.model import Model, Operator, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS, Role, Trait, operands
from reference_compiler.tflite.operators.geometry import window
from reference_compiler.tflite.state import has_state

Pair = tuple[int, int]

_TYPES = ("int8", "int16", "uint8", "float32", "int32", "bool")
OPTIONAL_TYPES = ("int4", "bool", "int32")
"""A target promises these only by naming them."""


@dataclass(frozen=True)
class Limits:
    """On one operator. Pairs are height and width."""

    kernel: Pair | None = None
    stride: Pair | None = None
    dilation: Pair | None = None
    rank: int | None = None
    dtypes: frozenset[str] | None = None


@dataclass(frozen=True)
class Supports:
    operators: frozenset[str] | None = None
    dtypes: frozenset[str] | None = None
    max_batch: int | None = None
    max_rank: int | None = None
    limits: Mapping[str, Limits] = field(default_factory=dict)
    check: str | None = None
    """The vendor's own rule, as `module:function`."""
    outside_specification: bool = True
    """Whether models that break TFLite's quantisation specification are run."""
    exclude: tuple[Condition, ...] = ()
    """No operator of a model may meet one of these."""
    state: bool = True
    """Whether models that keep something from one inference to the next are run."""

    @property
    def promises(self) -> bool:
        """Whether it says what the target runs. `outside_specification` and `state` alone do not."""
        return replace(self, outside_specification=True, state=True) != Supports()

    def names(self, types: Iterable[str], operators: Iterable[str]) -> bool:
        """Whether `dtypes`, for all operators or for one of these, names each optional type here."""
        lists = (self.dtypes, *(self.limits[name].dtypes for name in operators if name in self.limits))
        return all(any(dtype in (each or ()) for each in lists) for dtype in types if dtype in OPTIONAL_TYPES)

    @cached_property
    def outside(self) -> tuple[Condition, ...]:
        """Conditions on one operator that break these rules. `why_not` may refuse more."""
        others = tuple(name for name in DESCRIPTIONS if name not in (self.operators or DESCRIPTIONS))
        found = [Condition.of(operator=others)] if others else []
        if self.dtypes is not None and "float32" not in self.dtypes:
            found.append(Condition.of(operator="DEQUANTIZE"))
        if self.dtypes is not None and "bool" not in self.dtypes:
            found.append(Condition.of(operator=_of_family("comparison", "logic")))
        if not self.state:
            found.append(Condition.of(operator=_of_family("recurrent", "variable")))
        if self.max_batch:
            found.append(Condition.of(batch=f">{self.max_batch}"))
        found += _beyond(Limits(rank=self.max_rank, dtypes=self.dtypes))
        for name, limits in self.limits.items():
            found += _beyond(limits, operator=name)
        return (*found, *self.exclude)

    def why_not(self, model: Model) -> str | None:
        """The first declared rule that the model breaks, `check` aside."""
        return next(self._objections(model), None)

    def _objections(self, model: Model) -> Iterator[str]:
        if not self.outside_specification and (breach := breach_of_specification(model)):
            yield f"outside TFLite's quantisation specification: {breach}"
        if not self.state and has_state(model):
            yield "the model has state, and the target keeps none"
        for operator in model.operators:
            if self.operators is not None and operator.name not in self.operators:
                yield f"{operator.name} is not among the target's operators"
        yield from _tensor_objections(model.operators, Limits(rank=self.max_rank, dtypes=self.dtypes))
        if self.max_batch and (batch := _batch(model)) > self.max_batch:
            yield f"batch {batch} is above the target's limit of {self.max_batch}"
        for operator in model.operators:
            if limits := self.limits.get(operator.name):
                for objection in (
                    *_tensor_objections([operator], limits),
                    *_window_objections(operator, limits),
                ):
                    yield f"{operator.name}: {objection}"
        for operator in model.operators if self.exclude else ():
            profile = profile_of(model, operator)
            yield from (f"the target excludes {each}" for each in self.exclude if each.holds(profile))


def _of_family(*families: str) -> tuple[str, ...]:
    return tuple(name for name, each in DESCRIPTIONS.items() if each.family in families)


def _beyond(limits: Limits, **where: str) -> Iterator[Condition]:
    if limits.dtypes is not None and "int4" not in limits.dtypes:
        yield Condition.of(**where, weight_bits=4)
    if limits.dtypes is not None and (others := tuple(t for t in _TYPES if t not in limits.dtypes)):
        yield from (Condition.of(**where, **{name: others}) for name in ("dtype", "output_dtype"))
    if limits.rank is not None:
        yield from (Condition.of(**where, **{name: f">{limits.rank}"}) for name in ("rank", "output_rank"))
    for name in ("kernel", "stride", "dilation"):
        for side, limit in zip("hw", getattr(limits, name) or (), strict=False):
            yield Condition.of(**where, **{f"{name}_{side}": f">{limit}"})


def activation_types(operators: Sequence[Operator]) -> tuple[str, ...]:
    """The types of the values that flow through these operators. Indices, shapes and state do not count."""
    positions = _positions(operators)
    return tuple(sorted({tensor.dtype for tensor in _activations(operators) if tensor not in positions}))


def optional_types(operators: Sequence[Operator]) -> set[str]:
    """The `OPTIONAL_TYPES` that these operators compute with. Quantised int32 does not count."""
    positions = _positions(operators)
    found = {t.dtype for t in _activations(operators) if t not in positions and not t.quantization}
    found.update(t.stored_type for operator in operators for t in operator.inputs if t.packed)
    return found.intersection(OPTIONAL_TYPES)


def _positions(operators: Sequence[Operator]) -> set[Tensor]:
    """The plain integers that steer an operator, or that only say where or how large something is."""
    found: set[Tensor] = set()
    for operator in operators:
        known = operator.name in DESCRIPTIONS
        named = operands(operator)
        data = [tensor for each, tensor in named if each.role is Role.DATA and tensor.data is None]
        if not known or operator.name == "ARG_MAX" or (data and found.issuperset(data)):
            found.update(filter(_is_plain_integer, operator.outputs))
        found.update(
            t for each, t in named if _is_plain_integer(t) and (each.role is not Role.DATA or not known)
        )
    return found


def _is_plain_integer(tensor: Tensor) -> bool:
    return tensor.dtype in ("int32", "int64") and not tensor.quantization


def has_window(name: str) -> bool:
    return name in DESCRIPTIONS and Trait.WINDOW in DESCRIPTIONS[name].traits


def _activations(operators: Iterable[Operator]) -> list[Tensor]:
    tensors = (tensor for operator in operators for tensor in operator.inputs + operator.outputs)
    return [t for t in tensors if t.data is None and not t.variable and t.dtype != "resource"]


def _batch(model: Model) -> int:
    """The leading dimension of the inputs, and of any image inside."""
    images = [tensor for tensor in _activations(model.operators) if len(tensor.shape) == 4]
    return max((tensor.shape[0] for tensor in (*model.inputs, *images) if len(tensor.shape) > 1), default=1)


def _tensor_objections(operators: Sequence[Operator], limits: Limits) -> Iterator[str]:
    packed = any(tensor.packed for operator in operators for tensor in operator.inputs)
    for dtype in (*activation_types(operators), *["int4"] * packed):
        if limits.dtypes is not None and dtype not in limits.dtypes:
            yield f"{dtype} is not among the target's types"
    rank = max((len(tensor.shape) for tensor in _activations(operators)), default=0)
    if limits.rank is not None and rank > limits.rank:
        yield f"rank {rank} is above the target's limit of {limits.rank}"


def _window_objections(operator: Operator, limits: Limits) -> Iterator[str]:
    for name in ("kernel", "stride", "dilation"):
        if limit := getattr(limits, name):
            height, width = getattr(window(operator), name)
            if height > limit[0] or width > limit[1]:
                yield f"{name} {height}×{width} is above the target's limit of {limit[0]}×{limit[1]}"
