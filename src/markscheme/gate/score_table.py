"""A run's results as columns, one row a case: small enough to hold for any run, and quick to compare."""

import gzip
import io
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from markscheme.core.jsontext import digest
from markscheme.core.plan import CASE_SCORE, MetricSpec, Plan, Run
from markscheme.core.values import Judgment, Outcome, Record
from markscheme.gate.breakdowns import Breakdowns, Classes
from markscheme.gate.outcomes import CaseResult, Values, case_result
from markscheme.stats import Flags, Floats, Ints
from markscheme.stats.aggregations import AGGREGATIONS

OUTCOMES: tuple[Outcome, ...] = ("pass", "fail", "pending")
PASS, FAIL, PENDING = range(3)


@dataclass
class Column:
    """One metric. `values` means something only where `scored` is set."""

    values: Floats
    scored: Flags
    applies: Flags

    def with_gaps(self) -> Floats:
        """NaN where it was not scored."""
        return np.where(self.scored, self.values, np.nan)


@dataclass(frozen=True)
class Reviewed:
    """What people changed about one case."""

    graders: frozenset[str]
    judged: Values  # its values as the checks and judges left them


@dataclass
class ScoreTable:
    ids: list[str]
    positions: Ints  # in the suite, ascending
    revisions: NDArray[np.bytes_]
    clusters: Ints  # the first row of the cases that share its `group` or its model reply
    replies: Ints  # the first row of the cases that share its model reply
    verdicts: Ints  # indexes into OUTCOMES
    passes: Ints  # this and the next three count samples
    fails: Ints
    errors: Ints
    empty: Ints
    unchecked: Flags  # a red line is pending
    identities: NDArray[np.bytes_]  # a digest of its model requests and answers; empty where no request was seen
    tags: dict[str, Ints] = field(default_factory=dict)  # rows
    columns: dict[str, Column] = field(default_factory=dict)
    red_lines: dict[str, Ints] = field(default_factory=dict)  # by grader, the samples that crossed it
    problems: dict[str, Flags] = field(default_factory=dict)
    methods: dict[str, list[str]] = field(default_factory=dict)  # how each G-Eval grader was weighted
    judged: set[str] = field(default_factory=set)  # the metrics and crossed red lines that a judge has a part in
    breakdowns: Breakdowns = field(default_factory=Breakdowns)
    reviewed: dict[int, Reviewed] = field(default_factory=dict)  # by row; not stored

    @classmethod
    def blank(cls, total: int) -> "ScoreTable":
        return cls(
            ids=[],
            positions=np.arange(total),
            revisions=np.zeros(total, "S24"),
            clusters=np.arange(total),
            replies=np.arange(total),
            verdicts=np.zeros(total, np.int64),
            passes=np.zeros(total, np.int64),
            fails=np.zeros(total, np.int64),
            errors=np.zeros(total, np.int64),
            empty=np.zeros(total, np.int64),
            unchecked=np.zeros(total, bool),
            identities=np.zeros(total, "S16"),
        )

    def __len__(self) -> int:
        return len(self.verdicts)

    def put(self, row: int, result: CaseResult) -> None:
        self.verdicts[row] = OUTCOMES.index(result.verdict)
        self.passes[row] = result.passes
        self.fails[row] = result.fails
        self.errors[row] = result.errors
        self.empty[row] = result.empty
        self.unchecked[row] = result.unchecked
        for name, value in result.values.items():
            if name not in self.columns:
                self.columns[name] = Column(np.zeros(len(self)), self._flags(), self._flags())
            column = self.columns[name]
            column.applies[row] = True
            if value is not None:
                column.values[row] = value
                column.scored[row] = True
        for name, count in result.red_lines.items():
            if name not in self.red_lines:
                self.red_lines[name] = np.zeros(len(self), np.int64)
            self.red_lines[name][row] = count
        for name in result.problems:
            if name not in self.problems:
                self.problems[name] = self._flags()
            self.problems[name][row] = True

    def review(self, records: Iterable[Record], plan: Plan) -> None:
        """Work these cases out again, with people's judgments counted."""
        for record in records:
            row = self.row_of(record.position)
            graders = (item.grader for graded in record.attempts for item in graded.history if item.source == "human")
            self.reviewed[row] = Reviewed(frozenset(graders), case_result(record, plan, people=False).values)
            for column in self.columns.values():
                column.applies[row] = column.scored[row] = False
            for marks in (*self.red_lines.values(), *self.problems.values()):
                marks[row] = 0
            self.put(row, case_result(record, plan))

    def _flags(self) -> Flags:
        return np.zeros(len(self), dtype=bool)

    def column(self, name: str, rows: Ints) -> Column:
        """These rows of a metric, which may apply to none."""
        whole = self.columns.get(name) or Column(np.zeros(len(self)), self._flags(), self._flags())
        return Column(whole.values[rows], whole.scored[rows], whole.applies[rows])

    def row_of(self, position: int) -> int:
        return int(np.searchsorted(self.positions, position))

    def rows_of(self, cases: Collection[str]) -> Ints:
        """The rows of those of these cases that it holds."""
        wanted = set(cases)
        return np.array([row for row, case in enumerate(self.ids) if case in wanted] if wanted else [], np.int64)

    def rows_without(self, cases: Collection[str]) -> Ints:
        return np.setdiff1d(np.arange(len(self)), self.rows_of(cases), assume_unique=True)

    def value(self, name: str, measure: MetricSpec, scored: Ints) -> float:
        """A metric over these rows."""
        if measure.aggregation == "mean":
            return float(self.columns[name].values[scored].mean())
        return self.breakdowns.classes[measure.per_attempt or name].of(scored).value(AGGREGATIONS[measure.aggregation])

    def problem_counts(self) -> dict[str, int]:
        return {problem: int(rows.sum()) for problem, rows in sorted(self.problems.items()) if rows.any()}

    def crossed(self) -> Flags:
        """The cases that crossed any red line."""
        flags: Flags = np.any([self._flags(), *self.red_lines.values()], axis=0)
        return flags

    def names(self, rows: Ints) -> list[str]:
        return [self.ids[row] for row in rows.tolist()]

    def to_bytes(self) -> bytes:
        """Compressed as it is written, since storing it makes several copies in memory."""
        names = {key: list(getattr(self, key)) for key in ("columns", "red_lines", "problems", "judged")}
        sizes = {tag: len(rows) for tag, rows in self.tags.items()}
        out = gzip.GzipFile(fileobj=(packed := io.BytesIO()), mode="wb", compresslevel=1, mtime=0)
        classes = {name: list(item.names) for name, item in self.breakdowns.classes.items()}
        out.write(json.dumps([self.ids, self.methods, sizes, names, classes, self.breakdowns.fields]).encode() + b"\n")
        arrays: list[Any] = [self.positions, self.revisions, self.clusters, self.replies, self.verdicts]
        arrays += [self.passes, self.fails, self.errors, self.empty, self.unchecked, self.identities]
        arrays.append(np.concatenate([np.zeros(0, np.int64), *self.tags.values()]))
        arrays += [part for column in self.columns.values() for part in (column.values, column.scored, column.applies)]
        arrays += [part for item in self.breakdowns.classes.values() for part in (item.expected, item.given)]
        for array in (*arrays, *self.red_lines.values(), *self.problems.values()):
            np.lib.format.write_array(out, array, allow_pickle=False)
        out.close()
        return packed.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "ScoreTable":
        source = gzip.GzipFile(fileobj=io.BytesIO(data))
        ids, methods, sizes, names, classes, fields = json.loads(source.readline())

        def read() -> Any:
            return np.lib.format.read_array(source, allow_pickle=False)

        table = cls(ids, *(read() for _ in range(11)))
        table.judged = set(names["judged"])
        table.methods = methods
        table.tags = dict(zip(sizes, np.split(read(), np.cumsum(list(sizes.values()), dtype=int)), strict=False))
        table.columns = {name: Column(read(), read(), read()) for name in names["columns"]}
        indexes = {name: {label: index for index, label in enumerate(labels)} for name, labels in classes.items()}
        table.breakdowns = Breakdowns({name: Classes(indexes[name], read(), read()) for name in classes}, fields)
        table.red_lines = {name: read() for name in names["red_lines"]}
        table.problems = {name: read() for name in names["problems"]}
        return table


