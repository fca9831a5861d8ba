"""The JSON API. A run is named in the path, by id, id prefix or variant; any other name goes in the query."""

from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from markscheme.api.evals.history import Revision
from markscheme.api.judge_prompt import JudgePrompt
from markscheme.core.results import Result
from markscheme.core.values import Judgment
from markscheme.explain.ranking import Ranking, ranking_beside
from markscheme.labels.review import ReviewQueue
from markscheme.reports import html
from markscheme.reports.ranking import described
from markscheme.web.background_run import BackgroundRun
from markscheme.web.dependencies import (
    Baseline,
    CaseFilters,
    Limit,
    Page,
    Reviewer,
    Runner,
    Runs,
    Skip,
    Variant,
    Verdict,
    View,
)
from markscheme.web.responses import Json, Problem
from markscheme.web.views import (
    agreements,
    case_detail,
    case_list,
    judge_drafts,
    judge_trial,
    pairs,
    ranking,
    reviews,
    run_list,
    saved_judges,
    trend,
)
from markscheme.web.views.judge_form import JudgeDraft
from markscheme.web.views.run_request import RunRequest

_ERRORS = "400 bad input, 401 no token, 403 another site, 404 an unknown name, 409 a conflict, 415 not JSON."
router = APIRouter(
    prefix="/api", default_response_class=Json, responses={"4XX": {"model": Problem, "description": _ERRORS}}
)


@router.get("/runs")
def list_runs(view: View, page: Page = 1, variant: Variant = None, verdict: Verdict = None) -> run_list.RunList:
    """Each run with its verdict, coverage and cost."""
    return run_list.run_list(view, page, variant, verdict)


@router.get("/runs/{run}")
def get_result(view: View, run: str, baseline: Baseline = None) -> Result:
    """What `markscheme compare --json` prints."""
    return view.result(*view.pair(run, baseline))


@router.get("/runs/{run}/cases")
def list_cases(view: View, run: str, filters: CaseFilters, baseline: Baseline = None) -> case_list.CaseList:
    """The cases, worst first."""
    return case_list.case_list(view, run, baseline, **filters)


@router.get("/runs/{run}/case")
def get_case(
    view: View, run: str, id: str, baseline: Baseline = None, sample: int | None = None
) -> case_detail.CaseDetail:
    """One case: its samples, judgments, model calls and history."""
    return case_detail.case_detail(view, run, id, baseline, sample)


@router.get("/runs/{run}/variant")
def get_variant(view: View, run: str) -> dict[str, Any]:
    """The prompts and settings that the run's variant had."""
    return view.run(run).plan.variant


@router.get("/runs/{run}/report", response_class=HTMLResponse)
def get_report(view: View, run: str, baseline: Baseline = None) -> HTMLResponse:
    """The one-file HTML report."""
    saved_as = f'attachment; filename="markscheme-{view.run(run).id}.html"'
    pair = view.pair(run, baseline)
    ranking = ranking_beside(view.db, pair[0])
    report = html.render(view.db, view.result(*pair), view.listing(*pair), ranking and described(ranking))
    return HTMLResponse(report, headers={"Content-Disposition": saved_as})


@router.get("/trend")
def get_trend(view: View, metric: str | None = None, variant: Variant = None) -> trend.Trend:
    """One metric over the latest runs, with its interval."""
    return trend.trend(view, metric, variant)


@router.get("/ranking")
def get_ranking(view: View, run: Runs, metric: str | None = None, within: float | None = None) -> Ranking:
    """What `markscheme rank --json` prints."""
    return ranking.ranking(view, run, metric, within)


@router.put("/baseline")
def pin_baseline(view: View, pin: run_list.Pin) -> run_list.Pin:
    """Pin the run that later runs are compared with."""
    return run_list.pin(view, pin)


@router.post("/job", status_code=202)
def start_job(runner: Runner, request: RunRequest) -> BackgroundRun:
    """Start a run. Only one runs at a time."""
    return runner.start(request)


@router.get("/job")
def get_job(runner: Runner) -> BackgroundRun:
    """The progress or the end of the run that was started last."""
    return runner.latest()


@router.delete("/job")
def stop_job(runner: Runner) -> BackgroundRun:
    """Stop the run. It can be resumed."""
    return runner.stop()


@router.get("/reviews")
def get_queue(view: View, run: Runs, skip: Skip = 0, limit: Limit = 20) -> ReviewQueue:
    """What waits for a person."""
    return reviews.queue(view, run, skip, limit)


@router.post("/reviews", status_code=201)
def add_review(view: View, review: reviews.Review) -> Judgment:
    """Add a person's judgment, which outranks the judge's."""
    return reviews.add_review(view, review)


@router.get("/sample")
def get_sample(view: View, reviewer: Reviewer, limit: Limit = 20) -> ReviewQueue:
    """What is still to be labelled in the latest random sample, without the variant or the judge's view."""
    return reviews.sample_queue(view, limit, reviewer)


@router.post("/sample", status_code=201)
def draw_sample(view: View, request: reviews.SampleRequest) -> ReviewQueue:
    """Draw a new random sample."""
    return reviews.draw(view, request)


@router.get("/pairs")
def get_pair(
    view: View,
    reviewer: Reviewer,
    run: str | None = None,
    baseline: Baseline = None,
    grader: str | None = None,
    skip: Skip = 0,
) -> pairs.PairQueue:
    """The next pair to label for a `prefer` grader, without the variants or the judge's view."""
    return pairs.pair_queue(view, run, baseline, grader, reviewer, skip)


@router.post("/pairs", status_code=201)
def add_pair_label(view: View, label: pairs.PairLabel) -> pairs.PairLabel:
    """Say which answer of a pair is better."""
    return pairs.add_pair_label(view, label)


@router.get("/calibration")
def get_calibration(view: View, run: Runs) -> list[agreements.JudgeCalibration]:
    """How well each judge agrees with people's reviews."""
    return agreements.calibration(view, run)


@router.get("/judges")
def list_judges(view: View) -> saved_judges.Judges:
    """The saved judges, and the models to choose from."""
    return saved_judges.judges(view)


@router.post("/judges", status_code=201)
def create_judge(view: View, draft: JudgeDraft) -> saved_judges.Judges:
    """Add a rubric to the eval file."""
    return judge_drafts.save(view, draft, new=True)


@router.put("/judges")
def edit_judge(view: View, draft: JudgeDraft) -> saved_judges.Judges:
    """Change a rubric in the eval file."""
    return judge_drafts.save(view, draft, new=False)


@router.post("/judges/test")
def test_judge(view: View, draft: JudgeDraft) -> JudgePrompt:
    """Judge one answer with a draft. Nothing is saved."""
    return judge_trial.try_draft(view, draft)


@router.get("/judges/default-prompt")
def get_default_prompt(view: View, name: str) -> judge_drafts.DefaultPrompt:
    """A saved rubric's default prompts."""
    return judge_drafts.default_prompt(view, JudgeDraft(name=name), saved_only=True)


@router.post("/judges/default-prompt")
def get_default_prompt_of_draft(view: View, draft: JudgeDraft) -> judge_drafts.DefaultPrompt:
    """A draft's default prompts. Nothing is changed."""
    return judge_drafts.default_prompt(view, draft)


@router.get("/judges/history")
def get_judge_history(view: View, name: str) -> list[Revision]:
    """Each wording of a judge that a run has used, oldest first."""
    return saved_judges.judge_history(view, name)
