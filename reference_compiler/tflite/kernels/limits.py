"""The limits beyond which TFLite's kernels wrap or abort.

The graph builder keeps its cases inside them. The oracles look closer at any operator that may be outside.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from reference_compiler.numerics.dialects import DIALECTS
from reference_compiler.numerics.fixed_point import INT32_MAX, code_range, integers
from reference_compiler.tflite.kernels.binary import only_shifts
from reference_compiler.tflite.kernels.comparison import HOLDS_WHEN
from reference_compiler.tflite.kernels.division import div_parameters
from reference_compiler.tflite.kernels.linear import LINEAR_OPERATORS, accumulates_in_64_bits, linear_operands
from reference_compiler.tflite.kernels.requantization import ACTIVATION_BOUNDS
from reference_compiler.tflite.model import Array, Operator, Tensor
from reference_compiler.tflite.operators import data_inputs, macs
from reference_compiler.tflite.operators.description import ALL_TYPES

WIDEST_RESULT = 2**30
"""Steps from zero. A rescale shifts left before it multiplies, in 32 bits, by up to twice its ratio."""
WIDEST_ACCUMULATOR = 2**47 - 1
"""For the kernels that sum in 64 bits: the other 16 are for the multiplier."""
LARGEST_SOFTMAX_SUM = 500
"""Of a row's exponentials, over its largest. At 512 the 8-bit kernel shifts by more than 31 bits."""

_TABLES = ("GELU", "EXP", "LOG", "RSQRT")
"""In int16 these interpolate in a table that is filled for their scales."""


def _is_quantized(operator: Operator) -> bool:
    """Float and int32 operators have other kernels, whatever scales their tensors carry."""
    if operator.name == "QUANTIZE":
        return operator.output.scale > 0
    inputs = linear_operands(operator)[:2] if operator.name in LINEAR_OPERATORS else data_inputs(operator)
    results = () if operator.name in HOLDS_WHEN else operator.outputs
    return all(tensor.dtype in ALL_TYPES and tensor.scale > 0 for tensor in (*inputs, *results))


@dataclass(frozen=True)
class Limit:
    operators: tuple[str, ...]
    rule: str
    """What holds inside the limit, as a clause."""
    holds: Callable[[Operator], bool]
    """Whether it holds whatever the inputs are."""
    on_values: bool = False
    """Where `holds` is false, the inputs still decide."""
    aborts: bool = False
    """Outside it, some runtimes end the process."""
    slack: tuple[int, int] | None = (2, 4)
    """How far a sound kernel is from real arithmetic: in steps of 8 bits, and of wider types. None where C++
    leaves the result undefined, so that a right one is an accident of the processor."""
    applies: Callable[[Operator], bool] = _is_quantized
    """Whether the operator runs on the kernel that has the limit."""
    outside: Callable[[Operator, Sequence[Array]], Array] | None = None
    """Where these operands take the result outside it, if that can be told. The slack is for those places."""


def limits_at_risk(operator: Operator, on_values: bool = True) -> list[Limit]:
    """Those that the operator is outside, and with `on_values` those that some input could break."""
    limits = [limit for limit in _BY_OPERATOR.get(operator.name, ()) if on_values or not limit.on_values]
    return [limit for limit in limits if limit.applies(operator) and not limit.holds(operator)]


def least_output_scale(operator: Operator) -> float:
    """The output's scale must be above this. The operator need not have its output yet."""
    if operator.name in LINEAR_OPERATORS:
        source, weights, _ = linear_operands(operator)
        # The rescale of a 64-bit accumulator shifts left by at most 7.
        return source.scale * _largest_scale(weights) / 127 if source.dtype == "int16" else 0.0
    if operator.name not in ("ADD", "SUB", "SQUARED_DIFFERENCE"):
        return 0.0
    # The operands are shifted left, and the kernel aborts unless the rescale from there is below 1.
    common = 2 * max(tensor.scale for tensor in operator.inputs)
    if operator.name == "SQUARED_DIFFERENCE":
        return (common / 2**7) * (common / 2**7)
    return common / (2**15 if operator.inputs[0].dtype == "int16" else 2**20)


def _largest_scale(tensor: Tensor) -> float:
    return max(tensor.quantization.scales) if tensor.quantization else 0.0


def _steps(tensor: Tensor) -> float:
    """How far from the zero point a code of its type can be."""
    if tensor.dtype not in (*ALL_TYPES, "int32"):
        return math.inf
    low, high = code_range(tensor.dtype)
    return max(high - tensor.zero_point, tensor.zero_point - low)


def _reach(tensor: Tensor) -> float:
    return _steps(tensor) * (tensor.scale or 1.0)


