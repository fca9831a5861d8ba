"""Users' regular expressions, under a time limit."""

from functools import lru_cache

import regex

from markscheme.core import limits
from markscheme.core.errors import Pending
from markscheme.core.text import shorten

Match = regex.Match[str]


@lru_cache(1024)
def compiled(pattern: str, ignore_case: bool = False) -> regex.Pattern[str]:
    """Raises ValueError if the pattern is not a regular expression."""
    # The engine unrolls counted repeats when it compiles, and no time limit covers that.
    repeats = 1
    for count in regex.findall(r"\)\{(\d+)|\{(\d{5,})", pattern):
        repeats *= max(1, int(count[0] or count[1]))
    if repeats > limits.REGEX_REPEATS:
        raise ValueError(f"the pattern's counted repeats multiply to over {limits.REGEX_REPEATS:,}")
    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"`{shorten(pattern, 60)}` is not a regular expression: {error}") from None


def find_all(pattern: str, text: str, ignore_case: bool = False, most: int | None = None) -> list[Match]:
    """The first `most` matches, or all. Raises Pending if the search takes too long."""
    found = []
    try:
        for match in compiled(pattern, ignore_case).finditer(text, timeout=limits.REGEX_SECONDS):
            found.append(match)
            if len(found) == most:
                break
    except TimeoutError:
        raise Pending(
            "regex_timeout",
            f"`{shorten(pattern, 60)}` ran past the limit of {limits.REGEX_SECONDS:g} s. Simplify the pattern.",
        ) from None
    return found
