"""Reads a .tflite file. Whatever the bytes hold, the result is a Model or InvalidModel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from reference_compiler.tflite import limits, schema
from reference_compiler.tflite.flatbuffer import FlatTable, Source
from reference_compiler.tflite.model import Array, InvalidModel, Model, Operator, Quantization, Shape, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.operators.description import Option
from reference_compiler.tflite.schema import (
    BufferSlot,
    ModelSlot,
    OperatorCodeSlot,
    OperatorSlot,
    QuantizationSlot,
    SubgraphSlot,
    TensorSlot,
)
from reference_compiler.tflite.sniffing import why_not_tflite

_T = TypeVar("_T")
_DTYPES = tuple(name.lower() for name in schema.TENSOR_TYPES)
_OMITTED = -1


def load_model(path: str | PathLike[str]) -> Model:
    """As `read_model`, with the file's name in every error."""
    try:
        _check_limit(Path(path).stat().st_size, limits.MAX_FILE_BYTES, "bytes")
        return read_model(Path(path).read_bytes())
    except OSError as error:
        raise InvalidModel(f"{path}: {error.strerror}") from None
    except InvalidModel as error:
        raise InvalidModel(f"{path}: {error}") from None


def read_model(data: bytes) -> Model:
    """The main subgraph. Each of the others is with the operator that calls it."""
    return read_numbered(data)[0]


def read_numbered(data: bytes) -> tuple[Model, list[Tensor]]:
    """The model, and its tensors as the file numbers them."""
    return _File(open_model(data)[0]).subgraph(0, depth=0)


class _File:
    def __init__(self, root: FlatTable) -> None:
        _check_limit(root.count(ModelSlot.OPERATOR_CODES), limits.MAX_OPERATORS, "operator codes")
        _check_limit(root.count(ModelSlot.BUFFERS), limits.MAX_TENSORS, "buffers")
        self._graphs = root.tables(ModelSlot.SUBGRAPHS)
        self._buffers = [_buffer(table) for table in root.tables(ModelSlot.BUFFERS)]
        self._codes = [
            (_operator_name(table), table.scalar(OperatorCodeSlot.VERSION, "i", 1))
            for table in root.tables(ModelSlot.OPERATOR_CODES)
        ]
        self._called: dict[int, Model] = {}

    def subgraph(self, number: int, depth: int) -> tuple[Model, list[Tensor]]:
        graph = _entry(self._graphs, number, "subgraph")
        _check_limit(depth, limits.MAX_CALL_DEPTH, "subgraphs that call one another")
        _check_limit(graph.count(SubgraphSlot.OPERATORS), limits.MAX_OPERATORS, "operators")
        _check_limit(graph.count(SubgraphSlot.TENSORS), limits.MAX_TENSORS, "tensors")
        tables = enumerate(graph.tables(SubgraphSlot.TENSORS))
        tensors = [_tensor(table, index, self._buffers) for index, table in tables]
        model = Model(
            tuple(self._operator(table, tensors, depth) for table in graph.tables(SubgraphSlot.OPERATORS)),
            _operands(graph, SubgraphSlot.INPUTS, tensors),
            _operands(graph, SubgraphSlot.OUTPUTS, tensors),
        )
        return model, tensors

    def _operator(self, table: FlatTable, tensors: Sequence[Tensor], depth: int) -> Operator:
        name, version = _entry(self._codes, table.scalar(OperatorSlot.CODE_INDEX, "I"), "operator code")
        indices = table.vector(OperatorSlot.INPUTS, "i")
        given = [slot for slot, index in enumerate(indices) if index != _OMITTED]
        omitted = frozenset(range(given[-1] if given else 0)).difference(given)
        return Operator(
            name,
            tuple(_entry(tensors, indices[slot], "tensor") for slot in given),
            _operands(table, OperatorSlot.OUTPUTS, tensors),
            _options(name, table, omitted),
            version,
            omitted,
            _operands(table, OperatorSlot.INTERMEDIATES, tensors),
            tuple(self._call(table, slot, depth) for slot in range(schema.CALLED_SUBGRAPHS.get(name, 0))),
        )

    def _call(self, operator: FlatTable, slot: int, depth: int) -> Model:
        options = operator.table(OperatorSlot.OPTIONS)
        number = options.scalar(slot, "i") if options else 0
        if number not in self._called:
            self._called[number] = self.subgraph(number, depth + 1)[0]
        return self._called[number]


