"""The pages. Each shows what the JSON route of the same name gives."""

from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from markscheme.core.errors import MarkschemeError, NotComparable, NotFound
from markscheme.web import replies
from markscheme.web.replies import Launching, Viewed, url
from markscheme.web.routes import Baseline, Filters, Page, Runs, Skip
from markscheme.web.views import case_detail, judge_editor, reviews, run_list

router = APIRouter(include_in_schema=False)


@router.get("/")
def runs_page(view: Viewed, launcher: Launching, page: Page = 1, metric: str | None = None) -> HTMLResponse:
    try:
        variants, mistake = list(view.workspace.config().variants), None
    except MarkschemeError as error:
        variants, mistake = [], str(error)
    listed, trend = run_list.run_list(view, page), run_list.trend(view, metric)
    return replies.page(
        view, "runs.html", table=listed, trend=trend, variants=variants, mistake=mistake, job=launcher.job
    )


@router.get("/runs/{run}")
def result_page(view: Viewed, run: str, filters: Filters, baseline: Baseline = None) -> HTMLResponse:
    found, against = run_list.pair(view, run, baseline)

    def link(**changes: Any) -> str:
        return (
            url(f"/runs/{found.id}", baseline=against and against.id, **filters | {"page": None} | changes) + "#cases"
        )

    try:
        result = view.result(found, against)
    except NotComparable as error:
        return replies.page(view, "incomparable.html", 409, message=str(error), runs=[against, found])
    cases = run_list.case_list(view, found.id, against.id if against else None, **filters)
    values = {"run": found, "baseline": against, "result": result, "cases": cases, "filters": filters, "link": link}
    return replies.page(view, "run.html", 200, **values)


@router.get("/runs/{run}/case")
def case_page(view: Viewed, run: str, id: str, baseline: Baseline = None, sample: int | None = None) -> HTMLResponse:
    detail = case_detail.case_detail(view, run, id, baseline, sample)
    return replies.page(view, "case.html", detail=detail, baseline=view.run(baseline) if baseline else None)


@router.get("/review")
def review_page(view: Viewed, run: Runs, skip: Skip = 0) -> HTMLResponse:
    return replies.page(view, "review.html", queue=reviews.queue(view, run, skip, 1), blind=False, skip=skip, runs=run)


@router.get("/review/blind")
def blind_page(view: Viewed) -> HTMLResponse:
    try:
        queue = reviews.sample_queue(view, 1)
    except NotFound:
        queue = None
    return replies.page(view, "review.html", queue=queue, blind=True, skip=0, runs=view.runs([]))


@router.get("/calibration")
def calibration_page(view: Viewed, run: Runs) -> HTMLResponse:
    return replies.page(view, "calibration.html", judges=reviews.calibration(view, run), runs=view.runs(run))


@router.get("/judges")
def judges_page(view: Viewed, run: str | None = None, case: str | None = None) -> HTMLResponse:
    return replies.page(view, "judges.html", saved=judge_editor.judges(view), trial={"run": run, "case": case})


@router.get("/judges/view")
def judge_page(view: Viewed, name: str, saved: bool = False) -> HTMLResponse:
    judge, history = judge_editor.saved_judge(judge_editor.judges(view), name), judge_editor.judge_history(view, name)
    return replies.page(view, "judge.html", judge=judge, history=history, just_saved=saved)


@router.get("/judges/edit")
def editor_page(view: Viewed, name: str | None = None, run: str | None = None, case: str = "") -> HTMLResponse:
    saved = judge_editor.judges(view)
    judge = None if name is None else judge_editor.saved_judge(saved, name)
    if judge and not judge.editable:
        raise MarkschemeError(f"`{name}` is not a rubric, so it has no prompt to edit.")
    runs = list({item.id: item for item in (*([view.run(run)] if run else []), *view.runs([])[::-1])}.values())
    return replies.page(view, "editor.html", saved=saved, judge=judge, runs=runs, case=case)
