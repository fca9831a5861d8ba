"""What real servers say when things go wrong, and small helpers for the tests of calls."""

import itertools
import json
import sqlite3
import time
from contextlib import closing

from model_server import Http, completion, verdict

EQUALS = {"same": {"check": "equals"}}
CRITERION = {"R1": {"must": "The answer names a question."}}
SOON = {"retry-after-ms": 1}


def error(status, message="No.", headers=None, **fields):
    return Http(status, {"error": {"message": message, **fields}}, headers or {})


def claude(text, stop="end_turn", blocks=(), **usage):
    content = [{"type": "text", "text": text}, *blocks]
    return Http(
        body={"content": content, "stop_reason": stop, "usage": {"input_tokens": 7, "output_tokens": 3, **usage}}
    )


def claude_error(status, kind, message, **fields):
    return Http(status, {"type": "error", "error": {"type": kind, "message": message, **fields}})


def blank_lines(seconds):
    for _ in range(int(seconds / 0.05)):
        yield b"\n"
        time.sleep(0.05)


# Each is a function, since a body that is sent piece by piece can be sent only once.
TRANSIENT = {
    "request timeout": lambda: error(408, headers=SOON),
    "conflict": lambda: error(409, headers=SOON),
    "rate limit": lambda: error(429, code="rate_limit_exceeded", headers=SOON),
    "rate limit in an array": lambda: Http(429, [{"error": {"code": 429, "status": "RESOURCE_EXHAUSTED"}}], SOON),
    "server error": lambda: error(500),
    "a gateway's page": lambda: Http(502, b"<html>Bad gateway</html>", {"Content-Type": "text/html"}),
    "full queue": lambda: Http(503, {"error": "server busy"}),
    "overloaded": lambda: claude_error(529, "overloaded_error", "Overloaded"),
    "payment that can wait": lambda: error(402, code=402, headers=SOON),
    "told to retry": lambda: error(400, headers={"x-should-retry": "true"}),
    "error with status 200": lambda: error(200, code=502),
    "error in the choice": lambda: completion("half an ans", "error", error={"code": 502, "message": "Upstream."}),
    "out of resources": lambda: completion("half an ans", "insufficient_system_resource"),
    "aborted": lambda: completion("half an ans", "aborted"),
    "vLLM's abort": lambda: completion("half an ans", "abort"),
    "dropped connection": lambda: Http(body=None),
    "half a body": lambda: Http(200, iter([b'{"choices": [{"mess']), {"Content-Length": 500}),
    "blank lines, then nothing": lambda: Http(200, blank_lines(0.1)),
    "no choices": lambda: Http(body={"choices": []}),
}


def in_turn(*replies):
    """These replies, and then the last one for ever."""
    turns = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda request: next(turns)


def echo_and_approve(request):
    """The model `judge` passes every answer; any other echoes."""
    return verdict("satisfied") if request.model == "judge" else request.user


def judged_answer(request):
    return json.loads(request.user)["answer"]


def stored(folder, query):
    with closing(sqlite3.connect(folder.path / ".markscheme" / "store.db")) as db:
        return db.execute(query).fetchall()


def everything_written(folder):
    return b"".join(file.read_bytes() for file in (folder.path / ".markscheme").rglob("*") if file.is_file())


def without_times(lines):
    """Exported attempts, less their latency, and less when each reply came and whether it was stored by then."""
    kept = [{key: value for key, value in line.items() if key != "latency_ms"} for line in lines]
    for line in kept:
        line["calls"] = [call | {"at": None, "reused": None} for call in line.get("calls") or []]
    return kept
