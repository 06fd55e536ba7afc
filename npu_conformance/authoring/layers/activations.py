"""Functions of one tensor, softmax, and changes of quantisation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from npu_conformance.authoring import portable
from npu_conformance.authoring.discards import Unfit
from npu_conformance.authoring.layers.draft import Draft, Scaling, one_of
from npu_conformance.authoring.quantising import LIMITS, PLAIN_INT32, wrapped
from reference_compiler.tflite.kernels.limits import LARGEST_SOFTMAX_SUM
from reference_compiler.tflite.model import Array, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS, ScaleRule, fixed_quantization


def _gelu(x: Array) -> Array:
    return np.asarray(x / 2 * (1 + portable.tanh(0.7978845608 * (x + 0.044715 * x * x * x))))


# These repeat `numerics.functions` on purpose: they must give the same bits on every machine, and the tests
# hold the oracle against them.
# The RELU family is only a clamp, which every rescaled operator applies by its name.
_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "relu": np.asarray,
    "relu6": np.asarray,
    "relu_n1_to_1": np.asarray,
    "relu_0_to_1": np.asarray,
    "logistic": portable.logistic,
    "tanh": portable.tanh,
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "elu": lambda x: np.where(x < 0, portable.exp(x) - 1, x),
    "exp": portable.exp,
    "log": portable.log,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "abs": np.abs,
}


class Activations(Draft):
    def activation(self, x: Tensor, function: str | None, **scaling: Unpack[Scaling]) -> Tensor:
        """Applies a function of one tensor as an operator of its own, not fused into the one before.

        Args:
            function: "relu", "relu6", "relu_n1_to_1", "relu_0_to_1", "leaky_relu", "logistic", "tanh",
                "hard_swish", "gelu", "elu", "exp", "log", "rsqrt", "abs", "softmax" or "quantize". "none" or
                None adds nothing and returns `x`.
            scaling: Refused for "logistic", "tanh" and "softmax", whose output quantisation TFLite fixes.
        """
        own: dict[str, Callable[..., Tensor]] = {
            "none": lambda x, **_: x,
            "leaky_relu": self.leaky_relu,
            "gelu": self.gelu,
            "softmax": self.softmax,
            "quantize": self.quantize,
        }
        function = one_of("activation", (function or "none").lower(), [*_FUNCTIONS, *own])
        if function in own:
            return own[function](x, **scaling)
        real = self._real(x)
        if function in ("log", "rsqrt"):
            if real.min() < 0:
                raise Unfit(
                    f"{function.upper()} of a negative value is an error in TFLite: use data='positive'"
                )
            real = np.maximum(real, x.scale)
        return self._function(function, x, _FUNCTIONS[function](real), {}, scaling)

    def leaky_relu(self, x: Tensor, alpha: float = 0.1, **scaling: Unpack[Scaling]) -> Tensor:
        """Adds a LEAKY_RELU, which multiplies the negative values of `x` by `alpha`."""
        real = self._real(x)
        options = {"alpha": float(np.float32(alpha))}
        return self._function("leaky_relu", x, np.where(real < 0, real * alpha, real), options, scaling)

    def gelu(self, x: Tensor, approximate: bool = False, **scaling: Unpack[Scaling]) -> Tensor:
        """Adds a GELU of `x`. `approximate` selects TFLite's tanh approximation."""
        return self._function("gelu", x, _gelu(self._real(x)), {"approximate": approximate}, scaling)

    def softmax(
        self, x: Tensor, beta: float = 1.0, dtype: str | None = None, **scaling: Unpack[Scaling]
    ) -> Tensor:
        """Adds a SOFTMAX of `beta` × `x` over the last axis. TFLite fixes the output's quantisation.

        Args:
            dtype: The output's type. By default it is the input's, and it may be "int16" for an int8 input.
        """
        if not x.shape:
            raise Unfit("SOFTMAX of a scalar aborts TFLite")
        real = self._real(x) * beta
        # Whole numbers, so that their sum does not depend on the order that numpy adds them in.
        powers = np.rint(portable.exp(real - real.max(axis=-1, keepdims=True)) * 2**24)
        totals = powers.sum(axis=-1, keepdims=True)
        if totals.max() >= LARGEST_SOFTMAX_SUM * 2**24 and x.dtype != "int16":
            raise Unfit("SOFTMAX: a row whose exponentials sum to 512 overflows a shift in TFLite's kernel")
        options = {"beta": float(np.float32(beta))}
        if dtype in (None, x.dtype):
            return self._function("softmax", x, powers / totals, options, scaling)
        if (x.dtype, dtype) != ("int8", "int16") or scaling:
            raise ValueError("SOFTMAX changes type only from int8 to int16, with a scale that TFLite fixes")
        widened: Scaling = {"scale": 2**-16, "zero_point": -32768}
        return self._rescaled("SOFTMAX", [x], options, powers / totals, widened, dtype=dtype)

    def quantize(self, x: Tensor, dtype: str | None = None, **scaling: Unpack[Scaling]) -> Tensor:
        """Adds a QUANTIZE, which converts `x` from float32, or to another integer type or scale.

        Args:
            dtype: The output's type. By default it is that of `like`, or else of `x`, or the graph's if `x`
                is float32.
        """
        like = scaling.get("like")
        dtype = dtype or (like.dtype if like else x.dtype if x.quantization else self.dtype)
        return self._rescaled(
            "QUANTIZE", [x], {}, self._real(x), scaling, dtype=one_of("type", dtype, LIMITS)
        )

    def dequantize(self, x: Tensor) -> Tensor:
        """Adds a DEQUANTIZE, which converts `x` to float32."""
        return self._append("DEQUANTIZE", [x], {}, [self._real(x)], "float32", None)[0]

    def neg(self, x: Tensor) -> Tensor:
        """Adds a NEG, quantised like `x`.

        TFLite negates the codes, so `x` must have the zero point 0, and never hold its type's lowest code,
        which the stimulus "balanced" avoids.
        """
        if x.dtype not in ("int8", "int16", "int32"):
            raise ValueError(f"TFLite's NEG takes no {x.dtype}")
        if x.zero_point:
            raise Unfit("TFLite's NEG ignores the zero point: use zero_point=0")
        self._check_fits("NEG", -self.codes(x), x.dtype)
        return self._moved("NEG", x, [], np.negative)

    def cast(self, x: Tensor, dtype: str, **scaling: Unpack[Scaling]) -> Tensor:
        """Adds a CAST, which converts the codes of `x` as C does, and ignores the scales.

        Args:
            dtype: "int8", "int16", "uint8", "bool" or "integer". "int32" means "integer" here.
        """
        one_of("type", dtype, ["int8", "int16", "uint8", "bool", "int32", PLAIN_INT32])
        dtype, quantization = self._drawn(PLAIN_INT32 if dtype == "int32" else dtype, scaling)
        return self._append("CAST", [x], {}, [wrapped(self.codes(x), dtype)], dtype, quantization)[0]

    def _function(
        self, name: str, x: Tensor, real: Array, options: dict[str, Any], scaling: Scaling
    ) -> Tensor:
        if DESCRIPTIONS[name.upper()].scale is ScaleRule.FIXED:
            if any(value is not None for value in scaling.values()):
                raise ValueError(f"TFLite fixes the scale and zero point of {name.upper()}'s output")
            fixed = fixed_quantization(name.upper(), x.dtype)
            scaling = {"scale": fixed.scales[0], "zero_point": fixed.zero_points[0]}
        return self._rescaled(name.upper(), [x], options, real, scaling)
