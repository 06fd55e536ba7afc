"""Draws a case again, from the next seed, when chance made its output dull."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from npu_conformance.authoring.builder import Graph
from npu_conformance.authoring.liveliness import dullness
from npu_conformance.authoring.sequences import runs_needed
from npu_conformance.core.case import Case
from reference_compiler.tflite.model import Tensor

Draw = Callable[[Graph], Tensor | Sequence[Tensor]]

_ATTEMPTS = 12
# The builder's values are within a few steps of the oracle's, not equal to them.
_MARGIN = 0.9
# An output of a value or two is run more often, so that there is something to compare.
_FEWEST_VALUES, _MOST_RUNS = 12, 6


def lively_case(case_id: str, draw: Draw, *, dtype: str, runs: int, may_saturate: bool = False) -> Case:
    tried: list[tuple[float, Graph, Sequence[Tensor]]] = []
    for attempt in range(_ATTEMPTS):
        graph = Graph(f"{case_id}#{attempt}", dtype, runs)
        outputs = _outputs(draw(graph))
        if runs < _MOST_RUNS and runs * max(output.size for output in outputs) < _FEWEST_VALUES:
            runs = _MOST_RUNS
            continue
        model = graph.model(*outputs)
        if runs < runs_needed(model):
            runs = runs_needed(model)
            continue
        worst = 0 if may_saturate else max(dullness(model, output, graph.codes(output)) for output in outputs)
        tried.append((worst, graph, outputs))
        if worst <= _MARGIN:
            break
    _, graph, outputs = min(tried, key=lambda entry: entry[0])
    return replace(graph.case(*outputs, id=case_id), may_saturate=may_saturate)


def _outputs(returned: object) -> Sequence[Tensor]:
    outputs: list[Any] = list(returned) if isinstance(returned, list | tuple) else [returned]
    if not outputs or not all(isinstance(output, Tensor) for output in outputs):
        raise ValueError(f"a case must return its output tensor, or a list of them, not {returned!r}")
    return outputs
