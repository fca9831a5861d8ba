"""What one command's runs share: the store's writer, the slots, the models' endpoints and the users' functions."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from markscheme.core.secrets import redact
from markscheme.execution.budget import Budget, require_prices
from markscheme.execution.function_runner import Functions
from markscheme.execution.lookup import ReplyLookup
from markscheme.execution.model_calls import ModelCalls
from markscheme.execution.progress import OnProgress, Reporter
from markscheme.execution.slots import Slots
from markscheme.execution.writer import RunWriter
from markscheme.models.endpoints import Endpoints
from markscheme.models.model import Model, RequestLimits
from markscheme.models.services import Call, Usable
from markscheme.models.types import Request
from markscheme.store.database import Database, StoreError
from markscheme.usercode import FunctionCall, FunctionResult

__all__ = ["Endpoints", "Engine", "Options", "RunContext", "Usable"]

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    concurrency: int = 8
    fresh: bool = False
    budget: float | None = None
    ray: str | None = None
    progress: OnProgress | None = None


class Engine:
    def __init__(self, db: Database | None, root: Path, options: Options, models: Iterable[Model]) -> None:
        """Refuses, before anything is stored or called, a model that could not be used."""
        models = list(models)
        for model in models:
            model.check()
        if options.budget is not None:
            require_prices(models)
        self.options = options
        self.reporter = Reporter(options.progress)
        self.progress, self.report = self.reporter.progress, self.reporter.report
        self.writer = RunWriter(db)
        self.functions = Functions(root, options.ray)
        self.endpoints = Endpoints(root, self.functions, options.concurrency)
        for model in models:
            self.endpoints.of(model)
        self.slots = Slots(options.concurrency)
        self._lookup = ReplyLookup(db, self.progress.runs if options.fresh else None, self.reporter)
        budget = None if options.budget is None else Budget(options.budget)
        self.model_calls = ModelCalls(self.endpoints, self._lookup, self.slots, budget, self.writer, self.reporter)
        self._http: Any = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        with contextlib.suppress(StoreError):  # failed tries may still be waiting to be written
            self.writer.flush()
        self.reporter.close()
        self._lookup.close()
        self.functions.close()
        await self.endpoints.close()
        if self._http:
            await self._http.close()

    def http_session(self) -> Any:
        if self._http is None:
            import aiohttp

            self._http = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(),
                cookie_jar=aiohttp.DummyCookieJar(),  # or one case's cookies would change the next one's answer
            )
        return self._http


@dataclass
class RunContext:
    """The engine as one run's variant and graders see it."""

    engine: Engine
    run: str
    notes: list[str] = field(default_factory=list)
    reused: int = 0

    async def ask(self, model: Model, request: Request, sample: int, usable: Usable = None) -> Call:
        return await self.engine.model_calls.ask(self, model, request, sample, usable)

    async def invoke(self, call: FunctionCall) -> FunctionResult:
        async with self.engine.slots:
            await self.engine.writer.catch_up()  # the slot's last answer, so a crash loses at most one for each
            return await self.engine.functions.call(call)

    async def with_retries(self, server: str, request_limits: RequestLimits, send: Callable[[Any], Awaitable[T]]) -> T:
        engine = self.engine
        retrier, session = engine.endpoints.retrier(server), engine.http_session()
        retrier.throttle.obey(request_limits)
        engine.endpoints.connect()
        async with engine.slots:
            await engine.writer.catch_up()
            return await retrier.with_retries(
                lambda: send(session), request_limits, lambda why, wait: engine.reporter.failed(server, str(why), wait)
            )

    def note(self, text: str) -> None:
        if (text := redact(text)) not in self.notes:
            self.notes.append(text)
        self.engine.reporter.note(text)
