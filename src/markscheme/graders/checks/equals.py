import contextlib
from typing import Any, Literal

from pydantic import Field

from markscheme.core.jsontext import load_fenced
from markscheme.graders.checks.base import Compares, Finding, same, shown


class Equals(Compares):
    """The two are equal, apart from space at the ends. Text is read as JSON to meet a value that is not text."""

    check: Literal["equals"]
    ignore_case: bool = Field(False, description="Upper and lower case are the same.")

    def compare(self, found: Any, wanted: Any) -> Finding:
        if same(self._plain(found, wanted), self._plain(wanted, found)):
            return Finding(True, f"It equals {shown(wanted)}.")
        return Finding(False, f"Expected {shown(wanted)}, got {shown(found)}.")

    def _plain(self, value: Any, other: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = value.strip().casefold() if self.ignore_case else value.strip()
        if not isinstance(other, str):
            with contextlib.suppress(ValueError):
                return load_fenced(text if isinstance(other, bool) else value)
        return text
