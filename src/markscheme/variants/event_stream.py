"""Server-sent events: the frames of a streamed reply, and the text in each."""

import contextlib
import re
from typing import Any

from markscheme.core.jsontext import as_text, loads
from markscheme.models.streams import server_sent_events

_TEXT_KEYS = ("answer", "delta", "content", "text", "token", "chunk", "response", "message")
_NOT_THE_ANSWER = re.compile("think|reason|tool|function|argument|input_json|status|ping|\\.done$", re.IGNORECASE)


class StreamError(ValueError):
    """The service reported an error in its stream, or the stream has no text where it was looked for."""


def read_events(text: str) -> list[tuple[str, Any]]:
    """Each event's name and data. Data is JSON only if it is an object, or if every event's is quoted text."""
    events = server_sent_events(text)
    parsed = [_parsed(data) for _, data in events]
    quoted = all(isinstance(value, str | dict) for value in parsed)
    read = [
        (name, value if isinstance(value, dict) or quoted else data)
        for (name, data), value in zip(events, parsed, strict=True)
    ]
    for name, data in read:
        if name == "error" or (isinstance(data, dict) and (data.get("error") or data.get("type") == "error")):
            raise StreamError(f"it reports an error: {as_text(data)}")
    return read


def _parsed(data: str) -> Any:
    with contextlib.suppress(ValueError):
        return loads(data)
    return None


def text_of(name: str, data: Any) -> str | None:
    """The piece of the answer in an event of a common form: plain text, OpenAI's, Anthropic's, or one text field."""
    if _NOT_THE_ANSWER.search(name):
        return None
    if not isinstance(data, dict):
        return data if isinstance(data, str) and name not in ("done", "end") else None
    if _NOT_THE_ANSWER.search(f"{data.get('type') or data.get('event') or ''}"):
        return None
    if isinstance(choices := data.get("choices"), list):
        return text_of("", choices[0]) if choices else None
    pieces = (text_of("", data[key]) for key in _TEXT_KEYS if key in data)
    return next((piece for piece in pieces if piece is not None), None)


def was_cut_off(data: Any) -> bool:
    match data:
        case {"choices": [{"finish_reason": "length"}]} | {"delta": {"stop_reason": "max_tokens"}}:
            return True
    return isinstance(data, dict) and data.get("type") == "response.incomplete"
