"""Chat inputs and traces as conversations to read."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from markscheme.core.media import input_messages, media_in
from markscheme.core.messages import Message, ToolCall, is_chat, parts_in
from markscheme.core.traces import InvalidTrace, read_trace
from markscheme.core.traces.tool_calls import answered_calls


@dataclass(frozen=True)
class Turn:
    role: str
    text: str
    images: list[str]  # addresses, which may hold the image itself
    files: list[str]  # their names
    calls: list[tuple[int, ToolCall]]  # each with its number among the conversation's calls, from 1
    result_of: str | None  # for a tool's result, the tool's name, or "" if that is not known


def messages_of(value: Any, trace: bool = False) -> list[Message] | None:
    """None for a value that is not a conversation. A `trace` may have any shape that the graders read."""
    if trace and not media_in(value):  # that reader keeps no images
        with suppress(InvalidTrace):
            return read_trace(value)
    try:
        return input_messages(value) if is_chat(value) or media_in(value) else None
    except ValueError:
        return None


def turns_of(value: Any, trace: bool = False) -> list[Turn] | None:
    if not (messages := messages_of(value, trace)):
        return None
    turns, answered, count = [], answered_calls(messages), 0
    for position, message in enumerate(messages):
        result_of = (call.name if (call := answered.get(position)) else "") if message.role == "tool" else None
        calls = list(enumerate(message.tool_calls, count + 1))
        turns.append(Turn(message.role, message.text, _images(message), _files(message), calls, result_of))
        count += len(calls)
    return turns


def _parts(message: Message, kind: str) -> list[Any]:
    return [part[kind] for part in parts_in((message.original or {}).get("content")) if part.get(kind)]


def _files(message: Message) -> list[str]:
    return [str(part.get("filename", "") if isinstance(part, dict) else "") for part in _parts(message, "file")]


def _images(message: Message) -> list[str]:
    return [str(part.get("url") if isinstance(part, dict) else part) for part in _parts(message, "image_url")]
