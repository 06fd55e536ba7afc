"""Convolutions and matrix products."""

from __future__ import annotations

import numpy as np

from reference_compiler.ir.stage import Filter, WindowStage
from reference_compiler.ir.vector import ACCUMULATED, Codes
from reference_compiler.ir.view import View
from reference_compiler.lowering import constraints
from reference_compiler.lowering.arithmetic import requantized
from reference_compiler.lowering.constraints import Constraint, constraint, signatures
from reference_compiler.lowering.context import Context, Lowering
from reference_compiler.lowering.operators.pooling import window_axes
from reference_compiler.lowering.tiling.transfers import divide_up
from reference_compiler.tflite.kernels.linear import Linear, linear_operands, linear_parameters
from reference_compiler.tflite.model import Array, Operator
from reference_compiler.tflite.operators import geometry
from reference_compiler.tflite.operators.signatures import bias_fits


def _convolution(operator: Operator, context: Context) -> None:
    source, weights, _ = linear_operands(operator)
    rows, columns = window_axes(operator)
    if pad := context.folded_pads.get(source):
        source = pad.inputs[0]
        _, (top, _), (left, _), _ = geometry.paddings(pad)
        rows = rows._replace(input=source.shape[1], padding=rows.padding + top)
        columns = columns._replace(input=source.shape[2], padding=columns.padding + left)

    order = (3, 1, 2, 0) if operator.name == "DEPTHWISE_CONV_2D" else (0, 1, 2, 3)
    groups = 1 if rows.transposed else geometry.groups(operator)
    parameters, result = _prepare(operator, context)
    values = (
        _tap_matrices(context, context.view(weights).permute(order), groups, parameters.weight_zero_point)
        if weights.data is None
        else weights.data.transpose(order)
    )
    kernel = _filter(values, parameters, _computed_bias(operator, context), groups)
    context.stages.append(WindowStage(context.view(source), context.output, rows, columns, kernel, result))


def _tap_matrices(context: Context, weights: View, groups: int, zero_point: int) -> View:
    """Copies a filter that is no constant to a matrix for each tap, with its groups down the diagonal."""
    filters, height, width, depth = weights.shape
    # The last block of channels is loaded whole, wherever it starts.
    rows = groups * depth + context.array_size
    # A row is used only by the blocks of filters that touch its group. So rows can overlap beyond those.
    pitch = min(
        filters,
        divide_up(filters // groups + 2 * context.array_size, context.array_size) * context.array_size,
    )
    band = View.new("filter", weights.dtype, (height, width, rows + divide_up(filters - pitch, pitch), pitch))
    context.copy(
        View.constant("zeros", np.full(pitch, zero_point, weights.dtype)).broadcast(band.shape), band
    )
    matrices = band._replace(shape=(height, width, rows, filters))
    shape = groups, height, width, depth, filters // groups
    diagonal = matrices._replace(shape=shape, strides=(depth * pitch + shape[-1], *matrices.strides))
    grouped = weights.split_axes((groups, shape[-1], height, width, depth))
    context.copy(grouped.permute((0, 2, 3, 4, 1)), diagonal)
    return matrices


def _fully_connected(operator: Operator, context: Context) -> None:
    source, weights, _ = linear_operands(operator)
    product = geometry.matmul(operator)
    leading = context.output.shape[:-1]
    left = context.reshaped(context.view(source), (*leading, product.depth))
    _multiply(operator, context, left, context.view(weights).permute((1, 0)))


def _batch_matmul(operator: Operator, context: Context) -> None:
    left, right = (
        _swap_last_two(context.view(tensor)) if operator.options[adjoint] else context.view(tensor)
        for tensor, adjoint in zip(operator.inputs, ("adj_x", "adj_y"), strict=True)
    )
    _multiply(operator, context, left if left.fills_lanes else context.dense(left), right)


def _swap_last_two(view: View) -> View:
    rank = len(view.shape)
    return view.permute((*range(rank - 2), rank - 1, rank - 2))


def _multiply(operator: Operator, context: Context, left: View, right: View) -> None:
    """[..., rows, depth] times [..., depth, columns], with the leading axes broadcast."""
    parameters, result = _prepare(operator, context)
    if right.buffer.data is None and not right.fills_lanes:
        right = context.dense(right)
    output, bias = context.output, _computed_bias(operator, context)
    depth, width = right.shape[-2:]
    if right.size == depth * width:
        # With one matrix for all, the leading axes are just more rows, and the array is loaded once.
        shape = 1, output.size // width
        flat_left, flat_output = left.try_reshape((*shape, depth)), output.try_reshape((*shape, width))
        if flat_left and flat_output:
            left, output, right = flat_left, flat_output, right.split_axes((depth, width))

    batch, rows = output.shape[:-2], output.shape[-2]
    left, right = left.broadcast((*batch, rows, depth)), right.broadcast((*batch, depth, width))
    for index in np.ndindex(batch):
        kernel = _filter(_matrix(right.at(index)), parameters, bias)
        context.matrix_product(left.at(index), kernel, output.at(index), result)


def _matrix(view: View) -> Array | View:
    """A constant as 1×1 filters, which the tiler lays out for the array."""
    if view.buffer.data is None:
        return view
    values = np.ascontiguousarray(view.buffer.data).reshape(-1)
    strides = [stride * values.itemsize for stride in view.strides]
    return np.lib.stride_tricks.as_strided(values[view.offset :], view.shape, strides).T[:, None, None, :]


def _prepare(operator: Operator, context: Context) -> tuple[Linear, Codes]:
    parameters = linear_parameters(operator, context.dialect)
    return parameters, context.activated(requantized(ACCUMULATED, parameters.output, operator.output.dtype))


def _computed_bias(operator: Operator, context: Context) -> View | None:
    bias = linear_operands(operator)[2]
    return context.reshaped(context.view(bias), (bias.size,)) if bias and bias.data is None else None


def _filter(weights: Array | View, parameters: Linear, computed_bias: View | None, groups: int = 1) -> Filter:
    zero_points = parameters.input_zero_point, parameters.weight_zero_point
    return Filter(weights, parameters.bias, *zero_points, groups, computed_bias)


@constraint(
    "Its weights must be quantised int8, uint8 or int16, with one scale or one for each output channel."
)
def _integer_weights(operator: Operator) -> bool:
    weights = linear_operands(operator)[1]
    if weights.dtype not in constraints.CODE_TYPES or weights.quantization is None or not weights.size:
        return False
    channel_axis = 3 if operator.name == "DEPTHWISE_CONV_2D" else 0
    return not weights.quantization.per_channel or weights.quantization.axis == channel_axis


@constraint("Its weights must be in the default order, not shuffled.")
def _unshuffled(operator: Operator) -> bool:
    return bool(operator.options["weights_format"] == "DEFAULT")


_BIAS = Constraint("A bias must be int32, or int64 with an int16 input.", bias_fits)
_ACTIVATIONS = (constraints.CODES, constraints.quantized, constraints.not_empty)
_WEIGHTED = (*_ACTIVATIONS, constraints.fuses_a_clamp, _integer_weights, _BIAS)

LOWERINGS = (
    Lowering(
        ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"), _convolution, (*_WEIGHTED, signatures("CONV_2D"))
    ),
    Lowering(
        ("FULLY_CONNECTED",), _fully_connected, (*_WEIGHTED, _unshuffled, signatures("FULLY_CONNECTED"))
    ),
    Lowering(("BATCH_MATMUL",), _batch_matmul, (*_ACTIVATIONS, signatures("BATCH_MATMUL"))),
)