def open_model(data: bytes) -> tuple[FlatTable, FlatTable]:
    """The file's root table and its main subgraph's."""
    if reason := why_not_tflite(data):
        raise InvalidModel(reason)
    _check_limit(len(data), limits.MAX_FILE_BYTES, "bytes")
    root = Source(bytes(data)).root()
    version = root.scalar(ModelSlot.VERSION, "I")
    if version != schema.VERSION:
        raise InvalidModel(f"the file is corrupt or too new: schema version {version}, not {schema.VERSION}")
    _check_limit(root.count(ModelSlot.SUBGRAPHS), limits.MAX_OPERATORS, "subgraphs")
    graphs = root.tables(ModelSlot.SUBGRAPHS)
    if not graphs:
        raise InvalidModel("the model has no subgraph")
    return root, graphs[0]


def _check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InvalidModel(f"the model has {count:,} {what}, and the limit is {limit:,}")


def _entry(entries: Sequence[_T], index: int, what: str) -> _T:
    if not 0 <= index < len(entries):
        raise InvalidModel(f"the file is corrupt: it refers to {what} {index} and has {len(entries)}")
    return entries[index]


def _buffer(table: FlatTable) -> tuple[int, int]:
    """The position and size of a buffer, which may follow the flatbuffer rather than lie in it."""
    start, size = table.span(BufferSlot.DATA, 1)
    if not size and (offset := table.scalar(BufferSlot.OFFSET, "Q")) > 1:
        start, size = offset, table.scalar(BufferSlot.SIZE, "Q")
        if start + size > len(table.source.data):
            raise table.source.outside(start + size)
    return start, size


def _operator_name(table: FlatTable) -> str:
    code = max(table.scalar(OperatorCodeSlot.SHORT_CODE, "b"), table.scalar(OperatorCodeSlot.CODE, "i"))
    if code < 0:
        raise InvalidModel(f"the file is corrupt: it has an operator with code {code}")
    name = schema.OPERATORS[code] if code < len(schema.OPERATORS) else f"BUILTIN_{code}"
    if name != "CUSTOM":
        return name
    custom = table.string(OperatorCodeSlot.CUSTOM_CODE)
    # A custom operator must never be taken for the builtin one whose name it borrows.
    return f"CUSTOM:{custom}" if custom in schema.OPERATORS else custom or name


def _tensor(table: FlatTable, index: int, buffers: Sequence[tuple[int, int]]) -> Tensor:
    name = table.string(TensorSlot.NAME)
    try:
        shape = _shape(table)
        code = table.scalar(TensorSlot.TYPE, "B")
        dtype = _DTYPES[code] if code < len(_DTYPES) else f"type_{code}"
        variable = table.scalar(TensorSlot.IS_VARIABLE, "?", False)
        data = None if variable else _constant(table, shape, dtype, buffers)
        quantization = _quantization(table.table(TensorSlot.QUANTIZATION), shape)
    except InvalidModel as error:
        raise InvalidModel(f"tensor {index}{f' ({name[:60]!r})' if name else ''}: {error}") from None
    packed = dtype == "int4" and data is not None
    lengths = list(zip(table.vector(TensorSlot.SHAPE_SIGNATURE, "i"), shape, strict=False))
    unsized = (-1, 1) in (lengths[1:] or lengths)
    return Tensor(name, shape, "int8" if packed else dtype, quantization, data, variable, packed, unsized)


def _shape(table: FlatTable) -> Shape:
    shape: Shape = table.vector(TensorSlot.SHAPE, "i")
    if len(shape) > limits.MAX_RANK:
        raise InvalidModel(f"its rank is {len(shape)}, and the limit is {limits.MAX_RANK}")
    if shape and min(shape) < 0:
        raise InvalidModel(f"its shape {shape} has a negative dimension")
    if math.prod(filter(None, shape)) > limits.MAX_TENSOR_ELEMENTS:
        raise InvalidModel(f"its shape {shape} is over the limit of {limits.MAX_TENSOR_ELEMENTS:,} elements")
    return shape


