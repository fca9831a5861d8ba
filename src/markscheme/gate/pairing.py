"""Lines two runs up case by case."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from markscheme.core.plan import MetricSpec
from markscheme.gate.score_table import ScoreTable, joined, shared_clusters
from markscheme.stats import Flags, Floats, Ints
from markscheme.stats.aggregations import (
    AGGREGATIONS,
    Aggregation,
    Labelled,
    at_least_as_wide,
    bootstrap_interval,
    permutation_p,
)
from markscheme.stats.intervals import difference_interval
from markscheme.stats.significance import paired_p


@dataclass(frozen=True)
class Paired:
    """One metric over the cases that were scored on both sides."""

    name: str
    measure: MetricSpec
    rows: Ints  # of the candidate's table, ascending
    before: Floats
    after: Floats
    groups: Ints  # equal for cases that are not independent: they share a `group` or a model reply
    replies: Ints  # equal for cases that share a model reply
    applicable: Ints  # the rows that the metric applies to on both sides, scored or not

    is_a_mean = True

    @property
    def total(self) -> int:
        return len(self.applicable)

    @cached_property
    def clusters(self) -> Ints | None:
        return shared_clusters(self.groups, self.rows)

    @cached_property
    def differences(self) -> Floats:
        return self.after - self.before

    @cached_property
    def moved(self) -> Flags:
        return np.abs(self.differences) > 1e-12

    @cached_property
    def changed(self) -> Flags:
        """The cases whose results differ in a way that can move the metric."""
        return self.moved

    @cached_property
    def values(self) -> tuple[float, float]:
        """The metric of the baseline and of the candidate."""
        return float(self.before.mean()), float(self.after.mean())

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
        low, high = self._interval()
        return (low, high) if self.p < 0.05 else (min(low, 0.0), max(high, 0.0))

    def _interval(self) -> tuple[float, float]:
        return difference_interval(self.before, self.after, self.measure, self.clusters)

    def part(self, rows: Ints) -> "Paired | None":
        """Over those of its cases that are among these rows of the candidate."""
        at = _indexes(self.rows, rows)
        if not len(at):
            return None
        applicable = self.applicable[_indexes(self.applicable, rows)]
        before = self.before[at]
        after = self.after[at]
        groups = self.groups[at]
        replies = self.replies[at]
        return Paired(self.name, self.measure, self.rows[at], before, after, groups, replies, applicable)

    def without_changes_in(self, rows: Ints) -> Self:
        """As if the candidate had the baseline's results in these rows."""
        at = _indexes(self.rows, rows)
        if not len(at):
            return self
        after = self.after.copy()
        after[at] = self.before[at]
        return replace(self, after=after)


@dataclass(frozen=True)
class PairedClasses(Paired):
    """A metric that is not a mean. `before` and `after` hold each case's accuracy, which stands for it in resamples."""

    old: Labelled
    new: Labelled

    is_a_mean = False

    @property
    def _aggregation(self) -> Aggregation:
        return AGGREGATIONS[self.measure.aggregation]

    @cached_property
    def changed(self) -> Flags:
        flags: Flags = (np.sort(self.old.given) != np.sort(self.new.given)).any(axis=1)
        return flags

    @cached_property
    def values(self) -> tuple[float, float]:
        return self.old.value(self._aggregation), self.new.value(self._aggregation)

    @cached_property
    def delta(self) -> float:
        return self.values[1] - self.values[0]

    @cached_property
    def p(self) -> float:
        return permutation_p(self._aggregation, self.groups, self.old, self.new)

    def _interval(self) -> tuple[float, float]:
        drawn = (0.0, 0.0)
        if self.changed.any():
            drawn = bootstrap_interval(self._aggregation, self.groups, self.new, self.old)
        return at_least_as_wide(drawn, self.delta, super()._interval(), float(self.differences.mean()), low=-1.0)

    def without_changes_in(self, rows: Ints) -> Self:
        at = _indexes(self.rows, rows)
        if not len(at):
            return self
        given = self.new.given.copy()
        given[at] = self.old.given[at]
        return replace(super().without_changes_in(rows), new=Labelled(self.new.expected, given))


