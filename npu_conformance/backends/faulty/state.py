"""State that is not kept as TFLite keeps it from one inference to the next."""

from __future__ import annotations

import numpy as np

from npu_conformance.backends.faulty.fault import Inference, Result, Site, state_fault
from reference_compiler.tflite.operators.stateful import RECURRENT
from reference_compiler.tflite.state import Variable, variables

_READERS = (*RECURRENT, "READ_VARIABLE")


@state_fault(*_READERS, when=lambda s: True)
def state_is_lost(i: Inference) -> Result:
    """Variables are planned as scratch memory, and get their initial values at every inference."""
    return i.run({variable: variable.initial for variable in i.variables})


@state_fault(*_READERS, when=lambda s: any(variable.initial.any() for variable in s.variables))
def state_starts_as_zero_bytes(i: Inference) -> Result:
    """Variables start as zero bytes, whatever their zero point or initial value."""
    return i.run({variable: np.zeros_like(variable.initial) for variable in i.variables if i.is_first})


@state_fault(*RECURRENT, when=lambda s: len(s.op.inputs[-1].shape) == 2 and s.op.inputs[-1].shape[0] > 1)
def batch_rows_share_state(i: Inference) -> Result:
    """LSTM and SVDF save the state of every batch row to one place, so all go on from the last row's."""
    return i.run({each: np.broadcast_to(i.state[each][-1], each.initial.shape) for each in i.variables})


def _form(variable: Variable) -> object:
    return variable.initial.shape, variable.initial.dtype


def _has_twin(s: Site) -> bool:
    forms = list(map(_form, set(variables(s.model).values())))
    return any(forms.count(_form(variable)) > 1 for variable in s.variables)


@state_fault(*_READERS, when=_has_twin)
def variables_share_buffer(i: Inference) -> Result:
    """Buffers for variables are cached by shape and type, so two that are alike get one."""
    buffers = {_form(variable): variable for variable in reversed(i.variables)}
    return i.run({}, {variable: buffers[_form(variable)] for variable in i.variables})


@state_fault("READ_VARIABLE", when=lambda s: True)
def assignment_overtakes_read(i: Inference) -> Result:
    """The scheduler puts ASSIGN_VARIABLE first, so the outputs are computed from the new values."""
    _, updated = i.run({})
    return i.run({variable: updated[variable] for variable in i.variables})[0], updated
