"""Writes a Model as a .tflite file. The same model gives the same bytes on every machine."""

from __future__ import annotations

from collections.abc import Mapping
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


def write_model(model: Model) -> bytes:
    """Raises UnsupportedModel for an operator that has no description, since its options are unknown."""
    builder = Builder()
    # Buffer 0 is empty by convention, and stands for every tensor that is not a constant.
    buffers = [builder.table()]
    codes: dict[tuple[str, int], int] = {}
    models, graphs = [model], list[Pointer]()
    for each in models:
        models += [called for operator in each.operators for called in operator.subgraphs]
        graphs.append(_subgraph(builder, each, models, buffers, codes))
    root = builder.table(
        schema.VERSION,
        builder.references([_operator_code(builder, name, version) for name, version in codes]),
        builder.references(graphs),
        builder.string(WRITTEN_BY),
        builder.references(buffers),
    )
    return builder.finish(root, schema.IDENTIFIER)


def _subgraph(
    builder: Builder,
    model: Model,
    models: list[Model],
    buffers: list[Pointer],
    codes: dict[tuple[str, int], int],
) -> Pointer:
    inner = (tensor for operator in model.operators for tensor in operator.intermediates)
    numbers = {tensor: number for number, tensor in enumerate(dict.fromkeys((*model.tensors, *inner)))}
    tensors = []
    for tensor, name in zip(numbers, _unique_names(tuple(numbers)), strict=True):
        if tensor.data is not None:
            buffers.append(builder.table(builder.blob(_constant_bytes(tensor))))
        tensors.append(_tensor(builder, tensor, name, 0 if tensor.data is None else len(buffers) - 1))
    operators = [_operator(builder, operator, numbers, codes, models) for operator in model.operators]
    return builder.table(
        builder.references(tensors),
        builder.vector("i", [numbers[tensor] for tensor in model.inputs]),
        builder.vector("i", [numbers[tensor] for tensor in model.outputs]),
        builder.references(operators),
        builder.string(f"subgraph_{models.index(model)}" if model is not models[0] else "main"),
    )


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


def _tensor(builder: Builder, tensor: Tensor, name: str, buffer: int) -> Pointer:
    return builder.table(
        builder.vector("i", tensor.shape),
        _TYPE_CODES[tensor.stored_type],
        buffer,
        builder.string(name),
        _quantization(builder, tensor.quantization) if tensor.quantization else None,
        tensor.variable or None,
        None,
        None,
        # Without has_rank, an empty shape means an unknown rank rather than a scalar.
        True,
    )


def _quantization(builder: Builder, quantization: Quantization) -> Pointer:
    scales = builder.vector("f", quantization.scales)
    zero_points = builder.vector("q", quantization.zero_points)
    return builder.table(None, None, scales, zero_points, None, None, int(quantization.axis))


def _operator_code(builder: Builder, name: str, version: int) -> Pointer:
    code = _OPERATOR_CODES[name]
    return builder.table(min(code, schema.LAST_SHORT_CODE), None, version, code)


def _operator(
    builder: Builder,
    operator: Operator,
    numbers: Mapping[Tensor, int],
    codes: dict[tuple[str, int], int],
    models: list[Model],
) -> Pointer:
    description = DESCRIPTIONS.get(operator.name)
    if description is None:
        raise UnsupportedModel(f"{operator.name} is not one of the operators that can be written")
    options = with_defaults(operator.name, operator.options)
    inputs = [numbers[tensor] if tensor else -1 for tensor in operator.slots]
    inputs += [-1] * (description.stored_operands - len(inputs))

    version = CONVERTER.version(operator) if operator.version is None else operator.version
    stored = None
    if description.options_type:
        fields = {
            option.slot: _option(builder, option, options[option.name]) for option in description.options
        }
        fields.update(enumerate(map(models.index, operator.subgraphs)))
        stored = builder.table(*map(fields.get, range(max(fields, default=-1) + 1)))
    inner = [numbers[tensor] for tensor in operator.intermediates]
    return builder.table(
        codes.setdefault((operator.name, version), len(codes)),
        builder.vector("i", inputs),
        builder.vector("i", [numbers[tensor] for tensor in operator.outputs]),
        description.options_type or None,
        stored,
        *((None, None, None, builder.vector("i", inner)) if inner else ()),
    )


def _option(builder: Builder, option: Option, value: Any) -> Pointer | int | float | None:
    if isinstance(option.default, tuple):
        return builder.vector("i", value)
    if option.default == "":
        return builder.string(value)
    if value == option.default:
        return None
    if not option.names:
        return float(value) if isinstance(option.default, float) else int(value)
    if value not in option.names:
        raise InvalidModel(f"{option.name} is {value!r}, not one of {', '.join(option.names)}")
    return option.names.index(value)
