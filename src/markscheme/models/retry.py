"""The one retry policy, for model servers and users' HTTP services alike, and the caps that it keeps to."""

import asyncio
import random
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

from markscheme.core.errors import Pending, Stop
from markscheme.models.model import RequestLimits
from markscheme.models.request import TimedOut, Transient

T = TypeVar("T")
OnFailure = Callable[[Transient, float | None], None]  # the failure, and the wait if there is another try

_LONGEST_RETRY_AFTER = 600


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
            freed = self._queue.popleft()
            if not freed.done():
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


def back_off(tries: int, rate_limited: bool) -> float:
    """Seconds to wait where the server does not say. Most rate limits are by the minute, and must be outlasted."""
    first, longest = (1.0, 30.0) if rate_limited else (0.25, 8.0)
    return min(first * 2.0 ** (tries - 1), longest) * random.uniform(0.75, 1)


class Retrier:
    """Retries the requests to one model or service, until it seems to be down.

    Once a request has used all its tries with no success from any other meanwhile, the rest get one
    try each, so an outage costs half a minute and not that much for every case. A success ends that.
    """

    def __init__(self, throttle: Throttle) -> None:
        self.throttle = throttle
        self._successes = 0
        self._down = False

    async def with_retries(
        self, send: Callable[[], Awaitable[T]], request_limits: RequestLimits, on_failure: OnFailure, tokens: int = 0
    ) -> T:
        successes = self._successes
        tries = 0
        while True:
            tries += 1
            try:
                result = await self._try(send, request_limits.timeout, tokens)
            except Transient as failure:
                wait = failure.retry_after
                if wait is not None and wait > _LONGEST_RETRY_AFTER:
                    raise Stop(f"The server asks for a wait of {wait / 60:.0f} minutes. {failure}") from None
                if tries > request_limits.retries or self._down:
                    self._down = self._down or self._successes == successes
                    on_failure(failure, None)
                    raise Pending("server_unavailable", str(failure)) from None
                wait = wait or back_off(tries, failure.rate_limited)
                on_failure(failure, wait)
                await asyncio.sleep(wait)
            else:
                self._successes = self._successes + 1
                self._down = False
                return result

    async def _try(self, send: Callable[[], Awaitable[T]], timeout: float, tokens: int) -> T:
        began = await self.throttle.enter(tokens)
        try:
            # A whole deadline: a queued server may send blank lines that reset any read timeout.
            async with asyncio.timeout(timeout):
                result = await send()
        except TimeoutError:
            raise TimedOut(f"No whole reply within {timeout:g} s.") from None
        except Transient as failure:
            if failure.rate_limited:
                self.throttle.rate_limited(began, min(failure.retry_after or 0, _LONGEST_RETRY_AFTER))
            raise
        finally:
            self.throttle.leave()
        self.throttle.succeeded()
        return result
