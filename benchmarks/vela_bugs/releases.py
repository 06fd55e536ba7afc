"""The releases of Vela that the benchmark runs, and an environment for each."""

from __future__ import annotations

import fcntl
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from npu_conformance.core.errors import BadInput

SEARCHED = ("3.1.0", "3.5.0", "3.8.0", "3.12.0")
"""The search runs on these. Each listed bug is in at least one."""


class _Recipe(NamedTuple):
    needs_old_python: bool
    build_tools: tuple[str, ...] = ()
    """What must be in place first, since today's versions no longer build the release. None for a wheel."""


_SETUP_PY = _Recipe(True, ("numpy==1.19.5", "setuptools<60", "wheel", "setuptools_scm<6"))
_PYPROJECT = _Recipe(True, ("numpy==1.19.5", "setuptools>=61,<66", "wheel", "setuptools_scm[toml]<8"))
_RECENT = _Recipe(False, ("numpy<2", "setuptools>=65,<80", "wheel", "setuptools_scm[toml]<8"))
_RECIPES = {
    **{f"3.{minor}.0": _SETUP_PY for minor in range(1, 7)},
    **{f"3.{minor}.0": _PYPROJECT for minor in range(7, 10)},
    **{f"3.{minor}.0": _RECENT for minor in range(10, 13)},
    # 4.0 is left out: it has no wheel, and much C++ to compile.
    **dict.fromkeys(("4.1.0", "4.2.0", "4.3.0", "4.4.0", "4.4.1", "4.5.0"), _Recipe(False)),
}

RELEASES = tuple(_RECIPES)
"""Oldest first."""


def order(release: str) -> tuple[int, ...]:
    return tuple(int(part) for part in release.split("."))


def around(fixed_in: str) -> tuple[str, str]:
    """The last release here that is without a fix, and the first that has it."""
    before = [release for release in RELEASES if order(release) < order(fixed_in)]
    return before[-1], RELEASES[len(before)]


@contextmanager
def locked(folder: Path, waiting: str) -> Iterator[None]:
    """Several runs of the benchmark may share one directory."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"waiting for {waiting}", file=sys.stderr, flush=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@dataclass(frozen=True)
class Installer:
    directory: Path
    old_python: str

    def vela(self, release: str) -> Path:
        """The `vela` of the release's environment, which is made unless it is already whole."""
        folder = self.directory / "environments" / release
        done = folder / "installed"
        with locked(folder, f"another run to install Vela {release}"):
            if not done.exists():
                print(f"installing Vela {release}", file=sys.stderr, flush=True)
                shutil.rmtree(folder, ignore_errors=True)
                for command in install_commands(release, folder, self.old_python):
                    _call(command, f"Vela {release} could not be installed")
                done.touch()
        return folder / "bin" / "vela"


def install_commands(release: str, folder: Path, old_python: str) -> list[list[str]]:
    pip = [str(folder / "bin" / "python"), "-m", "pip", "install", "--quiet", "--no-compile"]
    vela = f"ethos-u-vela=={release}"
    recipe = _RECIPES[release]
    venv = [old_python if recipe.needs_old_python else sys.executable, "-m", "venv", str(folder)]
    if recipe.build_tools:
        return [venv, [*pip, *recipe.build_tools], [*pip, "--no-build-isolation", vela]]
    # Under numpy 2 they have further bugs, which are not on the list.
    return [venv, [*pip, "--only-binary=:all:", vela, "numpy<2"]]


def _call(command: list[str], failure: str) -> None:
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError as error:
        raise BadInput(f"{failure}: {command[0]}: {error.strerror}; see --old-python") from None
    if done.returncode:
        raise BadInput(f"{failure}: {' '.join(command)}\n{done.stderr.strip()[-2000:]}")
