"""A user's own models as cases: for each signature, one of the whole and one of each layer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

from npu_conformance.authoring.sequences import runs_to_fill
from npu_conformance.core.case import Case, CaseSpec
from npu_conformance.core.errors import BadInput
from npu_conformance.core.files import files_in, read_bytes
from npu_conformance.core.model_ids import signature_id
from npu_conformance.core.protocol import Unsupported
from npu_conformance.core.verdict import MODELS_FAMILY
from npu_conformance.hosting.oracle_process import Activations, IsolatedOracle, OracleFailure
from npu_conformance.judging.layers import layer_case, layer_id, layer_model
from npu_conformance.judging.tails import head_case, head_id, tail_of
from npu_conformance.judging.user_inputs import Given, deal, random_inputs
from npu_conformance.judging.wide_inputs import widened
from reference_compiler.tflite.entry_points import EntryPoint, entry_points, with_first
from reference_compiler.tflite.limits import MAX_FILE_BYTES
from reference_compiler.tflite.mending import mend
from reference_compiler.tflite.model import InvalidModel, Model
from reference_compiler.tflite.operators import Role, operands
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.state import has_state
from reference_compiler.tflite.validation import validate
from reference_compiler.tflite.writer import write_model

_RUNS_OF_A_LAYER = 4


def model_files(path: Path) -> dict[str, Path]:
    """By the name that their cases take: the file's, after those of any folders between it and `path`."""
    if not path.is_dir():
        return {case_name(path.stem): path}
    found: dict[str, Path] = {}
    for file in files_in(path, (".tflite",)):
        name = case_name(".".join(file.relative_to(path).with_suffix("").parts))
        if name in found:
            raise BadInput(f"{found[name]} and {file} would both be the case {name!r}: rename one")
        found[name] = file
    return found


def case_name(text: str) -> str:
    """Without what has a meaning in a node id, a pattern or a path."""
    return "".join(letter if letter.isalnum() or letter in "._-+" else "_" for letter in text)


