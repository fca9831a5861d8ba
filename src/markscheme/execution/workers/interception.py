"""Passes the model calls of the user's code to the command, which counts, caps, retries and reuses them.

This is the half that runs in the user's process. A request is still sent by the user's own HTTP client, with its own
proxy, certificates and keys, but only when the command says so. The two halves exchange JSON messages:

    start     a request, before it is sent         answered with `send`, `reply`, `untouched` or `halt`
    outcome   what came of sending it              answered with `send` (try again), `reply`, `raise` or `halt`
    abandon   the code stopped waiting for it
    restart   the process ended, and the function will be called again in another
"""

import asyncio
import contextlib
import functools
import itertools
import os
import re
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from markscheme.usercode.function_call import Channel, Note

# The command decides from the body whether a request to such a path is a model call.
MODEL_PATH = re.compile(
    r"(?:/completions|/responses|/messages|/embeddings"
    r"|:(?:generateContent|streamGenerateContent|embedContent|batchEmbedContents|rawPredict|streamRawPredict)"
    r"|/model/.+/(?:converse|converse-stream|invoke|invoke-with-response-stream))/?$"
)

_LEAVES_THE_PROCESS = frozenset({"socket.connect", "subprocess.Popen", "os.system", "os.posix_spawn"})


class Halted(BaseException):
    """The attempt is over. It is no Exception, so that an agent does not answer it with a retry or an apology."""


@dataclass(frozen=True)
class HttpRequest:
    url: str
    headers: dict[str, str]  # by lower-case name
    body: str
    timeout: float | None = None  # how long the client waits for a reply, in seconds


@dataclass(frozen=True)
class HttpReply:
    status: int
    headers: list[tuple[str, str]]
    body: str  # decompressed


def body_text(content: bytes) -> str:
    """`body_bytes` gives the same bytes back, also where they are not text."""
    return content.decode("utf-8", "surrogateescape")


def body_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


class Watch:
    """One call of a user's function, while its model calls are passed on.

    It keeps a clock on which each model call takes the time that its reply first took. So a reused reply counts in
    full, waiting for a rate limit does not count, and calls that overlap count once.
    """

    def __init__(self, id: str, channel: Channel) -> None:
        self.id = id
        self.channel = channel
        self.reached_out = False
        self._lock = threading.Lock()
        self._clock = 0.0
        self._clock_set_at = time.perf_counter()

    def seconds(self) -> float:
        with self._lock:
            return self._clock + time.perf_counter() - self._clock_set_at

    def call_ended(self, at_seconds: float) -> None:
        with self._lock:
            self._clock = max(self._clock, at_seconds)
            self._clock_set_at = time.perf_counter()


UNWATCHED = Watch("", lambda note: Future())  # marks markscheme's own requests, and those that are being sent
_current: ContextVar[Watch | None] = ContextVar("watch", default=None)
_running: dict[str, Watch] = {}
_call_numbers = itertools.count()

if hasattr(os, "register_at_fork"):  # a child process has no channel
    os.register_at_fork(after_in_child=_running.clear)


@contextlib.contextmanager
def belonging_to(watch: Watch) -> Iterator[None]:
    """Requests made meanwhile, also in threads and tasks that are started meanwhile, belong to `watch`."""
    token = _current.set(watch)
    try:
        yield
    finally:
        _current.reset(token)


@contextlib.contextmanager
def running(watch: Watch) -> Iterator[None]:
    _follow_into_threads()
    _notice_connections()
    _running[watch.id] = watch
    try:
        yield
    finally:
        if _running.get(watch.id) is watch:
            del _running[watch.id]


@functools.cache
def _notice_connections() -> None:
    """Code that has no model call that we see, and that never leaves its process, is known to cost nothing."""

    def on_event(event: str, args: object) -> None:
        if event in _LEAVES_THE_PROCESS:
            (_current.get() or UNWATCHED).reached_out = True

    sys.addaudithook(on_event)


@functools.cache
def _follow_into_threads() -> None:
    """A task inherits its context, and a thread does not."""
    submit: Callable[..., Any] = ThreadPoolExecutor.submit
    start = threading.Thread.start

    @functools.wraps(submit)
    def submit_with_watch(pool: ThreadPoolExecutor, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, _with_current_watch(work), *args, **kwargs)

    @functools.wraps(start)
    def start_with_watch(thread: threading.Thread) -> None:
        if _current.get() not in (None, UNWATCHED):
            thread.run = _with_current_watch(thread.run)  # type: ignore[method-assign]
        start(thread)

    ThreadPoolExecutor.submit = submit_with_watch  # type: ignore[method-assign, assignment]
    threading.Thread.start = start_with_watch  # type: ignore[method-assign, assignment]


