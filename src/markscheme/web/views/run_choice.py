"""Which runs Review and Calibration cover when the address names none, and which they offer."""

from collections.abc import Iterable, Sequence

from markscheme.core.plan import Run
from markscheme.store import runs
from markscheme.store.labels import labelled_positions
from markscheme.web.views.project_view import ProjectView

_OFFERED = 20


def runs_to_review(view: ProjectView, names: Sequence[str]) -> list[Run]:
    """The runs behind today's verdicts: each variant's latest, their baselines, and the pinned baseline."""
    if names:
        return view.runs(names)
    latest = view.runs([])
    baselines = [runs.get_run(view.db, run.baseline) for run in latest if run.baseline]
    pinned = [runs.pinned(view.db, name) for name in {run.eval for run in latest}]
    return _oldest_first([*latest, *baselines, *pinned])


def runs_to_calibrate(view: ProjectView, names: Sequence[str]) -> list[Run]:
    """Those runs, and the recent ones that have a labelled answer."""
    if names:
        return view.runs(names)
    labelled = [run for run in runs.list_runs(view.db, view.eval, limit=_OFFERED) if labelled_positions(view.db, run)]
    return _oldest_first([*runs_to_review(view, []), *labelled])


def runs_to_offer(view: ProjectView, chosen: Sequence[Run]) -> list[Run]:
    """For a run picker: the chosen runs and the latest ones, newest first."""
    return _oldest_first([*chosen, *runs.list_runs(view.db, view.eval, limit=_OFFERED)])[::-1]


def _oldest_first(found: Iterable[Run | None]) -> list[Run]:
    return sorted({run.id: run for run in found if run}.values(), key=lambda run: run.created_at)
