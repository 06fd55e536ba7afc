"""The int8 LSTM, with int16 gates and cell, and SVDF."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from reference_compiler.numerics import gemmlowp
from reference_compiler.numerics.dialects import Dialect
from reference_compiler.numerics.fixed_point import (
    Integers,
    Rescale,
    Rounding,
    clamp,
    code_range,
    integers,
)
from reference_compiler.tflite.kernels.requantization import Requantization, float32
from reference_compiler.tflite.kernels.sigmoid import Sigmoid16
from reference_compiler.tflite.model import Operator, Tensor
from reference_compiler.tflite.operators import operand, operands
from reference_compiler.tflite.operators.stateful import GATES

GATE_EXPONENT = -12
"""A gate's sum is in steps of this power of two, and its value in steps of 2^-15."""
_INT8, _INT16 = code_range("int8"), code_range("int16")


@dataclass(frozen=True, eq=False)
class GateProducts:
    """What the input, or the last output, gives to the gates. Rows go by `GATES`, and then by cell."""

    zero_point: int
    weights: Integers
    bias: Integers
    rescale: Rescale

    def apply(self, codes: Integers) -> Integers:
        return self.rescale.apply((codes - self.zero_point) @ self.weights.T + self.bias)


@dataclass(frozen=True, eq=False)
class Lstm:
    """Without peepholes, a projection, layer norms or a coupled input gate."""

    from_input: GateProducts
    from_output: GateProducts
    cell_exponent: int
    cell_range: tuple[int, int]
    kept: Rescale
    """From the forget gate times the cell, to the cell."""
    added: Rescale
    """From the input gate times the cell gate, to the cell."""
    output: Requantization
    composed: bool
    """As `Dialect.composed_lstm`."""

    def apply(self, codes: Integers, output: Integers, cell: Integers) -> tuple[Integers, Integers]:
        """One step, on arrays of [batch, values]. Gives the new output and cell."""
        recurrent = self.from_output.apply(output)
        recurrent = clamp(recurrent, *_INT16) if self.composed else recurrent
        sums = clamp(clamp(self.from_input.apply(codes), *_INT16) + recurrent, *_INT16)
        admit, keep, candidate, show = np.split(sums, len(GATES), axis=-1)
        kept = self.kept.apply(self._logistic(keep) * cell)
        added = self.added.apply(self._logistic(admit) * self._tanh(candidate, GATE_EXPONENT))
        cell = clamp(kept + added, *self.cell_range)
        return self.output.apply(self._logistic(show) * self._tanh(cell, self.cell_exponent)), cell

    def _logistic(self, x: Integers) -> Integers:
        if self.composed:
            return composed_sigmoid(False, GATE_EXPONENT).apply(x)
        return gemmlowp.logistic(x, 15 + GATE_EXPONENT, bits=16)

    def _tanh(self, x: Integers, exponent: int) -> Integers:
        if self.composed:
            return composed_sigmoid(True, exponent).apply(x)
        return gemmlowp.tanh(x, 15 + exponent, bits=16)


def composed_sigmoid(is_tanh: bool, exponent: int) -> Sigmoid16:
    """For an input in steps of this power of two."""
    shift = exponent - GATE_EXPONENT
    return Sigmoid16(is_tanh, 3 << max(shift, 0), max(-shift, 0))


def lstm_parameters(operator: Operator, dialect: Dialect) -> Lstm:
    """The weights and biases must be constants. The kernels ignore the fused activation, and use tanh."""
    named = {described.name: tensor for described, tensor in operands(operator)}
    state, cell, composed = named["output_state"], named["cell_state"], dialect.composed_lstm

    def products(source: Tensor, prefix: str, bias: Integers) -> GateProducts:
        matrices = [named[f"{prefix}_to_{gate}"] for gate in GATES]
        steps = [matrix.scale * source.scale for matrix in matrices]
        ratios = np.ldexp(steps if composed else list(map(float32, steps)), -GATE_EXPONENT)
        rescale = Rescale.of(np.repeat(ratios, matrices[0].shape[0]))
        return GateProducts(source.zero_point, np.concatenate(list(map(_values, matrices))), bias, rescale)

    bias = np.concatenate([_values(named[f"{gate}_bias"]) for gate in GATES])
    exponent = round(math.log2(cell.scale))
    clip = int(min(float32(operator.options["cell_clip"] / cell.scale), _INT16[1]))
    rounding = Rounding.DOUBLE if composed else Rounding.HALF_AWAY
    hidden = state if composed else operator.intermediates[4]
    ratio = 2.0**-30 / hidden.scale
    return Lstm(
        products(named["input"], "input", bias),
        products(state, "recurrent", np.zeros_like(bias)),
        exponent,
        (-clip, clip) if clip > 0 else _INT16,
        Rescale.of(2.0**-15, rounding),
        Rescale.of(2.0**-30 / (cell.scale if composed else 2.0**exponent), rounding),
        Requantization(0, Rescale.of(ratio if composed else float32(ratio)), hidden.zero_point, *_INT8),
        composed,
    )


@dataclass(frozen=True, eq=False)
class Svdf:
    """Each filter remembers its last few features, and weighs them. Each output sums `rank` filters."""

    input_zero_point: int
    feature_weights: Integers
    feature: Requantization
    time_weights: Integers
    """[outputs, rank × memory]"""
    bias: Integers
    output: Requantization

    def apply(self, codes: Integers, state: Integers) -> tuple[Integers, Integers]:
        """Gives the output and the new state."""
        newest = self.feature.apply((codes - self.input_zero_point) @ self.feature_weights.T)
        memory = state.reshape(*newest.shape, -1)
        memory = np.concatenate((memory[..., 1:], newest[..., None]), axis=-1)
        sums = (memory.reshape(len(codes), *self.time_weights.shape) * self.time_weights).sum(axis=-1)
        return self.output.apply(sums + self.bias), memory.reshape(state.shape)


def svdf_parameters(operator: Operator) -> Svdf:
    """The weights and bias must be constants, and the state int16 with a zero point of 0."""
    source, features, times, *_, state = operator.inputs
    output, bias = operator.output, operand(operator, "bias")

    def rescale(first: Tensor, second: Tensor, result: Tensor) -> Rescale:
        return Rescale.of(float32(float32(first.scale * second.scale) / result.scale))

    return Svdf(
        source.zero_point,
        _values(features),
        Requantization(0, rescale(source, features, state), 0, *_INT16),
        _values(times).reshape(output.shape[1], -1),
        _values(bias).reshape(-1) if bias else np.zeros(output.shape[1], np.int64),
        Requantization(0, rescale(state, times, output), output.zero_point, *_INT8),
    )


def _values(constant: Tensor) -> Integers:
    assert constant.data is not None
    return integers(constant.data)
