"""Limits how many calls are in flight."""

import asyncio

from markscheme.core.errors import Stop


class Slots:
    """One slot for each call in flight. Once a call has stopped the run, no other begins."""

    def __init__(self, count: int) -> None:
        self._free = asyncio.Semaphore(count)
        self._stop: Stop | None = None
        self._count, self._waiting = count, 0

    @property
    def backed_up(self) -> bool:
        """So many are queued that one more would gain nothing by coming sooner."""
        return 2 * self._waiting > self._count

    async def __aenter__(self) -> None:
        self._waiting += 1
        try:
            await self._free.acquire()
        finally:
            self._waiting -= 1
        if self._stop:
            self._free.release()
            raise self._stop

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Stop):
            self._stop = self._stop or error
        self._free.release()
