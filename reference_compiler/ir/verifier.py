"""What must hold of the graph, the NPU passes, the views, the stages, DRAM and the tasks.

Each check takes the unit before and after a compiler pass. They work the facts out anew, and on purpose
share no code with the passes.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from reference_compiler.ir.stage import Copy, Gather, Map, Stage, WindowStage
from reference_compiler.ir.task import LOCAL, Kind, Task
from reference_compiler.ir.unit import Unit
from reference_compiler.ir.view import Buffer, View, dense_strides
from reference_compiler.tflite.model import Array, InvalidModel, Tensor
from reference_compiler.tflite.validation import validate

Problems = Iterator[str]


class BrokenIr(Exception):
    """A compiler pass left the IR against its rules. That is a bug of the compiler, whatever the model."""


def graph(before: Unit, after: Unit) -> Problems:
    try:
        validate(after.model)
    except InvalidModel as error:
        yield str(error)
    if [t.shape for t in before.model.outputs] != [t.shape for t in after.model.outputs]:
        yield "the model's outputs have changed"


def live_graph(before: Unit, after: Unit) -> Problems:
    yield from graph(before, after)
    model = after.model
    for operator in model.operators:
        needed = any(model.consumers[tensor] or tensor in model.outputs for tensor in operator.outputs)
        if not needed and not any(tensor.variable for tensor in operator.inputs):
            yield f"nothing needs {operator.name}"


def edges(before: Unit, after: Unit) -> Problems:
    yield from live_graph(before, after)
    for given, split in ((before.model.inputs, after.inputs), (before.model.outputs, after.outputs)):
        if {edge.index for edge in split} != set(range(len(given))):
            yield "an input or output of the model has no edge"
    for edge in after.outputs:
        if edge.tensor not in after.model.producers:
            yield f"no operator writes output {edge.index}"


def passes(_: Unit, unit: Unit) -> Problems:
    placed = Counter(operator for npu_pass in unit.passes for operator in npu_pass.operators)
    placed.update(unit.folded_pads.values())
    for operator in unit.model.operators:
        if placed[operator] != 1:
            yield f"{operator.name} is in {placed[operator]} passes"
    stored = {
        *unit.model.inputs,
        *unit.variables,
        *(tensor for tensor in unit.model.tensors if tensor.data is not None),
    }
    for npu_pass in unit.passes:
        for tensor in _read_by(unit, npu_pass.main.inputs):
            if tensor not in stored:
                yield f"{npu_pass.main.name} reads {tensor.name!r}, which no earlier pass stores"
        for earlier, later in itertools.pairwise(npu_pass.operators):
            if later.inputs != earlier.outputs:
                yield f"{later.name} is packed after {earlier.name}, whose output is not its one input"
        stored.update(npu_pass.outputs)
    for tensor in unit.model.outputs:
        if tensor not in stored:
            yield f"no pass stores the output {tensor.name!r}"


def views(before: Unit, unit: Unit) -> Problems:
    yield from passes(before, unit)
    for npu_pass in unit.passes:
        for tensor in (*_read_by(unit, npu_pass.main.inputs), *npu_pass.outputs):
            view = unit.views.get(tensor)
            if view is None or (view.shape, view.dtype) != (tensor.shape, tensor.dtype):
                yield f"{tensor.name!r} is {tensor.dtype}{list(tensor.shape)}, and its view is {view}"
            elif not _is_inside(view):
                yield f"{view} leaves its buffer"
    for edge in (*unit.inputs, *unit.outputs):
        view = unit.views.get(edge.tensor)
        if view is None or view.offset or view.strides != dense_strides(view.shape):
            yield f"the host needs {edge.tensor.name!r} dense, and its view is {view}"


def stages(_: Unit, unit: Unit) -> Problems:
    """Follows each element: it is written before it is read, and only once unless it is scratch or state."""
    of_tensors = {view.buffer for tensor, view in unit.views.items() if not tensor.variable}
    written: dict[Buffer, Array] = {}

    def state(buffer: Buffer) -> Array:
        return written.setdefault(buffer, np.full(buffer.size, buffer.data is not None))

    for tensor in (*unit.model.inputs, *unit.variables):
        state(unit.views[tensor].buffer)[:] = True
    for npu_pass in unit.passes:
        for stage in npu_pass.stages:
            where = f"a {type(stage).__name__} of {npu_pass.main.name}"
            if not _shapes_agree(stage):
                yield f"{where} makes {stage.output} of {', '.join(map(str, stage.reads))}"
            if outside := [view for view in (*stage.reads, stage.output) if not _is_inside(view)]:
                yield f"in {where}, {outside[0]} leaves its buffer"
                continue
            for view in stage.reads:
                if not state(view.buffer)[_elements(view)].all():
                    yield f"{where} reads {view} before all of it is written"
            flags = state(stage.output.buffer)
            before = flags if stage.output.buffer in of_tensors else np.zeros_like(flags)
            these = np.zeros_like(flags)
            these[_elements(stage.output)] = True
            if np.count_nonzero(these & ~before) != stage.output.size:
                yield f"{where} writes an element of {stage.output} for the second time"
            flags |= these
    for edge in unit.outputs:
        if not state(unit.views[edge.tensor].buffer).all():
            yield f"part of output {edge.index} is never written"


def cascades(_: Unit, unit: Unit) -> Problems:
    """Each stage and each of its rows runs once, and what stays on the chip does not overlap."""
    stages = [stage for npu_pass in unit.passes for stage in npu_pass.stages]
    if [member.stage for cascade in unit.cascades for member in cascade.members] != stages:
        yield "the cascades do not hold the stages in order"
    for cascade in unit.cascades:
        for pace, output in ((m.pace, m.stage.output) for m in cascade.members if m.pace):
            rows = [row for stripe in cascade.stripes for row in pace.stripe(stripe, output.shape[1])]
            if rows != list(range(output.shape[1])):
                yield f"the stripes do not cover {output}"
        inside = [{view.buffer for view in (*m.stage.reads, m.stage.output)} for m in cascade.members]
        for one, other in itertools.combinations(cascade.on_chip.values(), 2):
            first, second = (
                [t for t, used in enumerate(inside) if home.buffer in used] for home in (one, other)
            )
            together = len(cascade.stripes) > 1 or (first[0] <= second[-1] and second[0] <= first[-1])
            if together and -one.vectors < one.address - other.address < other.vectors:
                yield f"{one.buffer.name} and {other.buffer.name} are alive together and overlap on the chip"


def dram(_: Unit, unit: Unit) -> Problems:
    """Two buffers share a byte only if one is dead before the other's first stage."""
    users = [[unit.views[tensor] for tensor in (*unit.model.inputs, *unit.variables)]]
    for cascade in unit.cascades:
        step = len(cascade.members) if cascade.members[0].pace else 1
        for first in range(0, len(cascade.members), step):
            views = (
                view
                for m in cascade.members[first : first + step]
                for view in (*m.stage.reads, m.stage.output)
            )
            users.append([view for view in views if cascade.in_dram(view.buffer)])
    users += [[unit.views[tensor] for tensor in (*unit.model.outputs, *unit.variables)]]
    times: dict[Buffer, list[int]] = defaultdict(list)
    for time, used in enumerate(users):
        for view in used:
            if view.buffer.data is None and view.buffer.size:
                times[view.buffer].append(time)
    if homeless := [buffer for buffer in times if buffer not in unit.dram.addresses]:
        yield f"{homeless[0].name} has no address"
        return
    placed = sorted(times, key=unit.dram.addresses.__getitem__)
    for position, buffer in enumerate(placed):
        bank, start = unit.dram.addresses[buffer]
        if start < 0 or start + buffer.nbytes > unit.options.architecture.dram_bytes[bank]:
            yield f"{buffer.name} leaves bank {bank}"
        for other in placed[position + 1 :]:
            if unit.dram.addresses[other] >= (bank, start + buffer.nbytes):
                break
            if times[buffer][0] <= times[other][-1] and times[other][0] <= times[buffer][-1]:
                yield f"{buffer.name} and {other.name} are alive together and overlap in bank {bank}"


