"""Backends that are handed whole cases, and answer in case folders."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from npu_conformance.core.case import Case
from npu_conformance.core.errors import BadInput, did_you_mean
from npu_conformance.core.execution import CaseFailed, Execution, cycle_count, metric_values
from npu_conformance.core.files import check_format, find_file, read_bytes, read_json_object
from npu_conformance.core.folder import FORMAT, RESULT, SEQUENCE_FORMAT, read_tensor, tensor_path
from npu_conformance.core.metrics import Metrics
from npu_conformance.core.records import Table
from npu_conformance.core.verdict import Outcome
from reference_compiler.tflite.model import Array, Model, Tensor
from reference_compiler.tflite.reader import read_model

_RESULT_KEYS = {
    "format": "",
    "digest": "",
    "cycles": r"(num|n|total|npu)?cycles?(count|total)?",
    "cpu_operators": (
        r"(num|n)?((cpu|host|fallback)+(PARTS)(list|count|names?)?|(PARTS)?oncpu|(cpu)?fallbacks?)"
    ),
    "unsupported": r"(is)?(not|un)?supported(reason|PARTS)?|skip(ped)?",
}
"""Each with the other ways to say it, in letters alone."""
_PARTS = "ops?|operators?|operations?|layers?|nodes?|kernels?"
_NO_REASON = ("false", "true", "no", "yes", "0", "1", "none", "null", "nil", "n/a", "-", "")


class FolderBackend(ABC):
    batch = 1
    runs_any_model = True

    @abstractmethod
    def start(self, timeout: float, oracle: Mapping[str, str]) -> None:
        """Called once, with the seconds allowed for a case, and the oracle's name and version."""

    @abstractmethod
    def execute(self, cases: Sequence[Case]) -> list[Execution]: ...


def read_answer(folder: Path, case: Case, model: Model, digest_required: bool = False) -> Execution:
    """What a backend has left in a case folder."""
    result = read_result(folder, case, digest_required)
    if result.failure:
        return result
    try:
        runs = tuple(_read_run(folder, run, model) for run in range(len(case.runs)))
    except CaseFailed as failed:
        # A program that hands a model back to the CPU may well write no outputs.
        return result if result.cpu_operators else failed.execution
    return replace(result, outputs=runs)


def read_result(folder: Path, case: Case, digest_required: bool = False) -> Execution:
    path = find_file(folder, RESULT)
    try:
        _refuse_misnamed(path)
        if not digest_required and not path.exists():
            return Execution()
        return _parse_result(path, case, digest_required)
    except BadInput as error:
        return Execution(failure=Outcome.ERROR, stage="run", message=str(error))


def has_result_of(folder: Path, case: Case) -> bool:
    with suppress(BadInput):
        result = read_json_object(path := find_file(folder, RESULT))
        digest = Table(result, str(path)).allow(_RESULT_KEYS, others=True).values.get("digest")
        return _is_of(case, str(digest).lower())
    return False


def _refuse_misnamed(result: Path) -> None:
    """Beside a result.json, only a file that it does not account for could hide anything."""
    given = read_bytes(result) if result.is_file() else b""
    unsaid = [key for key in (b'"cycles', b'"cpu_op', b'"unsupp') if key not in given]
    for path in result.parent.glob("*"):
        is_alike = path != result and path.is_file() and did_you_mean(path.name, [RESULT], closeness=0.85)
        if is_alike and any(key in read_bytes(path) for key in unsaid):
            raise BadInput(f"{path}: the suite reads no such file; did you mean {RESULT!r}?")


