"""Chat messages, whichever provider or library they came from."""

import contextlib
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from markscheme.core.jsontext import as_text, dumps, loads


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Any = None  # parsed where they were JSON text; text that is not JSON stays text
    id: str | None = None

    @classmethod
    def from_json(cls, data: Any) -> "ToolCall":
        """From OpenAI's form, nested under `function` or flat. Raises ValueError for anything else."""
        function = data.get("function", data) if isinstance(data, Mapping) else None
        if not isinstance(function, Mapping) or "name" not in function:
            raise ValueError("a tool call needs a `name`")
        return cls(str(function["name"]), parsed_arguments(function.get("arguments")), data.get("id"))

    def to_json(self) -> dict[str, Any]:
        arguments = self.arguments if isinstance(self.arguments, str) else dumps(self.arguments or {})
        return {"id": self.id, "type": "function", "function": {"name": self.name, "arguments": arguments}}


@dataclass(frozen=True)
class Replay:
    """A model's turn as its API returned it, with the reasoning and signatures that the API wants back."""

    api: str
    items: list[dict[str, Any]]


@dataclass(frozen=True)
class Message:
    role: str
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None  # the call that a `tool` message answers
    # The mapping that the user wrote. It is sent unchanged, since it may hold images, or keys of one provider's own.
    original: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)
    is_error: bool = False  # a `tool` message that reports a failure
    replay: Replay | None = field(default=None, compare=False, repr=False)  # sent in place of the rest, to its own API

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Message":
        """From an OpenAI-style mapping. Raises ValueError if its tool calls are in another form."""
        calls = data.get("tool_calls") or []
        tool_calls = tuple(map(ToolCall.from_json, calls if isinstance(calls, list) else [calls]))
        return cls(str(data["role"]), text_in(data.get("content")), tool_calls, data.get("tool_call_id"), data)

    def to_json(self) -> dict[str, Any]:
        """As an OpenAI-style mapping. The keys of stored calls are made from it, so its form must not change."""
        if self.original is not None:
            return dict(self.original)
        data: dict[str, Any] = {"role": self.role, "content": self.text}
        if self.tool_calls:
            data["tool_calls"] = [call.to_json() for call in self.tool_calls]
        if self.tool_call_id is not None:
            data["tool_call_id"] = self.tool_call_id
        return data


def content_digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def parsed_arguments(arguments: Any) -> Any:
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError):
            return loads(arguments)
    return arguments


def text_in(content: Any) -> str:
    """The text of a message's `content`, which is text or a list of parts."""
    if isinstance(content, list) and all(isinstance(part, Mapping) for part in content):
        return "\n\n".join(as_text(part["text"]) for part in content if "text" in part)
    return "" if content is None else as_text(content)


def parts_in(content: Any) -> list[Any]:
    """A message's `content` as a list of parts."""
    if isinstance(content, list) and all(isinstance(part, Mapping) for part in content):
        return content
    return [{"type": "text", "text": text}] if (text := text_in(content)) else []


def is_chat(value: Any) -> bool:
    """Whether a case's input is a list of OpenAI-style messages."""
    return bool(value) and isinstance(value, list) and all(isinstance(m, dict) and "role" in m for m in value)
