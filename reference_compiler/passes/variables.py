"""Puts one variable tensor in place of each resource variable's handles, and works out how all start."""

from __future__ import annotations

from dataclasses import replace

from reference_compiler.ir.unit import Unit
from reference_compiler.tflite.model import Tensor
from reference_compiler.tflite.state import variables


def bind_variables(unit: Unit) -> Unit:
    """That leaves VAR_HANDLE and CALL_ONCE dead."""
    found = variables(unit.model)
    homes = {
        variable: tensor
        if tensor.variable
        else Tensor(variable.name, variable.initial.shape, variable.initial.dtype.name, variable=True)
        for tensor, variable in found.items()
    }
    bound = {tensor: homes[variable] for tensor, variable in found.items() if not tensor.variable}
    operators = tuple(
        replace(operator, inputs=(bound[operator.inputs[0]], *operator.inputs[1:]))
        if operator.name in ("READ_VARIABLE", "ASSIGN_VARIABLE")
        else operator
        for operator in unit.model.operators
    )
    starts = {tensor: variable.initial for variable, tensor in homes.items()}
    return replace(unit, model=replace(unit.model, operators=operators), variables=starts)
