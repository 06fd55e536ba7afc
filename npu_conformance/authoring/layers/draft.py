"""A graph under construction, with an estimate of every tensor's codes in every run."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from npu_conformance.authoring.discards import Unfit
from npu_conformance.authoring.quantising import LIMITS, PLAIN_INT32, calibrated, on_grid, spanning, to_codes
from npu_conformance.authoring.stimuli import STIMULI, Request
from npu_conformance.authoring.stream import Stream
from reference_compiler.tflite.kernels.limits import WIDEST_RESULT, least_output_scale, limits_at_risk
from reference_compiler.tflite.kernels.requantization import ACTIVATION_BOUNDS
from reference_compiler.tflite.model import Array, Operator, Quantization, Shape, Tensor
from reference_compiler.tflite.operators import with_defaults
from reference_compiler.tflite.shape_folding import implied_values

Data = str | ArrayLike
"""The name of a stimulus, or codes."""

# The square of a difference between two of these still fits int32.
_PLAIN_RANGE = (-23_000, 23_000)
_WHOLE = (int, np.integer)


class Scaling(TypedDict, total=False):
    """Keywords that set how a tensor is quantised: real value = scale × (code − zero point).

    Without them, an input's or a constant's quantisation is drawn at random, and an operator's is fitted to
    its results. `range` overrides `like`, and `scale` and `zero_point` override both.

    Attributes:
        scale: The real size of one step.
        zero_point: The code that stands for 0.
        range: The real values `(low, high)` that the type's codes must span. An "integer" tensor is drawn
            from them, by default from ±23,000.
        like: A tensor whose scale and zero point to copy. `input`, `constant` and `quantize` copy its type
            too.
    """

    scale: float | None
    zero_point: int | None
    range: tuple[float, float] | None
    like: Tensor | None


class Draft:
    def __init__(self, seed: str | int = 0, dtype: str = "int8", runs: int = 2) -> None:
        self.dtype = dtype
        self.runs = runs
        self.random = Stream(seed)
        self._inputs: list[Tensor] = []
        self._producers: dict[Tensor, Operator] = {}
        self._operators: list[Operator] = []
        self._codes: dict[Tensor, Array] = {}
        self._starts: dict[Tensor, Tensor] = {}

    def input(
        self, shape: Shape, data: Data = "random", dtype: str | None = None, **scaling: Unpack[Scaling]
    ) -> Tensor:
        """Adds an input to the model, and returns it.

        Args:
            shape: Its dimensions, with the batch if it has one.
            data: The name of a stimulus, such as "uniform" or "extremes", or an array of codes (the stored
                integers). An array with one more axis in front gives the runs their data in turn.
            dtype: "int8", "int16", "uint8", "int32", "float32", "bool", or "integer" for int32 without a
                scale. By default it is the graph's.
        """
        shape = checked_shape(shape)
        dtype, quantization = self._drawn(dtype, scaling)
        if isinstance(data, str):
            codes = np.empty((self.runs, *shape))
            for run in range(self.runs):
                codes[run] = self._stimulus(data, shape, dtype, quantization, scaling, run)
        else:
            given = np.asarray(data)
            sets = given if given.ndim == len(shape) + 1 else given[None]
            codes = np.stack([fitted(sets[run % len(sets)], shape, dtype) for run in range(self.runs)])
        return self._input(codes, dtype, quantization)

    def constant(
        self, shape: Shape, data: Data = "uniform", dtype: str | None = None, **scaling: Unpack[Scaling]
    ) -> Tensor:
        """Returns a constant tensor. The arguments are those of `input`, but all runs share the data."""
        shape = checked_shape(shape)
        dtype, quantization = self._drawn(dtype, scaling)
        if isinstance(data, str):
            data = self._stimulus(data, shape, dtype, quantization, scaling, run=0)
        return self._constant("constant", fitted(data, shape, dtype), dtype, quantization)

    def codes(self, tensor: Tensor) -> Array:
        """Internal. Returns the tensor's codes in each run: an estimate, but for inputs and constants."""
        if not isinstance(tensor, Tensor) or tensor not in self._codes:
            raise ValueError(f"expected a tensor of this graph, not {tensor!r}")
        codes = self._codes[tensor]
        return codes if tensor.data is None else self._in_each_run(codes)

    def operands(self, tensor: Tensor) -> tuple[Tensor, ...]:
        """Returns the inputs of the operator that made `tensor`, in TFLite's order.

        `g.operands(y)[1]` is the weights of the layer that made `y`, which another layer can share.
        """
        if checked_tensor(tensor) not in self._producers:
            raise ValueError(f"no operator of this graph makes {tensor.name}")
        return self._producers[tensor].inputs

    def shape_as_input(self, tensor: Tensor) -> Tensor:
        """Turns the operand that gives `tensor` its shape into an input of the model, and returns `tensor`.

        The input holds the same values in every run. It is for an operand that the shapes alone would tell: a
        shape or size, the multiples of `tile`, the axis of `split`, the sizes of `split_v`, the axes of a
        reduction that keeps them, and the order of `transpose` where no two axes have one length.
        """
        inputs = self.operands(tensor)
        for given, values in implied_values(self._producers[tensor]).items():
            if given.data is not None:
                fed = self._input(np.array([values] * self.runs), given.dtype, None)
                return self._amended(tensor, inputs=tuple(fed if each is given else each for each in inputs))
        raise ValueError(f"no constant operand gives {tensor.name} its shape")

    def _input(self, codes: Array, dtype: str, quantization: Quantization | None) -> Tensor:
        self._inputs.append(self._tensor("input", codes, dtype, quantization))
        return self._inputs[-1]

    def _amended(self, output: Tensor, **changes: Any) -> Tensor:
        """Changes fields of the operator that makes `output`."""
        old = self._producers[output]
        new = self._operators[self._operators.index(old)] = replace(old, **changes)
        self._producers |= dict.fromkeys(new.outputs, new)
        return output

    def _in_each_run(self, values: Array) -> Array:
        """A read-only view of dense values. `np.broadcast_to` takes several times as long."""
        view: Array = np.ndarray((self.runs, *values.shape), values.dtype, values, 0, (0, *values.strides))
        view.flags.writeable = False
        return view

    def _real(self, tensor: Tensor) -> Array:
        codes = self.codes(tensor)
        return (codes - tensor.zero_point) * tensor.scale if tensor.quantization else codes

    def _drawn(self, dtype: str | None, scaling: Scaling) -> tuple[str, Quantization | None]:
        _check_keywords(scaling)
        like = scaling.get("like")
        known = [*LIMITS, "float32", "bool", PLAIN_INT32]
        dtype = one_of("type", dtype or (like.dtype if like else self.dtype), known)
        if dtype == PLAIN_INT32 or (like and like.dtype == dtype == "int32" and not like.quantization):
            if scaling.get("scale") or scaling.get("zero_point"):
                raise ValueError(f'an "{PLAIN_INT32}" tensor has no scale or zero point')
            return "int32", None
        if dtype in ("float32", "bool"):
            return dtype, None
        # More is positive than negative, so that a RELU clips without clamping most values.
        high = self.random.uniform(2, 8)
        drawn = spanning(-high * self.random.uniform(0.3, 0.9), high, dtype)
        return dtype, _overridden(drawn, dtype, scaling)

    def _stimulus(
        self,
        name: str,
        shape: Shape,
        dtype: str,
        quantization: Quantization | None,
        scaling: Scaling,
        run: int,
    ) -> Array:
        pattern = STIMULI[one_of("stimulus", name, STIMULI)]
        if dtype == "bool":
            return pattern(Request(self.random, shape, -127, 128, 0, run)) > 0
        if dtype == "int32" and quantization is None:
            low, high = map(int, fitted(scaling.get("range") or _PLAIN_RANGE, (2,), dtype))
            return pattern(Request(self.random, shape, low, high, min(max(low, 0), high), run))
        if quantization is None:
            return np.asarray(pattern(Request(self.random, shape, -(2**20), 2**21, 0, run)) / 2**19)
        low, high = LIMITS[dtype] if LIMITS[dtype][1] < 2**16 else (-(2**23), 2**23)
        return pattern(Request(self.random, shape, low, high, quantization.zero_points[0], run))

    def _tensor(self, role: str, codes: Array, dtype: str, quantization: Quantization | None) -> Tensor:
        tensor = Tensor(f"{role}_{len(self._codes)}", checked_shape(codes.shape[1:]), dtype, quantization)
        self._codes[tensor] = np.asarray(codes, np.float64)
        return tensor

    def _constant(
        self, role: str, codes: ArrayLike, dtype: str, quantization: Quantization | None, packed: bool = False
    ) -> Tensor:
        data = np.array(codes, dtype, order="C")
        tensor = Tensor(f"{role}_{len(self._codes)}", data.shape, dtype, quantization, data, packed=packed)
        self._codes[tensor] = data.astype(np.float64)
        return tensor

    def _indices(self, values: ArrayLike, dtype: str = "int32") -> Tensor:
        return self._constant("indices", values, dtype, None)

    def _append(
        self,
        name: str,
        inputs: Sequence[Tensor],
        options: Mapping[str, Any],
        results: Sequence[Array],
        dtype: str,
        quantization: Quantization | None,
    ) -> tuple[Tensor, ...]:
        outputs = tuple(self._tensor(name.lower(), codes, dtype, quantization) for codes in results)
        operator = Operator(name, tuple(inputs), outputs, with_defaults(name, options))
        self._operators.append(operator)
        self._producers.update(dict.fromkeys(outputs, operator))
        return outputs

    def _moved(
        self,
        name: str,
        x: Tensor,
        operands: Sequence[Tensor],
        move: Callable[[Array], Array],
        /,
        **options: Any,
    ) -> Tensor:
        """An operator whose output is quantised like `x`. `move` maps one run's codes."""
        try:
            codes = np.stack([move(run) for run in self.codes(x)])
        except (ValueError, IndexError) as error:
            raise ValueError(f"{name} of shape {x.shape}: {error}") from None
        return self._append(name, [x, *operands], options, [codes], x.dtype, x.quantization)[0]

    def _rescaled(
        self,
        name: str,
        inputs: Sequence[Tensor],
        options: Mapping[str, Any],
        real: Array,
        scaling: Scaling,
        *,
        dtype: str | None = None,
    ) -> Tensor:
        """An operator that computes `real`, clamps it if it has an activation, and quantises it."""
        _check_keywords(scaling)
        dtype = dtype or inputs[0].dtype
        if dtype == "bool":
            raise ValueError(f"{name} takes no bool tensors: use cast")
        peak = max(float(real.max()), -float(real.min()))
        is_plain = dtype == inputs[0].dtype == "int32" and not inputs[0].quantization and name != "QUANTIZE"
        if is_plain:
            self._check_fits(name, real, dtype)
        bounds = ACTIVATION_BOUNDS.get(options.get("fused_activation_function", name))
        if bounds:
            real = np.minimum(np.maximum(real, bounds[0]), bounds[1])
        if is_plain:
            return self._append(name, inputs, options, [np.trunc(real)], dtype, None)[0]
        operator = Operator(name, tuple(inputs), (), with_defaults(name, options))
        quantization = output_quantization(real, dtype, scaling, least_output_scale(operator))
        scale = quantization.scales[0]
        if peak >= WIDEST_RESULT * scale:
            raise Unfit(f"{name}: an output scale of {scale:g} would overflow or abort TFLite's kernel")
        output = Tensor(name, real.shape[1:], dtype, quantization)
        if broken := limits_at_risk(
            Operator(name, operator.inputs, (output,), operator.options), on_values=False
        ):
            raise Unfit(f"{name} would overflow or abort TFLite's kernel, unless {broken[0].rule}")
        return self._append(
            name, inputs, options, [to_codes(real, quantization, dtype)], dtype, quantization
        )[0]

    def _check_fits(self, name: str, results: Array, dtype: str) -> None:
        if not LIMITS[dtype][0] <= results.min() <= results.max() <= LIMITS[dtype][1]:
            raise Unfit(f"{name}: a result would overflow {dtype} in TFLite's kernel")


