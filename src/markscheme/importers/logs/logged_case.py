"""Makes a case and its logged answer from a conversation."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from markscheme.core import limits
from markscheme.core.jsontext import digest, dumps
from markscheme.core.messages import Message
from markscheme.core.text import without_surrogates
from markscheme.core.traces import last_answer
from markscheme.core.traces.parts import ATTACHMENT
from markscheme.core.traces.tool_calls import answered_calls
from markscheme.importers.logs.log_formats import LoggedConversation, Skipped
from markscheme.importers.logs.masking import Masker
from markscheme.spec.cases import is_free_field_name

_LONGEST_ID = 100
_ROOM_FOR_KEYS = 1000  # characters of a line that are kept for the id and the graders
_QUESTION_KEYS = ("input", "system_prompt", "expected")


@dataclass(frozen=True)
class LoggedCase:
    id: str
    key: str  # the same for duplicates
    case: dict[str, Any]  # both without their `id`, and not yet masked
    answer: dict[str, Any]
    answer_is_expected: bool


def question_key(case: Mapping[str, Any]) -> str:
    """The same for records that ask the same."""
    return digest({key: case[key] for key in _QUESTION_KEYS if case.get(key) is not None})


def make_case(logged: LoggedConversation, mask: bool) -> LoggedCase:
    """The last user message that was answered is the question. Raises Skipped."""
    messages = _with_call_ids(logged.messages)
    while messages and messages[-1].role in ("user", "system"):
        messages.pop()
    questions = [position for position, message in enumerate(messages) if message.role == "user"]
    if not messages:
        raise Skipped("it has no answer")
    if not questions and messages[0].role == "system":  # as in many OpenAI Evals files
        questions = [max(position for position, message in enumerate(messages) if message.role == "system")]
    if not questions or not messages[questions[-1]].text.strip():
        raise Skipped("it has no question")
    asked = messages[: questions[-1] + 1]
    turn = messages[questions[-1] :]
    if any(ATTACHMENT in message.text.split("\n\n") for message in asked if message.role == "user"):
        raise Skipped("its question has an image, a sound or a file")

    case = _question(asked) | _about(logged)
    answer = {"answer": without_surrogates(last_answer(turn)), **logged.facts}
    if not logged.answer_is_expected:
        # This turn alone: another variant is given the earlier calls as input, and does not make them.
        answer["trace"] = [message.to_json() for message in turn]
    if len(answer["answer"]) > limits.ANSWER_CHARS or len(dumps([case, answer])) > limits.LINE_CHARS - _ROOM_FOR_KEYS:
        raise Skipped("it is over the limit for an answer or a line")
    id = as_id(logged.id)
    question = {key: case.get(key) for key in _QUESTION_KEYS}
    if mask:  # the key and the id are written too, so neither may give a value away
        question = {
            key: _masked_text(value) if isinstance(value, str) else Masker().masked(value)
            for key, value in question.items()
        }
        id = _masked_text(id) if id and "@" in id else id  # an id of digits is no phone number
    key = question_key(question)
    return LoggedCase(id or key[:12], key, case, answer, logged.answer_is_expected)


@lru_cache(16)  # most records have one system prompt
def _masked_text(text: str) -> str:
    return str(Masker().masked(text))


def _about(logged: LoggedConversation) -> dict[str, Any]:
    about: dict[str, Any] = {}
    if logged.expected not in (None, []):
        about["expected"] = logged.expected
    written = (part for tag in logged.tags for part in (tag.split(",") if isinstance(tag, str) else [tag]))
    tags = list(dict.fromkeys(filter(None, map(as_id, written))))
    if tags:
        about["tags"] = tags
    if logged.time:
        about["time"] = logged.time
    for key, value in logged.metadata.items():
        if _is_field_name(key) and not isinstance(value, dict | list):
            about[key] = value
        else:
            about.setdefault("metadata", {})[key] = value
    return about


@lru_cache(4096)
def _is_field_name(key: str) -> bool:
    """Whether a template can name it, and it means nothing else in a case."""
    return key.isidentifier() and key not in ("system_prompt", "time", "metadata") and is_free_field_name(key)


def _question(asked: list[Message]) -> dict[str, Any]:
    """One system prompt at the start becomes a field, so that a variant can use it or bring its own."""
    fields = {}
    if len(asked) > 1 and [message.role == "system" for message in asked] == [True] + [False] * (len(asked) - 1):
        fields = {"system_prompt": asked[0].text}
        asked = asked[1:]
    return {"input": asked[0].text if len(asked) == 1 else [message.to_json() for message in asked], **fields}


def _with_call_ids(messages: list[Message]) -> list[Message]:
    """Numbers the calls. Providers need ids, some formats have none, and random ones would hide duplicates."""
    calls = (call for message in messages for call in message.tool_calls)
    ids = {id(call): f"call_{number}" for number, call in enumerate(calls, 1)}
    answered = answered_calls(messages)
    return [
        dataclasses.replace(
            message,
            tool_calls=tuple(dataclasses.replace(call, id=ids[id(call)]) for call in message.tool_calls),
            tool_call_id=ids.get(id(answered.get(position))),
        )
        for position, message in enumerate(messages)
    ]


def as_id(value: Any) -> str | None:
    name = str(value).strip() if isinstance(value, str | int) else ""
    return name if name.isprintable() and 0 < len(name) <= _LONGEST_ID else None
