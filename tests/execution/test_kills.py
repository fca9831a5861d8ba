"""`MARKSCHEME_KILLS=50 pytest tests/execution/test_kills.py -s` kills more often, and prints what was repeated."""

import os
import random
import time
import zlib
from collections import Counter

from dialects import CRITERION, EQUALS, judged_answer, stored, without_times
from model_server import verdict
from processes import ended, started, wait_until

import markscheme

KILLS = int(os.environ.get("MARKSCHEME_KILLS", "4"))
CASES, CONCURRENCY = 25 * KILLS, 4


def reply(request):
    time.sleep(0.003)
    if request.model == "judge":
        return verdict("satisfied" if zlib.crc32(judged_answer(request).encode()) % 5 else "unsatisfied")
    return request.user if zlib.crc32(request.user.encode()) % 7 else f"not {request.user}"


def test_a_run_killed_again_and_again_ends_as_an_unbroken_one_and_repeats_only_calls_in_flight(folder, server):
    server.reply = reply
    price = {"input": 1, "output": 2}
    variants = {"v": server.model(price=price)}
    folder.eval(CASES, variants=variants, judge=server.model("judge", price=price), graders=EQUALS | CRITERION)
    whole = markscheme.Project(db=str(folder.path / "unbroken.db"))
    (unbroken,) = markscheme.run(whole).runs
    server.received.clear()

    chance, store = random.Random(KILLS), folder.path / ".markscheme" / "store.db"
    for kill in range(KILLS):
        with started(folder, "run", "--resume", "--concurrency", CONCURRENCY) as process:
            if kill == 0:  # as it makes its tables
                wait_until(store.exists, process)
                time.sleep(chance.uniform(0, 0.4))
            elif kill % 5 == 0:  # as it starts
                time.sleep(chance.uniform(0, 1.5))
            else:
                goal = len(server.received) + chance.randint(1, 45)
                wait_until(lambda goal=goal: len(server.received) >= goal, process)
                time.sleep(chance.uniform(0, 0.004))
            process.kill()
            assert ended(process).code == -9
        assert stored(folder, "PRAGMA integrity_check") == [("ok",)]
        assert len(markscheme.runs()) <= 1

    (resumed,) = markscheme.run(resume=True).runs
    assert [run.id for run in markscheme.runs()] == [resumed.id]
    assert without_times(markscheme.export("v")) == without_times(markscheme.export("v", project=whole))
    assert (resumed.status, resumed.cases) == ("finished", unbroken.cases)
    for total in ("calls", "input_tokens", "output_tokens"):
        assert getattr(resumed.usage, total) == getattr(unbroken.usage, total)
    assert stored(folder, "SELECT count(*) FROM judgments") == [(2 * CASES,)]

    asked = Counter(request.raw for request in server.received)
    repeated = asked.total() - len(asked)
    print(f"\n{KILLS} kills at concurrency {CONCURRENCY}: {repeated} of {len(asked)} calls were repeated.")
    assert len(asked) == 2 * CASES
    assert repeated <= CONCURRENCY * KILLS


def test_a_killed_run_calls_a_function_again_only_for_the_attempt_in_flight(folder):
    code = """
import os, pathlib
def answer(text):
    with open("calls", "a") as log:
        print(text, file=log)
    if text == "q5" and not os.path.exists("killed"):
        pathlib.Path("killed").touch()
        os.kill(os.getppid(), 9)
    return text
"""
    folder.write("agent.py", code)
    folder.eval(8, variants={"v": {"python": "agent:answer"}}, graders=EQUALS)
    with started(folder, "run", "--concurrency", 1) as process:
        assert ended(process).code == -9
    assert markscheme.run(resume=True, concurrency=1).runs[0].cases["pass"] == 8
    assert (folder.path / "calls").read_text().split() == ["q0", "q1", "q2", "q3", "q4", "q5", "q5", "q6", "q7"]