@dataclass(frozen=True)
class ScoredRun:
    """A run with its score table."""

    run: Run
    table: ScoreTable


def build_table(records: Iterable[Record], total: int, plan: Plan) -> ScoreTable:
    """The table as the checks and judges left it. `ScoreTable.review` lays people's judgments over it."""
    table = ScoreTable.blank(total)
    with_breakdowns = plan.has_breakdowns
    calls: dict[str, int] = {}
    tags: dict[str, list[int]] = {}
    groups: dict[str, int] = {}
    methods: dict[str, set[str]] = {}
    for row, record in enumerate(records):
        case = record.case
        table.ids.append(case.id)
        table.positions[row] = record.position
        table.revisions[row] = record.revision
        table.identities[row] = _identity(record)
        if case.group is not None:
            table.clusters[row] = groups.setdefault(case.group, row)
        if record.attempts and (call := record.attempts[0].attempt.call or record.attempts[0].attempt.requests):
            table.replies[row] = calls.setdefault(call, row)
        for tag in case.tags:
            tags.setdefault(tag, []).append(row)
        for graded in record.attempts:
            for judgment in graded.history:
                if judgment.source == "model":
                    table.judged.update(_metrics_of(judgment, plan))
                if judgment.method:
                    methods.setdefault(judgment.grader, set()).add(judgment.method)
        table.put(row, case_result(record, plan, people=False))
        if with_breakdowns:
            table.breakdowns.add(row, record, total, plan)
    table.clusters = joined(table.clusters, table.replies)
    table.tags = {tag: np.array(rows) for tag, rows in tags.items()}
    table.methods = {name: sorted(used) for name, used in methods.items()}
    return table


