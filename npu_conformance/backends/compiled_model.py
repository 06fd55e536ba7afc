"""LiteRT's `CompiledModel`, through which it loads a vendor's compiler plugin and dispatch library."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import compiled_model as runtime
from ai_edge_litert import interpreter

from npu_conformance.core.errors import BadInput
from npu_conformance.core.execution import CaseFailed
from npu_conformance.core.protocol import RunResult
from npu_conformance.core.verdict import Outcome
from npu_conformance.oracles import oracle_version
from npu_conformance.oracles.interpreter import reference_inference
from npu_conformance.oracles.native_log import NativeLog
from npu_conformance.oracles.oracle import may_hide_state
from reference_compiler.tflite.entry_points import entry_points
from reference_compiler.tflite.model import Array, Tensor
from reference_compiler.tflite.reader import read_model, read_numbered

_ACCELERATORS = {each.name.lower(): each for each in runtime.HardwareAccelerator}
_CPU = runtime.HardwareAccelerator.CPU
_NOT_ACCELERATED = "Some ops are not accelerated"
_NEEDS_NAMES = "it needs a signature with a different name for each input and output"


@dataclass(frozen=True)
class _Signature:
    """The model's inputs and outputs in its own order, by the names that the API knows them by."""

    key: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def infer(self, compiled: Any, inputs: Sequence[Array]) -> list[Array]:
        # New buffers, so that an earlier output cannot pass for one that was never written.
        sources = {name: compiled.create_input_buffer_by_name(self.key, name) for name in self.inputs}
        results = {name: compiled.create_output_buffer_by_name(self.key, name) for name in self.outputs}
        for name, values in zip(self.inputs, inputs, strict=True):
            # As bytes, since a TensorBuffer has no int16.
            sources[name].write(values.reshape(-1).view(np.int8))
        compiled.run_by_name(self.key, sources, results)
        return [_read(results[name]) for name in self.outputs]


@dataclass
class _Program:
    model: bytes
    signature: _Signature
    plain: Any
    """The model with no accelerator. What fails there is not the accelerator's fault."""
    accelerated: Callable[[], Any]
    cpu_operators: tuple[str, ...] = ()
    has_run: bool = False


class LitertCompiledModel:
    def __init__(
        self,
        accelerator: str | None = None,
        compiler_plugin: str | None = None,
        dispatch_library: str | None = None,
        version: str = "",
    ) -> None:
        # It has no default, or a vendor who forgot it would test the CPU.
        if (name := str(accelerator).lower()) not in _ACCELERATORS:
            given = "it is missing" if accelerator is None else f"not {accelerator!r}"
            raise BadInput(f"the option accelerator must be one of {', '.join(_ACCELERATORS)}; {given}")
        if name != "npu" and (compiler_plugin, dispatch_library) != (None, None):
            raise BadInput(f"compiler_plugin and dispatch_library are for the accelerator npu, not {name}")
        self.version = version or f"LiteRT {oracle_version('litert')}"
        # Where the libraries are says nothing about the target.
        self.settings = {"accelerator": name}
        self._accelerator = _ACCELERATORS[name]
        self._environment = runtime.Environment.create(
            compiler_plugin_path=_folder("compiler_plugin", compiler_plugin, "libLiteRtCompilerPlugin*"),
            dispatch_library_path=_folder("dispatch_library", dispatch_library, "libLiteRtDispatch*"),
        )

    def compile(self, model: bytes) -> _Program:
        parsed = read_model(model)
        if len(set(ends := (*parsed.inputs, *parsed.outputs))) < len(ends):
            raise _beyond_the_api("it takes no output that is also an input, or that is listed twice")
        with NativeLog() as log:
            try:
                plain = self._load(model, _CPU)
                signature = _signature(plain, model)
            except RuntimeError as error:
                raise _beyond_the_api(f"it refuses this model even on the CPU: {log.reason(error)}") from None
        load: Callable[[Any], Any] = partial(self._load, model)
        if not may_hide_state(parsed):
            load = cache(load)
        try:
            # Without the CPU beside it, since `is_fully_accelerated` can count the CPU as an accelerator.
            load(self._accelerator)
        except RuntimeError as error:
            if _NOT_ACCELERATED not in str(error):
                raise
            # The API does not say which it left, and naming too few could credit it with the CPU's work.
            left = tuple(operator.name for operator in parsed.operators)
            return _Program(model, signature, plain, partial(load, self._accelerator | _CPU), left)
        return _Program(model, signature, plain, partial(load, self._accelerator))

    def run(self, compiled: _Program, inputs: list[Array]) -> RunResult:
        # Only the first inference can be excused: a refusal must not hide the outputs that came before it.
        first, compiled.has_run = not compiled.has_run, True
        if first and compiled.cpu_operators:
            _require_a_sound_cpu(compiled, inputs)
        try:
            outputs = compiled.signature.infer(compiled.accelerated(), inputs)
        except RuntimeError:
            if first and not compiled.cpu_operators:
                _plain_run(compiled, inputs)
            raise
        return RunResult(outputs, cpu_operators=compiled.cpu_operators)

    def _load(self, model: bytes, accelerators: Any) -> Any:
        # The oracle's kernels, so that what is left to the CPU adds no error of its own.
        cpu = runtime.CpuOptions(num_threads=1, kernel_mode=runtime.CpuKernelMode.REFERENCE)
        options = runtime.Options(accelerators, cpu)
        return runtime.CompiledModel.from_buffer(model, environment=self._environment, options=options)


