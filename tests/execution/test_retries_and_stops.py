import asyncio
import email.utils
import itertools
import socket
import threading
import time

import pytest
from dialects import (
    CRITERION,
    EQUALS,
    SOON,
    TRANSIENT,
    blank_lines,
    claude_error,
    echo_and_approve,
    error,
    in_turn,
    judged_answer,
    stored,
)
from fake_clock import FakeClockLoop
from model_server import Http

import markscheme
from markscheme.execution.engine import Engine, Options, RunContext
from markscheme.models.failures import retry_after
from markscheme.models.model import RequestLimits
from markscheme.models.request import Transient
from markscheme.models.retry import Throttle, back_off


def clocked(server, reply):
    """The times at which requests arrive. Tests assert only that a wait was long enough, which no load can break."""
    times = []

    def note(request):
        times.append(time.monotonic())
        return reply(request)

    server.reply = note
    return times


@pytest.mark.parametrize("failure", TRANSIENT)
def test_a_passing_failure_is_kept_as_evidence_and_tried_again(folder, server, failure):
    server.reply = in_turn(TRANSIENT[failure](), "q0")
    folder.eval(1, variants={"v": server.model()}, graders=EQUALS)
    (run,) = markscheme.run().runs
    assert (run.cases["pass"], run.usage.calls, run.usage.failed, len(server.received)) == (1, 1, 1, 2)


SPENT, KEY, MODEL = "quota or credit is spent", "refused the API key", "does not know this model"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(429, type="insufficient_quota"), SPENT),
        (error(429, code="credit_balance_exhausted"), SPENT),
        (error(429, code="organization_usage_limit_exceeded"), SPENT),
        (error(429, code="project_spend_limit_exceeded", headers=SOON), SPENT),
        (error(402, "Insufficient Balance"), SPENT),
        (error(200, code=402), SPENT),
        (claude_error(400, "invalid_request_error", "You have reached your specified API usage limits."), SPENT),
        (claude_error(400, "invalid_request_error", "Your credit balance is too low to access the API."), SPENT),
        (claude_error(429, "rate_limit_error", "No.", details={"error_code": "enforced_spend_limit_reached"}), SPENT),
        (error(401, code="invalid_api_key"), KEY),
        (Http(403, b"Forbidden"), KEY),
        (Http(400, [{"error": {"code": 400, "message": "API key not valid."}}]), KEY),
        (error(404, code="model_not_found"), MODEL),
        (error(400, "Model Not Exist"), MODEL),
        (Http(307, b"", {"Location": "/elsewhere"}), MODEL),
        (error(429, headers={"Retry-After": 7200}), "a wait of 120 minutes"),
    ],
)
def test_what_no_retry_can_mend_stops_the_run_at_once_with_its_cause(folder, server, reply, cause):
    server.reply = in_turn(reply)
    folder.eval(50, variants={"v": server.model()}, graders=EQUALS)
    result = markscheme.run(concurrency=1)
    assert (result.exit_code, len(server.received)) == (3, 1)
    assert result.stopped.startswith("openai:m: ")
    assert cause in result.stopped


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_stop_reaches_cases_that_were_sharing_the_call(folder, server, provider):
    server.reply = in_turn(error(401))
    cases = [{"id": f"c{n}", "input": "same"} for n in range(50)]
    judge = {"model": f"{provider}:judge", "base_url": server.url}
    answers = folder.recorded("v", {case["id"]: "a" for case in cases})
    folder.eval(cases, variants={"v": answers}, judge=judge, graders=CRITERION | {"R2": {"must": "It is kind."}})
    assert KEY in markscheme.run().stopped


def test_a_run_stopped_by_a_spent_quota_says_how_to_go_on_and_does(folder, server):
    server.reply = in_turn("q0", "q1", error(429, type="insufficient_quota"))
    folder.eval(6, variants={"v": server.model()}, graders=EQUALS)
    ran = folder.cli("run", "--concurrency", 1)
    assert (ran.code, "insufficient_quota" in ran.out) == (3, True)
    assert "markscheme run --concurrency 1 --resume" in ran.err

    server.reply = echo_and_approve
    assert (folder.cli("run", "--resume").code, len(server.received)) == (0, 7)
    assert [run.cases["pass"] for run in markscheme.runs()] == [6]


def test_a_short_outage_of_the_judge_is_waited_out_in_sight(folder, server):
    def reply(request):
        return (
            error(500, "Down.")
            if request.model == "judge" and len(server.to("judge")) <= 4
            else echo_and_approve(request)
        )

    server.reply = reply
    folder.eval(4, variants={"v": server.model()}, judge=server.model("judge"), graders=CRITERION)
    ran = folder.cli("run", "--json")
    assert (ran.code, ran.json["runs"][0]["cases"]["pass"]) == (0, 4)
    assert "openai:judge: HTTP 500: Down. Trying again in" in ran.err


def test_a_lasting_outage_is_pending_and_no_regression_and_the_next_run_asks_only_for_those(folder, server):
    def reply(request):
        if request.model == "judge":
            return error(500, headers=SOON) if judged_answer(request) in ("q0!", "q1!") else echo_and_approve(request)
        return request.user

    server.reply = reply
    variants = {"old": server.model(), "new": server.model(prompt="{{ input }}!")}
    folder.eval(4, variants=variants, judge=server.model("judge"), graders=CRITERION)
    result = markscheme.run()
    assert (result.verdict, result.runs[1].problems) == ("inconclusive", {"server_unavailable": 2})

    server.reply, server.received = echo_and_approve, []
    assert markscheme.run().verdict == "ok"
    assert sorted(map(judged_answer, server.received)) == ["q0!", "q1!"]


