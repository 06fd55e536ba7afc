"""One operator of a model as a case of its own, fed the oracle's activations."""

from __future__ import annotations

from dataclasses import replace

from npu_conformance.core.case import Case
from npu_conformance.core.model_ids import part_id
from npu_conformance.core.protocol import Unsupported
from npu_conformance.hosting.oracle_process import Activations
from reference_compiler.tflite.model import Model, Operator, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS, Role, operands
from reference_compiler.tflite.schema import NUMERIC_TYPES
from reference_compiler.tflite.state import variable_name
from reference_compiler.tflite.subgraph import cut
from reference_compiler.tflite.writer import write_model


def layer_id(case_id: str, model: Model, index: int) -> str:
    return part_id(case_id, f"layer{index}", model.operators[index].name)


def layer_model(model: Model, index: int) -> Model:
    operator = model.operators[index]
    if operator.name not in DESCRIPTIONS:
        raise Unsupported(f"{operator.name} is not among the operators that can be checked on their own")
    if DESCRIPTIONS[operator.name].family == "variable":
        return _variable_alone(model, operator)
    for operand, tensor in operands(operator):
        if operand.role is not Role.STATE and (obstacle := _why_no_values(tensor, model)):
            raise Unsupported(f"{operator.name} cannot be checked on its own: {obstacle} ({operand.name})")
    return cut(model, [operator])


def _variable_alone(model: Model, operator: Operator) -> Model:
    """No operator on a variable shows anything without the others, so each has the variable as its layer.

    That is its start, and its reads and assignments in their order. CALL_ONCE has all the variables.
    """

    def belongs(each: Operator) -> bool:
        name = variable_name(model, each)
        return bool(name) and (operator.name == "CALL_ONCE" or name == variable_name(model, operator))

    layer = cut(model, (each for each in model.operators if each.name == "CALL_ONCE" or belongs(each)))
    called = (inner for each in layer.operators for body in each.subgraphs for inner in body.operators)
    unknown = next((inner.name for inner in called if inner.name not in DESCRIPTIONS), None)
    reads = tuple(each.output for each in layer.operators if each.name == "READ_VARIABLE")
    if unknown or not reads:
        obstacle = f"CALL_ONCE runs {unknown}" if unknown else "no READ_VARIABLE shows what it does"
        raise Unsupported(f"{operator.name} cannot be checked on its own: {obstacle}")
    return replace(layer, outputs=reads)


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
