"""Finds the conversation in one record of a log, whichever format it has."""

from dataclasses import dataclass, field
from typing import Any

from markscheme.core.jsontext import as_text
from markscheme.core.messages import Message, parsed_arguments
from markscheme.core.traces.chat import is_message, read_messages, read_side
from markscheme.core.traces.parts import as_list, first, refuse_hidden_calls
from markscheme.core.traces.reader import complete, read_trace
from markscheme.core.traces.spans import conversation, read_spans

_INPUTS = ("request", "input", "prompt", "question", "query")
_OUTPUTS = ("response", "output", "completion", "answer", "output_text")
_EXPECTED = ("ideal", "expected", "expected_output", "ground_truth", "reference")
_SHAREGPT_ROLES = {"gpt": "assistant", "chatgpt": "assistant", "observation": "tool"}


class Skipped(Exception):
    """This record gives no case. The message is the reason, in words that other records can share."""


@dataclass(frozen=True)
class LoggedConversation:
    messages: list[Message]
    id: Any = None
    expected: Any = None
    answer_is_expected: bool = False  # the file has no answers, so the expected one stands in
    facts: dict[str, Any] = field(default_factory=dict)  # further keys of its answer record


def from_record(record: Any) -> LoggedConversation:
    """Raises Skipped or InvalidTrace."""
    if any(map(is_message, as_list(record))) and isinstance(record, list):
        return LoggedConversation(_chat(record))
    if not isinstance(record, dict):
        raise Skipped("it is not a record of a known format")
    if isinstance(record.get("item"), dict):  # hosted OpenAI Evals
        sample = record["sample"] if isinstance(record.get("sample"), dict) else {}
        record = {**sample, **record["item"], "response": first(sample, "output", "output_text", "choices")}
    messages, replied = _asked(record), _replied(record)
    if messages and messages[-1].role == "assistant" and replied:
        replied = replied if messages[-1].text != replied[-1].text else []  # the log gives the answer twice
    messages += replied
    expected = first(record, *_EXPECTED)
    answer_is_expected = expected not in (None, []) and bool(messages) and messages[-1].role != "assistant"
    if answer_is_expected:
        messages.append(Message("assistant", as_text(as_list(expected)[0] if "ideal" in record else expected)))
    facts = {"completeness": "partial"} if _was_cut_off(first(record, *_OUTPUTS) or record) else {}
    return LoggedConversation(complete(messages), first(record, "id", "custom_id"), expected, answer_is_expected, facts)


def from_spans(trace_id: str, items: list[Any]) -> LoggedConversation:
    """Raises InvalidTrace."""
    spans = read_spans(items)
    messages = complete(conversation(spans))
    facts: dict[str, Any] = {}
    if (seconds := max(span.end for span in spans) - spans[0].start) > 0:
        facts["latency_ms"] = round(seconds * 1000, 1)
    counts = [(span.input_tokens, span.output_tokens) for span in spans if span.is_model]
    if all(isinstance(count, int) for pair in counts for count in pair):
        facts["usage"] = dict(zip(("input_tokens", "output_tokens"), map(sum, zip(*counts, strict=True)), strict=True))
    return LoggedConversation(messages, trace_id.removeprefix("0x"), facts=facts)


def _asked(record: dict[str, Any]) -> list[Message]:
    """All the messages, or those before the answer where the record keeps that apart."""
    system = read_side(record["system"], "system") if record.get("system") else []
    if isinstance(turns := first(record, "conversations", "conversation", "messages", "contents"), list):
        return system + _chat(turns)
    traced = read_trace(record["trace"]) if record.get("trace") else []
    if any(message.role == "user" for message in traced):
        return traced
    if isinstance(record.get("instruction"), str):  # Alpaca: the input is a second part of the instruction
        parts = (as_text(part) for part in (record["instruction"], record.get("input")) if part)
        return [*system, Message("user", "\n\n".join(parts))]
    if (asked := first(record, *_INPUTS)) is None:
        raise Skipped("it is not a record of a known format")
    return system + read_side(_body(asked), "user") + traced


def _replied(record: dict[str, Any]) -> list[Message]:
    reply = record if "choices" in record else _body(first(record, *_OUTPUTS))
    if isinstance(reply, list) and reply and isinstance(reply[0], dict) and "message" in reply[0]:
        reply = {"choices": reply}
    if isinstance(reply, dict) and reply.get("error"):
        raise Skipped("the logged call failed")
    messages = read_side(reply, "assistant")
    if "tool_calls" in record and messages:
        refuse_hidden_calls({"tool_calls": record["tool_calls"]}, ())
    return messages


def _body(value: Any) -> Any:
    """Gateways and batch files wrap a request or a response in `body`, and may hold it as JSON text."""
    if isinstance(value, dict) and "body" in value:
        value = value["body"]
    parsed = parsed_arguments(value)
    return parsed if isinstance(parsed, dict) and parsed.keys() & {"messages", "choices"} else value


def _was_cut_off(reply: Any) -> bool:
    if not isinstance(reply := _body(reply), dict):
        return False
    choice = next(iter(as_list(reply.get("choices"))), reply)
    return isinstance(choice, dict) and first(choice, "finish_reason", "stop_reason") in ("length", "max_tokens")


def _chat(turns: list[Any]) -> list[Message]:
    # In a fine-tuning file, a turn with `weight: 0` is context and not an answer to learn.
    while turns and isinstance(turns[-1], dict) and turns[-1].get("weight") == 0:
        turns = turns[:-1]
        while turns and isinstance(turns[-1], dict) and "weight" not in turns[-1] and not _is_answer(turns[-1]):
            turns = turns[:-1]
        if not turns:
            raise Skipped("every answer has `weight: 0`")
    return read_messages(_from_sharegpt(turn) if isinstance(turn, dict) and "from" in turn else turn for turn in turns)


def _is_answer(turn: dict[str, Any]) -> bool:
    return first(turn, "role", "from") in ("assistant", "gpt")


def _from_sharegpt(turn: dict[str, Any]) -> dict[str, Any]:
    speaker, value = str(turn["from"]), turn.get("value")
    if speaker == "function_call":
        return {"role": "assistant", "tool_calls": as_list(parsed_arguments(value))}
    return {"role": _SHAREGPT_ROLES.get(speaker, speaker), "content": value}
