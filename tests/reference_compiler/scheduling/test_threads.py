from dataclasses import replace

import numpy as np
import pytest

from npu_conformance import Graph
from reference_compiler import run_program
from reference_compiler.ir.task import Kind
from reference_compiler.machine.costs import on_compute_unit, on_dma_unit
from reference_compiler.machine.isa import Field
from tests.reference_compiler.checking import assert_matches, compiled, exact, geometry


@pytest.fixture(scope="module")
def case():
    g = Graph(seed="threads", runs=1)
    return g.case(g.conv2d(g.conv2d(g.input((1, 32, 32, 16)), 32, 3), 16, 3))


def test_a_load_and_a_save_run_beside_the_compute_between_them(case):
    unit, stream, program = compiled(case, threads=2, dram_latency=4, cascade=False)
    execution = run_program(program, list(case.runs[0]))
    busy = on_compute_unit(stream.rows) | on_dma_unit(stream.rows)
    times = {}
    for index, task in enumerate(unit.tasks):
        own = busy & (stream.tasks == index)
        times[task.kind, task.partition] = execution.start[own].min(), execution.end[own].max()
    start, end = times[Kind.COMPUTE, 1]
    for neighbour in (Kind.SAVE, 0), (Kind.LOAD, 2):
        assert times[neighbour][0] < end
        assert times[neighbour][1] > start


def test_two_threads_hide_transfers_and_never_double_arithmetic(case):
    one, two = (exact(case, threads=threads, dram_latency=4, cascade=False) for threads in (1, 2))
    cycles = [run_program(program, list(case.runs[0])).cycles for program in (one, two)]
    assert sum(label.macs for label in two.labels) / 256 < cycles[1] < 0.85 * cycles[0]


@pytest.mark.parametrize(("movements", "crosses"), [(0, False), (1, True)])
def test_loads_cross_into_the_layer_before_only_if_copies_may_move(case, movements, crosses):
    passes = [task.npu_pass for task in compiled(case, threads=2, max_copy_movements=movements).unit.tasks]
    assert (passes != sorted(passes)) == crosses


@pytest.mark.parametrize("depth", [1, 8])
def test_a_program_is_right_at_any_latency_and_queue_depth(case, depth):
    program = exact(case, replace(geometry(16, 600, 64), thread_queue_depth=depth), threads=2, dram_latency=4)
    for latency in (1, 3, 1000):
        assert_matches(program, case, dram_latency=latency)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_estimate_is_what_the_emulator_counts_at_the_hinted_latency(case, threads):
    _, stream, program = compiled(case, threads=threads, dram_latency=8)
    assert stream.end.max() == run_program(program, list(case.runs[0])).cycles


def test_a_program_for_thread_0_is_the_same_on_a_machine_with_two(case):
    single = exact(case, geometry(16, 600, 64))
    double = replace(single.architecture, number_of_threads=2)
    assert exact(case, double, threads=1).code == single.code
    assert (
        assert_matches(replace(single, architecture=double), case).cycles
        == assert_matches(single, case).cycles
    )


def test_compute_is_on_one_thread_and_dma_on_the_other(case):
    rows = compiled(case, threads=2).stream.rows
    assert np.all(rows[on_compute_unit(rows), Field.THREAD] == 0)
    assert np.all(rows[on_dma_unit(rows), Field.THREAD] == 1)
