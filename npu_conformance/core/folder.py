"""The case folder: one layout for exports, commands, recorded results and reproducers."""

from __future__ import annotations

import hashlib
import json
import math
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from npu_conformance.core.case import Case, Run
from npu_conformance.core.errors import BadInput
from npu_conformance.core.files import check_format, find_file, read_bytes, read_json_object
from reference_compiler.tflite.model import Array, InvalidModel, Model, Tensor
from reference_compiler.tflite.reader import read_model

FORMAT = 1
SEQUENCE_FORMAT = 2
"""Only for a sequence, so that a reader that would start each run afresh refuses it, and no other folder."""
EDITION = 2
"""Of the set of cases that can be exported. Release 0.1 wrote none."""
MANIFEST = "case.json"
MODEL = "model.tflite"
RESULT = "result.json"
REPRODUCERS = "failures"
"""Where a report keeps its case folders."""
EXHIBITS = f"{REPRODUCERS}/waiting"
"""Where it keeps the failures that are yet to be diagnosed or shrunk, which hold weights too."""

_PLAIN_ID = re.compile(r"([a-z0-9_]+)(?:\[([a-z0-9_.+-]*[a-z0-9_])\])?")
_LONGEST_NAME = 120


def folder_name(case_id: str) -> str:
    """A name that is safe in a shell, and differs between ids even where letter case does not count."""
    if len(case_id) <= _LONGEST_NAME and (plain := _PLAIN_ID.fullmatch(case_id)):
        return "-".join(filter(None, plain.groups()))
    readable = re.sub(r"[^A-Za-z0-9_.]+", "-", case_id).strip("-.")[:_LONGEST_NAME]
    return f"{readable or 'case'}-{hashlib.sha256(case_id.encode()).hexdigest()[:8]}"


def tensor_path(folder: Path, run: int, role: str, index: int) -> Path:
    return find_file(find_file(folder, f"run_{run}"), f"{role}_{index}.bin")


def is_case_folder(folder: Path) -> bool:
    """True also of a folder that has lost its manifest, so that it is refused rather than passed over."""
    return find_file(folder, MANIFEST).is_file() or (
        (folder / MODEL).is_file() and (folder / "run_0").is_dir()
    )


def write_case_folder(
    folder: Path,
    case: Case,
    expected: Sequence[Run],
    oracle: Mapping[str, str],
    extra_files: Mapping[str, str] | None = None,
    actual: Sequence[Run] = (),
) -> None:
    """Writes the whole folder or none of it, in place of any case folder that is there."""
    if folder.exists() and not is_case_folder(folder) and (folder.is_file() or any(folder.iterdir())):
        raise BadInput(f"{folder}: it exists and is not a case folder, so it was not replaced")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".writing-") as scratch:
        draft = Path(scratch, "case")
        more = {"oracle": dict(oracle), "expected_digest": _digest(expected), "edition": EDITION}
        write_job(draft, case, read_model(case.model), more)
        _write_runs(draft, "expected", expected)
        # Not as outputs, which a board's script could take for its own.
        _write_runs(draft, "actual", actual)
        for name, text in (extra_files or {}).items():
            (draft / name).write_text(text, encoding="utf-8")
        if folder.exists():
            shutil.move(folder, Path(scratch, "replaced"))
        draft.rename(folder)


def write_job(folder: Path, case: Case, model: Model, more: Mapping[str, Any]) -> None:
    """A case folder with nothing in it about the expected values, for a backend to work in."""
    manifest = {"format": FORMAT, "id": case.id, "digest": case.digest, "runs": len(case.runs), **more}
    manifest["inputs"] = [_describe(tensor) for tensor in model.inputs]
    manifest["outputs"] = [_describe(tensor) for tensor in model.outputs]
    if case.sequence:
        manifest |= {"format": SEQUENCE_FORMAT, "sequence": True}
    if case.may_saturate:
        manifest["may_saturate"] = True
    folder.mkdir()
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
    (folder / MODEL).write_bytes(case.model)
    _write_runs(folder, "input", case.runs)


