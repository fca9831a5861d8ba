"""A model as the eval file names it, and the table of providers."""

import importlib.util
import os
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from markscheme.core.errors import MarkschemeError, suggest
from markscheme.core.settings import Settings
from markscheme.llm.secrets import looks_like_a_key

DEFAULT_LOCAL = "cross-encoder/nli-deberta-v3-base"


@dataclass(frozen=True)
class Preset:
    module: str  # under markscheme.llm; it offers `connect(model, host)`
    key_env: str | None = None
    url: str | None = None
    url_env: str | None = None
    prices: str | None = None  # the provider's id in genai-prices
    lacks: tuple[str, ...] = ()  # judge wishes that it is known not to take
    json_object: bool = False  # it has a JSON mode, but no schemas


PROVIDERS = {
    "openai": Preset("openai_chat", "OPENAI_API_KEY", "https://api.openai.com/v1", "OPENAI_BASE_URL", "openai"),
    "anthropic": Preset(
        "anthropic_messages",
        "ANTHROPIC_API_KEY",
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        "anthropic",
        lacks=("temperature", "logprobs"),
    ),
    "azure": Preset("openai_chat", "AZURE_OPENAI_API_KEY", None, "AZURE_OPENAI_ENDPOINT", "azure"),
    "deepseek": Preset(
        "openai_chat", "DEEPSEEK_API_KEY", "https://api.deepseek.com", prices="deepseek", json_object=True
    ),
    "qwen": Preset("openai_chat", "DASHSCOPE_API_KEY", "https://dashscope.aliyuncs.com/compatible-mode/v1"),
    "gemini": Preset(
        "openai_chat", "GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai", prices="google"
    ),
    "openrouter": Preset("openai_chat", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1", prices="openrouter"),
    "ollama": Preset("openai_chat", url="http://127.0.0.1:11434/v1"),
    "python": Preset("python_model"),
    "local": Preset("local"),
}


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
    """How hard a server may be pressed. None of it changes a result."""

    timeout: float = Field(300, gt=0, description="Seconds allowed for one whole request.")
    retries: int = Field(7, ge=0, le=100, description="Further tries after a rate limit or an outage.")
    requests_per_minute: float | None = Field(None, gt=0, description="A cap on requests to this endpoint.")
    tokens_per_minute: float | None = Field(None, gt=0, description="A cap on tokens to this endpoint.")


class Price(Settings):
    input: float = Field(ge=0, description="US dollars per million input tokens.")
    output: float = Field(ge=0, description="US dollars per million output tokens.")


class Model(RequestLimits):
    model: str = Field(description="`provider:name`, such as `openai:gpt-5-mini`.")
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
        if provider == "local" and not name:
            return f"local:{DEFAULT_LOCAL}"
        if not colon:
            raise ValueError(f"name the provider too, as in `openai:{model}`")
        if provider not in PROVIDERS:
            raise ValueError(f"`{provider}` is not a provider. {suggest(provider, PROVIDERS)}")
        if not name.strip() or (provider == "python" and ":" not in name):
            form = "module:function" if provider == "python" else "NAME"
            raise ValueError(f"it should be `{provider}:{form}`")
        return model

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
    def preset(self) -> Preset:
        return PROVIDERS[self.provider]

    @property
    def in_process(self) -> bool:
        return self.provider in ("python", "local")

    def identity(self) -> dict[str, Any]:
        """The settings that can change a reply."""
        return self.model_dump(include={"model", "base_url", "params"}, exclude_defaults=True)

    def url(self) -> str | None:
        url = self.base_url or os.environ.get(self.preset.url_env or "") or self.preset.url
        if url and self.provider == "azure" and "/openai/" not in url:
            return url.rstrip("/").removesuffix("/openai") + "/openai/v1"
        return url and url.rstrip("/")

    def check(self) -> None:
        """Refuse, before a run starts, a model that no call could reach."""
        if not self.base_url and (url := os.environ.get(self.preset.url_env or "")):
            try:
                _server_address(url)
            except ValueError as error:
                raise MarkschemeError(f"{self.preset.url_env} cannot be used: {error}.") from None
        self.key()
        if self.provider == "local" and not all(map(importlib.util.find_spec, ("torch", "transformers"))):
            raise MarkschemeError(
                f'`{self.model}` needs the `local` extra. In markscheme\'s folder: pip install ".[local]"'
            )

    def key(self) -> str | None:
        """The API key, if any. Raises where one is needed and not set."""
        variable = self.api_key_env or self.preset.key_env
        if self.url() is None and not self.in_process:
            raise MarkschemeError(f"`{self.model}` needs a `base_url`, or {self.preset.url_env} set.")
        key = os.environ.get(variable or "", "").strip()
        if variable and not key and (self.api_key_env or self.url() == self.preset.url):
            raise MarkschemeError(
                f"`{self.model}` needs a key. Set {variable} in the environment, or in a .env file "
                "beside the eval file."
            )
        if not (key.isascii() and key.isprintable()):
            raise MarkschemeError(f"{variable} holds characters that no key has. Paste the key again.")
        return key or None


def _by_name(value: Any) -> Any:
    return {"model": value} if isinstance(value, str) else value


Judge = Annotated[Model, BeforeValidator(_by_name, json_schema_input_type=Model | str)]
