"""An extracted object against the expected one, field by field."""

import contextlib
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from markscheme.core.jsontext import load_fenced
from markscheme.core.plan import MetricSpec
from markscheme.core.templates import Expression
from markscheme.core.text import counted, listed
from markscheme.graders.base import Subject
from markscheme.graders.checks.base import CheckResult, MissingValue, ScoredCheck, shown
from markscheme.graders.checks.equals import Equals

_ABSENT = object()


class Fields(ScoredCheck):
    """The share of the expected object's fields that are right. Each is compared as `equals` does."""

    check: Literal["fields"]
    of: Expression = Field("output", description="The expression that gives the object.")
    ignore_case: bool = Field(False, description="Upper and lower case are the same.")

    def measures(self, name: str) -> dict[str, MetricSpec]:
        return {name: MetricSpec(direction="lower" if self.negate else "higher", breakdown="fields")}

    def wanted(self, value: Any) -> dict[str, Any]:
        value = _parsed(value)
        if not isinstance(value, dict) or not value:
            raise ValueError(f"{shown(value)} should be an object with at least one field")
        return value

    def found(self, subject: Subject) -> Any:
        try:
            value = _parsed(super().found(subject))
        except MissingValue as missing:  # every field is then wrong, and counts against its own accuracy
            return missing
        return value if isinstance(value, dict) else MissingValue(f"{shown(value)} is not an object.")

    def compare(self, found: Any, wanted: dict[str, Any]) -> CheckResult:
        equals = Equals(check="equals", ignore_case=self.ignore_case)
        right: dict[str, bool] = {}
        faults = []
        for name, got, expected in _pairs(found, wanted):
            held = got is not _ABSENT and bool(equals.compare(got, expected).result)
            right[name] = held and right.get(name, True)
            if not held:
                faults.append(
                    f"`{name}` is " + ("missing" if got is _ABSENT else f"{shown(got)}, not {shown(expected)}")
                )
        reason = f"{sum(right.values())} of {counted(len(right), 'field')} right"
        reason = str(found) if isinstance(found, MissingValue) else f"{reason}{': ' * bool(faults)}{listed(faults)}."
        return CheckResult(sum(right.values()) / len(right), reason, detail={"fields": right})


def _pairs(found: Any, wanted: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each expected field's name, with both values. A nested object's fields are named `address.city`."""
    for key, expected in wanted.items():
        got = found.get(str(key), _ABSENT) if isinstance(found, dict) else _ABSENT
        if isinstance(expected, dict) and expected:
            yield from _pairs(got, expected, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", got, expected


def _parsed(value: Any) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return load_fenced(value)
    return value
