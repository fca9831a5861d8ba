"""Names runs, pins the baseline, and writes it to a file."""

import os
import re
from pathlib import Path

from markscheme.api.outputs import output_path
from markscheme.api.project import ProjectLike, Workspace, open_project
from markscheme.core.errors import MarkschemeError, NotFound
from markscheme.core.plan import Run
from markscheme.core.results import Result, RunResult
from markscheme.core.text import counted
from markscheme.jobs.baseline_file import read_baseline, write_baseline
from markscheme.jobs.results import load_summary
from markscheme.spec.files import shown_path
from markscheme.store import runs
from markscheme.store.database import Database
from markscheme.usercode.paths import project_folder


def baseline(
    run: str | None = None, *, out: str | os.PathLike[str] | None = None, project: ProjectLike = None
) -> RunResult | None:
    """Pin a run as the baseline, or with no `run` get the pinned one. `out` also writes it to one file."""
    workspace = open_project(project)
    db = workspace.store
    path = None if out is None else output_path(out, project)
    chosen = named_baseline(workspace, run) if run else runs.pinned(db, workspace.name or "")
    if path:
        if chosen is None:
            raise MarkschemeError("No baseline is pinned. Name the run to write: markscheme baseline RUN --out FILE")
        write_baseline(db, chosen, path)
    if run and chosen:
        runs.pin(db, workspace.name or chosen.eval, chosen)
    return load_summary(db, chosen) if chosen else None


def saving(db: Database, result: Result, run: Run, path: Path) -> Result:
    """Write the run to a baseline file, unless it is unfinished or mostly failed. The result says which."""
    summary = next(item for item in result.runs if item.id == run.id)
    if run.status != "finished" or any(reason.code == "no_answers" for reason in summary.reasons):
        note = f"{shown_path(path)} was not written, since this run could not serve as a baseline."
    else:
        write_baseline(db, run, path)
        note = (
            f"Saved as a baseline in {shown_path(path)}, with {counted(run.plan.spares, 'spare sample')} of each case."
        )
    noted = summary.model_copy(update={"notes": [*summary.notes, note]})
    return result.model_copy(update={"runs": [noted if item is summary else item for item in result.runs]})


def unpin(project: ProjectLike = None) -> None:
    """Go back to comparing with the first variant."""
    workspace = open_project(project)
    runs.pin(workspace.store, workspace.name or "", None)


def named_run(workspace: Workspace, name: str) -> Run:
    """By id, variant or id prefix; else from a baseline file, which is taken into the store."""
    try:
        return runs.find_run(workspace.store, workspace.name, name)
    except NotFound:
        path = Path(name).absolute()
        if not os.path.lexists(path) and os.path.lexists(workspace.root / name):
            path = workspace.root / name
        if os.path.isfile(path) or "/" in name or path.suffix.lower() in (".json", ".jsonl"):  # noqa: PTH113 - never raises
            return read_baseline(workspace.store, path)
        raise


def named_baseline(workspace: Workspace, name: str) -> Run:
    """A variant's name means its latest run that is not partial."""
    run = named_run(workspace, name)
    if run.plan.partial and name == run.variant:
        earlier = runs.list_runs(workspace.store, workspace.name, name)
        run = next((item for item in earlier if not item.plan.partial), run)
    return runs.require_whole(require_finished(run))


def file_in_folder(folder: Path, workspace: Workspace, variant: str) -> Path:
    """A folder of baseline files has one for each eval and variant."""
    top = project_folder(workspace.root)
    if not (top / ".git").exists() and top.is_relative_to(Path.cwd()):
        top = Path.cwd()
    parts = [*workspace.root.relative_to(top).parts, workspace.name or "", variant]
    return folder.absolute() / (".".join(re.sub(r"[^\w-]", _escaped, part) for part in parts) + ".jsonl")


def _escaped(character: re.Match[str]) -> str:
    return f"%{ord(character[0]):02X}"


def named_runs(workspace: Workspace, names: list[str]) -> list[Run]:
    """With no names, the latest run of each variant, in the order in which they were made."""
    if names:
        return list({run.id: run for run in (named_run(workspace, name) for name in names)}.values())
    latest: dict[str, Run] = {}
    for run in runs.list_runs(workspace.store, workspace.name, limit=200):
        if run.variant not in latest:
            latest[run.variant] = runs.latest_run(workspace.store, workspace.name, run.variant) or run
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
