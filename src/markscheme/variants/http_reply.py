"""Finds the answer record in the reply of an `http` variant, whole or streamed."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

from markscheme.core.jsontext import as_text, loads
from markscheme.core.templates import Undefined, evaluate, names_in_expression
from markscheme.models.streams import server_sent_events
from markscheme.variants.answer_records import OPTIONAL_FIELDS

PLACES = ("answer", "evidence", "trace", "completeness")
_RECORD_KEYS = (*PLACES, "latency_ms", *OPTIONAL_FIELDS)
_TEXT_KEYS = ("answer", "delta", "content", "text", "token", "chunk", "response", "message")
_NOT_THE_ANSWER = re.compile("think|reason|tool|function|argument|input_json|status|ping|\\.done$", re.IGNORECASE)


class StreamError(ValueError):
    """The service reported an error in its stream, or the stream has no text where it was looked for."""


def whole_reply(places: Mapping[str, str], status: int, text: str) -> dict[str, Any]:
    """`places` has the expression for each key of the record. Raises TemplateError."""
    try:
        body = loads(text)
    except ValueError:
        body = text
    found = {key: evaluate(place, {"body": body, "text": text, "status": status}) for key, place in places.items()}
    if places["answer"] == "body" and isinstance(body, dict) and "answer" in body:
        # The service speaks in answer records, with fields of its own beside ours.
        return {key: body[key] for key in _RECORD_KEYS if key in body} | found | {"answer": body["answer"]}
    return found


def streamed_reply(places: Mapping[str, str], status: int, text: str) -> dict[str, Any]:
    """`body` is each event in turn. The answer's pieces are joined; for the rest, the last event that has it counts."""
    events = _read_events(text)
    bodies = [data for _, data in events]
    found: dict[str, Any] = {"completeness": "partial"} if any(map(_was_cut_off, bodies)) else {}
    for body in bodies if places["answer"] == "body" else ():
        found |= {key: body[key] for key in _RECORD_KEYS if isinstance(body, dict) and body.get(key) is not None}
    for key, place in places.items():
        if "body" not in names_in_expression(place):
            found[key] = evaluate(place, {"events": bodies, "text": text, "status": status})
            continue
        by_form = (key, place) == ("answer", "body")
        values = [_text_of(*event) for event in events] if by_form else [_in_event(place, body) for body in bodies]
        values = [value for value in values if value is not None]
        if not values:
            raise StreamError(f"no event has the {key}. Say where it is in one event, as in `{key}: body.delta`")
        found[key] = "".join(map(as_text, values)) if key == "answer" else values[-1]
    return found


def _in_event(place: str, body: Any) -> Any:
    with contextlib.suppress(Undefined):
        return evaluate(place, {"body": body})
    return None


def _read_events(text: str) -> list[tuple[str, Any]]:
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


def _text_of(name: str, data: Any) -> str | None:
    """The piece of the answer in an event of a common form: plain text, OpenAI's, Anthropic's, or one text field."""
    if _NOT_THE_ANSWER.search(name):
        return None
    if not isinstance(data, dict):
        return data if isinstance(data, str) and name not in ("done", "end") else None
    if _NOT_THE_ANSWER.search(f"{data.get('type') or data.get('event') or ''}"):
        return None
    choices = data.get("choices")
    if isinstance(choices, list):
        return _text_of("", choices[0]) if choices else None
    pieces = (_text_of("", data[key]) for key in _TEXT_KEYS if key in data)
    return next((piece for piece in pieces if piece is not None), None)


def _was_cut_off(data: Any) -> bool:
    match data:
        case {"choices": [{"finish_reason": "length"}]} | {"delta": {"stop_reason": "max_tokens"}}:
            return True
    return isinstance(data, dict) and data.get("type") == "response.incomplete"
