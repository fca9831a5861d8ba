"""The cases of a run as they are listed: the result of each, worst first."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from pydantic import Field, SkipValidation
from pydantic.json_schema import SkipJsonSchema

from markscheme.core.errors import not_found
from markscheme.core.media import input_text
from markscheme.core.plan import MetricSpec, Plan, Run
from markscheme.core.results import Comparison, Result, Value
from markscheme.core.text import clipped
from markscheme.core.values import Attempt, Graded, Outcome, Record
from markscheme.gate.outcomes import badness, case_result, faults
from markscheme.gate.pairing import Pairing
from markscheme.gate.score_table import FAIL, PENDING, ScoredRun, ScoreTable
from markscheme.jobs.results import load_scored
from markscheme.reports.lost_pairs import lost_pairs
from markscheme.stats import Flags, Ints
from markscheme.store.database import Database
from markscheme.store.records import read_records

Kind = Literal[
    "red line",
    "newly failing",
    "worse",
    "less preferred",
    "pending",
    "newly passing",
    "failing",
    "passing",
    "scored",
    "not compared",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
_ALONE: tuple[Kind, ...] = ("red line", "failing", "pending", "passing", "scored")  # the order with no baseline
ShownVerdict = Outcome | Literal["scored"]  # `scored` where no grader decides, so that there is nothing to pass
_CHARS = 2000


class Answer(Value):
    """One run's side of a case. Of several samples, the candidate shows its worst and the baseline its best."""

    verdict: ShownVerdict
    passes: int
    samples: int
    sample: int | None = Field(description="None where the case has not been answered.")
    text: str
    clipped: bool
    attempt: SkipJsonSchema[SkipValidation[Attempt | None]] = Field(None, exclude=True)  # whole, for pages


class CaseRow(Value):
    case: str
    kind: Kind
    tags: list[str]
    input: str
    baseline: Answer | None
    candidate: Answer
    reasons: list[tuple[str, str]] = Field(description="Each grader at fault, and what it said.")
    whole_input: SkipJsonSchema[Any] = Field(None, exclude=True)  # for pages


