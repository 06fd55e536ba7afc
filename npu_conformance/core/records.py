"""The one validator of what users edit: target files, baselines and reports.

A value is read as a Python type, and whatever is wrong with it gets one line that names the file and the key.
"""

from __future__ import annotations

import json
import math
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from enum import StrEnum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from npu_conformance.core.errors import BadInput, did_you_mean

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Requirement:
    """In `Annotated`, what a value must be. It stands in for the check of the type."""

    wanted: str
    holds: Callable[[Any], object]


@dataclass(frozen=True, eq=False)
class OneOf:
    """In `Annotated`, the names that a text may be, in any letter case."""

    names: Collection[str]


Text = Annotated[str, Requirement("text", lambda value: isinstance(value, str) and value.strip())]
Amount = Annotated[
    float,
    Requirement("a number, 0 or more", lambda value: type(value) in (int, float) and 0 <= value < math.inf),
]
Positive = Annotated[
    int, Requirement("a whole number, 1 or more", lambda value: type(value) is int and value >= 1)
]

_SCALARS: dict[type, Requirement] = {
    str: Requirement("text", lambda value: type(value) is str),
    bool: Requirement("true or false", lambda value: type(value) is bool),
    # Every whole number in these files is a count.
    int: Requirement("a whole number, 0 or more", lambda value: type(value) is int and 0 <= value < 2**64),
    float: Requirement(
        "a number",
        lambda value: type(value) is float or (type(value) is int and 0 <= value <= sys.float_info.max),
    ),
}


class Table:
    """A TOML table or a JSON object."""

    def __init__(self, values: Mapping[str, Any], source: str, prefix: str = "") -> None:
        self.values = dict(values)
        self._source = source
        self._prefix = prefix

    def allow(self, keys: Iterable[str], others: bool = False) -> Table:
        """Respells the keys that differ from these only in letter case, and refuses `others` unless told."""
        known = {key.casefold(): key for key in keys}
        respelt: dict[str, Any] = {}
        for key, value in self.values.items():
            if key.casefold() not in known and not others:
                hint = did_you_mean(key, known.values())
                raise BadInput(f"{self._source}: unknown key {self._prefix + key!r}{hint}")
            name = known.get(key.casefold(), key)
            if name in respelt:
                raise self.error(key, "is given twice")
            respelt[name] = value
        self.values = respelt
        return self

    def get(self, key: str, kind: Any, default: Any = None) -> Any:
        """The value as a `kind`. With the default `MISSING`, it must be there."""
        if key in self.values:
            return self._read(kind, self.values[key], key)
        if default is MISSING:
            raise self.error(key, "is missing")
        return default

    def table(self, key: str) -> Table:
        return self._table(self.values.get(key, {}), key)

    def beside(self, values: Mapping[str, Any]) -> Table:
        """Other values, whose errors are to name this place in the file."""
        return Table(values, self._source, self._prefix)

    def record(self, kind: type[T]) -> T:
        """The table as a dataclass. Unknown keys are passed over, since later versions may add some."""
        layout = _layout(cast(type, kind))
        self.allow(layout, others=True)
        return kind(
            **{
                name: self.get(name, hint, MISSING)
                for name, (hint, required) in layout.items()
                if required or name in self.values
            }
        )

    def error(self, key: str, problem: str) -> BadInput:
        return BadInput(f"{self._source}: {self._prefix + key!r} {problem}")

    def _read(self, kind: Any, value: Any, key: str) -> Any:
        if kind is Any:
            return value
        if kind is float and value is None:
            return math.nan  # JSON has no other form for it.
        origin, arguments = _parts(kind)
        if origin in (Union, UnionType):
            (present,) = (argument for argument in arguments if argument is not NoneType)
            return None if value is None else self._read(present, value, key)
        if rule := arguments[1] if origin is Annotated else _SCALARS.get(kind):
            if isinstance(rule, OneOf):
                return self._name(rule.names, value, key)
            if not rule.holds(value):
                raise self._wrong(rule.wanted, value, key)
            return value
        if origin in (tuple, frozenset):
            if not isinstance(value, list | tuple):
                raise self._wrong("a list", value, key)
            if origin is tuple and arguments[-1] is not ... and len(value) != len(arguments):
                raise self._wrong(f"{len(arguments)} values", value, key)
            return origin(self._read(arguments[0], each, f"{key}[{i}]") for i, each in enumerate(value))
        if origin is Mapping:
            table = self._table(value, key)
            return {name: table.get(name, arguments[1]) for name in table.values}
        if is_dataclass(kind):
            return self._table(value, key).record(cast(type, kind))
        assert issubclass(kind, StrEnum)
        return kind(self._name([member.value for member in kind], value, key))

    def _table(self, value: Any, key: str) -> Table:
        if not isinstance(value, dict):
            raise self._wrong("a table", value, key)
        return Table(value, self._source, f"{self._prefix}{key}.")

    def _name(self, known: Collection[str], value: Any, key: str) -> str:
        names = {name.casefold(): name for name in known}
        if self._read(str, value, key).casefold() not in names:
            raise self.error(key, f"names {value!r}, which is unknown{did_you_mean(value, known)}")
        return names[value.casefold()]

    def _wrong(self, wanted: str, value: Any, key: str) -> BadInput:
        return self.error(
            key, f"must be {wanted}, not {json.dumps(value, default=str, ensure_ascii=False):.60}"
        )


def check_unique(ids: Iterable[str], source: str) -> None:
    if repeated := [case_id for case_id, count in Counter(ids).items() if count > 1]:
        raise BadInput(f"{source}: the case {repeated[0]} is there more than once")


@cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return (None, ()) if isinstance(kind, type) else (get_origin(kind), get_args(kind))


@cache
def _layout(kind: Any) -> dict[str, tuple[Any, bool]]:
    """Each field's type, and whether it is required."""
    hints = get_type_hints(kind, include_extras=True)
    return {
        field.name: (hints[field.name], field.default is MISSING and field.default_factory is MISSING)
        for field in fields(kind)
    }
