"""Splits the difference between two texts, or two variants' settings, into edits that can be mixed freely."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import product, zip_longest
from typing import Any

from markscheme.core.jsontext import as_text
from markscheme.core.similarity import tokens

# A sentence starts at a line break or after its predecessor's last mark, and owns the white space before it.
_BREAK = re.compile(
    r"(?<=\S)(?=[^\S\n]*\n)|(?:(?<=\S[.!?])|(?<=[.!?][\"')]))(?= +[^a-z\s])|(?<=[。！？])(?![”’」）。！？])"
)
_LIST_NUMBER = re.compile(r"[\s#*]*\d+\.")
_OPENS = re.compile(r"\{\{|\{%[-+]?\s*(?:if|for|raw|filter|with|macro|call)\b")
_CLOSES = re.compile(r"\}\}|\{%[-+]?\s*end")
_VARIABLE = re.compile(r"\{\{-?\s*(\w+)")
_SIMILAR = 0.5
_MOST_PAIRS = 2_500  # past this many, the sentences of a rewritten passage are paired in order

# These change together, so that no mixed variant sends one server's key or model name to another server.
_SERVER = ("model", "url", "base_url", "api_key_env", "headers", "price")
_TEXTS = {"system": "", "prompt": "{{input}}", "description": ""}  # with what is used where one is not set

Path = tuple[str, ...]


# Texts


@dataclass(frozen=True)
class Piece:
    """A stretch of the old text, and what stands in its place in the new one."""

    old: str
    new: str
    paragraph: int


def sentences(text: str) -> list[str]:
    """They join to the text again. A template's expression or block is never split."""
    found: list[list[str]] = []
    depth = 0
    for part in filter(None, _BREAK.split(text)):
        if depth or (found and _LIST_NUMBER.fullmatch(found[-1][-1])):
            found[-1].append(part)
        else:
            found.append([part])
        depth = max(0, depth + len(_OPENS.findall(part)) - len(_CLOSES.findall(part)))
    return ["".join(parts) for parts in found]


def pieces(old: str, new: str) -> list[Piece]:
    """Their `old` parts join to the old text, and their `new` parts to the new one."""
    found: list[Piece] = []
    paragraph = 0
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
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        before = old[old_start:old_end]
        after = new[new_start:new_end]
        yield from zip(before, after, strict=True) if kind == "equal" else _paired(before, after)


