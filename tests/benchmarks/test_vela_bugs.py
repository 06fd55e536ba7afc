"""The scoring of the benchmark on real bugs, on made-up fixes and reports."""

from dataclasses import dataclass, field, replace
from unittest.mock import Mock

import pytest

from benchmarks.vela_bugs import __main__ as command
from benchmarks.vela_bugs.candidates import Entry, examined
from benchmarks.vela_bugs.columns import findings, selected
from benchmarks.vela_bugs.fixes import Fix, published_fixes, read_fixes
from benchmarks.vela_bugs.releases import RELEASES, SEARCHED, around, order
from benchmarks.vela_bugs.scoring import Plan, Result, caught
from benchmarks.vela_bugs.signature import Signature, Subject, symptom
from benchmarks.vela_bugs.table import by_name, table
from benchmarks.vela_bugs.verdicts import Setup
from npu_conformance import Graph
from npu_conformance.authoring.suite import builtin_specs
from npu_conformance.core.case import Case
from npu_conformance.core.errors import BadInput
from npu_conformance.core.verdict import Outcome, Verdict
from npu_conformance.features.conditions import Condition
from reference_compiler.tflite.reader import read_model
from tests.reference_compiler.tflite.samples import delay

EXACT = Verdict("case", Outcome.EXACT, max_error=0)
WRONG = Verdict("case", Outcome.MISMATCH, stage="compare", max_error=40)
ONE_STEP = replace(WRONG, max_error=1)
CONV, TANH = {"operator": "CONV_2D"}, {"operator": "TANH"}


def crash(line=7, error="IndexError"):
    printed = f'  File "/env/vela/scheduler.py", line {line}, in plan\n{error}'
    return Verdict("case", Outcome.ERROR, error, stage="compile", backend_output=printed)


def conv(activation=None, batch=1, seed="bugs"):
    g = Graph(seed=seed, runs=1)
    x = g.conv2d(g.input((batch, 6, 6, 3)), filters=4, kernel=3)
    return g.case(g.activation(x, activation) if activation else x)


def fix(*chain, also=(), symptoms=("values",), unread=False, name="T-1", **more):
    chain, also = (tuple(Condition.of(**each) for each in part) for part in (chain, also))
    return Fix(
        name, "abc", f"about {name}", "3.1.0", "3.4.0", Signature(symptoms, chain, also, **more), unread
    )


@dataclass(frozen=True)
class MadeUp(Entry):
    built: Case | None = field(default=None, compare=False)

    def case(self):
        return self.built


PLAN = Plan(["vela-u55-128"], ["litert"])


def results(
    fixes, cases, plan=PLAN, configurations=("default",), only=lambda setup: True, kept=(), found_on=None
):
    """Each case has its verdicts by the release from which they hold, in `only` some setups."""
    histories = {case.digest: history for case, history in cases}
    candidates = [examined(MadeUp("", configurations, found_on, case), fixes) for case, _ in cases]

    def verdict_on(release, setup, candidate):
        history = histories[candidate.digest] if only(setup) else {"3.1.0": EXACT}
        since = max((each for each in history if order(each) <= order(release)), key=order)
        return history[since].under(setup.configuration)

    return dict(caught(fixes, candidates, plan, verdict_on, lambda _, __, each: each.case() in kept))


def score(fixes, *cases, **more):
    return {bug for bug, result in results(fixes, cases, **more).items() if result.witness}


@pytest.mark.parametrize(
    ("history", "counts"),
    [
        ({"3.4.0": EXACT}, True),
        ({"3.4.0": ONE_STEP}, True),
        ({}, False),
        ({"3.3.0": EXACT}, False),
        ({"3.5.0": EXACT}, False),
        ({"3.3.0": crash(), "3.4.0": EXACT}, False),
        ({"3.4.0": crash(), "3.5.0": EXACT}, False),
        ({"3.4.0": Verdict("case", Outcome.UNSUPPORTED)}, False),
    ],
    ids=["gone", "one step left", "stays", "early", "late", "another bug", "hidden", "not run"],
)
def test_a_failure_must_end_at_the_release_of_the_fix(history, counts):
    bug = fix(CONV)
    assert score([bug], (conv(), {"3.1.0": WRONG, **history})) == ({bug} if counts else set())


def test_a_crash_that_uncovers_another_bug_counts_only_if_the_case_comes_right():
    bug, history = fix(CONV, symptoms=("compile",)), {"3.1.0": crash(), "3.4.0": WRONG}
    assert score([bug], (conv(), history | {"4.1.0": EXACT})) == {bug}
    assert not score([bug], (conv(), history))


