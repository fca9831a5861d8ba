"""Picks the few cases that a report shows, each with its reasons."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from markscheme.core.media import input_text
from markscheme.core.plan import Run
from markscheme.core.results import Comparison, Excerpt
from markscheme.core.text import clipped
from markscheme.core.traces import CallDifference, trace_difference
from markscheme.core.values import Graded, Outcome, Record
from markscheme.gate.outcomes import attempt_verdict, badness, case_result, faults
from markscheme.gate.score_table import FAIL, PENDING, ScoreTable
from markscheme.jobs.results import load_scored
from markscheme.reports.lost_pairs import lost_pairs
from markscheme.store.database import Database
from markscheme.store.records import records_of

Kind = Literal["red line", "newly failing", "worse", "less preferred", "failing", "pending"]
_MOST, _MOST_PENDING = 20, 3


def excerpts_of(db: Database, baseline: Run, candidate: Run, comparison: Comparison) -> list[Excerpt]:
    broke = set(comparison.retries.broke if comparison.retries else ())
    kinds = _pick(
        ("red line", comparison.new_red_lines),
        ("newly failing", sorted(comparison.newly_failing, key=lambda case: case not in broke)),
        ("worse", sorted(comparison.worse, key=lambda case: case not in broke)),
        ("less preferred", comparison.lost_cases),
    )
    if not kinds and (rate := comparison.metrics.get("pass_rate")) and rate.candidate == 0:
        table = load_scored(db, candidate).table  # nothing passes: show why
        kinds = _pick(("failing", table.names(np.flatnonzero(table.verdicts == FAIL)[:_MOST_PENDING])))
    if comparison.coverage < 1:
        kinds = kinds | _pending(load_scored(db, candidate).table, kinds)
    return _excerpts(db, candidate, kinds, baseline)


def excerpts_alone(db: Database, run: Run) -> list[Excerpt]:
    table = load_scored(db, run).table
    kinds = _pick(
        ("red line", table.names(np.flatnonzero(table.crossed())[:_MOST])),
        ("failing", table.names(np.flatnonzero(table.verdicts == FAIL)[: 2 * _MOST])),
    )
    return _excerpts(db, run, kinds | _pending(table, kinds), None)


def _pick(*lists: tuple[Kind, list[str]]) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for kind, cases in lists:
        for case in cases[: 2 * _MOST]:
            if len(kinds) < _MOST:
                kinds.setdefault(case, kind)
    return kinds


def _pending(table: ScoreTable, taken: Mapping[str, Kind]) -> dict[str, Kind]:
    waiting = (table.verdicts == PENDING) & ~table.problems.get("not_run", np.zeros(len(table), bool))
    return {case: "pending" for case in table.names(np.flatnonzero(waiting)[:_MOST_PENDING]) if case not in taken}


def _excerpts(db: Database, run: Run, kinds: Mapping[str, Kind], baseline: Run | None) -> list[Excerpt]:
    before = {record.case.id: record for record in records_of(db, baseline, list(kinds))} if baseline else {}
    return [
        _excerpt(db, run, record, kinds[record.case.id], before.get(record.case.id))
        for record in records_of(db, run, list(kinds))
        if record.attempts
    ]


def _excerpt(db: Database, run: Run, record: Record, kind: Kind, before: Record | None) -> Excerpt:
    worst = max(record.attempts, key=badness)
    best = min(before.attempts, key=badness) if before and before.attempts else None
    reasons = faults(worst, run.plan, best)
    if kind == "less preferred" and before and (lost := next(lost_pairs(db, run, before, record), None)):
        best, worst, reasons = lost
    sides = [side for side in (before, record) if side] if run.plan.samples.n > 1 else []
    stability = " → ".join(f"{case_result(side, run.plan).passes}/{run.plan.samples.n}" for side in sides)
    difference = first_differing_call(before, worst) if before else None
    return Excerpt(
        run=run.id,
        case=record.case.id,
        tags=list(record.case.tags),
        kind=kind,
        input=clipped(input_text(record.case.input)),
        answer=clipped(worst.attempt.answer),
        baseline_answer=clipped(best.attempt.answer) if best else None,
        stability=stability or None,
        reasons=[(grader, clipped(reason)) for grader, reason in reasons],
        traceback=worst.attempt.traceback,
        first_difference=str(difference) if difference else None,
    )


def first_differing_call(baseline: Record, candidate: Graded) -> CallDifference | None:
    """Against the passing attempt that agrees for longest. None if one made the same calls, or none can be read."""
    if _verdict(candidate) != "fail":
        return None
    passing = [graded.attempt.trace for graded in baseline.attempts if _verdict(graded) == "pass"]
    found = [trace_difference(trace, candidate.attempt.trace) for trace in passing]
    differences = [difference for difference in found if difference]
    if len(differences) < len(found):
        return None
    return max(differences, key=lambda difference: difference.step, default=None)


def _verdict(graded: Graded) -> Outcome:
    return attempt_verdict(graded.attempt, graded.counting().values())
