"""Errors that look like one thing and mean another."""

import json

import pytest
from dialects import CRITERION, EQUALS, SOON, error, in_turn, stored
from model_server import Http, completion, score, verdict

import markscheme

QUOTA = "You exceeded your current quota, please check your plan and billing details."
G_EVAL = {"good": {"rubric": "Kind.", "scale": "five_star", "algorithm": "g_eval"}}


def gemini_429(quota, delay):
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
    ]
    return Http(429, [{"error": {"code": 429, "message": QUOTA, "status": "RESOURCE_EXHAUSTED", "details": details}}])


def upstream(status, **cause):
    return error(status, "Provider returned error", code=status, metadata={"raw": json.dumps({"error": cause})})


def judged(folder, server, provider, graders):
    answers = folder.recorded("v", {"c0": "a0", "c1": "a1"})
    folder.eval(2, variants={"v": answers}, graders=graders, judge=server.model("judge", provider))
    return markscheme.run(concurrency=1)


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ("qwen", QUOTA),
        ("openai", "Allocated quota exceeded, please increase your quota limit."),
        ("openai", f"{QUOTA} For details, see: error-code#token-limit"),
    ],
)
def test_qwens_limit_of_tokens_per_minute_is_retried(folder, server, provider, message):
    server.reply = in_turn(error(429, message, SOON, type="insufficient_quota", code="insufficient_quota"), "q0")
    folder.eval(1, variants={"v": server.model("m", provider)}, graders=EQUALS)
    result = markscheme.run()
    assert (result.stopped, result.runs[0].cases["pass"], len(server.received)) == (None, 1, 2)


@pytest.mark.parametrize(
    ("provider", "reply", "cause"),
    [
        ("qwen", error(429, "Free allocated quota exceeded.", code="insufficient_quota"), "quota or credit is spent"),
        ("qwen", error(403, code="AllocationQuota.FreeTierOnly"), "quota or credit is spent"),
        ("openai", error(429, QUOTA, code="insufficient_quota"), "quota or credit is spent"),
        ("gemini", Http(400, [{"error": {"message": "Please pass a valid API key"}}]), "refused the API key"),
        ("gemini", gemini_429("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "9s"), "daily quota is spent"),
        ("openrouter", Http(403, b"<html>Request blocked</html>"), "Request blocked"),
    ],
)
def test_a_spent_quota_a_bad_key_or_a_firewall_stops_the_run_at_once(folder, server, provider, reply, cause):
    server.reply = in_turn(reply)
    folder.eval(20, variants={"v": server.model("m", provider)}, graders=EQUALS)
    assert cause in markscheme.run(concurrency=1).stopped
    assert len(server.received) == 1


def test_geminis_other_rate_limits_wait_for_its_retry_delay(folder, server):
    server.reply = in_turn(gemini_429("GenerateRequestsPerMinutePerProjectPerModel", "0.1s"), "q0")
    folder.eval(1, variants={"v": server.model("m", "gemini")}, graders=EQUALS)
    ran = folder.cli("run")
    assert (ran.code, len(server.received)) == (0, 2)
    assert "Trying again in 0.1 s." in ran.err


def test_a_reply_that_vllm_aborted_is_neither_graded_nor_reused(folder, server):
    server.reply = in_turn(completion("q", "abort"), "q0")
    folder.eval(1, variants={"v": server.model(retries=0)}, graders=EQUALS)
    assert markscheme.run().runs[0].problems == {"server_unavailable": 1}
    assert markscheme.run().runs[0].cases["pass"] == 1


def test_a_403_for_logprobs_goes_on_without_them_and_says_so(folder, server):
    refusal = error(403, "You are not allowed to request logprobs from this model")
    server.reply = lambda request: refusal if "logprobs" in request.body else score(4)
    (run,) = judged(folder, server, "openai", G_EVAL).runs
    assert (run.metrics["good"].value, "does not take logprobs" in run.notes[0]) == (4, True)
    assert [request for request in server.received if "logprobs" in request.body] == server.received[:1]


def test_groq_is_never_asked_for_logprobs(folder, server):
    server.reply = in_turn(score(4))
    assert judged(folder, server, "groq", G_EVAL).runs[0].metrics["good"].value == 4
    assert {"logprobs" in request.body for request in server.received} == {False}


@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        ("openrouter", error(403, "Request blocked: prompt injection patterns detected", code=403)),
        ("openrouter", upstream(400, message="Content Exists Risk")),
        ("deepseek", error(400, "Content Exists Risk", type="invalid_request_error")),
        ("gemini", completion("", "content_filter: PROHIBITED_CONTENT")),
        ("gemini", Http(body={"choices": [{"finish_reason": "content_filter: OTHER"}]})),
        ("zhipu", error(400, "系统检测到输入可能包含敏感内容", code="1301")),
    ],
)
def test_a_filtered_prompt_is_that_answers_refusal_and_the_run_goes_on(folder, server, provider, reply):
    server.reply = lambda request: reply if request.user == "q1" else request.user
    folder.eval(3, variants={"v": server.model("m", provider)}, graders={"answers": {"check": "refusal"}})
    assert markscheme.run().stopped is None
    verdicts = {case: line["verdict"] for case, line in folder.lines("v").items()}
    assert verdicts == {"c0": "pass", "c1": "fail", "c2": "pass"}
    assert (stored(folder, "SELECT sum(refused) FROM attempts"), len(server.received)) == ([(1,)], 3)


def test_the_cause_behind_openrouters_error_is_shown(folder, server):
    server.reply = in_turn(upstream(400, message="The image is too small."))
    folder.eval(1, variants={"v": server.model("m", "openrouter")}, graders=EQUALS)
    markscheme.run()
    assert "Provider returned error: The image is too small." in folder.lines("v")["c0"]["error"]


def test_a_judge_goes_without_what_the_server_behind_openrouter_refuses(folder, server):
    refusal = upstream(400, message="Only the default is supported.", param="temperature")
    server.reply = lambda request: refusal if "temperature" in request.body else verdict("satisfied")
    (run,) = judged(folder, server, "openrouter", CRITERION).runs
    assert (run.cases["pass"], "does not take a temperature" in run.notes[0]) == (2, True)
