"""Finds the conversation in one record of a log, or in the spans of one trace, and what else the log says of it."""

import contextlib
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from markscheme.core.jsontext import as_text
from markscheme.core.messages import Message, parsed_arguments
from markscheme.core.traces import InvalidTrace, last_answer, read_messages, read_side, read_trace
from markscheme.core.traces.chat import is_message
from markscheme.core.traces.parts import as_list, as_mapping, first, refuse_hidden_calls, snake_case, structured
from markscheme.core.traces.reader import complete
from markscheme.core.traces.span_formats import Span, read_span
from markscheme.core.traces.spans import conversation, read_spans
from markscheme.importers.logs.feedback import COMMENT_KEYS, Feedback, comment_in, names_feedback, read_feedback

_INPUTS = ("request", "input", "inputs", "prompt", "question", "query", "user_input")
_OUTPUTS = ("response", "actual_output", "output", "outputs", "completion", "answer", "output_text")
_EXPECTED = ("ideal", "expected", "expected_output", "ground_truth", "reference", "reference_outputs")
_PASSAGES = (
    *("evidence", "retrieval_context", "retrieved_contexts", "retrieved_documents", "retrieved_docs", "retrieved"),
    *("contexts", "passages", "documents", "source_documents", "sources", "chunks", "context"),
)
_TIMES = ("timestamp", "time", "created_at", "start_time", "created", "ts", "date")
_SYSTEMS = ("system", "system_prompt", "system_instruction", "instructions")
_ABOUT_THE_USER = ("user_id", "user", "session_id", "conversation_id", "thread_id")
_FINISH_REASONS = ("finish_reason", "stop_reason", "done_reason", "reason")
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
_SHAREGPT_ROLES = {"gpt": "assistant", "chatgpt": "assistant", "observation": "tool"}
_RUN_TYPES = {"llm": "GENERATION", "tool": "TOOL", "retriever": "RETRIEVER"}
# What the reader of traces takes from a span.
_SPAN_KEYS = re.compile(
    r"(parent_)?(trace_|span_|observation_)?id|(start|end)_time(_unix_nano)?|context|name|kind|type|level|status"
    r"|attributes|events|input|output|usage(_details)?"
)
_spelling = lru_cache(4096)(snake_case)


class Skipped(Exception):
    """This record gives no case. The message is the reason, in words that other records can share."""


@dataclass
class LoggedConversation:
    messages: list[Message] = field(default_factory=list)
    id: Any = None
    expected: Any = None
    answer_is_expected: bool = False  # the file has no answer, so the expected one stands in
    facts: dict[str, Any] = field(default_factory=dict)  # further keys of its answer record
    tags: list[Any] = field(default_factory=list)
    time: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    feedback: list[Feedback] = field(default_factory=list)
    dropped: set[str] = field(default_factory=set)  # the record's fields that have a value and were not used


