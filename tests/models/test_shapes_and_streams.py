"""Recognising the user's own requests, reading their replies whole or streamed, and saying what differs."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_server import Received
from wire_formats import answered

from markscheme.models.prices import Prices
from markscheme.models.request_diff import changed_lines, request_differences
from markscheme.models.shapes import read_reply, recognise
from markscheme.models.streams import whole_body, without_usage_chunk

quick = settings(max_examples=40, deadline=None, derandomize=True)
MESSAGES = [{"role": "user", "content": "Hi"}]
STREAMED_PATHS = [
    "/v1/chat/completions",
    "/v1/responses",
    "/v1/messages",
    "/v1beta/models/m:streamGenerateContent",
    "/model/m/converse-stream",
    "/model/m/invoke-with-response-stream",
]


@pytest.mark.parametrize(
    ("url", "body", "model"),
    [
        ("https://a.example/openai/deployments/mine/chat/completions?api-version=1", {"messages": MESSAGES}, "mine"),
        ("https://a.example/v1/messages?beta=true", {"model": "m", "messages": MESSAGES}, "m"),
        ("https://a.example/v1/embeddings", {"model": "m", "input": ["a"]}, "m"),
        ("https://a.example/v1/projects/p/publishers/google/models/m-1.5:generateContent", {"contents": []}, "m-1.5"),
        ("https://a.example/v1/publishers/anthropic/models/claude-x:rawPredict", {"messages": MESSAGES}, "claude-x"),
        ("https://a.example/model/us.anthropic.claude-v1%3A0/converse", {"messages": []}, "us.anthropic.claude-v1:0"),
        ("https://shop.example/tickets/7/messages", {"messages": MESSAGES}, None),
        ("https://shop.example/survey/responses", {"input": "Good"}, None),
        ("https://shop.example/cars/responses", {"model": "Golf", "answers": []}, None),
        ("https://a.example/v1/messages/count_tokens", {"model": "m", "messages": MESSAGES}, None),
    ],
)
def test_a_call_is_known_by_its_path_and_body(url, body, model):
    request = recognise(url, {}, json.dumps(body))
    assert (request and request.model) == model


def test_keys_are_no_part_of_a_request_and_the_order_of_a_schemas_fields_is():
    def digest(key, fields):
        body = {"model": "m", "messages": MESSAGES, "api_key": key, "response_format": dict.fromkeys(fields, 1)}
        headers = {"authorization": f"Bearer {key}", "cookie": key, "x-stainless-retry-count": key}
        return recognise(f"https://me:{key}@a.example/chat/completions?key={key}", headers, json.dumps(body)).digest

    assert digest("one", "ab") == digest("two", "ab") != digest("two", "ba")


def test_a_model_behind_a_gateway_has_its_makers_price_and_an_unknown_one_has_none():
    own, behind = (Prices().at_address(url, "gpt-6-luna") for url in ("https://api.openai.com/v1", "http://localhost/"))
    assert own.cost(1000, 10) == behind.cost(1000, 10) > 0
    assert not Prices().at_address("http://localhost/", "our-own").is_known


def stream(path, text, call=None):
    body = {"stream": True, "stream_options": {"include_usage": True}}
    reply = answered(Received(path, {}, json.dumps(body).encode()), text, call)
    content = reply.body if isinstance(reply.body, bytes) else b"".join(reply.body)
    return reply.headers["Content-Type"], content.decode("utf-8", "surrogateescape")


@pytest.mark.parametrize("path", STREAMED_PATHS)
@quick
@given(st.text(min_size=1), st.dictionaries(st.text(), st.text() | st.integers(), min_size=1))
def test_a_stream_reads_as_its_text_and_its_call(path, text, arguments):
    said = read_reply(whole_body(*stream(path, text)), {}, 1)
    assert (said.text, said.finish, said.input_tokens, said.output_tokens) == (text, "complete", 100, 10)
    (call,) = read_reply(whole_body(*stream(path, "", ("find", arguments))), {}, 1).message.tool_calls
    assert (call.name, call.arguments) == ("find", arguments)


@pytest.mark.parametrize("path", STREAMED_PATHS)
def test_a_stream_that_is_cut_anywhere_is_refused_or_has_its_whole_text(path):
    content_type, whole = stream(path, "Hello there")
    refused = 0
    for end in range(len(whole)):
        try:
            assert read_reply(whole_body(content_type, whole[:end]), {}, 1).text == "Hello there"
        except ValueError:
            refused += 1
    assert refused > len(whole) / 2


@quick
@given(st.recursive(st.none() | st.text(max_size=3), lambda inner: st.lists(inner, max_size=2) | st.dictionaries(
    st.sampled_from(["choices", "delta", "type", "candidates", "content", "output", "usage"]), inner, max_size=3
)))  # fmt: skip
def test_any_other_json_is_refused_in_one_way(value):
    for content_type, text in (("", json.dumps(value)), ("text/event-stream", f"data: {json.dumps(value)}\n\n")):
        try:
            assert isinstance(read_reply(whole_body(content_type, text), {}, 1).text, str)
        except ValueError as error:
            assert str(error)


def test_only_the_chunk_of_token_counts_is_taken_out():
    _, whole = stream(STREAMED_PATHS[0], 'It says "prompt_tokens".')
    events = whole.split("\n\n")
    assert without_usage_chunk(whole).split("\n\n") == [*events[:-3], *events[-2:]]


def chat(system="Be kind.\nBe brief.", result="shipped", description="Finds it.", **more):
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    messages = [{"role": "system", "content": system}, *MESSAGES, {"role": "assistant", "tool_calls": [call]}]
    messages.append({"role": "tool", "tool_call_id": "1", "content": result})
    tools = [{"type": "function", "function": {"name": "find", "description": description}}]
    return {"model": "m", "messages": messages, "tools": tools, **more}


@pytest.mark.parametrize(
    ("new", "where", "lines"),
    [
        (chat(system="Be kind.\n请简短。"), "the system prompt", ("- Be brief.", "+ 请简短。")),
        (chat(model="n"), "the model", ("- m", "+ n")),
        (chat(description="Gets it."), "the description of the tool `find`", ("- Finds it.", "+ Gets it.")),
        (chat(tools=[]), "the list of tools", ("- find",)),
        (chat(temperature=0.2), "the parameter `temperature`", ("- (not sent)", "+ 0.2")),
        (chat(metadata={"run": "7"}), "the parameter `metadata.run`", ("- (not sent)", '+ "7"')),
        (chat(result="lost"), "a tool's result", ("- shipped", "+ lost")),
    ],
)
def test_a_difference_is_named_by_its_place(new, where, lines):
    assert [(item.where, item.lines) for item in request_differences(chat(), new)] == [(where, lines)]


def test_a_long_line_is_shown_at_its_difference():
    old, new = changed_lines("a" * 5000 + "old" + "z" * 5000, "a" * 5000 + "new" + "z" * 5000)
    assert "aold" in old and "anew" in new and len(old) < 210
