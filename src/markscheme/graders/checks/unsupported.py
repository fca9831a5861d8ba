from typing import Any, Literal

from pydantic import Field

from markscheme.core.errors import Pending
from markscheme.graders.base import Subject
from markscheme.graders.checks.base import Check, CheckResult
from markscheme.models.services import Services


class Unsupported(Check):
    """Stands for an assertion that could not be imported. It is pending until you replace or delete it."""

    check: Literal["unsupported"]
    reason: str = Field("", description="Why it could not be imported.")
    value: Any = Field(None, description="The assertion, for you to read.")

    async def find(self, subject: Subject, services: Services) -> CheckResult:
        raise Pending("unsupported", f"{self.reason} This grader checks nothing: replace it or delete it.".strip())
