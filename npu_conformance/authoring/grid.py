"""`@case`: a function that builds a graph, and the grid of arguments to build it with."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from operator import getitem
from types import ModuleType
from typing import Any, overload

from npu_conformance.authoring.attempts import lively_case
from npu_conformance.authoring.converter import converted_case, has_tensorflow
from npu_conformance.authoring.covering import PartialRule, Point, Setting, covering_array, thinned
from npu_conformance.authoring.labels import label, safe
from npu_conformance.authoring.stream import Stream
from npu_conformance.core.case import Case, CaseSpec

Function = Callable[..., Any]
Arguments = dict[str, Any]
Where = Callable[..., bool] | Sequence[Callable[..., bool]]
Smoke = int | Sequence[Mapping[str, Any]] | Callable[..., bool]

_POINTS_OF_A_RARE_VALUE = 2


@dataclass(frozen=True)
class Axis:
    name: str
    labels: tuple[str, ...]
    values: tuple[Any, ...]

    @classmethod
    def of(cls, name: str, given: Iterable[Any]) -> Axis:
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise ValueError(f"axis {name!r} must be a list of values, such as {name}=[{given!r}]")
        if isinstance(given, set | frozenset):
            raise ValueError(f"axis {name!r} is a set, whose order differs between workers: use a list")
        if isinstance(given, Mapping):
            labels, values = tuple(safe(str(key)) for key in given), tuple(given.values())
        else:
            values = tuple(given)
            labels = tuple(label(name, value) for value in values)
        if not values:
            raise ValueError(f"axis {name!r} has no values")
        for text, count in Counter(labels).items():
            if count > 1:
                raise ValueError(f"axis {name!r} has {count} values named {text!r}")
        return cls(name, labels, values)


@dataclass(frozen=True)
class Grid:
    function: Function
    axes: tuple[Axis, ...]
    cover: int | None = None
    where: Where | None = None
    smoke: Smoke = 0
    may_saturate: bool = False
    runs: int = 2
    left_out: float = 0
    rare: frozenset[Setting] = frozenset()
    kept: tuple[Point, ...] = ()

    @property
    def name(self) -> str:
        return self.function.__name__

    def specs(self, family: str) -> list[CaseSpec]:
        purpose = " ".join((self.function.__doc__ or "").strip().split("\n\n")[0].split())
        points = self._points()
        smoke = self._smoke(points)
        return [
            CaseSpec(self._id(point), family, partial(self._build, point), point in smoke, purpose)
            for point in sorted({*points, *smoke, *self.kept})
        ]

    def thinned(self, share: float) -> Grid:
        """Without this share of the covering array: the points that hold the least that no other holds."""
        if not (self.cover and 0 <= share < 1):
            raise ValueError(f"{self.name}: only a grid with `cover` can be thinned, by a share below 1")
        return replace(self, left_out=share)

    def with_rare(self, **values: Sequence[Any]) -> Grid:
        """Keeps these values of its axes out of the covering array, and gives each a few points of its own.

        A value that sends the operator to the CPU hides every other value of its point from the NPU.
        """
        axes = {axis.name: (number, axis.values) for number, axis in enumerate(self.axes)}
        for name, some in values.items():
            if not self.cover or name not in axes or any(value not in axes[name][1] for value in some):
                raise ValueError(f"{self.name}: rare values need `cover`, and an axis {name!r} with {some}")
        rare = ((axes[name][0], axes[name][1].index(value)) for name in values for value in values[name])
        return replace(self, rare=frozenset(rare))

    def with_cases(self, *ids: str) -> Grid:
        """Has these cases too, whichever points its covering array has."""
        points = []
        for case_id in ids:
            labels = case_id.removeprefix(f"{self.name}[").removesuffix("]").split("-")
            try:
                points.append(tuple(a.labels.index(text) for a, text in zip(self.axes, labels, strict=True)))
            except ValueError:
                raise ValueError(f"{self.name}: {case_id} is no point of the grid") from None
        return replace(self, kept=(*self.kept, *points))

    def make(self, case_id: str, arguments: Arguments) -> Case:
        """The axis `dtype` is also the default type of the graph's inputs."""
        dtype = arguments.get("dtype", "int8")
        draw = partial(self.function, **self._taken(arguments))
        return lively_case(case_id, draw, dtype=dtype, runs=self.runs, may_saturate=self.may_saturate)

    @cached_property
    def _taken(self) -> Callable[[Arguments], Arguments]:
        return _taken_by(self.function)

    def _build(self, point: Point) -> Case:
        return self.make(self._id(point), self._arguments(point))

    def _id(self, point: Point) -> str:
        labels = "-".join([axis.labels[index] for axis, index in zip(self.axes, point, strict=True)])
        return f"{self.name}[{labels}]" if labels else self.name

    def _arguments(self, point: Point) -> Arguments:
        return {axis.name: axis.values[index] for axis, index in zip(self.axes, point, strict=True)}

    def _test(self, predicate: Callable[..., bool]) -> Callable[[Point], bool]:
        taken = _taken_by(predicate)
        return lambda point: predicate(**taken(self._arguments(point)))

    def _allowed(self) -> Callable[[Point], bool]:
        tests = list(map(self._test, [self.where] if callable(self.where) else self.where or ()))
        return lambda point: all(test(point) for test in tests)

    def _partial(self, predicate: Callable[..., bool]) -> PartialRule:
        names = inspect.signature(predicate).parameters
        read = {index: axis for index, axis in enumerate(self.axes) if axis.name in names}
        return set(read), lambda known: predicate(**{a.name: a.values[known[i]] for i, a in read.items()})

    def _points(self) -> list[Point]:
        sizes = [len(axis.values) for axis in self.axes]
        if self.rare:
            usual = [[i for i in range(size) if (n, i) not in self.rare] for n, size in enumerate(sizes)]
            points = self._among(usual)
            for number, index in sorted(self.rare):
                some = replace(self, cover=1, left_out=0)._among(
                    [*usual[:number], [index], *usual[number + 1 :]]
                )
                points += _spread(some, _POINTS_OF_A_RARE_VALUE, Stream(f"{self.name} {number} {index}"))
            return points
        if self.cover and sizes:
            # A lone function prunes nothing: that would change which points an existing grid has.
            rules = [] if callable(self.where) else list(map(self._partial, self.where or ()))
            points = covering_array(sizes, self.cover, self._allowed(), Stream(self.name), rules)
            return thinned(points, self.cover, round(self.left_out * len(points)))
        return list(filter(self._allowed(), product(*map(range, sizes))))

    def _among(self, indices: list[list[int]]) -> list[Point]:
        """The points of the grid that has only these of each axis's values."""
        axes = tuple(
            Axis(axis.name, tuple(axis.labels[i] for i in kept), tuple(axis.values[i] for i in kept))
            for axis, kept in zip(self.axes, indices, strict=True)
        )
        points = replace(self, axes=axes, rare=frozenset())._points()
        return [tuple(map(getitem, indices, point)) for point in points]

    def _smoke(self, points: list[Point]) -> set[Point]:
        if callable(self.smoke):
            return set(filter(self._test(self.smoke), points))
        if isinstance(self.smoke, int):
            return _spread(points, self.smoke, Stream(self.name))
        return {self._first_with(wanted) for wanted in self.smoke}

    def _first_with(self, wanted: Mapping[str, Any]) -> Point:
        """Axes left out take their earliest values. The point joins a covering array that lacks it."""
        indices = [
            [
                index
                for index, value in enumerate(axis.values)
                if axis.name not in wanted or wanted[axis.name] == value
            ]
            for axis in self.axes
        ]
        point = next(filter(self._allowed(), product(*indices)), None)
        if point is None or not wanted.keys() <= {axis.name for axis in self.axes}:
            raise ValueError(f"{self.name}: smoke names {dict(wanted)}, which is no point of the grid")
        return point


