from typing import Any, Literal

from pydantic import Field

from markscheme.core.jsontext import as_text
from markscheme.core.patterns import compiled, find_all
from markscheme.graders.checks.base import CheckResult, ComparisonCheck, shown, text_of


class Regex(ComparisonCheck):
    """The regular expression matches somewhere in the text."""

    check: Literal["regex"]
    ignore_case: bool = Field(False, description="Upper and lower case are the same.")

    def wanted(self, value: Any) -> str:
        if isinstance(value, list | dict):
            raise ValueError("it should be one pattern; in YAML, put it in single quotes")
        if value in (None, ""):
            raise ValueError("it is empty, and so matches every answer")
        return compiled(as_text(value), self.ignore_case).pattern

    def compare(self, found: Any, wanted: str) -> CheckResult:
        for match in find_all(wanted, text_of(found), self.ignore_case, most=1):
            return CheckResult(True, f"{shown(match[0])} matches {shown(wanted)}.")
        return CheckResult(False, f"Nothing matches {shown(wanted)}.")
