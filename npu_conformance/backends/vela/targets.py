"""The Vela backends: one that only compiles, and one that also runs the result on the emulator."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from npu_conformance.backends.vela.compiler import Compiler, VelaOutput
from npu_conformance.backends.vela.model import (
    NPU_OPERATOR,
    VelaModel,
    cpu_operators,
    payload_of,
)
from npu_conformance.backends.vela.state import NotEmulated
from npu_conformance.core.case import Run
from npu_conformance.core.errors import BadInput
from npu_conformance.core.execution import CaseFailed
from npu_conformance.core.protocol import Compiled, RunResult
from npu_conformance.core.verdict import Outcome
from npu_conformance.ethos_u.errors import InvalidPayload, ProgramFault
from npu_conformance.ethos_u.payload import ACCELERATORS
from npu_conformance.ethos_u.rules import Reading, Rule
from reference_compiler.tflite.model import Array, InvalidModel
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.state import has_state

_REFUSALS = (InvalidModel, InvalidPayload, ProgramFault)


class Vela:
    """`accelerator` is a Vela configuration, such as ethos-u55-256. `flags` are passed on to Vela.

    So are `more_flags`, with which a configuration adds to the target's flags and does not replace them.
    """

    cycle_kind = "estimated"

    def __init__(
        self,
        accelerator: str,
        flags: list[str] | None = None,
        executable: str | None = None,
        more_flags: list[str] | None = None,
    ) -> None:
        for given in (flags or [], more_flags or []):
            if not isinstance(given, list) or not all(isinstance(flag, str) for flag in given):
                raise BadInput('flags must be a list of strings, such as ["--optimise=Size"]')
        flags = [*(flags or []), *(more_flags or [])]
        self._compiler = Compiler(accelerator, flags, None if executable is None else str(executable))
        self.version = self._compiler.version
        # The flags may have chosen another. `executable` is left out: it decides the version, and no more.
        self.settings = {"accelerator": self._compiler.accelerator, "flags": flags}
        self.macs_per_cycle = int(self._compiler.accelerator.rpartition("-")[2])

    def compile(self, model: bytes) -> Compiled:
        return _summary(self._compiler.compile(model))

    def close(self) -> None:
        self._compiler.close()


@dataclass(frozen=True)
class _Runnable(Compiled):
    data: bytes = b""
    loaded: dict[Rule | None, VelaModel] = field(default_factory=dict)
    """By the rule that is read the rival way."""
    history: list[list[Array]] = field(default_factory=list)
    """The inputs so far of a model with state, for a rival that joins the sequence late."""

    def infer(self, inputs: list[Array], reading: Reading) -> Run:
        rival = next(iter(reading.rivals), None)
        if rival not in self.loaded:
            self.loaded[rival] = VelaModel(self.data, reading)
            for earlier in self.history:
                self.loaded[rival].run(earlier)
        return self.loaded[rival].run(inputs)


class EmulatedVela(Vela):
    def __init__(
        self,
        accelerator: str,
        flags: list[str] | None = None,
        executable: str | None = None,
        more_flags: list[str] | None = None,
    ) -> None:
        super().__init__(accelerator, flags, executable, more_flags)
        if self._compiler.accelerator not in ACCELERATORS:
            self.close()
            raise BadInput(
                f"{self._compiler.accelerator} is not emulated; choose from {', '.join(ACCELERATORS)}"
            )
        try:
            for operator in read_model(self._compiler.probe.model).operators:
                if operator.name == NPU_OPERATOR:
                    payload_of(operator)
        except (InvalidModel, InvalidPayload) as error:
            self.close()
            raise BadInput(f"what Vela writes with these options cannot be run: {error}") from None

    def compile(self, model: bytes) -> _Runnable:
        compilation = self._compiler.compile(model)
        summary = _summary(compilation)
        return _Runnable(summary.cycles, summary.cpu_operators, compilation.model, metrics=summary.metrics)

    def run(self, compiled: _Runnable, inputs: list[Array]) -> RunResult:
        reading = compiled.loaded[None].reading if compiled.loaded else Reading()
        try:
            outputs = compiled.infer(inputs, reading)
        except NotEmulated as limit:
            raise CaseFailed(Outcome.UNSUPPORTED, f"a limit of the emulator: {limit}", "build") from None
        except _REFUSALS as error:
            doubts = [f"; it passes this check {name}" for name, _ in _rivals(compiled, inputs, reading)]
            raise CaseFailed(Outcome.ERROR, "".join([str(error), *doubts])) from None
        alternatives = dict(_rivals(compiled, inputs, reading))
        if has_state(compiled.loaded[None].model):
            compiled.history.append(inputs)
        signals = compiled.loaded[None].signals
        return RunResult(outputs, compiled.cycles, compiled.cpu_operators, alternatives, signals)


def _rivals(compiled: _Runnable, inputs: list[Array], reading: Reading) -> Iterator[tuple[str, Run]]:
    """The outputs under the rival of each rule that the program has depended on, one rule at a time."""
    for rule in Rule:
        if rule in reading.consulted:
            with suppress(*_REFUSALS):
                outputs = compiled.infer(inputs, Reading(frozenset([rule])))
                yield f"if {rule.rival} (the emulator's rule {rule.label} is unconfirmed)", outputs


def _summary(compilation: VelaOutput) -> Compiled:
    try:
        on_cpu = cpu_operators(read_model(compilation.model))
    except InvalidModel as error:
        raise CaseFailed(Outcome.ERROR, f"Vela wrote an invalid model: {error}", "compile") from None
    # Vela counts no cycles for work on the CPU, so its total would make a fallback look like a gain.
    return Compiled(None if on_cpu else compilation.cycles, on_cpu, metrics=compilation.metrics)
