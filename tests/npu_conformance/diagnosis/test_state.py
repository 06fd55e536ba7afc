"""Models with state. Wrong outputs come from the faulty backends, or from LiteRT used wrongly."""

from dataclasses import replace

import numpy as np
import pytest

from npu_conformance import Graph
from npu_conformance.backends.faulty.fault import Fault
from npu_conformance.core.execution import Execution
from npu_conformance.core.folder import write_case_folder
from npu_conformance.diagnosis import standalone
from npu_conformance.diagnosis.diagnose import Diagnostician
from npu_conformance.diagnosis.exhibits import Exhibit
from npu_conformance.diagnosis.explain import state
from npu_conformance.judging.compare_outputs import same_outputs
from npu_conformance.oracles import load_oracle
from reference_compiler.tflite.model import Model
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.writer import write_model

LITERT = load_oracle("litert")


def lstm(g, batch=2):
    return g.lstm(g.input((batch, 2, 6)), 8, zero_point=-20)


def svdf(g):
    return g.svdf(g.input((2, 6)), 8, memory=3)


def streaming(g):
    x = g.input((1, 1, 2, 4))
    for _ in range(2):
        x = g.conv2d(g.delay_line(x, 2, axis=1), filters=4, kernel=(3, 1), padding="valid")
    return x


def delay(g):
    return g.previous(g.input((1, 16)))


def case_of(build):
    g = Graph(seed="state", runs=8)
    return g.case(build(g), id="state")


def diagnosed(runner, case):
    trial = runner.judge(case)
    assert trial.verdict.outcome == "mismatch"
    return Diagnostician(runner).diagnose(trial)


@pytest.fixture
def misusing(faulty, monkeypatch):
    """A runner whose backend is this function of a case. It takes no other models, like a recording."""

    def install(outputs, runs_any_model=False):
        runner = faulty("state-is-lost")
        monkeypatch.setattr(runner, "execute", lambda case: Execution(tuple(outputs(case))))
        monkeypatch.setattr(runner, "runs_any_model", runs_any_model)
        return runner

    return install


@pytest.mark.parametrize(
    ("fault", "build", "finding", "operator"),
    [
        ("state-is-lost", lstm, state.LOST, "UNIDIRECTIONAL_SEQUENCE_LSTM"),
        ("state-is-lost", streaming, state.LOST, "READ_VARIABLE"),
        ("state-starts-as-zero-bytes", lstm, state.NOT_INITIALISED, "UNIDIRECTIONAL_SEQUENCE_LSTM"),
        ("state-starts-as-zero-bytes", streaming, state.NOT_INITIALISED, "READ_VARIABLE"),
        ("batch-rows-share-state", svdf, state.SHARED_BY_ROWS, "SVDF"),
        ("variables-share-buffer", streaming, state.SHARED_BY_VARIABLES, "READ_VARIABLE"),
        ("assignment-overtakes-read", streaming, state.TOO_EARLY, "READ_VARIABLE"),
    ],
)
def test_each_fault_is_located_and_named(faulty, fault, build, finding, operator):
    found, location = diagnosed(faulty(fault), case_of(build))
    assert (found.kind, found.finding, found.operator, found.rivals) == ("state", finding, operator, ())
    assert found.text.startswith("exact if")
    assert "CONV_2D" not in location.trial.verdict.operators


@pytest.mark.parametrize(("fault", "build"), [("state-is-lost", lstm), ("assignment-overtakes-read", delay)])
def test_a_reproducer_is_a_smaller_sequence_with_the_same_cause(faulty, fault, build):
    runner = faulty(fault)
    found, location = diagnosed(runner, case_of(build))
    smallest = Diagnostician(runner).reproduce(found, location.trial, 8)
    assert smallest.case.sequence
    assert len(smallest.case.runs) < len(location.trial.case.runs)
    assert len(smallest.case.model) < len(location.trial.case.model)
    assert all(map(same_outputs, smallest.expected, LITERT.run(smallest.case.model, smallest.case.runs)))
    assert diagnosed(runner, smallest.case)[0].finding == found.finding


@pytest.mark.parametrize("afresh", [False, True])
def test_the_script_in_a_reproducer_runs_a_sequence_only_if_it_is_one(tmp_path, afresh):
    case = replace(case_of(svdf), afresh=afresh)
    outputs = LITERT.run(case.model, case.runs, afresh)
    write_case_folder(tmp_path / "case", case, outputs, {"name": "litert", "version": ""}, {}, outputs)
    assert standalone.main(tmp_path / "case") == 0


def test_lost_state_is_proven_by_the_oracle_alone(misusing, monkeypatch):
    monkeypatch.setattr(state, "can_evaluate", lambda operator: False)
    runner = misusing(lambda case: LITERT.run(case.model, case.runs, afresh=True))
    found = diagnosed(runner, case_of(streaming))[0]
    assert (found.kind, found.text) == ("state", "exact if every run starts from the initial state")


