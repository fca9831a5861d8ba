"""Calls the user's functions off the run's own event loop, under a time limit."""

import asyncio
import contextlib
import ctypes
import inspect
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextvars import ContextVar
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

from markscheme.execution.processes import end_tree
from markscheme.execution.workers.http_hooks import lasting_loops, wrap_http_libraries
from markscheme.execution.workers.interception import UNWATCHED, Watch, belonging_to, running
from markscheme.execution.workers.result_objects import UnreadableAnswer, answer_in
from markscheme.execution.workers.written_files import note_written_files
from markscheme.usercode.function_call import FunctionCall, FunctionResult, raised, start_again, timed_out
from markscheme.usercode.functions import load_function
from markscheme.usercode.signatures import Function


class OutOfTime(BaseException):
    """Raised inside a function that is past its time limit, as Ctrl-C would be."""


class ThreadRunner:
    """Plain functions get daemon threads, which cannot keep the process alive if they hang.

    Async functions share one loop in a thread of its own. It lasts as long as the process, since a client that a
    module keeps between calls, and between runs, is bound to a loop.
    """

    parallel = False

    def __init__(self, root: Path) -> None:
        self._root = root
        self._load = cache(lambda name: Function(load_function(root, name)))
        self._idle: list[_Thread] = []

    async def call(self, call: FunctionCall) -> FunctionResult:
        target = self._load(call.function)
        timed = _Timed(call, self._root)
        try:
            if target.is_async:
                return await _on_loop(timed, lambda: target.call(call.args, call.memory))
            returned = await self._in_thread(timed, lambda: target.call(call.args, call.memory))
            if inspect.isawaitable(returned.value):
                return await _on_loop(timed, lambda: returned.value)
        except TimeoutError:
            timed.end_children()
            return timed_out(call)
        return returned

    async def _in_thread(self, timed: "_Timed", work: Callable[[], Any]) -> FunctionResult:
        thread = self._idle.pop() if self._idle else _Thread()
        done: Future[FunctionResult] = Future()
        thread.inbox.put((partial(timed.run, work), done))
        try:
            returned = await _within(done, timed.call.timeout)
        except BaseException as error:
            if isinstance(error, TimeoutError):
                _halt(thread)
            thread.inbox.put(None)
            raise
        self._idle.append(thread)
        return returned

    def close(self) -> None:
        while self._idle:
            self._idle.pop().inbox.put(None)


class _Timed:
    """Runs one function call under its watch, which passes on its model calls and measures its latency."""

    def __init__(self, call: FunctionCall, root: Path) -> None:
        self.call = call
        self._root = root
        self._children: list[subprocess.Popen[Any]] = []
        _note_children()
        if call.channel:
            wrap_http_libraries()

    def run(self, work: Callable[[], Any]) -> FunctionResult:
        with self._watching() as watch:
            try:
                return self._result(work(), watch)
            except BaseException as error:
                return raised(error, watch.seconds() * 1000)

    async def run_async(self, start: Callable[[], Awaitable[Any]]) -> FunctionResult:
        with self._watching() as watch:
            try:
                return self._result(await start(), watch)
            except BaseException as error:
                return raised(error, watch.seconds() * 1000)

    def end_children(self) -> None:
        for child in self._children:
            if child.returncode is None:
                end_tree(child.pid)

    @contextlib.contextmanager
    def _watching(self) -> Iterator[Watch]:
        _children.set(self._children)
        note_written_files(self._root)
        watch = Watch(self.call.watch, self.call.channel or UNWATCHED.channel)
        if self.call.channel:
            with running(watch), belonging_to(watch):
                yield watch
        else:
            with belonging_to(UNWATCHED):
                yield watch

    def _result(self, value: Any, watch: Watch) -> FunctionResult:
        latency_ms = watch.seconds() * 1000
        if not self.call.gives_answer or inspect.isawaitable(value):
            return FunctionResult(value, latency_ms=latency_ms, reached_out=watch.reached_out)
        try:
            return FunctionResult(answer_in(value), latency_ms=latency_ms, reached_out=watch.reached_out)
        except UnreadableAnswer as error:
            return FunctionResult(latency_ms=latency_ms, unreadable=str(error))


