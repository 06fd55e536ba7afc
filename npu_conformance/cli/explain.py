"""`npu-conformance explain`: goes on with the diagnosis of a finished report."""

from __future__ import annotations

import argparse
import math
import sys
from dataclasses import replace
from pathlib import Path

from npu_conformance.cli.console import BAD_INPUT, Commands, say
from npu_conformance.cli.reports import target_of
from npu_conformance.core.errors import BadInput
from npu_conformance.core.files import read_json_object
from npu_conformance.core.records import Table
from npu_conformance.core.verdict import Verdict
from npu_conformance.diagnosis.examiner import Examiner
from npu_conformance.diagnosis.exhibits import Exhibit, Exhibits
from npu_conformance.diagnosis.inquiry import Inquiry, Terms
from npu_conformance.diagnosis.reproducers import write_reproducer
from npu_conformance.findings.symptoms import backend_failed
from npu_conformance.hosting.stopping import RunStopped
from npu_conformance.judging.runner import Runner
from npu_conformance.reporting import publishing
from npu_conformance.reporting.case_gate import Gate
from npu_conformance.reporting.journal import JOURNAL_FILE, amend_journal
from npu_conformance.reporting.merge import Part, load_part
from npu_conformance.reporting.options import diagnosis_options
from npu_conformance.reporting.progress import Progress, left_to_do
from npu_conformance.reporting.report import Report
from npu_conformance.reporting.results import in_order
from npu_conformance.reporting.settings import differences
from npu_conformance.reporting.terminal import summary
from npu_conformance.reporting.wording import counted

_INTERRUPTED = 130


def add_command(commands: Commands) -> None:
    command = commands.add_parser(
        "explain",
        help="go on diagnosing and shrinking the failures of a report",
        description="Diagnoses and shrinks the failures that a report has left, and writes it again. "
        "It runs the backend, so give it where the test run started. Ctrl-C keeps what it has found.",
    )
    command.add_argument("report", type=Path, metavar="REPORT", help="a folder from --npu-report")
    command.add_argument("-v", "--verbose", action="store_true", help="list everything, not the first few")
    for flag, settings in diagnosis_options(default_time="no limit").items():
        command.add_argument(flag, **settings)
    command.set_defaults(run=_explain)


def _explain(options: argparse.Namespace) -> int:
    part = load_part(options.report.expanduser())
    folder, report = part.path.parent, Report(part.results, _gate_of(part))
    publishing.check_report_folder(folder)
    verdicts = {verdict.id: verdict for verdict in part.results.verdicts}
    terms = Terms.given(options.npu_diagnose_for or math.inf, options.npu_shrink, options.npu_shrink_runs)
    terms = replace(terms, known_failures_too=True)
    inquiry = Inquiry(verdicts, lambda verdict: bool(report.acceptance(verdict)), Exhibits(folder), terms)
    status = 0
    with Runner(target_of(part), notify=say) as runner:
        try:
            _examine(runner, inquiry, verdicts, part)
        except RunStopped as stop:
            say(str(stop))
            status = stop.exit_status
        except KeyboardInterrupt:
            status = _INTERRUPTED
    left = inquiry.close()
    explained = Report(replace(part.results, verdicts=in_order(verdicts.values())), report.gate)
    written = publishing.write_report(explained, folder)
    before = {verdict.id: verdict for verdict in part.results.verdicts}
    amend_journal(folder / JOURNAL_FILE, [each for each in verdicts.values() if each != before[each.id]])
    say(explained.title)
    for line in summary(explained, folder, options.verbose):
        say(line.text)
    say(written)
    if remark := left_to_do(*left, str(folder)):
        say(remark)
    if lost := sum(backend_failed(each) and not each.diagnosis for each in verdicts.values()) - left[0]:
        say(
            f"{counted(lost, 'failure')} cannot be diagnosed from this report: run them with the diagnosis on"
        )
    return status


def _examine(runner: Runner, inquiry: Inquiry, verdicts: dict[str, Verdict], part: Part) -> None:
    progress = Progress(lambda text: print(text, end="", file=sys.stderr, flush=True), sys.stderr.isatty())
    examiner = Examiner(runner, lambda step: progress.show(inquiry.title, inquiry.done, inquiry.total, step))
    checked = set()
    try:
        while job := inquiry.next_job("only", runner.backend.configuration):
            if (configuration := job.verdict.configuration) not in checked:
                checked.add(configuration)
                _check_backend(runner, configuration, part)
            progress.show(inquiry.title, inquiry.done, inquiry.total, job.verdict.id)
            job = examiner.work(job)
            verdict = verdicts[job.verdict.id] = job.verdict
            if inquiry.take("only", job) and job.exhibit:
                smallest = Exhibit.unpack(job.exhibit).trial
                path = write_reproducer(part.path.parent, verdict, smallest, part.results.run)
                verdicts[verdict.id] = replace(verdict, reproducer=path)
    finally:
        progress.close()


def _check_backend(runner: Runner, configuration: str, part: Part) -> None:
    """Another build's behaviour would be put down to this report's."""
    run = part.results.run
    runner.backend.configure(configuration)
    identity = runner.backend.start()
    before = {
        **run.configurations.get(configuration, run.settings),
        "the oracle's version": run.oracle_version,
    }
    now = runner.target.settings(identity.settings, configuration) | {
        "the oracle's version": runner.oracle.version
    }
    # A report joins the versions of its configurations.
    if f", {identity.version}, " not in f", {run.target_version}, ":
        before["the version"], now["the version"] = run.target_version, identity.version
    for key, was, became in differences(before, now):
        raise RunStopped(f"{part.path} is of another backend", f"{key} was {was}, and is {became}", BAD_INPUT)


def _gate_of(part: Part) -> Gate | None:
    file = Table(read_json_object(part.path), str(part.path))
    if file.values.get("baseline"):
        return Gate.from_json(file.table("baseline"), part.results.run.cycle_policy, str(part.path))
    if file.values.get("gate"):
        again = "npu-conformance merge REPORT --npu-report=REPORT --npu-baseline=FILE"
        raise BadInput(
            f"{part.path}: it does not hold the baseline that gated it; first add that with `{again}`"
        )
    return None
