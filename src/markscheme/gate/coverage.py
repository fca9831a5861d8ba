"""Was enough scored to say that all is well? If not, the verdict is inconclusive."""

from dataclasses import dataclass

from markscheme.core.plan import Plan
from markscheme.core.results import Reason, inconclusive
from markscheme.gate.score_table import PENDING, Column, ScoredRun, ScoreTable
from markscheme.stats import Ints

Side = tuple[ScoreTable, Ints]  # a run's table, and its rows for the cases in question


@dataclass(frozen=True)
class Coverage:
    """How many cases were scored: on one metric or, with no name, at all."""

    metric: str | None
    scored: int
    total: int

    @property
    def share(self) -> float:
        return self.scored / self.total if self.total else 0.0

    def shortfall(self, plan: Plan) -> list[Reason]:
        needed = plan.gate.coverage_needed
        if self.share >= needed:
            return []
        return [inconclusive("coverage", metric=self.metric, scored=self.scored, total=self.total, needed=needed)]


def coverage(plan: Plan, *sides: Side) -> Coverage:
    """Of whichever core metric is least covered. With two sides, a case counts if it is scored on both."""
    decided = [table.verdicts[rows] != PENDING for table, rows in sides]
    found = [Coverage(None, int((decided[0] & decided[-1]).sum()), len(decided[0]))]
    for name in plan.core:
        columns = [table.column(name, rows) for table, rows in sides]
        first, last = columns[0], columns[-1]
        scored, shared = int((first.scored & last.scored).sum()), int((first.applies & last.applies).sum())
        # Citation support does not apply to an answer that cites nothing. A few such do not matter.
        most = max(int(column.applies.sum()) for column in columns)
        total = shared if 2 * shared >= most else most
        # Where no grader decides, pass_rate seems to apply to the pending cases alone.
        if name in plan.gate.metrics or (total and (scored or name != "pass_rate")):
            found.append(Coverage(name, scored, total))
    return min(found, key=lambda item: item.share)


def unfinished_or_broken(scored_run: ScoredRun) -> list[Reason]:
    """What a count of cases cannot show."""
    run, table, plan = scored_run.run, scored_run.table, scored_run.run.plan
    if run.status in ("running", "stopped"):
        return [inconclusive("unfinished", run=run.id, variant=run.variant)]
    drawn = len(table) * plan.samples.n
    if 2 * (errors := int(table.errors.sum())) > drawn:
        return [inconclusive("mostly_errors", count=errors, drawn=drawn, variant=run.variant)]
    if 2 * (empty := int(table.empty.sum())) > drawn and "error_rate" not in plan.gate.metrics:
        return [inconclusive("mostly_empty", count=empty, drawn=drawn, variant=run.variant)]
    # With a low k, one sample decides a case, while the others may hide a red line.
    decided = int(table.passes.sum() + table.fails.sum())
    if plan.samples.n > 1 and decided < drawn * min(0.5, plan.gate.coverage_needed):
        return [inconclusive("few_samples_decided", decided=decided, drawn=drawn, variant=run.variant)]
    return []


def is_skewed(name: str, scored: int, total: int, plan: Plan) -> bool:
    """One failed check decides a case, but a pass needs every judgment. So an outage leaves mostly failures."""
    return name in ("pass_rate", "pass^k") and scored < plan.gate.coverage_needed * total


def at_best(column: Column, unscored: float) -> float:
    """A rate, were every unscored case to get this value."""
    applies, scored = int(column.applies.sum()), int(column.scored.sum())
    return (float(column.values[column.scored].sum()) + unscored * (applies - scored)) / applies
