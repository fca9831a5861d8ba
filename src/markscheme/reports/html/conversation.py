"""Chat inputs and traces as conversations to read."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from markscheme.core.messages import Message, ToolCall, is_chat


@dataclass(frozen=True)
class Turn:
    role: str
    text: str
    images: list[str]  # addresses, which may hold the image itself
    calls: list[tuple[int, ToolCall]]  # each with its number among the conversation's calls, from 0
    result_of: str | None  # for a tool's result, the tool's name, or "" if that is not known


@dataclass(frozen=True)
class CallDifference:
    """The first tool call in which two conversations differ. A side that makes no more calls has None."""

    number: int
    calls: tuple[ToolCall | None, ToolCall | None]


def messages_of(value: Any) -> list[Message] | None:
    """None for a value that is not a conversation."""
    try:
        return [Message.from_json(item) for item in value] if is_chat(value) else None
    except ValueError:
        return None


def turns_of(value: Any) -> list[Turn] | None:
    if not (messages := messages_of(value)):
        return None
    turns, names, count = [], dict[str, str](), 0
    for message in messages:
        names |= {str(call.id): call.name for call in message.tool_calls}
        result_of = names.get(str(message.tool_call_id), "") if message.role == "tool" else None
        calls = list(enumerate(message.tool_calls, count))
        turns.append(Turn(message.role, message.text, _images(message), calls, result_of))
        count += len(calls)
    return turns


def call_difference(before: Any, after: Any) -> CallDifference | None:
    """None where both make the same calls, or one is not a conversation."""
    old, new = messages_of(before), messages_of(after)
    if old is None or new is None:
        return None
    sides = ([call for message in messages for call in message.tool_calls] for messages in (old, new))
    for number, (a, b) in enumerate(zip_longest(*sides)):
        if a is None or b is None or (a.name, a.arguments) != (b.name, b.arguments):
            return CallDifference(number, (a, b))
    return None


def _images(message: Message) -> list[str]:
    content = (message.original or {}).get("content")
    parts = [part.get("image_url") for part in content if isinstance(part, dict)] if isinstance(content, list) else []
    return [str(part.get("url") if isinstance(part, dict) else part) for part in parts if part]
