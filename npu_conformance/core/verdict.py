"""What became of a case. A verdict holds no weights or inputs, so it is safe to put in a report."""

from __future__ import annotations

import math
import re
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any

from npu_conformance.core.configurations import DEFAULT, configured_id, own_id
from npu_conformance.core.metrics import Costed, Metrics

MODELS_FAMILY = "models"
"""The family of a user's models and their layers."""
_LAYER_NUMBER = re.compile(r"(?<=[\[-]layer)\d+")


class Outcome(StrEnum):
    """From best to worst."""

    EXACT = "exact"
    WITHIN_TOLERANCE = "within_tolerance"
    COMPILED = "compiled"
    UNSUPPORTED = "unsupported"
    MISMATCH = "mismatch"
    FALLBACK = "fallback"
    CRASH = "crash"
    TIMEOUT = "timeout"
    ERROR = "error"

    @property
    def rank(self) -> int:
        return list(Outcome).index(self)

    @property
    def passed(self) -> bool:
        return self in (Outcome.EXACT, Outcome.WITHIN_TOLERANCE, Outcome.COMPILED)

    @property
    def failed(self) -> bool:
        return not self.passed and self is not Outcome.UNSUPPORTED


@dataclass(frozen=True)
class Cause:
    kind: str
    finding: str
    """The title that all failures with this cause share. Empty for one too vague to have its own."""
    text: str


@dataclass(frozen=True)
class Layer:
    """What became of one operator of a failed model, when it was tried alone."""

    features: str
    dtypes: tuple[str, ...]
    error: float | None
    """In steps. None if it gave no values of its own that a tolerance could bound."""


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    operator: str | None
    text: str
    """The cause, as one line."""
    where: str = ""
    finding: str = ""
    """The same for all failures with one cause, and readable as that finding's title."""
    heat_map: tuple[tuple[float, ...], ...] = ()
    """The percentage of wrong values over rows and columns, on a small grid."""
    features: tuple[str, ...] = ()
    """Those of the operators that the failure was traced to, as they stand without the others."""
    rivals: tuple[Cause, ...] = ()
    """Where several causes fit: what this case says by itself, and then each of them."""
    slight: bool | None = None
    """Those operators are off by no more than rounding, and that accounts for the case's largest error."""
    layers: tuple[Layer, ...] = ()
    """For a slight failure in a model of several operators, each of them."""
    output_shape: tuple[int, ...] | None = None
    """Of the output that the heat map shows. It says what the map's axes are."""


@dataclass(frozen=True)
class WrongValue:
    run: int
    output: int
    index: tuple[int, ...]
    expected: float
    got: float

    @property
    def place(self) -> str:
        return f"run {self.run}, output {self.output} at {list(self.index)}"

    def __str__(self) -> str:
        return f"{self.place}: expected {self.expected:.10g}, got {self.got:.10g}"


