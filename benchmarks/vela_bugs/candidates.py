"""The cases that may show a bug: those of the suite, and the findings of a search."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.vela_bugs.fixes import Fix
from benchmarks.vela_bugs.signature import Subject
from npu_conformance.authoring.suite import builtin_specs
from npu_conformance.core.case import Case, CaseSpec
from npu_conformance.core.folder import read_case_folder


@dataclass(frozen=True)
class Entry:
    """A case as a column has it."""

    source: str | Path
    """A built-in case's id, or a case folder."""
    configurations: tuple[str, ...]
    found_on: str | None = None
    """The release on which a search found it."""

    def case(self) -> Case:
        return (
            read_case_folder(self.source) if isinstance(self.source, Path) else specs()[self.source].build()
        )


@dataclass(frozen=True)
class Candidate:
    entry: Entry
    digest: str
    fits: frozenset[str]
    """The ids of the fixes whose signatures its model fits."""

    def case(self) -> Case:
        return self.entry.case()


def examined(entry: Entry, fixes: Sequence[Fix]) -> Candidate:
    case = entry.case()
    subject = Subject(case.read())
    possible = (fix for fix in fixes if entry.found_on is None or fix.is_missing_from(entry.found_on))
    return Candidate(entry, case.digest, frozenset(f.id for f in possible if f.signature.fits_model(subject)))


@cache
def specs() -> dict[str, CaseSpec]:
    return {spec.id: spec for spec in builtin_specs()}
