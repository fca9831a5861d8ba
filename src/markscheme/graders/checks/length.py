from typing import Literal, Self

from pydantic import Field, model_validator

from markscheme.core.text import count_words
from markscheme.graders.base import Subject
from markscheme.graders.checks.base import CheckResult, ValueCheck, require_bounds, text_of, within
from markscheme.models.services import Services


class Length(ValueCheck):
    """The length is within bounds. Each Chinese character is a word; a list is as long as its items."""

    check: Literal["length"]
    min: int | None = Field(None, ge=0, description="The least that passes.")
    max: int | None = Field(None, ge=0, description="The most that passes.")
    unit: Literal["characters", "words"] = Field("characters", description="What is counted.")

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        require_bounds(self.min, self.max)
        return self

    async def find(self, subject: Subject, services: Services) -> CheckResult:
        found = self.found(subject)
        if isinstance(found, list):
            return within(len(found), self.min, self.max, "item")
        text = text_of(found).strip()
        count = count_words(text) if self.unit == "words" else len(text)
        return within(count, self.min, self.max, self.unit.removesuffix("s"))
