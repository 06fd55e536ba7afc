"""The few cases that between them cover most."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from npu_conformance.features.conditions import Condition
from npu_conformance.features.coverage import marks_in
from npu_conformance.features.profiles import read_line

_Classes = defaultdict[tuple[str, object], int]
"""By operator and type, as bits. A compiler has a path for each, and most bugs need one class on one path."""


def most_covering(
    lines: Mapping[str, Sequence[str]], outside: Sequence[Condition], can_run: Callable[[str], bool]
) -> Iterator[str]:
    """The ids of `lines`, each the one that adds most classes to those before it. Ties go by id.

    `can_run` is slow, so it is asked only about a case that would be next and meets nothing in `outside`.
    When no case adds anything, the rest begin a new round.
    """
    left = {case_id: _classes(each) for case_id, each in lines.items()}
    while left:
        covered: _Classes = defaultdict(int)
        # A gain can only fall, so one that is stale is a bound.
        queue = sorted((-_gain(each, covered), case_id) for case_id, each in left.items())
        is_first = True
        while queue and (queue[0][0] or is_first):
            bound, case_id = heapq.heappop(queue)
            if (gain := _gain(left[case_id], covered)) < -bound:
                heapq.heappush(queue, (-gain, case_id))
                continue
            chosen = left.pop(case_id)
            if not any(each.holds_in(lines[case_id]) for each in outside) and can_run(case_id):
                is_first = not gain
                for path, bits in chosen.items():
                    covered[path] |= bits
                yield case_id


def _classes(lines: Sequence[str]) -> _Classes:
    classes: _Classes = defaultdict(int)
    for line in lines:
        operator, bits = marks_in(line)
        classes[operator, read_line(line).get("dtype")] |= bits
    return classes


def _gain(classes: _Classes, covered: _Classes) -> int:
    return sum((bits & ~covered[path]).bit_count() for path, bits in classes.items())
