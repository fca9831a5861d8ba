"""`rank`: order stored runs by quality, and pick the cheapest that is good enough. Nothing here calls a model."""

import math

from markscheme.api.comparisons.baselines import named_runs
from markscheme.api.comparisons.setup import Names, as_list
from markscheme.api.project import ProjectLike, Workspace, open_project
from markscheme.core.errors import MarkschemeError, not_found
from markscheme.core.plan import Run
from markscheme.explain.ranking import RankedRun, Ranking, rank_runs
from markscheme.jobs.results import load_comparer, load_summary
from markscheme.reports.ranking import described
from markscheme.store.database import Database
from markscheme.store.records import latency_percentile
from markscheme.store.runs import made_with


def rank(
    runs: Names = (), *, metric: str | None = None, within: float | None = None, project: ProjectLike = None
) -> Ranking:
    """Order runs by a metric, and pick the cheapest that is shown to be within `within` of the best.

    The default runs are the latest of each variant in the eval file. The default metric is the first core metric,
    and the default margin is the gate's tolerance for it.
    """
    workspace = open_project(project)
    return rank_stored(workspace.store, _chosen(workspace, as_list(runs)), metric, within)


def rank_stored(db: Database, runs: list[Run], metric: str | None, within: float | None) -> Ranking:
    if within is not None and not (math.isfinite(within) and within >= 0):
        raise MarkschemeError("`--within` should be 0 or more, in the metric's own unit: 0.05 is 5 points of a rate.")
    if len(runs) < 2:
        raise MarkschemeError("`rank` needs runs of at least two variants. Make them with `markscheme run`.")
    for run in runs:
        if run.status != "finished":
            raise MarkschemeError(
                f"The run {run.id} of `{run.variant}` did not finish, so it cannot be ranked. "
                f"Run it whole: markscheme run --variant {run.variant} --resume"
            )
    runs = sorted(runs, key=lambda run: run.created_at, reverse=True)  # the newest run's cases and gate count
    metric = _metric(db, runs[0], metric)
    if within is not None and (span := runs[0].plan.metrics[metric].span) and within > span:
        raise MarkschemeError(f"`--within {within:g}` is more than the whole range of {metric}, which is {span:g}.")
    comparers = [load_comparer(db, run, runs[0]) for run in runs]
    inputs = [
        RankedRun(item.baseline, item.pairing, latency_percentile(db, item.baseline.run, 95)) for item in comparers
    ]
    return described(rank_runs(inputs, metric, within))


def _chosen(workspace: Workspace, names: list[str]) -> list[Run]:
    if workspace.name is None:
        return named_runs(workspace, names)
    config = workspace.config()
    if names:
        return named_runs(workspace, [full for name in names for full in config.variant_names(name)])
    return [run for run in named_runs(workspace, []) if run.variant in config.variants]


def ranking_beside(db: Database, run: Run) -> Ranking | None:
    """For a report: of the variants that were run with this one, if there is more to say than the comparison does."""
    together = made_with(db, run)
    if len(together) < 2 or any(item.plan.since for item in together):
        return None
    try:
        ranking = rank_stored(db, together, None, None)
    except MarkschemeError:
        return None
    return ranking if len(together) > 2 or all(item.cost_usd for item in ranking.ranking) else None


def rankable_metrics(db: Database, run: Run) -> list[str]:
    specs = run.plan.metrics
    measured = load_summary(db, run).metrics
    return [key for key in measured if specs[key].direction != "shown" and specs[key].aggregation == "mean"]


def _metric(db: Database, run: Run, name: str | None) -> str:
    measured, usable = load_summary(db, run).metrics, rankable_metrics(db, run)
    if name is None and not (name := next((key for key in usable if measured[key].core), None)):
        raise MarkschemeError(f"No grader gives a metric to rank by. Choose one with `--metric`: {', '.join(usable)}.")
    if name in measured and name not in usable:
        raise MarkschemeError(f"`rank` cannot order by {name}. Choose from: {', '.join(usable)}.")
    if name not in usable:
        raise not_found("metric", name, usable)
    return name