def test_a_rounding_bug_must_become_exact():
    bug = fix(CONV, symptoms=("rounding",))
    assert score([bug], (conv(), {"3.1.0": ONE_STEP, "3.4.0": EXACT})) == {bug}
    assert not score([bug], (conv(), {"3.1.0": ONE_STEP}))


@pytest.mark.parametrize(
    "bug",
    [
        fix(TANH, CONV),
        fix(CONV | {"dtype": "int16"}),
        fix(CONV, also=(CONV,)),
        fix(CONV, symptoms=("compile", "rounding")),
        fix(CONV, message="IndexError"),
        fix(CONV, configuration=("size",)),
        fix(CONV, accelerator="ethos-u65-*"),
        fix(CONV | {"on_cpu": True}),
        replace(fix(CONV), since="3.2.0"),
    ],
    ids=["order", "type", "second", "symptom", "message", "configuration", "accelerator", "cpu", "release"],
)
def test_a_failure_outside_the_signature_does_not_count(bug):
    assert not score([bug], (conv("tanh"), {"3.1.0": WRONG, "3.4.0": EXACT}), found_on="3.1.0")


def test_the_later_release_may_tell_what_belongs_on_the_cpu():
    bug, passed = fix(CONV, TANH | {"on_cpu": True}), replace(EXACT, cpu_operators=("TANH",))
    assert score([bug], (conv("tanh"), {"3.1.0": WRONG, "3.4.0": passed})) == {bug}


def test_a_failure_counts_for_the_most_specific_fix_alone():
    general, specific, level = fix(CONV), fix(CONV, TANH), fix(TANH)
    failure = (conv("tanh"), {"3.1.0": WRONG, "3.4.0": EXACT})
    assert score([general, specific], failure) == {specific}
    assert not score([general, level], failure)


@pytest.mark.parametrize(("line", "count"), [(7, 1), (8, 2)])
def test_one_crash_counts_for_one_fix_however_many_cases_meet_it(line, count):
    fixes = [fix(CONV | {"batch": batch}, symptoms=("compile",)) for batch in (1, ">1")]
    first = (conv(), {"3.1.0": crash(7), "3.4.0": EXACT})
    assert len(score(fixes, first, (conv(batch=2), {"3.1.0": crash(line), "3.4.0": EXACT}))) == count


def test_every_case_that_fits_is_tried_unless_there_is_a_limit():
    bug = fix(CONV)
    cases = sorted((conv(seed=str(n)) for n in range(5)), key=lambda case: case.digest)
    stubborn = [(case, {"3.1.0": WRONG}) for case in cases[:-1]]
    last = (cases[-1], {"3.1.0": WRONG, "3.4.0": EXACT})
    assert score([bug], *stubborn, last) == {bug}
    assert results([bug], [*stubborn, last], replace(PLAN, most=4)) == {bug: Result(cut_short=True)}
    assert score([bug], *stubborn, last, plan=replace(PLAN, most=0), kept=cases[-1:]) == {bug}
    assert results([bug], stubborn, replace(PLAN, most=4)) == {bug: Result()}


def test_a_bug_of_a_configuration_must_not_show_alike_without_it():
    bug, failure = fix(CONV, configuration=("size",)), (conv(), {"3.1.0": WRONG, "3.4.0": EXACT})
    both = {"configurations": ("default", "size")}
    assert score([bug], failure, only=lambda setup: setup.configuration == "size", **both) == {bug}
    assert not score([bug], failure, **both)
    assert not score([bug], failure, only=lambda setup: setup.configuration == "size")


def test_a_second_target_and_oracle_are_tried_too():
    plan = Plan(["vela-u55-128", "vela-u65-512"], ["litert", "tflite-micro"])
    wrong, off = ((conv(), {"3.1.0": verdict, "3.4.0": EXACT}) for verdict in (WRONG, ONE_STEP))
    on_u65 = {"plan": plan, "only": lambda setup: setup.target == "vela-u65-512"}
    on_micro = {"plan": plan, "only": lambda setup: setup.oracle == "tflite-micro"}
    assert score([fix(CONV, accelerator="ethos-u65-*")], wrong, **on_u65)
    assert score([fix(CONV, symptoms=("rounding",))], off, **on_micro)
    assert score([fix(CONV)], wrong, **on_u65)
    assert not score([fix(CONV, accelerator="ethos-u65-*")], wrong, plan=plan)
    assert not score([fix(CONV)], wrong, **on_micro)
    assert not score([fix(CONV)], wrong, found_on="3.1.0", **on_u65)
    on_cpu = (conv(), {"3.1.0": replace(ONE_STEP, cpu_operators=("CONV_2D",)), "3.4.0": EXACT})
    assert not score([fix(CONV, symptoms=("rounding",))], on_cpu, **on_micro)


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [
        (Verdict("a", Outcome.ERROR, "NPU_OP_POOL at 0x10 reads its IFM", stage="run"), "values"),
        (Verdict("a", Outcome.ERROR, "LiteRT cannot run ADD", stage="run"), "compile"),
        (Verdict("a", Outcome.ERROR, "the compiled model takes 1 input(s), not 2", stage="run"), "compile"),
        (Verdict("a", Outcome.ERROR, "the payload is for ethos-u55-512", stage="run"), None),
        (crash(error="contains operator code '150' which is currently not supported"), None),
        (Verdict("a", Outcome.MISMATCH, "output 0 has the wrong shape", stage="compare"), None),
        (Verdict("a", Outcome.TIMEOUT, stage="compile"), None),
        (Verdict("a", Outcome.CRASH, stage="oracle"), None),
    ],
)
def test_symptoms(verdict, expected):
    assert symptom(verdict) == expected


