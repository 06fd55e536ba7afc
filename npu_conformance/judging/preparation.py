"""All that happens to a case before the backend sees it: building, admission and the expected values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from npu_conformance.authoring.discards import TooManyDiscards
from npu_conformance.authoring.fuzz import Reach
from npu_conformance.backends import BUILT_IN
from npu_conformance.backends.recorded import Recorded
from npu_conformance.core.case import Case, CaseSpec
from npu_conformance.core.errors import BadInput
from npu_conformance.core.protocol import Unsupported
from npu_conformance.core.verdict import Outcome, Verdict
from npu_conformance.features.profiles import lines_of
from npu_conformance.hosting.oracle_process import IsolatedOracle, OracleBreakdown, OracleFailure
from npu_conformance.hosting.stopping import RunStopped
from npu_conformance.hosting.support_check import Gatekeeper, float_arithmetic
from npu_conformance.hosting.vendor_code import describe_exception
from npu_conformance.judging.compare_outputs import constant_outputs
from npu_conformance.judging.first_release import is_later
from npu_conformance.judging.trial import Trial
from npu_conformance.targets.specification import breach_of_specification
from npu_conformance.targets.supports import activation_types
from npu_conformance.targets.target import Target
from reference_compiler.tflite.model import InvalidModel, Model
from reference_compiler.tflite.operators import model_macs
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.support import UnsupportedModel

_AFRESH = "each run of the model starts afresh, as when this was recorded; export again to check state"
_NARROW = "its integers come from inputs of 0 and 1, as when this was recorded; export again to check others"


def _earlier_digests(case: Case, model: Model) -> tuple[str, ...]:
    narrow = case.narrow()
    return narrow.earlier_digests(model) + ((narrow.digest,) if case.wide_runs else ())


def _recordings(target: Target) -> list[Recorded]:
    folders = (target.options_under(name).get("dir") for name in target.configurations)
    return [Recorded(str(target.folder / Path(str(each)).expanduser())) for each in folders if each]


class Preparer:
    """A trial that it returns with expected values awaits a backend. Any other has its final verdict."""

    def __init__(
        self, oracle: str, target: Target | None, notify: Callable[[str], None] = lambda text: None
    ) -> None:
        self.oracle = IsolatedOracle(oracle, notify)
        self._gatekeeper = Gatekeeper(target)
        self._supports = target and target.supports
        self._recordings = _recordings(target) if target and target.entry is BUILT_IN["recorded"] else []

    def close(self) -> None:
        self._gatekeeper.close()
        self.oracle.close()

    @cached_property
    def reach(self) -> Reach:
        """What a random graph may hold."""
        reach = Reach(
            self._supports.outside if self._supports else (),
            lambda model: not self._gatekeeper.why_not(model),
        )
        _ = reach.operators  # Refuses at once a target that leaves none.
        return reach

    def admits(self, spec: CaseSpec) -> bool:
        """Whether a case that can be built is within `[supports]`."""
        data = spec.build().model if self._supports else None
        return not (data and self._gatekeeper.why_not(read_model(data), data))

    def build(self, spec: CaseSpec) -> Trial:
        try:
            case = self._as_recorded(spec)
        except RunStopped:
            raise
        except TooManyDiscards as error:
            raise RunStopped("no random graph fits the target", str(error), refused=True) from None
        except Unsupported as reason:
            outcome, message = Outcome.UNSUPPORTED, str(reason)
        except BadInput as error:
            outcome, message = Outcome.ERROR, str(error)
        except Exception as error:
            outcome, message = Outcome.ERROR, f"the case cannot be built: {describe_exception(error)}"
        else:
            return self.prepare(case if case.id == spec.id else replace(case, id=spec.id), spec.family)
        verdict = Verdict(spec.id, outcome, message, spec.family, operators=spec.operators, stage="build")
        return Trial(Case(spec.id, b"", ()), verdict)

    def _as_recorded(self, spec: CaseSpec) -> Case:
        """Results that were recorded for release 0.1 are judged on the runs that it gave."""
        case = spec.build()
        if not self._recordings or any(recording.holds(case) for recording in self._recordings):
            return case
        earlier = (spec.afresh() if spec.afresh else case).narrow()
        if earlier.digest != case.digest and any(recording.holds(earlier) for recording in self._recordings):
            note = _AFRESH if spec.afresh else _NARROW
            return replace(earlier, notes=(*earlier.notes, note))
        if all(each.predates(spec.id) for each in self._recordings) and is_later(
            spec.family, spec.id, case.read()
        ):
            raise Unsupported("the recording is from release 0.1, which did not have this case; export again")
        return case

    def prepare(self, case: Case, family: str = "") -> Trial:
        failed = partial(Verdict, case.id, Outcome.ERROR, family=family, warnings=case.notes)
        try:
            model = case.read()
        except InvalidModel as error:
            return Trial(case, failed(f"the model is invalid: {error}", digest=case.digest, stage="build"))
        verdict = failed(
            "the backend was not run",
            digest=case.digest,
            operators=tuple(dict.fromkeys(operator.name for operator in model.operators)),
            dtypes=activation_types(model.operators),
            outside_specification=breach_of_specification(model),
            earlier_digests=_earlier_digests(case, model),
            operator_count=len(model.operators),
            features=lines_of(model),
        )

        def stop(outcome: Outcome, stage: str, message: object) -> Trial:
            return Trial(case, replace(verdict, outcome=outcome, stage=stage, message=str(message)), model)

        if not case.runs or not any(tensor.size for tensor in model.outputs):
            return stop(Outcome.UNSUPPORTED, "build", "the case has no output values to compare")
        try:
            if reason := self._gatekeeper.why_not(model, case.model):
                return stop(Outcome.UNSUPPORTED, "supports", reason)
            if reason := float_arithmetic(model):
                return stop(Outcome.UNSUPPORTED, "build", reason)
            expected = self.oracle.outputs(case.model, case.runs, case.afresh)
            macs = model_macs(model)
        except OracleBreakdown as error:
            return stop(Outcome.ERROR, "oracle", error)
        except OracleFailure as reason:
            return stop(Outcome.UNSUPPORTED, "oracle", reason)
        except UnsupportedModel as reason:
            return stop(Outcome.UNSUPPORTED, "build", reason)
        except InvalidModel as error:
            return stop(Outcome.ERROR, "build", f"the model is invalid: {error}")
        constant = [] if case.may_saturate else constant_outputs(expected)
        warnings = [f"expected output {index} is constant, so it shows few faults" for index in constant]
        return Trial(case, replace(verdict, macs=macs, warnings=(*case.notes, *warnings)), model, expected)
