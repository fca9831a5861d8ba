"""What one command's runs share: the store's writer, the calls to models, and the places where users' code runs."""

import contextlib
import dataclasses
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from markscheme.core.errors import Stop
from markscheme.core.secrets import redact
from markscheme.execution.budget import Budget, unknown_price
from markscheme.execution.calls import Calls, CallScope, Slots, current_scope, within
from markscheme.execution.lookup import ReplyLookup
from markscheme.execution.model_calls import ModelCalls
from markscheme.execution.programs import Programs
from markscheme.execution.progress import OnProgress, Reporter
from markscheme.execution.user_calls import Running, StateExpired, UserCalls
from markscheme.execution.versions.version import Versions
from markscheme.execution.workers.interception import UNWATCHED, belonging_to
from markscheme.execution.workers.threads import ThreadRunner
from markscheme.execution.workspaces import Workspaces
from markscheme.execution.writer import RunWriter
from markscheme.models.endpoint import Endpoints
from markscheme.models.model import Model, Price, RequestLimits
from markscheme.models.prices import Prices
from markscheme.models.request import Request
from markscheme.models.services import Call, Program, ProgramResult, Usable
from markscheme.store.call_locks import in_use
from markscheme.store.database import Database, StoreError
from markscheme.usercode import FunctionCall, FunctionResult, FunctionRunner, running_version
from markscheme.usercode.function_call import timed_out

T = TypeVar("T")

# Whoever wants to stop a command from outside sets a list here. The command's engine adds itself to it.
engines_in_use: ContextVar["list[Engine] | None"] = ContextVar("engines_in_use", default=None)


class Functions:
    """In a worker process of the running version. A callable that only this process has runs in a thread."""

    def __init__(self, root: Path, ray_address: str | None = None) -> None:
        self._root = root
        self._threads = ThreadRunner(root)
        self._own_versions: Versions | None = None  # for a command that runs no variant
        self._cluster: FunctionRunner | None = None
        self.parallel = ray_address is not None
        if ray_address is not None:
            from markscheme.execution.workers.cluster import RayRunner

            self._cluster = RayRunner(ray_address, root)

    async def call(self, call: FunctionCall) -> FunctionResult:
        version = running_version()
        if version is None:
            self._own_versions = self._own_versions or Versions(self._root)
            version = self._own_versions.here
        if self._cluster and version.is_in_place:  # the cluster has today's files only
            return await self._cluster.call(call)
        if version.in_worker(call.function):
            return await version.call(call)
        return await self._threads.call(call)

    def close(self) -> None:
        for runner in (self._threads, self._own_versions, self._cluster):
            if runner:
                runner.close()


@dataclass(frozen=True)
class Options:
    concurrency: int = 8
    fresh: bool = False
    budget: float | None = None
    ray: str | None = None
    progress: OnProgress | None = None


class Engine:
    def __init__(
        self,
        db: Database | None,
        root: Path,
        options: Options,
        models: Iterable[Model],
        prices: Mapping[str, Price] | None = None,
    ) -> None:
        """Refuses, before anything is stored or called, a model that could not be used. `prices` are the eval's."""
        models = list(models)
        rates = Prices(prices)
        for model in models:
            model.check()
            if options.budget is not None and not model.provider_class.runs_code and not rates.of(model).is_known:
                raise unknown_price(model.model)

        self._db = db
        self.options = options
        self.reporter = Reporter(options.progress)
        self.progress = self.reporter.progress
        self.report = self.reporter.report
        self.writer = RunWriter(db)
        self._lookup = ReplyLookup(db, self.progress.runs if options.fresh else None, self.reporter)
        budget = None if options.budget is None else Budget(options.budget)
        self.calls = Calls(self._lookup, rates, budget, self.writer, self.reporter)
        self.user_calls = UserCalls(self.calls)
        self.slots = Slots(options.concurrency, self.calls)

        self.functions = _WatchedFunctions(Functions(root, options.ray), self.user_calls)
        self.endpoints = Endpoints(root, self.functions, options.concurrency)
        for model in models:
            self.endpoints.of(model)
        self.model_calls = ModelCalls(self.calls, self.endpoints, self.slots)
        self.workspaces = Workspaces(root)
        self.programs = Programs(root, self.user_calls, self.workspaces)
        self._http: Any = None
        self._exit = contextlib.ExitStack()

    async def __aenter__(self) -> Self:
        if self._db:
            self._exit.enter_context(in_use(self._db))
        self._exit.enter_context(belonging_to(UNWATCHED))  # our own requests are counted where they are made
        watched = engines_in_use.get()
        if watched is not None:
            watched.append(self)
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *error: object) -> None:
        with self._exit:
            if kind is None:  # the code may have left a call running as it returned
                await self.calls.finish()
            await self.user_calls.close()
            with contextlib.suppress(StoreError):  # failed tries may still be waiting to be written
                self.writer.flush()
            self.reporter.close()
            self._lookup.close()
            self.functions.close()
            await self.programs.close()
            self.workspaces.close()
            await self.endpoints.close()
            if self._http:
                await self._http.close()

    def stop(self, reason: str) -> None:
        """Begin nothing more. The work ends with Stop once the calls in flight have been stored."""
        self.calls.stop(Stop(reason))

    def http_session(self) -> Any:
        if self._http is None:
            import aiohttp

            self._http = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(),
                cookie_jar=aiohttp.DummyCookieJar(),  # or one case's cookies would change the next one's answer
            )
        return self._http


