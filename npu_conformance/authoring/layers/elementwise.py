"""Operators on two tensors, which broadcast as in numpy."""

from __future__ import annotations

import math
from typing import Any, Unpack

import numpy as np

from npu_conformance.authoring.discards import Unfit
from npu_conformance.authoring.layers.draft import Draft, Scaling, fused, output_quantization
from npu_conformance.authoring.quantising import on_grid
from reference_compiler.tflite.model import Array, Tensor


class Elementwise(Draft):
    def add(
        self,
        a: Tensor,
        b: Tensor,
        activation: str | None = None,
        pot: bool = False,
        **scaling: Unpack[Scaling],
    ) -> Tensor:
        """Adds an ADD of two tensors of one type, which broadcast as in numpy.

        Args:
            activation: A fused activation: "relu", "relu6" or "relu_n1_to_1".
            pot: Sets `pot_scale_int16`, which selects TFLite's int16 kernel for scales that are all powers of
                two. That kernel cannot broadcast.
        """
        x, y = self._aligned("ADD", a, b)
        return self._added("ADD", a, b, x + y, {**fused(activation), "pot_scale_int16": pot}, scaling)

    def sub(
        self,
        a: Tensor,
        b: Tensor,
        activation: str | None = None,
        pot: bool = False,
        **scaling: Unpack[Scaling],
    ) -> Tensor:
        """Adds a SUB: `a` − `b`. The arguments are those of `add`."""
        x, y = self._aligned("SUB", a, b)
        return self._added("SUB", a, b, x - y, {**fused(activation), "pot_scale_int16": pot}, scaling)

    def mul(self, a: Tensor, b: Tensor, activation: str | None = None, **scaling: Unpack[Scaling]) -> Tensor:
        """Adds a MUL: `a` × `b`, with broadcasting and a fused `activation` as for `add`."""
        x, y = self._aligned("MUL", a, b)
        return self._rescaled("MUL", [a, b], fused(activation), x * y, scaling)

    def div(self, a: Tensor, b: Tensor, activation: str | None = None, **scaling: Unpack[Scaling]) -> Tensor:
        """Adds a DIV: `a` / `b`, with broadcasting and a fused `activation` as for `add`.

        No code of `b` may be 0 or its zero point, which the stimulus "large" ensures. "integer" tensors round
        towards zero. TFLite's quantised kernel is undefined for a quotient of much less than one step, so
        the output's scale is made fine enough for the smallest that may occur, even if others then saturate.
        """
        x, y = self._aligned("DIV", a, b)
        if not (y.all() and self.codes(b).all()):
            raise Unfit("DIV by code 0 or by the zero point is an error in TFLite: use data='large'")
        if not a.quantization:
            return self._rescaled("DIV", [a, b], fused(activation), x / y, scaling)
        coarsest = self._coarsest_quotient(a, b)
        if not any(scaling.get(keyword) for keyword in ("scale", "like", "range")):
            fit = output_quantization(x / y, a.dtype, scaling).scales[0]
            scaling = scaling if fit < coarsest else {**scaling, "scale": on_grid(0.99 * coarsest)}
        quotient = self._rescaled("DIV", [a, b], fused(activation), x / y, scaling)
        if quotient.scale >= coarsest:
            raise Unfit(f"DIV: TFLite's kernel shifts by 32 or more, unless the scale is below {coarsest:g}")
        return quotient

    def squared_difference(self, a: Tensor, b: Tensor, **scaling: Unpack[Scaling]) -> Tensor:
        """Adds a SQUARED_DIFFERENCE: (`a` − `b`)², with broadcasting."""
        x, y = self._aligned("SQUARED_DIFFERENCE", a, b)
        return self._rescaled("SQUARED_DIFFERENCE", [a, b], {}, (x - y) * (x - y), scaling)

    def minimum(self, a: Tensor, b: Tensor, like: Tensor | None = None) -> Tensor:
        """Adds a MINIMUM of `a` and `b`, with broadcasting. The output is quantised as `like`, or as `a`.

        TFLite compares the codes and ignores the scales, so `b` should usually be made with `like=a`.
        """
        return self._compared("MINIMUM", np.minimum, a, b, like or a)

    def maximum(self, a: Tensor, b: Tensor, like: Tensor | None = None) -> Tensor:
        """Adds a MAXIMUM of `a` and `b`. The arguments are those of `minimum`."""
        return self._compared("MAXIMUM", np.maximum, a, b, like or a)

    def prelu(self, x: Tensor, alpha: Tensor | None = None, **scaling: Unpack[Scaling]) -> Tensor:
        """Adds a PRELU, which multiplies the negative values of `x` by `alpha`.

        Args:
            alpha: The slopes, which broadcast against `x`. By default each channel has a random constant.
                They have the type of `x`, or int8 if that is int16.
        """
        dtype = "int8" if x.dtype == "int16" else x.dtype
        alpha = alpha or self.constant(x.shape[-1:], dtype=dtype, range=(-0.4, 0.9))
        values, slopes = self._aligned("PRELU", x, alpha, dtype)
        return self._rescaled(
            "PRELU", [x, alpha], {}, np.where(values >= 0, values, values * slopes), scaling
        )

    def _aligned(
        self, name: str, a: Tensor, b: Tensor, b_dtype: str | None = None, raw: bool = False
    ) -> tuple[Array, Array]:
        x, y = (self.codes(tensor) if raw else self._real(tensor) for tensor in (a, b))
        lengths = zip(reversed(a.shape), reversed(b.shape), strict=False)
        if b.dtype != (b_dtype or a.dtype) or any(m != n and 1 not in (m, n) for m, n in lengths):
            raise ValueError(f"{name} cannot combine {a.dtype} {a.shape} with {b.dtype} {b.shape}")
        rank = max(len(a.shape), len(b.shape))
        return (
            x.reshape(self.runs, *[1] * (rank - len(a.shape)), *a.shape),
            y.reshape(self.runs, *[1] * (rank - len(b.shape)), *b.shape),
        )

    def _coarsest_quotient(self, a: Tensor, b: Tensor) -> float:
        """The output scale from which the last shift of TFLite's DIV, for some pair of codes, passes 31."""
        x, y = self._aligned("DIV", a, b, raw=True)
        # The codes of an operator's result are only estimates, so allow for the worst.
        dividends = np.abs(x - a.zero_point) * (a not in self._producers)
        divisors = np.abs(y - b.zero_point) + 2 * (b in self._producers)
        bits = np.frexp(divisors)[1] - np.frexp(np.maximum(dividends - 1, 0))[1]
        return math.ldexp(a.scale / b.scale, 2 - int(bits.max()))

    def _added(self, name: str, a: Tensor, b: Tensor, real: Array, options: Any, scaling: Scaling) -> Tensor:
        if options["pot_scale_int16"] and a.shape != b.shape:
            raise Unfit(f"{name}: TFLite's kernel for powers of two aborts on a broadcast")
        return self._rescaled(name, [a, b], options, real, scaling)

    def _compared(self, name: str, pick: np.ufunc, a: Tensor, b: Tensor, like: Tensor) -> Tensor:
        codes = pick(*self._aligned(name, a, b, raw=True))
        return self._append(name, [a, b], {}, [codes], a.dtype, like.quantization)[0]
