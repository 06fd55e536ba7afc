"""A file's signatures: the named subgraphs that a program may call, each as a model of its own."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import dataclass

from reference_compiler.tflite.flatbuffer import FlatTable
from reference_compiler.tflite.model import InvalidModel
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.reader import open_model, read_model
from reference_compiler.tflite.schema import ModelSlot, SubgraphSlot

_METADATA = 6
_INPUTS, _KEY, _SUBGRAPH = 0, 2, 4
"""Slots of a SignatureDef."""
_NAME, _TENSOR = 0, 1
"""Slots of a TensorMap."""


@dataclass(frozen=True)
class EntryPoint:
    subgraph: int
    signatures: Mapping[str, tuple[str, ...]]
    """By key, each signature that leads here, with its names for the subgraph's inputs in their order."""


def entry_points(data: bytes) -> list[EntryPoint]:
    """The first subgraph, with or without a signature, and then every other that has one."""
    root = open_model(data)[0]
    graphs = root.tables(ModelSlot.SUBGRAPHS)
    found: dict[int, dict[str, tuple[str, ...]]] = {0: {}}
    for signature in root.tables(ModelSlot.SIGNATURES):
        key, index = signature.string(_KEY), signature.scalar(_SUBGRAPH, "I")
        if index >= len(graphs):
            raise InvalidModel(
                f"the file is corrupt: signature {key!r} refers to subgraph {index}, and it has {len(graphs)}"
            )
        names = {entry.scalar(_TENSOR, "I"): entry.string(_NAME) for entry in signature.tables(_INPUTS)}
        inputs = graphs[index].vector(SubgraphSlot.INPUTS, "i")
        found.setdefault(index, {})[key] = tuple(names.get(tensor, "") for tensor in inputs)
    return [EntryPoint(*entry) for entry in sorted(found.items())]


def with_first(data: bytes, subgraph: int) -> bytes:
    """The file with this entry point as its first subgraph, and with that one's signature alone.

    The bytes are patched where they lie, which keeps operators that could not be written again.
    """
    if not subgraph:
        return data
    root = open_model(data)[0]
    patched = bytearray(data)
    signatures = root.tables(ModelSlot.SIGNATURES)
    number = [signature.scalar(_SUBGRAPH, "I") for signature in signatures].index(subgraph)
    struct.pack_into("<I", patched, signatures[number].position(_SUBGRAPH) or 0, 0)
    _swap_with_first(patched, root, ModelSlot.SIGNATURES, number)
    _truncate(patched, root, ModelSlot.SIGNATURES, 1)
    _swap_with_first(patched, root, ModelSlot.SUBGRAPHS, subgraph)
    # Metadata, such as a plan of memory, goes by the old order of the subgraphs.
    _truncate(patched, root, _METADATA, 0)
    # An operator calls a subgraph by a number, which the swap has kept. Any without a description may.
    operators = read_model(bytes(patched)).operators
    if all(operator.name in DESCRIPTIONS and not operator.subgraphs for operator in operators):
        _truncate(patched, root, ModelSlot.SUBGRAPHS, 1)
    return bytes(patched)


def _swap_with_first(patched: bytearray, root: FlatTable, slot: int, index: int) -> None:
    """Each entry of a vector of tables is a distance from its own place."""
    start, distances = root.span(slot, 4)[0], root.vector(slot, "I")
    if distances[0] < 4 * index:
        raise InvalidModel("the file is corrupt: a table lies within the list that refers to it")
    struct.pack_into("<I", patched, start, distances[index] + 4 * index)
    struct.pack_into("<I", patched, start + 4 * index, distances[0] - 4 * index)


def _truncate(patched: bytearray, root: FlatTable, slot: int, length: int) -> None:
    start, count = root.span(slot, 4)
    if count > length:
        struct.pack_into("<I", patched, start - 4, length)
