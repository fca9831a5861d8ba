"""Every write to a user's file. It happens whole or not at all, also on a full disk and when the process is ended."""

import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TextIO

from markscheme.core.errors import MarkschemeError
from markscheme.spec.files import shown_path

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_COMMITTING = threading.Lock()


@dataclass(frozen=True)
class _Draft:
    target: Path
    file: Path  # beside the target, so that a rename can put it in place
    is_appended: bool


class FileChanges:
    """Changes to several files, made with `changing_files`. Each is first written to a draft beside its file."""

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._new_folders: list[Path] = []

    @contextmanager
    def open(self, path: Path) -> Iterator[TextIO]:
        """For the whole new text of a file."""
        with _explained(path):
            draft = self._draft(path, is_appended=False)
            with draft.open("x", encoding="utf-8", errors="backslashreplace", newline="") as file:
                yield file

    def write(self, path: Path, pieces: Iterable[str]) -> None:
        with self.open(path) as file:
            file.writelines(pieces)

    def write_bytes(self, path: Path, data: bytes) -> None:
        with _explained(path):
            self._draft(path, is_appended=False).write_bytes(data)

    def append_lines(self, path: Path, lines: Iterable[str], codec: str = "utf-8") -> None:
        """Adds lines with the file's own line ends, and leaves every other byte as it is."""
        with _explained(path):
            codec, line_end, is_ended = _ending_of(path, codec)
            with self._draft(path, is_appended=True).open("x", encoding=codec, newline="") as file:
                for line in lines:
                    file.write(line + line_end if is_ended else line_end + line + line_end)
                    is_ended = True

    def _draft(self, path: Path, is_appended: bool) -> Path:
        target = path.resolve()  # a link stays a link
        if target.exists() and not os.access(target, os.W_OK):  # a rename would get past this
            raise PermissionError("it is read-only")
        self._new_folders += reversed([folder for folder in target.parents if not folder.exists()])
        target.parent.mkdir(parents=True, exist_ok=True)
        file = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
        self._drafts.append(_Draft(target, file, is_appended))
        return file

    def commit(self) -> None:
        """Makes the changes now. The end of the block does so too."""
        with _signals_held_back(), _COMMITTING:
            self._put_in_place()
            self._clean_up()
            self._drafts.clear()

    def _put_in_place(self) -> None:
        """What needs disk space comes first, and is undone if any of it fails. The renames need none."""
        replacing = [draft for draft in self._drafts if not draft.is_appended]
        for draft in replacing:
            with _explained(draft.target), draft.file.open("r+b") as file:
                os.fsync(file.fileno())
                if draft.target.exists():
                    shutil.copymode(draft.target, draft.file)
        with ExitStack() as appends:
            for draft in self._drafts:
                if draft.is_appended and draft.file.stat().st_size:
                    appends.enter_context(_appended(draft))
            for draft in replacing:
                with _explained(draft.target):
                    draft.file.replace(draft.target)

    def _clean_up(self) -> None:
        for draft in self._drafts:
            with suppress(OSError):
                draft.file.unlink()
        for folder in reversed(self._new_folders):
            with suppress(OSError):  # it is empty only if nothing was committed
                folder.rmdir()


@contextmanager
def changing_files() -> Iterator[FileChanges]:
    """All the changes are made when the block ends, or none if it fails or the process is told to end."""
    changes = FileChanges()
    by_default = [number for number in _ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    with _handling(by_default, lambda number: sys.exit(128 + number)):  # so that the drafts are removed
        try:
            yield changes
            changes.commit()
        finally:
            changes._clean_up()


@contextmanager
def writing(path: Path) -> Iterator[TextIO]:
    """For one file. An earlier file at `path` is replaced only once the new one is complete."""
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be renamed over
        with _explained(path), path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
    else:
        with changing_files() as changes, changes.open(path) as draft:
            yield draft


def write_new_files(folder: Path, texts: Mapping[str, Iterable[str]]) -> list[Path]:
    """For an import, which never replaces a file."""
    paths = [folder / name for name in texts]
    require_new(paths, "Give `--out` a new folder.")
    with changing_files() as changes:
        for path, pieces in zip(paths, texts.values(), strict=True):
            changes.write(path, pieces)
    return paths


def require_new(paths: Iterable[Path], advice: str) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise MarkschemeError(f"{shown_path(path)} is already there, so nothing was written. {advice}")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MarkschemeError(
            f"{shown_path(path)} cannot be written: {error.strerror or error}. Nothing was changed."
        ) from None


@contextmanager
def _appended(draft: _Draft) -> Iterator[None]:
    """Appends the draft, and takes it off again if that or the block fails. Other processes wait meanwhile."""
    is_new = not draft.target.exists()
    with _explained(draft.target), draft.target.open("ab", buffering=0) as target:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(target, fcntl.LOCK_EX)
        size = target.seek(0, os.SEEK_END)
        try:
            _copy(draft.file, target)
            yield
        except BaseException:
            target.truncate(size)
            if is_new and not size:
                draft.target.unlink()
            raise


def _copy(source: Path, target: BinaryIO) -> None:
    with source.open("rb") as file:
        while data := file.read(1 << 24):
            while data:  # on a nearly full disk, a write takes only a part
                data = data[target.write(data) :]
    os.fsync(target.fileno())


def _ending_of(path: Path, codec: str) -> tuple[str, str, bool]:
    """The codec for further text, the file's line end, and whether its last line has one."""
    if not path.exists() or not path.stat().st_size:
        return codec, "\n", True
    with path.open("rb") as file:
        start = file.read(2)
        file.seek(max(0, path.stat().st_size - 8))
        end = file.read()
    if codec == "utf-8-sig":
        codec = "utf-8"
    elif codec in ("utf-16", "utf-32"):  # the file's mark gives its byte order, and is not written twice
        codec += "-le" if start == b"\xff\xfe" else "-be"
    with path.open(encoding=codec, errors="replace", newline="") as text:
        first_line = text.readline().removeprefix("\ufeff")
    line_end = first_line[len(first_line.rstrip("\r\n")) :] or "\n"
    is_ended = not first_line or end.endswith(("\n".encode(codec), "\r".encode(codec)))
    return codec, line_end, is_ended


@contextmanager
def _signals_held_back() -> Iterator[None]:
    received: list[int] = []
    try:
        with _handling(_ENDING_SIGNALS, received.append):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


@contextmanager
def _handling(numbers: Iterable[int], handle: Callable[[int], object]) -> Iterator[None]:
    """Only the main thread is sent signals."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                before = signal.signal(number, lambda received, frame: handle(received))
                restore.callback(signal.signal, number, before)
        yield
