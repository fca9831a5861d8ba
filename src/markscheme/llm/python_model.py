"""`python:module:function`: a model that is the user's own function, messages in and text out."""

import copy
from pathlib import Path
from typing import Any

from markscheme.core import limits
from markscheme.core.errors import Pending
from markscheme.llm.model import Model
from markscheme.llm.provider import Provider
from markscheme.llm.types import Reply, Request
from markscheme.usercode import FunctionRunner, source_of


class PythonModel(Provider):
    in_process = True
    name_form = "module:function"

    @classmethod
    def version(cls, model: Model, root: Path) -> str:
        return source_of(root, model.name, whole_module=True)

    def __init__(self, model: Model, functions: FunctionRunner) -> None:
        super().__init__(model, functions)
        self._model = model
        self._functions = functions

    def body(self, request: Request) -> dict[str, Any]:
        return {"model": self._model.name, "messages": [item.to_json() for item in request.messages]}

    async def send(self, body: dict[str, Any]) -> Reply:
        messages = copy.deepcopy(body["messages"])
        returned = await self._functions.call(self._model.name, (messages,), self._model.timeout)
        if returned.error or not isinstance(returned.value, str):
            wrong_type = f"`{self._model.name}` returned {type(returned.value).__name__}, not text"
            detail = {"traceback": returned.traceback} if returned.traceback else None
            raise Pending("function_failed", returned.error or wrong_type, detail)
        if len(returned.value) > limits.REPLY_BYTES:
            raise Pending("reply_too_large", f"The reply is over the limit of {limits.REPLY_BYTES:,} characters.")
        return Reply(returned.value, latency_ms=returned.latency_ms)
