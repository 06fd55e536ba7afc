"""The moves that multiply and accumulate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from npu_conformance.authoring.discards import Unfit
from npu_conformance.authoring.layers.windows import image_shape
from npu_conformance.authoring.scene import Scene
from reference_compiler.tflite.model import Shape, Tensor
from reference_compiler.tflite.operators.description import SIGNED_TYPES


def conv(s: Scene, x: Tensor) -> Tensor:
    depth = image_shape(x)[3]
    groups = s.mostly(1, 2, 4, depth, percent=12)
    filters = groups * max(s.channels(x.size // depth) // groups, 1)
    window = s.window(x, filters // groups)
    layer = _layer(s, x, (filters, *window["kernel"], depth // groups), filters, needs_bias=True)
    layer |= _packing(s, x)
    return s.g.conv2d(x, filters, dilation=_dilation(s), groups=groups, **window, **layer)


def depthwise(s: Scene, x: Tensor) -> Tensor:
    multiplier = s.mostly(1, 2, 3, 8, percent=35)
    window, filters = s.window(x, 4 * multiplier), image_shape(x)[3] * multiplier
    layer = _layer(s, x, (1, *window["kernel"], filters), filters, narrow_bias=False)
    layer |= _packing(s, x, ["int8"])
    return s.g.depthwise_conv2d(x, dilation=_dilation(s), multiplier=multiplier, **window, **layer)


def transposed(s: Scene, x: Tensor) -> Tensor:
    _, height, width, depth = image_shape(x)
    filters = s.channels(4 * x.size // depth)
    window = s.window(x, 8 * filters // depth + filters)
    s.afford(16 * x.size // depth * filters * math.prod(window["stride"]))
    layer = _layer(s, x, (filters, *window["kernel"], depth), filters)
    sides = zip((height, width), window["kernel"], window["stride"], strict=True)
    # Any of the sizes that the same convolution takes back to the input's.
    rows, columns = (
        (length - 1) * stride
        + s.g.random.integer(0, stride - 1)
        + (kernel if window["padding"] == "valid" else 1)
        for length, kernel, stride in sides
    )
    return s.g.transpose_conv(x, filters, size=s.mostly(None, (rows, columns)), **window, **layer)


def dense(s: Scene, x: Tensor) -> Tensor:
    if not x.shape:
        raise Unfit("a scalar has no rows")
    keep_dims = s.flag()
    depth = x.shape[-1] if keep_dims else s.mostly(x.shape[-1], math.prod(x.shape[1:] or x.shape))
    units = s.channels(x.size // depth)
    s.afford(units * max(x.size, 32 * depth))
    layer = _layer(s, x, (units, depth), units) | _packing(s, x)
    return s.g.fully_connected(x, units, keep_dims, depth, activation=s.fused(), **layer)


def matmul(s: Scene, x: Tensor) -> Tensor:
    if len(x.shape) < 2:
        raise Unfit("not a matrix")
    adj_x, adj_y = s.flag(), s.flag()
    depth = x.shape[-2 if adj_x else -1]
    matrix = (depth, s.channels(max(x.size // depth, x.size // x.shape[-1] // x.shape[-2] * depth)))
    s.afford(max(x.size * matrix[1], 2**16 * math.prod(x.shape[:-2])))
    leading = [s.mostly(length, 1) for length in x.shape[:-2]] if s.flag() else []
    other = s.partner(x, (*leading, *(matrix[::-1] if adj_y else matrix)))
    return s.g.batch_matmul(x, other, adj_x, adj_y, **s.scaling(x))


def _dilation(s: Scene) -> tuple[int, int]:
    return s.pair(1, s.mostly(1, 2, 3, 5))


def _packing(s: Scene, x: Tensor, dtypes: Sequence[str] = SIGNED_TYPES) -> dict[str, Any]:
    return {"weight_dtype": "int4"} if x.dtype in dtypes and s.g.random.chance(8) else {}


def _layer(
    s: Scene, x: Tensor, shape: Shape, filters: int, needs_bias: bool = False, narrow_bias: bool = True
) -> dict[str, Any]:
    if min(shape) < 1:
        raise Unfit("more groups than channels")
    random, terms = s.g.random, math.prod(shape) // filters
    layer: dict[str, Any] = {"per_channel": random.chance(70), **s.scaling(x)}
    layer["weights"] = s.mostly("uniform", "sparse", "ends", "small", "corners")
    layer["bias"] = s.mostly(True, 0, 0 if needs_bias else False, percent=25)
    if x.dtype == "int16":
        layer["bias_dtype"] = s.mostly("int64", "int32") if narrow_bias else "int64"
    scale = 2.0 ** -random.integer(6, 8) / math.isqrt(terms)
    if random.chance(7):
        low, high, zero_point, dtype = (
            (0, 255, 121, "uint8") if x.dtype == "uint8" else (-127, 127, 0, "int8")
        )
        layer["weights"] = _at_run_time(s, shape, low, high, dtype=dtype, scale=scale, zero_point=zero_point)
    if random.chance(6):
        reach = 2**20 if x.dtype == "int16" else 2**12
        dtype = layer.get("bias_dtype", "int32")
        bias = _at_run_time(s, (filters,), -reach, reach, dtype=dtype, scale=x.scale * scale, zero_point=0)
        layer |= {"bias": bias, "weight_scale": scale}
    return layer


def _at_run_time(s: Scene, shape: Shape, low: int, high: int, **quantised: Any) -> Tensor:
    """An input, as it is or through another operator."""
    route = s.route(["RESHAPE", "TRANSPOSE"], 50) if quantised["dtype"] != "int64" else None
    given = {"RESHAPE": (1, math.prod(shape)), "TRANSPOSE": shape[::-1]}.get(route or "", shape)
    source = s.g.input(given, s.g.random.integers(low, high, (s.g.runs, *given)), **quantised)
    if route == "TRANSPOSE":
        return s.g.transpose(source, range(len(shape))[::-1])
    return s.g.reshape(source, shape) if route else source
