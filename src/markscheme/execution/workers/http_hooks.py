"""Wraps the one place in each HTTP library at which a request goes to the network.

No library is imported here: each is wrapped when the user's code has imported it. Transports that stay in the process,
such as a test client of the user's own app, are not wrapped, since they run the code that is being tested.
"""

import asyncio
import contextlib
import functools
import importlib.abc
import importlib.util
import io
import re
import sys
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from http import HTTPStatus
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from markscheme.core import limits
from markscheme.execution.workers.interception import Exchange, HttpReply, HttpRequest, body_bytes, body_text

_OF_THE_WIRE = ("content-encoding", "content-length", "transfer-encoding")
_EVENT_END = re.compile(rb"(?<=\n\n)|(?<=\r\n\r\n)")
_CHUNK_BYTES = 65536

# Event loops that stay open until the process ends. A connection that is made on another loop is not kept.
lasting_loops = weakref.WeakSet[asyncio.AbstractEventLoop]()


def _reply(status: int, headers: Iterable[tuple[str, str]], content: bytes | bytearray) -> HttpReply:
    kept = [(str(name), value) for name, value in headers if name.lower() not in _OF_THE_WIRE]
    return HttpReply(status, kept, body_text(bytes(content)))


def _read(chunks: Iterable[bytes]) -> bytearray:
    """Stops just past the limit, so that the command can tell that the reply is too large."""
    content = bytearray()
    for chunk in chunks:
        content += chunk
        if len(content) > limits.REPLY_BYTES:
            break
    return content


async def _read_async(chunks: AsyncIterator[bytes]) -> bytearray:
    content = bytearray()
    async for chunk in chunks:
        content += chunk
        if len(content) > limits.REPLY_BYTES:
            break
    return content


def _pieces(reply: HttpReply) -> list[bytes]:
    """A stream of events is given to the code one event at a time."""
    content = body_bytes(reply.body)
    is_stream = any(name.lower() == "content-type" and "event-stream" in value for name, value in reply.headers)
    return [piece for piece in _EVENT_END.split(content) if piece] if is_stream else [content]


def _lower_case(headers: Any) -> dict[str, str]:
    return {name.lower(): body_text(value) if isinstance(value, bytes) else value for name, value in headers.items()}


def _without_length(headers: Any) -> dict[str, Any]:
    return {name: value for name, value in headers.items() if name.lower() not in _OF_THE_WIRE[1:]}


def _as_text(body: Any) -> str | None:
    """None for a body that is a form, a file or a stream."""
    if isinstance(body, bytes | bytearray):
        return body_text(bytes(body))
    return body if isinstance(body, str) else None


def _phrase(status: int) -> str:
    with contextlib.suppress(ValueError):
        return HTTPStatus(status).phrase
    return ""


def _wrap_httpx(httpx: Any) -> None:
    """Also httpx2, which has the same interface."""
    handle = httpx.HTTPTransport.handle_request
    handle_async = httpx.AsyncHTTPTransport.handle_async_request

    class Pieces(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, reply: HttpReply) -> None:
            self._pieces = _pieces(reply)

        def __iter__(self) -> Iterator[bytes]:
            yield from self._pieces

        async def __aiter__(self) -> AsyncIterator[bytes]:
            for piece in self._pieces:
                yield piece

    def described(request: Any, content: bytes) -> HttpRequest:
        timeout = request.extensions.get("timeout", {}).get("read")
        return HttpRequest(str(request.url), _lower_case(request.headers), body_text(content), timeout)

    def changed(request: Any, url: str, body: str) -> Any:
        content = body_bytes(body)
        if content == request.content and url == str(request.url):
            return request
        headers = _without_length(request.headers)
        return httpx.Request("POST", url, headers=headers, content=content, extensions=request.extensions)

    @functools.wraps(handle)
    def handle_request(transport: Any, request: Any) -> Any:
        def send(url: str, body: str) -> HttpReply:
            with contextlib.closing(handle(transport, changed(request, url, body))) as response:
                return _reply(response.status_code, response.headers.multi_items(), _read(response.iter_bytes()))

        exchange = Exchange.of(request.method, request.url.path)
        reply = exchange.carry_out(described(request, request.read()), send) if exchange else None
        if reply is None:
            return handle(transport, request)
        return httpx.Response(reply.status, headers=_encoded(reply.headers), stream=Pieces(reply))

    @functools.wraps(handle_async)
    async def handle_async_request(transport: Any, request: Any) -> Any:
        async def send(url: str, body: str) -> HttpReply:
            sent = changed(request, url, body)
            # `run_sync` gives each thread a loop. A connection that one left in a shared client would hang the next.
            if asyncio.get_running_loop() not in lasting_loops:
                sent.headers["connection"] = "close"
            async with contextlib.aclosing(await handle_async(transport, sent)) as response:
                content = await _read_async(response.aiter_bytes())
                return _reply(response.status_code, response.headers.multi_items(), content)

        exchange = Exchange.of(request.method, request.url.path)
        reply = await exchange.carry_out_async(described(request, await request.aread()), send) if exchange else None
        if reply is None:
            return await handle_async(transport, request)
        return httpx.Response(reply.status, headers=_encoded(reply.headers), stream=Pieces(reply))

    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request


