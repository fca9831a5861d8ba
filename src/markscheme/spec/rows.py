"""The one reading path for cases, recorded answers and labels."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

from markscheme.core.errors import MarkschemeError
from markscheme.core.settings import DataFile
from markscheme.spec.columns import column_names, renamed
from markscheme.spec.documents import json_rows, jsonl_rows, yaml_rows
from markscheme.spec.files import shown_path
from markscheme.spec.row import Row, Shape
from markscheme.spec.tables.delimited import delimited_rows
from markscheme.spec.tables.markdown import markdown_rows
from markscheme.spec.tables.workbook import workbook_rows

Reader = Callable[[Path, DataFile, Shape], Iterator[Row]]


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
    if not (reader := READERS.get(path.suffix.lower())):
        raise MarkschemeError(
            f"{shown_path(path)}: this kind of file is not read. Save the {shape.noun}s as one of: "
            f"{', '.join(READERS)}."
        )
    return reader(path, source, shape)
