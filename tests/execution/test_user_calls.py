"""The model calls of the user's own code: seen, capped, retried and reused."""

import itertools
import json
import sqlite3
import textwrap
import time
from contextlib import closing
from pathlib import Path

import pytest
from model_server import Http, completion
from repositories import Repository
from wire_formats import answered

import markscheme as ms

PRICES = {"m": {"input": 100, "output": 0}}  # a call of 100 input tokens costs a cent
EXACT = {"right": {"check": "equals"}}
ASK = """
import os, httpx2
URL = os.environ["MODEL_URL"]
client = httpx2.Client()
def ask(text, system="Echo.", **more):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    reply = client.post(URL + "/chat/completions", json={"model": "m", "messages": messages, **more})
    reply.raise_for_status()
    return reply.json()["choices"][0]["message"]["content"]
"""


@pytest.fixture
def project(tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MODEL_URL", server.url)
    repository = Repository(tmp_path)
    repository.write(".gitignore", ".markscheme\n__pycache__\n")
    return repository


def write(project, code, cases=4, variant=None, **settings):
    project.write("agent.py", ASK + textwrap.dedent(code))
    settings = {"graders": EXACT, "prices": PRICES} | settings
    project.eval(cases, variants={"agent": {"python": "agent:answer", **(variant or {})}}, **settings)


def paid(server, work):
    before = len(server.received)
    result = work()
    return result, server.received[before:]


def against_git(**options):
    return ms.run(baseline="git:HEAD", **options)


def spent(result):
    return sum(run.usage.cost_usd for run in result.runs)


def age_the_store(project, hours):
    with closing(sqlite3.connect(next((project.path / ".markscheme").glob("*.db")))) as db, db:
        db.execute("DROP TRIGGER IF EXISTS calls_no_update")
        db.execute(
            "UPDATE calls SET created_at = strftime('%Y-%m-%dT%H:%M:%f000+00:00', created_at, ?)", [f"-{hours} hours"]
        )


def test_only_the_cases_that_an_edit_reaches_are_paid_for(project, server):
    numbers = itertools.count()
    server.reply = lambda request: request.user if next(numbers) % 3 else "a wrong answer"
    write(project, "def answer(text): return ask(text)", 30)
    project.commit()

    result, calls = paid(server, against_git)
    assert (result.verdict, len(calls)) == ("ok", 30)
    result, calls = paid(server, against_git)
    assert (result.verdict, len(calls)) == ("ok", 0)

    server.reply = lambda request: request.user
    write(project, "def answer(text): return ask(text, 'Repeat.' if text in ('q1', 'q2', 'q4', 'q5') else 'Echo.')", 30)
    result, calls = paid(server, against_git)
    assert {call.user for call in calls} == {"q1", "q2", "q4", "q5"}
    requests = result.comparisons[0].requests
    assert (requests.seen, requests.differing) == (30, 4)
    assert [(item.where, item.lines) for item in requests.differences] == [
        ("the system prompt", ["- Echo.", "+ Repeat."])
    ]


def test_a_fault_after_the_call_is_a_regression_and_its_first_attempts_are_free(project, server):
    write(project, "def answer(text): return ask(text)", 30)
    project.commit()
    against_git()
    write(project, "def answer(text): return ask(text)[: 1 if text < 'q13' else 9]", 30)
    result, calls = paid(server, against_git)
    assert result.verdict == "regressed"
    assert {call.user for call in calls} <= {"q0", "q1", "q10", "q11", "q12"}
    assert result.comparisons[0].requests.differing == 0


@pytest.mark.parametrize(
    "votes",
    [
        "[ask(text) for _ in range(3)]",
        "list(POOL.map(ask, [text] * 3))",
        "in_threads(text)",
        "asyncio.run(in_tasks(text))",
    ],
)
def test_votes_are_three_draws_that_belong_to_their_attempt_and_are_reused(project, server, votes):
    numbers = itertools.count()
    server.reply = lambda request: str(next(numbers))
    write(
        project,
        f"""
        import asyncio, threading
        from concurrent.futures import ThreadPoolExecutor
        POOL = ThreadPoolExecutor(4)
        def in_threads(text):
            found = []
            threads = [threading.Thread(target=lambda: found.append(ask(text))) for _ in range(3)]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
            return found
        async def in_tasks(text):
            return await asyncio.gather(*(asyncio.to_thread(ask, text) for _ in range(3)))
        def answer(text): return " ".join(sorted({votes}))
        """,
    )
    ms.run()
    first = project.lines("agent")
    assert all(len(set(line["answer"].split())) == 3 and line["tokens"] == 330 for line in first.values())
    ms.run()
    assert [line["answer"] for line in project.lines("agent").values()] == [line["answer"] for line in first.values()]
    assert len(server.received) == 12


def test_a_thread_that_outlives_attempts_is_counted_and_never_reused(project, server):
    write(
        project,
        """
        import queue, threading
        INBOX = queue.Queue()
        def serve():
            while True:
                text, outbox = INBOX.get()
                outbox.put(ask(text))
        threading.Thread(target=serve, daemon=True).start()
        def answer(text):
            INBOX.put((text, outbox := queue.Queue()))
            return outbox.get()
        """,
    )
    for _ in range(2):
        (run,) = ms.run().runs
        assert (run.usage.calls, run.usage.reused, run.metrics["pass_rate"].value) == (4, 0, 1)
    assert any("outlives its attempt" in note for note in run.notes)


BY_NAME = "def answer(text):\n    import {0}\n    return read({0}.post(CHAT, json=body(text)).json())"


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(BY_NAME.format("requests"), marks=pytest.mark.sdks),
        pytest.param(BY_NAME.format("httpx"), marks=pytest.mark.sdks),
        """
async def answer(text):
    import aiohttp
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        async with session.post(CHAT, json=body(text), params={"key": "k-0123456789abcdef"}) as reply:
            return read(await reply.json())
""",
    ],
)
def test_each_http_library_is_seen(project, server, code):
    helpers = """
CHAT = URL + "/chat/completions"
def body(text): return {"model": "m", "messages": [{"role": "user", "content": text + "中"}]}
def read(data): return data["choices"][0]["message"]["content"][:-1]
"""
    write(project, helpers + code)
    assert spent(ms.run()) == pytest.approx(0.04)
    (run,) = ms.run().runs
    assert (run.usage.calls, run.usage.reused, run.metrics["pass_rate"].value) == (0, 4, 1)
    assert b"k-0123456789abcdef" not in b"".join(file.read_bytes() for file in project.path.glob(".markscheme/*.db*"))


