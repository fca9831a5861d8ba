"""The one reading path for cases, recorded answers and labels: rows from JSONL, JSON, YAML and tables."""

import dataclasses
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import EXACTING, digest, load_at, loads
from markscheme.core.settings import DataFile, KeyPath
from markscheme.spec.files import read_lines, read_text, shown_path
from markscheme.spec.row import CASES, Row, Shape, column_names, renamed
from markscheme.spec.tables.delimited import delimited_rows
from markscheme.spec.tables.markdown_tables import markdown_rows
from markscheme.spec.tables.workbook import workbook_rows
from markscheme.spec.yaml_file import Document, read_yaml

_GAP = re.compile(r"[\s,]*")


Reader = Callable[[Path, DataFile, Shape], Iterator[Row]]


_ID_CHARS = 10
_NOT_PART_OF_AN_ID = ("id", "tags", "group", "graders", "must", "must_not", "states")


def jsonl_rows(path: Path, source: DataFile, shape: Shape) -> Iterator[Row]:
    name = shown_path(path)
    for number, line in enumerate(read_lines(path, source.encoding), 1):
        if line := line.strip():
            try:
                value = loads(line, EXACTING)
            except ValueError as error:
                hint = " A JSONL file has one whole object a line; a list goes in a .json file." * (line in ("[", "{"))
                raise MarkschemeError(f"{name}:{number}: {_not_json(error)}{hint}") from None
            yield Row(_mapping(value, f"{name}:{number}", shape), f"{name}:{number}")


def json_rows(path: Path, source: DataFile, shape: Shape) -> Iterator[Row]:
    name = shown_path(path)
    text = read_text(path, limits.DOCUMENT_BYTES, source.encoding)
    position = len(text) - len(text.lstrip())
    if position == len(text):
        return
    if not text.startswith("[", position):
        hint = _hint(text, position) or " If it has one object a line, name it .jsonl."
        raise MarkschemeError(f"{name}:1: it should be a JSON list of {shape.noun}s.{hint}")
    position = position + 1
    counted = 0
    line = 1
    while True:
        gap = _GAP.match(text, position)
        position = gap.end() if gap else position
        line = line + text.count("\n", counted, position)
        counted = position
        if text.startswith("]", position):
            if text[position + 1 :].strip():
                raise MarkschemeError(f"{name}:{line}: there is more text after the end of the list.")
            return
        try:
            value, position = load_at(text, position, EXACTING)
        except ValueError as error:
            raise MarkschemeError(f"{name}:{getattr(error, 'lineno', line)}: {_not_json(error)}") from None
        yield Row(_mapping(value, f"{name}:{line}", shape), f"{name}:{line}")


def yaml_rows(path: Path, source: DataFile, shape: Shape) -> Iterator[Row]:
    document = read_yaml(path, source.encoding)
    if not isinstance(document.value, list | None):
        raise MarkschemeError(f"{document.name}:1: it should be a list of {shape.noun}s, each beginning with `- `.")
    return listed_rows(document, (), document.value or [], shape)


def listed_rows(document: Document, at: KeyPath, values: list[Any], shape: Shape) -> Iterator[Row]:
    for index, value in enumerate(values):
        where = document.where((*at, index))
        yield Row(_mapping(value, where, shape), where, partial(_locate, document, (*at, index)))


def _locate(document: Document, row: KeyPath, path: KeyPath) -> str:
    return document.where((*row, *path))


def _mapping(value: Any, where: str, shape: Shape) -> dict[str, Any]:
    if not isinstance(value, dict):
        keys = " and ".join(f"`{key}`" for key in shape.required)
        raise MarkschemeError(f"{where}: each {shape.noun} should be an object with {keys}.")
    return value


def _hint(text: str, at: int) -> str:
    """The usual reasons why JSON breaks off at `at`."""
    if text.startswith(("//", "/*", "#", "```"), at):
        return " JSON has no comments or code fences: delete it."
    if text.startswith(("'", "“"), at):
        return " JSON needs straight double quotes."
    if re.match(r",\s*(?:[\]}]|$)", text[len(text[: at + 1].rstrip("]} \n")) - 1 :]):
        return " Delete the comma after the last item."
    return ""


def _not_json(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        hint = _hint(error.doc, error.pos)
        return f"this is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}.{hint}"
    return f"this is not valid JSON: {error}."


def _mapped(reader: Reader) -> Reader:
    """Applies `columns` row by row. A table applies it once, to its header."""

    def read(path: Path, source: DataFile, shape: Shape) -> Iterator[Row]:
        names = column_names(source, shape)
        for row in reader(path, source, shape):
            yield dataclasses.replace(row, data=renamed(row.data, names)) if names else row

    return read


JSONL = (".jsonl", ".ndjson")
READERS: dict[str, Reader] = {
    **dict.fromkeys(JSONL, _mapped(jsonl_rows)),
    ".json": _mapped(json_rows),
    ".yaml": _mapped(yaml_rows),
    ".yml": _mapped(yaml_rows),
    ".csv": delimited_rows,
    ".tsv": delimited_rows,
    ".xlsx": workbook_rows,
    ".md": markdown_rows,
}


def read_rows(root: Path, source: DataFile, shape: Shape) -> Iterator[Row]:
    path = root / source.file
    reader = READERS.get(path.suffix.lower())
    if not reader:
        raise MarkschemeError(
            f"{shown_path(path)}: this kind of file is not read. Save the {shape.noun}s as one of: "
            f"{', '.join(READERS)}."
        )
    return reader(path, source, shape)


def case_rows(document: Document, cases: DataFile | list[Any], root: Path) -> Iterator[Row]:
    shape = dataclasses.replace(CASES, required=("input",)) if document.in_python else CASES
    if isinstance(cases, list):
        read = partial(listed_rows, document, ("cases",), cases, shape)
    else:
        read = partial(read_rows, root, cases, shape)
    return _with_ids(read) if document.in_python else read()


def _with_ids(read: Callable[[], Iterator[Row]]) -> Iterator[Row]:
    """An id comes from the input alone where it can, so that a case keeps it when its tags or `expected` change."""
    inputs = cache(lambda: Counter(digest(row.data.get("input")) for row in read()))
    used = Counter[str]()
    for row in read():
        if row.data.get("id") is None:
            if inputs()[id := digest(row.data.get("input"))] > 1:
                id = digest({key: value for key, value in row.data.items() if key not in _NOT_PART_OF_AN_ID})
            used[id := id[:_ID_CHARS]] += 1
            row = dataclasses.replace(row, data=row.data | {"id": id if used[id] == 1 else f"{id}-{used[id]}"})
        yield row
