"""Finds an answer's citation markers, and the claims that they belong to."""

import re
from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass

from markscheme.core.patterns import find_all
from markscheme.core.reasoning import reasoning_spans
from markscheme.core.text import CJK

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", re.DOTALL)
_FIRST_ITEM = re.compile(r"(?<=[A-Za-z_])\[0\]")  # items[0] is code, even with no backticks
_MARKER = re.compile(
    r"\[\^?([^\[\]\n]{1,300}?)\^?\](\((?:https?:|[/#.])[^\s)]{0,2000}\))?|[【［]([^【】［］\n]{1,300})[】］]|##(\d{1,9})\$\$"
)
_SOURCE = (
    r"(?:sources?|doc(?:ument)?s?|ref(?:erence)?s?|citations?|cite|chunks?|passages?|context|snippet|web ?page|id"
    r"|(?:参考|引用)?(?:来源|來源|文档|文檔|文献|资料|資料|片段|段落|网页)|引用|出处|参考|证据|知识库?)"
)
# A word that says "this is a citation": before a colon any id may follow it, and otherwise a number must.
_LEAD = re.compile(rf"{_SOURCE}(?:[ _]?id)?(?:\s*[:：=]\s*|[\s_#.-]*(?=\d))", re.IGNORECASE)
_SURE_LEAD = re.compile(r"(?:来源|來源|引用|出处|sources?|citations?)\s*[:：\d]", re.IGNORECASE)  # whatever follows
_NUMBERED = re.compile(rf"(?:{_SOURCE}[\s_#.:：-]*)?(\d+)", re.IGNORECASE)
_FILE_SEARCH = re.compile(r"(\d+(?::\d+)?)†.*")  # 【4:0†source】
_LOCATOR = re.compile(r"(?:pp?\.|pages?|para\.?|section|§)\s?[\d.–-]+|第\s?[\d-]+\s?[页段节条章]", re.IGNORECASE)
_DATE_OR_TIME = re.compile(
    r"(?:19|20)\d\d[-/.年]\d\d?(?:[-/.月]\d\d?日?)?月?(?:T[\d:.]+Z?)?|\d\d?[-/.]\d\d?[-/.](?:19|20)?\d\d"
    r"|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?|(?:19|20)\d\d(?:[-–/](?:19|20)\d\d)?"
    r"|(?:19|20)\d\d(?:-?[QH][1-4]|[01]\d[0-3]\d)|0\d[-/][0-3]\d|\d\d?-[A-Z][a-z]{2}-(?:19|20)\d\d"
)
_DOCUMENT_NUMBER = re.compile(r".(?:19|20)\d\d.\s?第?\s?\d+\s?[号號]")  # 国发[2021]3号
_TITLE = re.compile(r"《([^》]+)》\s*[:：#,，]?\s*")
_SEPARATOR = re.compile(r"\s*[,，;；、]\s*")
_RANGE = re.compile(r"([1-9]\d?)\s?[-–]\s?(\d{1,2})")
_ID = re.compile(r"(?=.*[A-Za-z0-9])[\w.:#/-]+")
_EDITORIAL = {"sic", "x", "todo", "note", "cite_start"}
# [Name], 【步骤1】 and [ISO-9001] are a placeholder, a heading and a document number,
# unless the evidence has ids of that look.
_SELDOM_IDS = (
    re.compile(r"^[A-Z][A-Za-z_-]*$"),
    re.compile(f"[{CJK}]"),
    re.compile(r"^(?:[A-Z][A-Z/]++|No\.|#)[-/]?\d{3}|^v\d+\.\d"),
)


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
    answer = _without_reasoning(answer)
    if pattern:
        return _by_pattern(answer, pattern)
    prose = _CODE.sub(lambda code: " " * len(code[0]), answer)
    if "0" not in known:
        prose = _FIRST_ITEM.sub("   ", prose)
    unlike = [look for look in _SELDOM_IDS if not any(map(look.search, known))]
    ids_look_like_dates = any(map(_DATE_OR_TIME.fullmatch, known))

    def could_be_an_id(text: str) -> bool:
        if _DATE_OR_TIME.fullmatch(text) and not ids_look_like_dates:
            return False
        return bool(_ID.fullmatch(text)) and text.lower() not in _EDITORIAL and not any(x.search(text) for x in unlike)

    markers = []
    for match in _MARKER.finditer(prose):
        inside = (match[1] or match[3] or match[4]).strip()
        is_link = bool(match[2])
        if inside not in known and (file_search := _FILE_SEARCH.fullmatch(inside)):
            markers.append(Marker(match.start(), match.end(), [_file_search_citation(file_search[1], known)]))
            continue
        if _DOCUMENT_NUMBER.match(prose, match.start()):
            continue
        citations = _citations(inside, known)
        plausible = inside.isdecimal() if is_link else all(could_be_an_id(item.id) for item in citations)
        announced = _SURE_LEAD.match(inside) or (_LEAD.match(inside) and all(_ID.fullmatch(c.id) for c in citations))
        if citations and (announced or plausible or any(item.id in known for item in citations)):
            markers.append(Marker(match.start(), match.end(), citations))
    return markers


def _without_reasoning(answer: str) -> str:
    """Blanked, so that positions stay the same. A source that a model only thinks about is not cited."""
    pieces = []
    position = 0
    for start, end in reasoning_spans(answer):
        pieces += [answer[position:start], " " * (end - start)]
        position = end
    return "".join(pieces) + answer[position:]


def _file_search_citation(place: str, known: Collection[str]) -> Citation:
    return Citation(place if place in known else _id_for(place.rpartition(":")[2], known))


def _id_for(text: str, known: Collection[str]) -> str:
    """`Doc 2` names the id `2`, or `doc_2` where that is the only id with this number."""
    if text in known or not text.isdecimal():
        return text
    same = [id for id in known if (numbered := _NUMBERED.fullmatch(id)) and numbered[1] == text]
    return same[0] if len(same) == 1 else text


def _citations(inside: str, known: Collection[str]) -> list[Citation]:
    if inside in known:
        return [Citation(inside)]
    citations: list[Citation] = []
    title = None
    for part in _SEPARATOR.split(inside):
        if part not in known and (lead := _LEAD.match(part)):
            id = _id_for(part[lead.end() :], known)
            part = part if id not in known and lead[0].isalpha() else id  # an unknown `doc9` is reported as written
        if citations and part not in known and _LOCATOR.fullmatch(part):
            continue
        if part not in known and (named := _TITLE.match(part)):
            title = named[1]
            part = part[named.end() :]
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
    pieces = []
    position = 0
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
        word = re.search(r"\w", masked[start:stop])
        if word:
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
    lines = []
    listing = False
    for line in masked.split("\n"):
        entry = _ENTRY.match(line)
        if line.strip():
            listing = bool(_HEADING.fullmatch(line) or (listing and entry))
        lines.append(" " * len(line) if listing or (entry and entry[1]) else line)
    return "\n".join(lines)


def _unmasked(sentence: str) -> str:
    return _BULLET.sub("", _MARKED.sub("", sentence).strip())
