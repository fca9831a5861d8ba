"""Calls the user's functions off the run's own event loop, under a time limit."""

import asyncio
import contextlib
import inspect
import queue
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from markscheme.core.text import shorten
from markscheme.host.functions import load_function


@dataclass(frozen=True)
class Returned:
    """A function's value, or why there is none."""

    value: Any = None
    error: str | None = None
    latency_ms: float = 0


class Host(Protocol):
    """Somewhere to run a function: this process, or a cluster."""

    parallel: bool  # whether heavy calls gain from being made side by side

    async def call(self, function: str, args: tuple[Any, ...], timeout: float | None) -> Returned: ...

    def close(self) -> None: ...


class ThreadHost:
    """Plain functions get daemon threads, which cannot keep the process alive if they hang.

    Async functions share one loop in a thread of its own, since clients that they keep between
    calls are bound to a loop.
    """

    parallel = False

    def __init__(self, root: Path) -> None:
        self._load = cache(lambda name: load_function(root, name))
        self._idle: list[queue.SimpleQueue[Callable[[], None] | None]] = []
        self._loop: asyncio.AbstractEventLoop | None = None

    async def call(self, function: str, args: tuple[Any, ...], timeout: float | None) -> Returned:
        target = self._load(function)
        started = time.perf_counter()
        try:
            if inspect.iscoroutinefunction(target):
                return await self._on_loop(lambda: target(*args), timeout)
            returned = await self._in_thread(lambda: target(*args), timeout)
            if inspect.isawaitable(returned.value):
                return await self._on_loop(lambda: returned.value, timeout)
        except TimeoutError:
            return _returned(started, error=f"`{function}` did not return within {timeout:g} s")
        return returned

    async def _in_thread(self, work: Callable[[], Any], timeout: float | None) -> Returned:
        done: Future[Returned] = Future()
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(target=_serve, args=(inbox,), daemon=True).start()

        def job() -> None:
            started = time.perf_counter()
            try:
                result = _returned(started, value=work())
            except BaseException as error:
                result = _returned(started, error=_describe(error))
            self._idle.append(inbox)
            with contextlib.suppress(InvalidStateError):  # the caller gave up waiting
                done.set_result(result)

        inbox.put(job)
        return await asyncio.wait_for(asyncio.wrap_future(done), timeout)

    async def _on_loop(self, start: Callable[[], Awaitable[Any]], timeout: float | None) -> Returned:
        while True:
            loop = self._loop = self._loop or _new_loop()
            tasks: list[asyncio.Task[Any] | None] = []
            done = asyncio.run_coroutine_threadsafe(_timed(start, tasks), loop)
            try:
                return await asyncio.wait_for(asyncio.wrap_future(done), timeout)
            except TimeoutError:
                if await _responds(loop):
                    raise
                # Some call blocks the loop. It fails; those stuck behind it start again on a new one.
                if self._loop is loop:
                    self._loop = None
                if asyncio.current_task(loop) in tasks:
                    raise

    def close(self) -> None:
        while self._idle:
            self._idle.pop().put(None)
        if self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)


def _serve(inbox: "queue.SimpleQueue[Callable[[], None] | None]") -> None:
    while job := inbox.get():
        job()


def _new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def serve() -> None:
        with contextlib.closing(loop):
            loop.run_forever()

    threading.Thread(target=serve, daemon=True).start()
    return loop


async def _responds(loop: asyncio.AbstractEventLoop) -> bool:
    answered = threading.Event()
    loop.call_soon_threadsafe(answered.set)
    return await asyncio.to_thread(answered.wait, 0.5)


async def _timed(start: Callable[[], Awaitable[Any]], tasks: list[asyncio.Task[Any] | None]) -> Returned:
    tasks.append(asyncio.current_task())
    started = time.perf_counter()
    try:
        return _returned(started, value=await start())
    except BaseException as error:
        return _returned(started, error=_describe(error))


def _returned(started: float, value: Any = None, error: str | None = None) -> Returned:
    return Returned(value, error, (time.perf_counter() - started) * 1000)


def _describe(error: BaseException) -> str:
    return shorten(f"{type(error).__name__}: {error}".removesuffix(": "), 500)
