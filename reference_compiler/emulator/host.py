"""The host's part: it puts constants, state and inputs in DRAM, and takes outputs and state from there."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reference_compiler.emulator.errors import MachineError, place
from reference_compiler.emulator.state import CONSTANT, INPUT, WRITTEN, Machine
from reference_compiler.machine.program import CONSTANTS_BANK, Port, Program


def checked_inputs(program: Program, inputs: Sequence[ArrayLike]) -> list[NDArray[Any]]:
    """Nothing is cast or reshaped: that would hide a mistake of the caller's."""
    if not isinstance(inputs, Sequence):
        raise ValueError(f"the inputs must be a list with an array for each, not one {type(inputs).__name__}")
    ports = {port.index: port for port in program.inputs}
    if len(inputs) != len(ports):
        raise ValueError(f"the program takes {len(ports)} input(s), not {len(inputs)}")
    arrays = [np.asarray(value) for value in inputs]
    for index, array in enumerate(arrays):
        port = ports[index]
        if array.shape != tuple(port.shape) or array.dtype.newbyteorder("=") != port.host_dtype:
            raise ValueError(
                f"input {index} must be {port.host_dtype} of shape {port.shape}, "
                f"not {array.dtype} of shape {array.shape}"
            )
    return arrays


def load(machine: Machine, program: Program, inputs: list[NDArray[Any]], state: bytes) -> None:
    machine.dram[CONSTANTS_BANK][program.constants_span] = np.frombuffer(program.constants, np.uint8)
    machine.dram_state[CONSTANTS_BANK][program.constants_span] = CONSTANT
    start = 0
    for port in program.variables:
        machine.dram[port.bank][port.span] = np.frombuffer(state, np.uint8, port.size, start)
        machine.dram_state[port.bank][port.span] = INPUT
        start += port.size
    for port in program.inputs:
        values = inputs[port.index] if port.scale is None else _quantise(inputs[port.index], port)
        stored = np.ascontiguousarray(values, _little_endian(port)).reshape(-1)
        span = port.span
        machine.dram[port.bank][span], machine.dram_state[port.bank][span] = stored.view(np.uint8), INPUT


def checked_state(program: Program, state: bytes | None) -> bytes:
    size = len(program.initial_state)
    if state is not None and not (isinstance(state, bytes) and len(state) == size):
        raise ValueError(f"state must be the {size:,} bytes that an earlier run of this program left")
    return program.initial_state if state is None else state


def read_state(machine: Machine, program: Program) -> bytes:
    return b"".join(machine.dram[port.bank][port.span].tobytes() for port in program.variables)


def read_outputs(machine: Machine, program: Program) -> list[NDArray[Any]]:
    return [_read_output(machine, port) for port in sorted(program.outputs, key=lambda port: port.index)]


def _read_output(machine: Machine, port: Port) -> NDArray[Any]:
    span = port.span
    missing = machine.dram_state[port.bank][span] != WRITTEN
    if np.count_nonzero(missing):
        raise MachineError(
            f"no instruction wrote {missing.sum():,} of the {port.size:,} bytes of output {port.index}, "
            f"the first of them at {place(port.bank, port.address + int(missing.argmax()))}"
        )
    values = machine.dram[port.bank][span].view(_little_endian(port))
    if port.scale is not None:
        with np.errstate(over="ignore"):
            real = (values.astype(np.float64) - port.zero_point) * port.scale
            return real.astype(np.float32).reshape(port.shape)
    return values.astype(port.dtype).reshape(port.shape)


def _quantise(values: NDArray[np.float32], port: Port) -> NDArray[np.float64]:
    """A float32 division, rounded with ties away from zero. Infinities saturate and NaN counts as 0."""
    with np.errstate(all="ignore"):
        steps = np.nan_to_num(values / np.float32(port.scale)).astype(np.float64)
    limits = np.iinfo(port.dtype)
    rounded = np.trunc(steps + np.copysign(0.5, steps))
    codes: NDArray[np.float64] = np.clip(rounded + port.zero_point, limits.min, limits.max)
    return codes


def _little_endian(port: Port) -> np.dtype[Any]:
    return np.dtype(port.dtype).newbyteorder("<")
