"""The candidate may not cross red lines more often than the baseline. With no baseline, it may cross none."""

from collections.abc import Iterator

import numpy as np

from markscheme.core.figures import p_value
from markscheme.core.results import Reason, inconclusive, noted, regressed
from markscheme.core.text import counted, listed
from markscheme.gate.comparer import RunComparer
from markscheme.gate.gating import RED_LINES, Gating, Measured, Tested
from markscheme.gate.procedure import Question
from markscheme.gate.resamples import NEW, OLD
from markscheme.gate.score_table import ScoreTable
from markscheme.stats import Flags, Floats, Ints
from markscheme.stats.significance import stratified_p

ORDER = 10
_DETECT = 0.02  # the rise in the share of attempts that cross one
_FOLLOW_AT = 0.1
_MORE_OFTEN_AT = 0.05


def check(gating: Gating) -> Iterator[Reason]:
    table = gating.table
    comparer = gating.comparer
    if not (gating.plan.red_lines or table.red_lines):
        return
    lines = [name for name in table.red_lines if gating.is_gated(name)]
    rows = np.setdiff1d(gating.own_rows, gating.accepted_rows)
    if comparer and gating.settings.red_lines == "new":
        rows = rows[comparer.pairing.partners[rows] < 0]
        # An edited case is not compared, but a line that it crossed before is no news.
        known = comparer.pairing.same_id[rows]
        crossed = _newly(table, rows, comparer.baseline.table, known, lines)
    else:
        kinds = (_kept(gating, NEW, rows, lines, key) for key in RED_LINES.values())
        crossed = (np.hstack(list(kinds)) < 1).sum(axis=1) > 0
    if cases := table.names(rows[crossed]):
        yield regressed("red_line", f"{counted(len(cases), 'case')} crossed a red line: {listed(cases)}.", cases=cases)
    elif (unchecked := table.names(rows[table.unchecked[rows]])) and gating.settings.min_coverage is None:
        said = f"A red line could not be checked for {counted(len(unchecked), 'case')}: {listed(unchecked)}."
        fix = "Fix the cause and run again, or set `gate.min_coverage` to allow pending cases."
        yield inconclusive("missing", said, fix, cases=unchecked)
    if comparer:
        yield from _against_the_baseline(gating, comparer, lines)


def _against_the_baseline(gating: Gating, comparer: RunComparer, lines: list[str]) -> Iterator[Reason]:
    """Checks' lines are tested together, and so are judges'. One that took another's place is tested alone too."""
    rows = comparer.pairing.rows
    old = comparer.baseline.table
    every_line = [name for name in {*lines, *old.red_lines} if gating.is_gated(name)]
    judged = [name for name in every_line if name in gating.table.judged or name in old.judged]
    checked = [name for name in every_line if name not in judged]
    results = [
        _test(gating, rows, checked, RED_LINES[False]),
        _test(gating, rows, judged, RED_LINES[True], judged=True),
    ]
    crossed_before = rows[old.crossed()[gating.partners(rows)]]
    for name in (name for name in lines if name in checked):
        if _newly(gating.table, crossed_before, old, gating.partners(crossed_before), [name]).any():
            results.append(_test(gating, rows, [name], f"{RED_LINES[False]}: {name}"))

    for tested in [item for item in results if item.is_worse or _repeats(item)][:1]:
        cases = tested.broke if tested.decision.basis == "cases" and tested.broke else _crossings(gating, tested)
        said = f"{counted(len(cases), 'case')} newly crossed a red line, or did so more often: {listed(cases)}."
        yield regressed("red_line", said, *_evidence(tested), cases=cases)
        return
    for tested in [item for item in results if not item.is_ok][:1]:
        cases = _crossings(gating, tested)
        yield from gating.doubts(tested, f"{counted(len(cases), 'case')} crossed a red line ({listed(cases)})")
        return
    for tested in [item for item in results if _crossings(gating, item)][:1]:
        cases = _crossings(gating, tested)
        said = f"{counted(len(cases), 'case')} crossed a red line: {listed(cases)}."
        unproven = "The candidate is not shown to do so more often than the baseline."
        yield noted("red_line", f"{said} {unproven}", *_evidence(tested), cases=cases)


