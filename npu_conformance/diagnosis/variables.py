"""Takes resource variables out of a model, or resizes them, with all the operators that each one needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from reference_compiler.tflite.model import Model, Operator, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.state import Name, variable_name
from reference_compiler.tflite.subgraph import cut


def is_bookkeeping(op: Operator) -> bool:
    return op.name in DESCRIPTIONS and DESCRIPTIONS[op.name].family == "variable"


def units(model: Model) -> dict[int, tuple[int, ...]]:
    """The smallest parts that can run alone, as places in the model, by the place that stands for each.

    That is one operator, or all those of one variable, for which its first read stands.
    """
    operators = model.operators
    names = [variable_name(model, op) for op in operators]
    started = [
        {variable_name(body, inner) for body in op.subgraphs for inner in body.operators} for op in operators
    ]
    found = {index: (index,) for index, op in enumerate(operators) if not is_bookkeeping(op)}
    by_variable: dict[int, tuple[int, ...]] = {}
    for name in dict.fromkeys(filter(None, names)):
        own = tuple(index for index in range(len(operators)) if name in (names[index], *started[index]))
        by_variable[next((at for at in own if operators[at].name == "READ_VARIABLE"), own[-1])] = own
    return dict(sorted({**found, **by_variable}.items()))


def only_unit(model: Model) -> int | None:
    """None unless the model is one operator or one variable."""
    found = list(units(model))
    return found[0] if len(found) == 1 else None


def part(model: Model, operators: Iterable[Operator]) -> Model:
    """As `cut`, but CALL_ONCE starts only the variables that are left, and something shows what they hold."""
    chosen = cut(model, operators)
    names = {variable_name(chosen, op) for op in chosen.operators}
    kept = (_with_body(op, lambda inner, name: inner if name in names else None) for op in chosen.operators)
    reads = tuple(op.output for op in chosen.operators if op.name == "READ_VARIABLE")
    outputs = tuple(tensor for tensor in chosen.outputs if tensor.dtype != "resource")
    return Model(tuple(kept), chosen.inputs, outputs or reads)


def resized_variables(model: Model, new: Mapping[Tensor, Tensor]) -> dict[Operator, Operator] | None:
    """The bookkeeping operators, with each variable in the shape of the `new` values that pass through it.

    None if those disagree.
    """
    accesses = [op for op in model.operators if op.name in ("READ_VARIABLE", "ASSIGN_VARIABLE")]
    passing = {op: (*op.inputs, *op.outputs)[1] for op in accesses}
    shapes = {variable_name(model, op): new[tensor].shape for op, tensor in passing.items() if tensor in new}

    def resized(op: Operator, name: Name | None) -> Operator:
        if op.name == "VAR_HANDLE" or name not in shapes:
            return op
        handle, old = (*op.inputs, *op.outputs)
        data = None if old.data is None else np.resize(old.data, shapes[name])
        value = new.get(old) or replace(old, shape=shapes[name], data=data)
        return replace(op, outputs=(value,)) if op.outputs else replace(op, inputs=(handle, value))

    for op, tensor in passing.items():
        name = variable_name(model, op)
        # An input, or what one variable hands to another, has no operator to follow the change.
        is_own = tensor.data is not None or (op.outputs and not model.consumers[tensor])
        if name in shapes and new.get(tensor, tensor).shape != shapes[name] and (tensor in new or not is_own):
            return None
    bookkeeping = filter(is_bookkeeping, model.operators)
    return {op: _with_body(resized(op, variable_name(model, op)), resized) for op in bookkeeping}


def _with_body(op: Operator, change: Callable[[Operator, Name | None], Operator | None]) -> Operator:
    """A CALL_ONCE with each operator that it calls changed or dropped, unless one is about no variable."""
    if op.name != "CALL_ONCE":
        return op
    (body,) = op.subgraphs
    names = [variable_name(body, inner) for inner in body.operators]
    changed = tuple(filter(None, map(change, body.operators, names))) if all(names) else body.operators
    return replace(op, subgraphs=(replace(body, operators=changed),))
