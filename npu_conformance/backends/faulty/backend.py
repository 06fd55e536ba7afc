"""Runs a model on LiteRT, with a fault's effect in place of each operator that triggers it."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from npu_conformance.backends.faulty import FAULTS
from npu_conformance.backends.faulty.fault import Fault, Inference, Result, State, Step, faults_in, holding
from npu_conformance.core.case import Run
from npu_conformance.core.errors import did_you_mean
from npu_conformance.core.protocol import RunResult, Unsupported
from npu_conformance.oracles import DEFAULT_ORACLE, OracleRefusal, load_oracle
from reference_compiler.tflite.model import Array, Model, Operator, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.state import Variable, variables
from reference_compiler.tflite.subgraph import activations_by_tensor, expose_intermediates
from reference_compiler.tflite.support import UnsupportedModel
from reference_compiler.tflite.writer import write_model

_Program = Callable[[Run], Run]


class FaultyCompiler:
    def __init__(self, fault: Fault) -> None:
        self._fault = fault
        self._runtime = load_oracle(DEFAULT_ORACLE)
        self._inferences = itertools.count()
        self.version = f"{self._runtime.name} {self._runtime.version}"

    def compile(self, model: bytes) -> _Program:
        parsed = read_model(model)
        if unknown := sorted({op.name for op in parsed.operators} - DESCRIPTIONS.keys()):
            raise Unsupported(f"it has no {unknown[0]}")
        try:
            if not (sites := self._fault.sites(parsed)):
                return self._runtime.start(model)
            device = Device(self._fault, parsed, sites, self._inferences)
            activations = self._runtime.start(expose_intermediates(model))
        except (OracleRefusal, UnsupportedModel) as refusal:
            raise Unsupported(str(refusal)) from None
        return lambda inputs: device.infer(activations_by_tensor(parsed, inputs, activations(inputs)))

    def run(self, program: _Program, inputs: list[Array]) -> RunResult:
        try:
            return RunResult(program(tuple(inputs)))
        except OracleRefusal as refusal:
            raise Unsupported(str(refusal)) from None


class Faulty(FaultyCompiler):
    """The backend of a target. `module` names a module of faults to choose from, if not the built-in ones."""

    def __init__(self, fault: str, module: str | None = None) -> None:
        faults = load_faults(module)
        if fault not in faults:
            raise ValueError(f"unknown fault {fault!r}{did_you_mean(fault, faults)}")
        super().__init__(faults[fault])


def load_faults(module: str | None) -> Mapping[str, Fault]:
    return FAULTS if module is None else faults_in(importlib.import_module(module))


class Device:
    """One model under one fault, with the state that it keeps."""

    def __init__(
        self, fault: Fault, model: Model, sites: Collection[Operator], inferences: Iterator[int]
    ) -> None:
        self._fault, self._model, self._sites, self._inferences = fault, model, sites, inferences
        self._variables = variables(model)
        self._state: State | None = None

    def infer(self, right: Mapping[Tensor, Array]) -> Run:
        """The next outputs, from every `right` activation. Only what the fault reaches is run again."""
        initial = {variable: variable.initial for variable in self._variables.values()}
        used = (self._variables.get(tensor) for op in self._sites for tensor in op.inputs)
        affected = tuple(dict.fromkeys(filter(None, used)))
        compute = partial(self._compute, right, next(self._inferences))
        inference = Inference(self._state or initial, affected, self._state is None, compute)
        outputs, self._state = self._fault.driver(inference)
        return outputs

    def _compute(
        self, right: Mapping[Tensor, Array], number: int, before: State, buffers: Mapping[Variable, Variable]
    ) -> Result:
        values = {tensor: tensor.data for tensor in self._model.tensors if tensor.data is not None}
        values |= right
        state, homes = dict(before), {key: buffers.get(own, own) for key, own in self._variables.items()}
        for op in self._model.operators:
            kept = [tensor for tensor in op.inputs if tensor.variable]
            if op.name == "READ_VARIABLE":
                values[op.output] = state[homes[op.inputs[0]]]
            elif op.name == "ASSIGN_VARIABLE":
                state[homes[op.inputs[0]]] = values[op.inputs[1]]
            elif kept or not all(np.array_equal(values[t], right[t]) for t in op.inputs if t in right):
                values.update((tensor, state[homes[tensor]]) for tensor in kept)
                held = tuple(holding(tensor, values[tensor]) for tensor in op.inputs)
                try:
                    results = _run_on_litert(replace(op, inputs=held))
                except OracleRefusal as refusal:  # The fault has spoiled an index or a divisor.
                    raise AssertionError(f"the device stops at {op.name}: {refusal}") from None
                values.update(zip(op.outputs, results, strict=False))
                state.update(zip(map(homes.__getitem__, kept), results[len(op.outputs) :], strict=True))
            if op in self._sites and DESCRIPTIONS[op.name].family != "variable":
                step = Step(self._model, op, values, values[op.output], _run_on_litert, number)
                values[op.output] = np.asarray(self._fault.effect(step)).astype(op.output.dtype)
        return tuple(values[tensor] for tensor in self._model.outputs), state


def _run_on_litert(op: Operator) -> Run:
    """Its outputs and then its new state. A variable cannot be a constant, so the state is fed as inputs."""
    fed = {tensor: replace(tensor, data=None) for tensor in op.inputs if tensor.variable}
    alone = replace(op, inputs=tuple(fed.get(tensor, tensor) for tensor in op.inputs), version=None)
    model = Model((alone,), tuple(fed.values()), (*op.outputs, *fed.values()))
    state = tuple(np.asarray(tensor.data) for tensor in fed)
    return load_oracle(DEFAULT_ORACLE).infer(write_model(model), [state])[0]
