"""Inputs for a user's model: real ones from numpy's files, or else random ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from npu_conformance.authoring.sequences import runs_to_fill
from npu_conformance.authoring.stimuli import random_runs
from npu_conformance.core.case import Run
from npu_conformance.core.errors import BadInput
from npu_conformance.core.files import files_in
from npu_conformance.core.protocol import Unsupported
from reference_compiler.tflite.arrays import in_input_order, load_arrays
from reference_compiler.tflite.model import Array, InvalidModel, Model, Tensor
from reference_compiler.tflite.operators import Role, operands
from reference_compiler.tflite.operators.indexing import index_bounds
from reference_compiler.tflite.schema import NUMERIC_TYPES
from reference_compiler.tflite.shape_folding import fold_shapes

RANDOM_RUNS = 2
_LONGEST_SEQUENCE = 256
Arrays = Array | Sequence[Array] | Mapping[str, Array]


@dataclass(frozen=True)
class Given:
    """The arrays of one run."""

    arrays: Arrays
    source: str
    folders: tuple[str, ...] = ()
    """Those between the folder of inputs and the file."""


def load_given(path: Path) -> list[Given]:
    """One run for each file."""
    if not path.is_dir():
        return [Given(_load(path), str(path))]
    files = files_in(path, (".npy", ".npz"))
    return [Given(_load(file), str(file), file.relative_to(path).parent.parts) for file in files]


def deal(
    given: Sequence[Given], takers: Sequence[tuple[Model, Mapping[str, Sequence[str]]]]
) -> list[tuple[Run, ...]]:
    """The runs of each of a file's entry points, which come with their signatures' input names by key.

    A run in a folder that is named after a signature is that one's. Any other goes to all that it fits.
    """
    runs: list[list[Run]] = [[] for _ in takers]
    for each in given:
        named = [index for index, (_, keys) in enumerate(takers) if not keys.keys().isdisjoint(each.folders)]
        candidates, misfits = named or range(len(takers)), []
        for index in candidates:
            model, signatures = takers[index]
            try:
                runs[index].append(_as_run(each.arrays, model, list(signatures.values())))
            except ValueError as error:
                whose = f"for signature {next(iter(signatures))}, " if signatures and len(takers) > 1 else ""
                misfits.append(f"{whose}{error}")
        if misfits and len(misfits) == len(candidates):
            raise BadInput(f"{each.source}: {'; '.join(misfits)}")
    return [tuple(dealt) for dealt in runs]


def _load(path: Path) -> dict[str, Array]:
    try:
        return load_arrays(path)
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from None


def _as_run(given: Arrays, model: Model, signatures: Sequence[Sequence[str]]) -> Run:
    """By the tensors' names or by number, and failing that by a signature's names."""
    if not isinstance(given, Mapping):
        return _checked([given] if isinstance(given, np.ndarray) else list(given), model)
    if len(given) != len(model.inputs):
        return _checked(list(given.values()), model)
    try:
        return _checked(in_input_order(dict(given), [tensor.name for tensor in model.inputs]), model)
    except ValueError as error:
        for names in signatures:
            if sorted(names) == sorted(given):
                return _checked([given[name] for name in names], model)
        if signatures and len(given) > 1:
            raise ValueError(f"{error} (the signature calls them {', '.join(signatures[0])})") from None
        raise


def _checked(arrays: Sequence[Array], model: Model) -> Run:
    """Values are never cast or quantised."""
    if len(arrays) != len(model.inputs):
        raise ValueError(f"it holds {len(arrays)} arrays, but the model has {len(model.inputs)} inputs")
    run = []
    for index, (values, tensor) in enumerate(zip(map(np.asarray, arrays), model.inputs, strict=True)):
        if values.dtype.name != tensor.dtype:
            raise ValueError(
                f"input {index} has type {values.dtype.name}, but the model takes {tensor.dtype}"
            )
        if values.shape != tensor.shape:
            raise ValueError(f"input {index} has shape {values.shape}, but the model takes {tensor.shape}")
        run.append(np.array(values, tensor.dtype, order="C"))
    return tuple(run)


def random_inputs(part: Model, whole: Model, afresh: bool = False) -> tuple[Run, ...]:
    """For a model or one of its layers. A shape or the like gets its true value, or there is no case."""
    for index, tensor in enumerate(part.inputs):
        if tensor.dtype not in NUMERIC_TYPES:
            raise Unsupported(f"input {index} has the type {tensor.dtype}, which is not a number")
    count = RANDOM_RUNS if afresh else min(max(runs_to_fill(part), RANDOM_RUNS), _LONGEST_SEQUENCE)
    runs = _first_indices(part, count) if part is whole else random_runs(part, count, seed="model")
    steering = _steering(part)
    known = _folded(whole) if steering else {}
    for index, tensor in enumerate(part.inputs):
        if tensor in steering and tensor not in known:
            remedy = "give it with --npu-inputs" if tensor in whole.inputs else "the model computes it"
            raise Unsupported(f"input {index} sets {steering[tensor]}, so it cannot be random: {remedy}")
    return tuple(tuple(map(known.get, part.inputs, run)) for run in runs)


def _first_indices(model: Model, count: int) -> tuple[Run, ...]:
    """Random runs in which an index is 0 or 1, as stored results have it. Its layer gets all the others."""
    bounds = {
        tensor: np.maximum(index_bounds(operator), 1)
        for operator in model.operators
        for operand, tensor in operands(operator)
        if operand.role is Role.INDICES and tensor in model.inputs
    }
    others = tuple(operator for operator in model.operators if bounds.keys().isdisjoint(operator.inputs))
    return tuple(
        tuple(
            np.asarray(values % bounds[tensor].squeeze(), tensor.dtype) if tensor in bounds else values
            for tensor, values in zip(model.inputs, run, strict=True)
        )
        for run in random_runs(replace(model, operators=others), count, seed="model")
    )


def _steering(model: Model) -> dict[Tensor, str]:
    """The plain integers from which an operator's parameter is computed, and which parameter that is."""
    found: dict[Tensor, str] = {}
    for operator in reversed(model.operators):
        # SHAPE does not look at the values of its input.
        onward = operator.name != "SHAPE" and next(filter(None, map(found.get, operator.outputs)), None)
        for operand, tensor in operands(operator):
            what = f"the {operand.name} of {operator.name}" if operand.role is Role.PARAMETER else onward
            if what and tensor.data is None and tensor.dtype in ("int32", "int64"):
                found[tensor] = what
    return found


def _folded(model: Model) -> dict[Tensor, Array]:
    """The operands that follow from the model's shapes alone."""
    try:
        folded = fold_shapes(model)
    except InvalidModel:
        return {}
    return {
        tensor: constant.data
        for operator in folded.operators
        if operator.outputs
        for tensor, constant in zip(model.producers[operator.output].inputs, operator.inputs, strict=False)
        if constant.data is not None
    }
