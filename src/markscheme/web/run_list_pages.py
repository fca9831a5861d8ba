"""The first page: the list of runs, each with its current verdict, one metric's trend, and the pinned baseline."""

from collections.abc import Iterator
from itertools import count, islice
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse
from pydantic import Field

from markscheme.core.errors import MarkschemeError, NotComparable, not_found
from markscheme.core.plan import Run, RunOptions, Status
from markscheme.core.results import Metric, Value, Verdict
from markscheme.core.values import Outcome
from markscheme.explain.history import finished_runs, grading_of, metric_choice
from markscheme.jobs.named_runs import require_finished
from markscheme.jobs.stored_results import load_comparison, load_summary
from markscheme.store import runs
from markscheme.store.runs import answered_at, variant_names
from markscheme.web.background_jobs import Runner, branches_and_tags, is_resumable
from markscheme.web.dependencies import Page, RequestModel, Variant, View
from markscheme.web.project_view import ProjectView
from markscheme.web.responses import render_page

pages = APIRouter()
api = APIRouter()

PER_PAGE = 20
_TREND_RUNS = 40
RunState = Literal["ok", "regressed", "inconclusive", "not comparable", "stopped", "unfinished"]
StateFilter = Annotated[RunState | None, Query(description="Only the runs that the list shows with this word.")]


class RunRow(Value):
    """A run that is still going, or was killed, has no verdict or figures here."""

    id: str
    variant: str
    created_at: str
    answered_at: str = Field(description="For a run that was graded again, when the first run began.")
    rejudged_from: str | None
    status: Status
    total: int = Field(description="Cases in the run.")
    suite_cases: int = Field(description="Cases in its suite.")
    cost_usd: float | None
    pinned: bool
    options: RunOptions | None = Field(description="What the run was started with, if that was stored.")
    resumable: bool
    baseline: str | None = Field(None, description="The run that the verdict is against. None if it is gated alone.")
    baseline_variant: str | None = None
    verdict: Verdict | Literal["not comparable"] | None = None
    summary: str | None = None
    coverage: float | None = None
    cases: dict[Outcome, int] | None = None
    metrics: dict[str, Metric] = Field({})

    @property
    def state(self) -> RunState:
        """The word that the list shows."""
        return "unfinished" if self.verdict is None else "stopped" if self.status == "stopped" else self.verdict


class RunList(Value):
    runs: list[RunRow] = Field(description="Newest first.")
    page: int
    more: bool


class Pin(RequestModel):
    run: str | None = Field(description="None goes back to comparing with the first variant.")


class Point(Value):
    run: str
    variant: str
    created_at: str
    metric: Metric
    regraded: bool = Field(description="The graders or judges differ from those of the point before.")
    baseline: str | None = Field(description="The run that its verdict is against.")
    cases: int
    suite_cases: int
    partial: bool = Field(description="The run covers only some of its suite's cases, or some were not scored.")


class Trend(Value):
    metric: str | None = Field(description="None if none was asked for and no grader has scored anything.")
    metrics: list[str] = Field(description="The metrics that could be asked for.")
    points: list[Point] = Field(description="The latest finished runs, oldest first.")


@pages.get("/")
def runs_page(
    view: View,
    runner: Runner,
    page: Page = 1,
    metric: str | None = None,
    variant: Variant = None,
    verdict: StateFilter = None,
) -> HTMLResponse:
    try:
        variants = list(view.workspace.config().variants)
        mistake = None
    except MarkschemeError as error:
        variants = []
        mistake = str(error)
    return render_page(
        view,
        "runs.html",
        job=runner.current(),  # before the list, so that a run that ends meanwhile still reloads the page
        table=list_runs(view, page, variant, verdict),
        trend=get_trend(view, metric, variant),
        filters={"metric": metric, "variant": variant, "verdict": verdict},
        choices={"variant": variant_names(view.db, view.eval), "verdict": get_args(RunState)},
        variants=variants,
        revisions=branches_and_tags(view),
        mistake=mistake,
    )


