"""Keeps `--out` from replacing a file that the eval is made of."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from markscheme.api.project import ProjectLike, open_project
from markscheme.core.errors import MarkschemeError

_NOT_WRITTEN = (".xlsx", ".xls", ".pdf", ".docx")


def output_path(out: str | os.PathLike[str], project: ProjectLike) -> Path:
    workspace = open_project(project)
    path = Path(out).absolute()
    if path.suffix.lower() in _NOT_WRITTEN:
        raise MarkschemeError(
            f"markscheme writes no {path.suffix} files. Excel opens a .csv export; print an .html report."
        )
    ours = [workspace.path.name, ".env", ".markscheme/store.db", os.path.abspath(workspace.db_url or "")]  # noqa: PTH100
    with contextlib.suppress(MarkschemeError):  # stored runs can be written out while the eval file is being fixed
        ours += _files_in(workspace.document().value)
    if os.path.isfile(path) and (path.suffix == ".py" or any(_same(path, workspace.root / name) for name in ours)):  # noqa: PTH113
        raise MarkschemeError(f"{out} is part of the eval, so it was not overwritten. Choose another name.")
    return path


def _files_in(value: Any) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        yield from (
            [item] if key in ("file", "cases", "answers", "labels") and isinstance(item, str) else _files_in(item)
        )


def _same(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except (OSError, ValueError):
        return False
