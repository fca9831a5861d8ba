"""Tools, images and PDFs in each API's form, and OpenAI's Responses API."""

import asyncio
import base64
import json

import pytest
from dialects import CRITERION, EQUALS, error, in_turn, stored
from model_server import SIGNATURE, Http, Turn, script, verdict

import markscheme
from markscheme.core.media import user_message
from markscheme.core.messages import Message, ToolCall, content_digest
from markscheme.execution.engine import Engine, Options, RunContext
from markscheme.models.model import Model
from markscheme.models.request import Request, Tool
from markscheme.store.database import Database, parse_url

each_api = pytest.mark.parametrize("provider", ["openai", "openai-responses", "anthropic"])
FIND = Tool("find", "Finds a pet.", {"properties": {"q": {"type": "string"}}, "required": ["q"]})
PNG_64, PDF_64 = (base64.b64encode(data).decode() for data in (b"\x89PNG one", b"%PDF two"))
PNG_URL, PDF_URL = f"data:image/png;base64,{PNG_64}", f"data:application/pdf;base64,{PDF_64}"
PNG, OTHER_PNG = ({"type": "image_url", "image_url": {"url": url}} for url in (PNG_URL, "data:image/png;base64,Mg=="))
PDF = {"type": "file", "file": {"filename": "合同.pdf", "file_data": PDF_URL}}
TWO_STEPS = script(
    Turn(("find", {"q": "猫"}), ("find", {"q": "dog"}), text="Looking.", thinking="Two pets."),
    Turn(("find", {"q": "fish"})),
    Turn(text="All found."),
)


def converse(folder, server, provider, messages, **request):
    """Ask, and answer each tool call, until the model makes none. Returns every message."""

    async def loop(db):
        model, history = Model(**server.model("m", provider)), list(messages)
        async with Engine(db, folder.path, Options(), [model]) as engine:
            while True:
                call = await RunContext(engine, "run").ask(model, Request(list(history), **request), 1)
                history.append(turn := call.reply.message)
                if not turn.tool_calls:
                    return history
                for used in turn.tool_calls:
                    pet = used.arguments["q"]
                    history.append(Message("tool", f"{pet}!", tool_call_id=used.id, is_error=pet == "dog"))

    (folder.path / ".markscheme").mkdir(exist_ok=True)
    db = Database(parse_url(str(folder.path / ".markscheme" / "store.db")))
    try:
        return asyncio.run(loop(db))
    finally:
        db.close()


@each_api
def test_a_tool_loop_gives_the_same_messages_on_each_api_and_is_paid_for_once(folder, server, provider):
    server.reply = TWO_STEPS
    history = converse(folder, server, provider, [Message("user", "Find them.")], tools=[FIND])
    calls = (ToolCall("find", {"q": "猫"}, "call_1"), ToolCall("find", {"q": "dog"}, "call_2"))
    assert (history[1], history[-1]) == (Message("assistant", "Looking.", calls), Message("assistant", "All found."))
    assert server.received[-1].tool_results == {"call_1": "猫!", "call_2": "dog!", "call_3": "fish!"}
    assert converse(folder, server, provider, history[:1], tools=[FIND]) == history
    assert len(server.received) == 3


@pytest.mark.parametrize(
    ("provider", "kept"),
    [("deepseek", '"reasoning_content": "Two pets."'), ("openai-responses", SIGNATURE), ("anthropic", SIGNATURE)],
)
def test_reasoning_goes_back_to_the_api_that_gave_it_and_to_no_other(folder, server, provider, kept):
    server.reply = TWO_STEPS
    history = converse(folder, server, provider, [Message("user", "Find them.")], tools=[FIND])
    assert kept in json.dumps(server.received[-1].body)
    converse(folder, server, "openai" if provider == "anthropic" else "anthropic", history[:-1], tools=[FIND])
    assert (kept in json.dumps(server.received[-1].body), len(server.received[-1].tool_results)) == (False, 3)


def test_anthropic_gets_parallel_results_in_one_turn_with_failures_marked(folder, server):
    server.reply = TWO_STEPS
    converse(folder, server, "anthropic", [Message("user", "Find them.")], tools=[FIND])
    _, turn, results = server.received[1].messages
    assert [block["type"] for block in turn["content"]] == ["thinking", "text", "tool_use", "tool_use"]
    assert (results["role"], [block.get("is_error") for block in results["content"]]) == ("user", [None, True])


def test_a_request_with_other_tools_or_another_image_is_another_call(folder, server):
    server.reply = in_turn("Seen.")
    for media, tools in [(PNG, []), (PNG, [FIND]), (PNG, [Tool("find")]), (OTHER_PNG, []), (PNG, [])]:
        converse(folder, server, "openai", [user_message("Look.", [media])], tools=tools)
    assert len(server.received) == 4


PARTS = {
    "openai": [
        {"type": "text", "text": "Look."},
        {"type": "image_url", "image_url": {"url": PNG_URL}},
        {"type": "file", "file": {"filename": "合同.pdf", "file_data": PDF_URL}},
    ],
    "openai-responses": [
        {"type": "input_text", "text": "Look."},
        {"type": "input_image", "image_url": PNG_URL, "detail": "auto"},
        {"type": "input_file", "filename": "合同.pdf", "file_data": PDF_URL},
    ],
    "anthropic": [
        {"type": "text", "text": "Look."},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG_64}},
        {
            "type": "document",
            "source": {"type": "base64", "media_type": "application/pdf", "data": PDF_64},
            "title": "合同.pdf",
        },
    ],
}


