"""The compiler's pipeline, from the bytes of a TFLite file to a program."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reference_compiler.ir import printing, verifier
from reference_compiler.ir.cascade import Cascade
from reference_compiler.ir.unit import Edge, Options, Unit
from reference_compiler.lowering.operators import lower_operators
from reference_compiler.lowering.tiling import tile_stages
from reference_compiler.machine.architecture import Architecture, load_architecture
from reference_compiler.machine.costs import MAX_DRAM_LATENCY
from reference_compiler.machine.encoding import encode
from reference_compiler.machine.program import CascadeLabel, PassLabel, Port, Program
from reference_compiler.numerics.dialects import DIALECTS
from reference_compiler.passes.dead_operators import remove_dead_operators
from reference_compiler.passes.edges import split_edges
from reference_compiler.passes.packing import pack_passes
from reference_compiler.passes.padding import fold_padding
from reference_compiler.passes.shapes import fold_shapes
from reference_compiler.passes.support import check_support
from reference_compiler.passes.variables import bind_variables
from reference_compiler.passes.views import fold_views
from reference_compiler.scheduling.cascading import plan_cascades
from reference_compiler.scheduling.dram_planning import check_dram, plan_dram
from reference_compiler.scheduling.parallelizer import parallelize
from reference_compiler.scheduling.reordering import reorder_copies
from reference_compiler.scheduling.threads import InstructionStream, interleave
from reference_compiler.spelling import did_you_mean
from reference_compiler.tflite.operators import macs
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.support import TooLarge
from reference_compiler.tflite.validation import validate


class CompilerPass(NamedTuple):
    name: str
    run: Callable[[Unit], Unit]
    show: Callable[[Unit], Iterator[str]]
    problems: Callable[[Unit, Unit], Iterator[str]]
    """How the result breaks the IR's rules, given the unit before the pass and after it."""


PIPELINE = (
    CompilerPass("fold-shapes", fold_shapes, printing.operators, verifier.graph),
    CompilerPass("check-support", check_support, printing.operators, verifier.graph),
    CompilerPass("bind-variables", bind_variables, printing.operators, verifier.graph),
    CompilerPass("remove-dead-operators", remove_dead_operators, printing.operators, verifier.live_graph),
    CompilerPass("split-edges", split_edges, printing.operators, verifier.edges),
    CompilerPass("pack-passes", pack_passes, printing.passes, verifier.passes),
    CompilerPass("fold-padding", fold_padding, printing.passes, verifier.passes),
    CompilerPass("fold-views", fold_views, printing.views, verifier.views),
    CompilerPass("lower", lower_operators, printing.stages, verifier.stages),
    CompilerPass("cascade", plan_cascades, printing.cascades, verifier.cascades),
    CompilerPass("plan-dram", plan_dram, printing.dram, verifier.dram),
    CompilerPass("tile", tile_stages, printing.tasks, verifier.tasks),
    CompilerPass("check-dram", check_dram, printing.dram, verifier.dram),
    CompilerPass("reorder-copies", reorder_copies, printing.tasks, verifier.order),
    CompilerPass("parallelize", parallelize, printing.tasks, verifier.order),
)


class Compilation(NamedTuple):
    unit: Unit
    stream: InstructionStream
    program: Program


def compile_model(
    model: bytes,
    target: str | os.PathLike[str] | Architecture = "ultra96v2",
    *,
    threads: int | None = None,
    dialect: str = "litert",
    dram_latency: int = 1,
    max_copy_movements: int = 1,
    cascade: bool = True,
) -> Program:
    """Compiles a quantised TFLite model for the reference machine.

    Args:
        model: The bytes of a `.tflite` file.
        target: The name of a built-in board, or the path of a `.tarch` file.
        threads: 1 or 2. By default it is the target's own number.
        dialect: The TFLite runtime whose arithmetic to match: "litert", "tensorflow", "tflite-runtime" or
            "tflite-micro".
        dram_latency: The cycles that one vector takes to or from DRAM. It tunes the schedule and is the
            default of `run_program`. The outputs are right at every latency.
        max_copy_movements: How early weights are loaded: each load may move ahead of this many earlier
            computations. 0 keeps the loads in place.
        cascade: False sends every tensor between two NPU passes through DRAM.

    Returns:
        A `Program`, for `run_program`.

    Raises:
        InvalidModel: The bytes are not a valid TFLite model.
        UnsupportedModel: The model is valid, but the machine cannot run it.
        ValueError: An option is unknown or out of range.
        TypeError: `model` is not bytes.
    """
    if not isinstance(model, bytes | bytearray | memoryview):
        raise TypeError(f"model must be the bytes of a TFLite file, not {type(model).__name__}")
    options = resolve_options(
        target,
        threads=threads,
        dialect=dialect,
        dram_latency=dram_latency,
        max_copy_movements=max_copy_movements,
        cascade=cascade,
    )
    return run_pipeline(model, options).program


