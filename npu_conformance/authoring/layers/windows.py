"""The geometry of a window that slides over the height and width of NHWC tensors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from npu_conformance.authoring.discards import Unfit
from npu_conformance.authoring.layers.draft import checked_tensor, one_of
from reference_compiler.tflite.model import Array, Tensor

Pair = int | tuple[int, int]
"""Height and width, or one number for both."""


def pair(value: Pair) -> tuple[int, int]:
    sides = [value] if type(value) is int else np.ravel(value).tolist()
    if len(sides) not in (1, 2) or not all(isinstance(side, int) and side >= 1 for side in sides):
        raise ValueError(
            f"a kernel, stride, dilation or size is one or two whole numbers from 1 up, not {value!r}"
        )
    return sides[0], sides[-1]


def image_shape(x: Tensor) -> tuple[int, int, int, int]:
    if len(checked_tensor(x).shape) != 4:
        raise Unfit(f"expected a tensor of batch, height, width and channels, not one of shape {x.shape}")
    batch, height, width, channels = x.shape
    return batch, height, width, channels


@dataclass(frozen=True)
class WindowOptions:
    kernel: tuple[int, int]
    stride: tuple[int, int]
    dilation: tuple[int, int]
    padding: str

    @classmethod
    def of(cls, kernel: Pair, stride: Pair, padding: str, dilation: Pair = 1) -> WindowOptions:
        return cls(
            pair(kernel),
            pair(stride),
            pair(dilation),
            one_of("padding", str(padding).lower(), ["same", "valid"]),
        )

    @property
    def options(self) -> dict[str, Any]:
        return {"padding": self.padding.upper(), "stride_h": self.stride[0], "stride_w": self.stride[1]}

    def along(self, axis: int, length: int) -> tuple[int, int, int]:
        """The number of positions, and the padding before and after, on the height (0) or the width (1)."""
        reach, stride = (self.kernel[axis] - 1) * self.dilation[axis] + 1, self.stride[axis]
        count = -(-(length if self.padding == "same" else length - reach + 1) // stride)
        if count < 1:
            raise Unfit(f"a window that spans {reach} does not fit in {length} without padding")
        total = max((count - 1) * stride + reach - length, 0)
        return count, total // 2, total - total // 2

    def patches(self, images: Array, fill: float) -> Array:
        """A view with the axes run, batch, row, column, kernel row, kernel column and channel."""
        runs, batch, height, width, channels = images.shape
        (rows, top, bottom), (columns, left, right) = self.along(0, height), self.along(1, width)
        padded = np.full((runs, batch, top + height + bottom, left + width + right, channels), fill)
        padded[:, :, top : top + height, left : left + width] = images
        run, image, row, column, channel = padded.strides
        steps = (
            row * self.stride[0],
            column * self.stride[1],
            row * self.dilation[0],
            column * self.dilation[1],
        )
        shape = (runs, batch, rows, columns, *self.kernel, channels)
        return np.ndarray(shape, padded.dtype, padded, strides=(run, image, *steps, channel))
