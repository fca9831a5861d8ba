"""Questions about an eval's runs as a whole: their variants and their regraded copies."""

from dataclasses import dataclass

import sqlalchemy as sa

from markscheme.core.plan import Run
from markscheme.store.database import Database
from markscheme.store.labels import PROBES
from markscheme.store.revisions import count_members
from markscheme.store.runs import get_run, list_runs, source_of
from markscheme.store.schema import runs

_MOST_RUNS = 1000


@dataclass(frozen=True)
class DatedRun:
    run: Run
    source: Run  # the run that gave its answers: itself, unless it was graded again
    has_all_cases: bool


def own_runs(db: Database, eval: str | None) -> list[DatedRun]:
    """Newest answers first, without the runs of a git baseline and those made to look at a few cases.

    A run that was graded again keeps its place, and is given as its newest finished copy.
    """
    listed = [run for run in list_runs(db, eval, limit=_MOST_RUNS) if not run.eval.endswith(PROBES)]
    by_id = {run.id: run for run in listed}
    sizes: dict[str, int] = {}
    found: dict[str, DatedRun] = {}
    for run in sorted(listed, key=lambda run: run.rejudged_from is None):
        source = source_of(run, by_id)
        is_baseline = "ref" in source.plan.variant and "@" in source.variant
        is_unfinished_copy = run is not source and run.status != "finished"
        if is_baseline or source.plan.partial or is_unfinished_copy or source.id in found:
            continue
        if source.suite not in sizes:
            sizes[source.suite] = count_members(db, source.suite)
        found[source.id] = DatedRun(run, source, source.total == sizes[source.suite])
    return sorted(found.values(), key=lambda item: item.source.created_at, reverse=True)


def variant_names(db: Database, eval: str | None) -> list[str]:
    query = sa.select(runs.c.variant).distinct().order_by(runs.c.variant)
    return [name for (name,) in db.rows(query if eval is None else query.where(runs.c.eval == eval))]


def regraded_copies(db: Database, run: Run) -> list[Run]:
    """The finished runs that graded this run's answers again, directly or from another copy. Newest first."""
    copies: list[Run] = []
    sources = [run.id]
    while sources := [id for (id,) in db.rows(sa.select(runs.c.id).where(runs.c.rejudged_from.in_(sources)))]:
        copies += [copy for id in sources if (copy := get_run(db, id)) and copy.status == "finished"]
    return sorted(copies, key=lambda copy: copy.created_at, reverse=True)


def answered_at(db: Database, run: Run) -> str:
    """When the answers were given. For a regraded copy, that is when its first source began."""
    while run.rejudged_from and (source := get_run(db, run.rejudged_from)):
        run = source
    return run.created_at