def _largest_sum(operator: Operator) -> float:
    source, weights, bias = linear_operands(operator)
    if operator.name == "TRANSPOSE_CONV":
        terms = math.prod(weights.shape[1:])
    else:
        terms = macs(operator) // max(operator.output.size, 1)
    offset = 0.0
    if bias is not None:
        offset = math.inf if bias.data is None else np.abs(bias.data.astype(np.float64)).max(initial=0)
    return terms * _steps(source) * _steps(weights) + offset


def _count(operator: Operator) -> int:
    """The values that are summed for one result."""
    if operator.name == "AVERAGE_POOL_2D":
        window: int = operator.options["filter_height"] * operator.options["filter_width"]
        return min(window, math.prod(operator.inputs[0].shape[1:3]))
    return operator.inputs[0].size // max(operator.output.size, 1)


def _largest_product(operator: Operator, *_: float) -> float:
    source, weights, _bias = linear_operands(operator)
    return _largest_sum(operator) * source.scale * _largest_scale(weights)


# A bound on the real result before it is clamped, from the reach of each data operand.
_LARGEST_RESULT: dict[str, Callable[..., float]] = {
    **dict.fromkeys(LINEAR_OPERATORS, _largest_product),
    **dict.fromkeys((*ACTIVATION_BOUNDS, "ABS", "QUANTIZE", "MEAN"), lambda operator, x: x),
    **dict.fromkeys(("ADD", "SUB"), lambda operator, a, b: a + b),
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), lambda operator, x: x),
    **dict.fromkeys(("GELU", "ELU"), lambda operator, x: x),
    "EXP": lambda operator, x: math.exp(min(x, 200)),
    "LOG": lambda operator, x: max(abs(math.log(x)), abs(math.log(operator.inputs[0].scale))),
    "RSQRT": lambda operator, x: 1 / math.sqrt(operator.inputs[0].scale),
    "SUM": lambda operator, x: x * _count(operator),
    "MUL": lambda operator, a, b: a * b,
    "SQUARED_DIFFERENCE": lambda operator, a, b: (a + b) * (a + b),
    "PRELU": lambda operator, x, alpha: x * max(alpha, 1),
    "LEAKY_RELU": lambda operator, x: x * max(abs(operator.options["alpha"]), 1),
}


def _result_fits(operator: Operator) -> bool:
    if operator.name in _TABLES and _is_int16(operator):
        return True  # These tables are clamped before they are converted.
    result = _LARGEST_RESULT[operator.name](operator, *map(_reach, data_inputs(operator)))
    bounds = ACTIVATION_BOUNDS.get(operator.options.get("fused_activation_function", operator.name), ())
    return max((result, *filter(math.isfinite, bounds))) < WIDEST_RESULT * operator.output.scale


def _ratio_fits(operator: Operator) -> bool:
    if operator.name in LINEAR_OPERATORS:
        source, weights, _ = linear_operands(operator)
        step = source.scale * _largest_scale(weights)
    else:
        scales = [tensor.scale for tensor in data_inputs(operator)]
        step = math.prod(scales) if operator.name == "MUL" else max(scales)
    return step < WIDEST_RESULT * operator.output.scale


def _sum_fits(operator: Operator) -> bool:
    if operator.name == "AVERAGE_POOL_2D":
        return _count(operator) * _steps(operator.inputs[0]) <= INT32_MAX
    wide = accumulates_in_64_bits(operator, DIALECTS["litert"])
    return _largest_sum(operator) <= (WIDEST_ACCUMULATOR if wide else INT32_MAX)


def _softmax_16_fits(operator: Operator) -> bool:
    # The differences are rescaled to steps of 10 / 65535.
    widest = 2 * _reach(operator.inputs[0]) * operator.options["beta"] * 6553.5
    return not _is_int16(operator) or (
        widest < WIDEST_RESULT and math.prod(operator.output.shape[-1:]) <= 2**16
    )


def _scale_is_enough(operator: Operator) -> bool:
    return operator.output.scale > least_output_scale(operator)


def _never_negative(operator: Operator) -> bool:
    return operator.inputs[0].zero_point == code_range(operator.inputs[0].dtype)[0]


def _is_int16(operator: Operator) -> bool:
    return operator.inputs[0].dtype == "int16"


def _division_is_undefined(operator: Operator, operands: Sequence[Array]) -> Array:
    _, shift = div_parameters(operator, DIALECTS["litert"]).before_shift(*map(integers, operands))
    return np.asarray((shift < 0) | (shift > 31) | (operands[1] == operator.inputs[1].zero_point))


def _compares_rescaled(operator: Operator) -> bool:
    return _is_quantized(operator) and (not _is_int16(operator) or operator.name in ("EQUAL", "NOT_EQUAL"))


_RESCALING = (
    *LINEAR_OPERATORS,
    *ACTIVATION_BOUNDS,
    *("ADD", "SUB", "MUL", "PRELU", "LEAKY_RELU", "ABS", "QUANTIZE", "MEAN", "SUM"),
)

