"""Puts the spans of one attempt together as one conversation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from markscheme.core.jsontext import digest
from markscheme.core.messages import Message
from markscheme.core.text import shorten
from markscheme.core.traces.parts import UNNAMED, InvalidTrace
from markscheme.core.traces.span_formats import Span, read_span
from markscheme.core.traces.tool_calls import calls_in, missing_calls

_SAME_MOMENT = 0.005  # seconds


def read_spans(items: Iterable[Any]) -> list[Span]:
    """The spans of models and tools, by time, with one for each call. Raises InvalidTrace if another may be one."""
    spans = [read_span(item) for item in items]
    spans = list({str(span.id or id(span)): span for span in spans}.values())  # an exporter may send a span twice
    calls = sorted((span for span in spans if span.is_model or span.call), key=lambda span: span.start)
    _refuse_unread(spans, calls)
    return _without_repeats(_without_wrappers(calls))


def _refuse_unread(spans: Sequence[Span], calls: Sequence[Span]) -> None:
    """A span of no known kind that mentions a tool or a model is explained only by a call in it or around it."""
    parents = {str(span.id): str(span.parent) for span in spans}
    around_calls: set[str | None] = {None}
    for span in calls:
        ancestor: str | None = str(span.parent)
        while ancestor not in around_calls:
            around_calls.add(ancestor)
            ancestor = parents.get(str(ancestor))
    read = {str(span.id) for span in calls}
    for span in spans:
        if span.may_hide_calls and str(span.id) not in around_calls and str(span.parent) not in read:
            raise InvalidTrace(f"the span `{shorten(span.name, 40)}` may be a call, in a convention that is not known")


def _without_wrappers(spans: Sequence[Span]) -> list[Span]:
    """A framework's span of a call may hold the SDK's span of it. The inner one is kept, unless it says less."""
    inside: dict[tuple[str, str | None], list[Span]] = defaultdict(list)
    for span in spans:
        if span.parent:
            inside[str(span.parent), span.call.name if span.call else None].append(span)
    dropped = set()
    for outer in spans:
        inner = inside.get((str(outer.id), outer.call.name if outer.call else None))
        if not inner:
            continue
        replies = _replies(inner)
        if outer.call:
            says_less = any(span.call and UNNAMED in span.call.arguments for span in inner)
        else:
            says_less = not replies or len(calls_in(replies)) < len(calls_in(outer.output))
        if not says_less:
            dropped.add(id(outer))
        elif len(inner) == 1:
            dropped.add(id(inner[0]))
    return [span for span in spans if id(span) not in dropped]


def _without_repeats(spans: Sequence[Span]) -> list[Span]:
    """Two instrumentors may record one call side by side."""
    kept = []
    open_calls: dict[str, list[list[Span]]] = defaultdict(list)  # by what they did: the records of each call
    for span in spans:
        content = _content(span)
        alike = [records for records in open_calls[content] if records[0].end >= span.start]
        records = next((records for records in alike if _is_another_record(span, records)), None)
        if records is None:
            alike.append([span])
            kept.append(span)
        else:
            records.append(span)
        open_calls[content] = alike
    return kept


def _content(span: Span) -> str:
    if span.call:
        return digest([span.call.name, span.call.arguments])
    calls = [(call.name, call.arguments or {}) for call in calls_in(span.output)]
    asked = next((message.text for message in reversed(span.input) if message.role == "user"), "")
    return digest([asked.strip(), "".join(message.text for message in span.output).strip(), calls])


def _is_another_record(span: Span, records: Sequence[Span]) -> bool:
    """Of spans that overlap and did the same. They may also be equal requests that were sent together, as votes are."""
    other = records[0]
    if span.reply_id and other.reply_id:
        return bool(span.reply_id == other.reply_id) and span.start < other.end
    if all(record.convention != span.convention for record in records):
        return True  # whatever the calls' ids, since OpenLLMetry gives the id of a call's item for the call's own
    if _call_ids(span) and _call_ids(other):
        return _call_ids(span) == _call_ids(other) and span.start < other.end
    apart = max(abs(span.start - other.start), abs(span.end - other.end))
    is_instant = other.end == other.start
    return len(records) == 1 and not is_instant and apart <= min(_SAME_MOMENT, (other.end - other.start) / 10)


def _call_ids(span: Span) -> list[str]:
    return [call.id for call in ([span.call] if span.call else calls_in(span.output)) if call.id]


def conversation(spans: Sequence[Span]) -> list[Message]:
    """The last model span repeats the history, unless that was trimmed or some calls were made apart from it."""
    models = [span for span in spans if span.is_model]
    if not models:
        raise InvalidTrace("no span records a call to a model")
    if any(not span.output and not span.failed for span in models) or not any(x.input or x.output for x in models):
        raise InvalidTrace("a model's span has no messages, so the recording of content is probably off")
    history = [*models[-1].input, *models[-1].output]
    replies = _replies(models)
    is_whole = (
        _steps(history) >= _steps(replies)
        and not missing_calls(calls_in(replies), calls_in(history))
        and not _unasked_tools(spans, history)
    )
    if not history or not is_whole:
        history = _in_order_of_time(spans, _unasked_tools(spans, [*models[0].input, *replies]))
    known = calls_in(history)
    if any(missing_calls(calls_in(span.input), known) for span in models):
        raise InvalidTrace("a model was shown a tool call that no span records")
    return history


def _replies(spans: Sequence[Span]) -> list[Message]:
    return [message for span in spans for message in span.output]


def _steps(messages: Sequence[Message]) -> int:
    return sum(message.role == "assistant" for message in messages)


def _unasked_tools(spans: Sequence[Span], messages: Sequence[Message]) -> set[int]:
    """The positions of the tools' spans that no call in these messages accounts for."""
    calls = calls_in(messages)
    unused = Counter(call.name for call in calls)
    ids = {call.id for call in calls if call.id}
    asked = {digest([call.name, call.arguments or {}]) for call in calls}

    def likeness(position: int) -> tuple[bool, bool]:
        return tools[position].id in ids, _content(spans[position]) in asked

    tools = {position: span.call for position, span in enumerate(spans) if span.call}
    unasked = set()
    for position in sorted(tools, key=likeness, reverse=True):
        call = tools[position]
        unused[call.name] -= 1
        if unused[call.name] < 0 and call.id not in ids:
            unasked.add(position)
    return unasked


def _in_order_of_time(spans: Sequence[Span], unasked_tools: set[int]) -> list[Message]:
    """Each model's reply, after what it was shown for the first time."""
    messages: list[Message] = []
    shown: Counter[tuple[str, str, str | None]] = Counter()
    replied: set[str] = set()  # the texts of the replies so far
    answered: set[str] = set()  # the ids of the calls whose results came within a reply
    is_first = True
    for position, span in enumerate(spans):
        if span.call and position in unasked_tools:
            messages += [Message("assistant", tool_calls=(span.call,)), *span.output]
        if not span.is_model:
            continue
        here: Counter[tuple[str, str, str | None]] = Counter()
        question = max((index for index, item in enumerate(span.input) if item.role == "user"), default=0)
        for index, message in enumerate(span.input):
            key = (message.role, message.text, message.tool_call_id)
            here[key] += 1
            is_new = here[key] > shown[key] and message.tool_call_id not in answered
            is_earlier_answer = index < question and not message.tool_calls and message.text not in replied
            if is_first or (is_new and (message.role != "assistant" or is_earlier_answer)):
                messages.append(message)
        shown |= here
        messages += span.output
        replied.update(message.text for message in span.output)
        answered.update(message.tool_call_id for message in span.output if message.tool_call_id)
        is_first = False
    return messages