def _with_current_watch(work: Callable[..., Any]) -> Callable[..., Any]:
    watch = _current.get()
    if watch is None:
        return work

    def watched(*args: Any, **kwargs: Any) -> Any:
        with belonging_to(watch):
            return work(*args, **kwargs)

    return watched


class Exchange:
    """One request that may be a model call. `send` is given the address and the body to send."""

    def __init__(self, watch: Watch, is_stray: bool) -> None:
        self._watch = watch
        self._is_stray = is_stray
        self._id = f"{watch.id}.{os.getpid()}.{next(_call_numbers)}"
        self._began = watch.seconds()
        self._error: Exception | None = None

    @classmethod
    def of(cls, method: str, path: str) -> "Exchange | None":
        """None for a request that is to be left alone."""
        watch = _current.get()
        running_now = list(_running.values())
        if watch is UNWATCHED or not running_now or method.upper() != "POST" or not MODEL_PATH.search(path):
            return None
        if watch is not None and watch.id in _running:
            return cls(watch, is_stray=False)
        # A thread or task that outlives attempts makes it. It is counted and capped, but belongs to none of them.
        return cls(running_now[-1], is_stray=True)

    def carry_out(self, request: HttpRequest, send: Callable[[str, str], HttpReply]) -> HttpReply | None:
        """None if it is no model call, and has not been sent."""
        with self._abandoned_on_error():
            answer = self._start(request, blocks_loop=asyncio._get_running_loop() is not None).result()
            while "send" in answer:
                started = time.perf_counter()
                try:
                    with belonging_to(UNWATCHED):
                        outcome: HttpReply | Exception = send(*_to_send(request, answer))
                except Exception as error:
                    outcome = error
                answer = self._report(outcome, started).result()
        return self._end(answer)

    async def carry_out_async(
        self, request: HttpRequest, send: Callable[[str, str], Awaitable[HttpReply]]
    ) -> HttpReply | None:
        with self._abandoned_on_error():
            answer = await asyncio.wrap_future(self._start(request, blocks_loop=False))
            while "send" in answer:
                started = time.perf_counter()
                try:
                    with belonging_to(UNWATCHED):
                        outcome: HttpReply | Exception = await send(*_to_send(request, answer))
                except Exception as error:
                    outcome = error
                answer = await asyncio.wrap_future(self._report(outcome, started))
        return self._end(answer)

    def _start(self, request: HttpRequest, blocks_loop: bool) -> Future[Note]:
        others = list(_running) if self._is_stray else None
        return self._tell("start", request=vars(request), blocks_loop=blocks_loop, stray_during=others)

    def _report(self, outcome: HttpReply | Exception, started: float) -> Future[Note]:
        latency_ms = (time.perf_counter() - started) * 1000
        if isinstance(outcome, HttpReply):
            return self._tell("outcome", reply=vars(outcome), latency_ms=latency_ms)
        self._error = outcome
        names = " ".join(kind.__name__ for kind in type(outcome).__mro__)
        timed_out = "Timeout" in names and "ConnectTimeout" not in names and "ConnectionTimeout" not in names
        error = f"{type(outcome).__name__}: {outcome}"
        return self._tell("outcome", error=error, timed_out=timed_out, latency_ms=latency_ms)

    def _tell(self, kind: str, **facts: Any) -> Future[Note]:
        return self._watch.channel({"kind": kind, "watch": self._watch.id, "call": self._id, **facts})

    @contextlib.contextmanager
    def _abandoned_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._tell("abandon")
            raise

    def _end(self, answer: Note) -> HttpReply | None:
        if "halt" in answer:
            raise Halted(answer["halt"])
        if "untouched" in answer:
            return None
        if not self._is_stray:
            self._watch.call_ended(self._began + answer["latency_ms"] / 1000)
        if "reply" in answer:
            return HttpReply(**answer["reply"])
        assert self._error, "the command asks for an error to be raised only after it was told of one"
        raise self._error


def _to_send(request: HttpRequest, answer: Note) -> tuple[str, str]:
    changes = answer["send"]
    return changes.get("url", request.url), changes.get("body", request.body)
