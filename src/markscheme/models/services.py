"""All that variants and graders can do to the outside world. `execution` provides it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, TypeVar

from pydantic import Field

from markscheme.core.values import Attempt
from markscheme.models.model import Model, RequestLimits
from markscheme.models.request import Reply, Request
from markscheme.usercode import FunctionCall, FunctionResult

_ENDING_CHARS = 1000

T = TypeVar("T")
Usable = Callable[[Reply], bool] | None


@dataclass(frozen=True)
class Call:
    key: str
    reply: Reply


Argv = Annotated[list[str], Field(min_length=1)]


@dataclass(frozen=True)
class Program:
    """A command of the user's. It runs in the attempt's workspace, or else in the eval's folder."""

    argv: list[str]
    stdin: str
    timeout: float
    checks: Attempt | None = None  # it runs in a copy of the workspace that this attempt left
    files: str | None = None  # a folder that is first copied over that one


@dataclass(frozen=True)
class ProgramResult:
    status: int | None = None
    stdout: str = ""
    stderr: str = ""  # its end
    latency_ms: float = 0
    timed_out: bool = False
    is_too_long: bool = False  # it was ended for the length of its output
    not_started: str | None = None  # why

    @property
    def ending(self) -> str:
        """The last that it said."""
        text = self.stderr.strip() or self.stdout.strip()
        return text if len(text) <= _ENDING_CHARS else "…" + text[-_ENDING_CHARS:]


class Services(Protocol):
    async def ask(self, model: Model, request: Request, sample: int, usable: Usable = None) -> Call:
        """A stored or new reply. One that is not `usable` is kept as evidence and never reused."""

    async def invoke(self, call: FunctionCall) -> FunctionResult:
        """Call one of the user's functions."""

    async def run_program(self, program: Program) -> ProgramResult:
        """Run one of the user's commands."""

    async def with_retries(self, server: str, request_limits: RequestLimits, send: Callable[[Any], Awaitable[T]]) -> T:
        """Call `send` with an aiohttp session, retrying while it raises Transient."""

    def note(self, text: str) -> None:
        """Tell the user something once, and record it with the run."""
