"""A random graph as it grows, and the random choices that many of its operators share."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from npu_conformance.authoring.builder import Graph
from npu_conformance.authoring.discards import Unfit
from npu_conformance.authoring.quantising import LIMITS
from reference_compiler.tflite.model import Shape, Tensor

T = TypeVar("T")

_CHANNELS = (1, 2, 3, 4, 4, 5, 8, 8, 12, 16, 16, 17, 20, 24, 32, 33, 48)
_MANY_CHANNELS = (64, 72, 129, 260)
_STIMULI = ("uniform", "smooth", "codes", "corners", "ends", "sparse")
_MOST_TERMS = 2**25
"""Multiplications in one operator, so that no graph takes more than a second or so."""


@dataclass(frozen=True)
class Scene:
    g: Graph
    values: int
    """The most that a tensor may hold."""
    allowed: Collection[str]
    """The operators that a move may add on the way to its own."""
    tensors: list[Tensor] = field(default_factory=list)
    """Those that an operator may read."""

    def mostly(self, usual: T, *others: T, percent: int = 20) -> T:
        """One of `others` so often, and otherwise `usual`."""
        return self.g.random.choice(others) if self.g.random.chance(percent) else usual

    def pair(self, low: int, high: int) -> tuple[int, int]:
        first = self.g.random.integer(low, high)
        return first, self.mostly(self.g.random.integer(low, high), first, percent=35)

    def flag(self) -> bool:
        return self.g.random.chance(50)

    def axis(self, rank: int) -> int:
        if not rank:
            raise Unfit("a scalar has no axis")
        return self.g.random.integer(-rank, rank - 1)

    def index_type(self) -> str:
        return self.mostly("int32", "int64", percent=10)

    def fused(self) -> str | None:
        return self.g.random.choice([None, None, None, "relu", "relu6", "relu_n1_to_1"])

    def channels(self, positions: int) -> int:
        """For a tensor of so many positions."""
        choices = self.mostly(_CHANNELS, _MANY_CHANNELS, percent=10)
        fitting = [count for count in choices if count * positions <= self.values]
        # Half of the large graphs' layers fill their tensors.
        return (
            self.g.random.choice(fitting[-3:] if self.values > 4096 and self.flag() else fitting or [1])
            if fitting
            else 1
        )

    def afford(self, terms: int) -> None:
        if terms > _MOST_TERMS:
            raise Unfit("it would take too long")

    def window(self, x: Tensor, terms: int = 1) -> dict[str, Any]:
        """`terms` is the work for one tap and one input value."""
        kernel = self.pair(1, self.mostly(3, 5, 8, 11, percent=35))
        if len(x.shape) == 4 and self.g.random.chance(8):
            kernel = x.shape[1], x.shape[2]
        self.afford(x.size * math.prod(kernel) * max(terms, 4))
        stride = self.pair(1, self.mostly(1, 2, 2, 3, 5, percent=45))
        padding = self.mostly("same", "valid", percent=35)
        return {"kernel": kernel, "stride": stride, "padding": padding, "activation": self.fused()}

    def scaling(self, x: Tensor) -> dict[str, Any]:
        """Of a result of this tensor's type. It is mostly left to fit the values."""
        if not x.quantization:
            return {}
        zero_points = () if x.dtype == "int16" else (*LIMITS[x.dtype], sum(LIMITS[x.dtype]) // 2 + 1)
        choices: list[dict[str, Any]] = [{"like": x}, {"like": x}, *({"zero_point": z} for z in zero_points)]
        return self.mostly({}, *choices, {"scale": 2.0 ** round(math.log2(x.scale))})

    def shape(self) -> Shape:
        random, batch = self.g.random, self.mostly(1, 2, 3)
        channels = self.channels(batch * 4)
        # A large graph may start small and widen, as networks do.
        room = self.values // self.mostly(channels, max(channels, 32), percent=40 * (self.values > 4096))
        positions = random.integer(room // batch // 4, room // batch) or 1
        side = math.isqrt(positions)
        height = self.mostly(
            random.integer(side // 2 + 1, min(2 * side, positions)), 1, positions, percent=12
        )
        image = (batch, height, positions // height, channels)
        return self.mostly(image, image[1:], image[2:], image[3:], (1, *image), (1, *image[2:]), ())

    def broadcast(self, x: Tensor) -> Shape:
        """A shape for the other operand. Now and then `x` is the one that is repeated."""
        if self.g.random.chance(55):
            return x.shape
        shape = tuple(
            self.mostly(1, 2, 3, percent=35) if n == 1 else n if self.flag() else 1 for n in x.shape
        )
        return shape[self.mostly(0, self.g.random.integer(0, len(shape)), percent=50) :]

    def source(self, shape: Shape, dtype: str, like: Tensor | None = None) -> Tensor:
        """A new input."""
        ends = () if dtype not in ("int8", "uint8") or like else (*LIMITS[dtype], sum(LIMITS[dtype]) // 2 + 1)
        zero_point = self.mostly(None, *ends) if ends else None
        return self.g.input(shape, self.mostly("random", *_STIMULI), dtype, like=like, zero_point=zero_point)

    def partner(self, x: Tensor, shape: Shape, like: Tensor | None = None) -> Tensor:
        """A tensor of the graph with this shape where there is one, or else a new one of any origin."""
        fitting = [other for other in self.tensors if (other.shape, other.dtype) == (shape, x.dtype)]
        if like and "QUANTIZE" not in self.allowed:
            fitting = [other for other in fitting if other.quantization == like.quantization]
        if fitting and self.g.random.chance(70):
            found = self.g.random.choice(fitting)
            differs = like and found.quantization != like.quantization
            return self.g.quantize(found, like=like) if differs else found
        like = like or (self.mostly(None, x) if x.quantization else x)
        if self.g.random.chance(45):
            return self.g.constant(shape, dtype=x.dtype, like=like)
        route = self.route(["RESHAPE", *["SLICE"] * bool(shape)])
        if route == "SLICE":
            whole = self.source((*shape[:-1], shape[-1] + 3), x.dtype, like)
            return self.g.slice(whole, [*[0] * (len(shape) - 1), 2], shape)
        if route:
            return self.g.reshape(self.source((1, math.prod(shape)), x.dtype, like), shape)
        return self.source(shape, x.dtype, like)

    def route(self, operators: Sequence[str], percent: int = 25) -> str | None:
        """Now and then, one of these to bring an operand to its operator."""
        usable: list[str | None] = [name for name in operators if name in self.allowed]
        return self.mostly(None, *usable, percent=percent) if usable else None
