"""How far the errors of single operators could grow on their way to a model's outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from npu_conformance.core.case import Case, Run
from npu_conformance.evaluator import Evaluation, can_evaluate
from npu_conformance.judging.compare_outputs import measure
from reference_compiler.tflite.model import Array, Model, Shape
from reference_compiler.tflite.support import UnsupportedModel

_Signs = Callable[[Shape], Array]
_ALLOWANCE = 2
"""The trials are few, and a compiler that fuses two operators rounds them in another way than each alone."""


def could_spread_to(error: float, model: Model, case: Case, slips: Mapping[int, float]) -> bool:
    """Whether the outputs can be off by `error` if the operators at these places are off by so many steps.

    It moves every value of those operators by that much, up, down and at random. In doubt, they can.
    """
    if error <= max(slips.values()) + 1 or not all(map(can_evaluate, model.operators)):
        return True
    # One wrong boolean or index can change anything after it.
    if not all(
        tensor.quantization or tensor.dtype == "float32"
        for at in slips
        for tensor in model.operators[at].outputs
    ):
        return True
    random = np.random.RandomState(0)
    trials: list[_Signs] = [np.ones, lambda shape: -np.ones(shape)]
    trials += [lambda shape: np.asarray(random.choice([-1, 1], shape))] * 3
    try:
        right = list(_outputs(model, case, {}, np.ones))
        for signs in trials:
            moved = measure(model, right, list(_outputs(model, case, slips, signs)))
            if error <= _ALLOWANCE * max((each.max for each in moved), default=0) + 1:
                return True
    except (ValueError, IndexError, ArithmeticError, UnsupportedModel):
        return True
    return False


def _outputs(model: Model, case: Case, slips: Mapping[int, float], signs: _Signs) -> Iterator[Run]:
    kept = Evaluation(model)
    for inputs in case.runs:
        evaluation = Evaluation(model) if case.afresh else kept
        values = dict(zip(model.inputs, inputs, strict=True))
        for place, operator in enumerate(model.operators):
            evaluation.step(operator, values)
            for tensor in operator.outputs if place in slips else ():
                if (result := values[tensor]).dtype.kind in "iu":
                    limits = np.iinfo(result.dtype)
                    moved = result + signs(result.shape) * np.ceil(slips[place])
                    values[tensor] = np.asarray(np.clip(moved, limits.min, limits.max)).astype(result.dtype)
        yield tuple(values[tensor] if tensor.data is None else tensor.data for tensor in model.outputs)
