"""Counts, caps, retries and reuses the model calls of the user's own code.

The code's process, or the loopback address of a command, sends each request itself. It does so only when `send` is
called here, and the code gets the reply only when it has been committed.
"""

import asyncio
import contextlib
import contextvars
import dataclasses
import json
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError, Pending, Stop
from markscheme.core.jsontext import digest
from markscheme.core.text import shorten
from markscheme.execution.budget import WaitsFor, unknown_price
from markscheme.execution.calls import Calls, CallScope, Payment, Reuse, UsedCall, record_of
from markscheme.execution.workers.interception import HttpReply, HttpRequest
from markscheme.models.failures import UnknownModel, classify, error_in
from markscheme.models.model import RequestLimits, require_real_key
from markscheme.models.prices import estimate_body_tokens
from markscheme.models.request import Interrupted, Reply, Transient
from markscheme.models.retry import Retrier, Throttle
from markscheme.models.shapes import ModelRequest, read_reply, recognise
from markscheme.models.streams import whole_body, without_usage_chunk
from markscheme.store.calls import StoredReply
from markscheme.store.database import now
from markscheme.usercode.function_call import Note

T = TypeVar("T")

_LIMITS = RequestLimits(timeout=86_400)  # the client's own time limit ends a request, and so does the attempt's
_OTHER_COMMAND_SECONDS = 600
_HELD_UP_SHARE = 0.1  # of a time limit: if more went to waiting for us, passing the limit is not the code's fault
_GONE = re.compile("not.found|expired|does not exist", re.IGNORECASE)
_STRAY = (
    "Some model calls came from a thread or task that outlives its attempt. They were counted, but not reused. "
    "Start threads and tasks inside the function, or give the work to a ThreadPoolExecutor."
)


@dataclass(frozen=True)
class Outcome:
    """What came of sending a request once."""

    latency_ms: float
    reply: HttpReply | None = None
    error: str = ""
    timed_out: bool = False


# Sends the request, with another `url` or `body` where one is given.
Send = Callable[[dict[str, str]], Awaitable[Outcome]]


class StateExpired(Pending):
    """A reused reply named something that the server no longer has. The code must run again, with new replies."""

    def __init__(self, reason: str) -> None:
        super().__init__("request_rejected", reason)


class _ClientTimedOut(Exception):
    """The user's client stopped waiting. That is the code's own setting, so the code gets the error."""

    def __init__(self, latency_ms: float) -> None:
        self.latency_ms = latency_ms


@dataclass(eq=False)
class Running:
    """A function or a command of the user's, while it runs."""

    scope: CallScope
    halted: asyncio.Future[Exception]
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    used: list[UsedCall] = field(default_factory=list)
    requests: list[str] = field(default_factory=list)  # the digest of each that it has made
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    outages: dict[object, str] = field(default_factory=dict)  # why each call that has no reply yet has none
    held_seconds: float = 0  # spent waiting for the budget, or for the next try

    def halt(self, reason: Exception) -> None:
        if not self.halted.done():
            self.halted.set_result(reason)

    def cancel_calls(self) -> None:
        for task in self.tasks:
            task.cancel()

    def start_again(self) -> None:
        self.cancel_calls()
        self.scope.occurrences.subtract(self.requests)
        self.requests.clear()
        self.used.clear()
        self.outages.clear()

    def check_not_held_up(self, passed_limit: float | None) -> None:
        """Raises Pending if the code gave up, or ran out of time, because of a server or of us."""
        for reason in self.outages.values():
            raise Pending("server_unavailable", reason)
        if passed_limit and self.held_seconds > _HELD_UP_SHARE * passed_limit:
            reason = f"It ran out of time after waiting {self.held_seconds:.1f} s for rate limits or the budget."
            raise Pending("server_unavailable", reason)


