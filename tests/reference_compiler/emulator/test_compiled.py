"""What the compiler emits means the same to the core and to the plain model."""

from dataclasses import replace

import numpy as np
import pytest

from npu_conformance import Graph
from npu_conformance.authoring.fuzz import fuzz_spec
from reference_compiler import compile_model
from reference_compiler.emulator import RaceError, run_program
from reference_compiler.machine.encoding import decode, encode
from reference_compiler.machine.isa import Field, Opcode
from tests.reference_compiler.checking import exact
from tests.reference_compiler.emulator.agreement import agree
from tests.reference_compiler.emulator.plain_machine import PlainMachine, Stopped


def classifier(dtype):
    g = Graph(seed="classifier", dtype=dtype)
    x = g.conv2d(g.input((1, 6, 5, 3)), filters=6, kernel=3, activation="relu6")
    x = g.add(x, g.activation(g.depthwise_conv2d(x), "tanh"))
    x = g.average_pool2d(g.max_pool2d(x, kernel=2, stride=1), kernel=2)
    return g.case(g.softmax(g.fully_connected(g.reshape(x, (1, 24)), units=5)), id="classifier")


@pytest.mark.parametrize(
    ("dtype", "target", "threads", "latency"),
    [
        ("int8", "ultra96v2", 1, 1),
        ("int8", "cmoda7", 2, 8),
        ("int16", "pynqz1", 2, 2),
        ("uint8", "zcu104", 2, 1),
    ],
)
def test_a_compiled_network(dtype, target, threads, latency):
    case = classifier(dtype)
    plain = agree(compile_model(case.model, target, threads=threads), case.runs[0], latency)
    assert not plain.races()


@pytest.mark.full
@pytest.mark.parametrize("index", range(60))
def test_a_compiled_random_graph(index):
    case = fuzz_spec(0, index).build()
    program = exact(case, "pynqz1", threads=2)
    rng = np.random.default_rng(index)
    # The plain model has no host arithmetic, so a float port takes raw codes.
    codes = [
        np.frombuffer(rng.bytes(port.size), port.dtype).reshape(port.shape)
        if port.scale
        else case.runs[0][port.index]
        for port in program.inputs
    ]
    inputs = tuple(replace(port, index=number, scale=None) for number, port in enumerate(program.inputs))
    program = replace(program, inputs=inputs, outputs=tuple(replace(x, scale=None) for x in program.outputs))
    assert not agree(program, codes, latency=3).races()


def test_a_disabled_wait_is_a_race_exactly_when_it_was_needed():
    case = classifier("int8")
    program, inputs = compile_model(case.model, "ultra96v2", threads=2), case.runs[0]
    expected = run_program(program, inputs).outputs
    rows = decode(program.code)
    caught = 0
    for index in np.flatnonzero(rows[:, Field.OPCODE] == Opcode.WAIT):
        changed = rows.copy()
        changed[index, Field.C] = 0
        variant = replace(program, code=encode(changed))
        if _races(variant, inputs):
            with pytest.raises(RaceError):
                run_program(variant, inputs)
            caught += 1
        else:
            np.testing.assert_array_equal(run_program(variant, inputs, dram_latency=99).outputs, expected)
    assert caught > 5


def _races(program, inputs):
    plain = PlainMachine(program, inputs)
    try:
        plain.run()
    except Stopped:
        # It read too early even to find something stale.
        return True
    return bool(plain.races())
