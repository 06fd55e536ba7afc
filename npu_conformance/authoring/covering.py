"""Covering arrays: a few points of a grid that hold every combination of any `strength` of its axes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, product

from npu_conformance.authoring.stream import Stream

Point = tuple[int, ...]
"""An index into each axis."""
Setting = tuple[int, int]
"""An axis and an index into it."""
PartialRule = tuple[set[int], Callable[[Mapping[int, int]], bool]]
"""The axes that it reads, and whether it allows those settings of them."""


def covering_array(
    sizes: Sequence[int],
    strength: int,
    allowed: Callable[[Point], bool],
    stream: Stream,
    rules: Sequence[PartialRule] = (),
) -> list[Point]:
    """Every combination that occurs in an allowed point of the grid occurs in one of the points returned.

    `rules` say part of what `allowed` does, and spare a search of the whole grid for what they rule out.
    """
    settings = [[(axis, index) for index in range(size)] for axis, size in enumerate(sizes)]
    strength = min(strength, len(sizes))
    wanted = [combination for axes in combinations(settings, strength) for combination in product(*axes)]
    # The uncovered combinations, each under every way of leaving one of its settings out.
    missing: dict[tuple[Setting, ...], set[Setting]] = {}
    for combination in wanted:
        for left_out, setting in enumerate(combination):
            missing.setdefault(combination[:left_out] + combination[left_out + 1 :], set()).add(setting)

    def completed(chosen: list[Setting], free: list[int]) -> Point | None:
        """Depth first, trying first the settings that cover most, so it backtracks only where disallowed."""
        known = dict(chosen)
        if any(axes <= known.keys() and not holds(known) for axes, holds in rules):
            return None
        if not free:
            point = tuple(index for _, index in sorted(chosen))
            return point if allowed(point) else None
        options = settings[free[0]]
        start = stream.integer(0, len(options) - 1)
        gaps = [missing[rest] for rest in combinations(sorted(chosen), strength - 1)]
        for setting in sorted(
            options[start:] + options[:start], key=lambda s: -sum([s in gap for gap in gaps])
        ):
            found = completed([*chosen, setting], free[1:])
            if found is not None:
                return found
        return None

    points = []
    widest_first = sorted(range(len(sizes)), key=lambda axis: -sizes[axis])
    for combination in sorted(wanted, key=lambda c: -sum([sizes[axis] for axis, _ in c])):
        if combination[0] not in missing[combination[1:]]:
            continue
        fixed = dict(combination)
        point = completed(list(combination), [axis for axis in widest_first if axis not in fixed])
        if point is None:
            continue
        points.append(point)
        for covered in combinations(enumerate(point), strength):
            for left_out, setting in enumerate(covered):
                missing[covered[:left_out] + covered[left_out + 1 :]].discard(setting)
    return sorted(points)


def thinned(points: list[Point], strength: int, count: int) -> list[Point]:
    """Drops `count` points, each time the one whose loss uncovers the fewest combinations."""
    if not count:
        return points
    held = {point: set(combinations(enumerate(point), strength)) for point in points}
    holders = Counter(combination for each in held.values() for combination in each)
    for _ in range(count):
        rare = {combination for combination, number in holders.items() if number == 1}
        _, least = min((len(each & rare), point) for point, each in held.items())
        holders.subtract(held.pop(least))
    return list(held)
