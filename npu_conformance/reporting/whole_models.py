"""Which of a user's models were checked whole. Layers that pass alone do not show that their model does."""

from __future__ import annotations

from collections.abc import Iterable

from npu_conformance.core.model_ids import headed_model, is_whole_model, model_name
from npu_conformance.core.verdict import MODELS_FAMILY, Verdict
from npu_conformance.reporting.results import Results
from npu_conformance.reporting.wording import a_few, counted


def unchecked_clause(results: Results) -> str:
    """For the end of the closing line. Empty if the run has no model."""
    run, verdicts = results.run, {verdict.id: verdict for verdict in results.verdicts}
    elsewhere = set(run.selected) - verdicts.keys() if run.is_partial else set()
    # Those that a test gave to `npu.check` count here, though they cannot fail the run.
    wholes = {*run.models, *(v.id for v in results.verdicts if is_whole_model(v.family, v.id))} - elsewhere
    unchecked = _names(whole for whole in wholes if whole not in verdicts or not _checked(verdicts[whole]))
    models = _names(wholes)
    clause = f"; {len(unchecked):,} of {counted(len(models), 'model')} not checked whole" if models else ""
    cut = unchecked & _names(_checked_heads(results))
    return clause + (f" ({len(cut):,} checked as far as a custom operator)" if cut else "")


def no_model_checked(results: Results) -> str | None:
    """The problem, if none of the selected models was checked whole and the target does not exclude them."""
    verdicts = {verdict.id: verdict for verdict in results.verdicts}
    wholes = sorted(set(results.run.models) & set(results.run.selected))
    # Another shard may have checked one. The merge sees them all.
    heads_selected = (each for each in results.run.selected if headed_model(MODELS_FAMILY, each))
    if not verdicts.keys() >= {*wholes, *heads_selected}:
        return None
    heads = _checked_heads(results)
    unchecked = [whole for whole in wholes if not _checked(verdicts[whole]) and whole not in heads]
    unexcused = [whole for whole in unchecked if not _excluded(verdicts[whole])]
    if not unexcused or _names(unchecked) != _names(wholes):
        return None
    return (
        "no model was checked whole, and neither [supports] nor [known_failures] in the target file "
        f"excludes {a_few(unexcused)}"
    )


def _checked_heads(results: Results) -> set[str]:
    """The models of which all was checked but the custom operators that end them."""
    return {whole for v in results.verdicts if (whole := headed_model(v.family, v.id)) and _checked(v)}


def _names(wholes: Iterable[str]) -> set[str]:
    return set(map(model_name, wholes))


def _checked(verdict: Verdict) -> bool:
    return verdict.answered and not verdict.wholly_on_cpu


def _excluded(verdict: Verdict) -> bool:
    return verdict.stage == "supports" or verdict.known_failure is not None
