"""Runs the suite on old releases of Vela, and counts the published bugs that it catches.

Environments, searches and verdicts are kept in DIR. Run it again to take up the work where it stopped.
"""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path

from tqdm import tqdm

from benchmarks.vela_bugs.candidates import Candidate, Entry, examined
from benchmarks.vela_bugs.columns import SEARCH, SELECTIONS, TARGET, findings, search, selected
from benchmarks.vela_bugs.fixes import Fix, published_fixes
from benchmarks.vela_bugs.releases import SEARCHED, Installer, around
from benchmarks.vela_bugs.scoring import Plan, Result, caught
from benchmarks.vela_bugs.table import Score, by_name, table
from benchmarks.vela_bugs.verdicts import Verdicts
from npu_conformance.core.errors import BadInput
from npu_conformance.ethos_u.payload import ACCELERATORS
from npu_conformance.hosting.stopping import RunStopped

_COLUMNS = (*SELECTIONS, SEARCH)
_TARGETS = [name.replace("ethos-", "vela-") for name in ACCELERATORS]


def _entries(column: str, installer: Installer, pool: Executor) -> list[Entry]:
    if column != SEARCH:
        return selected(column, installer.directory)
    folders = zip(SEARCHED, pool.map(partial(search, installer), SEARCHED), strict=True)
    return [entry for release, folder in folders for entry in findings(release, folder)]


def _score(column: str, fixes: Sequence[Fix], plan: Plan, installer: Installer, pool: Executor) -> Score:
    entries = _entries(column, installer, pool)
    examining = pool.map(partial(examined, fixes=fixes), entries, chunksize=64)
    candidates = list(tqdm(examining, f"{column}: reading the cases", len(entries), mininterval=5))
    by_release: dict[tuple[str, str], list[Fix]] = {}
    for fix in fixes:
        by_release.setdefault(around(fix.fixed_in), []).append(fix)
    jobs = [pool.submit(_of_a_release, each, candidates, plan, installer) for each in by_release.values()]
    done = tqdm(as_completed(jobs), f"{column}: releases", len(jobs))
    return {name: result for job in done for name, result in job.result().items()}


def _of_a_release(
    fixes: Sequence[Fix], candidates: Sequence[Candidate], plan: Plan, installer: Installer
) -> dict[str, Result]:
    try:
        with Verdicts(installer) as verdicts:
            return {fix.id: result for fix, result in caught(fixes, candidates, plan, verdicts, verdicts.has)}
    except RunStopped as stop:
        raise BadInput(str(stop)) from None  # It cannot be pickled itself.


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.vela_bugs", description=__doc__)
    add = parser.add_argument
    add("directory", type=Path, metavar="DIR")
    add("--column", action="append", choices=_COLUMNS, help="only this; repeatable")
    add("--target", action="append", choices=_TARGETS, help=f"repeatable; {TARGET}, then vela-u65-512")
    add("--oracle", action="append", help="repeatable; litert, then tflite-micro")
    add("--most", type=int, default=math.inf, metavar="N", help="run at most this many new cases for a bug")
    add("--jobs", type=int, metavar="N", help="processes; by default one for each core")
    add("--old-python", default="python3.8", metavar="PATH", help="Python 3.8, for the releases before 3.10")
    add("--names", action="store_true", help="say of each listed bug which case caught it")
    add("--name-unread", action="store_true", help="and of each unread one; not for those who write cases")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    installer = Installer(arguments.directory.absolute(), arguments.old_python)
    targets, oracles = arguments.target or [TARGET, "vela-u65-512"], arguments.oracle
    plan = Plan(targets, oracles or ["litert", "tflite-micro"], arguments.most)
    try:
        listed = published_fixes()
        fixes = [fix for fix in listed if not fix.absent]
        installer.vela(SEARCHED[0])  # Fails at once without the old Python.
        with ProcessPoolExecutor(arguments.jobs) as pool:
            scores = {
                column: _score(column, fixes, plan, installer, pool)
                for column in _COLUMNS
                if column in (arguments.column or _COLUMNS)
            }
    except (BadInput, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("stopped; the same command takes the work up again", file=sys.stderr)
        return 130
    if arguments.names or arguments.name_unread:
        print(by_name(fixes, scores, arguments.name_unread), end="\n\n")
    print(table(fixes, scores))
    print(f"\nLeft out, since no release has them: {len(listed) - len(fixes)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
