"""A class against the expected one."""

import dataclasses
from typing import Any, Literal, Self

from pydantic import model_validator

from markscheme.core.jsontext import as_text, digest
from markscheme.core.plan import MetricSpec
from markscheme.core.values import Judgment
from markscheme.graders.base import Scope, Subject
from markscheme.graders.checks.base import MissingValue
from markscheme.graders.checks.equals import Equals
from markscheme.models.services import Services

_LONGEST_NAME = 60


class Label(Equals):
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