def test_a_condition_takes_the_suite_s_features_and_further_words():
    subject = Subject(read_model(conv("relu", batch=2).model))
    wanted = {"operator": ["ADD", "CONV_2D"], "batch": ">1", "channels": "<=3", "clamp": "RELU", "stride": 1}
    assert fix(wanted).signature.fits_model(subject)
    assert not fix(wanted | {"output_width": ">6"}).signature.fits_model(subject)
    assert not fix({"operator": "RELU", "stride": ">0"}).signature.fits_model(subject)


def test_a_model_with_operators_that_have_no_operands_can_be_a_subject():
    assert fix({"operator": "READ_VARIABLE", "output_rank": 4}).signature.fits_model(Subject(delay()))


def test_a_column_has_the_cases_that_pytest_selects(tmp_path):
    pytest.importorskip("ethosu.vela")
    assert selected("smoke", tmp_path) == [Entry(spec.id, ("default",)) for spec in builtin_specs("smoke")]


def test_a_search_gives_its_case_folders(tmp_path, monkeypatch):
    verdicts = [WRONG, replace(WRONG, reproducer="found").under("size")]
    monkeypatch.setattr("benchmarks.vela_bugs.columns.load_results", lambda path: Mock(verdicts=verdicts))
    assert list(findings("3.1.0", tmp_path)) == [Entry(tmp_path / "found", ("size",), "3.1.0")]


def test_the_table_counts_the_parts_apart_and_names_no_unread_bug():
    listed, missed, unread = fix(CONV), fix(CONV, name="T-2"), fix(CONV, name="T-3", unread=True)
    fixes, found = [listed, missed, unread], Result((Setup("vela-u55-128", "litert"), WRONG))
    scores = {
        "standard": {"T-1": found, "T-2": Result(cut_short=True), "T-3": Result()},
        "search": {"T-1": Result(), "T-2": Result(), "T-3": found},
    }
    assert table(fixes, scores).splitlines()[2:5] == [
        "| listed (2) | 1 (50%)* | 0 (0%) | 1 (50%)* |",
        "| unread (1) | 0 (0%) | 1 (100%) | 1 (100%) |",
        "| all (3) | 1 (33%)* | 1 (33%) | 2 (67%)* |",
    ]
    assert "missed  T-2" in by_name(fixes, scores)
    assert "T-3" not in by_name(fixes, scores) + repr(fixes)
    assert "caught  T-3" in by_name(fixes, scores, name_unread=True)


def test_the_published_list_can_be_scored():
    """It asserts on counts, so that a failure shows nothing of an unread entry."""
    fixes = published_fixes()
    total, ids, unread = len(fixes), len({each.id for each in fixes}), sum(each.unread for each in fixes)
    surveyed = sum(any(map(each.is_missing_from, SEARCHED)) for each in fixes)
    bracketed = sum(each.is_missing_from(around(each.fixed_in)[0]) for each in fixes)
    assert total == ids == surveyed == bracketed >= 40
    assert unread == total // 3


def test_a_release_that_is_not_installed_is_passed_over():
    assert "4.0.0" not in RELEASES
    assert around("4.0.0") == ("3.12.0", "4.1.0")


def test_a_misspelt_word_is_refused(tmp_path):
    (path := tmp_path / "fixes.toml").write_text(
        '[[fix]]\n[fix.signature]\nsymptoms = ["values"]\nchain = [{ operater = "ADD" }]'
    )
    with pytest.raises(BadInput, match="fix 1: unknown word 'operater'"):
        read_fixes(path)


def test_the_command_says_why_it_has_no_table(tmp_path, capsys):
    assert command.main([str(tmp_path), "--old-python=no/python"]) == 2
    assert "see --old-python" in capsys.readouterr().err
