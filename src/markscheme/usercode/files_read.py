"""Records which of the project's files are read, so that an edit to a prompt file or a late import is noticed."""

import contextlib
import hashlib
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from markscheme.usercode.paths import is_library, project_folder

_MOST_FILES, _HASHED_BYTES = 1000, 10_000_000
_recording: list["FilesRead"] = []
_inside = threading.local()


class FilesRead:
    """Leaves out hidden files such as `.env`, and files that are also written, such as logs and caches."""

    def __init__(self, root: Path) -> None:
        self._root, self._project = root, project_folder(root)
        self._seen: dict[Path, str | None] = {}

    @property
    def versions(self) -> dict[str, str]:
        """The version of each file when it was first read, by its path from the eval's folder."""
        return {os.path.relpath(path, self._root): found for path, found in self._seen.copy().items() if found}

    def opened(self, path: Path, written: bool) -> None:
        if path.suffix == ".pyc" and not written:
            path = Path(source_from_cache(path))
        if not path.is_relative_to(self._project) or is_library(path):
            return
        if written:
            self._seen[path] = None
        elif path not in self._seen and len(self._seen) < _MOST_FILES:
            hidden = any(part.startswith(".") for part in Path(os.path.relpath(path, self._root)).parts if part != "..")
            if not hidden:
                self._seen[path] = version_of(path)


@contextlib.contextmanager
def recording(root: Path) -> Iterator[FilesRead]:
    """Sees every thread of this process."""
    _listen()
    _recording.append(files := FilesRead(root))
    try:
        yield files
    finally:
        _recording.remove(files)


def version_of(path: Path) -> str | None:
    """None unless it is a file that can be read."""
    with contextlib.suppress(OSError):
        if path.is_file():
            if (stat := path.stat()).st_size > _HASHED_BYTES:
                return f"{stat.st_size}-{stat.st_mtime_ns}"
            return hashlib.sha256(path.read_bytes()).hexdigest()[:24]
    return None


def edited(root: Path, versions: Mapping[str, str]) -> list[str]:
    return [name for name, version in versions.items() if version_of(root / name) != version]


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if event != "open" or not _recording or isinstance(args[0], int) or getattr(_inside, "hook", False):
        return
    _inside.hook = True
    try:
        with contextlib.suppress(OSError, ValueError, TypeError):  # an error here would fail the user's `open`
            path = Path(os.path.abspath(os.fsdecode(args[0])))  # noqa: PTH100 - resolve() would follow links
            for files in _recording.copy():
                files.opened(path, written=bool(args[2] & (os.O_WRONLY | os.O_RDWR)))
    finally:
        _inside.hook = False
