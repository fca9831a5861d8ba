"""Lists of names, such as tools' names or passages' ids, as people type them in a cell."""

import contextlib
import re
from typing import Any

from markscheme.core.jsontext import load_fenced

_SEPARATOR = re.compile(r"[,，、;；\n]")


def as_items(value: Any) -> list[Any]:
    """A list, from JSON text, `['a', 'b']`, `a, b` or a single item. Raises ValueError for blank text."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    if not (text := value.strip()):
        raise ValueError("it is blank. Write [] for an empty list")
    with contextlib.suppress(ValueError):
        if isinstance(parsed := load_fenced(text), list | dict):
            return as_items(parsed)
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return [name for item in _SEPARATOR.split(text) if (name := item.strip().strip("'\"‘’“”"))]
