"""An operator's profile: the value of each of its features, and the one line in which a report keeps them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from npu_conformance.features.placement import Placement, kind
from npu_conformance.features.terms import Value
from npu_conformance.features.vocabulary import Feature, vocabulary
from reference_compiler.tflite.model import Model, Operator
from reference_compiler.tflite.operators import DESCRIPTIONS

Profile = Mapping[str, Value]
"""It always has `operator` and `kind`, and only those for an operator with no description."""

_UNKNOWN = "unknown"


def profile_of(model: Model, operator: Operator) -> Profile:
    profile: dict[str, Value] = {"operator": operator.name, "kind": kind(operator)}
    if operator.name in DESCRIPTIONS:
        placement = Placement(model, operator)
        profile |= {name: _read(feature, placement) for name, feature in vocabulary(operator.name).items()}
    return profile


def _read(feature: Feature, placement: Placement) -> Value:
    try:
        value = feature.read(placement)
    except (ValueError, TypeError, ZeroDivisionError):
        return (
            _UNKNOWN  # Its geometry is computed as the model runs, or a tensor is empty or of no number type.
        )
    return float(f"{value:.3g}") if isinstance(value, float) else value


def lines_of(model: Model) -> tuple[str, ...]:
    """Each different profile once, in the model's order."""
    return tuple(dict.fromkeys(line_of(profile_of(model, operator)) for operator in model.operators))


def line_of(profile: Profile) -> str:
    """Such as "ADD kind=binary batch=2". A value that equals its feature's first class is left out."""
    name = str(profile["operator"])
    usual = _usual(name)
    words = [f"{key}={str(value).lower()}" for key, value in profile.items() if value != usual.get(key)]
    return " ".join([name.replace(" ", "_"), *words])


def operator_in(line: str) -> str:
    return line.partition(" ")[0]


@lru_cache(1024)
def read_line(line: str) -> Profile:
    name, *words = line.split(" ")
    return _usual(name) | dict(map(_read_word, words))


@lru_cache(256)
def _usual(name: str) -> dict[str, Value]:
    features = vocabulary(name) if name in DESCRIPTIONS else {}
    return {"operator": name} | {key: each.classes[0] for key, each in features.items()}


@lru_cache(2**16)
def _read_word(word: str) -> tuple[str, Value]:
    key, _, text = word.partition("=")
    with suppress(ValueError):
        if isinstance(value := json.loads(text), int | float):
            return key, value
    return key, text
