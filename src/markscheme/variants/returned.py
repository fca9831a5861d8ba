"""Makes an answer record from what a user's function returned."""

import dataclasses
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from markscheme.core.errors import nearest
from markscheme.core.jsontext import dumps, loads, plain_json
from markscheme.core.text import listed
from markscheme.core.traces import InvalidTrace, last_answer, read_trace
from markscheme.variants.base import AnswerRecord
from markscheme.variants.record_fields import OPTIONAL_FIELDS, Warn

_MAY_HOLD_OBJECTS = ("trace", *OPTIONAL_FIELDS)


class NotAnAnswer(Exception):
    """The value is of no kind that holds an answer."""


def returned_record(value: Any, warn: Warn) -> AnswerRecord:
    """From a record, a list of messages, or a graph's state with `messages`. Raises ValueError or NotAnAnswer."""
    if isinstance(value, list) or (isinstance(value, dict) and "messages" in value and "answer" not in value):
        return _from_messages(plain_json(value))
    if isinstance(value, dict):
        if "answer" not in value and not nearest("answer", map(str, value), cutoff=0.82):  # a typo is named below
            raise NotAnAnswer(f"it is a mapping with no `answer`. It has: {listed(list(map(str, value)))}.")
        objects = {key: value[key] for key in _MAY_HOLD_OBJECTS if key in value}
    elif isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        # Not dumped with the record: a field typed as a library's base class would lose its subclasses' tool calls.
        objects = {key: getattr(value, key) for key in _MAY_HOLD_OBJECTS if hasattr(value, key)}
    else:
        raise NotAnAnswer(f"it is {type(value).__name__}.")
    data = loads(dumps(to_jsonable_python(value, exclude=set(objects))))
    if "trace" in objects:
        objects["trace"] = plain_json(objects["trace"])
    return AnswerRecord.from_log(data | objects, warn)


def _from_messages(trace: Any) -> AnswerRecord:
    try:
        messages = read_trace(trace)
    except InvalidTrace as invalid:
        raise NotAnAnswer(f"it is {type(trace).__name__}, and not a trace: {invalid.cause}.") from None
    if not any(message.role == "assistant" for message in messages):
        raise NotAnAnswer(f"it is {type(trace).__name__}, with no message of the assistant.")
    return AnswerRecord(answer=last_answer(messages), trace=trace)
