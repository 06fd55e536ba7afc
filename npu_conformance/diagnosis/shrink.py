"""Cuts a located failure down, its shapes and then its data, while the same failure remains."""

from __future__ import annotations

import itertools
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from npu_conformance.core.verdict import Outcome, Verdict
from npu_conformance.diagnosis.cost import LARGE, Allowance, OutOfTime, Progress
from npu_conformance.diagnosis.cropping import Crop, cropped, sources, steering
from npu_conformance.diagnosis.specimen import Specimen, fewest
from npu_conformance.findings.symptoms import backend_failed, symptom
from npu_conformance.judging.runner import Runner
from npu_conformance.judging.trial import Trial
from reference_compiler.tflite.model import Array, Model, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS

READABLE = 256
"""Input values. Above this, being small matters more than keeping the evidence for the cause."""
_TIMEOUT_COST = 25
"""Runs that one timeout counts as: it takes as long as the target allows any case."""
_DATA_PIECES = 8
_FULL_SIZE_RUNS = 3
"""All the tries on a large case together take no more work than so many runs of it."""
_BOLD_CUTS = (16, 4)
_LONG_AXIS = 64


def shrink(
    runner: Runner, trial: Trial, same_cause: Callable[[Trial], bool | None], runs: int, progress: Progress
) -> Trial:
    """The smallest failure found in `runs` backend runs, or before the time runs out.

    `same_cause` judges a failure that looks like the first one. It answers None if it cannot tell.
    """
    model = trial.model
    assert model is not None
    if not runner.runs_any_model or not all(op.name in DESCRIPTIONS for op in model.operators):
        return trial
    search = _Search.of(runner, trial, same_cause, runs, progress)
    # A large case has been explained once, and that is not done again to see whether it can be.
    search.needs_evidence = search.best.work > LARGE or same_cause(trial) is not None
    with suppress(OutOfTime):
        _cut_boldly(search)
        _cut_runs(search)
        _cut_outputs(search)
        _cut_shapes(search)
        if search.best.input_size > READABLE:
            search.needs_evidence = False
            _cut_boldly(search)
            _cut_runs(search)
            _cut_shapes(search)
        _clear_data(search)
    return search.trial


def crop_large(runner: Runner, trial: Trial, runs: int, progress: Progress) -> Trial:
    """The same operators on smaller tensors, if they are large and still fail alike there."""
    search = _Search.of(runner, trial, lambda _: True, runs, progress)
    _cut_boldly(search)
    return search.trial


@dataclass
class _Search:
    runner: Runner
    best: Specimen
    trial: Trial
    same_cause: Callable[[Trial], bool | None]
    left: Allowance
    progress: Progress
    needs_evidence: bool = True
    _tried: dict[str, Trial | None] = field(default_factory=dict)
    _causes: dict[str, bool | None] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        runner: Runner,
        trial: Trial,
        same_cause: Callable[[Trial], bool | None],
        runs: int,
        progress: Progress,
    ) -> _Search:
        assert trial.model is not None
        whole = Specimen.of(trial.model, trial.case)
        return cls(
            runner, whole, trial, same_cause, Allowance.of(runs, _FULL_SIZE_RUNS, whole.work), progress
        )

    def accepts(self, candidate: Specimen | None) -> bool:
        """Whether the candidate shows the same failure, in which case it is the best so far."""
        if candidate is None or (trial := self._failure_of(candidate)) is None:
            return False
        # Cropping any one of several tied operands gives the same model.
        if trial.case.digest not in self._causes:
            self._causes[trial.case.digest] = self.same_cause(trial)
        same = self._causes[trial.case.digest]
        if same or (same is None and not self.needs_evidence):
            self.best, self.trial = candidate, trial
        return self.trial is trial

    def _failure_of(self, candidate: Specimen) -> Trial | None:
        affordable = self.left.covers(candidate.work)
        if candidate.work > LARGE and not affordable:
            return None  # Even to write it out would take long.
        case = candidate.case(self.trial.case.id)
        if case.digest not in self._tried and affordable:
            self.left.work -= candidate.work
            self.progress(f"trying smaller models, with up to {self.left.runs} runs to go")
            self._tried[case.digest] = None
            # A cut can drop terms that cancelled, and overflow a kernel. The oracle then refuses the case.
            trial = self.runner.judge(case)
            if trial.expected is not None:
                self.left.runs -= _TIMEOUT_COST if trial.verdict.outcome is Outcome.TIMEOUT else 1
            if self._looks_alike(trial.verdict, candidate.model):
                self._tried[case.digest] = trial
        return self._tried.get(case.digest)

    def _looks_alike(self, verdict: Verdict, model: Model) -> bool:
        # A handful of values can break a bound on the mean error by chance, so only the largest counts.
        allowed = self.runner.target.tolerance.for_model(model).max
        beyond_chance = verdict.max_error is None or verdict.max_error > allowed
        # On a backend that rounds its own way, any model would otherwise do.
        as_harmful = self.trial.verdict.is_slight or not verdict.is_slight
        alike = backend_failed(verdict) and symptom(verdict) == symptom(self.trial.verdict)
        return beyond_chance and as_harmful and alike


