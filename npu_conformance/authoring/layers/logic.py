"""Operators that give or take booleans: comparisons, logic and selection."""

from __future__ import annotations

import numpy as np

from npu_conformance.authoring.discards import Unfit
from npu_conformance.authoring.layers.draft import checked_bool, checked_tensor, one_of
from npu_conformance.authoring.layers.elementwise import Elementwise
from npu_conformance.authoring.layers.movement import Movement
from reference_compiler.tflite.model import Shape, Tensor

ORDERINGS = ("GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
RELATIONS = ("equal", "not_equal", *map(str.lower, ORDERINGS))


class Logic(Elementwise, Movement):
    def compare(self, a: Tensor, relation: str, b: Tensor) -> Tensor:
        """Adds a comparison of two tensors of one type, with broadcasting, and returns a bool tensor.

        TFLite rounds quantised values to multiples of 1/256 first, and needs their scales to be below 1. But
        it orders int16 tensors by their codes, so there a `b` of another scale gets a QUANTIZE first.

        Args:
            relation: "equal", "not_equal", "greater", "greater_equal", "less" or "less_equal".
        """
        name = one_of("relation", relation.lower(), RELATIONS).upper()
        by_codes = checked_tensor(a).dtype == checked_tensor(b).dtype == "int16" and name in ORDERINGS
        if by_codes:
            a, b = self._matched([a, b], a)
        x, y = self._aligned(name, a, b, raw=by_codes)
        if max(a.scale, b.scale) >= 1:
            raise Unfit(f"{name}: TFLite's kernel is undefined for a scale of 1 or more")
        if a.shape != b.shape and max(len(a.shape), len(b.shape)) > 4:
            raise Unfit(f"{name}: TFLite's kernel aborts on a broadcast of more than four axes")
        holds = getattr(np, name.lower())(np.rint(x * 256), np.rint(y * 256))
        return self._append(name, [a, b], {}, [holds], "bool", None)[0]

    def logical_and(self, a: Tensor, b: Tensor) -> Tensor:
        """Adds a LOGICAL_AND of two bool tensors, with broadcasting."""
        return self._compared("LOGICAL_AND", np.minimum, checked_bool("LOGICAL_AND", a), b, a)

    def logical_or(self, a: Tensor, b: Tensor) -> Tensor:
        """Adds a LOGICAL_OR of two bool tensors, with broadcasting."""
        return self._compared("LOGICAL_OR", np.maximum, checked_bool("LOGICAL_OR", a), b, a)

    def logical_not(self, x: Tensor) -> Tensor:
        """Adds a LOGICAL_NOT of the bool tensor `x`."""
        return self._moved("LOGICAL_NOT", checked_bool("LOGICAL_NOT", x), [], lambda v: 1 - v)

    def select(self, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
        """Adds a SELECT, which takes `a` where the bool tensor `condition` holds, and `b` elsewhere.

        `a` and `b` have one shape. `condition` has it too, or is a scalar, or is a vector along their first
        axis. If `b` is not quantised like `a`, it gets a QUANTIZE first.
        """
        shape = checked_bool("SELECT", condition).shape
        if self.codes(a).shape != self.codes(b).shape or shape not in (a.shape, a.shape[:1], ()):
            raise ValueError(f"SELECT by shape {shape} cannot choose between {a.shape} and {b.shape}")
        return self._selected("SELECT", condition, shape + (1,) * (len(a.shape) - len(shape)), a, b)

    def select_v2(self, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
        """Adds a SELECT_V2, which is `select` with all three tensors broadcast as in numpy."""
        return self._selected("SELECT_V2", condition, checked_bool("SELECT_V2", condition).shape, a, b)

    def _selected(self, name: str, condition: Tensor, shape: Shape, a: Tensor, b: Tensor) -> Tensor:
        self._aligned(name, a, b)
        a, b = self._matched([a, b], a)
        runs = zip(self.codes(condition), self.codes(a), self.codes(b), strict=True)
        try:
            codes = np.stack([np.where(np.reshape(holds, shape), x, y) for holds, x, y in runs])
        except ValueError:
            raise ValueError(
                f"{name} by shape {shape} cannot choose between {a.shape} and {b.shape}"
            ) from None
        return self._append(name, [condition, a, b], {}, [codes], a.dtype, a.quantization)[0]
