"""What the installed Vela compiles, on the emulator and against LiteRT."""

import struct
from dataclasses import replace
from functools import cache

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from npu_conformance import Graph
from npu_conformance.authoring.suite import builtin_specs
from npu_conformance.backends.vela.model import VelaModel, payload_of
from npu_conformance.backends.vela.targets import EmulatedVela
from npu_conformance.cli import main
from npu_conformance.core.errors import BadInput
from npu_conformance.core.execution import CaseFailed
from npu_conformance.ethos_u.commands import read_commands
from npu_conformance.ethos_u.errors import ProgramFault
from npu_conformance.ethos_u.payload import ACCELERATORS
from npu_conformance.ethos_u.rules import Reading, Rule
from npu_conformance.oracles import load_oracle
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.writer import write_model
from tests.npu_conformance.ethos_u.streams import CODES

pytestmark = pytest.mark.extra

OPERATORS = "conv_2d depthwise_conv_2d transpose_conv average_pool_2d max_pool_2d add sub softmax tanh mean"
SUMS_BRICKS = ("ethos-u65-512", "basic[softmax-int16]")


@cache
def vela(accelerator, *flags):
    pytest.importorskip("ethosu.vela")
    return EmulatedVela(accelerator, list(flags))


def assert_exact(backend, case):
    compiled = backend.compile(case.model)
    for run, expected in zip(case.runs, load_oracle("litert").run(case.model, case.runs), strict=True):
        result = backend.run(compiled, list(run))
        for found, wanted in zip(result.outputs, expected, strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True, err_msg=case.id)
    return result


@cache
def cascade():
    """Vela runs it in stripes to save memory, through buffers that wrap around."""
    g = Graph()
    x = g.input((1, 40, 24, 3))
    for filters in (41, 24, 5):
        x = g.conv2d(x, filters=filters, kernel=3, padding="same")
    return g.case(x)


@cache
def basics(accelerator):
    names = {f"basic[{name}-{dtype}]" for name in OPERATORS.split() for dtype in ("int8", "int16")}
    cases = [spec.build() for spec in builtin_specs("smoke") if spec.id in names]
    assert len(cases) == len(names)
    return [case for case in cases if (accelerator, case.id) != SUMS_BRICKS]


def test_a_sum_of_bricks_is_flagged_as_unconfirmed_and_has_the_right_values():
    backend = vela(SUMS_BRICKS[0])
    (case,) = (spec.build() for spec in builtin_specs("smoke") if spec.id == SUMS_BRICKS[1])
    with pytest.raises(CaseFailed, match="sum-of-bricks is unconfirmed"):
        assert_exact(backend, case)
    lenient = VelaModel(backend.compile(case.model).data, Reading(frozenset([Rule.SUM_OF_BRICKS])))
    found = [lenient.run(list(run)) for run in case.runs]
    np.testing.assert_array_equal(found, load_oracle("litert").run(case.model, case.runs))


@pytest.mark.parametrize("accelerator", ACCELERATORS)
def test_each_kind_of_operation_is_exact(accelerator):
    for case in basics(accelerator):
        assert not assert_exact(vela(accelerator), case).cpu_operators
    assert assert_exact(vela(accelerator, "--optimise=Size"), cascade()).cycles > 0


def test_the_second_wrapper():
    assert_exact(vela("ethos-u65-256", "--cop-format=COP2"), cascade())
    with pytest.raises(BadInput, match="separate-io-regions"):
        vela("ethos-u65-256", "--cop-format=COP2", "--separate-io-regions")


def test_the_command_says_that_vela_left_everything_to_the_cpu(tmp_path, capsys):
    g = Graph()
    case = g.case(g.depth_to_space(g.input((1, 6, 6, 8)), 2))
    (tmp_path / "m.tflite").write_bytes(vela("ethos-u55-128").compile(case.model).data)
    assert main(["ethos-u", "run", str(tmp_path / "m.tflite")]) == 2
    assert "Vela left every operator to the CPU: DEPTH_TO_SPACE" in capsys.readouterr().err


def test_the_command_takes_the_empty_buffers_of_an_old_vela(tmp_path):
    g = Graph()
    case = g.case(g.depth_to_space(g.conv2d(g.input((1, 6, 6, 3)), filters=8, kernel=3), 2))
    model = schema.ModelT.InitFromPackedBuf(vela("ethos-u55-128").compile(case.model).data, 0)
    for buffer in model.buffers:
        if buffer.data is None:
            buffer.data = []
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    (tmp_path / "m.tflite").write_bytes(builder.Output())
    np.save(tmp_path / "x.npy", case.runs[0][0])
    paths = [str(tmp_path / name) for name in ("m.tflite", "x.npy", "y.npz")]
    assert main(["ethos-u", "run", *paths[:2], "-o", paths[2]]) == 0
    expected = load_oracle("litert").run(case.model, case.runs)[0][0]
    np.testing.assert_array_equal(np.load(paths[2])["output_0"], expected)


