"""What can go wrong, sorted by who can fix it."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from markscheme.core.secrets import redact


class _Redacted(Exception):
    def __str__(self) -> str:
        return redact(super().__str__())


class MarkschemeError(_Redacted):
    """Bad input or usage. The message says what is wrong, where, and what to do."""


class NotFound(MarkschemeError):
    """A run, case, variant or grader was named that does not exist."""


class NothingChosen(NotFound):
    """A command's flags choose no variant or no case of this eval."""


class NotComparable(MarkschemeError):
    """Two runs were graded differently, so a difference between them would mean nothing."""


class NeedsReason(MarkschemeError):
    """A review would overrule a verdict, and does not say why."""


class Stop(_Redacted):
    """The whole run cannot go on (bad key, spent quota, budget). It can be resumed."""


class Pending(_Redacted):
    """One answer or judgment could not be had. The run goes on and records the named problem."""

    def __init__(self, problem: str, reason: str, detail: Mapping[str, Any] | None = None) -> None:
        super().__init__(reason)
        self.problem = problem
        self.detail = detail or {}


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` is most likely a typo for."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.strip().lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[close[0]] if close else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists them."""
    choices = list(choices)
    if best := nearest(word, choices):
        return f"Did you mean `{best}`?"
    if not choices:
        return "There are none."
    return "Choose from: " + ", ".join(choices[:25]) + (", …" if len(choices) > 25 else ".")


def not_found(kind: str, name: str, choices: Iterable[str]) -> NotFound:
    return NotFound(f"There is no {kind} `{name}`. {suggest(name, choices)}")
