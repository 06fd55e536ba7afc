"""Finding the target that a user names, and reading target files."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from npu_conformance.backends import find_backend
from npu_conformance.core.description import CYCLE_KINDS, CyclePolicy, MetricLimit
from npu_conformance.core.errors import BadInput
from npu_conformance.core.files import check_format, read_text
from npu_conformance.core.metrics import NAME_RULE, is_metric_name
from npu_conformance.core.records import Amount, OneOf, Positive, Requirement, Table, Text
from npu_conformance.features.conditions import read_conditions
from npu_conformance.oracles import DEFAULT_ORACLE, ORACLES
from npu_conformance.targets.configurations import choose, merged, read_configurations
from npu_conformance.targets.known_failures import read_known_failures
from npu_conformance.targets.supports import Limits, Supports, has_window
from npu_conformance.targets.target import DEFAULT_TIMEOUT, LONGEST_TIMEOUT, Target
from npu_conformance.targets.tolerance import Bounds, Tolerance, read_tolerance
from reference_compiler.tflite.schema import NUMERIC_TYPES, OPERATORS

FORMAT = 1

_KEYS = (
    *("format", "name", "backend", "oracle", "timeout", "start_timeout", "boards", "fallback"),
    *("options", "supports", "tolerance", "known_failures", "cycles", "metrics", "configurations"),
)
_CYCLE_KEYS = (
    *("kind", "macs_per_cycle", "repeats"),
    *("min_difference", "max_geomean_regression", "max_regression"),
)
_ADAPTER_OPTIONS = (
    "command",
    "compile_command",
    "setup_command",
    "teardown_command",
    "batch",
    "library",
    "dir",
)
_Types = frozenset[Annotated[str, OneOf((*NUMERIC_TYPES, "int4"))]]
_Operators = frozenset[Annotated[str, OneOf(OPERATORS)]]


def load_target(
    name: str,
    options: Mapping[str, Any] | None = None,
    oracle: str | None = None,
    *,
    tolerance: float | None = None,
    timeout: float | None = None,
    start: Path | None = None,
    configurations: Sequence[str] = (),
) -> Target:
    """`name` is anything that `--npu-target` takes. The other arguments override a target file.

    Paths among the arguments are relative to `start`, which is the working directory unless given.
    """
    start = start or Path.cwd()
    if name.lower().endswith(".toml"):
        target = read_target_file(start / Path(name).expanduser())
    else:
        entry = find_backend(name, start)
        target = Target(entry.name, name, entry, start)
    overrides = dict(options or {})
    if target.folder != start:
        for key in overrides.keys() & target.entry.path_options:
            overrides[key] = str(start / Path(str(overrides[key])).expanduser())
    return replace(
        target,
        search_path=tuple(dict.fromkeys([target.folder, start])),
        options=merged(target.options, overrides),
        configurations=choose(configurations, target.configurations, target.entry.configurations),
        oracle=oracle or target.oracle,
        timeout=min(timeout or target.timeout, LONGEST_TIMEOUT),
        tolerance=target.tolerance if tolerance is None else Tolerance(Bounds(tolerance), Bounds(tolerance)),
    )


def parse_options(assignments: list[str]) -> dict[str, Any]:
    """From `K=V`, where V is TOML or else text, and a dot in K reaches into a table."""
    options: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise BadInput(f"--npu-option takes KEY=VALUE, not {assignment!r}")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        for part in reversed(key.split(".")):
            value = {part: value}
        options = merged(options, value)
    return options


def read_target_file(path: Path) -> Target:
    try:
        file = Table(tomllib.loads(read_text(path)), str(path))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path}: not valid TOML: {error}") from None
    check_format(file.values, FORMAT, path)
    _check_placement(file)
    backend = file.allow(_KEYS).get("backend", Text)
    if backend is None:
        raise file.error(
            "backend", "is missing: give command, delegate, recorded, a target's name or module:Class"
        )
    try:
        entry = find_backend(backend, path.parent)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    cycles = file.table("cycles").allow(_CYCLE_KEYS)
    configurations = read_configurations(file.table("configurations"))
    return Target(
        name=file.get("name", Text) or path.stem,
        backend=backend,
        entry=entry,
        folder=path.parent,
        options=file.table("options").values,
        oracle=file.get("oracle", Annotated[str, OneOf(ORACLES)]) or DEFAULT_ORACLE,
        timeout=_seconds(file, "timeout") or DEFAULT_TIMEOUT,
        start_timeout=_seconds(file, "start_timeout"),
        configurations=configurations,
        boards=_boards(file),
        fallback=file.get("fallback", Annotated[str, OneOf(("fail", "check"))]),
        supports=_supports(file.table("supports")),
        tolerance=read_tolerance(file.table("tolerance")),
        known_failures=read_known_failures(
            file.table("known_failures"), [*configurations, *entry.configurations]
        ),
        cycles=_cycle_policy(cycles, file.table("metrics")),
        cycle_kind=cycles.get("kind", Annotated[str, OneOf(CYCLE_KINDS)]),
        macs_per_cycle=cycles.get("macs_per_cycle", Positive),
    )


def _check_placement(file: Table) -> None:
    """In TOML a key belongs to the last table above it, so it is easily put in the wrong one."""
    for key, value in file.values.items():
        if key.casefold() in _ADAPTER_OPTIONS:
            raise file.error(key, "is an option of the backend: put it under [options]")
        if isinstance(value, dict) and isinstance(value.get("boards"), list):
            raise file.error(f"{key}.boards", "is a key of the target: put it above the first table")


def _seconds(file: Table, key: str) -> float | None:
    seconds: float | None = file.get(key, Amount)
    if seconds == 0:
        raise file.error(key, "must be more than 0 seconds")
    return seconds and min(seconds, LONGEST_TIMEOUT)


def _boards(file: Table) -> tuple[str, ...]:
    if "boards" not in file.values:
        return ()
    boards = file.values["boards"]
    if not isinstance(boards, list) or not boards or not all(type(board) in (str, int) for board in boards):
        raise file.error("boards", "must be a list of one or more names")
    names = tuple(map(str, boards))
    if len(set(names)) < len(names) or not all(names):
        raise file.error("boards", "has a name that is empty or given twice")
    return names


def _supports(table: Table) -> Supports | None:
    if not table.values:
        return None
    table.allow(
        [
            "operators",
            "dtypes",
            "max_batch",
            "max_rank",
            "check",
            "outside_specification",
            "exclude",
            "state",
            *OPERATORS,
        ]
    )
    check = table.get("check", Text)
    if check and ":" not in check:
        raise table.error("check", f"must be module:function, not {check!r}")
    return Supports(
        operators=table.get("operators", _Operators),
        dtypes=table.get("dtypes", _Types),
        max_batch=table.get("max_batch", Positive),
        max_rank=table.get("max_rank", int),
        limits={name: _limits(name, table.table(name)) for name in table.values if name in OPERATORS},
        check=check,
        state=table.get("state", bool, True),
        exclude=read_conditions(table, "exclude", None),
        outside_specification=table.get("outside_specification", bool, True),
    )


def _limits(operator: str, table: Table) -> Limits:
    """Each limit may be written with or without its `max_`."""
    names = ("kernel", "stride", "dilation", "rank") if has_window(operator) else ("rank",)
    table.allow(["dtypes", *(f"max_{name}" for name in names), *names])

    def key(name: str) -> str:
        return name if name in table.values else f"max_{name}"

    def pair(name: str) -> tuple[int, int] | None:
        value = table.get(
            key(name), Annotated[Any, Requirement("a whole number or [height, width]", _is_pair)]
        )
        return (value, value) if isinstance(value, int) else value and tuple(value)

    return Limits(
        kernel=pair("kernel"),
        stride=pair("stride"),
        dilation=pair("dilation"),
        rank=table.get(key("rank"), int),
        dtypes=table.get("dtypes", _Types),
    )


def _is_pair(value: object) -> bool:
    sides = value if isinstance(value, list) else [value, value]
    return len(sides) == 2 and all(type(side) is int and side >= 1 for side in sides)


def _cycle_policy(table: Table, metrics: Table) -> CyclePolicy:
    return CyclePolicy(
        repeats=table.get("repeats", Positive) or 1,
        min_difference=table.get("min_difference", int) or 0,
        max_geomean_regression=table.get("max_geomean_regression", Amount),
        max_regression=table.get("max_regression", Amount),
        metrics={name: _metric_limit(metrics, name) for name in metrics.values},
    )


def _metric_limit(metrics: Table, name: str) -> MetricLimit:
    if not is_metric_name(name):
        raise metrics.error(name, f"is no name of a metric, which must be {NAME_RULE}")
    return metrics.table(name).allow(MetricLimit.__dataclass_fields__).record(MetricLimit)
