"""Runs the functions of another copy of the project in a worker process, so that the two never share a module."""

import asyncio
import contextlib
import dataclasses
import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import weakref
from concurrent.futures import Future, InvalidStateError
from pathlib import Path
from typing import Any

from markscheme.core.errors import MarkschemeError, Pending, Stop
from markscheme.usercode.functions import load_function
from markscheme.usercode.interception import Channel, Note
from markscheme.usercode.redirect import Redirect
from markscheme.usercode.results import FunctionCall, FunctionResult, Memory, start_again, timed_out

MARK = b"markscheme:"  # begins each reply, since Python's own start-up may print
_GRACE_SECONDS = 3  # past a time limit, after which the process itself counts as stuck
_open: dict[str, "Worker"] = {}


class _Ended(Exception):
    """The process ended before it replied."""


class Worker:
    """The process starts at the first use, and again after a crash."""

    def __init__(self, root: Path, cwd: Path, redirect: Redirect, version: str) -> None:
        """`root` is the eval's folder in the copy. `version` changes when the copy's files do."""
        self.root, self.version = root, version
        self._cwd, self._redirect = cwd, redirect
        names = (version[:7] + (f".{number}" if number else "") for number in itertools.count())
        self._name = next(name for name in names if _open.setdefault(name, self) is self)
        self._processes: dict[bool, _Process] = {}  # by whether it takes one call at a time
        self._first: list[dict[str, Any]] = []
        self._alone = asyncio.Lock()
        self._sessions = weakref.WeakKeyDictionary[Memory, _Process]()

    def function(self, name: str) -> str:
        """The name by which to call this worker's version of a function. Importing it begins now."""
        self._process().load(name)
        return f"{name}@{self._name}"

    def ask(self, function: str, *args: Any) -> Any:
        """Call a function of ours that imports the user's code. Gives its value."""
        return self._value(self._process().send({"function": function, "args": args}))

    def set_up(self, function: str, *args: Any) -> Any:
        """As `ask`, and each later process calls it too."""
        value = self.ask(function, *args)
        self._first.append({"function": function, "args": args})
        return value

    def require(self, function: str) -> None:
        self._value(self._process().load(function.partition("@")[0]))

    def _value(self, reply: Future[FunctionResult]) -> Any:
        try:
            result = reply.result()
        except _Ended as ended:
            raise MarkschemeError(f"{ended} as it imported the code.") from None
        if result.error:
            raise MarkschemeError(result.error)
        return result.value

    async def call(self, call: FunctionCall) -> FunctionResult:
        call = dataclasses.replace(call, function=call.function.partition("@")[0])
        with contextlib.suppress(_Ended):
            process = self._sessions.get(call.memory) if call.memory else None
            return await self._call(process or self._process(), call)
        start_again(call)
        # Any of the calls in flight may have ended the process. Only one that does so alone fails.
        async with self._alone:
            try:
                return await self._call(self._process(alone=True), call)
            except _Ended as ended:
                return FunctionResult(error=f"{ended} while it ran `{call.function}`.")

    async def _call(self, process: "_Process", call: FunctionCall) -> FunctionResult:
        loading = process.load(call.function)
        loaded = loading.result() if loading.done() else await asyncio.shield(asyncio.wrap_future(loading))
        if loaded.error:
            raise Stop(loaded.error)
        request = {name: getattr(call, name) for name in ("function", "args", "timeout", "gives_answer", "watch")}
        memory = call.memory
        if memory:
            if self._sessions.get(memory, process) is not process:
                raise Pending("worker_lost", "The worker process that held this conversation's session has ended.")
            request["memory"] = {"id": process.keep(memory), "state": memory.state}
        process.channel = call.channel or process.channel
        reply = asyncio.wrap_future(process.send(request))
        try:
            result = await asyncio.wait_for(reply, call.timeout and call.timeout + _GRACE_SECONDS)
        except TimeoutError:
            process.kill()
            if process is self._processes.get(True):
                return timed_out(call)
            raise _Ended from None
        if memory:
            memory.state = result.state
            self._sessions[memory] = process
        return result

    def _process(self, alone: bool = False) -> "_Process":
        if alone not in self._processes or self._processes[alone].ended:
            if alone in self._processes:
                self._processes[alone].close()
            self._processes[alone] = _Process(self.root, self._cwd, self._redirect)
            for request in self._first:
                self._processes[alone].send(request)
        return self._processes[alone]

    def close(self) -> None:
        _open.pop(self._name, None)
        while self._processes:
            self._processes.popitem()[1].close()


