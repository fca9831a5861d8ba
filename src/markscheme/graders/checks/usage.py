"""Limits on the time and the money that one answer took."""

from typing import Literal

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
        if (took := subject.attempt.latency_ms) is None:
            raise Pending("not_measured", "The attempt has no latency. Give its record a `latency_ms`.")
        return CheckResult(took <= self.max, f"It took {took:,.0f} ms; the limit is {self.max:,g} ms.")


class Cost(Check):
    """The answer cost at most this much."""

    check: Literal["cost"]
    max: float = Field(ge=0, description="US dollars.")

    async def find(self, subject: Subject, services: Services) -> CheckResult:
        if (cost := subject.attempt.cost) is None:
            raise Pending("not_measured", "The attempt's cost is not known. Give the model a `price`.")
        return CheckResult(cost <= self.max, f"It cost ${cost:g}; the limit is ${self.max:g}.")
