"""Collects a log's cases in a temporary database, so that memory does not grow with the log."""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import digest, dumps
from markscheme.core.label import LOG_REVIEWER, Label
from markscheme.core.messages import is_chat
from markscheme.core.similarity import diverse_sample
from markscheme.core.text import counted, scrub
from markscheme.core.traces import InvalidTrace
from markscheme.core.traces.parts import as_list, as_mapping, first
from markscheme.core.traces.span_formats import spans_in, trace_id
from markscheme.importers.logs.feedback import Feedback, Scales, is_score_record, read_feedback
from markscheme.importers.logs.json_values import LogRecord
from markscheme.importers.logs.log_formats import LoggedConversation, Skipped, as_observations, from_record, from_spans
from markscheme.importers.logs.logged_case import as_id, make_case
from markscheme.importers.logs.masking import Masker

VARIANT = "logged"
_LINES_SHOWN = 5
_REASON_CHARS = 10_000  # further users' comments on one answer are not added to a longer reason
_MOST_DROPPED_NAMES = 200
_TABLES = """
CREATE TABLE spans (trace TEXT, line INTEGER, is_whole INTEGER, body TEXT);
CREATE INDEX spans_by_trace ON spans (trace);
CREATE TABLE scores (trace TEXT, line INTEGER, feedback TEXT);
CREATE INDEX scores_by_trace ON scores (trace);
CREATE TABLE records (key TEXT, id TEXT, body TEXT, answer TEXT, is_expected INTEGER, feedback TEXT);
CREATE INDEX records_by_key ON records (key);
CREATE TABLE questions (position INTEGER PRIMARY KEY, key TEXT, id TEXT, is_new INTEGER, draw TEXT, body TEXT);
CREATE INDEX questions_by_id ON questions (id);
CREATE TABLE cases (body TEXT, answer TEXT, is_expected INTEGER);
CREATE TABLE labels (body TEXT);
"""


@dataclass
class SkippedRecords:
    reason: str
    count: int = 0
    lines: list[int] = field(default_factory=list)  # of the first few
    example: str | None = None  # the first one's own cause, where that says more

    def __str__(self) -> str:
        lines = ", ".join(map(str, self.lines)) + (", …" if self.count > len(self.lines) > 1 else "")
        example = f" In the first, {self.example}." if self.example else ""
        where = f"line{'s' * (len(self.lines) > 1)} {lines}"
        return f"Skipped {counted(self.count, 'record')} ({where}): {self.reason}.{example}"


@dataclass(frozen=True)
class Existing:
    """What an eval already has, from an earlier import."""

    id_of: Mapping[str, str] = field(default_factory=dict)  # by the key of the question as it was imported
    ids: frozenset[str] = frozenset()
    keyless: frozenset[str] = frozenset()  # the ids of cases whose question at import is not known
    labelled: frozenset[tuple[str, str]] = frozenset()  # cases and answers whose feedback was imported


@dataclass(frozen=True)
class CollectedCase:
    case: dict[str, Any]
    answer: dict[str, Any]
    answer_is_expected: bool


@dataclass(frozen=True)
class _Answered:
    """One record, with its feedback read."""

    id: str
    body: str
    answer: str
    answer_is_expected: bool
    verdict: str | None
    feedback: list[Feedback]


