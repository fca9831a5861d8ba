import contextlib
import json
import re
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from markscheme.core.jsontext import load_fenced
from markscheme.core.text import listed, shorten
from markscheme.graders.checks.base import CheckResult, ComparisonCheck, MissingValue, shown

_BULLET = re.compile(r"^[ \t]*(?:[-*•]|\d{1,3}[.)])[ \t]+", re.MULTILINE)


class _OfSets(ComparisonCheck):
    def wanted(self, value: Any) -> set[str]:
        return _members(value)

    def compare(self, found: Any, wanted: set[str]) -> CheckResult:
        if isinstance(found, str) and not found.strip():
            raise MissingValue("The answer is empty.")  # silence is not a claim that the set is empty
        try:
            got = _members(found)
        except ValueError as error:
            raise MissingValue(f"{error}.") from None
        differences = [
            f"{label}: {listed([shorten(item, 40) for item in sorted(items)])}."
            for label, items in (("Missing", wanted - got), ("Extra", got - wanted))
            if items
        ]
        return CheckResult(self.result(got, wanted), " ".join(differences) or "The sets are equal.")

    def result(self, got: set[str], wanted: set[str]) -> bool | float:
        raise NotImplementedError


class Set(_OfSets):
    """The two have the same members, in any order. Text is a JSON list, or items on lines or between commas."""

    check: Literal["set"]
    match: Literal["equal", "subset", "superset"] = Field("equal", description="What the answer must be of the value.")

    def result(self, got: set[str], wanted: set[str]) -> bool:
        return {"equal": got == wanted, "subset": got <= wanted, "superset": got >= wanted}[self.match]


class SetF1(_OfSets):
    """The F1 score of the answer's set against the value. Two empty sets score 1."""

    gives_number: ClassVar[bool] = True

    check: Literal["set_f1"]
    pass_at: float | None = Field(None, ge=0, le=1, description="The lowest score that passes.")

    @model_validator(mode="after")
    def _decides_if_it_must(self) -> Self:
        if (self.red_line or self.negate) and self.pass_at is None:
            raise ValueError("`red_line` and `negate` need `pass_at`, or nothing ever passes or fails")
        return self

    def result(self, got: set[str], wanted: set[str]) -> float:
        return 2 * len(got & wanted) / (len(got) + len(wanted)) if got or wanted else 1.0


def _members(value: Any) -> set[str]:
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            if isinstance(parsed := load_fenced(value), list):
                return _members(parsed)
        return {item.strip() for item in re.split(r"[,，、;；。\n]", _BULLET.sub("", value)) if item.strip()}
    if isinstance(value, int | float) and not isinstance(value, bool):
        return {_member(value)}  # a spreadsheet cell that lists one number
    if not isinstance(value, list):
        raise ValueError(f"{shown(value)} is not a list")
    return {_member(item) for item in value}


def _member(item: Any) -> str:
    if isinstance(item, float) and item.is_integer():
        item = int(item)
    return item.strip() if isinstance(item, str) else json.dumps(item, ensure_ascii=False, sort_keys=True)