def tasks(_: Unit, unit: Unit) -> Problems:
    sizes = {LOCAL: unit.options.architecture.local_depth, **dict(enumerate(unit.dram.used))}
    filled = np.zeros(sizes[LOCAL], bool)
    for task in unit.tasks:
        for memory, start, stop in (*task.reads, *task.writes):
            if not 0 <= start <= stop <= sizes[memory]:
                yield f"{_name(task)} touches {start} to {stop} of a memory of {sizes[memory]}"
        for memory, start, stop in task.writes:
            if memory == LOCAL:
                filled[start:stop] = True
        for memory, start, stop in task.reads:
            # A region is a hull, and may hold parts of a buffer that later stages write.
            if memory == LOCAL and not filled[start:stop].any():
                yield f"{_name(task)} reads local memory at {start}, which nothing has filled"
    saving = {
        m.npu_pass for each in unit.cascades for m in each.members if each.in_dram(m.stage.output.buffer)
    }
    if {task.npu_pass for task in unit.tasks if task.kind is Kind.SAVE} != saving:
        yield "a pass saves nothing"


def order(before: Unit, after: Unit) -> Problems:
    """The same tasks, with each pair that depends on one another still in its order."""
    if Counter(before.tasks) != Counter(after.tasks):
        yield "a task was lost or added"
        return
    was = {task: position for position, task in enumerate(before.tasks)}
    seen: list[Task] = []
    for task in after.tasks:
        position = len(seen)
        while position and was[risen := seen[position - 1]] > was[task]:
            position -= 1
            if risen.conflicts(task) or risen.kind is task.kind is Kind.COMPUTE:
                yield f"{_name(risen)} went in front of {_name(task)}, on which it depends"
        seen.insert(position, task)


def _read_by(unit: Unit, inputs: tuple[Tensor, ...]) -> list[Tensor]:
    return [unit.folded_pads[t].inputs[0] if t in unit.folded_pads else t for t in inputs]


def _is_inside(view: View) -> bool:
    low, high = view.span()
    return not view.size or (low >= 0 and high <= view.buffer.size)


def _elements(view: View) -> Array:
    """Broadcast axes are counted once."""
    steps = zip(view.shape, view.strides, strict=True)
    axes = [np.arange(size if stride else min(size, 1)) * stride for size, stride in steps]
    return np.asarray(sum(np.ix_(*axes), view.offset))


def _shapes_agree(stage: Stage) -> bool:
    shape = stage.output.shape
    match stage:
        case Copy(source):
            return source.shape == shape
        case Gather(source, indices):
            return shape == (source.shape[0], *indices.shape, source.shape[2])
        case Map(operands, reduction=None):
            return all(view.shape == shape for view in operands)
        case Map(operands):
            whole = operands[0].shape
            kept = len(whole) == len(shape) and all(n in (1, m) for n, m in zip(shape, whole, strict=True))
            return kept and all(view.shape == whole for view in operands)
        case WindowStage(source, _, rows, columns):
            reads = (shape[0], rows.input, columns.input)
            return source.shape[:3] == reads and shape[1:3] == (rows.output, columns.output)


def _name(task: Task) -> str:
    return f"the {task.kind} task of partition {task.partition}"
