"""The runs of the suite that the table compares, and the cases of each."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.vela_bugs.candidates import Entry
from benchmarks.vela_bugs.releases import Installer, locked
from benchmarks.vela_bugs.verdicts import SECONDS_FOR_A_CASE
from npu_conformance.core.configurations import DEFAULT, from_node_name
from npu_conformance.core.errors import BadInput
from npu_conformance.reporting.results import REPORT_FILE, load_results

TARGET = "vela-u55-128"
"""It chooses the cases, and is searched."""
SELECTIONS = {
    "smoke": ("--npu-suite=smoke",),
    "budget": ("--npu-budget=400", "--npu-configuration=all"),
    "standard": ("--npu-suite=standard", "--npu-configuration=all"),
}
SEARCH = "search"
_SEARCH_FLAGS = ("--npu-fuzz-for=10m", "--npu-configuration=all", f"--npu-timeout={SECONDS_FOR_A_CASE}")


def selected(column: str, directory: Path) -> list[Entry]:
    """The cases that pytest selects with the column's flags."""
    command = _pytest(directory, "--collect-only", *SELECTIONS[column])
    listing = subprocess.run(command, capture_output=True, text=True, cwd=directory, check=False)
    if listing.returncode:
        raise BadInput(f"pytest cannot list the cases of {column}:\n{listing.stdout[-2000:]}{listing.stderr}")
    configurations: dict[str, list[str]] = {}
    for line in listing.stdout.splitlines():
        if name := line.partition(".py::")[2]:
            case_id, _, configuration = from_node_name(name).partition(":")
            configurations.setdefault(case_id, []).append(configuration or DEFAULT)
    return [Entry(case_id, tuple(names)) for case_id, names in configurations.items()]


def search(installer: Installer, release: str) -> Path:
    """The folder of a whole search on the release. One that was stopped starts again."""
    folder = installer.directory / SEARCH / release
    done, log = folder / "finished", folder.with_name(f"{release}.log")
    with locked(folder, f"another search on Vela {release}"):
        if not done.exists():
            vela = f"--npu-option=executable={installer.vela(release)}"
            command = _pytest(installer.directory, "--tb=no", vela, f"--npu-report={folder}", *_SEARCH_FLAGS)
            print(f"searching Vela {release} for ten minutes; see {log}", file=sys.stderr, flush=True)
            with log.open("w") as output:
                status = subprocess.call(command, stdout=output, stderr=output, cwd=installer.directory)
            if status not in (0, 1):
                raise BadInput(f"the search on Vela {release} ended with status {status}; see {log}")
            done.touch()
    return folder


def findings(release: str, folder: Path) -> Iterator[Entry]:
    """Each shrunk case of a search, under the configuration in which it failed."""
    for verdict in load_results(folder / REPORT_FILE).verdicts:
        if verdict.reproducer:
            yield Entry(folder / verdict.reproducer, (verdict.configuration,), release)


def _pytest(directory: Path, *flags: str) -> Sequence[str]:
    return [sys.executable, "-m", "pytest", "-q", f"--rootdir={directory}", f"--npu-target={TARGET}", *flags]