def _paired(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """Each sentence with the one that it was reworded to, or with nothing."""
    if len(old) * len(new) <= _MOST_PAIRS:
        places = product(range(len(old)), range(len(new)))
        ratio, a, b = max(((likeness(old[a], new[b]), a, b) for a, b in places), default=(0, 0, 0))
        if ratio > _SIMILAR:
            yield from _paired(old[:a], new[:b])
            yield old[a], new[b]
            yield from _paired(old[a + 1 :], new[b + 1 :])
            return
    yield from zip_longest(old, new, fillvalue="")


def likeness(old: str, new: str) -> float:
    """The share of words, or of Chinese characters, that two texts have in common."""
    first = set(tokens(old))
    second = set(tokens(new))
    return 2 * len(first & second) / (len(first) + len(second) or 1)


def with_moves_joined(changed: Sequence[Piece]) -> list[list[int]]:
    """Their indexes, in groups. A sentence or a variable that leaves one place and arrives at another is one edit."""
    leaving: dict[str, list[int]] = {}
    arriving: dict[str, list[int]] = {}
    for at, piece in enumerate(changed):
        old = _contents(piece.old)
        new = _contents(piece.new)
        for content in old - new:
            leaving.setdefault(content, []).append(at)
        for content in new - old:
            arriving.setdefault(content, []).append(at)
    labels = list(range(len(changed)))
    for content in leaving.keys() & arriving.keys():
        joined = {labels[at] for at in (*leaving[content], *arriving[content])}
        labels = [min(joined) if label in joined else label for label in labels]
    groups: dict[int, list[int]] = {}
    for at, label in enumerate(labels):
        groups.setdefault(label, []).append(at)
    return list(groups.values())


def _contents(text: str) -> set[str]:
    return {text.strip(), *("{{" + name for name in _VARIABLE.findall(text))} - {""}


def described_piece(where: str, piece: Piece) -> str:
    old = piece.old.strip()
    new = piece.new.strip()
    if old and new:
        return f'{where}: changed "{old}" to "{new}"'
    if new:
        return f'{where}: added "{new}"'
    return f'{where}: removed "{old}"' if old else f"{where}: changed white space"


def described_setting(where: str, old: Any, new: Any) -> str:
    return f"{where}: " + " → ".join("unset" if value is None else as_text(value) for value in (old, new))


# Settings


@dataclass(frozen=True)
class _SettingChange:
    """One setting's new value, or one piece of a text. None is a setting that is not given."""

    path: Path
    old: Any
    new: Any
    piece: int | None = None
    paragraph: int = 0

    @property
    def as_piece(self) -> Piece:
        return Piece("", "", 0) if self.piece is None else Piece(self.old, self.new, self.paragraph)

    def __str__(self) -> str:
        key = ".".join(self.path)
        return described_setting(key, self.old, self.new) if self.piece is None else described_piece(key, self.as_piece)


class VariantEdits:
    """`edits` lead from the old settings to the new ones. Each is a list of changes that cannot be made apart."""

    def __init__(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
        self._old = old
        self._texts: dict[Path, list[Piece]] = {}
        found = list(self._differences(old, new, ()))
        groups = with_moves_joined([changes[0].as_piece for changes in found])
        self.edits = [[change for at in group for change in found[at]] for group in groups]

    def _differences(
        self, old: Mapping[str, Any], new: Mapping[str, Any], path: Path
    ) -> Iterator[list[_SettingChange]]:
        changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
        server = [key for key in changed if key in _SERVER]
        if server:
            yield [_SettingChange((*path, key), old.get(key), new.get(key)) for key in server]
        for key in (key for key in changed if key not in server):
            was = old.get(key)
            now = new.get(key)
            here = (*path, key)
            if key in _TEXTS and isinstance(was or "", str) and isinstance(now or "", str):
                self._texts[here] = pieces(was or _TEXTS[key], now or _TEXTS[key])
                for at, piece in enumerate(self._texts[here]):
                    if piece.old != piece.new:
                        yield [_SettingChange(here, piece.old, piece.new, at, piece.paragraph)]
            elif here == ("params",):  # each parameter is one edit, whatever it holds
                for name in {**(was or {}), **(now or {})}:
                    change = _SettingChange((key, name), (was or {}).get(name), (now or {}).get(name))
                    if change.old != change.new:
                        yield [change]
            elif isinstance(was, dict) and isinstance(now, dict):
                yield from self._differences(was, now, here)
            else:
                yield [_SettingChange(here, was, now)]

    def applied(self, edits: Collection[int]) -> dict[str, Any]:
        """The old settings with these edits made."""
        changes = [change for at in edits for change in self.edits[at]]
        values = {change.path: change.new for change in changes}
        for path in values.keys() & self._texts.keys():
            taken = {change.piece for change in changes if change.path == path}
            text = "".join(item.new if at in taken else item.old for at, item in enumerate(self._texts[path]))
            values[path] = text or None

        settings = deepcopy(dict(self._old))
        for (*parents, key), value in values.items():
            inner = settings
            for parent in parents:
                inner = inner.setdefault(parent, {})
            if value is None:
                inner.pop(key, None)
            else:
                inner[key] = value
        return settings

    def paragraph_of(self, edit: int) -> list[int]:
        """The edits in the same paragraph as this one, itself included."""
        places = [{(item.path, item.paragraph) for item in changes if item.piece is not None} for changes in self.edits]
        return [at for at, place in enumerate(places) if at == edit or place & places[edit]]

    def describe(self, edits: Collection[int]) -> str:
        return "; ".join(str(change) for at in sorted(edits) for change in self.edits[at])
