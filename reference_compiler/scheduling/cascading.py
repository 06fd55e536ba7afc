"""Cuts the stages into the cascades with the fewest estimated cycles, and chooses each stage's tiles."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from reference_compiler.ir.cascade import Cascade, Member, Tiled
from reference_compiler.ir.chip import ChipBuffer
from reference_compiler.ir.unit import Unit
from reference_compiler.ir.view import Buffer
from reference_compiler.lowering.tiling.forms import Forms
from reference_compiler.lowering.tiling.local_memory import DoesNotFit, first_gap
from reference_compiler.lowering.tiling.tiler import Share
from reference_compiler.lowering.tiling.transfers import divide_up
from reference_compiler.machine.architecture import Architecture
from reference_compiler.scheduling import stripes
from reference_compiler.scheduling.groups import Group, Stages
from reference_compiler.tflite.support import UnsupportedModel

MAX_STAGES = 32
"""In a cascade. It bounds the search, and costs one trip to DRAM in so many."""


def plan_cascades(unit: Unit) -> Unit:
    return replace(unit, cascades=tuple(_Planner(unit).cascades(0, None)))


class _Planner:
    def __init__(self, unit: Unit) -> None:
        self._unit, self._options, self._stages = unit, unit.options, Stages(unit)
        self._alone = cache(self._plan_alone)

    def cascades(self, start: int, end: int | None) -> Iterator[Cascade]:
        stages = self._stages
        for first, last, count in self._cuts(start, len(stages.given) if end is None else end):
            if last - first == 1:
                yield Cascade((Member(stages.passes[first], stages.given[first], self._alone(first)),))
                continue
            try:
                yield self._cascade(first, last, count)
            except DoesNotFit:
                # The estimate knows nothing of gaps between buffers.
                yield from self.cascades(first, (first + last) // 2)
                yield from self.cascades((first + last) // 2, last)

    def _cuts(self, start: int, end: int) -> list[tuple[int, int, int]]:
        """Each cascade's first stage, its end and its stripes, by dynamic programming over the ends."""
        if not self._options.cascade or not self._stages.homes:
            return [(number, number + 1, 1) for number in range(start, end)]
        if self._all_gain(start, end):
            return [(start, end, 1)]
        best = {start: (0.0, start, 1)}
        for last in range(start + 1, end + 1):
            choices = [(self._cycles_alone(last - 1), last - 1, 1), *self._candidates(start, last)]
            best[last] = min(
                ((best[first][0] + cycles, first, count) for cycles, first, count in choices),
                key=lambda each: each[0],
            )
        cuts = []
        while end > start:
            _, first, count = best[end]
            cuts.append((first, end, count))
            end = first
        return cuts[::-1]

    def _all_gain(self, start: int, end: int) -> bool:
        """Whether one cascade of whole tensors fits and costs no stage anything, so needs no search."""
        if not 1 < end - start <= MAX_STAGES:
            return False
        group = Group(self._stages, end, 1)
        while group.start > start:
            group.grow()
        if not group.on_chip or group.room < self._options.local_depth / 2:
            return False
        latency = self._options.dram_latency
        alone = (self._stages.estimate(number, frozenset(), None) for number in group.estimates)
        return not group.spilled and all(
            new.serial(latency) <= old.serial(latency)
            for new, old in zip(group.estimates.values(), alone, strict=True)
        )

    def _candidates(self, start: int, end: int) -> Iterator[tuple[float, int, int]]:
        """Stripes get thinner for as long as it is memory that keeps the group from growing."""
        stages = self._stages
        if not any(view.buffer in stages.homes for view in stages.given[end - 1].reads):
            return
        height, count = stripes.height(stages.given[end - 1]), 1
        while True:
            group, room = Group(stages, end, count), 0
            while room >= 0 and group.start > max(start, end - MAX_STAGES) and group.grow():
                room = group.room
                joins_first = stages.given[group.start].output.buffer in group.on_chip
                if room >= 0 and joins_first and not stages.buffers[end - 1].isdisjoint(group.on_chip):
                    yield group.cycles(room), group.start, count
            if room >= 0 or count >= height:
                return
            count = divide_up(height, max(divide_up(height, count) * 5 // 6, 1))

    def _cycles_alone(self, number: int) -> float:
        """By the same estimate as a group if all of it fits at once, when tiles make little difference."""
        group = Group(self._stages, number + 1, 1)
        group.grow()
        _, loaded, saved, constants, _ = group.estimates[number]
        fits = loaded + saved + constants <= self._options.local_depth / 2
        return group.cycles(0) if fits else sum(part.cycles for part in self._alone(number))

    def _plan_alone(self, number: int) -> tuple[Tiled, ...]:
        try:
            return self._stages.forms[number].plan(Share(self._options.local_depth, {}))
        except DoesNotFit as error:
            names = " + ".join(self._unit.passes[self._stages.passes[number]].names)
            have, enough = self._options.architecture, self._large_enough()
            raise UnsupportedModel(
                f"{names}: {error}, and {have.name} has {have.local_depth} and {have.accumulator_depth}. "
                f"The whole model fits in {enough.local_depth} and {enough.accumulator_depth}."
            ) from None

    def _large_enough(self) -> Architecture:
        """Grows the memories until all stages fit. Tables take a share of local memory, so needs grow too."""
        architecture = self._options.architecture
        while True:
            options = replace(self._options, architecture=architecture)
            local, accumulators = architecture.local_depth, architecture.accumulator_depth
            for stage in self._stages.given:
                try:
                    Forms(stage, options).plan(Share(options.local_depth, {}))
                except DoesNotFit as error:
                    local, accumulators = max(local, error.local), max(accumulators, error.accumulators)
            grown = replace(architecture, local_depth=local, accumulator_depth=accumulators)
            if grown == architecture:
                return architecture
            architecture = grown

    def _cascade(self, start: int, end: int, count: int) -> Cascade:
        stages, group = self._stages, Group(self._stages, end, count)
        while group.start > start:
            group.grow()
        on_chip, pinned = _placed(group), group.pinned(group.room)
        top = max(home.address + home.vectors for home in on_chip.values())
        floor = top + sum(pinned.values())
        members = []
        for number in range(start, end):
            pace = group.paces.get(number)
            share = Share(self._options.local_depth - floor, on_chip, pace and pace.rows, number in pinned)
            parts = stages.forms[number].plan(share)
            members.append(Member(stages.passes[number], stages.given[number], parts, pace))
        paces = [(member.pace, member.stage.output.shape[1]) for member in members if member.pace]
        first = min((-pace.lead // pace.rows for pace, _ in paces), default=0)
        last = max((divide_up(height - pace.lead, pace.rows) for pace, height in paces), default=1)
        return Cascade(
            tuple(members), range(first, last), on_chip, frozenset(group.spilled), range(top, floor)
        )


def _placed(group: Group) -> dict[Buffer, ChipBuffer]:
    """The largest first, each at the lowest address that is free for its lifetime."""
    placed: dict[Buffer, ChipBuffer] = {}
    for home in sorted(group.on_chip.values(), key=lambda home: -home.vectors):
        own = group.lifetimes[home.buffer]
        taken = [
            (other.address, other.address + other.vectors)
            for buffer, other in placed.items()
            if group.lifetimes[buffer].start < own.stop and own.start < group.lifetimes[buffer].stop
        ]
        placed[home.buffer] = replace(home, address=first_gap(home.vectors, taken))
    return placed
