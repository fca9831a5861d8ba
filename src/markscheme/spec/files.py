"""Opens users' text files. Text is decoded as declared or refused; it is never guessed at."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TextIO

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError, nearest


def shown_path(path: Path) -> str:
    """Relative to the working folder where it can be, as the user would type it."""
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else str(path)


# Whoever keeps something that was made from files sets this, to learn each file's `file_stamp` as it is read.
files_being_read: ContextVar[dict[Path, object] | None] = ContextVar("files_being_read", default=None)


def file_stamp(path: Path) -> object:
    """Changes when the file is written, replaced or removed."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ctime_ns, stat.st_mtime_ns, stat.st_size


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Explains a file that cannot be opened."""
    if "\x00" in str(path):
        raise MarkschemeError(f"{path.name!r} is not a file name. Put a path with backslashes in single quotes.")
    stamps = files_being_read.get()
    if stamps is not None and path not in stamps:
        stamps[path] = file_stamp(path)
    try:
        yield
    except FileNotFoundError:
        beside = [item.name for item in path.parent.iterdir()] if path.parent.is_dir() else []
        meant = nearest(path.name, beside, cutoff=0.75)
        raise MarkschemeError(
            f"{shown_path(path)} does not exist." + (f" Did you mean {meant}?" if meant else "")
        ) from None
    except OSError as error:
        raise MarkschemeError(f"{shown_path(path)} cannot be read: {error.strerror or error}.") from None


def require_size(path: Path, most: int) -> None:
    with reading(path):
        size = path.stat().st_size
    if size > most:
        raise MarkschemeError(
            f"{shown_path(path)} has {size:,} bytes, and the limit for this kind of file is {most:,}. "
            "JSONL and CSV files can be of any size."
        )


def codec_name(encoding: str) -> str:
    try:
        "a".encode(encoding)  # refuses codecs that are not for text, such as `hex`
    except (LookupError, ValueError):
        raise MarkschemeError(f"`encoding: {encoding}` is not a text encoding. Try gb18030 or utf-16.") from None
    return codecs.lookup(encoding).name


@contextmanager
def open_text(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Every kind of line end is read as a line feed, and a UTF-8 byte-order mark is dropped."""
    codec = codec_name(encoding)
    with reading(path):
        try:
            with path.open(encoding="utf-8-sig" if codec == "utf-8" else codec) as file:
                yield file
        except UnicodeError:
            raise wrong_encoding(path, encoding) from None


def wrong_encoding(path: Path, encoding: str) -> MarkschemeError:
    return MarkschemeError(
        f"{shown_path(path)} is not in the encoding {encoding}. Save it as UTF-8 (in Excel: CSV UTF-8), or name its "
        f"encoding where the eval file names it: {{file: {path.name}, encoding: gb18030}}. "
        "Chinese Windows writes gb18030, Western Windows cp1252, and “Unicode text” is utf-16."
    )


def _not_text(path: Path, line: int) -> MarkschemeError:
    return MarkschemeError(
        f"{shown_path(path)}:{line}: there is a NUL character here. Delete it; or, if the file is UTF-16, save it as "
        f"UTF-8 or name its encoding: {{file: {path.name}, encoding: utf-16-le}}."
    )


def read_text(path: Path, most: int, encoding: str = "utf-8") -> str:
    require_size(path, most)
    with open_text(path, encoding) as file:
        text = file.read()
    at = text.find("\x00")
    if at >= 0:
        raise _not_text(path, text.count("\n", 0, at) + 1)
    return text.removeprefix("\ufeff")


def read_lines(path: Path, encoding: str = "utf-8", allow_nul: bool = False) -> Iterator[str]:
    """`allow_nul` is for answers, which are kept as they are. A NUL in the first line still means UTF-16."""
    with open_text(path, encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.LINE_CHARS + 2), ""), 1):
            if len(line) > limits.LINE_CHARS + 1:
                raise MarkschemeError(
                    f"{shown_path(path)}:{number}: the line is over the limit of {limits.LINE_CHARS:,} characters."
                )
            if "\x00" in line and (number == 1 or not allow_nul):
                raise _not_text(path, number)
            yield line.removeprefix("\ufeff")  # files joined with `cat` keep each one's byte-order mark