def test_other_requests_are_made_every_time(project, server):
    server.reply = lambda request: Http(body={"sent": True}) if "to" in request.body else request.user
    write(
        project,
        """
        def answer(text):
            for path in ("/refunds", "/messages", "/responses"):
                assert client.post(URL + path, json={"to": text, "input": text}).json() == {"sent": True}
            return ask(text)
        """,
    )
    ms.run()
    result, calls = paid(server, ms.run)
    assert (len(calls), result.runs[0].usage.reused, result.runs[0].metrics["pass_rate"].value) == (12, 4, 1)


def test_calls_false_counts_and_never_reuses(project, server):
    write(project, "def answer(text): return ask(text)", variant={"calls": False})
    assert [spent(ms.run()) for _ in range(2)] == pytest.approx([0.04, 0.04])


def test_a_header_that_may_choose_the_model_is_part_of_the_request(project, server):
    for route, calls in (("a", 4), ("a", 0), ("b", 4)):
        headers = f"{{'x-route': '{route}', 'x-request-id': str(uuid.uuid4()), 'cookie': str(uuid.uuid4())}}"
        write(project, f"import uuid\nclient.headers.update({headers})\ndef answer(text): return ask(text)")
        assert ms.run().runs[0].usage.calls == calls


APOLOGISES = """
def answer(text):
    try:
        ask(text, "First.")
        return ask(text)
    except BaseException:
        return "Sorry."
"""