def test_lost_state_is_found_in_a_backend_that_also_rounds_its_own_way(misusing):
    random = np.random.RandomState(0)

    def outputs(case):
        return [
            (y ^ (random.rand(*y.shape) < 0.2),) for (y,) in LITERT.run(case.model, case.runs, afresh=True)
        ]

    assert diagnosed(misusing(outputs), case_of(svdf))[0].text.startswith(
        "within one step if every run starts"
    )


def test_rows_that_take_turns_with_one_state(misusing):
    model = read_model(case_of(lstm).model)
    (op,) = model.operators
    rows = {t: replace(t, shape=(1, *t.shape[1:])) for t in (*op.inputs, op.output) if t.data is None}
    one = replace(op, inputs=tuple(rows.get(t, t) for t in op.inputs), outputs=(rows[op.output],))

    def outputs(case):
        infer = LITERT.start(write_model(Model((one,), one.inputs[:1], one.outputs)))
        return [(np.concatenate([infer((row[None],))[0] for row in x]),) for (x,) in case.runs]

    assert "take turns" in diagnosed(misusing(outputs), case_of(lstm))[0].text


def test_operators_that_are_scheduled_by_their_tensors_alone(misusing):
    """As Vela 5.2 leaves them."""

    def outputs(case):
        model = read_model(case.model)
        call, handle, read, assign = model.operators
        return LITERT.run(write_model(replace(model, operators=(handle, assign, call, read))), case.runs)

    found = diagnosed(misusing(outputs), case_of(delay))[0]
    assert found.finding == state.TOO_EARLY
    assert found.text.endswith("its value is ready, and CALL_ONCE runs only after ASSIGN_VARIABLE")


def test_the_cause_is_the_whole_models_where_a_variable_alone_shows_another(misusing):
    def outputs(case):
        if len(read_model(case.model).operators) == 4:
            return case.runs
        return LITERT.run(case.model, case.runs, afresh=True)

    assert diagnosed(misusing(outputs, runs_any_model=True), case_of(streaming))[0].finding == state.LOST


def test_a_variable_that_fails_only_alone_is_not_blamed_for_rounding(misusing):
    def outputs(case):
        operators = read_model(case.model).operators
        if len(operators) == 4:
            return case.runs
        return [(y ^ (operators[-1].name == "CONV_2D"),) for y, *_ in LITERT.run(case.model, case.runs)]

    assert diagnosed(misusing(outputs, runs_any_model=True), case_of(streaming))[0].operator == "CONV_2D"


def test_an_output_that_is_never_stored_is_not_put_down_to_its_variable(faulty):
    def total(g):
        variable = g.variable((2, 5), dtype="integer")
        g.assign(variable, y := g.add(g.read(variable), g.input((2, 5), dtype="integer")))
        return y

    assert diagnosed(faulty("intermediate-output-not-stored"), case_of(total))[0].kind == "fusion"


def test_state_that_outlives_the_compiled_model(misusing):
    runner = misusing(lambda case: LITERT.run(case.model, case.runs * 2)[len(case.runs) :])
    assert diagnosed(runner, case_of(svdf))[0].finding == state.NOT_INITIALISED


@pytest.mark.parametrize(("build", "kind"), [(delay, "state"), (svdf, "unknown")])
def test_state_that_starts_as_garbage_is_claimed_only_where_no_arithmetic_could_be_wrong(
    misusing, build, kind
):
    runner = misusing(lambda case: LITERT.run(case.model, case.runs[3:5] + case.runs)[2:])
    found = diagnosed(runner, case_of(build))[0]
    assert (found.kind, "the initial state reaches" in found.text) == (kind, True)


@pytest.mark.parametrize(
    ("fault", "build", "kind", "operator"),
    [
        (Fault("", "", ("SVDF",), "", lambda s: True, lambda s: s.right ^ 32), svdf, "unknown", "SVDF"),
        (
            "conv-wraps-before-clamp",
            lambda g: g.conv2d(streaming(g), 4, 1, scale=1e-4),
            "saturation",
            "CONV_2D",
        ),
    ],
)
def test_a_backend_that_keeps_state_is_blamed_neither_for_it_nor_for_a_race(
    faulty, fault, build, kind, operator
):
    found = diagnosed(faulty(fault), case_of(build))[0]
    assert (found.kind, found.operator) == (kind, operator)


def test_a_race_in_a_sequence_is_still_a_race(faulty):
    def racing(step):
        return step.right ^ np.random.RandomState(step.inference).randint(0, 64, step.y.shape)

    runner = faulty(Fault("", "", ("SVDF",), "", lambda s: True, racing))
    found, location = diagnosed(runner, case_of(svdf))
    assert found.kind == "nondeterministic"
    longer = Diagnostician(runner).reproduce(found, location.trial, 0)
    assert len(longer.expected) == 32
    assert all(map(same_outputs, longer.expected, LITERT.run(longer.case.model, longer.case.runs)))


@pytest.mark.parametrize("afresh", [False, True])
def test_a_waiting_failure_keeps_whether_it_is_a_sequence(faulty, afresh):
    trial = faulty("state-starts-as-zero-bytes").judge(replace(case_of(delay), afresh=afresh))
    assert Exhibit.unpack(Exhibit(trial).pack()).trial.case.sequence != afresh
