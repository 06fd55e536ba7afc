from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npu_conformance import Graph
from reference_compiler import Program, UnsupportedModel, compile_model, run_program
from reference_compiler.emulator.profile import profile
from reference_compiler.emulator.trace import trace_events
from reference_compiler.lowering.tiling import emitter
from reference_compiler.machine.architecture import ARCHITECTURES
from tests.reference_compiler.checking import assert_matches, compiled, exact, geometry

SMALL = geometry(4, local=900, accumulators=64)
SLOW = {"threads": 2, "dram_latency": 16}


def traffic(program, case):
    """The bytes that each pass writes to DRAM."""
    return [entry.dram_written for entry in profile(program, run_program(program, list(case.runs[0])))]


def block(height, also_output=False):
    g = Graph(seed=height, runs=1)
    x = g.conv2d(g.input((1, height, 12, 8)), 8, 3)
    y = g.add(x, g.conv2d(g.depthwise_conv2d(x, 3), 8, 1))
    return g.case(*[x] * also_output, g.max_pool2d(y, 2, 2))


def test_tensors_that_fit_stay_on_the_chip_and_take_no_dram():
    program = exact(case := block(8), dram_latency=4)
    assert traffic(program, case) == [0, 0, 0, 0, 4 * 6 * 8]
    assert program.dram_used[0] == 8 * 12 * 8
    assert [(each.first_pass, each.last_pass, each.stripes) for each in program.cascades] == [(0, 4, 1)]


def test_those_that_do_not_fit_roll_through_buffers_of_a_few_rows():
    unit, _, program = compiled(case := block(60), SMALL, **SLOW)
    assert traffic(program, case) == [0, 0, 0, 0, 30 * 6 * 8]
    (cascade,) = unit.cascades
    assert len(cascade.stripes) > 4
    assert all(0 < home.window < home.buffer.size / 4 for home in cascade.on_chip.values())


@pytest.mark.parametrize(("height", "machine"), [(8, "ultra96v2"), (60, replace(SMALL, local_depth=1400))])
def test_a_tensor_that_is_wanted_later_is_saved_too(height, machine):
    program = exact(case := block(height, also_output=True), machine, **SLOW)
    assert traffic(program, case)[:2] == [height * 12 * 8, 0]
    assert program.cascades[0].first_pass == 0


def test_the_option_turns_it_off():
    on, off = (exact(block(60), SMALL, cascade=cascade, **SLOW) for cascade in (True, False))
    assert not off.cascades
    assert all(traffic(off, block(60)))
    assert assert_matches(on, block(60)).cycles < 0.6 * assert_matches(off, block(60)).cycles
    with pytest.raises(ValueError, match="cascade must be true or false, not 'no'"):
        compile_model(block(8).model, cascade="no")


def test_stripes_give_way_where_their_input_and_output_do_not_fit_dram_together():
    g = Graph(seed=1, runs=1)
    case = g.case(g.conv2d(g.conv2d(g.input((1, 128, 32, 20)), 4, 1), 20, 1))
    assert exact(case, replace(ARCHITECTURES["cmoda7"], dram0_depth=2**20), **SLOW).cascades[0].stripes > 1
    assert not exact(case, "cmoda7", **SLOW).cascades


def test_a_program_past_the_limit_is_refused_before_it_is_built(monkeypatch):
    g = Graph(seed=1, runs=1)
    x = g.add(*[g.input((1, 300, 8, 4))] * 2)
    model, machine = g.case(g.mul(x, x)).model, geometry(4, 100, 16)
    monkeypatch.setattr(emitter, "MAX_INSTRUCTIONS", 2 * 2000)
    monkeypatch.setattr(emitter.Emitter, "enter", lambda *_: pytest.fail("it was built"))
    with pytest.raises(UnsupportedModel, match="over the limit of 2,000 instructions"):
        compile_model(model, machine, **SLOW)


def test_the_program_file_and_the_trace_show_each_cascade():
    program = Program.from_bytes(exact(case := block(60), SMALL, **SLOW).to_bytes())
    events = trace_events(program, run_program(program, list(case.runs[0])))["traceEvents"]
    (shown,) = (event for event in events if event["name"].startswith("cascade 0: passes 0 to 4, in "))
    assert shown["dur"] > 0


