"""The summary at the end of a run: outcomes by operator, findings, the baseline, and the verdict."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from npu_conformance.core.model_ids import headed_model, is_whole_model
from npu_conformance.core.verdict import Outcome, Verdict
from npu_conformance.findings.finding import Finding
from npu_conformance.reporting.case_gate import Change
from npu_conformance.reporting.cycles import total_cycles
from npu_conformance.reporting.exercised import coverage_line
from npu_conformance.reporting.report import Report
from npu_conformance.reporting.run_gate import Comparison
from npu_conformance.reporting.tally import Counts, by_operator, group
from npu_conformance.reporting.wording import a_few, counted, first_line

ROWS = 10
"""Of each list, unless the run is verbose."""


class Line(NamedTuple):
    text: str = ""
    colour: str | None = None
    bold: bool = False


def summary(report: Report, folder: Path | None = None, verbose: bool = False) -> Iterator[Line]:
    """`folder` is where the report was written, if it was."""
    rows = None if verbose else ROWS
    verdicts = report.results.verdicts
    unsupported = [verdict for verdict in verdicts if verdict.outcome is Outcome.UNSUPPORTED]
    blocks = [
        _operator_table(report),
        _by_message("Unsupported", unsupported, lambda verdict: [verdict.message], rows),
        _by_message("Warnings", verdicts, lambda verdict: verdict.warnings, rows),
        _findings(report, folder, rows),
        _comparison(report.comparison, rows) if report.comparison else iter(()),
    ]
    for block in blocks:
        if lines := list(block):
            yield from [*lines, Line()]
    yield from _verdict(report)


def _operator_table(report: Report) -> Iterator[Line]:
    if not report.counts:
        return
    rows = by_operator(report.results.verdicts) | {"all cases": report.counts}
    headers = ["cases", *map(str, report.counts)]
    name_width = max(map(len, rows))

    def line(name: str, cells: Sequence[str]) -> str:
        aligned = (cell.rjust(max(len(header), 6)) for cell, header in zip(cells, headers, strict=True))
        return "  ".join([first_line(name).ljust(name_width), *aligned])

    yield Line(line("operator", headers), bold=True)
    for name, counts in rows.items():
        cells = [sum(counts.values()), *(counts.get(outcome, 0) for outcome in report.counts)]
        yield Line(line(name, [f"{cell:,}" if cell else "." for cell in cells]), _colour(counts))


def _colour(counts: Counts) -> str | None:
    if any(outcome.failed for outcome in counts):
        return "red"
    return None if any(outcome.passed for outcome in counts) else "yellow"


def _by_message(
    title: str, verdicts: Iterable[Verdict], messages: Callable[[Verdict], Iterable[str]], rows: int | None
) -> Iterator[Line]:
    """What is said of a user's whole model comes first, so that its many layers cannot crowd it out."""
    groups = sorted(
        group(verdicts, messages).items(),
        key=lambda item: (
            not any(is_whole_model(v.family, v.id) or headed_model(v.family, v.id) for v in item[1]),
            -len(item[1]),
        ),
    )
    if groups:
        yield Line(title, "yellow", bold=True)
    for message, cases in groups[:rows]:
        yield Line(f"  {first_line(message, 300)} ({first_line(a_few([case.id for case in cases], 1))})")
    yield from _rest(len(groups), rows)


def _findings(report: Report, folder: Path | None, rows: int | None) -> Iterator[Line]:
    """The first few in full, and a line for each of the next."""
    listed = report.findings[: rows and 5 * rows]
    for number, finding in enumerate(listed, 1):
        facts = [finding.label, counted(len(finding.cases), "case")]
        facts[1] += f", {finding.accepted:,} accepted" if finding.accepted else ""
        facts += [f"by up to {finding.largest_error:,.10g}"] if finding.largest_error else []
        heading = f"Finding {number}: {first_line(finding.title)} [{'; '.join(facts)}]"
        yield Line(heading, "red" if finding.is_new else "yellow", bold=True)
        details = [("when", finding.condition)]
        if rows is None or number <= rows:
            details += _details(report, finding, folder)
        yield from (Line(f"  {label:8}{first_line(text, 1000)}") for label, text in details if text)
        width = max((len(row.operator) for row in finding.rows), default=0)
        for row in finding.rows:
            size = f"{counted(row.cases, 'case'):>11}  by up to {row.largest_error:<4,.10g}"
            yield Line(first_line(f"- {row.operator:{width}} {size} {row.cause}").replace("-", " ", 1))
    yield from _rest(len(report.findings), len(listed))


def _details(report: Report, finding: Finding, folder: Path | None) -> list[tuple[str, str]]:
    example, diagnosis = finding.example, finding.example.diagnosis
    return [
        ("example", f"{example.id}: {example.message}"),
        ("where", diagnosis.where if diagnosis else ""),
        ("cause", diagnosis.text if diagnosis else ""),
        *(("" if number else "values", str(value)) for number, value in enumerate(example.values)),
        ("status", report.acceptance(example) or ""),
        ("replay", report.replay(example, folder) or ""),
    ]


def _comparison(comparison: Comparison, rows: int | None) -> Iterator[Line]:
    yield Line(f"Baseline {comparison.gate.name}: {comparison.headline}", bold=True)
    yield from (Line(f"  {first_line(text)}") for text in comparison.versions)
    for section in comparison.sections:
        colour = "red" if section.failing else "yellow" if section.change is Change.SETTING else None
        yield Line(f"{section.title} ({len(section.remarks):,})", colour, bold=True)
        if rows and section.change is Change.LEFT_OUT and not section.failing:
            continue
        shown = None if section.change is Change.SETTING else rows
        for remark in section.remarks[:shown]:
            yield Line(f"  {first_line(remark.subject)}  {first_line(remark.text)}".rstrip())
        yield from _rest(len(section.remarks), shown)


def _rest(count: int, rows: int | None) -> Iterator[Line]:
    if rows is not None and count > rows:
        yield Line(f"  and {count - rows:,} more (-v lists them)")


def _verdict(report: Report) -> Iterator[Line]:
    if report.coverage:
        yield Line(coverage_line(report.coverage))
    if cycles := total_cycles(report):
        yield Line(cycles)
    colour = "red" if report.problems else "green"
    yield Line(f"Conformance {report.status}: {report.tally}", colour, bold=True)
    yield from (Line(f"  {first_line(problem, 1000)}", "red") for problem in report.problems)
    yield from (Line(f"  note: {caveat}", "yellow") for caveat in report.caveats)
