"""support.md claims no more than the cases show."""

from pathlib import Path

import pytest

from npu_conformance.core.verdict import Diagnosis
from npu_conformance.reporting.publishing import withdraw_report, write_report
from npu_conformance.reporting.report import Report
from npu_conformance.reporting.results import load_results
from npu_conformance.reporting.support_matrix import support_matrix
from tests.npu_conformance.reporting.samples import results, verdict


def case(name, outcome, *lines, **fields):
    operators = tuple(dict.fromkeys(line.split()[0] for line in lines))
    return verdict(name, outcome, operators=operators, features=lines, operator_count=len(lines), **fields)


def rows(*cases, operator="CONV_2D"):
    """The operator's row of the matrix, and then its rows of details."""
    lines = support_matrix(Report(results(*cases))).splitlines()
    return [
        [cell.strip() for cell in line.split("|")[2:-1]]
        for line in lines
        if line.startswith(f"| {operator} |")
    ]


def test_each_result_has_its_bound_or_its_condition():
    matrix, *details = rows(
        *(case(f"right{index}", "exact", f"CONV_2D channels={index + 1}") for index in range(12)),
        case("noise", "mismatch", "CONV_2D", max_error=1),
        case("deep", "within_tolerance", "CONV_2D", "ADD", max_error=17),
        *(case(f"batch{n}", "mismatch", f"CONV_2D batch={n}", max_error=20 * n) for n in (2, 3)),
        *(case(f"groups{n}", "exact", f"CONV_2D groups={n}", cpu_operators=("CONV_2D",)) for n in (2, 4)),
        *(case(f"far{n}", "unsupported", f"CONV_2D stride_h={n}", message="too far") for n in (4, 5)),
        case("wide", "unsupported", "CONV_2D dtype=int16", stage="supports", message="no int16"),
    )
    assert matrix == [
        "within 1 step; within 17 steps in larger models; wrong; CPU; refused",
        "not tested",
        "declared unsupported",
        "",  # int32, in which ADD can be built and CONV_2D cannot.
    ]
    assert details == [
        ["int8", "exact", "12", "", ""],
        ["int8", "within 1 step", "1", "", ""],
        ["int8", "within 17 steps in larger models", "1", "", ""],
        ["int8", "wrong by up to 60", "2 of 2", "with batch above 1", ""],
        ["int8", "CPU", "2 of 2", "with groups above 1", ""],
        ["int8", "refused", "2 of 2", "with stride_h above 1", "too far"],
        ["int16", "declared unsupported", "1 of 1", "every case", "no int16"],
    ]


@pytest.mark.parametrize(
    ("outcome", "others", "fields", "said"),
    [
        ("exact", ["QUANTIZE dtype=float32"], {"dtypes": ("float32", "int8")}, "exact"),
        ("compiled", [], {}, "compiled only"),
        ("exact", [], {"cpu_operators": ("CONV_2D",)}, "CPU"),
        ("exact", [], {"cpu_operators": ("subgraph 0",)}, "CPU"),
        ("exact", ["ADD"], {"cpu_operators": ("subgraph 0",)}, None),
        ("exact", ["ADD"], {"cpu_operators": ("ADD",)}, "exact"),
        ("mismatch", [], {"cpu_operators": ("CONV_2D",), "max_error": 1}, "CPU"),
        ("mismatch", ["ADD"], {"cpu_operators": ("CONV_2D",), "max_error": 90}, "CPU"),
        ("fallback", [], {"cpu_operators": ("CONV_2D",)}, "CPU, unchecked"),
        ("fallback", ["ADD"], {"cpu_operators": ("ADD",)}, None),
        ("unsupported", ["ADD"], {}, None),
        ("unsupported", [], {"stage": "oracle"}, None),
        ("error", [], {"stage": "build"}, None),
        ("crash", [], {}, "fails"),
        ("crash", ["ADD"], {}, "in a failing model"),
        ("crash", ["ADD"], {"diagnosis": Diagnosis("unknown", "ADD", "")}, None),
        ("mismatch", [], {"max_error": 50, "known_failure": "we know"}, "wrong"),
        ("mismatch", [], {"max_error": 1, "in_steps": False}, "wrong"),
    ],
)
def test_a_case_says_only_what_it_shows_of_an_operator(outcome, others, fields, said):
    found = rows(case("a", outcome, "CONV_2D", *others, **fields))
    assert [text for row in found[:1] for text in row if text] == (
        [said, *["not tested"] * 2] if said else []
    )


def test_what_did_not_run_is_named_and_a_backends_words_are_text():
    run = results(case("a", "unsupported", "ADD", message="<b>no</b> | *never*"), stopped="Ctrl-C")
    text = support_matrix(Report(run))
    assert "Note: the run stopped early: Ctrl-C." in text
    assert " CONV_2D," in text.partition("Not tested in any type:")[2].splitlines()[0]
    assert r"&lt;b&gt;no&lt;/b&gt; \| \*never\*" in text


def test_it_is_written_and_withdrawn_with_a_report_from_the_first_release(tmp_path):
    write_report(Report(load_results(Path(__file__).parents[2] / "compatibility/report.json")), tmp_path)
    assert "| int8 | exact |" in (tmp_path / "support.md").read_text()
    withdraw_report(tmp_path, keep_journal=False)
    assert not list(tmp_path.iterdir())
