"""The tool calls of a conversation, and where those of two conversations differ."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from markscheme.core.jsontext import as_text, dumps
from markscheme.core.messages import Message, ToolCall
from markscheme.core.text import shorten

_LONGEST_CALL = 120  # characters shown of a call that differs


def calls_in(messages: Iterable[Message]) -> list[ToolCall]:
    return [call for message in messages for call in message.tool_calls]


def answered_calls(messages: Sequence[Message]) -> dict[int, ToolCall | None]:
    """For the position of each tool's result, its call: by id, or else the first of the last turn that has none."""
    by_id: dict[str | None, ToolCall] = {}
    waiting: dict[int, ToolCall] = {}
    earlier: list[ToolCall] = []  # unanswered calls of the turns before
    answered: dict[int, ToolCall | None] = {}
    for position, message in enumerate(messages):
        if message.tool_calls:
            earlier += waiting.values()
            waiting = {id(call): call for call in reversed(message.tool_calls)}
            by_id.update((call.id, call) for call in message.tool_calls if call.id)
        elif message.role == "tool":
            if call := by_id.get(message.tool_call_id):
                waiting.pop(id(call), None)
            else:
                call = waiting.popitem()[1] if waiting else earlier.pop() if earlier else None
            answered[position] = call
    return answered


def call_text(call: ToolCall) -> str:
    """As `refund(order_id="4471", amount=19.5)`."""
    if isinstance(call.arguments, dict):
        return f"{call.name}({', '.join(f'{key}={as_text([value])[1:-1]}' for key, value in call.arguments.items())})"
    return f"{call.name}({'' if call.arguments is None else dumps(call.arguments)})"


@dataclass(frozen=True)
class CallDifference:
    step: int  # counts tool calls from 1
    baseline: ToolCall | None  # None where that side had made its last call
    candidate: ToolCall | None

    def __str__(self) -> str:
        before, after = (
            f"called `{_short_text(call, other)}`" if call else f"made no {'further ' * (self.step > 1)}call"
            for call, other in ((self.baseline, self.candidate), (self.candidate, self.baseline))
        )
        return f"step {self.step}: {after}; the baseline {before}"


def _short_text(call: ToolCall, other: ToolCall | None) -> str:
    """In a long call, the arguments that the other call shares are left out, so that the difference is not cut off."""
    mine, theirs = call.arguments, other.arguments if other and other.name == call.name else None
    if len(text := call_text(call)) > _LONGEST_CALL and isinstance(mine, dict) and isinstance(theirs, dict):
        differing = {key: value for key, value in mine.items() if key not in theirs or theirs[key] != value}
        if len(differing) < len(mine):
            text = call_text(ToolCall(call.name, differing)).removesuffix(")") + (", …)" if differing else "…)")
    return shorten(text, _LONGEST_CALL)


def first_difference(baseline: Iterable[Message], candidate: Iterable[Message]) -> CallDifference | None:
    """The first call with another name or other arguments. None if the two made the same calls."""
    for step, (old, new) in enumerate(zip_longest(calls_in(baseline), calls_in(candidate)), 1):
        if not (old and new and old.name == new.name and (old.arguments or {}) == (new.arguments or {})):
            return CallDifference(step, old, new)
    return None
