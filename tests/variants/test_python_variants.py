import asyncio
import subprocess
import sys

import pytest
from dialects import EQUALS
from fake_clock import ManualClockLoop

import markscheme
from markscheme.core.values import Case
from markscheme.execution.engine import Engine, Options, RunContext
from markscheme.variants.function import PythonVariant


def run_agent(folder, code, cases=1, concurrency=8, **settings):
    folder.write("agent.py", code)
    folder.eval(cases, variants={"v": {"python": "agent:answer", **settings}}, graders=EQUALS)
    markscheme.run(concurrency=concurrency)
    return folder.lines("v")


@pytest.mark.parametrize(
    "code",
    [
        "def answer(text): return text",
        "async def answer(text): return text",
        "async def inner(text): return text\ndef answer(text): return inner(text)",
        "class Agent:\n    async def __call__(self, text): return text\nanswer = Agent()",
        "import asyncio\ndef answer(text): return asyncio.run(asyncio.sleep(0, text))",
        "import asyncio\nEND = asyncio.run(asyncio.sleep(0, ''))\ndef answer(text): return text + END",
        "def answer(text): return {'answer': text, 'my_own_field': 1}",
        "import pydantic\nclass R(pydantic.BaseModel): answer: str\ndef answer(text): return R(answer=text)",
    ],
)
def test_any_kind_of_callable_can_answer(folder, code):
    assert [line["verdict"] for line in run_agent(folder, code, 3).values()] == ["pass"] * 3


def test_an_answer_record_keeps_its_facts(folder):
    facts = {
        "completeness": "partial",
        "evidence": [{"id": "e1", "doc": "d", "text": "猫"}],
        "trace": [{"role": "assistant", "content": "Hi"}],
        "latency_ms": 12.5,
    }
    line = run_agent(folder, f"def answer(text): return {{'answer': {{'n': 1}}, **{facts!r}}}")["c0"]
    assert {key: line[key] for key in ("answer", *facts)} == {"answer": '{"n": 1}', **facts}


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("raise ValueError('bad 输入')", "ValueError: bad 输入"),
        ("raise SystemExit(1)", "SystemExit: 1"),
        ("raise TimeoutError('upstream')", "TimeoutError: upstream"),
        ("raise __import__('asyncio').CancelledError", "CancelledError"),
        ("return None", "it is NoneType"),
        ("return {'answr': 'q1'}", "Did you mean `answer`?"),
        ("return {'answer': object()}", "neither text nor an answer record"),
    ],
)
def test_a_function_that_goes_wrong_fails_its_attempt_alone(folder, kind, fault, said):
    lines = run_agent(folder, f"{kind} answer(text):\n    if text == 'q1': {fault}\n    return text", 3)
    assert [line["verdict"] for line in lines.values()] == ["pass", "fail", "pass"]
    assert said in lines["c1"]["error"]


def with_manual_clock(folder, code, steps):
    """`steps` gets a function that starts an attempt, the agent's module, and the function that moves the clock."""
    folder.write(
        "timed_agent.py", "import asyncio, threading\nbegun, ended = threading.Event(), threading.Event()" + code
    )
    variant = PythonVariant(python="timed_agent:answer", timeout=40)
    variant.prepare(folder.path)
    sys.modules["timed_agent"].__spec__ = None  # as a module made in a notebook, which runs in threads of this process

    async def run():
        async with Engine(None, folder.path, Options(), []) as engine:

            def start(text):
                return asyncio.create_task(variant.answer(Case(text, text), 1, RunContext(engine, "run")))

            return await steps(start, sys.modules["timed_agent"], asyncio.get_running_loop().advance)

    with asyncio.Runner(loop_factory=ManualClockLoop) as runner:
        return runner.run(run())


