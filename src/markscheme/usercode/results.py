"""What a call of the user's function gives, wherever it ran."""

import traceback
from dataclasses import dataclass
from typing import Any, Protocol

from markscheme.core.text import shorten
from markscheme.usercode.paths import is_ours

_TRACEBACK_CHARS = 8000


@dataclass(frozen=True)
class FunctionResult:
    """A function's value, or why there is none."""

    value: Any = None
    error: str | None = None
    latency_ms: float = 0
    traceback: str | None = None  # of the exception that it raised


class FunctionRunner(Protocol):
    """Somewhere to run a function: this process, or a cluster."""

    parallel: bool  # whether heavy calls gain from being made side by side

    async def call(self, function: str, args: tuple[Any, ...], timeout: float | None) -> FunctionResult: ...

    def close(self) -> None: ...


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
