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
UNNAMED = "*args"  # among a call's arguments, the key of those whose names are not known
NOT_RECORDED = {UNNAMED: "not recorded"}

# Kinds are compared in snake case. A part with no `type`, as Gemini and Bedrock write it, has its kind as its key.
_TEXT = {"text", "input_text", "output_text", "refusal", "text_content", "structured_content", "retry_feedback"}
_MEDIA = {
    *("image", "image_url", "input_image", "audio", "audio_url", "input_audio", "output_audio", "video", "video_url"),
    *("input_video", "file", "input_file", "file_data", "inline_data", "uploaded_file", "container_upload"),
    *("document", "document_url", "search_result", "text_plain", "blob", "uri", "binary", "computer_screenshot"),
}
_CALLS = {
    *("tool_use", "server_tool_use", "mcp_tool_use"),  # Anthropic, Bedrock
    *("tool_call", "invalid_tool_call", "server_tool_call", "tool_call_chunk", "server_tool_call_chunk"),
    *("function_call", "custom_tool_call", "builtin_tool_call", "mcp_approval_request"),
}
_RESULT_ENDINGS = ("tool_result", "tool_call_response", "tool_return", "tool_response", "function_response")
_WITHOUT_CALLS = {
    *("thinking", "redacted_thinking", "reasoning", "reasoning_content", "reasoning_text", "summary_text"),
    *("compaction", "compaction_trigger", "encrypted_content", "cache_point", "fallback", "step_start", "source"),
    *("reasoning_deadline", "current_time_reminder", "configuration_update", "agent_message"),
    *("mcp_list_tools", "mcp_tool_listing", "mcp_approval_response", "additional_tools", "tool_addition"),
    *("tool_removal", "tool_availability_delta", "capability", "capability_load_delta", "model_settings_delta"),
    *("instruction_delta", "instruction_baseline"),
}
_NOTES = re.compile(r"thought(_signature)?|\w+_metadata|media_\w+")  # what Gemini writes beside a part's content

# Items of the Responses API. A tool that the provider runs has its result in the call's own item.
_ITEM_CALLS = {"program"}
_ITEM_RESULTS = {"program_output", "tool_search_output"}
_RUN_BY_PROVIDER = {"web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call"}
_ITEM_RESULT_KEYS = ("output", "outputs", "result", "results", "tools", "error")
_NOT_ARGUMENTS = {
    *_ITEM_RESULT_KEYS,
    *("type", "id", "call_id", "status", "caller", "created_by", "execution", "fingerprint", "container_id"),
    *("pending_safety_checks", "index", "agent"),
}

_NAMES_A_CALL = re.compile(r"(?:^|_)(?:tool|function|action|invocation|toolcall)s?(?:$|_)|(?:^|_)calls?$")
_CALL_NAMES = {"name", "tool", "tool_name", "toolName", "function"}
_CALL_ARGUMENTS = {"arguments", "args", "input", "tool_input", "parameters", "params"}
_CALL_IDS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id")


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
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def as_mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def structured(value: Any) -> Any:
    """A list or an object that was written as JSON text, once or twice. Any other value is returned as it is."""
    parsed = parsed_arguments(value)
    if isinstance(parsed, str) and parsed is not value:
        parsed = parsed_arguments(parsed)
    return parsed if isinstance(parsed, dict | list) else value


def snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", key).lower()


def kind_of(part: dict[str, Any]) -> str:
    return snake_case(str(first(part, "part_kind", "type", "kind") or ""))


def is_item(kind: str) -> bool:
    """Whether this is a kind of the Responses API's items that stands among messages, and is not one."""
    is_listed = kind in _WITHOUT_CALLS or kind in _ITEM_CALLS or kind in _ITEM_RESULTS
    return is_listed or kind in ("mcp_approval_request", "item_reference") or kind.endswith(("_call", "_call_output"))


def is_result(part: Any) -> bool:
    return isinstance(part, dict) and kind_of(part).endswith(_RESULT_ENDINGS)


def read_parts(content: Any) -> Iterator[Part]:
    if isinstance(content, dict) and not kind_of(content) and not holds_a_call(content):
        yield as_text(content)  # a structured answer
        return
    for part in as_list(content):
        if isinstance(part, list):
            raise unknown("message part", part)
        if not isinstance(part, dict):
            yield as_text(part)
        elif kind_of(part):
            yield from _typed_part(kind_of(part), part)
        else:
            yield from _keyed_part(part)


def _typed_part(kind: str, part: dict[str, Any]) -> Iterator[Part]:
    if kind in _TEXT:
        yield as_text(first(part, "text", "content", "refusal") or "")
    elif kind in _CALLS:
        yield read_call(part)
    elif kind.endswith(_RESULT_ENDINGS) or (kind == "retry_prompt" and part.get("tool_name")):
        yield _result_part(part)
    elif kind.endswith("_call_output") or kind in _ITEM_RESULTS:
        yield tool_result(first(part, *_ITEM_RESULT_KEYS), first(part, "call_id", "id"))
    elif kind.endswith("_call") or kind in _ITEM_CALLS:
        yield from _built_in_call(kind, part)
    elif kind == "user_prompt":
        yield from read_parts(part.get("content"))
    elif kind in ("retry_prompt", "speech"):
        yield as_text(first(part, "content", "transcript") or ATTACHMENT)
    elif kind == "system_prompt":
        yield Message("system", as_text(part.get("content")))
    elif kind == "non_standard":  # LangChain's wrapper of a provider's own block
        yield from read_parts([part.get("value")])
    elif kind == "item_reference":
        # The item is on the provider's server. Only its id says that it is a message or reasoning.
        if not str(part.get("id")).startswith(("msg_", "rs_")):
            raise InvalidTrace(f"it refers to the stored item `{shorten(str(part.get('id')), 40)}`, and lacks that")
    elif kind in _MEDIA:
        yield ATTACHMENT
    elif kind not in _WITHOUT_CALLS:
        raise InvalidTrace(f"`{shorten(kind, 40)}` is not a known kind of message part")


