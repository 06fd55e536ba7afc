"""Pooling and reductions: many values of one tensor give one."""

from functools import partial

from reference_compiler.tflite import schema
from reference_compiler.tflite.model import Operator, Shape
from reference_compiler.tflite.operators import geometry
from reference_compiler.tflite.operators.description import (
    BYTE_TYPES,
    INPUT,
    Description,
    Option,
    ScaleRule,
    Trait,
    enumeration,
    fused_activation,
    parameter,
)
from reference_compiler.tflite.operators.weighted import WINDOW_OPTIONS


def _pool_shapes(operator: Operator) -> tuple[Shape]:
    batch, _, _, channels = geometry.image_shape(operator.inputs[0])
    return ((batch, *geometry.window(operator).output, channels),)


def _reduced_shapes(operator: Operator) -> tuple[Shape]:
    axes = geometry.axes(operator)
    sizes = enumerate(operator.inputs[0].shape)
    if operator.options["keep_dims"]:
        return (tuple(1 if axis in axes else size for axis, size in sizes),)
    return (tuple(size for axis, size in sizes if axis not in axes),)


def without_axis(operator: Operator) -> Shape:
    shape, axis = operator.inputs[0].shape, geometry.axis(operator)
    return shape[:axis] + shape[axis + 1 :]


def _pool(name: str) -> Description:
    options = (*WINDOW_OPTIONS, Option("filter_width", 3), Option("filter_height", 4), fused_activation(5))
    return Description(
        name,
        "pooling",
        _pool_shapes,
        options_type=5,
        options=options,
        scale=ScaleRule.SAME,
        traits=Trait.WINDOW,
    )


_reduction = partial(
    Description,
    family="reduction",
    shapes=_reduced_shapes,
    operands=(INPUT, parameter("axes", geometry.changed_axes)),
    options_type=27,
    options=(Option("keep_dims", 0, False),),
    plain_types=("int32",),
)


DESCRIPTIONS = (
    _pool("AVERAGE_POOL_2D"),
    _pool("MAX_POOL_2D"),
    _reduction("MEAN"),
    _reduction("SUM"),
    _reduction("REDUCE_MAX", scale=ScaleRule.SAME),
    _reduction("REDUCE_MIN", scale=ScaleRule.SAME),
    _reduction("REDUCE_ALL", dtypes=(), scale=ScaleRule.NONE, plain_types=("bool",)),
    _reduction("REDUCE_ANY", dtypes=(), scale=ScaleRule.NONE, plain_types=("bool",)),
    Description(
        "ARG_MAX",
        "reduction",
        lambda operator: (without_axis(operator),),
        (INPUT, parameter("axis")),
        options_type=40,
        options=(enumeration("output_type", 0, schema.TENSOR_TYPES),),
        dtypes=BYTE_TYPES,
        scale=ScaleRule.NONE,
        traits=Trait.CHANGES_TYPE,
    ),
)