class Listing:
    """One run's cases, alone or beside a baseline's. A case is known here by its row in the candidate's table."""

    def __init__(
        self, candidate: ScoredRun, baseline: ScoredRun | None = None, comparison: Comparison | None = None
    ) -> None:
        self.candidate, self.baseline, self.comparison = candidate, baseline, comparison
        self.table, self.order = candidate.table, KINDS if baseline else _ALONE
        self.partners: Ints = np.full(len(self.table), -1)
        if baseline:
            self.partners = Pairing(baseline.table, self.table, comparison.edited if comparison else None).partners

    @classmethod
    def of(cls, db: Database, result: Result, run: Run, baseline: Run | None) -> "Listing":
        if baseline is None:
            return cls(load_scored(db, run))
        return cls(load_scored(db, run), load_scored(db, baseline), result.comparisons[0])

    @cached_property
    def kinds(self) -> Ints:
        """Indexes into `order`."""
        table, comparison = self.table, self.comparison
        rules: list[tuple[Kind, Flags]] = [("red line", table.crossed()), ("pending", table.verdicts == PENDING)]
        if comparison and self.baseline:
            rules = [
                ("not compared", self.partners < 0),
                ("red line", self._named(comparison.new_red_lines)),
                ("newly failing", self._named(comparison.newly_failing)),
                ("worse", self._named(comparison.worse)),
                *(("less preferred", self._named(item.lost)) for item in comparison.preferences.values()),
                ("pending", (table.verdicts == PENDING) | self.from_baseline(self.baseline.table.verdicts == PENDING)),
                ("newly passing", self._named(comparison.newly_passing)),
            ]
        decided = table.columns["pass_rate"].applies if "pass_rate" in table.columns else self._none()
        rules += [("failing", table.verdicts == FAIL), ("passing", decided)]
        places = [self.order.index(kind) for kind, _ in rules]
        return np.select([flags for _, flags in rules], places, self.order.index("scored"))

    def of_kind(self, kind: Kind) -> Flags:
        flags: Flags = self.kinds == self.order.index(kind) if kind in self.order else self._none()
        return flags

    @property
    def graders(self) -> list[str]:
        """`criteria_met` stands for the cases' own graders, whose names mean something else in each case."""
        return [name for name in (*self.candidate.run.plan.measures, "criteria_met") if name in self.table.columns]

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
        measure = self.candidate.run.plan.metrics[grader]
        flags = _below_best(self.table, grader, measure)
        return flags | self.from_baseline(_below_best(self.baseline.table, grader, measure)) if self.baseline else flags

    def in_order(self, flags: Flags) -> Ints:
        rows = np.flatnonzero(flags)
        return rows[np.argsort(self.kinds[rows], kind="stable")]

    def counts(self, flags: Flags) -> dict[Kind, int]:
        found = np.bincount(self.kinds[flags], minlength=len(self.order)).tolist()
        return {kind: count for kind, count in zip(self.order, found, strict=True) if count}

    def read(self, db: Database, rows: Ints) -> list[CaseRow]:
        run, before = self.candidate.run, {}
        if old := self.baseline:
            partners = self.partners[rows]
            positions = old.table.positions[partners[partners >= 0]].tolist()
            before = {record.case.id: record for record in read_records(db, old.run, positions, brief=True)}
        records = read_records(db, run, self.table.positions[rows].tolist(), brief=True)
        return [
            _row(db, record, self.order[kind], before.get(record.case.id), run)
            for record, kind in zip(records, self.kinds[rows].tolist(), strict=True)
        ]

    def _none(self) -> Flags:
        return np.zeros(len(self.table), bool)

    def _named(self, cases: list[str]) -> Flags:
        """A comparison lists cases in the table's order, so one pass finds them all."""
        flags, row = self._none(), -1
        for case in cases:
            flags[row := self.table.ids.index(case, row + 1)] = True
        return flags

    def from_baseline(self, flags: Flags) -> Flags:
        """From the baseline's rows to the candidate's. A case with no partner, -1, gets the False at the end."""
        return np.append(flags, False)[self.partners]


def _below_best(table: ScoreTable, name: str, measure: MetricSpec) -> Flags:
    if (column := table.columns.get(name)) is None:
        return np.zeros(len(table), bool)
    best = measure.low if measure.direction == "lower" else measure.high
    flags: Flags = column.applies & (~column.scored | (column.values != best))
    return flags


def _row(db: Database, record: Record, kind: Kind, before: Record | None, run: Run) -> CaseRow:
    plan = run.plan
    worst = max(record.attempts, key=badness, default=None)
    best = min(before.attempts, key=badness, default=None) if before else None
    reasons = faults(worst, plan, best) if worst else []
    if kind == "less preferred" and before and (lost := next(lost_pairs(db, run, before, record), None)):
        best, worst, reasons = lost
    return CaseRow(
        case=record.case.id,
        kind=kind,
        tags=list(record.case.tags),
        input=clipped(input_text(record.case.input)),
        whole_input=record.case.input,
        baseline=answer_of(before, best, plan) if before else None,
        candidate=answer_of(record, worst, plan),
        reasons=[(grader, clipped(reason)) for grader, reason in reasons],
    )


def answer_of(record: Record, shown: Graded | None, plan: Plan, most: int = _CHARS) -> Answer:
    result, text = case_result(record, plan), shown.attempt.answer if shown else ""
    return Answer(
        verdict=shown_verdict(result.verdict, result.values),
        passes=result.passes,
        samples=plan.samples.n,
        sample=shown.attempt.sample if shown else None,
        text=text[:most],
        clipped=len(text) > most,
        attempt=shown.attempt if shown else None,
    )


def shown_verdict(verdict: Outcome, values: Mapping[str, Any]) -> ShownVerdict:
    return "scored" if verdict == "pass" and "pass_rate" not in values else verdict
