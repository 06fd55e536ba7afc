"""Holds a runtime against real arithmetic, on the operators that may be outside their kernels' limits.

Unless its result is undefined, a model is refused only if the runtime is wrong on the inputs at hand.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from npu_conformance.evaluator import KERNELS, Rules, evaluate, operands_of, plain
from npu_conformance.evaluator.linear import accumulators
from reference_compiler.tflite.kernels.limits import Limit, limits_at_risk
from reference_compiler.tflite.kernels.linear import LINEAR_OPERATORS, linear_parameters
from reference_compiler.tflite.kernels.requantization import activation_range
from reference_compiler.tflite.model import Array, Model, Operator, Tensor
from reference_compiler.tflite.support import UnsupportedModel

_REAL = Rules(real_arithmetic=True)


@dataclass(frozen=True)
class Suspect:
    index: int
    operator: Operator
    limits: tuple[Limit, ...]

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """Those whose values it takes to judge the operator."""
        return tuple(t for t in (*self.operator.inputs, self.operator.output) if t.data is None)

    def overflow(self, values: Mapping[Tensor, Array]) -> str | None:
        """What went wrong in the run that gave these values, if anything did."""
        if undefined := [limit for limit in self.limits if limit.slack is None]:
            return self.broken("shifts by a count outside 0 to 31, so its result is undefined", undefined)
        # Sparse weights cannot be read, and a dynamic tensor need not have the shape in the file.
        if not all(tensor in values and values[tensor].shape == tensor.shape for tensor in self.tensors):
            return None
        operands = operands_of(self.operator, values)
        try:
            real = _real_codes(self.operator, operands)
        except UnsupportedModel:
            return None  # Its geometry is computed as the model runs.
        found = values[self.operator.output]
        gaps = np.nan_to_num(np.abs(real - found), nan=np.inf, posinf=np.inf)
        beyond = {
            limit: (gaps > limit.slack[found.itemsize > 1])
            & (limit.outside(self.operator, operands) if limit.outside else True)
            for limit in self.limits
            if limit.slack
        }
        if not (broken := [limit for limit, places in beyond.items() if places.any()]):
            return None
        worst = np.where(beyond[broken[0]], gaps, 0).argmax()
        right = "has no answer" if np.isnan(real.flat[worst]) else f"gives {real.flat[worst]:.0f}"
        return self.broken(f"gives {found.flat[worst]} where real arithmetic {right}", broken)

    def broken(self, symptom: str, limits: Sequence[Limit]) -> str:
        return (
            f"{self.operator.name} (operator {self.index}) is broken in TFLite itself, whatever the backend: "
            f"it {symptom}. The kernel is right only if {', and '.join(limit.rule for limit in limits)}. "
            "Check the model's quantisation and its inputs"
        )


def suspects(model: Model, on_values: bool = True) -> list[Suspect]:
    """The operators that are outside a limit, and with `on_values` those that some input could take there."""
    found = []
    for index, operator in enumerate(model.operators):
        with suppress(UnsupportedModel):
            if limits := limits_at_risk(operator, on_values):
                found.append(Suspect(index, operator, tuple(limits)))
    return found


def explain_abort(model: Model) -> str | None:
    """For a model that ended the runtime's process, the first limit that it is outside of and that aborts."""
    for suspect in suspects(model, on_values=False):
        if limits := [limit for limit in suspect.limits if limit.aborts]:
            return suspect.broken("aborts the process", limits)
    return None


def _real_codes(operator: Operator, operands: Sequence[Array]) -> Array:
    """The output with nothing but its clamp to bound it, and NaN where the operator is undefined."""
    if operator.name in LINEAR_OPERATORS:
        parameters = linear_parameters(operator, _REAL.dialect)
        steps = accumulators(operator, operands, parameters, _REAL) * parameters.output.rescale.ratio
        return np.asarray(np.clip(np.rint(steps) + operator.output.zero_point, *activation_range(operator)))
    if plain.is_integer_arithmetic(operator) or operator.name == "SCATTER_ND":
        kernel = KERNELS[operator.name] if operator.name == "SCATTER_ND" else plain.arithmetic
        return np.asarray(kernel(operator, operands, _REAL), np.float64).reshape(operator.output.shape)
    codes = evaluate(operator, operands, _REAL)[0].astype(np.float64)
    if operator.name == "DIV":
        return np.where(operands[1] == operator.inputs[1].zero_point, np.nan, codes)
    if operator.name in ("LOG", "RSQRT"):
        codes[operands[0] < operator.inputs[0].zero_point] = np.nan
    return codes
