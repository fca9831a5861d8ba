"""Checks of equality: loose, exact, and of a class."""

import contextlib
import dataclasses
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from markscheme.core.jsontext import as_text, digest, load_fenced, loads
from markscheme.core.plan import MetricSpec
from markscheme.core.text import normalized
from markscheme.core.values import Judgment
from markscheme.graders.base import Scope, Subject
from markscheme.graders.checks.base import CheckResult, ComparisonCheck, MissingValue, same, shown
from markscheme.models.services import Services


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


_LONGEST_NAME = 60


class LabelCheck(Equals):
    """`equals` for a class. It adds a confusion matrix and the metric `NAME.macro_f1`."""

    check: Literal["label"]  # type: ignore[assignment]

    @model_validator(mode="after")
    def _not_negated(self) -> Self:
        if self.negate:
            raise ValueError("a class cannot be negated. Use `check: equals`")
        return self

    def measures(self, name: str) -> dict[str, MetricSpec]:
        return {name: MetricSpec(breakdown="classes")}

    def aggregates(self, name: str) -> dict[str, MetricSpec]:
        return {f"{name}.macro_f1": MetricSpec(aggregation="macro_f1", per_attempt=name)}

    async def grade(self, scope: Scope, subject: Subject, services: Services) -> list[Judgment]:
        (judgment,) = await super().grade(scope, subject, services)
        expected = given = self._name(self.value_for(subject))
        if judgment.outcome != "pass":
            try:
                given = self._name(self.found(subject))
            except MissingValue:
                given = ""
            given += " (wrong)" if given == expected else ""  # the text "1" where the number 1 is expected
        return [dataclasses.replace(judgment, detail={"expected": expected, "given": given})]

    def _name(self, value: Any) -> str:
        name = as_text(self._plain(value)).strip()
        return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}… {digest(name)[:6]}"
