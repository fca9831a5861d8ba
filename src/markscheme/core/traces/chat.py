"""Reads lists of messages, and whole requests and replies.

The forms are OpenAI's chat and Responses, Anthropic, Gemini, Bedrock's Converse, LangChain, pydantic-ai and
Vercel's AI SDK.
"""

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
    as_mapping,
    first,
    is_item,
    is_result,
    kind_of,
    read_call,
    read_parts,
    refuse_hidden_calls,
    tool_result,
    unknown,
)
from markscheme.core.traces.tool_calls import calls_in

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "request"), "user"),
    **dict.fromkeys(("assistant", "model", "ai", "aimessagechunk", "response"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_CALL_KEYS = ("tool_calls", "invalid_tool_calls", "function_call")
_KEYS_READ = {"content", "parts", "additional_kwargs", "tool_call_id", "tool_call_chunks", *_CALL_KEYS}
_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")


def read_messages(items: Iterable[Any]) -> list[Message]:
    """Messages in any known form, or in a mix of them. Raises InvalidTrace."""
    messages: list[Message] = []
    approvals = set()  # the ids of calls that waited for approval, which the Responses API then lists again
    in_reply = False  # the Responses API writes one turn as several items
    for item in items:
        if not isinstance(item, dict):
            raise unknown("message", item)
        item = _unwrapped(item)
        if _is_item(item):
            parts = list(read_parts([item]))
            if str(item.get("approval_request_id")) in approvals:
                parts = [part for part in parts if not isinstance(part, ToolCall)]
            if item["type"] == "mcp_approval_request":
                approvals.add(str(item.get("id", "")))
            added = _grouped("assistant", parts)
            if not added:
                continue
            if in_reply and added[0].role == "assistant":
                added[0] = _joined(messages.pop(), added[0])
        else:
            added = _message(item)
        messages += added
        in_reply = "type" in item and bool(added) and added[-1].role == "assistant"
    return messages


def as_trace(messages: Iterable[Message]) -> list[Any]:
    """Our own model calls as a trace, with the calls of the tools that the provider ran during a reply."""
    trace: list[Any] = []
    for message in messages:
        written = message.replay.items if message.replay else []
        try:
            whole = read_side(written, "assistant") if written else []
        except InvalidTrace:
            trace.append({"role": "assistant", "content": written})  # so that the trace is not read as free of calls
            continue
        ran_tools = len(calls_in(whole)) > len(message.tool_calls) or any(item.role == "tool" for item in whole)
        trace += [item.to_json() for item in (whole if ran_tools else [message])]
    return trace


def joined_turns(messages: Iterable[Message]) -> list[Message]:
    """For a form that writes one reply as several messages: those of the assistant that stand together become one."""
    joined: list[Message] = []
    for message in messages:
        if joined and joined[-1].role == message.role == "assistant":
            message = _joined(joined.pop(), message)
        joined.append(message)
    return joined


def _joined(earlier: Message, later: Message) -> Message:
    text = "\n\n".join(filter(None, (earlier.text, later.text)))
    return dataclasses.replace(earlier, text=text, tool_calls=earlier.tool_calls + later.tool_calls)


def is_message(value: Any) -> bool:
    """Whether this is meant as a message, readable or not."""
    if not isinstance(value, dict):
        return False
    value = _unwrapped(value)
    if _is_item(value):
        return True
    has_role = "role" in value or str(first(value, "type", "kind")).lower() in _ROLES
    return has_role and bool(value.keys() & _KEYS_READ)


def _is_item(item: dict[str, Any]) -> bool:
    return "type" in item and is_item(kind_of(item)) and ("role" not in item or not item.keys() & _KEYS_READ)


def read_side(value: Any, role: str) -> list[Message]:
    """What was sent to a model (`user`) or came back (`assistant`): text, messages, or a provider's whole body."""
    if isinstance(value, dict) and not is_message(value):
        messages = _request(value) if role == "user" else _reply(value, role)
        if messages is not None:
            return messages
        if value.keys() & _CALL_KEYS:
            value = {**value, "role": role}
    items = as_list(value)
    if any(map(is_message, items)) and not (role == "assistant" and _are_parts(items)):
        return read_messages(items)
    if isinstance(value, list) and not any(isinstance(item, dict) and "type" in item for item in value):
        refuse_hidden_calls({"output": value}, ())
        value = as_text(value) if value else None
    if value is None:
        return []
    return _grouped(role, read_parts(value)) or [Message(role)]


def _are_parts(items: list[Any]) -> bool:
    """Some kinds, such as `reasoning`, are both items and parts of a message. Text is only ever a part."""
    return any(kind_of(as_mapping(item)) in ("text", "tool_use", "thinking") for item in items)


def _request(body: dict[str, Any]) -> list[Message] | None:
    """None if this is not a request to a model."""
    sent = first(body, "messages", "contents", "input")
    if "contents" in body:  # Gemini takes a content with no role as the user's
        sent = [{"role": "user"} | item if "parts" in as_mapping(item) else item for item in as_list(sent)]
        sent = sent[0] if len(sent) == 1 else sent
    has_settings = body.keys() & {"model", "tools", *_SYSTEM_KEYS}
    if not any(map(is_message, as_list(sent))) and not (sent and has_settings):
        return None
    system = first(body, *_SYSTEM_KEYS) or first(as_mapping(body.get("config")), *_SYSTEM_KEYS)
    system = as_mapping(system).get("parts", system)
    return [*_grouped("system", read_parts(system)), *read_side(sent, "user")]


def _reply(body: dict[str, Any], role: str) -> list[Message] | None:
    """None if this is not a model's reply."""
    choices = [item for item in as_list(first(body, "choices", "candidates")) if isinstance(item, dict)]
    if choices:
        content = first(choices[0], "message", "content", "text")
        if "parts" in as_mapping(content):
            content = {"role": "model"} | content
        return [*_grounding(choices[0]), *read_side(content, role)]
    content = first(body, "messages", "contents", "output", "message")
    if is_message(as_mapping(content).get("message")):  # Bedrock's Converse
        content = content["message"]
    if any(map(is_message, as_list(content))) or (content is not None and "model" in body):
        return read_side(content, role)
    return None


def _grounding(candidate: dict[str, Any]) -> list[Message]:
    """Gemini reports its web searches beside its reply, unless it was asked to list them as parts."""
    grounding = as_mapping(first(candidate, "groundingMetadata", "grounding_metadata"))
    queries = first(grounding, "webSearchQueries", "web_search_queries")
    parts = as_list(as_mapping(candidate.get("content")).get("parts"))
    if not queries or any(first(as_mapping(part), "toolCall", "tool_call") for part in parts):
        return []
    return _grouped("assistant", [ToolCall("google_search_web", {"queries": queries}), tool_result(None, None)])


def _unwrapped(item: dict[str, Any]) -> dict[str, Any]:
    """LangChain nests a message under `kwargs` (`dumpd`) or `data` (`messages_to_dict`)."""
    if "lc" in item and isinstance(item.get("kwargs"), dict):
        return dict(item["kwargs"])
    if item.keys() == {"type", "data"} and isinstance(item["data"], dict):
        return {"type": item["type"], **item["data"]}
    return item


def _message(item: dict[str, Any]) -> list[Message]:
    role = _role(item)
    content = item.get("content")
    if role == "tool" and "parts" not in item and not (content and all(map(is_result, as_list(content)))):
        return [tool_result(content, item.get("tool_call_id"))]

    extra = as_mapping(item.get("additional_kwargs"))
    if role == "assistant":
        # LangChain's `response_metadata` may repeat the provider's whole reply, with the calls that are read below.
        refuse_hidden_calls(item, {*_KEYS_READ, "response_metadata"})
        if "tool_call" in str(item.get("type")):
            raise unknown("message", item)
    parts: list[Part] = []
    if any(kind_of(as_mapping(note)) == "url_citation" for note in as_list(item.get("annotations"))):
        parts += [ToolCall("web_search"), tool_result(None, None)]  # chat completions show a search only by these
    for written in (extra.get("tool_outputs"), content, item.get("parts"), item.get("refusal")):
        parts += read_parts(written)
    # LangChain and OpenInference list each call twice: apart, and in the content as the provider wrote it.
    listed = _listed_calls(item) or _listed_calls(extra)
    answered = {part.tool_call_id for part in parts if isinstance(part, Message)} - {None}
    listed = [call for call in listed if call.id not in answered]
    repeated = {(call.name, call.id) for call in listed}
    parts = [part for part in parts if not (isinstance(part, ToolCall) and (part.name, part.id) in repeated)]
    messages = _grouped(role, [*parts, *listed])
    only_notes = role != "assistant" and not parts and (content or item.get("parts"))
    return messages if messages or only_notes else [Message(role)]


def _role(item: dict[str, Any]) -> str:
    written = first(item, "role", "type", "kind")
    if written is None and "parts" in item:
        written = "user"  # Gemini's default
    role = _ROLES.get(str(written).lower())
    if role is None and "role" in item:
        raise unknown("role", f"`{written}`")
    if role is None or ("role" not in item and not item.keys() & _KEYS_READ):
        raise unknown("message", item)
    return role


def _listed_calls(item: dict[str, Any]) -> list[ToolCall]:
    listed = [*as_list(item.get("tool_calls") or None), *as_list(item.get("invalid_tool_calls") or None)]
    return [read_call(call) for call in listed or as_list(item.get("function_call") or None)]


def _grouped(role: str, parts: Iterable[Part]) -> list[Message]:
    """The messages that these parts make. A tool's result is a message of its own.

    A result within the assistant's message comes from a tool that the provider ran. What follows it is a new turn.
    """
    messages: list[Message] = []
    texts: list[str] = []
    calls: list[ToolCall] = []

    def end_turn() -> None:
        if texts or calls:
            messages.append(Message(role, "\n\n".join(texts), tuple(calls)))
        texts.clear()
        calls.clear()

    for part in parts:
        if isinstance(part, ToolCall):
            if role != "assistant":
                raise InvalidTrace(f"a {role} message holds a call of `{shorten(part.name, 40)}`")
            calls.append(part)
        elif isinstance(part, Message):
            if role == "assistant":
                end_turn()
            messages.append(part)
        elif part:
            texts.append(part)
    end_turn()
    return messages
