"""`npu-conformance init`: drafts a target file from a report."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path
from tempfile import NamedTemporaryFile

from npu_conformance.backends import BUILT_IN
from npu_conformance.cli.console import Commands, say
from npu_conformance.cli.reports import target_flags, target_of
from npu_conformance.core.errors import BadInput
from npu_conformance.core.files import plain_json
from npu_conformance.findings.symptoms import backend_failed
from npu_conformance.reporting.merge import Part, load_part
from npu_conformance.reporting.report import Report
from npu_conformance.reporting.settings import differences
from npu_conformance.reporting.wording import counted
from npu_conformance.reporting.writing import check_writable, write_atomically, writing
from npu_conformance.targets.target import Target
from npu_conformance.targets.target_file import read_target_file


def add_command(commands: Commands) -> None:
    command = commands.add_parser(
        "init",
        help="draft a target file under which a run passes",
        description="Drafts a target file from a report: the backend as it was, [supports] from what it "
        "refused, the tolerance that its rounding needs, and a known failure for each other finding.",
    )
    command.add_argument("report", type=Path, metavar="REPORT", help="a folder from --npu-report")
    command.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="such as ci.toml")
    command.add_argument("--force", action="store_true", help="replace FILE if it exists")
    command.set_defaults(run=_init)


def _init(options: argparse.Namespace) -> int:
    from npu_conformance.drafting.document import target_file_text
    from npu_conformance.drafting.terms import draft

    output: Path = options.output.expanduser()
    check_writable(output)
    if output.suffix.lower() != ".toml":
        raise BadInput(f"{output}: a target file's name must end in .toml")
    if output.exists() and not options.force:
        raise BadInput(f"{output}: it exists; --force replaces it")
    part = load_part(options.report.expanduser())
    _check_report(part)
    target, results = target_of(part), part.results
    _check_tolerance(target, part)
    _check_folder(target, output)
    named = Path(target_flags(results.replay_flags).npu_target).expanduser()
    drafted = draft(target, results.verdicts)
    origin = f"{counted(len(results.verdicts), 'case')} of {Report(results).title}"
    original = named if named.suffix.lower() == ".toml" else None
    text = target_file_text(target, original, drafted, origin)
    written = _loaded_draft(text, output)
    write_atomically(output, text)
    widened = sum(
        each != target.tolerance.operators.get(name) for name, each in drafted.tolerance.operators.items()
    )
    say(
        f"Wrote {output}: {counted(len(drafted.exclusions), 'exclusion')}, tolerances for "
        f"{counted(widened, 'operator')}, and {counted(len(drafted.known_failures), 'known failure')}"
    )
    failures = [each for each in results.verdicts if backend_failed(each) and not each.known_failure]
    if undiagnosed := sum(each.diagnosis is None for each in failures):
        command = shlex.join(["npu-conformance", "explain", str(options.report)])
        say(f"{counted(undiagnosed, 'failure')} had no diagnosis. For a narrower draft, first run: {command}")
    if others := written.configurations.keys() - target.configurations.keys():
        say(f"The report has no cases under {', '.join(sorted(others))}, so the draft may not pass there")
    for problem in (*results.run.problems, *(f"{test} failed" for test in results.run.failed_tests)):
        say(f"No target file can excuse this: {problem}")
    return 0


def _check_report(part: Part) -> None:
    results = part.results
    if problem := next(iter(results.gaps), None) or results.nothing_checked:
        raise BadInput(f"{part.path}: nothing can be drafted from it, because {problem}")
    if results.run.is_partial:
        raise BadInput(f"{part.path}: this is one shard; merge the shards' reports first")
    if not any(verdict.features for verdict in results.verdicts):
        raise BadInput(
            f"{part.path}: it is from a release whose reports have no features; run the suite again"
        )


def _check_tolerance(target: Target, part: Part) -> None:
    had = {key: value for key, value in part.results.run.settings.items() if key.startswith("tolerance.")}
    for key, was, now in differences(had, plain_json(target.tolerance.settings())):
        raise BadInput(f"{part.path}: {key} was {was} in this run, and is now {now}; run the suite again")


def _loaded_draft(text: str, output: Path) -> Target:
    """It may be about to replace a file that works."""
    with (
        writing(output),
        NamedTemporaryFile("w", encoding="utf-8", dir=output.parent, suffix=".toml") as file,
    ):
        file.write(text)
        file.flush()
        try:
            return read_target_file(Path(file.name))
        except BadInput as error:
            cause = str(error).removeprefix(f"{file.name}: ")
            raise BadInput(f"{output}: not written, since the draft would not load: {cause}") from None


def _check_folder(target: Target, output: Path) -> None:
    """A backend runs in its target file's folder, and paths are relative to that."""
    options = (target.options_under(name) for name in target.configurations)
    paths = [str(each[key]) for each in options for key in target.entry.path_options if key in each]
    travels = target.backend.lower() in BUILT_IN.keys() - {"command"} and all(
        Path(p).is_absolute() for p in paths
    )
    if (not travels or (target.supports and target.supports.check)) and (
        output.resolve().parent != target.folder.resolve()
    ):
        raise BadInput(f"{output}: write it in {target.folder}, since the backend is found from there")
