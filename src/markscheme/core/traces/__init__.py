"""Reads what an agent did, as any known library or format writes it, into `Message`s. No library is imported.

Every span, item and part is read, or is known to hold no call, or raises `InvalidTrace`.
"""

from markscheme.core.traces.chat import as_trace, read_messages, read_side
from markscheme.core.traces.parts import InvalidTrace
from markscheme.core.traces.reader import may_have_calls, read_trace, trace_difference, transcript_of
from markscheme.core.traces.tool_calls import (
    CallDifference,
    added_by_turn,
    call_text,
    calls_in,
    first_difference,
    last_answer,
    transcript,
)

__all__ = [
    "CallDifference",
    "InvalidTrace",
    "added_by_turn",
    "as_trace",
    "call_text",
    "calls_in",
    "first_difference",
    "last_answer",
    "may_have_calls",
    "read_messages",
    "read_side",
    "read_trace",
    "trace_difference",
    "transcript",
    "transcript_of",
]
