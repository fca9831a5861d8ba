"""One run's metrics, and its verdict where it is gated alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from markscheme.core.plan import MetricGate, MetricSpec, Plan
from markscheme.core.results import Metric, Reason, RunResult, TagResult, inconclusive, noted, regressed, verdict_of
from markscheme.gate.coverage import at_best, coverage, is_skewed, unfinished_or_broken
from markscheme.gate.score_table import OUTCOMES, ScoredRun, ScoreTable, shared_clusters
from markscheme.stats import Ints
from markscheme.stats.aggregations import AGGREGATIONS, at_least_as_wide, bootstrap_interval
from markscheme.stats.intervals import mean_interval


def summarise(scored_run: ScoredRun) -> RunResult:
    """Its `summary` and `findings` are empty; `reports` words them from its `reasons`."""
    run, table, plan = scored_run.run, scored_run.table, scored_run.run.plan
    metrics = measure(table, plan, np.arange(len(table)))
    covered = coverage(plan, (table, np.arange(len(table))))
    crossed = np.flatnonzero(table.crossed())
    flaky = np.flatnonzero((table.passes > 0) & (table.fails > 0)).tolist()
    cases = {outcome: int((table.verdicts == code).sum()) for code, outcome in enumerate(OUTCOMES)}

    reasons = missed_bounds(table, plan)
    if failing := [case for case in table.names(crossed) if case not in plan.gate.accept]:
        reasons.append(regressed("red_lines", cases=failing))
    reasons += unfinished_or_broken(scored_run) + covered.shortfall(plan)
    reasons = reasons or list(_undecided(table, plan))[:1]
    passed = cases["pass"] if "pass_rate" in metrics or not cases["pass"] else None
    reasons.append(noted("tally", passed=passed, scored=len(table) - cases["pending"], cases=len(table)))
    reasons += [*accepted_losses(plan), *changes_since(plan), *pending_causes(table)]
    return RunResult(
        id=run.id,
        variant=run.variant,
        answered_by=plan.system.answered_by if plan.system else _answered_by(plan.variant),
        judged_by=sorted({settings["model"] for settings in plan.judges.values()}),
        status=run.status,
        created_at=run.created_at,
        suite=run.suite,
        samples=plan.samples.n,
        verdict=verdict_of(reasons),
        reasons=reasons,
        coverage=covered.share,
        cases=cases,
        metrics=metrics,
        tags=_tags(table, plan),
        classes={name: classes.results() for name, classes in table.breakdowns.classes.items()},
        fields=table.breakdowns.field_results(),
        red_lines=table.names(crossed),
        flaky={table.ids[row]: f"{table.passes[row]}/{plan.samples.n}" for row in flaky},
        problems=_problems(table),
        usage=run.usage,
        notes=run.notes,
    )


def measure(table: ScoreTable, plan: Plan, rows: Ints, core_only: bool = False) -> dict[str, Metric]:
    """The metrics of these rows. One that nothing was scored on is absent."""
    metrics, core = {}, plan.core
    for name, meaning in plan.metrics.items():
        column = table.columns.get(name)
        if column is None or (core_only and name not in core) or not len(scored := rows[column.scored[rows]]):
            continue
        if core_only and meaning.aggregation != "mean":  # a tag holds few of the classes
            continue
        metrics[name] = Metric(
            value=_value(table, name, meaning, scored),
            scored=len(scored),
            total=int(column.applies[rows].sum()),
            ci=_interval(table, name, meaning, scored),
            direction=meaning.direction,
            core=name in core,
        )
    return metrics


def _value(table: ScoreTable, name: str, spec: MetricSpec, scored: Ints) -> float:
    if spec.aggregation == "mean":
        return float(table.columns[name].values[scored].mean())
    return table.breakdowns.classes[spec.per_attempt or name].of(scored).value(AGGREGATIONS[spec.aggregation])


def _interval(table: ScoreTable, name: str, spec: MetricSpec, scored: Ints) -> tuple[float, float]:
    values = table.columns[name].values[scored]
    of_the_mean = mean_interval(values, spec, clusters_of(table, scored))
    if spec.aggregation == "mean":
        return of_the_mean
    labelled = table.breakdowns.classes[spec.per_attempt or name].of(scored)
    drawn = bootstrap_interval(AGGREGATIONS[spec.aggregation], table.clusters[scored], labelled)
    return at_least_as_wide(drawn, _value(table, name, spec, scored), of_the_mean, float(values.mean()), spec.low)


def clusters_of(table: ScoreTable, rows: Ints) -> Ints | None:
    """None where every one of these cases stands alone."""
    return shared_clusters(table.clusters[rows], rows)


def _bounds(table: ScoreTable, plan: Plan) -> Iterator[tuple[str, str | None, MetricGate, Ints]]:
    """Each `min` or `max`: its metric, its tag, and the rows that it applies to."""
    gated = np.ones(len(table), bool)
    gated[table.rows_of(plan.gate.accept)] = False
    for name, rule in plan.gate.metrics.items():
        yield name, None, rule, np.flatnonzero(gated)
    lead = next((name for name in plan.core if name in table.columns and table.columns[name].scored.any()), "")
    for tag, tag_rule in plan.gate.tag_rules.items():
        if (rows := table.tags.get(tag)) is not None:
            yield lead, tag, MetricGate(min=tag_rule.min), rows[gated[rows]]


def missed_bounds(table: ScoreTable, plan: Plan) -> list[Reason]:
    missed = []
    for name, tag, rule, rows in _bounds(table, plan):
        if not (column := table.column(name, rows)).scored.any():
            continue
        value = _value(table, name, plan.metrics[name], rows[column.scored])
        skewed = is_skewed(name, int(column.scored.sum()), int(column.applies.sum()), plan)
        if rule.min is not None and (at_best(column, 1) if skewed else value) < rule.min - 1e-9:
            missed.append(regressed("under_min", metric=name, tag=tag, value=value, bound=rule.min))
        if rule.max is not None and value > rule.max + 1e-9:
            missed.append(regressed("over_max", metric=name, tag=tag, value=value, bound=rule.max))
    return missed


def undecided_bounds(table: ScoreTable, plan: Plan) -> Iterator[Reason]:
    """A `min` that would be missed if the pending cases had the lowest value."""
    for name, tag, rule, rows in _bounds(table, plan):
        column = table.column(name, rows)
        pending = column.applies & ~column.scored
        # A tag may be all pending while the suite's coverage is high enough.
        counts = plan.gate.min_coverage is None or (tag and not column.scored.any())
        if (
            rule.min is not None
            and counts
            and plan.metrics[name].aggregation == "mean"
            and pending.any()
            and at_best(column, plan.metrics[name].low) < rule.min - 1e-9
        ):
            yield inconclusive("newly_pending", metric=name, cases=table.names(rows[pending]))


def _undecided(table: ScoreTable, plan: Plan) -> Iterator[Reason]:
    if plan.gate.min_coverage is None and table.unchecked.any():
        yield inconclusive("red_line_unchecked", cases=table.names(np.flatnonzero(table.unchecked)))
    yield from undecided_bounds(table, plan)


def changes_since(plan: Plan) -> Iterator[Reason]:
    """A pull request must not pass quietly by weakening the eval."""
    if not (since := plan.since):
        return
    for kind, cases in (("deleted", since.deleted), ("edited", since.edited), ("added", since.added)):
        if cases:
            yield noted("cases_since", ref=since.ref, kind=kind, cases=cases)
    for grader, kind in since.graders.items():
        yield noted("grader_since", ref=since.ref, grader=grader, kind=kind)
    for setting, (was, now) in since.settings.items():
        yield noted("setting_since", ref=since.ref, setting=setting, was=was, now=now)


def accepted_losses(plan: Plan) -> list[Reason]:
    return [noted("accepted", case=case, reason=reason) for case, reason in plan.gate.accept.items()]


def pending_causes(table: ScoreTable, side: str | None = None) -> list[Reason]:
    return [noted("pending", problem=problem, cases=count, side=side) for problem, count in _problems(table).items()]


def _problems(table: ScoreTable) -> dict[str, int]:
    return {problem: int(rows.sum()) for problem, rows in sorted(table.problems.items()) if rows.any()}


def _tags(table: ScoreTable, plan: Plan) -> list[TagResult]:
    tags = [
        TagResult(tag=tag, cases=len(rows), metrics=measure(table, plan, rows, core_only=True))
        for tag, rows in table.tags.items()
    ]
    lead = next((name for name in plan.core if any(name in tag.metrics for tag in tags)), "")

    def weakness(tag: TagResult) -> tuple[float, int]:
        metric = tag.metrics.get(lead)
        return (
            np.inf if metric is None else -metric.value if metric.direction == "lower" else metric.value
        ), -tag.cases

    return sorted(tags, key=weakness)


def _answered_by(variant: dict[str, Any]) -> str:
    """For a run of 0.1.0, whose plan does not say."""
    if "http" in variant:
        return str(variant["http"]["url"]).partition("?")[0]
    return str(variant.get("model") or variant.get("python") or variant["answers"]["file"])
