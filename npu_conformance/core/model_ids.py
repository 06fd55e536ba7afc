"""The ids of a user's model's cases: `name` and `name@signature` whole, and each with `[layer…]`.

One with `[before…]` is the model's head: all but the custom operators in which it ends.
"""

from __future__ import annotations

import re

from npu_conformance.core.verdict import MODELS_FAMILY

_HEAD = re.compile(r"\[before\d+-\w*\]")


def signature_id(name: str, key: str) -> str:
    return f"{name}@{key}"


def part_id(case_id: str, place: str, operator: str) -> str:
    part = f"{place}-{''.join(letter if letter.isalnum() else '_' for letter in operator.lower())}"
    return f"{case_id[:-1]}-{part}]" if case_id.endswith("]") else f"{case_id}[{part}]"


def headed_model(family: str, case_id: str) -> str | None:
    """The id of the whole model, if this case is its head."""
    whole, found = _HEAD.subn("", case_id)
    return whole if found and family == MODELS_FAMILY else None


def is_whole_model(family: str, case_id: str) -> bool:
    return family == MODELS_FAMILY and "[" not in case_id


def model_name(whole_id: str) -> str:
    return whole_id.partition(":")[0].partition("@")[0]
