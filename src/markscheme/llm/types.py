"""What is asked of a model, what comes back, and the ways a call can fail."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from markscheme.core.messages import Message

Finish = Literal["complete", "cut_off", "refused"]


@dataclass(frozen=True)
class Request:
    """`temperature`, `schema` and `logprobs` are a judge's wishes, dropped where a server refuses them."""

    messages: list[Message]
    temperature: float | None = None
    schema: Mapping[str, Any] | None = None
    logprobs: bool = False
    draw: int = 0  # tells deliberate repeats of one request apart; never sent


@dataclass(frozen=True)
class Reply:
    text: str
    finish: Finish = "complete"
    tool_calls: list[dict[str, Any]] | None = None
    logprobs: list[dict[str, Any]] | None = None  # per token: token, bytes, logprob, top_logprobs
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0
    latency_ms: float = 0
    dropped: list[str] = field(default_factory=list)  # wishes that the request went without

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens


class Transient(Exception):
    """Worth trying again: a rate limit, an outage, a lost connection."""

    def __init__(self, reason: str, retry_after: float | None = None, rate_limited: bool = False) -> None:
        super().__init__(reason)
        self.retry_after = retry_after
        self.rate_limited = rate_limited


class Rejected(Exception):
    """The server will not take this request as it stands."""

    def __init__(self, reason: str, about_settings: bool) -> None:
        super().__init__(reason)
        self.about_settings = about_settings  # then every other request would fail too


class Provider(Protocol):
    def body(self, request: Request) -> dict[str, Any]:
        """Exactly what would be sent."""

    async def send(self, body: dict[str, Any]) -> Reply:
        """One try. Raises Transient, Rejected, Pending or Stop."""

    async def close(self) -> None: ...
