"""Finds the `Eval` that a Python file defines."""

import contextlib
import dataclasses
import itertools
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from markscheme.core.errors import MarkschemeError
from markscheme.core.text import listed
from markscheme.spec.files import reading as reading_file
from markscheme.spec.files import shown_path
from markscheme.spec.python_eval import Eval, document_of, reading
from markscheme.usercode.callables import EVAL_MODULE
from markscheme.usercode.functions import importing


class _EndOfDefinitions(BaseException):
    pass


def stop_if_reading() -> None:
    """A script may run its own eval. Importing it for that eval ends at its first use of the library."""
    if getattr(reading, "evals", None):
        raise _EndOfDefinitions


def read_eval(path: Path) -> Eval:
    evals = _evals_in(path)
    if len(evals) > 1:
        raise MarkschemeError(
            f"{shown_path(path)} defines {len(evals)} evals: {listed([item.name for item in evals])}. "
            "Put each in a file of its own, or run one from Python with `markscheme.run`."
        )
    evals[0]._document = dataclasses.replace(document_of(evals[0]), was_imported=True)
    return evals[0]


def settings_of_eval(file: Path, name: str) -> Any:
    """For a worker process: makes the eval's callables ready, and gives its settings."""
    evals = _evals_in(file)
    found = evals if len(evals) == 1 else [item for item in evals if item.name == name]
    if not found:
        return None
    if len(found) > 1:
        raise MarkschemeError(f"{file.name} defines {len(found)} evals called `{name}`. Give each a name of its own.")
    document = document_of(found[-1])
    document.use_callables(file.parent)
    return document.value


def _evals_in(path: Path) -> list[Eval]:
    with reading_file(path):
        source = path.read_bytes()
    module = ModuleType(EVAL_MODULE)
    made = list[Eval]()
    module.__file__ = str(path)
    packages = itertools.takewhile(lambda folder: (folder / "__init__.py").exists(), path.parents)
    module.__package__ = ".".join(reversed([folder.name for folder in packages]))  # a test module may be in one

    def execute() -> None:
        sys.modules[EVAL_MODULE] = module
        reading.evals = made
        try:
            with contextlib.suppress(_EndOfDefinitions):
                exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        finally:
            del reading.evals

    importing(path.parent, shown_path(path), execute)
    named = [value for value in vars(module).values() if isinstance(value, Eval)]
    if evals := list(dict.fromkeys([item for item in made if item.file == path] or named)):
        return evals
    raise MarkschemeError(
        f"{shown_path(path)} defines no eval as it is imported. Make one at its top level, outside "
        '`if __name__ == "__main__"`: my_eval = markscheme.Eval(...)'
    )
