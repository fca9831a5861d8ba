"""Splits an English or Chinese answer into claims, each with what it cites."""

import re
from bisect import bisect_right
from dataclasses import dataclass

from markscheme.core.text import CJK
from markscheme.graders.markers import Citation, Marker

# Markers are masked with NUL, so that a dot inside an id ends nothing.
_END = re.compile(rf"[。！？]+[”’」』）)*]*|[.!?]{{1,6}}[\"'”’)*]{{0,3}}(?=\s|\0|$|[{CJK}])|\n")
_ABBREVIATION = re.compile(r"(?:\b(?:Mr|Mrs|Ms|Dr|Prof|St|vs|Fig|approx|e\.g|i\.e|[A-Z])|(?:^|\n)\s*\d+)\.$")
_MAY_GO_ON = re.compile(r"\b(?:etc|Inc|Ltd|Co|No|al|[ap]\.m|pp?)\. [a-z\d(]$")
_BULLET = re.compile(r"^(?:[-*•>]\s+|#+\s+|\d+[.)]\s+|\d+、\s*)")
_LABEL = r"[#*> ]*(?:sources?|references?|citations?|(?:资料|参考)?来源|参考(?:资料|文献)?|引用|出处)[*]*+"
_HEADING = re.compile(rf"{_LABEL}[:：]?[*\s]*+", re.IGNORECASE)
_TRAILER = re.compile(rf"(?<![^\n.。!！?？]) ?[(（]?{_LABEL}[:：][* ]*(?=\0)", re.IGNORECASE)
_ENTRY = re.compile(r"\s*+(?:[-*•]|\d+[.)、])?\s*+\0+(:)?")
_RUN = r"\0+(?:[ ,，、;；]{0,3}\0+)*+"
_MARKED = re.compile(rf" ?(?:[(（\[]{_RUN}[)）\]]|{_RUN})")


@dataclass(frozen=True)
class Claim:
    text: str
    citations: list[Citation]


def cited_claims(answer: str, markers: list[Marker]) -> list[Claim]:
    return [claim for claim in all_claims(answer, markers) if claim.citations]


def all_claims(answer: str, markers: list[Marker]) -> list[Claim]:
    """Each sentence. A marker after the full stop belongs to the sentence before it."""
    answer = answer.replace("\0", " ")
    pieces, position = [], 0
    for marker in markers:
        pieces += [answer[position : marker.start], "\0" * (marker.end - marker.start)]
        position = marker.end
    masked = _without_source_lists("".join(pieces) + answer[position:])
    masked = _TRAILER.sub(lambda label: " " * len(label[0]), masked)

    starts = [0]
    for end in _END.finditer(masked):
        before = max(starts[-1], end.end() - 12)
        if not (_ABBREVIATION.search(masked[before : end.end()]) or _MAY_GO_ON.search(masked[before : end.end() + 2])):
            starts.append(end.end())
    sentences = []  # those with words: where its markers may begin, and its text
    for start, stop in zip(starts, [*starts[1:], len(masked)], strict=True):
        if word := re.search(r"\w", masked[start:stop]):
            opens_a_line = start == 0 or masked[start - 1] == "\n"
            sentences.append((start if opens_a_line else start + word.start(), masked[start:stop]))

    cited: dict[int, dict[Citation, None]] = {}
    for marker in markers:
        if sentences and masked[marker.start] == "\0":
            index = max(0, bisect_right(sentences, marker.start, key=lambda sentence: sentence[0]) - 1)
            cited.setdefault(index, {}).update(dict.fromkeys(marker.citations))
    return [Claim(_unmasked(text), list(cited.get(index, ()))) for index, (_, text) in enumerate(sentences)]


def _without_source_lists(masked: str) -> str:
    """Blanks footnotes, and the entries under a heading such as "Sources": they name sources and claim nothing."""
    lines, listing = [], False
    for line in masked.split("\n"):
        entry = _ENTRY.match(line)
        if line.strip():
            listing = bool(_HEADING.fullmatch(line) or (listing and entry))
        lines.append(" " * len(line) if listing or (entry and entry[1]) else line)
    return "\n".join(lines)


def _unmasked(sentence: str) -> str:
    return _BULLET.sub("", _MARKED.sub("", sentence).strip())
