"""Writes a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from markscheme.core.errors import MarkschemeError


@contextmanager
def writing(path: Path) -> Iterator[TextIO]:
    """An earlier file at `path` is replaced only once the new one is complete."""
    special = path.exists() and not path.is_file()  # such as /dev/stdout, which must not be renamed over
    target = path if special else path.resolve()
    draft = target if special else target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
            yield file
        if not special:
            draft.replace(target)
    except OSError as error:
        raise MarkschemeError(f"{path} cannot be written: {error.strerror or error}.") from None
    finally:
        if not special:
            with suppress(OSError):
                draft.unlink()
