"""Reads one span: OpenTelemetry's GenAI conventions, OpenLLMetry's, OpenInference's, or a Langfuse observation."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from markscheme.core import limits
from markscheme.core.messages import Message, ToolCall, parsed_arguments
from markscheme.core.traces.chat import read_messages, read_side
from markscheme.core.traces.parts import InvalidTrace, as_list, first, tool_result, unknown

_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content", "completion")
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")


@dataclass
class Span:
    id: Any
    parent: Any
    start: float  # in seconds
    end: float
    failed: bool
    is_model: bool = False
    input: list[Message] = field(default_factory=list)
    output: list[Message] = field(default_factory=list)
    input_tokens: Any = None
    output_tokens: Any = None
    call: ToolCall | None = None  # of a tool's span, whose `output` is the result


def trace_id(data: Any) -> str | None:
    """None if this is not a span."""
    if not isinstance(data, dict) or first(data, "startTimeUnixNano", "start_time", "startTime") is None:
        return None
    found = first(data, "traceId", "trace_id") or _mapping(data.get("context")).get("trace_id")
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
    # What stands among spans is kept, so that reading it fails instead of hiding it. An empty scope holds nothing.
    return [span for item, spans in zip(value, found, strict=True) for span in spans or [item] * _is_stray(item)]


def _is_stray(item: Any) -> bool:
    return not (isinstance(item, dict) and item.keys() & {"scope", "resource", "spans", "scopeSpans"})


def read_span(data: Any) -> Span:
    if not trace_id(data):
        raise unknown("span", data)
    status = first(_mapping(data.get("status")), "code", "status_code")
    start = _seconds(first(data, "startTimeUnixNano", "start_time", "startTime"))
    span = Span(
        id=first(data, "spanId", "span_id", "id") or _mapping(data.get("context")).get("span_id"),
        parent=first(data, "parentSpanId", "parent_id", "parentObservationId", "parent_observation_id"),
        start=start,
        end=_seconds(end) if (end := first(data, "endTimeUnixNano", "end_time", "endTime")) else start,
        failed=status in (2, "ERROR", "STATUS_CODE_ERROR") or data.get("level") == "ERROR",
    )
    if "type" in data and "attributes" not in data:
        _read_observation(span, data)
    else:
        _read_attributes(span, _attributes(data.get("attributes")), data.get("name"))
    return span


def _read_observation(span: Span, data: dict[str, Any]) -> None:
    if data["type"] == "TOOL":
        _read_tool(span, data.get("name"), data.get("input"), None, data.get("output"))
    elif data["type"] == "GENERATION":
        sent, usage = _structured(data.get("input")), _mapping(first(data, "usageDetails", "usage_details", "usage"))
        if isinstance(sent, list):  # its LangChain handler lists the tools' definitions as messages
            sent = [item for item in sent if "function" not in _mapping(_mapping(item).get("content"))]
        span.is_model, span.input_tokens, span.output_tokens = True, usage.get("input"), usage.get("output")
        span.input, span.output = read_side(sent, "user"), read_side(_structured(data.get("output")), "assistant")


def _read_attributes(span: Span, values: dict[str, Any], name: Any) -> None:
    operation = first(values, "gen_ai.operation.name", "llm.request.type")
    kind = str(first(values, "openinference.span.kind", "traceloop.span.kind") or "").lower()
    if operation == "execute_tool" or kind == "tool":
        _read_tool(
            span,
            first(values, "gen_ai.tool.name", "tool.name", "traceloop.entity.name") or name,
            first(values, "gen_ai.tool.call.arguments", "input.value"),
            values.get("gen_ai.tool.call.id"),
            first(values, "gen_ai.tool.call.result", "output.value"),
        )
        return
    unlabelled = not (operation or kind) and any(
        key.startswith(("gen_ai.completion.", "gen_ai.output.")) for key in values
    )
    if operation in _MODEL_OPERATIONS or kind == "llm" or unlabelled:
        span.is_model = True
        span.input_tokens, span.output_tokens = first(values, *_INPUT_TOKENS), first(values, *_OUTPUT_TOKENS)
        system = _structured(values.get("gen_ai.system_instructions"))
        span.input = read_messages([{"role": "system", "parts": system}] if system else [])
        span.input += _messages(values, "user", "gen_ai.input.messages", "llm.input_messages.", "gen_ai.prompt.")
        span.output = _messages(
            values, "assistant", "gen_ai.output.messages", "llm.output_messages.", "gen_ai.completion."
        )


def _read_tool(span: Span, name: Any, arguments: Any, call_id: Any, result: Any) -> None:
    span.call = ToolCall(str(name), parsed_arguments(arguments), None if call_id is None else str(call_id))
    span.output = [tool_result(result, call_id)]


def _messages(values: dict[str, Any], role: str, whole: str, *prefixes: str) -> list[Message]:
    if values.get(whole):
        return read_messages(as_list(_structured(values[whole])))
    for prefix in prefixes:
        nested = _nested({key.removeprefix(prefix): item for key, item in values.items() if key.startswith(prefix)})
        if isinstance(nested, list):
            return read_messages(_indexed_message(item, role) for item in nested)
    return []


def _indexed_message(item: Any, role: str) -> Any:
    if not isinstance(item, dict):
        return item
    message = {"role": role, **item}
    if "contents" in message:
        message["content"] = message.pop("contents")
    elif isinstance(parts := _structured(item.get("content")), list) and all("type" in _mapping(x) for x in parts):
        with contextlib.suppress(InvalidTrace):  # OpenLLMetry writes parts as JSON text, but text can be JSON too
            read_messages([message | {"content": parts}])
            message["content"] = parts
    if "function_call_name" in message:
        name, arguments = message.pop("function_call_name"), message.pop("function_call_arguments_json", None)
        message["function_call"] = {"name": name, "arguments": arguments}
    return message


def _nested(flat: dict[str, Any], depth: int = 0) -> Any:
    """`{"0.message.role": "user"}` becomes `[{"role": "user"}]`. OpenInference's wrapper keys are left out."""
    if "" in flat or depth > limits.NESTING:
        return flat.get("")
    groups: dict[str, dict[str, Any]] = {}
    for key, value in flat.items():
        head, _, rest = key.partition(".")
        groups.setdefault(head, {})[rest] = value
    tree = {head: _nested(group, depth + 1) for head, group in groups.items()}
    if indexes := [head for head in tree if head.isdecimal() and len(head) < 10]:
        return [tree[head] for head in sorted(indexes, key=int)]
    if len(tree) == 1 and tree.keys() & {"message", "tool_call", "message_content"}:
        return next(iter(tree.values()))
    return tree


