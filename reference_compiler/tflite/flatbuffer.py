"""As much of the FlatBuffers wire format as a TFLite file needs.

The `flatbuffers` package takes ten times as long, checks no bounds, and does not promise the same bytes
from one version to the next, while a case's digest depends on them.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from reference_compiler.tflite.model import InvalidModel

_WORD = struct.Struct("<I")
_SIGNED_WORD = struct.Struct("<i")
_HALF_WORD = struct.Struct("<H")
_SCALARS = {code: struct.Struct("<" + code) for code in "?bBiIqQf"}
_MAX_FIELDS = 16


class Source:
    """The bytes being read. Every access is checked against their end."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.vtables: dict[int, tuple[int, ...]] = {}
        # Tables may share a vector, so a small corrupt file could otherwise take hours to decode.
        self._elements_left = 4 * len(data) + 2**20

    def root(self) -> FlatTable:
        return FlatTable(self, self.unpack(_WORD, 0))

    def unpack(self, layout: struct.Struct, position: int) -> Any:
        if position < 0 or position + layout.size > len(self.data):
            raise self.outside(position)
        return layout.unpack_from(self.data, position)[0]

    def vtable(self, position: int) -> tuple[int, ...]:
        """Where each field lies within its table, or 0 for a field that is left out."""
        count = min(self.unpack(_HALF_WORD, position) // 2 - 2, _MAX_FIELDS)
        if count < 0 or position + 4 + 2 * count > len(self.data):
            raise self.outside(position)
        offsets = _array(count, "H").unpack_from(self.data, position + 4)
        self.vtables[position] = offsets + (0,) * (_MAX_FIELDS - count)
        return self.vtables[position]

    def charge(self, elements: int) -> None:
        self._elements_left -= elements
        if self._elements_left < 0:
            raise InvalidModel("the file is corrupt: its tables describe far more data than it holds")

    def outside(self, position: int) -> InvalidModel:
        return InvalidModel(
            f"the file is truncated or corrupt: it has {len(self.data):,} bytes "
            f"and refers to byte {position:,}"
        )


class FlatTable:
    """Fields are named by slot, which is their position in the schema, and types by `struct` code.

    No position here is negative, so `struct` itself refuses one that is outside the data.
    """

    __slots__ = ("_offsets", "_position", "source")

    def __init__(self, source: Source, position: int) -> None:
        self.source = source
        self._position = position
        try:
            vtable = position - _SIGNED_WORD.unpack_from(source.data, position)[0]
        except struct.error:
            raise source.outside(position) from None
        self._offsets = source.vtables.get(vtable) or source.vtable(vtable)

    def position(self, slot: int) -> int | None:
        offset = self._offsets[slot]
        return self._position + offset if offset else None

    def scalar(self, slot: int, code: str, default: Any = 0) -> Any:
        if not (offset := self._offsets[slot]):
            return default
        try:
            return _SCALARS[code].unpack_from(self.source.data, self._position + offset)[0]
        except struct.error:
            raise self.source.outside(self._position + offset) from None

    def table(self, slot: int) -> FlatTable | None:
        offset = self._offsets[slot]
        return FlatTable(self.source, self._position + offset + self.scalar(slot, "I")) if offset else None

    def span(self, slot: int, item_size: int) -> tuple[int, int]:
        """Where a vector's elements start, and how many there are."""
        if not (offset := self._offsets[slot]):
            return 0, 0
        data, position = self.source.data, self._position + offset
        try:
            position += _WORD.unpack_from(data, position)[0]
            (count,) = _WORD.unpack_from(data, position)
        except struct.error:
            raise self.source.outside(position) from None
        if (end := position + 4 + count * item_size) > len(data):
            raise self.source.outside(end)
        return position + 4, count

    def vector(self, slot: int, code: str) -> tuple[Any, ...]:
        start, count = self.span(slot, _SCALARS[code].size)
        self.source.charge(count)
        return _array(count, code).unpack_from(self.source.data, start)

    def string(self, slot: int) -> str:
        start, count = self.span(slot, 1)
        self.source.charge(count)
        return self.source.data[start : start + count].decode(errors="replace")

    def count(self, slot: int) -> int:
        return self.span(slot, 4)[1]

    def tables(self, slot: int) -> list[FlatTable]:
        source, (start, count) = self.source, self.span(slot, 4)
        source.charge(count)
        offsets = _array(count, "I").unpack_from(source.data, start)
        return [FlatTable(source, start + 4 * index + offset) for index, offset in enumerate(offsets)]


class Pointer(int):
    """Something already written, known by its distance from the end of the file."""

    __slots__ = ()


class Builder:
    """Writes from the end of the file to its start, since a reference can only point forward."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._size = 0
        self._vtables: dict[tuple[type, ...], tuple[int, struct.Struct]] = {}

    def _prepend(self, chunk: bytes) -> Pointer:
        self._chunks.append(chunk)
        self._size += len(chunk)
        return Pointer(self._size)

    def _elements(self, count: int, elements: bytes, alignment: int) -> Pointer:
        size = self._size + len(elements)
        padding = -size % alignment
        self._chunks += (bytes(padding), elements, _WORD.pack(count))
        self._size = size + padding + 4
        return Pointer(self._size)

    def blob(self, data: bytes) -> Pointer:
        # The schema asks for 16, so that kernels can use a constant where it lies.
        return self._elements(len(data), data, 16)

    def string(self, text: str) -> Pointer:
        encoded = text.encode()
        return self._elements(len(encoded), encoded + b"\0", 4)

    def vector(self, code: str, values: Sequence[float]) -> Pointer:
        return self._elements(len(values), _array(len(values), code).pack(*values), _SCALARS[code].size)

    def references(self, targets: Sequence[Pointer]) -> Pointer:
        first = self._size + 4 * len(targets)
        return self.vector("I", [first - 4 * index - target for index, target in enumerate(targets)])

    def table(self, *fields: Pointer | int | float | None) -> Pointer:
        """Fields in slot order, None for one left out.

        Each takes a whole word: being little-endian, a narrower field reads the same from it.
        """
        kinds = tuple(map(type, fields))
        if not (known := self._vtables.get(kinds)):
            vtable, layout = _table_layout(kinds)
            known = self._vtables[kinds] = self._prepend(vtable), layout
        vtable_position, layout = known
        position = self._size + layout.size
        words: list[float] = [vtable_position - position]
        for value in fields:
            if type(value) is Pointer:
                words.append(position - 4 * len(words) - value)
            elif value is not None:
                words.append(value)
        return self._prepend(layout.pack(*words))

    def finish(self, root: Pointer, identifier: bytes) -> bytes:
        padding = bytes(-(self._size + 8) % 16)
        self._prepend(_WORD.pack(self._size + 8 + len(padding) - root) + identifier + padding)
        return b"".join(reversed(self._chunks))


@lru_cache(1024)
def _array(count: int, code: str) -> struct.Struct:
    return struct.Struct(f"<{count}{code}")


@cache
def _table_layout(kinds: tuple[type, ...]) -> tuple[bytes, struct.Struct]:
    codes = "i"
    offsets = []
    for kind in kinds:
        if kind is type(None):
            offsets.append(0)
        else:
            offsets.append(4 * len(codes))
            codes += "f" if kind is float else "i"
    vtable = struct.pack(f"<{2 + len(kinds)}H", 4 + 2 * len(kinds), 4 * len(codes), *offsets)
    return vtable + bytes(len(vtable) % 4), struct.Struct("<" + codes)
