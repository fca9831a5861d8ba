"""Content-addressed graders, cases and suites."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

import sqlalchemy as sa

from markscheme.core.jsontext import digest, dumps
from markscheme.core.values import Case
from markscheme.store.database import Database
from markscheme.store.media_rows import load_with_media, move_media
from markscheme.store.schema import revisions, suite_cases

T = TypeVar("T")
Definitions = Mapping[str, Any]  # graders' definitions, by revision
PAGE = 500


def pages(items: Iterable[T], size: int = PAGE) -> Iterator[list[T]]:
    items = iter(items)
    while page := list(islice(items, size)):
        yield page


def save_suite(
    db: Database, body: dict[str, Any], graders: Definitions, cases: Iterable[tuple[Case, Definitions]]
) -> str:
    """Store a suite unless it is there. `cases` is only read if it is not."""
    suite = digest(body)
    if bodies(db, [suite]):
        return suite
    # Case bodies go in small transactions, so that other runs are not kept waiting. They are harmless alone.
    members = []
    for page in pages(cases):
        rows = {case.revision: ("case", case.to_json()) for case, _ in page}
        rows |= {revision: ("grader", definition) for _, own in page for revision, definition in own.items()}
        with db.begin() as connection:
            _save(db, connection, rows)
        members += [(case.id, case.revision) for case, _ in page]
    with db.begin() as connection:
        _save(db, connection, {suite: ("suite", body)} | {key: ("grader", value) for key, value in graders.items()})
        for numbered in pages(enumerate(members), 5000):
            listed = [{"suite": suite, "position": at, "case_id": id, "revision": key} for at, (id, key) in numbered]
            connection.execute(db.insert(suite_cases), listed)
    return suite


def _save(db: Database, connection: sa.Connection, rows: Mapping[str, tuple[str, Any]]) -> None:
    # Sorted, so that two writers take their row locks in the same order.
    values = [{"id": key, "kind": rows[key][0], "body": dumps(rows[key][1])} for key in sorted(rows)]
    move_media(db, connection, values, "body")
    connection.execute(db.insert(revisions), values)


def bodies(db: Database, ids: Iterable[str]) -> dict[str, Any]:
    query = sa.select(revisions.c.id, revisions.c.body)
    found = (row for page in pages(ids) for row in db.rows(query.where(revisions.c.id.in_(page))))
    return {id: load_with_media(db, body) for id, body in found}


def suites_beginning(db: Database, prefix: str) -> list[str]:
    matching = sa.and_(revisions.c.id >= prefix, revisions.c.id <= prefix + "g", revisions.c.kind == "suite")
    return [id for (id,) in db.rows(sa.select(revisions.c.id).where(matching)) if id.startswith(prefix)]


def members(db: Database, suite: str) -> dict[str, str]:
    """Each case's revision, by id, in the suite's order."""
    query = sa.select(suite_cases.c.case_id, suite_cases.c.revision).where(suite_cases.c.suite == suite)
    return dict(map(tuple, db.rows(query.order_by(suite_cases.c.position))))


def positions_of(db: Database, suite: str, ids: Iterable[str]) -> dict[str, int]:
    query = sa.select(suite_cases.c.case_id, suite_cases.c.position).where(suite_cases.c.suite == suite)
    return {id: at for page in pages(ids) for id, at in db.rows(query.where(suite_cases.c.case_id.in_(page)))}


def at_positions(column: sa.ColumnElement[int], positions: Sequence[int]) -> sa.ColumnElement[bool]:
    low = min(positions)
    high = max(positions)
    return column.between(low, high) if high - low + 1 == len(positions) else column.in_(positions)


def cases_at(db: Database, suite: str, positions: Sequence[int]) -> dict[int, tuple[str, Case]]:
    """The revision and the case at each of up to a page of positions."""
    query = (
        sa.select(suite_cases.c.position, revisions.c.id, revisions.c.body)
        .join_from(suite_cases, revisions, suite_cases.c.revision == revisions.c.id)
        .where(suite_cases.c.suite == suite, at_positions(suite_cases.c.position, positions))
    )
    return {at: (revision, Case.from_json(load_with_media(db, body))) for at, revision, body in db.rows(query)}


def count_members(db: Database, suite: str) -> int:
    return int(db.scalar(sa.select(sa.func.count()).where(suite_cases.c.suite == suite)))
