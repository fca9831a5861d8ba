"""The program of a worker process. Requests come pickled, and each reply is a line of JSON.

Replies are not pickled, since unpickling would import the user's classes in the command's process.
"""

import asyncio
import atexit
import contextlib
import gc
import io
import itertools
import json
import numbers
import os
import pickle
import queue
import sys
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from typing import Any, BinaryIO

from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import plain_json
from markscheme.core.text import shorten
from markscheme.execution.workers.threads import ThreadRunner
from markscheme.execution.workers.written_files import note_written_files
from markscheme.usercode import FunctionCall, FunctionResult, Memory, load_function
from markscheme.usercode.function_call import Note

MARK = b"markscheme:"  # begins each reply, since Python's own start-up may print
_ORPHAN_SECONDS = 2

Request = dict[str, Any]


def main() -> None:
    # The pipes are ours alone: the user's code reads nothing, and what it prints goes to standard error.
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    if hasattr(os, "register_at_fork"):  # a child that kept the pipe open would hide this process's end
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, replies.fileno()))

    start = pickle.load(requests)
    sys.path[:] = start["path"]
    sys.meta_path.insert(0, start["redirect"])
    _Worker(Path(start["root"]), requests, replies).run()


class _Worker:
    """The main thread imports, as it would in the user's own program. Calls are run from a loop in another."""

    def __init__(self, root: Path, requests: BinaryIO, replies: BinaryIO) -> None:
        self._root = root
        self._requests = requests
        self._replies = replies
        self._writing = threading.Lock()
        self._runner = ThreadRunner(root)
        self._loop = asyncio.new_event_loop()
        self._calls: set[asyncio.Task[None]] = set()
        self._for_main_thread: queue.SimpleQueue[Request] = queue.SimpleQueue()
        self._sessions: dict[str, dict[str, Any]] = {}
        self._asked: dict[int, Future[Note]] = {}
        self._numbers = itertools.count()

    def run(self) -> None:
        for work in (self._read, self._loop.run_forever):
            threading.Thread(target=work, daemon=True).start()
        note_written_files(self._root)
        while True:
            request = self._for_main_thread.get()
            try:
                self._reply(request, FunctionResult(self._do(request)))
            except MarkschemeError as error:
                self._reply(request, FunctionResult(error=str(error)))

    def _do(self, request: Request) -> Any:
        if request["kind"] == "exit":
            return _finish()
        function = load_function(self._root, request["function"])
        return function(*request["args"]) if request["kind"] == "ask" else None

    def _read(self) -> None:
        try:
            while True:
                self._receive(pickle.load(self._requests))
        except EOFError:
            time.sleep(_ORPHAN_SECONDS)  # the command was killed. Its guard finds our children through this process.
        finally:
            os._exit(1)

    def _receive(self, request: Request) -> None:
        if request["kind"] == "call":
            self._loop.call_soon_threadsafe(self._begin, request)
        elif request["kind"] == "answer":
            self._asked.pop(request["number"]).set_result(request["note"])
        elif request["kind"] == "drop":
            self._sessions.pop(request["memory"], None)
        else:
            self._for_main_thread.put(request)

    def _begin(self, request: Request) -> None:
        task = self._loop.create_task(self._call(request))
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)

    async def _call(self, request: Request) -> None:
        memory = None
        if "memory" in request:
            memory_id, state = request["memory"]
            memory = Memory(state, self._sessions.setdefault(memory_id, {}))
        given = {name: request[name] for name in ("function", "args", "timeout", "gives_answer", "watch")}
        channel = self._channel if request["watch"] else None
        try:
            result = await self._runner.call(FunctionCall(**given, memory=memory, channel=channel))
        except MarkschemeError as error:
            result = FunctionResult(error=str(error))
        self._reply(request, result, memory)

    def _channel(self, note: Note) -> Future[Note]:
        number = next(self._numbers)
        answer: Future[Note] = Future()
        answer.set_running_or_notify_cancel()  # so that it cannot be cancelled while its answer is on the way
        self._asked[number] = answer
        self._write(number, note)
        return answer

    def _reply(self, request: Request, result: FunctionResult, memory: Memory | None = None) -> None:
        fields = dict(vars(result))
        if memory:
            fields |= {"state": memory.state, "has_session": bool(memory.session)}
        try:
            if isinstance(request.get("args"), tuple):  # a tool, whose arguments have names, may return anything
                _refuse_unknown_object(result.value)
            try:
                self._write(request["number"], fields)
            except TypeError:  # a mapping has keys that JSON does not allow
                self._write(request["number"], plain_json(fields))
        except Exception as error:
            reason = f"`{request['function']}` returned neither text nor an answer record: {shorten(str(error))}"
            self._write(request["number"], vars(FunctionResult(error=reason, latency_ms=result.latency_ms)))

    def _write(self, number: int, fields: dict[str, Any]) -> None:
        line = json.dumps([number, fields], default=_plain).encode()
        with self._writing, contextlib.suppress(OSError):  # the command has ended
            self._replies.write(b"\n" + MARK + line + b"\n")
            self._replies.flush()


def _refuse_unknown_object(value: Any) -> None:
    """It would be sent as its `repr`, which must not be graded as an answer."""
    answer = value.get("answer") if isinstance(value, dict) else value
    is_json = answer is None or isinstance(answer, str | int | float | list | tuple | dict)
    if not is_json and _plain(answer) == repr(answer):
        raise TypeError(f"it holds {type(answer).__name__}, which is not JSON")


def _plain(value: Any) -> Any:
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return float(value)
    is_numpy = type(value).__module__.partition(".")[0] == "numpy"
    return value.tolist() if is_numpy and hasattr(value, "tolist") else plain_json(value)


def _finish() -> None:
    """What Python would do at its exit, but without waiting for the user's threads."""
    atexit._run_exitfuncs()
    for item in gc.get_objects():
        if type(item) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                item.flush()
