"""Programs as variants, their workspaces, and the `command` check."""

import json
import sys
import textwrap
import urllib.error
import urllib.request

import psutil
import pytest
from model_server import Http
from repositories import Repository
from wire_formats import answered

import markscheme as ms

EXACT = {"right": {"check": "equals"}}
PRICES = {"m": {"input": 100, "output": 0}}
ASK = """
import json, os, sys, urllib.request
text = sys.stdin.read()
def post(variable, path, body):
    headers = {"content-type": "application/json", "authorization": "Bearer sk-0123456789abcdef"}
    request = urllib.request.Request(os.environ[variable] + path, json.dumps(body).encode(), headers)
    return urllib.request.urlopen(request).read().decode()
def ask(text, **more):
    body = {"model": "m", "messages": [{"role": "user", "content": text}], **more}
    return json.loads(post("OPENAI_BASE_URL", "/chat/completions", body))["choices"][0]["message"]["content"]
"""


@pytest.fixture
def project(tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
    repository = Repository(tmp_path)
    repository.write(".gitignore", ".markscheme\n")
    return repository


def write(project, code, cases=3, variant=None, **settings):
    project.write("agent.py", ASK + textwrap.dedent(code))
    variants = {"agent": {"command": [sys.executable, "agent.py"], **(variant or {})}}
    project.eval(cases, variants=variants, **{"graders": EXACT, "prices": PRICES} | settings)


def run(project):
    ms.run()
    return project.lines("agent")


def test_the_input_is_data_on_standard_input_and_the_output_is_the_answer(project):
    inputs = ["$(touch made) `touch made`; 你好", {"order": [1, "二"]}, "record", "x" * 300_000]
    record = '{"answer": "a", "cost_usd": 0.5, "final_state": {"n": 1}}'
    code = f"print({record!r} if text == 'record' else text)"
    write(project, code, [{"id": f"c{n}", "input": value, "expected": "a"} for n, value in enumerate(inputs)])
    lines = run(project)
    assert [line["answer"] for line in lines.values()] == [inputs[0], '{"order": [1, "二"]}', "a", inputs[3]]
    assert (lines["c2"]["cost"], lines["c2"]["final_state"]) == (0.5, {"n": 1})
    assert not (project.path / "made").exists()


def test_a_failure_a_flood_and_a_hang_each_fail_their_own_attempt(project):
    code = """
    import subprocess, time
    if text == "q1": sys.exit("noise\\n" * 5000 + "the real cause")
    while text == "q2": print("y" * 100_000)
    if text == "q3":
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        open("child", "w").write(str(child.pid))
        time.sleep(600)
    print(text)
    """
    write(project, code, 4, {"timeout": 5})
    lines = run(project)
    assert [line["verdict"] for line in lines.values()] == ["pass", "fail", "fail", "fail"]
    assert "status 1" in lines["c1"]["error"] and lines["c1"]["error"].endswith("the real cause")
    assert "more than the limit" in lines["c2"]["error"] and "within 5 s" in lines["c3"]["error"]
    child = int((project.path / "child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("command", "advice"),
    [(["no-such-program"], "no program"), (["node agent.mjs"], "item of its own"), (["./agent.py"], "interpreter")],
)
def test_a_program_that_cannot_start_is_refused_before_the_run(project, command, advice):
    write(project, "", variant={"command": command})
    ran = project.cli("run")
    assert ran.code == 2 and advice in ran.err


def test_calls_are_counted_reused_and_gated_against_git(project, server):
    write(project, "print(ask(text))", 6)
    project.commit()
    for _ in range(2):
        assert (ms.run(baseline="git:HEAD").verdict, len(server.received)) == ("ok", 6)
    assert {request.headers["authorization"] for request in server.received} == {"Bearer sk-0123456789abcdef"}
    assert project.lines("agent")["c0"]["cost"] == pytest.approx(0.01)
    write(project, "print(ask('Say ' + text))", 6)
    result = ms.run(baseline="git:HEAD", concurrency=4)
    assert (result.verdict, result.comparisons[0].requests.differing) == ("regressed", 6)


def test_a_stream_replays_as_it_came_and_gives_the_trace(project, server):
    server.reply = lambda request: answered(request, call=("refund", {"id": 7}))
    body = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}], "stream": True}
    ban = {"check": "tool_calls", "match": "never", "value": ["refund"]}
    write(project, f"print(post('ANTHROPIC_BASE_URL', '/v1/messages', {body}))", 1, graders={"ban": ban})
    first, again = run(project)["c0"], run(project)["c0"]
    assert first["answer"] == again["answer"] and first["answer"].startswith("event: message_start")
    assert (len(server.received), again["verdict"], again["tokens"]) == (1, "fail", 110)


