"""Moves each weight copy up past a few compute tasks, so that it can run while they do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from reference_compiler.ir.task import Kind, Task
from reference_compiler.ir.unit import Unit

_CONSTANTS = (Kind.WEIGHTS, Kind.TABLE)


def reorder_copies(unit: Unit) -> Unit:
    """A weight copy never passes another, or a table copy, and table copies stay where they are."""
    order: list[Task] = []
    for task in unit.tasks:
        if task.kind is Kind.WEIGHTS:
            rise(order, task, unit.options.max_copy_movements, lambda other: other.kind in _CONSTANTS)
        else:
            order.append(task)
    return replace(unit, tasks=tuple(order))


def rise(order: list[Task], task: Task, limit: int, blocks: Callable[[Task], bool]) -> None:
    """Adds the task to the order, in front of at most `limit` of the last compute tasks.

    It stops at a task that blocks it or that it depends on. Local memory has its addresses by now, so a slot
    that is still in use is such a dependency.
    """
    position = len(order)
    for index in reversed(range(len(order))):
        other = order[index]
        if not limit or blocks(other) or task.conflicts(other):
            break
        if not other.kind.fills_local:
            position = index
        limit -= other.kind is Kind.COMPUTE
    order.insert(position, task)