@each_api
@pytest.mark.parametrize(
    "message",
    [user_message("Look.", [PNG, PDF]), Message.from_json({"role": "user", "content": PARTS["openai"]})],
    ids=["typed", "as written in a case"],
)
def test_images_and_pdfs_are_sent_in_the_apis_form_and_stored_as_digests(folder, server, provider, message):
    server.reply = in_turn("Seen.")
    converse(folder, server, provider, [message])
    assert server.received[0].user == PARTS[provider]
    ((request,),) = stored(folder, "SELECT request FROM calls")
    assert [
        text in request
        for text in (PNG_64, PDF_64, content_digest(base64.b64decode(PNG_64)), content_digest(base64.b64decode(PDF_64)))
    ] == [False, False, True, True]


def unknown_keys(sent, accepted):
    """The keys in what was sent that validation dropped. Reading an iterator is what validates its items."""
    if isinstance(sent, dict):
        return [k for key in sent for k in (unknown_keys(sent[key], accepted[key]) if key in accepted else [key])]
    if isinstance(sent, list):
        return [key for pair in zip(sent, accepted, strict=True) for key in unknown_keys(*pair)]
    return []


@pytest.mark.slow
@each_api
def test_requests_fit_the_official_sdks_types_and_go_where_they_send_them(folder, server, provider, monkeypatch):
    import anthropic
    import openai
    from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
    from pydantic import ConfigDict, TypeAdapter

    key = "sk-test-0123456789abcdefghij"
    monkeypatch.setenv("ANTHROPIC_API_KEY" if provider == "anthropic" else "OPENAI_API_KEY", key)
    claude = anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), api_key=key)
    gpt = openai.OpenAI(base_url=server.url, api_key=key)
    params, create = {
        "openai": (CompletionCreateParamsNonStreaming, gpt.chat.completions.create),
        "openai-responses": (ResponseCreateParamsNonStreaming, gpt.responses.create),
        "anthropic": (MessageCreateParamsNonStreaming, claude.messages.create),
    }[provider]
    thinking = None if provider == "openai" else "Hmm."  # OpenAI's own chat completions return none
    server.reply = script(Turn(("find", {"q": "a"}), ("find", {"q": "dog"}), text="On it.", thinking=thinking), "Done.")
    messages = [
        Message("system", "Be brief."),
        user_message("Look.", [PNG, PDF]),
        Message("assistant", "Seen."),
        Message("user", "Find them."),
    ]
    schema = {"type": "object", "properties": {}, "additionalProperties": False}
    history = converse(folder, server, provider, messages, tools=[FIND], temperature=0, schema=schema, logprobs=True)
    converse(folder, server, provider, [Message(m.role, m.text, m.tool_calls, m.tool_call_id) for m in history[:-1]])

    adapter = TypeAdapter(list[params], config=ConfigDict(arbitrary_types_allowed=True))
    bodies = [request.body for request in server.received]
    assert (len(bodies), unknown_keys(bodies, adapter.validate_python(bodies))) == (3, [])
    assert unknown_keys([bodies[0] | {"x": 1}], adapter.validate_python([bodies[0] | {"x": 1}])) == ["x"]

    with claude, gpt:
        create(**bodies[1])
    ours, theirs = server.received[1], server.received[-1]
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    for header in ("authorization", "x-api-key", "anthropic-version", "content-type"):
        assert ours.headers.get(header) == theirs.headers.get(header)


def test_the_responses_api_answers_and_judges(folder, server):
    refusal = error(400, "Unsupported parameter.", param="temperature")

    def reply(request):
        if request.model != "judge":
            return Turn(text=request.user, thinking="Hmm.")
        return refusal if "temperature" in request.body else verdict("satisfied")

    server.reply = reply
    variant = server.model("m", "openai-responses", system="S", params={"max_output_tokens": 50})
    folder.eval(1, variants={"v": variant}, judge=server.model("judge", "openai-responses"), graders=CRITERION | EQUALS)
    (run,) = markscheme.run().runs
    assert (run.cases["pass"], run.usage.input_tokens, run.usage.output_tokens) == (1, 200, 20)
    asked, _, judged = server.received
    messages = [{"role": "system", "content": "S"}, {"role": "user", "content": "q0"}]
    assert (asked.path, asked.body) == ("/v1/responses", {"model": "m", "input": messages, "max_output_tokens": 50})
    assert judged.body["text"]["format"]["schema"]["required"] == ["reason", "verdict"]


def response(*parts, status="completed", **fields):
    return Http(body={"status": status, "output": [{"type": "message", "content": list(parts)}], **fields})


TEXT = {"type": "output_text", "text": "q"}


@pytest.mark.parametrize(
    ("reply", "attempt"),
    [
        (response(TEXT, TEXT), ("qq", "complete", False)),
        (
            response(TEXT, status="incomplete", incomplete_details={"reason": "max_output_tokens"}),
            ("q", "partial", False),
        ),
        (response(status="incomplete", incomplete_details={"reason": "content_filter"}), ("", "complete", True)),
        (response({"type": "refusal", "refusal": "Not that."}), ("Not that.", "complete", True)),
        (response(TEXT, status="a_new_status"), ("q", "partial", False)),
    ],
)
def test_a_response_that_is_cut_off_or_refused_is_marked_so(folder, server, reply, attempt):
    server.reply = in_turn(reply)
    folder.eval(1, variants={"v": server.model("m", "openai-responses")}, graders=EQUALS)
    markscheme.run()
    assert stored(folder, "SELECT answer, completeness, refused FROM attempts") == [attempt]


@pytest.mark.parametrize(
    "reply", [response(TEXT, status="failed", error={"code": "server_error"}), response(TEXT, status="cancelled")]
)
def test_a_response_that_failed_is_not_graded(folder, server, reply):
    server.reply = in_turn(reply)
    folder.eval(1, variants={"v": server.model("m", "openai-responses", retries=0)}, graders=EQUALS)
    assert markscheme.run().runs[0].problems == {"server_unavailable": 1}
