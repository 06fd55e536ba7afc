"""A TFLite external delegate library, loaded into LiteRT."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ai_edge_litert import interpreter as runtime

from npu_conformance.core.case import Run
from npu_conformance.core.errors import BadInput
from npu_conformance.core.protocol import RunResult
from npu_conformance.isolation.child import Child, ChildLost, Note
from npu_conformance.oracles.interpreter import inference
from npu_conformance.oracles.native_log import NativeLog
from reference_compiler.tflite.model import Array
from reference_compiler.tflite.reader import read_model, read_numbered
from reference_compiler.tflite.subgraph import with_outputs

_ENTRY_POINTS = ("tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate")
_ALONE = f"{__name__}:LitertAlone"
_TIMEOUT = 600.0
_SHARE_A_BUFFER = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "BITCAST")


@dataclass(frozen=True)
class Prepared:
    infer: Callable[[Run], Run]
    cpu_operators: tuple[str, ...]
    """Known before anything runs, so that a crash in one of them is not put down to the delegate."""


class Delegate:
    def __init__(
        self,
        library: str | None = None,
        delegate: Mapping[str, Any] | None = None,
        board: str | None = None,
        version: str = "",
    ) -> None:
        if library is None:
            raise BadInput("the option library is missing: give the path of the delegate's shared library")
        if not isinstance(delegate, Mapping | None):
            raise BadInput("the option delegate must be a table of the library's own options")
        self.version = version
        self.settings = {"library": Path(library).name, "delegate": delegate or {}}
        options = {key: _text(value, board) for key, value in (delegate or {}).items()}
        if board is not None and not any("{board}" in str(value) for value in (delegate or {}).values()):
            options["board"] = str(board)
        self._delegate = _load(library, options)
        self._alone = Child(_ALONE)

    def compile(self, model: bytes) -> Prepared:
        # LiteRT prepares its own kernel for every operator before it offers the delegate any.
        try:
            refusal = self._alone.call("prepare", model, timeout=_TIMEOUT)
        except ChildLost as lost:
            self._alone.close()
            self._alone = Child(_ALONE)
            return _never_offered(model, f"LiteRT {lost} on this model, even without the delegate")
        self._alone.take_log()
        try:
            return self._delegated(model)
        except (RuntimeError, ValueError):
            if refusal is None:
                raise
            return _never_offered(model, f"LiteRT refuses this model, even without the delegate: {refusal}")

    def _delegated(self, data: bytes) -> Prepared:
        interpreter = _interpreter(data, self._delegate)
        unclaimed, count = _unclaimed(interpreter), len(interpreter.get_output_details())
        if len(unclaimed) > 1 and any(node["op_name"] in _SHARE_A_BUFFER for node in unclaimed):
            # LiteRT may overwrite their results while they are still needed, but never an output. Asking it
            # to preserve all tensors would hand the delegate one operator at a time, and hide its fusions.
            model, tensors = read_numbered(data)
            views = [tensors[node["outputs"][0]] for node in unclaimed if node["op_name"] in _SHARE_A_BUFFER]
            del interpreter
            kept = (*model.outputs, *(view for view in views if view not in model.outputs))
            interpreter = _interpreter(with_outputs(data, tensors, kept), self._delegate)
        infer = inference(interpreter)
        return Prepared(lambda run: infer(run)[:count], operators_on_cpu(interpreter))

    def run(self, compiled: Prepared, inputs: list[Array]) -> RunResult:
        return RunResult(compiled.infer(tuple(inputs)), cpu_operators=compiled.cpu_operators)

    def close(self) -> None:
        self._alone.close()
        del self._delegate


class LitertAlone:
    """In a process of its own, shows which models LiteRT cannot prepare whatever the delegate does."""

    def __init__(self, note: Note) -> None:
        pass

    def prepare(self, model: bytes) -> str | None:
        with NativeLog() as log:
            try:
                _interpreter(model).allocate_tensors()
            except (RuntimeError, ValueError) as error:
                return log.reason(error)
        return None

    def close(self) -> None:
        pass


def _interpreter(model: bytes, *delegates: Any) -> Any:
    return runtime.Interpreter(
        model_content=model,
        experimental_delegates=list(delegates),
        # What a delegate leaves runs on the oracle's kernels. The optimised ones round differently and may
        # crash, and XNNPACK's would look delegated.
        experimental_op_resolver_type=runtime.OpResolverType.BUILTIN_REF,
    )


def _never_offered(model: bytes, reason: str) -> Prepared:
    def fail(run: Run) -> Run:
        raise RuntimeError(reason)

    print(reason, file=sys.stderr)
    return Prepared(fail, tuple(operator.name for operator in read_model(model).operators))


def operators_on_cpu(interpreter: Any) -> tuple[str, ...]:
    """The names of the operators that no delegate claimed."""
    return tuple(node["op_name"] for node in _unclaimed(interpreter))


def _unclaimed(interpreter: Any) -> list[dict[str, Any]]:
    """The interpreter goes on listing the nodes that a delegate replaced.

    Those are the ones that lie between a delegate node's outputs and its inputs. Of a node that no output
    or variable depends on, that cannot be told, and it does not matter.
    """
    nodes = interpreter._get_ops_details()
    original = [node for node in nodes if node["op_name"] != "DELEGATE"]
    producers = {int(tensor): node for node in original for tensor in node["outputs"]}

    def between(outputs: Iterable[int], inputs: Iterable[int] = ()) -> set[int]:
        found, seen, pending = set(), set(map(int, inputs)), list(map(int, outputs))
        while pending:
            tensor = pending.pop()
            if tensor not in seen and tensor in producers:
                seen.add(tensor)
                found.add(producers[tensor]["index"])
                pending += map(int, producers[tensor]["inputs"])
        return found

    delegated = [node for node in nodes if node["op_name"] == "DELEGATE"]
    claimed = {index for node in delegated for index in between(node["outputs"], node["inputs"])}
    # An assignment has no output to tell by. It is taken to run where its variable is read.
    read_here = {
        int(node["inputs"][0])
        for node in original
        if node["op_name"] == "READ_VARIABLE" and node["index"] not in claimed
    }
    assignments = [n for n in original if n["op_name"] == "ASSIGN_VARIABLE" and n["inputs"][0] in read_here]
    ends = [detail["index"] for detail in interpreter.get_output_details()]
    ends += [tensor for node in (*delegated, *assignments) for tensor in node["inputs"]]
    needed = between(ends).union(node["index"] for node in assignments) - claimed
    return [node for node in original if node["index"] in needed]


def _text(value: object, board: str | None) -> str:
    """Delegates take their options as text, and spell truth as C++ does."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text if board is None else text.replace("{board}", str(board))


def _load(library: str, options: dict[str, str]) -> Any:
    path = Path(library).expanduser()
    # A bare name that is not in the target's folder is left to the system's search path.
    name = str(path.absolute()) if path.exists() or "/" in library else library
    try:
        opened = ctypes.CDLL(name)
    except OSError as error:
        raise BadInput(f"the delegate cannot be loaded: {error}") from None
    for symbol in _ENTRY_POINTS:
        if not hasattr(opened, symbol):
            raise BadInput(f"{name}: not an external delegate: it does not define {symbol}")
    try:
        return runtime.load_delegate(name, options)
    except ValueError as error:
        raise BadInput(" ".join(str(error).split())) from None
