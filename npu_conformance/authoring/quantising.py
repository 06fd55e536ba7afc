"""Codes, real values, and the scales and zero points that are calibrated between them."""

from __future__ import annotations

import math

import numpy as np

from reference_compiler.tflite.model import Array, Quantization

LIMITS = {
    "int8": (-128, 127),
    "uint8": (0, 255),
    "int16": (-32768, 32767),
    "int32": (-(2**31), 2**31 - 1),
    "int64": (-(2**63), 2**63 - 1),
}

PLAIN_INT32 = "integer"
"""What the builder calls int32 without a scale. Its "int32" has one, as a bias has."""

# Enough bits that a product of two scales is not exact in float32, which some compilers get wrong.
_GRID_BITS = 20


def on_grid(scale: float) -> float:
    mantissa, exponent = math.frexp(scale)
    return math.ldexp(round(mantissa * 2**_GRID_BITS), exponent - _GRID_BITS)


def spanning(low: float, high: float, dtype: str) -> Quantization:
    """Covers `low` to `high` and zero. TFLite's types of 16 bits and more are symmetric."""
    low, high = min(low, 0.0), max(high, 0.0)
    if low == high:
        low, high = -1.0, 1.0
    lowest, highest = LIMITS[dtype]
    if highest > 255:
        # Wider types get 24 bits, which leaves a rescale the headroom it needs.
        return Quantization.per_tensor(on_grid(max(-low, high) / min(highest, 2**23)), 0)
    scale = on_grid((high - low) / 255)
    return Quantization.per_tensor(scale, min(highest, lowest + round(-low / scale)))


def calibrated(real: Array, dtype: str) -> Quantization:
    """Fits the values, but lets a few outliers saturate.

    Zero is kept off the lowest code. A converter puts it there after a RELU, where the clamp to the type
    then does the RELU's work and hides a backend that leaves it out.
    """
    low, high = float(real.min()), float(real.max())
    low, high = min(low, -high / 8), max(high, -low / 8)
    outliers = np.count_nonzero((real < 0.9 * low) | (real > 0.9 * high))
    headroom = 0.9 if outliers * 50 <= real.size else 1.1
    return spanning(low * headroom, high * headroom, dtype)


def to_codes(real: Array, quantization: Quantization, dtype: str) -> Array:
    """Codes are held in float64, which is exact for them and lets one matrix product serve every type."""
    lowest, highest = LIMITS[dtype]
    # In place, since a tensor's copies are most of a large case's memory.
    codes = np.asarray(real / quantization.scales[0])
    codes += 0.5
    np.floor(codes, out=codes)
    codes += quantization.zero_points[0]
    np.maximum(codes, float(lowest), out=codes)
    np.minimum(codes, float(highest), out=codes)
    return codes


def wrapped(values: Array, dtype: str) -> Array:
    """Converts whole numbers as C does."""
    return values.astype(np.int64).astype(dtype).astype(np.float64)
