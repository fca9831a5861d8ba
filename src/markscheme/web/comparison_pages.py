"""A run, alone or against a baseline: its view, its cases a page at a time, and its report.

A run is named by id, id prefix or variant. A variant's name may hold a `/`, so a route that ends in it comes last.
"""

from collections.abc import Container
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import Field

from markscheme.api.comparisons.reports import StoredReport
from markscheme.api.comparisons.results import assemble, with_own_baselines
from markscheme.core.errors import NotComparable
from markscheme.core.plan import Run
from markscheme.core.results import CaseKind, Result, Value
from markscheme.core.text import scrub
from markscheme.jobs.stored_results import load_scored
from markscheme.reports import html
from markscheme.reports.case_view import CaseView
from markscheme.reports.view import PAGE, view_of
from markscheme.store.runs import made_with
from markscheme.web.background_jobs import Runner, is_resumable
from markscheme.web.dependencies import Baseline, Page, View
from markscheme.web.project_view import ProjectView
from markscheme.web.regrading import incomparable_page, regraded_pair
from markscheme.web.responses import render_page, url
from markscheme.web.text_search import matching

pages = APIRouter()
api = APIRouter()

PER_PAGE = 20


class CaseList(Value):
    cases: list[CaseView] = Field(description="Worst first.")
    counts: dict[CaseKind, int] = Field(description="Of the cases that pass every filter but `kind`.")
    total: int
    page: int
    more: bool
    tags: list[str]
    graders: list[str]


def _case_filters(
    kind: CaseKind | None = None,
    tag: str | None = None,
    grader: Annotated[str | None, Query(description="Cases to which it gave less than its best.")] = None,
    text: Annotated[str | None, Query(max_length=1000, description="In the id, input, answer or trace.")] = None,
    page: Page = 1,
) -> dict[str, Any]:
    return {"kind": kind, "tag": tag, "grader": grader, "text": text, "page": page}


CaseFilters = Annotated[dict[str, Any], Depends(_case_filters)]


@api.get("/runs/{run:path}/cases")
def list_cases(view: View, run: str, filters: CaseFilters, baseline: Baseline = None) -> CaseList:
    """The cases, worst first."""
    return case_list(view, run, baseline, **filters)


def case_list(
    view: ProjectView,
    run: str,
    baseline: str | None,
    *,
    kind: CaseKind | None = None,
    tag: str | None = None,
    grader: str | None = None,
    text: str | None = None,
    page: int = 1,
) -> CaseList:
    listing = view.listing(*view.pair(run, baseline))
    chosen = np.ones(len(listing.table), bool)
    if tag:
        chosen &= listing.tagged(tag)
    if grader:
        chosen &= listing.marked_down(grader)
    if text and text.strip():
        chosen &= matching(view.db, listing, scrub(text.strip()))
    rows = listing.in_order(chosen & listing.of_kinds([kind]) if kind else chosen)
    return CaseList(
        cases=listing.read(rows[(page - 1) * PER_PAGE : page * PER_PAGE]),
        counts=listing.counts(chosen),
        total=len(rows),
        page=page,
        more=len(rows) > page * PER_PAGE,
        tags=sorted(listing.table.tags),
        graders=listing.graders,
    )


@api.get("/runs/{run:path}/variant")
def get_variant(view: View, run: str) -> dict[str, Any]:
    """The prompts and settings that the run's variant had."""
    return view.run(run).plan.variant


@api.get("/runs/{run:path}/report", response_class=HTMLResponse)
def get_report(view: View, run: str, baseline: Baseline = None) -> HTMLResponse:
    """The one-file HTML report. Against the run's own baseline, it has the other candidates of its command too."""
    found, against = view.pair(run, baseline)
    pairs = [(against, found)]
    if against and against.id == found.baseline:
        together = with_own_baselines(view.db, made_with(view.db, found))
        pairs += [(old, new) for old, new in together if new.id != found.id and new.status != "running"]
    result = assemble(view.db, pairs) if len(pairs) > 1 else view.result(found, against)
    saved_as = f'attachment; filename="markscheme-{found.id}.html"'
    return HTMLResponse(html.render(StoredReport(view.db, result, pairs)), headers={"Content-Disposition": saved_as})


@api.get("/runs/{run:path}")
def get_result(view: View, run: str, baseline: Baseline = None) -> Result:
    """What `markscheme compare --json` prints."""
    return view.result(*view.pair(run, baseline))


@pages.get("/runs/{run:path}")
def result_page(view: View, runner: Runner, run: str, filters: CaseFilters, baseline: Baseline = None) -> Response:
    job = runner.current()
    found, against = view.pair(run, baseline)

    def link(**changes: Any) -> str:
        return list_address(found, against, filters | {"page": None} | changes) + "#cases"

    try:
        result = view.result(found, against)
    except NotComparable as error:
        assert against
        if copies := regraded_pair(view, found, against):
            return RedirectResponse(list_address(*copies, _valid_for(view, copies[0], filters)), 303)
        return incomparable_page(view, found, against, str(error), job)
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
        here=list_address(found, against, filters),
        swapped=against and list_address(against, found, _valid_for(view, against, filters)),
        resumable=is_resumable(view, found),
        job=job,
    )


def list_address(run: Run, baseline: Run | None, filters: dict[str, Any]) -> str:
    return url(f"/runs/{run.id}", baseline=baseline and baseline.id, **filters)


def _valid_for(view: ProjectView, run: Run, filters: dict[str, Any]) -> dict[str, Any]:
    """The filters for the first page of another list, without a tag or grader that its run lacks."""
    if not filters["tag"] and not filters["grader"]:
        return filters | {"page": None}
    table = load_scored(view.db, run).table
    known: dict[str, Container[str]] = {"tag": table.tags, "grader": table.columns}
    return filters | {"page": None} | {key: None for key, names in known.items() if filters[key] not in names}
