"""One module for each family of operators, with the machine's constraints beside it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from reference_compiler.ir.unit import Unit
from reference_compiler.lowering.context import Context, Lowering
from reference_compiler.lowering.operators import (
    elementwise,
    indexing,
    linear,
    logic,
    movement,
    pooling,
    reductions,
    resize,
    softmax,
    stateful,
)

LOWERINGS: Mapping[str, Lowering] = {
    name: lowering
    for family in (
        linear,
        pooling,
        reductions,
        elementwise,
        softmax,
        movement,
        resize,
        logic,
        indexing,
        stateful,
    )
    for lowering in family.LOWERINGS
    for name in lowering.operators
}


def lower_operators(unit: Unit) -> Unit:
    """Gives each NPU pass its stages. One that needs none, being a view or empty, is dropped."""
    passes = []
    for npu_pass in unit.passes:
        context = Context(unit, npu_pass)
        if not npu_pass.outputs or any(tensor.size for tensor in npu_pass.outputs):
            LOWERINGS[npu_pass.main.name].lower(npu_pass.main, context)
        if context.stages:
            passes.append(replace(npu_pass, stages=tuple(context.stages)))
    return replace(unit, passes=tuple(passes))
