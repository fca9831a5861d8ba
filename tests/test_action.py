"""The GitHub Action's shell steps and the GitLab recipe, on a shallow clone, with a loopback stand-in for GitHub."""

import json
import os
import re
import subprocess
import sys
import threading
from base64 import b64encode
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import pytest
from folders import REPO, Folder
from repositories import Repository

from action.revisions import BaseNotFound, Clone
from markscheme.spec.yaml_file import parse_yaml, read_yaml

ACTION = read_yaml(REPO / "action.yml").value
GOOD = "import os\ndef answer(text): return os.environ.get('INPUT_TOKEN', text)\n"
BROKEN = "def answer(text): return 'no'\n"
PULL_REQUEST = {"pull_request": {"number": 7, "base": {"ref": "main"}, "head": {"sha": "abc"}}}
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


class GitHub(BaseHTTPRequestHandler):
    def reply(self):
        comments, address = self.server.comments, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, found = 200, {}
        if self.headers["Authorization"] != "Bearer write" or address.path == "/user":
            status = 403
        elif self.command == "PATCH":
            comments[int(address.path.removeprefix("/repos/team/app/issues/comments/"))] |= body
        elif address.path != "/repos/team/app/issues/7/comments":
            status = 404
        elif self.command == "POST":
            comments.append({"id": len(comments), "user": {"type": "Bot"}, **body})
        else:
            size, page = (int(parse_qs(address.query)[key][0]) for key in ("per_page", "page"))
            found = comments[size * (page - 1) : size * page]
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(found).encode())

    do_GET = do_POST = do_PATCH = reply

    def log_message(self, *args):
        pass


@pytest.fixture
def github():
    with ThreadingHTTPServer(("127.0.0.1", 0), GitHub) as server:
        server.comments = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def clone(folder):
    """A one-commit clone of a branch that breaks the agent. Since it began, main has broken the agent too."""
    (folder.path / "origin").mkdir()
    origin = Repository(folder.path / "origin")
    origin.write("agent.py", GOOD)
    origin.eval(6, variants={"agent": {"python": "agent:answer"}}, graders={"right": {"check": "equals"}})
    first = origin.commit()
    origin.git("branch", "change")
    for branch in ("main", "change"):
        origin.git("checkout", "-q", branch)
        origin.write("agent.py", f"{BROKEN}# {branch}\n")
        origin.commit()
    origin.git("clone", "-q", "--depth=1", "--branch=change", origin.path.as_uri(), folder.path / "clone")
    made = Folder(folder.path / "clone")
    made.first = first
    return made


