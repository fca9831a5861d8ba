import ast
import contextlib
import json
import re
from collections.abc import Collection, Iterator
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from markscheme.core.jsontext import load_fenced
from markscheme.core.text import listed, normalized, shorten
from markscheme.graders.checks.base import CheckResult, ComparisonCheck, MissingValue, shown

_BULLET = re.compile(
    r"^[ \t]*(?:[-*+][ \t]|[•·●・①-⑳]|\d{1,3}[.)][ \t]|\d{1,3}[.．](?=[^\x00-\x7f])|[(（]?\d{1,3}[)）]|\d{1,3}、(?!\d)"
    r"|[一二三四五六七八九十]{1,3}、(?![一二三四五六七八九十](?:、|$)))[ \t]*",
    re.MULTILINE,
)
_SEPARATOR = re.compile(r"[,，、;；。]")
_LAST_AND = re.compile(r"\s(?:and|&)\s|以及|[和与及]")
_WRAPPED = re.compile(r"\*\*(.+)\*\*|`(.+)`|\"(.+)\"|“(.+)”|'(.+)'")
_QUOTED_LIST = re.compile(r"\[\s*+(?:(?:'[^'\\\n]*+'|\"[^\"\\\n]*+\")\s*+(?:,\s*+|(?=\])))++\]")  # as Python prints one


class _OfSets(ComparisonCheck):
    reads_text: ClassVar[bool] = True

    def wanted(self, value: Any) -> set[str]:
        return _members(value)

    def compare(self, found: Any, wanted: set[str]) -> CheckResult:
        if isinstance(found, str) and not found.strip():
            raise MissingValue("The answer is empty.")  # silence is not a claim that the set is empty
        try:
            got = _members(found, wanted)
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


def _members(value: Any, known: Collection[str] = ()) -> set[str]:
    """Text can often be split in several ways. Where one way gives an item that is `known`, that way is taken."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError, SyntaxError):
            parsed = ast.literal_eval(value.strip()) if _QUOTED_LIST.fullmatch(value.strip()) else load_fenced(value)
            if isinstance(parsed, list):
                return _members(parsed)
        return {_member(item) for item in _items(normalized(value), known) if item}
    if isinstance(value, int | float) and not isinstance(value, bool):
        return {_member(value)}  # a spreadsheet cell that lists one number
    if not isinstance(value, list):
        raise ValueError(f"{shown(value)} is not a list")
    return {_member(item) for item in value}


def _items(text: str, known: Collection[str]) -> Iterator[str]:
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if len(lines) > 1 and lines[0].endswith((":", "：")) and lines[0] not in known:
        del lines[0]  # it introduces the list
    for line in lines:
        bullet = None if line in known else _BULLET.match(line)
        # On one line, `1、苹果` may be the two items 1 and 苹果.
        if bullet and (len(lines) > 1 or bullet[0].rstrip("、") not in known):
            line = line[bullet.end() :]
        yield from _split(line, known, keep_whole=bool(bullet) and len(lines) > 1)


def _split(line: str, known: Collection[str], keep_whole: bool) -> list[str]:
    """The items of one line. Parts that together spell a known item, such as `Paris, France`, stay together."""
    breaks = [found.start() for found in _SEPARATOR.finditer(line)]
    starts = [0, *(at + 1 for at in breaks)]
    ends = [*breaks, len(line)]
    widest = 1 + max((len(_SEPARATOR.findall(item)) for item in known), default=0)
    items = []
    first = 0
    while first < len(starts):
        spans = range(min(first + widest, len(ends)) - 1, first, -1)
        last = next((at for at in spans if _tidy(line[starts[first] : ends[at]], known) in known), first)
        item = _tidy(line[starts[first] : ends[last]], known)
        first = last + 1
        items += _without_and(item, known)
    if keep_whole and not any(item in known for item in items):
        return [_tidy(line.rstrip(",，;；"), known)]
    return items


def _without_and(item: str, known: Collection[str]) -> list[str]:
    parts = [_tidy(part, known) for part in _LAST_AND.split(f" {item}", maxsplit=1)]
    return parts if item not in known and any(part in known for part in parts) else [item]


def _tidy(item: str, known: Collection[str]) -> str:
    """Without the full stop of its sentence, or quotes or bold type around it. `U.S.` keeps its stop."""
    item = item.strip()
    if item not in known and (item[:-1] in known or not re.search(r"(?:\b\w\.){2}$", item[-5:])):
        item = item.removesuffix(".").removesuffix("。") or item
    if item not in known and (wrapped := _WRAPPED.fullmatch(item)):
        item = next(filter(None, wrapped.groups()))
    return f"{item}." if item not in known and f"{item}." in known else item


def _member(item: Any) -> str:
    if isinstance(item, float) and item.is_integer():
        item = int(item)
    if not isinstance(item, str):
        return normalized(json.dumps(item, ensure_ascii=False, sort_keys=True))
    return re.sub(r"^(-?\d+)\.0$", r"\1", normalized(item).strip())
