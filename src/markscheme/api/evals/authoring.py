"""`init`, `lint` and `add`: starting a suite, and growing it."""

import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from markscheme.api.project import ProjectLike, open_project
from markscheme.core.errors import MarkschemeError
from markscheme.core.values import Case
from markscheme.spec.append import append_cases
from markscheme.spec.lint import Finding, lint_suite
from markscheme.spec.suite import load_suite
from markscheme.spec.writing import changing_files, require_new

_STARTER = ("markscheme.yaml", "cases.jsonl", "helpdesk.py")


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


def add(
    case: Mapping[str, Any],
    *,
    log: str | os.PathLike[str] | None = None,
    keep_personal_data: bool = False,
    project: ProjectLike = None,
) -> Case:
    """Append a case to the eval's JSONL file. An `id` is made up if it has none.

    With `log`, in any format that `import_logs` reads, the case starts from the record with its `id`. The logged
    answer is kept as the field `logged_answer`; it is not taken for `expected`, since it is usually the mistake.
    """
    config = open_project(project).config()
    data = dict(case)
    if log is not None:
        if case.get("id") is None:
            raise MarkschemeError("Name the logged answer to take: --id ID")
        from markscheme.importers.logs.eval_files import logged_case

        data = logged_case(Path(log).absolute(), str(case["id"]), case.get("input"), not keep_personal_data) | data
    with changing_files() as changes:
        return append_cases(changes, config, [data])[0]
