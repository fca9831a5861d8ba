import itertools
import random
import threading
import time

import pytest
from dialects import (
    CRITERION,
    EQUALS,
    echo_and_approve,
    error,
    in_turn,
    judged_answer,
    stored,
    without_times,
)
from model_server import Http, verdict

import markscheme


def judged_eval(folder, server, cases, **settings):
    server.reply = echo_and_approve
    folder.eval(cases, variants={"v": server.model()}, judge=server.model("judge"), graders=CRITERION, **settings)


@pytest.mark.parametrize("text", ["{{ 7*7 }}", "{{ env.HOME }}", "style={{color: 'red'}}", "{% raw %}\r\n 猫 ${HOME} "])
@pytest.mark.parametrize("prompt", [None, "{{ input }}"])
def test_case_text_is_sent_letter_for_letter(folder, server, text, prompt):
    server.reply = echo_and_approve
    variants = {"v": server.model(prompt=prompt)}
    folder.eval([{"id": "c", "input": text}], variants=variants, judge=server.model("judge"), graders=CRITERION)
    markscheme.run()
    assert (server.to("m")[0].user, judged_answer(server.to("judge")[0])) == (text, text)


def test_a_chat_is_sent_as_messages_after_the_system_prompt(folder, server):
    chat = [{"role": "user", "content": "{{ a }}"}, {"role": "assistant", "content": "b"}]
    folder.eval(
        [{"id": "c", "input": chat, "who": "Mei"}], variants={"v": server.model(system="For {{ who }}")}, graders=EQUALS
    )
    markscheme.run()
    assert server.received[0].body["messages"] == [{"role": "system", "content": "For Mei"}, *chat]


def test_five_samples_are_five_calls_and_a_rerun_gives_each_its_own_answer_back(folder, server):
    count = itertools.count()
    server.reply = lambda request: str(next(count))
    folder.eval(1, variants={"v": server.model()}, samples={"n": 5}, graders=EQUALS)
    first, second = ([line["answer"] for line in markscheme.export(markscheme.run().runs[0].id)] for _ in range(2))
    assert (sorted(first), second, len(server.received)) == (list("01234"), first, 5)


def test_a_second_identical_run_makes_no_call_and_fresh_makes_them_all(folder, server):
    judged_eval(folder, server, 6)
    first, second = (markscheme.run().runs[0] for _ in range(2))
    assert (first.usage.calls, second.usage.calls, second.usage.reused, len(server.received)) == (12, 0, 12, 12)
    assert second.metrics == first.metrics
    assert (folder.cli("run", "--fresh").code, len(server.received)) == (0, 24)


@pytest.mark.parametrize(
    ("change", "calls"),
    [
        ({"params": {"seed": 1}}, 2),
        ({"system": "Be brief."}, 2),
        ({"model": "openai:other"}, 2),
        ({"timeout": 9, "retries": 1, "requests_per_minute": 6000, "price": {"input": 1, "output": 1}}, 1),
    ],
)
def test_a_call_is_made_again_only_if_its_reply_could_differ(folder, server, change, calls):
    for settings in ({}, change):
        folder.eval(1, variants={"v": server.model() | settings}, graders=EQUALS)
        markscheme.run()
    assert len(server.received) == calls


def test_a_resume_asks_only_for_what_was_pending_and_begins_anew_once_the_settings_differ(folder, server):
    server.reply = lambda request: Http(503, b"") if request.body["input"] == "q1" else Http(body=b"q0")
    service = {"url": server.url, "retries": 0}
    folder.eval(2, variants={"v": {"http": service}}, graders=EQUALS)
    (first,) = markscheme.run().runs
    server.reply = lambda request: Http(body=request.body["input"].encode())
    (resumed,) = markscheme.run(resume=True).runs
    assert (first.cases["pending"], resumed.id, resumed.cases["pass"], len(server.received)) == (1, first.id, 2, 3)

    folder.eval(2, variants={"v": {"http": service | {"retries": 3, "requests_per_minute": 6000}}}, graders=EQUALS)
    assert markscheme.run(resume=True).runs[0].id == first.id

    folder.eval(2, variants={"v": {"http": service | {"method": "PUT"}}}, graders=EQUALS)
    (other,) = markscheme.run(resume=True).runs
    assert (other.id != first.id, "began anew" in other.notes[0], len(server.received)) == (True, True, 5)


def test_another_server_with_the_same_model_name_is_asked_itself(folder, server):
    folder.eval(1, variants={"v": server.model(), "w": server.model(base_url=server.url + "/other")}, graders=EQUALS)
    markscheme.run()
    assert len(server.received) == 2


