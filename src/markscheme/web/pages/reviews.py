"""The review queue, the blind sample, pairs, and calibration."""

from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from markscheme.core.errors import NotFound
from markscheme.labels.review import ReviewQueue
from markscheme.store.records import record_of
from markscheme.web.dependencies import Back, Baseline, Reviewer, Runs, Skip, View
from markscheme.web.responses import render_page, url
from markscheme.web.views import reviews
from markscheme.web.views.agreements import calibration
from markscheme.web.views.pairs import pair_queue
from markscheme.web.views.project_view import ProjectView
from markscheme.web.views.run_choice import runs_to_calibrate, runs_to_offer, runs_to_review

router = APIRouter()


@router.get("/review")
def review_page(view: View, run: Runs, back: Back, skip: Skip = 0) -> HTMLResponse:
    def link(**changes: Any) -> str:
        return url("/review", **{"run": run, "skip": skip, "back": back} | changes)

    chosen, queue = runs_to_review(view, run), reviews.queue(view, run, skip, 1)
    picker = {"runs": chosen, "offered": runs_to_offer(view, chosen), "named": run}
    return render_page(
        view, "review.html", queue=queue, blind=False, skip=skip, link=link, back=back, **picker, **_first(view, queue)
    )


@router.get("/review/blind")
def blind_page(view: View, reviewer: Reviewer) -> HTMLResponse:
    try:
        queue = reviews.sample_queue(view, 1, reviewer)
    except NotFound:
        queue = None
    chosen = view.runs([])
    picker = {"runs": chosen, "offered": [run for run in runs_to_offer(view, chosen) if run.status == "finished"]}
    return render_page(view, "review.html", queue=queue, blind=True, skip=0, back=None, **picker, **_first(view, queue))


@router.get("/review/pairs")
def pairs_page(
    view: View,
    reviewer: Reviewer,
    run: str | None = None,
    baseline: Baseline = None,
    grader: str | None = None,
    skip: Skip = 0,
) -> HTMLResponse:
    try:
        queue = pair_queue(view, run, baseline, grader, reviewer, skip)
    except NotFound:
        if run:
            raise
        queue = None
    return render_page(view, "pairs.html", queue=queue, skip=skip)


@router.get("/calibration")
def calibration_page(view: View, run: Runs) -> HTMLResponse:
    chosen = runs_to_calibrate(view, run)
    picker: dict[str, Any] = {"runs": chosen, "offered": runs_to_offer(view, chosen), "named": run}
    return render_page(view, "calibration.html", judges=calibration(view, run), **picker)


def _first(view: ProjectView, queue: ReviewQueue | None) -> dict[str, Any]:
    """The case and attempt of the queue's first item, which holds them only as text."""
    if not queue or not queue.items:
        return {}
    item = queue.items[0]
    record = record_of(view.db, view.run(item.run), item.case)
    attempt = next(graded.attempt for graded in record.attempts if graded.attempt.sample == item.sample)
    return {"case": record.case, "attempt": attempt}
