"""Runs a model that Vela has compiled, in one arena as TFLite Micro does. It needs no Vela."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from npu_conformance.backends.vela.cpu import CpuOperators
from npu_conformance.backends.vela.state import ON_RESOURCES, NotEmulated, Resources, blank
from npu_conformance.core.case import Run
from npu_conformance.ethos_u.errors import InvalidPayload, ProgramFault
from npu_conformance.ethos_u.memory import MemoryRegion, Store
from npu_conformance.ethos_u.payload import Payload, read_payload
from npu_conformance.ethos_u.program import LoadedStream
from npu_conformance.ethos_u.rules import Reading
from reference_compiler.tflite import schema
from reference_compiler.tflite.model import Array, InvalidModel, Model, Operator, Tensor
from reference_compiler.tflite.reader import open_model, read_numbered

NPU_OPERATOR = "ethos-u"

_METADATA_SLOT = 6
_ALLOCATION = "OfflineMemoryAllocation"
_LARGEST_MEMORY = 2**31


def cpu_operators(model: Model) -> tuple[str, ...]:
    return tuple(operator.name for operator in model.operators if operator.name != NPU_OPERATOR)


def is_from_vela(data: bytes) -> bool:
    root, _ = open_model(data)
    return any(entry.string(0) == _ALLOCATION for entry in root.tables(_METADATA_SLOT))


def payload_of(operator: Operator) -> Payload:
    if len(operator.inputs) < 4 or (data := operator.inputs[0].data) is None:
        raise InvalidPayload("it lacks the payload, constants, scratch and fast scratch that come first")
    return read_payload(data.tobytes())


@contextmanager
def about_operator(model: Model, index: int) -> Iterator[None]:
    """Offsets start again in each stream, so an error in one of several operators must say which."""
    try:
        yield
    except (InvalidPayload, ProgramFault) as error:
        if len(model.operators) == 1:
            raise
        raise type(error)(f"in operator {index} of the compiled model, {error}") from None


class VelaModel:
    """Raises InvalidModel, InvalidPayload or ProgramFault, here or in `run`."""

    def __init__(self, data: bytes, reading: Reading | None = None) -> None:
        self.reading = reading or Reading()
        self.model, tensors = read_numbered(data)
        self._offsets = _offsets(data, tensors, self.model)
        self._arena = Store(_checked_size(max((at + t.nbytes for t, at in self._offsets.items()), default=0)))
        self._fast: dict[Tensor, MemoryRegion] = {}
        self._programs: dict[int, LoadedStream] = {}
        parts: dict[Tensor, Array] = {}
        for index, operator in enumerate(self.model.operators):
            if operator.name == NPU_OPERATOR:
                with about_operator(self.model, index):
                    payload = payload_of(operator)
                    self._programs[index] = LoadedStream(payload, self._regions(operator), self.reading)
                    self._check_outputs(index, parts)
        self._cpu = CpuOperators(data)
        self._numbers = {tensor: number for number, tensor in enumerate(tensors)}
        self._resources = Resources()
        self._state = [tensor for tensor in self._offsets if tensor.variable]
        for tensor in self._state:
            self._put(tensor, blank(tensor))

    def run(self, inputs: Sequence[Array], progress: Callable[[int, int], None] | None = None) -> Run:
        """Each inference starts with nothing written but the model's state, as the last one left it."""
        self._check_inputs(inputs)
        for store in (self._arena, *(region.store for region in self._fast.values())):
            store.forget()
        for tensor in self._state:
            self._arena.keep(self._offsets[tensor], tensor.nbytes)
        for tensor, values in zip(self.model.inputs, inputs, strict=True):
            self._put(tensor, values)

        done, total = itertools.count(1), sum(len(program.operations) for program in self._programs.values())
        for index, operator in enumerate(self.model.operators):
            with about_operator(self.model, index):
                if index in self._programs:
                    self._programs[index].run(lambda: progress(next(done), total) if progress else None)
                elif operator.name in ON_RESOURCES:
                    assigned = [
                        self._get(each, f"input 1 of {operator.name}") for each in operator.inputs[1:]
                    ]
                    if (read := self._resources.run(operator, *assigned)) is not None:
                        self._put(operator.output, read)
                else:
                    self._run_on_cpu(index, operator)
        return tuple(self._get(tensor, f"output {index}") for index, tensor in enumerate(self.model.outputs))

    @cached_property
    def signals(self) -> tuple[str, ...]:
        found = {signal for program in self._programs.values() for signal in program.signals()}
        if len(self._programs) > 1:
            found.add("several NPU operators")
        return tuple(sorted(found))

    def _check_outputs(self, index: int, parts: dict[Tensor, Array]) -> None:
        """What an earlier tensor left in an output's place does not count, unless the two are one.

        Several operators may each write part of a concatenation, and all list it as an output. `parts` has
        what they have written so far, and the last of them must complete it.
        """
        operator, program = self.model.operators[index], self._programs[index]
        self._arena.forget()
        program.mark_writes()
        given = {(self._offsets[t], t.nbytes) for t in operator.inputs[4:] if t.data is None}
        later = {t for o in self.model.operators[index + 1 :] if o.name == NPU_OPERATOR for t in o.outputs}
        for position, tensor in enumerate(operator.outputs):
            if tensor.data is None and (self._offsets[tensor], tensor.nbytes) not in given:
                written = self._arena.written[self._offsets[tensor] :][: tensor.nbytes]
                if tensor in parts:
                    written |= parts[tensor]
                if tensor in later:
                    parts[tensor] = written.copy()
                else:
                    self._require(tensor, f"NPU_OP_STOP leaves output {position} unwritten")
        finished = [tensor for tensor in operator.outputs if tensor not in later]
        lasting = [*finished, *(tensor for tensor in self._offsets if tensor.variable)]
        spans = {t: range(self._offsets[t], self._offsets[t] + t.nbytes) for t in lasting if t.data is None}
        if found := program.leftover(self._arena, list(spans.values())):
            writer, address = found
            for position, tensor in enumerate(operator.outputs):
                if address in spans.get(tensor, ()):
                    raise ProgramFault(
                        f"NPU_OP_STOP leaves output {position} unwritten: address {address:#x} of the arena "
                        f"still holds part of an intermediate map, from {writer.command}"
                    )

    def _check_inputs(self, inputs: Sequence[Array]) -> None:
        if len(inputs) != len(self.model.inputs):
            raise InvalidModel(
                f"the compiled model takes {len(self.model.inputs)} input(s), not {len(inputs)}"
            )
        for index, (tensor, values) in enumerate(zip(self.model.inputs, inputs, strict=True)):
            if (values.dtype.name, values.shape) != (tensor.dtype, tensor.shape):
                raise InvalidModel(
                    f"input {index} of the compiled model is {tensor.dtype} of shape {tensor.shape}, "
                    f"not {values.dtype} of shape {values.shape}"
                )

    def _regions(self, operator: Operator) -> dict[int, MemoryRegion]:
        _, constants, scratch, fast, *_ = operator.inputs
        # The driver points region 2 at dedicated SRAM where there is any. Where there is none, Vela either
        # names one tensor twice or does not use the region.
        if fast is not scratch and fast not in self._fast:
            self._fast[fast] = MemoryRegion.blank(_checked_size(_bytes(fast)))
        regions = [
            self._fast[fast] if position == 2 and fast is not scratch else self._region(tensor)
            for position, tensor in enumerate(
                (constants, scratch, fast, *operator.inputs[4:], *operator.outputs)
            )
        ]
        return dict(enumerate(regions[:8]))

    def _region(self, tensor: Tensor) -> MemoryRegion:
        if tensor.data is not None:
            return MemoryRegion.constant(tensor.data.tobytes())
        return MemoryRegion(self._arena, self._offsets[tensor], tensor.nbytes)

    def _run_on_cpu(self, index: int, operator: Operator) -> None:
        inputs = {
            self._numbers[tensor]: self._get(tensor, f"input {position} of {operator.name}")
            for position, tensor in enumerate(operator.inputs)
            if tensor.data is None and not tensor.variable
        }
        for tensor, values in zip(operator.outputs, self._cpu.run(index, operator.name, inputs), strict=True):
            if values.nbytes != tensor.nbytes:
                raise InvalidModel(
                    f"{operator.name} gives an output of shape {values.shape} on the CPU, "
                    f"and the compiled model has room for {tensor.shape}"
                )
            self._put(tensor, values)

    def _put(self, tensor: Tensor, values: Array) -> None:
        if tensor.data is None:
            self._arena.put(self._offsets[tensor], np.asarray(values, tensor.dtype).tobytes())

    def _require(self, tensor: Tensor, problem: str) -> None:
        if tensor.data is None:
            start = self._offsets[tensor]
            written = self._arena.written[start : start + tensor.nbytes]
            if missing := written.size - np.count_nonzero(written):
                raise ProgramFault(
                    f"{problem}: {missing:,} of its {written.size:,} bytes, "
                    f"from address {start + int(written.argmin()):#x} of the arena"
                )

    def _get(self, tensor: Tensor, role: str) -> Array:
        if tensor.data is not None:
            return tensor.data
        self._require(tensor, f"nothing wrote {role}")
        content = self._arena.data[self._offsets[tensor] :][: tensor.nbytes]
        return content.copy().view(tensor.dtype).reshape(tensor.shape)


