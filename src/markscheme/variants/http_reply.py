"""Finds the answer record in the reply of an `http` variant, whole or streamed."""

import contextlib
from collections.abc import Mapping
from typing import Any

from markscheme.core.jsontext import as_text, loads
from markscheme.core.templates import Undefined, evaluate, names_in_expression
from markscheme.variants.event_stream import StreamError, read_events, text_of, was_cut_off
from markscheme.variants.record_fields import OPTIONAL_FIELDS

PLACES = ("answer", "evidence", "trace", "completeness")
_RECORD_KEYS = (*PLACES, "latency_ms", *OPTIONAL_FIELDS)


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
    events = read_events(text)
    bodies = [data for _, data in events]
    found: dict[str, Any] = {"completeness": "partial"} if any(map(was_cut_off, bodies)) else {}
    for body in bodies if places["answer"] == "body" else ():
        found |= {key: body[key] for key in _RECORD_KEYS if isinstance(body, dict) and body.get(key) is not None}
    for key, place in places.items():
        if "body" not in names_in_expression(place):
            found[key] = evaluate(place, {"events": bodies, "text": text, "status": status})
            continue
        by_form = (key, place) == ("answer", "body")
        values = [text_of(*event) for event in events] if by_form else [_in_event(place, body) for body in bodies]
        if not (values := [value for value in values if value is not None]):
            raise StreamError(f"no event has the {key}. Say where it is in one event, as in `{key}: body.delta`")
        found[key] = "".join(map(as_text, values)) if key == "answer" else values[-1]
    return found


def _in_event(place: str, body: Any) -> Any:
    with contextlib.suppress(Undefined):
        return evaluate(place, {"body": body})
    return None
