"""Was enough scored to say that all is well? Each reason why not is a doubt, which makes a verdict inconclusive."""

from dataclasses import dataclass

from markscheme.analysis.figures import percent
from markscheme.analysis.score_table import PENDING, Column, Ints, ScoredRun, ScoreTable
from markscheme.core.plan import Plan
from markscheme.core.text import counted

Side = tuple[ScoreTable, Ints]  # a run's sheet, and its rows for the cases in question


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


def coverage(plan: Plan, *sides: Side) -> Coverage:
    """Of whichever core metric is least covered. With two sides, a case counts if it is scored on both."""
    decided = [table.verdicts[rows] != PENDING for table, rows in sides]
    found = [Coverage(None, int((decided[0] & decided[-1]).sum()), len(decided[0]))]
    for name in plan.core:
        columns = [table.column(name, rows) for table, rows in sides]
        first, last = columns[0], columns[-1]
        scored, shared = int((first.scored & last.scored).sum()), int((first.applies & last.applies).sum())
        # Citation support does not apply to an answer that cites nothing. A few such are no cause for doubt.
        most = max(int(column.applies.sum()) for column in columns)
        total = shared if 2 * shared >= most else most
        # Where no grader decides, pass_rate seems to apply to the pending cases alone.
        if name in plan.gate.metrics or (total and (scored or name != "pass_rate")):
            found.append(Coverage(name, scored, total))
    return min(found, key=lambda item: item.share)


def doubts_about(scored_run: ScoredRun) -> list[str]:
    """What a count of cases cannot show."""
    run, table = scored_run.run, scored_run.table
    if run.status in ("running", "stopped"):
        return [f"The run {run.id} of {run.variant} is not finished (use `markscheme run --resume`)."]
    # With a low k, one sample decides a case, while the others may hide a red line.
    decided, drawn = int(table.passes.sum() + table.fails.sum()), len(table) * run.plan.samples.n
    if run.plan.samples.n > 1 and decided < drawn * min(0.5, run.plan.gate.min_coverage):
        return [f"Only {decided:,} of the {drawn:,} samples of {run.variant} have a verdict."]
    return []


def is_skewed(name: str, scored: int, total: int, plan: Plan) -> bool:
    """One failed check decides a case, but a pass needs every judgment. So an outage leaves mostly failures."""
    return name in ("pass_rate", "pass^k") and scored < plan.gate.min_coverage * total


def at_best(column: Column, unscored: float) -> float:
    """A rate, were every unscored case to get this value."""
    applies, scored = int(column.applies.sum()), int(column.scored.sum())
    return (float(column.values[column.scored].sum()) + unscored * (applies - scored)) / applies
