import pytest
from dialects import CRITERION, EQUALS, echo_and_approve, error, in_turn
from model_server import Http, completion

import markscheme

# The test server reports 100 tokens in and 10 out, so a call costs 0.1 + 0.02 dollars.
PRICE = {"input": 1000, "output": 2000}


def priced_eval(folder, server, cases):
    server.reply = echo_and_approve
    judge = server.model("judge", price=PRICE)
    folder.eval(cases, variants={"v": server.model(price=PRICE)}, judge=judge, graders=CRITERION)


def test_a_set_price_is_charged_for_answers_and_judgments_and_a_reused_call_is_free(folder, server):
    priced_eval(folder, server, 5)
    first, second = (markscheme.run().runs[0] for _ in range(2))
    assert (first.usage.input_tokens, first.usage.output_tokens) == (1000, 100)
    assert (first.usage.cost_usd, second.usage.cost_usd) == (pytest.approx(1.2), 0)
    assert first.metrics["avg_cost_usd"].value == second.metrics["avg_cost_usd"].value == pytest.approx(0.12)


def test_a_listed_model_is_priced_from_the_list_with_its_cached_tokens_cheaper(folder, server):
    usage = {"prompt_tokens": 3000, "completion_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 2000}}
    server.reply = in_turn(Http(body=completion("q0").body | {"usage": usage}))
    folder.eval(1, variants={"v": server.model("gpt-4o-mini")}, graders=EQUALS)
    # $0.15 in, $0.075 cached and $0.60 out, per million.
    assert markscheme.run().runs[0].usage.cost_usd == pytest.approx(0.00015 + 0.00015 + 0.0006)


@pytest.mark.parametrize(
    ("settings", "usage"), [({}, {"prompt_tokens": 1, "completion_tokens": 1}), ({"price": PRICE}, {})]
)
def test_an_unknown_price_or_token_count_is_shown_as_unknown_and_never_as_zero(folder, server, settings, usage):
    server.reply = in_turn(Http(body=completion("q0").body | {"usage": usage}))
    folder.eval(1, variants={"v": server.model(**settings)}, graders=EQUALS)
    assert "cost unknown" in folder.cli("run").out
    (run,) = markscheme.runs()
    assert (run.usage.cost_usd, "avg_cost_usd" in run.metrics) == (None, False)


def test_a_dry_run_counts_the_calls_that_the_run_then_makes_and_calls_nothing(folder, server):
    priced_eval(folder, server, 10)
    estimate = folder.cli("run", "--dry-run", "--json").json
    assert (estimate["calls"], estimate["reused"], server.received) == (20, 0, [])
    assert not (folder.path / ".markscheme").exists()
    tokens = [sum(model[key] for model in estimate["models"]) for key in ("input_tokens", "output_tokens")]
    assert estimate["cost_usd"] == pytest.approx(tokens[0] / 1000 + tokens[1] / 500)

    markscheme.run(limit=4)
    estimate = markscheme.dry_run()
    assert (estimate.calls, estimate.reused, markscheme.dry_run(fresh=True).calls) == (12, 8, 20)
    assert [model.output_tokens for model in estimate.models] == [60, 60]  # as long as the replies seen so far
    usage = markscheme.run().runs[0].usage
    assert (usage.calls, usage.reused) == (12, 8)
    assert "0 model calls to make and 20 to reuse" in folder.cli("run", "--dry-run").out


def test_a_dry_run_runs_no_function_needs_no_key_and_says_when_the_price_is_unknown(folder, server):
    folder.write("agent.py", "def answer(text):\n    open('called', 'w').close()")
    variants = {"v": {"python": "agent:answer"}, "w": {"http": {"url": server.url}}}
    folder.eval(3, variants=variants, judge=server.model(api_key_env="UNSET_KEY"), graders=CRITERION, samples={"n": 2})
    estimate = markscheme.dry_run()
    assert (estimate.attempts, estimate.other_calls, estimate.calls, estimate.cost_usd) == (12, 12, 12, None)
    assert "an unknown cost" in folder.cli("run", "--dry-run").out
    assert (server.received, (folder.path / "called").exists()) == ([], False)


@pytest.mark.parametrize("concurrency", [1, 16])
def test_a_budget_stops_the_run_under_the_cap_and_a_resume_pays_only_for_the_rest(folder, server, concurrency):
    priced_eval(folder, server, 20)
    ran = folder.cli("run", "--budget", 1, "--concurrency", concurrency, "--json")
    (stopped,) = ran.json["runs"]
    assert (ran.code, stopped["status"], len(server.received)) == (3, "stopped", 8)
    assert stopped["usage"]["cost_usd"] == pytest.approx(0.96)
    assert "budget of $1" in ran.err
    assert "--resume" in ran.err

    (run,) = markscheme.run(resume=True).runs
    assert (run.id, run.status, run.cases["pass"], len(server.received)) == (stopped["id"], "finished", 20, 40)
    assert run.usage.cost_usd == pytest.approx(4.8)


def test_a_budget_that_runs_out_while_a_drop_is_being_settled_gives_no_verdict_until_resumed(folder, server):
    server.reply = lambda request: "wrong" if (request.model, request.user) == ("new", "q0") else request.user
    folder.eval(5, variants={name: server.model(name, price=PRICE) for name in ("old", "new")}, graders=EQUALS)
    unbroken = markscheme.run(markscheme.Project(db="unbroken.db"))
    needed, server.received = len(server.received), []

    stopped = markscheme.run(budget=1.5)
    assert (stopped.verdict, len(server.received)) == ("inconclusive", 12)
    resumed = markscheme.run(resume=True)
    assert [run.id for run in resumed.runs] == [run.id for run in stopped.runs]
    assert (resumed.verdict, resumed.comparisons[0].retries) == ("regressed", unbroken.comparisons[0].retries)
    assert len(server.received) == needed


def test_a_budget_of_nothing_allows_reuse_and_no_call(folder, server):
    priced_eval(folder, server, 2)
    assert (markscheme.run(budget=0).exit_code, server.received) == (3, [])
    markscheme.run()
    assert markscheme.run(budget=0).exit_code == 0


def test_a_budget_is_refused_without_a_price_and_stops_where_tokens_go_unreported(folder, server):
    folder.eval(9, variants={"v": server.model()}, graders=EQUALS)
    ran = folder.cli("run", "--budget", 5)
    assert (ran.code, "price of `openai:m` is unknown" in ran.err, server.received) == (2, True, [])

    server.reply = in_turn(Http(body={"choices": completion("q0").body["choices"]}))
    folder.eval(9, variants={"v": server.model(price=PRICE)}, graders=EQUALS)
    assert "does not report the tokens" in markscheme.run(budget=5).stopped
    assert len(server.received) == 1


def test_a_filtered_prompt_does_not_stop_a_run_that_has_a_budget(folder, server):
    server.reply = lambda request: error(400, code="content_filter") if request.user == "q0" else request.user
    folder.eval(3, variants={"v": server.model(price=PRICE)}, graders=EQUALS)
    result = markscheme.run(budget=5)
    assert (result.stopped, result.runs[0].cases["pass"]) == (None, 2)


def test_a_model_that_is_priced_at_nothing_needs_no_token_counts(folder):
    folder.write("models.py", "def echo(messages): return messages[0]['content']")
    folder.eval(3, variants={"v": {"model": "python:models:echo", "price": {"input": 0, "output": 0}}}, graders=EQUALS)
    result = markscheme.run(budget=1)
    assert (result.stopped, result.runs[0].usage.cost_usd) == (None, 0)
