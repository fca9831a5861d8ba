"""The one reading path for cases, recorded answers and labels."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

from markscheme.core.errors import MarkschemeError, suggest
from markscheme.core.settings import DataFile
from markscheme.suite.documents import json_rows, jsonl_rows, yaml_rows
from markscheme.suite.files import shown_path
from markscheme.suite.row import Row, Shape

READERS: dict[str, Callable[[Path, DataFile, Shape], Iterator[Row]]] = {
    ".jsonl": jsonl_rows,
    ".ndjson": jsonl_rows,
    ".json": json_rows,
    ".yaml": yaml_rows,
    ".yml": yaml_rows,
}


def read_rows(root: Path, source: DataFile, shape: Shape) -> Iterator[Row]:
    path = root / source.file
    if not (reader := READERS.get(path.suffix.lower())):
        raise MarkschemeError(f"{shown_path(path)}: {shape.noun}s are read from these files: {', '.join(READERS)}.")
    renames = _renames(source, shape)
    for row in reader(path, source, shape):
        yield _renamed(row, renames) if renames else row


def _renames(source: DataFile, shape: Shape) -> dict[str, str]:
    """From the file's names to ours. `columns` may be written either way round."""
    renames = {}
    for ours, theirs in source.columns.items():
        if ours not in shape.keys and theirs in shape.keys:
            ours, theirs = theirs, ours
        if ours not in shape.keys and shape.noun != "case":  # a case's other fields may be renamed at will
            raise MarkschemeError(f"`columns` of {source.file}: `{ours}` is not a key. {suggest(ours, shape.keys)}")
        renames[theirs] = ours
    return renames


def _renamed(row: Row, renames: dict[str, str]) -> Row:
    kept = {key: value for key, value in row.data.items() if key not in renames}
    moved = {ours: row.data[theirs] for theirs, ours in renames.items() if theirs in row.data}
    return dataclasses.replace(row, data=kept | moved)