def read_model_file(path: Path) -> bytes:
    # Reading a pipe would wait for ever.
    if path.exists() and not path.is_file():
        raise BadInput(f"{path}: not a regular file")
    if path.exists() and (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise BadInput(f"{path}: the model has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}")
    return read_bytes(path)


@dataclass(frozen=True, eq=False)
class UserModel:
    name: str
    source: str
    """What an error calls it."""
    read: Callable[[], bytes]
    given: Sequence[Given]
    oracle: IsolatedOracle

    def specs(self) -> list[CaseSpec]:
        """Refuses a bad model or bad inputs now, and then lets go of the model until a case runs."""
        specs = []
        for number, entry in enumerate(_entries(self)):
            name, model = entry.case.id, entry.model
            specs.append(_spec(name, entry, partial(self._whole, number)))
            if tail_of(model):
                specs.append(CaseSpec(head_id(name, model), MODELS_FAMILY, partial(self._head, number)))
            specs += [
                _spec(layer_id(name, model, index), entry, partial(self._layer, number, index), operator.name)
                for index, operator in enumerate(model.operators)
            ]
        return specs

    def as_error(self, error: BadInput) -> CaseSpec:
        """In place of `specs` where that refuses, so that other models are still checked."""
        message = str(error)

        def refuse() -> Case:
            raise BadInput(message)

        return CaseSpec(self.name, MODELS_FAMILY, refuse)

    def _whole(self, number: int, afresh: bool = False) -> Case:
        entry = _entries(self)[number]
        return entry.widened(entry.whole(afresh), entry.model)

    def _head(self, number: int) -> Case:
        entry = _entries(self)[number]
        head = head_case(entry.whole(), entry.model)
        return entry.widened(head, head.read())

    def _layer(self, number: int, index: int, afresh: bool = False) -> Case:
        entry = _entries(self)[number]
        layer = layer_model(entry.model, index)
        return entry.widened(self._fed(entry, layer, index, afresh), layer)

    def _fed(self, entry: _Entry, layer: Model, index: int, afresh: bool) -> Case:
        activations = _activations(entry, self.oracle, afresh)
        if isinstance(activations, str):
            name = layer_id(entry.case.id, entry.model, index)
            note = f"checked on random inputs, because there are no real activations: {activations}"
            runs = random_inputs(layer, entry.model, afresh)
            return Case(name, write_model(layer), runs, (note,), afresh=afresh)
        case = layer_case(replace(entry.case, afresh=afresh), entry.model, index, activations)
        if entry.case.runs or has_state(layer):
            return case
        # A layer without state needs only the end of a sequence, by when the model's memories are full.
        runs = case.runs[-_RUNS_OF_A_LAYER:]
        if any(
            operand.role is Role.INDICES and t.data is None for operand, t in operands(layer.operators[0])
        ):
            # Random inputs lead to few of the indices that there are.
            with suppress(Unsupported):
                runs += random_inputs(layer, entry.model)
        return replace(case, runs=runs)


def _spec(case_id: str, entry: _Entry, build: Callable[..., Case], *operators: str) -> CaseSpec:
    afresh = partial(build, afresh=True) if entry.case.stateful else None
    return CaseSpec(case_id, MODELS_FAMILY, build, operators=operators, afresh=afresh)


@dataclass(frozen=True, eq=False)
class _Entry:
    """One entry point of a file, as a model whose first subgraph it is."""

    case: Case
    """With the runs that were given for it, if any."""
    model: Model

    def whole(self, afresh: bool = False) -> Case:
        case = replace(self.case, afresh=afresh)
        runs = case.runs or random_inputs(self.model, self.model, afresh)
        if case.sequence and len(runs) < (needed := runs_to_fill(self.model)):
            note = f"a full check of its state takes {needed:,} runs, and the sequence has {len(runs):,}"
            case = replace(case, notes=(*case.notes, note))
        return replace(case, runs=runs)

    def widened(self, case: Case, part: Model) -> Case:
        """Inputs that were given are left as they are."""
        return case if self.case.runs else widened(case, part)


# The cases of one model come one after another, so only the last model is kept.
@lru_cache(maxsize=1)
def _entries(subject: UserModel) -> list[_Entry]:
    data = subject.read()
    try:
        points = entry_points(data)
        opened = [_open(data, point) for point in points]
    except InvalidModel as error:
        raise BadInput(f"{subject.source}: {error}") from None
    takers = [(model, point.signatures) for (_, model, _), point in zip(opened, points, strict=True)]
    dealt = deal(subject.given, takers)
    entries = []
    for name, (mended, model, notes), runs in zip(_ids(subject.name, points), opened, dealt, strict=True):
        if subject.given and not runs:
            notes += ("checked on random inputs, because none of those given are for this signature",)
        entries.append(_Entry(Case(name, mended, runs, notes), model))
    return entries


def _open(data: bytes, point: EntryPoint) -> tuple[bytes, Model, tuple[str, ...]]:
    try:
        data, notes = mend(with_first(data, point.subgraph))
        model = read_model(data)
        validate(model)
    except InvalidModel as error:
        whose = f"signature {next(iter(point.signatures))!r}: " if point.subgraph else ""
        raise InvalidModel(f"{whose}{error}") from None
    return data, model, notes


def _ids(name: str, points: Sequence[EntryPoint]) -> list[str]:
    ids = [name]
    for point in points[1:]:
        case_id = signature_id(name, case_name(next(iter(point.signatures))))
        while case_id in ids:
            case_id += f"-{point.subgraph}"
        ids.append(case_id)
    return ids


@lru_cache(maxsize=2)
def _activations(entry: _Entry, oracle: IsolatedOracle, afresh: bool) -> Activations | str:
    """Or else why there are none."""
    try:
        return oracle.activations(entry.model, entry.whole(afresh).runs, entry.case.model, afresh)
    except (OracleFailure, Unsupported) as failure:
        return str(failure)
