"""What release 0.1 could not export, and so is in no recording of that time."""

from __future__ import annotations

from npu_conformance.core.model_ids import headed_model, is_whole_model
from npu_conformance.core.verdict import MODELS_FAMILY
from npu_conformance.targets.supports import optional_types
from reference_compiler.tflite.model import Model
from reference_compiler.tflite.operators import DESCRIPTIONS

_LATER_FAMILIES = ("comparison", "logic", "indexing", "recurrent", "variable")
_LATER_OPERATORS = {
    *(name for name, each in DESCRIPTIONS.items() if each.family in _LATER_FAMILIES),
    *("DIV", "NEG", "CAST", "REDUCE_ALL", "REDUCE_ANY", "FILL", "BROADCAST_TO"),
    *("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"),
}


def is_later(family: str, case_id: str, model: Model) -> bool:
    if is_whole_model(family, case_id):
        return False
    if headed_model(family, case_id) or any(op.name in _LATER_OPERATORS for op in model.operators):
        return True
    types = optional_types(model.operators)
    return "int4" in types if family == MODELS_FAMILY else bool(types)
