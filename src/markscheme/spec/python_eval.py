"""`Eval`: an eval written in Python. It gives the same document as an eval file, so nothing else tells them apart."""

import inspect
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markscheme import types
from markscheme.core.settings import Invalid, KeyPath
from markscheme.spec.files import shown_path
from markscheme.spec.python_values import Converter
from markscheme.spec.yaml_file import Document
from markscheme.usercode.callables import Given, use_callables
from markscheme.usercode.paths import is_library
from markscheme.usercode.source import fingerprint

# While an eval file in Python is being imported, `evals` is the list of those that it has made.
reading = threading.local()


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
