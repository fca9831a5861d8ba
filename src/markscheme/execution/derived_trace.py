"""Makes a trace from an agent's model calls, for an agent that returns none."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from markscheme.core.messages import Message
from markscheme.core.traces import InvalidTrace, read_side
from markscheme.execution.calls import UsedCall
from markscheme.models.shapes import CONVERSATION_FIELDS
from markscheme.models.streams import whole_body


@dataclasses.dataclass(frozen=True)
class _Step:
    """What one call added to its conversation."""

    call: UsedCall
    body: dict[str, Any]
    asked: list[Message]  # what was sent after the model last spoke
    replied: list[Message]

    @property
    def uses_tools(self) -> bool:
        has_results = any(message.role == "tool" for message in self.asked)
        has_calls = any(message.tool_calls for message in self.replied)
        return has_results or (has_calls and not _is_structured_output(self.body))


def derived_trace(calls: Sequence[UsedCall], answer: str) -> list[Any] | None:
    """Every step that used a tool, and the one that gave the answer. None if no conversation was seen.

    Other calls, such as a title, a guard or a rewritten query, are left out.
    """
    try:
        steps = [step for step in map(_step, calls) if step]
    except (InvalidTrace, ValueError) as error:
        return [{"unreadable_trace": str(error)}]  # it could hold a call, so the checks that need it are pending
    if not steps:
        return None

    main = _giving_the_answer(steps, answer)
    messages: list[Message] = []
    requests_shown = set()
    for step in steps:
        if step is not main and not step.uses_tools:
            continue
        if step.call.record.get("request") not in requests_shown:
            # Results in the first request answer calls of the case's history, which are not this attempt's doing.
            messages += [message for message in step.asked if messages or message.role != "tool"]
        requests_shown.add(step.call.record.get("request"))
        messages += step.replied
    return [dataclasses.replace(message, original=None).to_json() for message in messages]


def _step(call: UsedCall) -> _Step | None:
    request = call.request
    http = call.reply.http
    if not request or not http or http["status"] >= 300 or "embed" in request.url.rpartition("/")[2].lower():
        return None
    field = next((name for name in CONVERSATION_FIELDS if name in request.body), None)
    if field is None:
        return None

    sent = request.body[field]
    if isinstance(sent, list):  # only the end is read, so that a long conversation takes no longer for each call
        spoken = [position for position, item in enumerate(sent) if _is_the_models(item)]
        sent = sent[max(spoken, default=-1) + 1 :]
    asked = read_side({"model": request.model, field: sent}, "user") if sent else []
    replied = read_side(whole_body(http["content_type"], http["body"]), "assistant")
    return _Step(call, request.body, [message for message in asked if message.role != "system"], replied)


def _is_the_models(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    if "role" in item:
        return item["role"] in ("assistant", "model")
    kind = str(item.get("type", ""))  # an item of the Responses API
    return bool(kind) and not kind.endswith(("_output", "_response"))


def _is_structured_output(body: dict[str, Any]) -> bool:
    """The request offers one tool and demands it by name. That is a way to get JSON, and no choice of the model's."""
    choice = body.get("tool_choice")
    by_name = isinstance(choice, dict) and ("name" in choice or "function" in choice)
    return by_name and len(body.get("tools") or ()) == 1


def _giving_the_answer(steps: list[_Step], answer: str) -> _Step | None:
    """The step with the longest text that is in the answer. With none, the agent may have reworded its model's."""
    answer = answer.strip()
    best = None
    longest = 0
    for step in steps:
        text = step.call.reply.text.strip()
        shared = len(text) if text in answer else len(answer) if answer in text else 0
        if shared and shared >= longest:
            best = step
            longest = shared
    if best and 2 * longest >= len(answer):
        return best
    with_tools = [step for step in steps if step.body.get("tools") and not _is_structured_output(step.body)]
    if with_tools:
        return with_tools[-1]
    return max(steps, key=lambda step: len(step.call.reply.text))