def _attributes(written: Any) -> dict[str, Any]:
    return written if isinstance(written, dict) else dict(_otlp_pairs(written))


def _otlp_pairs(pairs: Any) -> Iterator[tuple[str, Any]]:
    for pair in as_list(pairs):
        if "key" not in _mapping(pair):
            raise unknown("span attribute", pair)
        yield str(pair["key"]), _otlp_value(pair.get("value"))


def _otlp_value(typed: Any) -> Any:
    if not isinstance(typed, dict):
        return typed
    kind, value = next(iter(typed.items()), ("", None))
    if kind.startswith("array"):
        return [_otlp_value(item) for item in as_list(_mapping(value).get("values"))]
    if kind.startswith("kvlist"):
        return dict(_otlp_pairs(_mapping(value).get("values")))
    return parsed_arguments(value) if kind.startswith("int") else value


def _seconds(time: Any) -> float:
    """From nanoseconds, or from an ISO time."""
    try:
        return int(time) / 1e9 if str(time).isdecimal() else datetime.fromisoformat(time).timestamp()
    except (ValueError, TypeError, OverflowError):
        raise unknown("time", time) from None


def _structured(value: Any) -> Any:
    """Spans hold lists and objects as JSON text."""
    return parsed if isinstance(parsed := parsed_arguments(value), dict | list) else value


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
