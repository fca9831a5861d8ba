"""The identity of a callable: its code and the values that it uses, the same in every process.

The user's own functions, classes and objects are followed. An installed package's function or class counts by its
name, and so does the class of its object, unless that object is plain data.
"""

import dataclasses
import datetime
import decimal
import dis
import enum
import functools
import hashlib
import inspect
import numbers
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Set
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from markscheme.usercode.paths import is_library
from markscheme.usercode.source import source_of_imports

_SHOWN_WHOLE = (str, bytes, numbers.Number, decimal.Decimal, datetime.date, datetime.timedelta, enum.Enum, range)
_DEEPEST = 60


def fingerprint(value: Any, root: Path) -> str:
    return _Fingerprints(root).of(value, 0)


class _Fingerprints:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: dict[int, tuple[Any, str]] = {}  # holds each value, so that its id is not used again

    def of(self, value: Any, depth: int) -> str:
        if value is None or isinstance(value, _SHOWN_WHOLE):
            return repr(value)
        if id(value) not in self._known:
            self._known[id(value)] = value, "itself"
            parts = [self.of(part, depth + 1) for part in self._parts(value)] if depth < _DEEPEST else []
            text = "\0".join(sorted(parts) if isinstance(value, Set) else parts)
            self._known[id(value)] = value, hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:24]
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, FunctionType):
            return list(self._of_function(value))
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, property | functools.cached_property):
            return [value.fget if isinstance(value, property) else value.func]
        if isinstance(value, type):
            return _of_class(value)
        if isinstance(value, ModuleType):
            return [value.__name__]
        if inspect.isbuiltin(value):  # such as `WORDS.get`
            return [value.__qualname__, value.__self__]
        return [type(value), *self._of_object(value)]

    def _of_object(self, value: Any) -> list[Any]:
        if isinstance(value, dict):
            return list(value.items())
        if isinstance(value, list | tuple | set | frozenset | deque):
            return list(value)
        if isinstance(value, re.Pattern):
            return [value.pattern, value.flags]
        if isinstance(value, PurePath):  # the project may be checked out anywhere
            return [value.name]
        if (wrapped := inspect.getattr_static(value, "__wrapped__", None)) is not None:
            return [value.__wrapped__ if isinstance(value, staticmethod | classmethod) else wrapped]
        kind = type(value)
        if kind.__module__.partition(".")[0] in ("numpy", "pandas"):
            return [getattr(value, way)() for way in ("tolist", "to_csv") if hasattr(value, way)][:1]
        if dataclasses.is_dataclass(value) or hasattr(kind, "model_fields") or _is_users(kind):
            slots = (name for base in kind.__mro__ for name in vars(base).get("__slots__", ()) if name[:2] != "__")
            return [getattr(value, "__dict__", None), *(getattr(value, name, None) for name in slots)]
        return []

    def _of_function(self, function: FunctionType) -> Iterator[Any]:
        cells = [cell for cell in function.__closure__ or () if _is_filled(cell)]
        if is_library(function.__code__.co_filename):  # it may be a decorator's wrapper of the user's function
            yield from (function.__module__, function.__qualname__, getattr(function, "__wrapped__", None))
            yield from (cell.cell_contents for cell in cells if isinstance(cell.cell_contents, FunctionType | str))
            return
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        steps = list(_instructions(function.__code__))
        used = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
        values = [function.__globals__.get(name) for name in dict.fromkeys(used) if not name.startswith("__")]
        values += [cell.cell_contents for cell in cells]
        attributes = list(dict.fromkeys(step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")))
        modules: list[ModuleType] = []
        for value in values:  # the list grows: `prompts.SYSTEM` is a value that it uses
            yield value
            if isinstance(value, ModuleType) and value not in modules and _is_users(value):
                modules.append(value)
                values += [vars(value)[name] for name in attributes if name in vars(value)]
        module = ""
        for step in steps:
            if step.opname in ("IMPORT_NAME", "IMPORT_FROM"):
                module = step.argval if step.opname == "IMPORT_NAME" else module
                ways = [f"import {module}", f"from {module} import {step.argval}"]
                ways += [f"from .{module} import {step.argval or '*'}"]
                yield from (source_of_imports(self._root, Path(function.__code__.co_filename), way) for way in ways)


def _of_class(kind: type) -> list[Any]:
    if not _is_users(kind):
        return [kind.__module__.partition(".")[0], kind.__qualname__]
    own: Mapping[str, Any] = vars(kind)
    written = (
        (name, item)
        for name, item in own.items()
        if not name.startswith(("__", "_abc_")) or (isinstance(item, FunctionType) and name[:10] != "__annotate")
    )
    return [kind.__name__, kind.__bases__, *written]


def _is_users(thing: type | ModuleType) -> bool:
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__)
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    if name.partition(".")[0] in sys.stdlib_module_names:
        return False
    return not is_library(getattr(module, "__file__", None) or "")


def _is_filled(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018 - reading it is what checks it
    except ValueError:
        return False
    return True


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)