def _plain_run(compiled: _Program, inputs: Sequence[Array]) -> list[Array]:
    with NativeLog() as log:
        try:
            return compiled.signature.infer(compiled.plain, inputs)
        except RuntimeError as error:
            raise _beyond_the_api(f"it cannot run this model even on the CPU: {log.reason(error)}") from None


def _require_a_sound_cpu(compiled: _Program, inputs: Sequence[Array]) -> None:
    """LiteRT may overwrite a reshaped tensor that is still needed, and this API cannot ask it not to."""
    careful = reference_inference(interpreter, compiled.model)(tuple(inputs))
    if not all(map(np.array_equal, _plain_run(compiled, inputs), careful)):
        raise _beyond_the_api("operators were left to the CPU, and it gets this model wrong on the CPU alone")


def _beyond_the_api(reason: str) -> CaseFailed:
    """Unlike `Unsupported`, it breaks no promise of `[supports]`."""
    return CaseFailed(Outcome.UNSUPPORTED, f"a limit of LiteRT's CompiledModel in Python: {reason}", "build")


def _signature(plain: Any, data: bytes) -> _Signature:
    """Asked of the plain model, since a compiler plugin may number the tensors anew."""
    model, tensors = read_numbered(data)
    key = next(iter(entry_points(data)[0].signatures), None) or plain.get_signature_by_index(0)["key"]
    listed = plain.get_signature_list()[key]
    if any(len(set(names)) < len(names) for names in (listed["inputs"], listed["outputs"])):
        raise _beyond_the_api(_NEEDS_NAMES)
    inputs = _names(plain.get_input_tensor_details(key), model.inputs, tensors)
    return _Signature(key, inputs, _names(plain.get_output_tensor_details(key), model.outputs, tensors))


def _names(
    details: Mapping[str, Any], wanted: Sequence[Tensor], tensors: Sequence[Tensor]
) -> tuple[str, ...]:
    names = {tensors[each["index"]]: name for name, each in details.items() if each["index"] < len(tensors)}
    if names.keys() != set(wanted):
        raise _beyond_the_api(_NEEDS_NAMES)
    return tuple(names[tensor] for tensor in wanted)


def _read(buffer: Any) -> Array:
    details = buffer.get_tensor_details()
    dtype, shape = np.dtype(details["dtype"]), details["shape"]
    values: Array = buffer.read(int(np.prod(shape)) * dtype.itemsize, np.int8).view(dtype).reshape(shape)
    return values


def _folder(option: str, given: object, libraries: str) -> str:
    """LiteRT passes over a folder that lacks them. With none, it looks among those that it comes with."""
    if given is None:
        return ""
    folder = Path(str(given)).expanduser().absolute()
    if not folder.is_dir():
        raise BadInput(f"{option}: {folder} is not a folder; give the one that holds {libraries}")
    if not any(folder.rglob(libraries)):
        raise BadInput(f"{option}: {folder} holds no {libraries}")
    return str(folder)
