"""Puts the spans of one attempt together as one conversation."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from markscheme.core.jsontext import digest
from markscheme.core.messages import Message, ToolCall
from markscheme.core.traces.calls import calls_in
from markscheme.core.traces.parts import InvalidTrace
from markscheme.core.traces.span_formats import Span, read_span


def read_spans(items: Iterable[Any]) -> list[Span]:
    """The spans of models and tools, by time. Where two instrumentations record one call, the inner span is kept."""
    spans = [span for span in map(read_span, items) if span.is_model or span.call]
    spans = list({str(span.id or id(span)): span for span in spans}.values())  # an exporter may send a span twice
    repeated = {(str(span.parent), span.call and span.call.name) for span in spans if span.parent and span.output}
    inner = [span for span in spans if (str(span.id), span.call and span.call.name) not in repeated]
    return sorted(inner, key=lambda span: span.start)


def conversation(spans: Sequence[Span]) -> list[Message]:
    """The last model span repeats the history, unless that was trimmed or another agent made some of the calls."""
    models = [span for span in spans if span.is_model]
    if not models:
        raise InvalidTrace("no span records a call to a model")
    if any(not span.output and not span.failed for span in models) or not any(x.input or x.output for x in models):
        raise InvalidTrace("a model's span has no messages, so the recording of content is probably off")
    history = [*models[-1].input, *models[-1].output]
    asked = calls_in(_replies(models))
    if not history or _counted(asked) - _counted(calls_in(history)) or _other_tools(spans, calls_in(history)):
        history = _in_order_of_time(spans, _other_tools(spans, [*calls_in(models[0].input), *asked]))
    known = _counted(calls_in(history))
    if any(_counted(calls_in(span.input)) - known for span in models):
        raise InvalidTrace("a model was shown a tool call that no span records")
    return history


def _replies(models: Sequence[Span]) -> list[Message]:
    return [message for span in models for message in span.output]


def _counted(calls: Iterable[ToolCall]) -> Counter[tuple[str, str]]:
    return Counter((call.name, digest(call.arguments or {})) for call in calls)


def _other_tools(spans: Sequence[Span], calls: Sequence[ToolCall]) -> set[int]:
    """The positions of the tools' spans that none of these calls accounts for."""
    unused, ids = Counter(call.name for call in calls), {call.id for call in calls if call.id}
    tools = [(position, span.call) for position, span in enumerate(spans) if span.call]
    others = set()
    for position, call in sorted(tools, key=lambda tool: tool[1].id not in ids):
        unused[call.name] -= 1
        if unused[call.name] < 0 and call.id not in ids:
            others.add(position)
    return others


def _in_order_of_time(spans: Sequence[Span], other_tools: set[int]) -> list[Message]:
    """Each model's reply, after what it was shown for the first time."""
    messages: list[Message] = []
    shown: Counter[tuple[str, str, str | None]] = Counter()
    is_first = True
    for position, span in enumerate(spans):
        if span.call and position in other_tools:
            messages += [Message("assistant", tool_calls=(span.call,)), *span.output]
        elif span.is_model:
            here: Counter[tuple[str, str, str | None]] = Counter()
            for message in span.input:
                here[key := (message.role, message.text, message.tool_call_id)] += 1
                if is_first or (message.role != "assistant" and here[key] > shown[key]):
                    messages.append(message)
            shown |= here
            messages += span.output
            is_first = False
    return messages
