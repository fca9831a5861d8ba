"""The program of a worker process: a line of JSON in for each request, and a line out for each reply."""

import asyncio
import dataclasses
import itertools
import json
import os
import queue
import sys
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from markscheme.core.errors import MarkschemeError
from markscheme.core.text import shorten
from markscheme.usercode import FunctionCall, FunctionResult, Memory, ThreadRunner, load_function
from markscheme.usercode.interception import Note
from markscheme.usercode.redirect import Redirect
from markscheme.usercode.workers import MARK


def main() -> None:
    """The main thread imports, as it would in the user's own program. Calls are run from a loop in another."""
    # The pipes are ours alone: the user's code reads nothing, and what it prints goes to standard error.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    if hasattr(os, "register_at_fork"):  # a child that kept the pipe open would hide this process's end
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, replies.fileno()))

    start = json.loads(requests.readline())
    root, redirect = Path(start["root"]), Redirect(**start["redirect"])
    sys.path[:] = start["path"]
    sys.meta_path.insert(0, redirect)
    runner, loop, writing = ThreadRunner(root), asyncio.new_event_loop(), threading.Lock()
    imports: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    sessions: dict[str, dict[str, Any]] = {}

    asked: dict[int, Future[Note]] = {}
    numbers = itertools.count()

    def write(line: bytes) -> None:
        with writing:
            replies.write(b"\n" + MARK + line + b"\n")
            replies.flush()

    def reply(request: dict[str, Any], result: FunctionResult) -> None:
        write(_encoded(request, result))

    def channel(note: Note) -> Future[Note]:
        number = next(numbers)
        answer: Future[Note] = Future()
        answer.set_running_or_notify_cancel()  # so that it cannot be cancelled while its answer is on the way
        asked[number] = answer
        write(json.dumps([number, note]).encode())
        return answer

    async def call(request: dict[str, Any]) -> None:
        shared = request.get("memory")
        memory = shared and Memory(shared["state"], sessions.setdefault(shared["id"], {}))
        given = {name: request[name] for name in ("function", "args", "timeout", "gives_answer", "watch")}
        try:
            result = await runner.call(
                FunctionCall(**given, memory=memory, channel=channel if given["watch"] else None)
            )
        except MarkschemeError as error:
            result = FunctionResult(error=str(error))
        reply(request, dataclasses.replace(result, state=memory and memory.state))

    def read() -> None:
        for line in requests:
            if "timeout" in (request := json.loads(line)):
                asyncio.run_coroutine_threadsafe(call(request), loop)
            elif "answers" in request:
                asked.pop(request["answers"]).set_result(request["note"])
            elif "drop" in request:
                sessions.pop(request["drop"], None)
            else:
                imports.put(request)
        sys.stderr.flush()
        os._exit(0)  # the command has ended, and no thread of the user's may keep this process alive

    for work in (read, loop.run_forever):
        threading.Thread(target=work, daemon=True).start()
    while request := imports.get():
        try:
            function = load_function(root, request["function"])
            reply(request, FunctionResult(function(*request["args"]) if "args" in request else None))
        except MarkschemeError as error:
            reply(request, FunctionResult(error=str(error)))


def _encoded(request: dict[str, Any], result: FunctionResult) -> bytes:
    try:
        return json.dumps([request["id"], vars(result)], default=_plain).encode()
    except Exception as error:
        reason = f"`{request['function']}` returned neither text nor an answer record: {shorten(str(error))}"
        return _encoded(request, dataclasses.replace(result, value=None, state=None, error=reason))


def _plain(value: Any) -> Any:
    """Not pickled, since unpickling would import today's version of the value's class."""
    from markscheme.core.traces import plain_json

    if isinstance(plain := plain_json(value), str) and plain == repr(value):
        raise TypeError(f"it holds {type(value).__name__}, which is not JSON")
    return plain


if __name__ == "__main__":
    main()
