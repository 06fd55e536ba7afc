"""Deciding, before anything runs, whether a model is one that the target is to be judged on."""

from __future__ import annotations

from npu_conformance.hosting.backend_child import Problem
from npu_conformance.hosting.backend_lifecycle import HOST
from npu_conformance.hosting.stopping import RunStopped
from npu_conformance.isolation.child import Child, ChildLost
from npu_conformance.targets.target import Target
from reference_compiler.tflite.model import Model
from reference_compiler.tflite.operators import DESCRIPTIONS, Trait
from reference_compiler.tflite.writer import write_model


class Gatekeeper:
    """The target's own check is the vendor's code, so it has a child process as the backend does."""

    def __init__(self, target: Target | None) -> None:
        self._target = target
        self._child: Child | None = None

    def why_not(self, model: Model, data: bytes | None = None) -> str | None:
        """The target's own reason. Its check is asked only about quantised models.

        `data` is the model's file, if it has one.
        """
        if not self._target or not (supports := self._target.supports):
            return None
        reason = supports.why_not(model)
        if reason or not supports.check or float_arithmetic(model):
            return reason
        return self._check(self._target, supports.check, data or write_model(model))

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()

    def _check(self, target: Target, check: str, data: bytes) -> str | None:
        answer: str | Problem | None = None
        try:
            if self._child is None:
                self._child = Child(HOST, target.folder)
                answer = self._child.call("load", check, target.search_path, timeout=target.time_to_start)
            answer = answer or self._child.call("why_not", data, timeout=target.timeout)
        except ChildLost as lost:
            answer = Problem(f"it {lost}")
        if isinstance(answer, Problem):
            self.close()
            raise RunStopped(
                f"the check {check} of {target.name} failed", answer.message, refused=answer.refused
            )
        return answer


def float_arithmetic(model: Model) -> str | None:
    """Float sums depend on their order, so no bit pattern is the right one."""
    for index, operator in enumerate(model.operators):
        description = DESCRIPTIONS.get(operator.name)
        exact = operator.name == "CAST" or (description and description.family in ("quantize", "variable"))
        if description and not exact and Trait.MOVES_DATA not in description.traits:
            for tensor in operator.outputs:
                if tensor.dtype.startswith("float"):
                    return (
                        f"{operator.name} (operator {index}) computes in {tensor.dtype}: it is not quantised"
                    )
    return None