class CaseCollection:
    def __init__(self, db: sqlite3.Connection, mask: bool, only_id: str | None) -> None:
        self._db = db
        self._mask = mask
        self._only_id = only_id
        self.records = 0
        self.duplicates = 0
        self.already_there = 0
        self.chosen_by_feedback = 0  # cases whose answer is not the first, as a later one has feedback
        self.skipped: dict[str, SkippedRecords] = {}
        self.dropped: Counter[str] = Counter()  # records, by the field that was not used
        self.scales = Scales()
        self.masked: dict[str, str] = {}  # the kind of each placeholder

    def read(self, records: Iterable[LogRecord]) -> None:
        """All the spans and scores of a trace count as one record, wherever they are in the file."""
        for record in records:
            if record.fault:
                self._skip(record.line, record.fault)
            else:
                self._sort(record.line, record.value)
        for trace, line in self._db.execute("SELECT trace, min(line) FROM spans GROUP BY trace ORDER BY min(rowid)"):
            rows = self._db.execute("SELECT is_whole, body FROM spans WHERE trace = ? ORDER BY rowid", (trace,))
            parts = [(is_whole, json.loads(body)) for is_whole, body in rows]
            spans = [body for is_whole, body in parts if not is_whole]
            whole: dict[str, Any] = next((body for is_whole, body in parts if is_whole), {})
            self._add(
                line, partial(from_spans, json.loads(trace), spans, whole) if spans else partial(from_record, whole)
            )
        for (line,) in self._db.execute("SELECT line FROM scores WHERE trace NOT IN (SELECT id FROM records)"):
            self._skip(line, "it is a score of a trace that gave no case")

    def _sort(self, line: int, value: Any) -> None:
        """Adds a record that is complete, and sets aside a part of a trace."""
        record = as_mapping(value)
        if isinstance(record.get("data"), list) and record.keys() <= {"data", "meta"}:  # a page of an API's list
            for item in record["data"]:
                self._sort(line, item)
        elif is_score_record(record):
            self._add_score(line, record)
        elif record.get("id") and not trace_id(record) and record.keys() & {"observations", "htmlPath", "scores"}:
            whole = {key: item for key, item in record.items() if key != "observations"}  # Langfuse's trace
            self._db.execute("INSERT INTO spans VALUES (?, ?, 1, ?)", (dumps(str(record["id"])), line, dumps(whole)))
            for item in filter(as_mapping, as_list(record.get("observations"))):
                self._add_span(line, {"traceId": record["id"]} | item)
        elif spans := as_observations(record) if {"run_type", "start_time"} <= record.keys() else spans_in(value):
            for span in spans:
                self._add_span(line, span)
        elif self._only_id is None or as_id(record.get("id")) in (None, self._only_id):
            self._add(line, partial(from_record, value))

    def _add_span(self, line: int, span: Any) -> None:
        trace = trace_id(span)
        if trace:
            self._db.execute("INSERT INTO spans VALUES (?, ?, 0, ?)", (dumps(trace), line, dumps(span)))
        else:
            self._skip(line, "it is not a span with a trace id and a start time")

    def _add_score(self, line: int, record: dict[str, Any]) -> None:
        given = list(read_feedback("score", record))
        if not given:
            self._drop([f"scores.{first(record, 'name', 'key')}"])
            return
        self.scales.note(given)
        trace = as_id(first(record, "traceId", "trace_id", "run_id")) or ""
        self._db.execute("INSERT INTO scores VALUES (?, ?, ?)", (trace, line, _feedback_text(given)))

    def _add(self, line: int, read: Callable[[], LoggedConversation]) -> None:
        try:
            logged = read()
            found = make_case(logged, self._mask)
        except Skipped as skipped:
            self._skip(line, str(skipped))
            return
        except InvalidTrace as invalid:
            self._skip(line, "its messages cannot be read", invalid.cause)
            return
        self.records += 1
        self._drop(logged.dropped)
        self.scales.note(logged.feedback)
        texts = dumps(found.case), dumps(found.answer)
        row = found.key, found.id, *texts, found.answer_is_expected, _feedback_text(logged.feedback)
        self._db.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)", row)

    def _drop(self, names: Iterable[str]) -> None:
        for name in sorted(names):
            is_listed = name in self.dropped or len(self.dropped) < _MOST_DROPPED_NAMES
            self.dropped[name if is_listed else "other fields"] += 1

    def _skip(self, line: int, reason: str, example: str | None = None) -> None:
        self.records += 1
        skipped = self.skipped.setdefault(reason, SkippedRecords(reason, example=example))
        skipped.count += 1
        if len(skipped.lines) < _LINES_SHOWN and line not in skipped.lines:
            skipped.lines.append(line)

    def find_questions(self, existing: Existing, seed: int) -> int:
        """Gives each different question its id. Returns the number of those that the eval lacks."""
        for key, first_record in self._db.execute("SELECT key, min(rowid) FROM records GROUP BY key ORDER BY 2"):
            answered = self._answered(key)
            chosen = _chosen(answered)
            id = existing.id_of.get(key) or next((item.id for item in answered if item.id in existing.keyless), None)
            is_new = id is None
            if id is None:
                id = chosen.id
                if id in existing.ids or self._db.execute("SELECT 1 FROM questions WHERE id = ?", (id,)).fetchone():
                    id = f"{id}-{key}"
                self.chosen_by_feedback += chosen is not answered[0]
            row = first_record, key, id, is_new, digest([seed, key]), chosen.body
            self._db.execute("INSERT INTO questions VALUES (?, ?, ?, ?, ?, ?)", row)
            self.already_there += not is_new
            self.duplicates += len(answered) - 1
            for item in answered:
                if item.feedback and item.verdict is None:
                    self._drop(["feedback that is neither good nor bad"])
        return self.count

    @property
    def count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM questions WHERE is_new").fetchone()[0])

    def keep_sample(self, size: int, diverse: bool) -> None:
        """A case's draw depends on the seed and its content alone, so the order of the log does not matter."""
        drawn = [at for (at,) in self._db.execute("SELECT position FROM questions WHERE is_new ORDER BY draw")]
        kept: Iterable[int] = range(size)
        if diverse:
            query = "SELECT body FROM questions WHERE position = ?"
            bodies = (self._db.execute(query, (position,)).fetchone()[0] for position in drawn)
            kept = diverse_sample((_users_words(json.loads(body)["input"]) for body in bodies), len(drawn), size)
        left_out = set(drawn).difference(drawn[place] for place in kept)
        self._db.executemany("DELETE FROM questions WHERE position = ?", ((position,) for position in left_out))

    def make_cases(self, existing: Existing) -> None:
        """Masks the questions that are kept, and makes their cases and labels."""
        for key, id, is_new in self._db.execute("SELECT key, id, is_new FROM questions ORDER BY position"):
            answered = self._answered(key)
            chosen = _chosen(answered)
            labelled: dict[str, Label] = {}
            for item in answered:
                is_case = is_new and item is chosen
                if not is_case and item.verdict is None:
                    continue
                case, answer, comments = self._masked(item)
                if is_case:
                    # With these, `--append` knows the record again after its case was edited or its label deleted.
                    imported = {"question": key, "feedback": item.verdict} if item.verdict else {"question": key}
                    texts = dumps({"id": id, **case}), dumps({"id": id, **answer, "imported": imported})
                    self._db.execute("INSERT INTO cases VALUES (?, ?, ?)", (*texts, item.answer_is_expected))
                if item.verdict and (id, answer["answer"]) not in existing.labelled:
                    label = _label(id, case, answer, item.verdict, comments)
                    labelled[label.answer] = _together(labelled.get(label.answer), label)
            rows = ((dumps(label.written()),) for label in labelled.values())
            self._db.executemany("INSERT INTO labels VALUES (?)", rows)

    def _answered(self, key: str) -> list[_Answered]:
        answered = []
        query = "SELECT id, body, answer, is_expected, feedback FROM records WHERE key = ? ORDER BY is_expected, rowid"
        for id, body, answer, is_expected, feedback in self._db.execute(query, (key,)).fetchall():
            scores = [text for (text,) in self._db.execute("SELECT feedback FROM scores WHERE trace = ?", (id,))]
            given = [Feedback(*values) for text in (feedback, *scores) for values in json.loads(text)]
            answered.append(_Answered(id, body, answer, bool(is_expected), self.scales.verdict(given), given))
        return answered

    def _masked(self, item: _Answered) -> list[Any]:
        """Its case, its answer record and its comments."""
        parts = [json.loads(item.body), json.loads(item.answer), [one.comment for one in item.feedback if one.comment]]
        if self._mask:
            masker = Masker()
            parts = masker.masked(parts)
            self.masked |= masker.kinds
        return parts

    def cases(self) -> Iterator[CollectedCase]:
        for body, answer, is_expected in self._db.execute("SELECT body, answer, is_expected FROM cases ORDER BY rowid"):
            yield CollectedCase(json.loads(body), json.loads(answer), bool(is_expected))

    def labels(self) -> Iterator[Label]:
        rows = self._db.execute("SELECT body FROM labels ORDER BY rowid")
        return (Label.model_validate(json.loads(body)) for (body,) in rows)

    def case_with_id(self, id: str) -> CollectedCase | None:
        for (key,) in self._db.execute("SELECT key FROM records WHERE id = ?", (id,)):
            item = next(item for item in self._answered(key) if item.id == id)
            case, answer, _ = self._masked(item)
            return CollectedCase(case, answer, item.answer_is_expected)
        return None


