import re
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

from pydantic import Field

from markscheme.core.jsontext import as_text
from markscheme.graders.checks.base import CheckResult, ComparisonCheck, MissingValue, shown
from markscheme.graders.checks.numerals import numbers_in

_BOXED = re.compile(r"\\boxed\s?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]{0,200}\}){0,200}+\}){1,200}+)\}")


class Number(ComparisonCheck):
    """The number equals the value. Text must hold just one number, unless `pick` says which to take."""

    check: Literal["number"]
    tolerance: float = Field(0, ge=0, description="The difference allowed, either way.")
    pick: Literal["only", "last"] = Field(
        "only", description="`last` takes the final number of a worked answer, or the one in its last `\\boxed{}`."
    )

    def wanted(self, value: Any) -> Fraction:
        if len(numbers := set(numbers_in(as_text(value)))) != 1 or (number := numbers.pop()) is None:
            raise ValueError(f"{shown(value)} is not one number")
        return number

    def compare(self, found: Any, wanted: Fraction) -> CheckResult:
        if len(numbers := self._candidates(as_text(found))) > 1:
            hint = " To take the final one, write `pick: last`." if self.pick == "only" else ""
            raise MissingValue(f"{shown(found)} holds several numbers.{hint}")
        if (number := next(iter(numbers), None)) is None:
            if found == "":
                raise MissingValue("The answer is empty.")
            raise MissingValue(f"{shown(found)} {'ends in' if self.pick == 'last' else 'holds'} no plain number.")
        margin = f" ± {self.tolerance:g}" if self.tolerance else ""
        # Fractions, so that 0.3 is within 0.1 of 0.2.
        held = abs(number - wanted) <= Fraction(str(self.tolerance))
        return CheckResult(held, f"Expected {_decimal(wanted)}{margin}, got {_decimal(number)}.")

    def _candidates(self, text: str) -> set[Fraction | None]:
        if self.pick == "only":
            return set(numbers_in(text))
        if boxed := _BOXED.findall(text):
            return set(numbers_in(boxed[-1]))
        return set(list(numbers_in(text))[-1:])


def _decimal(number: Fraction) -> Decimal:
    return Decimal(number.numerator) / number.denominator
