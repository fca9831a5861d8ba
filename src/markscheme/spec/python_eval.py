"""`Eval`: an eval written in Python. It gives the same document as an eval file, so nothing else tells them apart."""

import inspect
import math
import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from markscheme import types
from markscheme.core import limits
from markscheme.core.jsontext import as_text, digest
from markscheme.core.settings import Invalid, KeyPath
from markscheme.core.values import Case
from markscheme.spec.files import shown_path
from markscheme.spec.includes import PROMPTS, last_key
from markscheme.spec.yaml_file import Document
from markscheme.usercode.callables import PREFIX, Given, use_callables
from markscheme.usercode.paths import is_library
from markscheme.usercode.source import fingerprint

# While an eval file in Python is being imported, `evals` is the list of those that it has made.
reading = threading.local()


class Converter:
    def __init__(self) -> None:
        self.callables: dict[str, Callable[..., Any]] = {}  # by the names that stand for them

    def plain(self, value: Any, path: KeyPath, place: KeyPath | None = None) -> Any:
        """`place` is the path with a case's identity for its position. It names the callables."""
        place = path if place is None else place
        if len(path) > limits.NESTING:
            raise Invalid(path[:3], f"it is nested more than {limits.NESTING} levels deep.")
        if type(value) in (str, int, bool) or value is None:
            return value
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else None  # NaN is how a table says "no value"
        if isinstance(value, os.PathLike):
            return {"file": os.fspath(value)} if last_key(path) in PROMPTS and path[0] != "cases" else os.fspath(value)
        if path == ("cases",) and not isinstance(value, Mapping):
            return [self._case(case, (*path, index)) for index, case in enumerate(_rows(value))]
        if isinstance(value, Mapping):
            if path[:1] == ("variants",) and len(path) == 2 and (value.get("ref") or value.get("root")):
                value = {key: _by_import_name(item, (*path, key)) for key, item in value.items()}
            return {str(key): self.plain(item, (*path, str(key)), (*place, str(key))) for key, item in value.items()}
        if callable(value):
            return self._reference(value, path, place)
        if last_key(path) == "tools" and isinstance(value, list | tuple) and value and all(map(callable, value)):
            return self.plain({getattr(tool, "__name__", "tool"): tool for tool in value}, path, place)
        if isinstance(value, list | tuple | Set):
            items = [self.plain(item, (*path, index), (*place, index)) for index, item in enumerate(value)]
            return sorted(items, key=as_text) if isinstance(value, Set) else items
        try:
            return self.plain(value.tolist() if hasattr(value, "tolist") else to_jsonable_python(value), path, place)
        except (PydanticSerializationError, ValueError):
            raise Invalid(path, f"a {type(value).__name__} cannot be stored as JSON. Give its data.") from None

    def _case(self, case: Any, path: KeyPath) -> Any:
        data = case.to_json() if isinstance(case, Case) else case
        if not isinstance(data, Mapping):
            data = self.plain(data, path)
        if not isinstance(data, Mapping) or not data.get("graders"):
            return self.plain(data, path)
        return self.plain(data, path, ("cases", digest(self.plain(data.get("id", data.get("input")), path))[:8]))

    def _reference(self, function: Callable[..., Any], path: KeyPath, place: KeyPath) -> Any:
        """The settings that name `function` at this place in an eval file."""
        base = PREFIX + ".".join(re.sub(r"\W", "_", str(key)) for key in place)
        name = base
        number = 1
        while self.callables.setdefault(name, function) is not function:
            name = f"{base}_{(number := number + 1)}"
        parent = path[-2] if len(path) > 1 else None
        key = last_key(path)
        if parent in ("variants", "tools"):
            return {"python": name}
        if parent == "graders" or key == "by":
            return {"check": "python", "value": name}
        if key in ("judge", "user"):
            return {"model": f"python:{name}"}
        if key == "model":
            return f"python:{name}"
        if key in ("python", "value"):
            return name
        raise Invalid(path, "a function cannot be used here. It can be a variant, a model, a judge, a check or a tool.")


def _rows(cases: Any) -> Iterable[Any]:
    if hasattr(cases, "notna"):  # pandas. As in a table file, an empty cell is no value.
        table = cases.reset_index() if cases.index.name == "id" and "id" not in cases else cases
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
    elif hasattr(cases, "to_dicts"):  # Polars
        rows = cases.to_dicts()
    elif isinstance(cases, Iterable):
        return cases
    else:
        raise Invalid(("cases",), "it should be a list of cases, a DataFrame or a file's path.")
    return ({key: value for key, value in row.items() if value is not None} for row in rows)