def _cut_boldly(search: _Search) -> None:
    """Cuts the long axes of a large case to a sliver around a wrong value, since each try of it is dear."""
    for divisor in _BOLD_CUTS:
        axes = sorted(_axes(search.best.model), key=lambda found: -found[2])
        for number, axis, _ in axes:
            source = sources(search.best.model)[number]
            if search.best.work > LARGE and source.shape[axis] >= _LONG_AXIS:
                crop = Crop(axis, source.shape[axis] // divisor, _wrong_place(search.trial, source, axis))
                search.accepts(cropped(search.best, source, crop))


def _wrong_place(trial: Trial, source: Tensor, axis: int) -> float:
    """How far along this axis the first wrong value lies. It is a guess that the output has the same axis."""
    for runs in zip(trial.expected or (), trial.actual or (), strict=False):
        for right, given in zip(*runs, strict=False):
            alike = right.shape == given.shape and right.ndim == len(source.shape)
            if alike and (wrong := right != given).any():
                return int(np.unravel_index(wrong.argmax(), wrong.shape)[axis]) / max(
                    wrong.shape[axis] - 1, 1
                )
    return 0


def _axes(model: Model) -> list[tuple[int, int, int]]:
    """Each as the number of its source, its own number and its length."""
    return [
        (number, axis, length)
        for number, tensor in enumerate(sources(model))
        for axis, length in enumerate(tensor.shape)
    ]


def _cut_runs(search: _Search) -> None:
    start = search.best

    def suffice(runs: Sequence[Mapping[Tensor, Array]]) -> bool:
        return search.accepts(replace(start, values=tuple(runs)))

    if not search.trial.case.sequence:
        fewest(start.values, suffice)
        return
    # Each run of a sequence builds on those before it, so only its end can go.
    bisect_left(range(len(start.values)), True, 1, key=lambda count: suffice(start.values[:count]))


def _cut_outputs(search: _Search) -> None:
    """Locating has cut the operators, but left as outputs the tensors that those outside the group read."""
    model = search.best.model
    needless = [tensor for tensor in model.outputs if model.consumers[tensor]]
    for tensor in needless:
        outputs = tuple(output for output in search.best.model.outputs if output is not tensor)
        if outputs:
            search.accepts(replace(search.best, model=replace(model, outputs=outputs)))


def _cut_shapes(search: _Search) -> None:
    """Bold crops of every axis come before timid ones, so that a small budget still goes far."""
    for keep in (1 / 2, 3 / 4, 1.0):
        while search.left.runs > 0 and _crop_each_axis(search, keep):
            pass


def _crop_each_axis(search: _Search, keep: float) -> bool:
    progress = False
    for number, axis, _ in _axes(search.best.model):
        while search.left.runs > 0:
            source = sources(search.best.model)[number]
            crops = _crops(axis, source.shape[axis], keep)
            if not any(search.accepts(cropped(search.best, source, crop)) for crop in crops):
                break
            progress = True
    return progress and keep < 1


def _crops(axis: int, size: int, keep: float) -> Iterator[Crop]:
    if (kept := min(round(size * keep + 0.01), size - 1)) > 0:
        yield from (Crop(axis, kept, place) for place in (0, 1))


def _clear_data(search: _Search) -> None:
    """Sets stretches of each input and constant to real zero, so that what remains is what matters."""
    for number in range(len(sources(search.best.model))):
        start = search.best
        if start.work > LARGE:
            return  # Nobody reads so many values.
        tensor = sources(start.model)[number]
        if tensor in steering(start.model):
            continue
        pieces = np.array_split(np.arange(tensor.size), min(tensor.size, _DATA_PIECES))

        def suffice(kept: list[Array], start: Specimen = start, tensor: Tensor = tensor) -> bool:
            return search.left.runs > 0 and search.accepts(
                _keeping(start, tensor, list(itertools.chain(*kept)))
            )

        if not suffice([]):
            fewest(pieces, suffice)


def _keeping(specimen: Specimen, tensor: Tensor, positions: list[int]) -> Specimen:
    def cleared(values: Array) -> Array:
        result = np.full_like(values, tensor.zero_point)
        result.flat[positions] = values.flat[positions]
        return result

    return specimen.changed(tensor, cleared)
