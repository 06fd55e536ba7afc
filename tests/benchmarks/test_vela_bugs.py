"""The scoring of the benchmark on real bugs, on made-up fixes and reports."""

from dataclasses import replace

import pytest

from benchmarks.vela_bugs import __main__ as command
from benchmarks.vela_bugs.failures import of_search, of_suite
from benchmarks.vela_bugs.fixes import Fix, published_fixes, read_fixes
from benchmarks.vela_bugs.releases import RELEASES, SURVEYED, around, order
from benchmarks.vela_bugs.scoring import Failure, caught
from benchmarks.vela_bugs.signature import Signature, Subject, symptom
from benchmarks.vela_bugs.table import Score, by_name, table
from npu_conformance import Graph
from npu_conformance.authoring.suite import builtin_specs
from npu_conformance.core.errors import BadInput
from npu_conformance.core.folder import write_job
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


def conv(activation=None, batch=1):
    g = Graph(seed="bugs", runs=1)
    x = g.conv2d(g.input((batch, 6, 6, 3)), filters=4, kernel=3)
    return g.case(g.activation(x, activation) if activation else x)


def fix(*chain, also=(), symptoms=("values",), unread=False, name="T-1", **more):
    chain, also = (tuple(Condition.of(**each) for each in part) for part in (chain, also))
    return Fix(
        name, "abc", f"about {name}", "3.1.0", "3.4.0", Signature(symptoms, chain, also, **more), unread
    )


def score(fixes, *cases):
    """Each case has its verdicts by the release from which they hold. It was found on 3.1.0."""
    histories = {Failure("3.1.0", history["3.1.0"], case): history for case, history in cases}

    def rerun(release, failures):
        return [
            histories[each][max((r for r in histories[each] if order(r) <= order(release)), key=order)]
            for each in failures
        ]

    return set(caught(fixes, list(histories), "ethos-u55-128", rerun))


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
    assert not score([bug], (conv("tanh"), {"3.1.0": WRONG, "3.4.0": EXACT}))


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


def test_candidates_beyond_the_first_round_are_tried():
    bug = fix(CONV)
    stubborn = [(conv(), {"3.1.0": WRONG})] * 20
    assert score([bug], *stubborn, (conv("tanh"), {"3.1.0": WRONG, "3.4.0": EXACT})) == {bug}


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [
        (Verdict("a", Outcome.ERROR, "NPU_OP_POOL at 0x10 reads its IFM", stage="run"), "values"),
        (Verdict("a", Outcome.ERROR, "LiteRT cannot run ADD", stage="run"), "compile"),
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


def test_a_report_gives_each_failure_once_and_only_with_the_case_that_ran(capsys):
    first, second, third = builtin_specs("smoke")[:3]
    wrong = [replace(WRONG, id=spec.id, digest=spec.build().digest) for spec in (first, second)]
    verdicts = [wrong[0], wrong[0].under("size"), wrong[1].under("size"), replace(WRONG, id=third.id)]
    assert [each.verdict.id for each in of_suite("3.1.0", verdicts)] == [first.id, f"{second.id}:size"]
    assert "1 failures on 3.1.0 are left out" in capsys.readouterr().err


def test_a_search_gives_its_case_folders(tmp_path):
    case = replace(conv(), id="found")
    write_job(tmp_path / "found", case, read_model(case.model), {})
    (failure,) = of_search("3.1.0", tmp_path, [WRONG, replace(WRONG, reproducer="found")])
    assert failure.case.digest == case.digest


def test_the_table_counts_the_parts_apart_and_names_no_unread_bug():
    listed, missed, unread = fix(CONV), fix(CONV, name="T-2"), fix(CONV, name="T-3", unread=True)
    fixes, failure = [listed, missed, unread], Failure("3.1.0", WRONG, conv())
    scores = {"standard": Score({listed: failure}, True), "search": Score({unread: failure}, False)}
    assert table(fixes, scores).splitlines()[2:5] == [
        "| listed (2) | 1 (50%) | 0 (0%)* | 1 (50%)* |",
        "| unread (1) | 0 (0%) | 1 (100%)* | 1 (100%)* |",
        "| all (3) | 1 (33%) | 1 (33%)* | 2 (67%)* |",
    ]
    assert "missed  T-2" in by_name(fixes, scores)
    assert "T-3" not in by_name(fixes, scores) + repr(scores)
    assert "caught  T-3" in by_name(fixes, scores, name_unread=True)


def test_the_published_list_can_be_scored():
    """It asserts on counts, so that a failure shows nothing of an unread entry."""
    fixes = published_fixes()
    total, ids, unread = len(fixes), len({each.id for each in fixes}), sum(each.unread for each in fixes)
    surveyed = sum(any(map(each.is_missing_from, SURVEYED)) for each in fixes)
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


@pytest.mark.parametrize(
    ("flag", "message"), [("--no-run", "no finished report"), ("--old-python=no/python", "see --old-python")]
)
def test_the_command_says_why_it_has_no_table(tmp_path, capsys, flag, message):
    assert command.main([str(tmp_path), flag]) == 2
    assert message in capsys.readouterr().err
