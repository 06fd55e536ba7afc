"""A run on users' models passes only if one was checked whole, and says how many were not."""

import pytest

from npu_conformance.core.errors import BadInput
from npu_conformance.reporting.markdown import markdown
from npu_conformance.reporting.merge import Part, merge
from npu_conformance.reporting.publishing import save_unless_unsound
from npu_conformance.reporting.report import Report
from npu_conformance.reporting.terminal import summary
from tests.npu_conformance.reporting.samples import results, verdict

LAYER = verdict("a[layer0-add]", family="models")


def whole(case_id, outcome="unsupported", **fields):
    return verdict(case_id, outcome, family="models", **fields)


@pytest.mark.parametrize(
    ("wholes", "status", "count"),
    [
        ([whole("a", "exact")], "passed", "0 of 1 model"),
        ([whole("a", "compiled")], "passed", "0 of 1 model"),
        ([whole("a", "mismatch", known_failure="no outputs")], "passed", "1 of 1 model"),
        (
            [whole("a", "exact", cpu_operators=("CONV_2D",), cpu_count=3, operator_count=3)],
            "failed",
            "1 of 1 model",
        ),
        (
            [whole("a", "exact", cpu_operators=("CONV_2D",), cpu_count=1, operator_count=3)],
            "passed",
            "0 of 1 model",
        ),
        ([whole("a", stage="oracle")], "failed", "1 of 1 model"),
        ([whole("a", stage="compile")], "failed", "1 of 1 model"),
        ([whole("a", stage="supports")], "passed", "1 of 1 model"),
        ([whole("a", stage="compile", known_failure="no LSTM")], "passed", "1 of 1 model"),
        ([whole("a", "crash", known_failure="too deep")], "passed", "1 of 1 model"),
        ([whole("a", stage="supports"), whole("b", stage="oracle")], "failed", "2 of 2 models"),
        ([whole("a", "exact"), whole("b")], "passed", "1 of 2 models"),
        ([whole("a", "exact"), whole("a@decode")], "failed", "1 of 1 model"),
        ([whole("a", "exact"), whole("a@decode", stage="supports")], "passed", "1 of 1 model"),
    ],
)
def test_status_and_closing_line(wholes, status, count):
    report = Report(results(verdict("built_in"), LAYER, *wholes, models=tuple(v.id for v in wholes)))
    (closing,) = [line.text for line in summary(report) if line.text.startswith("Conformance")]
    assert closing.startswith(f"Conformance {status}:")
    assert closing.endswith(f"; {count} not checked whole")
    assert f"; {count} not checked whole" in markdown(report)


def test_one_layer_can_be_replayed_and_the_line_says_what_that_leaves_out():
    report = Report(results(LAYER, models=("a",), narrowed=True))
    assert (report.status, report.tally) == ("passed", "1 exact; 1 of 1 model not checked whole")


def test_a_model_of_the_fixture_is_counted_and_fails_nothing():
    report = Report(results(LAYER, whole("a"), selected=()))
    assert report.status == "passed"
    assert report.tally.endswith("1 of 1 model not checked whole")


@pytest.mark.parametrize(("other", "status"), [("exact", "passed"), ("unsupported", "failed")])
def test_a_shard_leaves_to_the_merge_what_another_may_have_checked(tmp_path, other, status):
    run = {"models": ("a", "b"), "selected": ("a", LAYER.id, "b")}
    shards = [
        results(whole("a"), LAYER, shard=(1, 2), **run),
        results(whole("b", other), shard=(2, 2), **run),
    ]
    assert [Report(shard).status for shard in shards] == ["passed", "passed"]
    assert Report(shards[0]).tally.endswith("1 of 1 model not checked whole")
    assert Report(merge([Part(tmp_path, shard) for shard in shards])).status == status


def test_no_baseline_is_saved(tmp_path):
    with pytest.raises(BadInput, match="not saved, because no model was checked whole"):
        save_unless_unsound(Report(results(whole("a"), LAYER, models=("a",))), tmp_path / "base.json", None)
    assert not (tmp_path / "base.json").exists()


@pytest.mark.parametrize(("outcome", "status"), [("exact", "passed"), ("unsupported", "failed")])
def test_a_model_that_is_checked_as_far_as_its_custom_operators_passes_and_says_so(outcome, status):
    head = whole("a[before3-decoder]", outcome)
    report = Report(results(LAYER, whole("a", stage="oracle"), head, models=("a",)))
    text = "\n".join(line.text for line in summary(report))
    assert f"Conformance {status}" in text
    assert "1 of 1 model not checked whole" in text
    assert ("as far as a custom operator" in text) == (outcome == "exact")