@api.get("/runs")
def list_runs(view: View, page: Page = 1, variant: Variant = None, verdict: StateFilter = None) -> RunList:
    """Each run with its verdict, coverage and cost."""
    skip = (page - 1) * PER_PAGE
    if verdict:  # verdicts are not stored, so the runs before this page have to be read too
        matching = (row for row in _rows(view, variant, 0) if row.state == verdict)
        rows = list(islice(matching, skip, skip + PER_PAGE + 1))
    else:
        rows = list(islice(_rows(view, variant, skip), PER_PAGE + 1))
    return RunList(runs=rows[:PER_PAGE], page=page, more=len(rows) > PER_PAGE)


def _rows(view: ProjectView, variant: str | None, skip: int) -> Iterator[RunRow]:
    for offset in count(skip, PER_PAGE + 1):
        found = runs.list_runs(view.db, view.eval, variant or None, PER_PAGE + 1, offset)
        pinned = {pin.id for name in {run.eval for run in found} if (pin := runs.pinned(view.db, name))}
        yield from (_run_row(view, run, run.id in pinned) for run in found)
        if len(found) <= PER_PAGE:
            return


def _run_row(view: ProjectView, run: Run, pinned: bool = False) -> RunRow:
    facts = run.model_dump(include={"id", "variant", "created_at", "status", "total", "rejudged_from"}) | {
        "answered_at": answered_at(view.db, run),
        "suite_cases": view.suite_size(run),
        "pinned": pinned,
        "options": run.plan.options,
        "resumable": is_resumable(view, run),
    }
    if run.status == "running":  # nothing of it is cached, and a large one would delay the whole list
        return RunRow(**facts, cost_usd=None)
    alone = load_summary(view.db, run)
    facts |= {key: getattr(alone, key) for key in ("verdict", "summary", "coverage", "cases", "metrics")}
    baseline = _baseline_of(view, run)
    if baseline:
        facts |= {"baseline": baseline.id, "baseline_variant": baseline.variant}
        try:
            facts |= load_comparison(view.db, baseline, run).model_dump(include={"verdict", "summary"})
        except NotComparable as error:
            facts |= {"verdict": "not comparable", "summary": str(error)}
    return RunRow(**facts, cost_usd=run.usage.cost_usd)


def _baseline_of(view: ProjectView, run: Run) -> Run | None:
    """The run that this one's verdict is against."""
    baseline = runs.get_run(view.db, run.baseline) if run.baseline else None
    return baseline if baseline and baseline.status != "running" else None


@api.put("/baseline")
def pin_baseline(view: View, chosen: Pin) -> Pin:
    """Pin the run that later runs are compared with."""
    if chosen.run is None:
        for name in [view.eval] if view.eval else {run.eval for run in runs.list_runs(view.db, None)}:
            runs.pin(view.db, name, None)
        return chosen
    run = require_finished(view.run(chosen.run))
    runs.pin(view.db, view.eval or run.eval, run)
    return Pin(run=run.id)


@api.get("/trend")
def get_trend(view: View, metric: str | None = None, variant: Variant = None) -> Trend:
    """One metric over the latest runs, with its interval."""
    own = [item.run for item in finished_runs(view.db, view.eval) if variant in (None, "", item.run.variant)][
        :_TREND_RUNS
    ]
    measured = [(run, load_summary(view.db, run).metrics) for run in own]
    names, metric = metric_choice(view.db, own, metric)
    if metric and metric not in names:
        if not variant:
            raise not_found("metric", metric, names)
        names.append(metric)  # another variant's, kept while the list is filtered
    shown = [(run, metrics[metric]) for run, metrics in reversed(measured) if metric in metrics]
    graders = [grading_of(run) for run, _ in shown]
    points = [_point(view, run, value, n > 0 and graders[n] != graders[n - 1]) for n, (run, value) in enumerate(shown)]
    return Trend(metric=metric, metrics=names, points=points)


def _point(view: ProjectView, run: Run, metric: Metric, regraded: bool) -> Point:
    baseline = _baseline_of(view, run)
    size = view.suite_size(run)
    return Point(
        run=run.id,
        variant=run.variant,
        created_at=run.created_at,
        metric=metric,
        regraded=regraded,
        baseline=baseline.id if baseline else None,
        cases=run.total,
        suite_cases=size,
        partial=run.total < size or metric.scored < metric.total,
    )
