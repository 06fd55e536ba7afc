"""A possible cause, and the means to work out the output that it would give."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from npu_conformance.core.case import Run
from npu_conformance.evaluator import Rules, evaluate
from npu_conformance.evaluator.plain import is_integer_arithmetic
from reference_compiler.tflite.model import Array, Operator, Quantization, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS, Role, Trait, operands

OUTPUT = -1
"""Stands for the output where a position among an operator's tensors is asked for."""


@dataclass(frozen=True, eq=False)
class Experiment:
    """One run of one operator. Each `with_` method gives the run as a mistaken compiler would see it."""

    operator: Operator
    operands: tuple[Array, ...]
    rules: Rules
    expected: Run

    def outputs(self) -> Run:
        return evaluate(self.operator, self.operands, self.rules)

    def tensor(self, position: int) -> Tensor:
        return (*self.operator.inputs, self.operator.output)[position]

    def with_rules(self, **switches: Any) -> Experiment:
        return replace(self, rules=replace(self.rules, **switches))

    def with_options(self, **options: Any) -> Experiment:
        return replace(self, operator=replace(self.operator, options={**self.operator.options, **options}))

    def with_quantization(self, position: int, quantization: Quantization | None) -> Experiment:
        return self._with_tensor(position, replace(self.tensor(position), quantization=quantization))

    def with_zero_point(self, position: int, zero_point: int) -> Experiment:
        old = self.tensor(position).quantization
        return self.with_quantization(
            position, old and replace(old, zero_points=(zero_point,) * len(old.scales))
        )

    def with_scales(self, position: int, scales: tuple[float, ...]) -> Experiment:
        old = self.tensor(position).quantization
        return self.with_quantization(position, old and replace(old, scales=scales))

    def with_operand(self, position: int, change: Callable[[Array], Array]) -> Experiment:
        values, tensor = np.asarray(change(self.operands[position])), self.tensor(position)
        changed = replace(tensor, shape=values.shape, data=None if tensor.data is None else values)
        operands = (*self.operands[:position], values, *self.operands[position + 1 :])
        return replace(self._with_tensor(position, changed), operands=operands)

    def _with_tensor(self, position: int, tensor: Tensor) -> Experiment:
        if position == OUTPUT:
            return replace(
                self, operator=replace(self.operator, outputs=(tensor, *self.operator.outputs[1:]))
            )
        inputs = (*self.operator.inputs[:position], tensor, *self.operator.inputs[position + 1 :])
        return replace(self, operator=replace(self.operator, inputs=inputs))


Mistake = Callable[[Experiment], Experiment | Run]
"""Gives the changed run, or else its outputs."""


@dataclass(frozen=True)
class Hypothesis:
    kind: str
    finding: str
    condition: str
    """Completes "exact if …"."""
    mistake: Mistake
    variant: str = ""
    """Completes the condition, so that variants that all fit can share one sentence."""
    compound: bool = False
    """It supposes more than its siblings do, and gives way to any of them that fits."""
    mimics: str = ""
    """A kind of cause that is far commoner and can give the same values, to which it gives way as well."""

    local: bool = False
    """The mistake is one of values alone: it would do the same to any piece of the operator."""
    slow: bool = False
    """It takes long to compute, and is tried only if no other fits."""

    def predict(self, experiment: Experiment) -> Run:
        changed = self.mistake(experiment)
        return changed.outputs() if isinstance(changed, Experiment) else changed


def rules(**switches: Any) -> Mistake:
    return lambda experiment: experiment.with_rules(**switches)


def options(**values: Any) -> Mistake:
    return lambda experiment: experiment.with_options(**values)


def operand(position: int, change: Callable[..., Array], *arguments: Any) -> Mistake:
    return lambda experiment: experiment.with_operand(position, lambda values: change(values, *arguments))


def output(change: Callable[..., Array], *arguments: Any) -> Mistake:
    """The right result, mishandled afterwards."""
    return lambda experiment: tuple(change(np.asarray(values), *arguments) for values in experiment.expected)


def bound(mistake: Callable[..., Experiment | Run], *arguments: Any) -> Mistake:
    return lambda experiment: mistake(experiment, *arguments)


def positions(operator: Operator, *roles: Role) -> Iterator[int]:
    """Where the operator has operands in these roles."""
    for position, (described, _) in enumerate(operands(operator)):
        if described.role in roles:
            yield position


def operand_name(operator: Operator, position: int) -> str:
    """As a message says it: "the weights", "the second operand"."""
    if position == OUTPUT:
        return "the output"
    data = list(positions(operator, Role.DATA))
    if position in data and len(data) > 1:
        rank = data.index(position)
        return f"the {('first', 'second')[rank]} operand" if rank < 2 else f"operand {position}"
    return f"the {operands(operator)[position][0].name}"


def has(operator: Operator, trait: Trait) -> bool:
    return trait in DESCRIPTIONS[operator.name].traits


def rounds(operator: Operator) -> bool:
    picks = has(operator, Trait.MOVES_DATA) or family(operator) in ("logic", "indexing")
    return operator.output.quantization is not None and not (picks or is_integer_arithmetic(operator))


def family(operator: Operator) -> str:
    return DESCRIPTIONS[operator.name].family
