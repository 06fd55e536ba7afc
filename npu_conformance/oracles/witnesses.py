"""For each known defect, a small model that shows it. Running that tells whether a runtime has the defect.

Each function takes the name of an operator and the type of its input.
"""

from __future__ import annotations

import faulthandler
import os
import resource
import signal
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from npu_conformance.core.case import Run
from npu_conformance.oracles.errors import OracleRefusal
from reference_compiler.tflite.model import Array, Model, Operator, Quantization, Shape, Tensor
from reference_compiler.tflite.operators import with_defaults
from reference_compiler.tflite.writer import write_model

_SECONDS = 60
_UNIT = Quantization.per_tensor(1, 0)
_TWO_SCALES = Quantization((1.0, 2.0), (0, 0))
_STEPS = np.array([[-2, -6], [-12, -16]])


class Showing(IntEnum):
    """What a runtime makes of a witness. The values are the exit statuses of the process that tries it."""

    RIGHT = 0
    WRONG = 1
    REFUSED = 2


@dataclass(frozen=True)
class Witness:
    model: Model
    run: Run
    right: Array

    def shown_by(self, infer: Callable[[bytes, Sequence[Run]], Sequence[Run]]) -> Showing:
        """Runs in a fork, which has the runtime loaded already: a defect may abort, or corrupt the heap."""
        data = write_model(self.model)
        # Python warns of any fork beside threads, but the reference kernels take none of their locks.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if child == 0:
            showing = Showing.WRONG
            try:
                faulthandler.disable()
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(_SECONDS)
                if np.array_equal(infer(data, [self.run])[0][0], self.right):
                    showing = Showing.RIGHT
            except OracleRefusal:
                showing = Showing.REFUSED
            finally:
                os._exit(showing)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return Showing(status) if status in tuple(Showing) else Showing.WRONG


def per_channel_matmul(name: str, dtype: str) -> Witness:
    weights = _constant(np.eye(2), "int8", replace(_TWO_SCALES, axis=1))
    return _witness(name, dtype, _STEPS, _STEPS * [1, 2], weights)


