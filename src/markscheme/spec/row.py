"""One row of a data file, whatever the file's format, and `columns`: a file's own names for our keys."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from markscheme.core.errors import MarkschemeError, suggest
from markscheme.core.jsontext import dumps
from markscheme.core.settings import DataFile, Invalid, KeyPath
from markscheme.core.text import listed
from markscheme.variants.answer_records import OPTIONAL_FIELDS


@dataclass(frozen=True)
class Row:
    data: dict[str, Any]
    where: str  # `file:line`
    locate: Callable[[KeyPath], str] | None = None  # the line of one key, in formats that know it
    in_table: bool = False
    cell_texts: Mapping[str, str] = field(default_factory=dict)  # what was typed, where the value prints differently
    missing: tuple[str, ...] = ()  # the columns that a table's row is too short to reach

    def place(self, path: KeyPath) -> str:
        return self.locate(path) if self.locate else self.where

    def error(self, invalid: Invalid) -> MarkschemeError:
        return MarkschemeError(f"{self.place(invalid.path)}: {invalid}")


@dataclass(frozen=True)
class Shape:
    """What the rows of one kind of file hold. Tables need it to find their header and read their cells."""

    noun: str  # "case", "answer" or "label"
    keys: tuple[str, ...]
    required: tuple[str, ...]


CASES = Shape(
    "case", ("id", "input", "expected", "tags", "group", "graders", "must", "must_not", "states"), ("id", "input")
)
ANSWERS = Shape(
    "answer",
    ("id", "answer", "sample", "completeness", "evidence", "trace", "latency_ms", *OPTIONAL_FIELDS),
    ("id", "answer"),
)
LABELS = Shape("label", ("case", "variant", "grader", "label", "sample", "reason", "reviewer"), ("case", "label"))


def as_name(value: Any, key: str) -> str:
    """An id, tag or group as text. A whole number is a name too, even where a spreadsheet made it `3.0`."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float) or not str(value).strip():
        raise Invalid((key,), "it should be text or a number, and not empty.")
    name = str(value).strip()
    if not name.isprintable() and not all(c.isprintable() or c in "\xa0\u3000\u200d" for c in name):
        raise Invalid((key,), f"{name!r} holds a line break or another invisible character.")
    return name


class ShortRows:
    """The rows of one table that have fewer cells than its header."""

    FIX = "Add the missing cells, even if they are empty, and put text that has line breaks in double quotes."

    def __init__(self) -> None:
        self.first: Row | None = None
        self._places: dict[str, None] = {}

    def note(self, row: Row, read: Collection[str]) -> None:
        """Raises Invalid if a missing cell is one of those that are `read`."""
        if not row.missing:
            return
        if needed := next((key for key in row.missing if key in read), None):
            raise Invalid((), f"the row ends before its `{needed}` cell, which the eval reads. {self.FIX}")
        self.first = self.first or row
        self._places[row.where] = None

    @property
    def message(self) -> str | None:
        if not self.first:
            return None
        rows = "1 row has" if len(self._places) == 1 else f"{len(self._places):,} rows have"
        return f"{rows} fewer cells than the header: {listed(list(self._places))}."


def column_names(source: DataFile, shape: Shape) -> dict[str, str]:
    """From our keys to the file's names. `columns` may be written either way round."""
    names = {}
    for ours, theirs in source.columns.items():
        if ours not in shape.keys and theirs in shape.keys:
            ours, theirs = theirs, ours
        if ours not in shape.keys and shape.noun != "case":  # a case's other fields may be renamed at will
            raise MarkschemeError(f"`columns` of {source.file}: `{ours}` is not a key. {suggest(ours, shape.keys)}")
        names[ours] = theirs
    return names


def renamed(data: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    kept = {key: value for key, value in data.items() if key not in names.values()}
    return kept | {ours: data[theirs] for ours, theirs in names.items() if theirs in data}


def how_to_map(file: str, key: str, theirs: str = "YOUR_NAME") -> str:
    name = dumps(theirs) if re.search(r"[][{},:#]", theirs) else theirs
    return f"{{file: {file}, columns: {{{key}: {name}}}}}"
