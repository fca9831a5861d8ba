"""The user's code runs in processes that can be killed."""

import contextlib
import signal
import time

import psutil
import pytest
from dialects import EQUALS
from repositories import AGENT

import markscheme


def is_running(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def errors(folder):
    return {case: line["error"] for case, line in folder.lines("v").items() if line.get("error")}


@pytest.mark.parametrize(("crash", "said"), [("os._exit(7)", "status 7"), ("os.kill(os.getpid(), 9)", "SIGKILL")])
def test_a_crash_fails_only_its_attempt(folder, crash, said):
    folder.write(
        "agent.py",
        f"import os, time\ndef answer(text):\n    if text == 'q2': {crash}\n    time.sleep(0.02)\n    return text",
    )
    folder.eval(12, variants=AGENT, graders=EQUALS)
    assert markscheme.run().runs[0].cases == {"pass": 11, "fail": 1, "pending": 0}
    assert said in errors(folder)["c2"]


def test_a_crash_of_a_check_a_tool_or_a_python_eval_does_not_end_the_run(folder):
    folder.write("marks.py", "import os\ndef mark(case, attempt): return case.id != 'c1' or os._exit(1)")
    variants = {"v": folder.recorded("v", {"c0": "a", "c1": "b"})}
    folder.eval(2, variants=variants, graders={"mark": {"check": "python", "value": "marks:mark"}})
    assert markscheme.run().runs[0].cases == {"pass": 1, "fail": 0, "pending": 1}
    made = "ms.Eval(cases='cases.jsonl', variants={'v': lambda t: t if t == 'q0' else os._exit(1)}, graders=%r)"
    folder.write("evals.py", "import os, markscheme as ms\n" + made % EQUALS)
    assert markscheme.run("evals.py").runs[0].cases == {"pass": 1, "fail": 1, "pending": 0}


def test_a_module_is_imported_once_for_a_variant_and_a_check_and_its_exit_functions_run(folder):
    code = "import atexit\nlog = open('a.log', 'a')\nlog.write('in ')\natexit.register(log.write, 'out')\n"
    folder.write("agent.py", f"{code}def answer(text): return text\ndef mark(case, attempt): return True")
    folder.eval(2, variants=AGENT, graders={"mark": {"check": "python", "value": "agent:mark"}})
    markscheme.run()
    assert (folder.path / "a.log").read_text() == "in out"


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run(COMMAND, shell=True, start_new_session=True)",
        "os.system(COMMAND)",
        "os.system(COMMAND + ' &'); re.match('(a*)*b', 'a' * 60)",
    ],
)
def test_a_timeout_ends_the_attempts_child_processes_while_the_run_goes_on(folder, start):
    folder.write(
        "agent.py",
        f"""
import os, re, subprocess, time, psutil
COMMAND = "sh -c 'echo $$ > child.log; exec sleep 60'"
def answer(text):
    if text == 'q0':
        {start}
    child = int(open('child.log').read())
    return 'alive' if psutil.pid_exists(child) and psutil.Process(child).status() != 'zombie' else text
""",
    )
    folder.eval(2, variants={"v": {"python": "agent:answer", "timeout": 1}}, graders=EQUALS)
    markscheme.run(concurrency=1)
    assert errors(folder) == {"c0": "`agent:answer` did not return within 1 s"}
    assert folder.lines("v")["c1"]["answer"] == "q1"


@pytest.mark.parametrize("signals", [[signal.SIGHUP], [signal.SIGKILL], [signal.SIGINT, signal.SIGINT]])
def test_stuck_workers_end_with_their_parent_and_the_next_run_removes_its_copies(repo, tmp_path_factory, signals):
    seen = tmp_path_factory.mktemp("seen")
    repo.write(
        "agent.py",
        f"""
import os, re, subprocess
def answer(text):
    child = subprocess.Popen(['sleep', '60'], start_new_session=True)
    open('left.txt', 'w').close()
    os.symlink(os.getcwd(), f'{seen}/{{os.getpid()}}-{{child.pid}}')
    re.match('(a*)*b', 'a' * 60)  # no other thread of this process can run meanwhile
""",
    )
    repo.eval(1, variants=AGENT, graders=EQUALS)
    repo.commit()
    with repo.spawn("run", "--baseline", "git:main") as command:
        assert eventually(lambda: len(list(seen.iterdir())) == 2)
        for number in signals:
            command.send_signal(number)
            time.sleep(0.01)
        command.communicate(timeout=30)
    pids = [pid for link in seen.iterdir() for pid in link.name.split("-")]
    assert eventually(lambda: not any(map(is_running, pids)))
    repo.write("agent.py", "def answer(text): return text")
    assert markscheme.run().verdict == "ok"
    if len(signals) == 1:  # after Ctrl-C it may have closed its copies, which are then kept for the next comparison
        assert [link.exists() for link in seen.iterdir()] == [False, False]
