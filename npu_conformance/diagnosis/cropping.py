"""Shortens one axis of an input or a constant, and refits the rest of the model around it.

Nothing here knows an operator's shape rule. Ways to refit are proposed, and its description is the judge.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from npu_conformance.diagnosis.specimen import Specimen
from npu_conformance.diagnosis.variables import is_bookkeeping, resized_variables
from reference_compiler.tflite.model import Array, InvalidModel, Model, Operator, Quantization, Shape, Tensor
from reference_compiler.tflite.operators import (
    DESCRIPTIONS,
    Role,
    Trait,
    data_inputs,
    operand,
    operands,
    output_shapes,
)
from reference_compiler.tflite.operators.indexing import index_bounds
from reference_compiler.tflite.shape_folding import implied_inputs, stated
from reference_compiler.tflite.support import UnsupportedModel

_PROPOSALS = 256
"""For one operator. One with many operands has exponentially many, and is given only the regular ones."""


@dataclass(frozen=True)
class Crop:
    axis: int
    size: int
    place: float = 0
    """Where the kept part lies, from 0 at the start of the axis to 1 at its end."""

    def within(self, length: int) -> slice:
        start = round(self.place * (length - self.size))
        return slice(start, start + self.size)

    def of(self, values: Array) -> Array:
        return _taken(values, self.axis, self.within(values.shape[self.axis]))


def _taken(values: Array, axis: int, part: slice) -> Array:
    return values.take(range(part.start, part.stop), axis)


def sources(model: Model) -> list[Tensor]:
    """What can be cropped: the inputs, and the constants that are not parameters."""
    return _fed(model, Role.PARAMETER, Role.STATE)


def _fed(model: Model, *but: Role) -> list[Tensor]:
    used = (tensor for op in model.operators for each, tensor in operands(op) if each.role not in but)
    return [tensor for tensor in dict.fromkeys(used) if tensor not in model.producers]


def steering(model: Model) -> set[Tensor]:
    """Those that a divisor, an index or a parameter depends on, which cannot hold just any values."""
    found: set[Tensor] = set()
    for _ in range(2):  # The second time, for what reaches them through a variable.
        for op in reversed(model.operators):
            found.update(t for each, t in operands(op) if each.role in (Role.PARAMETER, Role.INDICES))
            if op.name == "DIV":
                found.add(op.inputs[1])
            if found.intersection(op.inputs[:1] if op.name == "ASSIGN_VARIABLE" else op.outputs):
                found.update(op.inputs)
    return found


def cropped(specimen: Specimen, source: Tensor, crop: Crop) -> Specimen | None:
    """None if no valid model has that shape."""
    model = specimen.model
    # To the other operators, what is read from a variable is one more input.
    plain = replace(model, operators=tuple(op for op in model.operators if not is_bookkeeping(op)))
    implied = {t: values for t, values in implied_inputs(model).items() if len(model.consumers[t]) == 1}
    crops: dict[Tensor, tuple[Crop, ...]] = {source: (crop,)}
    new = {source: _crop_tensor(source, crops[source])}
    refitted = {}
    for op in plain.operators:
        if (found := _refit(stated(op, implied), new, plain, crop.place)) is None:
            return None
        fitted = found[0]
        crops |= found[1]
        given = zip(op.inputs, fitted.inputs, strict=True)
        refitted[op] = replace(fitted, inputs=tuple(old if old in implied else t for old, t in given))
        pairs = zip((*op.inputs, *op.outputs), (*fitted.inputs, *fitted.outputs), strict=True)
        parameters = [tensor for each, tensor in operands(op) if each.role is Role.PARAMETER]
        new |= {old: tensor for old, tensor in pairs if old not in parameters}
    if (bookkeeping := resized_variables(model, new)) is None:
        return None
    operators = tuple({**refitted, **bookkeeping}[op] for op in model.operators)
    new |= {old: t for op, now in bookkeeping.items() for old, t in zip(op.outputs, now.outputs, strict=True)}
    inputs, outputs = (tuple(new.get(old, old) for old in edge) for edge in (model.inputs, model.outputs))
    smaller = Model(operators, inputs, outputs)
    # A backend may take a parameter as an input only where the shapes tell it.
    if len(told := implied_inputs(smaller)) < len(implied):
        return None
    values = tuple(
        {new.get(old, old): _crop_values(run[old], crops.get(old, ())) for old in model.inputs} | told
        for run in specimen.values
    )
    return _within_bounds(replace(specimen, model=smaller, values=values), model)


def _within_bounds(specimen: Specimen, before: Model) -> Specimen | None:
    """With the indices into an axis that was cropped wrapped around. None if they are computed."""
    for old, op in zip(before.operators, specimen.model.operators, strict=True):
        indices = operand(op, "indices")
        if indices and (bounds := index_bounds(op)) != index_bounds(old):
            if indices in specimen.model.producers or len(specimen.model.consumers[indices]) > 1:
                return None
            specimen = specimen.changed(indices, partial(_wrapped, bounds=bounds))
    return specimen


def _wrapped(indices: Array, bounds: Shape) -> Array:
    return np.asarray(indices % np.squeeze(bounds)).astype(indices.dtype)


def _crop_values(values: Array, crops: Sequence[Crop]) -> Array:
    for crop in crops:
        values = crop.of(values)
    return values


def _crop_tensor(tensor: Tensor, crops: Sequence[Crop]) -> Tensor:
    for crop in crops:
        tensor = sliced_tensor(tensor, crop.axis, crop.within(tensor.shape[crop.axis]))
    return tensor


def sliced_tensor(tensor: Tensor, axis: int, part: slice) -> Tensor:
    quantization = tensor.quantization
    if quantization and quantization.per_channel and quantization.axis == axis:
        quantization = Quantization(quantization.scales[part], quantization.zero_points[part], axis)
    shape = (*tensor.shape[:axis], part.stop - part.start, *tensor.shape[axis + 1 :])
    data = None if tensor.data is None else _taken(tensor.data, axis, part)
    return replace(tensor, shape=shape, quantization=quantization, data=data)


def _refit(
    op: Operator, new: Mapping[Tensor, Tensor], model: Model, place: float
) -> tuple[Operator, dict[Tensor, tuple[Crop, ...]]] | None:
    """The operator on its `new` operands, and the crops that its other operands need to match them."""
    changes = {
        (before, after)
        for tensor in op.inputs
        for before, after in zip(tensor.shape, new.get(tensor, tensor).shape, strict=True)
        if before != after
    }
    free = [
        tensor
        for tensor in _fed(Model((op,), (), ()), Role.PARAMETER)
        if tensor not in new and tensor not in model.producers
    ]
    choices = [_matching_crops(tensor, changes, place) for tensor in free]
    few = math.prod(len(options) + 1 for options in choices) <= _PROPOSALS
    singly = itertools.product(*([(), *zip(options * few)] for options in choices))
    uniform = ([tuple(c for c in options if c.axis == axis)[:1] for options in choices] for axis in range(6))
    # The cells of an LSTM run along both axes of its recurrent weights.
    equal = [
        tuple(c for c in options if (tensor.shape[c.axis], c.size) in changes)
        for tensor, options in zip(free, choices, strict=True)
    ]
    for choice in itertools.chain(singly, uniform, [equal] * (len(changes) == 1)):
        crops = {tensor: crop for tensor, crop in zip(free, choice, strict=True) if crop}
        operands_now = {**new, **{tensor: _crop_tensor(tensor, crop) for tensor, crop in crops.items()}}
        moved = replace(op, inputs=tuple(operands_now.get(tensor, tensor) for tensor in op.inputs))
        for proposal in _with_parameters(op, moved) if changes else [moved]:
            if (complete := _with_outputs(proposal)) and _same_character(op, complete):
                return complete, crops
    return None


def _matching_crops(tensor: Tensor, changes: set[tuple[int, int]], place: float) -> list[Crop]:
    """Axes that may be tied to one that changed, cropped in proportion."""
    return [
        Crop(axis, size * after // before, place)
        for before, after in sorted(changes)
        for axis, size in enumerate(tensor.shape)
        if size * after % before == 0 and (size % before == 0 or before % size == 0)
    ]


def _with_outputs(op: Operator) -> Operator | None:
    try:
        shapes = output_shapes(op)
    except (InvalidModel, UnsupportedModel):
        return None
    if any(0 in shape or len(shape) != len(old.shape) for shape, old in zip(shapes, op.outputs, strict=True)):
        return None
    return replace(
        op, outputs=tuple(replace(old, shape=shape) for old, shape in zip(op.outputs, shapes, strict=True))
    )


def _same_character(old: Operator, new: Operator) -> bool:
    """A valid model may be another kind of case: one that broadcasts, or has groups, where this did not."""
    description = DESCRIPTIONS[old.name]
    if Trait.BROADCASTS in description.traits:
        return all(
            c == d
            for (first, cut_first), (second, cut_second) in itertools.combinations(
                zip(old.inputs, new.inputs, strict=True), 2
            )
            for a, b, c, d in zip(
                *(t.shape[::-1] for t in (first, second, cut_first, cut_second)), strict=False
            )
            if a == b
        )
    weights = [index for index, (each, _) in enumerate(operands(old)) if each.role is Role.WEIGHTS]
    if not weights:
        return True
    (a, b), (c, d) = ((data_inputs(op)[0].shape[-1], op.inputs[weights[0]].shape[-1]) for op in (old, new))
    return a * d == b * c


def _with_parameters(old: Operator, op: Operator) -> Iterator[Operator]:
    """The operator with each way to bring the sizes it states in line with its operands, then as it is."""
    names = [each.name for each in DESCRIPTIONS[op.name].operands] + list(op.options)
    for name in names:
        if name in _REFITS:
            yield from _REFITS[name](old, op)
    yield op


def _with_operand(op: Operator, position: int, values: object) -> Operator:
    inputs = list(op.inputs)
    data = np.array(values, inputs[position].dtype)
    inputs[position] = replace(inputs[position], shape=data.shape, data=data)
    return replace(op, inputs=tuple(inputs))


def _refit_new_shape(old: Operator, op: Operator) -> Iterator[Operator]:
    before, after = old.inputs[0].size, op.inputs[0].size
    for axis, size in enumerate(old.output.shape):
        if size * after % before == 0:
            shape = (*old.output.shape[:axis], size * after // before, *old.output.shape[axis + 1 :])
            reshaped = replace(op, options={**op.options, "new_shape": shape})
            yield _with_operand(reshaped, 1, shape) if len(op.inputs) > 1 else reshaped


def _refit_output_shape(old: Operator, op: Operator) -> Iterator[Operator]:
    (_, old_weights, old_source), (_, weights, source) = old.inputs[:3], op.inputs[:3]
    plane = [
        old.output.shape[axis]
        + (source.shape[axis] - old_source.shape[axis]) * op.options[stride]
        + (weights.shape[axis] - old_weights.shape[axis]) * (op.options["padding"] == "VALID")
        for axis, stride in ((1, "stride_h"), (2, "stride_w"))
    ]
    yield _with_operand(op, 0, (source.shape[0], *plane, weights.shape[0]))


def _refit_shape(old: Operator, op: Operator) -> Iterator[Operator]:
    """The output's last axes follow those of the data, where they did before."""
    if op.name in ("BROADCAST_TO", "SCATTER_ND"):
        shape = list(old.output.shape)
        before, after = (data_inputs(each)[0].shape for each in (old, op))
        for axis in range(-min(len(before), len(shape)), 0):
            shape[axis] = after[axis] if shape[axis] == before[axis] else shape[axis]
        yield _with_operand(op, len(op.inputs) - 1, shape)


def _refit_size(old: Operator, op: Operator) -> Iterator[Operator]:
    before, after, size = (np.array(tensor.shape) for tensor in (old.inputs[0], op.inputs[0], old.output))
    if DESCRIPTIONS[op.name].family == "resize":
        yield _with_operand(op, 1, np.maximum(size * after // before, 1)[1:3])
    elif op.inputs[1].data is not None:
        begin = np.minimum(op.inputs[1].data, after - 1)
        yield _with_operand(_with_operand(op, 1, begin), 2, np.minimum(size, after - begin))


def _refit_filter(old: Operator, op: Operator) -> Iterator[Operator]:
    """A pool over the whole image stays one."""
    sides = (("filter_height", 1), ("filter_width", 2))
    whole = {
        name: op.inputs[0].shape[axis]
        for name, axis in sides
        if op.options[name] == old.inputs[0].shape[axis]
    }
    yield replace(op, options={**op.options, **whole})


# By the name of the operand or option that states a size.
_REFITS: Mapping[str, Callable[[Operator, Operator], Iterator[Operator]]] = {
    "new_shape": _refit_new_shape,
    "output_shape": _refit_output_shape,
    "shape": _refit_shape,
    "size": _refit_size,
    "filter_height": _refit_filter,
}
