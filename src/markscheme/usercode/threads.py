"""Calls the user's functions off the run's own event loop, under a time limit."""

import asyncio
import contextlib
import ctypes
import inspect
import queue
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from functools import cache
from pathlib import Path
from typing import Any

from markscheme.usercode.functions import load_function
from markscheme.usercode.results import Arguments, FunctionResult, Memory, raised
from markscheme.usercode.signatures import Function
from markscheme.usercode.workers import worker_of


class OutOfTime(BaseException):
    """Raised inside a function that is past its time limit, as Ctrl-C would be."""


class ThreadRunner:
    """Plain functions get daemon threads, which cannot keep the process alive if they hang.

    Async functions share one loop in a thread of its own, since clients that they keep between
    calls are bound to a loop.
    """

    parallel = False

    def __init__(self, root: Path) -> None:
        self._load = cache(lambda name: Function(load_function(root, name)))
        self._idle: list[_Thread] = []
        self._loops: list[_Loop] = []  # the last is in use; any others were blocked

    async def call(
        self, function: str, args: Arguments, timeout: float | None, memory: Memory | None = None
    ) -> FunctionResult:
        if worker := worker_of(function):
            return await worker.call(function, args, timeout, memory)
        target = self._load(function)
        started = time.perf_counter()
        try:
            if target.is_async:
                return await self._on_loop(lambda: target.call(args, memory), timeout)
            returned = await self._in_thread(lambda: target.call(args, memory), timeout)
            if inspect.isawaitable(returned.value):
                return await self._on_loop(lambda: returned.value, timeout)
        except TimeoutError:
            return _returned(started, error=f"`{function}` did not return within {timeout:g} s")
        return returned

    async def _in_thread(self, work: Callable[[], Any], timeout: float | None) -> FunctionResult:
        thread = self._idle.pop() if self._idle else _Thread()
        done: Future[FunctionResult] = Future()
        thread.inbox.put((work, done))
        try:
            returned = await _within(done, timeout)
        except BaseException as error:
            if isinstance(error, TimeoutError):
                _halt(thread)
            thread.inbox.put(None)
            raise
        self._idle.append(thread)
        return returned

    async def _on_loop(self, start: Callable[[], Awaitable[Any]], timeout: float | None) -> FunctionResult:
        if not self._loops:
            self._loops.append(_Loop())
        while True:
            shared = self._loops[-1]
            tasks: list[asyncio.Task[Any] | None] = []
            try:
                return await _within(asyncio.run_coroutine_threadsafe(_timed(start, tasks), shared.loop), timeout)
            except TimeoutError:
                if shared is self._loops[-1] and await shared.responds():
                    raise
                # Some call blocks the loop. It fails; those stuck behind it start again on a new one.
                if shared is self._loops[-1]:
                    self._loops.append(_Loop())
                if tasks and asyncio.current_task(shared.loop) is tasks[0]:
                    _halt(shared)
                    raise

    def close(self) -> None:
        while self._idle:
            self._idle.pop().inbox.put(None)
        while self._loops:
            self._loops.pop().close()


class _Thread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.inbox: queue.SimpleQueue[tuple[Callable[[], Any], Future[FunctionResult]] | None] = queue.SimpleQueue()
        self.start()

    def run(self) -> None:
        with contextlib.suppress(OutOfTime, InvalidStateError):  # the caller gave up waiting
            while job := self.inbox.get():
                work, done = job
                started = time.perf_counter()
                try:
                    result = _returned(started, value=work())
                except BaseException as error:
                    result = raised(error, _since(started))
                done.set_result(result)


class _Loop(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self.start()

    def run(self) -> None:
        # A runner cancels what is left when it ends, so the user's `finally` blocks get their turn.
        with contextlib.suppress(OutOfTime, RuntimeError), asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self._closing.wait())

    async def responds(self) -> bool:
        answer = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asyncio.sleep(0), self.loop))
        answered, _ = await asyncio.wait([answer], timeout=0.5)
        return bool(answered)

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # being halted has ended it already
            self.loop.call_soon_threadsafe(self._closing.set)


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


async def _timed(start: Callable[[], Awaitable[Any]], tasks: list[asyncio.Task[Any] | None]) -> FunctionResult:
    tasks.append(asyncio.current_task())
    started = time.perf_counter()
    try:
        return _returned(started, value=await start())
    except BaseException as error:
        return raised(error, _since(started))


def _returned(started: float, value: Any = None, error: str | None = None) -> FunctionResult:
    return FunctionResult(value, error, _since(started))


def _since(started: float) -> float:
    return (time.perf_counter() - started) * 1000
