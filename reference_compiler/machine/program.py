"""A compiled program, and its file."""

import base64
import json
import math
import struct
import zlib
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reference_compiler.machine.architecture import MAX_BANK_BYTES, Architecture
from reference_compiler.machine.costs import MAX_DRAM_LATENCY
from reference_compiler.machine.isa import INSTRUCTION_BYTES

FORMAT = 2
"""Format 1 has no variables, no labels of cascades and no Gather."""
MAX_INSTRUCTIONS = 2**24
MAX_RANK = 16
CONSTANTS_BANK = 1

_MAGIC = b"NPUPROG\0"
# The magic, the format, and the lengths of the description, code, constants and pass numbers that follow.
_HEADER = struct.Struct("<8sIIIII")
_JSON = json.JSONEncoder(separators=(",", ":"), default=lambda number: number.item())
_CHECKSUM = struct.Struct("<I")
_PASS_NUMBER = np.dtype("<u4")
_WHOLE = (int, np.integer)
_QUANTISED_TYPES = ("int8", "uint8", "int16", "uint16", "int32")
_PORT_TYPES = (*_QUANTISED_TYPES, "uint32", "int64", "uint64", "bool", "float16", "float32", "float64")


class InvalidProgram(ValueError):
    """The bytes are not a program file that this version reads, or the program contradicts itself."""


@dataclass(frozen=True)
class Port:
    """Where input, output or variable number `index` lies in DRAM: dense, row-major, little-endian.

    With a `scale`, the host's side is float32 and the host quantises or dequantises.
    """

    index: int
    shape: tuple[int, ...]
    dtype: str
    bank: int
    address: int
    scale: float | None = None
    zero_point: int = 0

    def __post_init__(self) -> None:
        _check_number("a port's index", self.index, 0, 2**31)
        if not isinstance(self.shape, tuple):
            raise InvalidProgram(f"a port's shape must be a tuple, not {self.shape!r}")
        _check_number("a port's rank", len(self.shape), 0, MAX_RANK)
        for extent in self.shape:
            _check_number("a port's extent", extent, 0, MAX_BANK_BYTES)
        _check_number("a port's size", math.prod(int(n) or 1 for n in self.shape), 1, MAX_BANK_BYTES)
        _check_number("a port's bank", self.bank, 0, 1)
        _check_number("a port's address", self.address, 0, MAX_BANK_BYTES)
        _check_number("a port's zero point", self.zero_point, -(2**31), 2**31 - 1)
        if self.dtype not in (_PORT_TYPES if self.scale is None else _QUANTISED_TYPES):
            raise InvalidProgram(f"a port cannot have the type {self.dtype!r} with the scale {self.scale}")
        if self.scale is not None and not 2.0**-149 <= self.scale < 2.0**127:
            raise InvalidProgram(f"a port's scale must be a positive float32, not {self.scale}")

    @property
    def host_dtype(self) -> str:
        return self.dtype if self.scale is None else "float32"

    @property
    def size(self) -> int:
        """In bytes of DRAM."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def span(self) -> slice:
        return slice(self.address, self.address + self.size)


@dataclass(frozen=True)
class PassLabel:
    """Names a pass in profiles. Execution never depends on it."""

    operators: tuple[str, ...]
    macs: int

    def __post_init__(self) -> None:
        _check_number("a pass's count of MACs", self.macs, 0, 2**63)
        if not all(isinstance(name, str) and name.isprintable() for name in self.operators):
            raise InvalidProgram(f"a pass's operators must be names, not {self.operators!r}")


@dataclass(frozen=True)
class CascadeLabel:
    """Likewise, passes that hand tensors on through local memory."""

    first_pass: int
    last_pass: int
    stripes: int
    buffers: int
    vectors: int
    """Of local memory, for those buffers and for the constants that stay."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            _check_number(f"a cascade's {name}", value, 0, 2**32)

    def __str__(self) -> str:
        how = f"in {self.stripes} stripes" if self.stripes > 1 else "whole"
        tensors = f"{self.buffers} tensor{'s' * (self.buffers > 1)}"
        passes = f"passes {self.first_pass} to {self.last_pass}"
        return f"{passes}, {how}, {tensors} on the chip, {self.vectors:,} vectors"


