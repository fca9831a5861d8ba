"""Finds stored replies, and waits for those that another command is paying for now."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass

from markscheme.execution.progress import Reporter
from markscheme.execution.writer import as_stop, resolve
from markscheme.store.call_locks import CallLocks, call_locks
from markscheme.store.calls import StoredReply
from markscheme.store.database import Database

_GATHER_SECONDS = 0.02
_POLL_SECONDS = 0.05
_TELL_AFTER_SECONDS = 2.0
_WAITING = "Another command is making the same calls. Waiting for its replies."


@dataclass
class _Search:
    key: str
    found: asyncio.Future[StoredReply | None]
    began: float
    longest_wait: float


class ReplyLookup:
    """Look-ups that fall due together share one query."""

    def __init__(self, db: Database | None, only_runs: Collection[str] | None, reporter: Reporter) -> None:
        """With `only_runs`, no other run's calls are reused or waited for. With no store, nothing is."""
        self._only_runs = only_runs
        self._reporter = reporter
        self._loop = asyncio.get_running_loop()
        self._locks = None if db is None else call_locks(db) if only_runs is None else CallLocks(db)
        self._searches: list[_Search] = []
        self._released: list[str] = []
        self._timer: asyncio.TimerHandle | None = None

    async def find(self, key: str, longest_wait: float, hurry: bool) -> StoredReply | None:
        """The stored reply, or None if this command should make the call. Either way, `release` must follow.

        With no `hurry`, it waits a moment for other look-ups to join it.
        """
        if self._locks is None:
            return None
        self._searches.append(search := _Search(key, self._loop.create_future(), self._loop.time(), longest_wait))
        self._look_up_within(0 if hurry else _GATHER_SECONDS)
        return await search.found

    def release(self, key: str) -> None:
        """Let other commands go on: the call is committed, or has failed."""
        if self._locks:
            self._released.append(key)
            self._look_up_within(_POLL_SECONDS)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._locks:
            self._locks.close()

    def _look_up_within(self, seconds: float) -> None:
        due = self._loop.time() + seconds
        if self._timer is None or due < self._timer.when():
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_at(due, self._look_up)

    def _look_up(self) -> None:
        assert self._locks
        searches = [search for search in self._searches if not search.found.cancelled()]
        released = self._released
        self._released = []
        self._searches = []
        self._timer = None
        keys = [search.key for search in searches]
        try:
            # Locked first: a reply that is missing after that cannot be on its way from another command.
            busy = self._locks.update(unlock=released, lock=keys)
            replies = self._locks.replies(keys, self._only_runs)
        except Exception as error:  # raised in a callback it would be lost, and the waiters would hang
            for search in searches:
                resolve(search.found, None, as_stop(error))
            return
        now = self._loop.time()
        for search in searches:
            # The wait has an end, because the other command may be suspended.
            if search.key in busy and search.key not in replies and now - search.began < search.longest_wait:
                self._searches.append(search)
            else:
                resolve(search.found, replies.get(search.key), None)
        if self._searches:
            self._look_up_within(_POLL_SECONDS)
        self._tell(bool(self._searches) and now - self._searches[0].began > _TELL_AFTER_SECONDS)

    def _tell(self, waiting: bool) -> None:
        progress = self._reporter.progress
        if progress.waiting == (None if waiting else _WAITING):
            progress.waiting = _WAITING if waiting else None
            self._reporter.report(at_once=True)
