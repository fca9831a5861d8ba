import re
from typing import Any, ClassVar, Literal

from pydantic import Field

from markscheme.core.jsontext import as_text
from markscheme.core.patterns import compiled, find_all
from markscheme.core.text import normalized
from markscheme.graders.checks.base import CheckResult, ComparisonCheck, shown, text_of

# A pattern that asks for a carriage return or a combining accent must see the text before it is normalized.
_CODE_POINT = re.compile(r"\\(?:r|x0[dD]|u03[0-6]|p\{M)")


class Regex(ComparisonCheck):
    """The regular expression matches somewhere in the text."""

    reads_text: ClassVar[bool] = True

    check: Literal["regex"]
    ignore_case: bool = Field(False, description="Upper and lower case are the same.")

    def wanted(self, value: Any) -> str:
        if isinstance(value, list | dict):
            raise ValueError("it should be one pattern; in YAML, put it in single quotes")
        if value in (None, ""):
            raise ValueError("it is empty, and so matches every answer")
        return compiled(normalized(as_text(value).replace("\r", r"\r")), self.ignore_case).pattern

    def compare(self, found: Any, wanted: str) -> CheckResult:
        text = text_of(found)
        if _CODE_POINT.search(wanted):
            text = as_text(found)
        for match in find_all(wanted, text, self.ignore_case, most=1):
            return CheckResult(True, f"{shown(match[0])} matches {shown(wanted)}.")
        return CheckResult(False, f"Nothing matches {shown(wanted)}.")
