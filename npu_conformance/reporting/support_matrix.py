"""support.md: the support matrix, in a form that can go in a datasheet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from npu_conformance.features.vocabulary import vocabulary
from npu_conformance.reporting.markup import escaped, table
from npu_conformance.reporting.report import Report, generator
from npu_conformance.reporting.standings import in_type_order
from npu_conformance.reporting.support import Claim, Result, claims
from npu_conformance.reporting.wording import counted, first_line
from reference_compiler.tflite.operators import DESCRIPTIONS

_MEANINGS = {
    Result.EXACT: "Every output value equalled the oracle's, and the backend did not report it on the CPU.",
    Result.CLOSE: "Alone, it was off by at most N quantisation steps, by rounding or within the tolerance.",
    Result.CLOSE_IN_MODELS: "The bound at the output of larger models, where other operators add to it.",
    Result.COMPILED: "It compiled for the NPU. No output was checked.",
    Result.WRONG: "Outputs differed by more than rounding, whether or not it is a known failure.",
    Result.BROKEN: "The backend crashed, hung or gave an error.",
    Result.SUSPECT: "A larger model failed, and the failure was not traced to one operator.",
    Result.CPU: "The backend left it, or part of it, to the CPU.",
    Result.CPU_UNCHECKED: "The same, and the case's outputs were not compared.",
    Result.REFUSED: "The backend refused it alone. Refusals of larger models are not counted.",
    Result.DECLARED: "The target file or the vendor's check excludes it, so it did not run.",
}
_BOUNDS = {Result.CLOSE: "within {}", Result.CLOSE_IN_MODELS: "within {} in larger models"}
_WITH_REASON = (Result.BROKEN, Result.CPU_UNCHECKED, Result.REFUSED, Result.DECLARED)
_NOT_TESTED = "not tested"


def support_matrix(report: Report) -> str:
    return "\n\n".join(_paragraphs(report)) + "\n"


def _paragraphs(report: Report) -> Iterator[str]:
    cells = claims(report)
    operators = list(dict.fromkeys(operator for operator, _ in cells))
    yield f"# Operator support: {escaped(report.title)}"
    yield (
        f"From {counted(len(report.results.verdicts), 'case')}, run by {generator()}. Each result holds for "
        "the cases that were run, and a type is that of the operator's own input."
    )
    if limits := _limits(report):
        yield "\n".join(f"- Note: {escaped(limit)}." for limit in limits)
    if cells:
        dtypes = in_type_order(
            [*(dtype for _, dtype in cells), *(dtype for name in operators for dtype in _types_of(name))]
        )
        rows = [
            [name, *(_summary(cells.get((name, dtype)), dtype in _types_of(name)) for dtype in dtypes)]
            for name in operators
        ]
        yield table(["Operator", *dtypes], rows, limit=None)
        yield "A cell with several results has conditions, given below. An empty cell was not tested either."
    if untested := sorted(DESCRIPTIONS.keys() - set(operators)):
        yield f"Not tested in any type: {', '.join(untested)}. Nor was any operator that is not named here."
    if cells:
        yield "## Conditions and error bounds"
        yield (
            'A condition is inferred from the cases. "2 of 3" means that 3 cases of the operator in that '
            "type meet it, and 2 of them had this result."
        )
        rows = [
            [name, dtype, *_details(claim)]
            for name in operators
            for dtype in dtypes
            for claim in cells.get((name, dtype), ())
        ]
        yield table(["Operator", "Type", "Result", "Cases", "When", "Commonest message"], rows, limit=None)
        yield "## What the results mean"
        used = {claim.result for cell in cells.values() for claim in cell}
        meanings = [[_BOUNDS.get(r, r).format("N steps"), text] for r, text in _MEANINGS.items() if r in used]
        yield table(["Result", "Meaning"], meanings, limit=None)


def _limits(report: Report) -> list[str]:
    run = report.results.run
    limits = {
        f"this is shard {'/'.join(map(str, run.shard or ()))} alone": run.is_partial,
        "only some cases were selected": run.narrowed,
        "of a search, only the graphs that added coverage or a finding are counted": run.search,
        f"the configurations {', '.join(run.configurations)} are counted together": len(run.configurations)
        > 1,
    }
    return [*report.results.gaps, *(text for text, applies in limits.items() if applies)]


def _types_of(operator: str) -> list[str]:
    """Those in which the suite can build it."""
    types = vocabulary(operator).get("dtype") if operator in DESCRIPTIONS else None
    return list(map(str, types.classes)) if types else []


def _summary(cell: Sequence[Claim] | None, can_be_tested: bool) -> str:
    if not cell:
        return _NOT_TESTED if can_be_tested else ""
    names = {claim.result: _name(claim) for claim in cell}
    bounds = {claim.result: claim.largest_error for claim in cell if claim.result in _BOUNDS}
    if Result.CLOSE in bounds:
        # "Exact" beside a bound would read as the stronger claim.
        names.pop(Result.EXACT, None)
        if bounds.get(Result.CLOSE_IN_MODELS, 0) <= bounds[Result.CLOSE]:
            names.pop(Result.CLOSE_IN_MODELS, None)
    return "; ".join(names.values())


def _name(claim: Claim) -> str:
    steps = f"{claim.largest_error:,.10g} step{'s' * (claim.largest_error != 1)}"
    return _BOUNDS.get(claim.result, claim.result.value).format(steps)


def _details(claim: Claim) -> list[str]:
    result, cases, when = _name(claim), f"{len(claim.cases):,}", ""
    if claim.result is Result.WRONG and all(case.max_error for case in claim.cases):
        result += f" by up to {claim.largest_error:,.10g}"
    if claim.meeting is not None:
        cases += f" of {claim.meeting:,}"
        unconditional = "every case" if claim.meeting == len(claim.cases) else "no condition found"
        when = claim.condition.in_words().removeprefix("operators").strip() or unconditional
    return [result, cases, when, first_line(claim.reason, 120) if claim.result in _WITH_REASON else ""]
