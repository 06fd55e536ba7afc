"""An output that is constant or mostly clamped would be passed by a wrong backend too."""

from __future__ import annotations

import numpy as np

from npu_conformance.authoring.quantising import LIMITS, to_codes
from reference_compiler.tflite.kernels.requantization import ACTIVATION_BOUNDS
from reference_compiler.tflite.model import Array, Model, Tensor

# The largest share of an output that may be at the type's ends, at those or an activation's bounds, and
# one value. A RELU that really clips is at its bound for about half of its values.
_SATURATED, _CLAMPED, _SAME = 0.5, 0.75, 0.9


def dullness(model: Model, output: Tensor, values: Array) -> float:
    """Above 1 for a defect. `values` are the output's in all runs."""
    if values.min() == values.max():
        return np.inf
    # A value that makes up most of the output is its median.
    median = np.partition(values, values.size // 2, axis=None)[values.size // 2]
    same = np.count_nonzero(values == median) / values.size
    shares = [same / _SAME if same > 0.5 else 0.0]
    if output.quantization:
        lowest, highest = LIMITS[output.dtype]
        shares.append(_share_outside(values, lowest, highest) / _SATURATED)
        producer = model.producers.get(output)
        name = producer.options.get("fused_activation_function", producer.name) if producer else ""
        # SVDF states a RELU that it does not apply.
        if name in ACTIVATION_BOUNDS and producer and producer.name != "SVDF":
            lowest, highest = to_codes(np.array(ACTIVATION_BOUNDS[name]), output.quantization, output.dtype)
            shares.append(_share_outside(values, lowest, highest) / _CLAMPED)
    return max(shares)


def _share_outside(values: Array, lowest: float, highest: float) -> float:
    return float(np.count_nonzero((values <= lowest) | (values >= highest)) / values.size)
