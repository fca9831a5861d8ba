"""The keys that this process knows of, and their removal from whatever is stored or shown."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

MARK = "[key]"
NO_SECRET = "markscheme-no-secret"  # stands for each key in a CI job that is given none
_SECRET_NAME = re.compile(r"(?:KEY|TOKEN|PASSWD|_PASS|_PWD|_PAT)S?(?:_?\d+)?$|SECRET|PASSWORD|API_?KEY", re.IGNORECASE)
_NAMES_A_PLACE = re.compile(r"_(?:FILE|PATH|DIR|URL|NAME|ENV)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^:/@\s]*:([^@\s]+)@")
_SHORTEST_PART = 8  # of a key that a shortened message has cut off
_known: list[str] = []  # longest first, since one may hold another
_keys: list[str] = []  # those of them that cannot be ordinary words
_KEY = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{16,}|\S{28,}")


def could_be_secret(word: str) -> bool:
    """A local server's stand-in key, such as "x" or "anything", is no secret and occurs in ordinary answers."""
    return len(word) >= 16 or (len(word) >= 8 and any(map(str.isdigit, word)))


def looks_like_a_key(name: str) -> bool:
    """Whether what was given as the name of a variable is more likely its value."""
    return not name.isidentifier() or bool(re.search(r"[A-Za-z0-9]{20}", name) and re.search(r"\d", name))


def remember(*secrets: str | None) -> None:
    """Also as JSON and URLs spell them."""
    for secret in (item.strip() for item in secrets if item):
        if secret not in _known and could_be_secret(secret):
            in_json = json.dumps(secret)[1:-1]
            forms = {secret, in_json, in_json.replace("/", "\\/"), quote(secret, safe="", errors="replace")}
            _known[:] = sorted({*_known, *forms}, key=len, reverse=True)
            _keys[:] = filter(_KEY.fullmatch, _known)


def remember_variables(variables: Iterable[tuple[str, str]]) -> None:
    """Those whose names say that they are secret, and the password in any URL."""
    for name, value in variables:
        remember(*_URL_PASSWORD.findall(value))
        if _SECRET_NAME.search(name) and not _NAMES_A_PLACE.search(name):
            remember(value)


def remember_named(value: Any) -> None:
    """The texts under keys such as `api_key`, in a JSON value that a user wrote."""
    if isinstance(value, dict):
        remember(*(item for key, item in value.items() if _is_named_secret(str(key), item)))
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        remember_named(item)


def _is_named_secret(name: str, value: Any) -> bool:
    is_secret = _SECRET_NAME.search(name) or name.lower() in ("sig", "signature", "code", "auth", "authorization")
    return bool(is_secret and isinstance(value, str) and "{{" not in value and _KEY.fullmatch(value))


def holds_a_secret(text: str) -> bool:
    return redact(text) != text


def redact(text: str, only_keys: bool = False) -> str:
    """`only_keys` is for names and for what the user wrote, where a short password may well be an ordinary word."""
    for secret in _keys if only_keys else _known:
        if secret[:_SHORTEST_PART] in text:
            text = text.replace(secret, MARK)
            if "…" in text:
                text = "…".join(_without_cut_key(piece, secret) for piece in text.split("…"))
    return text


def redact_value(value: Any, only_keys: bool = False) -> Any:
    """Every text in a JSON value. Its numbers stay, also where a password is all digits."""
    if isinstance(value, dict):
        return {redact_value(key, only_keys): redact_value(item, only_keys) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_value(item, only_keys) for item in value]
    return redact(value, only_keys) if isinstance(value, str) else value


def _without_cut_key(piece: str, secret: str) -> str:
    start = piece.rfind(secret[:_SHORTEST_PART])
    is_cut = start >= 0 and secret.startswith(piece[start:])
    return piece[:start] + MARK if is_cut else piece
