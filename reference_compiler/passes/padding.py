"""Folds a PAD into the convolutions that read it, whose taps on padding are simply left out."""

from __future__ import annotations

from dataclasses import replace

from reference_compiler.ir.unit import Unit
from reference_compiler.tflite.model import Model, Operator
from reference_compiler.tflite.operators import geometry


def fold_padding(unit: Unit) -> Unit:
    folded = {op.output: op for op in unit.model.operators if op.name == "PAD" and _folds(unit.model, op)}
    passes = tuple(npu_pass for npu_pass in unit.passes if npu_pass.main not in folded.values())
    return replace(unit, passes=passes, folded_pads=folded)


def _folds(model: Model, pad: Operator) -> bool:
    """Not into a pool: there a zero counts towards the average and can be the maximum."""
    padded, widths = pad.output, geometry.paddings(pad)
    return (
        len(pad.inputs) == 2
        and len(widths) == 4
        and widths[0] == widths[3] == (0, 0)
        and padded not in model.outputs
        and all(
            reader.name in ("CONV_2D", "DEPTHWISE_CONV_2D") and padded not in reader.inputs[1:]
            for reader in model.consumers[padded]
        )
    )
