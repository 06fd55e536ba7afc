"""How many runs it takes for a model's oldest state to reach its output."""

from __future__ import annotations

import math

from reference_compiler.tflite.model import Model, Operator, Tensor
from reference_compiler.tflite.operators import operand

LONGEST = 256
_FEEDBACK = 6
"""State that is computed from itself never leaves. This many runs show it carried, and carried again."""


def runs_to_fill(model: Model) -> int:
    """As if all its memories were in one chain: one run to enter it, and one more after leaving it."""
    return 2 + (sum(_delay(model, operator) for operator in model.operators) or _FEEDBACK)


def _delay(model: Model, operator: Operator) -> int:
    if operator.name == "READ_VARIABLE":
        return _frames(model, operator.output) or _FEEDBACK
    if operator.name == "SVDF" and (weights := operand(operator, "time_weights")):
        return weights.shape[-1] - 1
    return _FEEDBACK * any(tensor.variable for tensor in operator.inputs)


def _frames(model: Model, held: Tensor) -> int | None:
    """A delay line joins what it holds to the new frames, and drops as many of the oldest."""
    pending = [held]
    for tensor in pending:
        for reader in model.consumers[tensor]:
            if reader.name == "CONCATENATION" and (new := reader.output.size - tensor.size) > 0:
                return math.ceil(held.size / new)
            if sum(each.data is None for each in reader.inputs) == 1:
                pending += reader.outputs
    return None
