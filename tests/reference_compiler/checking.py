"""Compiles a case and holds the result against LiteRT."""

import numpy as np
import pytest

from npu_conformance.oracles import load_oracle
from reference_compiler import run_program
from reference_compiler.driver import resolve_options, run_pipeline
from reference_compiler.lowering.operators import LOWERINGS
from reference_compiler.machine.architecture import Architecture
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.reader import read_model


def is_lowered(names):
    """False if the suite knows one of these operators and the compiler does not yet."""
    return all(name in LOWERINGS for name in names if name in DESCRIPTIONS)


def geometry(array_size=8, local=256, accumulators=32, dram=2**20):
    return Architecture("tiny", array_size, dram, dram, local, accumulators)


def assert_matches(program, case, **options):
    state = None
    for run, expected in zip(case.runs, load_oracle("litert").run(case.model, case.runs), strict=True):
        execution = run_program(program, list(run), state=state, **options)
        state = execution.state
        for actual, wanted in zip(execution.outputs, expected, strict=True):
            np.testing.assert_array_equal(actual, wanted, err_msg=case.id, strict=True)
    return execution


def exact(case, target="ultra96v2", **options):
    """The program, once it has given the oracle's outputs and the IR was sound after every pass."""
    return compiled(case, target, **options).program


def compiled(case, target="ultra96v2", **options):
    """The compiler's whole state, likewise."""
    if not is_lowered(operator.name for operator in read_model(case.model).operators):
        pytest.skip("an operator is described and has no lowering yet")
    compilation = run_pipeline(case.model, resolve_options(target, **options), verify=True)
    assert_matches(compilation.program, case)
    return compilation
