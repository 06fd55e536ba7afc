"""Layers that keep state of their own: LSTM and SVDF."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Unpack

import numpy as np

from npu_conformance.authoring import portable
from npu_conformance.authoring.discards import Unfit
from npu_conformance.authoring.layers.draft import Scaling, checked_tensor, output_quantization
from npu_conformance.authoring.layers.weighted import Weighted
from npu_conformance.authoring.quantising import calibrated, on_grid, to_codes
from reference_compiler.tflite.model import Array, Quantization, Shape, Tensor
from reference_compiler.tflite.operators.stateful import GATES, LSTM

_CELL_SCALES = [2.0**-bits for bits in range(9, 16)]
# The three peepholes, then the projection and its bias.
_LEFT_OUT = frozenset({9, 10, 11, 16, 17})
# The usual size of an LSTM's outputs.
_HIDDEN_DEVIATION = 0.3


class Recurrent(Weighted):
    def lstm(
        self,
        x: Tensor,
        units: int,
        time_major: bool = False,
        cell_clip: float = 10.0,
        cell_scale: float = 2**-11,
        gain: float = 1.0,
        **scaling: Unpack[Scaling],
    ) -> Tensor:
        """Adds a UNIDIRECTIONAL_SEQUENCE_LSTM of the int8 tensor `x`, of shape (batch, time, depth).

        It is as converters write it: int8 weights and an int16 cell, with no peephole, projection, layer
        normalisation or coupled gate. The output and the cell are its state.

        Args:
            units: The number of outputs for each step in time.
            time_major: `x` and the output have time as their first axis, and the batch as their second.
            cell_clip: The largest size of a value in the cell, or 0 for no limit.
            cell_scale: The cell's scale: a power of two from 2⁻¹⁵ to 2⁻⁹.
            gain: Multiplies the input's weights. Above about 3, the gates often saturate.
        """
        _check_input(LSTM, x, rank=3)
        if cell_scale not in _CELL_SCALES or cell_clip < 0 or gain <= 0:
            raise ValueError(
                f"{LSTM} needs a cell_scale that is a power of two from 2⁻¹⁵ to 2⁻⁹, "
                "a cell_clip of 0 or more and a gain above 0"
            )
        batch = x.shape[time_major]
        span = (-self.random.uniform(0.7, 1), self.random.uniform(0.7, 1))
        hidden = self._state(
            (batch, units), "int8", output_quantization(np.array(span) / 1.1, "int8", scaling)
        )
        cell = self._state((batch, units), "int16", Quantization.per_tensor(cell_scale, 0))
        forward = [
            self._weights(x, (units, x.shape[2]), 0, {"per_channel": False, "range": (0, 6 * gain)})
            for _ in GATES
        ]
        step = 1 / (74 * _HIDDEN_DEVIATION * math.sqrt(units))
        recurrent = [
            self._weights(x, (units, units), 0, {"weight_scale": on_grid(step * self.random.uniform(0.5, 1))})
            for _ in GATES
        ]
        biases, driven = [], []
        for gate, weights in zip(GATES, forward, strict=True):
            sums, scale = self._centred(x) @ self._centred(weights)[0].T, x.scale * weights.scale
            # The forget gate leans open, as training leaves it, so that the cell lasts.
            centre = 1.5 * (gate == "forget")
            bias = self._bias(x, np.array([scale]), sums, {"range": (centre - 3, centre + 3)})
            assert bias
            biases.append(bias)
            driven.append(np.moveaxis((sums + self.codes(bias)[0]) * scale, 2 - time_major, 1))
        steps = self._lstm_steps(np.stack(driven, 2), recurrent, hidden, cell, cell_clip)
        options = {
            "fused_activation_function": "TANH",
            "cell_clip": float(cell_clip),
            "time_major": time_major,
        }
        inputs = [x, *forward, *recurrent, *biases, hidden, cell]
        codes = np.moveaxis(steps, 1, 2 - time_major)
        (output,) = self._append(LSTM, inputs, options, [codes], "int8", hidden.quantization)
        # Without layer normalisation, only the last of the five intermediates has a scale.
        inner = [Tensor(f"{output.name}_{gate}", (0,), "float32") for gate in GATES]
        inner.append(Tensor(f"{output.name}_hidden", (0,), "int8", hidden.quantization))
        return self._amended(output, omitted=_LEFT_OUT, intermediates=tuple(inner))

    def svdf(
        self,
        x: Tensor,
        units: int,
        memory: int = 4,
        rank: int = 1,
        bias: bool = True,
        **scaling: Unpack[Scaling],
    ) -> Tensor:
        """Adds an SVDF of the int8 tensor `x`, of shape (batch, depth). Its state and time weights are int16.

        It states a fused RELU, which TFLite's kernel requires and does not apply.

        Args:
            units: The number of outputs for each row.
            memory: How many runs each filter sums over, this one included.
            rank: The number of filters for each output.
            bias: Whether it has a bias.
        """
        _check_input("SVDF", x, rank=2)
        if min(units, memory, rank) < 1:
            raise ValueError("SVDF needs units, memory and rank of 1 or more")
        batch, filters = x.shape[0], units * rank
        features = self._weights(x, (filters, x.shape[1]), 0, {"per_channel": False})
        newest = self._centred(x) @ self._centred(features)[0].T * (x.scale * features.scale)
        kept = calibrated(newest, "int16")
        state = self._state((batch, filters * memory), "int16", kept)
        # So that the sum fits 32 bits whatever the state holds.
        reach = max((2**15 - 1) // (memory * rank), 1)
        scale = on_grid(2 / reach / math.sqrt(memory * rank))
        taps = self.random.integers(-reach, reach, (filters, memory))
        times = self._constant("weights", taps, "int16", Quantization.per_tensor(scale, 0))
        history = np.concatenate([np.zeros((memory - 1, batch, filters)), to_codes(newest, kept, "int16")])
        sums = sum(history[tap : tap + self.runs] * taps[:, tap] for tap in range(memory))
        sums = np.reshape(sums, (self.runs, batch, units, rank)).sum(axis=-1)
        scale = state.scale * times.scale
        offsets = []
        if bias:
            codes = self.random.integers(-4096 * reach, 4096 * reach, units)
            offsets, sums = (
                [self._constant("bias", codes, "int32", Quantization.per_tensor(scale, 0))],
                sums + codes,
            )
        quantization = output_quantization(sums * scale, "int8", scaling)
        options = {"rank": rank, "fused_activation_function": "RELU"}
        results = [to_codes(sums * scale, quantization, "int8")]
        inputs = [x, features, times, *offsets, state]
        (output,) = self._append("SVDF", inputs, options, results, "int8", quantization)
        return self._amended(output, omitted=frozenset(() if bias else {3}))

    def _state(self, shape: Shape, dtype: str, quantization: Quantization) -> Tensor:
        tensor = self._tensor("state", np.zeros((self.runs, *shape)), dtype, quantization)
        return replace(tensor, variable=True)

    def _lstm_steps(
        self, driven: Array, recurrent: list[Tensor], hidden: Tensor, cell: Tensor, clip: float
    ) -> Array:
        """The output's codes. `driven` is the input's part of the gates: (run, time, gate, batch, unit)."""
        assert hidden.quantization
        matrices = np.stack([self._centred(weights)[0].T for weights in recurrent])
        scales = np.array([hidden.scale * weights.scale for weights in recurrent]).reshape(-1, 1, 1)
        largest = min(clip or math.inf, 2**15 * cell.scale)
        outputs, memory = [np.full(hidden.shape, float(hidden.zero_point))], np.zeros(cell.shape)
        for step in driven.reshape(-1, *driven.shape[2:]):
            gates = np.clip(step + (outputs[-1] - hidden.zero_point) @ matrices * scales, -8, 8)
            admit, keep, _, emit = portable.logistic(gates)
            memory = np.clip(keep * memory + admit * portable.tanh(gates[2]), -largest, largest)
            outputs.append(to_codes(emit * portable.tanh(memory), hidden.quantization, "int8"))
        return np.reshape(outputs[1:], (*driven.shape[:2], *hidden.shape))


def _check_input(name: str, x: Tensor, rank: int) -> None:
    if checked_tensor(x).dtype != "int8" or len(x.shape) != rank:
        raise Unfit(f"{name} needs an int8 input of rank {rank}, not {x.dtype} of shape {x.shape}")