def _taken_by(function: Function) -> Callable[[Arguments], Arguments]:
    """Narrows a point's arguments to those that the function names."""
    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return lambda arguments: arguments
    return lambda arguments: {name: arguments[name] for name in parameters if name in arguments}


def _spread(points: list[Point], count: int, stream: Stream) -> set[Point]:
    """Points that between them use as many of the axes' values as they can."""
    chosen: set[Point] = set()
    used: set[tuple[int, int]] = set()
    candidates = [points[index] for index in stream.permutation(len(points))] if count else []
    for _ in range(min(count, len(points))):
        best = min(candidates, key=lambda point: len(used.intersection(enumerate(point))))
        candidates.remove(best)
        chosen.add(best)
        used.update(enumerate(best))
    return chosen


@overload
def case(function: Function, /) -> Grid: ...
@overload
def case(
    *,
    cover: int | None = ...,
    where: Where | None = ...,
    smoke: Smoke = ...,
    may_saturate: bool = ...,
    runs: int = ...,
    converted: bool = ...,
    **axes: Iterable[Any],
) -> Callable[[Function], Grid]: ...
def case(
    function: Function | None = None,
    /,
    *,
    cover: int | None = None,
    where: Where | None = None,
    smoke: Smoke = 0,
    may_saturate: bool = False,
    runs: int = 2,
    converted: bool = False,
    **axes: Iterable[Any],
) -> Grid | Callable[[Function], Grid]:
    """Turns a function that builds a graph into conformance cases, one for each combination of its axes.

    The function takes a `Graph` and then one value of each axis, and returns an output tensor or a list of
    them. The first paragraph of its docstring says what the cases are for. Use it as `@case` or `@case(...)`.

    Args:
        axes: Each other keyword is an axis: a list of values, or a dict from names to values. The axis
            `dtype` also sets the type of the graph's inputs, and need not be a parameter of the function.
        cover: Keep only enough cases to hold every combination of any this many axes. 2 is pairwise.
        where: Keep the combinations for which this function is true. It takes any of the axes, by name.
            For a large grid with `cover`, a list of functions that each name a few axes is far quicker.
        smoke: Which cases join the `smoke` suite: a count, a list of axis values such as `[{"kernel": 5}]`
            with one case for each, or a function like `where`.
        may_saturate: Accept an output that is constant or mostly clamped, rather than draw the case again.
        runs: How many sets of inputs each case has. An output of only a few values gets six.
        converted: Build the model with TensorFlow's converter. The function then takes a helper with `tf`,
            `input` and `constant` in place of the graph, and returns a `tf.function`.

    Returns:
        An object that pytest collects. Case ids are `name[value-value]`.

    Raises:
        ValueError: An axis is empty, is a set, names a value twice, or is not a parameter of the function.
    """

    def decorate(function: Function) -> Grid:
        try:
            made = tuple(Axis.of(name, values) for name, values in axes.items())
            _check(function, made, cover, runs)
        except ValueError as error:
            raise ValueError(f"{function.__name__}: {error}") from None
        kind = ConvertedGrid if converted else Grid
        return kind(function, made, cover, where, smoke, may_saturate, runs)

    return decorate if function is None else decorate(function)


