"""The proxy and the certificates that the environment asks for."""

import ipaddress
import os
import ssl
import sys
from functools import cache
from urllib.parse import urlsplit

from markscheme.core.errors import MarkschemeError


def proxy_for(url: str) -> str | None:
    """The proxy to reach `url` through, if any. Raises MarkschemeError for one that cannot be used."""
    parts = urlsplit(url)
    if is_loopback(parts.hostname or ""):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    scheme = parts.scheme if proxies.get(parts.scheme) else "all"
    proxy = proxies.get(scheme)
    if not proxy or proxy_bypass(parts.netloc):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not _is_http_address(proxy):
        raise MarkschemeError(
            f"{scheme.upper()}_PROXY cannot be used: it should be http://HOST:PORT, and SOCKS is not supported. "
            f"Set {parts.scheme.upper()}_PROXY to an HTTP proxy, or add {parts.hostname} to NO_PROXY."
        )
    return proxy


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def _is_http_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def certificates() -> ssl.SSLContext | bool:
    """What to trust, as aiohttp's `ssl` argument. Raises MarkschemeError if the certificates cannot be read."""
    return _certificates(os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None)


@cache
def _certificates(file: str | None, folder: str | None) -> ssl.SSLContext | bool:
    if file or folder:
        try:
            return ssl.create_default_context(cafile=file, capath=folder)
        except OSError as error:
            raise MarkschemeError(
                f"SSL_CERT_FILE cannot be used: {file}: {error.strerror}. It should name a file of PEM certificates."
            ) from None
    if sys.platform == "linux":
        return True  # aiohttp has loaded the system's certificates already
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