def _keyed_part(part: dict[str, Any]) -> Iterator[Part]:
    """A part of Gemini or of Bedrock's Converse, where the key that is set says what it is."""
    for key, value in part.items():
        kind = snake_case(key)
        if value is None or kind in _WITHOUT_CALLS or _NOTES.fullmatch(kind):
            continue
        if kind == "text":
            yield "" if part.get("thought") else as_text(value)
        elif kind in _CALLS:
            yield read_call(value)
        elif kind.endswith(_RESULT_ENDINGS) and isinstance(value, dict):
            yield _result_part(value)
        elif kind == "executable_code":
            yield ToolCall("code_execution", value)
        elif kind == "code_execution_result":
            yield tool_result(value, None)
        elif kind == "citations_content":
            yield from read_parts(as_mapping(value).get("content"))
        elif kind == "guard_content":
            yield as_text(as_mapping(as_mapping(value).get("text")).get("text", ATTACHMENT))
        elif kind == "audio_transcription":
            yield as_text(as_mapping(value).get("text") or "")
        elif kind in _MEDIA:
            yield ATTACHMENT
        else:
            raise unknown("message part", {key: value})


def _built_in_call(kind: str, item: dict[str, Any]) -> Iterator[Part]:
    """A call of one of the Responses API's own tools, such as `web_search_call`."""
    call_id = first(item, "approval_request_id", "call_id", "id")
    if "name" in item:
        call = read_call(item | {"call_id": call_id})
    elif "id" not in item and "call_id" not in item and "arguments" not in item and "status" not in item:
        raise unknown("tool call", item)
    else:
        arguments = {key: value for key, value in item.items() if value and key not in _NOT_ARGUMENTS}
        arguments |= as_mapping(structured(arguments.pop("arguments", None)))
        call = ToolCall(kind.removesuffix("_call"), arguments, None if call_id is None else str(call_id))
    yield call
    if kind in _RUN_BY_PROVIDER:
        is_image = kind == "image_generation_call"
        yield tool_result(ATTACHMENT if is_image else first(item, *_ITEM_RESULT_KEYS, "status"), call.id)


def read_call(data: Any) -> ToolCall:
    call = as_mapping(first(as_mapping(data), "function", "custom") or data)
    name = first(call, "name", "tool_name", "toolName")
    if name is None and isinstance(first(call, "tool_type", "toolType"), str):  # a tool that Gemini runs
        name = first(call, "tool_type", "toolType").lower()
    if not isinstance(name, str) or not name:
        raise unknown("tool call", data)
    arguments = first(call, "arguments", "args", "input", "parameters", "server_tool_call")
    if not arguments and first(call, "partial_args", "partialArgs"):
        arguments = NOT_RECORDED
    call_id = first(data, *_CALL_IDS)
    return ToolCall(name, parsed_arguments(structured(arguments or None)), None if call_id is None else str(call_id))


def _result_part(part: dict[str, Any]) -> Message:
    content = first(part, "content", "response", "result", "output", "server_tool_call_response")
    return tool_result(content, first(part, *_CALL_IDS))


def tool_result(content: Any, call_id: Any) -> Message:
    """A tool may return anything, so nothing in its result is refused."""
    pieces = [_result_piece(part) for part in content] if isinstance(content, list) else []
    if pieces and None not in pieces:
        text = "\n\n".join(filter(None, pieces))
    else:
        text = "" if content is None else as_text(content)
    return Message("tool", text, tool_call_id=None if call_id is None else str(call_id))


def _result_piece(part: Any) -> str | None:
    """None unless this is a content part, as opposed to an item of a list that the tool returned."""
    if not isinstance(part, dict):
        return None
    if kind_of(part) in _MEDIA:
        return ATTACHMENT
    if kind_of(part) in _TEXT and "text" in part:
        return as_text(part["text"])
    if part.keys() in ({"text"}, {"json"}):  # Bedrock
        return as_text(first(part, "text", "json"))
    return None


def refuse_hidden_calls(data: Mapping[str, Any], read: Collection[str]) -> None:
    """Users and libraries add keys of their own. Those are ignored, unless one could hold a call."""
    for key, value in data.items():
        if key in read or not value or not isinstance(value, str | dict | list):
            continue
        if _NAMES_A_CALL.search(snake_case(key)) or holds_a_call(value):
            raise InvalidTrace(f"the key `{shorten(key, 40)}` may hold a tool call, in a form that is not known")


def holds_a_call(value: Any) -> bool:
    if isinstance(value, dict):
        if value.keys() & _CALL_NAMES and value.keys() & _CALL_ARGUMENTS:
            return True
        if first(value, "tool_calls", "toolCalls", "function_call", "functionCall"):
            return True
        value = list(value.values())
    return isinstance(value, list) and any(map(holds_a_call, value))
