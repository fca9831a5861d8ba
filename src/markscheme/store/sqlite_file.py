"""The file behind a SQLite store: making it, refusing an emptied one, and reading one that cannot be written."""

import os
import secrets
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

BUSY_SECONDS = 60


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
