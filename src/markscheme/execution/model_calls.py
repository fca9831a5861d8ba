"""One model call: share it, or find it in the store, or pay for it and commit it before it is used."""

import asyncio
import contextlib
from functools import partial
from typing import Any, Protocol

from markscheme.core.errors import Pending, Stop
from markscheme.execution.budget import Budget, BudgetUsedUp
from markscheme.execution.lookup import ReplyLookup
from markscheme.execution.progress import Reporter
from markscheme.execution.slots import Slots
from markscheme.execution.writer import RunWriter
from markscheme.models import prices
from markscheme.models.endpoint import Endpoint
from markscheme.models.endpoints import Endpoints
from markscheme.models.model import Model
from markscheme.models.services import Call, Usable
from markscheme.models.types import Interrupted, Reply, Request, TimedOut
from markscheme.store.calls import call_row, failure_row

# A reply that timed out is taken to be this long, or as long as the model's longest so far.
_TIMED_OUT_TOKENS = 1000


class Caller(Protocol):
    """The run that a call is made for."""

    run: str
    reused: int

    def note(self, text: str) -> None: ...


class ModelCalls:
    def __init__(
        self,
        endpoints: Endpoints,
        lookup: ReplyLookup,
        slots: Slots,
        budget: Budget | None,
        writer: RunWriter,
        reporter: Reporter,
    ) -> None:
        self._endpoints, self._lookup, self._slots = endpoints, lookup, slots
        self._budget, self._writer, self._reporter = budget, writer, reporter
        self._in_flight: dict[str, list[asyncio.Future[Reply]]] = {}
        self._longest_reply: dict[str, int] = {}

    async def ask(self, caller: Caller, model: Model, request: Request, sample: int, usable: Usable) -> Call:
        endpoint = self._endpoints.of(model)
        key = endpoint.key(request, sample)
        if key in self._in_flight:  # two cases ask the same thing: they get one reply, at any concurrency
            self._in_flight[key].append(shared := asyncio.get_running_loop().create_future())
            return Call(key, self._reused(caller, key, await shared))
        followers = self._in_flight[key] = []
        try:
            longest_wait = model.timeout * (model.retries + 1)
            reply = await self._lookup.find(key, longest_wait, hurry=not self._slots.backed_up)
            if reply and (usable is None or usable(reply)):
                self._reused(caller, key, reply)
            else:
                reply = await self._call(caller, endpoint, key, request, usable)
        except BaseException as error:
            for follower in followers:
                if not follower.done():
                    follower.set_exception(error) if isinstance(error, Pending | Stop) else follower.cancel()
            raise
        finally:
            del self._in_flight[key]
            self._lookup.release(key)
        for follower in followers:
            if not follower.done():
                follower.set_result(reply)
        return Call(key, reply)

    def _reused(self, caller: Caller, key: str, reply: Reply) -> Reply:
        self._writer.reuses.setdefault(caller.run, []).append(key)
        caller.reused += 1
        self._reporter.progress.reused += 1
        return reply

    async def _call(self, caller: Caller, endpoint: Endpoint, key: str, request: Request, usable: Usable) -> Reply:
        model, budget = endpoint.model, self._budget
        self._endpoints.connect()
        async with contextlib.nullcontext() if model.provider_class.batches else self._slots:
            if budget:
                least = prices.cost(model, prices.estimate_tokens(request), 0) or 0
                await budget.enter(model, least)
            try:
                body, reply = await endpoint.call(request, partial(self._failed, caller, model, key, request))
                cost = prices.cost_of(model, reply)
                row = call_row(key, caller.run, model.model, body, reply, not usable or usable(reply), cost)
                self._writer.calls.append(row | {"purpose": request.purpose})
                if budget and cost is None and reply.finish == "refused":
                    budget.set_aside(least)  # a filtered prompt comes back with no count of tokens
                elif budget:
                    budget.charge(model, cost)
                await self._writer.commit(calls_only=True)  # inside the slot, so a crash loses at most one for each
            finally:
                if budget:
                    budget.leave(model)
        self._longest_reply[model.model] = max(reply.output_tokens or 0, self._longest_reply.get(model.model, 0))
        self._reporter.called(cost)
        return reply

    def _failed(
        self,
        caller: Caller,
        model: Model,
        key: str,
        request: Request,
        body: dict[str, Any],
        failure: Exception,
        wait: float | None,
    ) -> None:
        """Record a failed try and what it may cost. Raises Stop if the budget does not allow the next one."""
        if isinstance(failure, BudgetUsedUp):  # raised below, for a try that is recorded already
            return
        billed = self._billed(model, request, failure)
        cost = prices.cost_of(model, billed) if billed else None
        row = failure_row(key, caller.run, model.model, body, str(failure), billed, cost)
        self._writer.calls.append(row | {"purpose": request.purpose})
        self._reporter.failed(model.model, str(failure), wait)
        if billed:
            self._reporter.spent(cost)
        if cost and isinstance(failure, TimedOut):
            caller.note(f"A request to {model.model} that times out may still be billed, so its cost is estimated.")
        if cost and self._budget:
            self._budget.set_aside(cost)
            if wait is not None:
                self._budget.allow_retry(model, cost)

    def _billed(self, model: Model, request: Request, failure: Exception) -> Reply | None:
        """The tokens that a failed try used, or may have used."""
        if isinstance(failure, Interrupted) and failure.reply.tokens is not None:
            return failure.reply
        if not isinstance(failure, TimedOut):
            return None
        output = max(_TIMED_OUT_TOKENS, self._longest_reply.get(model.model, 0))
        output = min(output, model.output_limit or output)
        return Reply("", input_tokens=prices.estimate_tokens(request), output_tokens=output)
