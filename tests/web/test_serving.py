import os
import re
import signal
import socket
import threading
import time
from contextlib import contextmanager

import pytest
from labels.test_align import team  # noqa: F401 - a fixture
from web_kit import Client, capitals, eventually

import markscheme

AGENT = """\
import os, pathlib, time

def answer(question):
    print("noise", flush=True)
    pathlib.Path("pid").write_text(str(os.getpid()))
    while question == "q2" and not pathlib.Path("go.log").exists():
        time.sleep(0.02)
    return question

def crash(question):
    os._exit(7)
"""


def with_agent(folder, function="answer"):
    folder.write("agent.py", AGENT)
    folder.eval(3, variants={"v": {"python": f"agent:{function}"}}, graders={"same": {"check": "equals"}})


@contextmanager
def served(folder, *flags):
    with folder.spawn("serve", "--port", 0, *flags) as process:
        try:
            line = process.stdout.readline()
            yield process, Client(int(re.match(r"Serving at http://127.0.0.1:(\d+)/", line)[1])), line
        finally:
            process.kill()


def test_a_run_shows_its_progress_and_can_be_stopped_and_resumed(folder, serve):
    with_agent(folder)
    app = serve()
    assert app.get("/api/job").status == 404
    assert app.post("/api/job", concurrency=1).status == 202
    assert app.job(lambda job: job["progress"]["done"] or job["progress"]["total"])["progress"]["total"] == 3
    assert app.post("/api/job").status == 409
    (row,) = eventually(lambda: app.get("/api/runs").json["runs"])
    assert (row["status"], row["verdict"]) == ("running", None)
    eventually(lambda: app.get(f"/api/runs/{row['id']}/cases").json["counts"] == {"passing": 2, "pending": 1})
    assert all(app.get(path).status == 200 for path in ("/", "/runs/v", "/runs/v/case?id=c2"))
    assert app.send("DELETE", "/api/job").json["state"] == "stopping"
    assert (app.job()["state"], markscheme.runs()[0].status) == ("stopped", "stopped")
    folder.write("go.log", "")
    app.post("/api/job", resume=True)
    job = app.job()
    assert (job["state"], job["verdict"], job["run"]) == ("finished", "ok", row["id"])
    assert app.get("/api/runs/v/cases").json["counts"] == {"passing": 3}


def test_stop_during_resampling_keeps_the_calls_in_flight_and_can_be_resumed(folder, server, serve):
    may_reply = threading.Event()

    def reply(request):
        if len(server.received) > 8:  # a resample
            may_reply.wait(60)
        return "wrong" if request.model == "new" else request.user

    server.reply = reply
    folder.eval(
        4, variants={name: server.model(name) for name in ("old", "new")}, graders={"same": {"check": "equals"}}
    )
    app = serve()
    app.post("/api/job", concurrency=2)
    eventually(lambda: len(server.received) == 10)
    app.send("DELETE", "/api/job")
    time.sleep(3)  # longer than a job waits for code that does not return
    may_reply.set()
    stopped = app.job()
    assert (stopped["state"], stopped["progress"]["stage"][:10], len(server.received)) == ("stopped", "Resampling", 10)
    (row,) = [row for row in app.get("/api/runs").json["runs"] if row["resumable"]]
    assert "Resume" in app.get("/").text
    app.post("/api/job", resume_run=row["id"])
    assert (app.job()["verdict"], len(markscheme.runs())) == ("regressed", 2)
    paid = len(server.received)
    markscheme.run(markscheme.Project(folder.path, db=str(folder.path / "other.db")))
    assert paid == len(server.received) - paid  # as many as a run that is never stopped


def test_stop_keeps_the_calls_in_flight_of_a_job_that_makes_no_run(folder, server, team, serve):  # noqa: F811
    team()
    may_reply = threading.Event()
    judge = server.reply
    server.reply = lambda request: may_reply.wait(60) and judge(request)
    app = serve()
    app.post("/api/calibration")
    eventually(lambda: len(server.received) == 8)
    app.send("DELETE", "/api/job")
    time.sleep(0.5)
    may_reply.set()
    assert app.job()["state"] == "stopped"
    app.post("/api/calibration")
    assert (app.job()["state"], len(server.received)) == ("finished", 60)


def test_every_page_of_a_new_project_opens_and_says_what_to_do(folder, serve):
    folder.eval(1, variants={"v": folder.recorded("v", {"c0": "a"})}, graders={"same": {"check": "equals"}})
    app = serve()
    review = ("/review" + page for page in ("", "/blind", "/pairs", "/read", "/modes", "/drafts"))
    for path in ("/history", "/ranking", "/blame", "/audit", "/audit/prompt", "/calibration", *review):
        page = app.get(path)
        assert (path, page.status, 'class="card empty"' in page.text) == (path, 200, True)


def test_code_that_crashes_does_not_take_the_server_with_it(folder, serve):
    with_agent(folder, "crash")
    app = serve()
    assert app.post("/api/job", variants=["w"]).status == 404
    for order in ({"budget": -1}, {"ray": "auto"}, {"baseline": "kept.jsonl"}):
        assert app.post("/api/job", **order).status == 400
    app.post("/api/job")
    job = app.job()
    assert (job["state"], app.get("/").status) == ("finished", 200)
    assert "status 7" in folder.lines("v")["c0"]["error"]


def test_a_stored_run_can_be_graded_again(folder, serve):
    old, _ = capitals(folder)
    capitals(folder, graders={"right": {"check": "equals"}})
    app = serve()
    app.post("/api/job", rejudge=old)
    assert app.get("/api/runs/new", baseline=app.job()["run"]).status == 200


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_does_not_outlive_the_server(folder, ending):
    with_agent(folder)
    with served(folder) as (process, app, _):
        app.post("/api/job")
        eventually((folder.path / "pid").exists)
        process.send_signal(ending)
        out, err = process.communicate(timeout=60)  # the run shares standard error, so this waits for it too
    assert (out, "Traceback" in err) == ("", False)
    assert process.returncode == (0 if ending == signal.SIGTERM else -ending)
    assert markscheme.runs()[0].status == "stopped"


def test_an_address_beyond_loopback_gets_a_token(folder):
    folder.eval(1)
    with served(folder, "--host", "0.0.0.0") as (_, app, line):
        token = re.search(r"\?token=(\S{32})", line)[1]
        assert (app.get("/").status, app.get("/", token=token).status) == (401, 303)


def test_serve_explains_why_it_cannot_start(folder):
    def refusal(*flags):
        ran = folder.cli("serve", *flags)
        assert (ran.code, ran.out) == (2, "")
        return ran.err

    assert "There is no markscheme.yaml" in refusal()
    assert "other.yaml does not exist" in refusal("--eval", "other.yaml")
    assert not list(folder.path.iterdir())
    folder.eval(1)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in refusal("--port", taken.getsockname()[1])
    os.environ["MARKSCHEME_TOKEN"] = "short"
    assert "16 or more" in refusal()
