"""How a failure is recognised as that of a published fix."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from benchmarks.vela_bugs.words import described
from npu_conformance.core.verdict import Outcome, Verdict
from npu_conformance.features.conditions import Condition
from reference_compiler.tflite.model import Model, Operator

SYMPTOMS = ("compile", "values", "rounding")

_PROGRAM_FAULT = re.compile(r"NPU_OP_|nothing wrote")
_TOO_NEW = re.compile(r"operator code '\d+' which is currently not supported")
_INVALID_OUTPUT = re.compile(r"LiteRT cannot run|compiled model (has room|takes)")


def symptom(verdict: Verdict) -> str | None:
    """None for a pass, and for a failure that says too little, such as a timeout or a changed shape."""
    if verdict.outcome is Outcome.MISMATCH and verdict.max_error is not None:
        return "values" if verdict.max_error > 1 else "rounding"
    if verdict.outcome in (Outcome.ERROR, Outcome.CRASH):
        if verdict.stage == "compile" and not _TOO_NEW.search(verdict.message):
            return "compile"
        if verdict.stage == "run" and _PROGRAM_FAULT.search(verdict.message):
            return "values"
        if verdict.stage == "run" and _INVALID_OUTPUT.search(verdict.message):
            return "compile"
    return None


class Subject:
    """A model, with its operators' features worked out once for all signatures."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._features = {operator: described(model, operator) for operator in model.operators}

    def satisfies(self, operator: Operator, condition: Condition, on_cpu: Collection[str] | None) -> bool:
        """Where `on_cpu` is not known yet, any placement will do."""
        placements = (True, False) if on_cpu is None else (operator.name in on_cpu,)
        return any(condition.holds({**self._features[operator], "on_cpu": each}) for each in placements)


@dataclass(frozen=True)
class Signature:
    symptoms: tuple[str, ...]
    chain: tuple[Condition, ...]
    """Operators of which each reads an output of the one before."""
    also: tuple[Condition, ...] = ()
    """Further operators, anywhere in the model."""
    message: str = ""
    """A regular expression to be found in the verdict's message or in what Vela printed."""
    configuration: tuple[str, ...] = ()
    accelerator: str = "*"

    @property
    def specificity(self) -> int:
        """How many things it demands."""
        words = sum(1 + len(condition.terms) for condition in (*self.chain, *self.also))
        return words + bool(self.message) + bool(self.configuration) + (self.accelerator != "*")

    def admits(self, accelerator: str, configuration: str) -> bool:
        is_admitted = not self.configuration or configuration in self.configuration
        return is_admitted and fnmatchcase(accelerator, self.accelerator)

    def fits_verdict(self, verdict: Verdict, accelerator: str) -> bool:
        return (
            symptom(verdict) in self.symptoms
            and self.admits(accelerator, verdict.configuration)
            and bool(re.search(self.message, f"{verdict.message}\n{verdict.backend_output}"))
        )

    def fits_model(self, subject: Subject, on_cpu: Collection[str] | None = None) -> bool:
        return any(self._assignments(subject, on_cpu, ()))

    def _assignments(
        self, subject: Subject, on_cpu: Collection[str] | None, chosen: tuple[Operator, ...]
    ) -> Iterator[tuple[Operator, ...]]:
        """Each way to give every condition an operator of its own."""
        conditions = (*self.chain, *self.also)
        if len(chosen) == len(conditions):
            yield chosen
            return
        model = subject.model
        choices: Collection[Operator] = model.operators
        if 0 < len(chosen) < len(self.chain):
            choices = [reader for tensor in chosen[-1].outputs for reader in model.consumers[tensor]]
        for operator in choices:
            if operator not in chosen and subject.satisfies(operator, conditions[len(chosen)], on_cpu):
                yield from self._assignments(subject, on_cpu, (*chosen, operator))
