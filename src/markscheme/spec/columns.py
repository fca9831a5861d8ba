"""`columns`: a file's own names for our keys."""

import re
from typing import Any

from markscheme.core.errors import MarkschemeError, suggest
from markscheme.core.jsontext import dumps
from markscheme.core.settings import DataFile
from markscheme.spec.row import Shape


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
