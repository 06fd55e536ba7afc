"""Removes the operators that no output and no variable depends on."""

from __future__ import annotations

from dataclasses import replace

from reference_compiler.ir.unit import Unit


def remove_dead_operators(unit: Unit) -> Unit:
    needed = set(unit.model.outputs)
    kept = []
    for operator in reversed(unit.model.operators):
        if not needed.isdisjoint(operator.outputs) or any(tensor.variable for tensor in operator.inputs):
            kept.append(operator)
            needed.update(operator.inputs)
    return replace(unit, model=replace(unit.model, operators=tuple(reversed(kept))))
