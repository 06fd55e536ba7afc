"""An operator's windows, axes, slices and paddings, resolved to plain non-negative numbers.

All but `changed_axes` read only the inputs and options, and so serve an operator that has no outputs yet.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from reference_compiler.tflite.model import InvalidModel, Operator, Shape, Tensor
from reference_compiler.tflite.support import UnsupportedModel

Pair = tuple[int, int]


def require(condition: object, rule: str) -> None:
    if not condition:
        raise InvalidModel(rule)


def integers(operator: Operator, position: int) -> tuple[int, ...]:
    """The values of a parameter operand, flattened."""
    data = operator.inputs[position].data
    if data is None:
        raise UnsupportedModel(f"{operator.name}: operand {position} must be a constant")
    return tuple(data.ravel().tolist())


def single_integer(operator: Operator, position: int) -> int:
    values = integers(operator, position)
    require(len(values) == 1, f"operand {position} must hold one value, not {len(values)}")
    return values[0]


def sizes(operator: Operator, position: int) -> Shape:
    """A parameter that is a shape."""
    shape = integers(operator, position)
    require(len(shape) <= 32 and min(shape, default=0) >= 0, f"{shape[:32]} is not a shape")
    return shape


def image_shape(tensor: Tensor, what: str = "input") -> Shape:
    require(len(tensor.shape) == 4, f"the {what} must have rank 4, not shape {tensor.shape}")
    return tensor.shape


def wrap_axis(value: int, rank: int) -> int:
    require(-rank <= value < rank, f"axis {value} is outside rank {rank}")
    return value % rank


def broadcast(first: Shape, second: Shape) -> Shape:
    rank = max(len(first), len(second))
    pairs = list(zip(*((1,) * (rank - len(shape)) + shape for shape in (first, second)), strict=True))
    require(all(a == b or 1 in (a, b) for a, b in pairs), f"shapes {first} and {second} do not broadcast")
    return tuple(b if a == 1 else a for a, b in pairs)


@dataclass(frozen=True)
class Window:
    """Pairs are (height, width).

    Tap k of output position o reads input position o × stride + k × dilation − padding before. In
    TRANSPOSE_CONV, input and output change places in that rule.
    """

    input: Pair
    output: Pair
    kernel: Pair
    stride: Pair
    dilation: Pair
    padding: tuple[Pair, Pair]
    """(top, bottom) and (left, right)."""


def window(operator: Operator) -> Window:
    options = operator.options
    stride = options["stride_h"], options["stride_w"]
    dilation = options.get("dilation_h_factor", 1), options.get("dilation_w_factor", 1)
    if "filter_height" in options:
        kernel = options["filter_height"], options["filter_width"]
    else:
        kernel = _plane(image_shape(operator.inputs[1], "weights"))
    require(
        min(*kernel, *stride, *dilation) > 0,
        f"kernel {kernel}, stride {stride} and dilation {dilation} must be positive",
    )

    transposed = operator.name == "TRANSPOSE_CONV"
    source = _plane(image_shape(operator.inputs[2 if transposed else 0]))
    # TFLite pads a transposed convolution as it would the convolution from its output to its input.
    swept = _plane(transposed_output_shape(operator)) if transposed else source
    same = options["padding"] == "SAME"
    rows, row_padding = _sweep(swept[0], kernel[0], stride[0], dilation[0], same)
    columns, column_padding = _sweep(swept[1], kernel[1], stride[1], dilation[1], same)
    output = swept if transposed else (rows, columns)
    require(min(output) > 0, f"kernel {kernel} with dilation {dilation} does not fit input {source}")
    return Window(source, output, kernel, stride, dilation, (row_padding, column_padding))


def transposed_output_shape(operator: Operator) -> Shape:
    """As the file states it, where the operand is no constant."""
    is_stated = operator.inputs[0].data is None and operator.outputs
    shape = operator.output.shape if is_stated else integers(operator, 0)
    require(len(shape) == 4 and min(shape) > 0, f"the output shape {shape} must be four positive sizes")
    return shape


def _plane(shape: Shape) -> Pair:
    return shape[1], shape[2]


def _sweep(size: int, kernel: int, stride: int, dilation: int, same: bool) -> tuple[int, Pair]:
    """The number of window positions along one axis, and the padding. An odd one out goes after."""
    extent = (kernel - 1) * dilation + 1
    positions = max((size + stride - (1 if same else extent)) // stride, 0)
    padding = max((positions - 1) * stride + extent - size, 0)
    return positions, (padding // 2, padding - padding // 2)


def groups(operator: Operator) -> int:
    """Into how many independent parts a CONV_2D or DEPTHWISE_CONV_2D divides its channels."""
    channels = image_shape(operator.inputs[0])[3]
    weights = image_shape(operator.inputs[1], "weights")
    filters, depth = (weights[3], 1) if operator.name == "DEPTHWISE_CONV_2D" else (weights[0], weights[3])
    require(
        channels and depth and channels % depth == 0 and filters % (channels // depth) == 0,
        f"weights of shape {weights} do not fit {channels} input channels",
    )
    return channels // depth


@dataclass(frozen=True)
class MatMul:
    """For each index of `batch`, a rows × depth matrix times a depth × columns one."""

    batch: Shape
    rows: int
    depth: int
    columns: int


def matmul(operator: Operator) -> MatMul:
    left, right = operator.inputs[0].shape, operator.inputs[1].shape
    if operator.name == "FULLY_CONNECTED":
        require(len(right) == 2, f"the weights must have rank 2, not shape {right}")
        columns, depth = right
        require(depth and math.prod(left) % depth == 0, f"input {left} does not divide into rows of {depth}")
        return MatMul((), math.prod(left) // depth, depth, columns)
    require(min(len(left), len(right)) >= 2, f"both operands need rank 2 or more, not {left} and {right}")
    rows, depth = left[:-3:-1] if operator.options["adj_x"] else left[-2:]
    right_depth, columns = right[:-3:-1] if operator.options["adj_y"] else right[-2:]
    require(depth == right_depth, f"the operands' depths differ: {depth} and {right_depth}")
    return MatMul(broadcast(left[:-2], right[:-2]), rows, depth, columns)


_AXIS_OPERAND = {"SPLIT": 0, "SPLIT_V": 2, "ARG_MAX": 1, "EXPAND_DIMS": 1}


def axis(operator: Operator) -> int:
    """For PACK and EXPAND_DIMS an axis of the output, and otherwise of the input."""
    position = _AXIS_OPERAND.get(operator.name)
    value = operator.options["axis"] if position is None else single_integer(operator, position)
    return wrap_axis(value, len(_source(operator).shape) + (operator.name in ("PACK", "EXPAND_DIMS")))


def _source(operator: Operator) -> Tensor:
    return operator.inputs[1 if operator.name == "SPLIT" else 0]


def axes(operator: Operator) -> tuple[int, ...]:
    """The axes of a reduction or REVERSE_V2, sorted and each named once."""
    rank = len(operator.inputs[0].shape)
    # TFLite ignores the axes of a scalar.
    return tuple(sorted({wrap_axis(value, rank) for value in integers(operator, 1)})) if rank else ()


def changed_axes(operator: Operator) -> Shape | None:
    """Those whose length differs in the first output. None if the rank does."""
    before, after = _source(operator).shape, operator.output.shape
    return (
        tuple(i for i, size in enumerate(before) if size != after[i]) if len(before) == len(after) else None
    )


def split_sizes(operator: Operator) -> tuple[int, ...]:
    """Each output's share of the axis, for SPLIT, SPLIT_V and UNPACK."""
    total = _source(operator).shape[axis(operator)]
    count: int = operator.options["num" if operator.name == "UNPACK" else "num_splits"]
    require(0 < count <= 2**16, f"it cannot have {count} outputs")
    if operator.name == "UNPACK":
        sizes = (1,) * count
    elif operator.name == "SPLIT":
        sizes = (total // count,) * count
    else:
        sizes = _fill_in(integers(operator, 1), total)
    require(
        len(sizes) == count and sum(sizes) == total and min(sizes) >= 0,
        f"an axis of size {total} does not split into {count} parts of sizes {sizes[:16]}",
    )
    return sizes


def _fill_in(sizes: tuple[int, ...], total: int) -> tuple[int, ...]:
    if sizes.count(-1) != 1:
        return sizes
    rest = total - sum(sizes) - 1
    return tuple(rest if size == -1 else size for size in sizes)


def paddings(operator: Operator) -> tuple[Pair, ...]:
    """(before, after) for each dimension, for PAD, PADV2 and MIRROR_PAD."""
    shape = operator.inputs[0].shape
    values = integers(operator, 1)
    require(len(values) == 2 * len(shape), f"rank {len(shape)} needs {len(shape)} pairs of paddings")
    pairs = tuple(zip(values[::2], values[1::2], strict=True))
    require(min(values, default=0) >= 0, f"paddings {pairs} must not be negative")
    if "mode" in operator.options:
        edge = operator.options["mode"] == "REFLECT"
        require(
            all(max(pair) <= size - edge for pair, size in zip(pairs, shape, strict=True)),
            f"paddings {pairs} are more than shape {shape} can mirror",
        )
    return pairs


def blocks(operator: Operator) -> tuple[Shape, tuple[Pair, ...]]:
    """For SPACE_TO_BATCH_ND and its inverse: along each spatial axis, the block and its paddings or crops."""
    shape, block, edges = operator.inputs[0].shape, integers(operator, 1), integers(operator, 2)
    require(len(shape) in (3, 4), f"the input must have rank 3 or 4, not shape {shape}")
    require(
        len(block) == len(shape) - 2 and min(block) > 0, f"blocks of {block[:8]} do not fit shape {shape}"
    )
    require(len(edges) == 2 * len(block) and min(edges) >= 0, "each axis needs two edges of 0 or more")
    return block, tuple(zip(edges[::2], edges[1::2], strict=True))


def permutation(operator: Operator) -> tuple[int, ...]:
    """Output dimension i of a TRANSPOSE is input dimension permutation[i]."""
    rank = len(operator.inputs[0].shape)
    order = tuple(wrap_axis(value, rank) for value in integers(operator, 1))
    require(sorted(order) == list(range(rank)), f"{order} is not a permutation of {rank} axes")
    return order


def multiples(operator: Operator) -> tuple[int, ...]:
    rank = len(operator.inputs[0].shape)
    counts = integers(operator, 1)
    require(len(counts) == rank and min(counts, default=0) >= 0, f"multiples {counts} do not fit rank {rank}")
    return counts


def slices(operator: Operator) -> tuple[range, ...]:
    """The indices that SLICE or STRIDED_SLICE takes from each dimension of its input."""
    return resolve_slice(operator)[0]


def resolve_slice(operator: Operator) -> tuple[tuple[range, ...], Shape]:
    """The slices, and the output's shape once axes are dropped and added."""
    if operator.name == "STRIDED_SLICE":
        return _strided_slice(operator)
    shape, begins, sizes = operator.inputs[0].shape, integers(operator, 1), integers(operator, 2)
    rule = f"begin {begins} and size {sizes} do not fit shape {shape}"
    require(len(begins) == len(sizes) == len(shape), rule)
    taken = tuple(
        range(begin, total if size == -1 else begin + size)
        for begin, size, total in zip(begins, sizes, shape, strict=True)
    )
    require(
        all(0 <= part.start <= part.stop <= total for part, total in zip(taken, shape, strict=True)), rule
    )
    return taken, tuple(map(len, taken))


def _strided_slice(operator: Operator) -> tuple[tuple[range, ...], Shape]:
    shape, options = operator.inputs[0].shape, operator.options
    begins, ends, strides = (integers(operator, position) for position in (1, 2, 3))
    require(len(begins) == len(ends) == len(strides), "begin, end and strides must have one length")
    require(len(begins) <= 32, "begin, end and strides are longer than their masks")

    def masked(mask: str, entry: int) -> bool:
        return bool(options[mask] >> entry & 1)

    entries = range(len(begins))
    ellipses = [entry for entry in entries if masked("ellipsis_mask", entry)]
    added = [entry for entry in entries if masked("new_axis_mask", entry) and entry not in ellipses]
    unnamed = len(shape) - (len(entries) - len(ellipses) - len(added))
    require(len(ellipses) <= 1, "it may have only one ellipsis")
    require(unnamed >= 0, f"begin {begins} has too many entries for shape {shape}")

    taken: list[range] = []
    output: list[int] = []
    for entry in entries:
        if entry in ellipses:
            whole = shape[len(taken) : len(taken) + unnamed]
            taken += map(range, whole)
            output += whole
            continue
        if entry in added:
            output.append(1)
            continue
        size = shape[len(taken)]
        require(strides[entry], "a stride must not be 0")
        begin = None if masked("begin_mask", entry) else begins[entry]
        start = slice(begin, None, strides[entry]).indices(size)[0]
        if masked("shrink_axis_mask", entry):
            require(strides[entry] > 0, "an axis that is dropped needs a positive stride")
            require(-size <= (begin or 0) < size, f"index {begin} is outside an axis of size {size}")
            taken.append(range(start, start + 1))
            continue
        end = None if masked("end_mask", entry) else ends[entry] + (start if options["offset"] else 0)
        taken.append(range(size)[begin : end : strides[entry]])
        output.append(len(taken[-1]))
    rest = shape[len(taken) :]
    return (*taken, *map(range, rest)), (*output, *rest)