def _encoded(headers: Iterable[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [(body_bytes(name), body_bytes(value)) for name, value in headers]


def _urllib3_response(reply: HttpReply) -> Any:
    urllib3 = sys.modules["urllib3"]
    content = io.BytesIO(body_bytes(reply.body))
    headers = urllib3.response.HTTPHeaderDict(reply.headers)
    return urllib3.HTTPResponse(content, headers, reply.status, reason=_phrase(reply.status), preload_content=False)


def _wrap_requests(adapters: Any) -> None:
    original = adapters.HTTPAdapter.send

    @functools.wraps(original)
    def send_request(adapter: Any, request: Any, *args: Any, **options: Any) -> Any:
        def send(url: str, body: str) -> HttpReply:
            sent = request.copy()
            sent.url = url
            sent.prepare_body(body_bytes(body), None)
            with original(adapter, sent, *args, **options) as response:
                content = _read(response.iter_content(_CHUNK_BYTES))
                return _reply(response.status_code, response.headers.items(), content)

        exchange = Exchange.of(request.method, urlsplit(request.url).path)
        body = _as_text(request.body) if exchange else None
        reply = None
        if exchange and body is not None:
            timeout = options.get("timeout")
            timeout = timeout[1] if isinstance(timeout, tuple) else timeout
            seconds = timeout if isinstance(timeout, int | float) else None
            reply = exchange.carry_out(HttpRequest(request.url, _lower_case(request.headers), body, seconds), send)
        if reply is None:
            return original(adapter, request, *args, **options)
        return adapter.build_response(request, _urllib3_response(reply))

    adapters.HTTPAdapter.send = send_request


def _wrap_botocore(httpsession: Any) -> None:
    original = httpsession.URLLib3Session.send

    @functools.wraps(original)
    def send_request(session: Any, request: Any) -> Any:
        def send(url: str, body: str) -> HttpReply:
            # The request is signed, so the command never changes it.
            response = original(session, request)
            content = _read(response.raw.stream()) if request.stream_output else response.content
            return _reply(response.status_code, response.headers.items(), content)

        exchange = Exchange.of(request.method, urlsplit(request.url).path)
        body = _as_text(request.body) if exchange else None
        reply = None
        if exchange and body is not None:
            reply = exchange.carry_out(HttpRequest(request.url, _lower_case(request.headers), body), send)
        if reply is None:
            return original(session, request)
        raw = _urllib3_response(reply)
        return sys.modules["botocore.awsrequest"].AWSResponse(request.url, reply.status, dict(reply.headers), raw)

    httpsession.URLLib3Session.send = send_request


def _wrap_aiohttp(aiohttp: Any) -> None:
    original = aiohttp.ClientSession._request

    @functools.wraps(original)
    async def request(session: Any, method: str, address: Any, **options: Any) -> Any:
        exchange = Exchange.of(method, "/" + urlsplit(str(address)).path)
        body = _aiohttp_body(session, options) if exchange else None
        if not exchange or body is None:
            return await original(session, method, address, **options)

        url = session._build_url(address).extend_query(options.get("params") or {})
        headers = _lower_case(session.headers) | _lower_case(dict(options.get("headers") or {}))
        if options.get("json") is not None:
            headers.setdefault("content-type", "application/json")

        async def send(new_url: str, new_body: str) -> HttpReply:
            settings = options | {"json": None, "data": body_bytes(new_body), "headers": _without_length(headers)}
            settings |= {"raise_for_status": False, "auto_decompress": True}
            target = address
            if new_url != str(url):
                target = new_url
                settings["params"] = None
            async with await original(session, method, target, **settings) as response:
                content = await _read_async(response.content.iter_any())
                return _reply(response.status, response.headers.items(), content)

        timeout = options.get("timeout") or session.timeout
        seconds = getattr(timeout, "total", None) or getattr(timeout, "sock_read", None)
        reply = await exchange.carry_out_async(HttpRequest(str(url), headers, body, seconds), send)
        if reply is None:
            return await original(session, method, address, **options)

        response = _aiohttp_response(aiohttp, url, reply)
        check = options.get("raise_for_status")
        check = session.raise_for_status if check is None else check
        if callable(check):
            await check(response)
        elif check:
            response.raise_for_status()
        return response

    aiohttp.ClientSession._request = request


def _aiohttp_body(session: Any, options: dict[str, Any]) -> str | None:
    if options.get("json") is not None:
        return _as_text(session.json_serialize(options["json"]))
    return _as_text(options.get("data"))


def _aiohttp_response(aiohttp: Any, url: Any, reply: HttpReply) -> Any:
    """aiohttp has no public way to make a response. This one has no connection, and its whole body in its buffer."""
    from multidict import CIMultiDict, CIMultiDictProxy

    loop = asyncio.get_running_loop()
    response = aiohttp.ClientResponse.__new__(aiohttp.ClientResponse)
    response.method = "POST"
    response.status = reply.status
    response.reason = _phrase(reply.status)
    response.version = aiohttp.HttpVersion11
    response._url = response._real_url = url
    response._headers = CIMultiDictProxy(CIMultiDict(reply.headers))
    response._raw_headers = tuple(_encoded(reply.headers))
    response._request_info = aiohttp.RequestInfo(url, "POST", CIMultiDictProxy(CIMultiDict()), url)
    response._cache = {}
    response._traces = []
    response._loop = loop
    response._closed = False

    response.content = aiohttp.StreamReader(_NoConnection(), limit=2 * limits.REPLY_BYTES, loop=loop)
    for piece in _pieces(reply):
        response.content.feed_data(piece)
    response.content.feed_eof()
    return response


class _NoConnection:
    """What aiohttp's StreamReader uses of the protocol that feeds it."""

    connected = True
    _reading_paused = False

    def resume_reading(self, *args: Any, **options: Any) -> None:
        pass


_WRAPPERS: dict[str, Callable[[Any], None]] = {
    "httpx": _wrap_httpx,
    "httpx2": _wrap_httpx,
    "requests.adapters": _wrap_requests,
    "aiohttp": _wrap_aiohttp,
    "botocore.httpsession": _wrap_botocore,
}


@functools.cache
def wrap_http_libraries() -> None:
    """Those that are imported now, and the others when they are."""
    sys.meta_path.insert(0, _WrapOnImport())
    for name, wrap in _WRAPPERS.items():
        if name in sys.modules:
            wrap(importlib.import_module(name))  # this waits for another thread that is still importing it


class _WrapOnImport(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self._searching = threading.local()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _WRAPPERS or getattr(self._searching, "now", False):
            return None
        self._searching.now = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.now = False
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_wrap(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                _WRAPPERS[name](module)

        spec.loader.exec_module = execute_and_wrap  # type: ignore[method-assign]
        return spec
