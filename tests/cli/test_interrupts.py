import signal
import threading

import pytest
from dialects import EQUALS, echo_and_approve
from processes import ended, started, wait_until

import markscheme


def ignore_ctrl_c():
    """As a shell does for a job that it starts in the background."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@pytest.mark.parametrize(("sent", "prepare"), [(signal.SIGINT, None), (signal.SIGTERM, ignore_ctrl_c)])
def test_a_signal_ends_the_run_without_waiting_for_replies_and_says_how_to_resume(folder, server, sent, prepare):
    never = threading.Event()
    server.reply = lambda request: request.user if request.user < "q4" or never.wait() else ""
    folder.eval(9, variants={"v": server.model()}, graders=EQUALS)
    with started(folder, "run", "--concurrency", 2, preexec_fn=prepare) as process:
        wait_until(lambda: len(server.received) == 6, process)
        process.send_signal(sent)
        ran = ended(process)
    assert (ran.code, ran.err.splitlines()[-1].endswith("markscheme run --concurrency 2 --resume")) == (3, True)
    assert [(run.status, run.usage.calls) for run in markscheme.runs()] == [("stopped", 4)]

    server.reply = echo_and_approve
    never.set()
    assert (markscheme.run(resume=True).runs[0].cases["pass"], len(server.received)) == (9, 11)


@pytest.mark.parametrize(
    "code",
    [
        "hang()\ndef answer(text): ...",
        "def answer(text): ThreadPoolExecutor().submit(hang).result()",
    ],
    ids=["as it is imported", "in a pool of its own"],
)
def test_ctrl_c_gets_through_while_the_users_code_hangs(folder, code):
    start = "import time\nfrom concurrent.futures import ThreadPoolExecutor\n"
    folder.write("agent.py", f"{start}def hang():\n    open('hung', 'w').close()\n    time.sleep(999)\n{code}")
    folder.eval(1, variants={"v": {"python": "agent:answer"}}, graders=EQUALS)
    with started(folder, "run") as process:
        wait_until((folder.path / "hung").exists, process)
        process.send_signal(signal.SIGINT)
        ran = ended(process)
    assert (ran.code, "--resume" in ran.err) == (3, True)


def test_the_process_ends_with_its_verdict_however_functions_hang(folder):
    code = """
import asyncio, time
from concurrent.futures import ThreadPoolExecutor

def plain(text):
    if text == "q0": time.sleep(999)
    if text == "q1": ThreadPoolExecutor().submit(time.sleep, 999).result()
    while text == "q2": pass
    return text

async def awaited(text):
    if text == "q0": await asyncio.sleep(999)
    if text == "q1": await asyncio.to_thread(time.sleep, 999)
    if text == "q2": time.sleep(999)
    return text
"""
    folder.write("agent.py", code)
    variants = {name: {"python": f"agent:{name}", "timeout": 0.7} for name in ("plain", "awaited")}
    folder.eval(4, variants=variants, graders=EQUALS)
    with started(folder, "run", "--json") as process:
        ran = ended(process)
    assert (ran.code, [run["cases"] for run in ran.json["runs"]]) == (3, [{"pass": 1, "fail": 3, "pending": 0}] * 2)
    assert [line for line in ran.err.splitlines() if not line.startswith("Running")] == []
