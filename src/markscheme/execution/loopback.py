"""The addresses on loopback through which a command's model calls pass.

Each running command gets a secret path. It leads only to the server that the command's variables named, and only
while that command runs.
"""

import asyncio
import contextlib
import io
import secrets
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

import aiohttp
from aiohttp import web
from yarl import URL

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.execution.user_calls import Outcome, Running, UserCalls
from markscheme.execution.workers.interception import HttpReply, HttpRequest, Watch, body_bytes, body_text
from markscheme.models import network
from markscheme.usercode.function_call import Note

# The variables that name each provider's server, the usual one first, and its own address.
_PROVIDERS = {
    ("OPENAI_BASE_URL", "OPENAI_API_BASE"): "https://api.openai.com/v1",
    ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"): "https://api.anthropic.com",
}
_OF_ONE_CONNECTION = (
    *("host", "connection", "keep-alive", "upgrade", "expect", "te", "transfer-encoding"),
    *("content-length", "content-encoding", "accept-encoding", "proxy-authorization", "proxy-connection"),
)
_REQUEST_BYTES = 100_000_000


@dataclass(frozen=True)
class _Route:
    running: Running
    clock: Watch
    server: str  # its scheme and host
    path: str  # with which every path that is passed on must begin


class Loopback:
    def __init__(self, user_calls: UserCalls) -> None:
        self._user_calls = user_calls
        self._routes: dict[str, _Route] = {}
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=30),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        self._listening = asyncio.ensure_future(self._listen())

    async def _listen(self) -> str:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=limits.CONCURRENCY).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    @contextlib.asynccontextmanager
    async def addresses(
        self, running: Running, clock: Watch, environment: Mapping[str, str]
    ) -> AsyncIterator[dict[str, str]]:
        """The variables to give the command in place of those in `environment`."""
        here = await asyncio.shield(self._listening)
        variables: dict[str, str] = {}
        tokens = []
        try:
            for names, default in _PROVIDERS.items():
                given = [name for name in names if environment.get(name)]
                upstream = urlsplit(environment[given[0]] if given else default)
                if upstream.scheme not in ("http", "https") or not upstream.hostname:
                    raise MarkschemeError(f"{given[0]} should start with http:// or https:// and a host.")
                tokens.append(secrets.token_hex(16))
                path = upstream.path.rstrip("/")
                self._routes[tokens[-1]] = _Route(running, clock, f"{upstream.scheme}://{upstream.netloc}", path)
                variables |= dict.fromkeys([names[0], *given], f"{here}/{tokens[-1]}{path}")
            for name in ("NO_PROXY", "no_proxy"):
                others = environment.get(name) or environment.get(name.swapcase())
                variables[name] = ",".join(filter(None, [others, "127.0.0.1"]))
            yield variables
        finally:
            for token in tokens:
                del self._routes[token]

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        token, _, rest = request.raw_path.removeprefix("/").partition("/")
        route = self._routes.get(token)
        path = "/" + rest.partition("?")[0]
        leaves_the_path = ".." in unquote(path).replace("\\", "/").split("/")
        if route is None or leaves_the_path or not f"{path}/".startswith(f"{route.path}/"):
            return _error(404, "This address serves one attempt of markscheme's, while it runs.")
        try:
            body = body_text(await request.clone(client_max_size=_REQUEST_BYTES).read())
        except web.HTTPRequestEntityTooLarge:
            return _error(413, f"The request is over the limit of {_REQUEST_BYTES:,} bytes.")
        headers = {name.lower(): value for name, value in request.headers.items()}
        headers = {name: value for name, value in headers.items() if name not in _OF_ONE_CONNECTION}
        sent = HttpRequest(f"{route.server}/{rest}", headers, body)

        async def send(changes: dict[str, str]) -> Outcome:
            return await self._send(request.method, changes.get("url", sent.url), headers, changes.get("body", body))

        began = route.clock.seconds()
        answer: Note = {"untouched": True}
        if request.method == "POST":
            answer = await self._user_calls.call_for(route.running, sent, send)
        if "halt" in answer:
            return _error(400, str(answer["halt"]))
        if "untouched" in answer:
            outcome = await send({})
            return _response(outcome.reply) if outcome.reply else _error(502, outcome.error)
        route.clock.call_ended(began + answer["latency_ms"] / 1000)
        return _response(HttpReply(**answer["reply"]))

    async def _send(self, method: str, url: str, headers: dict[str, str], body: str) -> Outcome:
        started = time.perf_counter()
        proxy = network.proxy_for(url)
        content = bytearray()
        try:
            async with self._session.request(
                method,
                URL(url, encoded=True),
                headers=headers,
                data=io.BytesIO(body_bytes(body)) if body else None,
                proxy=proxy,
                ssl=network.certificates() if url.startswith("https") else True,
                allow_redirects=False,
            ) as response:
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > limits.REPLY_BYTES:
                        break
        except (aiohttp.ClientError, OSError) as error:
            return Outcome((time.perf_counter() - started) * 1000, error=str(error) or type(error).__name__)
        kept = [(name, value) for name, value in response.headers.items() if name.lower() not in _OF_ONE_CONNECTION]
        reply = HttpReply(response.status, kept, body_text(bytes(content)))
        return Outcome((time.perf_counter() - started) * 1000, reply)

    async def close(self) -> None:
        await self._listening
        await self._runner.cleanup()
        await self._session.close()


def _response(reply: HttpReply) -> web.Response:
    return web.Response(status=reply.status, headers=reply.headers, body=body_bytes(reply.body))


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message}}, status=status, headers={"x-should-retry": "false"})
