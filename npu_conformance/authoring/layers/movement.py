"""Operators that rearrange, cut, join, pad or resize a tensor and keep its quantisation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, Literal

import numpy as np

from npu_conformance.authoring.discards import Unfit
from npu_conformance.authoring.layers.draft import Draft, checked_axis, checked_shape, checked_tensor, one_of
from npu_conformance.authoring.layers.windows import Pair, image_shape, pair
from npu_conformance.authoring.quantising import to_codes
from reference_compiler.tflite.model import Array, Shape, Tensor

Paddings = Sequence[tuple[int, int]]


class Movement(Draft):
    def reshape(self, x: Tensor, shape: Sequence[int], operand: bool = True) -> Tensor:
        """Adds a RESHAPE of `x` to `shape`, in which one length may be −1.

        Args:
            operand: False stores the shape as an option of the operator, as older models do, and not as its
                second input.
        """
        if operand:
            return self._moved("RESHAPE", x, [self._indices(shape)], lambda v: v.reshape(shape))
        return self._moved("RESHAPE", x, [], lambda v: v.reshape(shape), new_shape=tuple(shape))

    def squeeze(self, x: Tensor, axes: Sequence[int] = ()) -> Tensor:
        """Adds a SQUEEZE, which drops these `axes` of length 1 from `x`, or by default all of them."""
        return self._moved(
            "SQUEEZE", x, [], lambda v: v.squeeze(tuple(axes) or None), squeeze_dims=tuple(axes)
        )

    def expand_dims(self, x: Tensor, axis: int) -> Tensor:
        """Adds an EXPAND_DIMS, which gives `x` a new axis of length 1 at `axis`."""
        return self._moved("EXPAND_DIMS", x, [self._indices(axis)], lambda v: np.expand_dims(v, axis))

    def transpose(self, x: Tensor, permutation: Sequence[int]) -> Tensor:
        """Adds a TRANSPOSE. Axis i of the output is axis `permutation[i]` of `x`."""
        return self._moved("TRANSPOSE", x, [self._indices(permutation)], lambda v: v.transpose(permutation))

    def concatenation(self, parts: Sequence[Tensor], axis: int = -1, like: Tensor | None = None) -> Tensor:
        """Adds a CONCATENATION of `parts` along `axis`, quantised as `like` or as the first part.

        TFLite's kernel rescales only uint8. In other types, a part with another quantisation gets a QUANTIZE
        first.
        """
        like = like or _first(parts)
        if like.dtype != "uint8":
            parts = self._matched(parts, like)
        return self._joined("CONCATENATION", parts, like, np.concatenate, axis=axis)

    def pack(self, parts: Sequence[Tensor], axis: int = 0) -> Tensor:
        """Adds a PACK, which stacks `parts` of one shape along a new `axis`.

        A part that is not quantised like the first gets a QUANTIZE first.
        """
        parts = self._matched(parts, _first(parts))
        return self._joined("PACK", parts, parts[0], np.stack, axis=axis, values_count=len(parts))

    def split(self, x: Tensor, count: int, axis: int = -1) -> tuple[Tensor, ...]:
        """Adds a SPLIT of `x` into `count` equal parts along `axis`, and returns the parts."""
        length = x.shape[checked_axis(x, axis)]
        if count < 1 or length % count:
            raise Unfit(f"SPLIT: {length} values do not make {count} equal parts")
        parts = np.split(self.codes(x), count, _behind_runs(axis))
        return self._append(
            "SPLIT", [self._indices(axis), x], {"num_splits": count}, parts, x.dtype, x.quantization
        )

    def split_v(self, x: Tensor, sizes: Sequence[int], axis: int = -1) -> tuple[Tensor, ...]:
        """Adds a SPLIT_V of `x` along `axis`, and returns parts of these `sizes`. One may be −1: the rest."""
        checked_axis(x, axis)
        lengths = [x.shape[axis] - sum(sizes) - 1 if size == -1 else size for size in sizes]
        if sum(lengths) != x.shape[axis]:
            raise ValueError(f"SPLIT_V: sizes {tuple(sizes)} do not add up to {x.shape[axis]}")
        parts = np.split(self.codes(x), np.cumsum(lengths[:-1], dtype=int), _behind_runs(axis))
        inputs = [x, self._indices(sizes), self._indices(axis)]
        return self._append("SPLIT_V", inputs, {"num_splits": len(sizes)}, parts, x.dtype, x.quantization)

    def unpack(self, x: Tensor, axis: int = 0) -> tuple[Tensor, ...]:
        """Adds an UNPACK, and returns a tensor for each index along `axis`, without that axis."""
        parts = list(np.moveaxis(self.codes(x), checked_axis(x, axis) + 1, 0))
        return self._append("UNPACK", [x], {"num": len(parts), "axis": axis}, parts, x.dtype, x.quantization)

    def slice(
        self, x: Tensor, begin: Sequence[int], size: Sequence[int], index_dtype: str = "int32"
    ) -> Tensor:
        """Adds a SLICE of `x`.

        Args:
            begin: The first index on each axis.
            size: The length on each axis, or −1 for all up to its end.
            index_dtype: The type in which the model stores those two: "int32" or "int64".
        """
        if not len(begin) == len(size) == len(x.shape) or any(
            start < 0 or start + count > length
            for start, count, length in zip(begin, size, x.shape, strict=True)
        ):
            raise ValueError(f"SLICE of size {tuple(size)} at {tuple(begin)} is not inside shape {x.shape}")
        box = tuple(slice(at, None if n < 0 else at + n) for at, n in zip(begin, size, strict=True))
        operands = [self._indices(begin, index_dtype), self._indices(size, index_dtype)]
        return self._moved("SLICE", x, operands, lambda v: v[box])

    def strided_slice(
        self, x: Tensor, index: Any, offset: bool = False, ignored: int | None = None
    ) -> Tensor:
        """Adds a STRIDED_SLICE that computes `x[index]`.

        Args:
            index: Numbers, slices, `...` and None, such as `np.s_[:, -1, ::2]`.
            offset: Store each end as a distance from its begin. Every axis then needs both, inside it.
            ignored: Store this for each begin and end that a mask makes TFLite ignore.
        """
        given = index if isinstance(index, tuple) else (index,)
        items = tuple(int(item) if isinstance(item, np.integer) else item for item in given)
        if not all(isinstance(item, int | slice | EllipsisType | None) for item in items):
            raise ValueError(f"STRIDED_SLICE takes numbers, slices, ... and None, not {index!r}")
        begin, end, strides = zip(*(_bounds(item, ignored) for item in items), strict=True)
        if offset:
            spans = zip(begin, end, x.shape, strict=False)
            if len(items) != len(x.shape) or not all(0 <= start < stop <= n for start, stop, n in spans):
                raise ValueError("STRIDED_SLICE with `offset` needs a begin and an end inside every axis")
            end = tuple(stop - start for start, stop in zip(begin, end, strict=True))
        masks = {
            name: sum(1 << position for position, item in enumerate(items) if applies(item))
            for name, applies in _MASKS.items()
        }
        operands = [self._indices(values) for values in (begin, end, strides)]
        return self._moved("STRIDED_SLICE", x, operands, lambda v: v[items], offset=offset, **masks)

    def pad(self, x: Tensor, paddings: Paddings, index_dtype: str = "int32") -> Tensor:
        """Adds a PAD, which surrounds `x` with its zero point.

        Args:
            paddings: `(before, after)` for each axis.
            index_dtype: The type in which the model stores them: "int32" or "int64".
        """
        operands = [self._paddings(x, paddings, index_dtype)]
        return self._moved("PAD", x, operands, lambda v: _padded(v, paddings, x.zero_point))

    def padv2(self, x: Tensor, paddings: Paddings, code: int) -> Tensor:
        """Adds a PADV2, which is `pad` with the quantised value `code` in place of the zero point."""
        operands = [self._paddings(x, paddings), self.constant((), code, like=x)]
        return self._moved("PADV2", x, operands, lambda v: _padded(v, paddings, code))

    def mirror_pad(
        self, x: Tensor, paddings: Paddings, mode: Literal["reflect", "symmetric"] = "reflect"
    ) -> Tensor:
        """Adds a MIRROR_PAD, which surrounds `x` with its own mirror image.

        Args:
            paddings: `(before, after)` for each axis.
            mode: "symmetric" repeats the value at the edge, and "reflect" does not.
        """
        skipped = one_of("mode", mode, ["reflect", "symmetric"]) == "reflect"
        operands = [self._paddings(x, paddings)]
        if any(max(sides) > length - skipped for sides, length in zip(paddings, x.shape, strict=False)):
            raise Unfit(f"MIRROR_PAD by {tuple(paddings)} is wider than shape {x.shape}")
        return self._moved("MIRROR_PAD", x, operands, lambda v: np.pad(v, paddings, mode), mode=mode.upper())

    def tile(self, x: Tensor, multiples: Sequence[int], index_dtype: str = "int32") -> Tensor:
        """Adds a TILE, which repeats `x` `multiples[i]` times along axis i. `index_dtype` is as for `pad`."""
        if len(multiples) != len(x.shape):
            raise ValueError(f"TILE of shape {x.shape} needs a multiple for each axis, not {multiples}")
        return self._moved(
            "TILE", x, [self._indices(multiples, index_dtype)], lambda v: np.tile(v, multiples)
        )

    def reverse_v2(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        """Adds a REVERSE_V2, which reverses `x` along each of `axes`."""
        return self._moved("REVERSE_V2", x, [self._indices(axes)], lambda v: np.flip(v, tuple(axes)))

    def depth_to_space(self, x: Tensor, block: int = 2) -> Tensor:
        """Adds a DEPTH_TO_SPACE, which spreads each pixel's channels over `block` × `block` pixels."""
        batch, height, width, channels = image_shape(x)
        if block < 1 or channels % block**2:
            raise Unfit(f"DEPTH_TO_SPACE: {channels} channels do not make blocks of {block}×{block}")

        def move(codes: Array) -> Array:
            blocks = codes.reshape(batch, height, width, block, block, -1)
            return blocks.swapaxes(2, 3).reshape(batch, height * block, width * block, -1)

        return self._moved("DEPTH_TO_SPACE", x, [], move, block_size=block)

    def space_to_depth(self, x: Tensor, block: int = 2) -> Tensor:
        """Adds a SPACE_TO_DEPTH, which gathers each `block` × `block` pixels into one pixel's channels."""
        batch, height, width, channels = image_shape(x)
        if block < 1 or height % block or width % block:
            raise Unfit(
                f"SPACE_TO_DEPTH: an image of {height}×{width} does not make blocks of {block}×{block}"
            )

        def move(codes: Array) -> Array:
            blocks = codes.reshape(batch, height // block, block, width // block, block, channels)
            return blocks.swapaxes(2, 3).reshape(batch, height // block, width // block, -1)

        return self._moved("SPACE_TO_DEPTH", x, [], move, block_size=block)

    def space_to_batch_nd(self, x: Tensor, block: Sequence[int], paddings: Paddings | None = None) -> Tensor:
        """Adds a SPACE_TO_BATCH_ND, which makes a batch entry of each position within a block.

        Args:
            x: A tensor of rank 3 or 4, whose axes between the batch and the channels are spatial.
            block: The block's length along each spatial axis.
            paddings: `(before, after)` for each spatial axis, filled with the zero point. By default none.
        """
        edges = _block_edges("SPACE_TO_BATCH_ND", x, block, paddings)
        padded = [length + sum(edge) for length, edge in zip(x.shape[1:-1], edges, strict=True)]
        if np.any(np.mod(padded, block)):
            raise Unfit(f"SPACE_TO_BATCH_ND: {tuple(padded)} does not divide into blocks of {tuple(block)}")

        def move(codes: Array) -> Array:
            whole = _padded(codes, [(0, 0), *edges, (0, 0)], x.zero_point)
            return np.concatenate([whole[phase] for phase in _phases(block)])

        return self._moved("SPACE_TO_BATCH_ND", x, [self._indices(block), self._indices(edges)], move)

    def batch_to_space_nd(self, x: Tensor, block: Sequence[int], crops: Paddings | None = None) -> Tensor:
        """Adds a BATCH_TO_SPACE_ND, which undoes `space_to_batch_nd`. `crops` undo its paddings."""
        edges, count = _block_edges("BATCH_TO_SPACE_ND", x, block, crops), math.prod(block)
        if x.shape[0] % count:
            raise Unfit(f"BATCH_TO_SPACE_ND: a batch of {x.shape[0]} does not fill blocks of {tuple(block)}")
        plane = np.multiply(x.shape[1:-1], block)
        kept = (slice(before, max(n - after, 0)) for (before, after), n in zip(edges, plane, strict=True))
        box = (slice(None), *kept)

        def move(codes: Array) -> Array:
            whole = np.zeros((x.shape[0] // count, *plane, x.shape[-1]))
            for phase, part in zip(_phases(block), np.split(codes, count), strict=True):
                whole[phase] = part
            return whole[box]

        return self._moved("BATCH_TO_SPACE_ND", x, [self._indices(block), self._indices(edges)], move)

    def broadcast_to(self, x: Tensor, shape: Shape, index_dtype: str = "int32") -> Tensor:
        """Adds a BROADCAST_TO, which repeats `x` as numpy does. `index_dtype` is as for `pad`."""
        operands = [self._indices(checked_shape(shape), index_dtype)]
        return self._moved("BROADCAST_TO", x, operands, lambda v: np.broadcast_to(v, shape))

    def fill(self, shape: Shape, value: Tensor, index_dtype: str = "int32") -> Tensor:
        """Adds a FILL of `shape` with the scalar tensor `value`. `index_dtype` is as for `pad`."""
        if checked_tensor(value).shape:
            raise ValueError(f"FILL needs a scalar, not a tensor of shape {value.shape}")
        inputs = [self._indices(checked_shape(shape), index_dtype), value]
        codes = np.stack([np.full(shape, code) for code in self.codes(value)])
        return self._append("FILL", inputs, {}, [codes], value.dtype, value.quantization)[0]

    def resize_nearest_neighbor(
        self, x: Tensor, size: Pair, align_corners: bool = False, half_pixel_centers: bool = False
    ) -> Tensor:
        """Adds a RESIZE_NEAREST_NEIGHBOR of the image `x`.

        Args:
            size: The output's height and width.
            align_corners: Map the corner pixels of the input and output onto each other.
            half_pixel_centers: Sample at the centres of pixels. It excludes `align_corners`.
        """
        return self._resized("RESIZE_NEAREST_NEIGHBOR", x, size, align_corners, half_pixel_centers)

    def resize_bilinear(
        self, x: Tensor, size: Pair, align_corners: bool = False, half_pixel_centers: bool = False
    ) -> Tensor:
        """Adds a RESIZE_BILINEAR. The arguments are those of `resize_nearest_neighbor`."""
        return self._resized("RESIZE_BILINEAR", x, size, align_corners, half_pixel_centers)

    def _resized(self, name: str, x: Tensor, size: Pair, corners: bool, centres: bool) -> Tensor:
        if corners and centres:
            raise ValueError(f"{name} takes align_corners or half_pixel_centers, not both")
        sides = zip(image_shape(x)[1:3], pair(size), strict=True)
        if name == "RESIZE_BILINEAR" and any(new * new >= 2048 * old for old, new in sides):
            # Its step has ten fractional bits, and the error adds up to more than the last pixel.
            raise Unfit(f"{name} of shape {x.shape} to {size} can read outside its input in TFLite")

        def move(codes: Array) -> Array:
            for axis, new in enumerate(pair(size), start=1):
                old = codes.shape[axis]
                step = (old - 1) / (new - 1) if corners and new > 1 else old / new
                source = np.clip((np.arange(new) + centres / 2) * step - centres / 2, 0, old - 1)
                if name == "RESIZE_NEAREST_NEIGHBOR":
                    source = np.floor(source + (corners or centres) / 2)
                lower, upper = (
                    codes.take(taps.astype(int), axis) for taps in (np.floor(source), np.ceil(source))
                )
                codes = lower + (upper - lower) * (source % 1).reshape(-1, *[1] * (3 - axis))
            return np.rint(codes)

        operands = [self._indices(pair(size))]
        return self._moved(name, x, operands, move, align_corners=corners, half_pixel_centers=centres)

    def _paddings(self, x: Tensor, paddings: Paddings, dtype: str = "int32") -> Tensor:
        if np.shape(paddings) != (len(x.shape), 2) or np.any(np.less(paddings, 0)):
            raise ValueError(
                f"shape {x.shape} needs a (before, after) of 0 or more for each axis, not {paddings}"
            )
        return self._indices(paddings, dtype)

    def _matched(self, parts: Sequence[Tensor], like: Tensor) -> list[Tensor]:
        return [
            part
            if part.quantization == like.quantization
            else self._rescaled("QUANTIZE", [part], {}, self._real(part), {"like": like}, dtype=like.dtype)
            for part in parts
        ]

    def _joined(
        self, name: str, parts: Sequence[Tensor], like: Tensor, join: Callable[..., Array], **options: int
    ) -> Tensor:
        try:
            codes = join([self._real(part) for part in parts], _behind_runs(options["axis"]))
        except ValueError:
            shapes = " and ".join(str(part.shape) for part in parts)
            raise ValueError(f"{name} cannot join shapes {shapes} on axis {options['axis']}") from None
        if like.quantization:
            codes = to_codes(codes, like.quantization, like.dtype)
        return self._append(name, parts, options, [codes], like.dtype, like.quantization)[0]


_MASKS: dict[str, Callable[[Any], bool]] = {
    "begin_mask": lambda item: isinstance(item, slice) and item.start is None,
    "end_mask": lambda item: isinstance(item, slice) and item.stop is None,
    "ellipsis_mask": lambda item: item is Ellipsis,
    "new_axis_mask": lambda item: item is None,
    "shrink_axis_mask": lambda item: isinstance(item, int),
}


def _bounds(item: Any, ignored: int | None) -> tuple[int, int, int]:
    """By default as TensorFlow stores them: an index of −1 ends at 0, and a masked bound is 0."""
    masked = ignored or 0
    if isinstance(item, slice):
        begin, end = (masked if bound is None else bound for bound in (item.start, item.stop))
        return begin, end, item.step or 1
    if isinstance(item, int):
        return item, item + 1 if ignored is None else ignored, 1
    return masked, masked, 1


def _first(parts: Sequence[Tensor]) -> Tensor:
    if not isinstance(parts, Sequence) or not parts:
        raise ValueError("the parts to join are one list of one tensor or more")
    return parts[0]


def _block_edges(name: str, x: Tensor, block: Sequence[int], edges: Paddings | None) -> Paddings:
    if len(checked_tensor(x).shape) not in (3, 4):
        raise Unfit(f"{name} needs a tensor of rank 3 or 4, not shape {x.shape}")
    count = len(x.shape) - 2
    edges = [(0, 0)] * count if edges is None else edges
    if np.shape(block) != (count,) or np.shape(edges) != (count, 2) or min(block) < 1 or np.min(edges) < 0:
        raise ValueError(f"{name} of shape {x.shape} needs a block and two edges for each spatial axis")
    return edges


def _phases(block: Sequence[int]) -> list[tuple[slice, ...]]:
    """For each position within a block, the index that picks it from every block."""
    return [
        (slice(None), *(slice(start, None, step) for start, step in zip(phase, block, strict=True)))
        for phase in np.ndindex(*block)
    ]


def _behind_runs(axis: int) -> int:
    return axis + 1 if axis >= 0 else axis


def _padded(codes: Array, paddings: Paddings, fill: int) -> Array:
    sides = list(zip(paddings, codes.shape, strict=True))
    padded = np.full([before + length + after for (before, after), length in sides], float(fill))
    padded[tuple(slice(before, before + length) for (before, _), length in sides)] = codes
    return padded
