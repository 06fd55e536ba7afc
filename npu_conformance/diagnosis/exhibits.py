"""A failure with its model, inputs and outputs, as bytes that can cross to another host or wait on disk."""

from __future__ import annotations

import io
import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from npu_conformance.core.case import Case, Run
from npu_conformance.core.errors import BadInput
from npu_conformance.core.folder import EXHIBITS, folder_name
from npu_conformance.core.records import Table
from npu_conformance.core.verdict import Verdict
from npu_conformance.judging.trial import Trial
from reference_compiler.tflite.reader import read_model

_FORMAT = 1


@dataclass(frozen=True)
class Exhibit:
    trial: Trial
    located: bool = False
    """It is only the operators that the failure was traced to."""

    def pack(self) -> bytes:
        trial = self.trial
        roles = {"inputs": trial.case.runs, "expected": trial.expected, "actual": trial.actual}
        arrays: dict[str, Any] = {
            f"{role}_{number}_{index}": values
            for role, runs in roles.items()
            for number, run in enumerate(runs or ())
            for index, values in enumerate(run)
        }
        record = {
            "format": _FORMAT,
            "verdict": trial.verdict.to_json(),
            "located": self.located,
            "doubt": trial.doubt,
            "sequence": trial.case.sequence,
            **{role: runs and list(map(len, runs)) for role, runs in roles.items()},
        }
        file = io.BytesIO()
        np.savez(file, record=_raw(json.dumps(record).encode()), model=_raw(trial.case.model), **arrays)
        return file.getvalue()

    @classmethod
    def unpack(cls, data: bytes) -> Exhibit:
        try:
            arrays = np.load(io.BytesIO(data))
            record, model = json.loads(arrays["record"].tobytes()), arrays["model"].tobytes()

            def runs(role: str) -> tuple[Run, ...]:
                counts = enumerate(record[role])
                return tuple(
                    tuple(arrays[f"{role}_{run}_{i}"] for i in range(count)) for run, count in counts
                )

            verdict = Table(record["verdict"], "its verdict").record(Verdict)
            case = Case(verdict.own_id, model, runs("inputs"), may_saturate=True)
            case = replace(case, afresh=case.stateful and not record.get("sequence"))
            actual = record["actual"] and runs("actual")
            trial = Trial(case, verdict, read_model(model), runs("expected"), actual, doubt=record["doubt"])
        except (BadZipFile, EOFError, KeyError, ValueError) as error:
            raise BadInput(f"its file in {EXHIBITS} is damaged: {error}") from None
        return cls(trial, record["located"])


def _raw(data: bytes) -> Any:
    return np.frombuffer(data, np.uint8)


class Exhibits:
    """Those that wait for a diagnosis or a reproducer, in a report's folder, by case id."""

    def __init__(self, report: Path) -> None:
        self._folder = report / EXHIBITS

    def __contains__(self, case_id: str) -> bool:
        return self._path(case_id).is_file()

    def get(self, case_id: str) -> bytes | None:
        return self._path(case_id).read_bytes() if case_id in self else None

    def put(self, case_id: str, packed: bytes) -> None:
        """One that cannot be kept costs only a diagnosis, and the report says that it is missing."""
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            draft = self._folder / "draft"
            draft.write_bytes(packed)
            draft.replace(self._path(case_id))

    def drop(self, case_id: str) -> None:
        self._path(case_id).unlink(missing_ok=True)

    def keep_only(self, case_ids: Sequence[str]) -> None:
        kept = set(map(self._path, case_ids))
        with suppress(OSError):
            for path in set(self._folder.iterdir()) - kept:
                path.unlink()
            self._folder.rmdir()
            self._folder.parent.rmdir()

    def copy_from(self, other: Exhibits, case_ids: Sequence[str]) -> None:
        for case_id in filter(other.__contains__, case_ids):
            self._folder.mkdir(parents=True, exist_ok=True)
            with suppress(shutil.SameFileError):
                shutil.copyfile(other._path(case_id), self._path(case_id))

    def _path(self, case_id: str) -> Path:
        return self._folder / f"{folder_name(case_id)}.npz"
