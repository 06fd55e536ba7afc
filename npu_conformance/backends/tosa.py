"""Arm's TFLite converter, and the TOSA reference model to run what it makes."""

from __future__ import annotations

import os
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from tosa_tools import tosa_reference_model

from npu_conformance.backends.tosa_converter import (
    CONVERTER_VERSION,
    run_mlir_tool,
    signless,
    to_tosa_bytecode,
    with_sign,
)
from npu_conformance.core.protocol import RunResult, Unsupported
from reference_compiler.tflite.model import Array, Tensor
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.state import has_state

# The commands of the same names start a Python process first, and need the environment on PATH.
_TOOLS = Path(tosa_reference_model.__file__).parent.parent / "bin"


@dataclass(frozen=True)
class SerializedGraph:
    serialized: bytes
    outputs: tuple[Tensor, ...]


class Tosa:
    version = f"tosa-tools {metadata.version('tosa-tools')}, {CONVERTER_VERSION}"

    def __init__(self) -> None:
        # Otherwise the reference model attaches gdb to its own process at each error, which takes seconds.
        os.environ.setdefault("TOSA_MODEL_NO_BACKTRACE", "1")

    def compile(self, model: bytes) -> SerializedGraph:
        parsed = read_model(model)
        module = to_tosa_bytecode(model)
        if any(tensor.dtype == "uint8" for tensor in parsed.tensors):
            flags = ["--tosa-convert-integer-type-to-signless", "--emit-bytecode"]
            module = run_mlir_tool(_TOOLS / "tosa-opt", flags, module)
        serialized = run_mlir_tool(_TOOLS / "tosa-translate", ["--serialize"], module)
        if has_state(parsed):
            raise Unsupported("the reference model keeps no state from one call to the next")
        return SerializedGraph(serialized, parsed.outputs)

    def run(self, compiled: SerializedGraph, inputs: list[Array]) -> RunResult:
        outputs, status = tosa_reference_model.run(compiled.serialized, list(map(signless, inputs)))
        if status != tosa_reference_model.GraphStatus.TOSA_VALID:
            raise RuntimeError(f"the reference model ends with {status.name}")
        return RunResult([with_sign(*pair) for pair in zip(outputs, compiled.outputs, strict=True)])
