"""Writing cases as folders, for a board with no Python or a compiler that starts from TOSA."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from npu_conformance.backends import BUILT_IN
from npu_conformance.core.configurations import DEFAULT
from npu_conformance.core.errors import BadInput
from npu_conformance.core.folder import RESULT, folder_name, write_case_folder
from npu_conformance.core.protocol import Unsupported
from npu_conformance.hosting.oracle_process import OracleFailure
from npu_conformance.judging.layers import layer_case, layer_id
from npu_conformance.judging.preparation import Preparer
from npu_conformance.judging.trial import Trial
from npu_conformance.targets.target import Target

TOSA = "model.tosa.mlir"
NO_TOSA = "model.tosa.unsupported"
"""In place of the TOSA, with the reason."""

_ANSWER = re.compile(rf"output_\d+\.bin|{re.escape(RESULT)}", re.IGNORECASE)


def check_export_folder(folder: Path) -> None:
    """Old outputs beside new inputs could be taken for a board's answer."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise BadInput(f"{nearest}: not a folder")
    if not os.access(nearest, os.W_OK):
        raise BadInput(f"{nearest}: permission denied")
    for parent, _, names in os.walk(folder):
        for name in filter(_ANSWER.fullmatch, names):
            raise BadInput(
                f"{folder} holds old outputs, such as {Path(parent, name)}: export to a new folder"
            )


def require_tosa() -> None:
    if command := BUILT_IN["dataflow"].install_command:
        raise BadInput(f"--npu-export-tosa needs an extra that is not installed: {command}")


def export_case(
    trial: Trial,
    root: Path,
    preparer: Preparer,
    target: Target | None,
    selected: Collection[str],
    tosa: bool = False,
) -> None:
    trials = [trial]
    if target and target.entry is BUILT_IN["recorded"]:
        verdicts = map(trial.verdict.under, target.configurations or [DEFAULT])
        if target.tolerance.graph.allows or any(map(target.tolerance.own, verdicts)):
            trials += _layers(trial, preparer, selected)
    for each in trials:
        if each.expected is not None:
            folder = root / folder_name(each.case.id)
            extra = _tosa(each.case.model, preparer.oracle.dialect) if tosa else {}
            try:
                write_case_folder(folder, each.case, each.expected, preparer.oracle.label, extra)
            except OSError as error:
                raise BadInput(f"{folder}: {error.strerror}") from None


def _layers(trial: Trial, preparer: Preparer, selected: Collection[str]) -> list[Trial]:
    """A graph is within tolerance only if its layers are, and a recording cannot be asked for them later.

    Those that are `selected` are cases of their own.
    """
    case, model = trial.case, trial.model
    layers: list[Trial] = []
    if model and len(model.operators) > 1:
        with suppress(OracleFailure):
            activations = preparer.oracle.activations(model, case.runs, case.model, case.afresh)
            for index in range(len(model.operators)):
                if layer_id(case.id, model, index) not in selected:
                    with suppress(Unsupported):
                        layers.append(preparer.prepare(layer_case(case, model, index, activations)))
    return layers


def _tosa(model: bytes, dialect: str) -> dict[str, str]:
    from npu_conformance.backends.dataflow import to_tosa

    try:
        return {TOSA: to_tosa(model, dialect)}
    except Unsupported as reason:
        return {NO_TOSA: f"{reason}\n"}
