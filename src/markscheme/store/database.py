"""Opens a store, brings its schema up to date, and explains what the database refuses."""

import os
import secrets
import shutil
import sqlite3
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from markscheme.core.errors import MarkschemeError
from markscheme.store.schema import HEAD, metadata
from markscheme.store.triggers import create_triggers

_MIGRATING = threading.Lock()  # Alembic keeps its context in globals


BUSY_SECONDS = 60


class StoreError(MarkschemeError):
    """The database failed. What was committed before is safe."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def parse_url(url: str) -> sa.URL:
    """A database's URL, or the path of a SQLite file."""
    if "://" not in url:
        return sa.URL.create("sqlite", database=str(Path(url).absolute()))
    try:
        parsed = sa.make_url(url)
    except (ArgumentError, ValueError):
        raise MarkschemeError("`--db` should be a path, sqlite:///path or postgresql://user@host/name.") from None
    if parsed.get_backend_name() in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed.get_backend_name() != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise MarkschemeError("A store is a SQLite file or a PostgreSQL database.")
    return parsed.set(drivername="sqlite")


class Database:
    def __init__(self, url: sa.URL) -> None:
        self.url = url
        self.sqlite = url.drivername == "sqlite"
        self.name = str(url.database) if self.sqlite else f"{url.host or 'localhost'}/{url.database}"
        self._copy: tempfile.TemporaryDirectory[str] | None = None
        try:
            if self.sqlite:
                file = url.set(database=str(self._file_to_open(Path(self.name))))
                self._engine = sa.create_engine(file, connect_args={"timeout": BUSY_SECONDS})
                sa.event.listen(self._engine, "connect", prepare_connection)
            else:
                # A run can outlast a connection, which proxies drop while it waits for a slow model.
                settings = {"connect_timeout": 10, "client_encoding": "utf8"}
                self._engine = sa.create_engine(url, connect_args=settings, pool_pre_ping=True)
        except OSError as error:
            raise StoreError(f"The store {self.name} cannot be made or read: {error.strerror}.") from None
        except ImportError:
            raise MarkschemeError(
                'PostgreSQL needs the `postgres` extra. In markscheme\'s folder: pip install ".[postgres]"'
            ) from None
        self.close = weakref.finalize(self, _close, self._engine, self._copy)
        self._migrate()
        if self._copy:  # or what is written would be lost with the copy
            self._engine.dispose()
            sa.event.listen(self._engine, "connect", refuse_writes)

    def _file_to_open(self, path: Path) -> Path:
        if not path.exists():
            make_file(path)
        elif path.is_file() and not path.stat().st_size:
            raise StoreError(
                f"The store {self.name} is empty (0 bytes), so any runs and pinned baseline that it held are gone. "
                "Restore it from a copy, or delete the file to start a new store."
            )
        elif not is_writable(path):
            self._copy = tempfile.TemporaryDirectory(prefix="markscheme-")
            return copy_file(path, Path(self._copy.name))
        return path

    @contextmanager
    def begin(self) -> Iterator[sa.Connection]:
        """A transaction. On SQLite it takes the write lock at its first write, and waits its turn for it."""
        try:
            with self._engine.begin() as connection:
                yield connection
        except DBAPIError as error:
            raise self._explain(error) from None

    @contextmanager
    def exclusively(self) -> Iterator[sa.Connection]:
        """A transaction that may change the schema. Only one runs at a time."""
        with self.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.sqlite else "SELECT pg_advisory_xact_lock(7262747)")
            yield connection

    def compact(self) -> None:
        """Give the space of deleted rows back to the disk. PostgreSQL reuses it by itself."""
        if self.sqlite:
            with self.begin() as connection:
                connection.exec_driver_sql("VACUUM")
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def rows(self, query: sa.Executable, values: dict[str, Any] | None = None) -> list[Any]:
        with self.begin() as connection:
            return list(connection.execute(query, values).all())

    def scalar(self, query: sa.Executable) -> Any:
        with self.begin() as connection:
            return connection.scalar(query)

    def insert(self, table: sa.Table, replace: bool = False) -> sa.Insert:
        """An insert that passes over, or replaces, a row whose key is already there."""
        return _insert(self.sqlite, table, replace)

    def _explain(self, error: DBAPIError) -> StoreError:
        cause = " ".join(str(error.orig).split())
        if any(sign in cause.lower() for sign in ("disk is full", "disk i/o", "no space left")):
            return StoreError(
                f"The store {self.name} cannot be written ({cause}): the disk is probably full. "
                "Nothing that was committed is lost. Free some space and run again with --resume."
            )
        if "readonly database" in cause:
            return StoreError(
                f"The store {self.name} is read-only, and this command has to write to it. "
                "Make the file and its folder writable, or copy it and name the copy with --db."
            )
        return StoreError(f"The store {self.name} cannot be used: {cause}")

    def _version(self, connection: sa.Connection) -> str | None:
        if not sa.inspect(connection).has_table("alembic_version"):
            return None
        version: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        if version and not (version.isdigit() and len(version) == len(HEAD)):
            raise StoreError(f"The database {self.name} belongs to another program. Give markscheme one of its own.")
        if version and version > HEAD:
            raise StoreError(f"The store {self.name} was written by a newer markscheme. Upgrade to open it.")
        return version

    def _migrate(self) -> None:
        with self.begin() as connection:
            if self._version(connection) == HEAD:
                return
        # One transaction under a lock: two processes may start at once, and either may be killed.
        with _MIGRATING, self.exclusively() as connection:
            version = self._version(connection)
            if version is None:
                _create_schema(connection)
            elif version != HEAD:
                upgrade(connection)