@dataclass(frozen=True, repr=False)
class Program:
    """A compiled model: all that the emulator needs but the inputs.

    Get one from `compile_model` or `Program.from_bytes`, and give it to `run_program`.
    """

    architecture: Architecture
    code: bytes
    constants: bytes
    """Read-only, in DRAM bank 1 at `constants_address`."""
    constants_address: int
    dram_used: tuple[int, int]
    """The program addresses only so many bytes of each bank."""
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    labels: tuple[PassLabel, ...] = ()
    pass_of: bytes = b""
    """For each instruction the number of its label, as uint32. May be empty."""
    dram_latency: int = 1
    variables: tuple[Port, ...] = ()
    """What lasts from one run to the next."""
    initial_state: bytes = b""
    """The bytes of the variables before the first run, one after another."""
    cascades: tuple[CascadeLabel, ...] = ()

    def __post_init__(self) -> None:
        if len(self.code) % INSTRUCTION_BYTES:
            raise InvalidProgram(
                f"{len(self.code)} bytes of code are not a whole number of "
                f"{INSTRUCTION_BYTES}-byte instructions"
            )
        _check_number("the number of instructions", self.instruction_count, 0, MAX_INSTRUCTIONS)
        _check_number("dram_latency", self.dram_latency, 1, MAX_DRAM_LATENCY)
        self._check_dram()
        self._check_ports()

    def __repr__(self) -> str:
        return (
            f"<Program for {self.architecture.name}: {self.instruction_count} instructions, "
            f"{len(self.labels)} passes, {len(self.constants)} bytes of constants>"
        )

    @property
    def instruction_count(self) -> int:
        """How many instructions `code` holds."""
        return len(self.code) // INSTRUCTION_BYTES

    @property
    def passes(self) -> tuple[tuple[str, ...], ...]:
        """For each NPU pass, the names of the TFLite operators that it computes."""
        return tuple(label.operators for label in self.labels)

    @property
    def constants_span(self) -> slice:
        """The bytes of their DRAM bank that `constants` take."""
        return slice(self.constants_address, self.constants_address + len(self.constants))

    def pass_numbers(self) -> NDArray[np.int64] | None:
        """Each instruction's index into `labels`, or None if the labels do not fit the code."""
        if not self.code or len(self.pass_of) != self.instruction_count * _PASS_NUMBER.itemsize:
            return None
        numbers = np.frombuffer(self.pass_of, _PASS_NUMBER).astype(np.int64)
        return numbers if numbers.max() < len(self.labels) else None

    def to_bytes(self) -> bytes:
        """Returns the content of a program file, as `npuc compile` writes it."""
        description = {
            "architecture": vars(self.architecture),
            "constants_address": self.constants_address,
            "dram_used": self.dram_used,
            "dram_latency": self.dram_latency,
            "inputs": [vars(port) for port in self.inputs],
            "outputs": [vars(port) for port in self.outputs],
            "labels": [vars(label) for label in self.labels],
            "cascades": [vars(label) for label in self.cascades],
            "variables": [vars(port) for port in self.variables],
            "initial_state": base64.b64encode(self.initial_state).decode(),
        }
        text = _JSON.encode(description)
        sections = (text.encode(), self.code, self.constants, self.pass_of)
        body = b"".join((_HEADER.pack(_MAGIC, FORMAT, *map(len, sections)), *sections))
        return body + _CHECKSUM.pack(zlib.crc32(body))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Program":
        """Returns the program in `data`, which `to_bytes` or `npuc compile` wrote.

        Raises:
            InvalidProgram: The data are truncated, corrupt, of another format version, or no program at all.
        """
        text, code, constants, pass_of = _sections(data)
        try:
            description = json.loads(text)
            return cls(
                architecture=Architecture(**description["architecture"]),
                code=code,
                constants=constants,
                constants_address=description["constants_address"],
                dram_used=tuple(description["dram_used"]),
                inputs=tuple(Port(**_with_tuples(port)) for port in description["inputs"]),
                outputs=tuple(Port(**_with_tuples(port)) for port in description["outputs"]),
                labels=tuple(PassLabel(**_with_tuples(label)) for label in description["labels"]),
                pass_of=pass_of,
                dram_latency=description["dram_latency"],
                variables=tuple(Port(**_with_tuples(port)) for port in description.get("variables", ())),
                cascades=tuple(CascadeLabel(**label) for label in description.get("cascades", ())),
                initial_state=base64.b64decode(description.get("initial_state", "")),
            )
        except KeyError as error:
            raise InvalidProgram(f"the program file is corrupt: its description lacks {error}") from None
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise InvalidProgram(f"the program file is corrupt: {error}") from None

    def _check_dram(self) -> None:
        _check_number("the number of DRAM banks", len(self.dram_used), 2, 2)
        for bank, available in enumerate(self.architecture.dram_bytes):
            _check_number(f"the bytes used of DRAM bank {bank}", self.dram_used[bank], 0, available)
        _check_number("the address of the constants", self.constants_address, 0, MAX_BANK_BYTES)
        if self.constants:
            _check_number("the end of the constants", self.constants_span.stop, 0, self.dram_used[1])

    def _check_ports(self) -> None:
        for role, ports in (("input", self.inputs), ("output", self.outputs), ("variable", self.variables)):
            for port in ports:
                _check_number(f"the end of {role} {port.index}", port.span.stop, 0, self.dram_used[port.bank])
            _check_number(f"the bytes of all {role}s", sum(port.size for port in ports), 0, MAX_BANK_BYTES)
        if sorted(port.index for port in self.outputs) != list(range(len(self.outputs))):
            raise InvalidProgram("the outputs must be numbered from 0, with one port each")
        kinds = {(port.index, port.shape, port.host_dtype) for port in self.inputs}
        if sorted(index for index, _, _ in kinds) != list(range(len(kinds))):
            raise InvalidProgram("the inputs must be numbered from 0, with one shape and host type each")
        constants = self.constants_span
        if len(self.initial_state) != sum(port.size for port in self.variables):
            raise InvalidProgram("the initial state must have the size of the variables")
        for role, port in (*zip(repeat("input"), self.inputs), *zip(repeat("variable"), self.variables)):
            overlap = min(port.span.stop, constants.stop) - max(port.address, constants.start)
            if port.bank == CONSTANTS_BANK and overlap > 0:
                raise InvalidProgram(f"{role} {port.index} overlaps the constants")