def _identity(record: Record) -> str:
    attempts = [graded.attempt for graded in record.attempts]
    if not all(attempt.requests for attempt in attempts):
        return ""
    seen = [[item.requests, item.answer, item.error, item.trace, item.final_state] for item in attempts]
    return digest(seen) if seen else ""


def _metrics_of(judgment: Judgment, plan: Plan) -> list[str]:
    decides = judgment.outcome in ("pass", "fail")
    metrics = ["pass_rate", "pass^k"] if decides else []
    if judgment.grader not in plan.measures:
        metrics.append("criteria_met" if decides else CASE_SCORE)
    return [*metrics, judgment.grader] if judgment.grader in plan.measures or judgment.red_line else metrics


def joined(first: Ints, second: Ints) -> Ints:
    """Labels rows that share a label in either array, by the first such row. A negative label is shared with none."""
    if shared_clusters(second[second >= 0], np.flatnonzero(second >= 0)) is None:
        return first
    from scipy.sparse import coo_array, csgraph

    total = len(first)
    known = np.flatnonzero(second >= 0)
    ends = np.concatenate([np.arange(total), known]), np.concatenate([first, total + second[known]])
    size = total + int(second.max()) + 1
    _, labels = csgraph.connected_components(coo_array((np.ones(len(ends[0])), ends), (size, size)), directed=False)
    _, starts, codes = np.unique(labels[:total], return_index=True, return_inverse=True)
    return starts[codes].astype(np.int64)


def shared_clusters(clusters: Ints, rows: Ints) -> Ints | None:
    """The clusters of these rows, or None where every row stands alone."""
    return None if (clusters == rows).all() or len(np.unique(clusters)) == len(rows) else clusters
