"""What a fault is: a trigger that reads the graph, and what then happens to an output or to the state."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from npu_conformance.core.case import Run
from reference_compiler.numerics.fixed_point import code_range
from reference_compiler.tflite.model import Array, Model, Operator, Quantization, Tensor
from reference_compiler.tflite.state import Variable, variables

State = Mapping[Variable, Array]
Result = tuple[Run, State]
"""An inference's outputs, and the state that it leaves."""

Runtime = Callable[[Operator], Run]
"""Runs one operator, all of whose operands hold their values, on a real TFLite runtime."""


@dataclass(frozen=True)
class Site:
    """An operator in its graph, as a compiler sees it."""

    model: Model
    op: Operator

    @property
    def x(self) -> Tensor:
        """The activation that the operator works on."""
        return self.op.inputs[2 if self.op.name == "TRANSPOSE_CONV" else 0]

    @property
    def w(self) -> Tensor:
        """The weights, or the second operand."""
        return self.op.inputs[1]

    @property
    def y(self) -> Tensor:
        return self.op.output

    @property
    def options(self) -> Mapping[str, Any]:
        return self.op.options

    @property
    def activation(self) -> str:
        return str(self.options.get("fused_activation_function", "NONE"))

    @property
    def variables(self) -> list[Variable]:
        """Those that the operator reads or writes."""
        return [variable for tensor, variable in variables(self.model).items() if tensor in self.op.inputs]

    @property
    def earlier(self) -> tuple[Operator, ...]:
        return self.model.operators[: self.model.operators.index(self.op)]

    @property
    def source(self) -> Site:
        """The operator that computes `x`."""
        return Site(self.model, self.model.producers[self.x])

    def after(self, *names: str) -> bool:
        """Whether `x` is computed by one of these operators."""
        return self.x in self.model.producers and self.source.op.name in names

    def fusable_after(self, *names: str) -> bool:
        """As `after`, and nothing else needs `x`."""
        alone = len(self.model.consumers[self.x]) == 1 and self.x not in self.model.outputs
        return alone and self.after(*names)


@dataclass(frozen=True)
class Step(Site):
    """A site during an inference."""

    values: Mapping[Tensor, Array]
    right: Array
    """What the operator should give."""
    runtime: Runtime
    inference: int
    """How many inferences the device has run before this one."""

    def value(self, tensor: Tensor) -> Array:
        return self.values[tensor] if tensor.data is None else tensor.data

    def at(self, op: Operator) -> Step:
        """An earlier step of this inference."""
        return replace(self, op=op, right=self.values[op.output])

    def holding(self, tensor: Tensor, data: Array) -> Tensor:
        """`tensor` with other values, and their shape."""
        return holding(tensor, data)

    def quantized(self, tensor: Tensor, quantization: Quantization | None) -> Tensor:
        """`tensor` with the same codes under another scale and zero point."""
        return replace(tensor, quantization=quantization, data=self.value(tensor))

    def run(
        self,
        operands: Mapping[int, Tensor] | None = None,
        *,
        name: str | None = None,
        output: Tensor | None = None,
        **options: Any,
    ) -> Array:
        """What a real runtime makes of the operator with these operands and options changed."""
        inputs = [(operands or {}).get(index, tensor) for index, tensor in enumerate(self.op.inputs)]
        held = tuple(self.holding(tensor, self.value(tensor)) for tensor in inputs)
        outputs = (output or self.y, *self.op.outputs[1:])
        changed = replace(self.op, name=name or self.op.name, inputs=held, outputs=outputs)
        return self.runtime(replace(changed, options={**self.options, **options}))[0]

    def clamped(self, codes: Array) -> Array:
        return np.asarray(np.clip(codes, *code_range(self.y.dtype)))


def holding(tensor: Tensor, data: Array) -> Tensor:
    packed = tensor.packed and -8 <= data.min() <= data.max() <= 7
    return replace(tensor, shape=data.shape, data=data.astype(tensor.dtype), packed=bool(packed))


@dataclass(frozen=True)
class Inference:
    """One inference of a model with state, as the driver sees it."""

    state: State
    """As the inference before left it."""
    variables: tuple[Variable, ...]
    """Those of the operators that trigger the fault."""
    is_first: bool
    compute: Callable[[State, Mapping[Variable, Variable]], Result]

    def run(self, changes: State, buffers: Mapping[Variable, Variable] | None = None) -> Result:
        """With other values in these variables, and with some variables kept in the `buffers` of others."""
        return self.compute({**self.state, **changes}, buffers or {})


Trigger = Callable[[Site], object]
Effect = Callable[[Step], Array]
Driver = Callable[[Inference], Result]


@dataclass(frozen=True)
class Fault:
    name: str
    summary: str
    operators: tuple[str, ...]
    """The operators whose output it spoils: a right diagnosis names one of them."""
    kind: str
    """The kind of a right diagnosis, decided from the mechanism. `unknown` if no kind describes it."""
    trigger: Trigger
    effect: Effect
    driver: Driver = lambda inference: inference.run({})

    def sites(self, model: Model) -> list[Operator]:
        named = (op for op in model.operators if op.name in self.operators)
        return [op for op in named if self.trigger(Site(model, op))]


def fault(kind: str, *operators: str, when: Trigger) -> Callable[[Effect], Fault]:
    """Makes a fault of its effect, whose name and first docstring line become the fault's."""

    return lambda effect: Fault(*_titles(effect), operators, kind, when, effect)


def state_fault(*operators: str, when: Trigger) -> Callable[[Driver], Fault]:
    """As `fault`, of a driver that mishandles the variables of these operators."""
    return lambda driver: Fault(*_titles(driver), operators, "state", when, lambda step: step.right, driver)


def _titles(function: Callable[..., object]) -> tuple[str, str]:
    return function.__name__.replace("_", "-"), (function.__doc__ or "").strip().partition("\n")[0]


def faults_in(module: ModuleType) -> dict[str, Fault]:
    return {value.name: value for value in vars(module).values() if isinstance(value, Fault)}
