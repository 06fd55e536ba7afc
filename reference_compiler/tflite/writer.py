"""Writes a Model as a .tflite file. The same model gives the same bytes on every machine."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from reference_compiler.tflite import schema
from reference_compiler.tflite.flatbuffer import Builder, Pointer
from reference_compiler.tflite.model import InvalidModel, Model, Operator, Quantization, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS, with_defaults
from reference_compiler.tflite.operators.description import Option
from reference_compiler.tflite.operators.versions import CONVERTER
from reference_compiler.tflite.support import UnsupportedModel

WRITTEN_BY = "npu-conformance"
"""The description in every file that is written here."""

_OPERATOR_CODES = {name: code for code, name in enumerate(schema.OPERATORS)}
_TYPE_CODES = {name.lower(): code for code, name in enumerate(schema.TENSOR_TYPES)}


FORMS = ("no_empty_lists", "no_names", "shared_buffers", "empty_tables", "short_codes", "reversed_tensors")
"""Other ways to store a model, which mean the same to TFLite. docs/cases.md describes them."""


def write_model(model: Model, forms: Collection[str] = ()) -> bytes:
    """Raises UnsupportedModel for an operator that has no description, since its options are unknown."""
    return _File(model, forms).written()


class _File:
    def __init__(self, model: Model, forms: Collection[str]) -> None:
        self.builder, self.forms = Builder(), forms
        # Buffer 0 is empty by convention, and stands for every tensor that is not a constant.
        self.buffers = [self.builder.table()]
        self.stored: dict[bytes, int] = {}
        self.codes: dict[tuple[str, int], int] = {}
        self.models = [model]

    def written(self) -> bytes:
        builder, graphs = self.builder, list[Pointer]()
        for each in self.models:
            self.models += [called for operator in each.operators for called in operator.subgraphs]
            graphs.append(self._subgraph(each))
        root = builder.table(
            schema.VERSION,
            builder.references([self._operator_code(name, version) for name, version in self.codes]),
            builder.references(graphs),
            builder.string(WRITTEN_BY),
            builder.references(self.buffers),
        )
        return builder.finish(root, schema.IDENTIFIER)

    def _integers(self, values: Sequence[int]) -> Pointer | None:
        return self.builder.vector("i", values) if len(values) or "no_empty_lists" not in self.forms else None

    def _name(self, name: str) -> Pointer | None:
        return None if "no_names" in self.forms else self.builder.string(name)

    def _subgraph(self, model: Model) -> Pointer:
        inner = (tensor for operator in model.operators for tensor in operator.intermediates)
        listed = tuple(dict.fromkeys((*model.tensors, *inner)))
        listed = listed[::-1] if "reversed_tensors" in self.forms else listed
        numbers = {tensor: number for number, tensor in enumerate(listed)}
        tensors = list(map(self._tensor, listed, _unique_names(listed)))
        operators = [self._operator(operator, numbers) for operator in model.operators]
        return self.builder.table(
            self.builder.references(tensors),
            self._integers([numbers[tensor] for tensor in model.inputs]),
            self._integers([numbers[tensor] for tensor in model.outputs]),
            self.builder.references(operators),
            self._name(f"subgraph_{self.models.index(model)}" if model is not self.models[0] else "main"),
        )

    def _buffer(self, tensor: Tensor) -> int:
        if tensor.data is None:
            if "empty_tables" not in self.forms:
                return 0
            self.buffers.append(self.builder.table())
            return len(self.buffers) - 1
        data = _constant_bytes(tensor)
        if "shared_buffers" not in self.forms or data not in self.stored:
            self.stored[data] = len(self.buffers)
            self.buffers.append(self.builder.table(self.builder.blob(data)))
        return self.stored[data]

    def _tensor(self, tensor: Tensor, name: str) -> Pointer:
        buffer = self._buffer(tensor)
        return self.builder.table(
            self._integers(tensor.shape),
            _TYPE_CODES[tensor.stored_type],
            buffer,
            self._name(name),
            self._quantization(tensor.quantization),
            tensor.variable or None,
            None,
            self._integers([-1 if n == 1 else n for n in tensor.shape]) if tensor.unsized else None,
            # Without has_rank, an empty shape means an unknown rank rather than a scalar.
            True,
        )

    def _quantization(self, quantization: Quantization | None) -> Pointer | None:
        if quantization is None:
            return self.builder.table() if "empty_tables" in self.forms else None
        scales = self.builder.vector("f", quantization.scales)
        zero_points = self.builder.vector("q", quantization.zero_points)
        return self.builder.table(None, None, scales, zero_points, None, None, int(quantization.axis))

    def _operator_code(self, name: str, version: int) -> Pointer:
        code = _OPERATOR_CODES[name]
        is_short = "short_codes" in self.forms and code < schema.LAST_SHORT_CODE
        return self.builder.table(
            min(code, schema.LAST_SHORT_CODE), None, version, None if is_short else code
        )

    def _operator(self, operator: Operator, numbers: Mapping[Tensor, int]) -> Pointer:
        description = DESCRIPTIONS.get(operator.name)
        if description is None:
            raise UnsupportedModel(f"{operator.name} is not one of the operators that can be written")
        options = with_defaults(operator.name, operator.options)
        inputs = [numbers[tensor] if tensor else -1 for tensor in operator.slots]
        inputs += [-1] * (description.stored_operands - len(inputs))

        version = CONVERTER.version(operator) if operator.version is None else operator.version
        fields = {option.slot: self._option(option, options[option.name]) for option in description.options}
        fields.update(enumerate(map(self.models.index, operator.subgraphs)))
        stored = None
        if description.options_type and (fields or "no_empty_lists" not in self.forms):
            stored = self.builder.table(*map(fields.get, range(max(fields, default=-1) + 1)))
        inner = [numbers[tensor] for tensor in operator.intermediates]
        return self.builder.table(
            self.codes.setdefault((operator.name, version), len(self.codes)),
            self._integers(inputs),
            self._integers([numbers[tensor] for tensor in operator.outputs]),
            description.options_type if stored else None,
            stored,
            *((None, None, None, self._integers(inner)) if inner else ()),
        )

    def _option(self, option: Option, value: Any) -> Pointer | int | float | None:
        if isinstance(option.default, tuple):
            return self._integers(value)
        if option.default == "":
            return self.builder.string(value)
        if value == option.default:
            return None
        if not option.names:
            return float(value) if isinstance(option.default, float) else int(value)
        if value not in option.names:
            raise InvalidModel(f"{option.name} is {value!r}, not one of {', '.join(option.names)}")
        return option.names.index(value)


def _unique_names(tensors: tuple[Tensor, ...]) -> list[str]:
    """TFLite needs no names, but compilers that import a model often key tensors by them."""
    names: dict[str, None] = {}
    for number, tensor in enumerate(tensors):
        name = tensor.name or f"tensor_{number}"
        while name in names:
            name += f"_{number}"
        names[name] = None
    return list(names)


def _constant_bytes(tensor: Tensor) -> bytes:
    data = np.asarray(tensor.data)
    if data.dtype != tensor.dtype or data.shape != tensor.shape:
        raise InvalidModel(
            f"tensor {tensor.name!r} is {tensor.dtype} of shape {tensor.shape}, "
            f"and its values are {data.dtype} of shape {data.shape}"
        )
    if not tensor.packed:
        return data.tobytes()
    if not -8 <= data.min(initial=0) <= data.max(initial=0) <= 7:
        raise InvalidModel(f"tensor {tensor.name!r} is int4, and has values outside -8 to 7")
    # The first of two values takes the low half of the byte, and rows are not padded.
    halves = np.pad(data.reshape(-1), (0, data.size % 2)).view(np.uint8) & 0xF
    return bytes(halves[::2] | halves[1::2] << 4)
