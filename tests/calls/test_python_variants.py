import time

import pytest
from calls.dialects import EQUALS

import markscheme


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


@pytest.mark.parametrize(
    ("kind", "hang"),
    [("def", "time.sleep(60)"), ("async def", "await asyncio.sleep(60)"), ("async def", "time.sleep(60)")],
)
def test_a_function_that_hangs_fails_its_attempt_alone(folder, kind, hang):
    code = f"import asyncio, time\n{kind} answer(text):\n    if text == 'q1': {hang}\n    return text"
    lines = run_agent(folder, code, 4, timeout=0.4)
    assert [line["verdict"] for line in lines.values()] == ["pass", "fail", "pass", "pass"]
    assert "did not return within 0.4 s" in lines["c1"]["error"]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_that_loops_past_its_time_limit_is_halted(folder, kind):
    code = f"""
import pathlib, time
{kind} answer(text):
    try:
        for _ in range(1000):
            time.sleep(0.01)
    finally:
        pathlib.Path("ended").touch()
"""
    assert run_agent(folder, code, timeout=0.1)["c0"]["verdict"] == "fail"
    for _ in range(200):
        if not (folder.path / "ended").exists():
            time.sleep(0.01)
    assert (folder.path / "ended").exists()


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
    markscheme.run()
    assert folder.lines("v")["c0"]["answer"] == "2"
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