def _indexes(ascending: Ints, rows: Ints) -> Ints:
    """The places in `ascending` of those of `rows` that it holds."""
    at = np.searchsorted(ascending, rows)
    inside = at < len(ascending)
    found: Ints = at[inside][ascending[at[inside]] == rows[inside]]
    return found


class Pairing:
    def __init__(self, baseline: ScoreTable, candidate: ScoreTable, edited: Collection[str] | None = None) -> None:
        """`edited` are the cases to leave out. The default is every case that differs in anything."""
        self.baseline = baseline
        self.candidate = candidate
        self.added: list[str] = []
        self.removed: list[str] = []
        self.edited: list[str] = []
        self.rows: Ints = np.arange(len(candidate))
        self.same_id: Ints = self.rows  # for each of the candidate's rows, the baseline's, or -1
        self.partners: Ints = self.rows  # the same, with -1 for an edited case too
        if baseline.revisions.tobytes() != candidate.revisions.tobytes():  # a case's revision covers its id
            self._line_up(edited)

    def _line_up(self, edited: Collection[str] | None) -> None:
        baseline = self.baseline
        candidate = self.candidate
        row_of = {case: row for row, case in enumerate(baseline.ids)}
        self.same_id = np.array([row_of.get(case, -1) for case in candidate.ids], dtype=np.int64)
        shared = np.flatnonzero(self.same_id >= 0)
        unedited = baseline.revisions[self.same_id[shared]] == candidate.revisions[shared]
        if edited is not None:
            unedited = ~np.isin(shared, candidate.rows_of(edited))
        gone = np.ones(len(baseline), bool)
        gone[self.same_id[shared]] = False

        self.added = candidate.names(np.flatnonzero(self.same_id < 0))
        self.removed = baseline.names(np.flatnonzero(gone))
        self.edited = candidate.names(shared[~unedited])
        self.partners = self.same_id.copy()
        self.rows = shared[unedited]
        self.partners[shared[~unedited]] = -1

    def leave_out(self, rows: Ints) -> None:
        """These rows of the candidate's are not compared, and are reported nowhere."""
        self.partners = self.partners.copy()
        self.partners[rows] = -1
        self.rows = np.setdiff1d(self.rows, rows, assume_unique=True)

    @cached_property
    def dependence(self) -> tuple[Ints, Ints]:
        """For each of the candidate's rows: its cluster, and the cases with which it shares a reply on either side."""
        on_the_baseline = np.where(self.partners >= 0, self.baseline.replies[self.partners], -1)
        replies = joined(self.candidate.replies, on_the_baseline)
        return joined(self.candidate.clusters, replies), replies

    def metric(self, name: str, measure: MetricSpec) -> Paired | None:
        old = self.baseline.columns.get(name)
        new = self.candidate.columns.get(name)
        if old is None or new is None:
            return None
        partners = self.partners[self.rows]
        applicable = self.rows[old.applies[partners] & new.applies[self.rows]]
        rows = self.rows[old.scored[partners] & new.scored[self.rows]]
        if not len(rows):
            return None
        clusters, replies = self.dependence
        before = old.values[self.partners[rows]]
        if len(rows) == len(self.candidate):  # the usual case, in which every metric can share these arrays
            fields = name, measure, self.rows, before, new.values, clusters, replies, self.rows
        else:
            fields = name, measure, rows, before, new.values[rows], clusters[rows], replies[rows], applicable
        if measure.aggregation == "mean":
            return Paired(*fields)
        was, now = (table.breakdowns.classes[measure.per_attempt or name] for table in (self.baseline, self.candidate))
        return PairedClasses(*fields, was.of(self.partners[rows], like=now), now.of(rows))
