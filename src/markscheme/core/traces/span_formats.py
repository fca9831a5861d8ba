"""Reads one span, in any known convention.

Those are OpenTelemetry's GenAI conventions, OpenLLMetry, OpenInference, Vercel's AI SDK, MLflow and Langfuse.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from markscheme.core import limits
from markscheme.core.messages import Message, ToolCall, parsed_arguments
from markscheme.core.traces.chat import joined_turns, read_messages, read_side
from markscheme.core.traces.parts import (
    NOT_RECORDED,
    UNNAMED,
    InvalidTrace,
    as_list,
    as_mapping,
    first,
    holds_a_call,
    snake_case,
    structured,
    tool_result,
    unknown,
)

# The attributes in which conventions say what a span is, and the words that they use.
_KIND_KEYS = (
    *("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind", "llm.request.type"),
    *("ai.operationId", "langfuse.observation.type", "langsmith.span.kind", "mlflow.spanType", "mcp.method.name"),
)
_TOOL_KINDS = {"execute_tool", "tool", "ai_tool_call", "tools/call"}
_MODEL_KINDS = re.compile(
    r"chat|(text_)?completion|generate_content|responses?|llm|generation|chat_model|ai_\w+_do_(generate|stream)"
)
_KINDS_WITHOUT_CALLS = re.compile(
    r"(invoke_|create_)?(agent|workflow)|task|chain|embeddings?|retriev(al|er)|rerank(er)?|guardrail|evaluator|prompt"
    r"|parser|memory|ai_(generate|stream|embed|rerank)\w*|(tools|prompts|resources|notifications)/\w+|initialize"
)
_NAMES_A_TOOL = re.compile(r"(^|_)(tool(?!_(choice|definitions?|count|names|config))|toolcalls?|function_calls?)($|_)")
_MODEL_CONTENT = ("gen_ai.completion", "gen_ai.output.", "llm.output_messages.")
_NAMES_A_MODEL = ("gen_ai.request.model", "gen_ai.response.model", "llm.model_name")

_TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "tool_name", "tool")
_TOOL_CALL_ID = ("gen_ai.tool.call.id", "ai.toolCall.id", "tool_call.id", "tool.id", "tool_call_id")
_INPUT = (
    *("gen_ai.tool.call.arguments", "ai.toolCall.args", "ai.toolCall.input", "tool.arguments", "tool.args"),
    *("tool.input", "tool_arguments", "input.value", "traceloop.entity.input", "langfuse.observation.input"),
    *("mlflow.spanInputs", "gen_ai.prompt"),
)
_OUTPUT = (
    *("gen_ai.tool.call.result", "ai.toolCall.result", "ai.toolCall.output", "tool.result", "tool.output"),
    *("tool_response", "output.value", "traceloop.entity.output", "langfuse.observation.output"),
    *("mlflow.spanOutputs", "gen_ai.completion"),
)
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_FINISH_REASON = (
    *("gen_ai.response.finish_reasons", "llm.finish_reason", "gen_ai.completion.0.finish_reason"),
    *("ai.response.finishReason", "llm.response.finish_reason"),
)


@dataclass
class Span:
    id: Any
    parent: Any
    name: str
    start: float  # in seconds
    end: float
    failed: bool
    convention: str = ""  # tells apart two instrumentors that record one call
    kinds: set[str] = field(default_factory=set)  # what the conventions call it
    attributes: dict[str, Any] = field(default_factory=dict)
    raw_input: Any = None  # as the span holds them, whatever kind of span it is
    raw_output: Any = None
    is_model: bool = False
    input: list[Message] = field(default_factory=list)
    output: list[Message] = field(default_factory=list)
    input_tokens: Any = None
    output_tokens: Any = None
    reply_id: Any = None
    finish_reason: Any = None
    call: ToolCall | None = None  # of a tool's span, whose `output` is the result
    may_hide_calls: bool = False  # it is of no known kind, and it mentions a tool or a model


def trace_id(data: Any) -> str | None:
    """None if this is not a span."""
    if not isinstance(data, dict) or first(data, "startTimeUnixNano", "start_time", "startTime") is None:
        return None
    found = first(data, "traceId", "trace_id") or as_mapping(data.get("context")).get("trace_id")
    is_span = data.keys() & {"attributes", "spanId"} or str(data.get("type")).isupper()
    return str(found) if found and is_span else None


def spans_in(value: Any) -> list[Any]:
    """The spans of an OTLP export, a Langfuse response or a list. Empty if it is none of these."""
    if trace_id(value):
        return [value]
    if isinstance(value, dict):
        if "spanId" in value:
            return [value]
        keys = ("resourceSpans", "resource_spans", "scopeSpans", "scope_spans", "spans", "observations", "data")
        value = first(value, *keys)
    if not isinstance(value, list):
        return []
    found = [spans_in(item) for item in value]
    if not any(found):
        return []
    spans = []
    for item, inner in zip(value, found, strict=True):
        is_container = as_mapping(item).keys() & {"scope", "resource", "spans", "scopeSpans"}
        # What stands among spans is kept, so that reading it fails instead of hiding it.
        spans += inner if inner or is_container else [item]
    return spans


def read_span(data: Any) -> Span:
    if not trace_id(data):
        raise unknown("span", data)
    status = first(as_mapping(data.get("status")), "code", "status_code")
    start = first(data, "startTimeUnixNano", "start_time", "startTime")
    span = Span(
        id=first(data, "spanId", "span_id", "id") or as_mapping(data.get("context")).get("span_id"),
        parent=first(data, "parentSpanId", "parent_id", "parentObservationId", "parent_observation_id"),
        name=str(data.get("name") or ""),
        start=_seconds(start),
        end=_seconds(first(data, "endTimeUnixNano", "end_time", "endTime") or start),
        failed=status in (2, "ERROR", "STATUS_CODE_ERROR") or data.get("level") == "ERROR",
    )
    is_observation = "type" in data and "attributes" not in data
    values = _observation_attributes(data) if is_observation else _attributes(data.get("attributes"))
    span.convention = " ".join(key for key in _KIND_KEYS if key in values)
    span.raw_input = structured(first(values, *_INPUT))
    span.raw_output = structured(first(values, *_OUTPUT))

    kinds = {snake_case(str(values[key]).strip('"')) for key in _KIND_KEYS if key in values}
    span.kinds = kinds
    span.attributes = values
    if kinds & _TOOL_KINDS:
        _read_tool(span, values)
    elif any(map(_MODEL_KINDS.fullmatch, kinds)):
        _read_model(span, values)
    elif any(map(_KINDS_WITHOUT_CALLS.fullmatch, kinds)):
        pass
    elif any(key.startswith(_MODEL_CONTENT) for key in values):
        _read_model(span, values)
    elif isinstance(first(values, *_TOOL_NAME), str):
        _read_tool(span, values)
    else:
        span.may_hide_calls = _mentions_a_call(span, values, as_list(data.get("events")))
    return span


def _observation_attributes(data: dict[str, Any]) -> dict[str, Any]:
    """One of Langfuse's observations, as the attributes that its SDK would give a span."""
    usage = as_mapping(first(data, "usageDetails", "usage_details", "usage"))
    return {
        "langfuse.observation.type": data["type"],
        "langfuse.observation.input": data.get("input"),
        "langfuse.observation.output": data.get("output"),
        "gen_ai.usage.input_tokens": _tokens(usage, "input"),
        "gen_ai.usage.output_tokens": _tokens(usage, "output"),
    }


