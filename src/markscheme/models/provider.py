"""The base class of providers. Each is an entry point, named for what comes before the colon in `openai:NAME`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from markscheme.models.request import Reply, Request
from markscheme.usercode import FunctionRunner
from markscheme.usercode.registry import Registry

if TYPE_CHECKING:
    from markscheme.models.model import Model


class Provider:
    """Calls one model. A subclass must define `send`; storing, retries, rate limits and budgets are done for it."""

    in_process: ClassVar[bool] = False  # it calls no server, so it has no retries, deadline or rate limit
    entailment_only: ClassVar[bool] = False  # it scores whether a text entails a claim, and takes no prompt
    batches: ClassVar[bool] = False  # it gathers waiting requests itself, so `--concurrency` does not limit them
    runs_code: ClassVar[bool] = False  # it is the user's function, which always runs; the calls inside it are reused
    free: ClassVar[bool] = False
    has_embeddings: ClassVar[bool] = False  # it also offers OpenAI's embeddings API
    has_credentials: ClassVar[bool] = False  # with no key, a library finds the user's credentials
    unsupported: ClassVar[tuple[str, ...]] = ()  # of `temperature`, `schema` and `logprobs`

    key_env: ClassVar[str | None] = None  # the variable that holds its key
    url: ClassVar[str | None] = None  # its own server
    url_env: ClassVar[str | None] = None  # the variable that names another server
    hosts: ClassVar[str] = ""  # a pattern for its other hosts, to which its key may go too
    price_list: ClassVar[str | None] = None  # its id in genai-prices

    name_form: ClassVar[str] = "NAME"  # what follows the colon, as error messages show it
    default_name: ClassVar[str] = ""

    def __init__(self, model: "Model", functions: FunctionRunner) -> None:
        """Made just before the first call, so this is the place for slow imports."""
        self.model = model
        self.functions = functions

    @classmethod
    def for_model(cls, name: str) -> type["Provider"]:
        """The class that calls this model, where a provider's models have different APIs."""
        return cls

    @classmethod
    def own_url(cls, model: "Model") -> str | None:
        """Its own server. That may depend on the environment, as on a region."""
        return cls.url

    @classmethod
    def check(cls, model: "Model") -> None:
        """Called before a run starts. Raise MarkschemeError if no call could succeed."""

    @classmethod
    def full_url(cls, url: str) -> str:
        """The address to use, from the one that was given. It is part of each call's key."""
        return url.rstrip("/")

    @classmethod
    def version(cls, model: "Model", root: Path) -> str | None:
        """Whatever else decides the replies, such as source code. Stored replies are reused while it is the same."""
        return None

    def body(self, request: Request) -> dict[str, Any]:
        """The JSON that `send` is given. It is stored with the reply, so it must not hold a key."""
        messages = [message.to_json() for message in request.messages]
        tools = [{"type": "function", "function": tool.to_json()} for tool in request.tools]
        return self.with_params({"model": self.model.name, "messages": messages}, tools)

    def with_params(self, body: dict[str, Any], tools: list[dict[str, Any]]) -> dict[str, Any]:
        """The body with the user's `params` over it. Tools in `params` are offered beside the request's."""
        body = body | self.model.params
        if tools:
            body["tools"] = [*(body.get("tools") or ()), *tools]
        return body

    async def send(self, body: dict[str, Any]) -> Reply:
        """One try. Raise Transient to be tried again, Pending to give up on this request, or Stop to end the run."""
        raise NotImplementedError("it does not define `send`")

    async def close(self) -> None:
        """Called when the command ends."""


PROVIDERS = Registry("markscheme.providers", Provider)
