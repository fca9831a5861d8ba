"""Amazon Bedrock, Google Vertex AI, and Claude on Microsoft Foundry.

Each takes a key, or else the credentials that its maker's own library finds. Those libraries are extras.
"""

import importlib.util
import re
import time
from functools import cache, cached_property
from typing import Any, ClassVar
from urllib.parse import quote, urlsplit

from markscheme.core.errors import MarkschemeError
from markscheme.core.secrets import remember
from markscheme.models.anthropic_messages import API_VERSION, AnthropicMessages
from markscheme.models.http_provider import HttpProvider
from markscheme.models.model import Model
from markscheme.models.openai_chat import ChatCompletions
from markscheme.models.provider import Provider
from markscheme.models.request import Request

_RENEW_SECONDS = 120  # before a token expires


class Cloud(HttpProvider):
    """A subclass gives `sign`."""

    has_credentials = True
    has_embeddings = False
    extra: ClassVar[str]
    library: ClassVar[str]  # the module that the extra installs
    needs: ClassVar[str]  # what to set, where its address is not known

    @classmethod
    def check(cls, model: Model) -> None:
        if model.uses_credentials() and not _is_installed(cls.library):
            key = f"{cls.key_env}, or " if cls.key_env else ""
            raise MarkschemeError(
                f"`{model.model}` needs {key}the `{cls.extra}` extra to find your credentials. "
                f'In markscheme\'s folder: pip install ".[{cls.extra}]"'
            )
        if model.url() is None:
            raise MarkschemeError(f"`{model.model}` needs {cls.needs}, or a `base_url`.")
        super().check(model)


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # its parent package is missing too
        return False


def _is_claude(name: str) -> bool:
    return "claude" in name or "anthropic" in name


def _without_model(body: dict[str, Any]) -> dict[str, Any]:
    """For a server that has the model in its address, and the API's version in the body."""
    return {"anthropic_version": API_VERSION} | {key: value for key, value in body.items() if key != "model"}


class _Aws(Cloud):
    key_env: ClassVar[str | None] = "AWS_BEARER_TOKEN_BEDROCK"
    hosts = r"bedrock-(runtime(-fips)?|mantle)\.[\w-]+\.(amazonaws\.(com|com\.cn|eu)|api\.aws)"
    price_list = "aws"
    extra = "bedrock"
    library = "botocore"
    needs = "AWS_REGION"

    @classmethod
    def own_url(cls, model: Model) -> str | None:
        region = _aws_region(model)
        return region and f"https://bedrock-runtime.{region}.amazonaws.com"

    @cached_property
    def _credentials(self) -> Any:
        import botocore.session

        credentials = botocore.session.get_session().get_credentials()
        if credentials is None:
            raise LookupError(f"there are none. Sign in to AWS, or set {self.key_env}")
        return credentials

    def sign(self, url: str, payload: bytes) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        host = str(urlsplit(url).hostname)
        region = host.split(".")[1] if re.fullmatch(self.hosts, host) else _aws_region(self.model)
        if not region:
            raise LookupError("a request is signed for a region. Set AWS_REGION")
        credentials = self._credentials.get_frozen_credentials()
        remember(credentials.secret_key, credentials.token)
        request = AWSRequest("POST", url, data=payload)
        SigV4Auth(credentials, "bedrock-mantle" if "mantle" in host else "bedrock", region).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items()}


def _aws_region(model: Model) -> str | None:
    region = model.env("AWS_REGION") or model.env("AWS_DEFAULT_REGION")
    return region or _region_of_profile(model.env("AWS_CONFIG_FILE"), model.env("AWS_PROFILE"))


@cache
def _region_of_profile(file: str, profile: str) -> str | None:
    """botocore reads the two variables itself. They are parameters so that a change of either is seen."""
    if not _is_installed("botocore"):
        return None
    import botocore.exceptions
    import botocore.session

    try:
        region: str | None = botocore.session.get_session().get_config_variable("region")
    except botocore.exceptions.BotoCoreError as error:
        raise MarkschemeError(f"Your AWS settings cannot be read: {error}.") from None
    return region


class Bedrock(_Aws, ChatCompletions):
    """Claude goes through Anthropic's Messages API, and other models through chat completions."""

    url_env = "AWS_BEDROCK_BASE_URL"

    @classmethod
    def for_model(cls, name: str) -> type[Provider]:
        return BedrockClaude if _is_claude(name) else cls

    @classmethod
    def full_url(cls, url: str) -> str:
        url = url.rstrip("/")
        return url if url.endswith("/v1") else f"{url}/openai/v1"


