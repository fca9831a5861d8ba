"""The rows of an eval's cases, from the eval itself or from its file of cases."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from markscheme.core.jsontext import digest
from markscheme.core.settings import DataFile
from markscheme.spec.documents import listed_rows
from markscheme.spec.row import CASES, Row
from markscheme.spec.rows import read_rows
from markscheme.spec.yaml_file import Document

_ID_CHARS = 10
_NOT_PART_OF_AN_ID = ("id", "tags", "group", "graders", "must", "must_not", "states")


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
