"""The list of runs, each with its current verdict, and the pinned baseline."""

from collections.abc import Iterator
from itertools import count, islice
from typing import Literal

from pydantic import Field

from markscheme.api.comparisons.baselines import require_finished
from markscheme.core.errors import NotComparable
from markscheme.core.plan import Run, RunOptions, Status
from markscheme.core.results import Metric, Value, Verdict
from markscheme.core.values import Outcome
from markscheme.jobs.results import load_comparison, load_summary
from markscheme.store import runs
from markscheme.store.run_queries import answered_at
from markscheme.web.views.project_view import ProjectView
from markscheme.web.views.request_model import RequestModel

PER_PAGE = 20
RunState = Literal["ok", "regressed", "inconclusive", "not comparable", "stopped", "unfinished"]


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


def run_list(view: ProjectView, page: int = 1, variant: str | None = None, verdict: RunState | None = None) -> RunList:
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
        yield from (run_row(view, run, run.id in pinned) for run in found)
        if len(found) <= PER_PAGE:
            return


def run_row(view: ProjectView, run: Run, pinned: bool = False) -> RunRow:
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
    if baseline := baseline_of(view, run):
        facts |= {"baseline": baseline.id, "baseline_variant": baseline.variant}
        try:
            facts |= load_comparison(view.db, baseline, run).model_dump(include={"verdict", "summary"})
        except NotComparable as error:
            facts |= {"verdict": "not comparable", "summary": str(error)}
    return RunRow(**facts, cost_usd=run.usage.cost_usd)


def baseline_of(view: ProjectView, run: Run) -> Run | None:
    """The run that this one's verdict is against."""
    baseline = runs.get_run(view.db, run.baseline) if run.baseline else None
    return baseline if baseline and baseline.status != "running" else None


def is_resumable(view: ProjectView, run: Run) -> bool:
    """Only a variant's latest run can be resumed, and only with the options that it was started with."""
    if run.status != "stopped" or not (run.plan.options or run.rejudged_from):
        return False
    return runs.list_runs(view.db, run.eval, run.variant, limit=1)[0].id == run.id


def pin(view: ProjectView, chosen: Pin) -> Pin:
    if chosen.run is None:
        for name in [view.eval] if view.eval else {run.eval for run in runs.list_runs(view.db, None)}:
            runs.pin(view.db, name, None)
        return chosen
    run = require_finished(view.run(chosen.run))
    runs.pin(view.db, view.eval or run.eval, run)
    return Pin(run=run.id)
