"""Cuts stages into tiles that fit on the chip, and emits the tasks for them in their natural order."""

from __future__ import annotations

from dataclasses import replace

from reference_compiler.ir.unit import Unit
from reference_compiler.lowering.tiling.emitter import Emitter, check_length


def tile_stages(unit: Unit) -> Unit:
    members = [member for cascade in unit.cascades for member in cascade.members]
    check_length(sum(part.instructions for member in members for part in member.parts))
    emitter, first_stage = Emitter(unit.options, unit.dram), 0
    for cascade in unit.cascades:
        emitter.enter(cascade)
        for stripe in cascade.stripes:
            for number, member in enumerate(cascade.members, first_stage):
                output = member.stage.output
                rows = member.pace.stripe(stripe, output.shape[1]) if member.pace else None
                if rows is not None and not rows:
                    continue
                emitter.npu_pass, emitter.stage = member.npu_pass, number
                for part in member.parts:
                    part.emit(emitter, rows)
                if output.buffer in cascade.spilled:
                    emitter.spill(output if rows is None else output.along(1, rows).at([0]))
        first_stage += len(cascade.members)
        if unit.progress:
            unit.progress(cascade.members[-1].npu_pass + 1, len(unit.passes))
    return replace(unit, tasks=tuple(emitter.tasks))