def job(clone, github, event=PULL_REQUEST, **inputs):
    """Runs the action's own `run` steps. Gives the status, the outputs, the summary and what was printed."""
    scratch = Folder(clone.path.parent)
    files = {name: scratch.write(name, "") for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    inputs = {name: item["default"] for name, item in ACTION["inputs"].items()} | {"token": "write"} | inputs
    environment = (
        os.environ
        | files
        | {
            "PATH": PATH,
            "GITHUB_ACTION_PATH": str(REPO),
            "GITHUB_API_URL": f"http://127.0.0.1:{github.server_port}",
            "GITHUB_REPOSITORY": "team/app",
            "GITHUB_EVENT_PATH": scratch.write("event.json", json.dumps(event)),
            "RUNNER_TEMP": scratch.path,
            "no_proxy": "127.0.0.1",
            "GITHUB_EVENT_NAME": "",
            "GITHUB_ACTOR": "someone",
        }
    )
    for step in (step for step in ACTION["runs"]["steps"] if "run" in step):
        assert "${{" not in step["run"]  # an input in a command would be run as code
        own = {key: inputs[re.fullmatch(r"\${{ inputs\.(\S+) }}", value)[1]] for key, value in step["env"].items()}
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        ran = subprocess.run(command, cwd=clone.path, env=environment | own, capture_output=True, text=True)
    assert "Traceback" not in ran.stderr, ran.stderr
    outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
    return ran.returncode, outputs, files["GITHUB_STEP_SUMMARY"].read_text("utf-8"), ran.stdout


def test_three_pushes_keep_one_comment_that_is_always_of_the_latest(clone, github):
    person = {"type": "User", "login": "someone"}
    github.comments += [{"id": n, "user": person, "body": "<!-- markscheme:evals -->\nFine."} for n in range(100)]
    status, outputs, summary, _ = job(clone, github)
    (comment,) = github.comments[100:]
    assert (status, outputs["status"], summary.count("stayed broken"), summary in comment["body"]) == (1, "1", 1, True)
    assert sorted(path.name for path in Path(outputs["reports"]).iterdir()) == [
        "junit.xml",
        "report.html",
        "summary.md",
    ]
    assert (Path(outputs["store"]) / "store.db").exists()

    clone.write("agent.py", GOOD)
    assert (job(clone, github, args="--budget 1")[0], "stayed broken" in comment["body"]) == (0, False)

    clone.write("cases.jsonl", "{")
    status, outputs, summary, _ = job(clone, github)
    assert (status, list(Path(outputs["reports"]).iterdir()), len(github.comments)) == (2, [], 101)
    assert ("did not run" in summary, "did not run" in comment["body"]) == (True, True)
    assert {item["body"][-5:] for item in github.comments[:100]} == {"Fine."}


def test_without_the_right_to_comment_the_gate_still_decides(clone, github):
    status, _, summary, printed = job(clone, github, token="read")
    assert (status, "::warning::" in printed, bool(summary), github.comments) == (1, True, True, [])


@pytest.mark.slow
def test_a_push_is_compared_with_the_commit_before_it_or_a_named_base(clone, github):
    assert job(clone, github, {"before": clone.first})[0] == 1
    assert job(clone, github, {"before": "0" * 40, "repository": {"default_branch": "main"}})[0] == 1
    assert (job(clone, github, {}, base="no-such-branch")[0], github.comments) == (2, [])


def base_of(clone, event, named="", token=""):
    return Clone(clone.path, token).base(event, named)


def git(clone, *args):
    return Repository.git(clone, *args).strip()


def test_only_what_is_missing_is_fetched(clone):
    assert base_of(clone, {"merge_group": {"base_sha": clone.first}}) == clone.first
    assert git(clone, "rev-parse", "--is-shallow-repository") == "true"
    assert base_of(clone, {}, "origin/main") == git(clone, "ls-remote", "origin", "main").split()[0]
    assert base_of(clone, PULL_REQUEST) == "origin/main..."
    git(clone, "remote", "set-url", "origin", clone.path / "gone")
    named = ["origin/main", "main", "main...", "HEAD~1"]
    assert [base_of(clone, {}, name) for name in named] == ["origin/main", "origin/main", "origin/main...", "HEAD~1"]
    assert base_of(clone, PULL_REQUEST) == "origin/main..."


def test_a_pull_requests_merge_commit_needs_only_its_first_parent(clone, folder):
    origin = Folder(folder.path / "origin")
    base = git(origin, "rev-parse", "main")
    head = git(origin, "rev-parse", "change")
    git(origin, "branch", "merge", git(origin, "commit-tree", "change^{tree}", "-p", base, "-p", head, "-m", "Merge"))
    git(clone, "fetch", "--depth=1", "origin", "merge")
    git(clone, "checkout", "FETCH_HEAD")
    assert base_of(clone, {"pull_request": {"head": {"sha": head}}}) == base
    assert git(clone, "rev-list", "--count", base) == "1"


def test_the_default_branch_is_never_compared_with_itself(clone):
    lost_by_a_forced_push = {"before": "1" * 40, "repository": {"default_branch": "change"}}
    assert base_of(clone, lost_by_a_forced_push) == clone.first


def test_a_checkout_without_credentials_fetches_with_the_token(clone, folder, monkeypatch):
    class Private(SimpleHTTPRequestHandler):
        def do_GET(self):
            is_allowed = self.headers["Authorization"] == f"basic {b64encode(b'x-access-token:write').decode()}"
            super().do_GET() if is_allowed else self.send_error(403)

    git(Folder(folder.path / "origin"), "update-server-info")
    git(clone, "fetch", "--unshallow")  # a server of plain files cannot serve a shallow clone
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Private, directory=folder.path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("GITHUB_SERVER_URL", address := f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        git(clone, "remote", "set-url", "origin", f"{address}/origin/.git")
        try:
            with pytest.raises(BaseNotFound):
                base_of(clone, PULL_REQUEST)
            assert base_of(clone, PULL_REQUEST, token="write") == "origin/main..."
        finally:
            server.shutdown()
    assert "extraheader" not in (clone.path / ".git/config").read_text()


SDK_AGENT = """
import openai
client = openai.OpenAI()
def answer(text):
    messages = [{'role': 'user', 'content': text + %r}]
    return client.chat.completions.create(model='m', messages=messages).choices[0].message.content
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["model", "python"])
def test_a_fork_runs_on_stored_replies_and_is_otherwise_inconclusive(clone, github, server, monkeypatch, kind):
    def edit(ending):
        clone.write("agent.py", SDK_AGENT % ending)
        model = server.model(api_key_env="OPENAI_API_KEY", prompt="{{ input }}" + ending)
        variant = model if kind == "model" else {"python": "agent:answer"}
        clone.eval(variants={"agent": variant}, graders={"right": {"check": "equals"}})

    server.reply = lambda request: request.user[:2]
    edit("")
    git(clone, "commit", "-am", "Call a model")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    assert job(clone, github, base="HEAD")[0] == 0
    monkeypatch.setenv("OPENAI_API_KEY", "")
    fork = {"pull_request": PULL_REQUEST["pull_request"] | {"head": {"repo": {"full_name": "someone/app"}}}}
    server.received.clear()
    assert job(clone, github, fork, base="HEAD")[0] == 0
    edit(" Be brief.")
    status, _, summary, _ = job(clone, github, fork, base="HEAD")
    assert (status, "given no secrets" in summary, server.received) == (3, True, [])


@pytest.mark.slow
def test_a_schedule_finds_a_model_that_got_worse_since_the_last_one(clone, github, server):
    variants = {name: server.model(name) for name in ("steady", "drifting")}
    clone.eval(variants=variants, graders={"right": {"check": "equals"}})
    server.reply = lambda request: request.user
    status, _, _, printed = job(clone, github, {"schedule": "0 5 * * *"})
    assert (status, "no earlier scheduled run" in printed) == (0, True)
    server.reply = lambda request: request.user if request.model == "steady" else "no"
    assert job(clone, github, {"schedule": "0 5 * * *"})[0] == 1


@pytest.mark.slow
def test_several_evals_have_one_comment(clone, github):
    clone.write("other.yaml", (clone.path / "markscheme.yaml").read_text())
    status, outputs, _, _ = job(clone, github, eval="markscheme.yaml\nother.yaml\n")
    (comment,) = github.comments
    assert (status, "markscheme.yaml" in comment["body"], "other.yaml" in comment["body"]) == (1, True, True)
    assert len(ElementTree.parse(Path(outputs["reports"], "junit.xml")).findall("testsuite")) == 4


@pytest.mark.slow
def test_the_gitlab_recipe_fails_with_the_text_that_gitlab_shows_and_never_reports_an_earlier_run(clone):
    recipe = re.search(r'title=".gitlab-ci.yml"\n(.*?)```', (REPO / "docs/ci.md").read_text("utf-8"), re.DOTALL)[1]
    settings = parse_yaml(recipe, "ci.md").value["evals"]
    environment = os.environ | {"PATH": PATH, "CI_MERGE_REQUEST_DIFF_BASE_SHA": clone.first}
    report = clone.path / settings["artifacts"]["reports"]["junit"]

    def pipeline():
        report.unlink(missing_ok=True)
        return subprocess.run(
            ["bash", "-ec", "\n".join(settings["script"])], cwd=clone.path, env=environment
        ).returncode

    assert pipeline() == 1
    failures = [item.text for item in ElementTree.parse(report).iter("failure")]
    assert (len(failures), "6 cases" in failures[0]) == (7, True)
    assert failures[1].startswith("Newly failing, in resamples too. right:"), failures[1]
    clone.write("cases.jsonl", "{")
    assert (pipeline(), report.exists()) == (2, False)


@pytest.mark.actionlint
def test_the_workflows_pass_actionlint(folder):
    """The manual's workflow is pointed at a copy of the action, so that its inputs are checked too."""
    Repository(folder.path).write("action.yml", (REPO / "action.yml").read_text("utf-8"))
    shown = re.search(r'title=".github/\S+"\n(.*?)```', (REPO / "docs/ci.md").read_text("utf-8"), re.DOTALL)[1]
    folder.write(".github/workflows/evals.yml", re.sub(r"OWNER/markscheme@\S+", "./", shown))
    folder.write(".github/workflows/checks.yml", (REPO / ".github/workflows/checks.yml").read_text("utf-8"))
    checked = subprocess.run(["actionlint"], capture_output=True, text=True)
    assert (checked.returncode, checked.stdout) == (0, "")