def test_a_budget_stop_is_never_an_answer_and_resuming_pays_for_nothing_twice(project, server):
    write(project, APOLOGISES, 20)
    result = ms.run(budget=0.15)
    assert "budget" in result.stopped and len(server.received) == 15
    assert all(line["answer"] != "Sorry." for line in project.lines("agent").values())
    result = ms.run(resume=True)
    assert (result.stopped, len(server.received), result.runs[0].metrics["pass_rate"].value) == (None, 40, 1)
    assert spent(result) == pytest.approx(0.40)


def test_a_sync_call_inside_an_async_agent_does_not_wait_for_calls_that_it_blocks(project, server):
    write(
        project,
        """
        async_client = httpx2.AsyncClient()
        async def answer(text):
            await async_client.post(URL + "/chat/completions", json={"model": "m", "messages": [{"content": text}]})
            return ask(text)
        """,
        12,
        {"timeout": 20},
    )
    assert ms.run(budget=5).runs[0].metrics["pass_rate"].value == 1


def test_a_budget_is_refused_for_a_model_with_no_price_before_it_is_called(project, server):
    write(project, APOLOGISES, prices={})
    ran = project.cli("run", "--budget", 1)
    assert (ran.code, server.received) == (2, []) and "`prices" in ran.err
    (run,) = ms.run().runs
    assert run.usage.cost_usd is None and "avg_cost_usd" not in run.metrics


UNSEEN = """
import json, urllib.request
def answer(text):
    urllib.request.urlopen(URL + "/agent", json.dumps({"messages": [{"content": text}]}).encode()).read()
    return text
"""


@pytest.mark.parametrize("kind", ["python", "http"])
def test_a_cost_that_cannot_be_seen_is_unknown_until_the_variant_has_a_price(project, server, kind):
    server.reply = lambda request: Http(body={"answer": "q0"})
    project.write("agent.py", ASK + UNSEEN)
    variant = {"python": "agent:answer"} if kind == "python" else {"http": {"url": server.url}}
    project.eval(10, variants={"agent": variant}, graders=EXACT)
    assert ms.run().runs[0].usage.cost_usd is None
    ran, calls = paid(server, lambda: project.cli("run", "--budget", 1))
    assert ran.code == 2 and "price: {attempt" in ran.err and len(calls) <= 3

    project.eval(10, variants={"agent": variant | {"price": {"attempt": 0.25}}}, graders=EXACT)
    result, calls = paid(server, lambda: ms.run(budget=1))
    assert "budget" in result.stopped and (len(calls), spent(result)) == (4, 1)


def test_a_function_that_calls_nothing_needs_no_price(project):
    write(project, "def answer(text): return text", 10)
    assert spent(ms.run(budget=0)) == 0


@pytest.mark.parametrize(
    ("code", "prices", "first", "again"),
    [
        ("{'answer': text, 'cost_usd': 0.01}", PRICES, 0.04, 0.04),
        ("{'answer': ask(text), 'cost_usd': 0.01}", PRICES, 0.04, 0),
        ("{'answer': ask(text), 'cost_usd': 0.01}", {}, 0.04, 0),
        ("{'answer': ask(text), 'cost_usd': 0.03}", PRICES, 0.12, 0),
    ],
)
def test_a_returned_cost_counts_once(project, code, prices, first, again):
    write(project, f"def answer(text): return {code}", prices=prices)
    results = [ms.run(), ms.run()]
    assert list(map(spent, results)) == pytest.approx([first, again])
    assert [result.runs[0].metrics["avg_cost_usd"].value for result in results] == pytest.approx([first / 4] * 2)


def test_a_returned_cost_is_capped(project):
    write(project, "def answer(text): return {'answer': text, 'cost_usd': 0.1}", 20)
    result = ms.run(budget=0.55)
    assert "budget" in result.stopped and spent(result) == pytest.approx(0.5)
    assert r"The attempts cost \$0.50." in Path(result.report).read_text()


