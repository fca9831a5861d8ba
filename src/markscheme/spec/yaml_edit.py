"""Changes one value in the text of a YAML file, and leaves every other character where it is."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events

REMOVED: Any = object()
_PLAIN = re.compile(r"[^\W\d](?:[\w .,;'!?()/-]*[\w.!?)])?")
_NOT_TEXT = ("true", "false", "null", "yes", "no", "on", "off")  # here, or to other readers of YAML
_BREAK = re.compile(r"\r\n?|\n")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


class NotInText(Exception):
    """The key is there by way of an alias or a merge, so it has no text of its own to change."""


@dataclass
class _Node:
    """The parser's nodes cannot be used: they give an alias the place of its anchor."""

    start: int
    end: int
    text: str | None = None
    flow: bool = False
    mapping: bool = False
    children: list["_Node"] = field(default_factory=list)

    def entries(self) -> list[tuple["_Node", "_Node"]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))


def splice(text: str, path: Sequence[str], value: Any, plain: bool = True) -> str:
    """Set the key at `path`, or remove it. With `plain` off, all text is quoted, which is safe anywhere."""
    return _set(text, _node_at(text, path[:-1], mapping=True), path[-1], value, plain)


def splice_items(text: str, path: Sequence[str], name: str, values: Mapping[int, Any]) -> str:
    """Set one key in some of the mappings of the list at `path`, which are given by their places."""
    items = _node_at(text, path, mapping=False).children
    for place in sorted(values, reverse=True):  # an edit moves only the text after it
        if place >= len(items) or not items[place].mapping:
            raise NotInText
        text = _set(text, items[place], name, values[place], plain=True)
    return text


def _node_at(text: str, path: Sequence[str], mapping: bool) -> _Node:
    stream = (event for event in YAML(typ="safe", pure=True).parse(text) if isinstance(event, _PARTS))
    node = _read(next(stream), stream, text)
    for name in path:
        if not node.mapping:
            raise NotInText
        node = next((item for key, item in node.entries() if key.text == name), _Node(0, 0))
    if node.mapping != mapping:
        raise NotInText
    return node


def _set(text: str, parent: _Node, name: str, value: Any, plain: bool) -> str:
    newline = found[0] if (found := _BREAK.search(text)) else "\n"
    writer = _Writer(text, parent, newline, plain)
    for place, (key, _) in enumerate(parent.entries()):
        if key.text == name:
            return writer.remove(place) if value is REMOVED else writer.replace(place, value)
    if value is REMOVED:
        raise NotInText
    return writer.add(name, value)


_PARTS = (events.NodeEvent, events.CollectionEndEvent)


def _read(event: Any, rest: Iterator[Any], text: str) -> _Node:
    node = _Node(event.start_mark.index, event.end_mark.index, getattr(event, "value", None))
    if not isinstance(event, events.CollectionStartEvent):
        node.end = node.start + len(text[node.start : node.end].rstrip(" \r\n"))
        return node
    node.flow = bool(event.flow_style)
    node.mapping = isinstance(event, events.MappingStartEvent)
    while not isinstance(event := next(rest), events.CollectionEndEvent):
        child = _read(event, rest, text)
        if child.start == child.end and node.mapping and len(node.children) % 2:  # nothing after the colon
            key_end = node.children[-1].end
            child.start = child.end = key_end + len(re.match("( *:)?", text[key_end:])[0])  # type: ignore[index]
        node.children.append(child)
    node.end = event.end_mark.index if node.flow else node.children[-1].end
    return node


