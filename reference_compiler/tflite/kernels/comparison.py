"""The six comparisons. Quantised operands are first taken to steps of 1/256, so near values are equal."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from reference_compiler.numerics.fixed_point import Integers, Rescale
from reference_compiler.tflite.kernels.binary import Addend
from reference_compiler.tflite.model import Array, Operator
from reference_compiler.tflite.operators.description import BYTE_TYPES

COMPARED_BITS = 8

HOLDS_WHEN: Mapping[str, tuple[bool, bool, bool]] = {
    "LESS": (True, False, False),
    "LESS_EQUAL": (True, True, False),
    "EQUAL": (False, True, False),
    "NOT_EQUAL": (True, False, True),
    "GREATER_EQUAL": (False, True, True),
    "GREATER": (False, False, True),
}
"""When the first operand is less than the second, equal to it, and greater."""


@dataclass(frozen=True, eq=False)
class Comparison:
    name: str
    scalings: tuple[Addend, ...]
    """One for each operand, or none where codes are compared as they are."""

    def apply(self, first: Integers, second: Integers) -> Array:
        if self.scalings:
            first, second = (
                scaling.rescale.apply((codes - scaling.zero_point) << COMPARED_BITS)
                for scaling, codes in zip(self.scalings, (first, second), strict=True)
            )
        return np.asarray(np.take(HOLDS_WHEN[self.name], 1 + (first > second) - (first < second)))


def comparison_parameters(operator: Operator) -> Comparison:
    """In int16 only EQUAL and NOT_EQUAL look at the scales. The others compare codes."""
    first = operator.inputs[0]
    is_equality = operator.name in ("EQUAL", "NOT_EQUAL")
    rescales = first.dtype in BYTE_TYPES or (first.dtype == "int16" and is_equality and first.quantization)
    quantized = operator.inputs if rescales else ()
    return Comparison(operator.name, tuple(Addend(t.zero_point, Rescale.of(t.scale)) for t in quantized))
