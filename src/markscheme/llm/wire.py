"""One POST through an official SDK, whose own retries and parsing we do without.

The SDKs bring authentication, versions and proxies. Their typed replies cost more CPU than the rest
of a call and break on compatible servers' dialects, so the body is read as plain JSON.
"""

import ssl
import time
from collections.abc import AsyncIterator, Callable
from types import ModuleType
from typing import Any

import aiohttp
import httpx2

from markscheme.core import limits
from markscheme.core.errors import Pending
from markscheme.core.jsontext import dumps, loads
from markscheme.llm.failures import Filtered, classify, error_in
from markscheme.llm.secrets import could_be_secret, hide
from markscheme.llm.types import Reply, Transient

TOO_LARGE = f"The reply is over the limit of {limits.REPLY_BYTES:,} bytes."


class _Capped(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, chunks: Any) -> None:
        self._stream, self._chunks = stream, chunks

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._chunks:
            size += len(chunk)
            if size > limits.REPLY_BYTES:
                raise Pending("reply_too_large", TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _cap(response: httpx2.Response) -> None:
    chunks: Any = response.stream
    if encoding := response.headers.pop("content-encoding", None):  # unpacked here, so that real bytes are counted
        chunks = httpx2.Response(200, headers={"content-encoding": encoding}, stream=chunks).aiter_bytes()
    response.stream = _Capped(response.stream, chunks)


class Wire:
    def __init__(self, sdk: ModuleType, client: Callable[..., Any], url: str | None, key: str | None) -> None:
        self._sdk = sdk
        self._secrets = [key] if key and could_be_secret(key) else []
        # Loading certificates takes a tenth of a second. A plain HTTP server gets a context that trusts none.
        verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if str(url).startswith("http://") else True
        self._client = client(
            base_url=url,
            api_key=key or "none",
            max_retries=0,
            timeout=None,  # the caller holds a deadline for the whole request
            default_headers={"Accept-Encoding": "identity"},  # replies are small, and unpacking costs CPU
            http_client=sdk.DefaultAioHttpClient(
                event_hooks={"response": [_cap]}, follow_redirects=False, verify=verify
            ),
        )
        self._base = str(self._client.base_url).rstrip("/")  # the SDK takes a whole URL much faster than a path

    async def post(self, path: str, body: dict[str, Any], read: Callable[[Any, float], Reply]) -> Reply:
        """`read` gets the parsed body and the latency."""
        started = time.perf_counter()
        try:
            response = await self._client.post(self._base + path, cast_to=httpx2.Response, content=dumps(body).encode())
        except self._sdk.APIStatusError as error:
            response = error.response
        except (self._sdk.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError, OSError) as error:
            cause = error.__cause__ or error
            if isinstance(cause, Pending):
                raise cause from None
            raise Transient(f"No connection: {str(cause) or type(cause).__name__}") from None
        latency_ms = (time.perf_counter() - started) * 1000

        text = hide(response.content.decode("utf-8-sig", "replace"), self._secrets)
        try:
            data = loads(text)
        except ValueError:
            data = text
        try:
            if response.status_code >= 300 or error_in(data):
                raise classify(response.status_code, response.headers, data)
            return read(data, latency_ms)
        except Filtered:
            return Reply("", "refused", latency_ms=latency_ms)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise Transient(f"The reply is not in the provider's format: {text[:200]!r}") from None

    async def close(self) -> None:
        await self._client.close()


def token_count(value: Any) -> int | None:
    return value if isinstance(value, int) and 0 <= value < 2**31 else None
