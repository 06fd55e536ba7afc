"""The backend's side of the process boundary. Nothing here ever sees an expected value."""

from __future__ import annotations

import inspect
import io
import sys
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, redirect_stderr
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from npu_conformance.backends.folders import FolderBackend
from npu_conformance.core.case import Case, Run
from npu_conformance.core.description import CYCLE_KINDS
from npu_conformance.core.errors import BadInput, did_you_mean
from npu_conformance.core.execution import (
    REFUSED_LATER,
    CaseFailed,
    Execution,
    all_on_cpu,
    cycle_count,
    metric_values,
    with_compilers_metrics,
)
from npu_conformance.core.files import plain_json
from npu_conformance.core.protocol import BackendUnavailable, Compiled, RunResult, Unsupported
from npu_conformance.core.verdict import Outcome
from npu_conformance.hosting.inferences import Infer, infer_runs, join_rounds
from npu_conformance.hosting.vendor_code import (
    describe_exception,
    foreign_traceback,
    import_object,
    is_refusal,
)
from npu_conformance.isolation.child import Note
from reference_compiler.tflite.model import Array


@dataclass(frozen=True)
class Identity:
    """What a backend that has started says of itself."""

    version: str
    cycle_kind: str
    settings: Mapping[str, Any] | None
    macs_per_cycle: int | None
    batch: int = 1
    runs_any_model: bool = True


@dataclass(frozen=True)
class Problem:
    """Why a backend, or the target's check, cannot be used at all."""

    message: str
    unavailable: bool = False
    refused: bool = False
    """Its name or one of its options is wrong."""


class BackendHost:
    def __init__(self, note: Note) -> None:
        self._note = note
        self._backend: Any = None
        self._stage = "compile"
        self._answered = False

    def load(self, location: str, search_path: Sequence[Path]) -> Problem | None:
        """Imports a backend's class, or a target's check."""
        try:
            self._loaded = import_object(location, search_path)
        except Exception as error:
            return replace(_problem(error), refused=is_refusal(error))
        return None

    def why_not(self, model: bytes) -> str | Problem | None:
        try:
            reason = self._loaded(model)
        except Exception as error:
            return _problem(error)
        if reason is None or (isinstance(reason, str) and reason):
            return reason
        return Problem(f"it must return a reason or None, not {reason!r}")

    def start(
        self, options: Mapping[str, Any], timeout: float, oracle: Mapping[str, str], announces: bool
    ) -> Identity | Problem:
        try:
            options = _checked_options(self._loaded, options)
            with redirect_stderr(_Announcer(self._note)) if announces else nullcontext():
                self._backend = self._loaded(**options)
            if isinstance(self._backend, FolderBackend):
                self._backend.start(timeout, oracle)
            return _identity(self._backend)
        except Exception as error:
            return replace(_problem(error), refused=self._backend is None and is_refusal(error))

    def execute(
        self, cases: Sequence[Case], repeats: int, checks_fallbacks: bool
    ) -> list[Execution] | Problem:
        try:
            if isinstance(self._backend, FolderBackend):
                self._enter("run")
                rounds = [self._backend.execute(cases) for _ in range(repeats)]
                return [join_rounds(repeated) for repeated in zip(*rounds, strict=True)]
            return [self._execute(case, repeats, checks_fallbacks) for case in cases]
        except BackendUnavailable as error:
            return _problem(error)
        except Exception as error:
            return [self._failure(error)] * len(cases)

    def close(self) -> None:
        try:
            if hasattr(self._backend, "close"):
                self._backend.close()
        except Exception as error:
            sys.exit(_problem(error).message)

    def _enter(self, stage: str) -> None:
        """The parent must know the stage beforehand: after a segfault there is nobody left to ask."""
        self._stage = stage
        self._note("stage", stage)

    def _execute(self, case: Case, repeats: int, checks_fallbacks: bool) -> Execution:
        self._stage, self._answered = "compile", False
        began = time.perf_counter()
        compiled = self._backend.compile(case.model)
        compile_seconds = time.perf_counter() - began
        metrics = metric_values(compiled.metrics, "compile") if isinstance(compiled, Compiled) else {}
        if not _has_run(self._backend):
            if not isinstance(compiled, Compiled):
                wanted = "a backend with no run() must return Compiled from compile()"
                raise CaseFailed(Outcome.ERROR, f"{wanted}, not {type(compiled).__name__}", "compile")
            cycles, on_cpu = cycle_count(compiled.cycles, "compile"), _names(compiled.cpu_operators)
            return Execution(
                cycles=cycles, cpu_operators=on_cpu, compile_seconds=compile_seconds, metrics=metrics
            )

        claimed = getattr(compiled, "cpu_operators", None)
        left = _names(claimed) if isinstance(claimed, Collection) else ()
        if left and not checks_fallbacks:
            # Its outputs would not be compared, and a crash could be the CPU kernel's.
            return Execution(cpu_operators=left, compile_seconds=compile_seconds)
        for name in left:
            self._note("cpu_operator", name)
        unused = [compiled]
        del compiled  # A device may have room for only one model.

        def start() -> Infer:
            if not unused:
                self._enter("compile")
                unused.append(self._backend.compile(case.model))
            self._enter("run")
            return partial(self._infer, unused.pop())

        execution = infer_runs(start, case, repeats)
        on_cpu = all_on_cpu(left, execution.cpu_operators)
        execution = replace(execution, cpu_operators=on_cpu, compile_seconds=compile_seconds)
        return with_compilers_metrics(execution, metrics)

    def _infer(self, compiled: object, inputs: Run) -> Execution:
        # Copies both ways: a backend may write over its inputs, and reuse its output buffers.
        own_inputs = [np.array(values, order="C") for values in inputs]
        began = time.perf_counter()
        result = self._backend.run(compiled, own_inputs)
        seconds, self._answered = time.perf_counter() - began, True
        if not isinstance(result, RunResult):
            raise CaseFailed(Outcome.ERROR, f"run() must return a RunResult, not {type(result).__name__}")
        if not isinstance(result.outputs, list | tuple):
            found = type(result.outputs).__name__
            raise CaseFailed(Outcome.ERROR, f"RunResult.outputs must be a list of arrays, not {found}")
        return Execution(
            outputs=(tuple(_output(index, values) for index, values in enumerate(result.outputs)),),
            cycles=cycle_count(result.cycles, "run"),
            metrics=metric_values(result.metrics, "run"),
            cpu_operators=_names(result.cpu_operators),
            run_seconds=seconds,
            signals=frozenset(_names(result.signals)),
            alternatives={
                str(name): (tuple(_output(index, values) for index, values in enumerate(outputs)),)
                for name, outputs in result.alternatives.items()
            },
        )

    def _failure(self, error: Exception) -> Execution:
        if isinstance(error, CaseFailed):
            return error.execution
        if isinstance(error, Unsupported):
            reason = str(error) or "the backend gave no reason"
            if self._answered:
                return Execution(failure=Outcome.ERROR, stage=self._stage, message=REFUSED_LATER + reason)
            return Execution(failure=Outcome.UNSUPPORTED, stage=self._stage, message=reason)
        print(foreign_traceback(error), file=sys.stderr)
        message = f"the backend's {self._stage}() raised {describe_exception(error)}"
        return Execution(failure=Outcome.ERROR, stage=self._stage, message=message)


