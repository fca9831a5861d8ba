"""A run's results as columns, one row a case: small enough to hold for any run, and quick to compare."""

import io
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from markscheme.analysis.verdicts import CaseResult, case_result
from markscheme.core.plan import Plan, Run
from markscheme.core.values import Outcome, Record

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

OUTCOMES: tuple[Outcome, ...] = ("pass", "fail", "pending")
PASS, FAIL, PENDING = range(3)


@dataclass
class Column:
    """One metric. `values` means something only where `scored` is set."""

    values: Floats
    scored: Flags
    applies: Flags


@dataclass
class ScoreTable:
    ids: list[str]
    positions: Ints  # in the suite, ascending
    revisions: NDArray[np.bytes_]
    clusters: Ints  # the row of the first case in the same group
    verdicts: Ints  # indexes into OUTCOMES
    passes: Ints
    fails: Ints
    tags: dict[str, Ints] = field(default_factory=dict)  # rows
    columns: dict[str, Column] = field(default_factory=dict)
    red_lines: dict[str, Flags] = field(default_factory=dict)  # by grader
    problems: dict[str, Flags] = field(default_factory=dict)
    methods: dict[str, list[str]] = field(default_factory=dict)  # how each G-Eval grader was weighted

    def __len__(self) -> int:
        return len(self.verdicts)

    def put(self, row: int, result: CaseResult) -> None:
        self.verdicts[row] = OUTCOMES.index(result.verdict)
        self.passes[row], self.fails[row] = result.passes, result.fails
        for name, value in result.values.items():
            if name not in self.columns:
                self.columns[name] = Column(np.zeros(len(self)), self._flags(), self._flags())
            column = self.columns[name]
            column.applies[row] = True
            if value is not None:
                column.values[row], column.scored[row] = value, True
        for table, names in ((self.red_lines, result.red_lines), (self.problems, result.problems)):
            for name in names:
                if name not in table:
                    table[name] = self._flags()
                table[name][row] = True

    def review(self, records: Iterable[Record], plan: Plan) -> None:
        """Work these cases out again, with people's judgments counted."""
        for record in records:
            row = self.row_of(record.position)
            for column in self.columns.values():
                column.applies[row] = column.scored[row] = False
            for flags in (*self.red_lines.values(), *self.problems.values()):
                flags[row] = False
            self.put(row, case_result(record, plan))

    def _flags(self) -> Flags:
        return np.zeros(len(self), dtype=bool)

    def column(self, name: str, rows: Ints) -> Column:
        """These rows of a metric, which may apply to none."""
        whole = self.columns.get(name) or Column(np.zeros(len(self)), self._flags(), self._flags())
        return Column(whole.values[rows], whole.scored[rows], whole.applies[rows])

    def row_of(self, position: int) -> int:
        return int(np.searchsorted(self.positions, position))

    def crossed(self) -> Flags:
        """The cases that crossed any red line."""
        flags: Flags = np.any([self._flags(), *self.red_lines.values()], axis=0)
        return flags

    def names(self, rows: Ints) -> list[str]:
        return [self.ids[row] for row in rows.tolist()]

    def to_bytes(self) -> bytes:
        names = {key: list(getattr(self, key)) for key in ("columns", "red_lines", "problems")}
        sizes = {tag: len(rows) for tag, rows in self.tags.items()}
        out = io.BytesIO()
        out.write(json.dumps([self.ids, self.methods, sizes, names]).encode() + b"\n")
        arrays: list[Any] = [self.positions, self.revisions, self.clusters, self.verdicts, self.passes, self.fails]
        arrays.append(np.concatenate([np.zeros(0, np.int64), *self.tags.values()]))
        arrays += [part for column in self.columns.values() for part in (column.values, column.scored, column.applies)]
        for array in (*arrays, *self.red_lines.values(), *self.problems.values()):
            np.save(out, array, allow_pickle=False)
        return out.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "ScoreTable":
        source = io.BytesIO(data)
        ids, methods, sizes, names = json.loads(source.readline())

        def read() -> Any:
            return np.load(source, allow_pickle=False)

        table = cls(ids, read(), read(), read(), read(), read(), read(), methods=methods)
        table.tags = dict(zip(sizes, np.split(read(), np.cumsum(list(sizes.values()), dtype=int)), strict=False))
        table.columns = {name: Column(read(), read(), read()) for name in names["columns"]}
        table.red_lines = {name: read() for name in names["red_lines"]}
        table.problems = {name: read() for name in names["problems"]}
        return table


@dataclass(frozen=True)
class ScoredRun:
    """A run with its sheet."""

    run: Run
    table: ScoreTable


def build_table(records: Iterable[Record], total: int, plan: Plan) -> ScoreTable:
    """The sheet as the checks and judges left it. `ScoreTable.review` lays people's judgments over it."""

    def ints() -> Ints:
        return np.zeros(total, np.int64)

    table = ScoreTable([], ints(), np.zeros(total, "S24"), np.arange(total), ints(), ints(), ints())
    tags: dict[str, list[int]] = {}
    groups: dict[str, int] = {}
    methods: dict[str, set[str]] = {}
    for row, record in enumerate(records):
        case = record.case
        table.ids.append(case.id)
        table.positions[row], table.revisions[row] = record.position, record.revision
        if case.group is not None:
            table.clusters[row] = groups.setdefault(case.group, row)
        for tag in case.tags:
            tags.setdefault(tag, []).append(row)
        for graded in record.attempts:
            for judgment in graded.history:
                if judgment.method:
                    methods.setdefault(judgment.grader, set()).add(judgment.method)
        table.put(row, case_result(record, plan, people=False))
    table.tags = {tag: np.array(rows) for tag, rows in tags.items()}
    table.methods = {name: sorted(used) for name, used in methods.items()}
    return table