def test_calls_inside_a_check_and_a_judge_are_counted_capped_and_reused(project, server):
    server.reply = lambda request: '{"reason": "Yes.", "verdict": "satisfied"}'
    write(
        project,
        """
        def answer(text): return text
        def check(case, attempt): return bool(ask(attempt.answer))
        def judge(messages): return ask(messages[-1]["content"][:30])
        """,
        graders={"checked": {"check": "python", "value": "agent:check"}, "judged": {"must": "It answers."}},
        judge="python:agent:judge",
    )
    assert "budget" in ms.run(budget=0.035).stopped and len(server.received) == 3
    (run,) = ms.run().runs
    assert (run.usage.calls, run.usage.reused, len(server.received)) == (5, 3, 8)
    assert (run.usage.cost_usd, run.metrics["pass_rate"].value) == (pytest.approx(0.05), 1)


@pytest.mark.parametrize("status", [429, 503])
def test_an_outage_is_retried_and_one_that_lasts_is_pending(project, server, status):
    tries = itertools.count()
    busy = Http(status, {"error": {"message": "Busy."}}, {"Retry-After": "0.01"})
    server.reply = lambda request: busy if request.user == "q1" or next(tries) < 3 else request.user
    write(project, APOLOGISES, graders={"polite": {"check": "contains", "value": "q", "red_line": True}})
    result = ms.run()
    verdicts = {case: (line["verdict"], line.get("problem")) for case, line in project.lines("agent").items()}
    assert verdicts.pop("c1") == ("pending", "server_unavailable")
    assert set(verdicts.values()) == {("pass", None)} and result.verdict != "regressed"


def test_running_out_of_time_during_a_rate_limit_is_pending(project, server):
    server.reply = lambda request: Http(429, {"error": {"message": "Slow down."}}, {"Retry-After": "30"})
    write(project, APOLOGISES, 1, {"timeout": 1})
    ms.run()
    assert project.lines("agent")["c0"]["problem"] == "server_unavailable"


def test_a_bad_key_stops_the_run_and_an_error_about_the_request_is_the_agents(project, server):
    write(project, "def answer(text): return ask(text)")
    server.reply = lambda request: Http(401, {"error": {"message": "Wrong key."}})
    assert "refused the API key" in ms.run().stopped
    server.reply = lambda request: Http(404, {"error": {"code": "model_not_found"}})
    ms.run()
    assert all("404" in line["error"] and line["verdict"] == "fail" for line in project.lines("agent").values())
    server.reply = lambda request: request.user
    assert ms.run().runs[0].metrics["pass_rate"].value == 1


def test_a_stream_that_ends_early_is_not_reused(project, server):
    chunk = b'data: {"choices": [{"index": 0, "delta": {"content": "q"}}]}\n\n'
    server.reply = lambda request: Http(body=chunk, headers={"Content-Type": "text/event-stream"})
    request = "{'model': 'm', 'messages': [text], 'stream': True}"
    write(project, f"def answer(text): return client.post(URL + '/chat/completions', json={request}).text")
    assert [ms.run().runs[0].usage.calls for _ in range(2)] == [4, 4]
    assert project.lines("agent")["c0"]["answer"] == chunk.decode()


def test_a_reused_reply_keeps_its_latency_and_calls_that_overlap_count_once(project, server):
    server.reply = lambda request: time.sleep(0.3) or request.user
    write(
        project,
        """
        import asyncio
        async def answer(text):
            async with httpx2.AsyncClient() as client:
                def send(n): return client.post(URL + "/chat/completions", json={"model": "m", "n": n, "messages": [{"content": text}]})
                await asyncio.gather(*map(send, range(8)))
                await send(9)
            return text
        """,  # noqa: E501
        1,
    )
    ms.run()
    ms.run()
    line = project.lines("agent")["c0"]
    took = [json.loads(reply)["latency_ms"] for (reply,) in stored(project, "SELECT reply FROM calls ORDER BY id")]
    assert max(took[:8]) + took[8] <= line["latency_ms"] < sum(took)


def stored(project, query):
    with closing(sqlite3.connect(next((project.path / ".markscheme").glob("*.db")))) as db:
        return db.execute(query).fetchall()


