"""A conversation once it is read: its calls, its answer, its text, and where its calls differ from another's."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from markscheme.core.jsontext import as_text, digest, dumps
from markscheme.core.messages import Message, ToolCall
from markscheme.core.text import from_difference, shorten

_LONGEST_CALL = 120  # characters shown of a call that differs


def calls_in(messages: Iterable[Message]) -> list[ToolCall]:
    return [call for message in messages for call in message.tool_calls]


def missing_calls(calls: Sequence[ToolCall], among: Sequence[ToolCall]) -> list[ToolCall]:
    """The calls that have no counterpart of their own. Two records of one call share its arguments or its id."""
    missing = list(calls)
    unused = list(among)
    for key in (_name_and_arguments, _name_and_id):
        if missing:
            missing, unused = _without(missing, unused, key), _without(unused, missing, key)
    return missing


def _name_and_arguments(call: ToolCall) -> Hashable:
    return call.name, digest(call.arguments or {})


def _name_and_id(call: ToolCall) -> Hashable:
    return call.name, call.id or id(call)


def _without(calls: list[ToolCall], others: list[ToolCall], key: Callable[[ToolCall], Hashable]) -> list[ToolCall]:
    unmatched = Counter(map(key, others))
    rest = []
    for call in calls:
        identity = key(call)
        unmatched[identity] -= 1
        if unmatched[identity] < 0:
            rest.append(call)
    return rest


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
            call = by_id.get(message.tool_call_id)
            if call:
                waiting.pop(id(call), None)
            elif waiting:
                call = waiting.popitem()[1]
            elif earlier:
                call = earlier.pop()
            answered[position] = call
    return answered


def last_answer(messages: Sequence[Message]) -> str:
    """The assistant's last text since the user last spoke. An earlier one answers another question."""
    for message in reversed(messages):
        if message.role == "user":
            break
        if message.role == "assistant" and message.text:
            return message.text
    return ""


def added_by_turn(history: Sequence[Message], trace: Sequence[Message]) -> list[Message]:
    """What an agent said and did in reply to the last message of `history`. Its trace may repeat the history.

    An agent may reword the user's message, and may add user messages of its own. So the turn begins after a user
    message before which there is no new call: one with the user's words if there is one, or else the last.
    """
    new_calls = {id(call) for call in missing_calls(calls_in(trace), calls_in(history))}
    question = history[-1].text if history else ""
    starts = []
    for position, message in enumerate(trace):
        if any(id(call) in new_calls for call in message.tool_calls):
            break
        if message.role == "user":
            starts.append(position)
    same_words = [position for position in starts if trace[position].text == question]
    after_an_answer = [position for position in starts if position == 0 or trace[position - 1].role != "tool"]
    start = max(same_words or after_an_answer, default=0)
    return [message for message in trace[start:] if message.role in ("assistant", "tool")]


def transcript(messages: Sequence[Message]) -> str:
    """As text for a person or a judge. Judges' stored calls are keyed by it, so its form must not change."""
    answered = answered_calls(messages)
    entries = []
    for position, message in enumerate(messages):
        result_of = answered.get(position)
        if result_of:
            entries.append(f"tool {result_of.name} returns: {message.text}")
        elif message.text or not message.tool_calls:
            entries.append(f"{message.role}: {message.text}")
        entries += [f"{message.role} calls {call_text(call)}" for call in message.tool_calls]
    # Further lines are indented, so that no text can pass for another speaker's turn.
    return "\n".join("\n  ".join(entry.splitlines()) for entry in entries)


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
        before = self._described(self.baseline, self.candidate)
        after = self._described(self.candidate, self.baseline)
        return f"step {self.step}: {after}; the baseline {before}"

    def _described(self, call: ToolCall | None, other: ToolCall | None) -> str:
        if call:
            return f"called `{_short_text(call, other)}`"
        return "made no further call" if self.step > 1 else "made no call"


def _short_text(call: ToolCall, other: ToolCall | None) -> str:
    """In a long call, what the other call shares is left out, so that the difference is not cut off."""
    text = call_text(call)
    if other and other.name == call.name and max(len(text), len(call_text(other))) > _LONGEST_CALL:
        mine = _own_arguments(call, other)
        theirs = _own_arguments(other, call)
        text = f"{call.name}({from_difference(mine, theirs, _LONGEST_CALL // 2)[0]})"
    return shorten(text, _LONGEST_CALL)


def _own_arguments(call: ToolCall, other: ToolCall) -> str:
    mine = call.arguments
    theirs = other.arguments
    if not isinstance(mine, dict) or not isinstance(theirs, dict):
        return call_text(ToolCall("", mine))[1:-1]
    differing = {key: value for key, value in mine.items() if key not in theirs or theirs[key] != value}
    text = call_text(ToolCall("", differing))[1:-1]
    return text if len(differing) == len(mine) else f"{text}, …".removeprefix(", ")


def first_difference(baseline: Iterable[Message], candidate: Iterable[Message]) -> CallDifference | None:
    """The first call with another name or other arguments. The order within one of the baseline's turns is none."""
    turns = (list(message.tool_calls) for message in baseline if message.tool_calls)
    expected: list[ToolCall] = []
    for step, call in enumerate([*calls_in(candidate), None], 1):
        expected = expected or next(turns, [])
        same = [old for old in expected if call and _is_same(old, call)]
        if same:
            expected.remove(same[0])
        elif expected or call:
            return CallDifference(step, expected[0] if expected else None, call)
    return None


def _is_same(old: ToolCall, new: ToolCall) -> bool:
    return old.name == new.name and (old.arguments or {}) == (new.arguments or {})