def _chosen(answered: list[_Answered]) -> _Answered:
    """Of the answers to one question, the first that users found bad, else the first good one, else the first."""
    return min(answered, key=lambda item: ("fail", "pass", None).index(item.verdict))


def _label(id: str, case: dict[str, Any], answer: dict[str, Any], verdict: str, comments: list[str]) -> Label:
    return Label(
        case=id,
        label=verdict,
        reviewer=LOG_REVIEWER,
        reason=scrub("\n".join(dict.fromkeys(comments))),
        at=case.get("time"),
        variant=VARIANT,
        answer=answer["answer"],
        evidence=answer.get("evidence"),
        trace=answer.get("trace"),
        attempt={key: answer[key] for key in ("final_state",) if key in answer},
        input=case["input"],
    )


def _together(earlier: Label | None, later: Label) -> Label:
    """Two users' feedback on one answer. Where they differ, it fails."""
    if earlier is None or (earlier.label, later.label) == ("pass", "fail"):
        return later
    if earlier.label != later.label or later.reason in earlier.reason or len(earlier.reason) > _REASON_CHARS:
        return earlier
    return earlier.model_copy(update={"reason": f"{earlier.reason}\n{later.reason}".strip()})


@contextmanager
def collecting(mask: bool, only_id: str | None = None) -> Iterator[CaseCollection]:
    """With `only_id`, records that have another id are passed over."""
    db = sqlite3.connect("")  # a file that SQLite deletes on closing
    try:
        db.executescript(_TABLES)
        yield CaseCollection(db, mask, only_id)
    except sqlite3.OperationalError as error:
        raise MarkschemeError(f"A temporary file cannot be written: {error}. Free some disk space.") from None
    finally:
        db.close()


def _feedback_text(given: list[Feedback]) -> str:
    return dumps([[one.name, one.value, one.comment] for one in given])


def _users_words(input: Any) -> str:
    return " ".join(item["content"] for item in input if item["role"] == "user") if is_chat(input) else str(input)
