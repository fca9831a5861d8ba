"""The cases of a stored run, alone or beside its baseline's: what kind each is, their order, and their views."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np

from markscheme.core.errors import not_found
from markscheme.core.pairs import PairedAttempts
from markscheme.core.plan import MetricSpec, Run
from markscheme.core.results import CaseKind, Comparison, Excerpt
from markscheme.core.values import Graded, Record
from markscheme.gate.pairing import Pairing
from markscheme.gate.preferences import JudgedPair
from markscheme.gate.score_table import FAIL, PENDING, ScoreTable
from markscheme.jobs.stored_results import load_scored
from markscheme.reports.case_view import (
    KINDS,
    KINDS_ALONE,
    LOST,
    CaseView,
    SamplePair,
    case_view,
    choose_samples,
    excerpt_of,
)
from markscheme.stats import Flags, Ints
from markscheme.store.database import Database
from markscheme.store.pairs import judge_of, pair_histories
from markscheme.store.records import read_records

_MOST_EXCERPTS = 20
_FEW_EXCERPTS = 3  # of pending cases, and of those that fail on both sides
_ROWS_PER_READ = 100


class CaseListing:
    """A case is known here by its row in the candidate's score table."""

    def __init__(self, db: Database, run: Run, baseline: Run | None, comparison: Comparison | None) -> None:
        self.db = db
        self.run = run
        self.runs = [baseline, run] if baseline else [run]
        self.table = load_scored(db, run).table
        self.baseline = load_scored(db, baseline) if baseline else None
        self.comparison = comparison
        self.order = KINDS if baseline else KINDS_ALONE
        self.partners: Ints = np.full(len(self.table), -1)  # each case's row in the baseline's table
        if self.baseline:
            self.partners = Pairing(self.baseline.table, self.table, comparison.edited if comparison else None).partners

    @cached_property
    def reproduced(self) -> Flags:
        """The cases that were worse in resamples too."""
        return self._named(self.comparison.retries.broke if self.comparison and self.comparison.retries else [])

    @cached_property
    def kinds(self) -> Ints:
        """Indexes into `order`. The first rule that applies to a case gives its kind."""
        table = self.table
        comparison = self.comparison
        pending = table.verdicts == PENDING
        rules: list[tuple[CaseKind, Flags]] = [("red line", table.crossed()), ("pending", pending)]
        if comparison and self.baseline:
            rules = [
                ("red line", self._named(comparison.new_red_lines)),
                ("not compared", self.partners < 0),
                ("newly failing", self._named(comparison.newly_failing)),
                ("worse", self._named(comparison.worse)),
                *(("less preferred", self._named(item.lost)) for item in comparison.preferences.values()),
                ("worse", self.reproduced),
                ("pending", pending | self.from_baseline(self.baseline.table.verdicts == PENDING)),
                ("newly passing", self._named(comparison.newly_passing)),
            ]
        decided = table.columns["pass_rate"].applies if "pass_rate" in table.columns else self._none()
        rules += [("failing", table.verdicts == FAIL), ("passing", decided)]
        places = [self.order.index(kind) for kind, _ in rules]
        return np.select([flags for _, flags in rules], places, self.order.index("scored"))

    @cached_property
    def _ranks(self) -> Ints:
        """0 for a red line, 1 and 2 for the other losses that the verdict rests on, and 3 for the rest."""
        named = self._none()
        if self.comparison:
            for tag in self.comparison.tags:
                if tag.regressed_on:
                    named |= self.tagged(tag.tag) & self.of_kinds(LOST)
            for item in self.comparison.preferences.values():
                if item.regressed:
                    named |= self._named(item.lost)
        return np.select([self.of_kinds(["red line"]), self.reproduced, named], [0, 1, 2], 3)

    def of_kinds(self, kinds: Sequence[CaseKind]) -> Flags:
        return np.isin(self.kinds, [self.order.index(kind) for kind in kinds if kind in self.order])

    @property
    def graders(self) -> list[str]:
        """`criteria_met` stands for the cases' own graders, whose names mean something else in each case."""
        return [name for name in (*self.run.plan.measures, "criteria_met") if name in self.table.columns]

    def tagged(self, tag: str) -> Flags:
        if tag not in self.table.tags:
            raise not_found("tag", tag, self.table.tags)
        flags = self._none()
        flags[self.table.tags[tag]] = True
        return flags

    def marked_down(self, grader: str) -> Flags:
        """The cases to which this grader gave less than its best, on either side."""
        if grader not in self.graders:
            raise not_found("grader", grader, self.graders)
        measure = self.run.plan.metrics[grader]
        flags = _below_best(self.table, grader, measure)
        if self.baseline:
            flags |= self.from_baseline(_below_best(self.baseline.table, grader, measure))
        return flags

    def from_baseline(self, flags: Flags) -> Flags:
        """From the baseline's rows to the candidate's. A case with no partner, -1, gets the False at the end."""
        return np.append(flags, False)[self.partners]

    def in_order(self, flags: Flags) -> Ints:
        rows = np.flatnonzero(flags)
        return rows[np.lexsort((self.kinds[rows], self._ranks[rows]))]

    def counts(self, flags: Flags) -> dict[CaseKind, int]:
        found = np.bincount(self.kinds[flags], minlength=len(self.order)).tolist()
        return {kind: count for kind, count in zip(self.order, found, strict=True) if count}

    def ids(self, kinds: Sequence[CaseKind]) -> list[str]:
        return self.table.names(self.in_order(self.of_kinds(kinds)))

    def views(self, kinds: Sequence[CaseKind], most: int | None = None) -> Iterator[CaseView]:
        rows = self.in_order(self.of_kinds(kinds))[:most]
        for start in range(0, len(rows), _ROWS_PER_READ):
            yield from self.read(rows[start : start + _ROWS_PER_READ])

    def excerpts(self) -> list[Excerpt]:
        """The few cases that a result carries: the worst, and some that are pending."""
        comparison = self.comparison
        failing = self.table.verdicts == FAIL
        if comparison:
            rows = self.in_order(self._named(comparison.lost_cases) | self.reproduced)[:_MOST_EXCERPTS]
            rate = comparison.metrics.get("pass_rate")
            if not len(rows) and rate and rate.candidate == 0:  # nothing passes: show why
                rows = self.in_order(failing)[:_FEW_EXCERPTS]
        else:
            rows = self.in_order(failing)[:_MOST_EXCERPTS]
        waiting = (self.table.verdicts == PENDING) & ~self.table.problems.get("not_run", self._none())
        waiting[rows] = False
        views = self.read(np.concatenate([rows, np.flatnonzero(waiting)[:_FEW_EXCERPTS]]))
        return [excerpt_of(self.run.id, view) for view in views if view.candidate.attempt]

    def read(self, rows: Ints) -> list[CaseView]:
        records = read_records(self.db, self.run, self.table.positions[rows].tolist(), brief=True)
        before = self.baseline_records(rows)
        return [
            self.view(row, before.get(record.case.id), record)
            for row, record in zip(rows.tolist(), records, strict=True)
        ]

    def baseline_records(self, rows: Ints) -> dict[str, Record]:
        if not self.baseline:
            return {}
        partners = self.partners[rows]
        positions = self.baseline.table.positions[partners[partners >= 0]].tolist()
        return {record.case.id: record for record in read_records(self.db, self.baseline.run, positions, brief=True)}

    def view(self, row: int, before: Record | None, record: Record, sample: Graded | None = None) -> CaseView:
        """With `sample`, that is the candidate's side."""
        kind = self.order[self.kinds[row]]
        plan = self.run.plan
        old = before.attempts if before else []
        pair = choose_samples(old, record.attempts, plan, kind)
        if before and kind == "less preferred":
            pair = self._lost_pair(before, record) or pair
        elif before and self.reproduced[row] and not pair.reasons:  # only its resamples show the loss
            old = [*old, *self.resamples(self.runs[0], before)]
            pair = choose_samples(old, self.resamples(self.run, record), plan, kind)
        if sample and sample.attempt.sample != (pair.new and pair.new.attempt.sample):
            pair = choose_samples(old, [sample], plan, kind)
        return case_view(kind, before, record, pair, plan, bool(self.reproduced[row]))

    def resamples(self, run: Run, record: Record) -> list[Graded]:
        return next(read_records(self.db, run, [record.position], resamples=True)).attempts

    def _lost_pair(self, before: Record, record: Record) -> SamplePair | None:
        """The first pair in which the baseline's answer was preferred."""
        plan = self.run.plan
        for old, new in zip(before.attempts, record.attempts, strict=False):
            attempts = PairedAttempts(record.case, old.attempt, new.attempt)
            for name in plan.preferences:
                (history,) = pair_histories(self.db, self.run, name, [attempts])
                pair = JudgedPair(0, attempts, attempts.pair.subject(plan.graders[name]), history, judge_of(plan, name))
                if pair.outcome != "loss":
                    continue
                reason = "The baseline's answer is preferred."
                winner = attempts.winner("loss")
                if pair.judgment and pair.judgment.winner == winner and pair.judgment.reason:
                    reason += f" The judge saw it as answer {'a' if winner == 'first' else 'b'}: {pair.judgment.reason}"
                return SamplePair(old, new, [(name, reason)])
        return None

    def _none(self) -> Flags:
        return np.zeros(len(self.table), bool)

    def _named(self, cases: Collection[str]) -> Flags:
        flags = self._none()
        flags[self.table.rows_of(cases)] = True
        return flags


def _below_best(table: ScoreTable, name: str, measure: MetricSpec) -> Flags:
    column = table.columns.get(name)
    if column is None:
        return np.zeros(len(table), bool)
    best = measure.low if measure.direction == "lower" else measure.high
    flags: Flags = column.applies & (~column.scored | (column.values != best))
    return flags
