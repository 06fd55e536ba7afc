"""An operator can be described, built, fuzzed and have cases with no lowering and no evaluator kernel."""

import importlib
import pkgutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest


def test_an_operator_needs_no_lowering():
    """In a process of its own, so that every table is made with the operator there."""
    subprocess.run([sys.executable, __file__], check=True)


def add_sqrt():
    """The three lines that its author would add: a description, the builder's arithmetic, and a move."""
    from reference_compiler.tflite.operators import DESCRIPTIONS

    DESCRIPTIONS["SQRT"] = replace(DESCRIPTIONS["RSQRT"], name="SQRT")
    from npu_conformance.authoring.layers import activations
    from npu_conformance.authoring.moves import MOVES

    activations._FUNCTIONS["sqrt"] = np.sqrt
    MOVES["SQRT"] = lambda s, x: s.g.activation(s.g.activation(x, "relu"), "sqrt")


def check_sqrt():
    import reference_compiler
    from npu_conformance import Graph
    from npu_conformance.authoring.fuzz import fuzz_spec
    from npu_conformance.oracles import load_oracle
    from reference_compiler.lowering.documentation import page
    from reference_compiler.tflite.reader import read_model

    for module in pkgutil.walk_packages(reference_compiler.__path__, "reference_compiler."):
        if not any(part in module.name for part in ("__main__", ".emulator.core.", ".mlir.")):
            importlib.import_module(module.name)

    g = Graph(dtype="int16")
    x = g.conv2d(g.input((1, 4, 4, 2)), 3, 3, activation="relu")
    case = g.case(x, y := g.activation(x, "sqrt", range=(0, 4)))
    source, roots = load_oracle("litert").run(case.model, case.runs)[0]
    np.testing.assert_allclose(roots * y.scale, np.sqrt(source * x.scale), atol=y.scale)
    with pytest.raises(reference_compiler.UnsupportedModel, match=r"SQRT \(operator 1\): .* does not have"):
        reference_compiler.compile_model(case.model)
    assert "cases for SQRT, which the compiler refuses" in "".join(page())

    models = (read_model(fuzz_spec(0, index).build().model) for index in range(300))
    assert any(operator.name == "SQRT" for model in models for operator in model.operators)


if __name__ == "__main__":
    add_sqrt()
    check_sqrt()
