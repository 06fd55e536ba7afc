"""Deliberately faulty backends, the targets `faulty-NAME`: the measure of the suite and of the diagnosis.

Each is LiteRT's reference kernels with one bug. It sees a model and its inputs, never a case's id.
"""

from __future__ import annotations

from collections.abc import Mapping

from npu_conformance.backends.faulty import (
    borders,
    channels,
    fusion,
    layouts,
    memory,
    operands,
    parameters,
    rounding,
    saturation,
    sharing,
    state,
    zero_points,
)
from npu_conformance.backends.faulty.fault import Fault, faults_in

_FAMILIES = (
    rounding,
    zero_points,
    saturation,
    borders,
    channels,
    operands,
    layouts,
    memory,
    fusion,
    sharing,
    parameters,
    state,
)

FAULTS: Mapping[str, Fault] = {
    name: fault for module in _FAMILIES for name, fault in faults_in(module).items()
}