class _Announcer(io.StringIO):
    def __init__(self, note: Note) -> None:
        super().__init__()
        self._note = note

    def write(self, text: str) -> int:
        if text.strip():
            self._note("notice", text.strip())
        return len(text)


def _problem(error: Exception) -> Problem:
    if isinstance(error, BackendUnavailable):
        return Problem(str(error) or "it gave no reason", unavailable=True)
    return Problem(str(error) if isinstance(error, ValueError) and str(error) else describe_exception(error))


def _checked_options(factory: Any, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """Spelt as the constructor spells them, if it names all that it takes."""
    if not callable(factory):
        raise BadInput(f"a backend must be a class, not {type(factory).__name__}")
    try:
        parameters = inspect.signature(factory).parameters
    except ValueError:
        return options
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return options
    names = {name.casefold(): name for name in parameters}
    for key in options:
        if key.casefold() not in names:
            hint = did_you_mean(key, parameters) if parameters else "; this backend takes none"
            raise BadInput(f"unknown option {key!r}{hint}")
    return {key if key in parameters else names[key.casefold()]: value for key, value in options.items()}


def _has_run(backend: object) -> bool:
    """A subclass can only take it away with `run = None`."""
    return getattr(backend, "run", None) is not None


def _identity(backend: Any) -> Identity:
    by_folder = isinstance(backend, FolderBackend)
    if not by_folder and not callable(getattr(backend, "compile", None)):
        raise BadInput(f"{type(backend).__name__} has no compile() method")
    executes = by_folder or _has_run(backend)
    kind = getattr(backend, "cycle_kind", "measured" if executes else "estimated")
    if kind not in CYCLE_KINDS:
        raise BadInput(f"cycle_kind {kind!r} is unknown{did_you_mean(str(kind), CYCLE_KINDS)}")
    version = getattr(backend, "version", None) or ""
    settings = getattr(backend, "settings", None)
    return Identity(
        version=str(version() if callable(version) else version),
        cycle_kind=kind,
        settings=plain_json(settings) if isinstance(settings, dict) else None,
        macs_per_cycle=int(getattr(backend, "macs_per_cycle", None) or 0) or None,
        batch=backend.batch if by_folder else 1,
        runs_any_model=backend.runs_any_model if by_folder else True,
    )


def _output(index: int, values: object) -> Array:
    array = np.array(values, order="C") if hasattr(values, "__array__") else None
    if array is None or array.dtype.kind not in "biuf":
        found = type(values).__name__ if array is None else array.dtype
        raise CaseFailed(
            Outcome.ERROR, f"output {index} has the wrong type: {found}, expected an array of numbers"
        )
    return array


def _names(operators: Collection[str] | None) -> tuple[str, ...]:
    return (operators,) if isinstance(operators, str) and operators else tuple(map(str, operators or ()))
