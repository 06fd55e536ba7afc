"""The compiler's state as text, after each kind of step, and its passes as a Graphviz drawing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from reference_compiler.ir.stage import Copy, Filter, Gather, Map, Stage
from reference_compiler.ir.task import LOCAL, Region
from reference_compiler.ir.unit import Unit
from reference_compiler.tflite.model import Operator, Tensor
from reference_compiler.tflite.operators import data_inputs


def _names(unit: Unit) -> dict[Tensor, str]:
    return {tensor: f"%{number}" for number, tensor in enumerate(unit.model.tensors)}


def _typed(tensor: Tensor) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}"


def _operator(operator: Operator, names: dict[Tensor, str]) -> str:
    outputs = ", ".join(f"{names[tensor]}: {_typed(tensor)}" for tensor in operator.outputs)
    call = f"{operator.name}({', '.join(names[tensor] for tensor in operator.inputs)})"
    return f"{outputs} = {call}" if outputs else call


def _heading(unit: Unit, number: int) -> str:
    return f"pass {number} ({' + '.join(unit.passes[number].names)})"


def operators(unit: Unit) -> Iterator[str]:
    names = _names(unit)
    yield from (f"input {names[tensor]}: {_typed(tensor)}" for tensor in unit.model.inputs)
    yield from (_operator(operator, names) for operator in unit.model.operators)
    yield from (f"output {names[tensor]}" for tensor in unit.model.outputs)


def passes(unit: Unit) -> Iterator[str]:
    names = _names(unit)
    for number, npu_pass in enumerate(unit.passes):
        yield _heading(unit, number)
        yield from (f"  {_operator(operator, names)}" for operator in npu_pass.operators)
    yield from (f"folded into its readers: {_operator(pad, names)}" for pad in unit.folded_pads.values())


def views(unit: Unit) -> Iterator[str]:
    for tensor, name in _names(unit).items():
        view = unit.views.get(tensor)
        if view is None:
            yield f"{name} is never in DRAM"
        elif tensor.data is None:
            yield (
                f"{name} has a buffer: {_typed(tensor)}" if view.buffer.name == name else f"{name} is {view}"
            )


def stages(unit: Unit) -> Iterator[str]:
    for number, npu_pass in enumerate(unit.passes):
        yield _heading(unit, number)
        for stage in npu_pass.stages:
            yield f"  {stage.output} = {_verb(stage)} {', '.join(map(str, stage.reads))}"


def _verb(stage: Stage) -> str:
    if isinstance(stage, Copy | Gather):
        return type(stage).__name__.lower()
    if isinstance(stage, Map):
        return f"reduce ({stage.reduction.combine.name.lower()})" if stage.reduction else "map"
    kind = "filter" if isinstance(stage.kernel, Filter) else f"{stage.kernel.value} pool"
    return f"{stage.rows.kernel}x{stage.columns.kernel} {kind}"


def cascades(unit: Unit) -> Iterator[str]:
    for cascade in unit.cascades:
        if cascade.on_chip:
            yield f"cascade in {len(cascade.stripes)} stripe(s), {len(cascade.pinned)} vectors pinned"
        indent = "  " * bool(cascade.on_chip)
        for member in cascade.members:
            pace = f", {member.pace.rows} rows a stripe, {member.pace.lead} ahead" if member.pace else ""
            yield f"{indent}{_verb(member.stage)} of {_heading(unit, member.npu_pass)}{pace}"
        for buffer, home in cascade.on_chip.items():
            place = _regions([Region(LOCAL, home.address, home.address + home.vectors)])
            notes = ", rolling" * bool(home.window) + ", also saved" * cascade.in_dram(buffer)
            yield f"{indent}{buffer.name}: {place}{notes}"


def dram(unit: Unit) -> Iterator[str]:
    for buffer, (bank, address) in unit.dram.addresses.items():
        yield f"{buffer.name}: {_regions([Region(bank, address, address + buffer.nbytes)])}"


def tasks(unit: Unit) -> Iterator[str]:
    for task in unit.tasks:
        yield (
            f"{task.kind:<12}  {_heading(unit, task.npu_pass)}  partition {task.partition}  "
            f"{task.instruction_count} instructions  reads {_regions(task.reads) or 'constants'}  "
            f"writes {_regions(task.writes) or 'accumulators'}"
        )


def _regions(regions: Iterable[Region]) -> str:
    return " ".join(
        f"{'local' if memory == LOCAL else f'dram{memory}'}[{start}:{stop}]"
        for memory, start, stop in sorted(regions)
    )


def dot(unit: Unit) -> Iterator[str]:
    """Each NPU pass is a box around its operators. A folded view is dashed."""
    model = unit.model
    nodes = {operator: f"op{number}" for number, operator in enumerate(model.operators)}
    sources = {tensor: nodes[operator] for tensor, operator in model.producers.items()}
    yield "digraph model {"
    yield "  node [shape=box];"
    for number, tensor in enumerate(model.inputs):
        sources[tensor] = f"input{number}"
        yield f'  input{number} [label="input {unit.inputs[number].index}", shape=ellipse];'
    folded = dict(nodes)
    for number, npu_pass in enumerate(unit.passes):
        yield f'  subgraph cluster_{number} {{\n    label="pass {number}";'
        yield from (
            f'    {folded.pop(operator)} [label="{operator.name}"];' for operator in npu_pass.operators
        )
        yield "  }"
    yield from (f'  {node} [label="{operator.name}", style=dashed];' for operator, node in folded.items())
    for operator, node in nodes.items():
        for tensor in data_inputs(operator):
            if tensor in sources:
                yield f'  {sources[tensor]} -> {node} [label="{_typed(tensor)}"];'
    for number, tensor in enumerate(model.outputs):
        yield f'  output{number} [label="output {number}", shape=ellipse];'
        yield f'  {sources[tensor]} -> output{number} [label="{_typed(tensor)}"];'
    yield "}"