def upgrade(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "markscheme.store:migrations")
    command.upgrade(config, "head")


def _create_schema(connection: sa.Connection) -> None:
    """What the migrations would build, without importing Alembic, which takes longer than most commands."""
    metadata.create_all(connection, checkfirst=False)
    create_triggers(connection)
    connection.exec_driver_sql(
        "CREATE TABLE IF NOT EXISTS alembic_version "
        "(version_num VARCHAR(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num))"
    )
    connection.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{HEAD}')")


def _close(engine: sa.Engine, copy: "tempfile.TemporaryDirectory[str] | None") -> None:
    engine.dispose()
    if copy:
        copy.cleanup()


@cache
def _insert(sqlite: bool, table: sa.Table, replace: bool) -> sa.Insert:
    if sqlite:
        from sqlalchemy.dialects.sqlite import insert
    else:
        from sqlalchemy.dialects.postgresql import insert  # type: ignore[assignment]

    statement = insert(table)
    if not replace:
        return statement.on_conflict_do_nothing()
    others = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)


def make_file(path: Path) -> None:
    """The file appears with its header, so that a file of 0 bytes is never one that another process is making."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    draft.touch()
    try:
        with suppress(OSError, sqlite3.Error):  # it is there by now, or else SQLite makes it or says why it cannot
            with closing(sqlite3.connect(draft)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
            os.link(draft, path)
    finally:
        draft.unlink()


def is_writable(path: Path) -> bool:
    """SQLite writes files beside the store even to read it."""
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


def copy_file(path: Path, folder: Path) -> Path:
    """With the log that holds its newest commits."""
    shutil.copyfile(path, copy := folder / "store.db")
    with suppress(FileNotFoundError):
        shutil.copyfile(f"{path.resolve()}-wal", f"{copy}-wal")
    return copy


def prepare_connection(connection: sqlite3.Connection, record: Any) -> None:
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # Changing the mode of a file is the one step for which SQLite does not wait by itself.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    # NORMAL survives any crash of the process; a power cut can lose the last commits, never the file.
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA wal_autocheckpoint = 8000")  # each checkpoint waits for the disk
    connection.execute("PRAGMA cache_size = -20000")
    connection.execute("PRAGMA foreign_keys = ON")


def refuse_writes(connection: sqlite3.Connection, record: Any) -> None:
    connection.execute("PRAGMA query_only = ON")
