"""Deletes runs, with the calls, cases and images that no other run uses."""

import re
from collections.abc import Collection, Iterable, Iterator

import sqlalchemy as sa

from markscheme.store import requests
from markscheme.store.database import Database
from markscheme.store.media_rows import media_named_in
from markscheme.store.revisions import pages
from markscheme.store.schema import (
    attempts,
    cache,
    calls,
    judgments,
    resamplings,
    reused_calls,
    revisions,
    runs,
    suite_cases,
)
from markscheme.store.triggers import without_triggers

_RUN_ID = re.compile("[0-9a-f]+")  # other calls are stored under a command's name, such as `calibrate`
_CALL_KEY = re.compile(r'"(?:call|key)": ?"([0-9a-f]+)"')
_HOLDS_MEDIA = "%;base64,media:%"


def unused_calls(connection: sa.Connection, removed: Collection[str]) -> list[int]:
    """The calls that runs made and that no run would use once these are removed."""
    kept = set(connection.scalars(sa.select(runs.c.id))).difference(removed)
    used = set(_keys_used(connection, kept))
    return [
        id
        for id, run, key in connection.execute(sa.select(calls.c.id, calls.c.run, calls.c.key))
        if run not in kept and key not in used and _RUN_ID.fullmatch(run)
    ]


def _keys_used(connection: sa.Connection, ids: Iterable[str]) -> Iterator[str]:
    """Regraded copies and runs of 0.1.0 have no rows in `reused_calls`, but name their calls where they use them."""
    for page in pages(ids):
        for keys in connection.scalars(sa.select(reused_calls.c.call_keys).where(reused_calls.c.run.in_(page))):
            yield from keys.split()
        yield from connection.scalars(sa.select(attempts.c.call).where(attempts.c.run.in_(page)))
        for listed in connection.scalars(sa.select(attempts.c.details).where(attempts.c.run.in_(page))):
            yield from _CALL_KEY.findall(listed or "")
        details = sa.select(judgments.c.detail).where(judgments.c.run.in_(page), judgments.c.source == "model")
        for detail in connection.scalars(details.execution_options(yield_per=1000)):
            yield from _CALL_KEY.findall(detail or "")


def delete_runs(db: Database, ids: Collection[str]) -> int:
    """All or nothing. Returns the number of calls deleted with them."""
    with db.exclusively() as connection, without_triggers(connection):
        unused = unused_calls(connection, ids)
        media = set(_media_used(connection))
        suites = set(connection.scalars(sa.select(runs.c.suite)))
        _delete(connection, calls.c.id, unused)
        _delete_request_parts(connection)
        for table in (attempts, judgments, reused_calls):
            _delete(connection, table.c.run, ids)
        for column in (resamplings.c.baseline, resamplings.c.candidate, runs.c.id):
            _delete(connection, column, ids)
        _delete_suites(connection, suites.difference(connection.scalars(sa.select(runs.c.suite))))
        _delete(connection, revisions.c.id, media.difference(_media_used(connection)))
        connection.execute(cache.delete())
    return len(unused)


def _delete_request_parts(connection: sa.Connection) -> None:
    stored = set(connection.scalars(sa.select(revisions.c.id).where(revisions.c.kind == requests.KIND)))
    used = requests.parts_used(connection, connection.scalars(sa.select(calls.c.request))) if stored else set()
    _delete(connection, revisions.c.id, stored - used)


def _delete_suites(connection: sa.Connection, suites: Collection[str]) -> None:
    members = sa.select(suite_cases.c.revision).distinct()
    before = set(connection.scalars(members))
    _delete(connection, suite_cases.c.suite, suites)
    _delete(connection, revisions.c.id, [*suites, *before.difference(connection.scalars(members))])


def _media_used(connection: sa.Connection) -> Iterator[str]:
    for column in (revisions.c.body, attempts.c.trace):
        for text in connection.scalars(sa.select(column).where(column.like(_HOLDS_MEDIA))):
            yield from media_named_in(text)


def _delete(connection: sa.Connection, column: sa.Column[object], values: Iterable[object]) -> None:
    for page in pages(values):
        connection.execute(column.table.delete().where(column.in_(page)))
