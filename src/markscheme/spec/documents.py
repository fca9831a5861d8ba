"""Rows from JSONL, JSON and YAML."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import EXACTING, load_at, loads
from markscheme.core.settings import DataFile, KeyPath
from markscheme.spec.files import read_lines, read_text, shown_path
from markscheme.spec.row import Row, Shape
from markscheme.spec.yaml_file import Document, read_yaml

_GAP = re.compile(r"[\s,]*")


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
    name, text = shown_path(path), read_text(path, limits.DOCUMENT_BYTES, source.encoding)
    position = len(text) - len(text.lstrip())
    if position == len(text):
        return
    if not text.startswith("[", position):
        hint = _hint(text, position) or " If it has one object a line, name it .jsonl."
        raise MarkschemeError(f"{name}:1: it should be a JSON list of {shape.noun}s.{hint}")
    position, counted, line = position + 1, 0, 1
    while True:
        gap = _GAP.match(text, position)
        position = gap.end() if gap else position
        line, counted = line + text.count("\n", counted, position), position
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
