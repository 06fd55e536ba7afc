"""Packs each operator and the activations after it into one NPU pass."""

from __future__ import annotations

from dataclasses import replace

from reference_compiler.ir.unit import NpuPass, Unit
from reference_compiler.lowering.operators import LOWERINGS
from reference_compiler.tflite.kernels.unary import UNARY_OPERATORS
from reference_compiler.tflite.model import Model, Operator, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS, Trait

MAX_WIDE_ACTIVATIONS = 4
"""8-bit activations merge into one table, but each wider one keeps parameters of its own in local memory."""


def pack_passes(unit: Unit) -> Unit:
    packed: set[Operator] = set()
    outputs = set(unit.model.outputs)
    passes = []
    for operator in unit.model.operators:
        if operator in packed:
            continue
        chain = [operator]
        while follower := _follower(unit.model, outputs, chain):
            chain.append(follower)
        packed.update(chain)
        passes.append(NpuPass(tuple(chain)))
    return replace(unit, passes=tuple(passes))


def _follower(model: Model, outputs: set[Tensor], chain: list[Operator]) -> Operator | None:
    """The activation that can join the chain, if there is one."""
    # An operator that only moves data has no arithmetic to join, so nothing is packed across a reshape.
    if DESCRIPTIONS[chain[0].name].traits & (Trait.MOVES_DATA | Trait.STATEFUL):
        return None
    between = chain[-1].output
    readers = model.consumers[between]
    if between in outputs or len(readers) != 1:
        return None
    (reader,) = readers
    if reader.name not in UNARY_OPERATORS or (between.dtype == "int32" and reader.name != "QUANTIZE"):
        return None
    if _is_wide(reader) and sum(map(_is_wide, chain[1:])) == MAX_WIDE_ACTIVATIONS:
        return None
    return reader if all(rule.holds(reader) for rule in LOWERINGS[chain[0].name].packing) else None


def _is_wide(activation: Operator) -> bool:
    return activation.inputs[0].dtype not in ("int8", "uint8")
