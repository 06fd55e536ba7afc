"""How many runs a model with state needs."""

from __future__ import annotations

from reference_compiler.tflite.model import Model, Operator
from reference_compiler.tflite.operators.stateful import LSTM
from reference_compiler.tflite.state import has_state

# An LSTM never quite forgets. Two runs show that its state is carried, and then carried again.
_LSTM_MEMORY = 2
# The run that gives the oldest value, and two more after it has reached the output.
_SPARE_RUNS = 3


def runs_needed(model: Model) -> int:
    """Enough for the oldest state to reach the output, even if each piece of state feeds the next."""
    if not has_state(model):
        return 1
    return _SPARE_RUNS + sum(_memory(model, operator) for operator in model.operators)


def _memory(model: Model, operator: Operator) -> int:
    """For how many later runs the operator holds a value."""
    if operator.name == LSTM:
        return _LSTM_MEMORY
    if operator.name == "SVDF":
        return operator.inputs[2].shape[-1] - 1
    if operator.name != "READ_VARIABLE":
        return 0
    # A delay line is joined to new values, which push as many old ones out.
    held = operator.output
    joins = [reader.output for reader in model.consumers[held] if reader.name == "CONCATENATION"]
    return max(
        (-(-held.size // (join.size - held.size)) for join in joins if join.size > held.size), default=1
    )
