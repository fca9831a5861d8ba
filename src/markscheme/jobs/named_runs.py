"""Finds the run that a command names: by its id, by its variant, or in a baseline file."""

import os
import re
from pathlib import Path

from markscheme.core.errors import MarkschemeError, NotFound
from markscheme.core.plan import Run
from markscheme.jobs.baseline_file import read_baseline
from markscheme.jobs.job import OpenProject
from markscheme.store import runs
from markscheme.usercode.paths import project_folder


def named_run(project: OpenProject, name: str) -> Run:
    """By id, variant or id prefix; else from a baseline file, which is taken into the store."""
    try:
        return runs.find_run(project.store, project.name, name)
    except NotFound:
        path = Path(name).absolute()
        if not os.path.lexists(path) and os.path.lexists(project.root / name):
            path = project.root / name
        if os.path.isfile(path) or "/" in name or path.suffix.lower() in (".json", ".jsonl"):  # noqa: PTH113 - never raises
            return read_baseline(project.store, path)
        raise


def named_baseline(project: OpenProject, name: str) -> Run:
    """A variant's name means its latest run that is not partial."""
    run = named_run(project, name)
    if run.plan.partial and name == run.variant:
        earlier = runs.list_runs(project.store, project.name, name)
        run = next((item for item in earlier if not item.plan.partial), run)
    return runs.require_whole(require_finished(run))


def file_in_folder(folder: Path, project: OpenProject, variant: str) -> Path:
    """A folder of baseline files has one for each eval and variant."""
    top = project_folder(project.root)
    if not (top / ".git").exists() and top.is_relative_to(Path.cwd()):
        top = Path.cwd()
    parts = [*project.root.relative_to(top).parts, project.name or "", variant]
    return folder.absolute() / (".".join(re.sub(r"[^\w-]", _escaped, part) for part in parts) + ".jsonl")


def _escaped(character: re.Match[str]) -> str:
    return f"%{ord(character[0]):02X}"


def named_runs(project: OpenProject, names: list[str]) -> list[Run]:
    """With no names, the latest run of each variant, in the order in which they were made."""
    if names:
        return list({run.id: run for run in (named_run(project, name) for name in names)}.values())
    latest: dict[str, Run] = {}
    for run in runs.list_runs(project.store, project.name, limit=200):
        if run.variant not in latest:
            latest[run.variant] = runs.latest_run(project.store, project.name, run.variant) or run
    if not latest:
        raise NotFound("Nothing has been run yet. Start with `markscheme run`.")
    return list(latest.values())[::-1]


def require_finished(run: Run) -> Run:
    if run.status == "stopped_early":
        raise MarkschemeError(
            f"The run {run.id} stopped early, on cases that were going badly, so it cannot be a baseline. "
            f"Run it whole: markscheme run --variant {run.variant}"
        )
    if run.status != "finished":
        raise MarkschemeError(f"The run {run.id} is not finished, so it cannot be a baseline. Use `run --resume`.")
    return run
