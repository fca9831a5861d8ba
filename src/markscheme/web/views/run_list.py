"""The list of runs, a metric's trend, and a run's cases a page at a time."""

from typing import Literal

import numpy as np
from pydantic import Field

from markscheme.analysis.results import Metric, Result, Value, Verdict
from markscheme.api.comparisons.baselines import require_finished
from markscheme.api.comparisons.described import comparison_result, run_result
from markscheme.core.errors import NotComparable, not_found
from markscheme.core.plan import Run, Status
from markscheme.core.text import scrub
from markscheme.core.values import Outcome
from markscheme.reports import html
from markscheme.reports.html.cases import CaseRow, Kind
from markscheme.store import runs
from markscheme.store.derived import load_summary
from markscheme.web.views.project_view import Body, ProjectView

PER_PAGE = 20
_TREND_RUNS = 40


class RunRow(Value):
    """A run that is still going, or was killed, has no verdict or figures here."""

    id: str
    variant: str
    created_at: str
    status: Status
    total: int = Field(description="Cases in the run.")
    cost_usd: float | None
    pinned: bool
    baseline: str | None = Field(None, description="The run that the verdict is against. None if it is gated alone.")
    baseline_variant: str | None = None
    verdict: Verdict | Literal["not comparable"] | None = None
    summary: str | None = None
    coverage: float | None = None
    cases: dict[Outcome, int] | None = None
    metrics: dict[str, Metric] = Field({})


class RunList(Value):
    runs: list[RunRow] = Field(description="Newest first.")
    page: int
    more: bool


class Point(Value):
    run: str
    variant: str
    created_at: str
    metric: Metric
    regraded: bool = Field(description="The graders or judges differ from those of the point before.")


class Trend(Value):
    metric: str | None
    metrics: list[str] = Field(description="The metrics that could be asked for.")
    points: list[Point] = Field(description="The latest finished runs, oldest first.")


class CaseList(Value):
    cases: list[CaseRow] = Field(description="Worst first.")
    counts: dict[Kind, int] = Field(description="Of the cases that pass every filter but `kind`.")
    total: int
    page: int
    more: bool
    tags: list[str]
    graders: list[str]


class Pin(Body):
    run: str | None = Field(description="None goes back to comparing with the first variant.")


def run_list(view: ProjectView, page: int = 1) -> RunList:
    found = runs.list_runs(view.db, view.eval, limit=PER_PAGE + 1, offset=(page - 1) * PER_PAGE)
    pins = [runs.pinned(view.db, name) for name in {run.eval for run in found}]
    rows = [_run_row(view, run, any(pin and pin.id == run.id for pin in pins)) for run in found[:PER_PAGE]]
    return RunList(runs=rows, page=page, more=len(found) > PER_PAGE)


def _run_row(view: ProjectView, run: Run, pinned: bool) -> RunRow:
    facts = run.model_dump(include={"id", "variant", "created_at", "status", "total"})
    if run.status == "running":  # nothing of it is cached, and a large one would hold the whole list up
        return RunRow(**facts, cost_usd=None, pinned=pinned)
    alone = run_result(view.db, run)
    facts |= {key: getattr(alone, key) for key in ("verdict", "summary", "coverage", "cases", "metrics")}
    if (baseline := runs.get_run(view.db, run.baseline or "")) and baseline.status != "running":
        facts |= {"baseline": baseline.id, "baseline_variant": baseline.variant}
        try:
            facts |= comparison_result(view.db, baseline, run).model_dump(include={"verdict", "summary"})
        except NotComparable as error:
            facts |= {"verdict": "not comparable", "summary": str(error)}
    return RunRow(**facts, cost_usd=run.usage.cost_usd, pinned=pinned)


def trend(view: ProjectView, metric: str | None = None) -> Trend:
    finished = [run for run in runs.list_runs(view.db, view.eval, limit=_TREND_RUNS) if run.status == "finished"]
    measured = [(run, load_summary(view.db, run).metrics) for run in finished]
    names = list(dict.fromkeys(name for _, metrics in measured for name in metrics))
    if metric and metric not in names:
        raise not_found("metric", metric, names)
    metric = metric or next(iter(names), None)
    shown = [(run, metrics[metric]) for run, metrics in reversed(measured) if metric in metrics]
    standards = [(run.plan.graders, run.plan.judges) for run, _ in shown]
    points = [
        Point(
            run=run.id,
            variant=run.variant,
            created_at=run.created_at,
            metric=value,
            regraded=n > 0 and standards[n] != standards[n - 1],
        )
        for n, (run, value) in enumerate(shown)
    ]
    return Trend(metric=metric, metrics=names, points=points)


def pin(view: ProjectView, chosen: Pin) -> Pin:
    if chosen.run is None:
        for name in [view.eval] if view.eval else {run.eval for run in runs.list_runs(view.db, None)}:
            runs.pin(view.db, name, None)
        return chosen
    run = require_finished(view.run(chosen.run))
    runs.pin(view.db, view.eval or run.eval, run)
    return Pin(run=run.id)


def pair(view: ProjectView, run: str, baseline: str | None) -> tuple[Run, Run | None]:
    return view.run(run), view.run(baseline) if baseline else None


def result(view: ProjectView, run: str, baseline: str | None) -> Result:
    return view.result(*pair(view, run, baseline))


def html_report(view: ProjectView, run: str, baseline: str | None) -> str:
    both = pair(view, run, baseline)
    return html.render(view.db, view.result(*both), view.listing(*both))


def case_list(
    view: ProjectView,
    run: str,
    baseline: str | None,
    *,
    kind: Kind | None = None,
    tag: str | None = None,
    grader: str | None = None,
    text: str | None = None,
    page: int = 1,
) -> CaseList:
    listing = view.listing(*pair(view, run, baseline))
    chosen = np.ones(len(listing.table), bool)
    if tag:
        chosen &= listing.tagged(tag)
    if grader:
        chosen &= listing.marked_down(grader)
    if text and text.strip():
        chosen &= listing.holding(view.db, scrub(text.strip()))
    rows = listing.in_order(chosen & listing.of_kind(kind) if kind else chosen)
    return CaseList(
        cases=listing.read(view.db, rows[(page - 1) * PER_PAGE : page * PER_PAGE]),
        counts=listing.counts(chosen),
        total=len(rows),
        page=page,
        more=len(rows) > page * PER_PAGE,
        tags=sorted(listing.table.tags),
        graders=listing.graders,
    )
