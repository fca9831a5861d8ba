import re
from decimal import Decimal
from typing import Any, Literal

from pydantic import Field

from markscheme.core.jsontext import as_text
from markscheme.graders.checks.base import CheckResult, ComparisonCheck, MissingValue, shown

_NUMBER = re.compile(
    r"(?:(?<![A-Za-z0-9])-)?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![A-Za-z0-9.])\.\d+)(?:[eE][-+]?\d{1,3}(?!\d))?"
)
_PLAIN = str.maketrans("０１２３４５６７８９．－−–", "0123456789.---")
_COMPOUND = re.compile(r"\d[⁰¹²³⁴-⁹¼-¾]")  # 10² and 2½ are not 10 and 2


class Number(ComparisonCheck):
    """The number equals the value. Text must hold just one number: with several, none is guessed at."""

    check: Literal["number"]
    tolerance: float = Field(0, ge=0, description="The difference allowed, either way.")

    def wanted(self, value: Any) -> Decimal:
        if len(numbers := _numbers_in(value)) != 1:
            raise ValueError(f"{shown(value)} is not one number")
        return numbers.pop()

    def compare(self, found: Any, wanted: Decimal) -> CheckResult:
        if len(numbers := _numbers_in(found)) != 1:
            raise MissingValue(f"{shown(found)} holds {'several numbers' if numbers else 'no plain number'}.")
        number = numbers.pop()
        margin = f" ± {self.tolerance:g}" if self.tolerance else ""
        return CheckResult(
            abs(number - wanted) <= Decimal(str(self.tolerance)), f"Expected {wanted}{margin}, got {number}."
        )


def _numbers_in(value: Any) -> set[Decimal]:
    """Decimal, so that 0.3 is within 0.1 of 0.2."""
    text = re.sub(r"-[$€£¥￥]", "-", as_text(value).translate(_PLAIN))
    if _COMPOUND.search(text):
        return set()
    return {Decimal(number.replace(",", "")) for number in _NUMBER.findall(text) if len(number) < 1000}
