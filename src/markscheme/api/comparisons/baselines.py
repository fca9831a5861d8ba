"""`baseline`, `unpin` and `prune`: which stored run is compared with, and which are kept."""

import os
from contextlib import nullcontext
from pathlib import Path

from markscheme.api.project import ProjectLike, open_project, output_path
from markscheme.core.errors import MarkschemeError
from markscheme.core.plan import Run
from markscheme.core.results import Result, RunResult
from markscheme.core.text import counted
from markscheme.jobs.baseline_file import write_baseline
from markscheme.jobs.named_runs import named_baseline
from markscheme.jobs.prune import Pruned, prune_runs
from markscheme.jobs.stored_results import load_summary
from markscheme.spec.files import shown_path
from markscheme.store import runs
from markscheme.store.call_locks import alone
from markscheme.store.database import Database

_DEFAULT_DAYS = 30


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


def prune(
    project: ProjectLike = None, *, older_than: float | None = None, keep: int | None = None, dry_run: bool = False
) -> Pruned:
    """Remove the runs that are more than `older_than` days old and are not among a variant's newest `keep`.

    With neither, that is 30 days and 1. Pinned runs, runs with a person's label, and the baselines of the runs
    that stay are never removed.
    """
    if (keep is not None and keep < 1) or (older_than is not None and not older_than >= 0):
        raise MarkschemeError("`--keep` should be 1 or more, and `--older-than` 0 or more days.")
    workspace = open_project(project)
    name = workspace.name
    if not workspace.has_store:
        return Pruned(dry_run=dry_run)
    if older_than is None:
        older_than = 0 if keep else _DEFAULT_DAYS
    with nullcontext() if dry_run else alone(workspace.store):
        return prune_runs(workspace.store, name, older_than, keep or 1, dry_run)
