"""Random graphs from a seed, each valid for the oracle and within what a target supports."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import cycle, islice

from npu_conformance.authoring.attempts import lively_case
from npu_conformance.authoring.builder import Graph
from npu_conformance.authoring.discards import Discards, TooManyDiscards, Unfit
from npu_conformance.authoring.liveliness import dullness
from npu_conformance.authoring.moves import MOVES
from npu_conformance.authoring.quantising import PLAIN_INT32
from npu_conformance.authoring.scene import Scene
from npu_conformance.authoring.sequences import runs_needed
from npu_conformance.authoring.state_moves import VARIABLE_OPERATORS
from npu_conformance.authoring.stream import Stream
from npu_conformance.core.case import Case, CaseSpec
from npu_conformance.core.errors import BadInput
from npu_conformance.features.conditions import Condition
from npu_conformance.features.vocabulary import vocabulary
from reference_compiler.tflite.model import Model, Operator, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS, Trait
from reference_compiler.tflite.operators.description import ALL_TYPES, PLAIN_TYPES
from reference_compiler.tflite.operators.stateful import LSTM, RECURRENT

MOST_OPERATORS = 20
_MOST_OUTPUTS = 4
_TRIES = 6
_CANDIDATES = 3
_STYLES_TRIED = 13
_SHAPE_AS_INPUT = 5
"""In percent."""
_SIZES = {(48, 6): 14, (2048, MOST_OPERATORS): 66, (40_000, 8): 17, (480_000, 4): 3}
"""The most values in a tensor and the most operators, with the percentage of graphs that have them."""

# NPUs are built around these, so they turn up more often than the rest.
_WEIGHTS = {
    "CONV_2D": 7,
    "DEPTHWISE_CONV_2D": 4,
    "ADD": 4,
    "FULLY_CONNECTED": 2,
    "RESHAPE": 2,
    "CONCATENATION": 3,
    "READ_VARIABLE": 10,
    LSTM: 8,
    "SVDF": 6,
}
_RARE_FAMILIES = {("comparison", "logic", "indexing"): 40, ("recurrent", "variable"): 20}
"""With the percentage of graphs that may have them. Few NPUs do, and the rest must still meet often."""
_SEQUENCE_RUNS, _MOST_VALUES_WITH_STATE = 10, 8192
_AFTER_PLAIN = ("CAST", "SELECT", "SELECT_V2", "LOGICAL_AND", "LOGICAL_OR", "REDUCE_ALL", "REDUCE_ANY")
_TYPE_WEIGHTS = {"int8": 18, "int16": 6, "uint8": 6, "int32": 1, "bool": 1}

Taste = Callable[[Model, Sequence[Operator]], float]
"""How much a search wants these new operators of a model. Below 0 it would rather not, and at −∞ never."""


@dataclass(frozen=True)
class Reach:
    """What a target supports."""

    outside: Sequence[Condition] = ()
    admits: Callable[[Model], bool] = lambda model: True

    @cached_property
    def operators(self) -> dict[str, list[str]]:
        """By type, for each type that has any."""
        found = {
            dtype: [name for name in MOVES if self._has(name, dtype)] for dtype in (*ALL_TYPES, *PLAIN_TYPES)
        }
        if not any(found.values()):
            raise BadInput("[supports] leaves no operator and type of which to make a random graph")
        return {dtype: names for dtype, names in found.items() if names}

    @property
    def first_types(self) -> list[str]:
        """Those that a graph starts from, the likelier ones more than once."""
        return [dtype for dtype in self.operators for _ in range(_TYPE_WEIGHTS[dtype])]

    def _has(self, name: str, dtype: str) -> bool:
        names = VARIABLE_OPERATORS if name in VARIABLE_OPERATORS else (name,)
        ruled_out = any(
            condition.holds({"operator": each, "dtype": dtype})
            for each in names
            for condition in self.outside
        )
        return dtype in (*DESCRIPTIONS[name].dtypes, *DESCRIPTIONS[name].plain_types) and not ruled_out


ANYTHING = Reach()


@dataclass(frozen=True)
class Style:
    """What kind of graph to draw."""

    dtype: str
    values: int
    operators: int
    deck: tuple[str, ...]
    """The operators to draw from, the likelier ones more than once."""

    @classmethod
    def drawn(cls, random: Stream, reach: Reach = ANYTHING, dtype: str | None = None) -> Style:
        dtype = dtype or random.choice(reach.first_types)
        values, most = random.choice([size for size, percent in _SIZES.items() for _ in range(percent)])
        names = reach.operators[dtype]
        for families, percent in _RARE_FAMILIES.items():
            usual = [name for name in names if DESCRIPTIONS[name].family not in families]
            names = names if random.chance(percent) else usual or names
        if _has_state(names):
            values = min(values, _MOST_VALUES_WITH_STATE)
        deck = [name for name in names for _ in range(_WEIGHTS.get(name, 1))]
        # A few operators that keep meeting find other bugs than many that meet once.
        if random.chance(30):
            deck += [random.choice(deck) for _ in range(4)] * len(deck)
        return cls(dtype, values, random.integer(2, most), tuple(deck))

    @property
    def runs(self) -> int:
        return _SEQUENCE_RUNS if _has_state(self.deck) else 2 if self.values < 10_000 else 1

    @property
    def graph_type(self) -> str:
        """The builder's name for its type."""
        return PLAIN_INT32 if self.dtype == "int32" else self.dtype


def _has_state(names: Sequence[str]) -> bool:
    return any(Trait.STATEFUL in DESCRIPTIONS[name].traits for name in names)


def fuzz_spec(seed: int, index: int, reach: Reach = ANYTHING) -> CaseSpec:
    return random_spec(f"fuzz[seed{seed}-{index}]", reach)


