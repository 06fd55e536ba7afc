"""What a model keeps from one inference to the next, and how TFLite starts it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from reference_compiler.tflite.model import Array, Model, Operator, Tensor
from reference_compiler.tflite.schema import NUMERIC_TYPES
from reference_compiler.tflite.support import UnsupportedModel

Name = tuple[str, str]
"""A resource variable's container and shared name."""


@dataclass(frozen=True, eq=False)
class Variable:
    """A variable tensor, or a resource variable."""

    name: str
    initial: Array
    """With the variable's shape and type."""


def has_state(model: Model) -> bool:
    """Also where only a subgraph that it calls has."""
    graphs = [model]
    for graph in graphs:
        for operator in graph.operators:
            if operator.name == "VAR_HANDLE" or any(tensor.variable for tensor in operator.inputs):
                return True
            graphs += [called for called in operator.subgraphs if called not in graphs]
    return False


def variable_name(model: Model, operator: Operator) -> Name | None:
    """Of the resource variable that the operator gives a handle to, reads or assigns."""
    is_access = operator.name in ("READ_VARIABLE", "ASSIGN_VARIABLE") and operator.inputs
    handle = model.producers.get(operator.inputs[0]) if is_access else operator
    if handle is None or handle.name != "VAR_HANDLE":
        return None
    return handle.options.get("container") or "", handle.options.get("shared_name") or ""


def _label(name: Name) -> str:
    return "/".join(filter(None, name))


def variables(model: Model) -> dict[Tensor, Variable]:
    """By variable tensor or handle. Handles of one name share a variable.

    Raises UnsupportedModel for a resource variable whose start or shape only running the model would tell.
    """
    found = {tensor: Variable(tensor.name, _reset(tensor)) for tensor in model.tensors if tensor.variable}
    by_name: dict[Name, Variable] = {}
    for name, operator in _accesses(model):
        if name is None:
            by_name.update(
                (key, Variable(_label(key), start)) for key, start in _initial_values(operator.subgraphs[0])
            )
            continue
        value = operator.output if operator.name == "READ_VARIABLE" else operator.inputs[1]
        if name not in by_name:
            if operator.name == "READ_VARIABLE":
                raise UnsupportedModel(f"the variable {_label(name)!r} is read before anything assigns it")
            by_name[name] = Variable(_label(name), _reset(value))
        held = by_name[name].initial
        if (held.shape, held.dtype.name) != (value.shape, value.dtype):
            raise UnsupportedModel(f"the variable {_label(name)!r} changes its shape or type")
        found[operator.inputs[0]] = by_name[name]
    return found


def _reset(tensor: Tensor) -> Array:
    """Only int8 starts at its zero point."""
    if tensor.dtype not in NUMERIC_TYPES:
        raise UnsupportedModel(f"the variable {tensor.name!r} holds {tensor.dtype}, not numbers")
    return np.full(tensor.shape, tensor.zero_point if tensor.dtype == "int8" else 0, tensor.dtype)


def _accesses(model: Model) -> Iterator[tuple[Name | None, Operator]]:
    """Each read and assignment with its variable's name, and each CALL_ONCE with None."""
    for number, operator in enumerate(model.operators):
        if operator.name == "CALL_ONCE":
            if any(earlier.name.endswith("_VARIABLE") for earlier in model.operators[:number]):
                raise UnsupportedModel("CALL_ONCE comes after a variable is used")
            yield None, operator
        elif operator.name in ("READ_VARIABLE", "ASSIGN_VARIABLE"):
            if (name := variable_name(model, operator)) is None:
                raise UnsupportedModel(f"{operator.name} has a handle that no VAR_HANDLE gives")
            yield name, operator


def _initial_values(body: Model) -> Iterator[tuple[Name, Array]]:
    for name, operator in _accesses(body):
        value = operator.inputs[1].data if operator.name == "ASSIGN_VARIABLE" else None
        if name is None or value is None:
            raise UnsupportedModel("CALL_ONCE starts a variable with something other than a constant")
        yield name, value
