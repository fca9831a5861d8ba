"""The one parser of judges' replies. It would rather give up than guess."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from markscheme.core.jsontext import load_at

Label = str | int
Choices = Mapping[str, Sequence[Label]]  # each key that the reply must have, and its allowed values

_OBJECT = re.compile(r'\{\s*"')
_GAP = re.compile(r"[\s,:]*")
_MOST_OBJECTS = 200  # keeps a reply full of braces from taking quadratic time
_NUMBER = r"(-?\d{1,9}(?:\.\d+)?)(?:\s{0,3}(?:/|out of)\s{0,3}(\d{1,9}))?"
_HEDGE = re.compile(r"\s*分?\s*(?:[-–~～,，]|or|to|或者?|到|至)\s*\d|\s*[%？?]", re.IGNORECASE)
_POINTS = re.compile(rf"(?<![\d.]){_NUMBER}\s{{0,3}}分(?![钟鐘之析类别])")
_DOUBTFUL_BEFORE = re.compile(r"(?:\d\s*(?:[-–~～]|或者?|到|至)|[扣减加]了?|不[是给到够值能]{1,2})\s*$")


class Unreadable(ValueError):
    problem = "unreadable_reply"


@dataclass(frozen=True)
class Reading:
    labels: dict[str, Label]
    fields: dict[str, Any] = field(default_factory=dict)
    offsets: dict[str, int] = field(default_factory=dict)  # where each label begins in the reply
    recovered: bool = False  # it was a labelled score in prose, not JSON

    @property
    def reason(self) -> str:
        return str(self.fields.get("reason") or "")


def read_reply(reply: str, choices: Choices) -> Reading:
    start = _after_thinking(reply)
    objects = list(_objects(reply, start))
    readings = [_reading(members, choices) for members in objects if any(m[0] in choices for m in members)]
    if readings:
        if any(reading.labels != readings[0].labels for reading in readings):
            raise Unreadable("it holds verdicts that disagree")
        return readings[-1]
    if any(key == "reason" for members in objects for key, _, _ in members):
        raise Unreadable(f"its JSON has no `{next(iter(choices))}`")
    return _recover(reply, start, choices)


def schema_for(choices: Choices, texts: Sequence[str] = ("reason",)) -> dict[str, Any]:
    """A flat schema with the reason first, so that the model thinks before it decides."""
    properties: dict[str, Any] = {key: {"type": "string"} for key in texts}
    for key, labels in choices.items():
        properties[key] = {"type": "integer" if isinstance(labels[0], int) else "string", "enum": list(labels)}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _after_thinking(reply: str) -> int:
    opening = reply.lstrip()
    if opening.startswith(("{", "```")):
        return 0  # any </think> is then quoted in the reason
    if closed := re.search(r"</think(?:ing)?>", reply):
        return closed.end()
    if opening.startswith(("<think>", "<thinking>")):
        raise Unreadable("it ends while the judge is still thinking")
    return 0


def _objects(reply: str, position: int) -> Iterator[list[tuple[str, Any, int]]]:
    """Each outermost JSON object, as its members: key, value, and where the value begins."""
    for _ in range(_MOST_OBJECTS):
        if not (opened := _OBJECT.search(reply, position)):
            return
        try:
            _, position = load_at(reply, opened.start())
        except ValueError:
            position = opened.end()
            continue
        members, cursor = [], opened.end() - 1
        while reply[cursor] != "}":
            key, cursor = load_at(reply, cursor)
            begins = _skip(reply, cursor)
            value, cursor = load_at(reply, begins)
            members.append((key, value, begins))
            cursor = _skip(reply, cursor)
        yield members
    raise Unreadable("it holds too many pieces of JSON")


def _skip(reply: str, position: int) -> int:
    gap = _GAP.match(reply, position)
    return gap.end() if gap else position


def _reading(members: list[tuple[str, Any, int]], choices: Choices) -> Reading:
    labels: dict[str, Label] = {}
    offsets = {}
    for key, value, begins in members:
        if key in choices:
            label = _label(value, choices[key], key)
            if labels.setdefault(key, label) != label:
                raise Unreadable(f"it gives `{key}` twice")
            offsets[key] = begins + (1 + len(value) - len(value.lstrip()) if isinstance(value, str) else 0)
    if missing := [key for key in choices if key not in labels]:
        raise Unreadable(f"its JSON has no `{missing[0]}`")
    return Reading(labels, {key: value for key, value, _ in members}, offsets)


def _label(value: Any, allowed: Sequence[Label], key: str) -> Label:
    text = "" if isinstance(value, bool) else str(value).strip().lower().removesuffix(".0")
    for label in allowed:
        if text == str(label):
            return label
    raise Unreadable(f"`{key}` is {json.dumps(value, ensure_ascii=False)[:60]}, not one of {list(allowed)}")


def _recover(reply: str, start: int, choices: Choices) -> Reading:
    labels, offsets = {}, {}
    for key, allowed in choices.items():
        found = list(islice(_labelled(reply, start, key, allowed, alone=len(choices) == 1), _MOST_OBJECTS))
        values = {_label(match[1], allowed, key) for match in found}
        if len(values) != 1 or len(found) == _MOST_OBJECTS:
            raise Unreadable(f"it gives {'more than one' if values else 'no'} `{key}`")
        labels[key], offsets[key] = values.pop(), found[-1].start(1)
    return Reading(labels, {"reason": reply[start:].strip()}, offsets, recovered=True)


def _labelled(reply: str, start: int, key: str, allowed: Sequence[Label], alone: bool) -> Iterator[re.Match[str]]:
    numeric = isinstance(allowed[0], int)
    # In broken JSON only the key itself counts: "score: 5" inside the reason may be a quotation.
    broken = '"reason"' in reply[start:]
    names = re.escape(key) + ("|rating|分数|评分|得分|打分" if alone and numeric and not broken else "")
    name = f'"{names}"' if broken else rf"(?<![A-Za-z_])(?:{names})[*'\"]{{0,2}}"
    value = _NUMBER if numeric else r"([A-Za-z_]+)(?=[*'\"]{0,2}[ \t]{0,3}(?:$|[\n.。,，}]))"
    matches = list(re.compile(rf"{name}\s{{0,3}}[:：=][\s*'\"]{{0,6}}{value}", re.IGNORECASE).finditer(reply, start))
    if alone and numeric and not broken:
        points = _POINTS.finditer(reply, start)
        matches += [match for match in points if not re.search(r"满分[为是：:\s]*$", _before(match))]
    for match in matches:
        if numeric and (_HEDGE.match(reply, match.end()) or _DOUBTFUL_BEFORE.search(_before(match))):
            raise Unreadable(f"its `{key}` is not one plain number")
        if numeric and match[2] and int(match[2]) != max(map(int, allowed)):
            raise Unreadable(f"its `{key}` is out of {match[2]}, which is another scale")
        yield match


def _before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - 8) : match.start()]
