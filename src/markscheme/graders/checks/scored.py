"""What checks that give a score from 0 to 1 share."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from markscheme.graders.checks.base import ComparisonCheck


class ScoredCheck(ComparisonCheck):
    gives_number: ClassVar[bool] = True

    pass_at: float | None = Field(None, ge=0, le=1, description="The lowest score that passes.")

    @model_validator(mode="after")
    def _has_a_threshold(self) -> Self:
        if self.pass_at is None and (self.negate or self.red_line):
            raise ValueError("`red_line` and `negate` need `pass_at`, or nothing ever passes or fails")
        return self
