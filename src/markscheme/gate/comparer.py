"""Two runs side by side: which cases are compared, and which of them can tell the sides apart."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from markscheme.core.plan import EvalChanges, MetricSpec
from markscheme.gate.comparable import require_comparable
from markscheme.gate.pairing import Paired, Pairing
from markscheme.gate.score_table import FAIL, PENDING, ScoredRun, ScoreTable
from markscheme.stats import Flags, Floats, Ints

Side = tuple[ScoreTable, Ints]  # a run's table, and its rows for the cases in question


@dataclass(frozen=True)
class SuiteEdits:
    """How the candidate's cases differ from the baseline's. The lists hold ids."""

    cases: int  # in the baseline's run
    asked: list[str] = field(default_factory=list)  # a field that a variant reads has changed
    graded: list[str] = field(default_factory=list)  # only what the graders read has changed
    deleted: list[str] = field(default_factory=list)  # in the baseline's run, and not in the candidate's suite
    skipped: list[str] = field(default_factory=list)  # in the baseline's suite, and not in its run


class RunComparer:
    def __init__(self, baseline: ScoredRun, candidate: ScoredRun, edits: SuiteEdits | None = None) -> None:
        """Without `edits`, a case that differs in anything is left out. Raises NotComparable."""
        require_comparable(baseline.run, candidate.run, (baseline.table.methods, candidate.table.methods))
        self.baseline = baseline
        self.candidate = candidate
        self.plan = candidate.run.plan
        self.pairing = Pairing(baseline.table, candidate.table, [*edits.asked, *edits.graded] if edits else None)
        self.edits = edits or SuiteEdits(len(baseline.table), asked=self.pairing.edited, deleted=self.pairing.removed)
        if self.plan.since:
            self.pairing.leave_out(self._kept_for_nothing(self.plan.since))
        self.pairs: dict[str, Paired] = {}
        for name, measure in self.plan.metrics.items():
            pair = self.pairing.metric(name, measure)
            if pair and (pair := self._where_it_still_applies(pair)):
                self.pairs[name] = pair

    @property
    def sides(self) -> tuple[Side, Side]:
        rows = self.pairing.rows
        return (self.baseline.table, self.pairing.partners[rows]), (self.candidate.table, rows)

    @cached_property
    def left_out(self) -> dict[str, list[str]]:
        """A regraded baseline lacks the cases that were edited or deleted, so the pairing alone does not tell."""
        pairing = self.pairing
        asked = set(self.edits.asked)
        return {
            "added": [case for case in pairing.added if case not in asked],
            "removed": list(dict.fromkeys([*self.edits.deleted, *pairing.removed])),
            "edited": [*pairing.edited, *(case for case in pairing.added if case in asked)],
        }

    @cached_property
    def same_replies(self) -> Flags:
        """By the candidate's row: both sides made the same requests, and gave the same answers."""
        rows = self.pairing.rows
        old = self.baseline.table.identities[self.pairing.partners[rows]]
        new = self.candidate.table.identities[rows]
        flags = np.zeros(len(self.candidate.table), bool)
        flags[rows] = (old == new) & (new != b"")
        return flags

    @cached_property
    def gains_nothing(self) -> Flags:
        """By the candidate's row: the cases whose gain makes up for no loss.

        The change wrote them itself; or people, who are stricter than a judge, looked only at the baseline's answer.
        """
        table = self.candidate.table
        flags = np.zeros(len(table), bool)
        if since := self.plan.since:
            flags[table.rows_of([*since.added, *since.edited])] = True
        reviewed = self.baseline.table.reviewed
        for row in np.flatnonzero(np.isin(self.pairing.partners, list(reviewed))).tolist():
            theirs = table.reviewed.get(row)
            flags[row] |= not (theirs and reviewed[self.pairing.partners[row]].graders <= theirs.graders)
        return flags

    @cached_property
    def lead(self) -> Paired | None:
        """The metric by which tags are shown: `pass_rate`; where no grader decides, the one that fell most."""
        means = [pair for name in self.plan.core if (pair := self.pairs.get(name)) and pair.is_a_mean]
        ranked = sorted(means, key=lambda pair: (pair.name != "pass_rate", -pair.drop / (pair.measure.span or np.inf)))
        return next(iter(ranked), None)

    def _kept_for_nothing(self, since: EvalChanges) -> Ints:
        """The revision's cases that no longer say anything.

        If the baseline fails today's version of a case, the change wants another answer, and has not loosened it.
        """
        old = self.baseline.table
        new = self.candidate.table
        row_of = {case: row for row, case in enumerate(old.ids)} if since.kept_cases else {}
        unanswered = new.problems.get("no_recorded_answer", np.zeros(len(new), bool))
        rows = []
        for row in new.rows_of(since.kept_cases).tolist():
            today = row_of.get(since.kept_cases[new.ids[row]] or "")
            is_replaced = today is not None and old.verdicts[today] == FAIL
            if is_replaced or unanswered[row] or old.verdicts[self.pairing.partners[row]] == PENDING:
                rows.append(row)
        return np.array(rows, np.int64)

    def _where_it_still_applies(self, pair: Paired) -> Paired | None:
        """The same for the revision's version of an edited grader."""
        today = self.plan.since.kept_metrics.get(pair.name) if self.plan.since else None
        if today not in self.plan.metrics:
            return pair
        partners = self.pairing.partners[pair.applicable]
        is_replaced = self._baseline_shares(today, partners) < self._baseline_shares(pair.name, partners)
        return pair.part(pair.applicable[~is_replaced])

    def _baseline_shares(self, name: str, rows: Ints) -> Floats:
        return shares(self.baseline.table.column(name, rows).with_gaps(), self.plan.metrics[name])


def shares(values: Floats, measure: MetricSpec, span: float | None = None) -> Floats:
    """As shares of the metric's range, turned so that higher is better."""
    scaled = (values - measure.low) / (span or measure.span or 1.0)
    return 1 - scaled if measure.direction == "lower" else scaled
