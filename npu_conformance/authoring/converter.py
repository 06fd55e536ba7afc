"""Cases that TensorFlow's own converter makes from a `tf.function`, with whatever it fuses and inserts."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from npu_conformance.authoring.sequences import runs_needed
from npu_conformance.authoring.stimuli import random_runs
from npu_conformance.authoring.stream import Stream
from npu_conformance.core.case import Case
from reference_compiler.tflite.model import Array, Shape
from reference_compiler.tflite.reader import read_model

_CALIBRATION_RUNS = 8
_OPERATOR_SETS = {
    "int8": "TFLITE_BUILTINS_INT8",
    "int16": "EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8",
}


@cache
def has_tensorflow() -> bool:
    return find_spec("tensorflow") is not None


class Converter:
    """What a converted case gets in place of a `Graph`."""

    def __init__(self, seed: str) -> None:
        self.tf: Any = import_module("tensorflow")
        self.random = Stream(seed)
        self.ranges: list[tuple[Shape, float, float]] = []

    def input(self, shape: Shape, range: tuple[float, float] = (-1.0, 2.0)) -> Any:
        """A `tf.TensorSpec` for the function's `input_signature`, calibrated on this range."""
        self.ranges.append((tuple(shape), *range))
        return self.tf.TensorSpec(shape, self.tf.float32)

    def constant(self, shape: Shape, range: tuple[float, float] = (-0.5, 0.5)) -> Any:
        return self.tf.constant(self.reals(shape, *range))

    def reals(self, shape: Shape, low: float, high: float) -> Array:
        return np.asarray(low + (high - low) * self.random.integers(0, 4096, shape) / 4096, np.float32)


def converted_case(case_id: str, draw: Callable[[Converter], Any], *, dtype: str, runs: int) -> Case:
    if dtype not in _OPERATOR_SETS:
        raise ValueError(f"{case_id}: the converter quantises to int8 or int16, not {dtype}")
    source = Converter(case_id)
    function = draw(source)
    if getattr(function, "input_signature", None) is None or len(function.input_signature) != len(
        source.ranges
    ):
        raise ValueError(f"{case_id}: return a tf.function whose input_signature lists each input() in order")
    model = _convert(source, function, dtype)
    note = f"converted by TensorFlow {source.tf.__version__}"
    read = read_model(model)
    return Case(case_id, model, random_runs(read, max(runs, runs_needed(read)), case_id), notes=(note,))


def _convert(source: Converter, function: Any, dtype: str) -> bytes:
    tf = source.tf

    def calibration() -> Iterator[list[Array]]:
        for _ in range(_CALIBRATION_RUNS):
            yield [source.reals(*described) for described in source.ranges]

    converter = tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function()])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = calibration
    converter.target_spec.supported_ops = [getattr(tf.lite.OpsSet, _OPERATOR_SETS[dtype])]
    converter.inference_input_type = converter.inference_output_type = tf.as_dtype(dtype)
    with redirect_stdout(io.StringIO()), warnings.catch_warnings():
        # It asks for statistics of the quantised inputs, which the calibration gives it.
        warnings.filterwarnings("ignore", "Statistics for quantized inputs")
        return bytes(converter.convert())
