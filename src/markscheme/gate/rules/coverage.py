"""Enough must have been answered, scored and compared to say that nothing got worse."""

from collections.abc import Iterator
from dataclasses import dataclass

from markscheme.core.figures import percent
from markscheme.core.results import Reason, inconclusive
from markscheme.core.text import counted, listed
from markscheme.gate.comparer import RunComparer
from markscheme.gate.gating import Gating
from markscheme.gate.score_table import PENDING, ScoredRun

ORDER = 5


@dataclass(frozen=True)
class Coverage:
    """How many cases were scored: on one metric or, with no name, at all."""

    metric: str | None
    scored: int
    total: int

    @property
    def share(self) -> float:
        return self.scored / self.total if self.total else 0.0


def check(gating: Gating) -> Iterator[Reason]:
    comparer = gating.comparer
    if comparer and not len(comparer.pairing.rows):
        yield inconclusive("missing", "The two runs have no unedited case in common.")
        return
    yield from _answered(ScoredRun(gating.run, gating.table))
    if comparer:
        yield from _answered(comparer.baseline)
    covered = coverage(gating)
    if covered.share < gating.settings.coverage_needed:
        yield inconclusive("missing", _shortfall(covered, gating.settings.coverage_needed), metric=covered.metric)
    elif comparer and not gating.plan.preferences and not comparer.pairs.keys() & set(gating.plan.core):
        yield inconclusive("missing", "No grader gives a metric to compare. Give scores a `pass_at`.")
    if comparer:
        yield from _compared(gating, comparer)


def coverage(gating: Gating) -> Coverage:
    """Of whichever core metric is least covered. With two sides, a case counts if it is scored on both."""
    decided = [table.verdicts[rows] != PENDING for table, rows in gating.sides]
    found = [Coverage(None, int((decided[0] & decided[-1]).sum()), len(decided[0]))]
    for name in gating.plan.core:
        columns = [table.column(name, rows) for table, rows in gating.sides]
        scored = int((columns[0].scored & columns[-1].scored).sum())
        shared = int((columns[0].applies & columns[-1].applies).sum())
        # Citation support does not apply to an answer that cites nothing. A few such do not matter.
        most = max(int(column.applies.sum()) for column in columns)
        total = shared if 2 * shared >= most else most
        # Where no grader decides, pass_rate seems to apply to the pending cases alone.
        if name in gating.settings.metrics or (total and (scored or name != "pass_rate")):
            found.append(Coverage(name, scored, total))
    return min(found, key=lambda item: item.share)


def _shortfall(covered: Coverage, needed: float) -> str:
    if covered.metric and not covered.total:
        return f"{covered.metric} is gated, but was not measured."
    what = f"{covered.metric} was scored on" if covered.metric else "There is a verdict for"
    part = f"{covered.scored:,} of {counted(covered.total, 'case')} ({percent(covered.share)})"
    return f"{what} only {part}; the gate needs {percent(needed)}."


def _answered(scored: ScoredRun) -> Iterator[Reason]:
    """What a count of cases cannot show."""
    run = scored.run
    table = scored.table
    drawn = len(table) * run.plan.samples.n
    errors = int(table.errors.sum())
    empty = int(table.empty.sum())
    decided = int(table.passes.sum() + table.fails.sum())
    if run.status in ("running", "stopped"):
        said = f"The run {run.id} of {run.variant} is not finished (use `markscheme run --resume`)."
        yield inconclusive("missing", said, run=run.id)
    elif 2 * errors > drawn:
        said = f"{errors:,} of {counted(drawn, 'call')} of {run.variant} ended in an error."
        yield inconclusive("no_answers", f"{said} Fix the cause and run again.", run=run.id)
    elif 2 * empty > drawn and "error_rate" not in run.plan.gate.metrics:
        yield inconclusive(
            "no_answers", f"{empty:,} of {counted(drawn, 'answer')} of {run.variant} are empty.", run=run.id
        )
    elif run.plan.samples.n > 1 and decided < drawn * min(0.5, run.plan.gate.coverage_needed):
        # With a low k, one sample decides a case, while the others may hide a red line.
        said = f"Only {decided:,} of the {drawn:,} samples of {run.variant} have a verdict."
        yield inconclusive("missing", said, run=run.id)


def _compared(gating: Gating, comparer: RunComparer) -> Iterator[Reason]:
    """Too few cases were compared, or those left out may hold a drop."""
    old = comparer.baseline.table
    new = gating.table
    edits = comparer.edits
    cases = len(gating.own_rows)
    paired = len(comparer.pairing.rows)
    skipped = len(new.rows_of(edits.skipped))
    if skipped > (1 - gating.settings.coverage_needed) * cases + 1e-9:
        said = f"The baseline was run on only some of its cases, so {skipped:,} of these {cases:,} cannot be compared."
        yield inconclusive("missing", f"{said} Run the baseline on all of them.")
    elif 2 * paired < cases:
        were_edited = len(comparer.left_out["edited"]) >= len(comparer.left_out["added"])
        cause = "were edited" if were_edited else "are new, or have new ids,"
        said = f"Most cases {cause} since the baseline, and only {paired:,} of {cases:,} can be compared."
        yield inconclusive("missing", said)
    if 2 * len(edits.deleted) > edits.cases:
        said = f"Most cases were deleted since the baseline: {len(edits.deleted):,} of {edits.cases:,}."
        yield inconclusive("missing", said)
    rows = new.rows_of(edits.graded)
    if lost := new.names(rows[new.passes[rows] < old.passes[comparer.pairing.same_id[rows]]]):
        said = f"{counted(len(lost), 'case')} got worse while what the graders read of them changed: {listed(lost)}."
        fix = f"Grade the baseline in the same way: `markscheme rejudge {comparer.baseline.run.id}`."
        yield inconclusive("missing", f"{said} {fix}", cases=lost)
