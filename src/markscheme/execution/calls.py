"""What every model call goes through: it is shared, or found in the store, or paid for and committed before use."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from markscheme.core.errors import Pending, Stop
from markscheme.core.values import CallRecord
from markscheme.execution.budget import Budget
from markscheme.execution.lookup import ReplyLookup
from markscheme.execution.progress import Reporter
from markscheme.execution.writer import RunWriter
from markscheme.models.prices import Prices, Rate
from markscheme.models.request import Reply
from markscheme.models.shapes import ModelRequest
from markscheme.store.calls import StoredReply, call_row, failure_row
from markscheme.store.database import now

# Gives the request to send in place of one that the user's code made. It may change `body` and `url`.
Rewrite = Callable[[ModelRequest], ModelRequest]

_TIMED_OUT_TOKENS = 1000  # a reply that timed out is taken to be this long, or as long as the model's longest so far
_FINISH_SECONDS = 60  # how long a command that has stopped waits for the replies that it is paying for


class Caller(Protocol):
    """The run that a call is made for."""

    run: str
    reused: int

    def note(self, text: str) -> None: ...


@dataclass(frozen=True)
class Reuse:
    """Which stored replies may be used. Times are in ISO form, and an empty one allows any."""

    expired_before: str = ""  # the replies of the command's own runs do not expire
    stale_before: str = ""  # these are drawn again, unless their key is in `kept`
    kept: frozenset[str] = frozenset()
    renews_state: bool = False  # the attempt is being made again because the server had lost what a reply named
    only_for: str = ""  # part of each key, so that no other attempt has the same

    def renewed(self) -> "Reuse":
        return Reuse(stale_before=now(), renews_state=True, only_for=self.only_for)

    def allows(self, key: str, stored: StoredReply, own_runs: list[str]) -> bool:
        if stored.at < self.stale_before and key not in self.kept:
            return False
        return stored.at >= self.expired_before or stored.run in own_runs


ANY_AGE = Reuse()


@dataclass(frozen=True)
class UsedCall:
    record: CallRecord
    reply: Reply
    request: ModelRequest | None = None  # for a call of the user's own code


@dataclass
class CallScope:
    """The calls behind one attempt, or behind one use of the user's grading code."""

    caller: Caller
    draw: Any = None  # JSON that tells repeats apart, such as the sample's number
    is_attempt: bool = False
    reuse: Reuse = ANY_AGE
    rewrite: Rewrite | None = None
    purpose: str | None = None
    is_prepaid: bool = False  # the attempt's own price is reserved in the budget, and covers its calls
    workspace: Path | None = None
    home: Path | None = None  # of its commands
    used: list[UsedCall] = field(default_factory=list)
    occurrences: Counter[str] = field(default_factory=Counter)  # of each request, so that votes are separate draws
    has_unseen_part: bool = False  # something that may be noisy went into it, beside `used`
    may_miss_tool_calls: bool = False  # a call that belongs to no attempt asked for a tool meanwhile
    reached_out: bool = False  # its code made a connection or started a program, apart from its model calls


current_scope: ContextVar[CallScope | None] = ContextVar("call_scope", default=None)


@contextlib.contextmanager
def within(scope: CallScope) -> Iterator[CallScope]:
    token = current_scope.set(scope)
    try:
        yield scope
    finally:
        current_scope.reset(token)


@dataclass(frozen=True)
class Payment:
    """A call that is being paid for."""

    caller: Caller
    key: str
    model: str
    rate: Rate
    purpose: str | None = None


