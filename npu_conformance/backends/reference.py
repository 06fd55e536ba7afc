"""The reference compiler and its emulator, as a backend."""

from __future__ import annotations

import inspect
from dataclasses import asdict, dataclass
from importlib import metadata
from typing import Any

from npu_conformance.core.errors import did_you_mean
from npu_conformance.core.protocol import RunResult, Unsupported
from reference_compiler import Program, UnsupportedModel, run_program
from reference_compiler.driver import resolve_options, run_pipeline
from reference_compiler.emulator import warm_up
from reference_compiler.tflite.model import Array


@dataclass
class _Loaded:
    program: Program
    state: bytes | None = None


class Reference:
    """Takes the options of `compile_model`."""

    cycle_kind = "simulated"

    def __init__(self, **options: Any) -> None:
        known = list(inspect.signature(resolve_options).parameters)
        options = {name.lower(): value for name, value in options.items()}
        for name in options:
            if name not in known:
                raise ValueError(f"unknown option {name!r}{did_you_mean(name, known)}")
        self._options = resolve_options(**options)
        architecture = self._options.architecture
        self.version = metadata.version("npu-conformance")
        self.macs_per_cycle = architecture.array_size**2
        geometry = asdict(architecture)
        del geometry["name"]
        self.settings = {
            "threads": geometry.pop("number_of_threads"),
            "dram_latency": self._options.dram_latency,
            "max_copy_movements": self._options.max_copy_movements,
            **({} if self._options.cascade else {"cascade": False}),
            "dialect": self._options.dialect.name,
            **geometry,
        }
        # Here, so that the first compile of the emulator's core counts towards no case's timeout.
        warm_up()

    def compile(self, model: bytes) -> _Loaded:
        try:
            program = run_pipeline(model, self._options).program
        except UnsupportedModel as error:
            raise Unsupported(str(error)) from None
        # The emulator gets the program file and nothing else.
        return _Loaded(Program.from_bytes(program.to_bytes()))

    def run(self, compiled: _Loaded, inputs: list[Array]) -> RunResult:
        execution = run_program(compiled.program, inputs, state=compiled.state)
        compiled.state = execution.state
        return RunResult(execution.outputs, execution.cycles)
