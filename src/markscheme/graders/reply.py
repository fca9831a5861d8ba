"""The one parser of judges' replies. It would rather give up than guess."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from markscheme.core.jsontext import LENIENT, as_text, load_at

Label = str | int
Choices = Mapping[str, Sequence[Label]]  # each key that the reply must have, and its allowed values
Member = tuple[str, Any, int]  # of a JSON object: the key, the value, and where the value begins

_OBJECT = re.compile(r'\{\s*"')
_GAP = re.compile(r"[\s,:]*")
_MOST_OBJECTS = 200  # keeps a reply full of braces from taking quadratic time
_REASON_KEYS = ("reason", "reasoning", "explanation", "理由")
_NUMBER = r"(-?\d{1,9}(?:\.\d+)?)(?:[ 分*]{0,4}[(（，,]? ?(?:/|out of|of|满分[为是]?) {0,3}(\d{1,9}))?"
_WORD = r"([A-Za-z_]+)"
_WORD_ENDS = re.compile(r"[*'\"\]]{0,2}[ \t]{0,3}(?:$|[\r\n.。}]|[,，]\s*[\"'}])")
_HEDGE = re.compile(
    r" *+分? *+(?:(?:[-–~～,，]|or|to|或者?|到|至) *\d|[%？?]|以[上下]|左右)|[A-Za-z\d+½]", re.IGNORECASE
)
_POINTS = re.compile(rf"(?<![\d.第]){_NUMBER}\s{{0,3}}分(?![钟鐘之析类别制句成贝])")
_TOP = re.compile(r"满分[为是：:\s]*(\d{1,9})|(\d{1,9})\s?分制")
_DOUBTFUL_BEFORE = re.compile(
    r"(?:\d *(?:[-–~～]|或者?|到|至)|[扣减加][了掉去]?"
    r"|(?:[不未没]|无法|难以)[是给到够值能应该足达得有以]{0,3}|[高低]于|超过) *$"
)
_LIST_ITEM = re.compile(r"\n[ \t*]*\d+(?:[.)] |、)")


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
        given = (self.fields.get(key) for key in _REASON_KEYS if key not in self.labels)
        return as_text(next(filter(None, given), ""))


def read_reply(reply: str, choices: Choices) -> Reading:
    start = _after_thinking(reply)
    objects = list(_objects(reply, start))
    readings = [_reading(members, choices) for members, _ in objects if any(m[0] in choices for m in members)]
    if not readings:
        if any(key == "reason" for members, _ in objects for key, _, _ in members):
            raise Unreadable(f"its JSON has no `{next(iter(choices))}`")
        return _recover(reply, start, choices)

    # The JSON may only be quoted from the answer, with the judge's own decision in the prose or broken JSON around it.
    edges = [start, *(edge for _, span in objects for edge in span), len(reply)]
    prose = "\n".join(reply[begins:ends] for begins, ends in zip(edges[::2], edges[1::2], strict=True))
    last = readings[-1]
    if any(reading.labels != last.labels for reading in readings) or _contradicts(prose, last, choices):
        raise Unreadable("it holds verdicts that disagree")
    if '"reason"' in prose and "reason" not in last.fields:
        raise Unreadable("its JSON is broken")
    return last


def json_objects(reply: str) -> list[dict[str, Any]]:
    """Each outermost JSON object after the model's thinking. Raises Unreadable."""
    return [{key: value for key, value, _ in members} for members, _ in _objects(reply, _after_thinking(reply))]


def _contradicts(prose: str, reading: Reading, choices: Choices) -> bool:
    return any(
        match[1].lower().removesuffix(".0") in {str(label) for label in allowed if label != reading.labels[key]}
        for key, allowed in choices.items()
        for match in _named(prose, 0, key, choices, quoted=False)
    )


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
    # Some servers put the opening tag in the prompt, so a closing one counts alone, unless JSON quotes it.
    spans = [span for _, span in _objects(reply, 0)] if "</think" in reply else []
    for closed in re.finditer(r"</think(?:ing)?>", reply):
        if not any(begins < closed.start() < ends for begins, ends in spans):
            return closed.end()
    if opening.startswith(("<think>", "<thinking>")):
        raise Unreadable("it ends while the judge is still thinking")
    return 0


