"""Ways in which a comparison could miss a drop. Each is a reason why the verdict is inconclusive, not `ok`."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from markscheme.core.plan import Plan
from markscheme.core.results import Reason, Standing, inconclusive
from markscheme.gate.pairing import Paired, Pairing
from markscheme.gate.score_table import FAIL
from markscheme.stats import Flags, Floats, Ints


@dataclass(frozen=True)
class SuiteEdits:
    """How the candidate's cases differ from the baseline's. The lists hold ids."""

    cases: int  # in the baseline's run
    asked: list[str] = field(default_factory=list)  # a field that a variant reads has changed
    graded: list[str] = field(default_factory=list)  # only what the graders read has changed
    deleted: list[str] = field(default_factory=list)  # in the baseline's run, and not in the candidate's suite
    skipped: list[str] = field(default_factory=list)  # in the baseline's suite, and not in its run


def cases_left_out(pairing: Pairing, edits: SuiteEdits) -> dict[str, list[str]]:
    """A regraded baseline lacks the cases that were edited or deleted, so the pairing alone does not tell."""
    asked = set(edits.asked)
    return {
        "added": [case for case in pairing.added if case not in asked],
        "removed": list(dict.fromkeys([*edits.deleted, *pairing.removed])),
        "edited": [*pairing.edited, *(case for case in pairing.added if case in asked)],
    }


def uncompared(pairing: Pairing, edits: SuiteEdits, plan: Plan, baseline_run: str) -> Iterator[Reason]:
    """Too few cases were compared, or those left out may hold a drop."""
    old, new, paired = pairing.baseline, pairing.candidate, len(pairing.rows)
    counts, left_out = {"paired": paired, "cases": len(new)}, cases_left_out(pairing, edits)
    skipped = len(new.rows_of(edits.skipped))
    if skipped > (1 - plan.gate.coverage_needed) * len(new) + 1e-9:
        yield inconclusive("partial_baseline", skipped=skipped, **counts)
    elif 2 * paired < len(new):
        yield inconclusive("few_compared", edited=len(left_out["edited"]), added=len(left_out["added"]), **counts)
    if 2 * len(edits.deleted) > edits.cases:
        yield inconclusive("most_deleted", deleted=len(edits.deleted), cases=edits.cases, since=None)
    elif plan.since and 2 * len(plan.since.deleted) > plan.since.cases:
        yield inconclusive(
            "most_deleted", deleted=len(plan.since.deleted), cases=plan.since.cases, since=plan.since.ref
        )
    rows = new.rows_of(edits.graded)
    if len(lost := rows[new.passes[rows] < old.passes[pairing.same_id[rows]]]):
        yield inconclusive("graded_differently", cases=new.names(lost), run=baseline_run)


def newly_empty(pairing: Pairing, rows: Ints, plan: Plan) -> Iterator[Reason]:
    """An empty answer does nothing forbidden, so graders that only forbid things pass it."""
    old, new, partners = pairing.baseline, pairing.candidate, pairing.partners[rows]
    unnoticed = (new.verdicts[rows] != FAIL) & (old.verdicts[partners] != FAIL)
    more = (new.empty[rows] - old.empty[partners])[unnoticed]
    if "error_rate" not in plan.gate.metrics and more.sum() > plan.gate.tolerance * len(rows) * plan.samples.n + 1e-9:
        yield inconclusive("newly_empty", cases=new.names(rows[unnoticed][more > 0]))


def newly_pending(
    pairing: Pairing, rows: Ints, core: Mapping[str, Paired], standings: Mapping[str, Standing], plan: Plan
) -> Iterator[Reason]:
    """Answers that cannot be graded are often the broken ones. They count as lost, on both sides alike."""
    if plan.gate.min_coverage is not None:
        return
    old, new, partners = pairing.baseline, pairing.candidate, pairing.partners[rows]
    if len(unchecked := rows[new.unchecked[rows] & ~old.unchecked[partners]]):
        yield inconclusive("red_line_unchecked", cases=new.names(unchecked))
        return
    for name, pair in core.items():
        measure, tolerance = pair.measure, pair.tolerance(plan.gate)
        if tolerance is None or measure.high is None or not pair.is_a_mean:
            continue
        before, after = old.column(name, partners), new.column(name, rows)
        lost, gained = before.scored & after.applies & ~after.scored, after.scored & before.applies & ~before.scored
        worst = measure.low if pair.sign > 0 else measure.high
        hidden = float(np.abs(before.values[lost] - worst).sum() - np.abs(after.values[gained] - worst).sum())
        seen = pair.drop * len(pair.rows) if standings.get(name) == "within" else 0.0
        if hidden > 0 and (seen + hidden) / (len(pair.rows) + lost.sum() + gained.sum()) > tolerance + 1e-9:
            yield inconclusive("newly_pending", metric=name, cases=new.names(rows[lost]))
            return


def reviewed_on_one_side(
    pairing: Pairing, core: Mapping[str, Paired], failing: Collection[str], plan: Plan, candidate_run: str
) -> Iterator[Reason]:
    """People are stricter than a judge. Where they marked down only the baseline, the candidate seems to gain."""
    old, new = pairing.baseline, pairing.candidate
    for name, pair in core.items() if old.reviewed else ():
        if (tolerance := pair.tolerance(plan.gate)) is None or name in failing:
            continue
        lowered: Floats = np.zeros(len(pair.rows))
        for index in np.flatnonzero(np.isin(pairing.partners[pair.rows], list(old.reviewed))).tolist():
            review, theirs = old.reviewed[pairing.partners[pair.rows[index]]], new.reviewed.get(pair.rows[index])
            judged = review.judged.get(name)
            if judged is not None and not (theirs and review.graders <= theirs.graders):
                lowered[index] = max(0.0, pair.sign * (judged - pair.before[index]))
        hidden: Flags = lowered > 0
        if hidden.any() and pair.drop + lowered.mean() > tolerance + 1e-9:
            yield inconclusive("one_side_reviewed", metric=name, cases=new.names(pair.rows[hidden]), run=candidate_run)
            return


def disputed_in_baseline(
    pairing: Pairing, core: Mapping[str, Paired], failing: Collection[str], plan: Plan, baseline_run: str
) -> Iterator[Reason]:
    """A disputed answer is pending, so its case is not compared, whatever the judge saw there."""
    old, new = pairing.baseline, pairing.candidate
    for name, pair in core.items() if old.reviewed else ():
        if (tolerance := pair.tolerance(plan.gate)) is None or name in failing or not pair.is_a_mean:
            continue
        rows = np.setdiff1d(pair.applicable, pair.rows, assume_unique=True)
        reviews, after = (old.reviewed.get(row) for row in pairing.partners[rows]), new.column(name, rows)
        judged = np.array([review.judged.get(name) if review else None for review in reviews], dtype=float)
        drops = pair.sign * (judged - after.values)
        hidden = after.scored & (drops > 0)
        total = pair.drop * len(pair.rows) + drops[hidden].sum()
        if hidden.any() and total / (len(pair.rows) + hidden.sum()) > tolerance + 1e-9:
            yield inconclusive("baseline_disputed", metric=name, cases=new.names(rows[hidden]), run=baseline_run)
            return
