import os
import re
from dataclasses import replace
from itertools import product as product_of
from pathlib import Path

import numpy as np
import pytest

from npu_conformance.oracles import ORACLES, OracleRefusal
from npu_conformance.oracles.defects import DEFECTS, known_defect, possible_defects
from npu_conformance.oracles.witnesses import Showing
from reference_compiler.tflite.model import Model, Quantization
from reference_compiler.tflite.writer import write_model
from tests.npu_conformance.oracles.runtimes import EVERY_ORACLE, installed
from tests.reference_compiler.tflite.samples import activation, constant, ramp, sample, single

X = activation((2, 2))
UNIT = Quantization.per_tensor(1, 0)


def product(source, weights, result, bias="int32"):
    """FULLY_CONNECTED by the identity, so that the output has the input's values."""
    x = replace(X, dtype=source, quantization=UNIT)
    model = single("FULLY_CONNECTED", x, constant(np.eye(2), weights, UNIT), constant([0, 0], bias, UNIT))
    y = replace(model.outputs[0], dtype=result)
    return Model((replace(model.operators[0], outputs=(y,)),), (x,), (y,))


def witnesses(name):
    """The defect's witness for each of its operators, in each type that the defect applies to."""
    defect = DEFECTS[name]
    dtypes = (
        ["int16"]
        if re.search("bias|alpha|int4|order", name)
        else ["int8"]
        if re.search("exp|pad", name)
        else ["int8", "int16"]
    )
    return [defect.witness(operator, dtype) for operator in defect.operators for dtype in dtypes]


PROBED = [name for name, defect in DEFECTS.items() if defect.witness]


@pytest.mark.parametrize("name", PROBED)
@pytest.mark.parametrize("runtime", EVERY_ORACLE)
def test_a_defect_is_refused_by_just_the_oracles_that_have_it(runtime, name):
    oracle, defect = installed(runtime), DEFECTS[name]
    showings = []
    for witness in witnesses(name):
        assert defect in [found for found, _, _ in possible_defects(witness.model)]
        showings.append(witness.shown_by(oracle.infer))
        data = write_model(witness.model)
        if showings[-1] is Showing.RIGHT:
            assert np.array_equal(oracle.run(data, [witness.run])[0][0], witness.right)
        else:
            reason = "a defect of the oracle" if showings[-1] is Showing.WRONG else "does not run it"
            with pytest.raises(OracleRefusal, match=reason):
                oracle.run(data, [witness.run])
    # Otherwise the witness is too weak, or the runtime has been mended and the manual is out of date.
    assert runtime not in defect.seen_in or Showing.RIGHT not in showings


def behaving(infer):
    """An oracle by LiteRT's name, whose every inference is `infer`."""
    return replace(installed("litert"), prepare=lambda data, model: infer)


@pytest.mark.parametrize("infer", [lambda run: run, lambda run: os.abort()], ids=["wrong", "aborts"])
def test_a_defect_is_found_in_a_runtime_not_known_to_have_it(infer):
    witness = witnesses("adjoint in rank 5")[0]
    with pytest.raises(OracleRefusal, match=r"a defect of the oracle litert: BATCH_MATMUL .* `adj_x`"):
        behaving(infer).run(write_model(witness.model), [witness.run])


def test_a_mended_runtime_is_trusted_again():
    witness = witnesses("per-channel matmul")[0]
    mended = behaving(lambda run: (witness.right,))
    assert mended.run(write_model(witness.model), [witness.run])[0][0] is witness.right


def test_a_runtime_that_refuses_the_witness_is_not_cleared_by_it():
    model = single("REVERSE_V2", activation((3, 3)), constant([0, 1]))

    def infer(run):
        if run[0].shape != (3, 3):
            raise RuntimeError("no such kernel")
        return run

    with pytest.raises(OracleRefusal, match="a defect of the oracle litert: REVERSE_V2"):
        behaving(infer).run(write_model(model), [ramp(model)])


@pytest.mark.parametrize(
    "name",
    sorted({name for defect in DEFECTS.values() for name in defect.operators} - {"SUM", "SPACE_TO_BATCH_ND"}),
)
def test_ordinary_uses_of_those_operators_are_not_refused(name):
    # The samples of int8 have a zero point.
    dtypes = ("int16", "int32") if name in ("NEG", "SCATTER_ND") else ("int8", "int16")
    dtypes = ("int8", "int32") if name == "GREATER" else dtypes
    for oracle, dtype in product_of(ORACLES, dtypes):
        assert known_defect(oracle, sample(name, dtype)) is None


@pytest.mark.parametrize(
    ("types", "refused"),
    [
        ("int8 int8 uint8 int32", True),
        ("uint8 int8 uint8 int32", True),
        ("int16 uint8 int16 int64", True),
        ("int8 int8 int8 int64", True),
        ("uint8 uint8 int16 int32", False),
        ("int16 int8 int16 int32", False),
        ("int16 int16 int16 int64", False),
        ("float32 int8 float32 float32", False),
        ("float32 float32 float32 float32", False),
    ],
)
def test_only_quantised_mixes_without_a_kernel_are_refused(types, refused):
    model = product(*types.split())
    assert bool(known_defect("litert", model)) == refused
    if refused:
        with pytest.raises(OracleRefusal, match="may misread a mix of types"):
            installed("litert").run(write_model(model), [(np.ones(X.shape, model.inputs[0].dtype),)])


def test_the_manual_lists_every_defect():
    manual = (Path(__file__).parents[3] / "docs/oracles.md").read_text(encoding="utf-8")
    for defect in DEFECTS.values():
        assert f"| {', '.join(defect.operators) or 'any other'} | {defect.effect} |" in manual