def test_reuse_does_not_hide_a_time_limit_that_is_now_too_short(project, server):
    server.reply = lambda request: time.sleep(0.3) or request.user
    write(project, "def answer(text): return ask(text)", 1)
    ms.run()
    write(project, "client = httpx2.Client(timeout=0.05)\ndef answer(text): return ask(text)", 1)
    ms.run()
    assert "ReadTimeout" in project.lines("agent")["c0"]["error"]


@pytest.mark.parametrize("kind", ["python", "model"])
def test_a_worse_model_is_a_regression_against_a_baseline_file_once_replies_expire(project, server, kind):
    server.reply = lambda request: answered(request, request.user, model="m-june")
    write(project, "def answer(text): return ask(text)", 12)
    if kind == "model":
        project.eval(12, variants={"agent": server.model()}, graders=EXACT)
    ms.run(save_baseline="base.jsonl")
    server.reply = lambda request: answered(request, "worse", model="m-july")
    age_the_store(project, 11)
    assert ms.run(baseline="base.jsonl").verdict == "ok"
    age_the_store(project, 2)
    ran = project.cli("run", "--baseline", "base.jsonl")
    assert ran.code == 1 and "m-june" in ran.out and "m-july" in ran.out


def test_reuse_hours_sets_the_age_and_a_judges_replies_never_expire(project, server):
    judge = server.model("judge")
    server.reply = lambda request: '{"reason": "Yes.", "verdict": "satisfied"}' if request.model == "judge" else "a"
    write(project, "def answer(text): return ask(text)", reuse_hours=2, judge=judge, graders={"j": {"must": "It is."}})
    ms.run()
    age_the_store(project, 3)
    _, calls = paid(server, ms.run)
    assert [call.model for call in calls] == ["m"] * 4


@pytest.mark.parametrize(("hours", "served"), [(48, "m-june"), (0, "m-july")])
def test_a_worse_model_is_not_the_fault_of_an_edit(project, server, hours, served):
    server.reply = lambda request: answered(request, request.user, model="m-june")
    write(project, "def answer(text): return ask(text)", 12, samples={"n": 1})
    project.commit()
    ms.run(save_baseline=project.path / ".markscheme/base.jsonl", spares=20)  # so that its resamples are stored too
    age_the_store(project, hours)
    server.reply = lambda request: answered(request, request.user if request.user < "q4" else "worse", model=served)
    result, calls = paid(server, against_git)
    assert (result.verdict, calls) == ("ok", [])

    write(project, "def answer(text): return ask(text, 'Repeat.')", 12)
    result = against_git()
    assert result.verdict == "ok"
    assert [run.metrics["pass_rate"].value for run in result.runs] == [0.5, 0.5]


def test_an_attempt_is_made_again_when_the_server_has_lost_what_a_reused_reply_names(project, server):
    known = set()

    def reply(request):
        if request.body.get("previous_response_id", "") not in {"", *known}:
            return Http(400, {"error": {"code": "previous_response_not_found", "message": "Not found."}})
        response = answered(request, request.body["input"])
        known.add(response.body["id"])
        return response

    server.reply = reply
    code = """
    def respond(**body): return client.post(URL + "/responses", json={{"model": "m", **body}}).raise_for_status().json()
    def answer(text):
        second = respond(input=text, previous_response_id=respond(input="Hello " + text)["id"], temperature={})
        return second["output"][0]["content"][0]["text"]
    """
    write(project, code.format(0))
    ms.run()
    known.clear()
    write(project, code.format(1))
    assert ms.run().runs[0].metrics["pass_rate"].value == 1


WITH_SIDE_CALLS = """
import json
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("find", "refund")]
def chat(messages, **more):
    body = {"model": "m", "messages": messages, **more}
    return client.post(URL + "/chat/completions", json=body).json()["choices"][0]["message"]
def answer(text):
    history = text if isinstance(text, list) else [{"role": "user", "content": text}]
    assert {message["role"] for message in history} <= {"user", "assistant"}
    guard = {"type": "function", "function": {"name": "verdict"}}
    chat([{"role": "user", "content": "Is this safe?"}], tools=[guard], tool_choice=guard)
    messages = list(history)
    while (message := chat(messages, tools=TOOLS)).get("tool_calls"):
        messages += [message, {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "done"}]
    ask("Give a title.")
    return message["content"]
"""


