"""Reads what an agent did, as any known library or format writes it, into `Message`s. No library is imported."""

from markscheme.core.traces.calls import CallDifference, call_text, calls_in, first_difference
from markscheme.core.traces.objects import plain_json
from markscheme.core.traces.parts import InvalidTrace
from markscheme.core.traces.reader import may_have_calls, read_trace, trace_difference
from markscheme.core.traces.transcripts import last_answer, transcript, transcript_of

__all__ = [
    "CallDifference",
    "InvalidTrace",
    "call_text",
    "calls_in",
    "first_difference",
    "last_answer",
    "may_have_calls",
    "plain_json",
    "read_trace",
    "trace_difference",
    "transcript",
    "transcript_of",
]
