"""What the `npu` fixture gives a test."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import pytest

from npu_conformance.core.case import Case, CaseSpec
from npu_conformance.core.errors import BadInput
from npu_conformance.core.model_ids import headed_model, is_whole_model
from npu_conformance.core.protocol import Unsupported
from npu_conformance.core.verdict import Outcome, Verdict
from npu_conformance.judging.user_inputs import Given, load_given
from npu_conformance.judging.user_models import UserModel, case_name, read_model_file
from npu_conformance.plugin.hooks.outcomes import Outcomes
from npu_conformance.reporting.wording import inert
from reference_compiler.tflite.model import Array

Inputs = Array | Sequence[Array] | Mapping[str, Array] | str | os.PathLike[str]

_TESTS = pytest.StashKey[dict[str, list[str]]]()


class Checker:
    def __init__(self, outcomes: Outcomes, item: pytest.Item) -> None:
        self._outcomes = outcomes
        self._item = item
        self._count = 0

    def check(
        self,
        model: bytes | str | os.PathLike[str] | Case,
        inputs: Inputs | None = None,
        *,
        layers: bool = True,
    ) -> Verdict:
        """Checks a model on the target, and fails, skips or xfails the test as a case would.

        Args:
            model: The path of a `.tflite` file, its bytes, or what `Graph.case` returns.
            inputs: The arrays of one run, in order or by name, or a path as for `--npu-inputs`. By default
                they are the case's own, or else random.
            layers: Also check each layer alone.

        Returns:
            The `Verdict` on the whole model. All signatures and configurations are checked, and it is on the
            first. For a model that ends in unsupported custom operators, it is on all before them.
        """
        __tracebackhide__ = True
        outcomes = self._outcomes
        try:
            specs = self._specs(model, inputs)
        except BadInput as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        verdicts = [
            outcomes.judge(self._item, spec, configuration)
            for configuration in outcomes.npu.target.configurations
            for spec in _worth_running(specs, layers)
        ]
        if complaints := [text for verdict in verdicts if (text := outcomes.complaint(self._item, verdict))]:
            pytest.fail("\n".join(complaints), pytrace=False)
        if reason := next(filter(None, map(outcomes.excuse, verdicts)), None):
            pytest.xfail(reason)
        heads = {headed_model(each.family, each.id): each for each in verdicts if each.outcome.passed}
        wholes = [
            heads.get(each.id, each) if each.outcome is Outcome.UNSUPPORTED else each
            for each in verdicts
            if is_whole_model(each.family, each.id)
        ]
        for verdict in wholes:
            if verdict.outcome is Outcome.UNSUPPORTED:
                whose = "" if verdict is verdicts[0] else f"{verdict.id}: "
                pytest.skip(inert(f"unsupported: {whose}{verdict.message}"))
        return wholes[0]

    def _specs(self, model: bytes | str | os.PathLike[str] | Case, inputs: Inputs | None) -> list[CaseSpec]:
        given: list[Given] = []
        source = "the model"
        if isinstance(model, Case):
            data, given = model.model, [Given(run, model.id) for run in model.runs]
        elif isinstance(model, str | os.PathLike):
            data, source = read_model_file(Path(model)), str(model)
        else:
            data = bytes(model)
        if isinstance(inputs, str | os.PathLike):
            given = load_given(Path(inputs))
        elif inputs is not None:
            given = [Given(inputs, "inputs")]
        oracle = self._outcomes.npu.runner.oracle
        return UserModel(self._next_id(), source, lambda: data, given, oracle).specs()

    def _next_id(self) -> str:
        self._count += 1
        name, session = _name_of(self._item), self._item.session
        if _TESTS not in session.stash:
            users = [item for item in session.items if "npu" in getattr(item, "fixturenames", ())]
            session.stash[_TESTS] = {}
            for item in users:
                session.stash[_TESTS].setdefault(_name_of(item), []).append(item.nodeid)
        if len(alike := session.stash[_TESTS].get(name, [])) > 1:
            raise BadInput(f"{' and '.join(alike[:2])} would both be the case {name!r}: rename one")
        return name + (f"-{self._count}" * (self._count > 1))


def _name_of(item: pytest.Item) -> str:
    """The test's own name, after those of its file and class."""
    name = ".".join([item.path.stem, *item.nodeid.split("::")[1:]])
    return case_name(name.replace("[", "-").replace("]", ""))


def _worth_running(specs: Sequence[CaseSpec], layers: bool) -> Iterator[CaseSpec]:
    for _, cases in groupby(specs, lambda spec: spec.id.partition("[")[0]):
        whole, *parts = cases
        heads = [spec for spec in parts if headed_model(spec.family, spec.id)]
        # A model of one operator is its own only layer, unless that gets other inputs.
        apart = layers and (len(parts) > 1 or any(_has_other_inputs(part, whole) for part in parts))
        yield from [whole, *(parts if apart else heads)]


def _has_other_inputs(layer: CaseSpec, whole: CaseSpec) -> bool:
    try:
        own, given = ({x.tobytes() for run in spec.build().runs for x in run} for spec in (layer, whole))
    except (Unsupported, BadInput):
        return False
    return not own <= given
