"""Attempts and judgments, written in groups and read a page of cases at a time."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from itertools import islice
from typing import Any

import sqlalchemy as sa

from markscheme.core.errors import NotFound, suggest
from markscheme.core.jsontext import dumps
from markscheme.core.plan import Run
from markscheme.core.text import scrub
from markscheme.core.values import Attempt, CallRecord, Graded, Judgment, Record
from markscheme.store.database import Database
from markscheme.store.labels import RunLabels
from markscheme.store.media_rows import load_with_media, move_media
from markscheme.store.revisions import at_positions, cases_at, pages, positions_of
from markscheme.store.runs import positions_in
from markscheme.store.schema import attempts, judgments, suite_cases

Rows = list[dict[str, Any]]

_ATTEMPT = [field.name for field in fields(Attempt) if field.name in attempts.c]
_DETAILS = [field.name for field in fields(Attempt) if field.name not in attempts.c]
_JUDGMENT = [field.name for field in fields(Judgment) if field.name != "detail"]
# Cases can be large, and a page of them is held at once.
_ATTEMPTS_PER_PAGE = 200
_CALLS_PER_PAGE = 1000


def attempt_row(run: str, position: int, attempt: Attempt) -> dict[str, Any]:
    row = {name: getattr(attempt, name) for name in _ATTEMPT}
    for name in ("evidence", "trace"):
        row[name] = None if row[name] is None else dumps(row[name])
    details = {name: value for name in _DETAILS if (value := getattr(attempt, name)) is not None}
    storable = scrub(attempt.answer)
    if storable != attempt.answer:
        row["answer"] = storable
        details["answer"] = attempt.answer
    error = attempt.error and scrub(attempt.error)
    return row | {"run": run, "position": position, "error": error, "details": dumps(details) if details else None}


def judgment_row(run: str, position: int, sample: int, judgment: Judgment) -> dict[str, Any]:
    detail = dumps(judgment.detail) if judgment.detail else None
    place = {"run": run, "position": position, "sample": sample}
    return vars(judgment) | place | {"reason": scrub(judgment.reason), "detail": detail}


def write(db: Database, connection: sa.Connection, attempt_rows: Rows, judgment_rows: Rows) -> None:
    if attempt_rows:  # an attempt that an outage left without an answer is replaced when it gets one
        move_media(db, connection, attempt_rows, "trace")
        connection.execute(db.insert(attempts, replace=True), attempt_rows)
    if judgment_rows:
        connection.execute(judgments.insert(), judgment_rows)


def read_records(
    db: Database, run: Run, positions: Iterable[int] | None = None, *, resamples: bool = False, brief: bool = False
) -> Iterator[Record]:
    """The run's cases, or those at these positions, in that order.

    `resamples` gives the resamples and spare samples in place of the run's own. `brief` leaves out judges' details.
    """
    n = run.plan.samples.n
    labels = RunLabels(db, run)
    for page in pages(positions_in(db, run) if positions is None else positions, max(1, _ATTEMPTS_PER_PAGE // n)):
        cases = cases_at(db, run.suite, page)

        def within(table: sa.Table, page: Sequence[int] = page) -> list[sa.ColumnElement[bool]]:
            samples = table.c.sample > n if resamples else table.c.sample <= n
            return [table.c.run == run.id, at_positions(table.c.position, page), samples]

        found: dict[int, dict[int, Graded]] = {position: {} for position in page}
        query = sa.select(*(attempts.c[name] for name in ("position", "details", *_ATTEMPT))).where(*within(attempts))
        for position, details, *values in db.rows(query.order_by(attempts.c.position, attempts.c.sample)):
            attempt = _attempt(db, values, details)
            found[position][attempt.sample] = Graded(attempt, [])

        columns = [judgments.c[name] for name in ("position", "sample", *_JUDGMENT)]
        query = sa.select(sa.null() if brief else judgments.c.detail, *columns).where(*within(judgments))
        for detail, position, sample, *values in db.rows(query.order_by(judgments.c.position, judgments.c.id)):
            if graded := found[position].get(sample):  # a live run may have added it between the two queries
                graded.history.append(Judgment(*values, json.loads(detail) if detail else {}))  # type: ignore[call-arg]
        records = [Record(position, *cases[position], list(found[position].values())) for position in page]
        labels.add_to(records)
        yield from records


def with_spares(db: Database, run: Run, positions: Sequence[int]) -> Iterator[Record]:
    """Each record's attempts are followed by the spare samples that the run was made with."""
    own = read_records(db, run, positions)
    last = run.plan.samples.n + run.plan.spares
    if not run.plan.spares:
        return own
    return (
        replace(record, attempts=[*record.attempts, *(item for item in more.attempts if item.attempt.sample <= last)])
        for record, more in zip(own, read_records(db, run, positions, resamples=True), strict=True)
    )


