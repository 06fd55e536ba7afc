"""Which rows of its buffers a stage reads for a stripe of its output."""

from __future__ import annotations

from typing import NamedTuple

from reference_compiler.ir.cascade import Pace
from reference_compiler.ir.stage import Copy, Map, Stage, WindowAxis, WindowStage
from reference_compiler.ir.view import View, reach

_ONE_TAP = WindowAxis(0, 0)


class Demand(NamedTuple):
    """In stripe s, a stage uses a buffer's rows from s × rows + low up to (s + 1) × rows + high."""

    rows: int
    low: int
    high: int


def height(stage: Stage) -> int:
    """Its rows of output, or 0 unless it can run in stripes."""
    shape = stage.output.shape
    by_rows = (
        isinstance(stage, Copy)
        or (isinstance(stage, Map) and not stage.reduction)
        or (isinstance(stage, WindowStage) and not stage.rows.transposed)
    )
    return shape[1] if by_rows and len(shape) == 4 and shape[0] == 1 and shape[1] > 1 else 0


def pitch(output: View) -> int:
    """The elements in a row of the buffer, or 0 unless the view has a part in each row."""
    elements, rest = divmod(output.buffer.size, output.shape[1])
    return elements if not rest and _rows_of(output, elements) == (0, 1) else 0


def demand(stage: Stage, pace: Pace, view: View, elements: int) -> Demand | None:
    """For a view that the stage reads, in rows of so many elements. None if it strays from them."""
    axis = _ONE_TAP
    if isinstance(stage, WindowStage):
        if view is not stage.source:
            return None
        axis = stage.rows
    if (rows := _rows_of(view, elements)) is None:
        return None
    first, step = rows
    low = pace.lead * axis.stride - axis.padding
    last = low - axis.stride + (axis.kernel - 1) * axis.dilation
    return Demand(pace.rows * axis.stride * step, first + step * low, first + step * last + 1)


def _rows_of(view: View, elements: int) -> tuple[int, int] | None:
    """The buffer's row that holds the view's first, and the step to the next."""
    first = view.offset // elements
    step, rest = divmod(view.strides[1], elements) if view.shape[1] > 1 else (1, 0)
    low, high = reach((view.shape[0], 1, *view.shape[2:]), view.strides)
    inside = first * elements <= view.offset + low and view.offset + high <= (first + 1) * elements
    return (first, step) if inside and step > 0 and not rest else None
