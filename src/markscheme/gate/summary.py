"""One run's metrics, and its verdict where it is gated alone."""

import numpy as np

from markscheme.core.plan import MetricSpec, Plan
from markscheme.core.results import Metric, RunResult, TagResult, verdict_of, worded
from markscheme.gate.gating import Gating
from markscheme.gate.rules import apply_rules
from markscheme.gate.rules.coverage import coverage
from markscheme.gate.score_table import OUTCOMES, ScoreTable, shared_clusters
from markscheme.stats import Ints
from markscheme.stats.aggregations import AGGREGATIONS, at_least_as_wide, bootstrap_interval
from markscheme.stats.intervals import mean_interval


def summarise(gating: Gating) -> RunResult:
    """Cases that are kept from a revision count in the comparison with it, and not here."""
    run = gating.run
    plan = gating.plan
    table = gating.table
    rows = gating.own_rows
    reasons = apply_rules(gating)
    flaky = rows[(table.passes[rows] > 0) & (table.fails[rows] > 0)].tolist()
    return RunResult(
        id=run.id,
        variant=run.variant,
        answered_by=plan.system.answered_by,
        judged_by=sorted({settings["model"] for settings in plan.judges.values()}),
        status=run.status,
        partial=plan.partial,
        has_limits=plan.gate.has_bounds,
        created_at=run.created_at,
        suite=run.suite,
        samples=plan.samples.n,
        verdict=verdict_of(reasons),
        **worded(reasons),
        coverage=coverage(gating).share,
        cases={outcome: int((table.verdicts[rows] == code).sum()) for code, outcome in enumerate(OUTCOMES)},
        metrics=measure(table, plan, rows),
        tags=_tags(table, plan, rows),
        classes={name: classes.results() for name, classes in table.breakdowns.classes.items()},
        fields=table.breakdowns.field_results(),
        red_lines=table.names(rows[table.crossed()[rows]]),
        flaky={table.ids[row]: f"{table.passes[row]}/{plan.samples.n}" for row in flaky},
        problems=table.problem_counts(),
        usage=run.usage,
        notes=run.notes,
    )


def measure(table: ScoreTable, plan: Plan, rows: Ints, core_only: bool = False) -> dict[str, Metric]:
    """The metrics of these rows. One that nothing was scored on is absent."""
    metrics = {}
    core = plan.core
    for name, meaning in plan.metrics.items():
        column = table.columns.get(name)
        if column is None or (core_only and name not in core) or not len(scored := rows[column.scored[rows]]):
            continue
        if core_only and meaning.aggregation != "mean":  # a tag holds few of the classes
            continue
        metrics[name] = Metric(
            value=table.value(name, meaning, scored),
            scored=len(scored),
            total=int(column.applies[rows].sum()),
            ci=_interval(table, name, meaning, scored),
            direction=meaning.direction,
            core=name in core,
        )
    return metrics


def _interval(table: ScoreTable, name: str, spec: MetricSpec, scored: Ints) -> tuple[float, float]:
    values = table.columns[name].values[scored]
    of_the_mean = mean_interval(values, spec, clusters_of(table, scored))
    if spec.aggregation == "mean":
        return of_the_mean
    labelled = table.breakdowns.classes[spec.per_attempt or name].of(scored)
    drawn = bootstrap_interval(AGGREGATIONS[spec.aggregation], table.clusters[scored], labelled)
    return at_least_as_wide(drawn, table.value(name, spec, scored), of_the_mean, float(values.mean()), spec.low)


def clusters_of(table: ScoreTable, rows: Ints) -> Ints | None:
    """None where every one of these cases stands alone."""
    return shared_clusters(table.clusters[rows], rows)


def _tags(table: ScoreTable, plan: Plan, own_rows: Ints) -> list[TagResult]:
    tags = []
    for tag, tagged in table.tags.items():
        rows = tagged if len(own_rows) == len(table) else np.intersect1d(tagged, own_rows)
        if len(rows):
            tags.append(TagResult(tag=tag, cases=len(rows), metrics=measure(table, plan, rows, core_only=True)))
    lead = next((name for name in plan.core if any(name in tag.metrics for tag in tags)), "")

    def weakness(tag: TagResult) -> tuple[float, int]:
        metric = tag.metrics.get(lead)
        return (
            np.inf if metric is None else -metric.value if metric.direction == "lower" else metric.value
        ), -tag.cases

    return sorted(tags, key=weakness)