def _objects(reply: str, position: int) -> Iterator[tuple[list[Member], tuple[int, int]]]:
    """Each outermost JSON object, as its members, and where it begins and ends."""
    for _ in range(_MOST_OBJECTS):
        opened = _OBJECT.search(reply, position)
        if not opened:
            return
        try:
            _, position = load_at(reply, opened.start(), LENIENT)
        except ValueError:
            position = opened.end()
            continue
        members = []
        cursor = opened.end() - 1
        while reply[cursor] != "}":
            key, cursor = load_at(reply, cursor, LENIENT)
            begins = _skip(reply, cursor)
            value, cursor = load_at(reply, begins, LENIENT)
            members.append((key, value, begins))
            cursor = _skip(reply, cursor)
        yield members, (opened.start(), position)
    raise Unreadable("it holds too many pieces of JSON")


def _skip(reply: str, position: int) -> int:
    gap = _GAP.match(reply, position)
    return gap.end() if gap else position


def _reading(members: list[Member], choices: Choices) -> Reading:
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
    labels = {}
    offsets = {}
    for key, allowed in choices.items():
        found = list(islice(_labelled(reply, start, key, choices), _MOST_OBJECTS))
        values = {_label(match[1], allowed, key) for match in found}
        if len(values) != 1 or len(found) == _MOST_OBJECTS:
            raise Unreadable(f"it gives {'more than one' if values else 'no'} `{key}`")
        labels[key] = values.pop()
        offsets[key] = found[-1].start(1)
    return Reading(labels, {"reason": reply[start:].strip()}, offsets, recovered=True)


def _named(text: str, start: int, key: str, choices: Choices, quoted: bool) -> list[re.Match[str]]:
    """Wherever the key is followed by a colon and a value, which is group 1."""
    numeric = isinstance(choices[key][0], int)
    # `tone` must not be read out of `overall tone`.
    heads = [other.removesuffix(key) for other in choices if other != key and other.endswith(key)]
    names = "".join(f"(?<!{re.escape(head)})" for head in heads) + re.escape(key)
    if len(choices) == 1 and not quoted:
        names += "|rating|分数|评分|得分|打分" if numeric else "|结论|判定"
    name = f'"{names}"' if quoted else rf"(?<![A-Za-z_])(?:{names})[*'\"]{{0,2}}"
    pattern = rf"{name}\s{{0,3}}[:：=][\s*'\"\[]{{0,6}}{_NUMBER if numeric else _WORD}"
    return list(re.compile(pattern, re.IGNORECASE).finditer(text, start))


def _labelled(reply: str, start: int, key: str, choices: Choices) -> Iterator[re.Match[str]]:
    """Each place where the reply gives this key a value. Raises Unreadable if any of them is in doubt."""
    # In broken JSON only the key itself counts: "score: 5" inside the reason may be a quotation.
    broken = '"reason"' in reply[start:]
    matches = _named(reply, start, key, choices, quoted=broken)
    if not isinstance(choices[key][0], int):
        if not all(_WORD_ENDS.match(reply, match.end()) for match in matches):
            raise Unreadable(f"its `{key}` is not one plain word")
        yield from matches
        return

    matches = [match for match in matches if not _LIST_ITEM.search(reply, match.start(), match.end() + 2)]
    tops = {match[2] for match in matches}
    if len(choices) == 1 and not broken:
        stated = list(islice(_TOP.finditer(reply, start), _MOST_OBJECTS))
        points = [
            m for m in _POINTS.finditer(reply, start) if not any(t.start() <= m.start() < t.end() for t in stated)
        ]
        tops |= {match[2] for match in points} | {match[1] or match[2] for match in stated}
        matches += points
    if other := next((top for top in tops if top and int(top) != max(map(int, choices[key]))), None):
        raise Unreadable(f"its `{key}` is out of {other}, which is another scale")
    for match in matches:
        if _HEDGE.match(reply, match.end()) or _DOUBTFUL_BEFORE.search(_before(match)):
            raise Unreadable(f"its `{key}` is not one plain number")
        yield match


def _before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - 8) : match.start()]
