"""One model on one server: sends a request until it has a reply or a named reason why not."""

import dataclasses
import importlib
import re
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from markscheme.core.errors import Pending, Stop
from markscheme.core.jsontext import digest
from markscheme.llm.model import Model
from markscheme.llm.prices import cost, estimate_tokens
from markscheme.llm.retry import Retrier
from markscheme.llm.types import Provider, Rejected, Reply, Request
from markscheme.usercode import FunctionRunner, source_of

# Each wish of a judge, and the words by which a server's refusal names it.
_OPTIONAL_PARAMS = {
    "logprobs": ("logprobs",),
    "temperature": ("temperature",),
    "schema": ("response_format", "json_schema", "json_object", "output_config", "structured output", "json mode"),
}
_NOT_TAKEN = re.compile(r"not support|unsupported|deprecated|not allowed|not permitted")
OnFailure = Callable[[dict[str, Any], str, float | None], None]  # the body sent, the reason, the wait


class Endpoint:
    def __init__(self, model: Model, root: Path, functions: FunctionRunner, retrier: Retrier) -> None:
        self.model = model
        self._functions = functions
        self._retrier = retrier
        self._refused = set(model.preset.lacks)
        # An edit to a Python model makes it another model, whose replies have to be asked for.
        code = source_of(root, model.name, whole_module=True) if model.provider == "python" else None
        self._address = digest([model.url(), model.model, model.params, code])
        retrier.throttle.obey(model)

    def key(self, request: Request, sample: int) -> str:
        """The call's key. It is of the request as wished, so a rerun need not be refused again first."""
        optional_params = [request.temperature, request.schema, request.logprobs, request.draw]
        return digest([self._address, [item.to_json() for item in request.messages], optional_params, sample])

    def connect(self) -> None:
        """Do the slow imports now."""
        self._provider.body(Request([]))
        cost(self.model, 1, 1)

    @cached_property
    def _provider(self) -> Provider:
        """Made at the first call: importing an SDK takes longer than a rerun that needs none."""
        module = importlib.import_module(f"markscheme.llm.{self.model.preset.module}")
        provider: Provider = module.connect(self.model, self._functions)
        return provider

    async def call(self, request: Request, on_failure: OnFailure) -> tuple[dict[str, Any], Reply]:
        """The body that was sent, and the reply. Raises Pending or Stop."""
        while True:
            dropped = [param for param in _optional_params_in(request) if param in self._refused]
            unset: dict[str, Any] = dict.fromkeys(dropped)
            granted = dataclasses.replace(request, **unset) if dropped else request
            body = self._provider.body(granted)
            try:
                reply = await self._send(body, request, partial(on_failure, body))
            except Rejected as rejection:
                on_failure(body, str(rejection), None)
                self._learn_from(rejection, granted)
            except (Stop, Pending) as failure:
                if not isinstance(failure, Pending) or failure.problem != "server_unavailable":
                    on_failure(body, str(failure), None)
                if isinstance(failure, Stop):
                    raise Stop(f"{self.model.model}: {failure}") from None
                raise
            else:
                return body, dataclasses.replace(reply, dropped=dropped) if dropped else reply

    async def _send(
        self, body: dict[str, Any], request: Request, on_failure: Callable[[str, float | None], None]
    ) -> Reply:
        if self.model.in_process:
            return await self._provider.send(body)
        throttle = self._retrier.throttle
        estimate = estimate_tokens(request) if throttle.counts_tokens else 0
        reply = await self._retrier.with_retries(partial(self._provider.send, body), self.model, on_failure, estimate)
        throttle.charge((reply.tokens or estimate) - estimate)
        return reply

    def _learn_from(self, rejection: Rejected, sent: Request) -> None:
        """Go without the wish that the server named, or raise if it objects to something else."""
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
