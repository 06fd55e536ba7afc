"""A case: a model and the inputs to run it on."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reference_compiler.tflite.earlier_bytes import earlier_bytes
from reference_compiler.tflite.model import Array, InvalidModel, Model
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.state import has_state

Run = tuple[Array, ...]
"""The inputs, or the outputs, of one inference, in the model's order."""


@dataclass(frozen=True, eq=False)
class Case:
    """A model and the inputs to run it on, as `Graph.case` returns. It holds no expected outputs.

    Attributes:
        id: The case's name.
        model: The bytes of a `.tflite` file.
        runs: For each inference, a tuple of its input arrays in the model's order. If the model has
            state, they are a sequence: each starts with the state that the one before left.
    """

    id: str
    model: bytes
    runs: tuple[Run, ...]
    notes: tuple[str, ...] = ()
    """What a reader of the verdict should know, such as metadata mended in memory."""
    may_saturate: bool = False
    """A constant or mostly clamped output is the point of this case, not a defect of it."""
    afresh: bool = False
    """Each run starts from the initial state, as in a case folder that does not say `sequence`."""
    wide_runs: int = 0
    """How many of the last runs have wide integers, where release 0.1 gave a user's model only 0 and 1."""

    @cached_property
    def stateful(self) -> bool:
        try:
            return has_state(self.read())
        except InvalidModel:
            return False

    def read(self) -> Model:
        """Internal. Returns the model as read, and spares `stateful` reading it again."""
        model = read_model(self.model)
        vars(self)["stateful"] = has_state(model)
        return model

    @property
    def sequence(self) -> bool:
        """Whether state carries from each run to the next, so that their order matters."""
        return self.stateful and not self.afresh

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the model's bytes and then each input's, run by run, and last a mark for a sequence."""
        return self._digest(self.model)

    def earlier_digests(self, model: Model) -> tuple[str, ...]:
        """Those that earlier releases gave this same case, if they wrote its `model` in other bytes."""
        return tuple(map(self._digest, earlier_bytes(self.model, model)))

    def narrow(self) -> Case:
        """Internal. Returns the case without its `wide_runs`."""
        return replace(self, runs=self.runs[: -self.wide_runs], wide_runs=0) if self.wide_runs else self

    def _digest(self, model: bytes) -> str:
        digest = hashlib.sha256(model)
        for run in self.runs:
            for tensor in run:
                digest.update(np.ascontiguousarray(tensor).tobytes())
        if len(self.runs) > 1 and self.sequence:
            digest.update(b"sequence")
        return digest.hexdigest()


@dataclass(frozen=True)
class CaseSpec:
    """What is known of a case at collection. The model is built only when the case runs."""

    id: str
    family: str
    """Also the name of the case's pytest marker."""
    build: Callable[[], Case]
    smoke: bool = False
    purpose: str = ""
    """One sentence on what the case is for."""
    operators: tuple[str, ...] = ()
    """Where they are known beforehand, for the verdict on a case that cannot be built."""
    afresh: Callable[[], Case] | None = None
    """For a user's model with state: the case as it is if each run starts afresh, as in older recordings."""
