"""Each operator applied with random options. `Unfit` means that it does not suit the tensor."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from npu_conformance.authoring import layout_moves as layout
from npu_conformance.authoring import plain_moves as plain
from npu_conformance.authoring import state_moves as state
from npu_conformance.authoring import weighted_moves as weighted
from npu_conformance.authoring.discards import Unfit
from npu_conformance.authoring.layers.logic import RELATIONS
from npu_conformance.authoring.quantising import LIMITS
from npu_conformance.authoring.scene import Scene
from reference_compiler.numerics.fixed_point import code_range
from reference_compiler.tflite.model import Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS, ScaleRule
from reference_compiler.tflite.operators.stateful import LSTM


def _scaling(name: str, s: Scene, x: Tensor) -> dict[str, object]:
    return s.scaling(x) if DESCRIPTIONS[name.upper()].scale is ScaleRule.FREE else {}


def _reduction(name: str, s: Scene, x: Tensor) -> Tensor:
    axes = [s.axis(len(x.shape)) for _ in range(s.mostly(1, 2, 2, 3, percent=50))]
    axes = [1, 2] if len(x.shape) == 4 and s.g.random.chance(25) else axes
    result: Tensor = getattr(s.g, name)(x, axes, keep_dims=s.g.random.chance(65), **_scaling(name, s, x))
    return result


def _binary(name: str, s: Scene, x: Tensor) -> Tensor:
    other = s.partner(x, s.broadcast(x), like=x if name in ("minimum", "maximum") else None)
    options = _scaling(name, s, x)
    if name in ("add", "sub", "mul"):
        options["activation"] = s.fused()
    # The option matters only to int16 with scales that are powers of two, which has limits of its own.
    if name in ("add", "sub") and other.shape == x.shape and x.quantization and "scale" not in options:
        options["pot"] = s.flag() and "like" not in options
    result: Tensor = getattr(s.g, name)(*s.g.random.shuffled([x, other]), **options)
    return result


def _prelu(s: Scene, x: Tensor) -> Tensor:
    # TFLite broadcasts only the slopes.
    shape = s.mostly(x.shape[-1:], tuple(n if s.flag() else 1 for n in x.shape), x.shape, percent=45)
    if x.dtype != "int16" and s.g.random.chance(25):
        return s.g.prelu(x, s.partner(x, shape), **s.scaling(x))
    span = s.mostly((-0.4, 0.9), (0, 0.5), (-2, 3), percent=40)
    slopes = s.g.constant(shape, dtype="int8" if x.dtype == "int16" else x.dtype, range=span)
    return s.g.prelu(x, slopes, **s.scaling(x))


def _function(name: str, s: Scene, x: Tensor) -> Tensor:
    if name in ("log", "rsqrt"):
        # The builder's values are estimates, so only the operator before can promise that none is negative.
        before = s.route(["ABS", "RELU"], percent=85)
        x = s.g.activation(x, before) if before else s.g.input(x.shape, "positive", x.dtype, range=(0, 6))
    if name == "exp" and (LIMITS[x.dtype][1] - x.zero_point) * x.scale > 8:
        raise Unfit("the table's last entries would dwarf the rest")
    return s.g.activation(x, name, **_scaling(name, s, x))  # type: ignore[arg-type]


def _softmax(s: Scene, x: Tensor) -> Tensor:
    return s.g.softmax(x, s.mostly(1, 0.5, 2.5, percent=35))


def _quantize(s: Scene, x: Tensor) -> Tensor:
    others = ["int8", "int16"] if x.dtype == "int16" else ["int8", "uint8", "int16"]
    dtype = s.mostly(x.dtype, *others, percent=50)
    return s.g.quantize(x, dtype, **(s.scaling(x) if dtype == x.dtype else {}))


def _each(
    move: Callable[[str, Scene, Tensor], Tensor], names: str
) -> dict[str, Callable[[Scene, Tensor], Tensor]]:
    return {name.upper(): partial(move, name) for name in names.split()}


MOVES: dict[str, Callable[[Scene, Tensor], Tensor]] = {
    "CONV_2D": weighted.conv,
    "DEPTHWISE_CONV_2D": weighted.depthwise,
    "TRANSPOSE_CONV": weighted.transposed,
    "FULLY_CONNECTED": weighted.dense,
    "BATCH_MATMUL": weighted.matmul,
    "AVERAGE_POOL_2D": lambda s, x: s.g.average_pool2d(x, **s.window(x)),
    "MAX_POOL_2D": lambda s, x: s.g.max_pool2d(x, **s.window(x)),
    **_each(_reduction, "mean sum reduce_max reduce_min"),
    **_each(plain.reduction, "reduce_all reduce_any"),
    "ARG_MAX": lambda s, x: s.g.arg_max(x, s.axis(len(x.shape)), s.mostly("int32", "int64", percent=40)),
    **_each(_binary, "add sub mul squared_difference minimum maximum"),
    "DIV": plain.divide,
    "PRELU": _prelu,
    "NEG": lambda s, x: s.g.neg(plain.centred(s, x, room=1.2)),
    "CAST": plain.cast,
    **_each(_function, "relu relu6 relu_n1_to_1 relu_0_to_1 logistic tanh hard_swish elu exp log rsqrt abs"),
    "LEAKY_RELU": lambda s, x: s.g.leaky_relu(
        x, s.mostly(0.1, 0, 0.01, 0.5, 1, 1.5, -0.3, percent=70), **s.scaling(x)
    ),
    "GELU": lambda s, x: s.g.gelu(x, s.flag(), **s.scaling(x)),
    "SOFTMAX": _softmax,
    "QUANTIZE": _quantize,
    "DEQUANTIZE": lambda s, x: s.g.dequantize(x),
    "RESHAPE": layout.reshape,
    "SQUEEZE": layout.squeeze,
    "EXPAND_DIMS": lambda s, x: s.g.expand_dims(x, s.axis(len(x.shape) + 1)),
    "TRANSPOSE": layout.transpose,
    "CONCATENATION": layout.concatenation,
    "SPLIT": layout.split,
    "SPLIT_V": layout.split_v,
    "SLICE": layout.box,
    "STRIDED_SLICE": layout.strided_slice,
    "PACK": layout.pack,
    "UNPACK": layout.unpack,
    "PAD": lambda s, x: s.g.pad(x, layout.border(s, x), s.index_type()),
    "PADV2": lambda s, x: s.g.padv2(x, layout.border(s, x), s.g.random.integer(*code_range(x.dtype))),
    "MIRROR_PAD": lambda s, x: s.g.mirror_pad(
        x, layout.border(s, x, True), "reflect" if s.flag() else "symmetric"
    ),
    "TILE": layout.tile,
    "REVERSE_V2": lambda s, x: s.g.reverse_v2(x, [s.axis(len(x.shape))]),
    **_each(layout.resize, "resize_nearest_neighbor resize_bilinear"),
    "DEPTH_TO_SPACE": lambda s, x: s.g.depth_to_space(x, s.mostly(2, 3, 4)),
    "SPACE_TO_DEPTH": lambda s, x: s.g.space_to_depth(x, s.mostly(2, 3, 4)),
    "SPACE_TO_BATCH_ND": layout.space_to_batch,
    "BATCH_TO_SPACE_ND": layout.batch_to_space,
    "BROADCAST_TO": layout.broadcast,
    "FILL": plain.fill,
    **_each(plain.compare, " ".join(RELATIONS)),
    **_each(plain.logical, "logical_and logical_or"),
    "LOGICAL_NOT": lambda s, x: s.g.logical_not(x),
    **_each(plain.select, "select select_v2"),
    "GATHER": plain.gather,
    "SCATTER_ND": plain.scatter,
    LSTM: state.lstm,
    "SVDF": state.svdf,
    # It brings the other operators on variables with it.
    "READ_VARIABLE": state.variable,
}
