"""Pooling, and reductions over whole axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

import numpy as np

from npu_conformance.authoring.layers.draft import Draft, Scaling, checked_axis, checked_bool, fused, one_of
from npu_conformance.authoring.layers.windows import Pair, WindowOptions, image_shape
from reference_compiler.tflite.model import Tensor

Axes = int | Sequence[int]


class Reductions(Draft):
    def average_pool2d(
        self,
        x: Tensor,
        kernel: Pair = 2,
        stride: Pair | None = None,
        padding: str = "valid",
        activation: str | None = None,
    ) -> Tensor:
        """Adds an AVERAGE_POOL_2D of the image `x`. The output is quantised like `x`.

        Args:
            kernel: The window's size.
            stride: The step between windows. By default it equals the kernel.
            padding: "valid" or "same".
            activation: A fused activation: "relu", "relu6" or "relu_n1_to_1".
        """
        window = WindowOptions.of(kernel, stride or kernel, padding)
        inside = np.ones((1, 1, *image_shape(x)[1:3], 1))
        counts = window.patches(inside, 0.0).sum(axis=(4, 5))
        sums = window.patches(self.codes(x) - x.zero_point, 0.0).sum(axis=(4, 5))
        options = _pool_options(window, activation)
        return self._rescaled("AVERAGE_POOL_2D", [x], options, sums / counts * x.scale, {"like": x})

    def max_pool2d(
        self,
        x: Tensor,
        kernel: Pair = 2,
        stride: Pair | None = None,
        padding: str = "valid",
        activation: str | None = None,
    ) -> Tensor:
        """Adds a MAX_POOL_2D. The arguments are those of `average_pool2d`."""
        image_shape(x)
        window = WindowOptions.of(kernel, stride or kernel, padding)
        real = window.patches(self._real(x), -np.inf).max(axis=(4, 5))
        return self._rescaled("MAX_POOL_2D", [x], _pool_options(window, activation), real, {"like": x})

    def mean(self, x: Tensor, axes: Axes, keep_dims: bool = False, **scaling: Unpack[Scaling]) -> Tensor:
        """Adds a MEAN of `x` over one axis or a list of `axes`. `keep_dims` keeps them, with length 1."""
        return self._summed("MEAN", x, axes, keep_dims, scaling)

    def sum(self, x: Tensor, axes: Axes, keep_dims: bool = False, **scaling: Unpack[Scaling]) -> Tensor:
        """Adds a SUM. The arguments are those of `mean`."""
        return self._summed("SUM", x, axes, keep_dims, scaling)

    def reduce_max(self, x: Tensor, axes: Axes, keep_dims: bool = False) -> Tensor:
        """Adds a REDUCE_MAX, quantised like `x`. `axes` and `keep_dims` are as for `mean`."""
        return self._picked("REDUCE_MAX", np.maximum, x, axes, keep_dims)

    def reduce_min(self, x: Tensor, axes: Axes, keep_dims: bool = False) -> Tensor:
        """Adds a REDUCE_MIN, quantised like `x`. `axes` and `keep_dims` are as for `mean`."""
        return self._picked("REDUCE_MIN", np.minimum, x, axes, keep_dims)

    def reduce_all(self, x: Tensor, axes: Axes, keep_dims: bool = False) -> Tensor:
        """Adds a REDUCE_ALL of the bool tensor `x`. `axes` and `keep_dims` are as for `mean`."""
        return self._picked("REDUCE_ALL", np.minimum, checked_bool("REDUCE_ALL", x), axes, keep_dims)

    def reduce_any(self, x: Tensor, axes: Axes, keep_dims: bool = False) -> Tensor:
        """Adds a REDUCE_ANY of the bool tensor `x`. `axes` and `keep_dims` are as for `mean`."""
        return self._picked("REDUCE_ANY", np.maximum, checked_bool("REDUCE_ANY", x), axes, keep_dims)

    def arg_max(self, x: Tensor, axis: int = -1, output_dtype: str = "int32") -> Tensor:
        """Adds an ARG_MAX of `x` along `axis`. Its indices have the `output_dtype` "int32" or "int64"."""
        indices = self.codes(x).argmax(_distinct(x, axis)[0] + 1)
        options = {"output_type": one_of("index type", output_dtype, ["int32", "int64"]).upper()}
        return self._append("ARG_MAX", [x, self._indices(axis)], options, [indices], output_dtype, None)[0]

    def _picked(self, name: str, pick: np.ufunc, x: Tensor, axes: Axes, keep_dims: bool) -> Tensor:
        over = _distinct(x, axes)
        operands = [self._indices(axes)]
        return self._moved(
            name, x, operands, lambda v: pick.reduce(v, over, keepdims=keep_dims), keep_dims=keep_dims
        )

    def _summed(self, name: str, x: Tensor, axes: Axes, keep_dims: bool, scaling: Scaling) -> Tensor:
        over = tuple(axis + 1 for axis in _distinct(x, axes))
        sums = (self.codes(x) - x.zero_point).sum(over, keepdims=keep_dims)
        count = self.runs * x.size // sums.size
        count = count if name == "MEAN" else 1
        real = sums * (x.scale / count) if x.quantization else sums / count
        return self._rescaled(name, [x, self._indices(axes)], {"keep_dims": keep_dims}, real, scaling)


def _pool_options(window: WindowOptions, activation: str | None) -> dict[str, object]:
    return {
        **window.options,
        "filter_height": window.kernel[0],
        "filter_width": window.kernel[1],
        **fused(activation),
    }


def _distinct(x: Tensor, axes: Axes) -> tuple[int, ...]:
    """TFLite allows an axis to be named twice."""
    return tuple(sorted({checked_axis(x, axis) for axis in np.ravel(axes)}))
