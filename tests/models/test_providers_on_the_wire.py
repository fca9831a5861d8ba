import gzip
import json

import pytest
from dialects import CRITERION, EQUALS, claude, claude_error, echo_and_approve, error, in_turn, stored
from model_server import Http, completion, verdict

import markscheme

KEY = "sk-test-0123456789abcdefghij"


def answer_to(folder, server, reply, model="openai:m", **settings):
    server.reply = in_turn(reply)
    folder.eval(1, variants={"v": {"model": model, "base_url": server.url, **settings}}, graders=EQUALS)
    markscheme.run()
    return folder.lines("v")["c0"]


def judge_with(folder, server, model, cases=1, graders=CRITERION, **settings):
    answers = folder.recorded("v", {f"c{n}": f"a{n}" for n in range(cases)})
    judge = {"model": model, "base_url": server.url, **settings}
    folder.eval(cases, variants={"v": answers}, graders=graders, judge=judge)


@pytest.mark.parametrize(
    ("provider", "variable"),
    [
        ("openai", "OPENAI_API_KEY"),
        ("deepseek", "DEEPSEEK_API_KEY"),
        ("qwen", "DASHSCOPE_API_KEY"),
        ("gemini", "GEMINI_API_KEY"),
        ("openrouter", "OPENROUTER_API_KEY"),
        ("mistral", "MISTRAL_API_KEY"),
        ("groq", "GROQ_API_KEY"),
        ("xai", "XAI_API_KEY"),
        ("together", "TOGETHER_API_KEY"),
        ("moonshot", "MOONSHOT_API_KEY"),
        ("zhipu", "ZAI_API_KEY"),
    ],
)
def test_a_compatible_provider_is_sent_its_own_key_and_nothing_but_the_messages(
    folder, server, monkeypatch, provider, variable
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-another-account-0123456789")
    monkeypatch.setenv(variable, KEY)
    line = answer_to(folder, server, "q0", f"{provider}:org/name:tag")
    (request,) = server.received
    assert (request.path, request.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert request.headers["content-type"] == "application/json"
    assert request.body == {"model": "org/name:tag", "messages": [{"role": "user", "content": "q0"}]}
    assert (line["verdict"], line["tokens"]) == ("pass", 110)


@pytest.mark.parametrize("provider", ["ollama", "deepseek", "anthropic"])
def test_one_providers_key_is_never_sent_to_another(folder, server, monkeypatch, provider):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    line = answer_to(folder, server, claude("q0") if provider == "anthropic" else "q0", f"{provider}:m")
    assert line["verdict"] == "pass"
    assert KEY not in str(server.received[0].headers)


@pytest.mark.parametrize("ending", ["", "/", "/openai", "/openai/v1/"])
def test_azure_takes_the_resources_address_however_it_ends(folder, server, monkeypatch, ending):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    answer_to(folder, server, "q0", "azure:my-deployment", base_url=server.url.removesuffix("/v1") + ending)
    (request,) = server.received
    assert (request.path, request.model) == ("/openai/v1/chat/completions", "my-deployment")
    assert request.headers["authorization"] == f"Bearer {KEY}"


def test_a_variant_is_sent_the_parameters_that_were_set_as_they_were_written(folder, server):
    params = {"max_completion_tokens": 9, "temperature": 0.3, "thinking": {"type": "disabled"}}
    answer_to(folder, server, "q0", params=params, system="Be brief.", prompt="Say {{ input }}")
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Say q0"}]
    assert server.received[0].body == {"model": "m", "messages": messages, **params}


def test_anthropic_is_sent_the_system_prompt_apart_and_counts_cached_input(folder, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    thinking = {"type": "thinking", "thinking": "Hmm."}
    reply = claude("q0", blocks=[thinking], cache_read_input_tokens=100, cache_creation_input_tokens=20)
    line = answer_to(folder, server, reply, "anthropic:claude", system="Be brief.")
    (request,) = server.received
    assert (request.path, request.headers["authorization"]) == ("/v1/messages", f"Bearer {KEY}")
    assert request.headers["anthropic-version"]
    messages = [{"role": "user", "content": "q0"}]
    assert request.body == {"model": "claude", "max_tokens": 8192, "system": "Be brief.", "messages": messages}
    assert (line["answer"], line["tokens"]) == ("q0", 130)


def test_anthropic_is_sent_the_words_of_a_system_message_written_in_parts(folder, server):
    parts = [{"type": "text", "text": "Be brief."}, {"type": "text", "text": "Be kind."}]
    chat = [{"role": "system", "content": parts}, {"role": "user", "content": "Hi"}]
    server.reply = in_turn(claude("Hello"))
    folder.eval(
        [{"id": "c0", "input": chat}], variants={"v": {"model": "anthropic:m", "base_url": server.url}}, graders=EQUALS
    )
    markscheme.run()
    assert server.received[0].body["system"] == "Be brief.\n\nBe kind."


def message(finish="stop", **fields):
    return Http(body={"choices": [{"message": fields, "finish_reason": finish}]})


@pytest.mark.parametrize(
    ("model", "reply", "answer", "completeness", "refused"),
    [
        ("openai:m", completion("q", "length"), "q", "partial", False),
        ("openai:m", completion("q", "a_new_reason"), "q", "partial", False),
        ("openai:m", completion(None), "", "complete", False),
        ("openai:m", message(content=None, refusal="Not that."), "Not that.", "complete", True),
        ("openai:m", message(content=[{"type": "text", "text": "q0"}]), "q0", "complete", False),
        ("deepseek:m", message(content="q0", reasoning_content="Hmm."), "q0", "complete", False),
        ("ollama:m", message(content="q0", reasoning="Hmm."), "q0", "complete", False),
        ("azure:m", Http(body={"choices": [{"finish_reason": "content_filter"}]}), "", "complete", True),
        ("azure:m", error(400, code="content_filter", type=None), "", "complete", True),
        ("azure:m", completion("q0", content_filter_results={"error": {"code": "x"}}), "q0", "complete", False),
        ("openrouter:m", error(403, "Flagged", metadata={"flagged_input": "my spend limit"}), "", "complete", True),
        ("anthropic:m", claude("q", "max_tokens"), "q", "partial", False),
        ("anthropic:m", claude("q", "model_context_window_exceeded"), "q", "partial", False),
        ("anthropic:m", claude("q0", "stop_sequence"), "q0", "complete", False),
        ("anthropic:m", claude("", "refusal"), "", "complete", True),
    ],
)
def test_a_cut_off_empty_or_refused_reply_is_an_attempt(folder, server, model, reply, answer, completeness, refused):
    line = answer_to(folder, server, reply, model)
    assert stored(folder, "SELECT answer, completeness, refused FROM attempts") == [(answer, completeness, refused)]
    assert (line["verdict"], len(server.received)) == ("pass" if answer == "q0" else "fail", 1)


CALL = {"id": "t1", "type": "function", "function": {"name": "find", "arguments": '{"q":"猫"}'}}
USE = {"type": "tool_use", "id": "t1", "name": "find", "input": {"q": "猫"}}


@pytest.mark.parametrize(
    ("model", "reply"),
    [("openai:m", message("tool_calls", tool_calls=[CALL])), ("anthropic:m", claude("", "tool_use", [USE]))],
)
def test_tool_calls_reach_the_trace_in_one_form(folder, server, model, reply):
    assert answer_to(folder, server, reply, model)["trace"][0]["tool_calls"] == [CALL]


@pytest.mark.parametrize(
    "reply",
    [
        Http(body=b"<html>A login page</html>"),
        Http(body=b"[" * 100_000),
        Http(body=b"\xff\xfe\x00"),
        Http(body=[]),
        Http(body={"choices": [None]}),
        message(content=7),
        message(content="q0", tool_calls="find"),
    ],
)
def test_a_reply_in_no_known_form_leaves_the_attempt_pending(folder, server, reply):
    line = answer_to(folder, server, reply, retries=0)
    assert (line["verdict"], line["problem"]) == ("pending", "server_unavailable")


def test_a_reply_is_read_when_compressed_or_led_by_blank_lines(folder, server):
    body = b"\n\n" + json.dumps(completion("q0").body).encode()
    assert answer_to(folder, server, Http(200, gzip.compress(body), {"Content-Encoding": "gzip"}))["verdict"] == "pass"


def test_characters_that_no_database_holds_do_not_lose_the_answer(folder, server):
    assert answer_to(folder, server, "a\x00b\ud83d 猫")["answer"] == "a\x00b\ufffd 猫"


def test_a_judge_is_asked_for_temperature_zero_and_a_strict_schema(folder, server):
    server.reply = echo_and_approve
    judge_with(folder, server, "openai:judge")
    assert markscheme.run().runs[0].notes == []
    body = server.received[0].body
    wanted = body["response_format"]["json_schema"]
    assert (body["temperature"], body["response_format"]["type"], wanted["strict"]) == (0, "json_schema", True)
    assert wanted["schema"]["required"] == list(wanted["schema"]["properties"]) == ["reason", "verdict"]
    assert wanted["schema"]["additionalProperties"] is False


def test_a_deepseek_judge_is_asked_in_json_mode_by_a_prompt_that_says_json(folder, server):
    server.reply = echo_and_approve
    judge_with(
        folder, server, "deepseek:judge", graders=CRITERION | {"good": {"rubric": "Kind.", "scale": "five_star"}}
    )
    markscheme.run()
    assert len({request.user for request in server.received}) == 2
    for request in server.received:
        assert request.body["response_format"] == {"type": "json_object"}
        assert "json" in str(request.body["messages"]).lower()


def test_an_anthropic_judge_gets_its_schema_and_no_temperature_and_a_broken_schema_is_asked_again(folder, server):
    server.reply = in_turn(claude(verdict("unsatisfied"), "schema_enforcement_failed"), claude(verdict("satisfied")))
    judge_with(folder, server, "anthropic:judge", params={"output_config": {"effort": "low"}})
    assert markscheme.run().runs[0].cases["pass"] == 1
    body = server.received[0].body
    assert "temperature" not in body
    assert (body["output_config"]["format"]["type"], body["output_config"]["effort"]) == ("json_schema", "low")


@pytest.mark.parametrize(
    ("field", "said", "refusal"),
    [
        ("temperature", "a temperature", error(400, "Only 1.", param="temperature", code="unsupported_value")),
        ("response_format", "structured output", error(400, "This response_format type is unavailable now")),
        ("response_format", "structured output", Http(400, [{"error": {"message": 'Unknown name "response_format"'}}])),
    ],
)
def test_what_a_judge_refuses_is_dropped_once_said_once_and_recorded(folder, server, field, said, refusal):
    server.reply = lambda request: refusal if field in request.body else verdict("satisfied")
    judge_with(folder, server, "openai:judge", cases=5)
    ran = folder.cli("run", "--concurrency", 1)
    assert (ran.code, [field in request.body for request in server.received]) == (0, [True] + [False] * 5)
    assert (ran.out + ran.err).count(f"does not take {said}") == 1
    assert said in markscheme.runs()[0].notes[0]
    kept = {"schema": True} if field == "temperature" else {"temperature": 0}
    assert folder.lines("v")["c4"]["judgments"]["R1"]["detail"]["settings"] == kept

    assert said in markscheme.run().runs[0].notes[0]
    assert len(server.received) == 6


def test_a_judge_that_refuses_logprobs_still_scores(folder, server):
    refusal = error(400, "Logprobs is not enabled for this model")
    server.reply = lambda request: refusal if "logprobs" in request.body else '{"reason": "Fine.", "score": 4}'
    graders = {"good": {"rubric": "Kind.", "scale": "five_star", "algorithm": "g_eval"}}
    judge_with(folder, server, "gemini:judge", graders=graders)
    (run,) = markscheme.run().runs
    assert server.received[0].body["top_logprobs"] == 5
    assert (run.metrics["good"].value, "does not take logprobs" in run.notes[0]) == (4, True)


@pytest.mark.parametrize(
    ("model", "refusal"),
    [
        ("openai:m", error(400, "Only 1.", param="temperature", code="unsupported_value")),
        ("anthropic:m", claude_error(400, "invalid_request_error", "temperature: Extra inputs are not permitted")),
        ("anthropic:m", claude_error(400, "invalid_request_error", "`temperature` is deprecated for this model.")),
    ],
)
def test_a_parameter_that_the_user_set_is_never_dropped_but_stops_the_run(folder, server, model, refusal):
    server.reply = in_turn(refusal)
    folder.eval(
        9, variants={"v": {"model": model, "base_url": server.url, "params": {"temperature": 0.2}}}, graders=EQUALS
    )
    assert "check `params`" in markscheme.run(concurrency=1).stopped
    assert len(server.received) == 1


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "The request exceeds the available context size", type="exceed_context_size_error"),
        error(400, "'max_tokens' is too large. This model's maximum context length is 512", param="max_tokens"),
        error(400, "Invalid message: {'input': 'What is my credit balance?'}"),
        error(500, headers={"x-should-retry": "false"}),
    ],
)
def test_a_request_that_is_refused_for_its_own_sake_leaves_only_its_case_pending(folder, server, refusal):
    server.reply = lambda request: refusal if request.user == "q1" else request.user
    folder.eval(3, variants={"v": server.model(params={"max_tokens": 200}, retries=1)}, graders=EQUALS)
    result = markscheme.run()
    assert (result.stopped, result.runs[0].cases) == (None, {"pass": 2, "fail": 0, "pending": 1})
    assert (result.runs[0].problems, len(server.received)) == ({"request_rejected": 1}, 3)