@pytest.mark.parametrize(
    ("kind", "hang"),
    [("def", "ended.wait()"), ("async def", "await asyncio.Event().wait()"), ("async def", "ended.wait()")],
)
def test_a_function_that_hangs_fails_its_attempt_alone(folder, kind, hang):
    code = f"\n{kind} answer(text):\n    if text == 'q1':\n        begun.set()\n        {hang}\n    return text"
    blocks_the_loop = (kind, hang) == ("async def", "ended.wait()")

    async def steps(start, agent, advance):
        calls = [start("q0")]
        await calls[0]
        calls.append(start("q1"))
        await asyncio.to_thread(agent.begun.wait)
        calls += [start("q2"), start("q3")]
        await (advance(0) if blocks_the_loop else asyncio.gather(*calls[2:]))
        await advance(41)
        await advance(1 if blocks_the_loop else 0)  # the time that a loop is given to respond
        attempts = await asyncio.gather(*calls)
        agent.ended.set()
        return attempts

    attempts = with_manual_clock(folder, code, steps)
    assert [(item.answer, bool(item.error)) for item in attempts] == [
        ("q0", False),
        ("", True),
        ("q2", False),
        ("q3", False),
    ]
    assert "did not return within 40 s" in attempts[1].error


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_that_loops_past_its_time_limit_is_halted(folder, kind):
    code = f"""
import time
{kind} answer(text):
    try:
        while True:
            begun.set()
            time.sleep(0.01)
    finally:
        ended.set()
"""

    async def steps(start, agent, advance):
        call = start("q0")
        await asyncio.to_thread(agent.begun.wait)
        await advance(41)
        await advance(1)
        return (await call).error, await asyncio.to_thread(agent.ended.wait, 120)

    assert with_manual_clock(folder, code, steps) == ("`timed_agent:answer` did not return within 40 s", True)


def test_async_calls_share_one_loop_so_that_a_kept_client_works(folder):
    code = """
import asyncio
lock = asyncio.Lock()
async def answer(text):
    async with lock:
        return await asyncio.sleep(0.001, text)
"""
    assert {line["verdict"] for line in run_agent(folder, code, 20).values()} == {"pass"}


def test_a_function_cannot_change_the_case_for_later_samples(folder):
    folder.write("agent.py", "def answer(chat):\n    chat.append('x')\n    return str(len(chat))")
    cases = [{"id": "c0", "input": ["a"], "expected": "2"}]
    folder.eval(cases, variants={"v": {"python": "agent:answer"}}, graders=EQUALS, samples={"n": 3})
    assert markscheme.run().runs[0].cases["pass"] == 1


def test_a_new_run_calls_the_function_again_as_it_now_stands(folder):
    code = "import itertools\ncount = itertools.count(%d)\ndef answer(text): return str(next(count))"
    assert run_agent(folder, code % 1)["c0"]["answer"] == "1"
    folder.write("next.txt", "2")
    assert run_agent(folder, "def answer(text): return open('next.txt').read()")["c0"]["answer"] == "2"
    assert run_agent(folder, code % 7)["c0"]["answer"] == "7"


def test_what_a_function_prints_stays_out_of_the_json(folder):
    run_agent(folder, "print('loading')\ndef answer(text):\n    print('thinking')\n    return text")
    ran = folder.cli("run", "--json")
    assert (ran.json["runs"][0]["cases"]["pass"], "thinking" in ran.err) == (1, True)


@pytest.mark.parametrize(
    ("code", "name", "said"),
    [
        ("def answer(text): ...", "agent:anser", "Did you mean `answer`?"),
        ("def answer(text): ...", "agnt:answer", "No module named 'agnt'"),
        ("def answer(text): ...", "agent.py:answer", "should be `module:function`"),
        ("def answer(text:", "agent:answer", "SyntaxError"),
        ("answer = 7", "agent:answer", "is not a function"),
    ],
)
def test_a_function_that_cannot_be_loaded_is_refused_with_its_line(folder, code, name, said):
    folder.write("agent.py", code)
    folder.eval(1, variants={"v": {"python": name}}, graders=EQUALS)
    ran = folder.cli("run")
    assert (ran.code, said in ran.err, "markscheme.yaml:5" in ran.err) == (2, True, True)


@pytest.mark.parametrize("hook", ["settrace", "setprofile"])
def test_a_run_under_coverage_or_a_profiler_goes_on_after_a_function_hangs(folder, hook):
    folder.write("agent.py", "import threading\ndef answer(text): threading.Event().wait()")
    folder.eval(2, variants={"v": {"python": "agent:answer", "timeout": 0.05}}, graders=EQUALS)
    program = f"import sys, markscheme\nsys.{hook}(lambda *event: None)\nmarkscheme.run()"
    subprocess.run([sys.executable, "-c", program], cwd=folder.path, check=True, timeout=120)
    assert ["did not return within" in line["error"] for line in folder.lines("v").values()] == [True, True]
