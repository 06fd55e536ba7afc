"""What `npuc` shows a person: progress, and the table of passes."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from reference_compiler.emulator import ProgramRun
from reference_compiler.emulator.profile import profile
from reference_compiler.machine.program import Program

_QUIET_SECONDS = 0.5


@contextlib.contextmanager
def progress(doing: str, unit: str) -> Iterator[Callable[[int, int], None] | None]:
    """One line on a terminal, once the job has turned out to be long. It is wiped afterwards."""
    began, shown = time.monotonic(), False

    def show(done: int, total: int) -> None:
        nonlocal shown
        if time.monotonic() - began > _QUIET_SECONDS:
            shown = True
            print(f"\r{doing}: {done:,} of {total:,} {unit}", end="", file=sys.stderr, flush=True)

    try:
        yield show if sys.stderr.isatty() else None
    finally:
        if shown:
            print("\r\033[K", end="", file=sys.stderr, flush=True)


def print_profile(program: Program, execution: ProgramRun) -> None:
    passes = profile(program, execution)
    lines = [(str(number), " + ".join(entry.operators), [entry]) for number, entry in enumerate(passes)]
    rows = [("pass", "operators", "cycles", "MACs", "MAC utilisation", "DRAM bytes read", "written")]
    for number, operators, entries in (*lines, ("", "total", passes)):
        cycles, macs, read, written = (
            sum(getattr(entry, name) for entry in entries)
            for name in ("cycles", "macs", "dram_read", "dram_written")
        )
        utilisation = macs / (cycles * program.architecture.array_size**2) if cycles else 0
        rows.append(
            (number, operators, f"{cycles:,}", f"{macs:,}", f"{utilisation:.1%}", f"{read:,}", f"{written:,}")
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, "><>>>>>", widths, strict=True)
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells))
    for index, cascade in enumerate(program.cascades):
        cycles = sum(entry.cycles for entry in passes[cascade.first_pass : cascade.last_pass + 1])
        print(f"cascade {index}: {cascade}, {cycles:,} cycles")
