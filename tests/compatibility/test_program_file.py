"""A program of each format with LiteRT's outputs, and a .tarch file. Never write these again."""

from pathlib import Path

import numpy as np

from reference_compiler import Program, run_program
from reference_compiler.machine.architecture import Architecture, load_architecture


def test_an_old_program_gives_the_same_outputs_and_cycles():
    program = Program.from_bytes(Path(__file__).with_name("program.npu").read_bytes())
    assert program.passes[:2] == (("CONV_2D",), ("DEPTHWISE_CONV_2D", "TANH"))
    with np.load(Path(__file__).with_name("program_tensors.npz")) as tensors:
        execution = run_program(program, [tensors["input"]])
        for number in range(2):
            np.testing.assert_array_equal(
                execution.outputs[number], tensors[f"expected_{number}"], strict=True
            )
    assert execution.cycles == 3810


def test_a_program_of_format_2_carries_its_state():
    program, state = Program.from_bytes(Path(__file__).with_name("program_2.npu").read_bytes()), None
    with np.load(Path(__file__).with_name("program_2_tensors.npz")) as tensors:
        for *inputs, expected in zip(tensors["values"], tensors["indices"], tensors["expected"], strict=True):
            execution = run_program(program, inputs, state=state)
            np.testing.assert_array_equal(execution.outputs[0], expected, strict=True)
            state = execution.state
    assert execution.cycles == 1668


def test_an_old_tarch_file_gives_the_same_geometry():
    expected = Architecture("board", 12, 65536, 32768, 1024, 128, 2, 4, "FP32B16")
    assert load_architecture(Path(__file__).with_name("board.tarch")) == expected
