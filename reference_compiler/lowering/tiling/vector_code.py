"""Turns a vector expression into instructions over one tile of accumulators."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from reference_compiler.ir import instructions
from reference_compiler.ir.instructions import ELEMENT_BYTES, Walk, Walks
from reference_compiler.ir.vector import ACCUMULATED, Applied, Codes, OperandValue, Value
from reference_compiler.lowering.tiling.emitter import Emitter
from reference_compiler.machine.isa import Simd


class Assignment(NamedTuple):
    value: Value
    register: int
    arguments: tuple[int, ...]


class Tile(NamedTuple):
    """A register is one accumulator vector for each position."""

    positions: int
    first_register: int
    load: Callable[[OperandValue, int], None] | None
    """Moves an operand to an accumulator address."""
    store: Callable[[Codes, Iterable[Walks]], None]
    """Sends values through the output stage."""
    scratch: int


class VectorCode:
    """The expression's nodes in order, with registers. What was accumulated starts in register 0."""

    def __init__(self, root: Value) -> None:
        order = _in_order(root)
        uses = Counter(argument for value in order for argument in _arguments(value))
        homes: dict[Value, int] = {ACCUMULATED: 0} if ACCUMULATED in order else {}
        free: list[int] = []
        self.registers = len(homes)
        self.steps = []
        for value in order:
            if value is ACCUMULATED:
                continue
            arguments = _arguments(value)
            for argument in arguments:
                uses[argument] -= 1
                if not uses[argument]:
                    heapq.heappush(free, homes[argument])
            homes[value] = heapq.heappop(free) if free else self.registers
            self.registers = max(self.registers, homes[value] + 1)
            self.steps.append(
                Assignment(value, homes[value], tuple(homes[argument] for argument in arguments))
            )
        self._result = homes[root]

    @cached_property
    def codes(self) -> list[Codes]:
        return [step.value for step in self.steps if isinstance(step.value, Codes)]

    @cached_property
    def cycles(self) -> int:
        """For each position, roughly."""
        return len(self.steps) + sum(2 * ELEMENT_BYTES[codes.dtype] - 1 for codes in self.codes)

    def emit(self, emitter: Emitter, tile: Tile) -> int:
        """Returns the accumulator address of the result."""
        counts = tile.positions, 1

        def register(number: int) -> Walk:
            return tile.first_register + number * tile.positions, 1, 0

        for value, number, arguments in self.steps:
            target = register(number)
            if isinstance(value, Applied):
                first = None if value.operation is Simd.MOVE else register(arguments[0])
                second = value.second if isinstance(value.second, int) else register(arguments[1])
                emitter.compute(instructions.simd(value.operation, counts, target, first, second))
            elif isinstance(value, Codes):
                scratch = tile.scratch, ELEMENT_BYTES[value.dtype], 0
                tile.store(value, [(counts, scratch, register(arguments[0]))])
                emitter.compute(instructions.move_in(value.dtype, counts, scratch, target))
            else:
                assert isinstance(value, OperandValue)
                assert tile.load is not None
                tile.load(value, target[0])
        return register(self._result)[0]


def _arguments(value: Value) -> tuple[Value, ...]:
    if isinstance(value, Applied):
        return (value.first,) if isinstance(value.second, int) else (value.first, value.second)
    return (value.value,) if isinstance(value, Codes) else ()


def _in_order(root: Value) -> dict[Value, None]:
    order: dict[Value, None] = {}

    def visit(value: Value) -> None:
        if value not in order:
            for argument in _arguments(value):
                visit(argument)
            order[value] = None

    visit(root)
    return order
