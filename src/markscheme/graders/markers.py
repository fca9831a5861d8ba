"""Finds the citation markers in an answer, and leaves other brackets alone."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from markscheme.core.patterns import find_all
from markscheme.core.text import CJK

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", re.DOTALL)
_FIRST_ITEM = re.compile(r"(?<=[A-Za-z_])\[0\]")  # items[0] is code, even with no backticks
_MARKER = re.compile(r"\[\^?([^\[\]\n]{1,300})\](\((?:https?:|[/#.])[^\s)]{0,2000}\))?|【([^【】\n]{1,300})】")
_LEAD = re.compile(r"(?:来源|引用|出处|sources?)\s*[:：]\s*|(?:来源|引用|出处|sources?\s)\s*(?=\d)", re.IGNORECASE)
_TITLE = re.compile(r"《([^》]+)》\s*[:：#,，]?\s*")
_SEPARATOR = re.compile(r"\s*[,，;；、]\s*")
_RANGE = re.compile(r"([1-9]\d?)\s?[-–]\s?(\d{1,2})")
_ID = re.compile(r"(?=.*[A-Za-z0-9])[\w.:#/-]+")
_EDITORIAL = {"sic", "x", "todo", "note"}
# [Name], [INFO] and 【步骤1】 are placeholders and headings, unless the evidence has ids of that look.
_SELDOM_IDS = (re.compile(r"^[A-Z][A-Za-z_-]*$"), re.compile(f"[{CJK}]"))


@dataclass(frozen=True)
class Citation:
    id: str
    doc: str | None = None


@dataclass(frozen=True)
class Marker:
    start: int
    end: int
    citations: list[Citation]


def find_markers(answer: str, known: Collection[str], pattern: str | None = None) -> list[Marker]:
    """`known` holds the evidence's ids, which count as ids whatever they look like."""
    if pattern:
        return _by_pattern(answer, pattern)
    prose = _CODE.sub(lambda code: " " * len(code[0]), answer)
    if "0" not in known:
        prose = _FIRST_ITEM.sub("   ", prose)
    unlike = [look for look in _SELDOM_IDS if not any(map(look.search, known))]

    def could_be_an_id(text: str) -> bool:
        return bool(_ID.fullmatch(text)) and text.lower() not in _EDITORIAL and not any(x.search(text) for x in unlike)

    markers = []
    for match in _MARKER.finditer(prose):
        inside, is_link = (match[1] or match[3]).strip(), bool(match[2])
        citations = _citations(inside, known)
        plausible = inside.isdecimal() if is_link else all(could_be_an_id(item.id) for item in citations)
        if citations and (_LEAD.match(inside) or plausible or any(item.id in known for item in citations)):
            markers.append(Marker(match.start(), match.end(), citations))
    return markers


def _citations(inside: str, known: Collection[str]) -> list[Citation]:
    if inside in known:
        return [Citation(inside)]
    citations, title = [], None
    for part in _SEPARATOR.split(inside):
        if part not in known and (lead := _LEAD.match(part)):
            part = part[lead.end() :]
        if part not in known and (named := _TITLE.match(part)):
            title, part = named[1], part[named.end() :]
        doc, separator, rest = part.rpartition("#" if "#" in part else ":")
        if part in known:
            citations.append(Citation(part, title))
        elif separator and ("#" in part or rest.strip() in known):
            citations.append(Citation(rest.strip(), doc.strip() or None))
        elif (span := _RANGE.fullmatch(part)) and span[1] in known and int(span[1]) < int(span[2]):
            citations += [Citation(str(number), title) for number in range(int(span[1]), int(span[2]) + 1)]
        elif part:
            citations.append(Citation(part, title))
    return citations


def _by_pattern(answer: str, pattern: str) -> list[Marker]:
    markers = []
    for match in find_all(pattern, answer):
        groups = match.groupdict()
        ids = groups["id"] if "id" in groups else match[1] if match.re.groups else match[0]
        doc = (groups.get("doc") or "").strip() or None
        citations = [Citation(part, doc) for part in _SEPARATOR.split((ids or "").strip()) if part]
        if citations and match.end() > match.start():
            markers.append(Marker(match.start(), match.end(), citations))
    return markers
