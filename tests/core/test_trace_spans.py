"""Each span is read, or is known to hold no call, or makes the trace invalid."""

import json

import pytest

from markscheme.core.traces import InvalidTrace, calls_in, read_trace, transcript
from markscheme.core.traces.spans import read_spans

ASKED = {"role": "user", "content": "Refund order 3"}
DONE = {"role": "assistant", "content": "Done."}


def span(id, start, attributes, end=None, parent="root", name="span"):
    times = {"startTimeUnixNano": str(int(start * 1e9)), "endTimeUnixNano": str(int((end or start + 0.5) * 1e9))}
    return {"traceId": "t", "spanId": id, "parentSpanId": parent, "name": name, "attributes": attributes, **times}


def chat(sent, reply, **more):
    messages = {"gen_ai.input.messages": json.dumps(sent), "gen_ai.output.messages": json.dumps([reply])}
    return {"gen_ai.operation.name": "chat", **messages, **more}


def refund(id="r"):
    return {"role": "assistant", "tool_calls": [{"id": id, "function": {"name": "refund", "arguments": '{"n": 3}'}}]}


def calls(trace):
    return [(call.name, call.arguments) for call in calls_in(read_trace(trace))]


def beside_a_model(attributes, name="span"):
    return [span("m", 1, chat([ASKED], DONE)), span("t", 2, attributes, name=name)]


def openllmetry(written):
    return {"traceloop.span.kind": "tool", "traceloop.entity.name": "mail", "traceloop.entity.input": written}


@pytest.mark.parametrize(
    "attributes",
    [
        {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "mail", "ai.toolCall.args": '{"to": "all"}'},
        {"tool.name": "mail", "input.value": '{"to": "all"}'},
        {"gen_ai.tool.name": "mail", "tool_arguments": '{"to": "all"}'},
        {"mlflow.spanType": '"TOOL"', "mlflow.spanInputs": '{"to": "all"}'},
        {"langfuse.observation.type": "tool", "langfuse.observation.input": '{"args": [], "kwargs": {"to": "all"}}'},
        openllmetry('{"args": [], "kwargs": {"to": "all"}}'),
        openllmetry('{"input_str": "x", "tags": [], "metadata": {}, "inputs": {"to": "all"}, "kwargs": {"n": 1}}'),
    ],
)
def test_a_tools_span_is_read_in_each_convention(attributes):
    assert calls(beside_a_model(attributes, name="mail")) == [("mail", {"to": "all"})]


def test_arguments_whose_names_are_lost_are_marked():
    assert calls(beside_a_model(openllmetry('{"args": ["all"], "kwargs": {}}'))) == [("mail", {"*args": ["all"]})]
    assert calls(beside_a_model({"tool.name": "mail"})) == [("mail", {"*args": "not recorded"})]


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("span", {"acme.tool.id": "7"}),
        ("span", {"acme.kind": "TOOL"}),
        ("runTool", {}),
        ("Function: mail", {"name": "mail", "input": "{}"}),
        ("span", {"gen_ai.request.model": "m"}),
        ("ai.toolCall", {"ai.operationId": "ai.toolCall"}),
    ],
)
def test_a_span_that_may_be_a_call_and_cannot_be_read_makes_the_trace_invalid(name, attributes):
    with pytest.raises(InvalidTrace):
        read_trace(beside_a_model(attributes, name))


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("GET /tool/3", {"http.request.method": "GET"}),
        ("load settings", {"code.function.name": "load"}),
        ("ToolNode", {"openinference.span.kind": "CHAIN"}),
        ("embed", {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "e"}),
        ("running tools", {"tools": ["mail"]}),
    ],
)
def test_other_spans_hold_no_call(name, attributes):
    assert calls(beside_a_model(attributes, name)) == []


def test_a_call_that_two_instrumentors_record_is_one_call():
    later = [ASKED, refund(), {"role": "tool", "tool_call_id": "r", "content": "ok"}]
    trace = [span(id, 1, chat([ASKED], refund())) for id in "ab"] + [span(id, 3, chat(later, DONE)) for id in "cd"]
    assert calls(trace) == [("refund", {"n": 3})]
    assert len(read_spans(trace)) == 2


def test_equal_requests_that_were_sent_together_or_in_turn_stay_apart():
    votes = [span(id, 1, chat([ASKED], DONE, **{"gen_ai.response.id": id})) for id in "abc"]
    assert len(read_spans(votes)) == 3
    assert len(calls([span(id, 1, chat([ASKED], refund(id))) for id in "ab"])) == 2
    assert len(calls([span("a", 1, chat([ASKED], refund())), span("b", 2, chat([ASKED], refund()))])) == 2


def test_a_last_call_for_a_title_does_not_replace_the_conversation():
    title = chat([{"role": "user", "content": "Name this chat."}], {"role": "assistant", "content": "A refund"})
    assert "assistant: Done." in transcript(read_trace([span("m", 1, chat([ASKED], DONE)), span("t", 2, title)]))


def test_vercels_spans_are_read():
    call = {"toolCallId": "c", "toolName": "refund", "input": '{"n": 3}'}
    history = [
        ASKED,
        {"role": "assistant", "content": [{"type": "tool-call", **call}]},
        {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "c", "output": "ok"}]},
    ]
    step = {"ai.operationId": "ai.generateText.doGenerate", "ai.prompt.messages": json.dumps([ASKED])}
    trace = [
        span("root", 0, {"ai.operationId": "ai.generateText", "ai.response.toolCalls": "[]"}, end=9, parent=None),
        span("a", 1, step | {"ai.response.toolCalls": json.dumps([call])}),
        span("b", 2, step | {"ai.prompt.messages": json.dumps(history), "ai.response.text": "Done."}),
    ]
    assert transcript(read_trace(trace)).splitlines()[1:] == [
        "assistant calls refund(n=3)",
        "tool refund returns: ok",
        "assistant: Done.",
    ]


@pytest.mark.parametrize("sent", [[ASKED], "Refund order 3"])
def test_langfuses_input_may_have_the_tools_beside_it_and_its_tokens_are_added_up(sent):
    usage = {"input": 10, "input_cached_tokens": 90, "output": 2, "output_reasoning_tokens": 5, "total": 107}
    observation = {"id": "o", "traceId": "t", "type": "GENERATION", "startTime": "2026-01-01T00:00:00Z"}
    observation |= {"input": {"input": sent, "tools": [{"name": "refund"}]}, "output": "Done.", "usageDetails": usage}
    assert transcript(read_trace([observation])) == "user: Refund order 3\nassistant: Done."
    assert [(item.input_tokens, item.output_tokens) for item in read_spans([observation])] == [(100, 7)]
