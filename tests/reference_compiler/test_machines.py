"""All of `standard` and 20,000 random graphs on many machines, race check on. Each is built once."""

from collections import Counter

import numpy as np
import pytest

from npu_conformance.authoring.fuzz import fuzz_spec
from npu_conformance.authoring.suite import builtin_specs
from npu_conformance.oracles import load_oracle
from npu_conformance.oracles.errors import OracleRefusal
from reference_compiler import UnsupportedModel, run_program
from reference_compiler.driver import resolve_options, run_pipeline
from tests.reference_compiler.checking import geometry

pytestmark = pytest.mark.full

SHARDS = 100
SMALL = geometry(16, local=512, accumulators=128, dram=2**21)
CASCADING = {
    f"{name} at {latency}": resolve_options(target, threads=2, dram_latency=latency)
    for name, target in (("ultra96v2", "ultra96v2"), ("cmoda7", "cmoda7"), ("small", SMALL))
    for latency in (1, 16)
}


def check(case, expected, machines, tally):
    """On the small machine the IR is verified too. Only cmoda7 may refuse, and only for its DRAM."""
    for name, options in machines.items():
        where = f"{case.id} on {name}"
        try:
            program = run_pipeline(case.model, options, verify=name == "small at 16").program
        except UnsupportedModel as error:
            if "does not fit the DRAM of cmoda7" not in str(error):
                pytest.fail(f"{where}: {error}")
            tally[f"{name}: refused"] += 1
            continue
        except Exception as error:
            error.add_note(where)
            raise
        state = None
        for run, outputs in zip(case.runs, expected, strict=True):
            execution = run_program(program, list(run), state=state)
            state = execution.state
            for found, wanted in zip(execution.outputs, outputs, strict=True):
                assert found.dtype == wanted.dtype, where
                assert np.array_equal(found, wanted), where
        tally[f"{name}: exact"] += 1
        tally[f"{name}: cascades"] += bool(program.cascades)
        tally[f"{name}: in stripes"] += any(cascade.stripes > 1 for cascade in program.cascades)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_standard(shard, record_property):
    oracle, tally = load_oracle("litert"), Counter()
    specs = [spec for spec in builtin_specs("standard") if spec.family != "converter"][shard::SHARDS]
    for case in (spec.build() for spec in specs):
        machines = CASCADING | {"pynqz1": resolve_options("pynqz1")}
        check(case, oracle.run(case.model, case.runs), machines, tally)
    record_property("tally", dict(tally))
    assert tally["cmoda7 at 1: exact"] > 0.6 * len(specs)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_graphs(shard, record_property):
    """The geometries take turns, each at both latencies."""
    oracle, tally = load_oracle("litert"), Counter()
    for index in range(shard, 20_000, SHARDS):
        case = fuzz_spec(17, index).build()
        try:
            expected = oracle.run(case.model, case.runs)
        except OracleRefusal:
            tally["no oracle"] += 1
            continue
        turn = 2 * (index % 3)
        check(case, expected, dict(list(CASCADING.items())[turn : turn + 2]), tally)
    record_property("tally", dict(tally))
    assert tally["no oracle"] < 3
    assert tally["small at 16: cascades"] > tally["small at 16: exact"] / 3
