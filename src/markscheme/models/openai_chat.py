"""OpenAI's chat completions, and every server that is compatible with them."""

from typing import Any, ClassVar

from markscheme.core.jsontext import as_text
from markscheme.core.messages import Message
from markscheme.models.failures import classify
from markscheme.models.http_provider import HttpProvider, token_count
from markscheme.models.request import Finish, Interrupted, Reply, Request, served_model, service_tier

# The most that every server with logprobs allows.
TOP_LOGPROBS = 5
_API = "chat"
_COMPLETE = ("stop", "tool_calls", "function_call", "eos")
_FILTERED = ("content_filter", "sensitive")
_INTERRUPTED = ("error", "insufficient_system_resource", "abort", "aborted", "network_error")
# Servers that return these beside tool calls want them back with the tools' results.
_REPLAYED = ("content", "tool_calls", "reasoning_content", "reasoning", "reasoning_details", "extra_content")


class ChatCompletions(HttpProvider):
    path = "/chat/completions"
    has_embeddings = True
    json_mode_only: ClassVar[bool] = False  # it can be asked for JSON, but not for a schema

    def body(self, request: Request) -> dict[str, Any]:
        has_tools = bool(request.tools or self.model.params.get("tools"))
        messages = [_message(message, has_tools) for message in request.messages]
        body: dict[str, Any] = {"model": self.model.name, "messages": messages}
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.schema and self.json_mode_only:
            body["response_format"] = {"type": "json_object"}
        elif request.schema:
            schema = {"name": "judgment", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if request.logprobs:
            body.update(logprobs=True, top_logprobs=TOP_LOGPROBS)
        return self.with_params(body, [{"type": "function", "function": tool.to_json()} for tool in request.tools])

    @staticmethod
    def read(data: Any, latency_ms: float) -> Reply:
        choice = data["choices"][0]
        usage = _usage(data.get("usage") or {})
        usage["service_tier"] = service_tier(data)
        if choice.get("error"):
            raise classify(200, {}, choice)
        stop = str(choice.get("finish_reason")).partition(":")[0]  # Gemini says `content_filter: WHY`
        if stop in _INTERRUPTED:
            raise Interrupted(f"The server stopped before the reply was complete ({stop}).", Reply("", **usage))

        message = choice.get("message") or {} if stop in _FILTERED else choice["message"]
        text = _text(message.get("content") or message.get("refusal") or "")
        calls = message.get("tool_calls") or []
        if not (isinstance(calls, list) and all(isinstance(call, dict) for call in calls)):
            raise TypeError
        finish: Finish = "complete" if stop in _COMPLETE else "cut_off"
        if stop in _FILTERED or message.get("refusal"):
            finish = "refused"
        return Reply(
            text,
            finish,
            tool_calls=calls or None,
            logprobs=(choice.get("logprobs") or {}).get("content") or None,
            latency_ms=latency_ms,
            reasoning=_reasoning(message),
            replay=_replay(message) if calls or message.get("reasoning_content") else None,
            web_searches=1 if "url_citation" in as_text(message.get("annotations")) else None,
            model=served_model(data),
            **usage,
        )


def _message(message: Message, has_tools: bool) -> dict[str, Any]:
    """With tools, DeepSeek wants the reasoning of every earlier turn, also of one that called none."""
    if message.replay and message.replay.api == _API and (has_tools or message.tool_calls):
        return message.replay.items[0]
    return message.to_json()


def _replay(message: dict[str, Any]) -> dict[str, Any]:
    kept = {key: message[key] for key in _REPLAYED if message.get(key) is not None}
    return {"api": _API, "items": [{"role": "assistant", "content": None, **kept}]}


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    if not isinstance(content, str):
        raise TypeError
    return content


def _reasoning(message: dict[str, Any]) -> str | None:
    for key in ("reasoning_content", "reasoning"):
        reasoning = message.get(key)
        if isinstance(reasoning, str) and reasoning:
            return reasoning
    parts = message["content"] if isinstance(message.get("content"), list) else []  # Mistral's form
    return "".join(_text(part.get("thinking") or "") for part in parts if part.get("type") == "thinking") or None


def _usage(usage: dict[str, Any]) -> dict[str, Any]:
    prompt = token_count(usage.get("prompt_tokens"))
    output = token_count(usage.get("completion_tokens"))
    total = token_count(usage.get("total_tokens"))
    reasoning = token_count((usage.get("completion_tokens_details") or {}).get("reasoning_tokens")) or 0
    # Gemini and xAI bill reasoning as output, but leave it out of `completion_tokens`.
    if prompt is not None and total is not None and total >= prompt + (output or 0):
        output = total - prompt
    if output is not None and reasoning > output:
        output = token_count(output + reasoning)
    details = usage.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens")
    return {
        "input_tokens": prompt,
        "output_tokens": output,
        "cached_tokens": token_count(cached) or 0,
        "cache_write_tokens": token_count(details.get("cache_write_tokens")) or None,
    }
