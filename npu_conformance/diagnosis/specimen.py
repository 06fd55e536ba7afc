"""A case in a form that can be cut up: a model in memory, and values by tensor."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from npu_conformance.core.case import Case
from npu_conformance.diagnosis.cost import work
from npu_conformance.diagnosis.variables import part
from reference_compiler.tflite.model import Array, Model, Operator, Tensor
from reference_compiler.tflite.writer import write_model

Item = TypeVar("Item")


@dataclass(frozen=True)
class Specimen:
    model: Model
    values: tuple[Mapping[Tensor, Array], ...]
    """For each run, the model's inputs at least. `part` needs every activation."""
    afresh: bool = False

    @classmethod
    def of(cls, model: Model, case: Case) -> Specimen:
        values = tuple(dict(zip(model.inputs, run, strict=True)) for run in case.runs)
        return cls(model, values, case.afresh)

    @property
    def input_size(self) -> int:
        return len(self.values) * sum(tensor.size for tensor in self.model.inputs)

    @property
    def work(self) -> int:
        return work(self.model, len(self.values))

    def part(self, operators: Iterable[Operator]) -> Specimen:
        return replace(self, model=part(self.model, operators))

    def changed(self, source: Tensor, change: Callable[[Array], Array]) -> Specimen:
        """With other values in an input or a constant."""
        if source.data is None:
            return replace(self, values=tuple({**run, source: change(run[source])} for run in self.values))
        constant = replace(source, data=change(source.data))
        operators = (
            replace(op, inputs=tuple(constant if old is source else old for old in op.inputs))
            for op in self.model.operators
        )
        return replace(self, model=replace(self.model, operators=tuple(operators)))

    def case(self, case_id: str) -> Case:
        runs = tuple(tuple(values[tensor] for tensor in self.model.inputs) for values in self.values)
        return Case(case_id, write_model(self.model), runs, may_saturate=True, afresh=self.afresh)


def fewest(items: Sequence[Item], suffice: Callable[[list[Item]], bool]) -> list[Item]:
    """Delta debugging: drops ever shorter stretches, the last first, until no single item can go.

    `items` are known to suffice. No selection is asked about twice.
    """
    kept = list(range(len(items)))
    refused: set[tuple[int, ...]] = {()}
    stretch = (len(kept) + 1) // 2
    while stretch:
        before = len(kept)
        for end in range(before, 0, -stretch):
            rest = kept[: max(end - stretch, 0)] + kept[end:]
            if tuple(rest) not in refused and suffice([items[index] for index in rest]):
                kept = rest
            else:
                refused.add(tuple(rest))
        if stretch > 1 or len(kept) == before:
            stretch //= 2
    return [items[index] for index in kept]
