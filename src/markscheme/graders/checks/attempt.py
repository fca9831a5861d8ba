"""Checks that do not read the answer: its time, its cost, whether it is complete, and one that was not imported."""

from typing import Any, Literal

from pydantic import Field

from markscheme.core.errors import Pending
from markscheme.graders.base import Subject
from markscheme.graders.checks.base import Check, CheckResult
from markscheme.models.services import Services


class Latency(Check):
    """The answer took at most this long."""

    check: Literal["latency"]
    max: float = Field(ge=0, description="Milliseconds.")

    async def find(self, subject: Subject, services: Services) -> CheckResult:
        took = subject.attempt.latency_ms
        if took is None:
            raise Pending("not_measured", "The attempt has no latency. Give its record a `latency_ms`.")
        return CheckResult(took <= self.max, f"It took {took:,.0f} ms; the limit is {self.max:,g} ms.")


class Cost(Check):
    """The answer cost at most this much."""

    check: Literal["cost"]
    max: float = Field(ge=0, description="US dollars.")

    async def find(self, subject: Subject, services: Services) -> CheckResult:
        cost = subject.attempt.cost
        if cost is None:
            raise Pending("not_measured", "The attempt's cost is not known. Give the model a `price`.")
        return CheckResult(cost <= self.max, f"It cost ${cost:g}; the limit is ${self.max:g}.")


class Completeness(Check):
    """Whether the answer was cut off, as the variant recorded it."""

    check: Literal["completeness"]
    value: Literal["complete", "partial"] = Field("complete", description="The state that passes.")

    @property
    def names_read(self) -> set[str]:
        return {"completeness"}

    async def find(self, subject: Subject, services: Services) -> CheckResult:
        state = subject.attempt.completeness
        return CheckResult(state == self.value, f"The answer is {state}.")


class Unsupported(Check):
    """Stands for an assertion that could not be imported. It is pending until you replace or delete it."""

    check: Literal["unsupported"]
    reason: str = Field("", description="Why it could not be imported.")
    value: Any = Field(None, description="The assertion, for you to read.")

    async def find(self, subject: Subject, services: Services) -> CheckResult:
        raise Pending("unsupported", f"{self.reason} This grader checks nothing: replace it or delete it.".strip())
