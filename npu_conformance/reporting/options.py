"""The flags that pytest and `npu-conformance` share. Every pytest run imports this."""

from __future__ import annotations

import math
import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from typing import Any


def percent(text: str) -> float:
    try:
        value = float(text.strip().removesuffix("%"))
    except ValueError:
        value = -1
    # NaN fails this too. As a limit it would let every regression through.
    if not 0 <= value < float("inf"):
        raise ArgumentTypeError(f"expected a percentage of 0 or more, such as 1.5, not {text!r}")
    return value


def path(text: str) -> str:
    """An unset variable in a CI script must not turn a flag off, or mean the working directory."""
    if not text.strip():
        raise ArgumentTypeError("expected a path, not an empty value")
    return text


def number(kind: Callable[[str], float], wanted: str, least: float = 0) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not least <= value < math.inf:
            raise ArgumentTypeError(f"must be {wanted}, not {text!r}")
        return value

    return parse


count = number(int, "a whole number, 0 or more")


def duration(text: str) -> float:
    """In seconds."""
    part = r"(\d+(?:\.\d+)?)\s*([dhms])(?:ays?|ours?|rs?|in(?:ute)?s?|ec(?:ond)?s?)?\s*"
    units = {"d": 86400, "h": 3600, "m": 60, "s": 1}
    seconds = sum(float(amount) * units[unit] for amount, unit in re.findall(part, text.lower()))
    if not re.fullmatch(f"({part})+", text.strip().lower()) or not seconds:
        raise ArgumentTypeError(f"must be a time with its unit, such as 30s, 3m or 1h30m, not {text!r}")
    return seconds


def diagnosis_options(default_time: str) -> dict[str, dict[str, Any]]:
    return {
        "--npu-diagnose-for": {
            "metavar": "TIME",
            "type": duration,
            "help": "how long to diagnose and shrink failures after the last case, such as 30s "
            f"(default {default_time})",
        },
        "--npu-shrink": {
            "metavar": "N",
            "type": count,
            "help": "with --npu-report, shrink N cases of each finding to reproducers (default 3)",
        },
        "--npu-shrink-runs": {
            "metavar": "N",
            "type": count,
            "help": "backend runs for shrinking one case (default 100)",
        },
    }


REPORT_OPTIONS: dict[str, dict[str, Any]] = {
    "--npu-report": {
        "metavar": "DIR",
        "type": path,
        "help": "write report.json, index.html, summary.md, support.md and reproducers to DIR",
    },
}

GATE_OPTIONS: dict[str, dict[str, Any]] = {
    "--npu-save-baseline": {
        "metavar": "FILE",
        "type": path,
        "help": "save each case's outcome and cycles; entries for cases that did not run are kept",
    },
    "--npu-baseline": {
        "metavar": "FILE",
        "type": path,
        "help": "fail for a case that is worse or slower than in FILE, but not for failures that FILE has",
    },
    "--npu-max-regression": {
        "metavar": "PCT",
        "type": percent,
        "help": "how far a case's cycles or metrics may rise over the baseline, in percent (default 0)",
    },
    "--npu-strict-baseline": {
        "action": "store_true",
        "help": "also fail unless the baseline has just these cases, unchanged, under the same settings",
    },
}
