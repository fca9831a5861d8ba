"""Splits the difference between two texts into changes of single sentences."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import product, zip_longest

# A sentence starts at a line break or after its predecessor's last mark, and owns the white space before it.
_BREAK = re.compile(
    r"(?<=\S)(?=[^\S\n]*\n)|(?:(?<=\S[.!?])|(?<=[.!?][\"')]))(?= +[^a-z\s])|(?<=[。！？])(?![”’」）。！？])"
)
_LIST_NUMBER = re.compile(r"[\s#*]*\d+\.")
_OPENS = re.compile(r"\{\{|\{%[-+]?\s*(?:if|for|raw|filter|with|macro|call)\b")
_CLOSES = re.compile(r"\}\}|\{%[-+]?\s*end")
_SIMILAR = 0.5
_MOST_PAIRS = 2_500  # past this many, the sentences of a rewritten passage are paired in order


@dataclass(frozen=True)
class Piece:
    """A stretch of the old text, and what stands in its place in the new one."""

    old: str
    new: str
    paragraph: int


def sentences(text: str) -> list[str]:
    """They join to the text again. A template's expression or block is never split."""
    found, depth = list[list[str]](), 0
    for part in filter(None, _BREAK.split(text)):
        is_numbered = found and _LIST_NUMBER.fullmatch(found[-1][-1])
        found[-1].append(part) if depth or is_numbered else found.append([part])
        depth = max(0, depth + len(_OPENS.findall(part)) - len(_CLOSES.findall(part)))
    return ["".join(parts) for parts in found]


def pieces(old: str, new: str) -> list[Piece]:
    """Their `old` parts join to the old text, and their `new` parts to the new one."""
    found, paragraph = list[Piece](), 0
    for before, after in _aligned(sentences(old), sentences(new)):
        gaps = [text[: len(text) - len(text.lstrip())] for text in (before, after)]
        paragraph += any(gap.count("\n") > 1 for gap in gaps)
        if before == after or before.strip() != after.strip() or not (before and after):
            found.append(Piece(before, after, paragraph))
            continue
        # Only the space before it changed. That belongs to the change in front of it, if there is one.
        last = found.pop() if found and found[-1].old != found[-1].new else Piece("", "", paragraph)
        found.append(Piece(last.old + gaps[0], last.new + gaps[1], last.paragraph))
        found.append(Piece(before.lstrip(), after.lstrip(), paragraph))
    return found


def _aligned(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    matcher = SequenceMatcher(None, [part.strip() for part in old], [part.strip() for part in new], autojunk=False)
    for kind, a, a_end, b, b_end in matcher.get_opcodes():
        before, after = old[a:a_end], new[b:b_end]
        yield from zip(before, after, strict=True) if kind == "equal" else _paired(before, after)


def _paired(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """Each sentence with the one that it was reworded to, or with nothing."""
    if len(old) * len(new) <= _MOST_PAIRS:
        places = product(range(len(old)), range(len(new)))
        ratio, a, b = max(((_likeness(old[a], new[b]), a, b) for a, b in places), default=(0, 0, 0))
        if ratio > _SIMILAR:
            yield from _paired(old[:a], new[:b])
            yield old[a], new[b]
            yield from _paired(old[a + 1 :], new[b + 1 :])
            return
    yield from zip_longest(old, new, fillvalue="")


def _likeness(old: str, new: str) -> float:
    """The share of words, or of Chinese characters, that two sentences have in common."""
    first, second = (set(re.findall(r"[a-z0-9]+|\w", text.lower())) for text in (old, new))
    return 2 * len(first & second) / (len(first) + len(second) or 1)
