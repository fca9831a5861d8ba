"""The ranking of the variants' latest runs."""

from collections.abc import Sequence

from markscheme.core.plan import Run
from markscheme.explain.ranking import Ranking, rank_stored
from markscheme.reports.ranking import described
from markscheme.web.views.project_view import ProjectView


def runs_to_rank(view: ProjectView, names: Sequence[str]) -> list[Run]:
    """With no names, as `rank` chooses: the latest run of each variant that is still in the eval file."""
    found = view.runs(names)
    if names or not view.workspace.has_eval:
        return found
    variants = view.workspace.config().variants
    return [run for run in found if run.variant in variants]


def ranking(view: ProjectView, names: Sequence[str], metric: str | None, within: float | None) -> Ranking:
    return described(rank_stored(view.db, runs_to_rank(view, names), metric or None, within))
