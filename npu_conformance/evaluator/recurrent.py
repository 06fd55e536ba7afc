"""The LSTM and SVDF. Each gives its output, and then the new value of each of its state operands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from npu_conformance.evaluator.rules import Rules
from reference_compiler.numerics.fixed_point import integers
from reference_compiler.tflite.kernels.recurrent import lstm_parameters, svdf_parameters
from reference_compiler.tflite.model import Array, Operator

_PLAIN_LSTM = ["int8"] * 9 + ["int32"] * 4 + ["int8", "int16"]


def is_modelled(operator: Operator) -> bool:
    """In integers and with constant weights. An LSTM has all four gates, and nothing optional."""
    source, *others = operator.inputs
    if source.dtype != "int8" or not all(tensor.variable or tensor.data is not None for tensor in others):
        return False
    if operator.name == "SVDF":
        return others[-1].dtype == "int16"
    return [tensor.dtype for tensor in operator.inputs] == _PLAIN_LSTM and len(operator.intermediates) == 5


def lstm(operator: Operator, operands: Sequence[Array], rules: Rules) -> list[Array]:
    parameters, time = lstm_parameters(operator, rules.dialect), int(not operator.options["time_major"])
    steps = np.moveaxis(integers(operands[0]), time, 0)
    output, cell = (integers(state).reshape(steps.shape[1], -1) for state in operands[-2:])
    outputs = []
    for codes in steps:
        output, cell = parameters.apply(codes, output, cell)
        outputs.append(output)
    return [np.stack(outputs, time), output, cell]


def svdf(operator: Operator, operands: Sequence[Array], rules: Rules) -> list[Array]:
    parameters = svdf_parameters(operator)
    parameters = replace(parameters, output=rules.adapt(parameters.output, operator.output.dtype))
    return list(parameters.apply(integers(operands[0]), integers(operands[-1])))