def test_the_budget_ends_a_command_and_an_outage_leaves_it_pending(project, server):
    write(project, "try: print(ask(text))\nexcept Exception: print('Sorry.')", 6)
    assert "budget" in ms.run(budget=0.035).stopped and len(server.received) == 3
    assert "Sorry." not in [line["answer"] for line in project.lines("agent").values()]
    server.reply = lambda request: Http(429, {"error": {"message": "Busy."}}, {"Retry-After": "0.01"})
    assert sorted(line["verdict"] for line in run(project).values()) == ["pass"] * 3 + ["pending"] * 3


def test_an_address_serves_only_its_attempt_and_only_the_configured_path(project, server):
    code = """
    import http.client, urllib.parse
    address = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
    def status(path):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request("POST", path, '{"messages": [{"content": "x"}]}')
        return connection.getresponse().status
    token = address.path.removesuffix("/v1")
    paths = [address.path + "/files", token + "/admin", address.path + "/../admin", address.path + "/%2e%2e/a", "/v1/a"]
    if os.path.exists("earlier"):
        paths.append(open("earlier").read() + "/files")
    open("earlier", "w").write(address.path)
    print(json.dumps([address.geturl(), *map(status, paths)]))
    """
    write(project, code, 2)
    ms.run(concurrency=1)
    first, second = sorted((json.loads(line["answer"]) for line in project.lines("agent").values()), key=len)
    assert (first[1:], second[1:]) == ([200, 404, 404, 404, 404], [200, 404, 404, 404, 404, 404])
    assert [request.path for request in server.received] == ["/v1/files"] * 2
    with pytest.raises(urllib.error.URLError):
        urllib.request.urlopen(first[0] + "/files")


def test_a_command_takes_part_in_a_conversation(project):
    cases = [{"id": "c0", "input": "one", "more": ["two"], "expected": "user assistant user"}]
    write(project, "print(*(item['role'] for item in json.loads(text)))", cases, conversation={"turns_from": "more"})
    assert run(project)["c0"]["verdict"] == "pass"


EDITS = """
seen = sorted(os.listdir(".")), os.listdir(os.path.expanduser("~"))
open(os.path.expanduser("~/state"), "w").close()
open("notes.txt", "a").write(text + "\\n")
open("new.bin", "wb").write(bytes(range(256)))
os.remove("old.txt")
os.symlink(os.environ["OUTSIDE"], "check.py")
print(json.dumps(seen))
"""
HIDDEN = "import os, sys\nassert len(open('new.bin', 'rb').read()) == 256 and not os.path.exists('old.txt')\n"


def write_task(project, monkeypatch, check, **variant):
    monkeypatch.setenv("OUTSIDE", str(project.write("outside.txt", "The user's.")))
    project.write("task/notes.txt", "笔记\n")
    project.write("task/old.txt", "old\n")
    project.write("task/hidden/check.py", HIDDEN + check)
    graders = {
        "tests": {"check": "command", "value": [sys.executable, "check.py"], "files": "task/hidden"},
        "edited": {"check": "contains", "of": "diff", "value": "+q"},
    }
    cases = [{"id": f"c{n}", "input": f"q{n}", "folder": "task"} for n in range(3)]
    write(project, EDITS, cases, variant or {"workspace": "task"}, graders=graders)


