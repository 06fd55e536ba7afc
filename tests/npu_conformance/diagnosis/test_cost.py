"""Large cases: the same diagnosis, from a bounded amount of work."""

from dataclasses import replace

import numpy as np
import pytest

from npu_conformance import Graph
from npu_conformance.authoring.suite import builtin_specs
from npu_conformance.backends.faulty.fault import Fault
from npu_conformance.diagnosis import cost, locate, shrink
from npu_conformance.diagnosis.diagnose import Diagnostician
from npu_conformance.diagnosis.explain import _is_modelled, explain, fitting, pieces
from npu_conformance.diagnosis.explain.difference import Difference
from npu_conformance.diagnosis.explain.hypothesis import Experiment
from npu_conformance.evaluator import KERNELS, Rules, evaluate, operands_of
from npu_conformance.oracles import load_oracle
from reference_compiler.tflite.reader import read_model

IMAGE = (1, 192, 192, 8)
LARGE = {
    "conv": lambda g: g.conv2d(g.input(IMAGE), filters=8, kernel=3),
    "depthwise": lambda g: g.depthwise_conv2d(g.input(IMAGE), kernel=3),
    "transpose_conv": lambda g: g.transpose_conv(g.input((1, 96, 96, 4)), filters=8, kernel=3, stride=2),
    "fully_connected": lambda g: g.fully_connected(g.input((2, 256)), units=2048),
    "batch_matmul": lambda g: g.batch_matmul(g.input((2, 400, 16)), g.input((2, 16, 400))),
    "pool": lambda g: g.average_pool2d(g.input(IMAGE), kernel=3),
    "mean": lambda g: g.mean(g.input((1, 1024, 64, 8)), axes=2),
    "add": lambda g: g.add(g.input(IMAGE), g.input((8,))),
    "tanh": lambda g: g.activation(g.input(IMAGE), "tanh"),
    "softmax": lambda g: g.softmax(g.input((4000, 100))),
}


def case_of(build):
    g = Graph(seed="large")
    return g.case(build(g), id="large")


@pytest.mark.parametrize("name", LARGE)
def test_one_wrong_value_is_placed_without_computing_the_whole_operator_for_each_cause(name, monkeypatch):
    case = case_of(LARGE[name])
    model, runs = read_model(case.model), case.runs[:1]
    ((right,),) = expected = load_oracle("litert").run(case.model, runs)
    place, wrong = [2 * size // 3 for size in right.shape], right.copy()
    wrong[tuple(place)] ^= 16
    (operator,) = model.operators
    kernel, sizes = KERNELS[operator.name], []

    def counted(piece, *rest):
        sizes.append(piece.output.size)
        return kernel(piece, *rest)

    monkeypatch.setitem(KERNELS, operator.name, counted)
    assert explain(model, runs, expected, [(wrong,)], "litert").where == f"at {place} only"
    assert sum(size >= right.size for size in sizes) <= 4 < len(sizes)


@pytest.mark.parametrize(
    ("suite", "step"), [("smoke", 17), pytest.param("standard", 11, marks=pytest.mark.full)]
)
def test_a_piece_has_the_values_that_each_mistake_gives_the_whole(monkeypatch, suite, step):
    monkeypatch.setattr(pieces, "PIECE_WORK", 0)
    monkeypatch.setattr(pieces, "_FEWEST_VALUES", 6)
    random, cut = np.random.RandomState(0), 0
    for spec in builtin_specs(suite)[::step]:
        case = spec.build()
        model = read_model(case.model)
        operator = model.operators[0]
        if case.stateful or not _is_modelled(operator):
            continue
        if len(operator.outputs) > 1 or not 0 < operator.output.size < 5000:
            continue
        operands = operands_of(operator, dict(zip(model.inputs, case.runs[0], strict=True)))
        experiment = Experiment(operator, operands, Rules(), evaluate(operator, operands))
        wrong = experiment.expected[0].copy()
        wrong.flat[random.choice([0, -1, random.randint(wrong.size)])] = 77
        if np.array_equal(wrong, experiment.expected[0]):
            wrong.flat[0] = not wrong.flat[0]
        difference = Difference(experiment.expected[0][None], wrong[None])
        piece = pieces.piece_of([experiment], difference)
        cut += piece.small is not None
        difference.__dict__["largest"] = 1  # So that the rules of rounding are tried too.
        for hypothesis in fitting._hypotheses(operator, difference):
            try:
                with np.errstate(all="ignore"):
                    whole = hypothesis.predict(experiment)[0].reshape(wrong.shape)
            except fitting._MISFITS:
                continue
            miss = fitting._distance_on(replace(piece, actual=(whole[piece.box],)), hypothesis)
            assert miss == 0, (spec.id, hypothesis.condition, hypothesis.variant)
    assert cut > 5


@pytest.fixture
def spent(monkeypatch, faulty):
    """Counts small models as large, and lists the work of each model that the backend is given."""
    for module, name in ((shrink, "LARGE"), (locate, "LARGE"), (cost, "_FREE"), (cost, "_LEAST_ALLOWANCE")):
        monkeypatch.setattr(module, name, 2**14)
    runner, amounts = faulty("conv-pads-with-zero"), []
    execute = runner.execute

    def counted(case):
        amounts.append(cost.work(read_model(case.model), len(case.runs)))
        return execute(case)

    monkeypatch.setattr(runner, "execute", counted)
    return amounts


def off_by_one(step):
    return step.right ^ 1


@pytest.mark.parametrize(("least", "multiple"), [(0, 1), (128 * 128, 3)], ids=["any-size", "only-large"])
def test_shrinking_a_large_case_takes_a_few_runs_of_it_at_most(faulty, spent, least, multiple):
    runner = faulty(Fault("", "", ("CONV_2D",), "", lambda s: s.op.output.size >= 4 * least, off_by_one))
    diagnostician = Diagnostician(runner)
    trial = runner.judge(case_of(lambda g: g.conv2d(g.input((1, 128, 128, 2)), filters=4, kernel=3)))
    whole, (diagnosis, location) = spent[0], diagnostician.diagnose(trial)
    spent.clear()
    smallest = diagnostician.reproduce(diagnosis, location.trial, 100)
    assert sum(amount for amount in spent if amount > cost._FREE) <= multiple * whole
    assert smallest.verdict.outcome == "mismatch"
    assert least or smallest.case.runs[0][0].size <= shrink.READABLE


def test_a_group_in_a_large_model_is_found_on_small_tensors_and_reported_at_full_size(faulty, spent):
    def build(g):
        x = g.input((1, 128, 128, 1))
        for index in range(16):
            x = g.activation(x, "tanh") if index == 8 else g.max_pool2d(x, kernel=1)
        return x

    def after_a_pool(step):
        return step.model.producers.get(step.op.inputs[0]) is not None

    runner, steps = faulty(Fault("", "", ("TANH",), "", after_a_pool, off_by_one)), []
    trial = runner.judge(case_of(build))
    diagnosis, location = Diagnostician(runner, steps.append).diagnose(trial)
    assert (diagnosis.kind, location.indices) == ("fusion", (7, 8))
    assert location.model.inputs[0].shape == (1, 128, 128, 1)
    # The failure itself, each operator alone, all of them in a new file, and little else.
    assert sum(spent) < 4 * spent[0]
    assert "trying operator 8 alone, of 16" in steps
