"""The one retry policy, for model servers and users' HTTP services alike."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from markscheme.core.errors import Pending, Stop
from markscheme.models.model import RequestLimits
from markscheme.models.throttle import Throttle
from markscheme.models.types import TimedOut, Transient

T = TypeVar("T")
OnFailure = Callable[[Transient, float | None], None]  # the failure, and the wait if there is another try

_LONGEST_RETRY_AFTER = 600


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
        successes, tries = self._successes, 0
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
                self._successes, self._down = self._successes + 1, False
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