class _Process:
    def __init__(self, root: Path, cwd: Path, redirect: Redirect) -> None:
        environment = os.environ | {"PWD": str(cwd)}
        if paths := environment.get("PYTHONPATH"):  # for the programs that the code starts
            moved = (redirect.moved(str(Path(path).absolute())) for path in paths.split(os.pathsep))
            environment["PYTHONPATH"] = os.pathsep.join(moved)
        # Our package is found by its own path, since the copy may hold another version of it.
        program = "import sys; sys.path.insert(0, sys.argv.pop()); from markscheme.usercode.worker_main import main"
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", f"{program}; main()", str(Path(__file__).parents[2])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=cwd,
            env=environment,
            start_new_session=True,  # Ctrl-C is for the command, which then closes this
        )
        self.ended = False
        self.channel: Channel | None = None
        self._copy = redirect.copy + os.sep
        self._ids, self._lock = itertools.count(), threading.Lock()
        self._waiting: dict[int, Future[FunctionResult]] = {}
        self._kept = weakref.WeakSet[Memory]()
        self._loads: dict[str, Future[FunctionResult]] = {}
        self._outbox: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        path = [redirect.moved(str(Path(entry).absolute())) for entry in sys.path]
        self._outbox.put(json.dumps({"root": str(root), "redirect": dataclasses.asdict(redirect), "path": path}))
        for work in (self._write, self._read):
            threading.Thread(target=work, daemon=True).start()

    def load(self, name: str) -> Future[FunctionResult]:
        if name not in self._loads:
            self._loads[name] = self.send({"function": name})
        return self._loads[name]

    def keep(self, memory: Memory) -> str:
        """The process drops its side of a session when this side is dropped."""
        if memory not in self._kept:
            self._kept.add(memory)
            weakref.finalize(memory, self._outbox.put, json.dumps({"drop": memory.id}))
        return memory.id

    def send(self, request: dict[str, Any]) -> Future[FunctionResult]:
        reply: Future[FunctionResult] = Future()
        with self._lock:
            if self.ended:
                reply.set_exception(self._ending())
            else:
                self._waiting[number := next(self._ids)] = reply
                self._outbox.put(json.dumps(request | {"id": number}))
        return reply

    def _write(self) -> None:
        assert self._child.stdin
        with contextlib.suppress(OSError), self._child.stdin as pipe:
            while line := self._outbox.get():
                pipe.write(line.encode() + b"\n")
                pipe.flush()

    def _read(self) -> None:
        assert self._child.stdout
        with self._child.stdout as pipe:
            for line in pipe:
                if line.startswith(MARK) and line.endswith(b"\n"):
                    number, fields = json.loads(line[len(MARK) :])
                    if "kind" in fields:
                        self._pass_on(number, fields)
                        continue
                    for key in ("error", "traceback"):  # the copy's path means nothing once it is deleted
                        fields[key] = fields[key] and fields[key].replace(self._copy, "")
                    with contextlib.suppress(InvalidStateError):  # the caller gave up waiting
                        self._waiting.pop(number).set_result(FunctionResult(**fields))
        self._child.wait()
        with self._lock:
            self.ended = True
        for reply in self._waiting.values():
            with contextlib.suppress(InvalidStateError):
                reply.set_exception(self._ending())

    def _pass_on(self, number: int, note: Note) -> None:
        """A message about a model call, and its answer."""
        assert self.channel, "a function has a watch only if it has a channel"

        def answered(answer: Future[Note]) -> None:
            self._outbox.put(json.dumps({"answers": number, "note": answer.result()}))

        self.channel(note).add_done_callback(answered)

    def _ending(self) -> _Ended:
        return _Ended(f"The worker process ended with status {self._child.returncode}")

    def kill(self) -> None:
        self._child.kill()
        self.ended = True

    def close(self) -> None:
        self._outbox.put(None)
        try:
            self._child.wait(1)
        except subprocess.TimeoutExpired:
            self.kill()
            self._child.wait()


def worker_of(function: str) -> Worker | None:
    """None for a function of this process."""
    return _open.get(function.partition("@")[2]) if "@" in function else None


def require_function(root: Path, name: str) -> None:
    """Raises MarkschemeError unless it can be imported where it is to run."""
    if worker := worker_of(name):
        worker.require(name)
    else:
        load_function(root, name)
