"""The app on a loopback port, a client for it, and the evals that the web tests share."""

import html
import http.client
import json
import re
import socket
import threading
import time
from dataclasses import dataclass
from urllib.parse import urlencode

import uvicorn
from model_server import score, verdict

import markscheme
from markscheme.web.access import Access
from markscheme.web.app import create_app
from markscheme.web.project_view import ProjectView

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script></div></textarea>{{ 7*7 }} & "so"'


@dataclass
class Answered:
    status: int
    headers: object
    text: str

    @property
    def json(self):
        return json.loads(self.text)


def words(page):
    """The text of some HTML, with one space in place of each tag."""
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL)).split())


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"

    def send(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        try:
            connection.request(method, path, data, {"Content-Type": "application/json", **(headers or {})})
            response = connection.getresponse()
            return Answered(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def get(self, path, headers=None, **query):
        return self.send("GET", f"{path}?{urlencode(query)}" if query else path, headers=headers)

    def post(self, path, **body):
        return self.send("POST", path, body)

    def put(self, path, **body):
        return self.send("PUT", path, body)

    def job(self, until=lambda job: job["state"] not in ("running", "stopping")):
        return eventually(lambda: job if until(job := self.get("/api/job").json) else None)


class App(Client):
    def __init__(self, path, token=None, port=0):
        listener = socket.create_server(("127.0.0.1", port))
        super().__init__(listener.getsockname()[1])
        self._app = create_app(ProjectView(markscheme.Project(path)), Access(token, "markscheme", "127.0.0.1"))
        self._server = uvicorn.Server(uvicorn.Config(self._app, log_level="warning", lifespan="off", ws="none"))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self):
        self._app.state.runner.close()
        self._server.should_exit = self._server.force_exit = True
        self._thread.join()


def eventually(find):
    deadline = time.monotonic() + 90
    while not (found := find()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def capitals(folder, **settings):
    """`new` breaks peru and 中国/1, fixes japan, and has no answer for kenya. Returns the two runs' ids."""
    cases = [
        {"id": "france", "input": "Capital of France?", "expected": "Paris", "tags": ["europe"]},
        {"id": "japan", "input": "Capital of Japan?", "expected": "Tokyo", "tags": ["asia"]},
        {"id": "kenya", "input": "Capital of Kenya?", "expected": "Nairobi", "tags": ["africa"]},
        {"id": "peru", "input": 'Capital of "Peru", 100% sure?', "expected": "Lima", "tags": ["america"]},
        {"id": "中国/1", "input": "中国的首都是哪里？", "expected": "北京", "tags": ["asia"]},
    ]
    old = {
        "france": "Paris",
        "japan": "Kyoto",
        "kenya": "Nairobi",
        "peru": "It is Lima, I think.",
        "中国/1": "首都是北京。",
    }
    new = {"france": "Paris", "japan": "Tokyo", "peru": "It is Cusco, I think.", "中国/1": "首都是上海。"}
    variants = {"old": folder.recorded("old", old), "new": folder.recorded("new", new)}
    graders = {"right": {"check": "contains"}, "brief": {"check": "length", "max": 20}}
    folder.eval(cases, **{"name": "capitals", "variants": variants, "graders": graders, **settings})
    return [run.id for run in markscheme.run(folder.path).runs]


def judged(folder, server):
    """Six answers, a criterion that the judge passes on the first four, and one for a person on two of them."""
    cases = [{"id": f"c{n}", "input": f"q{n}"} for n in range(6)]
    for case in cases[:2]:
        case["graders"] = {"safe": {"must_not": "It promises a refund.", "by": "human"}}
    server.reply = lambda request: verdict(
        "unsatisfied" if "a4" in request.user or "a5" in request.user else "satisfied", "The judge's own words."
    )
    variants = {"secret-variant": folder.recorded("answers", {f"c{n}": f"a{n}" for n in range(6)})}
    folder.eval(cases, variants=variants, judge=server.model("judge"), graders={"polite": {"must": "It is polite."}})
    return markscheme.run(folder.path).runs[0].id


RUBRIC_EVAL = """\
# Capitals, marked by a model.
task: Name the capital.
cases: cases.jsonl
variants:
  logged: {answers: answers.jsonl}   # from production
  big: {model: "openai:big", base_url: "URL", prompt: "Q: {{ input }}"}
judge: {model: "openai:judge", base_url: "URL"}

graders:
  # The one that matters.
  quality:
    rubric: Names the right city.  # keep it short
    reference: [city]
  exact: {check: contains, value_from: expected.city}

# Nothing below here.
"""


def with_rubric(folder, server):
    server.reply = lambda request: score(4, "Nearly right.")
    folder.jsonl("cases.jsonl", [{"id": "peru", "input": "Capital of Peru?", "expected": {"city": "Lima"}, "level": 2}])
    folder.recorded("answers", {"peru": "It is Lima."})
    file = folder.write("markscheme.yaml", RUBRIC_EVAL.replace("URL", server.url))
    markscheme.run(folder.path, variants="logged")
    server.received.clear()
    return file