@pytest.mark.parametrize("concurrency", [1, 8])
def test_cases_that_ask_the_same_share_one_call(folder, server, concurrency):
    judged_eval(folder, server, [{"id": f"c{n}", "input": "same"} for n in range(40)])
    assert markscheme.run(concurrency=concurrency, fresh=True).runs[0].cases["pass"] == 40
    assert len(server.received) == 2


def test_errors_and_unreadable_replies_are_kept_and_never_reused(folder, server):
    server.reply = in_turn(error(400, "Not today."), "gibberish", "more gibberish", verdict("satisfied"))
    folder.eval(1, variants={"v": folder.recorded("v", {"c0": "a"})}, judge=server.model(), graders=CRITERION)
    problems = [markscheme.run().runs[0].problems for _ in range(4)]
    assert problems == [{"request_rejected": 1}, {"unreadable_reply": 1}, {}, {}]
    assert stored(folder, "SELECT error, reply ->> 'text', reusable FROM calls ORDER BY id") == [
        ("HTTP 400: Not today.", None, False),
        (None, "gibberish", False),
        (None, "more gibberish", False),
        (None, verdict("satisfied"), True),
    ]


def test_an_answer_is_committed_before_a_judge_sees_it(folder, server):
    judged_eval(folder, server, 20)
    found = []

    def reply(request):
        if request.model == "judge":
            found.append((judged_answer(request),) in stored(folder, "SELECT reply ->> 'text' FROM calls"))
        return echo_and_approve(request)

    server.reply = reply
    markscheme.run()
    assert found == [True] * 20


def test_concurrency_changes_no_result_and_no_order(folder, server):
    delays = random.Random(1)

    def reply(request):
        time.sleep(delays.random() / 200)
        if request.model == "judge":
            return verdict("unsatisfied" if "3" in judged_answer(request) else "satisfied")
        return "wrong" if "7" in request.user else request.user

    judged_eval(folder, server, 40, samples={"n": 2})
    server.reply = reply
    runs = [markscheme.run(concurrency=concurrency, fresh=True).runs[0] for concurrency in (1, 32)]
    one, many = (without_times(markscheme.export(run.id)) for run in runs)
    assert one == many
    assert [(line["case"], line["sample"]) for line in many] == [(f"c{n}", k) for n in range(40) for k in (1, 2)]
    assert runs[1].cases == {"pass": 28, "fail": 12, "pending": 0}


def test_just_as_many_calls_are_in_flight_as_the_concurrency_allows(folder, server):
    together, flying, counts = threading.Barrier(4, timeout=20), [], []

    def reply(request):
        flying.append(request)
        counts.append(len(flying))
        together.wait()
        flying.pop()
        return request.user

    server.reply = reply
    folder.eval(12, variants={"v": server.model("a", retries=0), "w": server.model("b", retries=0)}, graders=EQUALS)
    assert (markscheme.run(concurrency=4).verdict, max(counts)) == ("ok", 4)


@pytest.mark.parametrize("kind", ["model", "http", "python"])
def test_latency_is_the_calls_own_time_without_its_wait_in_the_queue(folder, server, kind):
    def reply(request):
        time.sleep(0.02)
        return "ok" if kind == "model" else Http(body=b"ok")

    server.reply = reply
    folder.write("agent.py", "import time\ndef answer(text):\n    time.sleep(0.02)\n    return text")
    variant = {"model": server.model(), "http": {"http": {"url": server.url}}, "python": {"python": "agent:answer"}}
    folder.eval(20, variants={"v": variant[kind]}, graders=EQUALS)
    began = time.perf_counter()
    markscheme.run(concurrency=1)
    whole = (time.perf_counter() - began) * 1000
    # One call at a time: their own times cannot add up to more than the whole, and their waits would.
    latencies = [line["latency_ms"] for line in markscheme.export("v")]
    assert min(latencies) >= 20
    assert sum(latencies) < whole


def test_recorded_answers_are_matched_by_case_and_sample_and_a_missing_one_is_pending(folder):
    rows = [{"id": "c1", "sample": 2, "answer": "b"}, {"id": "c1", "answer": "q1"}, {"id": "c0", "answer": "q0"}]
    folder.jsonl("answers.jsonl", rows)
    folder.eval(2, variants={"v": {"answers": "answers.jsonl"}}, graders=EQUALS, samples={"n": 2})
    markscheme.run()
    assert [line["verdict"] for line in markscheme.export("v")] == ["pass", "pending", "pass", "fail"]
