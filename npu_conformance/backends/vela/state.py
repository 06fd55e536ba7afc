"""State as TFLite Micro keeps it, in whatever order a compiler has left the operators."""

from __future__ import annotations

import numpy as np

from reference_compiler.tflite.model import Array, InvalidModel, Operator, Tensor

ON_RESOURCES = ("CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")


class NotEmulated(InvalidModel):
    """A limit of this runtime, and no fault of the model."""


def blank(tensor: Tensor) -> Array:
    """What state holds before anything is written to it."""
    return np.full(tensor.shape, tensor.zero_point if tensor.dtype == "int8" else 0, tensor.dtype)


class Resources:
    """Resource variables, which lie outside the arena that Vela plans."""

    def __init__(self) -> None:
        self._names: dict[Tensor, tuple[str, str]] = {}
        self._held: dict[tuple[str, str], Array] = {}
        self._called: set[Operator] = set()

    def run(self, operator: Operator, value: Array | None = None) -> Array | None:
        """Takes what is assigned, and returns what is read."""
        if operator.name == "CALL_ONCE":
            self._call_once(operator)
        elif operator.name == "VAR_HANDLE":
            self._names[operator.output] = operator.options["container"], operator.options["shared_name"]
        elif not operator.inputs or (name := self._names.get(operator.inputs[0])) is None:
            raise InvalidModel(f"{operator.name} has a handle that no earlier VAR_HANDLE gives")
        elif value is not None:
            self._held[name] = value
        else:
            held = self._held.get(name, blank(operator.output))
            if (held.dtype.name, held.size) != (operator.output.dtype, operator.output.size):
                raise InvalidModel(f"the variable {name[1]!r} is read with another size or type than it has")
            return held
        return None

    def _call_once(self, call: Operator) -> None:
        if call not in self._called:
            self._called.add(call)
            for operator in call.subgraphs[0].operators:
                values = [tensor.data for tensor in operator.inputs[1:]]
                if operator.name not in ON_RESOURCES or any(each is None for each in values):
                    raise NotEmulated("CALL_ONCE does more than assign constants to variables")
                self.run(operator, *values)