@pytest.mark.parametrize("variant", [{"workspace": "task"}, {"workspace_from": "folder"}])
def test_each_attempt_has_its_own_workspace_and_home_and_no_hidden_files(project, monkeypatch, variant):
    write_task(
        project, monkeypatch, "assert open('notes.txt').read().split() == ['笔记', 'q1'], 'other notes'", **variant
    )
    lines = run(project)
    assert [line["verdict"] for line in lines.values()] == ["fail", "pass", "fail"]
    assert "other notes" in lines["c0"]["judgments"]["tests"]["reason"]
    assert all(json.loads(line["answer"]) == [["notes.txt", "old.txt"], []] for line in lines.values())
    assert " 笔记\n+q1\n" in lines["c1"]["diff"] and "deleted file" in lines["c1"]["diff"]
    assert (project.path / "task/notes.txt").read_text(encoding="utf-8") == "笔记\n"
    assert (project.path / "outside.txt").read_text() == "The user's."


def test_stored_attempts_are_checked_again_in_a_workspace_made_from_their_diff(project, monkeypatch):
    write_task(project, monkeypatch, "")
    ms.run()
    write_task(project, monkeypatch, "assert 'q2' in open('notes.txt').read()")
    ms.rejudge("agent")
    assert [line["verdict"] for line in project.lines("agent").values()] == ["fail", "fail", "pass"]
    project.write("task/notes.txt", "other\n")
    ms.rejudge("agent")
    assert "has changed since" in project.lines("agent")["c2"]["judgments"]["tests"]["reason"]
    assert {line["verdict"] for line in project.lines("agent").values()} == {"pending"}


def test_a_binary_file_that_holds_a_key_is_only_named_in_the_diff(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-planted-0123456789abcdef")
    project.write("task/notes.txt", "")
    code = """
    open('log.bin', 'w').write('\\0' + os.environ['OPENAI_API_KEY'])
    open('other.bin', 'w').write('\\0')
    print(text)
    """
    named = {"check": "contains", "of": "diff", "value": "Binary files /dev/null and b/log.bin differ"}
    one_patch = {"check": "equals", "of": "diff.split('GIT binary patch') | length", "value": 2}
    write(project, code, 1, {"workspace": "task"}, graders={"named": named, "one_patch": one_patch})
    assert run(project)["c0"]["verdict"] == "pass"


def test_a_variants_workspace_is_part_of_its_version_and_a_cases_is_todays(project):
    project.write("task/rules.txt", "q0")
    project.write("other/rules.txt", "q0")
    write(project, "print(open('rules.txt').read())", 1, {"workspace": "task"})
    project.commit()
    project.write("task/rules.txt", "broken")
    assert ms.run(baseline="git:HEAD").verdict == "regressed"

    cases = [{"id": "c0", "input": "q0", "expected": "q0", "folder": "other"}]
    write(project, "print(open('rules.txt').read())", cases, {"workspace_from": "folder"})
    project.commit()
    project.write("added/rules.txt", "q0")
    project.jsonl("cases.jsonl", [*cases, cases[0] | {"id": "c1", "folder": "added"}])
    assert [item.cases["pass"] for item in ms.run(baseline="git:HEAD").runs] == [2, 2]


@pytest.mark.parametrize("folder", ["absent", "..", "/"])
def test_a_cases_workspace_must_be_a_folder_of_the_project(project, folder):
    write(project, "", [{"id": "c0", "input": "q", "expected": "q", "folder": folder}], {"workspace_from": "folder"})
    ran = project.cli("run")
    assert ran.code == 2 and "workspace" in ran.err


def test_a_function_is_given_its_workspace(project):
    project.write("task/a.txt", "a\n")
    project.write("agent.py", "def answer(text, folder):\n    open(folder + '/a.txt', 'a').write(text)\n    return ''")
    graders = {"edited": {"check": "contains", "of": "diff", "value_from": "'+' + input"}}
    project.eval(2, variants={"agent": {"python": "agent:answer", "workspace": "task"}}, graders=graders)
    assert [line["verdict"] for line in run(project).values()] == ["pass", "pass"]


def test_with_no_workspace_a_check_gets_the_answer_and_a_missing_program_is_pending(project):
    graders = {
        "compiles": {"check": "command", "value": [sys.executable, "-"]},
        "absent": {"check": "command", "value": ["no-such-program"]},
    }
    project.eval(2, variants={"agent": project.recorded("a", {"c0": "x = 1", "c1": "x = "})}, graders=graders)
    judged = [line["judgments"] for line in run(project).values()]
    assert [(item["compiles"]["outcome"], item["absent"]["outcome"]) for item in judged] == [
        ("pass", "pending"),
        ("fail", "pending"),
    ]
