"""What is asked of a model, what comes back, and the ways a call can fail."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from markscheme.core.errors import Pending
from markscheme.core.messages import Message, Replay, ToolCall

SIMULATOR = "simulator"
INVALID_TOOL_CALL = "invalid_tool_call"  # a problem that is the model's fault, and so fails its attempt
Finish = Literal["complete", "cut_off", "refused", "paused"]  # a paused turn goes on when it is sent back


@dataclass(frozen=True)
class Tool:
    """A function that the model may ask for. `parameters` is the JSON schema of its arguments."""

    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})

    def to_json(self) -> dict[str, Any]:
        described = {"description": self.description} if self.description else {}
        return {"name": self.name, **described, "parameters": {"type": "object", **self.parameters}}


@dataclass(frozen=True)
class Request:
    """`temperature`, `schema` and `logprobs` are optional: they are left out where a server refuses them."""

    messages: list[Message]
    temperature: float | None = None
    schema: Mapping[str, Any] | None = None
    logprobs: bool = False
    draw: int = 0  # tells deliberate repeats of one request apart; never sent
    tools: Sequence[Tool] = ()
    purpose: str | None = None  # SIMULATOR, whose cost is shown apart; never sent


@dataclass(frozen=True)
class Reply:
    """Every field is plain JSON, and is stored under its name."""

    text: str
    finish: Finish = "complete"
    tool_calls: list[dict[str, Any]] | None = None  # in OpenAI's form; `message` has them typed
    logprobs: list[dict[str, Any]] | None = None  # per token: token, bytes, logprob, top_logprobs
    input_tokens: int | None = None  # those read from the cache or written to it included
    output_tokens: int | None = None  # reasoning included
    cached_tokens: int = 0
    latency_ms: float = 0
    dropped: list[str] = field(default_factory=list)  # optional parameters that the request went without
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None  # those of the writes that are kept for an hour, which cost more
    reasoning: str | None = None
    replay: dict[str, Any] | None = None  # the fields of a `Replay`
    service_tier: str | None = None  # such as `priority`, which changes the price
    web_searches: int | None = None  # those that the provider ran, and bills apart from tokens
    file_searches: int | None = None
    model: str | None = None  # the model that the server says it used
    http: dict[str, Any] | None = None  # for a call of the user's own code: `status`, `content_type` and `body`

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens

    @property
    def message(self) -> Message:
        """The assistant's turn, to put in the next request. Raises Pending if a tool call cannot be read."""
        try:
            calls = tuple(map(ToolCall.from_json, self.tool_calls or ()))
        except ValueError as error:
            raise Pending("unreadable_reply", f"The model's reply cannot be used: {error}.") from None
        return Message("assistant", self.text, calls, replay=Replay(**self.replay) if self.replay else None)


def served_model(data: Mapping[str, Any]) -> str | None:
    """The name of the model in a server's reply."""
    name = data.get("model") or data.get("modelVersion")
    return name if isinstance(name, str) else None


def service_tier(data: Mapping[str, Any]) -> str | None:
    tier = data.get("service_tier")
    return tier if isinstance(tier, str) else None


class Transient(Exception):
    """Worth trying again: a rate limit, an outage, a lost connection."""

    def __init__(self, reason: str, retry_after: float | None = None, rate_limited: bool = False) -> None:
        super().__init__(reason)
        self.retry_after = retry_after
        self.rate_limited = rate_limited


class TimedOut(Transient):
    """We stopped waiting. The server may finish the reply all the same, and bill it."""


class Interrupted(Transient):
    """The server began a reply that must be discarded. `reply` has the tokens that it used."""

    def __init__(self, reason: str, reply: Reply) -> None:
        super().__init__(reason)
        self.reply = reply


class Rejected(Exception):
    """The server will not take this request as it stands."""

    def __init__(self, reason: str, about_settings: bool = False) -> None:
        super().__init__(reason)
        self.about_settings = about_settings  # then every other request would fail too
