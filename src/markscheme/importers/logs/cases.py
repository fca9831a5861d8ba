"""Makes a case and its logged answer from a conversation."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from markscheme.core import limits
from markscheme.core.jsontext import digest, dumps
from markscheme.core.messages import Message
from markscheme.core.traces import last_answer
from markscheme.core.traces.calls import answered_calls
from markscheme.core.traces.parts import ATTACHMENT
from markscheme.importers.logs.conversations import LoggedConversation, Skipped

_LONGEST_ID = 100
_ROOM_FOR_KEYS = 1000  # characters of a line that are kept for the id and the graders


@dataclass(frozen=True)
class LoggedCase:
    id: str
    key: str  # the same for duplicates
    case: dict[str, Any]  # both without their `id`
    answer: dict[str, Any]
    answer_is_expected: bool


def make_case(logged: LoggedConversation) -> LoggedCase:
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
    asked, turn = messages[: questions[-1] + 1], messages[questions[-1] :]
    if any(ATTACHMENT in message.text.split("\n\n") for message in asked if message.role == "user"):
        raise Skipped("its question has an image, a sound or a file")

    case = _question(asked) | ({} if logged.expected in (None, []) else {"expected": logged.expected})
    answer = {"answer": last_answer(turn), **logged.facts}
    if not logged.answer_is_expected:
        # This turn alone: another variant is given the earlier calls as input, and does not make them.
        answer["trace"] = [message.to_json() for message in turn]
    longest = max(len(dumps(case)), len(dumps(answer)))
    if len(answer["answer"]) > limits.ANSWER_CHARS or longest > limits.LINE_CHARS - _ROOM_FOR_KEYS:
        raise Skipped("it is over the limit for an answer or a line")
    key = digest(case)
    return LoggedCase(_own_id(logged.id) or key[:12], key, case, answer, logged.answer_is_expected)


def _question(asked: list[Message]) -> dict[str, Any]:
    """One system prompt at the start becomes a field, so that a variant can use it or bring its own."""
    fields = {}
    if len(asked) > 1 and [message.role == "system" for message in asked] == [True] + [False] * (len(asked) - 1):
        fields, asked = {"system_prompt": asked[0].text}, asked[1:]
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


def _own_id(value: Any) -> str | None:
    name = str(value).strip() if isinstance(value, str | int) else ""
    return name if name.isprintable() and 0 < len(name) <= _LONGEST_ID else None
