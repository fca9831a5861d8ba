"""Reads the parts of one message. Only kinds that are listed here are read: any other could be a tool call."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from markscheme.core.errors import Pending
from markscheme.core.jsontext import as_text
from markscheme.core.messages import Message, ToolCall, parsed_arguments
from markscheme.core.text import shorten

Part = str | ToolCall | Message  # text, a call, or a tool's result
ATTACHMENT = "[attachment]"  # the text that stands for an image, a sound or a file

_TEXT = {"text", "input_text", "output_text", "refusal"}
_REASONING = {"thinking", "redacted_thinking", "reasoning"}
_MEDIA = {
    *("image", "image_url", "input_image", "audio", "input_audio", "video", "video_url", "file", "input_file"),
    *("document", "search_result", "text-plain", "blob", "uri", "binary", "image-url", "audio-url", "document-url"),
}
_CALL = {
    *("tool_use", "server_tool_use", "mcp_tool_use"),  # Anthropic
    *("tool_call", "invalid_tool_call", "server_tool_call", "function_call"),  # LangChain, OpenTelemetry
    *("tool-call", "builtin-tool-call"),  # pydantic-ai
}
_RESULT = ("tool_result", "tool_call_response", "tool-return")  # as endings: `web_search_tool_result` is one
_GEMINI_NOTES = re.compile(r"thought(_signature)?|\w+_metadata|media_\w+")
_NAMES_A_CALL = re.compile(r"(?:^|_)(?:tool|function|action|invocation|toolcall)s?(?:$|_)|(?:^|_)calls?$")
_CALL_NAMES = {"name", "tool", "tool_name", "toolName", "function"}
_CALL_ARGUMENTS = {"arguments", "args", "input", "tool_input", "parameters", "params"}


class InvalidTrace(Pending):
    """The trace, or a part of it, has a shape that we do not know, so its calls are not known."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            "invalid_trace",
            f"The trace cannot be read: {cause}. Return your library's own messages or spans, "
            "or OpenAI-style messages.",
        )
        self.cause = cause


def unknown(what: str, value: Any) -> InvalidTrace:
    return InvalidTrace(f"{shorten(as_text(value), 80)} is not a known kind of {what}")


def first(data: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first of these keys that is not null. Libraries write unused keys as null."""
    return next((data[key] for key in keys if data.get(key) is not None), None)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def read_parts(content: Any) -> Iterator[Part]:
    if isinstance(content, dict) and not _kind(content) and not _holds_a_call(content):
        yield as_text(content)  # a structured answer
        return
    for part in as_list(content):
        if isinstance(part, dict):
            yield from _typed_part(kind, part) if (kind := _kind(part)) else _gemini_part(part)
        elif isinstance(part, list):
            raise unknown("message part", part)
        else:
            yield as_text(part)


def _kind(part: dict[str, Any]) -> str:
    return str(first(part, "part_kind", "type", "kind") or "")


def _typed_part(kind: str, part: dict[str, Any]) -> Iterator[Part]:
    if kind in _TEXT:
        yield as_text(first(part, "text", "content", "refusal") or "")
    elif kind in _CALL:
        yield read_call(part)
    elif kind.endswith(_RESULT) or (kind == "retry-prompt" and part.get("tool_name")):
        call_id = first(part, "tool_use_id", "tool_call_id", "id")
        yield tool_result(first(part, "content", "response", "result", "output"), call_id)
    elif kind in ("user-prompt", "retry-prompt"):
        yield from read_parts(part.get("content")) if kind == "user-prompt" else [as_text(part.get("content"))]
    elif kind == "system-prompt":
        yield Message("system", as_text(part.get("content")))
    elif kind in _MEDIA:
        yield ATTACHMENT
    elif kind not in _REASONING:
        raise InvalidTrace(f"`{shorten(kind, 40)}` is not a known kind of message part")


def _gemini_part(part: dict[str, Any]) -> Iterator[Part]:
    """A part with no type: the key that is set says what it is."""
    for key, value in part.items():
        key = _snake_case(key)
        if value is None or _GEMINI_NOTES.fullmatch(key):
            continue
        if key == "text":
            yield "" if part.get("thought") else as_text(value)
        elif key == "function_call":
            yield read_call(value)
        elif key == "function_response" and isinstance(value, dict):
            yield tool_result(value.get("response"), value.get("id"))
        elif key == "executable_code":
            yield ToolCall("code_execution", value)
        elif key == "code_execution_result":
            yield tool_result(value, None)
        elif key in ("inline_data", "file_data"):
            yield ATTACHMENT
        else:
            raise unknown("message part", {key: value})


def read_call(data: Any) -> ToolCall:
    call = (first(data, "function", "custom") or data) if isinstance(data, dict) else None
    name = first(call, "name", "tool_name") if isinstance(call, dict) else None
    if call is None or not isinstance(name, str) or not name:
        raise unknown("tool call", data)
    arguments = first(call, "arguments", "args", "input", "parameters")
    call_id = first(data, "call_id", "tool_call_id", "id")
    return ToolCall(name, parsed_arguments(arguments or None), None if call_id is None else str(call_id))


def tool_result(content: Any, call_id: Any) -> Message:
    """A tool may return anything, so nothing in its result is refused."""
    pieces = []
    parts = content if isinstance(content, list) else []
    for part in parts:
        if isinstance(part, dict) and _kind(part) in _MEDIA:
            pieces.append(ATTACHMENT)
        elif isinstance(part, dict) and _kind(part) in _TEXT and "text" in part:
            pieces.append(as_text(part["text"]))
    text = "\n\n".join(pieces) if pieces and len(pieces) == len(parts) else "" if content is None else as_text(content)
    return Message("tool", text, tool_call_id=None if call_id is None else str(call_id))


def refuse_hidden_calls(data: Mapping[str, Any], read: Collection[str]) -> None:
    """Users and libraries add keys of their own. Those are ignored, unless one could hold a call."""
    for key, value in data.items():
        if key in read or not value or not isinstance(value, str | dict | list):
            continue
        if _NAMES_A_CALL.search(_snake_case(key)) or _holds_a_call(value):
            raise InvalidTrace(f"the key `{shorten(key, 40)}` may hold a tool call, in a form that is not known")


def _holds_a_call(value: Any) -> bool:
    if isinstance(value, dict):
        if value.keys() & _CALL_NAMES and value.keys() & _CALL_ARGUMENTS:
            return True
        if first(value, "tool_calls", "toolCalls", "function_call", "functionCall"):
            return True
        value = list(value.values())
    return isinstance(value, list) and any(map(_holds_a_call, value))


def _snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", key).lower()
