"""Runs the functions of one version of the project in worker processes, which can be killed.

One process takes all calls, side by side, as the user's own server would. A call that passes its time limit may still
be running, so its process takes no new call, and is killed once its other calls have ended.
"""

import asyncio
import contextlib
import io
import itertools
import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markscheme.core.errors import MarkschemeError, Pending, Stop
from markscheme.execution.calls import current_scope
from markscheme.execution.processes import end_tree, watch
from markscheme.execution.workers.redirect import Redirect
from markscheme.execution.workers.worker_main import MARK
from markscheme.usercode.function_call import (
    Channel,
    FunctionCall,
    FunctionResult,
    Memory,
    Note,
    start_again,
    timed_out,
)

_GRACE_SECONDS = 3  # past a time limit, after which the process itself counts as stuck
_LINE_CHARS = 100_000
_EXIT_SECONDS = 3  # for the user's `atexit` functions
# Our package is found by its own path, since the project may hold another version of it.
_PROGRAM = (
    "import sys; sys.path.insert(0, sys.argv.pop()); from markscheme.execution.workers.worker_main import main; main()"
)


@dataclass(frozen=True)
class WorkerSettings:
    root: Path  # the eval's folder
    cwd: Path
    environment: dict[str, str]
    path: list[str]  # for imports
    redirect: Redirect


class _Ended(Exception):
    """The process ended before it replied."""

    def __init__(self, status: int | None, is_only_call: bool = False) -> None:
        how = f"ended with status {status}"
        if status is not None and -status in set(signal.Signals):
            how = f"was ended by {signal.Signals(-status).name}"
        super().__init__(f"The worker process {how}")
        self.is_only_call = is_only_call


class Workers:
    """A process starts at the first use, and again after a crash or a timeout."""

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._current: dict[bool, _Process] = {}  # by whether it takes one call at a time
        self._started: list[_Process] = []
        self._first: list[dict[str, Any]] = []
        self._alone = asyncio.Lock()
        self._sessions = weakref.WeakKeyDictionary[Memory, _Process]()

    def begin_import(self, function: str) -> None:
        self._process().load(function)

    def require(self, function: str) -> None:
        _value(self._process().load(function))

    def ask(self, function: str, *args: Any) -> Any:
        """Call a function of ours that imports the user's code. Gives its value."""
        return _value(self._process().send({"kind": "ask", "function": function, "args": args}))

    def set_up(self, function: str, *args: Any) -> Any:
        """As `ask`, and each later process calls it too."""
        value = self.ask(function, *args)
        self._first.append({"kind": "ask", "function": function, "args": args})
        return value

    async def call(self, call: FunctionCall) -> FunctionResult:
        holder = self._sessions.get(call.memory) if call.memory else None
        if holder and holder.has_ended:
            raise _session_lost()
        try:
            return await self._call(holder or self._process(), call)
        except _Ended as ended:
            if ended.is_only_call:
                return _crashed(ended, call)
            if holder:
                raise _session_lost() from None
        start_again(call)
        scope = current_scope.get()
        if scope:
            scope.caller.note("A worker process crashed or was stuck, so the calls that it had begun were made again.")
        # Any of the calls in flight may have ended the process. Only one that does so alone fails.
        async with self._alone:
            try:
                return await self._call(self._process(alone=True), call)
            except _Ended as ended:
                return _crashed(ended, call)

    async def _call(self, process: "_Process", call: FunctionCall) -> FunctionResult:
        process.calls += 1
        try:
            result, has_session = await process.call(call)
            if call.memory and not result.timed_out:
                call.memory.state = result.state
                if has_session:
                    self._sessions[call.memory] = process
            if result.timed_out:
                process.is_retired = True
                if call.memory:
                    self._sessions.pop(call.memory, None)
            return result
        finally:
            process.calls -= 1
            self._close_idle()

    def _close_idle(self) -> None:
        for process in [process for process in self._started if process.is_retired or process.has_ended]:
            if process.has_ended or not (process.calls or process in self._sessions.values()):
                self._started.remove(process)
                process.kill()

    def _process(self, alone: bool = False) -> "_Process":
        process = self._current.get(alone)
        if process is None or process.has_ended or process.is_retired:
            process = self._current[alone] = _Process(self._settings)
            self._started.append(process)
            for request in self._first:
                process.send(request)
        return process

    def close(self) -> None:
        self._current.clear()
        while self._started:
            self._started.pop().close()


def _value(reply: Future[dict[str, Any]]) -> Any:
    try:
        fields = reply.result()
    except _Ended as ended:
        raise MarkschemeError(f"{ended} as it imported the code.") from None
    if fields["error"]:
        raise MarkschemeError(fields["error"])
    return fields["value"]


def _crashed(ended: _Ended, call: FunctionCall) -> FunctionResult:
    return FunctionResult(error=f"{ended} while it ran `{call.function}`.")


def _session_lost() -> Pending:
    return Pending("worker_lost", "The worker process that held this conversation's session has ended.")