def int16_alpha(name: str, dtype: str) -> Witness:
    half = _constant(np.full((2, 2), 2**14), "int16", Quantization.per_tensor(2**-15, 0))
    return _witness(name, dtype, _STEPS, _STEPS // 2, half)


def bilinear_overrun(name: str, dtype: str) -> Witness:
    # The row after the first image is the second image.
    images, resized = (np.repeat([-100, 100], rows).reshape(2, rows, 1, 1) for rows in (33, 513))
    return _witness(name, dtype, images, resized, _constant([513, 1]))


def clipped_offset(name: str, dtype: str) -> Witness:
    return _witness(name, dtype, _STEPS, _STEPS[1:], *_bounds([1, 0], [5, 1]), offset=True, end_mask=2)


def empty_ellipsis(name: str, dtype: str) -> Witness:
    return _witness(name, dtype, _STEPS, _STEPS[1:, :1], *_bounds([0, 1, 0], [0, 2, 1]), ellipsis_mask=1)


def ignored_masks(name: str, dtype: str) -> Witness:
    return _witness(name, dtype, _STEPS, _STEPS[:, 1:], *_bounds([0, 1], [0, 2]), ellipsis_mask=1)


def signed_sum(name: str, dtype: str) -> Witness:
    """The second row saturates."""
    rows = np.array([[-2, -6], [100, 100]]) * (256 if dtype == "int16" else 1)
    return _witness(name, dtype, rows, rows.sum(axis=1), _constant([1]))


def narrow_bias(name: str, dtype: str, **options: Any) -> Witness:
    """The weights are the identity."""
    steps = _STEPS if name == "FULLY_CONNECTED" else _STEPS.reshape(1, 1, 2, 2)
    if name == "DEPTHWISE_CONV_2D":
        weights, options = np.ones((1, 1, 1, 2)), {"depth_multiplier": 1}
    else:
        weights = np.eye(2).reshape(2, *[1] * (steps.ndim - 2), 2)
    if name != "FULLY_CONNECTED":
        options |= {"stride_h": 1, "stride_w": 1}
    operands = _constant(weights, "int8", _UNIT), _constant([100, 200], "int32", _UNIT)
    return _witness(name, dtype, steps, steps + np.array([100, 200]), *operands, **options)


def declared_narrow_bias(name: str, dtype: str) -> Witness:
    return narrow_bias(name, dtype, quantized_bias_type="INT32")


def unbiased_sum(name: str, dtype: str) -> Witness:
    """1,024 products of 2¹⁴ and 127 are just below 2³¹, and this has twice as many."""
    ones, options = ((1, 1, 1), {"stride_h": 1, "stride_w": 1}) if name == "TRANSPOSE_CONV" else ((1,), {})
    weights = _constant(np.full((*ones, 2048), 127), "int8", _UNIT)
    right = np.full((*ones, 1), 127 * 32)
    return _witness(name, dtype, np.full(weights.shape, 2**14), right, weights, scale=2**20, **options)


def exponential_overflow(name: str, dtype: str) -> Witness:
    return _witness(name, dtype, np.full(4, 30), np.full(4, 2**15))


def per_channel_rows(name: str, dtype: str) -> Witness:
    rows = _STEPS.reshape(2, 1, 2)
    weights = _constant(np.eye(2), "int8", _TWO_SCALES)
    return _witness(name, dtype, rows, rows * [1, 2], weights, keep_num_dims=True)


def adjoint_in_rank_5(name: str, dtype: str) -> Witness:
    stack = np.arange(420).reshape(2, 3, 2, 7, 5) % 101
    identity = _constant([[[np.eye(7)]]], dtype, _UNIT)
    return _witness(name, dtype, stack, stack.swapaxes(3, 4), identity, adj_x=True)


def several_axes(name: str, dtype: str) -> Witness:
    return _witness(name, dtype, _STEPS, _STEPS[::-1, ::-1], _constant([0, 1]))


def packed_weights(name: str, dtype: str) -> Witness:
    steps, factors = _STEPS.reshape(1, 1, 1, 4), np.array([1, -2, 3, 7])
    weights, options = np.diag(factors).reshape(4, 1, 1, 4), dict[str, Any](stride_h=1, stride_w=1)
    if name == "DEPTHWISE_CONV_2D":
        weights, options["depth_multiplier"] = factors.reshape(steps.shape), 1
    packed = replace(_constant(weights, "int8", _UNIT), packed=True)
    bias = _constant([0] * 4, "int64" if dtype == "int16" else "int32", _UNIT)
    return _witness(name, dtype, steps, steps * factors, packed, bias, **options)


def packed_rows(name: str, dtype: str) -> Witness:
    """The second row starts in the middle of a byte."""
    rows = np.arange(1, 7).reshape(2, 3)
    table = replace(_constant(rows, "int8", _UNIT), packed=True)
    indices, y = Tensor("indices", (2,), "int32"), Tensor("y", rows.shape, "int8", _UNIT)
    model = Model((Operator(name, (table, indices), (y,), with_defaults(name, {})),), (indices,), (y,))
    return Witness(model, (np.array([1, 0], np.int32),), rows[::-1])


def raw_order(name: str, dtype: str) -> Witness:
    """Each code of the second operand is the smaller, and each value but the last the larger."""
    x = Tensor("x", (3,), dtype, Quantization.per_tensor(1 / 8, 0))
    other = _constant([3, 4, 1], dtype, Quantization.per_tensor(1 / 2, 0))
    return _plain(name, (x, other), [5, 6, 40], np.array([True, True, False]) == name.startswith("LESS"))


def greater(name: str, dtype: str) -> Witness:
    x = Tensor("x", (2,), dtype, Quantization.per_tensor(1 / 8, 0))
    return _plain(name, (x, _constant([3, 9], dtype, x.quantization)), [5, 6], np.array([True, False]))


def negated_codes(name: str, dtype: str) -> Witness:
    return _witness(name, "int8", _STEPS, -_STEPS)


def scattered_codes(name: str, dtype: str) -> Witness:
    return _witness(name, "int8", _STEPS, np.insert(_STEPS, 1, 0, axis=0), _constant([[0], [2]]))


def wide_cell(name: str, dtype: str) -> Witness:
    """The biases open every gate, so the cell becomes 1, and the output tanh(1): 12.2 steps."""
    grid = Quantization.per_tensor(1 / 16, 0)
    weights = [_constant([[0]], "int8", grid) for _ in range(8)]
    biases = [_constant([2000], "int32", Quantization.per_tensor(1 / 256, 0)) for _ in range(4)]
    state = _state((1, 1), "int8", grid), _state((1, 1), "int16", Quantization.per_tensor(2**-8, 0))
    inputs = (Tensor("x", (1, 1, 1), "int8", grid), *weights, *biases, *state)
    witness = _plain(
        name, inputs, [[[0]]], np.full((1, 1, 1), 12, "int8"), grid, fused_activation_function="TANH"
    )
    operator = replace(
        witness.model.operators[0],
        omitted=frozenset((9, 10, 11, 16, 17)),
        intermediates=(*(Tensor("", (0,), "float32") for _ in range(4)), Tensor("", (0,), "int8", grid)),
    )
    return replace(witness, model=replace(witness.model, operators=(operator,)))


def narrow_state(name: str, dtype: str) -> Witness:
    """Only the newest feature is not 0, and its time weight is 3."""
    weights = (
        _constant([[1]], "int8", _UNIT),
        _constant([[1, 3]], "int8", _UNIT),
        _constant([0], "int32", _UNIT),
    )
    inputs = (Tensor("x", (1, 1), "int8", _UNIT), *weights, _state((1, 2), "int8", _UNIT))
    return _plain(
        name, inputs, [[5]], np.array([[15]], "int8"), _UNIT, rank=1, fused_activation_function="RELU"
    )


def clamped_integers(name: str, dtype: str) -> Witness:
    inputs = Tensor("x", (2,), "int32"), _constant([1, 1])
    return _plain(name, inputs, [-5, 5], np.array([0, 6], "int32"), fused_activation_function="RELU")


def batch_padding(name: str, dtype: str) -> Witness:
    padded = np.pad(_STEPS, ((1, 0), (0, 0))).reshape(1, 3, 2, 1)
    operands = _constant([1, 1]), _constant([[1, 0], [0, 0]])
    return _witness(name, dtype, _STEPS.reshape(1, 2, 2, 1), padded, *operands)


def _state(shape: Shape, dtype: str, quantization: Quantization) -> Tensor:
    return Tensor("state", shape, dtype, quantization, variable=True)


def _plain(
    name: str,
    inputs: tuple[Tensor, ...],
    codes: ArrayLike,
    right: Array,
    quantization: Quantization | None = None,
    **options: Any,
) -> Witness:
    """The first operand is the model's input, and holds `codes`. The output has the type of `right`."""
    y = Tensor("y", right.shape, right.dtype.name, quantization)
    model = Model((Operator(name, inputs, (y,), with_defaults(name, options)),), inputs[:1], (y,))
    return Witness(model, (np.array(codes, inputs[0].dtype),), right)


def _witness(
    name: str, dtype: str, steps: Array, right: Array, *constants: Tensor, scale: float = 1, **options: Any
) -> Witness:
    """`steps` and `right` count from the zero point. The input's scale is 1, and the output's is `scale`."""
    zero_point = {"int8": -3, "uint8": 120, "int16": 0}[dtype]
    x = Tensor("x", steps.shape, dtype, Quantization.per_tensor(1, zero_point))
    y = Tensor("y", right.shape, dtype, Quantization.per_tensor(scale, zero_point))
    inputs = (x, *constants)
    if name == "TRANSPOSE_CONV":
        inputs = (_constant(y.shape), constants[0], x, *constants[1:])
    if name == "SCATTER_ND":
        inputs = (*constants, x, _constant(y.shape))
    model = Model((Operator(name, inputs, (y,), with_defaults(name, options)),), (x,), (y,))
    codes = np.iinfo(dtype)
    return Witness(model, ((steps + zero_point).astype(dtype),), np.minimum(right + zero_point, codes.max))


def _constant(values: ArrayLike, dtype: str = "int32", quantization: Quantization | None = None) -> Tensor:
    data = np.array(values, dtype)
    return Tensor("constant", data.shape, dtype, quantization, data)


def _bounds(begin: list[int], end: list[int]) -> tuple[Tensor, ...]:
    return _constant(begin), _constant(end), _constant([1] * len(end))
