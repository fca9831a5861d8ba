import contextlib
from typing import Any, Literal

from pydantic import Field

from markscheme.core.jsontext import load_fenced
from markscheme.core.text import normalized
from markscheme.graders.checks.base import CheckResult, ComparisonCheck, same, shown


class Equals(ComparisonCheck):
    """The two are equal, apart from space at the ends. Text is read as JSON to meet a value that is not text."""

    check: Literal["equals"]
    ignore_case: bool = Field(False, description="Upper and lower case are the same.")

    def compare(self, found: Any, wanted: Any) -> CheckResult:
        if same(self._plain(_like(found, wanted)), self._plain(_like(wanted, found))):
            return CheckResult(True, f"It equals {shown(wanted)}.")
        return CheckResult(False, f"Expected {shown(wanted)}, got {shown(found)}.")

    def _plain(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {normalized(key): self._plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._plain(item) for item in value]
        return normalized(value, self.ignore_case) if isinstance(value, str) else value


def _like(value: Any, other: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not isinstance(other, str):
        with contextlib.suppress(ValueError):
            return load_fenced(value.lower() if isinstance(other, bool) else value)
    return value.strip()
