"""`init`, `lint` and `add`: starting a suite, and growing it."""

import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from markscheme.api.project import ProjectLike, open_project
from markscheme.core.errors import MarkschemeError, NotFound
from markscheme.core.settings import DataFile, Invalid
from markscheme.core.traces import InvalidTrace, read_trace
from markscheme.core.values import Case
from markscheme.spec.append import append_case
from markscheme.spec.files import shown_path
from markscheme.spec.lint import Finding, lint_suite
from markscheme.spec.row import CASES, Shape, as_name
from markscheme.spec.rows import read_rows
from markscheme.spec.suite import load_suite
from markscheme.spec.writing import changing_files, require_new

_STARTER = ("markscheme.yaml", "cases.jsonl", "helpdesk.py")
_LOG = Shape("answer", (*CASES.keys, "answer"), ("id",))


def init(folder: str | os.PathLike[str] = ".") -> list[Path]:
    """Write a small eval that runs at once, with no key. No file is ever overwritten."""
    paths = [Path(folder).absolute() / name for name in _STARTER]
    require_new(paths, "Use a new folder: markscheme init evals")
    with changing_files() as changes:
        for path in paths:
            changes.write(
                path, [resources.files(__package__).joinpath("starter", f"{path.name}.txt").read_text("utf-8")]
            )
    return paths


def lint(project: ProjectLike = None) -> list[Finding]:
    """Check how the criteria are written. No model is called."""
    return lint_suite(load_suite(open_project(project).config()))


def add(case: Mapping[str, Any], *, log: str | os.PathLike[str] | None = None, project: ProjectLike = None) -> Case:
    """Append a case to the eval's JSONL file. An `id` is made up if it has none.

    With `log`, a file of logged answers, the case starts from the row with its `id`. The logged answer is kept
    as the field `logged_answer`; it is not taken for `expected`, since it is usually the mistake.
    """
    config = open_project(project).config()
    data = {**_logged(Path(log).absolute(), case), **case} if log is not None else dict(case)
    return append_case(config, data)[0]


def _logged(path: Path, case: Mapping[str, Any]) -> dict[str, Any]:
    if case.get("id") is None:
        raise MarkschemeError("Name the logged answer to take: --id ID")
    for row in read_rows(path.parent, DataFile(file=path.name), _LOG):
        try:
            if row.data.get("id") is None or as_name(row.data["id"], "id") != str(case["id"]):
                continue
        except Invalid as invalid:
            raise row.error(invalid) from None
        data = {key: value for key, value in row.data.items() if key in CASES.keys}
        asked = _user_messages(row.data.get("trace"))
        if data.setdefault("input", case.get("input", asked[0] if len(asked) == 1 else None)) is None:
            raise MarkschemeError(f"{row.where}: the logged answer has no `input`. Give it: --input TEXT")
        return data | ({"logged_answer": row.data["answer"]} if "answer" in row.data else {})
    raise NotFound(f"{shown_path(path)} has no row with the id `{case['id']}`.")


def _user_messages(trace: Any) -> list[str]:
    try:
        return [message.text for message in read_trace(trace) if message.role == "user"]
    except InvalidTrace:
        return []