def one_of(what: str, word: str, known: Collection[str]) -> str:
    if word not in known:
        raise ValueError(f"unknown {what} {word!r}: choose from {', '.join(known)}")
    return word


def checked_tensor(x: Tensor) -> Tensor:
    if not isinstance(x, Tensor):
        raise ValueError(f"expected one tensor, not a value of type {type(x).__name__}")
    return x


def checked_bool(name: str, x: Tensor) -> Tensor:
    if checked_tensor(x).dtype != "bool":
        raise ValueError(f"{name} needs a bool tensor, not {x.dtype}: use compare or cast")
    return x


def checked_axis(x: Tensor, axis: int) -> int:
    """Counted from the front."""
    rank = len(checked_tensor(x).shape)
    if not -rank <= axis < rank:
        raise ValueError(f"a tensor of shape {x.shape} has no axis {axis}")
    return int(axis) % rank


def fused(activation: str | None) -> dict[str, str]:
    word = one_of(
        "fused activation", (activation or "none").lower(), ["none", "relu", "relu6", "relu_n1_to_1"]
    )
    return {"fused_activation_function": word.upper()}


def _check_keywords(scaling: Scaling) -> None:
    for keyword in scaling:
        one_of("keyword", keyword, Scaling.__annotations__)


def checked_shape(shape: Sequence[int]) -> Shape:
    if not np.iterable(shape) or not all(isinstance(length, _WHOLE) for length in shape):
        raise ValueError(f"a shape is a tuple of whole numbers, not {shape!r}")
    if min(shape, default=1) < 1:
        raise Unfit(f"a tensor of shape {tuple(shape)} would be empty")
    return tuple(map(int, shape))