class _WatchedFunctions:
    """Runs each function so that its model calls belong to the current scope."""

    def __init__(self, functions: FunctionRunner, user_calls: UserCalls) -> None:
        self.parallel = functions.parallel
        self.close = functions.close
        self._functions = functions
        self._user_calls = user_calls

    async def call(self, call: FunctionCall) -> FunctionResult:
        scope = current_scope.get()
        if scope is None or call.timeout is None:  # a function of ours, such as the local judge
            return await self._functions.call(call)
        try:
            return await self._watched(call, scope)
        except StateExpired:
            if scope.is_attempt:  # it is made again from its first turn
                raise
            scope.reuse = scope.reuse.renewed()
            scope.occurrences.clear()
            return await self._watched(call, scope)

    async def _watched(self, call: FunctionCall, scope: CallScope) -> FunctionResult:
        async def start(running: Running) -> FunctionResult:
            watched = dataclasses.replace(call, watch=running.id, channel=self._user_calls.channel)
            return await self._functions.call(watched)

        result, running = await self._user_calls.watch(scope, start)
        scope.reached_out |= result.reached_out
        if result.error:
            running.cancel_calls()
        running.check_not_held_up(call.timeout if result.timed_out else None)
        if running.used and call.timeout and result.latency_ms > call.timeout * 1000:
            return timed_out(call)  # it was in time only because its replies were reused
        return result


@dataclass
class RunContext:
    """The engine as one run's variant and graders see it."""

    engine: Engine
    run: str
    notes: list[str] = field(default_factory=list)
    reused: int = 0

    async def ask(self, model: Model, request: Request, sample: int, usable: Usable = None) -> Call:
        try:
            return await self.engine.model_calls.ask(self, model, request, sample, usable)
        except Stop as stop:  # it will cancel the caller's other calls, which are being paid for
            self.engine.calls.stop(stop)
            await self.engine.calls.finish()
            raise

    async def invoke(self, call: FunctionCall) -> FunctionResult:
        async with self.engine.slots:
            await self.engine.writer.catch_up()  # the slot's last answer, so a crash loses at most one for each
            with within(current_scope.get() or CallScope(self)) as scope:
                if scope.workspace and call.gives_answer:
                    call = dataclasses.replace(call, args=(*call.args, str(scope.workspace)))
                return await self.engine.functions.call(call)

    async def run_program(self, program: Program) -> ProgramResult:
        async with self.engine.slots:
            await self.engine.writer.catch_up()
            return await self.engine.programs.run(program, current_scope.get() or CallScope(self))

    async def with_retries(self, server: str, request_limits: RequestLimits, send: Callable[[Any], Awaitable[T]]) -> T:
        engine = self.engine
        session = engine.http_session()
        retrier = engine.endpoints.retrier(server)
        retrier.throttle.obey(request_limits)
        engine.endpoints.connect()

        def failed(failure: Exception, wait: float | None) -> None:
            engine.reporter.failed(server, str(failure), wait)

        async with engine.slots:
            await engine.writer.catch_up()
            with engine.calls.in_flight():
                return await retrier.with_retries(lambda: send(session), request_limits, failed)

    def note(self, text: str) -> None:
        text = redact(text)
        if text not in self.notes:
            self.notes.append(text)
        self.engine.reporter.note(text)