class _Fields:
    """A record's fields that are still unused, in any spelling: `expectedOutput` is `expected_output`."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.left = {key: value for key, value in record.items() if value is not None}
        self._spelled = {_spelling(key): key for key in reversed(self.left)}

    def peek(self, *names: str) -> tuple[str, Any]:
        for name in names:
            if name in self._spelled and self._spelled[name] in self.left:
                return name, self.left[self._spelled[name]]
        return "", None

    def take(self, *names: str) -> Any:
        name, value = self.peek(*names)
        if name:
            del self.left[self._spelled[name]]
        return value

    def unused(self) -> set[str]:
        return {key for key, value in self.left.items() if value not in ("", [], {})}


def from_record(record: Any) -> LoggedConversation:
    """Raises Skipped or InvalidTrace."""
    record = structured(record)
    if isinstance(record, list) and any(map(is_message, record)):
        record = {"messages": record}
    if not isinstance(record, dict):
        raise Skipped("it is not a record of a known format")
    if isinstance(record.get("item"), dict):  # hosted OpenAI Evals
        rest = {key: value for key, value in record.items() if key not in ("item", "sample")}
        sample = _Fields(as_mapping(record.get("sample")))
        reply = sample.take("output", "output_text", "choices")
        record = rest | sample.left | record["item"] | ({} if reply is None else {"response": reply})
    logged = LoggedConversation()
    fields = _Fields(record)
    logged.expected = _one_value(fields.take(*_EXPECTED), _EXPECTED + _OUTPUTS)
    if logged.expected is None and _is_example(fields):
        logged.expected = _one_value(fields.take("outputs"), _EXPECTED + _OUTPUTS)
    messages = _asked(fields, logged)
    logged.messages = _joined(messages, _replied(fields, logged))
    has_answer = bool(logged.messages) and logged.messages[-1].role not in ("user", "system")
    if logged.expected not in (None, []) and logged.messages and not has_answer:
        logged.answer_is_expected = True
        stand_in = as_list(logged.expected)[0] if "ideal" in record else logged.expected
        logged.messages.append(Message("assistant", as_text(stand_in)))
    complete(logged.messages)
    _read_the_rest(fields, logged)
    return logged


def _is_example(fields: _Fields) -> bool:
    """In LangSmith's data sets, `outputs` is what is expected. In its runs, it is the answer."""
    is_run = fields.peek("start_time", "run_type", "feedback_stats")[0] or any(map(names_feedback, fields.left))
    return bool(fields.peek("inputs")[0] and not is_run) or bool(fields.peek("dataset_id")[0])


def _asked(fields: _Fields, logged: LoggedConversation) -> list[Message]:
    """All the messages, or those before the answer where the record keeps that apart."""
    written = fields.take(*_SYSTEMS)
    system = (
        read_messages([{"role": "system", "content": as_mapping(written).get("parts", written)}]) if written else []
    )
    name, turns = fields.peek("conversations", "conversation", "messages", "contents", "turns")
    turns = structured(turns)
    if isinstance(turns, list):
        fields.take(name)
        answers = [turn for turn in turns if isinstance(turn, dict) and _is_answer(turn)]
        if answers and len(answers[-1]) > 2:  # chat products keep the thumbs with the message
            logged.feedback += _take_feedback(_Fields(answers[-1]))
            _read_reply_facts(answers[-1], logged)
        return system + _chat(turns)
    written = fields.take("trace")
    traced = read_trace(written) if written else []
    if any(message.role == "user" for message in traced):
        fields.take(*_INPUTS)
        return traced
    if isinstance(fields.peek("instruction")[1], str):  # Alpaca: the input is a second part of the instruction
        parts = (as_text(part) for part in (fields.take("instruction"), fields.take("input")) if part)
        return [*system, Message("user", "\n\n".join(parts))]
    asked = fields.take(*_INPUTS)
    if asked is None:
        raise Skipped("it is not a record of a known format")
    question, others = _main_part(asked, _INPUTS)
    _take_passages(others, logged)
    logged.metadata |= others.left
    return system + read_side(question, "user") + traced


def _replied(fields: _Fields, logged: LoggedConversation) -> list[Message]:
    name, listed = fields.peek("choices", "candidates")
    if isinstance(listed, list) and all(isinstance(item, dict) for item in listed):
        written = {name: fields.take(name)}
    else:
        written = fields.take(*_OUTPUTS)
    reply, others = _main_part(written, (*_OUTPUTS, "result", "text"))
    _take_passages(others, logged)
    logged.dropped |= {f"output.{key}" for key in others.unused()}
    if isinstance(reply, list) and reply and isinstance(reply[0], dict) and "message" in reply[0]:
        reply = {"choices": reply}
    if as_mapping(reply).get("error") or (not reply and fields.take("error")):
        raise Skipped("the logged call failed")
    _read_reply_facts(reply, logged)
    messages = read_side(reply, "assistant")
    calls = [call for call in as_list(fields.take("tools_called")) if isinstance(call, dict)]  # DeepEval
    for call in reversed(calls):
        listed = {"name": call.get("name"), "arguments": first(call, "input_parameters", "inputParameters")}
        result = {"role": "tool", "content": call.get("output")}
        messages = read_messages([{"role": "assistant", "tool_calls": [listed]}, result]) + messages
    if messages:
        refuse_hidden_calls({"tool_calls": fields.peek("tool_calls")[1]}, ())
    return messages


