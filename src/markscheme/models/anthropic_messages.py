"""Anthropic's Messages API."""

import re
from typing import Any, ClassVar
from urllib.parse import urlsplit

from markscheme.core.messages import Message, ToolCall, parts_in
from markscheme.models.http_provider import HttpProvider, header_lines, token_count
from markscheme.models.model import Model
from markscheme.models.request import Finish, Interrupted, Reply, Request, Tool, served_model, service_tier

API_VERSION = "2026-10-21"
_API = "anthropic"
# The API requires a limit; `params` can set another.
_MAX_TOKENS = 8192
_SYSTEM_ROLES = ("system", "developer")
_DATA_URL = re.compile(r"data:([\w.+/-]+)(?:;[^;,]*)*?;base64,")
_FINISH: dict[str, Finish] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "tool_use": "complete",
    "refusal": "refused",
    "pause_turn": "paused",
}


class AnthropicMessages(HttpProvider):
    key_env: ClassVar[str | None] = "ANTHROPIC_API_KEY"
    url: ClassVar[str | None] = "https://api.anthropic.com"
    url_env = "ANTHROPIC_BASE_URL"
    path = "/v1/messages"
    price_list = "anthropic"
    unsupported = ("temperature", "logprobs")

    @classmethod
    def address(cls, model: Model) -> str:
        return str(model.url()).removesuffix("/v1") + cls.path  # people add /v1 to the address from habit

    @classmethod
    def headers(cls, model: Model) -> dict[str, str]:
        """Custom headers are meant for the server that the environment names, not for any in an eval file."""
        headers = super().headers(model) | {"anthropic-version": API_VERSION}
        if urlsplit(cls.address(model)).netloc == urlsplit(model.env(cls.url_env) or cls.own_url(model) or "").netloc:
            headers |= header_lines(model.env("ANTHROPIC_CUSTOM_HEADERS"))
        return headers

    def body(self, request: Request) -> dict[str, Any]:
        system = _system([message for message in request.messages if message.role in _SYSTEM_ROLES])
        turns = _turns([message for message in request.messages if message.role not in _SYSTEM_ROLES])
        body: dict[str, Any] = {"model": self.model.name, "max_tokens": _MAX_TOKENS, "messages": turns}
        if system:
            body["system"] = system
        body = self.with_params(body, list(map(_tool, request.tools)))
        if request.schema:
            wanted = {"format": {"type": "json_schema", "schema": request.schema}}
            body["output_config"] = wanted | body.get("output_config", {})
        return body

    @staticmethod
    def read(data: Any, latency_ms: float) -> Reply:
        stop = data.get("stop_reason")
        usage = _usage(data.get("usage") or {})
        if stop == "schema_enforcement_failed":
            raise Interrupted("The server could not make the reply follow its schema.", Reply("", **usage))
        blocks = [block for block in data["content"] if block["type"] != "text" or block["text"]]
        calls = [ToolCall(b["name"], b["input"], b["id"]).to_json() for b in blocks if b["type"] == "tool_use"]
        only_text = all(block["type"] == "text" for block in blocks)
        return Reply(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            _FINISH.get(stop, "cut_off"),
            tool_calls=calls or None,
            latency_ms=latency_ms,
            reasoning="\n\n".join(b["thinking"] for b in blocks if b["type"] == "thinking" and b["thinking"]) or None,
            replay=None if only_text else {"api": _API, "items": blocks},
            model=served_model(data),
            **usage,
        )


def _system(messages: list[Message]) -> str | list[dict[str, Any]]:
    """Text, unless a part has a key of the API's own, such as `cache_control`."""
    parts = [part for message in messages for part in parts_in(message.to_json().get("content"))]
    if any(part.keys() - {"type", "text"} for part in parts):
        return parts
    return "\n\n".join(message.text for message in messages) if parts else ""


def _tool(tool: Tool) -> dict[str, Any]:
    described = tool.to_json()
    described["input_schema"] = described.pop("parameters")
    return described


def _turns(messages: list[Message]) -> list[dict[str, Any]]:
    """The results of parallel tool calls must come back in one user turn."""
    turns: list[dict[str, Any]] = []
    after_result = False
    for message in messages:
        content = _content(message)
        if message.role == "tool":
            if not after_result:
                turns.append({"role": "user", "content": []})
            result = {"type": "tool_result", "tool_use_id": _id(message.tool_call_id), "content": content}
            turns[-1]["content"].append(result | {"is_error": True} if message.is_error else result)
        elif content or message.role != "assistant":  # the API refuses an empty turn
            turns.append({"role": message.role, "content": content})
        after_result = message.role == "tool"
    return turns


def _content(message: Message) -> str | list[dict[str, Any]]:
    if message.replay and message.replay.api == _API:
        return message.replay.items
    content = message.to_json().get("content")
    if not (isinstance(content, list) or message.tool_calls):
        return message.text
    parts = [part for part in parts_in(content) if part.get("type") != "text" or part.get("text")]
    return [*map(_block, parts), *map(_tool_use, message.tool_calls)]


def _block(part: dict[str, Any]) -> dict[str, Any]:
    """A part that is not in OpenAI's form is sent as it is."""
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return {"type": "image", "source": _source(url)}
        case {"type": "file", "file": {"file_data": str(data)} as file}:
            url = data if data.startswith("data:") else f"data:application/pdf;base64,{data}"
            title = {"title": file["filename"]} if file.get("filename") else {}
            return {"type": "document", "source": _source(url), **title}
    return part


def _source(url: str) -> dict[str, str]:
    inline = _DATA_URL.match(url)
    if inline:
        return {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]}
    return {"type": "url", "url": url}


def _tool_use(call: ToolCall) -> dict[str, Any]:
    arguments = call.arguments or {}
    if not isinstance(arguments, dict):  # the API takes only an object
        arguments = {"arguments": arguments}
    return {"type": "tool_use", "id": _id(call.id), "name": call.name, "input": arguments}


def _id(id: str | None) -> str:
    """Other providers' ids may hold characters that this API refuses."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", str(id or ""))


def _usage(usage: dict[str, Any]) -> dict[str, Any]:
    fresh = token_count(usage.get("input_tokens"))
    cached = token_count(usage.get("cache_read_input_tokens")) or 0
    written = token_count(usage.get("cache_creation_input_tokens")) or 0
    for_an_hour = token_count((usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens"))
    return {
        "input_tokens": None if fresh is None else fresh + cached + written,
        "output_tokens": token_count(usage.get("output_tokens")),
        "cached_tokens": cached,
        "cache_write_tokens": written or None,
        "cache_write_1h_tokens": for_an_hour or None,
        "service_tier": service_tier(usage),
        "web_searches": token_count((usage.get("server_tool_use") or {}).get("web_search_requests")) or None,
    }
