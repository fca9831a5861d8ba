"""Keeps one endpoint within its caps, and backs off when it says that it is overloaded."""

import asyncio
from collections import deque

from markscheme.models.model import RequestLimits


def _now() -> float:
    return asyncio.get_running_loop().time()


class Throttle:
    """Concurrency halves on a rate limit and grows back by one for each round of successes."""

    def __init__(self, concurrency: int) -> None:
        self._most = concurrency
        self.limit = float(concurrency)
        self._active = 0
        self._busiest = 0  # the most requests that were ever out at once, which may be far below the limit
        self._queue: deque[asyncio.Future[None]] = deque()
        self._seconds_per_request = self._seconds_per_token = 0.0
        self._next_request = self._next_tokens = self._paused_until = self._halved_at = 0.0
        self._turn = asyncio.Lock()

    def obey(self, request_limits: RequestLimits) -> None:
        """Variants and judges may share an endpoint; the strictest caps hold for all."""
        if request_limits.requests_per_minute:
            self._seconds_per_request = max(self._seconds_per_request, 60 / request_limits.requests_per_minute)
        if request_limits.tokens_per_minute:
            self._seconds_per_token = max(self._seconds_per_token, 60 / request_limits.tokens_per_minute)

    @property
    def counts_tokens(self) -> bool:
        return self._seconds_per_token > 0

    async def enter(self, tokens: int) -> float:
        """Wait for a turn, and return when it began. Requests are spaced evenly, not sent in bursts."""
        async with self._turn:
            while True:
                wait = max(self._next_request, self._next_tokens, self._paused_until) - _now()
                if wait > 0:
                    await asyncio.sleep(min(wait, 1))
                elif self._active >= int(self.limit):
                    self._queue.append(freed := asyncio.get_running_loop().create_future())
                    await freed
                else:
                    break
            now = _now()
            self._active += 1
            self._busiest = max(self._busiest, self._active)
            self._next_request = now + self._seconds_per_request
            self._next_tokens = now + tokens * self._seconds_per_token
            return now

    def leave(self) -> None:
        self._active -= 1
        while self._queue:
            if not (freed := self._queue.popleft()).done():
                freed.set_result(None)

    def succeeded(self) -> None:
        self.limit = min(self._most, self.limit + 1 / self.limit)

    def charge(self, tokens: int) -> None:
        """Correct the estimate that a request entered with."""
        self._next_tokens += tokens * self._seconds_per_token

    def rate_limited(self, began: float, retry_after: float | None) -> None:
        now = _now()
        # Requests that were already out when we last halved tell us nothing new.
        if began >= self._halved_at:
            self.limit = max(1.0, min(self.limit, self._busiest) / 2)
            self._halved_at = now
        self._paused_until = max(self._paused_until, now + (retry_after or 0))
