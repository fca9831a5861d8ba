"""Decides which requests are answered, and sets the headers that limit what a page may load and keep."""

import secrets
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from markscheme.web.responses import refusal

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Access:
    token: str | None
    cookie: str  # named for the port, since a browser shares cookies among the ports of a host
    loopback: str | None  # the name that it listens under, if that is loopback


class AccessMiddleware:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # With `no-cache`, Back would still show a stored copy of a page.
                caching = "no-cache" if scope["path"].startswith("/static/") else "no-store"
                MutableHeaders(scope=message).update(_HEADERS | {"Cache-Control": caching})
            await send(message)

        response = self._intercept(Request(scope)) if scope["type"] == "http" else None
        await (response or self._app)(scope, receive, with_headers)

    def _intercept(self, request: Request) -> Response | None:
        headers = request.headers
        access = self._access
        host = headers.get("host", "").lower()
        # Another site can point a name of its own at this address. Where there is a token, that site lacks it.
        if access.token is None and _name_in(host) not in (*_LOOPBACK, (access.loopback or "").lower()):
            return refusal(request, 403, "This server answers only as localhost. To use another name, set a token.")
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return refusal(request, 403, "This request came from another site.")
        if access.token is not None and (refused := self._without_token(request, access.token)):
            return refused
        # No other site can make a browser send this type without asking us first.
        kind = headers.get("content-type", "").partition(";")[0].strip().lower()
        if request.method in ("POST", "PUT") and kind != "application/json":
            return refusal(request, 415, "Send JSON, with `Content-Type: application/json`.")
        return None

    def _without_token(self, request: Request, token: str) -> Response | None:
        def right(given: str | None) -> bool:
            return given is not None and secrets.compare_digest(given.encode("utf-8", "replace"), token.encode())

        if request.method == "GET" and request.scope["path"] == "/" and right(request.query_params.get("token")):
            rest = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
            response: Response = RedirectResponse(f"/?{rest}" if rest else "/", 303)
            response.set_cookie(self._access.cookie, token, httponly=True, samesite="lax")
            return response
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if right(request.cookies.get(self._access.cookie)) or (scheme.lower() == "bearer" and right(bearer)):
            return None
        response = refusal(
            request, 401, "This server needs its token. Open /?token=TOKEN, or send it as a bearer token."
        )
        response.headers["WWW-Authenticate"] = "Bearer"
        return response


def _name_in(host: str) -> str | None:
    try:
        return None if "@" in host else urlsplit(f"//{host}").hostname
    except ValueError:
        return None
