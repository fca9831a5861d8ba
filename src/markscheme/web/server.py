"""Listens, says where, and serves until it is stopped."""

import contextlib
import errno
import ipaddress
import re
import secrets
import signal
import socket
from collections.abc import Callable

import uvicorn

from markscheme.api.project import Project
from markscheme.core.errors import MarkschemeError
from markscheme.web.access import Access
from markscheme.web.app import create_app
from markscheme.web.project_view import ProjectView


def serve(project: Project, host: str, port: int, token: str | None, announce: Callable[[str], None]) -> None:
    """Beyond loopback there is always a token: this one, or a new one that is announced with the address."""
    if token is not None and not re.fullmatch(r"[\w.~-]{16,}", token, re.ASCII):
        raise MarkschemeError("MARKSCHEME_TOKEN should be 16 or more letters, digits, dashes or underscores.")
    view = ProjectView(project)
    with _listener(host, port) as listener:
        address, port = listener.getsockname()[:2]
        bound = ipaddress.ip_address(address)
        made = secrets.token_urlsafe(24) if token is None and not bound.is_loopback else None
        app = create_app(view, Access(token or made, f"markscheme-{port}", host if bound.is_loopback else None))
        config = uvicorn.Config(
            app, log_level="warning", server_header=False, ws="none", proxy_headers=False, timeout_graceful_shutdown=3
        )
        name = ("::1" if bound.version == 6 else "127.0.0.1") if bound.is_unspecified else host
        # uvicorn raises the signal again once it has shut down. Either one is an ordinary end.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt), contextlib.closing(app.state.runner):
            announce(f"http://{f'[{name}]' if ':' in name else name}:{port}/" + (f"?token={made}" if made else ""))
            uvicorn.Server(config).run([listener])


def _listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise MarkschemeError(
                f"Port {port} is in use. Choose another with --port, or any free one: --port 0"
            ) from None
        cause = (getattr(error, "strerror", None) or str(error)).partition(" (")[0]
        raise MarkschemeError(f"Cannot listen on {host}, port {port}: {cause}. Check --host and --port.") from None
    # Connections inherit it. Without it, each reply on a kept connection waits 40 ms between its head and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
