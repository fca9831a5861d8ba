"""`of` on a judged grader: the text that the judge is given as the answer."""

from collections.abc import Collection
from functools import lru_cache
from typing import Annotated

from pydantic import Field

from markscheme.core.templates import Expression
from markscheme.core.traces import transcript_of
from markscheme.graders.base import Subject
from markscheme.graders.checks.base import ValueCheck, text_of

Of = Annotated[Expression, Field(description="The expression to judge in place of the answer, such as `transcript`.")]


def judged_text(of: str, subject: Subject) -> str:
    """Raises MissingValue or Pending, as a check with this `of` would."""
    if of == "answer":
        return subject.attempt.answer
    if of == "trace":
        return transcript_of(subject.attempt)
    return text_of(_reader(of).found(subject))


def check_names(of: str, fields: Collection[str]) -> None:
    """Raises Invalid for a typo."""
    _reader(of).check_fields(fields)


def about(of: str) -> str:
    """Added to the question that a person is asked."""
    return "" if of == "answer" else f"\nThis is asked about `{of}`."


@lru_cache(1024)
def _reader(of: str) -> ValueCheck:
    return ValueCheck(check="of", of=of)
