"""A model as the eval file names it."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from markscheme.core.errors import MarkschemeError, Stop, suggest
from markscheme.core.jsontext import digest
from markscheme.core.secrets import NO_SECRET, looks_like_a_key, remember
from markscheme.core.settings import Settings
from markscheme.models.network import is_loopback
from markscheme.models.provider import PROVIDERS, Provider
from markscheme.usercode import source_of
from markscheme.usercode.dotenv import variable


def web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("it should start with http:// or https:// and a host")
    if parts.username or parts.password:
        raise ValueError("it holds a password, which would be stored. Keep keys in the environment")
    return url


def _server_address(url: str) -> str:
    try:
        urlsplit(url).port  # noqa: B018 - reading it is what checks it
    except ValueError:
        raise ValueError("its port should be a number") from None
    if not url.isprintable() or " " in url:
        raise ValueError("it cannot hold a space or a line break")
    if "?" in url or "#" in url:
        raise ValueError("paths are added to its end, so leave out `?` or `#` and what follows")
    return web_address(url)


class RequestLimits(Settings):
    """Limits on the requests to a server. None of them changes a result."""

    timeout: float = Field(300, gt=0, description="Seconds allowed for one whole request.")
    retries: int = Field(7, ge=0, le=100, description="Further tries after a rate limit or an outage.")
    requests_per_minute: float | None = Field(None, gt=0, description="A cap on requests to this endpoint.")
    tokens_per_minute: float | None = Field(None, gt=0, description="A cap on tokens to this endpoint.")


class Price(Settings):
    input: float = Field(ge=0, description="US dollars per million input tokens.")
    output: float = Field(ge=0, description="US dollars per million output tokens.")
    cache_read: float | None = Field(None, ge=0, description="For input read from the cache. The default is `input`.")
    cache_write: float | None = Field(None, ge=0, description="For input written to it. The default is `input`.")


class Model(RequestLimits):
    model: str = Field(description="`provider:name`, such as `openai:gpt-6-luna`.")
    base_url: Annotated[str, AfterValidator(_server_address)] | None = Field(
        None, description="The server's address, if not the provider's own."
    )
    api_key_env: str | None = Field(None, description="The environment variable that holds the key.")
    params: dict[str, Any] = Field({}, description="Sent with each request, as written.")
    price: Price | None = Field(None, description="`{input, output}` in US dollars per million tokens.")

    @field_validator("model")
    @classmethod
    def _known_provider(cls, model: str) -> str:
        provider, colon, name = model.partition(":")
        if provider in PROVIDERS:
            kind = PROVIDERS.load(provider)
            name = name or kind.default_name
        elif colon:
            raise ValueError(f"`{provider}` is not a provider. {suggest(provider, PROVIDERS)}")
        else:
            raise ValueError(f"name the provider too, as in `openai:{model}`")
        if not name.strip() or name.count(":") < kind.name_form.count(":"):
            raise ValueError(f"it should be `{provider}:{kind.name_form}`")
        return f"{provider}:{name}"

    @field_validator("api_key_env")
    @classmethod
    def _not_a_key(cls, name: str | None) -> str | None:
        if name is not None and looks_like_a_key(name):
            raise ValueError("it should be the name of an environment variable, not the key itself")
        return name

    @field_validator("params")
    @classmethod
    def _ours_to_set(cls, params: dict[str, Any]) -> dict[str, Any]:
        for key in ("model", "messages", "stream", "n", "api_key"):
            if key in params:
                raise ValueError(f"`{key}` cannot be set here" + (": use `samples`" if key == "n" else ""))
        return params

    @property
    def provider(self) -> str:
        return self.model.partition(":")[0]

    @property
    def name(self) -> str:
        return self.model.partition(":")[2]

    @property
    def provider_class(self) -> type[Provider]:
        """It declares what the model can do."""
        return PROVIDERS.load(self.provider).for_model(self.name)

    @property
    def in_process(self) -> bool:
        return self.provider_class.in_process

    @property
    def entailment_only(self) -> bool:
        return self.provider_class.entailment_only

    @property
    def output_limit(self) -> int | None:
        """The most tokens that `params` allows a reply."""
        limits = (self.params.get(name) for name in ("max_tokens", "max_completion_tokens", "max_output_tokens"))
        return next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)

    def identity(self) -> dict[str, Any]:
        """The settings that can change a reply."""
        return self.model_dump(include={"model", "base_url", "params"}, exclude_defaults=True)

    def recorded(self, root: Path) -> dict[str, Any]:
        """`identity`, its server and its code. An address from the environment may be private, so it is a digest."""
        record = self.identity()
        kind = self.provider_class
        if not self.base_url and self.url() != self._own_url():
            record["server"] = digest(self.url())
        version = source_of(root, self.name) if kind.runs_code else kind.version(self, root)
        if version or kind.runs_code:
            record["code"] = digest(version)
        return record

    def env(self, name: str | None) -> str:
        """A variable's value, or "". Providers read every key, address and header through this."""
        return variable(name or "") or ""

    def url(self) -> str | None:
        kind = self.provider_class
        url = self.base_url or self.env(kind.url_env)
        return kind.full_url(url) if url else self._own_url()

    def _own_url(self) -> str | None:
        url = self.provider_class.own_url(self)
        return url and self.provider_class.full_url(url)

    def check(self) -> None:
        """Refuse, before a run starts, a model that no call could reach."""
        kind = self.provider_class
        if not self.base_url and self.env(kind.url_env):
            try:
                _server_address(self.env(kind.url_env))
            except ValueError as error:
                raise MarkschemeError(f"{kind.url_env} cannot be used: {error}.") from None
        kind.check(self)
        self.key()

    def is_providers_server(self) -> bool:
        """Whether the provider's own key may go to its address.

        An eval file may name any `base_url`. Without `api_key_env`, the key goes only to the provider's own hosts,
        to loopback, and to the address that the provider's own variable names.
        """
        kind = self.provider_class
        if not self.base_url or not (kind.url or kind.url_env or kind.hosts):
            return True
        address = urlsplit(self.base_url)
        host = address.hostname or ""
        known = [urlsplit(url)[:2] for url in (kind.url, self.env(kind.url_env)) if url]
        is_own_host = address.scheme == "https" and re.fullmatch(kind.hosts, host)
        return bool(is_own_host) or is_loopback(host) or address[:2] in known

    def uses_credentials(self) -> bool:
        return self.provider_class.has_credentials and self.is_providers_server() and not self.key()

    def key(self) -> str | None:
        """The API key to send, if any. Raises where one is needed and not set."""
        kind = self.provider_class
        source = self.api_key_env or kind.key_env
        key = self.env(source).strip()
        remember(key)
        if not self.api_key_env and not self.is_providers_server():
            return None
        is_needed = self.api_key_env or (not kind.has_credentials and self.url() == self._own_url())
        if source and not key and is_needed and variable("MARKSCHEME_NO_SECRETS"):
            return NO_SECRET
        if source and not key and is_needed:
            raise MarkschemeError(
                f"`{self.model}` needs a key. Set {source} in the environment, or in a .env file beside the eval file."
            )
        if not (key.isascii() and key.isprintable()):
            raise MarkschemeError(f"{source} holds characters that no key has. Paste the key again.")
        return key or None


def require_real_key(sent: Iterable[str]) -> None:
    """`sent` are the parts of a request that may hold its key."""
    if any(NO_SECRET in part for part in sent):
        raise Stop(
            "This job was given no secrets, as on a pull request from a fork or from Dependabot, and it needs a model "
            "reply that is not stored. Run it from a branch of the repository, or give Dependabot the secret."
        )


def by_name(value: Any) -> Any:
    return {"model": value} if isinstance(value, str) else value


Judge = Annotated[Model, BeforeValidator(by_name, json_schema_input_type=Model | str)]
