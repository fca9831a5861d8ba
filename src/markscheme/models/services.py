"""All that variants and graders can do to the outside world. The runner provides it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from markscheme.models.model import Model, RequestLimits
from markscheme.models.types import Reply, Request
from markscheme.usercode import FunctionCall, FunctionResult

T = TypeVar("T")
Usable = Callable[[Reply], bool] | None


@dataclass(frozen=True)
class Call:
    key: str
    reply: Reply


class Services(Protocol):
    async def ask(self, model: Model, request: Request, sample: int, usable: Usable = None) -> Call:
        """A stored or new reply. One that is not `usable` is kept as evidence and never reused."""

    async def invoke(self, call: FunctionCall) -> FunctionResult:
        """Call one of the user's functions."""

    async def with_retries(self, server: str, request_limits: RequestLimits, send: Callable[[Any], Awaitable[T]]) -> T:
        """Call `send` with an aiohttp session, retrying while it raises Transient."""

    def note(self, text: str) -> None:
        """Tell the user something once, and record it with the run."""
