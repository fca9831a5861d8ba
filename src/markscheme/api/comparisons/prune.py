"""`prune`: remove old runs, and the stored calls that no other run uses."""

from contextlib import nullcontext

from markscheme.api.project import ProjectLike, open_project
from markscheme.core.errors import MarkschemeError
from markscheme.jobs.prune import Pruned, prune_runs
from markscheme.store.call_locks import alone

_DEFAULT_DAYS = 30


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
