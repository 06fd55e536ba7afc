"""Runs the commands of examples/README.md as they are written there."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from npu_conformance.core.case import Case
from npu_conformance.core.folder import write_job
from reference_compiler.tflite.model import Model, Operator, Tensor
from reference_compiler.tflite.writer import write_model
from tests.reference_compiler.tflite.samples import constant

EXAMPLES = Path(__file__).parents[1] / "examples"
SCRIPTS = dict(re.findall(r"^## (\w+)$.*?```sh\n(.*?)```", (EXAMPLES / "README.md").read_text(), re.M | re.S))


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.iterdir() if path.is_dir()))
def test_example(name, tmp_path):
    if "cc " in SCRIPTS[name] and not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    copy = shutil.copytree(EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("exported", ".*"))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", SCRIPTS[name]], cwd=copy / name, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"\b[1-9]\d* exact", done.stdout)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_command_moves_bool_and_refuses_a_type_of_unknown_width(tmp_path):
    subprocess.run(["cc", "-o", tmp_path / "acme-run", EXAMPLES / "command/acme_run.c"], check=True)
    values = np.array([[1, 0, 0], [1, 1, 0]])
    for dtype in ("bool", "uint32"):
        x, y = Tensor("x", (2, 3), dtype), Tensor("y", (3, 2), dtype)
        model = Model((Operator("TRANSPOSE", (x, constant([1, 0])), (y,)),), (x,), (y,))
        write_job(tmp_path / dtype, Case(dtype, write_model(model), ((values.astype(dtype),),)), model, {})
        subprocess.run([tmp_path / "acme-run", tmp_path / dtype], check=True)
    assert list((tmp_path / "bool/run_0/output_0.bin").read_bytes()) == list(values.T.flat)
    assert "unsupported" in (tmp_path / "uint32/result.json").read_text()
