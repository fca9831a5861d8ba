from typing import Literal

from pydantic import Field

from markscheme.graders.base import Subject
from markscheme.graders.checks.base import Check, CheckResult
from markscheme.models.services import Services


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
