"""Lines two runs up case by case."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from markscheme.analysis.intervals import difference_interval
from markscheme.analysis.score_table import Flags, Floats, Ints, ScoreTable
from markscheme.analysis.significance import paired_p
from markscheme.analysis.summary import clusters_of
from markscheme.core.plan import Gate, MetricSpec


@dataclass(frozen=True)
class Paired:
    """One metric over the cases that were scored on both sides."""

    name: str
    measure: MetricSpec
    rows: Ints  # of the candidate's sheet
    before: Floats
    after: Floats
    clusters: Ints | None
    total: int

    @cached_property
    def differences(self) -> Floats:
        return self.after - self.before

    @cached_property
    def moved(self) -> Flags:
        return np.abs(self.differences) > 1e-12

    @cached_property
    def delta(self) -> float:
        return float(self.differences.mean())

    @property
    def sign(self) -> int:
        """1 where higher is better. A metric that is only shown, once gated, may move neither way."""
        direction = self.measure.direction
        return 1 if direction == "higher" or (direction == "shown" and self.delta < 0) else -1

    @property
    def drop(self) -> float:
        return -self.sign * self.delta

    @cached_property
    def p(self) -> float:
        return paired_p(self.differences, self.clusters)

    @cached_property
    def ci(self) -> tuple[float, float]:
        """Reaches zero wherever the exact test cannot rule zero out, so it never claims more than the test."""
        low, high = difference_interval(self.before, self.after, self.measure, self.clusters)
        return (low, high) if self.p < 0.05 else (min(low, 0.0), max(high, 0.0))

    def tolerance(self, gate: Gate) -> float | None:
        rule = gate.metrics.get(self.name)
        if self.measure.direction == "shown" and (rule is None or rule.tolerance is None):
            return None
        # With no upper end there is no range, so the baseline's own value stands in for it.
        return gate.allows(self.name, self.measure.span or abs(float(self.before.mean())))

    def changed(self) -> Ints:
        return self.rows[self.moved]


class Pairing:
    def __init__(self, baseline: ScoreTable, candidate: ScoreTable) -> None:
        self.baseline, self.candidate = baseline, candidate
        self.added: list[str] = []
        self.removed: list[str] = []
        self.edited: list[str] = []
        self.rows: Ints = np.arange(len(candidate))
        self.partners: Ints = self.rows  # for each of the candidate's rows, the baseline's, or -1
        if baseline.revisions.tobytes() != candidate.revisions.tobytes():  # a case's revision covers its id
            self._line_up()

    def _line_up(self) -> None:
        baseline, candidate = self.baseline, self.candidate
        row_of = {case: row for row, case in enumerate(baseline.ids)}
        partners = np.array([row_of.get(case, -1) for case in candidate.ids], dtype=np.int64)
        shared = np.flatnonzero(partners >= 0)
        unedited = baseline.revisions[partners[shared]] == candidate.revisions[shared]
        gone = np.ones(len(baseline), bool)
        gone[partners[shared]] = False

        self.added = candidate.names(np.flatnonzero(partners < 0))
        self.removed = baseline.names(np.flatnonzero(gone))
        self.edited = candidate.names(shared[~unedited])
        partners[shared[~unedited]] = -1
        self.partners, self.rows = partners, shared[unedited]

    def metric(self, name: str, measure: MetricSpec, rows: Ints | None = None) -> Paired | None:
        """Over all paired cases, or those among these rows of the candidate."""
        old, new = self.baseline.columns.get(name), self.candidate.columns.get(name)
        if old is None or new is None:
            return None
        rows = self.rows if rows is None else rows[self.partners[rows] >= 0]
        partners = self.partners[rows]
        total = int((old.applies[partners] & new.applies[rows]).sum())
        if not len(rows := rows[old.scored[partners] & new.scored[rows]]):
            return None
        before, after = old.values[self.partners[rows]], new.values[rows]
        return Paired(name, measure, rows, before, after, clusters_of(self.candidate, rows), total)
