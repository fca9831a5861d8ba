"""A conversation as text for a person or a judge. Judges' stored calls are keyed by it, so its form must not change."""

from collections.abc import Sequence

from markscheme.core.errors import Pending
from markscheme.core.messages import Message
from markscheme.core.traces.calls import answered_calls, call_text
from markscheme.core.traces.reader import read_trace
from markscheme.core.values import Attempt


def transcript(messages: Sequence[Message]) -> str:
    entries, answered = [], answered_calls(messages)
    for position, message in enumerate(messages):
        if call := answered.get(position):
            entries.append(f"tool {call.name} returns: {message.text}")
        elif message.text or not message.tool_calls:
            entries.append(f"{message.role}: {message.text}")
        entries += [f"{message.role} calls {call_text(call)}" for call in message.tool_calls]
    # Further lines are indented, so that no text can pass for another speaker's turn.
    return "\n".join("\n  ".join(entry.splitlines()) for entry in entries)


def last_answer(messages: Sequence[Message]) -> str:
    """The assistant's last text since the user last spoke. An earlier one answers another question."""
    for message in reversed(messages):
        if message.role == "user":
            break
        if message.role == "assistant" and message.text:
            return message.text
    return ""


def transcript_of(attempt: Attempt) -> str:
    """Raises Pending if the attempt has no trace that can be read. A variant that crashed did nothing."""
    if attempt.trace is None and not attempt.error:
        raise Pending("missing_trace", "The attempt has no trace. Have the variant return one.")
    return transcript(read_trace([] if attempt.trace is None else attempt.trace))
