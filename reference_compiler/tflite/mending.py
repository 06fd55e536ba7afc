"""Mends what some converters write and today's runtimes refuse. What the model computes does not change."""

from __future__ import annotations

import struct
from dataclasses import replace

import numpy as np

from reference_compiler.tflite.model import Operator, Quantization, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.reader import open_model, read_model
from reference_compiler.tflite.schema import NUMERIC_TYPES, QuantizationSlot, SubgraphSlot, TensorSlot
from reference_compiler.tflite.validation import validate
from reference_compiler.tflite.writer import write_model

_BIAS_TYPES = {"int8": "int32", "uint8": "int32", "int16": "int64"}


def mend(data: bytes) -> tuple[bytes, tuple[str, ...]]:
    """The mended bytes, and a note on each kind of change."""
    notes = []
    for remedy in (_clear_stray_axes, _supply_biases):
        if mended := remedy(data):
            data, change = mended
            notes.append(f"mended in memory: {change}")
    return data, tuple(notes)


def _clear_stray_axes(data: bytes) -> tuple[bytes, str] | None:
    """Patches the bytes in place, which keeps operators that could not be written again."""
    positions = []
    for tensor in open_model(data)[1].tables(SubgraphSlot.TENSORS):
        quantization = tensor.table(TensorSlot.QUANTIZATION)
        if quantization and tensor.count(TensorSlot.SHAPE) == 1:
            position = quantization.position(QuantizationSlot.AXIS)
            if position and quantization.scalar(QuantizationSlot.AXIS, "i"):
                positions.append(position)
    if not positions:
        return None
    mended = bytearray(data)
    for position in positions:
        struct.pack_into("<i", mended, position, 0)
    return bytes(mended), (
        f"quantized_dimension set to 0 on {len(positions)} one-dimensional tensors, "
        "where the file names an axis that they lack"
    )


def _supply_biases(data: bytes) -> tuple[bytes, str] | None:
    """The schema lets CONV_2D go without a bias, and no runtime does."""
    model = read_model(data)
    count = sum(map(_lacks_bias, model.operators))
    if not count or any(operator.name not in DESCRIPTIONS for operator in model.operators):
        return None
    if any(tensor.dtype not in (*NUMERIC_TYPES, "resource") for tensor in model.tensors):
        return None
    validate(model)
    operators = tuple(
        replace(operator, inputs=(*operator.inputs, _zero_bias(*operator.inputs)))
        if _lacks_bias(operator)
        else operator
        for operator in model.operators
    )
    change = f"a bias of zeros given to {count} CONV_2D that had none, which TFLite's runtimes insist on"
    return write_model(replace(model, operators=operators)), change


def _lacks_bias(operator: Operator) -> bool:
    return operator.name == "CONV_2D" and len(operator.inputs) == 2


def _zero_bias(source: Tensor, weights: Tensor) -> Tensor:
    zeros = np.zeros(weights.shape[:1], _BIAS_TYPES.get(source.dtype, source.dtype))
    quantization = None
    if source.quantization and weights.quantization:
        with np.errstate(over="ignore"):
            scales = np.array(weights.quantization.scales, np.float32) * np.float32(source.scale)
        quantization = Quantization(tuple(scales.tolist()), (0,) * len(scales))
    return Tensor("", zeros.shape, zeros.dtype.name, quantization, zeros)


def with_static_shapes(data: bytes) -> bytes:
    """Fixes each dynamic dimension at the size that the file stores for it, which is 1 for a batch."""
    patched = bytearray(data)
    for tensor in open_model(data)[1].tables(SubgraphSlot.TENSORS):
        shape = tensor.vector(TensorSlot.SHAPE, "i")
        start, rank = tensor.span(TensorSlot.SHAPE_SIGNATURE, 4)
        if rank == len(shape):
            struct.pack_into(f"<{rank}i", patched, start, *shape)
    return bytes(patched)
