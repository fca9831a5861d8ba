"""The answer record, as a file, a function, a command or a service gives it."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python

from markscheme.core.errors import nearest
from markscheme.core.jsontext import as_text, dumps, loads, plain_json
from markscheme.core.settings import Invalid, Settings
from markscheme.core.text import listed
from markscheme.core.traces import InvalidTrace, last_answer, read_trace
from markscheme.core.traces.parts import first
from markscheme.core.values import Attempt
from markscheme.variants.base import make_attempt

Warn = Callable[[str], None]
_MOST_TOKENS = 10**12
_MOST_DOLLARS = 1e9
_INPUT_TOKENS = ("input_tokens", "prompt_tokens", "prompt_token_count", "promptTokenCount")
_OUTPUT_TOKENS = ("output_tokens", "completion_tokens", "candidates_token_count", "candidatesTokenCount")
# Logs may use these names for other things, so a value that does not fit is ignored.
_WANTED = {
    "final_state": "a JSON value",
    "reasoning": "text",
    "usage": "a mapping of `input_tokens` and `output_tokens` to whole numbers",
    "cost_usd": "a number of dollars, 0 or more",
}
OPTIONAL_FIELDS = tuple(_WANTED)
_MAY_HOLD_OBJECTS = ("trace", *OPTIONAL_FIELDS)


class TokenUsage(Settings):
    input_tokens: int = Field(ge=0, le=_MOST_TOKENS)
    output_tokens: int = Field(ge=0, le=_MOST_TOKENS)


class Evidence(Settings):
    id: str
    doc: str | None = None
    text: str


class AnswerRecord(Settings):
    id: str | None = Field(None, description="The case's id. Needed in a file of answers.")
    answer: Any = Field(description="Text. Anything else is graded as its JSON.")
    sample: int = Field(1, ge=1, description="Which repeat this is, from 1.")
    completeness: Literal["complete", "partial"] = Field("complete", description="`partial` if it was cut off.")
    evidence: list[Evidence] | None = Field(None, description="What it may cite: a list of `{id, doc, text}`.")
    trace: Any = Field(None, description="Messages or spans, as your library writes them.")
    latency_ms: float | None = Field(None, ge=0, description="How long it took.")
    final_state: Any = Field(None, description="The state that the agent left, such as its orders.")
    reasoning: str | None = Field(None, description="The model's reasoning, apart from its answer.")
    usage: TokenUsage | None = Field(None, description="`{input_tokens, output_tokens}`, for `avg_tokens`.")
    cost_usd: float | None = Field(None, ge=0, le=_MOST_DOLLARS, description="What it cost, for `avg_cost_usd`.")

    @classmethod
    def from_log(cls, data: dict[str, Any], warn: Warn) -> "AnswerRecord":
        """Logs and retrievers add fields of their own. Those are passed over, unless they look like typos."""
        known = _without_extras(data, cls)
        for key in (key for key in OPTIONAL_FIELDS if known.get(key) is not None):
            try:
                known[key] = _optional_value(key, plain_json(known[key]))
            except ValueError:
                del known[key]
                warn(f"An answer's `{key}` was ignored. It should be {_WANTED[key]}.")
        evidence = known.get("evidence")
        if isinstance(evidence, list):
            known["evidence"] = [_without_extras(e, Evidence) if isinstance(e, dict) else e for e in evidence]
        return cls.read({key: value for key, value in known.items() if value is not None or key == "answer"})

    def attempt(self, sample: int, latency_ms: float | None = None) -> Attempt:
        return make_attempt(
            "" if self.answer is None else as_text(self.answer),
            sample,
            completeness=self.completeness,
            evidence=None if self.evidence is None else [item.written() for item in self.evidence],
            trace=self.trace,
            latency_ms=latency_ms if self.latency_ms is None else self.latency_ms,
            tokens=self.usage.input_tokens + self.usage.output_tokens if self.usage else None,
            cost=self.cost_usd,
            final_state=self.final_state,
            reasoning=self.reasoning,
        )


def _without_extras(data: dict[str, Any], model: type[Settings]) -> dict[str, Any]:
    absent = [key for key in model.model_fields if key not in data and key not in OPTIONAL_FIELDS]
    for key in data:
        if key not in model.model_fields and (meant := nearest(str(key), absent, cutoff=0.82)):
            raise Invalid((key,), f"unknown key `{key}`. Did you mean `{meant}`?")
    return {key: value for key, value in data.items() if key in model.model_fields}


def _optional_value(key: str, value: Any) -> Any:
    """Raises ValueError if it does not fit."""
    numbers = [value] if key == "cost_usd" else []
    if key == "usage" and isinstance(value, dict):  # as any provider names the two, and without its other counts
        value = {"input_tokens": first(value, *_INPUT_TOKENS), "output_tokens": first(value, *_OUTPUT_TOKENS)}
        numbers = list(value.values())
    if any(isinstance(number, bool) for number in numbers):
        raise ValueError("true and false are not numbers")
    AnswerRecord.read({"answer": "", key: value})
    return value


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
