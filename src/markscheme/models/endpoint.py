"""One model on one server, which is sent a request until it has a reply or a named reason why not; and all of them."""

import dataclasses
import re
import time
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from markscheme.core.errors import MarkschemeError, Pending, Stop
from markscheme.core.jsontext import digest
from markscheme.core.messages import Message
from markscheme.core.text import shorten
from markscheme.models.model import Model
from markscheme.models.prices import Prices, estimate_tokens
from markscheme.models.provider import Provider
from markscheme.models.request import Rejected, Reply, Request, Transient
from markscheme.models.retry import Retrier, Throttle
from markscheme.usercode import FunctionRunner

# Each optional parameter, and the words by which a server's refusal names it.
_OPTIONAL_PARAMS = {
    "logprobs": ("logprobs",),
    "temperature": ("temperature",),
    "schema": (
        "response_format",
        "json_schema",
        "json_object",
        "output_config",
        "text.format",
        "structured output",
        "json mode",
    ),
}
_NOT_TAKEN = re.compile(r"not support|unsupported|deprecated|not allowed|not permitted")
OnFailure = Callable[[dict[str, Any], Exception, float | None], None]  # the body sent, the failure, the wait


class Endpoint:
    def __init__(self, model: Model, root: Path, functions: FunctionRunner, retrier: Retrier) -> None:
        self.model = model
        self._kind = model.provider_class
        self._functions = functions
        self._retrier = retrier
        self._refused = set(self._kind.unsupported)
        self._address = digest([model.url(), model.model, model.params, self._kind.version(model, root)])
        retrier.throttle.obey(model)

    def key(self, request: Request, sample: int) -> str:
        """The call's key. It includes the optional parameters, so a rerun need not have them refused again first.

        Stored replies are found by it, so a field that is added to requests may count only where it is set.
        """
        optional_params = [request.temperature, request.schema, request.logprobs, request.draw]
        parts = [self._address, list(map(_identity, request.messages)), optional_params, sample]
        return digest([*parts, [tool.to_json() for tool in request.tools]] if request.tools else parts)

    def connect(self) -> None:
        """Do the slow imports now."""
        self._provider  # noqa: B018 - reading it is what makes it
        Prices().of(self.model).cost(1, 1)

    @cached_property
    def _provider(self) -> Provider:
        """Made at the first call, since a run that reuses every reply needs none of its imports."""
        try:
            return self._kind(self.model, self._functions)
        except Exception as error:
            raise Stop(f"{self.model.model}: {self._fault(error)}") from error

    async def call(self, request: Request, on_failure: OnFailure) -> tuple[dict[str, Any], Reply]:
        """The body that was sent, and the reply. Raises Pending or Stop."""
        while True:
            dropped = [param for param in _optional_params_in(request) if param in self._refused]
            unset: dict[str, Any] = dict.fromkeys(dropped)
            reduced = dataclasses.replace(request, **unset) if dropped else request
            body = self._body(reduced)
            try:
                reply = await self._send(body, request, partial(on_failure, body))
            except Rejected as rejection:
                on_failure(body, rejection, None)
                self._learn_from(rejection, reduced)
            except (Stop, Pending) as failure:
                if not isinstance(failure, Pending) or failure.problem != "server_unavailable":
                    on_failure(body, failure, None)
                if isinstance(failure, Stop) and not self._kind.runs_code:
                    raise Stop(f"{self.model.model}: {failure}") from None
                raise
            else:
                return body, dataclasses.replace(reply, dropped=dropped) if dropped else reply

    def _body(self, request: Request) -> dict[str, Any]:
        try:
            return self._provider.body(request)
        except (Pending, Stop):
            raise
        except Exception as error:
            raise Stop(f"{self.model.model}: {self._fault(error)}") from error

    async def _send(
        self, body: dict[str, Any], request: Request, on_failure: Callable[[Transient, float | None], None]
    ) -> Reply:
        if self._kind.in_process:
            return await self._try(body)
        throttle = self._retrier.throttle
        estimate = estimate_tokens(request) if throttle.counts_tokens else 0
        reply = await self._retrier.with_retries(partial(self._try, body), self.model, on_failure, estimate)
        throttle.charge((reply.tokens or estimate) - estimate)
        return reply

    async def _try(self, body: dict[str, Any]) -> Reply:
        started = time.perf_counter()
        try:
            reply = await self._provider.send(body)
            if not (isinstance(reply, Reply) and isinstance(reply.text, str)):
                raise TypeError("`send` should return a Reply that holds text")
        except (Pending, Stop, Rejected, MarkschemeError):
            raise
        except (Transient, TimeoutError) as failure:
            if self._kind.in_process:
                raise Pending("function_failed", str(failure)) from None
            raise
        except Exception as error:
            raise Stop(self._fault(error)) from error
        if reply.latency_ms or self._kind.batches:
            return reply
        return dataclasses.replace(reply, latency_ms=(time.perf_counter() - started) * 1000)

    def _fault(self, error: Exception) -> str:
        """A message for an exception that a provider should not have raised."""
        cause = f"{type(error).__name__}: {error}"
        return f"The provider `{self.model.provider}` failed: {shorten(cause, 400)}"

    def _learn_from(self, rejection: Rejected, sent: Request) -> None:
        """Go without the optional parameter that the server named, or raise if it objects to something else."""
        said = str(rejection).lower()
        for param in _optional_params_in(sent):
            if any(word in said for word in _OPTIONAL_PARAMS[param]):
                self._refused.add(param)
                return
        named = [name.lower() for name in self.model.params if re.search(rf"\b{re.escape(name.lower())}\b", said)]
        if rejection.about_settings or any(f"({name})" in said or _NOT_TAKEN.search(said) for name in named):
            raise Stop(f"{self.model.model}: The server refuses a setting; check `params`. {rejection}")
        raise Pending("request_rejected", str(rejection))

    async def close(self) -> None:
        if "_provider" in vars(self):
            await self._provider.close()


def _optional_params_in(request: Request) -> list[str]:
    made = (request.logprobs, request.temperature is not None, request.schema)
    return [param for param, wanted in zip(_OPTIONAL_PARAMS, made, strict=True) if wanted]


def _identity(message: Message) -> Any:
    data = message.to_json()
    if message.replay or message.is_error:
        return [data, message.replay and message.replay.items, message.is_error]
    return data


class Endpoints:
    """One endpoint for each model's settings, one retrier for each model, and one throttle for each server."""

    def __init__(self, root: Path, functions: FunctionRunner, concurrency: int) -> None:
        self._root = root
        self._functions = functions
        self._concurrency = concurrency
        self._throttles: dict[str | None, Throttle] = {}
        self._retriers: dict[tuple[str | None, str], Retrier] = {}
        self._known: dict[int, tuple[Model, Endpoint]] = {}
        self.all: dict[str, Endpoint] = {}
        self._connected = False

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

    def connect(self) -> None:
        """Do every slow import before the first call, or the imports would count as some call's latency."""
        if not self._connected:
            self._connected = True
            for endpoint in self.all.values():
                endpoint.connect()

    async def close(self) -> None:
        for endpoint in self.all.values():
            await endpoint.close()
