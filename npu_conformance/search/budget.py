"""The few cases that between them cover most."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product

from npu_conformance.features.conditions import Condition
from npu_conformance.features.coverage import marks_in
from npu_conformance.features.profiles import read_line
from reference_compiler.tflite.operators.description import ALL_TYPES

_Classes = defaultdict[tuple[str, object], int]
"""By operator and type, as bits. A compiler has a path for each, and most bugs need one class on one path."""

# Nearly every NPU runs these, so they are where a compiler folds, fuses and streams. Others it hands back.
_COMMON = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "AVERAGE_POOL_2D", "MAX_POOL_2D"),
    *("MEAN", "ADD", "SUB", "MUL", "MINIMUM", "MAXIMUM", "SOFTMAX", "QUANTIZE"),
    *("RELU", "RELU6", "LEAKY_RELU", "LOGISTIC", "TANH", "HARD_SWISH"),
    *("RESHAPE", "CONCATENATION", "SPLIT", "SLICE", "STRIDED_SLICE", "PAD"),
    *("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
}
_WEIGHTS: Mapping[tuple[str, object], int] = dict.fromkeys(product(_COMMON, ALL_TYPES), 10)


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
    return sum(_WEIGHTS.get(path, 1) * (bits & ~covered[path]).bit_count() for path, bits in classes.items())