def _attempt(db: Database, values: list[Any], details: str | None) -> Attempt:
    row = dict(zip(_ATTEMPT, values, strict=True))
    for name in ("evidence", "trace"):
        row[name] = None if row[name] is None else load_with_media(db, row[name])
    return Attempt(**row | json.loads(details) if details else row)


def calls_side_by_side(
    db: Database, baseline: Run, candidate: Run
) -> Iterator[tuple[str, list[CallRecord], list[CallRecord], list[str]]]:
    """Each case whose first attempt has calls on both sides: its id, those calls, and the evidence as JSON."""
    old = attempts.alias()
    new = attempts.alias()
    old_cases = suite_cases.alias()
    new_cases = suite_cases.alias()
    query = (
        sa.select(new.c.position, new_cases.c.case_id, old.c.details, new.c.details, old.c.evidence, new.c.evidence)
        .where(new.c.run == candidate.id, new.c.sample == 1, new.c.call.is_not(None))
        .where(new_cases.c.suite == candidate.suite, new_cases.c.position == new.c.position)
        .where(old_cases.c.suite == baseline.suite, old_cases.c.case_id == new_cases.c.case_id)
        .where(old.c.run == baseline.id, old.c.position == old_cases.c.position, old.c.sample == 1)
        .order_by(new.c.position)
        .limit(_CALLS_PER_PAGE)
    )
    position = -1
    while rows := db.rows(query.where(new.c.position > position)):
        position = rows[-1][0]
        for _, case, old_details, new_details, *evidence in rows:
            old_calls, new_calls = (json.loads(text or "{}").get("calls") for text in (old_details, new_details))
            if old_calls and new_calls:
                yield case, old_calls, new_calls, list(filter(None, evidence))


def count_attempts(db: Database, run: Run) -> int:
    own = attempts.c.run == run.id, attempts.c.sample <= run.plan.samples.n
    return int(db.scalar(sa.select(sa.func.count()).where(*own)))


def latency_percentile(db: Database, run: Run, percent: int) -> float | None:
    """The latency that this share of the run's own attempts kept to. None if none was timed."""
    timed = attempts.c.run == run.id, attempts.c.sample <= run.plan.samples.n, attempts.c.latency_ms.is_not(None)
    count = db.scalar(sa.select(sa.func.count()).where(*timed))
    if not count:
        return None
    ordered = sa.select(attempts.c.latency_ms).where(*timed).order_by(attempts.c.latency_ms)
    return float(db.scalar(ordered.offset(math.ceil(count * percent / 100) - 1).limit(1)))


def records_of(
    db: Database, run: Run, cases: Sequence[str], *, resamples: bool = False, brief: bool = True
) -> Iterator[Record]:
    """Those of these cases that are in the run, in this order."""
    found = positions_of(db, run.suite, cases)
    inside = positions_in(db, run)
    inside = inside if isinstance(inside, range) else frozenset(inside)  # type: ignore[assignment]
    positions = [found[case] for case in cases if found.get(case, -1) in inside]
    return read_records(db, run, positions, resamples=resamples, brief=brief)


def record_of(db: Database, run: Run, case: str) -> Record:
    for record in records_of(db, run, [case] if case.isprintable() else [], brief=False):
        return record
    known = (record.case.id for record in islice(read_records(db, run, brief=True), 1000))
    raise NotFound(f"The run {run.id} of `{run.variant}` has no case `{case}`. {suggest(case, known)}")
