"""Finds citation markers in an answer, and splits it into the claims that they back."""

import re
from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass

from markscheme.core.patterns import find_all
from markscheme.core.text import CJK

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", re.DOTALL)
_MARKER = re.compile(r"\[\^?([^\[\]\n]{1,300})\](?!\((?:https?:|[/#.]))|【([^【】\n]{1,300})】")
_LEAD = re.compile(r"\s*(?:来源|引用|出处|sources?)\s*[:：]\s*", re.IGNORECASE)
_TITLE = re.compile(r"《([^》]+)》\s*[:：#,，]?\s*")
_SEPARATOR = re.compile(r"\s*[,，;；、]\s*")
_ID = re.compile(r"(?=.*[A-Za-z0-9])[\w.:#/-]+")
_EDITORIAL = {"sic", "x", "todo", "note"}
_END = re.compile(rf"[。！？]+[”’」』）)]*|[.!?]{{1,6}}[\"'”’)]{{0,3}}(?=\s|\x00|$|[{CJK}])|\n")
_ABBREVIATION = re.compile(r"(?:\b(?:Mr|Mrs|Ms|Dr|Prof|St|No|vs|Fig|approx|e\.g|i\.e|[A-Z])|(?:^|\n)\s*\d+)\.$")
_BULLET = re.compile(r"^(?:[-*•]|\d+[.)、])\s+")


@dataclass(frozen=True)
class Citation:
    id: str
    doc: str | None = None


@dataclass(frozen=True)
class Marker:
    start: int
    end: int
    citations: list[Citation]


@dataclass(frozen=True)
class Claim:
    text: str
    ids: list[str]


def find_markers(answer: str, known: Collection[str], pattern: str | None = None) -> list[Marker]:
    """`known` holds the evidence's ids, which count as ids whatever they look like."""
    if pattern:
        return _by_pattern(answer, pattern)
    prose = _CODE.sub(lambda code: " " * len(code[0]), answer)
    markers = []
    for match in _MARKER.finditer(prose):
        inside = (match[1] or match[2]).strip()
        lead = _LEAD.match(inside)
        citations = _citations(inside[lead.end() :] if lead else inside, known)
        plausible = all(_ID.fullmatch(item.id) and item.id.lower() not in _EDITORIAL for item in citations)
        if citations and (lead or plausible or any(item.id in known for item in citations)):
            markers.append(Marker(match.start(), match.end(), citations))
    return markers


def _citations(inside: str, known: Collection[str]) -> list[Citation]:
    if inside in known:
        return [Citation(inside)]
    citations, title = [], None
    for part in _SEPARATOR.split(inside):
        if named := _TITLE.match(part):
            title, part = named[1], part[named.end() :]
        doc, separator, rest = part.rpartition("#" if "#" in part else ":")
        if part not in known and separator and doc and ("#" in part or rest.strip() in known):
            citations.append(Citation(rest.strip(), doc.strip()))
        elif part:
            citations.append(Citation(part, title))
    return citations


def _by_pattern(answer: str, pattern: str) -> list[Marker]:
    markers = []
    for match in find_all(pattern, answer):
        groups = match.groupdict()
        ids = groups["id"] if "id" in groups else match[1] if match.re.groups else match[0]
        citations = [Citation(part, groups.get("doc")) for part in _SEPARATOR.split((ids or "").strip()) if part]
        if citations:
            markers.append(Marker(match.start(), match.end(), citations))
    return markers


def cited_claims(answer: str, markers: list[Marker]) -> list[Claim]:
    """Each sentence that cites something. A marker after the full stop belongs to the sentence before it."""
    pieces, position = [], 0
    for marker in markers:  # masked, so that a dot inside an id ends nothing
        pieces += [answer[position : marker.start], "\x00" * (marker.end - marker.start)]
        position = marker.end
    masked = "".join(pieces) + answer[position:]

    starts = [0]
    for end in _END.finditer(masked):
        if not _ABBREVIATION.search(masked[max(starts[-1], end.end() - 12) : end.end()]):
            starts.append(end.end())
    sentences = [masked[start:stop] for start, stop in zip(starts, [*starts[1:], len(masked)], strict=True)]
    first_word = [re.search(r"\w", sentence) for sentence in sentences]
    worded = [(starts[index] + word.start(), index) for index, word in enumerate(first_word) if word]

    ids: dict[int, dict[str, None]] = {}
    for marker in markers if worded else []:
        _, index = worded[max(0, bisect_right(worded, (marker.start,)) - 1)]
        ids.setdefault(index, {}).update(dict.fromkeys(item.id for item in marker.citations))
    return [Claim(_unmasked(sentences[index]), list(cited)) for index, cited in ids.items()]


def _unmasked(sentence: str) -> str:
    return _BULLET.sub("", re.sub(r" ?\x00+", "", sentence).strip())
