"""The moves that make or read booleans, int32 and indices."""

from __future__ import annotations

import math

import numpy as np

from npu_conformance.authoring.quantising import LIMITS, PLAIN_INT32, on_grid
from npu_conformance.authoring.scene import Scene
from reference_compiler.tflite.model import Shape, Tensor


def compare(relation: str, s: Scene, x: Tensor) -> Tensor:
    shape = s.broadcast(x)
    if relation in ("equal", "not_equal") and x.dtype != "bool":
        # Random values are hardly ever equal.
        near = s.g.codes(x) if shape == x.shape else s.g.codes(x).min()
        other = s.g.input(shape, near * s.g.random.integers(0, 1, (s.g.runs, *shape)), like=x)
    else:
        other = s.partner(x, shape, like=x if x.dtype == "int16" else None)
    a, b = s.g.random.shuffled([x, other])
    return s.g.compare(a, relation, b)


def logical(name: str, s: Scene, x: Tensor) -> Tensor:
    result: Tensor = getattr(s.g, name)(*s.g.random.shuffled([x, s.partner(x, s.broadcast(x))]))
    return result


def reduction(name: str, s: Scene, x: Tensor) -> Tensor:
    axes = [s.axis(len(x.shape)) for _ in range(s.mostly(1, 2))]
    count = math.prod(x.shape[axis] for axis in {axis % len(x.shape) for axis in axes})
    if count > 2:
        # Of many values, nearly always one is true and one is false, unless a mask leaves only a few.
        is_any = name == "reduce_any"
        mask = s.g.input(
            x.shape, (s.g.random.integers(1, count, (s.g.runs, *x.shape)) == 1) == is_any, "bool"
        )
        join = "logical_and" if is_any else "logical_or"
        x = getattr(s.g, join)(x, mask) if join.upper() in s.allowed else mask
    result: Tensor = getattr(s.g, name)(x, axes, s.flag())
    return result


def select(name: str, s: Scene, x: Tensor) -> Tensor:
    broadcasts = name == "select_v2"
    if x.dtype == "bool" and s.g.random.chance(80):
        # The way back from a condition to numbers.
        condition, x = x, s.partner(s.tensors[0] if s.tensors else x, x.shape)
    else:
        condition = _condition(s, x, s.broadcast(x) if broadcasts else s.mostly(x.shape, x.shape[:1]))
    other = s.partner(x, s.mostly(x.shape, x.shape[-1:], (), percent=50 * broadcasts), like=x)
    result: Tensor = getattr(s.g, name)(condition, *s.g.random.shuffled([x, other]))
    return result


def _condition(s: Scene, x: Tensor, shape: Shape) -> Tensor:
    relation = s.route(["GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"], percent=50)
    if relation and shape == x.shape and x.dtype != "bool":
        return s.g.compare(x, relation, s.partner(x, s.mostly(shape, shape[-1:]), like=x))
    return (s.g.constant if s.g.random.chance(25) else s.g.input)(shape, "uniform", "bool")


def cast(s: Scene, x: Tensor) -> Tensor:
    return s.g.cast(x, s.g.random.choice([PLAIN_INT32, PLAIN_INT32, "bool", s.g.dtype, s.g.dtype, "int8"]))


def divide(s: Scene, x: Tensor) -> Tensor:
    """The divisor is a source, since only then is it sure never to be 0."""
    make = s.g.constant if s.flag() else s.g.input
    if not x.quantization:
        reach = s.mostly(9, 2, 300)
        return s.g.div(
            x, make(s.broadcast(x), "large", PLAIN_INT32, range=(-reach, reach)), s.mostly(None, "relu")
        )
    return s.g.div(x, make(s.broadcast(x), "large", x.dtype), s.fused(), **s.scaling(x))


def gather(s: Scene, x: Tensor) -> Tensor:
    axis = s.axis(len(x.shape))
    shared, length = s.mostly(0, s.g.random.integer(0, axis % len(x.shape)), percent=30), x.shape[axis]
    shape = s.mostly((s.g.random.integer(1, length + 2),), (), (2, length // 2 + 1), percent=35)
    dtype = s.mostly("int32", "int64", "int16") if length <= 2**15 else "int32"
    return s.g.gather(x, s.g.indices((*x.shape[:shared], *shape), length, dtype, s.flag()), axis, shared)


def scatter(s: Scene, x: Tensor) -> Tensor:
    leading = s.axis(len(x.shape)) % len(x.shape) + 1
    count, distinct = math.prod(x.shape[:leading]), s.flag()
    bounds = s.mostly((count,), (count + 1,), (2, count // 2 + 1), percent=60)
    indices = s.g.indices((*x.shape[:leading], len(bounds)), bounds, constant=s.flag(), distinct=distinct)
    runs = s.g.codes(indices).reshape(s.g.runs, count, -1)
    most = max(np.unique(run, axis=0, return_counts=True)[1].max() for run in runs)
    return s.g.scatter_nd(indices, centred(s, x, room=1.2 * most), (*bounds, *x.shape[leading:]))


def centred(s: Scene, x: Tensor, room: float) -> Tensor:
    """For kernels that work on raw codes: with the zero point 0, and codes that fit when so much larger."""
    if not x.quantization:
        return x
    low, high = LIMITS[x.dtype]
    if "QUANTIZE" not in s.allowed:
        codes = s.g.random.integers(int(low / room), int(high / room), (s.g.runs, *x.shape))
        return s.g.input(x.shape, codes, x.dtype, zero_point=0)
    reach = max(high - x.zero_point, x.zero_point - low) * x.scale
    return s.g.quantize(x, scale=on_grid(room * reach / high), zero_point=0)


def fill(s: Scene, x: Tensor) -> Tensor:
    """A filled tensor would be dull alone, so it is joined to `x`."""
    value = (s.g.constant if s.flag() else s.g.input)((), like=x)
    if "CONCATENATION" not in s.allowed or not x.shape:
        return s.g.fill(x.shape, value, s.index_type())
    filled = s.g.fill((*x.shape[:-1], s.g.random.integer(1, x.shape[-1])), value, s.index_type())
    return s.g.concatenation(s.g.random.shuffled([x, filled]))
