"""A reproducer: a case folder that also explains itself to someone who does not have this suite."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from npu_conformance.core.description import RunDescription
from npu_conformance.core.folder import REPRODUCERS, folder_name, write_case_folder
from npu_conformance.core.verdict import Verdict
from npu_conformance.judging.compare_outputs import worst_values, wrong_form
from npu_conformance.judging.trial import Trial
from reference_compiler.tflite.model import Tensor

SCRIPT = "check.py"
_VALUES = 10
_OUTPUT_LINES = 25


def write_reproducer(report: Path, failure: Verdict, smallest: Trial, run: RunDescription) -> str:
    """Returns its path within the report. `failure` is the verdict on the case that it was shrunk from."""
    assert smallest.expected is not None
    path = f"{REPRODUCERS}/{folder_name(failure.id)}"
    texts = {
        "README.md": "\n\n".join(_paragraphs(failure, smallest, run)) + "\n",
        SCRIPT: (files(__package__) / "standalone.py").read_text(encoding="utf-8"),
    }
    oracle = {"name": run.oracle, "version": run.oracle_version}
    write_case_folder(report / path, smallest.case, smallest.expected, oracle, texts, smallest.actual or ())
    return path


def _paragraphs(failure: Verdict, smallest: Trial, run: RunDescription) -> Iterator[str]:
    model, verdict, diagnosis = smallest.model, smallest.verdict, failure.diagnosis
    assert model is not None
    assert smallest.expected is not None
    yield f"# A reproducer of one {verdict.outcome}"
    facts = [
        ("backend", f"{run.target} {run.target_version}"),
        *(
            ("option", f"{key} = {value}")
            for key, value in run.configurations.get(failure.configuration, run.settings).items()
        ),
        ("oracle", f"{run.oracle} {run.oracle_version}, reference kernels"),
        ("cut from", failure.id),
        ("result", verdict.message),
        ("cause", diagnosis.text if diagnosis else ""),
    ]
    yield _verbatim("\n".join(f"{label:10}{text}" for label, text in facts if text))
    yield "## The model"
    yield _verbatim(
        "\n".join(
            f"{operator.name}: {_listed(operator.inputs)} -> {_listed(operator.outputs)}"
            + "".join(f"\n  {name} = {value}" for name, value in operator.options.items())
            for operator in model.operators
        )
    )
    if smallest.actual and not wrong_form(smallest.expected[: len(smallest.actual)], smallest.actual):
        yield "## The largest differences"
        rows = (
            f"| {each.run} | {each.output} | {list(each.index)} | {each.expected:.10g} | {each.got:.10g} |"
            for each in worst_values(smallest.expected, smallest.actual, _VALUES)
        )
        yield "\n".join(
            ["| Run | Output | Index | Expected | Actual |", "| ---: | ---: | --- | ---: | ---: |", *rows]
        )
    if verdict.backend_output:
        yield "## What the backend printed"
        yield _verbatim("\n".join(verdict.backend_output.splitlines()[-_OUTPUT_LINES:]))
    yield "## To see it yourself"
    if smallest.case.sequence:
        yield "The model has state. Load it once, and run the folders in the order of their numbers."
    yield f"""Each `run_R` folder is one inference of `model.tflite`. It has the inputs (`input_I.bin`), the
oracle's outputs (`expected_I.bin`), and any that the backend gave (`actual_I.bin`). They are raw,
little-endian and row-major, with the shapes and types in `case.json`.

```sh
pip install numpy ai-edge-litert
python {SCRIPT}
```

That runs the model on LiteRT's reference kernels, and compares both with its result. To check a new
build, have it write its outputs to `run_R/output_I.bin`, which take the place of the recorded ones."""


def _listed(tensors: Sequence[Tensor]) -> str:
    return ", ".join(f"{tensor.stored_type}{list(tensor.shape)}" for tensor in tensors) or "nothing"


def _verbatim(text: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    shown = "".join(each if each.isprintable() or each == "\n" else " " for each in text)
    return f"{fence}text\n{shown}\n{fence}"
