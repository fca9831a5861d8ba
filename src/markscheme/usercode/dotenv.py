"""Each project's `.env` values. One project's never reach another, also when both run in one process."""

import os
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from pathlib import Path

from markscheme.core.secrets import remember_variables

_added: dict[str, object] = {}  # what the latest project's files put into `os.environ`, where the user's code reads it
_added_for: Path | None = None
_of_task: ContextVar[Mapping[str, str]] = ContextVar("dotenv")
_LOCK = threading.Lock()


def use_dotenv(root: Path, read: Callable[[], Mapping[str, str]]) -> None:
    """`read` gives the project's values. A variable that is set in the environment itself wins over them."""
    global _added_for
    with _LOCK:
        if root != _added_for:  # before reading, since `${NAME}` in a file reads the environment
            _replace({})
        _replace(values := read())
        _added_for = root
        _of_task.set({name: values[name] for name in _added})
        remember_variables([*os.environ.items(), *values.items()])


def _replace(values: Mapping[str, str]) -> None:
    ours = set(filter(_is_ours, _added))
    for name in ours - values.keys():
        del os.environ[name]
    _added.clear()
    for name, value in values.items():
        if name in ours or name not in os.environ:
            os.environ[name] = value
            _added[name] = _stored(name)


def _stored(name: str) -> object:
    return os.environb.get(os.fsencode(name)) if os.supports_bytes_environ else os.environ.get(name)


def _is_ours(name: str) -> bool:
    """By identity, since the program may have set the variable to the same text itself."""
    return name in _added and _stored(name) is _added[name]


def variable(name: str) -> str | None:
    """As the project that this task is running has it."""
    own = _of_task.get(None)
    value = os.environ.get(name)
    return own.get(name) if own is not None and (value is None or _is_ours(name)) else value


class Variables(dict[str, str]):
    """For `string.Template`."""

    def __missing__(self, name: str) -> str:
        value = variable(name)
        if value is None:
            raise KeyError(name)
        return value
