"""Writes a command's rows to the store. Writes that fall due together share one transaction."""

import asyncio
from typing import Any

from markscheme.core.errors import Stop
from markscheme.execution.redaction import mark_unusable
from markscheme.store import calls, records
from markscheme.store.database import Database, StoreError
from markscheme.store.requests import RequestWriter

# Rows that cost nothing to make again may wait this long, or until there are this many.
_LAZY_SECONDS = 0.25
_LAZY_ROWS = 2000


class RunWriter:
    def __init__(self, db: Database | None) -> None:
        """With no store, nothing is kept."""
        self._db = db
        self._requests = RequestWriter()
        self._loop = asyncio.get_running_loop()
        self.calls: records.Rows = []
        self.reuses: dict[str, list[str]] = {}  # the keys of stored calls, by the run that used them
        self.attempts: records.Rows = []
        self.judgments: records.Rows = []
        self._committed: list[asyncio.Future[None]] = []
        self._all_due = False
        self._timer: asyncio.TimerHandle | None = None
        self._failure: Stop | None = None

    async def commit(self, calls_only: bool = False) -> None:
        """Return once every row added so far, or every call, is safely stored."""
        self._all_due = self._all_due or not calls_only
        if not self._committed:
            self._loop.call_soon(self._flush_or_fail)
        self._committed.append(done := self._loop.create_future())
        await done

    async def catch_up(self) -> None:
        """Return once the rows that others are waiting on are stored."""
        if self._committed:
            await self.commit(calls_only=True)

    async def commit_later(self) -> None:
        if self._failure or len(self.judgments) + len(self.attempts) >= _LAZY_ROWS:
            await self.commit()
        elif not self._timer:
            self._timer = self._loop.call_later(_LAZY_SECONDS, self._flush_or_fail, True)

    def flush(self, calls_only: bool = False) -> None:
        if calls_only:
            if self._db and self.calls:
                with self._db.begin() as connection:
                    calls.write(self._db, connection, self._requests, mark_unusable(self.calls))
            self.calls.clear()
            return
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._db and (self.calls or self.reuses or self.attempts or self.judgments):
            with self._db.begin() as connection:
                calls.write(self._db, connection, self._requests, mark_unusable(self.calls))
                calls.write_reuses(connection, self.reuses)
                records.write(self._db, connection, self.attempts, self.judgments)
        for rows in (self.calls, self.reuses, self.attempts, self.judgments):
            rows.clear()

    def _flush_or_fail(self, everything: bool = False) -> None:
        waiting = self._committed
        self._committed = []
        everything = everything or self._all_due
        self._all_due = False
        try:
            self.flush(calls_only=not everything)
        except Exception as error:  # raised in a callback it would be lost, and the waiters would hang
            self._failure = as_stop(error)
            self._requests.forget()
        for done in waiting:
            resolve(done, None, self._failure)


def as_stop(error: Exception) -> Stop:
    return Stop(str(error) if isinstance(error, StoreError) else f"The store failed: {error!r}")


def resolve(future: asyncio.Future[Any], value: Any, failure: Exception | None) -> None:
    if future.cancelled():
        return
    if failure:
        future.set_exception(failure)
    else:
        future.set_result(value)
