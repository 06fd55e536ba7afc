"""Takes a model apart: some of its operators as a model of their own, or all its activations as outputs."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence

from reference_compiler.tflite.model import Array, InvalidModel, Model, Operator, Tensor
from reference_compiler.tflite.reader import open_model, read_numbered
from reference_compiler.tflite.schema import NUMERIC_TYPES, SubgraphSlot


def cut(model: Model, operators: Iterable[Operator]) -> Model:
    """The operators, in the order given, sharing their tensors with `model`.

    The inputs are what they read from outside, less state, in order of first use. The outputs are all that
    they compute, but for tensors that only they read.
    """
    chosen = tuple(operators)
    inside = set(chosen)
    computed = dict.fromkeys(tensor for operator in chosen for tensor in operator.outputs)
    read = dict.fromkeys(tensor for operator in chosen for tensor in operator.inputs)
    return Model(
        chosen,
        tuple(t for t in read if t.data is None and not t.variable and t not in computed),
        tuple(
            tensor
            for tensor in computed
            if tensor not in read or tensor in model.outputs or not inside.issuperset(model.consumers[tensor])
        ),
    )


def computed_tensors(model: Model) -> tuple[Tensor, ...]:
    """Every operator's outputs in order, but for resources, strings and others that are no array."""
    return tuple(tensor for tensor in model.producers if tensor.dtype in NUMERIC_TYPES)


def expose_intermediates(data: bytes, after_outputs: bool = False) -> bytes:
    """The same file with `computed_tensors` as its outputs, or with the rest of them after its own."""
    model, tensors = read_numbered(data)
    own = model.outputs if after_outputs else ()
    return with_outputs(data, tensors, (*own, *(t for t in computed_tensors(model) if t not in own)))


def with_outputs(data: bytes, tensors: Sequence[Tensor], chosen: Sequence[Tensor]) -> bytes:
    """The same file with other outputs, chosen from its `tensors` as `read_numbered` gives them.

    The new list is appended and the subgraph pointed at it, which works whatever operators the file has.
    """
    field = open_model(data)[1].position(SubgraphSlot.OUTPUTS)
    if field is None:
        raise InvalidModel("the model has no outputs")
    numbers = {tensor: number for number, tensor in enumerate(tensors)}
    outputs = [numbers[tensor] for tensor in chosen]
    patched = bytearray(data) + bytes(-len(data) % 4)
    struct.pack_into("<I", patched, field, len(patched) - field)
    return bytes(patched + struct.pack(f"<I{len(outputs)}i", len(outputs), *outputs))


def activations_by_tensor(
    model: Model, inputs: Sequence[Array], computed: Sequence[Array]
) -> dict[Tensor, Array]:
    """One run's inputs and the values of its `computed_tensors`, by tensor."""
    return dict(zip((*model.inputs, *computed_tensors(model)), (*inputs, *computed), strict=True))
