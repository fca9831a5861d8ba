"""Collects a log's cases in a temporary database, so that memory does not grow with the log."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from markscheme.core.jsontext import digest, dumps
from markscheme.core.traces import InvalidTrace
from markscheme.core.traces.span_formats import spans_in, trace_id
from markscheme.importers.logs.cases import make_case
from markscheme.importers.logs.conversations import LoggedConversation, Skipped, from_record, from_spans
from markscheme.importers.logs.records import LogRecord

_LINES_SHOWN = 5
_TABLES = """
CREATE TABLE spans (trace TEXT, line INTEGER, span TEXT);
CREATE INDEX spans_by_trace ON spans (trace);
CREATE TABLE cases (
    key TEXT UNIQUE, id TEXT UNIQUE, draw TEXT, has_system INTEGER, answer_is_expected INTEGER, body TEXT, answer TEXT
);
"""


@dataclass
class SkippedRecords:
    reason: str
    count: int = 0
    lines: list[int] = field(default_factory=list)  # of the first few
    example: str | None = None  # the first one's own cause, where that says more


@dataclass(frozen=True)
class CaseCounts:
    cases: int
    with_system_prompt: int
    answered_with_expected: int


class CaseCollection:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._db = sqlite3.connect("")  # a file that SQLite deletes on closing
        self._db.executescript(_TABLES)
        self.records = 0
        self.duplicates = 0
        self.skipped: dict[str, SkippedRecords] = {}

    def read(self, records: Iterable[LogRecord]) -> None:
        """All the spans of a trace count as one record, wherever they are in the file."""
        for record in records:
            if record.fault:
                self._skip(record.line, record.fault)
            elif spans := spans_in(record.value):
                for span in spans:
                    if trace := trace_id(span):
                        self._db.execute("INSERT INTO spans VALUES (?, ?, ?)", (dumps(trace), record.line, dumps(span)))
                    else:
                        self._skip(record.line, "it is not a span with a trace id and a start time")
            else:
                self._add(record.line, partial(from_record, record.value))
        for trace, line in self._db.execute("SELECT trace, min(line) FROM spans GROUP BY trace ORDER BY min(rowid)"):
            rows = self._db.execute("SELECT span FROM spans WHERE trace = ? ORDER BY rowid", (trace,))
            self._add(line, partial(from_spans, json.loads(trace), [json.loads(span) for (span,) in rows]))

    def keep_sample(self, size: int) -> None:
        """A case's draw depends on the seed and its content alone, so the order of the log does not matter."""
        self._db.execute("DELETE FROM cases WHERE key NOT IN (SELECT key FROM cases ORDER BY draw LIMIT ?)", (size,))

    def counts(self) -> CaseCounts:
        query = "SELECT count(*), total(has_system), total(answer_is_expected) FROM cases"
        return CaseCounts(*map(int, self._db.execute(query).fetchone()))

    def cases(self) -> Iterator[dict[str, Any]]:
        return self._rows("SELECT id, body FROM cases ORDER BY rowid")

    def answers(self) -> Iterator[dict[str, Any]]:
        return self._rows("SELECT id, answer FROM cases ORDER BY rowid")

    def close(self) -> None:
        self._db.close()

    def _rows(self, query: str) -> Iterator[dict[str, Any]]:
        return ({"id": id, **json.loads(body)} for id, body in self._db.execute(query))

    def _add(self, line: int, read: Callable[[], LoggedConversation]) -> None:
        try:
            found = make_case(read())
        except Skipped as skipped:
            return self._skip(line, str(skipped))
        except InvalidTrace as invalid:
            return self._skip(line, "its messages cannot be read", invalid.cause)
        self.records += 1
        if self._db.execute("SELECT 1 FROM cases WHERE key = ?", (found.key,)).fetchone():
            self.duplicates += 1
            return None
        is_taken = self._db.execute("SELECT 1 FROM cases WHERE id = ?", (found.id,)).fetchone()
        names = found.key, f"{found.id}-{found.key}" if is_taken else found.id, digest([self._seed, found.key])
        flags = "system_prompt" in found.case, found.answer_is_expected
        self._db.execute(
            "INSERT INTO cases VALUES (?, ?, ?, ?, ?, ?, ?)", (*names, *flags, dumps(found.case), dumps(found.answer))
        )
        return None

    def _skip(self, line: int, reason: str, example: str | None = None) -> None:
        self.records += 1
        skipped = self.skipped.setdefault(reason, SkippedRecords(reason, example=example))
        skipped.count += 1
        if len(skipped.lines) < _LINES_SHOWN and line not in skipped.lines:
            skipped.lines.append(line)
