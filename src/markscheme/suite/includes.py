"""`{file: path}`: long text kept in a file of its own."""

from pathlib import Path
from typing import Any

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.settings import Invalid, KeyPath
from markscheme.suite.files import read_text

# These are sent or compared as written, and may well have a key called `file`.
_AS_WRITTEN = ("params", "body", "arguments", "columns", "answers", "properties")


def with_files(value: Any, root: Path, path: KeyPath = ()) -> Any:
    if isinstance(value, list):
        return [with_files(item, root, (*path, index)) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("file"), str) and value.keys() <= {"file", "encoding"}:
        try:
            return read_text(root / value["file"], limits.LINE_CHARS, str(value.get("encoding", "utf-8")))
        except MarkschemeError as error:
            raise Invalid(path, str(error)) from None
    named_by_user = path[-1:] in (("graders",), ("variants",))
    return {
        key: item if key in _AS_WRITTEN and not named_by_user else with_files(item, root, (*path, key))
        for key, item in value.items()
    }
