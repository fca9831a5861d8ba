"""One metric over the latest runs."""

from pydantic import Field

from markscheme.core.errors import not_found
from markscheme.core.plan import Run
from markscheme.core.results import Metric, Value
from markscheme.jobs.results import load_summary
from markscheme.store import runs
from markscheme.web.views.project_view import ProjectView
from markscheme.web.views.run_list import baseline_of

_RUNS = 40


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


def trend(view: ProjectView, metric: str | None = None, variant: str | None = None) -> Trend:
    latest = runs.list_runs(view.db, view.eval, variant or None, limit=_RUNS)
    measured = [(run, load_summary(view.db, run).metrics) for run in latest if run.status == "finished"]
    graded = [name for run, metrics in measured for name in metrics if _is_graded(name, run)]
    names = list(dict.fromkeys([*graded, *(name for _, metrics in measured for name in metrics)]))
    if metric and metric not in names:
        if not variant:
            raise not_found("metric", metric, names)
        names.append(metric)  # another variant's, kept while the list is filtered
    # Never `error_rate` by default: its 0.000 for a run that is wholly pending would read like a score.
    metric = metric or next(iter(graded), None)
    shown = [(run, metrics[metric]) for run, metrics in reversed(measured) if metric in metrics]
    graders = [(run.plan.graders, run.plan.judges) for run, _ in shown]
    points = [_point(view, run, value, n > 0 and graders[n] != graders[n - 1]) for n, (run, value) in enumerate(shown)]
    return Trend(metric=metric, metrics=names, points=points)


def _is_graded(metric: str, run: Run) -> bool:
    return metric in ("pass_rate", "criteria_met") or metric in run.plan.measures


def _point(view: ProjectView, run: Run, metric: Metric, regraded: bool) -> Point:
    baseline, size = baseline_of(view, run), view.suite_size(run)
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
