"""Reads the lists of published fixes."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.vela_bugs.releases import order
from benchmarks.vela_bugs.signature import SYMPTOMS, Signature
from benchmarks.vela_bugs.words import known_words
from npu_conformance.core.errors import BadInput
from npu_conformance.features.conditions import Condition


@dataclass(frozen=True, eq=False, repr=False)
class Fix:
    """It has no `repr`, so that no traceback or failed assertion shows an unread one."""

    id: str
    commit: str
    description: str
    since: str
    fixed_in: str
    signature: Signature
    unread: bool = False
    absent: str = ""
    """The evidence that no model can meet the bug in any release."""

    def is_missing_from(self, release: str) -> bool:
        """Whether that release has the bug."""
        return order(self.since) <= order(release) < order(self.fixed_in)


def published_fixes() -> list[Fix]:
    folder = Path(__file__).parent
    return read_fixes(folder / "fixes.toml") + read_fixes(folder / "unread.toml", unread=True)


def read_fixes(path: Path, unread: bool = False) -> list[Fix]:
    fixes = []
    for number, entry in enumerate(tomllib.loads(path.read_text(encoding="utf-8"))["fix"], 1):
        try:
            fixes.append(Fix(**entry | {"signature": _signature(entry["signature"])}, unread=unread))
        except (KeyError, TypeError, ValueError) as error:
            raise BadInput(f"{path}: fix {number}: {error}") from None
    return fixes


def _signature(table: dict[str, Any]) -> Signature:
    lists: dict[str, Any] = {key: tuple(value) for key, value in table.items() if isinstance(value, list)}
    lists |= {key: tuple(Condition.of(**each) for each in table.get(key, ())) for key in ("chain", "also")}
    signature = Signature(**table | lists)
    words = {word for condition in (*signature.chain, *signature.also) for word in condition.terms}
    if unknown := (words - known_words()) | (set(signature.symptoms) - set(SYMPTOMS)):
        raise ValueError(f"unknown word {min(unknown)!r}")
    if not signature.chain:
        raise ValueError("its chain is empty")
    return signature
