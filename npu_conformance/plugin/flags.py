"""Every `--npu-*` flag. Every pytest run imports this, so it loads nothing heavy."""

from __future__ import annotations

from argparse import ArgumentTypeError
from typing import Any

import pytest

from npu_conformance.reporting.options import (
    GATE_OPTIONS,
    REPORT_OPTIONS,
    count,
    diagnosis_options,
    duration,
    number,
    path,
)

_SUITES = ("smoke", "standard", "none")


def _shard(text: str) -> tuple[int, int]:
    share, _, count = (part.strip() for part in text.partition("/"))
    if not (share.isdecimal() and count.isdecimal() and 1 <= int(share) <= int(count)):
        raise ArgumentTypeError(f"must be I/N with I from 1 to N, such as 2/4, not {text!r}")
    return int(share), int(count)


def _suite(text: str) -> str:
    from npu_conformance.core.errors import did_you_mean

    if text.lower() not in _SUITES:
        raise ArgumentTypeError(f"unknown suite {text!r}{did_you_mean(text, _SUITES)}")
    return text.lower()


def _valued(metavar: str, text: str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": text, **more}


def _switch(text: str) -> dict[str, Any]:
    return {"action": "store_true", "help": text}


FLAGS: dict[str, dict[str, Any]] = {
    "--npu-target": _valued("T", "a target's name, a .tarch file, a target .toml file, or module:Class"),
    "--npu-option": _valued(
        "K=V", "a backend option, V read as TOML or else as text; repeatable", action="append"
    ),
    "--npu-configuration": _valued(
        "NAME",
        "run under this set of the target's options, or `all`; repeatable",
        action="append",
        type=str.lower,
    ),
    "--npu-oracle": _valued(
        "O", "litert (default), tflite-runtime, tensorflow or tflite-micro", type=str.lower
    ),
    "--npu-suite": _valued(
        "S", "smoke, standard (default), or none (the default with a model or fuzzing)", type=_suite
    ),
    "--npu-case": _valued("PATTERN", "select by case id, with * and ?; repeatable", action="append"),
    "--npu-operator": _valued(
        "NAME", "select the cases that hold this operator; repeatable", action="append"
    ),
    "--npu-budget": _valued(
        "N",
        "of the selected cases within [supports], run the N that cover most",
        type=number(int, "a whole number, 1 or more", 1),
    ),
    "--npu-model": _valued(
        "PATH", "a .tflite file or a folder of them, whole and by layer", action="append", type=path
    ),
    "--npu-inputs": _valued(
        "PATH", "that model's inputs: an .npy, an .npz or a folder of them, a run each", type=path
    ),
    "--npu-fuzz": _valued("N", "check N random graphs", type=count),
    "--npu-fuzz-for": _valued(
        "TIME", "search random graphs for new findings for so long, such as 30s, 3m or 8h", type=duration
    ),
    "--npu-seed": _valued("S", "the seed of those graphs (default 0)", type=count),
    "--npu-tolerance": _valued(
        "N", "allowed error in quantisation steps (default 0)", type=number(float, "0 or more")
    ),
    "--npu-timeout": _valued(
        "S", "seconds for a case (default 300)", type=number(float, "more than 0 seconds", 1e-9)
    ),
    "--npu-shard": _valued("I/N", "run share I, from 1, of N", type=_shard),
    "--npu-export": _valued("DIR", "write the selected cases as case folders, and run nothing", type=path),
    "--npu-export-tosa": _switch("with --npu-export, add each model as TOSA"),
    "--npu-list-targets": _switch("list the targets, and what each needs"),
    **diagnosis_options(default_time="3m"),
    "--npu-no-diagnosis": _switch(
        "report failures without locating, explaining or shrinking them, so that no case runs twice"
    ),
    "--npu-show-values": _switch("show a few wrong values of your own models and case folders too"),
    **REPORT_OPTIONS,
    "--npu-resume": _switch(
        "keep the verdicts that an unfinished run left in --npu-report, and run the rest"
    ),
    **GATE_OPTIONS,
    "--npu-benchmark": _switch(
        "time each case's compile and run with pytest-benchmark, for --benchmark-compare-fail"
    ),
}


def given_flags(config: pytest.Config) -> list[str]:
    values = {flag: config.getoption(flag) for flag in FLAGS}
    return [flag for flag, value in values.items() if value is not None and value is not False]
