"""One operator of a model as a case of its own, fed the oracle's activations."""

from __future__ import annotations

from npu_conformance.core.case import Case
from npu_conformance.core.protocol import Unsupported
from npu_conformance.hosting.oracle_process import Activations
from reference_compiler.tflite.model import Model, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS, operands
from reference_compiler.tflite.schema import NUMERIC_TYPES
from reference_compiler.tflite.subgraph import cut
from reference_compiler.tflite.writer import write_model


def layer_id(case_id: str, model: Model, index: int) -> str:
    operator = "".join(letter if letter.isalnum() else "_" for letter in model.operators[index].name.lower())
    layer = f"layer{index}-{operator}"
    return f"{case_id[:-1]}-{layer}]" if case_id.endswith("]") else f"{case_id}[{layer}]"


def layer_model(model: Model, index: int) -> Model:
    operator = model.operators[index]
    if operator.name not in DESCRIPTIONS:
        raise Unsupported(f"{operator.name} is not among the operators that can be checked on their own")
    for operand, tensor in operands(operator):
        if obstacle := _why_no_values(tensor, model):
            raise Unsupported(f"{operator.name} cannot be checked on its own: {obstacle} ({operand.name})")
    return cut(model, [operator])


def _why_no_values(tensor: Tensor, model: Model) -> str | None:
    if tensor.dtype not in NUMERIC_TYPES:
        return f"the suite cannot write an operand of type {tensor.dtype}"
    if tensor.data is not None or tensor in model.producers or tensor in model.inputs:
        return None
    return "it reads state that the oracle does not show"


def layer_case(case: Case, model: Model, index: int, activations: Activations) -> Case:
    layer = layer_model(model, index)
    runs = tuple(tuple(values[tensor] for tensor in layer.inputs) for values in activations)
    return Case(
        layer_id(case.id, model, index),
        write_model(layer),
        runs,
        may_saturate=case.may_saturate,
        afresh=case.afresh,
    )
