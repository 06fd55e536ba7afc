"""Operators that read or write at indices."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from npu_conformance.authoring.discards import Unfit
from npu_conformance.authoring.layers.draft import Draft, checked_axis, checked_shape, one_of
from npu_conformance.authoring.quantising import wrapped
from reference_compiler.tflite.model import Array, Shape, Tensor


class Indexing(Draft):
    def indices(
        self,
        shape: Shape,
        bound: int | Sequence[int],
        dtype: str = "int32",
        constant: bool = False,
        distinct: bool = False,
    ) -> Tensor:
        """Adds an input of random indices for `gather` or `scatter_nd`, and returns it.

        Args:
            bound: Every index is from 0 to below this. Several bounds run along the last axis.
            dtype: "int16", "int32" or "int64".
            constant: Make a constant instead of an input.
            distinct: No position occurs twice in a run.
        """
        one_of("index type", dtype, ["int16", "int32", "int64"])
        if np.min(bound) < 1:
            raise ValueError(f"no index is from 0 to below {bound}")
        size, room = math.prod(checked_shape(shape)), int(np.prod(bound))
        count = size // np.size(bound)
        if np.size(bound) > 1 and tuple(shape[-1:]) != np.shape(bound):
            raise ValueError(f"indices of shape {shape} need one bound, or one for each along the last axis")
        if distinct and count > room:
            raise ValueError(f"there are not {count} distinct positions below {bound}")
        flat = [
            self.random.permutation(room)[:count] if distinct else self.random.integers(0, room - 1, count)
            for _ in range(self.runs)
        ]
        codes = np.stack(np.unravel_index(flat, bound), axis=-1).reshape(self.runs, *shape)
        return self._indices(codes[0], dtype) if constant else self._input(codes, dtype, None)

    def gather(self, x: Tensor, indices: Tensor | ArrayLike, axis: int = 0, batch_dims: int = 0) -> Tensor:
        """Adds a GATHER, which takes the entries of `x` at `indices` along `axis`.

        Args:
            indices: A tensor, such as one from `indices` or `arg_max`, or an array for a constant.
            batch_dims: How many leading axes `x` and `indices` share.
        """
        along = checked_axis(x, axis)
        indices = indices if isinstance(indices, Tensor) else self._indices(indices)
        shared = batch_dims + len(indices.shape) * (batch_dims < 0)
        if not 0 <= shared <= min(along, len(indices.shape)) or x.shape[:shared] != indices.shape[:shared]:
            raise ValueError(f"GATHER: batch_dims of {batch_dims} does not fit {x.shape} and {indices.shape}")
        at = self._positions("GATHER", indices, x.shape[along])
        rows = zip(
            self.codes(x).reshape(-1, *x.shape[shared:]),
            at.reshape(-1, *indices.shape[shared:]),
            strict=True,
        )
        taken = np.stack([values.take(row, along - shared) for values, row in rows])
        codes = taken.reshape(self.runs, *x.shape[:shared], *taken.shape[1:])
        options = {"axis": axis, "batch_dims": batch_dims}
        return self._append("GATHER", [x, indices], options, [codes], x.dtype, x.quantization)[0]

    def scatter_nd(self, indices: Tensor | ArrayLike, updates: Tensor, shape: Shape) -> Tensor:
        """Adds a SCATTER_ND, which adds `updates` into a tensor of this `shape` that starts as zeros.

        TFLite adds the codes, so `updates` must have the zero point 0, and every sum must fit their type.

        Args:
            indices: As for `gather`. Its last axis holds a position along the leading axes of `shape`.
        """
        indices = indices if isinstance(indices, Tensor) else self._indices(indices)
        shape, depth = checked_shape(shape), indices.shape[-1] if indices.shape else 0
        if not 0 < depth <= len(shape) or self.codes(updates).shape[1:] != indices.shape[:-1] + shape[depth:]:
            raise ValueError(
                f"SCATTER_ND: indices of shape {indices.shape} and updates of shape {updates.shape} "
                f"do not fit shape {shape}"
            )
        sums = np.zeros((self.runs, *shape))
        for run, at in enumerate(self._positions("SCATTER_ND", indices, shape[:depth])):
            np.add.at(sums[run], tuple(np.moveaxis(at, -1, 0)), self.codes(updates)[run])
        if updates.zero_point:
            raise Unfit("TFLite's SCATTER_ND ignores the zero point: use zero_point=0")
        if updates.dtype != "bool":
            self._check_fits("SCATTER_ND", sums, updates.dtype)
        inputs, dtype = [indices, updates, self._indices(shape)], updates.dtype
        return self._append("SCATTER_ND", inputs, {}, [wrapped(sums, dtype)], dtype, updates.quantization)[0]

    def _positions(self, name: str, indices: Tensor, bound: int | Shape) -> Array:
        at = self.codes(indices).astype(np.int64)
        if indices.dtype not in (("int16", "int32", "int64") if name == "GATHER" else ("int32",)):
            raise ValueError(f"TFLite's {name} takes no indices of type {indices.dtype}")
        if at.min() < 0 or np.any(at >= bound):
            raise Unfit(f"{name}: every index must be from 0 to below {bound}")
        return at
