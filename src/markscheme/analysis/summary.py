"""One run's metrics, and its verdict where it is gated alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from markscheme.analysis.figures import figure, percent
from markscheme.analysis.intervals import mean_interval
from markscheme.analysis.results import Metric, RunResult, TagResult, Verdict
from markscheme.analysis.sheet import OUTCOMES, PENDING, Ints, Marked, Sheet
from markscheme.core.plan import Plan
from markscheme.core.text import counted, listed

_ADVICE = {
    "needs_review": "waiting for a person (run `markscheme review`)",
    "not_run": "not run yet (use `markscheme run --resume`)",
    "server_unavailable": "with a server unavailable (run again to ask for just those)",
    "unreadable_reply": "with a judge's reply that could not be read (run again to ask for just those)",
    "judge_unsure": "where the judge could not tell (see `markscheme review`)",
    "no_recorded_answer": "with no recorded answer",
}


def summarise(marked: Marked) -> RunResult:
    run, sheet, plan = marked.run, marked.sheet, marked.run.plan
    metrics = measure(sheet, plan, np.arange(len(sheet)))
    covered = coverage(sheet, plan)
    crossed = np.flatnonzero(sheet.crossed())
    flaky = np.flatnonzero((sheet.passes > 0) & (sheet.fails > 0)).tolist()
    cases = {outcome: int((sheet.verdicts == code).sum()) for code, outcome in enumerate(OUTCOMES)}

    failures = missed_bounds(sheet, plan)
    if len(crossed):
        failures.append(f"{counted(len(crossed), 'case')} crossed a red line: {listed(sheet.names(crossed))}.")
    doubts = covered.doubts(plan)
    verdict: Verdict = "regressed" if failures else "inconclusive" if doubts else "ok"
    tally = f"{cases['pass']:,} of {counted(len(sheet), 'case')} passed."
    graded = f"{counted(len(sheet) - cases['pending'], 'case')} scored; no grader decides pass or fail."
    sentences = [*failures, *doubts, tally if "pass_rate" in metrics else graded, *pending_causes(sheet)]
    return RunResult(
        id=run.id,
        variant=run.variant,
        answered_by=_answered_by(plan.variant),
        judged_by=sorted({settings["model"] for settings in plan.judges.values()}),
        status=run.status,
        created_at=run.created_at,
        suite=run.suite,
        samples=plan.samples.n,
        verdict=verdict,
        summary=sentences[0],
        findings=sentences[1:],
        coverage=covered.share,
        cases=cases,
        metrics=metrics,
        tags=_tags(sheet, plan),
        red_lines=sheet.names(crossed),
        flaky={sheet.ids[row]: f"{sheet.passes[row]}/{plan.samples.n}" for row in flaky},
        problems=_problems(sheet),
        usage=run.usage,
        notes=run.notes,
    )


def measure(sheet: Sheet, plan: Plan, rows: Ints, core_only: bool = False) -> dict[str, Metric]:
    """The metrics of these rows. One that nothing was scored on is absent."""
    metrics, core = {}, plan.core
    for name, meaning in plan.metrics.items():
        column = sheet.columns.get(name)
        if column is None or (core_only and name not in core) or not len(scored := rows[column.scored[rows]]):
            continue
        values = column.values[scored]
        metrics[name] = Metric(
            value=float(values.mean()),
            scored=len(scored),
            total=int(column.applies[rows].sum()),
            ci=mean_interval(values, meaning, clusters_of(sheet, scored)),
            direction=meaning.direction,
            core=name in core,
        )
    return metrics


def clusters_of(sheet: Sheet, rows: Ints) -> Ints | None:
    """None where every one of these cases stands alone."""
    clusters = sheet.clusters[rows]
    return None if (clusters == rows).all() or len(np.unique(clusters)) == len(rows) else clusters


@dataclass(frozen=True)
class Coverage:
    """How many cases were scored: on one metric or, with no name, at all."""

    metric: str | None
    scored: int
    total: int

    @property
    def share(self) -> float:
        return self.scored / self.total if self.total else 0.0

    def doubts(self, plan: Plan) -> list[str]:
        if self.share >= plan.gate.min_coverage:
            return []
        if self.metric and not self.total:
            return [f"{self.metric} is gated, but was not measured."]
        what = f"{self.metric} was scored on" if self.metric else "There is a verdict for"
        part = f"{self.scored:,} of {counted(self.total, 'case')} ({percent(self.share)})"
        return [f"{what} only {part}; the gate needs {percent(plan.gate.min_coverage)}."]


def coverage(sheet: Sheet, plan: Plan) -> Coverage:
    """Of whichever core metric is least covered."""
    found = [Coverage(None, int((sheet.verdicts != PENDING).sum()), len(sheet))]
    for name in plan.core:
        column = sheet.columns.get(name)
        if column is not None and name != "pass_rate" and column.applies.any():
            found.append(Coverage(name, int(column.scored.sum()), int(column.applies.sum())))
        elif name in plan.gate.metrics and (column is None or not column.scored.any()):
            found.append(Coverage(name, 0, 0))  # a gate on something that was never measured has not been passed
    return min(found, key=lambda item: item.share)


def missed_bounds(sheet: Sheet, plan: Plan) -> list[str]:
    missed = []
    for name, rule in plan.gate.metrics.items():
        column = sheet.columns.get(name)
        if column is None or not column.scored.any():
            continue
        value = float(column.values[column.scored].mean())
        if rule.min is not None and value < rule.min - 1e-9:
            missed.append(f"{name} is {figure(name, value)}, under its minimum of {rule.min:g}.")
        if rule.max is not None and value > rule.max + 1e-9:
            missed.append(f"{name} is {figure(name, value)}, over its maximum of {rule.max:g}.")
    return missed


def pending_causes(sheet: Sheet, whose: str = "") -> list[str]:
    return [
        f"{counted(count, 'case')}{whose} {_ADVICE.get(problem, f'pending with {problem}')}."
        for problem, count in _problems(sheet).items()
    ]


def _problems(sheet: Sheet) -> dict[str, int]:
    return {problem: int(rows.sum()) for problem, rows in sorted(sheet.problems.items()) if rows.any()}


def _tags(sheet: Sheet, plan: Plan) -> list[TagResult]:
    tags = [
        TagResult(tag=tag, cases=len(rows), metrics=measure(sheet, plan, rows, core_only=True))
        for tag, rows in sheet.tags.items()
    ]
    lead = next((name for name in plan.core if any(name in tag.metrics for tag in tags)), "")

    def weakness(tag: TagResult) -> tuple[float, int]:
        metric = tag.metrics.get(lead)
        return (
            np.inf if metric is None else -metric.value if metric.direction == "lower" else metric.value
        ), -tag.cases

    return sorted(tags, key=weakness)


def _answered_by(variant: dict[str, Any]) -> str:
    if "http" in variant:
        return str(variant["http"]["url"]).partition("?")[0]
    return str(variant.get("model") or variant.get("python") or variant["answers"]["file"])
