"""Checks on the text of an answer: its phrases, a pattern, and its length."""

import re
from typing import Any, ClassVar, Literal, Self

import regex
from pydantic import Field, model_validator

from markscheme.core.jsontext import as_text
from markscheme.core.patterns import compiled, find_all
from markscheme.core.text import CJK, count_words, listed, normalized
from markscheme.graders.base import Subject
from markscheme.graders.checks.base import (
    CheckResult,
    ComparisonCheck,
    ValueCheck,
    require_bounds,
    shown,
    text_of,
    within,
)
from markscheme.models.services import Services

# Chinese and Thai have no spaces, so one of their characters beside a word does not make it part of a longer one.
# The `regex` package counts accents and vowel signs as letters, and `re` does not.
_LETTER = rf"[^\W{CJK}\u0e00-\u0eff\ufe00-\ufe0f]"
_IS_LETTER = regex.compile(_LETTER).match
# A digit is not a whole word where a decimal point or a thousands separator joins it to more.
_NUMBER_BEFORE = re.compile(r"(?:\d[.．]|(?<![^\s(（$=])\.)\Z")
_NUMBER_AFTER = re.compile(r"[.．]\d")
_GROUP_BREAK = re.compile(r"(?<=\d),\d{3}(?!\d)")


class Contains(ComparisonCheck):
    """The text holds the value, or all or any of a list of values. A list must hold it as an item."""

    reads_text: ClassVar[bool] = True

    check: Literal["contains"]
    match: Literal["all", "any"] = Field("all", description="How many of several values must be there.")
    ignore_case: bool = Field(False, description="Upper and lower case are the same.")
    whole_word: bool = Field(False, description="Part of a longer word or number does not count.")

    @property
    def expects_a_list(self) -> bool:
        return self.negate or self.match == "any"

    def wanted(self, value: Any) -> list[str]:
        pieces = ["" if item is None else as_text(item) for item in (value if isinstance(value, list) else [value])]
        if not pieces and self.negate:
            return []  # nothing is forbidden
        if not pieces or not all(pieces):
            raise ValueError("it is empty, and every answer contains nothing")
        return pieces

    def compare(self, found: Any, wanted: list[str]) -> CheckResult:
        if not wanted:
            return CheckResult(False, "Nothing is forbidden.")
        if isinstance(found, list):
            items = {self._folded(as_text(item)) for item in found}
            present = [piece for piece in wanted if self._folded(piece) in items]
        else:
            text = self._folded(text_of(found))
            present = [piece for piece in wanted if self._holds(text, self._folded(piece))]
        if len(present) == len(wanted) or (present and self.match == "any"):
            return CheckResult(True, f"It contains {listed([shown(piece) for piece in present])}.")
        return CheckResult(False, f"It lacks {listed([shown(piece) for piece in wanted if piece not in present])}.")

    def _folded(self, text: str) -> str:
        return normalized(text, self.ignore_case)

    def _holds(self, text: str, piece: str) -> bool:
        start = text.find(piece)
        while start >= 0 and self.whole_word and not _stands_alone(text, start, start + len(piece)):
            start = text.find(piece, start + 1)
        return start >= 0


def _stands_alone(text: str, start: int, end: int) -> bool:
    if any(0 < edge < len(text) and _IS_LETTER(text[edge - 1]) and _IS_LETTER(text[edge]) for edge in (start, end)):
        return False
    joined_before = _NUMBER_BEFORE.search(text, max(0, start - 2), start) or _GROUP_BREAK.match(text, start - 1)
    joined_after = _NUMBER_AFTER.match(text, end) or _GROUP_BREAK.match(text, end)
    return not ((text[start].isdigit() and joined_before) or (text[end - 1].isdigit() and joined_after))


# A pattern that asks for a carriage return or a combining accent must see the text before it is normalized.
_CODE_POINT = re.compile(r"\\(?:r|x0[dD]|u03[0-6]|p\{M)")


class Regex(ComparisonCheck):
    """The regular expression matches somewhere in the text."""

    reads_text: ClassVar[bool] = True

    check: Literal["regex"]
    ignore_case: bool = Field(False, description="Upper and lower case are the same.")

    def wanted(self, value: Any) -> str:
        if isinstance(value, list | dict):
            raise ValueError("it should be one pattern; in YAML, put it in single quotes")
        if value in (None, ""):
            raise ValueError("it is empty, and so matches every answer")
        return compiled(normalized(as_text(value).replace("\r", r"\r")), self.ignore_case).pattern

    def compare(self, found: Any, wanted: str) -> CheckResult:
        text = text_of(found)
        if _CODE_POINT.search(wanted):
            text = as_text(found)
        for match in find_all(wanted, text, self.ignore_case, most=1):
            return CheckResult(True, f"{shown(match[0])} matches {shown(wanted)}.")
        return CheckResult(False, f"Nothing matches {shown(wanted)}.")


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
