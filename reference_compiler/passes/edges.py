"""Leaves float QUANTIZE and DEQUANTIZE to the host, and makes sure that an instruction writes each output."""

from __future__ import annotations

from dataclasses import replace

from reference_compiler.ir.unit import Edge, Unit
from reference_compiler.tflite.model import Model, Operator, Tensor


def split_edges(unit: Unit) -> Unit:
    model = unit.model
    inputs = [edge for index, tensor in enumerate(model.inputs) for edge in _inputs(model, index, tensor)]
    operators = [operator for operator in model.operators if not _on_host(operator)]
    computed = {tensor for operator in operators for tensor in operator.outputs}

    outputs = []
    for index, tensor in enumerate(model.outputs):
        producer = model.producers.get(tensor)
        converts = producer is not None and producer.name == "DEQUANTIZE"
        source = producer.inputs[0] if producer and converts else tensor
        if source not in computed:
            operators.append(_identity(source))
            source = operators[-1].output
        outputs.append(Edge(index, source, converts))

    inner = Model(tuple(operators), *(tuple(edge.tensor for edge in edges) for edges in (inputs, outputs)))
    return replace(unit, model=inner, inputs=tuple(inputs), outputs=tuple(outputs))


def _on_host(operator: Operator) -> bool:
    return operator.name in ("QUANTIZE", "DEQUANTIZE") and "float32" in (
        operator.inputs[0].dtype,
        operator.output.dtype,
    )


def _inputs(model: Model, index: int, tensor: Tensor) -> list[Edge]:
    """A float input reaches DRAM once for each QUANTIZE that reads it."""
    quantized = [Edge(index, reader.output, True) for reader in model.consumers[tensor] if _on_host(reader)]
    return quantized if tensor.dtype == "float32" and quantized else [Edge(index, tensor)]


def _identity(source: Tensor) -> Operator:
    copy = replace(source, name=f"{source.name}_copy", data=None)
    return Operator("RESHAPE", (source,), (copy,), {"new_shape": source.shape})