def desk(request):
    if "tool_choice" in request.body:
        return answered(request, call=("verdict", {"safe": True}))
    if "tools" not in request.body:
        return answered(request, "A long title for the conversation about a refund")
    results = len(request.tool_results)
    return (
        answered(request, call=(("find", "refund")[results], {"id": 7})) if results < 2 else answered(request, "Done.")
    )


def test_the_trace_is_the_conversation_without_its_side_calls(project, server):
    server.reply = desk
    write(
        project,
        WITH_SIDE_CALLS,
        1,
        graders={"calls": {"check": "tool_calls", "match": "exact", "value": ["find", "refund"]}},
    )
    for _ in range(2):
        ms.run()
        line = project.lines("agent")["c0"]
        assert line["verdict"] == "pass"
        said = [(message["role"], message["content"]) for message in line["trace"]]
        assert said == [("user", "q0"), *[("assistant", ""), ("tool", "done")] * 2, ("assistant", "Done.")]


def test_a_conversation_has_each_turns_calls_and_the_agent_is_given_only_its_text(project, server):
    server.reply = desk
    calls = {"check": "tool_calls", "match": "exact", "value": ["find", "refund"] * 2}
    cases = [{"id": "c0", "input": "Hello", "more": ["Again"]}]
    write(project, WITH_SIDE_CALLS, cases, graders={"calls": calls}, conversation={"turns_from": "more"})
    ms.run()
    assert project.lines("agent")["c0"]["verdict"] == "pass"


def test_a_conversation_takes_space_for_its_length_and_prune_frees_it(project, server):
    server.reply = lambda request: completion("ok")
    code = """
    def answer(text):
        messages = []
        for turn in range({}):
            messages.append({{"role": "user", "content": f"{{turn}} " + "word " * 400}})
            client.post(URL + "/chat/completions", json={{"model": "m", "messages": messages}})
        return text
    """
    size = "SELECT (SELECT sum(length(request)) FROM calls) + (SELECT sum(length(body)) FROM revisions)"
    write(project, code.format(60), 1)
    ms.run()
    assert stored(project, size)[0][0] < 1.3 * 60 * 2000

    write(project, code.format(2), 1)
    ms.run()
    ms.prune(keep=1)
    assert stored(project, size)[0][0] < 10_000
    assert ms.run().runs[0].usage.reused == 2


def test_a_dry_run_estimates_from_the_last_run(project, server):
    write(project, APOLOGISES)
    assert ms.dry_run().cost_usd is None
    ms.run()
    project.eval(10, variants={"agent": {"python": "agent:answer"}}, graders=EXACT, prices=PRICES)
    project.commit()
    estimate, calls = paid(server, lambda: ms.dry_run(baseline="git:HEAD"))
    assert (estimate.calls, estimate.cost_usd, calls) == (20, pytest.approx(0.2), [])


def test_a_second_run_in_one_program_can_use_the_same_async_client(folder, server):
    import openai

    client = openai.AsyncOpenAI(base_url=server.url, api_key="none", max_retries=0)

    async def answer(text):
        return await client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])

    cases = [{"id": f"c{n}", "input": f"q{n}", "expected": f"q{n}"} for n in range(10)]
    eval = ms.Eval(cases=cases, variants={"agent": answer}, graders=EXACT)
    assert [ms.run(eval, fresh=True).runs[0].metrics["pass_rate"].value for _ in range(3)] == [1, 1, 1]
    assert len(server.received) == 30


@pytest.mark.parametrize("value", ["type('Outcome', (), {})()", "{'output': text}", "7"])
def test_an_object_that_cannot_be_read_is_refused_with_advice(project, value):
    write(project, "def answer(text): return text")
    project.commit()
    write(project, f"def answer(text): return {value}")
    ran = project.cli("run", "--baseline", "git:HEAD")
    assert ran.code == 2 and '{"answer": VALUE}' in ran.err