def test_a_python_model_answers_and_judges_and_is_asked_again_once_edited(folder):
    code = """
def answer(messages):
    return messages[0]["content"] + messages[1]["content"]

async def judge(messages):
    return '{"reason": "r", "verdict": "%s"}'
"""
    folder.write("models.py", code % "satisfied")
    variants = {"v": {"model": "python:models:answer", "system": "S:"}}
    folder.eval(2, variants=variants, graders=CRITERION, judge="python:models:judge")
    assert markscheme.run().runs[0].cases["pass"] == 2
    assert folder.lines("v")["c1"]["answer"] == "S:q1"
    usage = markscheme.run().runs[0].usage
    assert (usage.calls, usage.reused) == (4, 0)  # a function may read any file, so it runs again
    folder.write("models.py", code % "unsatisfied")
    assert markscheme.run().runs[0].cases["fail"] == 2


def test_a_python_model_that_raises_fails_as_a_variant_and_is_pending_as_a_judge(folder):
    folder.write("models.py", "def broken(messages):\n    raise KeyError('gone')\n")
    folder.eval(1, variants={"v": {"model": "python:models:broken"}}, graders=CRITERION, judge="python:models:broken")
    markscheme.run()
    line = folder.lines("v")["c0"]
    assert (line["verdict"], line["error"]) == ("fail", "KeyError: 'gone'")
    assert line["judgments"]["R1"]["problem"] == "function_failed"
