"""Separates the reasoning that a model writes in `<think>` tags from its answer."""

import re
from collections.abc import Iterator

from markscheme.core.jsontext import load_fenced

_TAG = r"<(?P<closing>/?)think(?:ing)?>"
_TAG_OR_CODE = re.compile(rf"^[ \t]*(?P<fence>```)|`[^`\n]{{1,200}}`|{_TAG}", re.IGNORECASE | re.MULTILINE)
_ANY_TAG = re.compile(_TAG, re.IGNORECASE)
_NAMED = re.compile(r"<[\\/?]*think|think(?:ing)?\\*>", re.IGNORECASE)  # also as a regular expression spells it

# What stands around a tag tells whether the text uses it or only talks about it.
_SENTENCE_END = re.compile(r"(?:\A|[\n.!?。！？…>])[ \t]*\Z")
_TALK_BEFORE = re.compile(
    r"(?:\b(?:the|an?|and|or|with|by|of|in|inside|between|like|as|is|tags?|tokens?|(?:use|write|emit|print)s?)\s+"
    r"|[和与或用以是在为如即]\s*|标[签记]\s*|[\"'“‘「(（])\Z",
    re.IGNORECASE,
)
_TALK_AFTER = re.compile(
    r"[,.;)，。；）、](?!\d)|\ (?:tags?|tokens?|blocks?|and|or)\b|\s?(?:标[签记](?![:：])|之[间后前])"
)
_NO_CONTENT = re.compile(r"[\s.…,、/]*+(?:and|or|[和与或及])\s*+|\s*+[.…、/]++\s*+")  # between two tags that are named


def split_reasoning(text: str) -> tuple[str, str | None]:
    """The answer and the reasoning. Text with no reasoning comes back unchanged, with None."""
    spans = reasoning_spans(text)
    if not spans:
        return text, None
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    answer = "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    return answer.strip(), "\n\n".join(_ANY_TAG.sub("", text[start:end]).strip() for start, end in spans)


def reasoning_spans(text: str) -> list[tuple[int, int]]:
    """Where each block of reasoning starts and ends, tags included.

    A closing tag alone ends reasoning that began with the text: some servers put the opening tag in the prompt.
    An opening tag alone starts reasoning that runs to the end: the model was cut off.
    """
    if not _ANY_TAG.search(text) or _is_json(text):
        return []
    return list(_spans(text))


def names_the_tag(text: str) -> bool:
    return bool(_NAMED.search(text))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    position = 0
    in_fence = False
    is_first = True
    last_fence = text.rfind("```")
    while found := _TAG_OR_CODE.search(text, position):
        position = found.end()
        if found["fence"]:
            in_fence = not in_fence and found.end() <= last_fence
        elif found["closing"] is None or in_fence:
            continue
        elif not found["closing"]:
            is_first = False  # a closing tag that follows belongs to this one
            if _opens_reasoning(found):
                position = _end_of_block(found)
                yield found.start(), position
        elif is_first and not _is_mentioned(found):
            is_first = False
            yield 0, position


def _before(tag: re.Match[str]) -> str:
    return tag.string[max(0, tag.start() - 20) : tag.start()]


def _opens_reasoning(tag: re.Match[str]) -> bool:
    text = tag.string
    before = _before(tag)
    starts_a_sentence = _SENTENCE_END.search(before)
    talk_after = _TALK_AFTER.match(text, tag.end())
    following = _ANY_TAG.search(text, tag.end())
    if following and following["closing"]:
        if _NO_CONTENT.fullmatch(text, tag.end(), following.start()):
            return bool(
                starts_a_sentence and not _is_mentioned(following) and not _TALK_AFTER.match(text, following.end())
            )
        if starts_a_sentence:
            return not (talk_after and _is_mentioned(following))
        return not (talk_after or _TALK_BEFORE.search(before) or _is_mentioned(following))
    if starts_a_sentence:
        return not (talk_after and talk_after[0].strip().startswith(("tag", "标")))
    return not (talk_after or _TALK_BEFORE.search(before) or before.endswith(" "))


def _end_of_block(opening: re.Match[str]) -> int:
    """Reasoning may itself talk about the closing tag, so the first one does not always end it."""
    end = None
    for tag in _ANY_TAG.finditer(opening.string, opening.end()):
        if tag["closing"] and not _is_mentioned(tag):
            return tag.end()
        if tag["closing"]:
            end = end or tag.end()
        elif end:
            break
    return end or len(opening.string)


def _is_mentioned(closing: re.Match[str]) -> bool:
    text = closing.string
    before = _before(closing)
    if _SENTENCE_END.search(before) or text.startswith("\n\n", closing.end()):
        return False
    return bool(_TALK_AFTER.match(text, closing.end()) or _TALK_BEFORE.search(before))


def _is_json(text: str) -> bool:
    try:
        load_fenced(text)
    except ValueError:
        return False
    return True
