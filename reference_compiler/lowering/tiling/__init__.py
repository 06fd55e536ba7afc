"""Cuts each stage into tiles that fit on the chip, and emits the tasks for them in their natural order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from reference_compiler.ir.stage import Gather, Stage, WindowStage
from reference_compiler.ir.unit import Unit
from reference_compiler.lowering.tiling.emitter import Emitter, Tiler
from reference_compiler.lowering.tiling.gathers import GatherTiler
from reference_compiler.lowering.tiling.local_memory import DoesNotFit
from reference_compiler.lowering.tiling.maps import plan_map
from reference_compiler.lowering.tiling.windows import plan_window
from reference_compiler.machine.architecture import Architecture
from reference_compiler.tflite.support import UnsupportedModel


def tile_stages(unit: Unit) -> Unit:
    emitter = Emitter(unit.options, unit.dram)
    for number, npu_pass in enumerate(unit.passes):
        emitter.npu_pass = number
        names = " + ".join(npu_pass.names)
        try:
            for stage in npu_pass.stages:
                for tiler in _plan(stage, emitter):
                    tiler.emit()
        except DoesNotFit as error:
            have, enough = unit.options.architecture, _large_enough(unit)
            raise UnsupportedModel(
                f"{names}: {error}, and {have.name} has {have.local_depth} and {have.accumulator_depth}. "
                f"The whole model fits in {enough.local_depth} and {enough.accumulator_depth}."
            ) from None
        except UnsupportedModel as error:
            raise UnsupportedModel(f"{names}: {error}") from None
        if unit.progress:
            unit.progress(number + 1, len(unit.passes))
    return replace(unit, tasks=tuple(emitter.tasks))


def _plan(stage: Stage, emitter: Emitter) -> Sequence[Tiler]:
    if isinstance(stage, Gather):
        return [GatherTiler(stage, emitter)]
    return plan_window(stage, emitter) if isinstance(stage, WindowStage) else [plan_map(stage, emitter)]


def _large_enough(unit: Unit) -> Architecture:
    """Grows the memories until all stages fit. Tables take a share of local memory, so needs grow too."""
    architecture = unit.options.architecture
    while True:
        emitter = Emitter(replace(unit.options, architecture=architecture), unit.dram)
        local, accumulators = architecture.local_depth, architecture.accumulator_depth
        for stage in (stage for npu_pass in unit.passes for stage in npu_pass.stages):
            try:
                _plan(stage, emitter)
            except DoesNotFit as error:
                local, accumulators = max(local, error.local), max(accumulators, error.accumulators)
        grown = replace(architecture, local_depth=local, accumulator_depth=accumulators)
        if grown == architecture:
            return architecture
        architecture = grown
