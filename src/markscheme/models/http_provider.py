"""A provider that posts JSON to a server and reads JSON back."""

import asyncio
import io
import re
import time
from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import urlsplit

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError, Pending, Stop
from markscheme.core.jsontext import dumps, loads
from markscheme.core.secrets import remember
from markscheme.core.text import clipped, shorten
from markscheme.models import network
from markscheme.models.failures import Filtered, KeyRefused, classify, error_in
from markscheme.models.model import Model, require_real_key
from markscheme.models.provider import Provider
from markscheme.models.request import Reply, Transient
from markscheme.usercode import FunctionRunner

_HEADERS = {
    "content-type": "application/json",
    "accept": "application/json",
    "accept-encoding": "identity",  # replies are small, and unpacking costs CPU
    "user-agent": "markscheme",
}
_LARGE_BODY = 2**20  # aiohttp warns if more bytes than this are not given as a stream
_LOGIN = re.compile(r"(?<=://)[^/\s]+@")  # an error may quote the address of the proxy, with its password
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[^\x00-\x08\x0a-\x1f\x7f]*", re.ASCII)


class HttpProvider(Provider):
    """A subclass gives `path`, `body` and `read`."""

    path: ClassVar[str]
    quota_is_per_minute: ClassVar[bool] = False  # its 429 `insufficient_quota` is a rate limit, not a spent account

    def __init__(self, model: Model, functions: FunctionRunner) -> None:
        import aiohttp
        from yarl import URL

        super().__init__(model, functions)
        url = self.address(model)
        proxy = network.proxy_for(url)
        headers = self.headers(model)
        self._signing = asyncio.Lock() if model.uses_credentials() else None
        remember(headers.get("authorization", "").rpartition(" ")[2])
        self._url = URL(url)
        self._headers = _HEADERS | headers  # not the session's, which aiohttp would also send to the proxy
        self._lost = (aiohttp.ClientError, OSError)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_certificates_for(url, proxy)),
            proxy=proxy,
            timeout=aiohttp.ClientTimeout(),  # the caller sets a deadline for the whole request
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    @classmethod
    def check(cls, model: Model) -> None:
        if model.url() is None:
            raise MarkschemeError(
                f"`{model.model}` needs a `base_url`" + (f", or {cls.url_env} set." if cls.url_env else ".")
            )
        url = cls.address(model)
        _certificates_for(url, network.proxy_for(url))
        if not all(_HEADER.fullmatch(f"{name}:{value}") for name, value in cls.headers(model).items()):
            raise MarkschemeError(f"A header that the environment sets for `{model.model}` has an invalid character.")

    @classmethod
    def address(cls, model: Model) -> str:
        return f"{model.url()}{cls.path}"

    @classmethod
    def headers(cls, model: Model) -> dict[str, str]:
        """By lower-case name."""
        return cls.key_headers(model.key())

    @classmethod
    def key_headers(cls, key: str | None) -> dict[str, str]:
        """Some servers that need no key still want the header."""
        return {"authorization": f"Bearer {key or 'none'}"}

    def sign(self, url: str, payload: bytes) -> dict[str, str]:
        """For a provider that `has_credentials`: one request's headers. It runs in a thread, so it may wait."""
        raise NotImplementedError("it does not define `sign`")

    def read(self, data: Any, latency_ms: float) -> Reply:
        """The reply in a successful response. A missing key or a wrong type here means a retry."""
        raise NotImplementedError("it does not define `read`")

    async def send(self, body: dict[str, Any]) -> Reply:
        started = time.perf_counter()
        status, headers, content = await self.post(body)
        latency_ms = (time.perf_counter() - started) * 1000

        text = content.decode("utf-8-sig", "replace")
        try:
            data = loads(text)
        except ValueError:
            data = text
        try:
            if status >= 300 or error_in(data):
                raise classify(status, headers, data, self.quota_is_per_minute)
            return self.read(data, latency_ms)
        except Filtered:
            return Reply("", "refused", latency_ms=latency_ms)
        except KeyRefused as refusal:
            if self.model.api_key_env or self.model.is_providers_server():
                raise
            raise Stop(
                f"No key was sent, since {self._url.host} is not a server of `{self.model.provider}`. "
                f"Name the variable that holds its key in `api_key_env`. {refusal}"
            ) from None
        except (AttributeError, LookupError, TypeError, ValueError):
            raise Transient(f"The reply is not in the provider's format: {clipped(text, 200)!r}") from None

    async def post(self, body: dict[str, Any], path: str | None = None) -> tuple[int, Mapping[str, str], bytearray]:
        """The status, the headers and the content. `path` names another place on the same server."""
        require_real_key(self._headers.values())
        url = self._url.with_path(path) if path else self._url
        payload = dumps(body).encode()
        headers = self._headers | await self._signed(str(url), payload) if self._signing else self._headers
        content = bytearray()
        data = io.BytesIO(payload) if len(payload) > _LARGE_BODY else payload
        try:
            async with self._session.post(url, data=data, headers=headers, allow_redirects=False) as response:
                while chunk := await response.content.readany():
                    content += chunk
                    if len(content) > limits.REPLY_BYTES:
                        limit = f"The reply is over the limit of {limits.REPLY_BYTES:,} bytes."
                        raise Pending("reply_too_large", limit)
                return response.status, response.headers, content
        except self._lost as error:
            cause = _LOGIN.sub("", str(error)) or type(error).__name__
            raise Transient(f"No connection: {cause}") from None

    async def _signed(self, url: str, payload: bytes) -> dict[str, str]:
        assert self._signing
        try:
            async with self._signing:  # so that one thread renews a token, and not all of them
                return await asyncio.to_thread(self.sign, url, payload)
        except Exception as error:  # each library has its own kinds
            raise Stop(f"Your credentials could not be used: {shorten(str(error), 400)}") from None

    async def close(self) -> None:
        await self._session.close()


def _certificates_for(url: str, proxy: str | None) -> Any:
    secure = any(urlsplit(address).scheme == "https" for address in (url, proxy or ""))
    return network.certificates() if secure else True


def header_lines(text: str) -> dict[str, str]:
    """The headers in a variable that holds one `Name: value` on each line."""
    pairs = (line.split(":", 1) for line in text.split("\n") if ":" in line)
    return {name.strip().lower(): value.strip() for name, value in pairs}


def token_count(value: Any) -> int | None:
    return value if isinstance(value, int) and 0 <= value < 2**31 else None
