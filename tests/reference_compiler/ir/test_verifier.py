"""The IR is sound after every pass, and a broken pass is caught and named."""

from dataclasses import replace

import pytest

from npu_conformance import Graph
from npu_conformance.authoring.suite import builtin_specs
from reference_compiler import UnsupportedModel, driver
from reference_compiler.ir.dram import DramMap
from reference_compiler.ir.task import Kind
from reference_compiler.ir.unit import NpuPass
from reference_compiler.ir.verifier import BrokenIr


def test_smoke_leaves_sound_ir_after_every_pass():
    options, verified = driver.resolve_options(threads=2), 0
    specs = [spec for spec in builtin_specs("smoke") if spec.family != "converter"][::3]
    for spec in specs:
        try:
            driver.run_pipeline(spec.build().model, options, verify=True)
        except UnsupportedModel:
            continue
        verified += 1
    assert verified > 0.9 * len(specs)


def operators(unit, change):
    return replace(unit, model=replace(unit.model, operators=change(unit.model.operators)))


def last_stage(unit, change):
    *others, last = unit.passes
    return replace(unit, passes=(*others, replace(last, stages=change(last.stages[0]))))


def first_view(unit, **fields):
    tensor = unit.passes[0].main.output
    return replace(unit, views={**unit.views, tensor: unit.views[tensor]._replace(**fields)})


def packed_past_a_second_reader(unit):
    first, second, *rest = unit.passes
    return replace(unit, passes=(NpuPass(first.operators + second.operators), *rest))


def without(unit, kind):
    return replace(unit, tasks=tuple(task for task in unit.tasks if task.kind is not kind))


def at_one_address(unit):
    (cascade,) = unit.cascades
    homes = {buffer: replace(home, address=0) for buffer, home in cascade.on_chip.items()}
    return replace(unit, cascades=(replace(cascade, on_chip=homes),))


def loads_first(unit):
    return replace(unit, tasks=tuple(sorted(unit.tasks, key=lambda task: not task.kind.fills_local)))


BREAKAGES = [
    ("fold-shapes", lambda u: operators(u, lambda all: all[::-1]), r"ADD \(operator 0\)"),
    ("remove-dead-operators", lambda u: operators(u, lambda all: all[1:]), "TANH"),
    ("split-edges", lambda u: replace(u, inputs=()), "has no edge"),
    ("pack-passes", packed_past_a_second_reader, "which no earlier pass stores"),
    ("fold-padding", lambda u: replace(u, passes=u.passes[1:]), "CONV_2D is in 0 passes"),
    ("fold-views", lambda u: first_view(u, offset=1), "leaves its buffer"),
    ("fold-views", lambda u: first_view(u, shape=(1,)), "and its view is"),
    ("lower", lambda u: replace(u, passes=u.passes[::-1]), "before all of it is written"),
    ("lower", lambda u: last_stage(u, lambda stage: (stage, stage)), "for the second time"),
    ("lower", lambda u: last_stage(u, lambda stage: ()), "never written"),
    (
        "lower",
        lambda u: last_stage(u, lambda s: (replace(s, output=s.output.at([0])),)),
        "a Map of ADD makes",
    ),
    ("cascade", lambda u: replace(u, cascades=u.cascades[1:]), "do not hold the stages in order"),
    ("cascade", at_one_address, "overlap on the chip"),
    ("plan-dram", lambda u: replace(u, dram=DramMap(dict.fromkeys(u.dram.addresses, (0, 0)))), "overlap"),
    ("tile", lambda u: without(u, Kind.LOAD), "which nothing has filled"),
    ("tile", lambda u: without(u, Kind.SAVE), "saves nothing"),
    ("reorder-copies", lambda u: without(u, Kind.WEIGHTS), "a task was lost"),
    ("parallelize", loads_first, "on which it depends"),
]


@pytest.mark.parametrize(("name", "damage", "message"), BREAKAGES)
def test_a_broken_pass_is_named(monkeypatch, name, damage, message):
    g = Graph()
    x = g.conv2d(g.input((1, 6, 6, 4)), 4, 3)
    model = g.case(g.add(x, g.activation(x, "tanh"))).model
    pipeline = [
        step._replace(run=lambda unit, run=step.run: damage(run(unit))) if step.name == name else step
        for step in driver.PIPELINE
    ]
    monkeypatch.setattr(driver, "PIPELINE", pipeline)
    options = driver.resolve_options(threads=2, dram_latency=8, cascade=name == "cascade")
    with pytest.raises(BrokenIr, match=f"after {name}: .*{message}"):
        driver.run_pipeline(model, options, verify=True)