def fitted(data: ArrayLike, shape: Shape, dtype: str) -> Array:
    values = np.asarray(data)
    if dtype in LIMITS and not LIMITS[dtype][0] <= values.min() <= values.max() <= LIMITS[dtype][1]:
        raise ValueError(f"codes from {values.min()} to {values.max()} do not fit {dtype}")
    if dtype in LIMITS and values.dtype.kind == "f" and np.any(values != np.rint(values)):
        raise ValueError(f"the data of an {dtype} tensor are its codes, which are whole numbers")
    if values.size == math.prod(shape):
        return values.astype(dtype).reshape(shape)
    try:
        return np.broadcast_to(values.astype(dtype), shape)
    except ValueError:
        raise ValueError(f"data of shape {values.shape} do not fill a tensor of shape {shape}") from None


def _overridden(quantization: Quantization, dtype: str, scaling: Scaling) -> Quantization:
    if (like := scaling.get("like")) and like.quantization:
        quantization = like.quantization
    if span := scaling.get("range"):
        if span[0] > span[1]:
            raise ValueError(f"a range is (low, high), not {span}")
        quantization = spanning(*span, dtype)
    scale, zero_point = scaling.get("scale"), scaling.get("zero_point")
    scale = quantization.scales[0] if scale is None else scale
    zero_point = quantization.zero_points[0] if zero_point is None else zero_point
    if not (0 < scale < math.inf and LIMITS[dtype][0] <= zero_point <= LIMITS[dtype][1]):
        raise ValueError(f"scale {scale} and zero point {zero_point} cannot quantise {dtype}")
    return Quantization.per_tensor(scale, zero_point)


def output_quantization(real: Array, dtype: str, scaling: Scaling, least_scale: float = 0) -> Quantization:
    """Given only a scale or only a zero point, fits the other to the values."""
    _check_keywords(scaling)
    fit = calibrated(real, dtype)
    scale, zero_point = fit.scales[0], fit.zero_points[0]
    lowest, highest = LIMITS[dtype]
    if highest <= 255 and (given := scaling.get("zero_point")) is not None:
        below = (zero_point - lowest) / (given - lowest) if given - lowest > 16 else 0
        above = (highest - zero_point) / (highest - given) if highest - given > 16 else 0
        scale = on_grid(scale * max(below, above))
    elif (
        highest <= 255
        and (wanted := scaling.get("scale"))
        and not (scaling.get("like") or scaling.get("range"))
    ):
        middle = (lowest + highest) / 2
        zero_point = min(max(round(middle + (zero_point - middle) * scale / wanted), lowest), highest)
    return _overridden(
        Quantization.per_tensor(max(scale, on_grid(2 * least_scale)), zero_point), dtype, scaling
    )
