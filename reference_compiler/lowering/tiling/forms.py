"""The ways to tile one stage, and the choice among them."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping
from functools import cached_property

from reference_compiler.ir.cascade import Tiled
from reference_compiler.ir.chip import ChipBuffer
from reference_compiler.ir.stage import Copy, Gather, Map, Stage, WindowStage
from reference_compiler.ir.unit import Options
from reference_compiler.ir.view import Buffer
from reference_compiler.lowering.tiling import window_forms
from reference_compiler.lowering.tiling.copies import CopyTiler, as_map
from reference_compiler.lowering.tiling.gathers import GatherTiler
from reference_compiler.lowering.tiling.local_memory import DoesNotFit
from reference_compiler.lowering.tiling.maps import MapTiler
from reference_compiler.lowering.tiling.pieces import keeps_lanes
from reference_compiler.lowering.tiling.tiler import Estimate, Share, Tiler
from reference_compiler.lowering.tiling.weights import Channels
from reference_compiler.lowering.tiling.windows import WindowTiler

Form = list[Tiler]
"""Between them they write the stage's output."""


class Forms:
    def __init__(self, stage: Stage, options: Options) -> None:
        self.stage = window_forms.without_skipped_pixels(stage) if isinstance(stage, WindowStage) else stage
        self._options = options

    def can_use(self, home: ChipBuffer) -> bool:
        """Whether the stage can read or write this buffer on the chip."""
        stage, lanes = self.stage, self._options.array_size
        if isinstance(stage, Gather) or not _holds(home, stage):
            return False
        if isinstance(stage, WindowStage):
            source, *parameters = (view.buffer is home.buffer for view in stage.reads)
            return not any(parameters) and (not source or Channels(stage, lanes).aligned)
        # The output stage clamps to 32 bits, so int64 cannot be copied through it.
        return keeps_lanes(stage) and not (isinstance(stage, Copy) and stage.output.dtype == "int64")

    def estimate(self, on_chip: Mapping[Buffer, ChipBuffer], rows: int | None) -> Estimate:
        return self._cheapest(on_chip, rows)[0]

    def _cheapest(self, on_chip: Mapping[Buffer, ChipBuffer], rows: int | None) -> tuple[Estimate, Form]:
        def cycles(each: Estimate) -> float:
            moved = each.loaded + each.saved + each.constants
            return self._options.together(each.compute, moved * self._options.dram_latency)

        estimated = [(_total(form, on_chip, rows), form) for form in self._usable(on_chip, rows)]
        return min(estimated, key=lambda each: cycles(each[0]))

    def plan(self, share: Share) -> tuple[Tiled, ...]:
        """The first form needs least memory, so it is the one to raise DoesNotFit."""
        # The room for pinned constants is that of the form which was estimated.
        where = share.on_chip, share.rows
        first, *others = [self._cheapest(*where)[1]] if share.pinned else self._usable(*where)
        plans = [tuple(tiler.plan(share) for tiler in first)]
        for form in others:
            with contextlib.suppress(DoesNotFit):
                plans.append(tuple(tiler.plan(share) for tiler in form))
        return min(plans, key=lambda parts: sum(part.cycles for part in parts))

    def _usable(self, on_chip: Mapping[Buffer, ChipBuffer], rows: int | None) -> list[Form]:
        stage = self.stage
        homes = [on_chip[view.buffer] for view in (*stage.reads, stage.output) if view.buffer in on_chip]
        if isinstance(stage, Copy) and (homes or rows):
            return [self._mapped_copy] if homes else self._forms[:1]
        if not homes or not isinstance(stage, WindowStage):
            return self._forms

        def fits(form: Form) -> bool:
            return all(_holds(home, tiler.stage) for home in homes for tiler in form)

        usable = list(filter(fits, self._forms))
        if len(usable) < len(self._forms) and stage.source.buffer not in on_chip:
            usable += filter(fits, self._one_output_at_a_time)
        return usable

    @cached_property
    def _forms(self) -> list[Form]:
        stage, options = self.stage, self._options
        match stage:
            case Gather():
                return [[GatherTiler(stage, options)]]
            case Map():
                return [[MapTiler(stage, options)]]
            case Copy():
                others = window_forms.as_interleaving(stage, options.array_size)
                return [self._tilers([stage]), *filter(None, [self._tilers(others)])]
        narrow = self._tilers(window_forms.with_columns_as_channels(stage, options.array_size))
        lanewise: Form = (
            [WindowTiler(stage, options, lanewise=True)] if window_forms.is_diagonal(stage) else []
        )
        return [self._tilers([stage]), *filter(None, (narrow, lanewise))]

    @cached_property
    def _one_output_at_a_time(self) -> list[Form]:
        assert isinstance(self.stage, WindowStage)
        stages = window_forms.with_columns_as_channels(self.stage, self._options.array_size, most=1)
        return [self._tilers(stages)] if stages else []

    @cached_property
    def _mapped_copy(self) -> Form:
        assert isinstance(self.stage, Copy)
        return [MapTiler(as_map(self.stage), self._options)]

    def _tilers(self, stages: Collection[Copy | WindowStage]) -> Form:
        options = self._options
        return [CopyTiler(s, options) if isinstance(s, Copy) else WindowTiler(s, options) for s in stages]


def _holds(home: ChipBuffer, stage: Stage) -> bool:
    views = (*((view, False) for view in stage.reads), (stage.output, True))
    return all(home.holds(view, writing) for view, writing in views if view.buffer is home.buffer)


def _total(form: Form, on_chip: Mapping[Buffer, ChipBuffer], rows: int | None) -> Estimate:
    parts = [tiler.estimate(on_chip, rows) for tiler in form]
    if len(parts) == 1:
        return parts[0]
    compute, loaded, saved, constants, memory = zip(*parts, strict=True)
    return Estimate(sum(compute), sum(loaded), sum(saved), sum(constants), max(memory))
