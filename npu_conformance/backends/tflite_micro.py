"""TFLite Micro as a target, to compare it with another oracle."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from npu_conformance.core.protocol import RunResult, Unsupported
from npu_conformance.oracles import OracleRefusal, load_oracle
from npu_conformance.oracles.oracle import Inference
from reference_compiler.tflite.model import Array


class TfliteMicro:
    def __init__(self) -> None:
        self._runtime = load_oracle("tflite-micro")
        self.version = self._runtime.version

    def compile(self, model: bytes) -> Inference:
        with _as_unsupported():
            return self._runtime.start(model)

    def run(self, compiled: Inference, inputs: list[Array]) -> RunResult:
        """Most of its kernels look at the types only once they are invoked, so a refusal may come here."""
        with _as_unsupported():
            return RunResult(compiled(tuple(inputs)))


@contextmanager
def _as_unsupported() -> Iterator[None]:
    try:
        yield
    except OracleRefusal as refusal:
        raise Unsupported(str(refusal)) from None
