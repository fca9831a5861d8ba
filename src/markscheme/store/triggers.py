"""The triggers with which the database itself refuses to change or delete immutable rows."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

_IMMUTABLE = ("revisions", "suite_cases", "judgments", "calls")


def _triggers(connection: sa.Connection) -> Iterator[tuple[str, str]]:
    """How to make each, and how to drop it."""
    for table in _IMMUTABLE:
        if connection.dialect.name == "sqlite":
            for action in ("UPDATE", "DELETE"):
                name = f"{table}_no_{action.lower()}"
                body = f"SELECT RAISE(ABORT, '{table} is immutable')"
                yield f"CREATE TRIGGER {name} BEFORE {action} ON {table} BEGIN {body}; END", f"DROP TRIGGER {name}"
        else:
            yield (
                f"CREATE TRIGGER {table}_immutable BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
                "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()",
                f"DROP TRIGGER {table}_immutable ON {table}",
            )


def create_triggers(connection: sa.Connection) -> None:
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql(
            "CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE EXCEPTION USING MESSAGE = TG_TABLE_NAME || ' is immutable'; END $$"
        )
    for create, _ in _triggers(connection):
        connection.exec_driver_sql(create)


@contextmanager
def without_triggers(connection: sa.Connection) -> Iterator[None]:
    """For use inside `Database.exclusively`, so that no other connection sees them missing."""
    for _, drop in _triggers(connection):
        connection.exec_driver_sql(drop)
    yield
    create_triggers(connection)
