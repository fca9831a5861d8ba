"""`python:module:function`: a model that is the user's own function. It returns text or an assistant's message."""

import contextlib
import copy
from dataclasses import replace
from typing import Any

from markscheme.core import limits
from markscheme.core.errors import Pending
from markscheme.core.jsontext import plain_json
from markscheme.core.messages import Message
from markscheme.models.provider import Provider
from markscheme.models.request import Reply, Request
from markscheme.usercode import FunctionCall


class PythonModel(Provider):
    in_process = True
    runs_code = True
    name_form = "module:function"

    def body(self, request: Request) -> dict[str, Any]:
        return {"model": self.model.name, "messages": [item.to_json() for item in request.messages]}

    async def send(self, body: dict[str, Any]) -> Reply:
        messages = copy.deepcopy(body["messages"])
        returned = await self.functions.call(FunctionCall(self.model.name, (messages,), self.model.timeout))
        if returned.error:
            detail = {"traceback": returned.traceback} if returned.traceback else None
            raise Pending("function_failed", returned.error, detail)
        text, calls = self._turn(returned.value, len(messages))
        if len(text) > limits.REPLY_BYTES:
            raise Pending("reply_too_large", f"The reply is over the limit of {limits.REPLY_BYTES:,} characters.")
        return Reply(text, tool_calls=calls or None, latency_ms=returned.latency_ms)

    def _turn(self, value: Any, position: int) -> tuple[str, list[dict[str, Any]]]:
        if isinstance(value, str):
            return value, []
        if isinstance(value, dict) and value.keys() & {"content", "tool_calls"}:
            with contextlib.suppress(ValueError, TypeError):
                message = Message.from_json(plain_json(value) | {"role": "assistant"})
                calls = enumerate(message.tool_calls, position)
                return message.text, [replace(call, id=call.id or f"call_{n}").to_json() for n, call in calls]
        wrong_type = f"`{self.model.name}` returned {type(value).__name__}, not text or an assistant's message"
        raise Pending("function_failed", wrong_type)
