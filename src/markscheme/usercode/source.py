"""Tells whether a function of the user's has been edited, from its code and the values that it uses.

No verdict of `run` rests on this, since the user's code always runs. It keeps `compare` from setting side by side two
runs whose checks differ, and `--resume` from going on with other code. The user's own functions, classes and objects
are followed. An installed package's function or class counts by its name, and so does the class of its object, unless
that object is plain data.
"""

import contextlib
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
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from markscheme.usercode.callables import given
from markscheme.usercode.functions import load_function
from markscheme.usercode.paths import is_library, project_folder

_SHOWN_WHOLE = (str, bytes, numbers.Number, decimal.Decimal, datetime.date, datetime.timedelta, enum.Enum, range)
_DEEPEST = 60


def source_digest(root: Path, name: str) -> str:
    in_eval = given(name)
    if in_eval:
        return in_eval.fingerprint
    function = load_function(root, name)
    text = ""
    with contextlib.suppress(OSError, TypeError):  # an object that can be called has none
        text = inspect.getsource(function)
    return fingerprint([text, function], root)


def file_of(root: Path, name: str) -> str | None:
    """The file of the module that a function's name begins with. None for a callable of an `Eval`."""
    load_function(root, name)
    return getattr(sys.modules.get(name.partition(":")[0]), "__file__", None)


def fingerprint(value: Any, root: Path) -> str:
    return _Fingerprints(root).of(value, 0)


class _Fingerprints:
    def __init__(self, root: Path) -> None:
        self._project = str(project_folder(root))
        self._known: dict[int, tuple[Any, str]] = {}  # holds each value, so that its id is not used again

    def of(self, value: Any, depth: int) -> str:
        if value is None or isinstance(value, _SHOWN_WHOLE):
            return repr(value).replace(self._project, "")  # the project may be checked out anywhere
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
        if isinstance(value, PurePath):
            return [value.name]
        wrapped = inspect.getattr_static(value, "__wrapped__", None)
        if wrapped is not None:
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
        yield from _imported_inside(function.__code__, function.__globals__.get("__package__") or "", set())


def _imported_inside(code: CodeType, package: str, seen: set[str]) -> Iterator[bytes]:
    """The text of each of the user's modules that the code imports as it runs, and of those that they import."""
    level = 0
    module = ""
    for step in _instructions(code):
        if step.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and isinstance(step.argval, int):
            level = step.argval  # an import is preceded by its number of dots
        elif step.opname == "IMPORT_NAME":
            with contextlib.suppress(ImportError):
                module = resolve_name("." * level + step.argval, package)
        name = {"IMPORT_NAME": module, "IMPORT_FROM": f"{module}.{step.argval}"}.get(step.opname)
        file = _file_of_module(name) if name and name not in seen else None
        if name and file:
            seen.add(name)
            text = file.read_bytes()
            yield text
            with contextlib.suppress(SyntaxError):  # the function will report that itself
                inner = name if file.name == "__init__.py" else name.rpartition(".")[0]
                yield from _imported_inside(compile(text, file, "exec"), inner, seen)


def _file_of_module(name: str) -> Path | None:
    """Only for the user's own. Nothing is imported."""
    folders = None
    for part in name.split("."):
        spec = PathFinder.find_spec(part, folders)
        if spec is None:
            return None
        folders = list(spec.submodule_search_locations or ())
    origin = spec and spec.origin
    return Path(origin) if origin and origin.endswith(".py") and not is_library(origin) else None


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