def test_weights_arrive_while_earlier_layers_compute():
    g = Graph(seed=1, runs=1)
    x = g.conv2d(g.conv2d(g.input((1, 48, 48, 16)), 16, 3), 16, 3)
    case = g.case(g.conv2d(g.conv2d(g.max_pool2d(x, 16, 16), 128, 3), 128, 1))
    program = exact(case, threads=2, dram_latency=8)
    heavy = profile(program, assert_matches(program, case))[-2]
    assert heavy.cycles < heavy.dma_cycles / 2


def test_a_small_depthwise_layer_moves_no_zeros():
    g = Graph(seed=2)
    program = exact(g.case(g.depthwise_conv2d(g.input((1, 3, 3, 64)), 3)), dram_latency=8)
    assert len(program.constants) < 2 * 9 * 64 + 9 * 64


@pytest.mark.parametrize("multiplier", [1, 3])
def test_a_depthwise_filter_that_is_an_input_takes_dram_in_proportion_to_its_channels(multiplier):
    def dram(channels):
        g = Graph(seed=3, runs=1)
        weights = g.input((1, 2, 2, channels * multiplier), scale=0.004, zero_point=0)
        y = g.depthwise_conv2d(g.input((1, 2, 2, channels)), 2, multiplier=multiplier, weights=weights)
        return exact(g.case(y)).dram_used[0]

    assert dram(800) < 4.1 * dram(200)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("shape", [(1, 3, 21, 19), (2, 2, 16, 16)])
def test_planes_become_pixels_on_the_array(dtype, shape):
    g = Graph(seed=4, dtype=dtype, runs=1)
    case = g.case(g.transpose(g.input(shape), (0, 2, 3, 1)))
    assert assert_matches(exact(case, dram_latency=8), case).cycles < 8 * case.runs[0][0].nbytes


@st.composite
def tall_graphs(draw):
    """Rows outnumber what the machines below can hold, so most of these run in stripes."""
    g = Graph(seed=draw(st.integers(0, 999)), dtype=draw(st.sampled_from(["int8", "uint8", "int16"])), runs=1)
    numbers, channels = st.integers(1, 3), st.sampled_from([3, 4, 6, 8])
    tensors = [g.input((1, draw(st.integers(30, 70)), draw(st.integers(2, 7)), draw(channels)))]
    for _ in range(draw(st.integers(2, 6))):
        x = tensors[-1]
        window = {"kernel": (draw(st.integers(1, 5)), draw(numbers)), "stride": (draw(st.integers(1, 2)), 1)}
        earlier = draw(st.sampled_from([each for each in tensors if each.shape[:3] == x.shape[:3]]))
        top = draw(st.integers(0, x.shape[1] // 3))
        layers = [
            lambda x, w: g.conv2d(x, draw(channels), dilation=(draw(numbers), 1), **w),
            lambda x, w: g.depthwise_conv2d(x, **w),
            lambda x, w: g.max_pool2d(x, padding="same", **w),
            lambda x, w: g.average_pool2d(x, padding="same", **w),
            lambda x, w, e=earlier: g.add(g.conv2d(x, e.shape[3], 3), e),
            lambda x, w, e=earlier: g.concatenation([g.max_pool2d(e, 3, 1, "same"), e], 3),
            lambda x, w, t=top: g.conv2d(g.slice(x, (0, t, 0, 0), (1, x.shape[1] - t, -1, -1)), 4, **w),
        ]
        tensors.append(draw(st.sampled_from(layers))(x, window))
    return g.case(*dict.fromkeys([tensors[-1], draw(st.sampled_from(tensors[1:]))]))


@pytest.mark.parametrize("count", [40, pytest.param(1000, marks=pytest.mark.full)])
def test_stripes_are_exact_and_free_of_races_for_any_window(count):
    striped = []

    @given(tall_graphs(), st.integers(200, 700), st.integers(16, 60), st.integers(1, 2), st.integers(0, 2))
    @settings(derandomize=True, max_examples=count, deadline=None, database=None)
    def check(case, local, accumulators, threads, movements):
        machine = replace(SMALL, local_depth=local, accumulator_depth=accumulators)
        program = exact(case, machine, threads=threads, dram_latency=16, max_copy_movements=movements)
        striped.append(any(cascade.stripes > 1 for cascade in program.cascades))

    check()
    assert sum(striped) > len(striped) / 4