def _tokens(usage: dict[str, Any], side: str) -> int | None:
    """Langfuse counts cached and reasoning tokens apart from the rest, under names such as `input_cached_tokens`."""
    counts = [count for key, count in usage.items() if side in key.split("_") and isinstance(count, int)]
    return sum(counts) if counts else None


def _mentions_a_call(span: Span, values: dict[str, Any], events: list[Any]) -> bool:
    words = [*values, *(str(as_mapping(event).get("name")) for event in events)]
    words += [str(value) for key, value in values.items() if key.lower().endswith(("kind", "type", "operation"))]
    is_plumbing = any(key.startswith(("http.", "url.", "db.")) for key in values)
    if not is_plumbing:
        words.append(re.sub(r"\W", "_", span.name))
    if any(_NAMES_A_TOOL.search(snake_case(word)) for word in words):
        return True
    return any(key in values for key in _NAMES_A_MODEL) or holds_a_call(dict.fromkeys(values))


def _read_tool(span: Span, values: dict[str, Any]) -> None:
    name = first(values, *_TOOL_NAME, "traceloop.entity.name")
    if name is None:
        name = span.name.removeprefix("execute_tool").removeprefix("tools/call").removeprefix("ai.toolCall").strip()
    if not name:
        raise InvalidTrace("a tool's span does not name its tool")
    call_id = first(values, *_TOOL_CALL_ID)
    span.call = ToolCall(str(name), _tool_arguments(span.raw_input), None if call_id is None else str(call_id))
    span.output = [tool_result(first(values, *_OUTPUT), call_id)]


