"""Overlaps the save of one partition, the compute of the next, and the load of the one after."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from reference_compiler.ir.task import Task
from reference_compiler.ir.unit import Unit
from reference_compiler.scheduling.reordering import rise


def parallelize(unit: Unit) -> Unit:
    """Each copy in goes in front of the compute before its own, and so in front of that partition's save.

    The DMA thread's order is then save, load, save, load, and each pair runs beside one compute task. From
    one NPU pass to the next, `max_copy_movements` says how far a copy may go.
    """
    if not unit.options.overlaps:
        return unit
    passes = {task.partition: task.npu_pass for task in unit.tasks}
    order: list[Task] = []
    for task in unit.tasks:
        if not task.kind.fills_local:
            order.append(task)
            continue
        starts_pass = passes.get(task.partition - 1) != task.npu_pass
        reach = unit.options.max_copy_movements if starts_pass else 1
        rise(order, task, reach, partial(_blocks, task, reach))
    return replace(unit, tasks=tuple(order))


def _blocks(task: Task, reach: int, other: Task) -> bool:
    """A copy that is needed sooner stays in front."""
    return other.partition < task.partition - (0 if other.kind.fills_local else reach)
