"""One run's metrics, and its verdict where it is gated alone."""

from typing import Any

import numpy as np

from markscheme.analysis.coverage import at_best, coverage, doubts_about, is_skewed
from markscheme.analysis.figures import figure
from markscheme.analysis.intervals import mean_interval
from markscheme.analysis.results import Metric, RunResult, TagResult, verdict_of
from markscheme.analysis.score_table import OUTCOMES, Ints, ScoredRun, ScoreTable
from markscheme.core.plan import Plan
from markscheme.core.text import counted, listed

_AGAIN = "(run or `rejudge` again to ask for just those)"
_ADVICE = {
    "needs_review": "for a person to decide (run `markscheme review`)",
    "not_run": "as not run yet (use `markscheme run --resume`)",
    "server_unavailable": f"as a server gave no usable reply {_AGAIN}",
    "unreadable_reply": f"as the judge's reply could not be read {_AGAIN}",
    "judge_unsure": "as the judge could not tell (see `markscheme review`)",
    "no_recorded_answer": "with no recorded answer",
}


def summarise(scored_run: ScoredRun) -> RunResult:
    run, table, plan = scored_run.run, scored_run.table, scored_run.run.plan
    metrics = measure(table, plan, np.arange(len(table)))
    covered = coverage(plan, (table, np.arange(len(table))))
    crossed = np.flatnonzero(table.crossed())
    flaky = np.flatnonzero((table.passes > 0) & (table.fails > 0)).tolist()
    cases = {outcome: int((table.verdicts == code).sum()) for code, outcome in enumerate(OUTCOMES)}

    failures = missed_bounds(table, plan)
    if len(crossed):
        failures.append(f"{counted(len(crossed), 'case')} crossed a red line: {listed(table.names(crossed))}.")
    doubts = covered.doubts(plan) + doubts_about(scored_run)
    tally = f"{cases['pass']:,} of {counted(len(table), 'case')} passed."
    graded = f"{counted(len(table) - cases['pending'], 'case')} scored; no grader decides pass or fail."
    sentences = [
        *failures,
        *doubts,
        tally if "pass_rate" in metrics or not cases["pass"] else graded,
        *pending_causes(table),
    ]
    return RunResult(
        id=run.id,
        variant=run.variant,
        answered_by=plan.system.answered_by if plan.system else _answered_by(plan.variant),
        judged_by=sorted({settings["model"] for settings in plan.judges.values()}),
        status=run.status,
        created_at=run.created_at,
        suite=run.suite,
        samples=plan.samples.n,
        verdict=verdict_of(failures, doubts),
        summary=sentences[0],
        findings=sentences[1:],
        coverage=covered.share,
        cases=cases,
        metrics=metrics,
        tags=_tags(table, plan),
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
        values = column.values[scored]
        metrics[name] = Metric(
            value=float(values.mean()),
            scored=len(scored),
            total=int(column.applies[rows].sum()),
            ci=mean_interval(values, meaning, clusters_of(table, scored)),
            direction=meaning.direction,
            core=name in core,
        )
    return metrics


def clusters_of(table: ScoreTable, rows: Ints) -> Ints | None:
    """None where every one of these cases stands alone."""
    clusters = table.clusters[rows]
    return None if (clusters == rows).all() or len(np.unique(clusters)) == len(rows) else clusters


def missed_bounds(table: ScoreTable, plan: Plan) -> list[str]:
    missed = []
    for name, rule in plan.gate.metrics.items():
        column = table.columns.get(name)
        if column is None or not column.scored.any():
            continue
        value = float(column.values[column.scored].mean())
        skewed = is_skewed(name, int(column.scored.sum()), int(column.applies.sum()), plan)
        if rule.min is not None and (at_best(column, 1) if skewed else value) < rule.min - 1e-9:
            missed.append(f"{name} is {figure(name, value)}, under its minimum of {rule.min:g}.")
        if rule.max is not None and value > rule.max + 1e-9:
            missed.append(f"{name} is {figure(name, value)}, over its maximum of {rule.max:g}.")
    return missed


def pending_causes(table: ScoreTable, whose: str = "") -> list[str]:
    return [
        f"{counted(count, 'case')}{whose} {'is' if count == 1 else 'are'} pending, "
        f"{_ADVICE.get(problem, f'with {problem}')}."
        for problem, count in _problems(table).items()
    ]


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