def _check(function: Function, axes: tuple[Axis, ...], cover: int | None, runs: int) -> None:
    if runs < 1 or (cover is not None and cover < 1):
        raise ValueError("runs and cover must be at least 1")
    arguments = dict.fromkeys(axis.name for axis in axes)
    taken = _taken_by(function)(arguments)
    for name in arguments:
        if name not in taken and name != "dtype":
            raise ValueError(f"axis {name!r} is not a parameter of the function")
    try:
        inspect.signature(function).bind("graph", **taken)
    except TypeError as error:
        raise ValueError(f"the function must take the graph and then its axes ({error})") from None


class ConvertedGrid(Grid):
    """Without TensorFlow these cases do not exist, so a missing extra never counts against a target."""

    def specs(self, family: str) -> list[CaseSpec]:
        return super().specs(family) if has_tensorflow() else []

    def make(self, case_id: str, arguments: Arguments) -> Case:
        draw = partial(self.function, **self._taken(arguments))
        made = converted_case(case_id, draw, dtype=arguments.get("dtype", "int8"), runs=self.runs)
        return replace(made, may_saturate=self.may_saturate)


def specs_of(module: ModuleType, family: str | None = None, smoke_only: bool = False) -> list[CaseSpec]:
    """The cases that a file defines, in order. Its name is their family unless one is given."""
    family = family or module.__name__.rpartition(".")[2]
    grids = {id(value): value for value in vars(module).values() if isinstance(value, Grid)}
    own = [grid for grid in grids.values() if grid.function.__module__ == module.__name__]
    specs = (spec for grid in own if grid.smoke or not smoke_only for spec in grid.specs(family))
    return [spec for spec in specs if spec.smoke or not smoke_only]
