"""Comparing a backend's outputs with the oracle's. Messages give sizes of errors, never values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npu_conformance.core.case import Run
from npu_conformance.core.verdict import WrongValue
from npu_conformance.targets.tolerance import Bounds
from reference_compiler.tflite.model import Array, Model, Operator, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS, Trait, data_inputs

_PICKING = ("MAX_POOL_2D", "REDUCE_MAX", "REDUCE_MIN", "MAXIMUM", "MINIMUM", "RESIZE_NEAREST_NEIGHBOR")


@dataclass(frozen=True)
class Error:
    """How far one output is from the oracle's, over all runs."""

    differing: int
    max: float
    total: float
    bias: float
    mse: float
    in_steps: bool
    """False for an index or a plain float, which has no step for a tolerance to count."""

    def breach(self, bounds: Bounds) -> str | None:
        """The bound that this error breaks, as the end of a sentence."""
        if not self.in_steps:
            return "an output that is not quantised must be exact"
        if self.max > bounds.max:
            return f"the tolerance is {bounds.max:g}"
        if bounds.bias is not None and abs(self.bias) > bounds.bias:
            return f"the mean bias is {self.bias:+.3g}, and the tolerance {bounds.bias:g}"
        if bounds.mse is not None and self.mse > bounds.mse:
            return f"the mean squared error is {self.mse:.3g}, and the tolerance {bounds.mse:g}"
        return None


def same_outputs(first: Run, second: Run) -> bool:
    return len(first) == len(second) and all(
        (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()
        for a, b in zip(map(np.asarray, first), map(np.asarray, second), strict=True)
    )


def wrong_form(expected: Sequence[Run], actual: Sequence[Run]) -> str | None:
    """What is wrong with the number, type or shape of the outputs."""
    for wanted, given in zip(expected, actual, strict=True):
        if len(given) != len(wanted):
            return f"wrong number of outputs: the backend gave {len(given)}, and the model has {len(wanted)}"
        for index, (right, output) in enumerate(zip(wanted, given, strict=True)):
            if output.dtype != right.dtype:
                return f"output {index} has the wrong type: {output.dtype}, expected {right.dtype}"
            if output.shape != right.shape:
                size = f" (size {output.size}, expected {right.size})" if output.size != right.size else ""
                return f"output {index} has the wrong shape: {output.shape}, expected {right.shape}{size}"
    return None


def measure(model: Model, expected: Sequence[Run], actual: Sequence[Run]) -> list[Error]:
    """One error for each output that differs. The outputs must have the right form."""
    errors = []
    for index, tensor in enumerate(model.outputs):
        pairs = [(wanted[index], given[index]) for wanted, given in zip(expected, actual, strict=True)]
        if any(right.tobytes() != output.tobytes() for right, output in pairs):
            right, output = (np.concatenate(side, axis=None) for side in zip(*pairs, strict=True))
            errors.append(_error(right, output, _step(model, tensor)))
    return [error for error in errors if error.differing]


def worst_values(expected: Sequence[Run], actual: Sequence[Run], count: int) -> tuple[WrongValue, ...]:
    """The largest errors first. The outputs must have the right form."""
    found = []
    for run, outputs in enumerate(zip(expected, actual, strict=False)):
        for output, pair in enumerate(zip(*outputs, strict=True)):
            right, given = map(_numbers, pair)
            offsets = np.flatnonzero(_differs(right, given))
            with np.errstate(all="ignore"):
                sizes = np.abs(given.flat[offsets].astype(np.float64) - right.flat[offsets])
            sizes = np.nan_to_num(sizes, nan=np.inf)
            for at in np.argsort(-sizes, kind="stable")[:count]:
                index = tuple(map(int, np.unravel_index(offsets[at], right.shape)))
                found.append(
                    (-sizes[at], WrongValue(run, output, index, float(right[index]), float(given[index])))
                )
    return tuple(value for _, value in sorted(found, key=lambda each: each[0])[:count])


def constant_outputs(expected: Sequence[Run]) -> list[int]:
    """The outputs that hold one value throughout, and so would hide most faults."""
    constant = []
    for index, runs in enumerate(zip(*expected, strict=True)):
        if runs[0].size * len(runs) > 1 and not any(np.count_nonzero(run != runs[0].flat[0]) for run in runs):
            constant.append(index)
    return constant


def only_copies(model: Model) -> bool:
    def copies(operator: Operator) -> bool:
        description = DESCRIPTIONS.get(operator.name)
        if description and description.family == "variable":
            return True
        if not description or not (Trait.MOVES_DATA in description.traits or operator.name in _PICKING):
            return False
        quantisations = {
            (each.scale, each.zero_point) for each in (*data_inputs(operator), *operator.outputs)
        }
        return len(quantisations) == 1 and operator.options.get("fused_activation_function", "NONE") == "NONE"

    return all(map(copies, model.operators))


def _step(model: Model, output: Tensor) -> float | None:
    producer = model.producers.get(output)
    if producer and producer.name == "DEQUANTIZE":
        return producer.inputs[0].scale or None
    return 1 if output.quantization and "int" in output.dtype else None


def _numbers(values: Array) -> Array:
    """True is the byte 1. Numpy would take any other for it, and a program in C++ may not."""
    return values.view(np.uint8) if values.dtype == np.bool_ else values


def _differs(right: Array, output: Array) -> Array:
    return np.asarray((right != output) & ~((right != right) & (output != output)))


def _error(right: Array, output: Array, step: float | None) -> Error:
    right, output = _numbers(right), _numbers(output)
    differs = _differs(right, output)
    with np.errstate(all="ignore"):
        steps = (output[differs].astype(np.float64) - right[differs]) / (step or 1)
    # A NaN would slip under every bound, and JSON has no infinity.
    worst = float(np.finfo(np.float32).max)
    steps = np.clip(np.nan_to_num(steps, nan=worst), -worst, worst)
    if step and right.dtype.kind == "f":
        # Dequantised codes are whole steps apart but for float32's rounding. No difference may round to none.
        steps = np.where(np.abs(steps) > 0.5, np.round(steps, 2), steps)
    return Error(
        differing=steps.size,
        max=float(np.abs(steps).max(initial=0)),
        total=float(np.abs(steps).sum()),
        bias=float(steps.sum() / right.size),
        mse=float(np.square(steps).sum() / right.size),
        in_steps=step is not None,
    )
