"""Separates the reasoning that a model writes in `<think>` tags from its answer."""

import re
from collections.abc import Iterator

from markscheme.core.jsontext import load_fenced

_TAG = r"<(?P<closing>/?)think(?:ing)?>"
_TAG_OR_CODE = re.compile(rf"^[ \t]*(?P<fence>```)|`[^`\n]{{1,200}}`|{_TAG}", re.IGNORECASE | re.MULTILINE)
_ANY_TAG = re.compile(_TAG, re.IGNORECASE)
_CLOSING = re.compile(r"</think(?:ing)?>", re.IGNORECASE)
_NAMED = re.compile(r"<[\\/?]*think|think(?:ing)?\\*>", re.IGNORECASE)  # also as a regular expression spells it

# What stands around a tag tells whether the text uses it or only talks about it.
_SENTENCE_END = re.compile(r"(?:\A|[\n.!?。！？…>])[ \t]*\Z")
_TALK_BEFORE = re.compile(
    r"(?:\b(?:the|an?|and|or|with|by|of|in|inside|between|like|as|is|tags?|tokens?|(?:use|write|emit|print)s?)\s+"
    r"|[和与或用以是在为如即]\s*|标[签记]\s*|[\"'“‘「(（])\Z",
    re.IGNORECASE,
)
_TALK_AFTER = re.compile(r"[,.;)，。；）、]|\s?(?:(?:tags?|tokens?|blocks?|and|or)\b|标[签记]|之[间后前]|[和与或])")


def split_reasoning(text: str) -> tuple[str, str | None]:
    """The answer and the reasoning. Text with no reasoning comes back unchanged, with None."""
    if not (spans := reasoning_spans(text)):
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
    position, in_fence, is_first = 0, False, True
    while found := _TAG_OR_CODE.search(text, position):
        position = found.end()
        if found["fence"]:
            in_fence = not in_fence
        elif found["closing"] is None or in_fence:
            continue
        elif _is_mentioned(found):
            is_first = is_first and bool(found["closing"])  # the closing tag that follows belongs to the mention
        elif not found["closing"]:
            closing = _CLOSING.search(text, position)
            position, is_first = closing.end() if closing else len(text), False
            yield found.start(), position
        elif is_first:
            is_first = False
            yield 0, position


def _is_mentioned(tag: re.Match[str]) -> bool:
    text, start = tag.string, tag.start()
    before, talk_after = text[max(0, start - 20) : start], _TALK_AFTER.match(text, tag.end())
    if _SENTENCE_END.search(before):
        return bool(talk_after and not tag["closing"] and talk_after[0].strip().startswith(("tag", "标")))
    return bool(talk_after or _TALK_BEFORE.search(before) or (not tag["closing"] and before.endswith(" ")))


def _is_json(text: str) -> bool:
    try:
        load_fenced(text)
    except ValueError:
        return False
    return True
