"""Makes the calls of one command: each at most once, committed before it is used, within the limits."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from markscheme.core.errors import Pending, Stop
from markscheme.core.text import shorten
from markscheme.llm import prices
from markscheme.llm.endpoint import Endpoint
from markscheme.llm.model import Model, RequestLimits
from markscheme.llm.retry import Retrier
from markscheme.llm.services import Call
from markscheme.llm.throttle import Throttle
from markscheme.llm.types import Reply, Request
from markscheme.runner.budget import Budget, require_prices
from markscheme.runner.progress import OnProgress, Progress
from markscheme.runner.writer import RunWriter
from markscheme.store.calls import call_row
from markscheme.store.database import Database, StoreError
from markscheme.usercode import FunctionResult, FunctionRunner, ThreadRunner

T = TypeVar("T")
Usable = Callable[[Reply], bool] | None


@dataclass(frozen=True)
class Options:
    concurrency: int = 8
    fresh: bool = False
    budget: float | None = None
    ray: str | None = None
    progress: OnProgress | None = None


class Slots:
    """Bounds the calls in flight. Once one has stopped the run, no other begins while the news spreads."""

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


class Endpoints:
    """One endpoint for each model's settings, one retrier for each model, and one throttle for each server."""

    def __init__(self, root: Path, functions: FunctionRunner, concurrency: int) -> None:
        self._root, self._functions, self._concurrency = root, functions, concurrency
        self._throttles: dict[str | None, Throttle] = {}
        self._retriers: dict[tuple[str | None, str], Retrier] = {}
        self._known: dict[int, tuple[Model, Endpoint]] = {}
        self.all: dict[str, Endpoint] = {}

    def retrier(self, server: str | None, model: str = "") -> Retrier:
        """One model can be down while its server answers for another."""
        if (server, model) not in self._retriers:
            throttle = self._throttles.setdefault(server, Throttle(self._concurrency))
            self._retriers[server, model] = Retrier(throttle)
        return self._retriers[server, model]

    def of(self, model: Model) -> Endpoint:
        if id(model) not in self._known:
            settings = model.model_dump_json(include=set(Model.model_fields))
            if settings not in self.all:
                self.all[settings] = Endpoint(model, self._root, self._functions, self.retrier(model.url(), model.name))
            if len(self._known) > 1000:  # cases may each bring a judge of their own
                self._known.clear()
            self._known[id(model)] = model, self.all[settings]
        return self._known[id(model)][1]


