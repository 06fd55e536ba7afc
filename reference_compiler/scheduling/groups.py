"""A candidate for a cascade, which grows backwards from its last stage, and its estimated cycles."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from reference_compiler.ir.cascade import Pace
from reference_compiler.ir.chip import ChipBuffer
from reference_compiler.ir.unit import Unit
from reference_compiler.ir.view import Buffer
from reference_compiler.lowering.tiling.forms import Forms
from reference_compiler.lowering.tiling.tiler import EXPOSED, Estimate
from reference_compiler.lowering.tiling.transfers import divide_up, vectors
from reference_compiler.scheduling import stripes


class _Work(NamedTuple):
    """Of one stage over all the stripes: cycles of compute, and then vectors."""

    compute: float
    loaded: float
    saved: float
    spilled: int
    visits: int


class Stages:
    """The program's stages by number, and what every group needs to know of them."""

    def __init__(self, unit: Unit) -> None:
        self.options = unit.options
        listed = [(number, stage) for number, each in enumerate(unit.passes) for stage in each.stages]
        self.passes, self.given = [number for number, _ in listed], [stage for _, stage in listed]
        self.forms = [Forms(stage, unit.options) for stage in self.given]
        self.users: dict[Buffer, list[int]] = defaultdict(list)
        self.buffers = [{view.buffer for view in (*stage.reads, stage.output)} for stage in self.given]
        for number, buffers in enumerate(self.buffers):
            for buffer in buffers:
                self.users[buffer].append(number)
        self.state = {unit.views[tensor].buffer for tensor in unit.variables}
        self.outputs = {unit.views[tensor].buffer for tensor in unit.model.outputs}
        self.homes = {
            stage.output.buffer: ChipBuffer.written_as(stage.output, unit.options.array_size)
            for number, stage in enumerate(self.given)
            if stage.output.buffer not in self.state
            and self.users[stage.output.buffer][0] == number
            and len(self.users[stage.output.buffer]) > 1
        }
        """How each buffer that might stay on the chip would lie there."""
        self.can_use = cache(lambda number, buffer: self.forms[number].can_use(self.homes[buffer]))
        self.rolling = cache(
            lambda buffer, window: (
                replace(self.homes[buffer], window=window) if window else self.homes[buffer]
            )
        )
        self.estimate = cache(self._estimate)

    def _estimate(self, number: int, on_chip: frozenset[Buffer], rows: int | None) -> Estimate:
        return self.forms[number].estimate({buffer: self.homes[buffer] for buffer in on_chip}, rows)


