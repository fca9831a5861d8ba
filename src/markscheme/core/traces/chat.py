"""Reads lists of messages: OpenAI's chat and Responses forms, Anthropic, Gemini, LangChain and pydantic-ai."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from markscheme.core.jsontext import as_text
from markscheme.core.messages import Message, ToolCall
from markscheme.core.text import shorten
from markscheme.core.traces.parts import (
    InvalidTrace,
    Part,
    as_list,
    first,
    read_call,
    read_parts,
    refuse_hidden_calls,
    tool_result,
    unknown,
)

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "request"), "user"),
    **dict.fromkeys(("assistant", "model", "ai", "aimessagechunk", "response"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_CALL_KEYS = ("tool_calls", "invalid_tool_calls", "function_call")
_KEYS_READ = {"content", "parts", "additional_kwargs", "tool_call_id", "tool_call_chunks", *_CALL_KEYS}
_ITEMS_WITHOUT_CALLS = ("reasoning", "mcp_list_tools")


def read_messages(items: Iterable[Any]) -> list[Message]:
    messages: list[Message] = []
    in_response = False  # the Responses API writes one turn as several items
    for item in items:
        if not isinstance(item, dict):
            raise unknown("message", item)
        item = _unwrapped(item)
        kind = "" if "role" in item else str(item.get("type"))
        if kind.endswith("_call_output"):
            messages.append(tool_result(item.get("output"), item.get("call_id")))
        elif kind.endswith("_call"):
            turn = messages.pop() if in_response else Message("assistant")
            messages.append(dataclasses.replace(turn, tool_calls=(*turn.tool_calls, _call_item(kind, item))))
        elif kind in _ITEMS_WITHOUT_CALLS:
            continue
        else:
            messages += _message(item)
        in_response = "type" in item and bool(messages) and messages[-1].role == "assistant"
    return messages


def is_message(value: Any) -> bool:
    """Whether this is meant as a message, readable or not."""
    if not isinstance(value, dict):
        return False
    value = _unwrapped(value)
    kind = str(first(value, "type", "kind")).lower()
    if "role" in value or kind in _ROLES:
        return bool(value.keys() & _KEYS_READ)
    return kind.endswith(("_call", "_call_output")) or kind in _ITEMS_WITHOUT_CALLS


def read_side(value: Any, role: str) -> list[Message]:
    """What was sent to a model (`user`) or came back (`assistant`): text, messages, or a provider's whole body."""
    if isinstance(value, dict) and not is_message(value):
        if choices := [item for item in as_list(first(value, "choices", "candidates")) if isinstance(item, dict)]:
            return read_side(first(choices[0], "message", "content", "text"), role)
        inner = first(value, "messages", "contents", *(("input",) if role == "user" else ("output", "message")))
        if any(map(is_message, as_list(inner))) or (inner and "model" in value):
            system = first(value, "system", "instructions") if role == "user" else None
            return [*(_grouped("system", read_parts(system)) if system else []), *read_side(inner, role)]
        if value.keys() & _CALL_KEYS:
            value = {**value, "role": role}
    items = as_list(value)
    if any(map(is_message, items)):
        return read_messages(items)
    if isinstance(value, list) and not any(isinstance(item, dict) and "type" in item for item in value):
        refuse_hidden_calls({"output": value}, ())
        value = as_text(value) if value else None
    return [] if value is None else _grouped(role, read_parts(value))


def _unwrapped(item: dict[str, Any]) -> dict[str, Any]:
    """LangChain nests a message under `kwargs` (`dumpd`) or `data` (`messages_to_dict`)."""
    if "lc" in item and isinstance(item.get("kwargs"), dict):
        return dict(item["kwargs"])
    if item.keys() == {"type", "data"} and isinstance(item["data"], dict):
        return {"type": item["type"], **item["data"]}
    return item


def _call_item(kind: str, item: dict[str, Any]) -> ToolCall:
    if kind in ("function_call", "custom_tool_call", "mcp_call", "tool_call") or "name" in item:
        return read_call(item)
    if "id" not in item and "call_id" not in item:
        raise unknown("tool call", item)
    # A tool of the provider's own, such as `web_search_call`.
    arguments = {key: item[key] for key in ("action", "queries", "code", "operation") if item.get(key)}
    return ToolCall(kind.removesuffix("_call"), arguments, str(first(item, "call_id", "id")))


def _message(item: dict[str, Any]) -> list[Message]:
    written = first(item, "role", "type", "kind")
    if written is None and "parts" in item and "role" in item:
        written = "user"  # Gemini's default
    if (role := _ROLES.get(str(written).lower())) is None:
        raise unknown("role", f"`{written}`") if "role" in item else unknown("message", item)
    if "role" not in item and not item.keys() & _KEYS_READ:
        raise unknown("message", item)
    if role == "tool" and "parts" not in item:
        return [tool_result(item.get("content"), item.get("tool_call_id"))]

    extra = item["additional_kwargs"] if isinstance(item.get("additional_kwargs"), dict) else {}
    if role == "assistant":
        # LangChain's `response_metadata` may repeat the provider's whole reply, with the calls that are read below.
        refuse_hidden_calls(item, {*_KEYS_READ, "response_metadata"})
        if "tool_call" in str(item.get("type")):
            raise unknown("message", item)
    calls = _calls(item) or _calls(extra)
    parts = [*read_parts(item.get("content")), *read_parts(item.get("parts")), *read_parts(item.get("refusal"))]
    if calls:  # LangChain repeats each call in the content, as the provider wrote it
        parts = [part for part in parts if not (isinstance(part, ToolCall) and _is_among(part, calls))]
    return _grouped(role, [*parts, *calls])


def _calls(item: dict[str, Any]) -> list[ToolCall]:
    listed = [*as_list(item.get("tool_calls") or None), *as_list(item.get("invalid_tool_calls") or None)]
    return [read_call(call) for call in listed or as_list(item.get("function_call") or None)]


def _is_among(call: ToolCall, calls: list[ToolCall]) -> bool:
    return any(call.name == other.name and call.id == other.id for other in calls)


def _grouped(role: str, parts: Iterable[Part]) -> list[Message]:
    """One turn, with the tools' results that it holds as messages of their own."""
    texts, calls, others = [], [], []
    for part in parts:
        if isinstance(part, ToolCall):
            calls.append(part)
        elif isinstance(part, Message):
            others.append(part)
        elif part:
            texts.append(part)
    if calls and role != "assistant":
        raise InvalidTrace(f"a {role} message holds a call of `{shorten(calls[0].name, 40)}`")
    turn = [Message(role, "\n\n".join(texts), tuple(calls))] if texts or calls or not others else []
    return [*turn, *others] if role == "assistant" else [*others, *turn]
