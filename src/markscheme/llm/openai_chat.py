"""OpenAI's chat completions, and every server that speaks them."""

from typing import Any

from markscheme.llm.failures import classify
from markscheme.llm.model import Model
from markscheme.llm.types import Finish, Reply, Request, Transient
from markscheme.llm.wire import Wire, token_count
from markscheme.usercode import FunctionRunner

# The most that every server with logprobs allows.
_TOP_LOGPROBS = 5
_COMPLETE = ("stop", "tool_calls", "function_call", "eos")
_INTERRUPTED = ("error", "insufficient_system_resource", "aborted")


class OpenAIChat:
    def __init__(self, model: Model) -> None:
        import openai

        self._model = model
        self._wire = Wire(openai, openai.AsyncOpenAI, model.url(), model.key())

    def body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self._model.name, "messages": [item.to_json() for item in request.messages]}
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.schema and self._model.preset.json_object:
            body["response_format"] = {"type": "json_object"}
        elif request.schema:
            schema = {"name": "judgment", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if request.logprobs:
            body.update(logprobs=True, top_logprobs=_TOP_LOGPROBS)
        return body | self._model.params

    async def send(self, body: dict[str, Any]) -> Reply:
        return await self._wire.post("/chat/completions", body, _read)

    async def close(self) -> None:
        await self._wire.close()


def _read(data: Any, latency_ms: float) -> Reply:
    choice = data["choices"][0]
    if choice.get("error"):
        raise classify(200, {}, choice)
    stop = choice.get("finish_reason")
    if stop in _INTERRUPTED:
        raise Transient(f"The server gave up part-way ({stop}).")

    message = choice.get("message") or {} if stop == "content_filter" else choice["message"]
    text = message.get("content") or message.get("refusal") or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    tool_calls = message.get("tool_calls") or []
    if not (isinstance(text, str) and isinstance(tool_calls, list) and all(isinstance(c, dict) for c in tool_calls)):
        raise TypeError
    finish: Finish = "complete" if stop in _COMPLETE else "cut_off"
    if stop == "content_filter" or message.get("refusal"):
        finish = "refused"

    usage = data.get("usage") or {}
    return Reply(
        text,
        finish,
        tool_calls=tool_calls or None,
        logprobs=(choice.get("logprobs") or {}).get("content") or None,
        input_tokens=token_count(usage.get("prompt_tokens")),
        output_tokens=token_count(usage.get("completion_tokens")),
        cached_tokens=token_count((usage.get("prompt_tokens_details") or {}).get("cached_tokens")) or 0,
        latency_ms=latency_ms,
    )


def connect(model: Model, functions: FunctionRunner) -> OpenAIChat:
    return OpenAIChat(model)
