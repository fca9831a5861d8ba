"""The named rules in one cell of a table: `**Required**`, then `· **R1 title** — Criterion: text`."""

import re
from dataclasses import dataclass
from typing import Any

from markscheme.core.settings import Invalid
from markscheme.core.text import shorten

_KINDS = {"R": "must", "X": "must_not", "F": "states"}
_FORM = "Write each rule as `**R1 title**: text` (R must, X must not, F a fact), with <br> between rules."

_BULLET = r"(?P<bullet>[·•・]|[-*+](?=\s)|\d{1,2}[.)、])?\s*"
_NAME = r"(?P<name>[RXF]\d{1,4}[a-z]?)(?![A-Za-z0-9])"
_DASH = r"(?:[—–]+|-+(?=\s)|[:：])"
_LABEL = (
    r"(?:\*\*)?(?:判定(?:标准|动作|条件|规则)?|判断标准|标准|判据"
    r"|(?i:(?:(?:pass|fail|judging|grading|judge?ment) )?(?:criterion|criteria|standard|rule|action|test|check)))"
    r"(?:\*\*[:：]|[:：](?:\*\*(?=\s))?)"
)
_RULE_STARTS = (
    re.compile(rf"{_BULLET}\*\*{_NAME}[^*]{{0,200}}\*\*\s*(?:[(（][^()（）]{{0,40}}[)）]\s*(?={_DASH}))?{_DASH}?\s*"),
    re.compile(rf"{_BULLET}{_NAME}(?:[^—–:：]{{0,40}}{_DASH}\s*(?={_LABEL})|\s*{_DASH}\s*)"),
)
_LEADING_LABEL = re.compile(rf"^{_LABEL}\s*")
# A rule's name in bold with a dash or colon after it, wherever it stands.
NAMED_RULE = re.compile(rf"\*\*[RXF]\d{{1,4}}(?![A-Za-z0-9])[^*]{{0,200}}(?:\*\* ?{_DASH}|[:：]\*\*)")
_LIKE_A_RULE = re.compile(rf"{_BULLET}(?:\*\*[A-Za-z] ?\d|[RXF]\d{{1,4}}\s)")
_BREAK = re.compile(r"(`[^`]*`)|<br ?/?>", re.IGNORECASE)
_ANY_BULLET = re.compile(_BULLET)

_SECTION = (
    r"(?:必选项?|必须|必需|边界|红线|禁止|required|requirements?|must(?: not)?|mandatory|boundary|boundaries"
    r"|red lines?|forbidden|prohibited|limits|facts)"
)
_KNOWN_HEADING = re.compile(rf"[#*_\s【\[]*{_SECTION}[*_\s】\]:：]*(?:[(（][^()（）]*[)）][*_:：]*)?", re.IGNORECASE)
_ANY_HEADING = re.compile(r"(?:\*\*[^*.。!?！？]{1,40}\*\*|__[^_]{1,40}__|【[^】]{1,20}】)[:：]?|#{1,6} .{1,40}")
_OPTIONAL = re.compile(r"[#*_\s【]*(?:可选项?|加分项?|optional|bonus|nice to have)[*_\s】:：]*", re.IGNORECASE)
# Where a <br> was left out: before a bulleted rule, or between a full stop and a heading.
_UNBROKEN = re.compile(
    rf"(?=[·•] ?\*\*[RXF]\d)|(?<=[.。;；!！?？])(?= ?\*\*{_SECTION}[:：]?\*\*[:：]? ?(?:$|[·•]))", re.IGNORECASE
)


@dataclass
class _NamedRule:
    bullet: str | None
    lines: list[str]
    has_list: bool = False  # one of its lines ended in a colon, so what follows is its own


def with_criteria(data: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    """A row's data, with the cells under `keys` turned into graders."""
    if not keys:
        return data
    criteria = read_criteria("\n".join(_BREAK.sub(lambda found: found[1] or "\n", str(data[key])) for key in keys))
    graders = data.get("graders", {})
    if not isinstance(graders, dict) or criteria.keys() & graders.keys():
        raise Invalid(("graders",), "it should map names that the criteria do not use to graders.")
    return {key: value for key, value in data.items() if key not in keys} | {"graders": criteria | graders}


def has_named_rules(cell: Any) -> bool:
    return isinstance(cell, str) and any(
        _start(line.strip()) or NAMED_RULE.search(line) for line in re.split(r"\n|<br ?/?>", cell)
    )


def read_criteria(cell: str) -> dict[str, dict[str, str]]:
    """Graders by name. Every line is a heading, the start of a rule or more of one; anything else raises Invalid."""
    lines = [part.strip() for line in cell.split("\n") for part in _UNBROKEN.split(line) if part.strip()]
    rules: dict[str, _NamedRule] = {}
    current: _NamedRule | None = None
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if start := _start(line):
            if start["name"] in rules:
                raise Invalid((), f"two rules are called {start['name']}. Give each its own number.")
            current = rules[start["name"]] = _NamedRule(start["bullet"], [])
            _extend(current, line[start.end() :])
        elif _OPTIONAL.fullmatch(line):
            raise Invalid((), f"the rules under “{line}” would all be required. Move them to a rubric or the notes.")
        elif _is_heading(line, following, current):
            current = None
        elif current and _continues(current, line):
            _extend(current, line)
        else:
            raise Invalid((), f"“{shorten(line, 60)}” cannot be read as a rule. {_FORM}")
    if not rules:
        raise Invalid((), f"the cell has no rule. {_FORM}")
    for name, rule in rules.items():
        if not rule.lines:
            raise Invalid((), f"the rule {name} has no text. {_FORM}")
    return {name: {_KINDS[name[0]]: "\n".join(rule.lines)} for name, rule in rules.items()}


def _start(line: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.match(line) for pattern in _RULE_STARTS)), None)


def _is_heading(line: str, following: str, current: _NamedRule | None) -> bool:
    if _KNOWN_HEADING.fullmatch(line) and not line.startswith("* "):
        return True
    awaited = current is not None and (not current.lines or current.lines[-1].endswith((":", "：")))
    return bool(_ANY_HEADING.fullmatch(line) and not _LIKE_A_RULE.match(line) and _start(following) and not awaited)


def _continues(rule: _NamedRule, line: str) -> bool:
    """Not if it could as well be a rule or a heading that is written wrongly."""
    if _LIKE_A_RULE.match(line):
        return False
    if rule.has_list and not line.startswith(("·", "•")):
        return True
    bullet = found["bullet"] if (found := _ANY_BULLET.match(line)) else None
    return not _ANY_HEADING.fullmatch(line) and (bullet is None or bullet != rule.bullet)


def _extend(rule: _NamedRule, text: str) -> None:
    if not rule.lines:
        text = _LEADING_LABEL.sub("", text)
    if inner := NAMED_RULE.search(text):
        raise Invalid((), f"“{inner[0]}” stands in the middle of another rule. Put <br> before it.")
    if text:
        rule.lines.append(text)
        rule.has_list |= text.endswith((":", "："))
