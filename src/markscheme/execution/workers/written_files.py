"""Remembers the files that the user's code writes in the project, such as logs.

They are no part of the working tree's version. If they were, a run that writes one could never be resumed.
"""

import contextlib
import os
import sys
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from markscheme.usercode.paths import project_folder

_LIST = ".markscheme/written-files"  # there is no such folder in a copy, so nothing is noted there
_root: ContextVar[Path | None] = ContextVar("root", default=None)


def note_written_files(root: Path) -> None:
    """Those that this thread or task writes from now on. `root` is the eval's folder."""
    _listen()
    _root.set(root)


def written_files(root: Path) -> set[Path]:
    with contextlib.suppress(OSError):
        return {Path(os.fsdecode(name)) for name in (root / _LIST).read_bytes().split(b"\0")}
    return set()


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(args[0], int) or not args[2] & (os.O_WRONLY | os.O_RDWR):
        return
    root = _root.get()
    if root:
        with contextlib.suppress(OSError, ValueError, TypeError):  # an error here would fail the user's `open`
            _note(root, Path(os.fsdecode(args[0])).resolve())


@cache
def _note(root: Path, path: Path) -> None:
    is_ours = not {".markscheme", "__pycache__"}.isdisjoint(path.parts)
    is_output = not is_ours and path.suffix != ".py" and path.is_relative_to(project_folder(root.resolve()))
    if is_output and path not in _known_at_start(root):
        with (root / _LIST).open("ab") as file:
            file.write(os.fsencode(path) + b"\0")


_known_at_start = cache(written_files)