class Group:
    """The stages from `start` up to `end`, in about so many stripes."""

    def __init__(self, stages: Stages, end: int, count: int) -> None:
        self.start = self.end = end
        self.paces: dict[int, Pace] = {}
        self.on_chip: dict[Buffer, ChipBuffer] = {}
        self.spilled: set[Buffer] = set()
        self.estimates: dict[int, Estimate] = {}
        self.lifetimes: dict[Buffer, range] = {}
        self._stages, self._count = stages, count
        self._live: dict[int, int] = defaultdict(int)
        self._work: dict[int, _Work] = {}

    def grow(self) -> bool:
        """Takes in the stage before, unless that cannot run in these stripes."""
        stages, number = self._stages, self.start - 1
        if number < 0:
            return False
        buffer = stages.given[number].output.buffer
        users = stages.users[buffer]
        later = users[bisect_right(users, number) : bisect_left(users, self.end)]
        window = self._pace(number, later) if self._count > 1 else 0
        if window is None:
            return False
        self.start, changed = number, [number]
        is_read = any(view.buffer is buffer for user in later for view in stages.given[user].reads)
        is_first = buffer in stages.homes and users[0] == number
        if is_read and is_first and all(stages.can_use(user, buffer) for user in (number, *later)):
            home = self.on_chip[buffer] = stages.rolling(buffer, window)
            if buffer in stages.outputs or users[-1] >= self.end:
                self.spilled.add(buffer)
            self.lifetimes[buffer] = range(1) if self._count > 1 else range(number, later[-1] + 1)
            size = home.vectors
            for time in self.lifetimes[buffer]:
                self._live[time] += size
            changed += later
        for user in changed:
            self._weigh(user)
        return True

    def _pace(self, number: int, later: list[int]) -> int | None:
        """Sets the stage's pace by its buffer's users. Gives the buffer's window, or None if it cannot."""
        stage = self._stages.forms[number].stage
        buffer, height = stage.output.buffer, stripes.height(stage)
        if not height or buffer in self._stages.state:
            return None
        pitch, demands = stripes.pitch(stage.output), list[stripes.Demand | None]()
        for user in later:
            other, pace = self._stages.forms[user].stage, self.paces[user]
            if not pitch or (other.output.buffer is buffer and stripes.pitch(other.output) != pitch):
                return None
            demands += [
                stripes.demand(other, pace, view, pitch) for view in other.reads if view.buffer is buffer
            ]
            if other.output.buffer is buffer:
                demands.append(stripes.Demand(pace.rows, pace.lead, pace.lead))
        known = [each for each in demands if each] or [stripes.Demand(divide_up(height, self._count), 0, 0)]
        if None in demands or any(each.rows != known[0].rows for each in known):
            return None
        pace = self.paces[number] = Pace(known[0].rows, max(each.high for each in known))
        alive = pace.rows + pace.lead - min(pace.lead, *(each.low for each in known))
        return alive * pitch if alive < height else 0

    def _weigh(self, number: int) -> None:
        stages, pace = self._stages, self.paces.get(number)
        output, used = stages.given[number].output, frozenset(self.on_chip.keys() & stages.buffers[number])
        estimate = self.estimates[number] = stages.estimate(number, used, pace and pace.rows)
        share = max(output.shape[1] / pace.rows, 1) if pace else 1
        visits = min(math.ceil(share) + bool(pace and pace.lead % pace.rows), output.shape[1] if pace else 1)
        spills = vectors(output, stages.options.array_size) if output.buffer in self.spilled else 0
        compute, loaded, saved = (amount * share for amount in estimate[:3])
        self._work[number] = _Work(compute, loaded, saved, spills, visits)

    @property
    def room(self) -> int:
        """The local vectors that neither buffers nor slots need. Below 0, the group does not fit."""
        slots = max([estimate.memory for estimate in self.estimates.values()])
        return self._stages.options.local_depth - max(self._live.values(), default=0) - slots

    def pinned(self, room: int) -> Mapping[int, int]:
        """The stages whose constants stay for all the stripes, each with their vectors."""
        chosen = {}
        for size, number in sorted((self.estimates[number].constants, number) for number in self.paces):
            if size <= room:
                chosen[number], room = size, room - size
        return chosen

    def cycles(self, room: int) -> float:
        """With two threads, DMA gets ahead by what fits in free memory, until it has to wait for a save.

        A spill follows its stage, so only later stages can hide it.
        """
        options, pinned = self._stages.options, self.pinned(room)
        latency, overlaps = options.dram_latency, options.overlaps
        most = (room - sum(pinned.values())) * latency * self._count / 2 * bool(options.max_copy_movements)
        total = ahead = behind = 0.0
        for number in range(self.start, self.end):
            compute, loaded, saved, spilled, visits = self._work[number]
            constants = self.estimates[number].constants * (1 if number in pinned else visits)
            dma = (loaded + saved + constants) * latency
            if not overlaps:
                total += compute + dma + spilled * latency
                continue
            total += compute + max(dma - compute - ahead, 0)
            behind = max(behind - max(compute - dma, 0), 0) + spilled * latency
            ahead = 0 if saved or behind else min(max(ahead + compute - dma, 0), most)
        edges = self._work[self.start].loaded + self._work[self.end - 1].saved
        return total + behind + overlaps * edges * latency * EXPOSED / self._count