def _parse_result(path: Path, case: Case, digest_required: bool) -> Execution:
    if not path.exists():
        raise BadInput(f"{path} is missing: there is no recorded result for this case")
    result = Table(read_json_object(path), str(path)).allow(_RESULT_KEYS, others=True).values
    for key, value in result.items():
        # Keys of the vendor's own are welcome, but a misspelt `cpu_operators` would hide a fallback.
        if key not in _RESULT_KEYS and _claims(key, value) and (hint := _meant(key, result)):
            raise BadInput(f"{path}: unknown key {key!r}{hint}")
    # A script may copy the format from case.json.
    check_format(result, SEQUENCE_FORMAT, path, oldest=FORMAT)
    digest = result.get("digest")
    if digest is None and digest_required:
        raise BadInput(f"{path}: it has no digest; copy the one in case.json")
    if digest is not None and not _is_of(case, str(digest).lower()):
        raise BadInput(
            f"{path}: its digest is not this case's, so it is the result of another model or other inputs"
        )
    if reason := result.get("unsupported"):
        if reason is not True and (not isinstance(reason, str) or reason.strip().lower() in _NO_REASON):
            wanted = "a reason in words; leave it out for a case that ran"
            raise BadInput(f"{path}: 'unsupported' is {json.dumps(reason)}, but it must be {wanted}")
        message = reason if isinstance(reason, str) else "the backend gave no reason"
        return Execution(failure=Outcome.UNSUPPORTED, stage="compile", message=message)
    on_cpu = result.get("cpu_operators")
    if not isinstance(on_cpu, list | None):
        raise BadInput(f"{path}: cpu_operators must be a list of names")
    try:
        cycles = cycle_count(result.get("cycles"), "run")
    except CaseFailed as error:
        raise BadInput(f"{path}: {error}") from None
    signals = result.get("signals")
    return Execution(
        cycles=cycles,
        metrics=_metrics(result.get("metrics")),
        cpu_operators=tuple(map(str, on_cpu or ())),
        signals=frozenset(map(str, signals if isinstance(signals, list) else ())),
    )


def _metrics(given: object) -> Metrics:
    """A vendor may already use this key in their own way. The gate fails for a metric that has gone."""
    metrics: dict[str, float] = {}
    for name, value in given.items() if isinstance(given, dict) else ():
        with suppress(CaseFailed):
            metrics |= metric_values({name: value}, "run")
    return metrics


def _claims(key: str, value: object) -> bool:
    """`"skipped": false` and `"supported": true` say that all went well, so they can hide nothing."""
    return value is not True if re.fullmatch("(is_?)?supported", key.lower()) else bool(value)


def _meant(key: str, result: Mapping[str, object]) -> str:
    """A hint, if the key looks like one of ours. Beside `cycles` itself, `npu_cycles` is the vendor's."""
    letters = re.sub(r"[^a-z]", "", key.lower())
    for known, spellings in _RESULT_KEYS.items():
        # An empty list of ours does not make up for a list of theirs.
        answered = known in result and not (result[known] == [] and isinstance(result[key], list))
        if spellings and not answered and re.fullmatch(spellings.replace("PARTS", _PARTS), letters):
            return f"; did you mean {known!r}?"
    absent = [known for known in _RESULT_KEYS if known not in result]
    return did_you_mean(key, _RESULT_KEYS, closeness=0.85) or did_you_mean(key, absent, closeness=0.83)


def _is_of(case: Case, digest: str) -> bool:
    return digest == case.digest or digest in case.earlier_digests(read_model(case.model))


def _read_run(folder: Path, run: int, model: Model) -> tuple[Array, ...]:
    count = len(model.outputs)
    if (surplus := tensor_path(folder, run, "output", count)).exists():
        message = f"wrong number of outputs: the model has {count}, but the backend wrote {surplus}"
        raise CaseFailed(Outcome.MISMATCH, message, "compare")
    paths = [tensor_path(folder, run, "output", index) for index in range(count)]
    return tuple(map(_read_output, paths, model.outputs))


def _read_output(path: Path, tensor: Tensor) -> Array:
    if not path.is_file():
        raise CaseFailed(Outcome.ERROR, f"{path} is missing: the backend did not write this output")
    try:
        return read_tensor(path, tensor)
    except BadInput as error:
        raise CaseFailed(Outcome.MISMATCH, str(error), "compare") from None
