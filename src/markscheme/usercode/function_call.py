"""A call of the user's function, and what it gives, wherever it runs."""

import traceback
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol

from markscheme.core.text import shorten
from markscheme.usercode.paths import is_ours

_TRACEBACK_CHARS = 8000

Note = dict[str, Any]  # one message about a model call of the user's code, in either direction
Channel = Callable[[Note], Future[Note]]  # may be called from any thread


@dataclass(frozen=True)
class FunctionResult:
    """A function's value, or why there is none."""

    value: Any = None
    error: str | None = None
    latency_ms: float = 0
    traceback: str | None = None  # of the exception that it raised
    state: Any = None  # `Memory.state` after a call in another process
    timed_out: bool = False
    reached_out: bool = False  # it made a connection or started a program, apart from its model calls
    unreadable: str | None = None  # the type of an object that was returned as an answer, and cannot be read


@dataclass(eq=False)
class Memory:
    """What the calls of one attempt share. A function gets each part through a parameter of that name."""

    state: Any = None  # JSON, which tools read and change
    session: dict[str, Any] = field(default_factory=dict)  # anything; it stays in the process of the function
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


Arguments = tuple[Any, ...] | dict[str, Any]  # by position, or by name as a model gave them


@dataclass(frozen=True)
class FunctionCall:
    function: str
    args: Arguments
    timeout: float | None
    memory: Memory | None = None
    gives_answer: bool = False  # so a framework's result object is read, in the process that made it
    watch: str = ""  # the name under which its model calls are passed to `channel`
    channel: Channel | None = None


class FunctionRunner(Protocol):
    """Somewhere to run a function: this process, or a cluster."""

    parallel: bool  # whether heavy calls gain from being made side by side

    async def call(self, call: FunctionCall) -> FunctionResult: ...

    def close(self) -> None: ...


def timed_out(call: FunctionCall) -> FunctionResult:
    assert call.timeout, "only a call with a time limit can pass it"
    error = f"`{call.function}` did not return within {call.timeout:g} s"
    return FunctionResult(error=error, latency_ms=call.timeout * 1000, timed_out=True)


def start_again(call: FunctionCall) -> Future[Note] | None:
    """Say that the function was lost, so that its model calls are not waited for, and are counted from the first."""
    return call.channel({"kind": "restart", "watch": call.watch}) if call.channel else None


def raised(error: BaseException, latency_ms: float) -> FunctionResult:
    """The traceback begins at the user's function."""
    frames = error.__traceback__
    while frames and is_ours(frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames, limit=-30))
    if len(text) > _TRACEBACK_CHARS:
        text = f"{text[: _TRACEBACK_CHARS // 2]}\n…\n{text[-_TRACEBACK_CHARS // 2 :]}"
    message = shorten(f"{type(error).__name__}: {error}".removesuffix(": "), 500)
    return FunctionResult(None, message, latency_ms, text if frames else None)
