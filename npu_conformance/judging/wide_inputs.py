"""More runs for a user's model or layer, in which plain integers are as wide as they safely can be."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from npu_conformance.authoring.stream import Stream
from npu_conformance.core.case import Case
from reference_compiler.tflite.model import Array, Model, Operator, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS, Role, Trait, operands
from reference_compiler.tflite.schema import NUMERIC_TYPES

_NO_LARGER = {
    "ABS",
    "NEG",
    "DIV",
    "CAST",
    "MINIMUM",
    "MAXIMUM",
    "REDUCE_MIN",
    "REDUCE_MAX",
    "SELECT",
    "SELECT_V2",
}
# A float that is read again is quantised, and a large one would overflow that.
_LARGEST_FLOAT = 255


def widened(case: Case, model: Model) -> Case:
    """For a case with random inputs. A note names the integer inputs that still hold only 0 and 1."""
    plain = [t for t in model.inputs if _is_plain(t) and t.size and t.dtype not in ("int8", "uint8", "int16")]
    wide = [] if case.stateful else [t for t in plain if _fits(model, case, [t], 3)]
    bits = next((bits for bits in range(31, 1, -1) if wide and _fits(model, case, wide, 2**bits - 1)), 0)
    if bits:
        stream = Stream("wide")
        more = tuple(
            tuple(
                _draw(stream, model, tensor, bits, mixed) if tensor in wide else values
                for tensor, values in zip(model.inputs, run, strict=True)
            )
            for mixed, run in enumerate(case.runs[-2:])
        )
        case = replace(case, runs=case.runs + more, wide_runs=len(more))
    notes = [
        f"input {index} holds only 0 and 1, as a larger {tensor.dtype} might not be valid here: "
        "give real values with --npu-inputs"
        for index, tensor in enumerate(model.inputs)
        if tensor in plain
        and all(np.isin(run[index], (0, 1)).all() for run in case.runs)
        and Role.PARAMETER
        not in (each.role for op in model.operators for each, t in operands(op) if t is tensor)
    ]
    return replace(case, notes=(*case.notes, *notes)) if notes else case


def _is_plain(tensor: Tensor) -> bool:
    return tensor.dtype in NUMERIC_TYPES and "int" in tensor.dtype and not tensor.quantization


def _draw(stream: Stream, model: Model, tensor: Tensor, bits: int, mixed: int) -> Array:
    """Of the full size, or `mixed` of all sizes up to it."""
    signed = not any(_is_plain(t) and t.dtype.startswith("u") for t in model.tensors)
    values = stream.integers(0, 2**bits - 1, tensor.shape) >> mixed * stream.integers(
        0, bits - 2, tensor.shape
    )
    return np.asarray(values * (1 - 2 * signed * stream.integers(0, 1, tensor.shape)), tensor.dtype)


def _fits(model: Model, case: Case, wide: Collection[Tensor], size: int) -> bool:
    """Whether all that follows from inputs of this size fits its type, and is no index, shape or divisor."""
    largest: dict[Tensor, float] = {
        tensor: size if tensor in wide else max(_largest(run[index]) for run in case.runs)
        for index, tensor in enumerate(model.inputs)
        if _is_plain(tensor)
    }

    def size_of(tensor: Tensor) -> float:
        if _is_plain(tensor) and tensor.data is not None:
            return _largest(tensor.data)
        return largest.get(tensor, _limit(model, tensor) + 1)

    reached = set(wide)
    for operator in model.operators:
        data = [tensor for each, tensor in operands(operator) if each.role is Role.DATA]
        result = _result(operator, [size_of(tensor) for tensor in data])
        if result < math.inf:
            largest.update((t, result) for t in operator.outputs if _is_plain(t))
        if reached.isdisjoint(operator.inputs):
            continue
        steering = [tensor for each, tensor in operands(operator) if each.role is not Role.DATA]
        if not reached.isdisjoint([*steering, *operator.inputs[1:] * (operator.name == "DIV")]):
            return False
        if result == math.inf or any(result > _limit(model, tensor) for tensor in operator.outputs):
            return False
        if operator.name != "ARG_MAX":
            reached.update(t for t in operator.outputs if _is_plain(t))
    return all(size <= _limit(model, tensor) for tensor in wide)


def _result(operator: Operator, sizes: list[float]) -> float:
    """The largest size that an output, or a sum on the way to it, can have."""
    name, description = operator.name, DESCRIPTIONS.get(operator.name)
    if not description or not sizes or not operator.outputs:
        return math.inf
    if description.family == "comparison":
        return 1
    if name == "ARG_MAX":
        return operator.inputs[0].size
    if (
        name in _NO_LARGER
        or description.family in ("movement", "reshape")
        or Trait.MOVES_DATA in description.traits
    ):
        return max(sizes)
    if name in ("SUM", "MEAN"):
        return sizes[0] * (operator.inputs[0].size // max(operator.output.size, 1))
    if name == "SCATTER_ND":
        return sizes[0] * math.prod(operator.inputs[0].shape[:-1])
    by_name = {
        "ADD": sum(sizes),
        "SUB": sum(sizes),
        "MUL": math.prod(sizes),
        "SQUARED_DIFFERENCE": sum(sizes) ** 2,
    }
    return by_name.get(name, math.inf)


def _limit(model: Model, tensor: Tensor) -> float:
    if tensor.dtype in NUMERIC_TYPES and "int" in tensor.dtype:
        return int(np.iinfo(tensor.dtype).max)
    return _LARGEST_FLOAT if tensor.dtype != "bool" and model.consumers[tensor] else 2**63


def _largest(values: Array) -> int:
    return max(int(values.max(initial=0)), -int(values.min(initial=0)))
