"""Results that a board wrote into exported case folders, some time ago and somewhere else."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from npu_conformance.backends.folders import FolderBackend, has_result_of, read_answer
from npu_conformance.core.case import Case
from npu_conformance.core.errors import BadInput
from npu_conformance.core.execution import Execution
from npu_conformance.core.files import find_file
from npu_conformance.core.folder import folder_name, is_case_folder, read_manifest
from reference_compiler.tflite.reader import read_model


class Recorded(FolderBackend):
    runs_any_model = False

    def __init__(self, dir: str | None = None, version: str = "") -> None:
        if dir is None:
            raise BadInput("say where the results are, with --npu-option dir=FOLDER")
        self.version = version
        # Where results were put this time says nothing about the target.
        self.settings: dict[str, object] = {}
        self._root = Path(str(dir)).expanduser().absolute()

    def start(self, timeout: float, oracle: Mapping[str, str]) -> None:
        if not self._root.is_dir():
            raise BadInput(f"{self._root}: no such folder")

    def execute(self, cases: Sequence[Case]) -> list[Execution]:
        return [read_answer(self._folder(case.id), case, read_model(case.model), True) for case in cases]

    def holds(self, case: Case) -> bool:
        return has_result_of(self._folder(case.id), case)

    def predates(self, case_id: str) -> bool:
        """Whether release 0.1 exported it, and without a folder for this case."""
        return self._is_of_first_release and not self._folder(case_id).exists()

    @cached_property
    def _is_of_first_release(self) -> bool:
        with suppress(BadInput, OSError):
            folders = list(filter(is_case_folder, self._root.iterdir()))
            return bool(folders) and not any("edition" in read_manifest(folder) for folder in folders)
        return False

    def _folder(self, case_id: str) -> Path:
        return self._root if is_case_folder(self._root) else find_file(self._root, folder_name(case_id))
