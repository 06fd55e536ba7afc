"""What all oracles do, given one runtime's way to prepare a model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

from npu_conformance.core.case import Run
from npu_conformance.oracles.defects import Defect, possible_defects
from npu_conformance.oracles.errors import OracleRefusal, defect_of
from npu_conformance.oracles.native_log import NativeLog
from npu_conformance.oracles.overflow import suspects
from npu_conformance.oracles.probes import Fit, detect_dialect
from npu_conformance.oracles.witnesses import Showing
from reference_compiler.tflite.model import Model, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS, data_inputs
from reference_compiler.tflite.operators.description import ALL_TYPES
from reference_compiler.tflite.reader import read_model, read_numbered
from reference_compiler.tflite.state import has_state
from reference_compiler.tflite.subgraph import expose_intermediates, with_outputs

Inference = Callable[[Run], Run]


@dataclass(frozen=True)
class Oracle:
    name: str
    version: str
    prepare: Callable[[bytes, Model], Inference]
    """Takes a model as bytes and as read. It and its result raise RuntimeError or ValueError to refuse."""

    def run(self, model: bytes, runs: Sequence[Run], afresh: bool = False) -> tuple[Run, ...]:
        """The outputs of each run. A model's state carries from run to run, unless each starts `afresh`."""
        parsed, tensors = read_numbered(model)
        unproven = None
        for defect, operator, text in possible_defects(parsed):
            dtype = next((tensor.dtype for tensor in data_inputs(operator)), "")
            showing = _showing(self, defect, operator.name, dtype)
            if showing is Showing.WRONG:
                raise defect_of(self.name, text)
            if showing is Showing.REFUSED:
                unproven = unproven or text
        outputs = self._audited(model, parsed, tensors, runs, afresh)
        # Only now, since a runtime that refuses the witness most likely has a reason to give for the model.
        if unproven:
            raise defect_of(self.name, unproven)
        return outputs

    def activations(self, model: bytes, runs: Sequence[Run], afresh: bool = False) -> tuple[Run, ...]:
        """The values of the model's `computed_tensors` in each run.

        A known defect is no reason to refuse here: whatever it computes is still an input for the next layer.
        """
        return self.infer(expose_intermediates(model), runs, afresh)

    def infer(self, model: bytes, runs: Sequence[Run], afresh: bool = False) -> tuple[Run, ...]:
        """What the runtime gives, right or wrong."""
        return self._infer(model, read_model(model), runs, afresh)

    def start(self, model: bytes) -> Inference:
        """As `infer`, one run at a time."""
        with self._refusing():
            inference = self._start(model, read_model(model), afresh=False)
        return self._refusing()(inference)

    def dialect(self) -> Fit:
        """How the runtime's arithmetic on the probe models compares with the known dialects."""
        return detect_dialect(self.name, self.infer)

    def _audited(
        self, data: bytes, model: Model, tensors: list[Tensor], runs: Sequence[Run], afresh: bool
    ) -> tuple[Run, ...]:
        """The outputs, unless a kernel overflowed on the way to them."""
        doubted, count = suspects(model), len(model.outputs)
        needed = dict.fromkeys(tensor for suspect in doubted for tensor in suspect.tensors)
        if hidden := [
            tensor for tensor in needed if tensor in model.producers and tensor not in model.outputs
        ]:
            model = replace(model, outputs=(*model.outputs, *hidden))
            data = with_outputs(data, tensors, model.outputs)
        results = self._infer(data, model, runs, afresh)
        for run, result in zip(runs, results, strict=True):
            values = dict(zip((*model.inputs, *model.outputs), (*run, *result), strict=True))
            for suspect in doubted:
                if overflow := suspect.overflow(values):
                    raise defect_of(self.name, overflow)
        return tuple(result[:count] for result in results)

    def _infer(self, data: bytes, model: Model, runs: Sequence[Run], afresh: bool) -> tuple[Run, ...]:
        with self._refusing():
            return tuple(map(self._start(data, model, afresh), runs))

    def _start(self, data: bytes, model: Model, afresh: bool) -> Inference:
        if may_hide_state(model) or (afresh and has_state(model)):
            return lambda run: self.prepare(data, model)(run)
        return self.prepare(data, model)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        with NativeLog() as log:
            try:
                yield
            except (RuntimeError, ValueError) as error:
                raise OracleRefusal(f"{self.name} does not run it: {log.reason(error)}") from None


def may_hide_state(model: Model) -> bool:
    """An unknown kernel may keep something of its own. Outside a sequence, no later run must see that."""
    return any(operator.name not in DESCRIPTIONS for operator in model.operators) and not has_state(model)


@cache
def _showing(oracle: Oracle, defect: Defect, name: str, dtype: str) -> Showing:
    """Probed when a model first needs it. A kernel for floats or indices is judged by the one for int16."""
    if defect.witness is None:
        return Showing.WRONG
    return defect.witness(name, dtype if dtype in ALL_TYPES else "int16").shown_by(oracle.infer)
