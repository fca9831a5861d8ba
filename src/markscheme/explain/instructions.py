"""Splits a prompt into instructions that can be removed one at a time.

An instruction is a sentence, a table's row, or a whole example or block of code. Headings, list markers and XML tags
give the prompt its structure, and are not instructions.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from markscheme.core.text import CJK

Span = tuple[int, int]

_BLOCK = re.compile(
    r"^[ \t]*(?:"
    r"(?P<fence>`{3,}|~{3,}).*?(?:\n[ \t]*(?P=fence)|\Z)"
    r"|<(?P<tag>(?:\w+[_-])?example(?:[_-]?\d+)?|示例|例子)(?:\s[^<>]*)?>"
    r"(?:(?!<(?P=tag)[\s>]).)*?</(?P=tag)>"
    r"|[{\[][ \t]*\r?\n(?:[ \t][^\n]*\n)+?[}\]]"  # JSON on several lines
    r'|\{ ?"[^\n]*\}(?=\s*$)'
    r")",
    re.MULTILINE | re.DOTALL,
)
_TAG = re.compile(r"<(/?)([^\W\d][\w.:-]*)(?:\s[^<>]*)?>")
_TEMPLATE = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)
_NUMERALS = "一二三四五六七八九十"
_MARKER = re.compile(
    r"(?:>\s*)*(?:#+\s+|[-*+]\s+(?:\[[ x]\]\s+)?|[•·●▪]\s*|\d+(?:\.\d+)*[.)]\s+|[a-z][.)]\s+"
    rf"|\d+[.．)](?=[{CJK}])|[(（][\d{_NUMERALS}]+[)）]\s*|[\d{_NUMERALS}]+[、）]\s*|[①-⑳]\s*)?"
)
_FEW_WORDS = rf"(?:(?:[^\s{CJK}]+ ){{0,2}}[^\s{CJK}]+|[{CJK}]{{1,6}})"
# A heading, a template's statement, or a line with no word. A whole sentence in bold is no heading.
_STRUCTURE = re.compile(
    rf"#{{1,6}}\s.*[^.!。！]|(?:\*\*|\[|【){_FEW_WORDS}(?<![.!。！])(?:\*\*|\]|】)[:：]?|\{{%[^%]*%\}}|[\W_]*"
)
_TABLE_RULE = re.compile(r"\s*(?:\|[ :|-]*-[ :|-]*|={3,})\s*")  # the line before it is a heading
_SENTENCE_END = re.compile(r"""[.!?]["'”’)*]*(?=\s+[^a-z\s])|(?<=[a-z]{3})(?<!etc)\.(?=\s)|[。！？；]+[”’」』）*]*""")
_ABBREVIATION = re.compile(r"\b(?:e\.g|i\.e|vs|Mr|Mrs|Ms|Dr|No|St|approx|incl|max|min|[A-Z]\.[A-Z])\.$")
_QUOTED = re.compile(r'"[^"\n]*"|“[^“”\n]*”|「[^「」\n]*」|`[^`\n]*`')
# A sentence that begins like this means nothing without the one before it.
_CONTINUES = re.compile(r"(?:For example|For instance|E\.g\.|That is,|Otherwise|If not,|If so,)|例如|比如|否则|也就是")
_LABEL = re.compile(rf"{_FEW_WORDS}[:：]\**")
_EMPTIED = "\0"  # marks where text was taken out
_IN_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Instruction:
    text: str  # on one line. The same text in two places is one instruction.
    start: int
    end: int


@lru_cache(maxsize=256)
def instructions_in(prompt: str) -> list[Instruction]:
    spans: list[Span] = []
    position = 0
    for block in _BLOCK.finditer(prompt):
        before = list(_prose(prompt, position, block.start()))
        start = block.end() - len(block[0].lstrip())
        if before and prompt[before[-1][1] - 1 : start].rstrip() in (":", "："):  # a sentence introduces it
            start = before.pop()[0]
        spans += [*before, (start, block.end())]
        position = block.end()
    spans += _prose(prompt, position, len(prompt))
    found = [Instruction(" ".join(prompt[start:end].split()), start, end) for start, end in spans]
    return [item for item in found if not _LABEL.fullmatch(item.text) and any(map(str.isalpha, item.text))]


def _prose(prompt: str, start: int, end: int) -> Iterator[Span]:
    """The sentences between two blocks."""
    text = _with_tags_as_line_breaks(prompt)[start:end]
    for passage_start, passage_end in _passages(text):
        offset = start + passage_start
        for sentence_start, sentence_end in _sentences(text[passage_start:passage_end]):
            yield offset + sentence_start, offset + sentence_end


