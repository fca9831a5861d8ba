import re
from typing import Any, Literal

from pydantic import Field

from markscheme.core.jsontext import as_text
from markscheme.core.text import CJK, listed
from markscheme.graders.checks.base import CheckResult, ComparisonCheck, shown, text_of

# Chinese has no spaces, so a Chinese character beside a word does not make it part of a longer one.
_LETTER = rf"[^\W{CJK}]"


class Contains(ComparisonCheck):
    """The text holds the value, or all or any of a list of values. A list must hold it as an item."""

    check: Literal["contains"]
    match: Literal["all", "any"] = Field("all", description="How many of several values must be there.")
    ignore_case: bool = Field(False, description="Upper and lower case are the same.")
    whole_word: bool = Field(False, description="Part of a longer word does not count.")

    def wanted(self, value: Any) -> list[str]:
        pieces = ["" if item is None else as_text(item) for item in (value if isinstance(value, list) else [value])]
        if not pieces or not all(pieces):
            raise ValueError("it is empty, and every answer contains nothing")
        return pieces

    def compare(self, found: Any, wanted: list[str]) -> CheckResult:
        present = [piece for piece in wanted if self._holds(found, piece)]
        if len(present) == len(wanted) or (present and self.match == "any"):
            return CheckResult(True, f"It contains {listed([shown(piece) for piece in present])}.")
        return CheckResult(False, f"It lacks {listed([shown(piece) for piece in wanted if piece not in present])}.")

    def _holds(self, found: Any, piece: str) -> bool:
        fold = str.casefold if self.ignore_case else str
        if isinstance(found, list):
            return fold(piece) in (fold(as_text(item)) for item in found)
        text, piece = fold(text_of(found)), fold(piece)
        if not self.whole_word:
            return piece in text
        before = f"(?<!{_LETTER})" if re.match(_LETTER, piece[0]) else ""
        after = f"(?!{_LETTER})" if re.match(_LETTER, piece[-1]) else ""
        return re.search(before + re.escape(piece) + after, text) is not None
