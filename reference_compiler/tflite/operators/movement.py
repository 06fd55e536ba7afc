"""Operators that rearrange, select or repeat values, and the two resizes."""

import math
from dataclasses import replace
from functools import partial
from operator import floordiv, mod

from reference_compiler.tflite import schema
from reference_compiler.tflite.model import Operator, Shape
from reference_compiler.tflite.operators import geometry
from reference_compiler.tflite.operators.description import (
    BYTE_TYPES,
    INPUT,
    PLAIN_TYPES,
    Description,
    Operand,
    Option,
    ScaleRule,
    Trait,
    enumeration,
    fused_activation,
    output_shape,
    parameter,
)
from reference_compiler.tflite.operators.geometry import require
from reference_compiler.tflite.operators.reductions import without_axis


def _reshape_shapes(operator: Operator) -> tuple[Shape]:
    source = operator.inputs[0]
    # The operand wins if it is a vector. Old models have only the option, where [0] stands for a scalar.
    if len(operator.inputs) == 2 and len(operator.inputs[1].shape) == 1:
        asked = geometry.integers(operator, 1)
    else:
        asked = tuple(operator.options["new_shape"])
        asked = () if asked == (0,) else asked
    require(len(asked) <= 32, f"the new shape has {len(asked)} dimensions")
    known = math.prod(size for size in asked if size != -1)
    shape = tuple(source.size // (known or 1) if size == -1 else size for size in asked)
    require(
        asked.count(-1) <= 1 and min(shape, default=0) >= 0 and math.prod(shape) == source.size,
        f"shape {source.shape} cannot become {asked}",
    )
    return (shape,)


def _squeeze_shapes(operator: Operator) -> tuple[Shape]:
    shape = operator.inputs[0].shape
    ones = {axis for axis, size in enumerate(shape) if size == 1}
    dropped = {geometry.wrap_axis(axis, len(shape)) for axis in operator.options["squeeze_dims"]} or ones
    require(dropped <= ones, f"axes {sorted(dropped)} of shape {shape} are not all of size 1")
    return (tuple(size for axis, size in enumerate(shape) if axis not in dropped),)


def _with_axis(operator: Operator, size: int) -> Shape:
    shape, axis = operator.inputs[0].shape, geometry.axis(operator)
    return (*shape[:axis], size, *shape[axis:])


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _transpose_shapes(operator: Operator) -> tuple[Shape]:
    return (tuple(operator.inputs[0].shape[axis] for axis in geometry.permutation(operator)),)


def _concatenation_shapes(operator: Operator) -> tuple[Shape]:
    axis, first = geometry.axis(operator), operator.inputs[0].shape
    for tensor in operator.inputs:
        require(
            len(tensor.shape) == len(first) and _resized(tensor.shape, axis, first[axis]) == first,
            f"shapes {first} and {tensor.shape} differ outside axis {axis}",
        )
    return (_resized(first, axis, sum(tensor.shape[axis] for tensor in operator.inputs)),)


def _split_shapes(operator: Operator) -> tuple[Shape, ...]:
    shape, axis = operator.inputs[1 if operator.name == "SPLIT" else 0].shape, geometry.axis(operator)
    return tuple(_resized(shape, axis, size) for size in geometry.split_sizes(operator))


def _pack_shapes(operator: Operator) -> tuple[Shape]:
    count = operator.options["values_count"]
    require(count == len(operator.inputs), f"values_count is {count} for {len(operator.inputs)} inputs")
    require(len({tensor.shape for tensor in operator.inputs}) == 1, "the inputs must have one shape")
    return (_with_axis(operator, count),)


def _unpack_shapes(operator: Operator) -> tuple[Shape, ...]:
    return (without_axis(operator),) * len(geometry.split_sizes(operator))


def _slice_shapes(operator: Operator) -> tuple[Shape]:
    return (geometry.resolve_slice(operator)[1],)


def _pad_shapes(operator: Operator) -> tuple[Shape]:
    require(all(value.size == 1 for value in operator.inputs[2:]), "the padding value must be a scalar")
    pairs = zip(operator.inputs[0].shape, geometry.paddings(operator), strict=True)
    return (tuple(size + sum(padding) for size, padding in pairs),)


def _tile_shapes(operator: Operator) -> tuple[Shape]:
    pairs = zip(operator.inputs[0].shape, geometry.multiples(operator), strict=True)
    return (tuple(size * count for size, count in pairs),)


def _reverse_shapes(operator: Operator) -> tuple[Shape]:
    geometry.axes(operator)
    return (operator.inputs[0].shape,)


def _resize_shapes(operator: Operator) -> tuple[Shape]:
    batch, _, _, channels = geometry.image_shape(operator.inputs[0])
    size = geometry.integers(operator, 1)
    require(len(size) == 2 and min(size) > 0, f"the size {size} must be a positive height and width")
    return ((batch, *size, channels),)


def _depth_to_space_shapes(operator: Operator) -> tuple[Shape]:
    batch, height, width, channels = geometry.image_shape(operator.inputs[0])
    block = operator.options["block_size"]
    require(block > 0 and channels % block**2 == 0, f"{channels} channels do not fill blocks of size {block}")
    return ((batch, height * block, width * block, channels // block**2),)


def _space_to_depth_shapes(operator: Operator) -> tuple[Shape]:
    batch, height, width, channels = geometry.image_shape(operator.inputs[0])
    block = operator.options["block_size"]
    require(
        block > 0 and height % block == width % block == 0,
        f"{height}×{width} does not divide into blocks of size {block}",
    )
    return ((batch, height // block, width // block, channels * block**2),)


def _batched_shapes(operator: Operator) -> tuple[Shape]:
    blocks, edges = geometry.blocks(operator)
    batch, *plane, channels = operator.inputs[0].shape
    count = math.prod(blocks)
    if operator.name == "SPACE_TO_BATCH_ND":
        padded = [size + sum(edge) for size, edge in zip(plane, edges, strict=True)]
        require(not any(map(mod, padded, blocks)), f"{padded} does not divide into blocks of {blocks}")
        return ((batch * count, *map(floordiv, padded, blocks), channels),)
    cropped = [size * block - sum(edge) for size, block, edge in zip(plane, blocks, edges, strict=True)]
    require(batch % count == 0, f"a batch of {batch} does not fill blocks of {blocks}")
    require(min(cropped) >= 0, f"crops {edges} are more than there is")
    return ((batch // count, *cropped, channels),)


def _fill_shapes(operator: Operator) -> tuple[Shape]:
    require(not operator.inputs[1].shape, "the value must be a scalar")
    return (geometry.sizes(operator, 0),)


def _broadcast_to_shapes(operator: Operator) -> tuple[Shape]:
    source, shape = operator.inputs[0].shape, geometry.sizes(operator, 1)
    require(geometry.broadcast(source, shape) == shape, f"shape {source} does not broadcast to {shape}")
    return (shape,)


def _implied_order(operator: Operator) -> Shape | None:
    before, after = operator.inputs[0].shape, operator.output.shape
    is_told = len(set(before)) == len(before) and sorted(before) == sorted(after)
    return tuple(map(before.index, after)) if is_told else None


def _implied_sizes(operator: Operator) -> Shape | None:
    axes, rank = geometry.changed_axes(operator), len(operator.output.shape)
    if not axes or any(len(part.shape) != rank for part in operator.outputs):
        return None
    return tuple(part.shape[axes[0]] for part in operator.outputs)


def _implied_multiples(operator: Operator) -> Shape | None:
    before, after = operator.inputs[0].shape, operator.output.shape
    return tuple(map(floordiv, after, before)) if all(before) else None


_movement = partial(
    Description, family="movement", scale=ScaleRule.SAME, traits=Trait.MOVES_DATA, plain_types=PLAIN_TYPES
)
_reshape = partial(_movement, family="reshape", traits=Trait.MOVES_DATA | Trait.RESHAPES)
_join = partial(_movement, traits=Trait.MOVES_DATA | Trait.VARIADIC)
_resize = partial(
    _movement,
    family="resize",
    shapes=_resize_shapes,
    operands=(INPUT, parameter("size", lambda operator: operator.output.shape[1:3])),
    plain_types=(),
)
_PADDED = (INPUT, parameter("paddings"))
_SLICE_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")

DESCRIPTIONS = (
    _reshape(
        "RESHAPE",
        shapes=_reshape_shapes,
        operands=(INPUT, replace(output_shape("shape"), optional=True)),
        options_type=17,
        options=(Option("new_shape", 0, ()),),
    ),
    _reshape("SQUEEZE", shapes=_squeeze_shapes, options_type=30, options=(Option("squeeze_dims", 0, ()),)),
    _reshape(
        "EXPAND_DIMS",
        shapes=lambda operator: (_with_axis(operator, 1),),
        operands=(INPUT, parameter("axis")),
        options_type=52,
    ),
    _movement(
        "TRANSPOSE",
        shapes=_transpose_shapes,
        operands=(INPUT, parameter("permutation", _implied_order)),
        options_type=26,
    ),
    _join(
        "CONCATENATION",
        shapes=_concatenation_shapes,
        options_type=10,
        options=(Option("axis", 0), fused_activation(1)),
    ),
    _movement(
        "SPLIT",
        plain_types=("int32",),
        shapes=_split_shapes,
        operands=(parameter("axis", geometry.changed_axes), INPUT),
        options_type=35,
        options=(Option("num_splits", 0),),
    ),
    _movement(
        "SPLIT_V",
        plain_types=("int32",),
        shapes=_split_shapes,
        operands=(INPUT, parameter("sizes", _implied_sizes), parameter("axis")),
        options_type=79,
        options=(Option("num_splits", 0),),
    ),
    _movement(
        "SLICE",
        shapes=_slice_shapes,
        operands=(INPUT, parameter("begin"), output_shape("size")),
        options_type=48,
    ),
    _movement(
        "STRIDED_SLICE",
        shapes=_slice_shapes,
        operands=(INPUT, parameter("begin"), parameter("end"), parameter("strides")),
        options_type=32,
        options=(*(Option(mask, slot) for slot, mask in enumerate(_SLICE_MASKS)), Option("offset", 5, False)),
    ),
    _join(
        "PACK",
        plain_types=("int32",),
        shapes=_pack_shapes,
        options_type=59,
        options=(Option("values_count", 0), Option("axis", 1)),
    ),
    _movement(
        "UNPACK", shapes=_unpack_shapes, options_type=64, options=(Option("num", 0), Option("axis", 1))
    ),
    _movement("PAD", shapes=_pad_shapes, operands=_PADDED, options_type=22),
    _movement(
        "PADV2", shapes=_pad_shapes, operands=(*_PADDED, Operand("value", optional=True)), options_type=43
    ),
    _movement(
        "MIRROR_PAD",
        shapes=_pad_shapes,
        operands=_PADDED,
        options_type=77,
        options=(enumeration("mode", 0, schema.MIRROR_MODES),),
    ),
    _movement(
        "TILE",
        shapes=_tile_shapes,
        operands=(INPUT, parameter("multiples", _implied_multiples)),
        options_type=51,
    ),
    _movement("REVERSE_V2", shapes=_reverse_shapes, operands=(INPUT, parameter("axes")), options_type=81),
    _resize(
        "RESIZE_NEAREST_NEIGHBOR",
        options_type=74,
        options=(Option("align_corners", 0, False), Option("half_pixel_centers", 1, False)),
    ),
    _resize(
        "RESIZE_BILINEAR",
        options_type=15,
        options=(Option("align_corners", 2, False), Option("half_pixel_centers", 3, False)),
        traits=Trait.NONE,
    ),
    _movement(
        "DEPTH_TO_SPACE",
        plain_types=("int32",),
        shapes=_depth_to_space_shapes,
        options_type=94,
        options=(Option("block_size", 0),),
        dtypes=BYTE_TYPES,
    ),
    _movement(
        "SPACE_TO_DEPTH",
        plain_types=("int32",),
        shapes=_space_to_depth_shapes,
        options_type=19,
        options=(Option("block_size", 0),),
        dtypes=BYTE_TYPES,
    ),
    _movement(
        "SPACE_TO_BATCH_ND",
        shapes=_batched_shapes,
        operands=(INPUT, parameter("block_shape"), parameter("paddings")),
        options_type=25,
    ),
    _movement(
        "BATCH_TO_SPACE_ND",
        shapes=_batched_shapes,
        operands=(INPUT, parameter("block_shape"), parameter("crops")),
        options_type=24,
    ),
    _movement(
        "FILL", shapes=_fill_shapes, operands=(output_shape("shape"), Operand("value")), options_type=68
    ),
    _movement(
        "BROADCAST_TO", shapes=_broadcast_to_shapes, operands=(INPUT, output_shape("shape")), options_type=104
    ),
)