def _constant(table: FlatTable, shape: Shape, dtype: str, buffers: Sequence[tuple[int, int]]) -> Array | None:
    if table.scalar(TensorSlot.EXTERNAL_BUFFER, "I"):
        raise InvalidModel("its values are in another file: export the model with its weights inside")
    index = table.scalar(TensorSlot.BUFFER, "I")
    start, size = _entry(buffers, index, "buffer") if index else (0, 0)
    packed = dtype == "int4" and size > 0
    if dtype not in schema.NUMERIC_TYPES and not packed:
        return None
    count = math.prod(shape)
    if not size:
        # An empty constant, such as the shape of a scalar, has an empty buffer.
        return None if count else np.empty(shape, dtype)
    if table.position(TensorSlot.SPARSITY):
        return None
    needed = (count + 1) // 2 if packed else count * np.dtype(dtype).itemsize
    if size < needed:
        raise InvalidModel(f"{dtype} of shape {shape} needs {needed:,} bytes, and its buffer has {size:,}")
    if packed:
        pairs = np.frombuffer(table.source.data, np.int8, needed, start)
        return np.stack((pairs << 4 >> 4, pairs >> 4), axis=1).reshape(-1)[:count].reshape(shape)
    return np.ndarray(shape, dtype, table.source.data, start)


def _quantization(table: FlatTable | None, shape: Shape) -> Quantization | None:
    scales = table.vector(QuantizationSlot.SCALES, "f") if table else ()
    # Some converters mark a tensor as not quantised by a scale of 0.
    if not table or scales in ((), (0.0,)):
        return None
    zero_points = table.vector(QuantizationSlot.ZERO_POINTS, "q")
    if len(zero_points) == 1:
        zero_points *= len(scales)
    if len(zero_points) != len(scales):
        raise InvalidModel(f"it has {len(scales)} scales and {len(zero_points)} zero points")
    # Old converters gave a bias the axis of its weights. With one dimension there is no doubt.
    axis = table.scalar(QuantizationSlot.AXIS, "i") if len(shape) > 1 else 0
    if len(scales) > 1 and not (0 <= axis < len(shape) and shape[axis] == len(scales)):
        raise InvalidModel(f"it has {len(scales)} scales along axis {axis} of shape {shape}")
    return Quantization(scales, zero_points, axis)


def _operands(table: FlatTable, slot: int, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple([_entry(tensors, index, "tensor") for index in table.vector(slot, "i")])


def _options(name: str, operator: FlatTable, omitted: frozenset[int]) -> dict[str, Any]:
    if (description := DESCRIPTIONS.get(name)) is None:
        return {}
    for slot in sorted(omitted):
        if slot >= len(description.operands) or not description.operands[slot].optional:
            raise InvalidModel(f"{name} leaves out operand {slot}, which it needs")
    has_options = operator.scalar(OperatorSlot.OPTIONS_TYPE, "B") == description.options_type
    stored = operator.table(OperatorSlot.OPTIONS) if has_options and description.options else None
    return {option.name: _option(name, option, stored) for option in description.options}


def _option(operator: str, option: Option, table: FlatTable | None) -> Any:
    """Without a table TFLite zeroes the options, rather than take the schema's defaults."""
    if option.names:
        value = table.scalar(option.slot, "B") if table else 0
        if value >= len(option.names):
            raise InvalidModel(f"{operator} has {option.name} = {value}, which the schema does not define")
        return option.names[value]
    if table is None:
        return type(option.default)()
    if isinstance(option.default, tuple):
        return table.vector(option.slot, "i")
    if isinstance(option.default, str):
        return table.string(option.slot)
    return table.scalar(option.slot, _OPTION_CODES[type(option.default)], option.default)


_OPTION_CODES: dict[type, str] = {bool: "?", int: "i", float: "f"}