def _joined(asked: list[Message], replied: list[Message]) -> list[Message]:
    """A graph's output repeats its input's messages, and some logs give the answer twice."""
    said = [(message.role, message.text) for message in asked if message.role != "system"]
    repeated = [position for position, message in enumerate(replied) if message.role == "user"]
    if repeated and said and ("user", replied[repeated[-1]].text) == said[-1]:
        is_whole = len([message for message in replied[: repeated[-1] + 1] if message.role != "system"]) > len(said)
        return replied if is_whole else asked + replied[repeated[-1] + 1 :]
    if replied and said and said[-1] == ("assistant", replied[-1].text):
        return asked
    return asked + replied


def _body(value: Any) -> Any:
    """Gateways and batch files wrap a request or a response in `body`. Logs may hold messages as JSON text."""
    if isinstance(value, dict) and "body" in value:
        value = value["body"]
    parsed = structured(value)
    return parsed if _holds_messages(parsed) else value


def _holds_messages(value: Any) -> bool:
    if isinstance(value, dict) and not is_message(value):
        if value.keys() & {"choices", "candidates"} or ("model" in value and value.keys() & {"input", "output"}):
            return True
        value = structured(first(value, "messages", "contents", "output", "message", "input"))
        value = as_mapping(value).get("message", value)
    return any(is_message(item) or "parts" in as_mapping(item) for item in as_list(value))


def _main_part(value: Any, names: tuple[str, ...]) -> tuple[Any, _Fields]:
    """Chains take and give mappings, such as `{question, language}`. Gives the question or answer, and the rest."""
    value = _body(value)
    if isinstance(value, dict) and isinstance(value.get("messages"), str):
        value = value | {"messages": structured(value["messages"])}
    if isinstance(value, dict) and not _holds_messages(value):
        fields = _Fields(value)
        if isinstance(fields.peek(*names)[1], str):
            return _body(fields.take(*names)), fields
    return value, _Fields({})


def _one_value(expected: Any, names: tuple[str, ...]) -> Any:
    """The text of an expected answer that is written as `{"answer": text}` or as a message."""
    if _holds_messages(expected):
        return last_answer(read_side(expected, "assistant"))
    is_wrapped = isinstance(expected, dict) and len(expected) == 1
    return _main_part(expected, names)[0] if is_wrapped else expected


def _read_the_rest(fields: _Fields, logged: LoggedConversation) -> None:
    logged.id = fields.take("id", "custom_id", "trace_id", "request_id") or logged.id
    logged.time = _time(fields) or logged.time
    logged.tags += as_list(fields.take("tags"))
    _take_passages(fields, logged)
    about_reply = ("usage", "usage_details", *_FINISH_REASONS[:3])
    if fields.peek(*about_reply)[0]:
        _read_reply_facts({key: fields.take(key) for key in about_reply}, logged)
    for key in ("latency_ms", "cost_usd"):
        if isinstance(fields.peek(key)[1], int | float) and fields.peek(key)[1] >= 0:
            logged.facts[key] = fields.take(key)
    if fields.peek("completeness")[1] in ("complete", "partial"):
        logged.facts["completeness"] = fields.take("completeness")
    if fields.peek("final_state")[0]:
        logged.facts["final_state"] = fields.take("final_state")
    logged.feedback += _take_feedback(fields)
    for key in _ABOUT_THE_USER:
        if fields.peek(key)[0]:
            logged.metadata[key] = fields.take(key)
    for key in ("metadata", "additional_metadata", "meta", "user_metadata"):
        if isinstance(structured(fields.peek(key)[1]), dict):
            metadata = _Fields(structured(fields.take(key)))
            logged.feedback += _take_feedback(metadata)
            logged.tags += as_list(metadata.take("tags"))
            logged.metadata |= metadata.left
    logged.dropped |= fields.unused()