def _tool_arguments(written: Any) -> dict[str, Any]:
    """Decorators record a function's `args` and `kwargs`, and LangChain's handlers record `inputs` among the rest."""
    if written is None:
        return NOT_RECORDED
    if not isinstance(written, dict):
        return {UNNAMED: [written]} if written else {}
    if "inputs" in written and written.keys() <= {"inputs", "input_str", "tags", "metadata", "kwargs"}:
        return _tool_arguments(structured(first(written, "inputs", "input_str")))
    if "input_str" in written and written.keys() & {"tags", "metadata", "kwargs"}:
        return _tool_arguments(structured(written["input_str"]))
    if "kwargs" in written and written.keys() <= {"args", "kwargs"}:
        unnamed = {UNNAMED: written["args"]} if written.get("args") else {}
        return unnamed | as_mapping(written["kwargs"])
    if written.get("type") == "tool_call" and isinstance(written.get("args"), dict):
        return dict(written["args"])
    return written


def _read_model(span: Span, values: dict[str, Any]) -> None:
    body = as_mapping(span.raw_output)
    span.is_model = True
    span.input_tokens = first(values, *_INPUT_TOKENS)
    span.output_tokens = first(values, *_OUTPUT_TOKENS)
    span.reply_id = first(values, "gen_ai.response.id", "ai.response.id") or body.get("id")
    span.finish_reason = next(iter(as_list(structured(first(values, *_FINISH_REASON)))), None)
    span.input = _sent(values, span.raw_input)
    # An instrumentor's own list of the messages leaves out what it does not know, such as a provider's tools.
    is_whole_reply = body.get("object") == "response" or body.get("type") == "message" or "candidates" in body
    replied = [] if is_whole_reply else _replied(values)
    span.output = joined_turns(replied or read_side(span.raw_output, "assistant"))


def _sent(values: dict[str, Any], raw: Any) -> list[Message]:
    system = structured(values.get("gen_ai.system_instructions"))
    messages = read_messages([{"role": "system", "parts": system}] if system else [])
    listed = first(values, "gen_ai.input.messages", "ai.prompt.messages")
    if listed:
        return messages + joined_turns(read_messages(as_list(structured(listed))))
    if isinstance(raw, list):  # Langfuse's LangChain handler lists the tools' definitions as messages
        raw = [item for item in raw if not _is_definition(as_mapping(as_mapping(item).get("content")))]
    return messages + (_indexed(values, "user", "llm.input_messages.", "gen_ai.prompt.") or read_side(raw, "user"))


def _is_definition(content: dict[str, Any]) -> bool:
    return "function" in content or "input_schema" in content


