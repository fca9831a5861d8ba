from typing import Any, Literal

from markscheme.core.jsontext import as_text, loads
from markscheme.graders.checks.base import CheckResult, ComparisonCheck, same, shown


class Exact(ComparisonCheck):
    """The text is the value, space at the ends included. For an object or a list, it is that JSON with no fence."""

    check: Literal["exact"]

    def compare(self, found: Any, wanted: Any) -> CheckResult:
        if isinstance(wanted, dict | list):
            try:
                held = same(loads(found) if isinstance(found, str) else found, wanted)
            except ValueError:
                held = False
        else:
            held = as_text(found) == as_text(wanted)
        if held:
            return CheckResult(True, f"It is exactly {shown(wanted)}.")
        if as_text(found).split() == as_text(wanted).split():
            return CheckResult(False, f"It differs from {shown(wanted)} only in spaces or line breaks.")
        return CheckResult(False, f"Expected exactly {shown(wanted)}, got {shown(found)}.")
