"""Convolutions and matrix products. Sums of whole numbers are exact in float64, in any order."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from npu_conformance.authoring.discards import Unfit
from npu_conformance.authoring.layers.draft import Data, Draft, Scaling, checked_tensor, fitted, fused, one_of
from npu_conformance.authoring.layers.windows import Pair, WindowOptions, image_shape, pair
from npu_conformance.authoring.quantising import LIMITS, on_grid
from npu_conformance.authoring.stimuli import STIMULI, Request
from reference_compiler.tflite.kernels.limits import WIDEST_ACCUMULATOR
from reference_compiler.tflite.model import Array, Quantization, Shape, Tensor


class Weighting(Scaling, total=False):
    """Keywords for a layer with weights. What is left out is drawn so that the outputs vary and few clamp.

    Attributes:
        weights: The name of a stimulus ("uniform" by default), an array of codes, or a tensor: another
            layer's weights from `Graph.operands`, an input, or an operator's result.
        weight_scale: One scale, or one for each output channel.
        weight_zero_point: By default 0, or near 128 for uint8.
        weight_dtype: "int4" packs two weights, from −8 to 7, into a byte. It is for `conv2d`,
            `fully_connected` and, with an int8 input only, `depthwise_conv2d`.
        per_channel: Whether each output channel draws its own scale. By default it does in convolutions,
            and not in `fully_connected`. With uint8 it never does.
        bias: True to draw one (the default), False for none, an array of codes, or a tensor.
        bias_dtype: By default "int32", or "int64" for an int16 input.
        activation: A fused activation: "relu", "relu6" or "relu_n1_to_1".
    """

    weights: Tensor | Data | None
    weight_scale: float | Sequence[float] | None
    weight_zero_point: int | None
    weight_dtype: str | None
    per_channel: bool
    bias: bool | Tensor | ArrayLike
    bias_dtype: str | None
    activation: str | None


_OWN_KEYWORDS = Weighting.__annotations__.keys() - Scaling.__annotations__.keys()

# The mean and deviation of a layer's real outputs before each activation: it clips, but not most values.
_SPREADS = {"NONE": (0.5, 1.5), "RELU": (0.8, 2.0), "RELU6": (2.8, 3.0), "RELU_N1_TO_1": (0.0, 0.9)}
_BAND_VALUES = 2**19


class Weighted(Draft):
    def conv2d(
        self,
        x: Tensor,
        filters: int,
        kernel: Pair = 1,
        stride: Pair = 1,
        dilation: Pair = 1,
        padding: str = "same",
        groups: int = 1,
        **layer: Unpack[Weighting],
    ) -> Tensor:
        """Adds a CONV_2D of the image `x`, with weights of shape (filters, height, width, channels / groups).

        TFLite requires a bias here, so use `bias=0` and not `bias=False`.

        Args:
            filters: The number of output channels.
            kernel: The filter's size.
            stride: The step between windows.
            dilation: The step between the filter's taps.
            padding: "same" or "valid".
            groups: The number of groups, which must divide both the input's channels and `filters`.
        """
        window = WindowOptions.of(kernel, stride, padding, dilation)
        channels = image_shape(x)[3]
        if groups < 1 or channels % groups or filters % groups:
            raise Unfit(f"CONV_2D: {groups} groups do not divide {channels} channels and {filters} filters")
        if layer.get("bias") is False:
            raise ValueError("TFLite refuses a CONV_2D without a bias: use bias=0")
        weights = self._weights(x, (filters, *window.kernel, channels // groups), 0, layer)
        accumulators = _convolved(window.patches(self._centred(x), 0.0), self._centred(weights), groups)
        return self._layer("CONV_2D", [x, weights], x, weights, accumulators, _dilated(window), layer)

    def depthwise_conv2d(
        self,
        x: Tensor,
        kernel: Pair = 3,
        stride: Pair = 1,
        dilation: Pair = 1,
        padding: str = "same",
        multiplier: int = 1,
        **layer: Unpack[Weighting],
    ) -> Tensor:
        """Adds a DEPTHWISE_CONV_2D, with weights of shape (1, height, width, channels × multiplier).

        Each input channel gives `multiplier` output channels. The other arguments are those of `conv2d`.
        """
        window = WindowOptions.of(kernel, stride, padding, dilation)
        weights = self._weights(x, (1, *window.kernel, image_shape(x)[3] * multiplier), 3, layer)
        if weights.packed and x.dtype == "int16":
            raise Unfit("TFLite's DEPTHWISE_CONV_2D misreads int4 weights when its input is int16")
        patches = window.patches(np.repeat(self._centred(x), multiplier, axis=-1), 0.0)
        accumulators = np.einsum("rbyxhwc,rhwc->rbyxc", patches, self._centred(weights)[:, 0])
        options = {**_dilated(window), "depth_multiplier": multiplier}
        return self._layer("DEPTHWISE_CONV_2D", [x, weights], x, weights, accumulators, options, layer)

    def transpose_conv(
        self,
        x: Tensor,
        filters: int,
        kernel: Pair = 3,
        stride: Pair = 2,
        padding: str = "same",
        size: Pair | None = None,
        **layer: Unpack[Weighting],
    ) -> Tensor:
        """Adds a TRANSPOSE_CONV of the image `x`, with weights of shape (filters, height, width, channels).

        Args:
            filters: The number of output channels.
            size: The output's height and width. A convolution with the same `kernel`, `stride` and `padding`
                must take that size back to the size of `x`. By default it is the size of `x` times the
                stride, and with "valid" padding also what the kernel exceeds the stride by.
        """
        window = WindowOptions.of(kernel, stride, padding)
        batch, height, width, channels = image_shape(x)
        (kernel_h, kernel_w), (stride_h, stride_w) = window.kernel, window.stride
        extra_h, extra_w = (max(kernel_h - stride_h, 0), max(kernel_w - stride_w, 0))
        if size is None:
            valid = window.padding == "valid"
            size = (height * stride_h + valid * extra_h, width * stride_w + valid * extra_w)
        rows, columns = pair(size)
        (back_h, top, _), (back_w, left, _) = window.along(0, rows), window.along(1, columns)
        if (back_h, back_w) != (height, width):
            raise Unfit(f"TRANSPOSE_CONV: no convolution takes {rows}×{columns} to {height}×{width}")

        weights = self._weights(x, (filters, kernel_h, kernel_w, channels), 0, layer)
        if weights.packed:
            raise Unfit("TFLite's TRANSPOSE_CONV takes no int4 weights")
        runs = zip(self._centred(x), self._centred(weights), strict=True)
        products = np.stack([np.tensordot(images, taps, axes=(3, 3)) for images, taps in runs])
        spread_h, spread_w = height * stride_h, width * stride_w
        canvas = np.zeros((self.runs, batch, spread_h + kernel_h, spread_w + kernel_w, filters))
        for y, column in np.ndindex(kernel_h, kernel_w):
            target = canvas[:, :, y : y + spread_h : stride_h, column : column + spread_w : stride_w]
            target += products[..., y, column]
        accumulators = canvas[:, :, top : top + rows, left : left + columns]
        inputs = [self._indices([batch, rows, columns, filters]), weights, x]
        return self._layer("TRANSPOSE_CONV", inputs, x, weights, accumulators, window.options, layer)

    def fully_connected(
        self,
        x: Tensor,
        units: int,
        keep_dims: bool = False,
        depth: int | None = None,
        **layer: Unpack[Weighting],
    ) -> Tensor:
        """Adds a FULLY_CONNECTED, with weights of shape (units, depth).

        Args:
            units: The number of outputs for each row.
            keep_dims: Keep the leading axes of `x`. Otherwise the output's shape is (rows, units).
            depth: `x` is read as rows of this many values. By default it is the last dimension of `x`.
        """
        if not checked_tensor(x).shape:
            raise ValueError("FULLY_CONNECTED cannot read a scalar")
        depth = depth or x.shape[-1]
        if x.size % depth or (keep_dims and depth != x.shape[-1]):
            raise ValueError(f"FULLY_CONNECTED cannot read shape {x.shape} as rows of {depth}")
        layer.setdefault("per_channel", False)
        weights = self._weights(x, (units, depth), 0, layer)
        rows = self._centred(x).reshape(self.runs, -1, depth)
        accumulators = rows @ self._centred(weights).swapaxes(1, 2)
        accumulators = accumulators.reshape(self.runs, *(x.shape[:-1] if keep_dims else [-1]), units)
        options = {"keep_num_dims": keep_dims}
        return self._layer("FULLY_CONNECTED", [x, weights], x, weights, accumulators, options, layer)

    def batch_matmul(
        self, a: Tensor, b: Tensor, adj_x: bool = False, adj_y: bool = False, **scaling: Unpack[Scaling]
    ) -> Tensor:
        """Adds a BATCH_MATMUL: `a @ b` over the last two axes, with broadcasting over the others.

        Args:
            adj_x: Swap the last two axes of `a` first.
            adj_y: Swap the last two axes of `b` first.
        """

        def operand(tensor: Tensor, adjoint: bool) -> Array:
            return np.swapaxes(self._centred(tensor), -1, -2) if adjoint else self._centred(tensor)

        try:
            sums = np.stack([x @ y for x, y in zip(operand(a, adj_x), operand(b, adj_y), strict=True)])
        except ValueError:
            raise ValueError(f"BATCH_MATMUL cannot multiply shapes {a.shape} and {b.shape}") from None
        options = {"adj_x": adj_x, "adj_y": adj_y}
        return self._rescaled("BATCH_MATMUL", [a, b], options, sums * (a.scale * b.scale), scaling)

    def _centred(self, tensor: Tensor) -> Array:
        codes = self.codes(tensor)
        # Weights are the same in every run.
        if tensor.data is None:
            return codes - tensor.zero_point
        return self._in_each_run(np.asarray(codes[0] - tensor.zero_point))

    def _weights(self, x: Tensor, shape: Shape, axis: int, layer: Weighting) -> Tensor:
        if min(shape) < 1:
            raise ValueError(f"weights of shape {shape} would be empty")
        if not x.quantization:
            raise ValueError(f"a layer with weights needs a quantised input, not {x.dtype}: use quantize")
        data = layer.get("weights")
        if isinstance(data, Tensor):
            if data.shape != shape:
                raise ValueError(f"the weights must have shape {shape}, not {data.shape}")
            return data
        unsigned = x.dtype == "uint8"
        usual = "uint8" if unsigned else "int8"
        choices = [usual] if unsigned else [usual, "int4"]
        packed = one_of("weight type", layer.get("weight_dtype") or usual, choices) == "int4"
        zero_point = layer.get("weight_zero_point")
        if zero_point is None:
            zero_point = self.random.integer(112, 144) if unsigned else 0
        if data is None or isinstance(data, str):
            # TFLite's signed weights are symmetric, and never −128.
            low, high = (0, 255) if unsigned else (-8, 7) if packed else (-127, 127)
            pattern = STIMULI[one_of("stimulus", data or "uniform", STIMULI)]
            codes = pattern(Request(self.random, shape, low, high, zero_point, run=0))
        else:
            codes = fitted(data, shape, usual).astype(np.int64)
            if packed and not -8 <= codes.min() <= codes.max() <= 7:
                raise ValueError(f"codes from {codes.min()} to {codes.max()} do not fit int4")
        scales = self._weight_scales(x, codes - zero_point, shape[axis], layer)
        quantization = Quantization(scales, (zero_point,) * len(scales), axis if len(scales) > 1 else 0)
        return self._constant("weights", codes, usual, quantization, packed)

    def _weight_scales(self, x: Tensor, weights: Array, channels: int, layer: Weighting) -> tuple[float, ...]:
        given = layer.get("weight_scale")
        if given is not None:
            scales = np.atleast_1d(np.asarray(given, np.float32))
            if len(scales) not in (1, channels) or not scales.min() > 0:
                raise ValueError(f"weight_scale must be one positive scale or {channels} of them")
            return tuple(scales.tolist())
        inputs = self._centred(x).astype(np.int64)
        input_power = max(int(np.vdot(inputs, inputs)), 1) / inputs.size
        gain = math.sqrt(input_power * max(int(np.vdot(weights, weights)), 1) / channels) * x.scale
        scale = _spread(layer)[1] / gain
        count = channels if layer.get("per_channel", True) and x.dtype != "uint8" else 1
        return tuple(
            [on_grid(scale * part / 1024) for part in self.random.integers(512, 1400, count).tolist()]
        )

    def _bias(self, x: Tensor, scales: Array, accumulators: Array, layer: Weighting) -> Tensor | None:
        given = layer.get("bias", True)
        if given is False or isinstance(given, Tensor):
            return given or None
        channels = accumulators.shape[-1]
        dtype = layer.get("bias_dtype") or ("int64" if x.dtype == "int16" else "int32")
        if given is True:
            # Centre each channel as batch normalisation would, given enough values to tell its mean.
            rows = accumulators.reshape(-1, channels)
            means = rows.sum(axis=0, dtype=np.int64) // len(rows) if len(rows) >= 8 else 0
            centre, deviation = _spread(layer)
            offsets = centre + deviation * self.random.integers(-512, 512, channels) / 1024
            given = np.rint(offsets / scales) - means
        quantization = Quantization(tuple(scales.astype(np.float32).tolist()), (0,) * len(scales))
        return self._constant("bias", fitted(given, (channels,), dtype), dtype, quantization)

    def _layer(
        self,
        name: str,
        inputs: list[Tensor],
        x: Tensor,
        weights: Tensor,
        accumulators: Array,
        options: Mapping[str, Any],
        layer: Weighting,
    ) -> Tensor:
        """Overwrites `accumulators`."""
        assert weights.quantization
        scales = x.scale * np.array(weights.quantization.scales)
        bias = self._bias(x, scales, accumulators, layer)
        if bias:
            offsets = self.codes(bias).reshape(self.runs, *[1] * (accumulators.ndim - 2), -1)
            inputs = [*inputs, bias]
            accumulators += offsets
        wide = x.dtype == "int16" and (bias is None or bias.dtype == "int64")
        if max(accumulators.max(), -accumulators.min()) > (
            WIDEST_ACCUMULATOR if wide else LIMITS["int32"][1]
        ):
            raise Unfit(f"{name}: an accumulator would overflow in TFLite's kernel")
        for keyword in layer:
            one_of("keyword", keyword, Weighting.__annotations__)
        scaling: Any = {keyword: value for keyword, value in layer.items() if keyword not in _OWN_KEYWORDS}
        options = {**options, **fused(layer.get("activation"))}
        if x.dtype == "int16" and not wide:
            options["quantized_bias_type"] = "INT32"
        accumulators *= scales
        return self._rescaled(name, inputs, options, accumulators, scaling, dtype=x.dtype)


def _convolved(patches: Array, weights: Array, groups: int) -> Array:
    """A band of rows at a time, since a product copies its patches, which hold each input many times."""
    runs, batch, rows, columns = patches.shape[:4]
    filters, depth = weights.shape[1] // groups, weights.shape[-1]
    matrices = weights.reshape(runs, groups, filters, -1).swapaxes(2, 3)
    sums = np.empty((runs, batch, rows, columns, groups * filters))
    band = max(_BAND_VALUES * rows // patches.size, 1)
    for top, group in product(range(0, rows, band), range(groups)):
        part = patches[:, :, top : top + band, ..., group * depth : (group + 1) * depth]
        products = part.reshape(runs, -1, matrices.shape[2]) @ matrices[:, group]
        target = sums[:, :, top : top + band, :, group * filters : (group + 1) * filters]
        target[...] = products.reshape(target.shape)
    return sums


def _spread(layer: Weighting) -> tuple[float, float]:
    """Where the output's range is already settled, the weights are drawn to fill it."""
    span = layer.get("range")
    if like := layer.get("like"):
        lowest, highest = LIMITS[like.dtype]
        span = (lowest - like.zero_point) * like.scale, (highest - like.zero_point) * like.scale
    if span:
        return (span[0] + span[1]) / 2, (span[1] - span[0]) / 5
    return _SPREADS[fused(layer.get("activation"))["fused_activation_function"]]


def _dilated(window: WindowOptions) -> dict[str, Any]:
    return {
        **window.options,
        "dilation_h_factor": window.dilation[0],
        "dilation_w_factor": window.dilation[1],
    }
