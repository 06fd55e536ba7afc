"""TFLite's operators in numpy, with rules that can be switched to reproduce a wrong output.

They explain failures. They are never a source of expected values: those come from an oracle.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from npu_conformance.evaluator import (
    elementwise,
    indexing,
    linear,
    movement,
    plain,
    real,
    recurrent,
    reductions,
    windows,
)
from npu_conformance.evaluator.rules import Rules
from reference_compiler.tflite.kernels.comparison import HOLDS_WHEN
from reference_compiler.tflite.kernels.linear import LINEAR_OPERATORS
from reference_compiler.tflite.kernels.unary import UNARY_OPERATORS
from reference_compiler.tflite.model import Array, Model, Operator, Tensor
from reference_compiler.tflite.operators import Role
from reference_compiler.tflite.operators import operands as named_operands
from reference_compiler.tflite.operators.stateful import LSTM, RECURRENT
from reference_compiler.tflite.shape_folding import stated
from reference_compiler.tflite.state import variables

__all__ = [
    "KERNELS",
    "Evaluation",
    "Rules",
    "advance",
    "can_evaluate",
    "evaluate",
    "evaluate_model",
    "operands_of",
]

Kernel = Callable[[Operator, Sequence[Array], Rules], Array | list[Array]]
"""It gives the outputs, and after them the new value of each state operand that it writes."""

KERNELS: Mapping[str, Kernel] = {
    **dict.fromkeys(LINEAR_OPERATORS, linear.linear),
    **dict.fromkeys(UNARY_OPERATORS, elementwise.unary),
    **dict.fromkeys(("ADD", "SUB", "SQUARED_DIFFERENCE"), elementwise.aligned),
    **dict.fromkeys(("MINIMUM", "MAXIMUM"), elementwise.extremum),
    **dict.fromkeys(("MEAN", "SUM"), reductions.mean_or_sum),
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), movement.reshape),
    **dict.fromkeys(("SPLIT", "SPLIT_V"), movement.split),
    **dict.fromkeys(("PAD", "PADV2"), movement.pad),
    **dict.fromkeys(("FILL", "BROADCAST_TO"), movement.broadcast_to),
    **dict.fromkeys(HOLDS_WHEN, plain.compare),
    **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT"), plain.logical),
    **dict.fromkeys(("SELECT", "SELECT_V2"), plain.select),
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_ANY"), reductions.reduce_max),
    **dict.fromkeys(("REDUCE_MIN", "REDUCE_ALL"), reductions.reduce_min),
    **dict.fromkeys(("CAST", "READ_VARIABLE"), lambda operator, operands, rules: operands[0]),
    "ASSIGN_VARIABLE": lambda operator, operands, rules: operands[1],
    # `variables` has worked out what these two do.
    **dict.fromkeys(("VAR_HANDLE", "CALL_ONCE"), lambda operator, operands, rules: []),
    LSTM: recurrent.lstm,
    "SVDF": recurrent.svdf,
    "NEG": plain.arithmetic,
    "DIV": elementwise.quotient,
    "GATHER": indexing.gather,
    "SCATTER_ND": indexing.scatter,
    "SPACE_TO_BATCH_ND": movement.space_to_batch,
    "BATCH_TO_SPACE_ND": movement.batch_to_space,
    "MUL": elementwise.product,
    "PRELU": elementwise.prelu,
    "SOFTMAX": elementwise.softmax,
    "QUANTIZE": elementwise.quantize,
    "DEQUANTIZE": elementwise.dequantize,
    "AVERAGE_POOL_2D": windows.average_pool,
    "MAX_POOL_2D": windows.max_pool,
    "ARG_MAX": reductions.arg_max,
    "TRANSPOSE": movement.transpose,
    "CONCATENATION": movement.concatenation,
    "PACK": movement.pack,
    "UNPACK": movement.unpack,
    "SLICE": movement.slice_,
    "STRIDED_SLICE": movement.slice_,
    "MIRROR_PAD": movement.mirror_pad,
    "TILE": movement.tile,
    "REVERSE_V2": movement.reverse,
    "DEPTH_TO_SPACE": movement.depth_to_space,
    "SPACE_TO_DEPTH": movement.space_to_depth,
    "RESIZE_NEAREST_NEIGHBOR": movement.resize_nearest,
    "RESIZE_BILINEAR": movement.resize_bilinear,
}

_REFERENCE = Rules()


def can_evaluate(operator: Operator) -> bool:
    return operator.name in KERNELS and (operator.name not in RECURRENT or recurrent.is_modelled(operator))


def advance(operator: Operator, operands: Sequence[Array], rules: Rules = _REFERENCE) -> dict[Tensor, Array]:
    """The outputs, and the new value of each variable tensor or handle that the operator writes.

    It takes one array for each of the operator's inputs. That of a handle is its variable's value.
    """
    given = zip(named_operands(operator), operands, strict=False)
    if late := {t: value for (each, t), value in given if each.role is Role.PARAMETER and t.data is None}:
        operator = stated(operator, late)
    kernel = KERNELS[operator.name]
    if plain.is_integer_arithmetic(operator):
        kernel = plain.arithmetic
    elif rules.real_arithmetic and operator.name in real.DEFINITIONS:
        kernel = real.real_arithmetic
    results = kernel(operator, operands, rules)
    # A result takes the type and shape of its tensor, or of the state that it replaces.
    forms: list[tuple[Tensor, Tensor | Array]] = [(tensor, tensor) for tensor in operator.outputs]
    named = zip(named_operands(operator), operands, strict=False)
    forms += [(tensor, old) for (each, tensor), old in named if each.role is Role.STATE]
    return {
        tensor: np.asarray(result).astype(form.dtype).reshape(form.shape)
        for result, (tensor, form) in zip(
            results if isinstance(results, list) else [results], forms, strict=False
        )
    }


def evaluate(operator: Operator, operands: Sequence[Array], rules: Rules = _REFERENCE) -> tuple[Array, ...]:
    """The outputs alone. A handle is no value, so VAR_HANDLE gives none."""
    results = advance(operator, operands, rules)
    return tuple(results[tensor] for tensor in operator.outputs if tensor.dtype != "resource")


def operands_of(operator: Operator, values: Mapping[Tensor, Array]) -> tuple[Array, ...]:
    return tuple(values[tensor] if tensor.data is None else tensor.data for tensor in operator.inputs)


class Evaluation:
    """A model and its state, which starts as TFLite starts it and carries from each run to the next.

    To reproduce a mistake, change `state` between runs, or point two keys of `variables` at one variable.
    """

    def __init__(self, model: Model, rules: Rules = _REFERENCE) -> None:
        self.model, self.rules, self.variables = model, rules, variables(model)
        self.state = {variable: variable.initial for variable in self.variables.values()}

    def operands(self, operator: Operator, values: Mapping[Tensor, Array]) -> tuple[Array, ...]:
        held = {t: self.state[self.variables[t]] for t in operator.inputs if t in self.variables}
        return operands_of(operator, {**values, **held} if held else values)

    def step(self, operator: Operator, values: dict[Tensor, Array]) -> None:
        """Adds the operator's outputs to `values`, and writes its state."""
        for tensor, result in advance(operator, self.operands(operator, values), self.rules).items():
            if tensor in self.variables:
                self.state[self.variables[tensor]] = result
            else:
                values[tensor] = result

    def run(self, inputs: Sequence[Array]) -> tuple[Array, ...]:
        values = dict(zip(self.model.inputs, inputs, strict=True))
        for operator in self.model.operators:
            self.step(operator, values)
        values.update((tensor, self.state[variable]) for tensor, variable in self.variables.items())
        return tuple(values[tensor] if tensor.data is None else tensor.data for tensor in self.model.outputs)


def evaluate_model(model: Model, inputs: Sequence[Array], rules: Rules = _REFERENCE) -> tuple[Array, ...]:
    """The first run."""
    return Evaluation(model, rules).run(inputs)
