"""Where two outputs differ, in words and as a heat map, and how unlikely a pattern is to be chance."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from npu_conformance.core.case import Run
from reference_compiler.tflite.model import Array, Shape

HEAT_MAP_SIDE = 16
PATTERN_BITS = 12
"""A pattern is reported only if chance would give it less than once in 2^12 times."""
VARIED = 4
"""The distinct right values that it takes to show that they were replaced, or moved, and not computed."""
BEYOND_ROUNDING = 4
"""A cause that may miss by some amount must account for errors of this many times as much."""

_AXIS_NAMES = {
    2: ("row", "channel"),
    3: ("batch item", "row", "channel"),
    4: ("image", "row", "column", "channel"),
}
_EDGES = {"first row": (0, 0), "last row": (0, -1), "first column": (1, 0), "last column": (1, -1)}
_MOST_RANGES = 4
_MOST_OF_IT = 3 / 4
_SAMPLE = 1024


@dataclass(frozen=True, eq=False)
class Difference:
    """One output over all runs. The first axis of each array counts the runs."""

    expected: Array
    actual: Array
    noise: int = 0
    """A value that is off by no more than this counts as right."""

    @property
    def shape(self) -> Shape:
        return self.expected.shape[1:]

    @cached_property
    def wrong(self) -> Array:
        if self.noise:
            return ~self.agree(self.expected, self.actual)
        both_nan = (self.expected != self.expected) & (self.actual != self.actual)
        return np.asarray((self.expected != self.actual) & ~both_nan)

    def agree(self, first: Array, second: Array) -> Array:
        return np.asarray(
            np.abs(first.astype(np.int64) - second) <= self.noise if self.noise else first == second
        )

    @cached_property
    def without_noise(self) -> Difference | None:
        """For a backend that also rounds in its own way. None unless the other errors stand well clear."""
        sizes = np.abs(self.wrong_by)
        if self.actual.dtype.kind == "f" or not sizes.min() <= 1 < self.largest:
            return None
        return replace(self, noise=1) if np.median(sizes[sizes > 1]) >= BEYOND_ROUNDING else None

    @cached_property
    def offsets(self) -> Array:
        """Of the wrong values, in the flattened arrays."""
        return np.flatnonzero(self.wrong)

    @cached_property
    def wrong_by(self) -> Array:
        """The errors at those offsets."""
        with np.errstate(all="ignore"):
            errors = self.actual[self.wrong].astype(np.float64) - self.expected[self.wrong]
        return np.asarray(np.nan_to_num(errors, copy=False, nan=1e30, posinf=1e30, neginf=-1e30))

    @cached_property
    def largest(self) -> float:
        return float(np.abs(self.wrong_by).max(initial=0))

    @cached_property
    def errors(self) -> Array:
        errors = np.zeros(self.wrong.shape)
        errors[self.wrong] = self.wrong_by
        return errors

    def fill(self, least: int = VARIED) -> int | None:
        """The one code that stands wherever the output is wrong, in place of `least` or more right ones."""
        values = self.actual[self.wrong]
        one = len(values) and np.isfinite(values[0]) and (values == values[0]).all()
        return int(values[0]) if one and distinct(self.expected[self.wrong]) >= least else None

    @cached_property
    def is_filled_stretch(self) -> bool:
        """Whether one value stands everywhere from the first wrong place to the last, in every run."""
        offsets = np.flatnonzero(self.places)
        stretch = self.actual.reshape(len(self.actual), -1)[:, offsets[0] : offsets[-1] + 1]
        return bool((stretch == stretch.flat[0]).all())

    def wrong_along(self, axis: int) -> Array:
        """For each index of one of the output's axes, the share of its values that are wrong."""
        return self._shares[axis]

    @cached_property
    def _shares(self) -> list[Array]:
        shares, stride = [], math.prod(self.shape)
        for length in self.shape:
            stride //= length
            counts = np.bincount(self.offsets // stride % length, minlength=length)
            shares.append(counts / (self.wrong.size // length))
        return shares

    @cached_property
    def places(self) -> Array:
        """Where any run is wrong."""
        return np.asarray(self.wrong.any(axis=0))

    def confined_to(self, region: Array, choice_bits: float = 0) -> bool:
        """Whether every wrong value is in the region, and too many for that to be chance.

        A region that was drawn around the wrong values is no evidence for the `choice_bits` that name it.
        """
        inside, count = np.broadcast_to(region, self.wrong.shape), len(self.offsets)
        # A sample of the wrong values rules out most regions of a large output.
        sample = self.offsets[:: count // _SAMPLE + 1]
        if (
            region.all()
            or not inside.flat[sample].all()
            or (count > len(sample) and (self.wrong > inside).any())
        ):
            return False
        room = np.count_nonzero(region) * (inside.size // region.size)
        return choices(inside.size, count) - choices(int(room), count) >= PATTERN_BITS + choice_bits

    def along(self, axis: int, chosen: Array) -> Array:
        """A region from a choice of indices along one of the output's axes."""
        return chosen.reshape([-1 if at == axis else 1 for at in range(len(self.shape))])


def largest_difference(expected: Sequence[Run], actual: Sequence[Run]) -> tuple[int, Difference] | None:
    """The output with the largest error, since a cause that leaves that out would hide it."""
    differences = (
        Difference(_stacked(expected, index), _stacked(actual, index))
        for index in range(len(expected[0]) if expected else 0)
    )
    wrong = (pair for pair in enumerate(differences) if pair[1].wrong.any())
    return max(wrong, key=lambda pair: pair[1].largest, default=None)


def _stacked(runs: Sequence[Run], index: int) -> Array:
    return as_numbers(np.stack([run[index] for run in runs]))


def as_numbers(values: Array) -> Array:
    """A boolean as its byte, which a backend may have set to neither 0 nor 1."""
    return values.view(np.uint8) if values.dtype == np.bool_ else values


def distinct(values: Array) -> int:
    # Counting codes is far quicker than sorting them.
    if values.dtype.itemsize <= 2 and values.dtype.kind in "iu":
        seen = np.zeros(2 ** (8 * values.dtype.itemsize), bool)
        seen[values] = True
        return int(np.count_nonzero(seen))
    return len(np.unique(values))


def choices(total: int, count: int) -> float:
    """The bits that it takes to name `count` places out of `total`."""
    return (math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)) / math.log(2)


def where(difference: Difference) -> str:
    """Empty when the wrong values keep to no particular place."""
    place, larger = _place(difference), difference.without_noise
    if place or not larger:
        return place
    place = _place(larger)
    return place and f"{place}, apart from errors of one step"


def _place(difference: Difference) -> str:
    if np.count_nonzero(difference.places) == 1 and math.prod(difference.shape) > 1:
        return f"at {np.argwhere(difference.places)[0].tolist()} only"
    if edges := _edges(difference):
        return f"in {join([f'the {edge}' for edge in edges], 'and')} only"
    parts = [part for axis in range(len(difference.shape)) if (part := _indices(difference, axis))]
    return f"in {', '.join(parts)} only" if parts else ""


def _edges(difference: Difference) -> tuple[str, ...]:
    """The fewest edges of an image that hold all of the wrong values."""
    if len(difference.shape) != 4:
        return ()
    for count in range(1, len(_EDGES) + 1):
        for edges in combinations(_EDGES, count):
            region = np.zeros(difference.shape[1:3], bool)
            for axis, index in map(_EDGES.__getitem__, edges):
                region.swapaxes(0, axis)[index] = True
            if difference.confined_to(region[:, :, None]):
                return edges
    return ()


def _indices(difference: Difference, axis: int) -> str:
    wrong = difference.wrong_along(axis) > 0
    starts = np.flatnonzero(wrong & ~np.append(False, wrong[:-1]))
    ends = np.flatnonzero(wrong & ~np.append(wrong[1:], False))
    # Nearly all of an axis, with a gap here and there, is no place.
    patchy = len(starts) > _MOST_RANGES or (len(starts) > 2 and wrong.mean() > 1 / 2)
    # An error that is everywhere can sink into the noise here and there.
    nearly_all = difference.noise and wrong.mean() > _MOST_OF_IT
    if patchy or nearly_all or not difference.confined_to(difference.along(axis, wrong)):
        return ""
    ranges = join(
        [f"{start}–{end}" if end > start else str(start) for start, end in zip(starts, ends, strict=True)],
        "and",
    )
    several, names = wrong.sum() > 1, _AXIS_NAMES.get(len(difference.shape))
    if names:
        return f"{names[axis]}{'s' * int(several)} {ranges}"
    return f"{'indices' if several else 'index'} {ranges} of axis {axis}"


def join(words: list[str], conjunction: str) -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else words[0]


def heat_map(difference: Difference) -> tuple[tuple[float, ...], ...]:
    """The percentage of wrong values in each cell, over an image's rows and columns or else the last axis.

    Never the size of the errors: where an operator that moves data writes nothing, they are its input.
    """
    shares = difference.wrong.mean(axis=0)
    if shares.ndim == 4 and shares.shape[1] * shares.shape[2] > 1:
        grid = shares.mean(axis=(0, 3))
    else:
        grid = shares.reshape(-1, shares.shape[-1] if shares.ndim else 1)
    for axis, length in enumerate(grid.shape):
        parts = np.array_split(grid, min(length, HEAT_MAP_SIDE), axis)
        grid = np.stack([part.mean(axis) for part in parts], axis)
    # Rounded up, so that one wrong value among thousands still shows.
    return tuple(map(tuple, np.ceil(np.round(100 * grid, 9)).tolist()))
