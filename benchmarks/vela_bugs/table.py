"""The result as text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from benchmarks.vela_bugs.fixes import Fix
from benchmarks.vela_bugs.scoring import Result

Score = Mapping[str, Result]
"""By the fix's id."""


def table(fixes: Sequence[Fix], scores: Mapping[str, Score]) -> str:
    scores = dict(scores)
    if "standard" in scores and "search" in scores:
        search = scores["search"]
        scores["standard + search"] = {
            name: search[name] if search[name].witness else each for name, each in scores["standard"].items()
        }
    parts = {
        "listed": [fix for fix in fixes if not fix.unread],
        "unread": [fix for fix in fixes if fix.unread],
        "all": fixes,
    }
    rows = [["Bugs", *scores], ["---"] * (len(scores) + 1)]
    rows += [
        [f"{name} ({len(part)})", *(_cell([score[fix.id] for fix in part]) for score in scores.values())]
        for name, part in parts.items()
        if part
    ]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    for name, score in scores.items():
        if cut := sum(each.cut_short for each in score.values()):
            lines += ["", f"* In {name}, {cut} of the missed bugs had cases left to try."]
    return "\n".join(lines)


def _cell(results: Sequence[Result]) -> str:
    count = sum(bool(each.witness) for each in results)
    return f"{count} ({count / len(results):.0%}){'*' * any(each.cut_short for each in results)}"


def by_name(fixes: Sequence[Fix], scores: Mapping[str, Score], name_unread: bool = False) -> str:
    lines = []
    for fix in fixes:
        if name_unread or not fix.unread:
            found = {name: seen for name, score in scores.items() if (seen := score[fix.id].witness)}
            lines.append(f"{'caught' if found else 'missed'}  {fix.id}: {fix.description}")
            lines += [
                f"{'':10}{name}: {verdict.id} on {setup.target}, against {setup.oracle}"
                for name, (setup, verdict) in found.items()
            ]
    return "\n".join(lines)
