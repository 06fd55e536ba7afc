"""The graph builder, which writes a quantised TFLite model and its inputs without TensorFlow."""

from __future__ import annotations

import numpy as np

from npu_conformance.authoring.layers.activations import Activations
from npu_conformance.authoring.layers.draft import one_of
from npu_conformance.authoring.layers.indexing import Indexing
from npu_conformance.authoring.layers.logic import Logic
from npu_conformance.authoring.layers.recurrent import Recurrent
from npu_conformance.authoring.layers.reductions import Reductions
from npu_conformance.authoring.layers.state import Variables
from npu_conformance.authoring.sequences import runs_needed
from npu_conformance.core.case import Case
from reference_compiler.tflite.model import Model, Operator, Tensor
from reference_compiler.tflite.writer import FORMS, write_model


class Graph(Recurrent, Reductions, Logic, Activations, Indexing, Variables):
    """Builds a quantised TFLite model and its inputs, one operator at a time.

    Start from `input` and `constant`. Each operator method takes tensors of this graph, adds the operator
    and returns its output tensor. A tensor has `shape`, `dtype`, `scale` and `zero_point`. Images are NHWC,
    and a kernel, stride, dilation or size is one number or `(height, width)`. Methods with `**scaling` take
    the keywords of `Scaling`, and those with `**layer` the keywords of `Weighting` too.

    The builder evaluates the graph in real arithmetic as it grows, only to choose scales and zero points.
    Expected outputs always come from the oracle.

    Args:
        seed: The same seed gives the same model and inputs on every machine.
        dtype: The default type of inputs and constants: "int8", "int16", "uint8", "bool", or "integer" for
            int32 without a scale.
        runs: How many sets of inputs to draw. In a graph with state they are a sequence, which must be long
            enough for the oldest state to reach the output. `@case` sees to that.

    Raises:
        ValueError: From any method, for arguments that do not fit, or that would make TFLite's kernel
            overflow, abort or read out of bounds.
    """

    _forms: tuple[str, ...] = ()

    def store_with(self, *forms: str) -> None:
        """Has the model's file written in other forms that mean the same to TFLite.

        Args:
            forms: Any of "no_empty_lists", "no_names", "shared_buffers", "empty_tables", "short_codes" and
                "reversed_tensors".
        """
        self._forms = tuple(one_of("form", form, FORMS) for form in forms)

    def model(self, *outputs: Tensor) -> Model:
        """Internal. Returns the model of these outputs, without the operators and inputs that none needs."""
        if not any(isinstance(output, Tensor) and output in self._producers for output in outputs):
            raise ValueError("a model needs an output that one of this graph's operators makes")
        for output in outputs:
            if not isinstance(output, Tensor) or output not in self._codes or output.data is not None:
                raise ValueError(
                    f"an output must be a tensor of this graph and no constant, unlike {output!r}"
                )
        needed, known = set(outputs), 0
        kept: list[Operator] = []
        # An assignment is needed once its variable is, which an operator before it may be the first to show.
        while known < len(needed):
            kept, known = [], len(needed)
            for operator in reversed(self._operators):
                if not needed.isdisjoint(operator.outputs or operator.inputs[:1]):
                    kept.insert(0, operator)
                    needed.update(operator.inputs)
        operators = (*self._initialiser(kept), *kept)
        return Model(operators, tuple(x for x in self._inputs if x in needed), outputs)

    def case(self, *outputs: Tensor, id: str = "graph") -> Case:
        """Finishes the graph. Operators and inputs that no output depends on are left out.

        Args:
            outputs: The model's outputs, in order. An operator must make at least one, and none may be a
                constant.
            id: The case's name.

        Returns:
            A `Case`, which `npu.check` takes.
        """
        model = self.model(*outputs)
        if self.runs < (needed := runs_needed(model)):
            raise ValueError(f"{self.runs} runs are too few for this graph's state: use Graph(runs={needed})")
        inputs = [self.codes(tensor).astype(tensor.dtype) for tensor in model.inputs]
        runs = tuple(tuple(np.array(codes[run], order="C") for codes in inputs) for run in range(self.runs))
        return Case(id, write_model(model, self._forms), runs)