@dataclass(frozen=True)
class Verdict(Costed):
    """What became of one case. `npu.check` returns the verdict on the whole model.

    Attributes:
        outcome: A word such as "exact" or "within_tolerance", which compares equal to that string.
        cycles: The cycles of one inference, or None if the backend gave none.
        max_error: The largest difference from the oracle's outputs, in quantisation steps, or None.
        metrics: The backend's other costs of one inference, by name.
    """

    id: str
    outcome: Outcome
    message: str = ""
    """What went wrong, or why the case is unsupported."""
    family: str = ""
    operators: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    """The types of the model's activations."""
    digest: str = ""
    macs: int = 0
    cycles: int | None = None
    max_error: float | None = None
    stage: str | None = None
    """Where it stopped: build, oracle, supports, compile, run or compare."""
    backend_output: str = ""
    known_failure: str | None = None
    """The reason given for it in the target file."""
    warnings: tuple[str, ...] = ()
    diagnosis: Diagnosis | None = None
    reproducer: str | None = None
    """A case folder, relative to the report."""
    cpu_operators: tuple[str, ...] = ()
    """Those that fell back."""
    earlier_digests: tuple[str, ...] = ()
    """Under which a baseline from an earlier release knows the same case."""
    wrong_values: int | None = None
    """How many output values differ, where they could be compared."""
    configuration: str = DEFAULT
    outside_specification: str | None = None
    """How the model breaks TFLite's quantisation specification, if it does."""
    features: tuple[str, ...] = ()
    """A line for each different operator of the model."""
    total_error: float | None = None
    """The sum of the differences' sizes."""
    cpu_count: int = 0
    """How many operators fell back, where `cpu_operators` has each name once."""
    operator_count: int = 0
    cycles_from: str | None = None
    """The stage that gave the cycles, for a backend in which either can."""
    metrics: Metrics = field(default_factory=dict, hash=False)
    first_cycles: int | None = None
    """Where a gate measured again, what it had measured before."""
    first_metrics: Metrics = field(default_factory=dict, hash=False)
    """Likewise."""
    in_steps: bool = True
    """False if an output differs that is not quantised, such as an index, so that no tolerance applies."""
    only_copies: bool = False
    """Its operators only move or pick values, so nothing in it can round."""
    values: tuple[WrongValue, ...] = ()
    """A few of the worst, unless the model is a user's own."""
    replay: tuple[str, ...] = ()
    """The arguments that, with the target's flags, run this case again from where the test run started."""

    @property
    def notes(self) -> tuple[str, ...]:
        """The warnings, and for a failure on a model outside the specification, that it is."""
        if not (self.outcome.failed and self.outside_specification):
            return self.warnings
        return (
            *self.warnings,
            f"the model is outside TFLite's quantisation specification: {self.outside_specification}. "
            "To leave such models out, set outside_specification = false in [supports]",
        )

    @property
    def own_id(self) -> str:
        return own_id(self.id, self.configuration)

    @property
    def place(self) -> tuple[str, str]:
        """To sort by: its id, with layer 6 before layer 10."""
        return _LAYER_NUMBER.sub(lambda digits: digits[0].zfill(9), self.id), self.id

    def under(self, configuration: str) -> Verdict:
        case_id = configured_id(self.own_id, configuration)
        same = (case_id, configuration) == (self.id, self.configuration)
        return self if same else replace(self, id=case_id, configuration=configuration)

    @property
    def reached_backend(self) -> bool:
        return self.stage not in ("build", "oracle", "supports")

    @property
    def answered(self) -> bool:
        """The backend gave values that could be compared, or compiled the case where that is all it does."""
        return self.outcome.passed or bool(self.max_error)

    @property
    def rounding_limit(self) -> int:
        """The largest error of one operator that rounding alone is taken to cause."""
        return 4 if self.dtypes == ("int16",) else 1

    @property
    def is_slight(self) -> bool:
        can_round = self.in_steps and not self.only_copies
        return can_round and self.max_error is not None and self.max_error <= self.rounding_limit

    @property
    def wholly_on_cpu(self) -> bool:
        """A backend should name each operator that fell back, but some give each name only once."""
        named = bool(self.cpu_operators) and set(self.operators) <= set(self.cpu_operators)
        once_each = self.cpu_count == len(self.operators) > 1
        return named and (once_each or self.cpu_count >= self.operator_count)

    @property
    def severity(self) -> tuple[int, float, int, float]:
        """Larger is worse. Outputs of the wrong form have no error to measure, and are the worst mismatch."""
        return (
            self.outcome.rank,
            math.inf if self.max_error is None else self.max_error,
            self.wrong_values or 0,
            self.total_error or 0,
        )

    def to_json(self) -> dict[str, Any]:
        # Not `asdict` of it all, whose deep copies would be a large part of the cost of a small case.
        diagnosis = self.diagnosis and asdict(self.diagnosis)
        values = list(map(asdict, self.values))
        return vars(self) | {"outcome": self.outcome.value, "diagnosis": diagnosis, "values": values}
