"""Several evals in one command, with one budget and one summary."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from markscheme.api.comparisons.reports import stored_report
from markscheme.api.comparisons.run import dry_run, run_async
from markscheme.api.project import Project, open_project
from markscheme.core.errors import MarkschemeError, NothingChosen
from markscheme.core.results import Estimate
from markscheme.execution.progress import OnProgress, Progress
from markscheme.reports import FORMATS
from markscheme.reports.evals_summary import WORST_FIRST, EvalOutcome, SeveralResults, joined_junit, summary
from markscheme.spec.config import FILE_NAMES
from markscheme.spec.files import shown_path

# By their text, so that an eval with a mistake in it is reported and not passed over.
_CASES_KEY = re.compile(rb"""(?m)^(?:\xef\xbb\xbf)?(?:cases|\s*\{?\s*"cases")\s*:""")
_VARIANTS_KEY = re.compile(rb"""(?m)^(?:\xef\xbb\xbf)?variants\s*:|"variants"\s*:""")
_MAKES_AN_EVAL = re.compile(rb"(?m)^\w+(?:\s*:[^=\n]+)?\s*=\s*(?:\w+\.)?Eval\(")


def projects_in(paths: Sequence[Path], db: str | None) -> list[Project]:
    """A folder that has no markscheme.yaml of its own stands for every eval under it."""
    found: dict[Path, Project] = {}
    for path in paths:
        is_collection = path.is_dir() and not any((path / name).exists() for name in FILE_NAMES)
        for file in (list(_evals_under(path)) if is_collection else []) or [path]:
            project = Project(file, db)
            found[project.path] = project
    return list(found.values()) or [Project(None, db)]


def _evals_under(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if name[0] != "." and name != "node_modules" and not Path(parent, name, "pyvenv.cfg").exists()
        )
        yield from (Path(parent, name) for name in sorted(names) if _is_eval(Path(parent, name)))


def _is_eval(file: Path) -> bool:
    if file.name in FILE_NAMES:
        return True
    if file.suffix not in (".yaml", ".yml", ".py") or file.name.startswith("test_") or not file.is_file():
        return False
    content = file.read_bytes()
    if file.suffix == ".py":
        return b"markscheme" in content and bool(_MAKES_AN_EVAL.search(content))
    return bool(_CASES_KEY.search(content) and _VARIANTS_KEY.search(content))


async def run_several(
    projects: Sequence[Project], budget: float | None, progress: OnProgress, **options: Any
) -> SeveralResults:
    """One after another. An eval that has none of the chosen variants or cases is left out."""
    _check(projects, options)
    outcomes = []
    left_out = []
    for project in projects:
        path = shown_path(project.path)
        latest = [Progress()]

        def watch(now: Progress, latest: list[Progress] = latest) -> None:
            latest[0] = now
            progress(now)

        try:
            result = await run_async(project, budget=budget, progress=watch, **options)
            outcomes.append(EvalOutcome(path=path, result=result, made=latest[0].runs))
        except NothingChosen as error:
            left_out.append(error)
        except MarkschemeError as error:
            outcomes.append(EvalOutcome(path=path, error=str(error)))
        if budget is not None:
            budget = max(0.0, budget - (latest[0].cost_usd or 0))
    if not outcomes:
        raise left_out[0]
    return SeveralResults(evals=outcomes)


def dry_run_several(projects: Sequence[Project], **options: Any) -> Estimate:
    _check(projects, options)
    estimates = []
    left_out = []
    for project in projects:
        try:
            estimates.append(dry_run(project, **options))
        except NothingChosen as error:
            left_out.append(error)
    if not estimates:
        raise left_out[0]
    return Estimate(
        attempts=sum(item.attempts for item in estimates),
        models=[model for item in estimates for model in item.models],
        other_calls=sum(item.other_calls for item in estimates),
        notes=list(dict.fromkeys(note for item in estimates for note in item.notes)),
    )


def _check(projects: Sequence[Project], options: dict[str, Any]) -> None:
    """What would make one eval's run or baseline file take the place of another's."""
    if len(projects) == 1:
        return
    if len(options["cases"]) > 1:
        raise MarkschemeError("With several evals, give `--case` once. For more, name the eval that has them.")
    saved = options.get("save_baseline")
    if saved and not Path(saved).is_dir():
        raise MarkschemeError("With several evals, `--save-baseline` names a folder that exists.")
    if projects[0].db:
        paths_by_name: dict[str | None, Path] = {}
        for project in projects:
            name = open_project(project).name
            if paths_by_name.setdefault(name, project.path) != project.path:
                raise MarkschemeError(
                    f"{shown_path(paths_by_name[name])} and {shown_path(project.path)} are both called `{name}`, "
                    "so one store would mix their runs. Give each a `name`."
                )


def report_several(projects: Sequence[Project], format: str) -> str:
    """Of each eval's latest command."""
    outcomes = []
    reports = {}
    for project in projects:
        path = shown_path(project.path)
        try:
            reports[path] = stored_report(open_project(project))
            outcomes.append(EvalOutcome(path=path, result=reports[path].result))
        except MarkschemeError as error:
            outcomes.append(EvalOutcome(path=path, error=str(error)))
    if not reports:
        raise MarkschemeError(outcomes[0].error)
    if format == "summary":
        return summary(SeveralResults(evals=outcomes))
    if format == "html":
        from markscheme.reports import html

        for path, report in reports.items():
            report.result = report.result.model_copy(update={"eval": path})
        return html.render(*sorted(reports.values(), key=lambda report: WORST_FIRST.index(report.result.verdict)))
    texts = [(path, FORMATS[format].render(report)) for path, report in reports.items()]
    return joined_junit(texts) if format == "junit" else "\n".join(text for _, text in texts)
