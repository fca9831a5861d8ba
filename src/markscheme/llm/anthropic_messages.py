"""Anthropic's Messages API."""

from typing import Any

from markscheme.core.jsontext import dumps
from markscheme.llm.model import Model
from markscheme.llm.types import Finish, Reply, Request, Transient
from markscheme.llm.wire import Wire, token_count
from markscheme.usercode import FunctionRunner

# The API requires a limit; `params` can set another.
_MAX_TOKENS = 8192
_FINISH: dict[str, Finish] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "tool_use": "complete",
    "refusal": "refused",
}


class AnthropicMessages:
    def __init__(self, model: Model) -> None:
        import anthropic

        self._model = model
        # The SDK's paths begin with /v1, which people add to the address from habit.
        url = (model.url() or "").removesuffix("/v1")
        self._wire = Wire(anthropic, anthropic.AsyncAnthropic, url, model.key())

    def body(self, request: Request) -> dict[str, Any]:
        system = [item.text for item in request.messages if item.role == "system"]
        body: dict[str, Any] = {
            "model": self._model.name,
            "max_tokens": _MAX_TOKENS,
            "messages": [item.to_json() for item in request.messages if item.role != "system"],
        }
        if any(system):
            body["system"] = "\n\n".join(system)
        body |= self._model.params
        if request.schema:
            wanted = {"format": {"type": "json_schema", "schema": request.schema}}
            body["output_config"] = wanted | body.get("output_config", {})
        return body

    async def send(self, body: dict[str, Any]) -> Reply:
        return await self._wire.post("/v1/messages", body, _read)

    async def close(self) -> None:
        await self._wire.close()


def _read(data: Any, latency_ms: float) -> Reply:
    stop = data.get("stop_reason")
    if stop == "schema_enforcement_failed":
        raise Transient("The server could not hold the reply to its schema.")
    blocks, usage = data["content"], data.get("usage") or {}
    tool_calls = [
        {"id": block["id"], "type": "function", "function": {"name": block["name"], "arguments": dumps(block["input"])}}
        for block in blocks
        if block["type"] == "tool_use"
    ]
    fresh = token_count(usage.get("input_tokens"))
    cached = token_count(usage.get("cache_read_input_tokens")) or 0
    written = token_count(usage.get("cache_creation_input_tokens")) or 0
    return Reply(
        "".join(block["text"] for block in blocks if block["type"] == "text"),
        _FINISH.get(stop, "cut_off"),
        tool_calls=tool_calls or None,
        input_tokens=None if fresh is None else fresh + cached + written,
        output_tokens=token_count(usage.get("output_tokens")),
        cached_tokens=cached,
        latency_ms=latency_ms,
    )


def connect(model: Model, functions: FunctionRunner) -> AnthropicMessages:
    return AnthropicMessages(model)