@dataclass
class _Writer:
    text: str
    parent: _Node
    newline: str
    plain: bool

    def replace(self, place: int, value: Any) -> str:
        key, old = self.parent.entries()[place]
        column = self._column(key.start)
        first, *more = self._lines(self.text[key.start : key.end], value, column)
        # A comment after the old value stays on the first line, where it cannot become part of a block of text.
        end = old.end if self.parent.flow else self._line_end(old.end)
        lines = [first + self.text[old.end : end], *more]
        return self._put(key.start, end, self._kept_comments(key, old) + self.newline.join(lines))

    def add(self, name: str, value: Any) -> str:
        entries = self.parent.entries()
        # A file that is JSON stays JSON.
        key = _quoted(name) if entries and self.text[entries[0][0].start] == '"' else self._key(name)
        if self.parent.flow:
            at = entries[-1][1].end if entries else self.parent.end - 1
            return self._put(at, at, ", " * bool(entries) + self._lines(key, value, 0)[0])
        column = self._column(entries[0][0].start)
        at = self._line_end(self.parent.end)
        first, *more = self._lines(key, value, column)
        while (
            blank := re.match(rf"{self.newline} *(?={self.newline})", self.text[at:]) if self._keeps_blanks() else None
        ):
            at += blank.end()
        return self._put(at, at, self.newline.join(["", " " * column + first, *more]))

    def remove(self, place: int) -> str:
        entries = self.parent.entries()
        key, old = entries[place]
        comments = self._kept_comments(key, old)
        if self.parent.flow:
            if comma := re.match(r"\s*, *", self.text[old.end :]):
                return self._put(key.start, old.end + comma.end(), comments)
            start = key.start
            if place and self.text[entries[place - 1][1].end : start].strip() == ",":
                start = entries[place - 1][1].end
            return self._put(start, old.end, comments and f" {comments}")
        end = self._line_end(old.end)
        if kept := (comments + self.text[old.end : end].strip()).rstrip():
            return self._put(key.start, end, kept)
        return self._put(key.start - self._column(key.start), end + len(self.newline), "")

    def _keeps_blanks(self) -> bool:
        """Blank lines after a `|+` block are part of its text."""
        last = self.parent
        while last.children:
            last = last.children[-1]
        return bool(re.match(r"[|>]\d?\+", self.text[last.start : last.end]))

    def _put(self, start: int, end: int, new: str) -> str:
        rest = self.text[end:]
        return self.text[:start] + new + (rest or self.newline * (self.newline in new))

    def _column(self, at: int) -> int:
        return at - max(self.text.rfind("\n", 0, at), self.text.rfind("\r", 0, at)) - 1

    def _line_end(self, at: int) -> int:
        return found.start() if (found := _BREAK.search(self.text, at)) else len(self.text)

    def _kept_comments(self, key: _Node, old: _Node) -> str:
        """The comments inside a value that is replaced or removed, each as a line to put above its key."""
        comments = []
        at = key.end
        for start, end in (*self._scalars(old), (old.end, old.end)):
            comments += re.findall(r"#[^\r\n]*", self.text[at:start])
            at = end
        lead = " " if comments and self.text[key.start - 1] in "{," else ""
        return lead + "".join(comment + self.newline + " " * self._column(key.start) for comment in comments)

    def _scalars(self, node: _Node) -> Iterator[tuple[int, int]]:
        if node.text is not None:
            block = self.text[node.start : node.end].startswith(("|", ">"))  # its first line may hold a comment
            yield min(self._line_end(node.start), node.end) if block else node.start, node.end
        for child in node.children:
            yield from self._scalars(child)

    def _lines(self, key: str, value: Any, column: int) -> list[str]:
        """The first line has no indent, since it goes where the key is."""
        indent = " " * (column + 2)
        if self.parent.flow:
            return [f"{key}: {_quoted(value)}"]
        if isinstance(value, dict) and value:
            inner = [self._lines(self._key(name), item, column + 2) for name, item in value.items()]
            return [f"{key}:", *(line for first, *more in inner for line in (indent + first, *more))]
        if isinstance(value, list) and value:
            return [f"{key}:", *(f"{indent}- {self._scalar(item)}" for item in value)]
        if self.plain and isinstance(value, str) and _fits_a_block(value):
            lines = value.removesuffix("\n").split("\n")
            return [f"{key}: |" + "-" * (not value.endswith("\n")), *(line and indent + line for line in lines)]
        return [f"{key}: {self._scalar(value)}"]

    def _key(self, name: str) -> str:
        return name if re.fullmatch("[0-9]+", name) else self._scalar(name)

    def _scalar(self, value: Any) -> str:
        bare = self.plain and isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _NOT_TEXT
        return value if bare and not (self.parent.flow and re.search("[,?]", value)) else _quoted(value)


def _fits_a_block(text: str) -> bool:
    lines = text.removesuffix("\n").split("\n")
    printable = not re.search("[\x00-\x08\x0b-\x1f]", text) and not _UNPRINTABLE.search(text)
    return "\n" in text and printable and not text[0].isspace() and lines[-1] != "" and not lines[-1][-1].isspace()


def _quoted(value: Any) -> str:
    """JSON is YAML, once the characters that only JSON allows bare are escaped."""
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))