def _take_feedback(fields: _Fields) -> list[Feedback]:
    found: list[Feedback] = []
    for key in [key for key in fields.left if names_feedback(key) or key in ("scores", "feedback_stats", "feedbacks")]:
        written = structured(fields.left[key])
        if key in ("scores", "feedback_stats") and isinstance(written, dict):
            parts = list(written.items())
        else:
            parts = [(key, item) for item in as_list(written)]
        del fields.left[key]
        for name, part in parts:
            read = list(read_feedback(name, part))
            found += read
            if not read:  # it stays among the unused fields
                own_name = first(as_mapping(part), "name", "key") or name
                fields.left[key if own_name == key else f"{key}.{own_name}"] = part
    comment = comment_in(fields.peek(*COMMENT_KEYS)[1])
    if comment:
        fields.take(*COMMENT_KEYS)
        found.append(Feedback("comment", None, comment))
    return found


def _take_passages(fields: _Fields, logged: LoggedConversation) -> None:
    name, written = fields.peek(*_PASSAGES)
    if _add_passages(as_list(structured(written)), logged):
        fields.take(name)


def _add_passages(items: list[Any], logged: LoggedConversation) -> bool:
    """All of them or none. Passages with no id are numbered from 1, as answers cite them."""
    passages = list(logged.facts.get("evidence", []))
    for item in items:
        data = as_mapping(as_mapping(item).get("kwargs") or item)
        text = item if isinstance(item, str) else first(data, "text", "content", "page_content", "pageContent")
        if not isinstance(text, str):
            return False
        id = first(data, "id", "doc_id", "chunk_id")
        passage = {"id": str(len(passages) + 1 if id in (None, "") else id), "text": text}
        doc = first(data, "doc", "source", "title") or as_mapping(data.get("metadata")).get("source")
        if doc:
            passage["doc"] = as_text(doc)
        if passage not in passages:
            passages.append(passage)
    if items:
        logged.facts["evidence"] = passages
    return bool(items)


def _read_reply_facts(reply: Any, logged: LoggedConversation) -> None:
    """Whether it was cut off, and its tokens, wherever a provider or LangChain writes them."""
    reply = as_mapping(as_list(reply)[-1] if reply else None)
    if not reply:
        return
    inner = first(reply, "choices", "candidates", "incomplete_details", "response_metadata")
    for part in (reply, as_mapping(next(iter(as_list(inner)), None))):
        if str(_Fields(part).peek(*_FINISH_REASONS)[1]).lower() in _CUT_OFF:
            logged.facts["completeness"] = "partial"
    if "messages" in reply:
        _read_reply_facts(reply["messages"], logged)
        logged.facts.pop("usage", None)  # that of the last call alone
        return
    usage = as_mapping(first(reply, "usage_details", "usage", "usageMetadata", "usage_metadata"))
    counts = {snake_case(key): count for key, count in usage.items() if isinstance(count, int) and count >= 0}
    # Langfuse and Anthropic count cached tokens apart from the rest, and Langfuse and Gemini count reasoning apart.
    sent = [count for key, count in counts.items() if re.search("input|^prompt_token", key)]
    received = [count for key, count in counts.items() if re.search("output|^(completion|candidates|thoughts)_", key)]
    if sent and received:
        logged.facts["usage"] = {"input_tokens": sum(sent), "output_tokens": sum(received)}


def _time(fields: _Fields) -> str | None:
    """From an ISO time, or from seconds, milliseconds or nanoseconds since 1970."""
    name, written = fields.peek(*_TIMES)
    with contextlib.suppress(ValueError, TypeError, OverflowError, OSError):
        if isinstance(written, str):
            moment = datetime.fromisoformat(written)
        else:
            seconds = next(written / unit for unit in (1, 1e3, 1e6, 1e9) if written / unit < 1e11 or unit == 1e9)
            moment = datetime.fromtimestamp(seconds, UTC)
        moment.astimezone(UTC)
        fields.take(name)
        return written if isinstance(written, str) else moment.isoformat()
    return None