class Engine:
    def __init__(self, db: Database | None, root: Path, options: Options, models: Iterable[Model]) -> None:
        """Refuses, before anything is stored or called, a model that could not be used."""
        models = list(models)
        for model in models:
            model.check()
        if options.budget is not None:
            require_prices(models)
        self.options = options
        self.progress = Progress()
        self.writer = RunWriter(db, self.progress.runs if options.fresh else None)
        self.functions = _functions(root, options)
        self.endpoints = Endpoints(root, self.functions, options.concurrency)
        for model in models:
            self.endpoints.of(model)
        self.slots = Slots(options.concurrency)
        self._budget = None if options.budget is None else Budget(options.budget)
        self._in_flight: dict[str, list[asyncio.Future[Reply]]] = {}
        self._http: Any = None
        self._connected = False
        self._reported_at = 0.0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        with contextlib.suppress(StoreError):  # failed tries may still be waiting to be written
            self.writer.flush()
        self.functions.close()
        for endpoint in self.endpoints.all.values():
            await endpoint.close()
        if self._http:
            await self._http.close()

    def report(self, at_once: bool = False) -> None:
        if self.options.progress and (at_once or time.monotonic() - self._reported_at > 0.1):
            self._reported_at = time.monotonic()
            self.options.progress(self.progress)

    def failed(self, server: str, reason: str, wait: float | None) -> None:
        self.progress.failures += 1
        if wait is not None:
            self.progress.waiting = f"{server}: {shorten(reason, 80)} Trying again in {wait:.1f} s."
        self.report(at_once=True)

    def http_session(self) -> Any:
        if self._http is None:
            import aiohttp

            self._http = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(),
                cookie_jar=aiohttp.DummyCookieJar(),  # or one case's cookies would change the next one's answer
            )
        return self._http

    async def ask(self, context: "RunContext", model: Model, request: Request, sample: int, usable: Usable) -> Call:
        endpoint = self.endpoints.of(model)
        key = endpoint.key(request, sample)
        if key in self._in_flight:  # two cases ask the same thing: they get one reply, at any concurrency
            self._in_flight[key].append(shared := asyncio.get_running_loop().create_future())
            return self._reused(context, key, await shared)
        followers = self._in_flight[key] = []
        try:
            reply = await self.writer.find(key, hurry=not self.slots.backed_up)
            if reply and (usable is None or usable(reply)):
                call = self._reused(context, key, reply)
            else:
                call = Call(key, await self._call(context, endpoint, key, request, usable))
        except BaseException as error:
            for follower in followers:
                if not follower.done():
                    follower.set_exception(error) if isinstance(error, Pending | Stop) else follower.cancel()
            raise
        finally:
            del self._in_flight[key]
        for follower in followers:
            if not follower.done():
                follower.set_result(call.reply)
        return call

    def _reused(self, context: "RunContext", key: str, reply: Reply) -> Call:
        context.reused += 1
        self.progress.reused += 1
        return Call(key, reply)

    async def _call(
        self, context: "RunContext", endpoint: Endpoint, key: str, request: Request, usable: Usable
    ) -> Reply:
        model, writer = endpoint.model, self.writer
        self.connect()

        def on_failure(body: dict[str, Any], reason: str, wait: float | None) -> None:
            writer.calls.append(call_row(key, context.run, model.model, body, reason))
            self.failed(model.model, reason, wait)

        # A local model gathers its requests into batches, which a slot for each would starve.
        async with contextlib.nullcontext() if model.provider == "local" else self.slots:
            if self._budget:
                least = prices.cost(model, prices.estimate_tokens(request), 0) or 0
                await self._budget.enter(model, least)
            try:
                body, reply = await endpoint.call(request, on_failure)
                cost = prices.cost(model, reply.input_tokens, reply.output_tokens, reply.cached_tokens)
                if self._budget and cost is None and reply.finish == "refused":
                    self._budget.set_aside(least)  # a filtered prompt comes back with no count of tokens
                elif self._budget:
                    self._budget.charge(model, cost)
                writer.calls.append(
                    call_row(key, context.run, model.model, body, reply, not usable or usable(reply), cost)
                )
                await writer.commit(calls_only=True)  # inside the slot, so a crash loses at most one call for each
            finally:
                if self._budget:
                    self._budget.leave(model)
        progress = self.progress
        progress.calls, progress.waiting = progress.calls + 1, None
        progress.cost_usd = None if cost is None or progress.cost_usd is None else progress.cost_usd + cost
        return reply

    def connect(self) -> None:
        """Load every SDK and price list before the first call, or the imports would count as latency."""
        if not self._connected:
            self._connected = True
            for endpoint in self.endpoints.all.values():
                endpoint.connect()


@dataclass
class RunContext:
    """The engine as one run's variant and graders see it."""

    engine: Engine
    run: str
    notes: list[str] = field(default_factory=list)
    reused: int = 0

    async def ask(self, model: Model, request: Request, sample: int, usable: Usable = None) -> Call:
        return await self.engine.ask(self, model, request, sample, usable)

    async def invoke(self, function: str, args: tuple[Any, ...], timeout: float) -> FunctionResult:
        async with self.engine.slots:
            await self.engine.writer.catch_up()  # the slot's last answer, so a crash loses at most one for each
            return await self.engine.functions.call(function, args, timeout)

    async def with_retries(self, server: str, request_limits: RequestLimits, send: Callable[[Any], Awaitable[T]]) -> T:
        engine = self.engine
        retrier, session = engine.endpoints.retrier(server), engine.http_session()
        retrier.throttle.obey(request_limits)
        engine.connect()
        async with engine.slots:
            await engine.writer.catch_up()
            return await retrier.with_retries(
                lambda: send(session), request_limits, lambda why, wait: engine.failed(server, why, wait)
            )

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
        if text not in self.engine.progress.notes:
            self.engine.progress.notes.append(text)
            self.engine.report(at_once=True)


def _functions(root: Path, options: Options) -> FunctionRunner:
    if options.ray is None:
        return ThreadRunner(root)
    from markscheme.usercode.cluster import RayRunner

    return RayRunner(options.ray, root)
