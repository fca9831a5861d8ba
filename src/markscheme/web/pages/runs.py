"""The list of runs, a result with its cases, and one case."""

from collections.abc import Container
from typing import Any, get_args

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from markscheme.core.errors import MarkschemeError, NotComparable, NotFound
from markscheme.core.plan import Run
from markscheme.core.traces import InvalidTrace, read_side
from markscheme.jobs.results import load_scored
from markscheme.reports.html.reading import turns_in
from markscheme.reports.view import PAGE, view_of
from markscheme.store.calls import calls_under
from markscheme.store.run_queries import variant_names
from markscheme.web.citation_links import citation_links
from markscheme.web.dependencies import Back, Baseline, CaseFilters, Page, Runner, Variant, Verdict, View
from markscheme.web.responses import render_page, url
from markscheme.web.views.case_detail import case_detail
from markscheme.web.views.case_list import case_list
from markscheme.web.views.project_view import ProjectView
from markscheme.web.views.regrading import regraded_pair, runs_to_regrade
from markscheme.web.views.run_list import RunState, is_resumable, run_list
from markscheme.web.views.run_request import branches_and_tags
from markscheme.web.views.trend import trend

router = APIRouter()


@router.get("/")
def runs_page(
    view: View,
    runner: Runner,
    page: Page = 1,
    metric: str | None = None,
    variant: Variant = None,
    verdict: Verdict = None,
) -> HTMLResponse:
    try:
        variants, mistake = list(view.workspace.config().variants), None
    except MarkschemeError as error:
        variants, mistake = [], str(error)
    return render_page(
        view,
        "runs.html",
        job=runner.current(),  # before the list, so that a run that ends meanwhile still reloads the page
        table=run_list(view, page, variant, verdict),
        trend=trend(view, metric, variant),
        filters={"metric": metric, "variant": variant, "verdict": verdict},
        choices={"variant": variant_names(view.db, view.eval), "verdict": get_args(RunState)},
        variants=variants,
        revisions=branches_and_tags(view),
        mistake=mistake,
    )


@router.get("/runs/{run}")
def result_page(view: View, runner: Runner, run: str, filters: CaseFilters, baseline: Baseline = None) -> Response:
    job, (found, against) = runner.current(), view.pair(run, baseline)

    def link(**changes: Any) -> str:
        return _address(found, against, filters | {"page": None} | changes) + "#cases"

    try:
        result = view.result(found, against)
    except NotComparable as error:
        assert against
        if copies := regraded_pair(view, found, against):
            return RedirectResponse(_address(*copies, _valid_for(view, copies[0], filters)), 303)
        outdated = runs_to_regrade(view, found, against)
        return render_page(
            view, "incomparable.html", 409, message=str(error), runs=[against, found], outdated=outdated, job=job
        )
    shown = view_of(result, PAGE)
    return render_page(
        view,
        "run.html",
        run=found,
        baseline=against,
        view=shown,
        gate=shown.gates[0],
        cases=case_list(view, found.id, against.id if against else None, **filters),
        filters=filters,
        link=link,
        here=_address(found, against, filters),
        swapped=against and _address(against, found, _valid_for(view, against, filters)),
        resumable=is_resumable(view, found),
        job=job,
    )


@router.get("/runs/{run}/case")
def case_page(
    view: View,
    run: str,
    id: str,
    filters: CaseFilters,
    back: Back,
    baseline: Baseline = None,
    sample: int | None = None,
) -> HTMLResponse:
    """The filters are those of the list that the case was opened from."""
    found, against = view.pair(run, baseline)

    def link(**changes: Any) -> str:
        query = {"id": id, "baseline": against and against.id, "sample": sample, **filters, "back": back}
        return url(f"/runs/{found.id}/case", **query | changes)

    return render_page(
        view,
        "case.html",
        detail=case_detail(view, found.id, id, against.id if against else None, sample),
        baseline=against,
        link=link,
        call_link=lambda key: url("/call", key=key, back=link()),
        back=back,
        list_address=_address(found, against, filters) + "#cases",
        citation_links=citation_links,
    )


@router.get("/call")
def call_page(view: View, key: str, back: Back) -> HTMLResponse:
    """Every try of one request to a model."""
    tries = calls_under(view.db, key) if key.isprintable() else []
    if not tries:
        raise NotFound("This call is not in the store. Baseline files hold no requests, and `prune` removes old ones.")
    try:
        turns = turns_in(read_side(tries[-1].request, "user"))
    except InvalidTrace:
        turns = []
    return render_page(view, "call.html", tries=tries, turns=turns, back=back)


def _address(run: Run, baseline: Run | None, filters: dict[str, Any]) -> str:
    return url(f"/runs/{run.id}", baseline=baseline and baseline.id, **filters)


def _valid_for(view: ProjectView, run: Run, filters: dict[str, Any]) -> dict[str, Any]:
    """The filters for the first page of another list, without a tag or grader that its run lacks."""
    if not filters["tag"] and not filters["grader"]:
        return filters | {"page": None}
    table = load_scored(view.db, run).table
    known: dict[str, Container[str]] = {"tag": table.tags, "grader": table.columns}
    return filters | {"page": None} | {key: None for key, names in known.items() if filters[key] not in names}