def as_observations(run: dict[str, Any]) -> list[dict[str, Any]]:
    """One of LangSmith's runs and those inside it, in the form of Langfuse's observations."""
    fields = _Fields(run)
    kind = _RUN_TYPES.get(str(fields.take("run_type")), "CHAIN")
    sent = fields.take("inputs")
    received = fields.take("outputs")
    if kind == "GENERATION":  # LangChain's models take and give batches
        batch = as_list(as_mapping(sent).get("messages"))
        sent = batch[0] if batch and isinstance(batch[0], list) else sent
        generations = as_list(next(iter(as_list(as_mapping(received).get("generations"))), None))
        received = first(as_mapping(generations[0]), "message", "text") if generations else received
    elif kind == "TOOL" and as_mapping(received).keys() == {"output"}:
        received = received["output"]
    tokens = {"input": fields.take("prompt_tokens"), "output": fields.take("completion_tokens")}
    observation = {
        "traceId": fields.take("trace_id") or run.get("id"),
        "type": kind,
        "parentObservationId": fields.take("parent_run_id"),
        "level": "ERROR" if fields.take("error") else None,
        "input": sent,
        "output": received,
        "usage": tokens if kind == "GENERATION" else None,
        "metadata": as_mapping(fields.take("extra")).get("metadata"),
        "project_id": fields.take("session_id"),  # LangSmith's name for a project
    }
    inside = [
        child | {"trace_id": observation["traceId"]}
        for child in as_list(fields.take("child_runs"))
        if as_mapping(child)
    ]
    return [fields.left | observation, *(item for child in inside for item in as_observations(child))]


def from_spans(trace_id: str, items: list[Any], trace: dict[str, Any]) -> LoggedConversation:
    """`trace` is Langfuse's record of the whole trace, or empty. Raises Skipped or InvalidTrace."""
    spans = [read_span(item) for item in items]
    ids = {str(span.id) for span in spans}
    position = min(range(len(spans)), key=lambda at: (str(spans[at].parent) in ids, spans[at].start))
    root = spans[position]
    calls = read_spans(items)
    logged = LoggedConversation(id=trace_id.removeprefix("0x"))
    for span in spans:
        if any(kind.startswith("retriev") for kind in span.kinds):
            _add_passages(_retrieved(span), logged)

    fields = _Fields(_about_the_trace(root, items[position]) | {key: value for key, value in trace.items() if value})
    ends = {"input": fields.take("input"), "output": fields.take("output")}
    if ends["output"] is None and not root.is_model and not root.call:
        ends = {"input": root.raw_input, "output": root.raw_output}
    outer = _outer_conversation(ends, logged)
    if outer:
        calls_of_answer = _without_side_calls(calls, last_answer(outer))
        logged.messages = complete(_with_calls(outer, calls_of_answer))
    elif root.failed and not any(span.output for span in calls):
        raise Skipped("the logged call failed")
    else:
        calls_of_answer = calls
        logged.messages = complete(conversation(calls))
    for span in [span for span in calls_of_answer if span.is_model][-1:]:
        _read_reply_facts(span.raw_output, logged)
        _read_reply_facts({"finish_reason": span.finish_reason}, logged)

    timed = calls or [root]
    seconds = max(span.end for span in timed) - timed[0].start
    if seconds > 0:
        logged.facts["latency_ms"] = round(seconds * 1000, 1)
    sent = [span.input_tokens for span in calls if span.is_model]
    received = [span.output_tokens for span in calls if span.is_model]
    if sent and all(isinstance(count, int) for count in (*sent, *received)):
        logged.facts["usage"] = {"input_tokens": sum(sent), "output_tokens": sum(received)}
    elif len(sent) > 1:
        logged.facts.pop("usage", None)
    _read_the_rest(fields, logged)
    for item in items[:position] + items[position + 1 :]:
        logged.dropped |= {f"{key} of an inner span" for key in _Fields(item).unused() if not _is_span_key(key)}
    return logged


