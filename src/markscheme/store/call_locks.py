"""A lock for each call in flight, so that two commands on one store do not both pay for it.

The locks are the operating system's or the database server's, so they end with the process and write nothing.
Where locking fails, the command goes on without it: at worst a call is paid for twice.
"""

import contextlib
import errno
import os
import sys
import threading
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from markscheme.core.errors import MarkschemeError
from markscheme.store.calls import StoredReply, replies_on, reusable_replies
from markscheme.store.database import Database


class CallLocks:
    """The base locks nothing."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._held: set[str] = set()

    def update(self, unlock: Collection[str], lock: Collection[str]) -> set[str]:
        """Unlock some keys, then lock others without waiting. Returns those that another command holds."""
        return set()

    def replies(self, keys: Collection[str], only_runs: Collection[str] | None) -> dict[str, StoredReply]:
        return reusable_replies(self._db, keys, only_runs)

    def close(self) -> None:
        """Unlock everything."""


def call_locks(db: Database) -> CallLocks:
    return _FileLocks(db) if db.sqlite else _AdvisoryLocks(db)


# Each command that calls anything holds one of these keys, and `prune` needs them all.
_COMMAND_KEYS = [f"{2 * number:08x}" for number in range(256)]


@contextlib.contextmanager
def in_use(db: Database) -> Iterator[None]:
    """Keeps `prune` away from the store. Waits while one is at work."""
    with contextlib.closing(call_locks(db)) as locks:
        while all(locks.update((), [key]) for key in _COMMAND_KEYS):
            time.sleep(0.2)
        yield


@contextlib.contextmanager
def alone(db: Database) -> Iterator[None]:
    """For deleting: a running command may be about to use any stored run or call."""
    with contextlib.closing(call_locks(db)) as locks:
        if locks.update((), _COMMAND_KEYS):
            raise MarkschemeError(f"Another command is using the store {db.name}. Try again when it has ended.")
        yield


def _number(key: str) -> int:
    """31 bits of a key. Two keys with one number only make one call wait for the other."""
    return int(key[:8], 16) >> 1


@dataclass
class _LockFile:
    descriptor: int
    users: int = 0
    locked: set[int] = field(default_factory=set)


class _FileLocks(CallLocks):
    """Each key locks one byte of an empty file beside the SQLite file.

    Such locks belong to the whole process, so commands in one process share the open file and a list of its locks.
    """

    _files: ClassVar[dict[str, _LockFile]] = {}
    _mutex: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self, db: Database) -> None:
        super().__init__(db)
        self._path = f"{os.path.realpath(db.name)}-lock"
        self._file: _LockFile | None = None

    def update(self, unlock: Collection[str], lock: Collection[str]) -> set[str]:
        busy = set()
        with self._mutex, contextlib.suppress(OSError):
            file = self._file or self._open()
            for key in self._held.intersection(unlock):
                self._held.remove(key)
                file.locked.remove(_number(key))
                _set_lock(file.descriptor, _number(key), False)
            for key in lock:
                number = _number(key)
                if number in file.locked or not _set_lock(file.descriptor, number, True):
                    busy.add(key)
                else:
                    self._held.add(key)
                    file.locked.add(number)
        return busy

    def _open(self) -> _LockFile:
        if self._path not in self._files:
            self._files[self._path] = _LockFile(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666))
        self._file = self._files[self._path]
        self._file.users += 1
        return self._file

    def close(self) -> None:
        if self._file is None:
            return
        self.update(unlock=list(self._held), lock=())
        with self._mutex:
            self._file.users -= 1
            if not self._file.users:
                os.close(self._files.pop(self._path).descriptor)
        self._file = None


def _set_lock(descriptor: int, offset: int, locked: bool) -> bool:
    """False if another process holds the byte."""
    try:
        if sys.platform == "win32":
            import msvcrt

            os.lseek(descriptor, offset, os.SEEK_SET)
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
        else:
            import fcntl

            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, offset)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            return False
        raise
    return True


_LOCK_CLASS = 7262748  # tells our advisory locks from other programs'
_MOST_LOCKS = 2000  # all of a server's sessions share one table of locks, by default of about 6,400
_UPDATE = sa.text(
    f"SELECT ARRAY(SELECT pg_advisory_unlock({_LOCK_CLASS}, n) FROM unnest(CAST(:unlock AS integer[])) AS n), "
    f"ARRAY(SELECT pg_try_advisory_lock({_LOCK_CLASS}, n) FROM unnest(CAST(:lock AS integer[])) AS n)"
)
# So that the server notices within a minute when our machine has gone.
_KEEP_ALIVE = "SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"


class _AdvisoryLocks(CallLocks):
    """PostgreSQL's session locks, on a connection of their own.

    Replies are read on it too: with no transaction to begin and end, that saves more round trips than locking adds.
    """

    _connection: sa.Connection | None = None

    def update(self, unlock: Collection[str], lock: Collection[str]) -> set[str]:
        unlock = self._held.intersection(unlock)
        self._held -= unlock
        lock = list(lock)[: _MOST_LOCKS - len(self._held)]
        if not (unlock or lock):
            return set()
        try:
            numbers = {"unlock": list(map(_number, unlock)), "lock": list(map(_number, lock))}
            _, granted = (self._connection or self._connect()).execute(_UPDATE, numbers).one()
        except DBAPIError:
            self.close()
            return set()
        self._held.update(key for key, ours in zip(lock, granted, strict=True) if ours)
        return set(lock) - self._held

    def replies(self, keys: Collection[str], only_runs: Collection[str] | None) -> dict[str, StoredReply]:
        if self._connection:
            try:
                return replies_on(self._connection, keys, only_runs)
            except DBAPIError:
                self.close()
        return super().replies(keys, only_runs)

    def _connect(self) -> sa.Connection:
        with self._db.begin() as pooled:
            engine = pooled.engine
        self._connection = engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        self._connection.exec_driver_sql(_KEEP_ALIVE)
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.invalidate()  # ends the session, which returning it to the pool would not
            self._connection.close()
        self._connection = None
        self._held.clear()