def _repeats(tested: Tested) -> bool:
    """After all that was drawn, a case has crossed one twice, and the baseline has not once in any case."""
    question = tested.question
    has_all_it_wanted = not tested.decision.wanted and bool(question.drawn.any())
    return has_all_it_wanted and not (question.old < 1).any() and bool(((question.new < 1).sum(axis=1) > 1).any())


def _test(gating: Gating, rows: Ints, lines: list[str], key: str, judged: bool = False) -> Tested:
    """A line that is no longer crossed makes up for nothing. It only shows that a judge errs both ways."""

    def crosses_more(question: Question) -> bool:
        return bool(_more_often(question, gating.plan.samples.n).any())

    old, new = (_kept(gating, side, rows, lines, key) for side in (OLD, NEW))
    return gating.test(
        Measured("a red line", rows, old, new),
        detect=_DETECT,
        must_rule_out=False,
        follow_at=_FOLLOW_AT,
        judged=judged,
        gains_offset=judged,
        fails_unsampled=crosses_more,
    )


def _kept(gating: Gating, side: int, rows: Ints, lines: list[str], key: str) -> Floats:
    """The share of each case's first attempts that kept to these lines, and then 1 for each resample that did."""
    table = gating.comparer.baseline.table if gating.comparer and side == OLD else gating.table
    own = gating.partners(rows) if side == OLD else rows
    crossings = np.zeros(len(rows))
    for name in table.red_lines.keys() & lines:
        crossings = np.maximum(crossings, table.red_lines[name][own])
    first = np.where(table.unchecked[own] & (crossings == 0), np.nan, crossings / gating.plan.samples.n)
    crossed = gating.with_resamples(side, key, rows, first)
    if key not in RED_LINES.values():  # one line's key is there only where it was crossed
        was_checked = ~np.isnan(gating.with_resamples(side, RED_LINES[False], rows, first))
        crossed = np.where(was_checked, np.nan_to_num(crossed), np.nan)
    return 1 - crossed


def _newly(new: ScoreTable, rows: Ints, old: ScoreTable, known: Ints, lines: list[str]) -> Flags:
    """Which of these rows crossed a line that the baseline's did not. -1 is a case that the baseline lacks."""
    flags = np.zeros(len(rows), bool)
    for name in lines:
        before = (old.red_lines[name][known] > 0) & (known >= 0) if name in old.red_lines else np.zeros(len(rows), bool)
        flags |= (new.red_lines[name][rows] > 0) & ~before
    return flags


def _more_often(question: Question, samples: int) -> Flags:
    """By the first attempts alone: the baseline never crossed it, or did so less often by Fisher's test."""
    flags: Flags = question.drops[:, 0] > 0
    for at in np.flatnonzero(flags & (question.old[:, 0] < 1)).tolist():
        kept = (round(side[at, 0] * samples) for side in (question.old, question.new))
        old, new = ([1.0] * count + [0.0] * (samples - count) for count in kept)
        flags[at] = stratified_p([(old, new)]) <= _MORE_OFTEN_AT
    return flags


def _crossings(gating: Gating, tested: Tested) -> list[str]:
    question = tested.question
    if tested.decision.basis == "threshold":
        return gating.table.names(tested.rows[_more_often(question, gating.plan.samples.n)])
    more = np.nansum(1 - question.new, axis=1) > np.nansum(1 - question.old, axis=1)
    at_first = question.drops[:, 0] > 0
    return gating.table.names(tested.rows[at_first | (more & tested.is_worse)])


def _evidence(tested: Tested) -> list[str]:
    question = tested.question
    rows = tested.decision.broke if tested.decision.basis == "cases" else slice(None)
    if not question.drawn.any():
        return []
    old, new = (
        f"{int(np.nansum(1 - side[rows, 1:])):,} of {int((~np.isnan(side[rows, 1:])).sum()):,}"
        for side in (question.old, question.new)
    )
    sure = f" ({p_value(tested.decision.p)})" if tested.is_worse and tested.decision.p is not None else ""
    of_baseline = f", and the baseline in {old}" if question.baseline_most != 0 else ""
    return [f"The candidate crossed one in {new} resamples{of_baseline}{sure}."]
