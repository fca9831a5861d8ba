"""Appends to a JSONL file that several clones of a repository append to."""

import os
import re
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import dumps
from markscheme.spec.files import shown_path

_APPENDING = threading.Lock()


def append_rows(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Writes all of the rows in one call, and tells git to keep the lines of both sides in a merge."""
    lines = [dumps(row) for row in rows]
    if any(len(line) > limits.LINE_CHARS for line in lines):
        raise MarkschemeError(
            f"A line of {shown_path(path)} would be over the limit of {limits.LINE_CHARS:,} characters."
        )
    if not lines:
        return
    attributes, rule = path.with_name(".gitattributes"), f"{_pattern(path.name)} merge="
    try:
        with _APPENDING:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not attributes.exists() or rule.encode() not in attributes.read_bytes():
                _append(attributes, [f"{rule}union"])
            _append(path, lines)
    except OSError as error:
        failed = shown_path(Path(error.filename or path))
        raise MarkschemeError(f"{failed} cannot be written: {error.strerror or error}.") from None


def _pattern(name: str) -> str:
    """A .gitattributes pattern for exactly this file."""
    pattern = "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", name)
    return dumps(pattern) if re.search(r'[\s"]', pattern) else pattern


def _append(path: Path, lines: list[str]) -> None:
    with path.open("a+b") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        start = "" if file.read(1) in (b"", b"\n") else "\n"
        file.write((start + "".join(f"{line}\n" for line in lines)).encode())
