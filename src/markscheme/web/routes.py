"""The JSON API. A run is named in the path, by id, id prefix or variant; any other name goes in the query."""

from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from markscheme.core.results import Result
from markscheme.explain.ranking import ranking_beside
from markscheme.reports import html
from markscheme.reports.ranking import described
from markscheme.web.dependencies import (
    Baseline,
    CaseFilters,
    Page,
    Variant,
    Verdict,
    View,
)
from markscheme.web.views import (
    case_detail,
    case_list,
    run_list,
    trend,
)

router = APIRouter()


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


@router.put("/baseline")
def pin_baseline(view: View, pin: run_list.Pin) -> run_list.Pin:
    """Pin the run that later runs are compared with."""
    return run_list.pin(view, pin)
