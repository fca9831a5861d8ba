"""`{file: path}`: long text kept in a file of its own."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.settings import Invalid, KeyPath
from markscheme.spec.files import read_text

# These are sent or compared as written, and may well have a key called `file`.
_AS_WRITTEN = ("params", "body", "arguments", "columns", "answers", "properties", "parameters")
PROMPTS = ("system", "prompt", "judge_prompt", "system_prompt", "task", "rubric")


def last_key(path: KeyPath) -> str | None:
    """The key that a value is given for, also where the value is one of a list."""
    return next((key for key in reversed(path) if isinstance(key, str)), None)


def with_files(value: Any, root: Path, path: KeyPath = (), read: Callable[[Path, int, str], str] = read_text) -> Any:
    if isinstance(value, list):
        return [with_files(item, root, (*path, index), read) for index, item in enumerate(value)]
    if isinstance(value, str) and last_key(path) in PROMPTS and "." in value and os.path.isfile(root / value):  # noqa: PTH113
        raise Invalid(path, f"this would send the file's name, not its text. Write {{file: {value}}}")
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("file"), str) and value.keys() <= {"file", "encoding"}:
        try:
            return read(root / value["file"], limits.LINE_CHARS, str(value.get("encoding", "utf-8")))
        except MarkschemeError as error:
            raise Invalid(path, str(error)) from None
    named_by_user = path[-1:] in (("graders",), ("variants",))
    return {
        key: item if key in _AS_WRITTEN and not named_by_user else with_files(item, root, (*path, key), read)
        for key, item in value.items()
    }
