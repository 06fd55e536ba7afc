"""Named patterns of codes for inputs, constants and weights."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from npu_conformance.authoring.quantising import LIMITS
from npu_conformance.authoring.stream import Stream
from npu_conformance.core.case import Run
from reference_compiler.tflite.model import Array, Model, Shape, Tensor
from reference_compiler.tflite.operators import Role, operands
from reference_compiler.tflite.operators.indexing import index_bounds
from reference_compiler.tflite.shape_folding import implied_inputs


@dataclass(frozen=True)
class Request:
    stream: Stream
    shape: Shape
    low: int
    high: int
    zero_point: int
    run: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def _uniform(r: Request) -> Array:
    return r.stream.integers(r.low, r.high, r.shape)


def _smooth(r: Request) -> Array:
    """Noise on a level for each row, column and channel, which a long mean or maximum does not flatten."""
    long_axes = [axis for axis, length in enumerate(r.shape) if length > 1]
    if not long_axes:
        return _uniform(r)
    span = r.high - r.low
    codes = r.low + r.stream.integers(0, span // 4, r.shape)
    for axis in long_axes:
        along = tuple(length if index == axis else 1 for index, length in enumerate(r.shape))
        codes += r.stream.integers(0, (span - span // 4) // len(long_axes), along)
    return codes


def _random(r: Request) -> Array:
    return _smooth(r) if r.run % 2 else _uniform(r)


def _codes(r: Request) -> Array:
    """Every code, as far as the size allows: in order in the first run, and shuffled after it."""
    count = r.high - r.low + 1
    index = np.arange(r.size)
    if r.size >= count:
        codes = r.low + index % count
    else:
        codes = r.low + index * (count - 1) // max(r.size - 1, 1)
        if r.run:
            codes = np.minimum(codes + r.stream.integers(0, count // r.size, r.size), r.high)
    return (codes[r.stream.permutation(r.size)] if r.run else codes).reshape(r.shape)


def _ends(r: Request) -> Array:
    return np.where(r.stream.integers(0, 1, r.shape), r.high, r.low)


def _extremes(r: Request) -> Array:
    """All the highest code, then all the lowest, then a mixture of the two."""
    return np.full(r.shape, (r.high, r.low)[r.run]) if r.run < 2 else _ends(r)


def _corners(r: Request) -> Array:
    """The codes at and beside the two ends and the zero point."""
    near = np.array([r.low, r.low + 1, r.zero_point - 1, r.zero_point, r.zero_point + 1, r.high - 1, r.high])
    return np.asarray(np.clip(near, r.low, r.high)[r.stream.integers(0, len(near) - 1, r.shape)])


def _small(r: Request) -> Array:
    return r.stream.integers(max(r.low, r.zero_point - 3), min(r.high, r.zero_point + 3), r.shape)


def _sparse(r: Request) -> Array:
    return np.where(r.stream.integers(0, 7, r.shape), r.zero_point, _uniform(r))


def _positive(r: Request) -> Array:
    return r.stream.integers(min(r.zero_point + 1, r.high), r.high, r.shape)


def _negative(r: Request) -> Array:
    return r.stream.integers(r.low, max(r.zero_point - 1, r.low), r.shape)


def _balanced(r: Request) -> Array:
    """Without the lowest code, which has no negative."""
    return r.stream.integers(r.low + 1, r.high, r.shape)


def _large(r: Request) -> Array:
    """Divisors: in the further half of the codes on either side of the zero point, and never code 0."""
    reach = max(r.high - r.zero_point, r.zero_point - r.low)
    sides = [(r.low, r.zero_point - (reach + 1) // 2), (r.zero_point + (reach + 1) // 2, r.high)]
    drawn = [r.stream.integers(low, high, r.shape) for low, high in sides if low <= high]
    codes = np.where(r.stream.integers(0, 1, r.shape), drawn[0], drawn[-1])
    return np.where(codes, codes, 1 if r.high > 0 else -1)


STIMULI: dict[str, Callable[[Request], Array]] = {
    "random": _random,
    "uniform": _uniform,
    "smooth": _smooth,
    "codes": _codes,
    "ends": _ends,
    "extremes": _extremes,
    "corners": _corners,
    "small": _small,
    "sparse": _sparse,
    "positive": _positive,
    "negative": _negative,
    "balanced": _balanced,
    "large": _large,
}


def random_runs(model: Model, count: int, seed: str | int) -> tuple[Run, ...]:
    """Inputs for a model that came without any."""
    stream, shapes = Stream(seed), implied_inputs(model)
    return tuple(
        tuple(
            shapes[tensor] if tensor in shapes else _random_input(model, tensor, stream, run)
            for tensor in model.inputs
        )
        for run in range(count)
    )


def _random_input(model: Model, tensor: Tensor, stream: Stream, run: int) -> Array:
    def codes(low: int, high: int) -> Array:
        return _random(Request(stream, tensor.shape, low, high, 0, run))

    bounds = [
        index_bounds(reader)
        for reader in model.consumers[tensor]
        if any(given is tensor and operand.role is Role.INDICES for operand, given in operands(reader))
    ]
    if bounds:
        least = np.min(np.broadcast_arrays(*bounds), axis=0).squeeze()
        values = stream.integers(0, 2**31, tensor.shape) % np.maximum(least, 1)
    elif tensor.dtype in LIMITS and any(
        reader.name == "DIV" and reader.inputs[1] is tensor for reader in model.consumers[tensor]
    ):
        low, high = LIMITS[tensor.dtype] if tensor.quantization else (-9, 9)
        values = _large(Request(stream, tensor.shape, low, high, tensor.zero_point, run))
    elif tensor.dtype in ("int8", "uint8", "int16"):
        low, high = LIMITS[tensor.dtype]
        # The lowest code has no negative.
        values = codes(low + any(reader.name == "NEG" for reader in model.consumers[tensor]), high)
    elif tensor.dtype.startswith("float"):
        # A float edge is quantised at once; its range is that of the codes it becomes, in quarter steps.
        readers = [operator.output for operator in model.consumers[tensor] if operator.name == "QUANTIZE"]
        if readers and readers[0].dtype in LIMITS:
            low, high = LIMITS[readers[0].dtype]
            values = (codes(4 * low, 4 * high) / 4 - readers[0].zero_point) * readers[0].scale
        else:
            values = codes(-4096, 4096) / 4096
    else:
        # Wide integers that are not quantised are usually indices or flags, for which 0 and 1 are safe.
        values = codes(-32768, 32767) if tensor.quantization else stream.integers(0, 1, tensor.shape)
    return np.asarray(values).astype(tensor.dtype)