def resolve_options(
    target: str | os.PathLike[str] | Architecture = "ultra96v2",
    *,
    threads: int | None = None,
    dialect: str = "litert",
    dram_latency: int = 1,
    max_copy_movements: int = 1,
    cascade: bool = True,
) -> Options:
    if not isinstance(cascade, bool):
        raise ValueError(f"cascade must be true or false, not {cascade!r}")
    architecture = load_architecture(target)
    if threads is not None:
        architecture = replace(architecture, number_of_threads=_whole("threads", threads, 1, 2))
    if (name := str(dialect).lower()) not in DIALECTS:
        raise ValueError(f"unknown dialect {dialect!r}{did_you_mean(name, DIALECTS)}")
    return Options(
        architecture,
        DIALECTS[name],
        _whole("dram_latency", dram_latency, 1, MAX_DRAM_LATENCY),
        _whole("max_copy_movements", max_copy_movements, 0, 2**20),
        cascade,
    )


def _whole(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
    return int(value)


def run_pipeline(
    data: bytes,
    options: Options,
    after: Callable[[CompilerPass, Unit], None] | None = None,
    progress: Callable[[int, int], None] | None = None,
    verify: bool = False,
) -> Compilation:
    """With `verify`, which the tests use, a pass that breaks the IR's rules raises BrokenIr."""
    model = read_model(data)
    validate(model)
    unit = Unit(options, model, progress=progress)
    for step in PIPELINE:
        try:
            before, unit = unit, step.run(unit)
        except TooLarge:
            # Stripes keep their input and output in DRAM together, and take more instructions.
            if not any(cascade.on_chip for cascade in unit.cascades):
                raise
            return run_pipeline(data, replace(options, cascade=False), after, progress, verify)
        if verify and (problem := next(step.problems(before, unit), None)):
            raise verifier.BrokenIr(f"after {step.name}: {problem}")
        if after:
            after(step, unit)
    stream = interleave(unit.tasks, options)
    return Compilation(unit, stream, _program(unit, stream))


def _label(cascade: Cascade) -> CascadeLabel:
    first, last = cascade.members[0], cascade.members[-1]
    return CascadeLabel(
        first.npu_pass, last.npu_pass, len(cascade.stripes), len(cascade.on_chip), cascade.pinned.stop
    )


def _program(unit: Unit, stream: InstructionStream) -> Program:
    def port(edge: Edge) -> Port:
        tensor = edge.tensor
        quantization = (tensor.scale, tensor.zero_point) if edge.converts else ()
        place = unit.dram.locate(unit.views[tensor].buffer)
        return Port(edge.index, tensor.shape, tensor.dtype, *place, *quantization)

    return Program(
        architecture=unit.options.architecture,
        code=encode(stream.rows),
        constants=unit.dram.constants,
        constants_address=unit.dram.constants_address,
        dram_used=unit.dram.used,
        inputs=tuple(map(port, unit.inputs)),
        outputs=tuple(map(port, unit.outputs)),
        labels=tuple(PassLabel(npu_pass.names, macs(npu_pass.main)) for npu_pass in unit.passes),
        pass_of=np.array([task.npu_pass for task in unit.tasks], "<u4")[stream.tasks].tobytes(),
        dram_latency=unit.options.dram_latency,
        cascades=tuple(_label(cascade) for cascade in unit.cascades if cascade.on_chip),
        variables=tuple(port(Edge(*numbered)) for numbered in enumerate(unit.variables)),
        initial_state=b"".join(values.tobytes() for values in unit.variables.values()),
    )