@lru_cache(maxsize=4)
def _with_tags_as_line_breaks(prompt: str) -> str:
    """Of the same length. A tag that a sentence only mentions stays."""
    characters = list(prompt)
    open_names: list[str] = []
    closed_at = {tag[2]: tag.start() for tag in _TAG.finditer(prompt) if tag[1]}
    last_end = 0
    for tag in _TAG.finditer(prompt):
        name = tag[2]
        before = prompt[max(last_end, prompt.rfind("\n", 0, tag.start()) + 1) : tag.start()]
        if tag[1] and open_names[-1:] == [name]:
            open_names.pop()
        elif not tag[1] and not before.strip() and closed_at.get(name, 0) > tag.start():
            open_names.append(name)
        else:
            continue
        characters[tag.start() : tag.end()] = "\n" * len(tag[0])
        last_end = tag.end()
    return "".join(characters)


def _passages(text: str) -> list[Span]:
    """Each line without its list marker. A line that was wrapped is joined with its rest."""
    passages: list[Span] = []
    follows_text = False
    for line in re.finditer(r"[^\n]*\n?", text):
        content = line[0].strip()
        if follows_text and _TABLE_RULE.fullmatch(content):
            passages.pop()
        if _STRUCTURE.fullmatch(content):
            follows_text = False
            continue
        marker = _MARKER.match(content)
        assert marker, "it matches nothing too"
        start = line.start() + line[0].index(content)
        end = start + len(content)
        if follows_text and not marker[0] and _is_wrapped(text[slice(*passages[-1])], content):
            passages[-1] = (passages[-1][0], end)
        else:
            passages.append((start + marker.end(), end))
        follows_text = True
    return passages


def _is_wrapped(line: str, following: str) -> bool:
    if line.endswith((",", "，", "、")):
        return True
    is_long = len(line.rpartition("\n")[2]) >= 60 and line[-1].isalnum()
    return (is_long and following[0].islower()) or line.endswith((" the", " a", " of"))


def _sentences(passage: str) -> list[Span]:
    if passage.startswith("|"):
        return [(0, len(passage))]
    outside_quotes = _blanked(_QUOTED, passage)
    spans = []
    start = 0
    for mark in _SENTENCE_END.finditer(passage):
        following = passage[mark.end() : mark.end() + 40].lstrip()
        is_quoted = not outside_quotes[mark.start() : mark.end() + 1].strip(_EMPTIED)
        ends_in_abbreviation = _ABBREVIATION.search(passage[max(0, mark.end() - 10) : mark.end()])
        if not following or is_quoted or ends_in_abbreviation or _CONTINUES.match(following) or mark.end() <= start:
            continue
        spans.append((start, mark.end()))
        marker = _MARKER.match(following)
        start = passage.index(following, mark.end()) + (marker.end() if marker else 0)
    return [*spans, (start, len(passage))]


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda match: _EMPTIED * len(match[0]), text)


def without(prompt: str, removed: Collection[str], among: Sequence[Instruction] | None = None) -> str:
    """The prompt without these instructions. A line that is left with only its list marker goes too."""
    spans = [item for item in (instructions_in(prompt) if among is None else among) if item.text in removed]
    if not spans:
        return prompt
    parts = []
    position = 0
    for item in spans:
        parts += [prompt[position : item.start], _EMPTIED]
        position = item.end
    lines = []
    for line in "".join([*parts, prompt[position:]]).split("\n"):
        rest = re.sub(f"{_EMPTIED} *", "", line)
        if _EMPTIED not in line:
            lines.append(line)
        elif not _MARKER.fullmatch(rest.lstrip().removesuffix("\r")):
            lines.append(rest.rstrip(" "))
    return "\n".join(lines)


def template_instructions(template: str) -> list[Instruction]:
    """Those that hold no variable or statement, which would be the case's own text."""
    plain = _blanked(_TEMPLATE, template)
    return [item for item in instructions_in(template) if _EMPTIED not in plain[item.start : item.end]]


def shared_instructions(prompts: Mapping[str, Collection[str]]) -> set[str]:
    """Of the prompts that were sent for each case, the instructions that are not the case's own text.

    An agent may have several prompts, and use one of them for a few cases only. Each is recognised by its most widely
    used sentence. An instruction is what nearly all cases that use the prompt have in it; a retrieved passage is not.
    """
    sent = [
        (case, dict.fromkeys(item.text for item in instructions_in(prompt)))
        for case, own in prompts.items()
        for prompt in own
    ]
    usage = Counter(text for _, text in {(case, text) for case, texts in sent for text in texts})
    cases_with: dict[str, dict[str, set[str]]] = {}
    for case, texts in sent:
        commonest = max(texts, key=usage.__getitem__, default="")
        for text in texts:
            cases_with.setdefault(commonest, {}).setdefault(text, set()).add(case)

    shared: set[str] = set()
    for commonest, cases in cases_with.items():
        needed = max(min(2, len(prompts)), _IN_NEARLY_ALL * len(cases[commonest]))
        shared.update(text for text in cases if len(cases[text]) >= needed)
    return shared