class UserCalls:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._running: dict[str, Running] = {}
        self._latest: Running | None = None
        self._open: dict[str, _OpenCall] = {}
        self._retriers: dict[tuple[str, str, bool], Retrier] = {}
        self._closed = False

    async def watch(self, scope: CallScope, start: Callable[[Running], Coroutine[Any, Any, T]]) -> tuple[T, Running]:
        """Run the user's code. If one of its calls stops the run or stays pending, what it returns is not used."""
        running = Running(scope, self._loop.create_future())
        self._running[running.id] = self._latest = running
        work = self._loop.create_task(start(running))
        running.halted.add_done_callback(lambda _: work.cancel())
        try:
            result = await work
        except BaseException:
            running.cancel_calls()
            task = asyncio.current_task()
            if not running.halted.done() or (task and task.cancelling()):
                raise
        finally:
            del self._running[running.id]
        if running.halted.done():
            raise running.halted.result()
        scope.used += running.used
        return result, running

    async def call(self, running: Running, sent: HttpRequest, send: Send, blocks_loop: bool = False) -> Note:
        """The answer for the code's side: `untouched`, `reply` or `raise` with `latency_ms`, or `halt`."""
        request = recognise(sent.url, sent.headers, sent.body)
        if request is None:
            return {"untouched": True}
        try:
            return await self._answer(running, _Call(self._calls, running, sent, request, send, blocks_loop))
        except _ClientTimedOut as timed_out:
            running.scope.has_unseen_part = True
            return {"raise": True, "latency_ms": timed_out.latency_ms}
        except (Pending, Stop, MarkschemeError) as reason:
            if isinstance(reason, Stop):
                self._calls.stop(reason)
                if not blocks_loop:  # else the code's other calls cannot end before this one does
                    await self._calls.finish()
            running.halt(reason)
            return {"halt": str(reason)}

    async def call_for(self, running: Running, sent: HttpRequest, send: Send) -> Note:
        """As `call`, for a command's request. It ends with the command, and a fault of ours halts the command."""
        task = self._loop.create_task(self.call(running, sent, send))
        running.tasks.add(task)
        await asyncio.wait([task])
        running.tasks.discard(task)
        return _last_answer(task, running)

    async def _answer(self, running: Running, call: "_Call") -> Note:
        if running.halted.done():
            raise running.halted.result()
        request = call.request
        # Calls that block an event loop have their own turns, or they could wait for one that is stuck behind them.
        endpoint = (request.host, request.model, call.blocks_loop)
        if endpoint not in self._retriers:
            self._retriers[endpoint] = Retrier(Throttle(limits.CONCURRENCY))
        return await call.answer(self._retriers[endpoint])

    def channel(self, note: Note) -> Future[Note]:
        """Takes a message of the code's process, in any thread."""
        answer: Future[Note] = Future()
        answer.set_running_or_notify_cancel()
        try:
            self._loop.call_soon_threadsafe(self._receive, note, answer, context=self._context)
        except RuntimeError:  # the loop is closed
            answer.set_result({"halt": "The command has ended."})
        return answer

    def _receive(self, note: Note, answer: Future[Note]) -> None:
        running = self._running.get(note["watch"])
        open_call = self._open.get(note.get("call", ""))
        if note["kind"] == "start" and note["stray_during"] is not None and self._latest:
            running = self._stray(running or self._latest)

        if note["kind"] == "start" and running and not self._closed:
            self._begin(running, note, answer)
        elif note["kind"] == "outcome" and open_call and not open_call.outcome.done():
            open_call.waiting = answer
            reply = note.get("reply") and HttpReply(**note["reply"])
            outcome = Outcome(note["latency_ms"], reply, note.get("error", ""), note.get("timed_out", False))
            open_call.outcome.set_result(outcome)
        else:
            if note["kind"] == "abandon" and open_call:
                open_call.task.cancel()
            if note["kind"] == "restart" and running:
                running.start_again()
            answer.set_result({"halt": "The attempt has ended."})

    def _stray(self, beside: Running) -> Running:
        """Its attempt is not known, and so neither is its sample. It is made anew, for the run of another."""
        beside.scope.caller.note(_STRAY)
        scope = CallScope(beside.scope.caller, reuse=Reuse(only_for=secrets.token_hex(8)))
        return Running(scope, self._loop.create_future())

    def _begin(self, running: Running, note: Note, answer: Future[Note]) -> None:
        others = [self._running[id] for id in note["stray_during"] or () if id in self._running]

        async def serve() -> Note:
            final = await self.call(running, HttpRequest(**note["request"]), open_call.send, note["blocks_loop"])
            for other in others if "untouched" not in final else ():  # any of them may be waiting for this reply
                other.scope.has_unseen_part = True
                other.scope.may_miss_tool_calls |= any(call.reply.tool_calls for call in running.used)
                if running.halted.done():
                    other.halt(running.halted.result())
            return final

        def ended(task: asyncio.Task[Note]) -> None:
            del self._open[note["call"]]
            running.tasks.discard(task)
            last = _last_answer(task, running)
            if not open_call.waiting.done():
                open_call.waiting.set_result(last)

        open_call = _OpenCall(answer, self._loop.create_task(serve()), self._loop.create_future())
        self._open[note["call"]] = open_call
        running.tasks.add(open_call.task)
        open_call.task.add_done_callback(ended)

    async def close(self) -> None:
        self._closed = True
        tasks = [call.task for call in self._open.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _last_answer(task: asyncio.Task[Note], running: Running) -> Note:
    error = None if task.cancelled() else task.exception()
    if isinstance(error, Exception):  # a fault of ours must not look like the code's
        running.halt(error)
    return {"halt": "The attempt has ended."} if task.cancelled() or error else task.result()


@dataclass
class _OpenCall:
    """A call of a function, between its messages."""

    waiting: Future[Note]  # the answer to its latest message
    task: asyncio.Task[Note]
    outcome: asyncio.Future[Outcome]

    async def send(self, changes: dict[str, str]) -> Outcome:
        self.outcome = asyncio.get_running_loop().create_future()
        self.waiting.set_result({"send": changes})
        return await self.outcome


class _Call:
    """One model call, from its key to its reply."""

    def __init__(
        self, calls: Calls, running: Running, sent: HttpRequest, request: ModelRequest, send: Send, blocks_loop: bool
    ) -> None:
        scope = running.scope
        self.blocks_loop = blocks_loop
        self.request = scope.rewrite(request) if scope.rewrite else request
        self._as_made = request
        self._calls = calls
        self._running = running
        self._sent = sent
        self._send = send
        self._asks_for_usage = self.request.lacks_usage and not request.is_signed
        self._headers: list[tuple[str, str]] | None = None  # of a reply that was not reused

        identity = self.request.digest
        scope.occurrences[identity] += 1
        running.requests.append(identity)
        only_for = secrets.token_hex(8) if request.changes_the_server else scope.reuse.only_for
        key = digest([identity, scope.draw, scope.occurrences[identity], only_for])
        rate = calls.prices.at_address(self.request.url, self.request.model)
        self._payment = Payment(scope.caller, key, self.request.model, rate, scope.purpose)

    async def answer(self, retrier: Retrier) -> Note:
        payment = self._payment
        if self._as_made.is_signed and self.request != self._as_made:
            raise MarkschemeError(f"Requests to {self.request.host} are signed, so they cannot be changed.")
        began = time.perf_counter()
        try:
            stored, reused = await self._calls.obtain(
                payment.caller, payment.key, self._fits, lambda: self._pay(retrier), _OTHER_COMMAND_SECONDS
            )
        except _ClientTimedOut:
            self._running.outages.pop(self, None)
            raise
        reply = stored.reply
        assert reply.http, "the reply to a call of the user's code is stored whole"
        self._running.outages.pop(self, None)
        self._running.held_seconds += max(0.0, time.perf_counter() - began - reply.latency_ms / 1000)

        status = reply.http["status"]
        if status >= 400:
            self._check_state(status, reply.http["body"])
        record = record_of(payment.key, payment.model, stored, self._cost(reply), reused)
        record["request"] = self.request.digest
        self._running.used.append(UsedCall(record, reply, self.request))
        headers = self._headers or [("content-type", reply.http["content_type"])]
        return {"reply": vars(HttpReply(status, headers, reply.http["body"])), "latency_ms": reply.latency_ms}

    def _fits(self, stored: StoredReply) -> bool:
        """A reused reply comes at once, which must not hide that the client's time limit is now too short for it."""
        timeout = None if self.request.is_streamed else self._sent.timeout
        in_time = timeout is None or stored.reply.latency_ms <= timeout * 1000
        return in_time and self._calls.allows(self._running.scope.reuse, self._payment.key, stored)

    def _check_state(self, status: int, body: str) -> None:
        scope = self._running.scope
        earlier = [call for call in (*scope.used, *self._running.used) if call.record["reused"] and call.request]
        names_state = any(urlsplit(call.request.url).path.endswith("/responses") for call in earlier if call.request)
        if names_state and not scope.reuse.renews_state and _GONE.search(body) and "model_not_found" not in body:
            raise StateExpired(f"HTTP {status}: {shorten(body, 300)}")

    def _cost(self, reply: Reply) -> float | None:
        cost = self._payment.rate.cost_of(reply)
        if cost is None and reply.model:  # a deployment or an alias has no price, but the model behind it may
            cost = self._calls.prices.at_address(self.request.url, reply.model).cost_of(reply)
        return 0.0 if reply.http and reply.http["status"] >= 300 else cost

    async def _pay(self, retrier: Retrier) -> StoredReply:
        require_real_key([self._sent.url, *self._sent.headers.values()])
        calls = self._calls
        payment = self._payment
        budget = None if self._running.scope.is_prepaid else calls.budget
        async with contextlib.AsyncExitStack() as stack:
            if budget:
                if not payment.rate.is_known:
                    raise unknown_price(payment.model, in_code=True)
                least = payment.rate.cost(estimate_body_tokens(self.request.body), 0) or 0
                waits_for: WaitsFor = "nothing" if self.blocks_loop else "calls"
                await self._while_held(stack.enter_async_context(budget.call(payment.model, least, waits_for)))
            with calls.in_flight():
                reply, reusable = await retrier.with_retries(self._try, _LIMITS, self._failed)
                assert reply.http
                if reply.http["status"] >= 300:
                    error = f"HTTP {reply.http['status']}: {shorten(reply.http['body'], 400)}"
                    calls.failed(payment, self.request.stored(), error, None)
                    return StoredReply(reply, payment.caller.run, now())
                cost = self._cost(reply)
                if budget:
                    budget.charge(payment.model, cost)
                elif calls.budget:
                    calls.budget.spend(cost or 0)
                stored = await calls.commit(payment, self.request.stored(), reply, cost, reusable)
        calls.reporter.called(cost)
        return stored

    async def _while_held(self, waiting: Awaitable[object]) -> None:
        self._running.outages[self] = "It stopped while one of its calls was waiting for its turn under the budget."
        await waiting
        del self._running.outages[self]

    def _failed(self, failure: Transient, wait: float | None) -> None:
        self._running.outages[self] = str(failure)
        billed = failure.reply if isinstance(failure, Interrupted) and failure.reply.tokens is not None else None
        cost = self._calls.failed(self._payment, self.request.stored(), str(failure), wait, billed)
        if cost and wait is not None and self._calls.budget:
            self._calls.budget.allow_retry(self._payment.model, cost)
        self._calls.check_not_stopped()

    def _changes(self) -> dict[str, str]:
        changes = {}
        body = self.request.body
        if self._asks_for_usage:
            body = body | {"stream_options": (body.get("stream_options") or {}) | {"include_usage": True}}
        if body != self._as_made.body:
            key = {name: value for name, value in json.loads(self._sent.body).items() if name == "api_key"}
            changes["body"] = json.dumps(body | key)
        if self.request.url != self._as_made.url:  # its query may hold a key, so only the path is taken
            changes["url"] = urlsplit(self._sent.url)._replace(path=urlsplit(self.request.url).path).geturl()
        return changes

    async def _try(self) -> tuple[Reply, bool]:
        """The reply for the code, and whether it can be reused. An error about the request is the code's to handle."""
        try:
            outcome = await self._send(self._changes())
        except asyncio.CancelledError:
            self._not_waited_for("The code did not wait for the reply.")
            raise
        if outcome.timed_out:
            self._not_waited_for(outcome.error)
            raise _ClientTimedOut(outcome.latency_ms)
        if outcome.reply is None:
            raise Transient(f"No connection: {outcome.error}")
        if len(outcome.reply.body.encode("utf-8", "surrogateescape")) > limits.REPLY_BYTES:
            raise Pending("reply_too_large", f"A model's reply is over the limit of {limits.REPLY_BYTES:,} bytes.")
        if self._asks_for_usage and outcome.reply.status in (400, 422) and "stream_options" in outcome.reply.body:
            self._asks_for_usage = False
            return await self._try()
        self._headers = outcome.reply.headers
        return self._read(outcome.reply, outcome.latency_ms)

    def _not_waited_for(self, reason: str) -> None:
        body = self.request.body
        limit = next((body[name] for name in body if name.startswith("max_") and name.endswith("tokens")), None)
        limit = limit if isinstance(limit, int) else None
        billed = self._calls.timed_out(self._payment, estimate_body_tokens(body), limit)
        self._calls.failed(self._payment, self.request.stored(), reason, None, billed)

    def _read(self, http: HttpReply, latency_ms: float) -> tuple[Reply, bool]:
        headers = {name.lower(): value for name, value in http.headers}
        content_type = headers.get("content-type", "")
        try:
            data = whole_body(content_type, http.body)
        except ValueError:
            data = http.body

        reply = None
        if http.status >= 300 or error_in(data):
            failure = classify(http.status, headers, data, quota_is_per_minute="dashscope" in self.request.host)
            if isinstance(failure, Stop) and not isinstance(failure, UnknownModel):  # a bad key, or a spent account
                self._calls.failed(self._payment, self.request.stored(), str(failure), None)
                raise Stop(f"{self.request.model}: {failure}")
            if isinstance(failure, Transient):
                raise failure
        else:
            with contextlib.suppress(ValueError):
                reply = read_reply(data, headers, latency_ms)

        body = without_usage_chunk(http.body) if self._asks_for_usage else http.body
        whole = {"status": http.status, "content_type": content_type, "body": body}
        # Its text and its tool calls are kept beside the body, for reports. The rest is in the body alone.
        read = reply or Reply("", "cut_off", latency_ms=latency_ms)
        return dataclasses.replace(read, http=whole, replay=None, logprobs=None), reply is not None
