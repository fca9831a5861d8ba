"""Two runs that cannot be compared: the copies of them that can, or the ways to get such runs."""

import contextlib
from itertools import product

from fastapi.responses import HTMLResponse

from markscheme.core.errors import MarkschemeError, NotComparable
from markscheme.core.plan import Run
from markscheme.gate.comparable import asking_differences, grading_differences
from markscheme.jobs.stored_results import load_comparer
from markscheme.store.runs import list_runs, regraded_copies
from markscheme.web.background_jobs import BackgroundJob
from markscheme.web.project_view import ProjectView
from markscheme.web.responses import render_page


def regraded_pair(view: ProjectView, run: Run, baseline: Run) -> tuple[Run, Run] | None:
    """The same answers on the same sides, from regraded copies that can be compared. None if there are none."""
    runs, baselines = ([*regraded_copies(view.db, side), side] for side in (run, baseline))
    for candidate, against in product(runs, baselines):
        with contextlib.suppress(NotComparable):
            load_comparer(view.db, against, candidate)
            if candidate.id != against.id:
                return candidate, against
    return None


def incomparable_page(
    view: ProjectView, run: Run, baseline: Run, message: str, job: BackgroundJob | None
) -> HTMLResponse:
    """Grading again removes every difference but one in how the answers were asked for. That needs a new run."""
    older = min(baseline, run, key=lambda side: side.created_at)
    regrade: dict[str, object] | None = None
    to_run = None
    later = []
    if any(asking_differences(baseline.plan, run.plan)):
        later = _asked_alike(view, run, baseline)
        with contextlib.suppress(MarkschemeError):
            to_run = older.variant if older.variant in view.workspace.config().variants else None
    elif any(grading_differences(baseline.plan, run.plan)):
        regrade = {"rejudge": run.id, "rejudge_baseline": baseline.id}
    else:  # G-Eval weighted the scores differently, and would do so again from stored replies
        regrade = {"rejudge": older.id, "fresh": True}
    return render_page(
        view,
        "incomparable.html",
        409,
        message=message,
        runs=[baseline, run],
        regrade=regrade,
        to_run=to_run,
        later=later,
        job=job,
    )


def _asked_alike(view: ProjectView, run: Run, baseline: Run) -> list[tuple[Run, Run]]:
    """The comparisons, baseline first, in which one side is replaced by the latest run of its variant."""
    pairs = []
    for newest in list_runs(view.db, run.eval, baseline.variant, limit=1):
        pairs.append((newest, run))
    for newest in list_runs(view.db, run.eval, run.variant, limit=1):
        pairs.append((baseline, newest))
    return [
        (old, new)
        for old, new in pairs
        if old.id != new.id and old.status == new.status == "finished"
        if not any(asking_differences(old.plan, new.plan))
    ]
