"""Writes the files of an imported eval, and never replaces one."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from markscheme.core.errors import MarkschemeError
from markscheme.spec.files import shown_path


def require_new(folder: Path, names: Iterable[str]) -> None:
    if taken := [shown_path(folder / name) for name in names if os.path.lexists(folder / name)]:
        raise MarkschemeError(f"{taken[0]} is already there, so nothing was written. Give `--out` a new folder.")


def write_all(folder: Path, texts: Mapping[str, Iterable[str]]) -> list[Path]:
    """All the files, or none."""
    written: list[Path] = []
    try:
        for name, pieces in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("x", encoding="utf-8", errors="backslashreplace", newline="") as file:
                written.append(folder / name)
                file.writelines(pieces)
    except BaseException as error:
        for path in written:
            path.unlink(missing_ok=True)
        if isinstance(error, OSError):
            raise MarkschemeError(f"{shown_path(folder)} cannot be written: {error.strerror or error}.") from None
        raise
    return written
