"""YOLOv4-tiny 416 on ultra96v2 beside Tensil's figures: `python -m benchmarks.yolo`."""

from __future__ import annotations

import argparse
import functools
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from npu_conformance.authoring.networks import yolov4_tiny
from npu_conformance.core.case import Case, Run
from npu_conformance.oracles import DEFAULT_ORACLE, load_oracle
from reference_compiler import run_program
from reference_compiler.driver import resolve_options, run_pipeline
from reference_compiler.ir.task import Kind
from reference_compiler.machine.costs import on_compute_unit, on_dma_unit
from reference_compiler.numerics.fixed_point import Integers


class Goal(NamedTuple):
    tensil_one_thread: int
    tensil_two_threads: int
    ours: int


# Tensil's figures are those published with its "TCU threads in compiler and emulator" change.
GOALS = {
    1: Goal(20_190_954, 17_313_606, 15_200_000),
    2: Goal(23_447_341, 17_891_353, 15_400_000),
    4: Goal(29_960_115, 21_174_266, 15_900_000),
    8: Goal(42_985_663, 29_530_242, 16_700_000),
    16: Goal(69_036_759, 53_555_314, 20_300_000),
}


class Measurement(NamedTuple):
    """A window lasts from the start of one compute task to the start of the next."""

    cycles: int
    window_starts: Integers
    compute: Integers
    dma: Integers


@functools.cache
def _expected(case: Case) -> Run:
    return load_oracle(DEFAULT_ORACLE).run(case.model, case.runs)[0]


def measure(case: Case, threads: int, latency: int, cascade: bool = True) -> Measurement:
    """Cycles count only with the oracle's outputs, and with the race check on."""
    options = resolve_options(threads=threads, dram_latency=latency, cascade=cascade)
    unit, stream, program = run_pipeline(case.model, options)
    execution = run_program(program, list(case.runs[0]))
    for actual, expected in zip(execution.outputs, _expected(case), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)

    computing = on_compute_unit(stream.rows)
    _, firsts = np.unique(stream.tasks[computing], return_index=True)
    assert len(firsts) == sum(task.kind is Kind.COMPUTE for task in unit.tasks)
    edges = np.append(execution.start[computing][firsts], execution.cycles)
    edges[0] = 0

    def busy(on_unit: Integers) -> Integers:
        start, end = execution.start[on_unit], execution.end[on_unit]
        done = np.cumsum(end - start)
        times, totals = np.ravel([start, end], "F"), np.ravel([done - (end - start), done], "F")
        return np.diff(np.interp(edges, times, totals)).astype(np.int64)

    return Measurement(
        execution.cycles,
        edges[:-1],
        busy(np.flatnonzero(computing)),
        busy(np.flatnonzero(on_dma_unit(stream.rows))),
    )


def draw(measurement: Measurement, latency: int, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    axes = figure.subplots()
    edges = np.append(measurement.window_starts, measurement.cycles) / 1e6
    axes.stairs(measurement.compute / 1e3, edges, fill=True, color="#9ecae1", label="compute")
    axes.hlines(measurement.dma / 1e3, edges[:-1], edges[1:], "#d94801", capstyle="round", label="DMA")
    axes.set(
        title=f"YOLOv4-tiny on ultra96v2, two threads, DRAM latency {latency}: {len(edges) - 1:,} windows",
        xlabel="time, million cycles",
        ylabel="cost of the window, thousand cycles",
        yscale="log",
        xlim=(0, edges[-1]),
        ylim=(0.3, None),
    )
    axes.legend(loc="upper left")
    figure.savefig(path, dpi=100)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--picture", type=Path, default=Path("yolo-windows.png"), help="(default: %(default)s)"
    )
    parser.add_argument("--latency", type=int, choices=GOALS, default=8, help="to draw (default: 8)")
    arguments = parser.parse_args()

    case, missed = yolov4_tiny(), False
    print(
        "| DRAM latency | Tensil, 1 thread | Ours, 1 thread | Tensil, 2 threads | Ours, 2 threads | Bound |"
    )
    print("| ---: " * 6 + "|")
    for latency, goal in GOALS.items():
        one, two = measure(case, 1, latency), measure(case, 2, latency)
        row = latency, goal.tensil_one_thread, one.cycles, goal.tensil_two_threads, two.cycles, goal.ours
        print("".join(f"| {cell:,} " for cell in row) + "|", flush=True)
        missed |= one.cycles >= goal.tensil_one_thread or two.cycles > goal.ours
        if latency == arguments.latency:
            draw(two, latency, arguments.picture)
    print(f"\nEvery run gave the oracle's outputs. The windows are drawn in {arguments.picture}.")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
