"""The folder in which copies of versions, the results of `setup` and earlier packages are kept between runs.

It is outside the project, so that code in a copy cannot find the project's files by looking in the folders above it.
Each entry is a folder with a lock, which the operating system releases when its holder dies.
"""

import atexit
import contextlib
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from markscheme.core.errors import MarkschemeError

_KEPT_ENTRIES = 12  # of each kind
_KEPT_SECONDS = 14 * 24 * 3600
_IN_USE_SECONDS = 24 * 3600


class CacheEntry:
    def __init__(self, kind: str, name: str) -> None:
        from filelock import FileLock

        self.folder = cache_folder() / kind / name
        self.folder.parent.mkdir(exist_ok=True)
        self._lock = FileLock(self.folder.with_name(f"{name}.lock"), thread_local=False)

    def try_lock(self) -> bool:
        try:
            self._lock.acquire(blocking=False)
        except TimeoutError:
            return False
        return True

    def mark_used(self) -> None:
        self.folder.mkdir(exist_ok=True)
        os.utime(self.folder)

    def unlock(self) -> None:
        self._lock.release()

    @contextlib.contextmanager
    def locked(self) -> Iterator[Path]:
        """Waits while another command has it."""
        with self._lock:
            self.mark_used()
            yield self.folder


def cache_path() -> Path:
    """It may not exist."""
    top = os.environ.get("MARKSCHEME_CACHE_DIR") or user_cache_path("markscheme", appauthor=False)
    return Path(top, "markscheme-versions")


def cache_folder() -> Path:
    folder = cache_path()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (folder / ".gitignore").exists():  # CI may want it inside the repository
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        if os.environ.get("MARKSCHEME_CACHE_DIR"):
            raise MarkschemeError(f"The folder that MARKSCHEME_CACHE_DIR names cannot be used: {error}.") from None
        return _temporary_folder()  # a container's user may have no home
    return folder.resolve()


@cache
def _temporary_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="markscheme-")).resolve()
    atexit.register(remove, folder)
    return folder


def remove_old_entries(kind: str, locked_in_use: bool = True) -> None:
    """Without `locked_in_use`, commands share an entry and hold no lock, so those of the last day are kept."""
    used = {}
    for folder in (cache_folder() / kind).glob("*"):
        with contextlib.suppress(OSError):  # another command has removed it
            if folder.is_dir():
                used[folder.name] = folder.stat().st_mtime
    for rank, name in enumerate(sorted(used, key=used.__getitem__, reverse=True)):
        age = time.time() - used[name]
        is_spare = rank >= _KEPT_ENTRIES and (locked_in_use or age > _IN_USE_SECONDS)
        if is_spare or age > _KEPT_SECONDS:
            remove_entry(CacheEntry(kind, name))


def remove_entry(entry: CacheEntry) -> None:
    """Unless a command is using it."""
    if entry.try_lock():
        with contextlib.suppress(OSError):
            remove(entry.folder)
        entry.unlock()


def remove(path: Path) -> None:
    """A file, a link or a whole folder, if it is there. A link is never followed."""
    if is_link(path) or path.is_file():
        _retry_if_read_only(os.unlink, str(path))
    elif path.is_dir():
        shutil.rmtree(path, onerror=lambda action, name, _: _retry_if_read_only(action, name))
    else:
        path.unlink(missing_ok=True)


def _retry_if_read_only(action: Callable[..., Any], name: str) -> None:
    try:
        action(name)
    except PermissionError:
        for path in (Path(name).parent, Path(name)):
            if not is_link(path):
                path.chmod(stat.S_IRWXU)
        action(name)


def is_link(path: Path | os.DirEntry[str]) -> bool:
    """A symbolic link, or a junction on Windows."""
    if os.name == "nt" and os.path.lexists(path):
        return bool(getattr(os.lstat(path), "st_reparse_tag", 0))
    return path.is_symlink()