_children: ContextVar[list[subprocess.Popen[Any]]] = ContextVar("children")


@cache
def _note_children() -> None:
    """Has each program that a call starts noted, so that a timeout ends that call's programs and no other's."""
    start: Callable[..., None] = subprocess.Popen.__init__

    @wraps(start)
    def start_and_note(child: subprocess.Popen[Any], *args: Any, **options: Any) -> None:
        start(child, *args, **options)
        _children.get([]).append(child)

    subprocess.Popen.__init__ = start_and_note  # type: ignore[method-assign, assignment]


_loops: list["_Loop"] = []  # the last is in use; any others were blocked
_LOOPS_LOCK = threading.Lock()

if hasattr(os, "register_at_fork"):  # a child process has none of their threads
    os.register_at_fork(after_in_child=_loops.clear)


def _shared_loop(blocked: "_Loop | None" = None) -> "_Loop":
    with _LOOPS_LOCK:
        if not _loops or _loops[-1] is blocked or not _loops[-1].is_alive():
            _loops.append(_Loop())
        return _loops[-1]


async def _on_loop(timed: _Timed, start: Callable[[], Awaitable[Any]]) -> FunctionResult:
    async def run(tasks: list[asyncio.Task[Any] | None]) -> FunctionResult:
        tasks.append(asyncio.current_task())
        return await timed.run_async(start)

    while True:
        shared = _shared_loop()
        tasks: list[asyncio.Task[Any] | None] = []
        try:
            return await _within(asyncio.run_coroutine_threadsafe(run(tasks), shared.loop), timed.call.timeout)
        except TimeoutError:
            if shared is _shared_loop() and await shared.responds():
                raise
            # Some call blocks the loop. It fails; those stuck behind it start again on a new one.
            _shared_loop(blocked=shared)
            if tasks and asyncio.current_task(shared.loop) is tasks[0]:
                _halt(shared)
                raise
            start_again(timed.call)


_Job = tuple[Callable[[], FunctionResult], Future[FunctionResult]]


class _Thread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.inbox: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self.start()

    def run(self) -> None:
        with contextlib.suppress(OutOfTime, InvalidStateError):  # the caller gave up waiting
            while job := self.inbox.get():
                work, done = job
                done.set_result(work())


class _Loop(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.loop = asyncio.new_event_loop()
        lasting_loops.add(self.loop)
        self.start()

    def run(self) -> None:
        asyncio.set_event_loop(self.loop)
        with contextlib.suppress(OutOfTime):
            self.loop.run_forever()

    async def responds(self) -> bool:
        answer = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asyncio.sleep(0), self.loop))
        answered, _ = await asyncio.wait([answer], timeout=0.5)
        return bool(answered)


async def _within(done: Future[FunctionResult], timeout: float | None) -> FunctionResult:
    try:
        return await asyncio.wait_for(asyncio.wrap_future(done), timeout)
    except BaseException as error:
        if isinstance(error, TimeoutError) and done.done() and not done.cancelled():
            return done.result()  # the function was in time; it was this loop that was busy
        raise


def _halt(thread: threading.Thread) -> None:
    """An agent stuck in a loop would go on spending money and CPU. It takes effect at its next line of Python."""
    # Python 3.11 keeps one "exception pending" flag for all threads. While it is set, a thread under coverage, a
    # debugger or a profiler cannot enter a function. Raising one here too clears it; `thread` still gets its own.
    idents = [thread.ident or 0, threading.get_ident()] if sys.version_info < (3, 12) else [thread.ident or 0]
    with contextlib.suppress(OutOfTime):
        for ident in idents:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(OutOfTime))
