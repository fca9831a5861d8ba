"""The JSON API. A run is named in the path, by id, id prefix or variant; any other name goes in the query."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from fastapi.responses import HTMLResponse

from markscheme.analysis.results import Result
from markscheme.api.evals.history import Revision
from markscheme.api.judges.judge_prompt import JudgePrompt
from markscheme.api.judges.questions import ReviewQueue
from markscheme.core.values import Judgment
from markscheme.reports.html.cases import Kind
from markscheme.web.background_run import BackgroundRun, RunOrder
from markscheme.web.replies import Json, Launching, Problem, Viewed
from markscheme.web.views import case_detail, judge_editor, reviews, run_list
from markscheme.web.views.judge_form import JudgeDraft

_ERRORS = "400 bad input, 401 no token, 403 another site, 404 an unknown name, 409 a conflict, 415 not JSON."
router = APIRouter(
    prefix="/api", default_response_class=Json, responses={"4XX": {"model": Problem, "description": _ERRORS}}
)

Page = Annotated[int, Query(ge=1, le=1_000_000, description="Of 20, from 1.")]
Skip = Annotated[int, Query(ge=0, le=1_000_000)]
Limit = Annotated[int, Query(ge=1, le=200)]
Baseline = Annotated[str | None, Query(description="The run to compare with. Without it, the run stands alone.")]
Runs = Annotated[list[str], Query(default_factory=list, description="The default is each variant's latest run.")]


def _filters(
    kind: Kind | None = None,
    tag: str | None = None,
    grader: Annotated[str | None, Query(description="Cases to which it gave less than its best.")] = None,
    text: Annotated[str | None, Query(max_length=1000, description="In the id, the input or an answer.")] = None,
    page: Page = 1,
) -> dict[str, Any]:
    return {"kind": kind, "tag": tag, "grader": grader, "text": text, "page": page}


Filters = Annotated[dict[str, Any], Depends(_filters)]


@router.get("/runs")
def list_runs(view: Viewed, page: Page = 1) -> run_list.RunList:
    """Each run with its verdict, coverage and cost."""
    return run_list.run_list(view, page)


@router.get("/runs/{run}")
def get_result(view: Viewed, run: str, baseline: Baseline = None) -> Result:
    """What `markscheme compare --json` prints."""
    return run_list.result(view, run, baseline)


@router.get("/runs/{run}/cases")
def list_cases(view: Viewed, run: str, filters: Filters, baseline: Baseline = None) -> run_list.CaseList:
    """The cases, worst first."""
    return run_list.case_list(view, run, baseline, **filters)


@router.get("/runs/{run}/case")
def get_case(
    view: Viewed, run: str, id: str, baseline: Baseline = None, sample: int | None = None
) -> case_detail.CaseDetail:
    """One case: its samples, judgments, model calls and history."""
    return case_detail.case_detail(view, run, id, baseline, sample)


@router.get("/runs/{run}/variant")
def get_variant(view: Viewed, run: str) -> dict[str, Any]:
    """The prompts and settings that the run's variant had."""
    return view.run(run).plan.variant


@router.get("/runs/{run}/report", response_class=HTMLResponse)
def get_report(view: Viewed, run: str, baseline: Baseline = None) -> HTMLResponse:
    """The one-file HTML report."""
    saved_as = f'attachment; filename="markscheme-{view.run(run).id}.html"'
    return HTMLResponse(run_list.html_report(view, run, baseline), headers={"Content-Disposition": saved_as})


@router.get("/trend")
def get_trend(view: Viewed, metric: str | None = None) -> run_list.Trend:
    """One metric over the latest runs, with its interval."""
    return run_list.trend(view, metric)


@router.put("/baseline")
def pin_baseline(view: Viewed, pin: run_list.Pin) -> run_list.Pin:
    """Pin the run that later runs are compared with."""
    return run_list.pin(view, pin)


@router.post("/job", status_code=202)
def start_job(launcher: Launching, order: RunOrder) -> BackgroundRun:
    """Start a run. One goes at a time."""
    return launcher.start(order)


@router.get("/job")
def get_job(launcher: Launching) -> BackgroundRun:
    """The progress or the end of the run that was started last."""
    return launcher.latest()


@router.delete("/job")
def stop_job(launcher: Launching) -> BackgroundRun:
    """Stop the run. It can be resumed."""
    return launcher.stop()


@router.get("/reviews")
def get_queue(view: Viewed, run: Runs, skip: Skip = 0, limit: Limit = 20) -> ReviewQueue:
    """What waits for a person."""
    return reviews.queue(view, run, skip, limit)


@router.post("/reviews", status_code=201)
def add_review(view: Viewed, review: reviews.Review) -> Judgment:
    """Add a person's judgment, which outranks the judge's."""
    return reviews.add_review(view, review)


@router.get("/sample")
def get_sample(view: Viewed, limit: Limit = 20) -> ReviewQueue:
    """What is still to be labelled in the latest random sample, without the variant or the judge's view."""
    return reviews.sample_queue(view, limit)


@router.post("/sample", status_code=201)
def draw_sample(view: Viewed, order: reviews.SampleOrder) -> ReviewQueue:
    """Draw a new random sample."""
    return reviews.draw(view, order)


@router.get("/calibration")
def get_calibration(view: Viewed, run: Runs) -> list[reviews.Calibration]:
    """How well each judge agrees with people's reviews."""
    return reviews.calibration(view, run)


@router.get("/judges")
def list_judges(view: Viewed) -> judge_editor.Judges:
    """The saved judges, and the models to choose from."""
    return judge_editor.judges(view)


@router.post("/judges", status_code=201)
def create_judge(view: Viewed, draft: JudgeDraft) -> judge_editor.Judges:
    """Add a rubric to the eval file."""
    return judge_editor.save(view, draft, new=True)


@router.put("/judges")
def edit_judge(view: Viewed, draft: JudgeDraft) -> judge_editor.Judges:
    """Change a rubric in the eval file."""
    return judge_editor.save(view, draft, new=False)


@router.post("/judges/test")
def test_judge(view: Viewed, draft: JudgeDraft) -> JudgePrompt:
    """Judge one answer with a draft. Nothing is saved."""
    return judge_editor.try_draft(view, draft)


@router.get("/judges/default-prompt")
def get_default_prompt(view: Viewed, name: str) -> judge_editor.DefaultPrompt:
    """A saved rubric's default prompts."""
    return judge_editor.default_prompt(view, JudgeDraft(name=name), saved_only=True)


@router.post("/judges/default-prompt")
def get_default_prompt_of_draft(view: Viewed, draft: JudgeDraft) -> judge_editor.DefaultPrompt:
    """A draft's default prompts. Nothing is changed."""
    return judge_editor.default_prompt(view, draft)


@router.get("/judges/history")
def get_judge_history(view: Viewed, name: str) -> list[Revision]:
    """Each wording of a judge that a run has used, oldest first."""
    return judge_editor.judge_history(view, name)
