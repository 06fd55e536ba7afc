"""The moves that keep state from run to run."""

from __future__ import annotations

from npu_conformance.authoring.discards import Unfit
from npu_conformance.authoring.scene import Scene
from reference_compiler.tflite.model import Tensor

VARIABLE_OPERATORS = ("CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")


def variable(s: Scene, x: Tensor) -> Tensor:
    initial = s.mostly("uniform", "sparse")
    if not (x.shape and {"CONCATENATION", "STRIDED_SLICE"} <= set(s.allowed) and s.flag()):
        return s.g.previous(x, initial)
    axis = s.mostly(min(len(x.shape) - 1, 1), s.axis(len(x.shape)), percent=40)
    return s.g.delay_line(x, s.g.random.integer(1, min(2 * x.shape[axis], 6)), axis, initial)


def lstm(s: Scene, x: Tensor) -> Tensor:
    x = _with_rank(s, x, 3)
    if max(x.shape[:2]) > 64:
        raise Unfit("too many steps")
    return s.g.lstm(
        x,
        s.channels(x.size // x.shape[2]),
        time_major=s.flag(),
        cell_clip=s.mostly(10, 0, 0.6, 2, percent=50),
        cell_scale=2.0 ** -s.mostly(11, 9, 10, 12, 13, 14, 15, percent=60),
        gain=s.mostly(1, 0.5, 3),
    )


def svdf(s: Scene, x: Tensor) -> Tensor:
    x = _with_rank(s, x, 2)
    memory, rank = s.g.random.integer(1, 5), s.mostly(1, 2, 3, percent=40)
    return s.g.svdf(x, s.channels(x.shape[0] * rank), memory, rank, s.g.random.chance(80), **s.scaling(x))


def _with_rank(s: Scene, x: Tensor, rank: int) -> Tensor:
    if len(x.shape) > rank and "RESHAPE" in s.allowed:
        return s.g.reshape(x, (*x.shape[: rank - 1], -1))
    if len(x.shape) != rank:
        raise Unfit(f"it needs rank {rank}")
    return x
