import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npu_conformance import Graph
from npu_conformance.authoring.fuzz import fuzz_spec
from reference_compiler import UnsupportedModel, compile_model, run_program
from reference_compiler.emulator.profile import profile
from reference_compiler.ir.task import Kind
from reference_compiler.machine.architecture import ARCHITECTURES
from tests.reference_compiler.checking import compiled, exact, geometry

machines = st.builds(geometry, st.sampled_from([2, 3, 4, 8, 16]), st.integers(96, 400), st.integers(12, 80))
options = st.fixed_dictionaries(
    {
        "threads": st.integers(1, 2),
        "dram_latency": st.integers(1, 16),
        "max_copy_movements": st.integers(0, 3),
    }
)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@st.composite
def windows(draw):
    g = Graph(seed=draw(st.integers(0, 999)), dtype=draw(st.sampled_from(["int8", "uint8", "int16"])), runs=1)
    groups = draw(st.integers(1, 3))
    x = g.input((draw(st.integers(1, 2)), *draw(pairs(1, 11)), groups * draw(st.integers(1, 7))))
    shared = {"kernel": draw(pairs(1, 5)), "stride": draw(pairs(1, 3)), "padding": "same"}
    filters, dilation = groups * draw(st.integers(1, 7)), draw(pairs(1, 3))
    layers = [
        lambda: g.conv2d(x, filters, **shared),
        lambda: g.conv2d(x, filters, groups=groups, dilation=dilation, **shared),
        lambda: g.conv2d(g.pad(x, [(0, 0), draw(pairs(0, 6)), draw(pairs(0, 6)), (0, 0)]), filters, **shared),
        lambda: g.depthwise_conv2d(x, multiplier=groups, dilation=dilation, **shared),
        lambda: g.transpose_conv(x, filters, **shared),
        lambda: g.average_pool2d(x, **shared),
        lambda: g.max_pool2d(x, **shared),
    ]
    y = draw(st.sampled_from(layers))()
    return g.case(g.activation(y, "tanh") if draw(st.booleans()) else y)


@given(windows(), machines, options)
@settings(derandomize=True, max_examples=150, deadline=None)
def test_any_window_on_any_small_machine(case, machine, chosen):
    exact(case, machine, **chosen)


@st.composite
def run_time_filters(draw):
    g = Graph(seed=draw(st.integers(0, 999)), dtype=draw(st.sampled_from(["int8", "uint8", "int16"])))
    groups, depth, filters = draw(st.integers(1, 3)), *draw(pairs(1, 7))
    x = g.input((draw(st.integers(1, 2)), *draw(pairs(1, 7)), groups * depth))
    kernel, stride = draw(pairs(1, 4)), draw(pairs(1, 2))

    def weights(outputs, inputs):
        kind = {"dtype": "uint8"} if g.dtype == "uint8" else {"dtype": "int8", "zero_point": 0}
        return g.input((outputs, *kernel, inputs), scale=0.004, **kind)

    layers = [
        lambda: g.conv2d(
            x, groups * filters, kernel, stride, groups=groups, weights=weights(groups * filters, depth)
        ),
        lambda: g.depthwise_conv2d(x, kernel, stride, multiplier=2, weights=weights(1, 2 * x.shape[3])),
        lambda: g.transpose_conv(x, filters, kernel, stride, weights=weights(filters, x.shape[3])),
    ]
    return g.case(draw(st.sampled_from(layers))())


@given(run_time_filters(), machines, options)
@settings(derandomize=True, max_examples=80, deadline=None)
def test_a_filter_that_is_an_input_on_any_small_machine(case, machine, chosen):
    exact(case, machine, **chosen)


@given(st.integers(0, 999), machines, options)
@settings(derandomize=True, max_examples=30, deadline=None)
def test_any_graph_on_any_small_machine(index, machine, chosen):
    exact(fuzz_spec(7, index).build(), machine, **chosen)


@given(windows(), st.sampled_from([2, 8, 32]), options)
@settings(derandomize=True, max_examples=12, deadline=None)
def test_a_refusal_names_memories_that_are_enough(case, array_size, chosen):
    exact(case, smallest_machine(case, array_size), **chosen)


def smallest_machine(case, array_size):
    with pytest.raises(UnsupportedModel) as error:
        compile_model(case.model, geometry(array_size, 1, 1))
    local, accumulators = re.search(r"The whole model fits in (\d+) and (\d+)", str(error.value)).groups()
    return geometry(array_size, int(local), int(accumulators))


def test_they_are_enough_for_the_later_layers_too_and_no_more():
    g = Graph(seed=6, dtype="int16", runs=1)
    case = g.case(g.softmax(g.conv2d(g.max_pool2d(g.input((1, 2, 2, 3)), 2), 4, 1)))
    machine = smallest_machine(case, 8)
    exact(case, machine)
    local, accumulators = machine.local_depth, machine.accumulator_depth
    for smaller in (geometry(8, local - 1, accumulators), geometry(8, local, accumulators - 1)):
        with pytest.raises(UnsupportedModel, match=f"fits in {local} and {accumulators}"):
            compile_model(case.model, smaller)


def test_neighbours_do_not_share_the_lanes_where_that_would_not_fit():
    g = Graph(seed=7, runs=1)
    exact(g.case(g.conv2d(g.input((1, 3, 20, 1)), 2, (1, 15))), geometry(16, local=12))


@pytest.mark.parametrize("board", ARCHITECTURES)
def test_a_layer_larger_than_the_accumulators_is_split_on_every_board(board):
    g = Graph(seed=1, runs=1)
    case = g.case(g.conv2d(g.input((1, 150, 150, 1)), 2, 3))
    assert sum(task.kind is Kind.COMPUTE for task in compiled(case, board).unit.tasks) > 1


@pytest.mark.parametrize("board", sorted(set(ARCHITECTURES) - {"cmoda7"}))
def test_so_is_one_whose_weights_are_larger_than_local_memory(board):
    g = Graph(seed=2, runs=1)
    case = g.case(g.fully_connected(g.input((1, 1600)), 1000))
    assert sum(task.kind is Kind.WEIGHTS for task in compiled(case, board).unit.tasks) > 1


def test_a_table_larger_than_local_memory_is_loaded_in_pieces():
    g = Graph(seed=3, dtype="int16")
    tasks = compiled(g.case(g.softmax(g.input((3, 9)))), geometry(4, local=64)).unit.tasks
    assert sum(task.kind is Kind.TABLE for task in tasks) > 32


def test_few_channels_share_the_lanes_with_their_neighbours():
    g = Graph(seed=4, runs=1)
    case = g.case(g.conv2d(g.input((1, 64, 64, 3)), 16, 3))
    program = exact(case)
    (layer,) = profile(program, run_program(program, list(case.runs[0])))
    assert layer.compute_cycles < 64 * 64 * 9


def test_a_pool_may_be_far_larger_than_its_input():
    g = Graph(seed=5)
    assert exact(g.case(g.max_pool2d(g.input((1, 3, 4, 2)), 101, 1, "same"))).instruction_count < 400


@pytest.mark.parametrize("threads", [1, 2])
def test_most_of_a_long_program_is_counted_before_it_is_built(threads):
    """The count refuses a program that would pass the limit, so it must never be too high."""
    g = Graph()
    case = g.case(g.conv2d(g.input((1, 5, 5, 32)), 16, 3))
    unit = compiled(case, geometry(4, 47, 8), threads=threads).unit
    counted = sum(part.instructions for each in unit.cascades for one in each.members for part in one.parts)
    assert 0.6 < counted / sum(task.instruction_count for task in unit.tasks) <= 1