def read_manifest(folder: Path) -> dict[str, Any]:
    path = find_file(folder, MANIFEST)
    manifest = read_json_object(path)
    check_format(manifest, SEQUENCE_FORMAT, path, oldest=FORMAT)
    if missing := [key for key in ("format", "id", "digest", "runs") if key not in manifest]:
        raise BadInput(f"{path}: it has no {missing[0]!r}")
    if not isinstance(manifest["id"], str) or not manifest["id"] or not manifest["id"].isprintable():
        raise BadInput(f"{path}: 'id' must be one line of text")
    if type(manifest["runs"]) is not int or manifest["runs"] < 1:
        raise BadInput(f"{path}: 'runs' must be a whole number, at least 1")
    if type(manifest.get("sequence", False)) is not bool:
        raise BadInput(f"{path}: 'sequence' must be true or false")
    return manifest


def read_case_folder(folder: Path, oracle: str | None = None) -> Case:
    """Expected files are checked for damage but never used: expected values come from the oracle."""
    manifest = read_manifest(folder)
    path = find_file(folder, MODEL)
    data = read_bytes(path)
    try:
        model = read_model(data)
    except InvalidModel as error:
        raise BadInput(f"{path}: {error}") from None
    runs = _read_runs(folder, "input", model.inputs, manifest["runs"])
    label = manifest.get("oracle")
    written_under = label.get("name") if isinstance(label, dict) else None
    notes = []
    if oracle and written_under and written_under != oracle:
        notes.append(f"the folder was written under the oracle {written_under}, and is judged by {oracle}")
    case = Case(manifest["id"], data, runs, tuple(notes), may_saturate=manifest.get("may_saturate") is True)
    if case.stateful and not manifest.get("sequence"):
        note = f"the model has state, but each run starts afresh, since {MANIFEST} does not say sequence"
        case = replace(case, afresh=True, notes=(*case.notes, note))
    if case.digest != str(manifest["digest"]).lower():
        what = f"{MODEL}, an input or 'sequence'" if case.stateful else f"{MODEL} or an input"
        raise BadInput(f"{folder}: {what} has changed: the digest in {MANIFEST} does not match")
    if "expected_digest" in manifest and tensor_path(folder, 0, "expected", 0).exists():
        expected = _read_runs(folder, "expected", model.outputs, manifest["runs"])
        if _digest(expected) != manifest["expected_digest"]:
            raise BadInput(f"{folder}: an expected file has changed: its digest in {MANIFEST} does not match")
    return case


def read_tensor(path: Path, tensor: Tensor) -> Array:
    dtype = np.dtype(tensor.dtype)
    size = math.prod(tensor.shape) * dtype.itemsize
    # The size comes first, so that a runaway file is never loaded.
    if path.is_file() and (found := path.stat().st_size) != size:
        raise BadInput(f"{path}: wrong size: {found} bytes, but {dtype} of shape {tensor.shape} takes {size}")
    return np.frombuffer(read_bytes(path), dtype.newbyteorder("<")).astype(dtype).reshape(tensor.shape)


def _read_runs(folder: Path, role: str, tensors: Sequence[Tensor], count: int) -> tuple[Run, ...]:
    return tuple(
        tuple(read_tensor(tensor_path(folder, run, role, i), tensor) for i, tensor in enumerate(tensors))
        for run in range(count)
    )


def _write_runs(folder: Path, role: str, runs: Sequence[Run]) -> None:
    for number, run in enumerate(runs):
        run_folder = folder / f"run_{number}"
        run_folder.mkdir(exist_ok=True)
        for index, values in enumerate(run):
            (run_folder / f"{role}_{index}.bin").write_bytes(_raw(values))


def _raw(values: Array) -> bytes:
    return values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()


def _digest(runs: Sequence[Run]) -> str:
    return hashlib.sha256(b"".join(_raw(values) for run in runs for values in run)).hexdigest()


def _describe(tensor: Tensor) -> dict[str, Any]:
    quantization = tensor.quantization and {
        "scales": tensor.quantization.scales,
        "zero_points": tensor.quantization.zero_points,
        "axis": tensor.quantization.axis,
    }
    return {
        "shape": tensor.shape,
        "dtype": tensor.dtype,
        "bytes": tensor.nbytes,
        "quantization": quantization,
    }
