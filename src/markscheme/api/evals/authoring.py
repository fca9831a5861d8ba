"""`init`, `lint`, `add` and `diff`: starting a suite, growing it, and seeing how it changed."""

import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from markscheme.api.project import ProjectLike, open_project
from markscheme.core.errors import MarkschemeError
from markscheme.core.values import Case
from markscheme.jobs.suite_history import SuiteDiff, suite_diff
from markscheme.spec.append import append_cases
from markscheme.spec.lint import Finding, lint_suite
from markscheme.spec.suite import load_suite
from markscheme.spec.writing import changing_files, require_new
from markscheme.variants.function import PythonVariant

# For each file to write, the one in `starter` that it is made from.
_EXAMPLE = {name: f"{name}.txt" for name in ("markscheme.yaml", "cases.jsonl", "helpdesk.py")}
_FOR_OWN_AGENT = {"markscheme.yaml": "own-agent.yaml.txt", "cases.jsonl": "own-cases.jsonl.txt"}


def init(folder: str | os.PathLike[str] = ".", *, agent: str | None = None) -> list[Path]:
    """Write an eval of your function `agent`, or else a small one that runs with no key. Nothing is overwritten."""
    if agent is not None:
        PythonVariant.read({"python": agent})
    files = {Path(folder).absolute() / name: source for name, source in (_FOR_OWN_AGENT if agent else _EXAMPLE).items()}
    require_new(list(files), "Use a new folder: markscheme init evals")
    with changing_files() as changes:
        for path, source in files.items():
            text = resources.files(__package__).joinpath("starter", source).read_text("utf-8")
            changes.write(path, [text.replace("$agent", agent or "")])
    return list(files)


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


def diff(before: str, after: str | None = None, *, project: ProjectLike = None) -> SuiteDiff:
    """What differs between two suites, each named by a run or a suite revision. `after` defaults to today's files."""
    return suite_diff(open_project(project), before, after)
