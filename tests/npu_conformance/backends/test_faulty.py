from dataclasses import replace

import pytest

from benchmarks.fault_power import caught_faults
from npu_conformance import Graph
from npu_conformance.authoring.suite import builtin_specs
from npu_conformance.backends.faulty import FAULTS
from npu_conformance.backends.faulty.backend import Faulty
from npu_conformance.backends.faulty.fault import Fault
from npu_conformance.judging.compare_outputs import same_outputs
from npu_conformance.oracles import load_oracle
from reference_compiler.tflite.operators import DESCRIPTIONS

KINDS = {
    *("dialect", "rounding", "zero_point", "saturation", "border", "channels", "batch", "operands"),
    *("layout", "unwritten", "nondeterministic", "fusion", "state", "unknown"),
}


def test_faults_of_every_kind_are_shipped():
    assert len(FAULTS) >= 45
    assert {fault.kind for fault in FAULTS.values()} == KINDS
    assert all(fault.summary and set(fault.operators) <= set(DESCRIPTIONS) for fault in FAULTS.values())


def test_the_machinery_adds_no_error_of_its_own():
    """Or a fault would be caught for the wrong reason."""
    harmless = Fault("harmless", "", tuple(DESCRIPTIONS), "", lambda site: True, lambda step: step.run())
    for spec in builtin_specs("smoke")[::3]:
        assert list(caught_faults(spec.build(), [harmless])) == [], spec.id


@pytest.mark.parametrize(("kernel", "exact"), [(1, True), (3, False)])
def test_a_backend_is_wrong_only_where_its_trigger_is(kernel, exact):
    g = Graph(seed=0)
    x = g.conv2d(g.input((1, 6, 6, 4), scale=0.1, zero_point=-50), filters=4, kernel=kernel)
    case = g.case(g.max_pool2d(x, 2), id="x")
    backend = Faulty("conv-pads-with-zero")
    outputs = backend.run(backend.compile(case.model), list(case.runs[0])).outputs
    assert same_outputs(outputs, load_oracle("litert").run(case.model, case.runs)[0]) == exact
    assert (
        bool(list(caught_faults(replace(case, runs=case.runs[:1]), [FAULTS["conv-pads-with-zero"]]))) != exact
    )


def test_an_unknown_fault_gets_the_nearest_name():
    with pytest.raises(ValueError, match="conv-pads-with-zero"):
        Faulty("conv-pads-with-zeros")
