"""One metric over the latest runs."""

from pydantic import Field

from markscheme.core.errors import not_found
from markscheme.core.plan import Run
from markscheme.core.results import Metric, Value
from markscheme.explain.history import finished_runs, grading_of, metric_choice
from markscheme.jobs.results import load_summary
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
    own = [item.run for item in finished_runs(view.db, view.eval) if variant in (None, "", item.run.variant)][:_RUNS]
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