def _check_number(what: str, value: object, low: int, high: int) -> None:
    if not (isinstance(value, _WHOLE) and low <= value <= high) or isinstance(value, bool):
        raise InvalidProgram(f"{what} must be a whole number from {low:,} to {high:,}, not {value!r}")


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}


def _sections(data: bytes) -> list[bytes]:
    if not data:
        raise InvalidProgram("not a program file: it is empty")
    if data[4:8] == b"TFL3":
        raise InvalidProgram("not a program file but a TFLite model: compile it first, with `npuc compile`")
    if data[:24] == b"version https://git-lfs.":
        raise InvalidProgram("not a program file but a Git LFS pointer: fetch it with `git lfs pull`")
    if not _MAGIC.startswith(data[: len(_MAGIC)]):
        raise InvalidProgram("not a program file: `npuc compile` did not write it")
    if len(data) < _HEADER.size:
        raise InvalidProgram(f"the program file is truncated: it has only {len(data)} bytes")
    _, version, *lengths = _HEADER.unpack_from(data)
    if not 1 <= version <= FORMAT:
        raise InvalidProgram(
            f"the program file has format {version}, and this version reads formats 1 to {FORMAT}: "
            "compile the model again"
        )
    end = _HEADER.size + sum(lengths)
    if len(data) != end + _CHECKSUM.size:
        cause = "truncated" if len(data) < end + _CHECKSUM.size else "corrupt"
        raise InvalidProgram(
            f"the program file is {cause}: it has {len(data):,} bytes, "
            f"and its header says {end + _CHECKSUM.size:,}"
        )
    view = memoryview(data)
    if (zlib.crc32(view[:end]),) != _CHECKSUM.unpack_from(data, end):
        raise InvalidProgram("the program file is corrupt: its checksum does not match")
    sections, start = [], _HEADER.size
    for length in lengths:
        sections.append(bytes(view[start : start + length]))
        start += length
    return sections
