"""The calls that markscheme makes itself: for a model variant, a judge or a simulated user."""

import contextlib
import dataclasses
import secrets
from functools import partial
from typing import Any

from markscheme.core.jsontext import digest
from markscheme.execution.budget import BudgetUsedUp, WaitsFor, unknown_price
from markscheme.execution.calls import (
    ANY_AGE,
    Caller,
    Calls,
    CallScope,
    Payment,
    Slots,
    UsedCall,
    current_scope,
    record_of,
    within,
)
from markscheme.models.endpoint import Endpoint, Endpoints
from markscheme.models.model import Model
from markscheme.models.prices import Rate, estimate_tokens
from markscheme.models.request import SIMULATOR, Interrupted, Request, TimedOut
from markscheme.models.services import Call, Usable
from markscheme.store.calls import FUNCTION, StoredReply


class ModelCalls:
    def __init__(self, calls: Calls, endpoints: Endpoints, slots: Slots) -> None:
        self._calls = calls
        self._endpoints = endpoints
        self._slots = slots
        self._rates: dict[Endpoint, Rate] = {}
        self._command = secrets.token_hex(8)
        self._seen_inside: set[str] = set()  # the functions in which a model call has been seen

    async def ask(self, caller: Caller, model: Model, request: Request, sample: int, usable: Usable) -> Call:
        scope = current_scope.get()
        # The replies of a system under test are part of its attempt, and expire. A judge's do not.
        attempt = scope if scope and scope.is_attempt and request.purpose != SIMULATOR else None
        reuse = attempt.reuse if attempt else ANY_AGE
        endpoint = self._endpoints.of(model)
        key = endpoint.key(request, sample)
        identity = None
        inside = None
        runs_code = endpoint.model.provider_class.runs_code
        if runs_code or reuse.only_for:
            identity = key
            key = digest([key, reuse.only_for])
        if runs_code:
            # A function may read any file, so it runs again. Within one command, equal answers get one judgment.
            key = digest([key, secrets.token_hex(8) if attempt else self._command])
            inside = _inside(attempt or CallScope(caller, [sample, request.draw], purpose=request.purpose))
        payment = Payment(caller, key, model.model, self._rate_of(endpoint), request.purpose)

        def fits(stored: StoredReply) -> bool:
            return self._calls.allows(reuse, key, stored) and (usable is None or usable(stored.reply))

        pay = partial(self._pay, payment, endpoint, request, usable, inside)
        longest_wait = model.timeout * (model.retries + 1)
        stored, reused = await self._calls.obtain(caller, key, fits, pay, longest_wait, not self._slots.backed_up)

        if attempt and inside and inside.used:
            attempt.used += inside.used
            attempt.has_unseen_part |= inside.has_unseen_part
        elif attempt:
            record = record_of(key, model.model, stored, payment.rate.cost_of(stored.reply), reused)
            if identity:
                record["request"] = identity
            attempt.used.append(UsedCall(record, stored.reply))
            attempt.has_unseen_part |= inside is not None
        return Call(key, stored.reply)

    def _rate_of(self, endpoint: Endpoint) -> Rate:
        if endpoint not in self._rates:
            self._rates[endpoint] = self._calls.prices.of(endpoint.model)
        return self._rates[endpoint]

    async def _pay(
        self, payment: Payment, endpoint: Endpoint, request: Request, usable: Usable, inside: CallScope | None
    ) -> StoredReply:
        """`inside` collects the calls of a model that is the user's function."""
        calls = self._calls
        budget = None if inside else calls.budget
        self._endpoints.connect()
        async with contextlib.AsyncExitStack() as stack:
            if not endpoint.model.provider_class.batches:
                await stack.enter_async_context(self._slots)
            if budget:
                least = payment.rate.cost(estimate_tokens(request), 0) or 0
                scope = current_scope.get()
                waits_for: WaitsFor = "calls" if scope and scope.is_attempt else "anything"
                await stack.enter_async_context(budget.call(payment.model, least, waits_for))
            stack.enter_context(within(inside) if inside else calls.in_flight())
            body, reply = await endpoint.call(request, partial(self._failed, payment, endpoint.model, request))

            cost = payment.rate.cost_of(reply)
            if inside and inside.used:
                self._seen_inside.add(payment.model)
            if inside and payment.model in self._seen_inside:
                payment = dataclasses.replace(payment, purpose=FUNCTION)
                cost = 0.0
            elif inside and calls.budget and cost is None:
                raise unknown_price(payment.model)
            elif budget and cost is None and reply.finish == "refused":
                budget.spend(least)  # a filtered prompt comes back with no count of tokens
            elif budget:
                budget.charge(payment.model, cost)
            # Inside the slot, so that a crash loses at most one call for each.
            stored = await calls.commit(payment, body, reply, cost, reusable=not usable or usable(reply))
        if payment.purpose != FUNCTION:
            calls.reporter.called(cost)
        return stored

    def _failed(
        self,
        payment: Payment,
        model: Model,
        request: Request,
        body: dict[str, Any],
        failure: Exception,
        wait: float | None,
    ) -> None:
        """Record a failed try and what it may cost. Raises Stop if the budget does not allow the next one."""
        if isinstance(failure, BudgetUsedUp):  # raised below, for a try that is recorded already
            return
        billed = None
        if isinstance(failure, Interrupted) and failure.reply.tokens is not None:
            billed = failure.reply
        elif isinstance(failure, TimedOut):
            billed = self._calls.timed_out(payment, estimate_tokens(request), model.output_limit)
        cost = self._calls.failed(payment, body, str(failure), wait, billed)
        if cost and wait is not None and self._calls.budget:
            self._calls.budget.allow_retry(payment.model, cost)


def _inside(scope: CallScope) -> CallScope:
    """It shares the count of occurrences, and has its own list of calls."""
    return dataclasses.replace(scope, used=[], has_unseen_part=False)
