"""Keeps keys out of whatever a server sends back, since that is stored and shown."""

import re
from collections.abc import Iterable


def could_be_secret(word: str) -> bool:
    """A local server's stand-in key, such as "x" or "anything", is no secret and occurs in ordinary answers."""
    return len(word) >= 16 or (len(word) >= 8 and any(map(str.isdigit, word)))


def looks_like_a_key(name: str) -> bool:
    """Whether what was given as the name of a variable is more likely its value."""
    return not name.isidentifier() or bool(re.search(r"[A-Za-z0-9]{20}", name) and re.search(r"\d", name))


def hide(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[key]").replace(secret.replace("/", "\\/"), "[key]")
    return text
