"""Resource variables, which keep a tensor from one run to the next."""

from __future__ import annotations

from dataclasses import replace
from typing import Unpack

import numpy as np

from npu_conformance.authoring.layers.draft import Data, Scaling, checked_axis
from npu_conformance.authoring.layers.movement import Movement
from reference_compiler.tflite.model import Array, Model, Operator, Shape, Tensor


class Variables(Movement):
    def variable(
        self, shape: Shape, initial: Data = "uniform", dtype: str | None = None, **scaling: Unpack[Scaling]
    ) -> Tensor:
        """Adds a VAR_HANDLE, and returns the handle of a new resource variable, for `read` and `assign`.

        Args:
            initial: What a CALL_ONCE assigns it before the first run: the name of a stimulus, or codes. The
                other arguments are those of `input`.
        """
        start = self.constant(shape, initial, dtype, **scaling)
        options = {"shared_name": f"variable_{len(self._starts)}"}
        (handle,) = self._append("VAR_HANDLE", [], options, [np.zeros(self.runs)], "resource", None)
        self._starts[handle] = start
        return handle

    def read(self, variable: Tensor) -> Tensor:
        """Adds a READ_VARIABLE, and returns what was last assigned, in this run or in an earlier one."""
        start = self._start(variable)
        for operator in reversed(self._operators):
            if operator.name == "ASSIGN_VARIABLE" and operator.inputs[0] is variable:
                return self._read(variable, self.codes(operator.inputs[1]))
        # What later runs find is not built yet. Random codes stand in for it while scales are chosen.
        later = [self.codes(self.constant(start.shape, like=start))[0] for _ in range(self.runs - 1)]
        return self._read(variable, np.stack([self.codes(start)[0], *later]))

    def assign(self, variable: Tensor, x: Tensor) -> None:
        """Adds an ASSIGN_VARIABLE of `x`, which must have the variable's shape and type.

        If `x` is not quantised like the variable, it gets a QUANTIZE first.
        """
        start = self._start(variable)
        if self.codes(x).shape[1:] != start.shape or x.dtype != start.dtype:
            raise ValueError(f"a variable of {start.dtype} {start.shape} cannot hold {x.dtype} {x.shape}")
        self._append("ASSIGN_VARIABLE", [variable, *self._matched([x], start)], {}, [], x.dtype, None)

    def previous(self, x: Tensor, initial: Data = "uniform") -> Tensor:
        """Returns `x` as it was one run earlier, from a `variable` that starts as `initial`."""
        variable = self.variable(self.codes(x).shape[1:], initial, like=x)
        earlier = np.concatenate([self.codes(self._start(variable))[:1], self.codes(x)[:-1]])
        held = self._read(variable, earlier)
        self.assign(variable, x)
        return held

    def delay_line(self, x: Tensor, length: int, axis: int = 1, initial: Data = "uniform") -> Tensor:
        """Returns `x` behind the `length` entries along `axis` that came before it in earlier runs.

        This is how a streaming convolution keeps its window: READ_VARIABLE, CONCATENATION, and a
        STRIDED_SLICE of the newest entries for ASSIGN_VARIABLE. The variable starts as `initial`.
        """
        axis = checked_axis(x, axis)
        variable = self.variable((*x.shape[:axis], length, *x.shape[axis + 1 :]), initial, like=x)
        stream = np.concatenate([self.codes(self._start(variable))[0], *self.codes(x)], axis)
        held = [stream.take(np.arange(length) + run * x.shape[axis], axis) for run in range(self.runs)]
        window = self.concatenation([self._read(variable, np.stack(held)), x], axis)
        newest = tuple(slice(-length if each == axis else None, None) for each in range(len(x.shape)))
        self.assign(variable, self.strided_slice(window, newest))
        return window

    def _start(self, variable: Tensor) -> Tensor:
        if not isinstance(variable, Tensor) or variable not in self._starts:
            raise ValueError(f"expected a variable of this graph, not {variable!r}")
        return self._starts[variable]

    def _read(self, variable: Tensor, codes: Array) -> Tensor:
        start = self._start(variable)
        return self._append("READ_VARIABLE", [variable], {}, [codes], start.dtype, start.quantization)[0]

    def _initialiser(self, operators: list[Operator]) -> list[Operator]:
        """The CALL_ONCE that starts the variables of these operators, if they have any."""
        body = []
        for operator in operators:
            if operator.name == "VAR_HANDLE":
                handle = replace(operator.output)
                assignment = Operator("ASSIGN_VARIABLE", (handle, self._starts[operator.output]), ())
                body += [replace(operator, outputs=(handle,)), assignment]
        return [Operator("CALL_ONCE", (), (), subgraphs=(Model(tuple(body), (), ()),))] if body else []
