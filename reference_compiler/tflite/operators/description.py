"""The terms in which an operator is described."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, Flag, auto
from functools import cached_property
from typing import Any

from reference_compiler.tflite import schema
from reference_compiler.tflite.model import Operator, Shape


class Role(Enum):
    DATA = auto()
    """An activation, or a constant in its place."""
    WEIGHTS = auto()
    BIAS = auto()
    PARAMETER = auto()
    """Integers that steer the operator, such as a shape, axes or paddings."""
    INDICES = auto()
    """Positions along an axis. Unlike parameters, they do not decide the output's shape."""
    CONDITION = auto()
    STATE = auto()
    """A variable tensor, or the handle of a resource variable."""


class ScaleRule(Enum):
    """How the output is quantised."""

    FREE = auto()
    SAME = auto()
    """As the input: the kernel passes codes on and never looks at a scale."""
    FIXED = auto()
    """As `fixed_quantization` says."""
    NONE = auto()


class Trait(Flag):
    NONE = 0
    POINTWISE = auto()
    """Each output value is a function of one input value."""
    BROADCASTS = auto()
    COMMUTATIVE = auto()
    MOVES_DATA = auto()
    """Each output value is a copy of an input value."""
    RESHAPES = auto()
    """The output has the input's bytes, in the same order."""
    WINDOW = auto()
    VARIADIC = auto()
    """The one operand stands for any number of them."""
    CHANGES_TYPE = auto()
    """The output and the data operands need not all have one type."""
    STATEFUL = auto()
    """It reads or writes what lasts from one inference to the next, and may have no data or no output."""


@dataclass(frozen=True)
class Operand:
    name: str
    role: Role = Role.DATA
    optional: bool = False
    implied: Callable[[Operator], Shape | None] | None = None
    """A parameter's values, as the shapes of the data and results tell them. None if they do not."""


@dataclass(frozen=True)
class Option:
    """A field of the operator's options table. Its type is that of its default."""

    name: str
    slot: int
    default: bool | int | float | str | tuple[int, ...] = 0
    names: tuple[str, ...] = ()
    """An enumeration's names, in order of value."""


ALL_TYPES = ("int8", "int16", "uint8")
SIGNED_TYPES = ("int8", "int16")
BYTE_TYPES = ("int8", "uint8")

PLAIN_TYPES = ("int32", "bool")
"""Of tensors that have no scale."""

INPUT = Operand("input")
OTHER = Operand("other")


@dataclass(frozen=True)
class Description:
    name: str
    family: str
    shapes: Callable[[Operator], tuple[Shape, ...]]
    """The outputs' shapes, from the inputs and options alone. Raises InvalidModel where those disagree."""
    operands: tuple[Operand, ...] = (INPUT,)
    options_type: int = 0
    """The options table's number in the schema's union, or 0 if there is none."""
    options: tuple[Option, ...] = ()
    dtypes: tuple[str, ...] = ALL_TYPES
    """The quantised types of the first data operand that LiteRT's reference kernels run."""
    scale: ScaleRule = ScaleRule.FREE
    traits: Trait = Trait.NONE
    stored_operands: int = 0
    """A file lists at least this many operands, with -1 for those that are left out."""
    plain_types: tuple[str, ...] = ()
    """Those of `PLAIN_TYPES` that it runs, and that models use it with."""

    def takes(self, name: str) -> bool:
        """Whether it has an operand or an option of this name."""
        return name in self.defaults or any(each.name == name for each in self.operands)

    @cached_property
    def defaults(self) -> Mapping[str, Any]:
        return {option.name: option.default for option in self.options}

    @cached_property
    def variadic(self) -> bool:
        return Trait.VARIADIC in self.traits


def parameter(name: str, implied: Callable[[Operator], Shape | None] | None = None) -> Operand:
    return Operand(name, Role.PARAMETER, implied=implied)


def output_shape(name: str) -> Operand:
    return parameter(name, lambda operator: operator.output.shape)


def enumeration(name: str, slot: int, names: tuple[str, ...]) -> Option:
    return Option(name, slot, names[0], names)


def fused_activation(slot: int) -> Option:
    return enumeration("fused_activation_function", slot, schema.ACTIVATIONS)
