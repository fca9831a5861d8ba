"""Turns that a provider pauses, cuts off or refuses, and tools that it runs itself."""

import pytest
from dialects import EQUALS, claude, error, in_turn
from model_server import Http, Turn, completion

import markscheme
from markscheme.models.local import MULTILINGUAL

SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "news"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
NO_SEARCH = {"g": {"check": "tool_calls", "match": "never", "value": "web_search"}}
TOOLS = {"look": {"description": "Looks.", "returns": "ok"}}
TWO_TURNS = {"cases": [{"id": "c0", "input": "Hi", "more": ["Go on"]}], "conversation": {"turns_from": "more"}}


def line_of(folder, variant, graders=EQUALS, cases=1, **settings):
    folder.eval(cases, variants={"v": variant}, graders=graders, **settings)
    markscheme.run()
    return folder.lines("v")["c0"]


@pytest.mark.parametrize("tools", [{}, TOOLS])
def test_a_paused_turn_goes_on(folder, server, tools):
    server.reply = in_turn(claude("Searching.", "pause_turn", [SEARCH]), claude("q0", blocks=[FOUND]))
    line = line_of(folder, server.model("m", "anthropic", tools=tools), EQUALS | NO_SEARCH)
    assert (line["answer"], line["completeness"], line["tokens"]) == ("q0", "complete", 20)
    assert server.received[1].messages[-1]["content"][-1] == SEARCH
    assert line["judgments"]["g"]["outcome"] == "fail"


def test_a_turn_that_stays_paused_ends_at_max_steps(folder, server):
    server.reply = in_turn(claude("Searching.", "pause_turn"))
    line = line_of(folder, server.model("m", "anthropic", max_steps=3))
    assert (len(server.received), line["completeness"]) == (3, "partial")


@pytest.mark.parametrize("settings", [{}, TWO_TURNS], ids=["one turn", "conversation"])
@pytest.mark.parametrize("provider", ["anthropic", "openai-responses"])
def test_a_tool_that_the_provider_runs_is_in_the_trace(folder, server, provider, settings):
    def reply(request):
        said = Turn(text="None.").answering(request)
        if provider == "anthropic":
            said.body["content"][:0] = [SEARCH, FOUND]
        else:
            said.body["output"].insert(0, {"type": "web_search_call", "id": "s", "status": "completed"})
        return said

    server.reply = reply
    variant = server.model("m", provider, params={"tools": [{"type": "web_search"}]})
    line = line_of(folder, variant, NO_SEARCH, **settings)
    assert (line["answer"], line["verdict"]) == ("None.", "fail")


def test_a_turn_that_is_cut_off_inside_a_call_ends_the_conversation(folder, server):
    def reply(request):
        said = Turn(("look", '{"id": ')).answering(request)
        said.body["choices"][0]["finish_reason"] = "length"
        return said

    server.reply = reply
    line = line_of(folder, server.model(tools=TOOLS), {"g": {"check": "completeness"}}, **TWO_TURNS)
    assert (len(server.received), line["ended"], line["verdict"]) == (1, "cut_off", "fail")


@pytest.mark.parametrize(("tools", "sent_back"), [(TOOLS, "Hmm."), ({}, None)])
def test_with_tools_deepseek_is_sent_the_reasoning_of_a_turn_that_called_none(folder, server, tools, sent_back):
    server.reply = in_turn(Turn(text="Hello.", thinking="Hmm."))
    line_of(folder, server.model("m", "deepseek", tools=tools), **TWO_TURNS)
    assert server.received[1].messages[1].get("reasoning_content") == sent_back


def test_anthropic_is_sent_the_cache_control_of_a_system_message(folder, server):
    parts = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    cases = [{"id": "c0", "input": [{"role": "system", "content": parts}, {"role": "user", "content": "Hi"}]}]
    server.reply = in_turn("Hello")
    line_of(folder, server.model("m", "anthropic", system="Be kind."), cases=cases)
    assert server.received[0].body["system"] == [{"type": "text", "text": "Be kind."}, *parts]


@pytest.mark.parametrize(("code", "verdict"), [("tool_use_failed", "fail"), ("json_validate_failed", "pending")])
def test_only_an_errors_own_fields_classify_it(folder, server, code, verdict):
    refusal = error(400, code=code, failed_generation="insufficient_quota, invalid_api_key, content_filter")
    server.reply = lambda request: refusal if request.user == "q0" else request.user
    assert line_of(folder, server.model("m", "groq"), cases=2)["verdict"] == verdict
    assert folder.lines("v")["c1"]["verdict"] == "pass"


@pytest.mark.parametrize(
    ("words", "counted", "probe", "verdict"),
    [
        (9000, 4096, Http(404, b"not found"), "pending"),
        (4000, 4096, Http(400, {"error": "the input length exceeds the context length"}), "pending"),
        (4000, 5000, Http(200, {"done": True}), "pass"),
    ],
)
def test_a_prompt_that_ollama_cuts_is_pending(folder, server, words, counted, probe, verdict):
    reply = completion("Yes")
    reply.body["usage"]["prompt_tokens"] = counted
    server.reply = lambda request: probe if request.path == "/api/chat" else reply
    cases = [{"id": "c0", "input": "word " * words, "expected": "Yes"}]
    assert line_of(folder, server.model("m", "ollama"), cases=cases)["verdict"] == verdict
    assert all(request.body["truncate"] is False for request in server.received[1:])


def test_the_english_local_judge_is_refused_a_chinese_criterion(folder):
    variants = {"v": folder.recorded("v", {"c0": "九点开门。"})}
    folder.eval(1, variants=variants, judge="local", graders={"g": {"states": "博物馆九点开门。"}})
    ran = folder.cli("run")
    assert (ran.code, MULTILINGUAL in ran.err) == (2, True)