def test_operators_on_the_cpu_run_between_those_on_the_npu():
    g = Graph()
    first = g.conv2d(g.input((1, 6, 6, 3)), filters=8, kernel=3)
    case = g.case(g.conv2d(g.depth_to_space(first, 2), filters=4, kernel=1), first)
    backend = vela("ethos-u55-128")
    names = [operator.name for operator in read_model(backend.compile(case.model).data).operators]
    assert names == ["ethos-u", "DEPTH_TO_SPACE", "ethos-u"]
    result = assert_exact(backend, case)
    assert (result.cycles, result.cpu_operators) == (None, ("DEPTH_TO_SPACE",))
    assert "several NPU operators" in result.signals


def test_two_operators_may_each_write_part_of_an_output():
    name = "by_cpu_concatenation[image-before-reverse-cpu_skip-last-batch-no_swapped-uint8]"
    case = next(spec for spec in builtin_specs() if spec.id == name).build()
    assert_exact(vela("ethos-u55-128"), case)
    data = vela("ethos-u55-128").compile(case.model).data
    first, second = read_model(data).operators[2::2]
    assert second.output in first.outputs
    for operator in (first, second):
        stream = payload_of(operator).stream
        *_, last = (command for command in read_commands(stream) if command.name == "NPU_OP_POOL")
        with pytest.raises(ProgramFault, match="leaves output 0 unwritten: 768 of its 1,536 bytes"):
            VelaModel(data.replace(stream, stream[: last.offset].ljust(len(stream), b"\0")))


def test_signals_say_what_the_program_does():
    streamed = {"used tiles", "cut an operation into stripes"}
    assert streamed <= set(assert_exact(vela("ethos-u55-128", "--optimise=Size"), cascade()).signals)
    plain = set(assert_exact(vela("ethos-u55-128"), cascade()).signals)
    assert {"used bricks", "part-kernel order", "moved weights by DMA"} <= plain
    assert not plain & {*streamed, "used two cores", "several NPU operators", "upscaled", "used a table"}
    large = "ethos-u65-512"
    found = {signal for case in basics(large) for signal in assert_exact(vela(large), case).signals}
    assert {"used two cores", "upscaled", "used a table", "worked in place", "BLOCKDEP 0"} <= found


@pytest.mark.parametrize(
    ("name", "replacement", "message"),
    [
        ("NPU_OP_DMA_WAIT", (CODES["PMU_MASK"], 0), "NPU_OP_DMA_WAIT is missing"),
        ("NPU_OP_KERNEL_WAIT", (CODES["PMU_MASK"], 0), "NPU_OP_KERNEL_WAIT is missing"),
        ("NPU_SET_BLOCKDEP", (CODES["BLOCKDEP"], 3), "BLOCKDEP 3 is too large"),
    ],
    ids=["DMA", "kernel", "BLOCKDEP"],
)
def test_a_stream_without_its_waits_is_flagged(models, name, replacement, message):
    data = vela("ethos-u55-128").compile((models / "mlperf_tiny/resnet8.tflite").read_bytes()).data
    VelaModel(data)
    stream = payload_of(read_model(data).operators[0]).stream
    changed = bytearray(stream)
    for command in read_commands(stream):
        if command.name == name:
            struct.pack_into("<HH", changed, command.offset, *replacement)
    with pytest.raises(ProgramFault, match=message):
        VelaModel(data.replace(stream, changed))


def test_an_lstm_keeps_its_state_in_the_arena():
    pytest.importorskip("tflite_micro")
    g = Graph(seed=0, runs=5)
    case, backend = g.case(g.lstm(g.input((1, 2, 5)), 4)), vela("ethos-u55-128")
    compiled = backend.compile(case.model)
    assert not compiled.cpu_operators
    found = [backend.run(compiled, list(run)).outputs for run in case.runs]
    np.testing.assert_array_equal(found, load_oracle("tflite-micro").run(case.model, case.runs))


@pytest.mark.parametrize("order", ["0123", "1203", "1302"])
def test_variables_behave_as_in_tflite_micro_in_any_order(order):
    pytest.importorskip("tflite_micro")
    g = Graph(seed=0, runs=4)
    case = g.case(g.previous(g.input((1, 8))))
    model = read_model(case.model)
    data = write_model(replace(model, operators=tuple(model.operators[int(place)] for place in order)))
    found = list(map(VelaModel(data).run, case.runs))
    np.testing.assert_array_equal(found, load_oracle("tflite-micro").infer(data, case.runs))
