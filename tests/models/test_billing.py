"""What providers bill beyond a reply's own count, and that two commands pay for a call once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from dialects import EQUALS, blank_lines, claude, in_turn
from model_server import Http, completion

import markscheme
from markscheme.models.model import Model
from markscheme.models.prices import Prices

PRICE = {"input": 1, "output": 10}


def using(**usage):
    return Http(body=completion("q0").body | {"usage": usage})


def usage_of(folder, server, reply, *model, **settings):
    server.reply = in_turn(reply)
    folder.eval(1, variants={"v": server.model(*model, **settings)}, graders=EQUALS)
    return markscheme.run().runs[0].usage


@pytest.mark.parametrize(
    ("provider", "usage"),
    [
        ("gemini", {"completion_tokens": 10, "total_tokens": 5110}),
        ("xai", {"completion_tokens": 10, "completion_tokens_details": {"reasoning_tokens": 5000}}),
        (
            "xai",
            {"completion_tokens": 10, "total_tokens": 5110, "completion_tokens_details": {"reasoning_tokens": 5000}},
        ),
        ("openai", {"completion_tokens": 5010, "completion_tokens_details": {"reasoning_tokens": 5000}}),
    ],
)
def test_thinking_is_counted_once_wherever_it_is_reported(folder, server, provider, usage):
    used = usage_of(folder, server, using(prompt_tokens=100, **usage), "m", provider, price=PRICE)
    assert (used.output_tokens, used.cost_usd) == (5010, pytest.approx(0.0502))


def test_thinking_counts_against_the_budget(folder, server):
    server.reply = in_turn(using(prompt_tokens=100, completion_tokens=10, total_tokens=2100))
    folder.eval(20, variants={"v": server.model("m", "gemini", price=PRICE)}, graders=EQUALS)
    assert "budget" in markscheme.run(budget=0.05).stopped
    assert len(server.received) == 2  # at $0.0201 each


WRITES = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 10_000}


@pytest.mark.parametrize(
    ("model", "reply", "times_input"),
    [
        (
            ("gpt-6-luna", "openai"),
            using(prompt_tokens=10_000, completion_tokens=0, prompt_tokens_details={"cache_write_tokens": 10_000}),
            1.25,
        ),
        (("claude-sonnet-4-5", "anthropic"), claude("q0", **WRITES), 1.25),
        (
            ("claude-sonnet-4-5", "anthropic"),
            claude("q0", **WRITES, cache_creation={"ephemeral_1h_input_tokens": 10_000}),
            2,
        ),
    ],
)
def test_a_cache_write_costs_more_than_other_input(folder, server, model, reply, times_input):
    plain = Prices().of(Model(**server.model(*model))).cost(10_000, 0)
    assert usage_of(folder, server, reply, *model).cost_usd == pytest.approx(plain * times_input)
    assert markscheme.run().runs[0].metrics["avg_cost_usd"].value == pytest.approx(plain * times_input)


def test_a_set_price_may_name_the_caches_rates(folder, server):
    reply = claude(
        "q0", input_tokens=1000, output_tokens=0, cache_read_input_tokens=2000, cache_creation_input_tokens=400
    )
    price = PRICE | {"cache_read": 0.1, "cache_write": 2}
    assert usage_of(folder, server, reply, "m", "anthropic", price=price).cost_usd == pytest.approx(0.002)


@pytest.mark.parametrize(
    "model",
    [
        "openai:gpt-6-luna",
        "openai:gpt-6.2-sol",
        "openai-responses:gpt-5.5-pro",
        "mistral:mistral-large-latest",
        "groq:llama-3.3-70b-versatile",
        "xai:grok-4",
        "together:meta-llama/Llama-3.3-70B-Instruct-Turbo",
        "moonshot:kimi-k2.5",
        "zhipu:glm-5",
    ],
)
def test_presets_find_their_models_in_the_price_list(model):
    assert Prices().of(Model(model=model)).cost(1000, 1000) > 0


def test_a_request_that_timed_out_is_counted_at_an_estimate_and_said_to_be(folder, server):
    server.reply = lambda request: Http(200, blank_lines(20))
    model = server.model(price={"input": 0, "output": 100}, params={"max_tokens": 300}, timeout=0.1, retries=0)
    folder.eval(1, variants={"v": model}, graders=EQUALS)
    (run,) = markscheme.run().runs
    assert (run.usage.calls, run.usage.cost_usd) == (0, pytest.approx(0.03))
    assert "cost is estimated" in run.notes[0]


def test_a_budget_stops_the_retries_of_requests_that_time_out(folder, server):
    server.reply = lambda request: Http(200, blank_lines(20))
    folder.eval(9, variants={"v": server.model(price={"input": 0, "output": 30}, timeout=0.1)}, graders=EQUALS)
    result = markscheme.run(budget=0.07)
    assert ("budget" in result.stopped, result.runs[0].usage.cost_usd) == (True, pytest.approx(0.06))


def test_a_discarded_reply_is_paid_for(folder, server):
    used = usage_of(folder, server, completion("q", "abort"), price=PRICE, retries=0)
    assert used.cost_usd == pytest.approx(0.0002)


def hold_calls(server):
    """The first event is set when a call arrives, and no call is answered until the second is."""
    arrived, go_on = threading.Event(), threading.Event()

    def reply(request):
        arrived.set()
        go_on.wait(60)
        return request.user

    server.reply = reply
    return arrived, go_on


def run_until_waiting(then, monkeypatch):
    """Run the eval, and call `then` once it says that it is waiting for another command."""
    monkeypatch.setattr("markscheme.execution.lookup._TELL_AFTER_SECONDS", 0)
    return markscheme.run(progress=lambda progress: "Another command" in (progress.waiting or "") and then())


@pytest.mark.parametrize("where", ["process", "thread"])
def test_two_commands_at_once_pay_for_each_call_once(folder, server, monkeypatch, where):
    folder.eval(30, variants={"v": server.model()}, graders=EQUALS)
    arrived, go_on = hold_calls(server)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(markscheme.run if where == "thread" else lambda: folder.spawn("run").communicate())
        assert arrived.wait(60)
        run_until_waiting(go_on.set, monkeypatch)
        first.result()
    runs = markscheme.runs()
    assert [run.cases["pass"] for run in runs] == [30, 30]
    assert (len(server.received), sum(run.usage.calls for run in runs)) == (30, 30)


@pytest.mark.slow
def test_a_command_takes_over_the_calls_of_one_that_was_killed(folder, server, monkeypatch):
    folder.eval(1, variants={"v": server.model()}, graders=EQUALS)
    arrived, go_on = hold_calls(server)
    with folder.spawn("run") as first:
        assert arrived.wait(60)
        (run,) = run_until_waiting(lambda: (first.kill(), first.wait(), go_on.set()), monkeypatch).runs
    assert (run.cases["pass"], run.usage.calls) == (1, 1)