LIMITS = (
    Limit(
        _RESCALING,
        "the rescale from the inputs' scales to the output's is below 2³⁰",
        _ratio_fits,
        slack=None,
    ),
    Limit(
        (*LINEAR_OPERATORS, "AVERAGE_POOL_2D"),
        "an accumulator fits 32 bits, or 48 for int16 without an int32 bias",
        _sum_fits,
        on_values=True,
    ),
    Limit(LINEAR_OPERATORS, "the rescale of int16 is below 127", _scale_is_enough),
    Limit(
        ("ADD", "SUB"),
        "the output's scale is above 2⁻¹⁹ of the larger input's, or 2⁻¹⁴ for int16",
        _scale_is_enough,
        aborts=True,
    ),
    Limit(
        ("ADD", "SUB"),
        "int16's own kernel for scales that are powers of two does not broadcast",
        lambda op: op.inputs[0].shape == op.inputs[1].shape or not only_shifts(op),
        aborts=True,
    ),
    Limit(
        ("SQUARED_DIFFERENCE",),
        "the output's scale is above 2⁻¹² of the square of the larger input's",
        _scale_is_enough,
        aborts=True,
    ),
    Limit(
        ("MEAN", "SUM"),
        "at most 2²³ values go into a result, or 2¹⁵ for int16",
        lambda op: _count(op) <= (2**15 if _is_int16(op) else 2**23),
    ),
    Limit(
        ("SOFTMAX",),
        "beta × the input's scale is above 2⁻²⁶",
        lambda op: op.options["beta"] * op.inputs[0].scale > 2**-26,
        aborts=True,
        slack=(2, 256),
    ),
    Limit(
        ("SOFTMAX",),
        f"in 8 bits, a row's exponentials sum to less than {LARGEST_SOFTMAX_SUM} times its largest",
        lambda op: _is_int16(op) or math.prod(op.output.shape[-1:]) < LARGEST_SOFTMAX_SUM,
        on_values=True,
        slack=(2, 256),
    ),
    # Its table stops at e⁻¹⁰, so a sound kernel is some way out on a long row.
    Limit(
        ("SOFTMAX",),
        "in int16, beta × the differences within a row stay below 160,000, and the exponentials sum to less "
        "than 2¹⁶ times the largest",
        _softmax_16_fits,
        on_values=True,
        slack=(2, 2**13),
    ),
    # It shifts its input left by 7 bits, and from there only right, by at most 15.
    Limit(
        ("HARD_SWISH",),
        "the input's scale over the output's is at least 2⁻⁸ and below 2⁷",
        lambda op: 2**-8 <= op.inputs[0].scale / op.output.scale < 2**7,
        slack=(0, 0),
    ),
    Limit(
        ("LOGISTIC", "TANH"),
        "an int16 input's scale is between 2⁻⁴⁴ and 5",
        lambda op: not _is_int16(op) or 2**-44 <= op.inputs[0].scale <= 5,
        slack=(2, 256),
    ),
    Limit(("LOG", "RSQRT"), "no input is negative", _never_negative, on_values=True, slack=(2**8, 2**16)),
    # Between two entries a sound kernel can be out by nearly all of their difference.
    Limit(
        _TABLES,
        "in int16, the function is finite in float32 and moves by less than 2¹⁵ steps over 128 input codes",
        lambda op: not _is_int16(op),
        on_values=True,
        slack=(2, 30_000),
    ),
    Limit(
        tuple(_LARGEST_RESULT),
        "the result before clamping, and an activation's bounds, are within 2³⁰ steps of zero",
        _result_fits,
        on_values=True,
    ),
    Limit(
        ("DIV",),
        "no divisor is 0, and the quotient, about 1 to 2²⁸ steps from zero, needs a shift of 0 to 31 bits",
        lambda op: False,
        on_values=True,
        slack=(0, 0),
        outside=_division_is_undefined,
    ),
    Limit(
        tuple(HOLDS_WHEN),
        "both scales are below 1, unless it orders int16",
        lambda op: max(tensor.scale for tensor in op.inputs) < 1,
        aborts=True,
        slack=None,
        applies=_compares_rescaled,
    ),
    Limit(
        ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "ABS", "SUM"),
        "an int32 result fits 32 bits",
        lambda op: False,
        on_values=True,
        slack=(0, 0),
        applies=lambda op: op.output.dtype == "int32",
    ),
    Limit(
        ("NEG", "SCATTER_ND"),
        "the result fits its type, since these do not saturate",
        lambda op: False,
        on_values=True,
        slack=(0, 0),
        applies=lambda op: op.output.dtype in (*ALL_TYPES, "int32"),
    ),
)

_BY_OPERATOR = {
    name: tuple(limit for limit in LIMITS if name in limit.operators)
    for limit in LIMITS
    for name in limit.operators
}