def _is_span_key(key: str) -> bool:
    return bool(_SPAN_KEYS.fullmatch(snake_case(key)))


def _about_the_trace(root: Span, item: dict[str, Any]) -> dict[str, Any]:
    """The fields that a record would have, from the root's keys and attributes."""
    values = root.attributes
    about = {
        "timestamp": root.start,
        "tags": structured(first(values, "tag.tags", "langfuse.trace.tags")),
        "user_id": first(values, "user.id", "enduser.id", "langfuse.user.id"),
        "session_id": first(values, "session.id", "gen_ai.conversation.id", "langfuse.session.id"),
        "metadata": first(values, "metadata", "langfuse.trace.metadata"),
    }
    own = {key: value for key, value in item.items() if not _is_span_key(key)}
    return {key: value for key, value in about.items() if value is not None} | own


def _retrieved(span: Span) -> list[Any]:
    documents: dict[int, dict[str, Any]] = {}
    for key, value in span.attributes.items():
        match = re.fullmatch(r"retrieval\.documents\.(\d{1,6})\.document\.(id|content)", key)
        if match:
            documents.setdefault(int(match[1]), {})[match[2]] = value
    output = structured(span.attributes.get("gen_ai.retrieval.documents")) or span.raw_output
    listed = first(output, "output", *_PASSAGES) if isinstance(output, dict) else output
    return [documents[number] for number in sorted(documents)] or as_list(listed)


def _outer_conversation(ends: dict[str, Any], logged: LoggedConversation) -> list[Message]:
    """What the application was asked and what it answered. Empty unless both are text or messages."""
    parts = _main_part(ends["input"], _INPUTS)[0], _main_part(ends["output"], (*_OUTPUTS, "result", "text"))[0]
    if not all(part and (isinstance(part, str) or _holds_messages(part)) for part in parts):
        return []
    fields = _Fields(ends)
    with contextlib.suppress(InvalidTrace):
        messages = _joined(_asked(fields, logged), _replied(fields, logged))
        if last_answer(messages) and any(message.role == "user" for message in messages):
            return messages
    return []


def _without_side_calls(calls: list[Span], answer: str) -> list[Span]:
    """A model call that neither gave the answer nor called a tool is a guard, a rewrite or the chat's title."""
    giving = [span for span in calls if span.is_model and last_answer(span.output).strip() == answer.strip()]
    return [
        span
        for span in calls
        if span.call or any(message.tool_calls for message in span.output) or any(span is one for one in giving[-1:])
    ]


def _with_calls(outer: list[Message], calls: list[Span]) -> list[Message]:
    """The application's question and answer, with the tool calls between them."""
    if not calls:
        return outer
    if any(span.is_model for span in calls):
        inner = conversation(calls)
        shown_first = len(next(span for span in calls if span.is_model).input)
    else:
        inner = [item for span in calls if span.call for item in (Message("assistant", "", (span.call,)), *span.output)]
        shown_first = 0
    question = max(position for position, message in enumerate(outer) if message.role == "user")
    asked = [position for position, message in enumerate(inner) if message.role == "user"]
    if asked and inner[asked[-1]].text == outer[question].text:  # it also has the system prompt and the history
        messages = inner
    else:  # the model was sent a prompt that the application built from the question
        start = max((position + 1 for position in asked if position < shown_first), default=0)
        messages = outer[: question + 1] + [item for item in inner[start:] if item.role in ("assistant", "tool")]
    if messages[-1].role != "assistant" or messages[-1].text.strip() != last_answer(outer).strip():
        messages.append(Message("assistant", last_answer(outer)))
    return messages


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
    return first(turn, "role", "from") in ("assistant", "gpt", "model")


def _from_sharegpt(turn: dict[str, Any]) -> dict[str, Any]:
    speaker = str(turn["from"])
    value = turn.get("value")
    if speaker == "function_call":
        return {"role": "assistant", "tool_calls": as_list(parsed_arguments(value))}
    return {"role": _SHAREGPT_ROLES.get(speaker, speaker), "content": value}
