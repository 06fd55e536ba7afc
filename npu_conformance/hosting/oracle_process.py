"""The oracle, in a child process of its own: a runtime may abort on a user's model."""

from __future__ import annotations

import signal
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from npu_conformance.core.case import Run
from npu_conformance.core.errors import BadInput
from npu_conformance.hosting.stopping import RunStopped
from npu_conformance.hosting.vendor_code import describe_exception
from npu_conformance.isolation.child import Child, ChildLost, ChildTimeout, Note
from npu_conformance.isolation.processes import describe_exit
from npu_conformance.oracles import OracleRefusal, OracleUnavailable, load_oracle, oracle_version
from npu_conformance.oracles.errors import defect_of
from npu_conformance.oracles.overflow import explain_abort
from npu_conformance.oracles.probes import Fit
from reference_compiler.tflite.model import Array, InvalidModel, Model, Tensor
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.subgraph import activations_by_tensor
from reference_compiler.tflite.support import UnsupportedModel
from reference_compiler.tflite.writer import write_model

Activations = tuple[dict[Tensor, Array], ...]
"""For each run, the value of every tensor that is not a constant."""

_TIMEOUT = 600.0
"""Not the target's: a short limit meant for a board must not fail the oracle on a slow case."""
_KILLED = (describe_exit(-signal.SIGKILL), describe_exit(-signal.SIGTERM))
"""By someone else, such as a kernel short of memory. A runtime refuses a model by aborting."""


class OracleFailure(Exception):
    """The oracle refused the model, or died on it. That is never the backend's fault."""


class OracleBreakdown(OracleFailure):
    """It was killed, ran out of time or raised something unforeseen, which says nothing about the model."""


class _OracleDeath(OracleFailure):
    """The model ended its process."""


class IsolatedOracle:
    def __init__(self, name: str, notify: Callable[[str], None] = lambda text: None) -> None:
        self.name, self._notify = name, notify
        try:
            self.version = oracle_version(name)
        except OracleUnavailable as error:
            raise BadInput(str(error)) from None
        self.label = {"name": name, "version": self.version}
        self._child: Child | None = None
        self._loaded = False

    def warm_up(self) -> Child:
        """Lets the runtime load while the caller does something else."""
        if self._child is None:
            self._child, self._loaded = Child(f"{__name__}:OracleHost"), False
            self._child.begin("load", self.name, timeout=_TIMEOUT)
        return self._child

    @cached_property
    def fit(self) -> Fit:
        """Says so if the runtime fits no dialect, and stops the run if it is far from them all."""
        try:
            fit: Fit = self._ask("dialect")
        except OracleFailure as error:
            raise RunStopped(f"the oracle {self.name} cannot start", str(error)) from None
        if fit.differences:
            self._notify(
                f"the oracle {self.name} {self.version} fits no known dialect. Beside the nearest, "
                f"{fit.nearest}: {'; '.join(fit.differences)}. Its outputs are still the expected values, "
                f"so a backend that computes as {fit.nearest} does may fail where the two differ"
            )
        return fit

    @property
    def dialect(self) -> str:
        """The one to compile for, and to diagnose with."""
        return self.fit.nearest

    def outputs(self, model: bytes, runs: Sequence[Run], afresh: bool = False) -> tuple[Run, ...]:
        _ = self.fit  # No expected value comes from a runtime that has not been probed.
        try:
            return tuple(self._ask("run", model, runs, afresh))
        except _OracleDeath:
            if cause := explain_abort(read_model(model)):
                raise OracleFailure(str(defect_of(self.name, cause))) from None
            raise

    def activations(
        self, model: Model, runs: Sequence[Run], data: bytes | None = None, afresh: bool = False
    ) -> Activations:
        """`data` is the file that `model` was read from; without it, every operator must be described."""
        computed = self._ask("activations", data or write_model(model), runs, afresh)
        return tuple(activations_by_tensor(model, *run) for run in zip(runs, computed, strict=True))

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()

    def _ask(self, method: str, *arguments: object) -> Any:
        child = self._ready_child()
        try:
            answer = child.call("ask", method, arguments, timeout=_TIMEOUT)
        except ChildLost as lost:
            last_words = "".join(f": {line}" for line in child.take_log().splitlines()[-1:])
            self.close()
            from_outside = isinstance(lost, ChildTimeout) or str(lost) in _KILLED
            failure = OracleBreakdown if from_outside else _OracleDeath
            raise failure(f"the oracle {self.name} {lost} on this model{last_words}") from None
        child.take_log()
        if isinstance(answer, OracleFailure):
            raise answer
        return answer

    def _ready_child(self) -> Child:
        child = self.warm_up()
        if not self._loaded:
            try:
                problem = child.finish(_TIMEOUT)
            except ChildLost as lost:
                problem = f"it {lost}\n{child.take_log()}"
            if problem:
                self.close()
                raise RunStopped(f"the oracle {self.name} cannot start", problem)
            self._loaded = True
        return child


class OracleHost:
    """The child's side."""

    def __init__(self, note: Note) -> None:
        pass

    def load(self, name: str) -> str | None:
        try:
            self._oracle = load_oracle(name)
        except OracleUnavailable as error:
            return str(error)
        return None

    def ask(self, method: str, arguments: tuple[object, ...]) -> object:
        try:
            return getattr(self._oracle, method)(*arguments)
        except (OracleRefusal, OracleUnavailable, InvalidModel, UnsupportedModel) as refusal:
            return OracleFailure(str(refusal))
        except Exception as error:
            return OracleBreakdown(f"the oracle {self._oracle.name} raised {describe_exception(error)}")

    def close(self) -> None:
        pass
