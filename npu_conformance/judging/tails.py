"""A model that ends in custom operators, such as a detector's decoder, without them."""

from __future__ import annotations

from dataclasses import replace

from npu_conformance.core.case import Case
from npu_conformance.core.model_ids import part_id
from npu_conformance.core.protocol import Unsupported
from reference_compiler.tflite.model import Model, Operator, Tensor
from reference_compiler.tflite.operators import hands_on
from reference_compiler.tflite.schema import OPERATORS
from reference_compiler.tflite.subgraph import cut
from reference_compiler.tflite.support import UnsupportedModel
from reference_compiler.tflite.writer import write_model


def tail_of(model: Model) -> dict[int, Operator]:
    """By place, the custom operators and all that follows from them.

    It is empty if a builtin operator among those computes, since the model then goes on after them.
    """
    tail: dict[int, Operator] = {}
    reached: set[Tensor] = set()
    for index, operator in enumerate(model.operators):
        is_custom = operator.name not in OPERATORS
        if is_custom or not reached.isdisjoint(operator.inputs):
            if not is_custom and not hands_on(operator):
                return {}
            tail[index] = operator
            reached.update(operator.outputs)
    rest = (operator for index, operator in enumerate(model.operators) if index not in tail)
    return {} if all(map(hands_on, rest)) else tail


def head_id(case_id: str, model: Model) -> str:
    index, first = next(iter(tail_of(model).items()))
    return part_id(case_id, f"before{index}", first.name)


def head_case(whole: Case, model: Model) -> Case:
    """All but the tail. Its outputs are what the tail would read, and any of the model's own."""
    tail = tail_of(model)
    head = cut(model, (operator for index, operator in enumerate(model.operators) if index not in tail))
    given = (dict(zip(model.inputs, run, strict=True)) for run in whole.runs)
    runs = tuple(tuple(values[tensor] for tensor in head.inputs) for values in given)
    index, first = next(iter(tail.items()))
    note = (
        f"cut before the custom operator {first.name} (operator {index}): this case is the "
        f"{len(head.operators)} of {len(model.operators)} operators that do not depend on one"
    )
    try:
        data = write_model(head)
    except UnsupportedModel as reason:
        raise Unsupported(f"the model cannot be cut before {first.name}: {reason}") from None
    return replace(whole, id=head_id(whole.id, model), model=data, runs=runs, notes=(note, *whole.notes))
