"""How many runs a model with state needs."""

from __future__ import annotations

from reference_compiler.tflite.model import Model, Operator, Tensor
from reference_compiler.tflite.operators import hands_on
from reference_compiler.tflite.operators.stateful import LSTM
from reference_compiler.tflite.state import has_state, variable_name

# An LSTM never quite forgets. Two runs show that its state is carried, and then carried again.
_LSTM_MEMORY = 2
# The run that gives the oldest value, and two more after it has reached the output.
_SPARE_RUNS = 3


def runs_needed(model: Model) -> int:
    """Enough for the oldest state to reach the output, even if each piece of state feeds the next."""
    if not has_state(model):
        return 1
    return _SPARE_RUNS + sum(_memory(model, operator) for operator in model.operators)


def runs_to_fill(model: Model) -> int:
    """As `runs_needed`, for a model whose delay lines may have any form, and not only that of `Graph`."""
    reads = (operator for operator in model.operators if operator.name == "READ_VARIABLE")
    return runs_needed(model) + sum(max(_depth(model, read) - _memory(model, read), 0) for read in reads)


def _depth(model: Model, read: Operator) -> int:
    """For how many runs a value may go round, from the read to an assignment of the same variable."""
    held, name = read.output, variable_name(model, read)
    old = {held}
    for operator in model.operators:
        if not old.isdisjoint(operator.inputs):
            old.update(operator.outputs)
    kept: set[Tensor] = set()
    loop = []
    for operator in reversed(model.operators):
        if operator.name == "ASSIGN_VARIABLE" and variable_name(model, operator) == name:
            kept.update(old.intersection(operator.inputs))
        elif operator is not read and not kept.isdisjoint(operator.outputs):
            kept.update(old.intersection(operator.inputs))
            loop.append(operator)
    if not loop:
        return 1
    joins = (operator for operator in loop if operator.name in ("CONCATENATION", "PACK"))
    new = sum(tensor.size for join in joins for tensor in join.inputs if tensor not in old)
    return -(-held.size // new) if new and all(map(hands_on, loop)) else max(held.shape, default=1)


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