def test_a_model_that_is_down_is_not_waited_for_by_every_case_though_its_server_answers_others(folder, server):
    server.reply = lambda request: error(500, headers=SOON) if request.model == "judge" else request.user
    folder.eval(100, variants={"v": server.model()}, judge=server.model("judge", retries=5), graders=CRITERION)
    assert markscheme.run(concurrency=1).runs[0].problems == {"server_unavailable": 100}
    assert len(server.to("judge")) == 6 + 99


def test_a_server_that_is_not_there_leaves_attempts_pending_until_a_resume(folder):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        folder.eval(3, variants={"v": {"model": "ollama:m", "base_url": url, "retries": 0}}, graders=EQUALS)
        result = markscheme.run()
    assert (result.exit_code, result.runs[0].problems) == (3, {"server_unavailable": 3})
    assert "No connection" in folder.lines("v")["c0"]["error"]


@pytest.mark.parametrize("kind", ["model", "http"])
def test_a_server_that_trickles_blank_lines_meets_the_whole_requests_deadline(folder, server, kind):
    server.reply = lambda request: Http(200, blank_lines(20))
    pace = {"timeout": 0.3, "retries": 0}
    folder.eval(
        1,
        variants={"v": server.model(**pace) if kind == "model" else {"http": {"url": server.url, **pace}}},
        graders=EQUALS,
    )
    markscheme.run()
    assert stored(folder, "SELECT error, problem FROM attempts") == [
        ("No whole reply within 0.3 s.", "server_unavailable")
    ]


def test_retry_after_holds_back_every_request_to_that_server(folder, server):
    both_out, count = threading.Barrier(2, timeout=20), itertools.count()

    def reply(request):
        if next(count) >= 2:
            return request.user
        return error(429, headers={"Retry-After": 0.6} if both_out.wait() else {"retry-after-ms": 300})

    times = clocked(server, reply)
    folder.eval(4, variants={"v": server.model()}, graders=EQUALS)
    assert markscheme.run(concurrency=2).runs[0].cases["pass"] == 4
    assert times[2] - times[1] >= 0.6


def test_retry_after_is_read_as_milliseconds_then_seconds_then_a_date():
    assert retry_after({"retry-after-ms": "1500", "retry-after": "9"}) == 1.5
    assert retry_after({"retry-after": "9"}) == 9
    assert 3000 < retry_after({"retry-after": email.utils.formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    assert [retry_after({"retry-after": value}) for value in ("soon", "")] == [None, None]


def test_the_default_waits_outlast_a_short_outage_and_a_per_minute_rate_limit():
    outage, limit = (sum(back_off(n + 1, limited) for n in range(RequestLimits().retries)) for limited in (False, True))
    assert 15 < outage < 30
    assert limit > 60


def test_being_told_to_wait_no_time_does_not_use_up_the_tries_at_once(folder, server):
    times = clocked(server, in_turn(error(503, headers={"Retry-After": 0}), "q0"))
    folder.eval(1, variants={"v": server.model()}, graders=EQUALS)
    markscheme.run()
    assert times[1] - times[0] > 0.15


# Either allows ten calls a second, at 110 tokens each.
@pytest.mark.parametrize("cap", [{"requests_per_minute": 600}, {"tokens_per_minute": 66_000}])
def test_a_cap_per_minute_holds_for_all_who_share_the_server(folder, server, cap):
    folder.eval(4, variants={"v": server.model("a", **cap), "w": server.model("b")}, graders=EQUALS)
    markscheme.run(limit=1)  # the imports are slow, and would hide a missing wait
    times = clocked(server, echo_and_approve)
    began = time.monotonic()
    markscheme.run(concurrency=1, fresh=True)
    assert len(times) == 8
    assert times[-1] - began >= 0.7


def test_concurrency_halves_once_for_each_burst_of_rate_limits_and_recovers():
    async def limits():
        throttle = Throttle(8)
        for began in [await throttle.enter(0) for _ in range(8)]:
            throttle.rate_limited(began, None)
            throttle.leave()
        halved = throttle.limit
        for _ in range(100):
            throttle.succeeded()
        return halved, throttle.limit

    assert asyncio.run(limits()) == (4, 8)


def test_a_run_backs_off_to_what_the_server_takes_and_speeds_up_again_when_it_can(tmp_path):
    flying, taken, refused = [], [], []

    async def send(session):
        await asyncio.sleep(0.001)
        if len(taken) < 30 and len(flying) >= 2:
            refused.append(None)
            raise Transient("HTTP 429", retry_after=0.02, rate_limited=True)
        flying.append(None)
        taken.append(len(flying))
        await asyncio.sleep(0.04)
        flying.pop()
        return "answer"

    async def run():
        async with Engine(None, tmp_path, Options(concurrency=8), []) as engine:
            context, limits = RunContext(engine, "run"), RequestLimits(retries=20)
            return await asyncio.gather(*(context.with_retries("server", limits, send) for _ in range(120)))

    with asyncio.Runner(loop_factory=FakeClockLoop) as runner:
        assert runner.run(run()) == ["answer"] * 120
    assert len(refused) < 50  # six of eight, pressing on every 20 ms, would be refused about 180 times
    assert max(taken[60:]) > 4