def _bytes(tensor: Tensor) -> int:
    if tensor.dtype not in schema.NUMERIC_TYPES:
        raise InvalidModel(f"tensor {tensor.name[:60]!r} is of type {tensor.dtype}, which is not emulated")
    return tensor.nbytes


def _checked_size(size: int) -> int:
    if size > _LARGEST_MEMORY:
        raise InvalidModel(f"the model needs {size:,} bytes of memory, and the limit is {_LARGEST_MEMORY:,}")
    return size


def _offsets(data: bytes, tensors: Sequence[Tensor], model: Model) -> dict[Tensor, int]:
    """Where Vela has put each tensor that is no constant. Those that it left to the runtime follow them."""
    root, _ = open_model(data)
    starts = {body for each in model.operators if each.name == "CALL_ONCE" for body in each.subgraphs}
    if root.count(schema.ModelSlot.SUBGRAPHS) > 1 + len(starts):
        raise NotEmulated("the model has several subgraphs, and only one is emulated")
    buffers = root.tables(schema.ModelSlot.BUFFERS)
    planned: dict[Tensor, int] = {}
    for entry in root.tables(_METADATA_SLOT):
        if entry.string(0) == _ALLOCATION and (index := entry.scalar(1, "I")) < len(buffers):
            start, size = buffers[index].span(schema.BufferSlot.DATA, 1)
            words = np.frombuffer(data, "<i4", size // 4, start)[3:].tolist()
            planned = {tensor: offset for tensor, offset in zip(tensors, words, strict=False) if offset >= 0}
    if not planned and len(cpu_operators(model)) < len(model.operators):
        raise InvalidModel(f"the model lacks the {_ALLOCATION} metadata, which says where its tensors lie")

    sizes = {
        tensor: _bytes(tensor)
        for tensor in model.tensors
        if tensor.data is None and tensor.dtype != "resource"
    }
    offsets = {tensor: planned[tensor] for tensor in sizes if tensor in planned}
    end = max((offset + sizes[tensor] for tensor, offset in offsets.items()), default=0)
    for tensor in [tensor for tensor in sizes if tensor not in offsets]:
        offsets[tensor] = end + -end % 16
        end = offsets[tensor] + sizes[tensor]
    return offsets
