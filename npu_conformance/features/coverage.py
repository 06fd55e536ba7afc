"""Which classes of each operator's features, and which pairs of them, have been exercised.

A set of one operator's classes is a number with a bit for each.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from npu_conformance.features.conditions import Condition
from npu_conformance.features.profiles import Profile, read_line
from npu_conformance.features.terms import Term, Value
from npu_conformance.features.vocabulary import vocabulary
from reference_compiler.tflite.operators import DESCRIPTIONS

_SLIDING = ("CONV_2D", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D")
_WITH_AXES = tuple(name for name in DESCRIPTIONS if name != "PACK")
_QUANTISED = ("convolution", "matmul", "pooling", "softmax", "resize", "recurrent")
_ARITHMETIC = (*_QUANTISED, "binary", "activation")
_WITH_INT32 = tuple(name for name, each in DESCRIPTIONS.items() if "int32" in each.plain_types)
_GIVING_BOOLEANS = tuple(name for name, each in DESCRIPTIONS.items() if each.family == "comparison")
IMPOSSIBLE = (
    Condition.of(operator="CONV_2D", bias_origin="none"),
    Condition.of(operator="DEQUANTIZE", before=(*_ARITHMETIC, "reduction")),
    Condition.of(operator="ARG_MAX", before=_QUANTISED),
    Condition.of(dtype="uint8", per_channel=True),
    Condition.of(dtype="uint8", weight_bits=4),
    Condition.of(weight_bits=4, weights_origin=("input", "computed", "view")),
    Condition.of(dtype=("int8", "uint8"), bias_dtype="int64"),
    Condition.of(dtype=("int16", "bool"), zero_point=("offset", "end")),
    Condition.of(operator=_WITH_INT32, dtype="int32", zero_point=("offset", "end")),
    Condition.of(operator=_WITH_INT32, dtype="int32", output_zero_point=("offset", "end")),
    Condition.of(operator=_GIVING_BOOLEANS, before=_ARITHMETIC),
    Condition.of(dtype="bool", after=_ARITHMETIC),
    Condition.of(align_corners=True, half_pixel_centers=True),
    Condition.of(operator=_SLIDING, padding="valid", kernel_against_input="larger"),
    Condition.of(operator=_WITH_AXES, rank="<4", along_batch=True),
    Condition.of(operator=_WITH_AXES, rank="<3", along_height=True),
    Condition.of(operator=_WITH_AXES, rank="<2", along_width=True),
    Condition.of(rank=0, channels=">1"),
    Condition.of(rank=0, channel_multiple=">1"),
    Condition.of(rank=0, kilobytes=">0"),
    *(
        Condition.of(broadcast="none", **{f"along_{axis}": True})
        for axis in ("batch", "height", "width", "channels")
    ),
)
"""The commonest of what no valid model has. Other such pairs are counted, so no run reaches 100%."""


class Marks(NamedTuple):
    """One operator in one model."""

    operator: str
    bits: int


class Share(NamedTuple):
    exercised: int
    possible: int


@cache
def classes_of(operator: str) -> tuple[tuple[str, Value], ...]:
    """In the order of their bits."""
    return tuple((name, each) for name, feature in vocabulary(operator).items() for each in feature.classes)


def marks_of(profile: Profile) -> Marks:
    operator = str(profile["operator"])
    return Marks(operator, sum(_bit(operator, name, value) for name, value in profile.items()))


@lru_cache(2**16)
def marks_in(line: str) -> Marks:
    return marks_of(read_line(line))


@lru_cache(2**16)
def _bit(operator: str, name: str, value: Value) -> int:
    classes = enumerate(classes_of(operator) if operator in DESCRIPTIONS else ())
    return next((1 << index for index, each in classes if each[0] == name and Term(each[1]).covers(value)), 0)


def indices(bits: int) -> Iterator[int]:
    while bits:
        yield (lowest := bits & -bits).bit_length() - 1
        bits ^= lowest


class Coverage:
    """For each operator and class, the classes that it has been seen with. That includes itself."""

    def __init__(self, outside: Sequence[Condition] = ()) -> None:
        """What meets a condition of `outside` is not counted."""
        self.possible = {name: _possible(name, (*IMPOSSIBLE, *outside)) for name in DESCRIPTIONS}
        self.missing = {name: list(rows) for name, rows in self.possible.items()}

    def add(self, marks: Marks) -> None:
        for index in indices(marks.bits):
            self.missing[marks.operator][index] &= ~marks.bits

    def gain(self, every: Iterable[Marks]) -> int:
        """The number of classes and pairs that these operators would add."""
        left: dict[tuple[str, int], int] = {}
        gain = 0
        for operator, bits in every:
            for index in indices(bits):
                row = left.get((operator, index), self.missing[operator][index])
                gain += ((row & bits) >> index).bit_count()
                left[operator, index] = row & ~bits
        return gain

    def classes(self, *operators: str) -> Share:
        return self._share(operators, 1)

    def pairs(self, *operators: str) -> Share:
        return self._share(operators, ~1)

    def _share(self, operators: Sequence[str], wanted: int) -> Share:
        possible, missing = (
            sum(
                (row >> i & wanted).bit_count()
                for name in operators or rows
                for i, row in enumerate(rows[name])
            )
            for rows in (self.possible, self.missing)
        )
        return Share(possible - missing, possible)


def _possible(operator: str, outside: Sequence[Condition]) -> list[int]:
    classes, features = classes_of(operator), vocabulary(operator)
    groups = [features[name].group or name for name, _ in classes]
    members = {
        group: sum(1 << i for i, other in enumerate(groups) if other == group) for group in set(groups)
    }
    everything = (1 << len(classes)) - 1
    rows = [everything & ~members[group] | 1 << index for index, group in enumerate(groups)]
    for condition in outside:
        terms = dict(condition.terms)
        if not terms.pop("operator", Term(operator)).covers(operator):
            continue
        # A condition of more terms leaves each of its pairs possible.
        meeting = [
            sum(
                1 << index
                for index, (feature, each) in enumerate(classes)
                if feature == name and term.covers(each)
            )
            for name, term in terms.items()
        ]
        if len(meeting) <= 2:
            first, second = (*meeting, everything, everything)[:2]
            for index in range(len(rows)):
                rows[index] &= ~(second * (first >> index & 1) | first * (second >> index & 1))
    return rows