class _Process:
    def __init__(self, settings: WorkerSettings) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, str(Path(__file__).parents[3])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=settings.cwd,
            env=settings.environment,
            start_new_session=True,  # Ctrl-C is for the command, which then closes this
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        watch(self._child.pid)
        self.calls = 0
        self.has_ended = False
        self.is_retired = False
        self._is_killed = False
        self._channel: Channel | None = None
        redirect = settings.redirect
        self._copy = redirect.copy + os.sep if redirect.copy != redirect.today else None
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._waiting: dict[int, Future[dict[str, Any]]] = {}
        self._kept = weakref.WeakSet[Memory]()
        self._loads: dict[str, Future[dict[str, Any]]] = {}
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._tell({"root": str(settings.root), "redirect": redirect, "path": settings.path})
        self._printer = threading.Thread(target=self._print, daemon=True)
        self._printer.start()
        for work in (self._read, self._write):
            threading.Thread(target=work, daemon=True).start()

    def load(self, function: str) -> Future[dict[str, Any]]:
        if function not in self._loads:
            self._loads[function] = self.send({"kind": "import", "function": function})
        return self._loads[function]

    async def call(self, call: FunctionCall) -> tuple[FunctionResult, bool]:
        """Also gives whether the process now holds a session for the call's memory."""
        loading = self.load(call.function)
        loaded = loading.result() if loading.done() else await asyncio.shield(asyncio.wrap_future(loading))
        if loaded["error"]:
            raise Stop(loaded["error"])
        request = {name: getattr(call, name) for name in ("function", "args", "timeout", "gives_answer", "watch")}
        if call.memory:
            request["memory"] = self._keep(call.memory), call.memory.state
        self._channel = call.channel or self._channel
        reply = self.send(request | {"kind": "call"})
        try:
            async with asyncio.timeout(call.timeout and call.timeout + _GRACE_SECONDS):
                fields = await asyncio.wrap_future(reply)
        except TimeoutError:
            if reply.done() and not reply.cancelled():  # it was in time, and this process was busy
                fields = reply.result()
            else:
                is_only_call = self.calls == 1 and not self._is_killed
                self.kill()
                if is_only_call:
                    return timed_out(call), False
                raise _Ended(None) from None
        has_session = fields.pop("has_session", False)
        return FunctionResult(**fields), has_session

    def _keep(self, memory: Memory) -> str:
        """The process drops its side of a session when this side is dropped."""
        if memory not in self._kept:
            self._kept.add(memory)
            weakref.finalize(memory, self._outbox.put, pickle.dumps({"kind": "drop", "memory": memory.id}))
        return memory.id

    def send(self, request: dict[str, Any]) -> Future[dict[str, Any]]:
        reply: Future[dict[str, Any]] = Future()
        with self._lock:
            if self.has_ended:
                reply.set_exception(_Ended(self._child.returncode))
            else:
                number = next(self._numbers)
                self._waiting[number] = reply
                self._tell(request | {"number": number})
        return reply

    def _tell(self, message: dict[str, Any]) -> None:
        self._outbox.put(pickle.dumps(message))

    def _write(self) -> None:
        assert self._child.stdin
        with contextlib.suppress(OSError), self._child.stdin as pipe:
            for message in iter(self._outbox.get, None):
                pipe.write(message)
                if self._outbox.empty():
                    pipe.flush()

    def _print(self) -> None:
        """Through `sys.stderr`, so that it is shown in a notebook, and above the progress bar."""
        assert self._child.stderr
        with io.TextIOWrapper(self._child.stderr, errors="replace", newline="") as pipe:
            for line in iter(lambda: pipe.readline(_LINE_CHARS), ""):
                with contextlib.suppress(OSError, ValueError):
                    print(line, end="", file=sys.stderr, flush=True)

    def _read(self) -> None:
        assert self._child.stdout
        with self._child.stdout as pipe:
            for line in pipe:
                if line.startswith(MARK) and line.endswith(b"\n"):
                    self._receive(*json.loads(line[len(MARK) :]))
        self._child.wait()
        with self._lock:
            self.has_ended = True
        is_only_call = len(self._waiting) == 1 and not self._is_killed
        for reply in self._waiting.values():
            with contextlib.suppress(InvalidStateError):
                reply.set_exception(_Ended(self._child.returncode, is_only_call))

    def _receive(self, number: int, fields: dict[str, Any]) -> None:
        if "kind" in fields:
            self._pass_on(number, fields)
            return
        for key in ("error", "traceback"):
            if fields[key] and self._copy:  # the copy's path means nothing to the reader
                fields[key] = fields[key].replace(self._copy, "")
        with contextlib.suppress(InvalidStateError):  # the caller gave up waiting
            self._waiting.pop(number).set_result(fields)

    def _pass_on(self, number: int, note: Note) -> None:
        """A message about a model call, and its answer."""
        assert self._channel, "a function has a watch only if it has a channel"

        def answered(answer: Future[Note]) -> None:
            self._tell({"kind": "answer", "number": number, "note": answer.result()})

        self._channel(note).add_done_callback(answered)

    def kill(self) -> None:
        """With every process that it started."""
        if not self._is_killed:
            self._is_killed = self.is_retired = True
            end_tree(self._child.pid)
            self._outbox.put(None)

    def close(self) -> None:
        """An idle process is first asked to run the user's `atexit` functions, which may send traces or save a file."""
        try:
            if not self._waiting and not self.is_retired:
                with contextlib.suppress(_Ended, TimeoutError):
                    self.send({"kind": "exit"}).result(_EXIT_SECONDS)
        finally:
            self.kill()
            self._child.wait()
            self._printer.join(1)
