"""Orders in which a compiler may run the operators, if it follows the tensors and forgets the variables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from npu_conformance.core.case import Run
from npu_conformance.evaluator import Evaluation
from reference_compiler.tflite.model import Model, Operator

_ACCESSES = ("READ_VARIABLE", "ASSIGN_VARIABLE")
_MOST_STARTS = 12


@dataclass(frozen=True)
class Schedule:
    operators: tuple[Operator, ...]
    """CALL_ONCE may come late, or be left out."""
    condition: str
    """Completes "exact if …"."""
    assigns_early: bool

    def replay(self, evaluation: Evaluation, inputs: Sequence[Run]) -> Iterator[Run]:
        """Until CALL_ONCE, a variable holds what TFLite Micro gives it."""
        model = evaluation.model
        reads = [op for op in model.operators if op.name == "READ_VARIABLE"]
        blanks = {evaluation.variables[op.inputs[0]]: op.output for op in reads}
        for variable, read in blanks.items():
            evaluation.state[variable] = np.full_like(
                variable.initial, read.zero_point * (read.dtype == "int8")
            )
        for number, run in enumerate(inputs):
            values = dict(zip(model.inputs, run, strict=True))
            for op in self.operators:
                if op.name == "CALL_ONCE" and number == 0:
                    evaluation.state.update((variable, variable.initial) for variable in blanks)
                evaluation.step(op, values)
            yield tuple(values[tensor] if tensor.data is None else tensor.data for tensor in model.outputs)


def schedules(model: Model) -> Iterator[Schedule]:
    """Those that reach the variables in another order than the model does, the simplest first."""
    calls = [op for op in model.operators if op.name == "CALL_ONCE"]
    rest = [op for op in model.operators if op.name != "CALL_ONCE"]
    assigns = [op for op in rest if op.name == "ASSIGN_VARIABLE"]
    early = "each ASSIGN_VARIABLE runs as soon as its value is ready"
    orders = {
        "": rest,
        early: _with_sources(model, [*assigns, *rest]),
        f"{early}, the last one first": _with_sources(model, [*assigns[::-1], *rest]),
    }
    seen = set()
    for moved, order in orders.items():
        accesses = tuple(op for op in order if op.name in _ACCESSES)
        if accesses in seen:
            continue
        seen.add(accesses)
        if moved:
            yield Schedule((*calls, *order), moved, True)
        starts = [("the values that CALL_ONCE assigns are never read", order)] if calls else []
        for count, op in enumerate(accesses if calls else (), 1):
            if count <= _MOST_STARTS or op is accesses[-1]:
                at = order.index(op) + 1
                starts.append((f"CALL_ONCE runs only after {op.name}", [*order[:at], *calls, *order[at:]]))
        for late, operators in starts:
            yield Schedule(tuple(operators), ", and ".join(filter(None, (moved, late))), bool(moved))


def _with_sources(model: Model, wanted: Iterable[Operator]) -> list[Operator]:
    """Each operator once, straight after those that compute its inputs."""
    order: dict[Operator, None] = {}
    for last in wanted:
        needed = {last}
        for op in reversed(model.operators if last not in order else ()):
            if op in needed:
                needed.update(model.producers[tensor] for tensor in op.inputs if tensor in model.producers)
        order |= dict.fromkeys(op for op in model.operators if op in needed)
    return list(order)