def _replied(values: dict[str, Any]) -> list[Message]:
    if values.get("gen_ai.output.messages"):
        return read_messages(as_list(structured(values["gen_ai.output.messages"])))
    text = first(values, "ai.response.text", "ai.response.object")
    calls = structured(values.get("ai.response.toolCalls"))
    if text is not None or calls:
        return read_messages([{"role": "assistant", "content": text, "tool_calls": calls}])
    return _indexed(values, "assistant", "llm.output_messages.", "gen_ai.completion.")


def _indexed(values: dict[str, Any], role: str, *prefixes: str) -> list[Message]:
    """Messages that are written as one attribute for each value, such as `gen_ai.prompt.0.role`."""
    for prefix in prefixes:
        nested = _nested({key.removeprefix(prefix): item for key, item in values.items() if key.startswith(prefix)})
        if isinstance(nested, list):
            return joined_turns(read_messages(_indexed_message(item, role) for item in nested))
    return []


def _indexed_message(item: Any, role: str) -> Any:
    if not isinstance(item, dict):
        return item
    message = {"role": role, **item}
    parts = structured(item.get("content"))
    if "contents" in message:
        message["content"] = [_indexed_part(part) for part in as_list(message.pop("contents"))]
    elif isinstance(parts, list) and all("type" in as_mapping(part) for part in parts):
        with contextlib.suppress(InvalidTrace):  # OpenLLMetry writes parts as JSON text, but text can be JSON too
            read_messages([message | {"content": parts}])
            message["content"] = parts
    if "function_call_name" in message:
        arguments = message.pop("function_call_arguments_json", None)
        message["function_call"] = {"name": message.pop("function_call_name"), "arguments": arguments}
    return message


def _indexed_part(part: Any) -> Any:
    """OpenInference writes a call among the parts with its type under one key, and the rest under another."""
    if "tool_call" not in as_mapping(part):
        return part
    return {"type": "tool_use"} | as_mapping(part["tool_call"])


def _nested(flat: dict[str, Any], depth: int = 0) -> Any:
    """`{"0.message.role": "user"}` becomes `[{"role": "user"}]`. OpenInference's wrapper keys are left out."""
    if "" in flat or depth > limits.NESTING:
        return flat.get("")
    groups: dict[str, dict[str, Any]] = {}
    for key, value in flat.items():
        head, _, rest = key.partition(".")
        groups.setdefault(head, {})[rest] = value
    tree = {head: _nested(group, depth + 1) for head, group in groups.items()}
    indexes = [head for head in tree if head.isdecimal() and len(head) < 10]
    if indexes:
        return [tree[head] for head in sorted(indexes, key=int)]
    if len(tree) == 1 and tree.keys() & {"message", "tool_call", "message_content"}:
        return next(iter(tree.values()))
    return tree


def _attributes(written: Any) -> dict[str, Any]:
    return written if isinstance(written, dict) else dict(_otlp_pairs(written))


def _otlp_pairs(pairs: Any) -> Iterator[tuple[str, Any]]:
    for pair in as_list(pairs):
        if "key" not in as_mapping(pair):
            raise unknown("span attribute", pair)
        yield str(pair["key"]), _otlp_value(pair.get("value"))


def _otlp_value(typed: Any) -> Any:
    if not isinstance(typed, dict):
        return typed
    kind, value = next(iter(typed.items()), ("", None))
    if kind.startswith("array"):
        return [_otlp_value(item) for item in as_list(as_mapping(value).get("values"))]
    if kind.startswith("kvlist"):
        return dict(_otlp_pairs(as_mapping(value).get("values")))
    return parsed_arguments(value) if kind.startswith("int") else value


def _seconds(time: Any) -> float:
    """From nanoseconds, or from an ISO time."""
    try:
        return int(time) / 1e9 if str(time).isdecimal() else datetime.fromisoformat(time).timestamp()
    except (ValueError, TypeError, OverflowError):
        raise unknown("time", time) from None