def random_spec(
    case_id: str, reach: Reach, style: Style | None = None, taste: Taste | None = None
) -> CaseSpec:
    def build() -> Case:
        random = Stream(case_id)
        chosen, dtypes = style or Style.drawn(random, reach), cycle(reach.operators)
        # A target's check, say, may admit nothing of one type.
        for _ in range(_STYLES_TRIED - 1):
            with suppress(TooManyDiscards):
                return drawn(chosen)
            chosen = Style.drawn(random, reach, next(dtypes))
        return drawn(chosen)

    def drawn(style: Style) -> Case:
        draw = partial(random_graph, style=style, reach=reach, taste=taste)
        return lively_case(case_id, draw, dtype=style.graph_type, runs=style.runs)

    return CaseSpec(case_id, "fuzz", build, purpose="A random graph.")


def random_graph(
    g: Graph,
    style: Style,
    reach: Reach = ANYTHING,
    taste: Taste | None = None,
    discards: Discards | None = None,
) -> Sequence[Tensor]:
    """Grows a graph one operator at a time, and returns its outputs. `discards` counts its moves."""
    growth = _Growth(
        Scene(g, style.values, reach.operators[style.dtype]), style, reach, discards or Discards()
    )
    while growth.goes_on:
        options = list(islice(growth.options(), _CANDIDATES if taste else 1))
        scores = [taste(model, growth.added_by(model)) if taste else 0 for model in options]
        # A graph must start somewhere, however little is wanted.
        must_start = growth.is_spent and not growth.model
        if options and max(scores) > (-math.inf if must_start else -1):
            growth.take(options[scores.index(max(scores))])
        elif must_start:
            raise TooManyDiscards("every operator that the fuzzer drew is a known failure")
    assert growth.model
    return growth.model.outputs


@dataclass
class _Growth:
    scene: Scene
    style: Style
    reach: Reach
    discards: Discards
    model: Model | None = None
    tries: int = 0

    @property
    def is_spent(self) -> bool:
        return self.tries >= _TRIES * _CANDIDATES * self.style.operators

    @property
    def goes_on(self) -> bool:
        return not self.model or not (self.is_spent or len(self.model.operators) >= self.style.operators)

    def added_by(self, model: Model) -> list[Operator]:
        known = self.model.operators if self.model else ()
        # Each model gets a CALL_ONCE of its own.
        return [operator for operator in model.operators if operator not in known and not operator.subgraphs]

    def take(self, model: Model) -> None:
        tensors, last = self.scene.tensors, model.outputs[-1]
        tensors += [] if self.model else [each for each in model.inputs[:1] if each.dtype == self.style.dtype]
        if last.dtype in self.reach.operators:
            tensors += [*(each for each in model.producers[last].outputs if each is not last), last]
        self.model = model

    def options(self) -> Iterator[Model]:
        """The graph so far with one more move, its result being the last output."""
        scene, discards, random = self.scene, self.discards, self.scene.g.random
        while self.goes_on:
            self.tries += 1
            # Mostly a chain, with now and then a branch from further back.
            x = (
                scene.mostly(scene.tensors[-1], *scene.tensors, percent=25)
                if scene.tensors
                else self._start()
            )
            if self.model and random.chance(2):
                x = scene.g.constant(x.shape, like=x)
            usable = self.reach.operators.get(x.dtype, [])
            name = random.choice(self._deck(x) or self.style.deck)
            ranks = vocabulary(name)["rank"].classes
            if name not in usable or (len(x.shape) not in ranks and name not in RECURRENT):
                continue
            discards.check()
            discards.tried[name] += 1
            try:
                y = MOVES[name](replace(scene, allowed=usable), x)
            except Unfit as refusal:
                discards.refused[name] += 1
                discards.last_refusal = f"{name}: {refusal}"
                continue
            if random.chance(_SHAPE_AS_INPUT):
                with suppress(ValueError):  # Most operators have no such operand.
                    scene.g.shape_as_input(y)
            read, outputs = scene.g.operands(y), self.model.outputs if self.model else ()
            model = scene.g.model(*(each for each in outputs if each not in read or random.chance(8)), y)
            if self._is_good(model, y):
                discards.kept[name] += 1
                yield model

    def _deck(self, x: Tensor) -> Sequence[str]:
        """Few of a style's operators take a bool or an int32 that turns up. Some lead back to numbers."""
        if x.quantization or x.dtype == self.style.dtype:
            return self.style.deck
        usable = [name for name in self.reach.operators.get(x.dtype, []) if not _has_state([name])]
        return [*usable, *(name for name in usable * 4 if name in _AFTER_PLAIN)]

    def _start(self) -> Tensor:
        scene, dtype = self.scene, self.style.graph_type
        if dtype in ALL_TYPES and scene.route(["QUANTIZE"], percent=4):
            return scene.g.quantize(scene.g.input(scene.shape(), dtype="float32"), dtype)
        return scene.source(scene.shape(), dtype)

    def _is_good(self, model: Model, y: Tensor) -> bool:
        """A tensor that is dull, or tiny in a graph that is not, would hide the faults of all before it."""
        fewest = 4 if self.model and self.style.values > 100 else 1
        return (
            len(model.outputs) <= _MOST_OUTPUTS
            and len(model.operators) <= self.style.operators
            and fewest <= y.size <= 2 * self.style.values
            and len(y.shape) <= 5
            and runs_needed(model) <= self.scene.g.runs
            # Repeated functions can drive a scale to where TFLite's kernels overflow.
            and (not y.quantization or 2**-24 < y.scale < 2**8)
            and dullness(model, y, self.scene.g.codes(y)) <= 0.7
            and self.reach.admits(model)
        )