def _by_import_name(value: Any, path: KeyPath) -> Any:
    """A variant with `ref` or `root` runs another version of its function, which only an import can find."""
    if not callable(value):
        return value
    module = getattr(value, "__module__", None) or "__"
    name = getattr(value, "__qualname__", "<")
    if module.startswith("__") or "<" in name or hasattr(value, "__self__"):
        raise Invalid(path, "with `ref` or `root`, it should be a function at the top level of a module of its own.")
    return f"python:{module}:{name}" if path[-1] == "model" else f"{module}:{name}"


@dataclass(frozen=True)
class PythonDocument(Document):
    line: int = 0
    callables: Mapping[str, Callable[..., Any]] | None = None  # None for one that was read in a worker process
    was_imported: bool = False  # by us, so a worker process that imports its file gets the same callables
    in_python = True

    def where(self, path: KeyPath) -> str:
        place = f"{self.name}:{self.line}" if self.line else self.name
        return f"{place}, cases[{path[1]}]" if path[:1] == ("cases",) and path[1:] and path[1] != "file" else place

    def use_callables(self, root: Path) -> None:
        distinct = {id(function): function for function in (self.callables or {}).values()}
        given = {key: Given(function, fingerprint(function, root)) for key, function in distinct.items()}
        use_callables({name: given[id(function)] for name, function in (self.callables or {}).items()})


class Eval:
    """An eval in Python. It takes the eval file's keys, and a callable wherever the file names a function.

    `cases` may be mappings, `Case`s, a DataFrame or a file's path. One that is made at the top level of a file has its
    store and its relative paths in that file's folder. One made in a test or a notebook uses the current folder.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        cases: types.Cases,
        variants: Mapping[str, types.Variant] | None = None,
        graders: Mapping[str, types.Grader] | None = None,
        judge: types.Judge | None = None,
        task: types.Text | None = None,
        conversation: types.ConversationSettings | None = None,
        labels: str | os.PathLike[str] | None = None,
        samples: types.SamplesSettings | None = None,
        gate: types.GateSettings | None = None,
        prices: Mapping[str, types.PriceSettings] | None = None,
        reuse_hours: float | None = None,
        setup: str | Sequence[str] | None = None,
        shared: Sequence[str | os.PathLike[str]] | None = None,
    ) -> None:
        self.file, line = _defining_file()
        self.name = name or (self.file.stem if self.file else "eval")
        given = {
            "name": self.name,
            "task": task,
            "cases": cases,
            "variants": variants,
            "judge": judge,
            "graders": graders,
            "conversation": conversation,
            "labels": labels,
            "samples": samples,
            "gate": gate,
            "prices": prices,
            "reuse_hours": reuse_hours,
            "setup": setup,
            "shared": shared,
        }
        shown = shown_path(self.file) if self.file else f"Eval `{self.name}`"
        converter = Converter()
        try:
            value = converter.plain({key: item for key, item in given.items() if item is not None}, ())
        except Invalid as invalid:
            raise PythonDocument(shown, None, None, line).error(invalid) from None
        self._document = PythonDocument(shown, value, None, line, converter.callables)
        getattr(reading, "evals", []).append(self)

    def __repr__(self) -> str:
        value = self._document.value
        variants, graders = (list(value.get(key) or ()) for key in ("variants", "graders"))
        return f"Eval({self.name!r}, variants={variants}, graders={graders})"


def document_of(eval: Eval) -> PythonDocument:
    return eval._document


def _defining_file() -> tuple[Path | None, int]:
    """The file whose top level is making the eval, also through the user's own functions, and the line there."""
    frame = inspect.currentframe()
    frame = frame and frame.f_back and frame.f_back.f_back
    while frame and not is_library(frame.f_code.co_filename):
        if frame.f_code.co_name == "<module>":
            file = frame.f_globals.get("__file__")
            if file and os.path.isfile(file):  # noqa: PTH113 - never raises
                return Path(os.path.abspath(file)), frame.f_lineno  # noqa: PTH100 - resolve() would follow a link
            break
        frame = frame.f_back
    return None, 0
