"""Reads what an agent did, as any known library or format writes it, into `Message`s. No library is imported."""

from markscheme.core.traces.calls import CallDifference, calls_in, first_difference
from markscheme.core.traces.objects import plain_json
from markscheme.core.traces.parts import InvalidTrace
from markscheme.core.traces.reader import read_trace
from markscheme.core.traces.transcripts import transcript, transcript_of

__all__ = [
    "CallDifference",
    "InvalidTrace",
    "calls_in",
    "first_difference",
    "plain_json",
    "read_trace",
    "transcript",
    "transcript_of",
]
