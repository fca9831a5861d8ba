"""Tells which shape a trace has, and reads it."""

from typing import Any

from markscheme.core.errors import Pending
from markscheme.core.messages import Message
from markscheme.core.traces.chat import read_messages
from markscheme.core.traces.parts import InvalidTrace, refuse_hidden_calls, structured, unknown
from markscheme.core.traces.span_formats import spans_in
from markscheme.core.traces.spans import conversation, read_spans
from markscheme.core.traces.tool_calls import (
    CallDifference,
    answered_calls,
    calls_in,
    first_difference,
    last_answer,
    transcript,
)
from markscheme.core.values import Attempt


def read_trace(trace: Any) -> list[Message]:
    """The messages of a trace that is JSON, as `plain_json` gives it. Raises InvalidTrace if a call could be missed.

    Their roles are `system`, `user`, `assistant` and `tool`.
    """
    trace = structured(trace)
    spans = spans_in(trace)
    if spans:
        return complete(conversation(read_spans(spans)))
    if isinstance(trace, dict) and isinstance(trace.get("messages"), list):  # a graph's state, or a request's body
        refuse_hidden_calls(trace, ("messages", "tools", "tool_choice", "toolConfig"))
        trace = trace["messages"]
    if not isinstance(trace, list):
        raise unknown("trace", trace)
    return complete(read_messages(trace))


def may_have_calls(trace: Any) -> bool:
    """Whether the trace has a tool call, or cannot be read and so could have one."""
    try:
        return bool(trace) and bool(calls_in(read_trace(trace)))
    except InvalidTrace:
        return True


def trace_difference(baseline: Any, candidate: Any) -> CallDifference | None:
    """The first tool call in which two attempts' traces differ. None too if one is absent or cannot be read."""
    try:
        return first_difference(read_trace(baseline), read_trace(candidate))
    except InvalidTrace:
        return None


def complete(messages: list[Message]) -> list[Message]:
    """A result with no call shows that a call was made and is not in the trace."""
    if None in answered_calls(messages).values():
        raise InvalidTrace("it has a tool's result, but not the call that the result answers")
    return messages


def transcript_of(attempt: Attempt) -> str:
    """Raises Pending if the attempt has no trace that can be read. A variant that crashed did nothing."""
    if attempt.trace is None and not attempt.error:
        raise Pending("missing_trace", "The attempt has no trace. Have the variant return one.")
    messages = read_trace([] if attempt.trace is None else attempt.trace)
    has_reply = messages and messages[-1].role == "assistant" and messages[-1].text
    if attempt.answer.strip() and not has_reply and attempt.answer != last_answer(messages):
        messages.append(Message("assistant", attempt.answer))  # many agents return only the steps before their reply
    return transcript(messages)