class BedrockClaude(_Aws, AnthropicMessages):
    url = None
    url_env = "ANTHROPIC_BEDROCK_BASE_URL"

    @classmethod
    def _is_mantle(cls, model: Model) -> bool:
        """That endpoint of Bedrock's takes Anthropic's own form of request."""
        return str(model.url()).endswith("/anthropic")

    @classmethod
    def address(cls, model: Model) -> str:
        if cls._is_mantle(model):
            return super().address(model)
        return f"{model.url()}/model/{quote(model.name, safe=':')}/invoke"

    def body(self, request: Request) -> dict[str, Any]:
        body = super().body(request)
        return body if self._is_mantle(self.model) else _without_model(body)


class _Google(Cloud):
    key_env: ClassVar[str | None] = None
    hosts = r"([\w-]+-)?aiplatform\.((us|eu)\.rep\.)?googleapis\.com"
    price_list = "google"
    extra = "vertex"
    library = "google.auth"

    @classmethod
    def own_url(cls, model: Model) -> str:
        location = _google_location(model)
        if location in ("us", "eu"):
            return f"https://aiplatform.{location}.rep.googleapis.com/v1"
        prefix = "" if location == "global" else f"{location}-"
        return f"https://{prefix}aiplatform.googleapis.com/v1"

    @classmethod
    def location_url(cls, model: Model) -> str:
        project = model.env("ANTHROPIC_VERTEX_PROJECT_ID") or model.env("GOOGLE_CLOUD_PROJECT")
        if not project:
            raise MarkschemeError(f"`{model.model}` needs your project's id. Set GOOGLE_CLOUD_PROJECT.")
        return f"{model.url()}/projects/{quote(project, safe=':')}/locations/{quote(_google_location(model))}"

    @cached_property
    def _credentials(self) -> Any:
        import google.auth

        credentials, _ = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
        return credentials

    def sign(self, url: str, payload: bytes) -> dict[str, str]:
        from google.auth.transport import requests

        if not self._credentials.valid:
            self._credentials.refresh(requests.Request())
        remember(self._credentials.token)
        return {"authorization": f"Bearer {self._credentials.token}"}


def _google_location(model: Model) -> str:
    return model.env("CLOUD_ML_REGION") or model.env("GOOGLE_CLOUD_LOCATION") or "global"


class Vertex(_Google, ChatCompletions):
    """Claude goes through Anthropic's Messages API, and other models through chat completions."""

    @classmethod
    def for_model(cls, name: str) -> type[Provider]:
        return VertexClaude if _is_claude(name) else cls

    @classmethod
    def address(cls, model: Model) -> str:
        return f"{cls.location_url(model)}/endpoints/openapi{cls.path}"

    def body(self, request: Request) -> dict[str, Any]:
        name = self.model.name
        return super().body(request) | {"model": name if "/" in name else f"google/{name}"}


class VertexClaude(_Google, AnthropicMessages):
    url = None
    url_env = "ANTHROPIC_VERTEX_BASE_URL"

    @classmethod
    def address(cls, model: Model) -> str:
        return f"{cls.location_url(model)}/publishers/anthropic/models/{quote(model.name, safe='@')}:rawPredict"

    def body(self, request: Request) -> dict[str, Any]:
        return _without_model(super().body(request))


class Foundry(Cloud, AnthropicMessages):
    key_env = "ANTHROPIC_FOUNDRY_API_KEY"
    url = None
    url_env = "ANTHROPIC_FOUNDRY_BASE_URL"
    hosts = r"[\w-]+\.services\.ai\.azure\.(com|us|cn)"
    price_list = "azure"
    extra = "foundry"
    library = "azure.identity"
    needs = "ANTHROPIC_FOUNDRY_RESOURCE"
    _token: Any = None

    @classmethod
    def own_url(cls, model: Model) -> str | None:
        resource = model.env("ANTHROPIC_FOUNDRY_RESOURCE")
        return f"https://{resource}.services.ai.azure.com/anthropic" if resource else None

    @classmethod
    def key_headers(cls, key: str | None) -> dict[str, str]:
        return {"x-api-key": key} if key else {}

    def sign(self, url: str, payload: bytes) -> dict[str, str]:
        from azure.identity import DefaultAzureCredential

        if self._token is None or self._token.expires_on < time.time() + _RENEW_SECONDS:
            with DefaultAzureCredential() as credential:
                self._token = credential.get_token("https://ai.azure.com/.default")
            remember(self._token.token)
        return {"authorization": f"Bearer {self._token.token}"}