class Calls:
    def __init__(
        self, lookup: ReplyLookup, prices: Prices, budget: Budget | None, writer: RunWriter, reporter: Reporter
    ) -> None:
        self.prices = prices
        self.budget = budget
        self.writer = writer
        self.reporter = reporter
        self._lookup = lookup
        self._followers: dict[str, list[asyncio.Future[StoredReply | None]]] = {}
        self._longest_reply: dict[str, int] = {}
        self._stop: Stop | None = None
        self._in_flight = 0
        self._none_in_flight = asyncio.Event()

    async def obtain(
        self,
        caller: Caller,
        key: str,
        fits: Callable[[StoredReply], bool],
        pay: Callable[[], Awaitable[StoredReply]],
        longest_wait: float,
        hurry: bool = True,
    ) -> tuple[StoredReply, bool]:
        """The reply, and whether it was reused. `longest_wait` is for another command that is making the same call."""
        while key in self._followers:  # two attempts ask the same thing: they get one reply, at any concurrency
            follower: asyncio.Future[StoredReply | None] = asyncio.get_running_loop().create_future()
            self._followers[key].append(follower)
            shared = await follower
            if shared and fits(shared):
                return self._reused(caller, key, shared)

        followers = self._followers[key] = []
        outcome: StoredReply | Pending | Stop | None = None  # with None, a follower makes the call itself
        try:
            stored = await self._lookup.find(key, longest_wait, hurry)
            if stored and fits(stored):
                outcome = stored
                return self._reused(caller, key, stored)
            outcome = await pay()
            return outcome, False
        except (Pending, Stop) as failure:
            outcome = failure
            raise
        finally:
            del self._followers[key]
            self._lookup.release(key)
            for follower in (item for item in followers if not item.done()):
                if isinstance(outcome, Exception):
                    follower.set_exception(outcome)
                else:
                    follower.set_result(outcome)

    def _reused(self, caller: Caller, key: str, stored: StoredReply) -> tuple[StoredReply, bool]:
        self.writer.reuses.setdefault(caller.run, []).append(key)
        caller.reused += 1
        self.reporter.progress.reused += 1
        return stored, True

    def allows(self, reuse: Reuse, key: str, stored: StoredReply) -> bool:
        return reuse.allows(key, stored, self.reporter.progress.runs)

    def check_not_stopped(self) -> None:
        if self._stop:
            raise self._stop

    @contextlib.contextmanager
    def in_flight(self) -> Iterator[None]:
        """Once the command has stopped, no call begins."""
        self.check_not_stopped()
        self._in_flight += 1
        try:
            yield
        except Stop as stop:
            self.stop(stop)
            raise
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._none_in_flight.set()

    def stop(self, stop: Stop) -> None:
        self._stop = self._stop or stop

    async def finish(self) -> None:
        """Wait for the calls in flight, so that what has been paid for is kept."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FINISH_SECONDS):
                while self._in_flight:
                    self._none_in_flight.clear()
                    await self._none_in_flight.wait()

    async def commit(
        self, payment: Payment, body: dict[str, Any], reply: Reply, cost: float | None, reusable: bool
    ) -> StoredReply:
        row = call_row(payment.key, payment.caller.run, payment.model, body, reply, reusable, cost)
        self.writer.calls.append(row | {"purpose": payment.purpose})
        await self.writer.commit(calls_only=True)
        longest = self._longest_reply.get(payment.model, 0)
        self._longest_reply[payment.model] = max(reply.output_tokens or 0, longest)
        return StoredReply(reply, payment.caller.run, row["created_at"])

    def failed(
        self, payment: Payment, body: dict[str, Any], failure: str, wait: float | None, billed: Reply | None = None
    ) -> float | None:
        """Record a failed try. `billed` has the tokens that it used or may have used. Gives what those cost."""
        cost = payment.rate.cost_of(billed) if billed else None
        row = failure_row(payment.key, payment.caller.run, payment.model, body, failure, billed, cost)
        self.writer.calls.append(row | {"purpose": payment.purpose})
        self.reporter.failed(payment.model, failure, wait)
        if billed:
            self.reporter.spent(cost)
        if cost and self.budget:
            self.budget.spend(cost)
        return cost

    def timed_out(self, payment: Payment, input_tokens: int, output_limit: int | None) -> Reply:
        """The tokens that a request may be billed for, although its reply was not waited for."""
        output = max(_TIMED_OUT_TOKENS, self._longest_reply.get(payment.model, 0))
        billed = Reply("", input_tokens=input_tokens, output_tokens=min(output, output_limit or output))
        if payment.rate.cost_of(billed):
            payment.caller.note(
                f"A request to {payment.model} that times out may still be billed, so its cost is estimated."
            )
        return billed


def record_of(key: str, model: str, stored: StoredReply, cost: float | None, reused: bool) -> CallRecord:
    reply = stored.reply
    return {
        "key": key,
        "model": model,
        "served": reply.model,
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "cost": cost,
        "at": stored.at,
        "reused": reused,
    }


class Slots:
    """One slot for each of our own calls in flight, and for each running function of the user's."""

    def __init__(self, count: int, calls: Calls) -> None:
        self._free = asyncio.Semaphore(count)
        self._calls = calls
        self._count = count
        self._waiting = 0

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
        try:
            self._calls.check_not_stopped()
        except Stop:
            self._free.release()
            raise

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Stop):
            self._calls.stop(error)
        self._free.release()
